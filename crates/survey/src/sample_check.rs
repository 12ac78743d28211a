//! A look at the samples themselves, which the index never reads.

use crate::shots::{check_repeats, check_sample_labels};
use crate::survey::ShotSource;
use crate::{Notes, Survey};
use anyhow::{Result, bail};
use echolith_grid::{all_finite, is_live};
use serde::Serialize;

/// A fraction of a second's reading, and all of a small survey.
const MOST_BYTES: usize = 64 << 20;

/// Counts of traces in some evenly spread shots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SampleCheck {
    pub shots_read: usize,
    pub traces_read: usize,
    pub not_finite: usize,
    pub all_zero: usize,
}

impl Survey {
    /// Warns of samples that are unusable, and refuses a survey that has no others, or whose samples
    /// would be imaged wrongly.
    pub fn check_samples(&self, notes: &mut Notes) -> Result<SampleCheck> {
        match &self.source {
            ShotSource::Files(recorded) => {
                check_sample_labels(recorded)?;
                check_repeats(recorded, self.summaries(), notes)?;
            }
            ShotSource::Regular(_) => {
                bail!("a [survey] section has no recorded traces; name the shot files in [shots]")
            }
            ShotSource::InMemory(_) => {}
        }
        let bytes: usize = self.summaries().iter().map(|s| s.traces * (240 + 4 * s.samples)).sum();
        let every = bytes.div_ceil(MOST_BYTES).min(self.shot_count());
        let (mut check, mut first_bad) = (SampleCheck::default(), None);
        for summary in self.summaries().iter().skip(every / 2).step_by(every) {
            let mut values = vec![0.0; summary.samples];
            self.for_each_trace(summary, true, |trace, read| {
                read(&mut values);
                if !all_finite(&values) {
                    check.not_finite += 1;
                    first_bad.get_or_insert(trace.number);
                }
                check.all_zero += usize::from(!is_live(&values));
            })?;
            check.shots_read += 1;
            check.traces_read += summary.traces;
        }

        let SampleCheck { shots_read, traces_read, not_finite, all_zero } = check;
        let is_whole = shots_read == self.shot_count();
        let among = match is_whole {
            true => format!("{traces_read} traces"),
            false => format!("the {traces_read} traces of {shots_read} shots that were looked at"),
        };
        if let (Some(first), ShotSource::Files(recorded)) = (first_bad, &self.source) {
            let text = format!(
                "{not_finite} of {among}, the first being {}, have samples that are not finite",
                recorded.name_trace(first)
            );
            if is_whole && not_finite == traces_read {
                bail!("no usable trace is left: {text}; check shots.sample_format");
            }
            notes.warn(format!("left out: {text}"));
        }
        if all_zero > 0 && all_zero + not_finite == traces_read {
            let name =
                self.files().first().map_or("the shots".into(), |it| it.display().to_string());
            notes.warn(format!(
                "{name}: {all_zero} of {among} are all zero, and will image nothing"
            ));
        } else if all_zero > 0 {
            notes.assume(format!("{all_zero} of {among} are all zero, and add nothing"));
        }
        Ok(check)
    }
}
