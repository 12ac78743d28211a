//! Pixels, and the anti-aliased marks and text that go on them.

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use std::sync::LazyLock;

/// The text that every PNG opens with.
const SOFTWARE: [&str; 2] = ["Software", "echolith"];

pub type Colour = [u8; 3];

pub const INK: Colour = [40, 44, 52];
pub const PAPER: Colour = [255, 255, 255];

static FONT: LazyLock<FontRef> = LazyLock::new(|| {
    FontRef::try_from_slice(dejavu::sans::regular()).expect("the embedded font is valid")
});

/// A rectangle of whole pixels.
#[derive(Clone, Copy)]
pub struct Area {
    pub left: i32,
    pub top: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub fn right(self) -> i32 {
        self.left + self.width
    }

    pub fn bottom(self) -> i32 {
        self.top + self.height
    }

    fn contains(self, [x, y]: [i32; 2]) -> bool {
        (self.left..self.right()).contains(&x) && (self.top..self.bottom()).contains(&y)
    }
}

/// Which part of a text lies at its position. Across its direction, a text is always centred.
#[derive(Clone, Copy)]
pub enum Alignment {
    Start,
    Middle,
    End,
    /// The middle of a text that reads upwards.
    MiddleUpwards,
}

/// One line of laid-out text.
pub struct Text {
    glyphs: Vec<Glyph>,
    size_px: f32,
    pub width_px: i32,
}

impl Text {
    /// Lays out `text`, ending it with an ellipsis if it is wider than `room_px`.
    pub fn new(text: &str, size_px: f32, room_px: i32) -> Self {
        let font = FONT.as_scaled(size_px);
        let mut glyphs: Vec<Glyph> = Vec::new();
        let mut caret = 0.0;
        for character in text.chars() {
            let mut glyph = font.scaled_glyph(if character.is_control() { ' ' } else { character });
            caret += glyphs.last().map_or(0.0, |last| font.kern(last.id, glyph.id));
            glyph.position = point(caret, 0.0);
            caret += font.h_advance(glyph.id);
            glyphs.push(glyph);
            if caret > room_px as f32 {
                glyphs.truncate(glyphs.len().saturating_sub(2).max(1));
                let last = glyphs.len() - 1;
                glyphs[last].id = font.glyph_id('…');
                caret = glyphs[last].position.x + font.h_advance(glyphs[last].id);
                break;
            }
        }
        Self { glyphs, size_px, width_px: caret.ceil() as i32 }
    }
}

pub struct Canvas {
    bounds: Area,
    pixels: Vec<Colour>,
}

impl Canvas {
    pub fn new(width: i32, height: i32) -> Self {
        let pixels = vec![PAPER; (width * height) as usize];
        Self { bounds: Area { left: 0, top: 0, width, height }, pixels }
    }

    pub fn blend(&mut self, at: [i32; 2], colour: Colour, opacity: f32) {
        if opacity > 0.0 && self.bounds.contains(at) {
            let pixel = &mut self.pixels[(at[1] * self.bounds.width + at[0]) as usize];
            for (old, new) in pixel.iter_mut().zip(colour) {
                let change = (f32::from(new) - f32::from(*old)) * opacity.min(1.0);
                *old = (f32::from(*old) + change + 0.5) as u8;
            }
        }
    }

    pub fn fill(&mut self, area: Area, colour: Colour, opacity: f32) {
        for y in area.top..area.bottom() {
            for x in area.left..area.right() {
                self.blend([x, y], colour, opacity);
            }
        }
    }

    /// A thin border just outside `area`.
    pub fn outline(&mut self, area: Area) {
        for top in [area.top - 1, area.bottom()] {
            let edge = Area { left: area.left - 1, top, width: area.width + 2, height: 1 };
            self.fill(edge, INK, 1.0);
        }
        for left in [area.left - 1, area.right()] {
            self.fill(Area { left, width: 1, ..area }, INK, 1.0);
        }
    }

    /// A segment with round ends, cut to `clip`. One of no length is a disc.
    pub fn stroke(&mut self, ends: [[f64; 2]; 2], radius_px: f64, colour: Colour, clip: Area) {
        let [from, to] = ends;
        let run = [to[0] - from[0], to[1] - from[1]];
        let length_squared = (run[0] * run[0] + run[1] * run[1]).max(1e-12);
        // Walking along the longer axis visits only the pixels near the segment.
        let (long, short) = if run[0].abs() >= run[1].abs() { (0, 1) } else { (1, 0) };
        let limits = [[clip.left, clip.right()], [clip.top, clip.bottom()]];
        let span = |axis: usize, low: f64, high: f64| {
            (low as i32).max(limits[axis][0])..((high + 1.0) as i32).min(limits[axis][1])
        };
        let reach = 1.5 * radius_px + 1.0;
        for i in span(long, from[long].min(to[long]) - reach, from[long].max(to[long]) + reach) {
            let along = (f64::from(i) + 0.5 - from[long]) * run[long].signum();
            let middle =
                from[short] + run[short] * (along / run[long].abs().max(1e-6)).clamp(0.0, 1.0);
            for j in span(short, middle - reach, middle + reach) {
                let at = if long == 0 { [i, j] } else { [j, i] };
                let [dx, dy] = [0, 1].map(|axis| f64::from(at[axis]) + 0.5 - from[axis]);
                let nearest = ((dx * run[0] + dy * run[1]) / length_squared).clamp(0.0, 1.0);
                let (dx, dy) = (dx - nearest * run[0], dy - nearest * run[1]);
                self.blend(at, colour, (radius_px + 0.5 - (dx * dx + dy * dy).sqrt()) as f32);
            }
        }
    }

    pub fn write(&mut self, text: &Text, [x, y]: [i32; 2], alignment: Alignment) {
        let start = match alignment {
            Alignment::Start => 0,
            Alignment::Middle | Alignment::MiddleUpwards => -text.width_px / 2,
            Alignment::End => -text.width_px,
        };
        let baseline = (0.32 * text.size_px).round() as i32;
        for outline in text.glyphs.iter().filter_map(|glyph| FONT.outline_glyph(glyph.clone())) {
            let corner = outline.px_bounds().min;
            outline.draw(|i, j, coverage| {
                let along = start + corner.x as i32 + i as i32;
                let across = baseline + corner.y as i32 + j as i32;
                let at = match alignment {
                    Alignment::MiddleUpwards => [x + across, y - along],
                    _ => [x + along, y + across],
                };
                self.blend(at, INK, coverage);
            });
        }
    }

    pub fn to_png(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut encoder =
            png::Encoder::new(&mut bytes, self.bounds.width as u32, self.bounds.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder
            .add_text_chunk(SOFTWARE[0].into(), SOFTWARE[1].into())
            .and_then(|()| encoder.write_header())
            .and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()))
            .expect("the pixels match the header, and writing to memory cannot fail");
        bytes
    }
}

/// Whether a file that starts with these bytes was drawn here.
pub fn is_own_png(start: &[u8]) -> bool {
    let text = SOFTWARE.join("\0");
    start.starts_with(b"\x89PNG") && start.windows(text.len()).any(|part| part == text.as_bytes())
}
