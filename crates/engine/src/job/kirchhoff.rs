//! The `[kirchhoff]` section.

use super::sections::check_range;
use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KirchhoffSection {
    pub max_dip_deg: f64,
    pub max_stretch: f64,
    pub anti_alias: bool,
    pub midpoint_spacing_m: Option<Along>,
    pub table_spacing_m: Option<f64>,
    pub gathers_at_m: Vec<Along>,
    /// First, last and step.
    pub gather_offsets_m: Option<[f64; 3]>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a number, or a pair [x, y]")]
pub enum Along {
    One(f64),
    Both([f64; 2]),
}

impl Along {
    pub fn both(self) -> [f64; 2] {
        match self {
            Self::One(value) => [value; 2],
            Self::Both(values) => values,
        }
    }
}

impl Default for KirchhoffSection {
    fn default() -> Self {
        Self {
            max_dip_deg: 80.0,
            max_stretch: 2.0,
            anti_alias: true,
            midpoint_spacing_m: None,
            table_spacing_m: None,
            gathers_at_m: Vec::new(),
            gather_offsets_m: None,
        }
    }
}

impl KirchhoffSection {
    pub(super) fn validate(&self) -> Result<()> {
        check_range("kirchhoff.max_dip_deg", self.max_dip_deg, 1.0..=180.0)?;
        check_range("kirchhoff.max_stretch", self.max_stretch, 1.01..=1000.0)?;
        check_range("kirchhoff.table_spacing_m", self.table_spacing_m, 1e-6..=1e6)?;
        for spacing_m in self.midpoint_spacing_m.into_iter().flat_map(Along::both) {
            check_range("kirchhoff.midpoint_spacing_m", spacing_m, 1e-6..=1e6)?;
        }
        for coordinate_m in self.gathers_at_m.iter().flat_map(|at| at.both()) {
            check_range("a coordinate of kirchhoff.gathers_at_m", coordinate_m, -1e9..=1e9)?;
        }
        let Some(offsets_m @ [first, last, step]) = self.gather_offsets_m else { return Ok(()) };
        ensure!(
            (0.0..=last).contains(&first) && last < 1e9 && (1e-6..1e9).contains(&step),
            "kirchhoff.gather_offsets_m is {offsets_m:?}, and needs the first and last unsigned \
             offset and a step, such as [100, 3000, 100]"
        );
        ensure!(
            !self.gathers_at_m.is_empty(),
            "kirchhoff.gather_offsets_m needs kirchhoff.gathers_at_m, which says where the gathers are"
        );
        Ok(())
    }
}
