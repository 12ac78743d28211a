//! Any bytes as shots: a refusal, or gathers that agree with the index.

#![no_main]

use echolith_fuzz::{save_segy, save_trace_headers};
use echolith_grid::{Grid, Volume};
use echolith_survey::{Model, Notes, ShotsSpec, Survey};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&mode, bytes)) = data.split_first() else { return };
    let path = if mode & 1 == 0 { save_segy(bytes) } else { save_trace_headers(bytes) };
    let shape = [3, if mode & 2 == 0 { 1 } else { 3 }, 3];
    let grid = Grid { origin_m: [0.0, 0.0, -1e5], spacing_m: [1e5; 3], shape };
    let model = Model::from_volume(Volume::from_fn(grid, |_| 2000.0));
    let spec = ShotsSpec { files: vec![path.display().to_string()], ..ShotsSpec::default() };
    let mut notes = Notes::default();
    let Ok(survey) = Survey::index(&spec, &model, mode & 4 != 0, &mut notes) else { return };
    let _ = survey.check_samples(&mut notes);
    for (shot, summary) in survey.summaries().iter().enumerate() {
        assert_eq!(survey.geometry(shot).unwrap().traces.count(), summary.traces);
        assert!(survey.gather(shot).unwrap().traces.values.iter().all(|value| value.is_finite()));
    }
});
