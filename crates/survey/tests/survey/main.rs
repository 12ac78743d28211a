//! Each file here is written by its test. Specs are given in TOML, as users give them.

mod cubes;
mod files;
#[path = "../../../formats/tests/formats/fixture.rs"]
mod fixture;
mod headers;
mod in_memory;
mod indexing;
mod labels;
mod modelling;
mod orientation;
mod parameters;
mod properties;
mod velocities;

use anyhow::Result;
use echolith_formats::{Field, ReadOptions, TraceFile};
use echolith_grid::{Grid, Volume};
use echolith_survey::{Model, Notes, ShotsSpec, Survey, VelocitySpec};
use fixture::Segy;
use std::path::{Path, PathBuf};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn model(&self, name: &str, keys: &str) -> Result<(Model, Notes)> {
        let spec: VelocitySpec = toml::from_str(&format!("file = {:?}\n{keys}", self.path(name)))?;
        let mut notes = Notes::default();
        Ok((Model::load(&spec, &mut notes)?, notes))
    }

    fn survey(&self, model: &Model, keys: &str) -> Result<(Survey, Notes)> {
        let mut spec: ShotsSpec = toml::from_str(&format!("files = '*.sgy'\n{keys}"))?;
        spec.folder = self.path("");
        spec.index = spec.index.map(|name| spec.folder.join(name));
        let mut notes = Notes::default();
        Ok((Survey::index(&spec, model, false, &mut notes)?, notes))
    }
}

/// 2 km by 500 m, from the origin.
fn plain_line() -> Model {
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [201, 1, 51] };
    Model::from_volume(Volume::from_fn(grid, |_| 2000.0))
}

/// Shots 100 m apart over fixed receivers 10 m apart. Samples hold the trace's number from 1.
fn shots(count: i64, receivers: i64) -> Segy {
    let mut file = Segy::new(4000, (1..=count * receivers).map(|number| vec![number as f64; 3]));
    for (trace, number) in file.traces.iter_mut().zip(0..) {
        let (shot, receiver) = (number / receivers, number % receivers);
        trace.header.set(9, 4, shot + 1).set(73, 4, 100 * (shot % 20 + 1));
        trace.header.set(81, 4, 10 * (receiver % 200)).set(41, 4, -20).set(49, 4, 10);
    }
    file
}

/// For each trace of a file: its first sample, and the stored values of `fields`.
fn read_back<const N: usize>(path: &Path, fields: [Field; N]) -> Vec<(f32, [f64; N])> {
    let file = TraceFile::open(path, ReadOptions::default()).unwrap();
    let (mut traces, mut values) = (Vec::new(), vec![0.0; file.layout().samples]);
    file.for_each_trace(0..file.layout().traces, |_, trace| {
        trace.decode(&mut values);
        traces.push((values[0], fields.map(|field| trace.header.get(field))));
        Ok(())
    })
    .unwrap();
    traces
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, expected: &[&str]) {
    let message = format!("{:#}", result.err().expect("should have been refused"));
    assert!(expected.iter().all(|part| message.contains(part)), "{message}");
}

#[track_caller]
fn assert_said(texts: &[String], expected: &str) {
    assert!(texts.iter().any(|text| text.contains(expected)), "{texts:#?}");
}
