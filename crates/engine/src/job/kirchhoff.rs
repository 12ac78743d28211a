//! The `[kirchhoff]` section.

use super::sections::check_range;
use anyhow::Result;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KirchhoffSection {
    pub max_dip_deg: f64,
    pub max_stretch: f64,
    pub anti_alias: bool,
    pub midpoint_spacing_m: Option<Along>,
    pub table_spacing_m: Option<f64>,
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
        Ok(())
    }
}
