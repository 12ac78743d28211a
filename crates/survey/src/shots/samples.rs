//! A look at the samples themselves, which the index never reads.

use crate::survey::Origin;
use crate::{Notes, Survey};
use anyhow::{Result, bail};
use serde::Serialize;

/// A fraction of a second's reading, and all of a small survey.
const MOST_BYTES: usize = 64 << 20;
/// Files from one source share their faults, so the format is doubted in this many.
const MOST_FILES: usize = 16;

/// Counts of traces in some evenly spread shots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SampleCheck {
    pub shots_read: usize,
    pub traces_read: usize,
    pub not_finite: usize,
    pub all_zero: usize,
}

impl Survey {
    /// Warns of samples that are unusable, and refuses a survey that has no others.
    pub fn check_samples(&self, notes: &mut Notes) -> Result<SampleCheck> {
        let Origin::Recorded(recorded) = &self.origin else {
            bail!("a [survey] section has no recorded traces; name the shot files in [shots]");
        };
        let files = recorded.files.iter().step_by(recorded.files.len().div_ceil(MOST_FILES));
        for file in files.filter(|_| !recorded.rules.has_format) {
            if file.open()?.looks_like_ieee()? {
                notes.warn(format!(
                    "{}: samples are labelled IBM but look like IEEE floats; if amplitudes are \
                     wrong, set shots.sample_format = \"ieee\"",
                    file.path.display()
                ));
                break;
            }
        }

        let bytes: usize = self.summaries().iter().map(|s| s.traces * (240 + 4 * s.samples)).sum();
        let every = bytes.div_ceil(MOST_BYTES).min(self.shot_count());
        let (mut check, mut first_bad) = (SampleCheck::default(), None);
        for summary in self.summaries().iter().skip(every / 2).step_by(every) {
            let mut values = vec![0.0; summary.samples];
            recorded.for_each_usable(summary, true, |number, _, _, trace| {
                trace.expect("samples were asked for").decode(&mut values);
                if !all_finite(&values) {
                    check.not_finite += 1;
                    first_bad.get_or_insert(number);
                }
                check.all_zero += usize::from(values.iter().all(|&value| value == 0.0));
                Ok(())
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
        if let Some(first) = first_bad {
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
            let name = recorded.files[0].path.display();
            notes.warn(format!(
                "{name}: {all_zero} of {among} are all zero, and will image nothing"
            ));
        } else if all_zero > 0 {
            notes.assume(format!("{all_zero} of {among} are all zero, and add nothing"));
        }
        Ok(check)
    }
}

pub(crate) fn all_finite(values: &[f32]) -> bool {
    // With no early exit, the loop is vectorised.
    values.iter().fold(true, |all, value| all & value.is_finite())
}
