//! What rank 0 does before a method's own rounds: has the multiples predicted, and writes and draws
//! the shots as they will be imaged.

use super::{Checkpoint, Driver, RoundKind, Tasks, Total};
use crate::conditioned::{self, CONDITIONED_SHOTS};
use crate::error::{Error, bad_input};
use crate::job::{Command, TraceSource};
use crate::outputs::provenance;
use crate::preparation::Preparation;
use crate::setup::Setup;
use anyhow::Result;
use echolith_farm::{Stack, TaskSet};
use echolith_grid::Traces;
use echolith_survey::{ShotWriter, Survey};
use std::borrow::Cow;

/// Writes any gathers that come. Nothing is saved, since a preparation keeps its own results or is short.
struct Shots<'a>(Option<(&'a Survey, ShotWriter<'a>)>);

impl Total for Shots<'_> {
    fn add(&mut self, stack: Stack) -> Result<()> {
        let Some((survey, writer)) = &self.0 else { return Ok(()) };
        for (shot, gather) in stack.gathers {
            // Traces that are not finite were left out, and stay zero.
            let receivers_m = survey.receivers_m(shot)?;
            let mut all = Traces::zeros(receivers_m.len(), gather.traces.samples);
            let mut kept = gather.receivers_m.iter().zip(gather.traces.iter()).peekable();
            for (to, at_m) in all.iter_mut().zip(receivers_m) {
                kept.next_if(|it| it.0[..2] == at_m[..2]).inspect(|it| to.copy_from_slice(it.1));
            }
            writer.put(shot, &all)?;
        }
        Ok(())
    }

    fn save(&mut self, _: &Checkpoint, _: &TaskSet) -> Result<()> {
        Ok(())
    }
}

impl Driver<'_> {
    pub fn prepare(&mut self) -> Result<()> {
        let (setup @ Setup { job, inputs, observer }, command) =
            (self.setup, self.start.results.command);
        let (multiples, writes_shots) =
            (inputs.corrections.multiples.as_ref(), conditioned::writes_shots(setup, command));
        if (multiples.is_some() || writes_shots) && !self.workload.iterates {
            // A checkpoint of another job is refused before anything of that job's is replaced.
            self.resume()?;
            (self.done, self.resumed) = (TaskSet::default(), 0);
        }
        let is_resumed = self.checkpoint.path.exists() || self.checkpoint.state_path().exists();
        multiples.inspect(|it| it.make_folder(job, !is_resumed, self.start.restart));
        if let Some(multiples) = multiples {
            let (ranks, pool) = (self.team.hosts.len(), self.start.resources.pool()?);
            let is_alone = job.cluster.traces == TraceSource::Sent && ranks > 1;
            let runs = multiples.tasks(
                (job, inputs),
                if is_alone { 1 } else { ranks * pool.current_num_threads().min(4) },
            );
            let (tasks, shots) = (runs.len(), runs.iter().map(Vec::len).sum::<usize>());
            let preparation = Preparation::Multiples(runs);
            if shots == 0 {
                observer.info("the multiples are those that an earlier run predicted".to_string());
            } else if is_alone {
                let run = |task| {
                    preparation
                        .run(setup, task, &mut || Ok(Vec::new()), || observer.is_cancelled())
                        .map(drop)
                };
                pool.install(|| (0..tasks).try_for_each(run)).map_err(|_| Error::Cancelled)?;
            } else {
                observer.info(format!("predicting the multiples of {shots} shots"));
                self.run_preparation(&preparation, &mut Shots(None)).inspect_err(|_| {
                    // Some may be of a file as it has become.
                    if inputs.identity.shot_files.check_unchanged().is_err() {
                        multiples.make_folder(job, false, true);
                    }
                })?;
            }
        }
        if writes_shots {
            let mut description = provenance(job, "conditioned shots of a migration");
            description.push(format!(
                "Zero phase, with time zero at record time {:.4} s",
                inputs.conditioning.fired_s
            ));
            let ghosts =
                inputs.processing.as_ref().and_then(|it| it.source.designature.as_ref()?.ghosts);
            description.extend(
                ghosts.map(|it| {
                    format!("Deghosted, as if the stations lay at depth {} m", it.datum_m)
                }),
            );
            description.extend(inputs.describe(job));
            let writer = ShotWriter::create(
                &job.output.dir.join(CONDITIONED_SHOTS),
                &inputs.survey,
                &description,
            );
            let mut shots = Shots(Some((&inputs.survey, writer.map_err(bad_input)?)));
            self.run_preparation(&Preparation::ConditionedShots, &mut shots)?;
            shots.0.map_or(Ok(()), |it| it.1.finish())?;
        }
        if command != Command::Model {
            self.start.resources.pool()?.install(|| conditioned::draw(setup, command))?;
        }
        Ok(())
    }

    fn run_preparation(&mut self, preparation: &Preparation, total: &mut dyn Total) -> Result<()> {
        self.batches = Cow::Owned(preparation.batches(self.setup));
        let costs = self.batches.iter().map(|shots| shots.len() as f64).collect();
        let request = postcard::to_stdvec(preparation)?;
        self.span = [0.0; 2];
        let result =
            self.run(Tasks { kind: RoundKind::Preparation, request, costs, arrays: &[] }, total);
        (self.span, self.has_run) = ([0.0, 1.0], false);
        (self.batches, self.done) = (Cow::Borrowed(&self.workload.batches), TaskSet::default());
        result
    }
}
