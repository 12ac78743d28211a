//! The `[conditioning]` section.

use super::NumberOrFile;
use super::sections::{check_corners, check_range};
use anyhow::{Result, bail, ensure};
use echolith_imaging::{Conditioning, Mute};
use serde::Deserialize;

/// What is None is decided from the records.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConditioningSection {
    pub edit: Option<bool>,
    pub ground_roll: Option<bool>,
    pub deghost: Option<bool>,
    pub fill_air: Option<bool>,
    pub band_hz: Option<[f64; 4]>,
    pub point_to_line: Option<bool>,
    pub mute: Option<bool>,
    pub mute_water: Option<bool>,
    pub mute_m_per_s: Option<f64>,
    mute_lag_s: Option<f64>,
    pub gain_power: Option<f64>,
    pub reverse_polarity: Option<bool>,
    balance: bool,
    pub demultiple: Option<bool>,
    pub residual_statics: Option<bool>,
    pub q: Option<NumberOrFile>,
    pub q_gain_db: Option<f64>,
    pub q_reference_hz: Option<f64>,
}

impl ConditioningSection {
    pub(super) fn validate(&self, is_raw: bool) -> Result<()> {
        check_corners("conditioning.band_hz", self.band_hz)?;
        check_range("conditioning.mute_m_per_s", self.mute_m_per_s, 50.0..=1e9)?;
        check_range("conditioning.mute_lag_s", self.mute_lag_s, -1000.0..=1000.0)?;
        let asks_for_mute = self.mute_lag_s.is_some() || self.mute == Some(true);
        ensure!(
            !(is_raw && asks_for_mute) || self.mute_m_per_s.is_some(),
            "a raw image's mute needs conditioning.mute_m_per_s, the direct wave's velocity"
        );
        let measuring = [
            ("edit", self.edit),
            ("ground_roll", self.ground_roll),
            ("deghost", self.deghost),
            ("fill_air", self.fill_air),
            ("demultiple", self.demultiple),
            ("residual_statics", self.residual_statics),
            ("q", Some(self.q.is_some())),
        ];
        if let Some((key, _)) = measuring.iter().find(|it| is_raw && it.1 == Some(true)) {
            bail!("with migrate.raw nothing is measured; remove it, or conditioning.{key}");
        }
        check_range("conditioning.q_gain_db", self.q_gain_db, 0.0..=60.0)?;
        check_range("conditioning.q_reference_hz", self.q_reference_hz, 0.1..=1e6)?;
        ensure!(
            self.q.is_some() || self.q_gain_db.or(self.q_reference_hz).is_none(),
            "conditioning.q_gain_db and q_reference_hz need conditioning.q"
        );
        check_range("conditioning.gain_power", self.gain_power, 0.0..=5.0)
    }

    /// `period_s` is the wavelet's, and `late_s` is added to the usual lag.
    pub fn mute_at(&self, m_per_s: f64, period_s: f64, late_s: f64) -> Mute {
        Mute { m_per_s, lag_s: self.mute_lag_s.unwrap_or(period_s + late_s), taper_s: period_s }
    }

    /// What the job states, and no more. `fired_s` and `period_s` are the wavelet's time of peak and
    /// dominant period.
    pub fn resolve(&self, fired_s: f64, period_s: f64) -> Conditioning {
        let m_per_s = self.mute_m_per_s.filter(|_| self.mute != Some(false));
        Conditioning {
            fired_s,
            band_hz: self.band_hz,
            point_to_line: self.point_to_line.unwrap_or(false),
            mute: m_per_s.map(|m_per_s| self.mute_at(m_per_s, period_s, 0.0)),
            gain_power: self.gain_power.unwrap_or(0.0),
            reverse_polarity: self.reverse_polarity.unwrap_or(false),
            balance: self.balance,
        }
    }
}
