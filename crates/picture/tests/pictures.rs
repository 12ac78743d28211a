//! Decodes what was drawn, and checks where things landed.

use echolith_grid::{Grid, Volume};
use echolith_picture::{Axis, Marker, Palette, Panel, draw_figure, draw_volume};
use std::io::Cursor;

struct Picture {
    width: usize,
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    fn decode(png: &[u8]) -> Self {
        let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut bytes).unwrap().width as usize;
        Self { width, pixels: bytes.as_chunks().0.to_vec() }
    }

    /// The median column and row of the pixels that match, which a colour bar barely moves.
    fn middle_of(&self, matches: impl Fn([u8; 3]) -> bool) -> [usize; 2] {
        let found: Vec<_> = (0..self.pixels.len()).filter(|&i| matches(self.pixels[i])).collect();
        let mut columns: Vec<_> = found.iter().map(|i| i % self.width).collect();
        columns.sort_unstable();
        [columns[found.len() / 2], found[found.len() / 2] / self.width]
    }
}

fn grid(shape: [usize; 3]) -> Grid {
    Grid { origin_m: [1000.0, 0.0, 0.0], spacing_m: [10.0; 3], shape }
}

fn is_red([red, green, blue]: [u8; 3]) -> bool {
    red > 120 && green < 60 && blue < 60
}

#[test]
fn depth_runs_down_and_x_to_the_right() {
    let fast_corner = |[x, _, z]: [f64; 3]| if x > 2500.0 && z > 600.0 { 4500.0 } else { 1500.0 };
    let model = Volume::from_fn(grid([200, 1, 80]), fast_corner);
    let picture = Picture::decode(&draw_volume(&model, "", "Depth (m)", Palette::Velocity));
    let [x, y] = picture.middle_of(is_red);
    let height = picture.pixels.len() / picture.width;
    assert!(x > picture.width * 3 / 4 && y > height * 2 / 3, "{x}, {y}");
}

#[test]
fn an_overlay_lands_on_the_sample_with_its_coordinates() {
    let mut fold = vec![0.0; 12 * 6];
    fold[8 * 6 + 1] = 1.0;
    let map = || {
        let (x, y) = (Axis::new("x", 500.0, 25.0, 12), Axis::new("y", -50.0, 50.0, 6));
        Panel::section("", &fold, x, y, Palette::Count).colour_range(0.0, 0.5).upwards()
    };
    let bright = Picture::decode(&draw_figure("", &[vec![map()]]))
        .middle_of(|pixel| pixel == [253, 231, 37]);
    let marked = map().points("", Marker::Large, [[700.0, 0.0]]);
    let marker = Picture::decode(&draw_figure("", &[vec![marked]])).middle_of(is_red);
    assert!((0..2).all(|axis| bright[axis].abs_diff(marker[axis]) <= 2), "{bright:?} {marker:?}");
}

#[test]
fn awkward_volumes_give_pictures_of_bounded_size() {
    for (shape, value, palette) in [
        ([1, 1, 1], 0.0, Palette::Amplitude),
        ([50_000, 1, 3], f32::NAN, Palette::Velocity),
        ([2, 1, 50_000], f32::MAX, Palette::Amplitude),
        ([1, 7, 2], 2000.0, Palette::Velocity),
        ([3, 900, 1], f32::NEG_INFINITY, Palette::Count),
        ([0, 4, 4], 1.0, Palette::Count),
    ] {
        let volume = Volume::from_fn(grid(shape), |_| value);
        let title = "long 標題\n".repeat(100);
        let picture = Picture::decode(&draw_volume(&volume, &title, "Depth (m)", palette));
        assert_eq!(picture.width, 1500);
        assert!((200..2000).contains(&(picture.pixels.len() / 1500)), "{shape:?}");
    }
}

#[test]
fn awkward_plots_still_show_their_finite_points() {
    for points in [
        vec![[5.0, 5.0]],
        vec![[0.0, 1.0], [f64::NAN, 1.0], [1.0, -1.0], [2.0, f64::INFINITY]],
        vec![[-1e300, 1e-300], [1e300, 1e300]],
    ] {
        let plot = || Panel::plot("", "", "").line("", points.clone());
        let marked = |panel: Panel| panel.points("", Marker::Large, points.clone());
        for panel in [plot(), plot().logarithmic(), plot().equal_scales()] {
            let picture = Picture::decode(&draw_figure("", &[vec![marked(panel)], vec![]]));
            assert!(picture.pixels.contains(&[213, 60, 20]), "{points:?}");
        }
    }
}
