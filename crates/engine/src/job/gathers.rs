//! The `[gathers]` section.

use super::Along;
use super::sections::check_range;
use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GathersSection {
    pub at_m: Vec<Along>,
    pub every_m: Option<Along>,
    /// Each is the first, the last and the step.
    pub offsets_m: Option<[f64; 3]>,
    pub angles_deg: Option<[f64; 3]>,
}

impl GathersSection {
    pub fn has_places(&self) -> bool {
        !self.at_m.is_empty() || self.every_m.is_some()
    }

    pub(super) fn validate(&self) -> Result<()> {
        for coordinate_m in self.at_m.iter().flat_map(|at| at.both()) {
            check_range("a coordinate of gathers.at_m", coordinate_m, -1e9..=1e9)?;
        }
        for step_m in self.every_m.into_iter().flat_map(Along::both) {
            check_range("gathers.every_m", step_m, 1e-6..=1e9)?;
        }
        ensure!(
            self.at_m.is_empty() || self.every_m.is_none(),
            "gathers.at_m and gathers.every_m each say where the gathers are; keep one"
        );
        if let Some(offsets_m @ [first, last, step]) = self.offsets_m {
            ensure!(
                (0.0..=last).contains(&first) && last < 1e9 && (1e-6..1e9).contains(&step),
                "gathers.offsets_m is {offsets_m:?}, and needs the first and last unsigned offset \
                 and a step, such as [100, 3000, 100]"
            );
        }
        if let Some(angles_deg @ [first, last, step]) = self.angles_deg {
            // SEG-Y holds whole numbers where the angle goes.
            let are_whole = angles_deg.iter().all(|it| it.fract() == 0.0);
            ensure!(
                (0.0..=last).contains(&first) && last <= 80.0 && step >= 1.0 && are_whole,
                "gathers.angles_deg is {angles_deg:?}, and needs the first and last angle and a step, \
                 in whole degrees from 0 to 80, such as [0, 50, 2]"
            );
        }
        Ok(())
    }
}
