//! Surveys as a recorder leaves them, with jobs that say as little as a user would. Their traces are
//! exact sums over image sources, so the right image is known.

mod editing;
mod image;
mod inversion;
mod land;
mod multiples;
mod near_surface;
mod source;

use crate::inputs::fixture::{Segy, Trace};
use crate::inputs::read_samples;
use crate::program::{echolith, expect};
use echolith_formats::{Field, ReadOptions, TraceFile};
use echolith_grid::{Point, distance_m, dot};
use echolith_wave::conformance::Noise;
use serde_json::Value;
use std::f64::consts::{PI, TAU};
use std::path::{Path, PathBuf};

const INTERVAL_S: f64 = 0.004;
const METHODS: [&str; 2] = ["rtm", "kirchhoff-depth"];
/// For cases that are about something else than the source.
const KNOWN: &str = "--set wavelet.ricker_hz=15 --set wavelet.delay_s=0";

fn ricker(hz: f64, time_s: f64) -> f64 {
    let phase = (PI * hz * time_s).powi(2);
    (1.0 - 2.0 * phase) * (-phase).exp()
}

/// Causal, like a gun's: a sine that swells and dies away within about two periods.
fn gun(hz: f64, time_s: f64) -> f64 {
    let periods = (hz * time_s).max(0.0);
    20.0 * periods.powi(2) * (-3.6 * periods).exp() * (TAU * periods - 0.9).sin()
}

#[derive(Clone, Copy)]
struct Stations {
    record: i64,
    source_m: Point,
    receiver_m: Point,
}

impl Stations {
    /// By way of a flat reflector. A negative sign takes a station's mirror image above depth zero.
    fn reflected_m(&self, depth_m: f64, signs: [f64; 2]) -> f64 {
        let ([sx, sy, sz], [rx, ry, rz]) = (self.source_m, self.receiver_m);
        distance_m([sx, sy, signs[0] * sz], [rx, ry, 2.0 * depth_m - signs[1] * rz])
    }

    fn direct_m(&self) -> f64 {
        distance_m(self.source_m, self.receiver_m)
    }
}

/// `depth_m` gives a station's depth from its x, and from whether it is a source.
fn line(
    sources_m: impl IntoIterator<Item = i32>,
    offsets_m: impl IntoIterator<Item = i32> + Clone,
    depth_m: impl Fn(f64, bool) -> f64,
) -> Vec<Stations> {
    let place = |x: i32, is_source| [x.into(), 0.0, depth_m(x.into(), is_source)];
    let shot = |(x, record)| {
        let offsets_m = offsets_m.clone().into_iter();
        offsets_m.map(move |by| Stations {
            record,
            source_m: place(x, true),
            receiver_m: place(x + by, false),
        })
    };
    sources_m.into_iter().zip(1..).flat_map(shot).collect()
}

/// Point-source traces with weak noise. Each path is a length and a coefficient.
fn shots(
    stations: &[Stations],
    (speed_m_s, samples): (f64, usize),
    wavelet: impl Fn(f64) -> f64,
    paths: impl Fn(&Stations) -> Vec<(f64, f64)>,
) -> Segy {
    let (mut file, mut noise) = (Segy::new(4000, []), Noise::new(3));
    for at in stations {
        let paths = paths(at);
        let sample = |sample: usize| {
            let wave = |&(path_m, by): &(f64, f64)| {
                by / path_m * wavelet(sample as f64 * INTERVAL_S - path_m / speed_m_s)
            };
            paths.iter().map(wave).sum::<f64>() + noise.between(-2e-7, 2e-7)
        };
        let mut trace = Trace { samples: (0..samples).map(sample).collect(), ..Trace::default() };
        let ([sx, sy, sz], [rx, ry, rz]) = (at.source_m, at.receiver_m);
        for (byte, metres) in [(73, sx), (77, sy), (45, -sz), (81, rx), (85, ry), (41, -rz)] {
            trace.header.set(byte, 4, (100.0 * metres).round() as i64);
        }
        trace.header.set(9, 4, at.record);
        file.traces.push(trace);
    }
    file.set_all(29, 2, 1).set_all(69, 2, -100).set_all(71, 2, -100);
    file
}

/// Zero-phase reflections at 2,000 m/s, with no direct wave.
fn reflections(stations: &[Stations], depths_m: &[f64], samples: usize) -> Segy {
    let paths =
        |at: &Stations| depths_m.iter().map(|&z| (at.reflected_m(z, [1.0; 2]), 0.1)).collect();
    shots(stations, (2000.0, samples), |time_s| ricker(15.0, time_s), paths)
}

/// A folder with a job of two lines.
struct Site(tempfile::TempDir);

impl Site {
    /// The velocity has `shape` at `spacing_m`, from `origin_m` on. Lists leave out y in 2-D.
    fn new(
        shots: &Segy,
        shape: &[usize],
        spacing_m: &[f64],
        origin_m: &[f64],
        velocity: impl Fn(f64, f64) -> f64,
    ) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let (z, cells) = (shape.len() - 1, shape.iter().product::<usize>());
        let at = |cell: usize| {
            let x_m = origin_m[0] + (cell / (cells / shape[0])) as f64 * spacing_m[0];
            velocity(x_m, origin_m[z] + (cell % shape[z]) as f64 * spacing_m[z]) as f32
        };
        site.write("v.bin", (0..cells).flat_map(|cell| at(cell).to_le_bytes()).collect::<Vec<_>>());
        site.write("shots.sgy", shots.bytes());
        site.write(
            "job.toml",
            format!(
                "velocity = {{ file = 'v.bin', shape = {shape:?}, spacing = {spacing_m:?}, origin = {origin_m:?} }}\n\
                 shots.files = ['shots.sgy']\n"
            ),
        );
        site
    }

    /// Over 1,600 by 800 m.
    fn uniform(shots: &Segy, speed_m_s: f64) -> Self {
        Self::new(shots, &[161, 81], &[10.0; 2], &[0.0; 2], |_, _| speed_m_s)
    }

    fn folder(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    fn migrate(&self, method: &str, flags: &str) -> Image {
        expect(
            0,
            self.folder(),
            &format!("migrate job.toml --restart --set migrate.method={method} {flags}"),
        );
        Image::read(&self.path("out/image.sgy"))
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.path("out/report.json")).unwrap()).unwrap()
    }

    #[track_caller]
    fn check(&self, flags: &str) -> Value {
        let output = echolith(self.folder(), &format!("check job.toml --json {flags}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// By both methods, under `x_m`: a symmetric, positive peak within a fifteenth of a wavelength
    /// of each depth, and nothing with a quarter of its strength above the first.
    #[track_caller]
    fn assert_in_place(&self, x_m: f64, depths_m: &[f64], wavelength_m: f64, flags: &str) {
        for method in METHODS {
            let image = self.migrate(method, flags);
            let trace = image.trace_at([x_m, 0.0]);
            for &depth_m in depths_m {
                let Peak { depth_m: found_m, height, lopsidedness } =
                    image.peak(trace, depth_m, wavelength_m);
                assert!(
                    height > 0.0
                        && (found_m - depth_m).abs() < wavelength_m / 15.0
                        && lopsidedness < 0.3,
                    "{method}: {height} at {found_m} m for {depth_m} m, lopsided by {lopsidedness}"
                );
            }
            let above = &trace[..image.sample_at(depths_m[0] - 1.5 * wavelength_m)];
            let share = above.iter().fold(0.0, |most, it| it.abs().max(most))
                / image.peak(trace, depths_m[0], wavelength_m).height;
            assert!(share < 0.25, "{method}: a false event has {share} of the reflector");
        }
    }
}

/// The value of what `check` or a report calls `name`, if that was measured.
fn measured<'a>(findings: &'a Value, name: &str) -> Option<&'a str> {
    let mut all = findings["measured"].as_array().unwrap().iter();
    all.find(|finding| finding["name"] == name)?["value"].as_str()
}

struct Image {
    values: Vec<f32>,
    samples: usize,
    top_m: f64,
    step_m: f64,
    /// Of each trace: x, y, inline and crossline.
    places: Vec<[f64; 4]>,
}

struct Peak {
    depth_m: f64,
    height: f32,
    /// The difference between the troughs on its two sides, as a share of its height.
    lopsidedness: f32,
}

impl Image {
    fn read(path: &Path) -> Self {
        let file = TraceFile::open(path, ReadOptions::default()).unwrap();
        let (layout, mut places, mut top_m) = (file.layout(), Vec::new(), 0.0);
        file.for_each_header(0..layout.traces, |_, header| {
            let [x, y] = [Field::CDP_X, Field::CDP_Y]
                .map(|it| header.scaled(it, header.get(Field::COORDINATE_SCALAR)));
            places.push([x, y, header.get(Field::INLINE), header.get(Field::CROSSLINE)]);
            top_m = layout.delay(header, Field::DELAY);
            Ok(())
        })
        .unwrap();
        let step_m = layout.interval_us() / 1e3;
        Self { values: read_samples(path), samples: layout.samples, top_m, step_m, places }
    }

    fn trace_at(&self, [x_m, y_m]: [f64; 2]) -> &[f32] {
        let apart =
            |trace: &usize| (self.places[*trace][0] - x_m).hypot(self.places[*trace][1] - y_m);
        let nearest = (0..self.places.len()).min_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap();
        &self.values[nearest * self.samples..][..self.samples]
    }

    fn sample_at(&self, depth_m: f64) -> usize {
        (((depth_m - self.top_m) / self.step_m) as usize).min(self.samples - 1)
    }

    /// The largest sample within a wavelength of `depth_m`, refined by a parabola.
    fn peak(&self, trace: &[f32], depth_m: f64, wavelength_m: f64) -> Peak {
        let around =
            self.sample_at(depth_m - wavelength_m).max(1)..self.sample_at(depth_m + wavelength_m);
        let at = around.clone().max_by(|&a, &b| trace[a].abs().total_cmp(&trace[b].abs())).unwrap();
        let [before, middle, after] = [trace[at - 1], trace[at], trace[at + 1]];
        let shift = (before - after) / (2.0 * (before - 2.0 * middle + after));
        let height = middle - (before - after) * shift / 4.0;
        let [above, below] = [around.start..at, at..around.end]
            .map(|side| trace[side].iter().copied().fold(0.0, f32::min));
        let depth_m = self.top_m + (at as f64 + f64::from(shift)) * self.step_m;
        Peak { depth_m, height, lopsidedness: ((above - below) / height).abs() }
    }

    fn likeness(&self, other: &Self) -> f64 {
        let (a, b) = (&self.values, &other.values);
        dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
    }
}
