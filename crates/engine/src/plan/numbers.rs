//! A workload that is described by numbers alone. docs/planning.md describes every key.

use super::machines::{Machines, PlanOptions};
use super::planned_job::PlannedJob;
use super::sampling::Memory;
use crate::error::bad_input;
use crate::job::{ClusterSection, check_range};
use crate::observer::Observer;
use anyhow::{Context, Result, ensure};
use echolith_planner::{Footprint, Image, Results, Slots, Stage, Work};
use serde::Deserialize;
use std::path::{Path, PathBuf};

pub const SECTION: &str = "workload";
const VERSION: u32 = 1;
/// The simulator runs each shot, so more would take minutes.
const MOST_SHOTS: f64 = 2e6;
/// Of the pieces in which the farm sends an image: the usual, and the least.
const PIECE_BYTES: [usize; 2] = [1 << 20, 128 << 10];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    workload: Numbers,
    #[serde(default)]
    cluster: ClusterSection,
    output: Option<Output>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    dir: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Numbers {
    shots: usize,
    shot_s: f64,
    image_bytes: f64,
    lit_share: Option<f64>,
    data_bytes: Option<f64>,
    model_bytes: Option<f64>,
    shot_memory_bytes: Option<f64>,
    summing_bytes_per_s: Option<f64>,
    rounds: Option<usize>,
}

impl File {
    fn parse(table: toml::Table) -> Result<Self> {
        let file: Self = table.try_into()?;
        let version = file.version.unwrap_or(VERSION);
        ensure!(
            version == VERSION,
            "has version = {version}, and this echolith reads version {VERSION}"
        );
        let numbers = &file.workload;
        for (key, value, range) in [
            ("shots", Some(numbers.shots as f64), 1.0..=MOST_SHOTS),
            ("shot_s", Some(numbers.shot_s), 1e-6..=1e7),
            ("image_bytes", Some(numbers.image_bytes), 1.0..=1e12),
            ("lit_share", numbers.lit_share, 1e-3..=1.0),
            ("data_bytes", numbers.data_bytes, 0.0..=1e17),
            ("model_bytes", numbers.model_bytes, 0.0..=1e12),
            ("shot_memory_bytes", numbers.shot_memory_bytes, 0.0..=1e15),
            ("summing_bytes_per_s", numbers.summing_bytes_per_s, 1e3..=1e15),
            ("rounds", numbers.rounds.map(|rounds| rounds as f64), 1.0..=1e6),
        ] {
            check_range(&format!("{SECTION}.{key}"), value, range)?;
        }
        file.cluster.validate()?;
        Ok(file)
    }
}

pub fn load(
    path: &Path,
    table: toml::Table,
    options: &PlanOptions,
    observer: &dyn Observer,
) -> Result<(PlannedJob, Machines)> {
    let File { workload: numbers, mut cluster, output, .. } =
        File::parse(table).with_context(|| path.display().to_string()).map_err(bad_input)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    cluster.file = cluster.file.map(|file| folder.join(file));
    let machines = Machines::new(&cluster, options, false, observer)?;

    let Numbers { shots, shot_s, .. } = numbers;
    let (bytes, lit) = (numbers.image_bytes as usize, numbers.lit_share.unwrap_or(1.0));
    let footprint = |shot: usize| {
        let start = (1.0 - lit) * (shot as f64 + 0.5) / shots as f64;
        Footprint::new(start..start + lit, None)
    };
    let [pieces, most_pieces] = PIECE_BYTES.map(|piece| bytes.div_ceil(piece));
    let footprints = (0..shots).map(footprint).collect();
    let image = Image { bytes, packed_share: 1.0, pieces, most_pieces, footprints };
    let work = Work {
        input_bytes: numbers.model_bytes.unwrap_or(0.0) as usize,
        trace_bytes: (numbers.data_bytes.unwrap_or(0.0) / shots as f64) as usize,
        unpack_s_per_byte: numbers.summing_bytes_per_s.map_or(0.0, f64::recip),
        stages: vec![Stage { rounds: numbers.rounds.unwrap_or(1), effort: 1.0, passes: 1 }],
        ..Work::new(vec![1.0; shots], Results::Stacked(image))
    };
    let memory = Memory {
        idle_bytes: work.input_bytes as u64,
        slots_bytes: numbers.shot_memory_bytes.unwrap_or(0.0) as u64,
        ..Memory::default()
    };
    let planned_job = PlannedJob {
        title: format!("A workload of {shots} shots"),
        folder: folder.join(output.map_or("out".into(), |output| output.dir)),
        slots: Box::new(move |_, _| Slots {
            count: 1,
            seconds_per_cost: shot_s,
            ..Slots::default()
        }),
        ..PlannedJob::new(work, memory, &cluster, &machines)
    };
    Ok((planned_job, machines))
}
