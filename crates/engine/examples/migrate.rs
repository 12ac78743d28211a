//! Models shots in memory, migrates them, cancels that half way, and migrates them again.

use echolith_engine::{Command, Error, Event, Gather, Grid, Job, Observer, Traces, Volume, run};
use std::sync::{Arc, OnceLock};

/// Prints the progress, and cancels the job once it is beyond this share.
struct Watcher(f64, OnceLock<()>);

impl Observer for Watcher {
    fn notify(&self, event: Event) {
        let Event::Progress(progress) = event else { return };
        println!("{} of {} shots", progress.shots, progress.shots_total);
        (progress.fraction > self.0).then(|| self.1.set(()));
    }

    fn is_cancelled(&self) -> bool {
        self.1.get().is_some()
    }
}

fn main() -> Result<(), Error> {
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [401, 1, 121] };
    let velocity = Volume::from_fn(grid, |[.., z]| if z < 600.0 { 2000.0 } else { 2400.0 });
    let receivers_m: Vec<_> = (0..200).map(|at| [20.0 * f64::from(at), 0.0, 10.0]).collect();
    let (starts_s, traces) = (vec![0.0; 200], Traces::zeros(200, 400));
    let shot = Gather { source_m: [0.0; 3], receivers_m, starts_s, interval_s: 0.004, traces };
    let shots =
        (1..80).map(|at| Gather { source_m: [50.0 * at as f64, 0.0, 10.0], ..shot.clone() });
    let job = Job::from_arrays(velocity.clone(), shots.collect(), "wavelet.ricker_hz = 15")?;
    let shots = run(Command::Model, &job, Default::default(), Arc::new(()))?.shots;

    let job = Job::from_arrays(velocity, shots, "")?;
    let watch = |share| Arc::new(Watcher(share, OnceLock::new()));
    let migrate = |share| run(Command::Migrate, &job, Default::default(), watch(share));
    assert!(matches!(migrate(0.5), Err(Error::Cancelled)));
    println!("{:?}", migrate(1.1)?.volume.map(|image| image.grid));
    Ok(())
}
