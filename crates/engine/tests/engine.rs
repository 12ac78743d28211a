//! The library as a program uses it: jobs on arrays, observed, cancelled, and run side by side.

use echolith_engine::{
    Command, Error, Event, Gather, Grid, Job, Observer, Options, Outcome, Resources, Traces,
    Volume, run,
};
use echolith_grid::relative_error;
use std::sync::{Arc, Mutex};

const GRID: Grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [121, 1, 61] };
const RICKER: &str = "wavelet = { ricker_hz = 15, delay_s = 0.1 }\n";

/// With a step at 395 m.
fn velocity(below_m_s: f32) -> Volume {
    let column = (0..GRID.shape[2]).map(|z| if z < 40 { 2000.0 } else { below_m_s });
    Volume { grid: GRID, values: column.cycle().take(GRID.cells()).collect() }
}

fn stations(samples: usize) -> Vec<Gather> {
    let shot = |at: i32| Gather {
        source_m: [300.0 + 100.0 * f64::from(at), 0.0, 10.0],
        receivers_m: (0..60).map(|at| [20.0 * f64::from(at), 0.0, 10.0]).collect(),
        starts_s: vec![0.0; 60],
        interval_s: 0.004,
        traces: Traces::zeros(60, samples),
    };
    (0..7).map(shot).collect()
}

fn quietly(command: Command, job: &Job) -> Result<Outcome, Error> {
    run(command, job, Options::default(), Arc::new(()))
}

/// A job in the upper velocity, on shots that were modelled over the step.
fn job(keys: &str) -> Job {
    let modelling = Job::from_arrays(velocity(2400.0), stations(200), RICKER).unwrap();
    let shots = quietly(Command::Model, &modelling).unwrap().shots;
    Job::from_arrays(velocity(2000.0), shots, &format!("{RICKER}{keys}")).unwrap()
}

/// Keeps every event, and cancels once one of them is what it waits for.
struct Recorder(Mutex<Vec<Event>>, fn(&Event) -> bool);

impl Observer for Recorder {
    fn notify(&self, event: Event) {
        self.0.lock().unwrap().push(event);
    }

    fn is_cancelled(&self) -> bool {
        self.0.lock().unwrap().iter().any(self.1)
    }
}

#[test]
fn every_method_runs_on_arrays_side_by_side_and_without_the_global_pool() {
    let jobs = ["rtm", "lsrtm", "kirchhoff-depth"]
        .map(|method| job(&format!("migrate = {{ method = '{method}', iterations = 3 }}")));
    let image_of = |job| quietly(Command::Migrate, job).unwrap().volume.unwrap();
    let at_once = std::thread::scope(|scope| {
        jobs.each_ref().map(|job| scope.spawn(move || image_of(job))).map(|it| it.join().unwrap())
    });
    for (job, image) in jobs.iter().zip(at_once) {
        assert!(relative_error(&image.values, &image_of(job).values) < 1e-4);
        let trace = image.column(image.grid.shape[0] / 2, 0);
        let peak = (0..trace.len()).max_by(|&a, &b| trace[a].total_cmp(&trace[b])).unwrap();
        assert!((image.grid.position_m(2, peak) - 395.0).abs() <= 10.0, "{peak}");
    }
    let inverted =
        quietly(Command::Invert, &job("invert = { bands_hz = [8], iterations = 2 }")).unwrap();
    let misfits = &inverted.report["stages"][0]["misfits"];
    assert!(misfits[2].as_f64() < misfits[0].as_f64() && inverted.path.is_none(), "{misfits}");
    assert_eq!(inverted.volume.unwrap().grid, GRID);
    assert!(rayon::ThreadPoolBuilder::new().build_global().is_ok());
}

#[test]
fn a_shot_stops_where_it_is() {
    // Each would take minutes.
    let keys = "wavelet.ricker_hz = 100\npropagation.aperture_m = 1000";
    let job = Job::from_arrays(velocity(2400.0), stations(30_000), keys).unwrap();
    let has_begun =
        |event: &Event| matches!(event, Event::Info(text) if text.contains("at a time"));
    let recorder = Arc::new(Recorder(Mutex::default(), has_begun));
    let result = run(Command::Model, &job, Options::default(), recorder.clone());
    assert!(matches!(result, Err(Error::Cancelled)), "{result:?}");
    // A thread that was still computing would hold the job, and with it the observer.
    for _ in 0..400 {
        if Arc::strong_count(&recorder) == 1 {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(25));
    }
    panic!("the job's threads go on");
}

#[test]
fn errors_have_kinds_and_a_refusal_gives_a_limit_that_will_do() {
    let with_limit = |bytes| {
        let resources = Resources { memory_bytes: Some(bytes), ..Resources::default() };
        run(Command::Migrate, &job(""), Options { resources, ..Options::default() }, Arc::new(()))
    };
    let Err(Error::Memory { needed_bytes, .. }) = with_limit(1000) else { panic!("not refused") };
    with_limit(needed_bytes).unwrap();
    let for_files = Job::from_arrays(velocity(2000.0), stations(9), "velocity.unit = 'km/s'");
    assert!(matches!(for_files, Err(Error::BadInput(text)) if text.contains("unit")));
    for (keys, expected) in [
        ("migrate.method = 'rmt'", "unknown value `rmt`, expected one of `rtm`"),
        ("output.spacing = [0, 0]", "output.spacing"),
        ("conditioning.band_hz = [200, 300, 400, 500]", "passes nothing"),
    ] {
        let error = quietly(Command::Migrate, &job(keys)).unwrap_err();
        assert!(matches!(&error, Error::BadInput(text) if text.contains(expected)), "{error}");
    }
}
