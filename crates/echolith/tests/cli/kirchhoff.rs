//! Kirchhoff jobs, on shots that the wave equation made.

use echolith_formats::{Field, ReadOptions, TraceFile};
use echolith_grid::relative_error;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

const SHAPE: [usize; 2] = [161, 61];
/// Velocity steps up here from 2000 m/s, halfway between two samples.
const STEP_M: f64 = 405.0;
const SURVEY: &str = "[survey]\nmoving = true\nrecord_s = 0.8\ninterval_s = 0.004\n\
    sources = { first = [200, 0], step = 40, count = 16 }\n\
    receivers = { first = [20, 0], step = 20, count = 32 }\n";

static SHOTS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let job = Job::with(SURVEY, |z| if 10.0 * z as f64 > STEP_M { 2300.0 } else { 2000.0 });
    std::fs::read(job.succeeds("model", "").join("shots.sgy")).unwrap()
});

struct Job(tempfile::TempDir);

impl Job {
    fn with(shots: &str, velocity: impl Fn(usize) -> f32) -> Self {
        let job = Self(tempfile::tempdir().unwrap());
        let values =
            (0..SHAPE[0] * SHAPE[1]).flat_map(|cell| velocity(cell % SHAPE[1]).to_le_bytes());
        std::fs::write(job.path("v.bin"), Vec::from_iter(values)).unwrap();
        let text = format!(
            "velocity = {{ file = 'v.bin', shape = {SHAPE:?}, spacing = [10, 10] }}\n\
             wavelet.ricker_hz = 15\nconditioning.mute_m_per_s = 2000\n\
             migrate.method = 'kirchhoff-depth'\n{shots}"
        );
        std::fs::write(job.path("job.toml"), text).unwrap();
        job
    }

    fn new() -> Self {
        let job = Self::with("shots.files = ['shots.sgy']", |_| 2000.0);
        std::fs::write(job.path("shots.sgy"), &*SHOTS).unwrap();
        job
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, command: &str, words: &str) -> Command {
        command_for(command, &self.path("job.toml"), words)
    }

    /// Returns the output folder.
    #[track_caller]
    fn succeeds(&self, command: &str, words: &str) -> PathBuf {
        succeed(self.command(command, words));
        self.path("out")
    }

    #[track_caller]
    fn image(&self, words: &str) -> Section {
        Section::read(&self.succeeds("migrate", words).join("image.sgy"))
    }
}

/// A word with `=` in it sets a key.
fn command_for(command: &str, job: &Path, words: &str) -> Command {
    let mut program = Command::new(env!("CARGO_BIN_EXE_echolith"));
    program.arg(command).arg(job);
    for word in words.split_whitespace() {
        program.args(word.contains('=').then_some("--set")).arg(word);
    }
    program
}

#[track_caller]
fn succeed(mut command: Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}

struct Section {
    traces: Vec<Vec<f32>>,
    interval: f64,
    /// CDP, its x and the offset.
    headers: Vec<[f64; 3]>,
}

impl Section {
    fn read(path: &Path) -> Self {
        let file = TraceFile::open(path, ReadOptions::default()).unwrap();
        let (layout, mut headers) = (file.layout(), Vec::new());
        let mut traces = vec![vec![0.0; layout.samples]; layout.traces as usize];
        (0..).zip(&mut traces).for_each(|(number, trace)| file.read_trace(number, trace).unwrap());
        let read = file.for_each_header(0..layout.traces, |_, header| {
            headers.push([Field::CDP, Field::CDP_X, Field::OFFSET].map(|field| header.get(field)));
            Ok(())
        });
        read.unwrap();
        Self { traces, interval: layout.interval_us(), headers }
    }

    /// Of the largest positive value among `samples`, by a parabola.
    fn peak(&self, trace: usize, samples: std::ops::Range<usize>) -> f64 {
        let values = &self.traces[trace];
        let at = samples.max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap();
        let [before, here, after] = [at - 1, at, at + 1].map(|at| f64::from(values[at]));
        at as f64 + (before - after) / (2.0 * (before - 2.0 * here + after))
    }

    fn error_against(&self, other: &Self) -> f64 {
        relative_error(&self.traces.concat(), &other.traces.concat())
    }
}

#[test]
fn a_step_up_is_the_same_positive_peak_in_depth_in_time_and_by_rtm() {
    let job = Job::new();
    let (depth, rtm) = (job.image(""), job.image("migrate.method=rtm"));
    let time = job.image("migrate.method=kirchhoff-time");
    let finer = job.image("migrate.method=kirchhoff-time output.spacing=[10,0.002]");
    assert_eq!([depth.interval, time.interval, finer.interval], [10_000.0, 4000.0, 2000.0]);
    assert_eq!(depth.headers, rtm.headers);
    for x in 50..80 {
        for (image, cell_m) in [(&depth, 10.0), (&rtm, 10.0), (&time, 4.0), (&finer, 2.0)] {
            let found_m =
                cell_m * image.peak(x, (200.0 / cell_m) as usize..(580.0 / cell_m) as usize);
            assert!((found_m - STEP_M).abs() < 3.0, "{found_m} m in cells of {cell_m} m");
        }
    }
}

#[test]
fn rms_velocities_in_time_give_the_image_of_the_model_that_they_came_from() {
    let time = "migrate.method=kirchhoff-time output.spacing=[10,0.004]";
    let shots = "shots.files = ['shots.sgy']";
    // In a gradient, velocity grows as exp(g t / 2) with two-way time.
    let rms =
        |z: usize| 1850.0 * ((0.007 * z as f32 + 1e-6).exp_m1() / (0.007 * z as f32 + 1e-6)).sqrt();
    let [from_depth, from_rms] =
        [Job::with(shots, |z| 1850.0 + 7.0 * z as f32), Job::with(shots, rms)];
    for job in [&from_depth, &from_rms] {
        std::fs::write(job.path("shots.sgy"), &*SHOTS).unwrap();
    }
    let expected = from_depth.image(time);
    let mut found = from_rms.image(&format!(
        "{time} velocity.kind=rms velocity.spacing=[10,0.01] propagation.aperture_m=300"
    ));
    found.traces.iter_mut().for_each(|trace| trace.truncate(expected.traces[0].len()));
    assert!(found.error_against(&expected) < 0.02, "{}", found.error_against(&expected));
}

#[test]
fn gathers_carry_their_offsets_and_sum_to_the_image() {
    let job = Job::new();
    let image = job.image("gathers.at_m=[702,600] gathers.offsets_m=[90,570,160]");
    let gathers = Section::read(&job.path("out/gathers.sgy"));
    let expected = [60, 70].map(|x| {
        [90.0, 250.0, 410.0, 570.0].map(|offset| [image.headers[x][0], image.headers[x][1], offset])
    });
    assert_eq!(gathers.headers, expected.as_flattened());
    assert!(job.path("out/gathers.png").exists());
    let stack: Vec<f32> =
        (0..SHAPE[1]).map(|z| gathers.traces[4..].iter().map(|trace| trace[z]).sum()).collect();
    assert!(relative_error(&stack, &image.traces[70]) < 1e-4);
    assert!((4..8).all(|trace| (10.0 * gathers.peak(trace, 20..58) - STEP_M).abs() < 5.0));
}

#[test]
fn no_output_replaces_an_input() {
    let (job, gathers) = (Job::new(), "gathers.at_m=[700]");
    let said = |command, words: &str, status| {
        let output = job.command(command, words).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{command} {words}");
        String::from_utf8(output.stderr).unwrap()
    };
    for (name, words) in [("gathers.sgy", gathers), ("image.sgy", "migrate.method=rtm")] {
        std::fs::write(job.path(name), &*SHOTS).unwrap();
        let words = format!("{words} output.dir=. shots.files=['{name}']");
        for command in ["check", "migrate"] {
            assert!(said(command, &words, 2).contains("would overwrite"));
        }
        assert!(std::fs::read(job.path(name)).unwrap() == *SHOTS);
    }
}

#[test]
fn a_trial_area_is_that_part_of_the_whole_image() {
    let job = Job::new();
    let (part, mut whole) = (job.image("trial.area_m=[600,700]"), job.image(""));
    whole.traces = whole.traces[60..=70].to_vec();
    assert!(part.error_against(&whole) < 0.02, "{}", part.error_against(&whole));
}

#[test]
fn one_trace_shots_go_in_batches_and_resume_on_several_ranks() {
    let (job, mut shots) = (Job::new(), SHOTS.clone());
    let words =
        "gathers.at_m=[700] gathers.offsets_m=[100,500,200] kirchhoff.midpoint_spacing_m=10";
    let raw = format!("{words} migrate.raw=true");
    let by_shot = job.image(&raw);
    for (trace, record) in shots[3600..].chunks_mut(240 + 4 * 201).zip(1_i32..) {
        trace[8..12].copy_from_slice(&record.to_be_bytes());
    }
    std::fs::write(job.path("shots.sgy"), shots).unwrap();
    assert!(job.image(&raw).error_against(&by_shot) < 1e-5);
    // A lone trace has no spread to taper, so its default image is another.
    let expected = [job.image(words), Section::read(&job.path("out/gathers.sgy"))];
    std::fs::remove_dir_all(job.path("out")).unwrap();

    // Saving every shot's picture makes the first run slow enough to be caught.
    let slowly =
        format!("{words} --threads 1 cluster.checkpoint_s=0.01 cluster.shot_image_every=8");
    let mut first =
        job.command("migrate", &slowly).stderr(std::process::Stdio::null()).spawn().unwrap();
    while !job.path("out/migrate.checkpoint").exists() && first.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    first.kill().unwrap();
    first.wait().unwrap();

    let image = job.image(&format!("{words} --ranks 3 cluster.traces=sent"));
    assert!(image.error_against(&expected[0]) < 1e-5);
    assert!(Section::read(&job.path("out/gathers.sgy")).error_against(&expected[1]) < 1e-5);
    let report: Value =
        serde_json::from_slice(&std::fs::read(job.path("out/report.json")).unwrap()).unwrap();
    let resumed = report["shots_resumed"].as_u64().unwrap();
    assert!(
        report["shots_stacked"] == 512 && resumed.is_multiple_of(64) && (1..512).contains(&resumed),
        "{report}"
    );
}

#[test]
fn check_describes_the_summation() {
    let words = "--json migrate.method=kirchhoff-time gathers.at_m=[700]";
    let found: Value =
        serde_json::from_slice(&succeed(Job::new().command("check", words)).stdout).unwrap();
    assert_eq!(found["midpoint_spacing_m"][0], 10.0);
    assert_eq!(found["image_grid"]["step_s"], 0.004);
    assert_eq!([&found["batches"], &found["gathers"], &found["gather_offsets"]], [8, 1, 16]);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let job = Job::new();
    let (gather, rms) = ("gathers.at_m=[700]", "velocity.kind=rms migrate.method=kirchhoff-time");
    for (words, cause) in [
        ("kirchhoff.max_stretch=0.5", "kirchhoff.max_stretch is 0.5"),
        ("kirchhoff.max_dip_deg=nan", "kirchhoff.max_dip_deg is NaN"),
        ("gathers.at_m=[9000]", "9000 lies outside the image"),
        (&format!("{gather} gathers.offsets_m=[0,1e6,1e-3]"), "the limit is"),
        (&format!("{gather} gathers.offsets_m=[5000,6000,100]"), "holds no trace"),
        ("kirchhoff.table_spacing_m=1e-4", "kirchhoff.table_spacing_m"),
        ("kirchhoff.table_spacing_m=0.2 --memory 500MB", "the grid for traveltimes"),
        ("migrate.method=kirchhoff-time output.spacing=[10,1e-9]", "too large"),
        ("wavelet.delay_s=5", "wavelet.delay_s"),
        (rms, "are in seconds"),
        ("--memory 5MB", "a batch of traces needs"),
    ] {
        for command in ["check", "migrate"] {
            let output = job.command(command, words).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(
                output.status.code() == Some(2) && said.contains(cause),
                "{command} {words}: {said}"
            );
        }
    }
    assert!(!job.path("out/image.sgy").exists());
}

/// The image of a published job, which is not part of the project.
fn published(name: &str, words: &str) -> Option<Section> {
    let job = crate::inputs::data_folder()?.join(name).join("job.toml");
    let out = tempfile::tempdir().unwrap();
    let mut command =
        command_for("migrate", &job, &format!("migrate.method=kirchhoff-depth {words}"));
    command.arg("--set").arg(format!("output.dir={}", out.path().display()));
    succeed(command);
    Some(Section::read(&out.path().join("image.sgy")))
}

#[test]
fn reflectors_under_topography_image_within_twenty_metres() {
    let Some(image) = published("topo", "") else { return };
    // Flat, and dipping at 45° and 60° each way. The grid starts at (2000, −500) m.
    let flat = [[3400, 750], [4050, 1000], [5000, 1250], [5950, 1000], [6600, 750]];
    for [x, z] in flat.into_iter().chain([[3700, 950], [6300, 950], [4350, 1173], [5650, 1173]]) {
        let near = (z + 500) / 10;
        let found_m = 10.0 * image.peak((x - 2000) / 10, near - 6..near + 7) - 500.0;
        println!("at {x} m: {found_m:.1} m for {z} m");
        assert!((found_m - z as f64).abs() < 20.0);
    }
}

#[test]
fn a_field_shot_puts_the_seabed_at_its_published_depth() {
    // The published depth is of a positive lobe, with the records' own mixed phase left as it is.
    let Some(image) = published("ogs", "conditioning.point_to_line=false") else { return };
    for x in (4000..=4400).step_by(100) {
        let found_m = 5.0 * image.peak(x / 25, 480..512);
        println!("at {x} m: {found_m:.1} m");
        assert!((found_m - 2520.0).abs() <= 20.0);
    }
}
