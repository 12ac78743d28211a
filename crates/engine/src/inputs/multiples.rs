//! Each shot's multiples: which other shots predict them, and the files that keep them for later runs.
//!
//! The files only save time. Multiples that are not in one are predicted when they are needed.

use super::{Inputs, SHOT_FILES, digest};
use crate::job::Job;
use anyhow::Result;
use echolith_formats::PendingFile;
use echolith_grid::{Gather, Traces};
use echolith_processing::{Demultiple, Legs};
use echolith_survey::ShotSummary;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

/// Of the shots under one spread, as many are used as fit in this, within these counts.
const LEGS_BYTES: usize = 64 << 20;
const UNDER_A_SPREAD: [usize; 2] = [4, 96];
const FOLDER: &str = "multiples-";
/// A task of more shots reads fewer of their neighbours again.
const SHOTS_A_TASK: [usize; 2] = [8, 256];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Multiples {
    demultiple: Demultiple,
    /// On a line, the shots that lend their traces to others, each after its x, and in that order.
    lenders: Vec<(f64, usize)>,
    most_lenders: usize,
    offset_m: f64,
    /// Of all that they depend on.
    pub digest: u64,
    /// What came with a task's traces, on a rank that reads no files.
    #[serde(skip)]
    received: Arc<Mutex<BTreeMap<usize, Traces>>>,
}

/// The legs of the shots that lent to the last one.
pub type Neighbours = BTreeMap<usize, Legs>;

impl Multiples {
    pub fn new(demultiple: Demultiple, inputs: &Inputs) -> Result<Self> {
        let (survey, offset_m) = (&inputs.survey, inputs.survey.tally().offset_m.high);
        let most_lenders = (LEGS_BYTES / demultiple.legs_bytes(offset_m))
            .clamp(UNDER_A_SPREAD[0], UNDER_A_SPREAD[1]);
        let spread_m =
            survey.summaries().iter().map(|it| it.high_m[0] - it.low_m[0]).fold(0.0, f64::max);
        let apart_m = (spread_m + 2.0 * demultiple.margin_m()) / most_lenders as f64;
        let on_line = survey.summaries().iter().filter(|_| !inputs.model.velocity.grid.is_3d());
        let mut lenders: Vec<_> = on_line.map(|it| it.source_m[0]).zip(0..).collect();
        lenders.sort_by(|a, b| a.0.total_cmp(&b.0));
        lenders.dedup_by(|next, last| next.0 - last.0 < apart_m);
        let files =
            [SHOT_FILES, "echolith's version"].map(|it| inputs.identity.fingerprint.get(it));
        let made_from =
            (files, &demultiple, &inputs.processing, survey.summaries(), survey.tally());
        let digest = digest(&postcard::to_stdvec(&made_from)?);
        Ok(Self {
            most_lenders: lenders.len().min(most_lenders + 1),
            demultiple,
            lenders,
            offset_m,
            digest,
            received: Arc::default(),
        })
    }

    /// For timing a job's tasks: each shot then costs about what it does in a run.
    pub fn lend_nothing(&mut self) {
        (self.lenders, self.digest) = (Vec::new(), !self.digest);
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.lenders[..])
    }

    pub fn working_bytes(&self, shot: &ShotSummary) -> usize {
        self.demultiple.working_bytes(size_of::<f32>() * shot.traces * shot.samples, self.offset_m)
            + self.most_lenders * self.demultiple.legs_bytes(self.offset_m)
    }

    fn folder(&self, job: &Job) -> PathBuf {
        job.output.kept_folder().join(format!("{FOLDER}{:08x}", self.digest))
    }

    fn path(&self, job: &Job, shot: usize) -> PathBuf {
        self.folder(job).join(shot.to_string())
    }

    /// First removes what is kept of `others`, and of its `own`, as asked.
    pub fn make_folder(&self, job: &Job, others: bool, own: bool) {
        let all = job.output.kept_folder().read_dir().into_iter().flatten().flatten();
        let all = all
            .filter(|it| it.file_name().to_string_lossy().starts_with(FOLDER))
            .map(|it| it.path());
        let unwanted = all.filter(|it| if *it == self.folder(job) { own } else { others });
        unwanted.for_each(|it| drop(std::fs::remove_dir_all(it)));
        let _ = std::fs::create_dir_all(self.folder(job));
    }

    /// The shots whose multiples are not kept yet, as runs along the line for so many `workers`.
    pub fn tasks(&self, (job, inputs): (&Job, &Inputs), workers: usize) -> Vec<Vec<usize>> {
        let mut shots = Vec::from_iter(
            (0..inputs.survey.shot_count()).filter(|&it| !self.path(job, it).exists()),
        );
        let x_m = |&shot: &usize| inputs.survey.summary(shot).source_m[0];
        shots.sort_by(|a, b| x_m(a).total_cmp(&x_m(b)));
        let each = shots.len().div_ceil(workers).clamp(SHOTS_A_TASK[0], SHOTS_A_TASK[1]);
        shots.chunks(if self.lenders.is_empty() { 1 } else { each }).map(Vec::from).collect()
    }

    fn predict(
        &self,
        inputs: &Inputs,
        (shot, gather): (usize, &Gather),
        neighbours: &mut Neighbours,
    ) -> Result<Traces> {
        let (summary, margin_m) = (inputs.survey.summary(shot), self.demultiple.margin_m());
        let [first, end] = [summary.low_m[0] - margin_m, summary.high_m[0] + margin_m]
            .map(|x_m| self.lenders.partition_point(|it| it.0 < x_m));
        let wanted = Vec::from_iter(self.lenders[first..end].iter().map(|it| it.1));
        neighbours.retain(|it, _| wanted.contains(it));
        for other in wanted {
            if let Entry::Vacant(place) = neighbours.entry(other) {
                place.insert(self.demultiple.legs(&inputs.processed(inputs.survey.gather(other)?)));
            }
        }
        let own = (!neighbours.contains_key(&shot)).then(|| self.demultiple.legs(gather));
        let own = own.as_ref().unwrap_or_else(|| &neighbours[&shot]);
        Ok(self.demultiple.multiples(gather, own, &Vec::from_iter(neighbours.values())))
    }

    /// Predicts a shot's multiples and keeps them.
    pub fn keep(
        &self,
        (job, inputs): (&Job, &Inputs),
        shot: usize,
        neighbours: &mut Neighbours,
    ) -> Result<()> {
        let gather = inputs.processed(inputs.survey.gather(shot)?);
        let Traces { values, .. } = self.predict(inputs, (shot, &gather), neighbours)?;
        let (bytes, pending): (&[u8], _) =
            (bytemuck::cast_slice(&values), PendingFile::create(&self.path(job, shot))?);
        pending.file().write_all(bytes)?;
        pending.file().write_all(&crc32fast::hash(bytes).to_le_bytes())?;
        pending.commit()
    }

    fn kept(&self, job: &Job, shot: usize, like: &Traces) -> Option<Traces> {
        let file = std::fs::read(self.path(job, shot)).ok()?;
        let (bytes, checksum) = file.split_last_chunk().unwrap_or((&file, &[1; 4]));
        if crc32fast::hash(bytes).to_le_bytes() != *checksum {
            // The next run will keep them anew.
            return std::fs::remove_file(self.path(job, shot)).ok().and(None);
        }
        let values = bytes.as_chunks().0.iter().map(|it| f32::from_ne_bytes(*it));
        (bytes.len() == size_of_val(&like.values[..]))
            .then(|| Traces { samples: like.samples, values: values.collect() })
    }

    /// Those of a processed shot.
    pub fn of(
        &self,
        (job, inputs): (&Job, &Inputs),
        shot: usize,
        gather: &Gather,
    ) -> Result<Traces> {
        let received = self.received.lock().unwrap_or_else(PoisonError::into_inner).remove(&shot);
        let known = received.or_else(|| self.kept(job, shot, &gather.traces));
        known.map_or_else(|| self.predict(inputs, (shot, gather), &mut Neighbours::new()), Ok)
    }

    /// The same of a shot as it was recorded, to be sent with it.
    pub fn to_send(
        &self,
        (job, inputs): (&Job, &Inputs),
        (shot, gather): &(usize, Gather),
    ) -> Result<Traces> {
        let kept = self.kept(job, *shot, &gather.traces);
        kept.map_or_else(|| self.of((job, inputs), *shot, &inputs.processed(gather.clone())), Ok)
    }

    pub fn receive(&self, all: impl Iterator<Item = (usize, Traces)>) {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).extend(all);
    }
}
