//! The `[conditioning]` section.

use super::sections::{check_corners, check_range};
use anyhow::{Result, ensure};
use echolith_imaging::{Conditioning, Mute};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConditioningSection {
    pub band_hz: Option<[f64; 4]>,
    point_to_line: bool,
    mute_m_per_s: Option<f64>,
    mute_lag_s: Option<f64>,
    gain_power: f64,
    reverse_polarity: bool,
    balance: bool,
}

impl ConditioningSection {
    pub(super) fn validate(&self) -> Result<()> {
        check_corners("conditioning.band_hz", self.band_hz)?;
        check_range("conditioning.mute_m_per_s", self.mute_m_per_s, 50.0..=1e9)?;
        check_range("conditioning.mute_lag_s", self.mute_lag_s, -1000.0..=1000.0)?;
        ensure!(
            self.mute_lag_s.is_none() || self.mute_m_per_s.is_some(),
            "conditioning.mute_lag_s needs conditioning.mute_m_per_s, the direct wave's velocity"
        );
        check_range("conditioning.gain_power", self.gain_power, 0.0..=5.0)
    }

    /// `fired_s` and `period_s` are the wavelet's time of peak and dominant period.
    pub fn resolve(&self, fired_s: f64, period_s: f64) -> Conditioning {
        let Self { band_hz, point_to_line, gain_power, reverse_polarity, balance, .. } = *self;
        let lag_s = self.mute_lag_s.unwrap_or(period_s);
        let mute = self.mute_m_per_s.map(|m_per_s| Mute { m_per_s, lag_s, taper_s: period_s });
        Conditioning {
            fired_s,
            band_hz,
            point_to_line,
            mute,
            gain_power,
            reverse_polarity,
            balance,
        }
    }
}
