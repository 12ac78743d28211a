//! What the early arrivals on the near traces show of the source, before the job has its say.

use super::direct::{DirectSearch, DirectWave};
use super::first_breaks::FirstBreaks;
use super::pilot::PilotTrace;
use super::seabed::Seabed;
use super::spectrum::Sampling;
use super::trace::NearTrace;
use super::{Acquisition, StatedSource};
use crate::WATER_M_S;
use crate::statistics::{median, thinned};

/// The direct wave's speed is looked for between these multiples of the model's near the stations.
const SPEEDS: [f64; 2] = [0.75, 1.33];
/// Water carries one clean arrival. On land, only a very steady one is the source's own wavelet.
const LEAST_COHERENCE_AT_SEA: f64 = 0.55;
const LEAST_COHERENCE_ON_LAND: f64 = 0.85;
const LEAST_COHERENCE_ALIGNED: f64 = 0.95;
/// A pulse that changes more than this with offset is mixed with another, such as a shallow seabed's.
const LEAST_STEADINESS: f64 = 0.88;
/// Amplitudes that follow a power of distance this closely were hardly recorded in the field.
const EXACT_SCATTER: f64 = 0.02;
/// A pulse that is this coherent at all offsets did not come from an array.
const EXACT_COHERENCE: f64 = 0.995;
const SHOTS_TRIED_ALONE: usize = 2;

pub struct Arrivals {
    pub direct: Option<DirectWave>,
    /// The power of distance by which that decays.
    pub decay: Option<f64>,
    pub is_at_sea: bool,
    pub has_ghost: bool,
    pub is_point: bool,
    /// The first breaks, picked only if the direct wave does not line up by itself.
    pub breaks: Option<FirstBreaks>,
    pub seabed: Option<Seabed>,
}

impl Arrivals {
    pub fn find(traces: &[NearTrace], acquisition: &Acquisition, stated: &StatedSource) -> Self {
        let &Acquisition { period_s, speed_m_s, is_at_sea, surface_m, depths_m, .. } = acquisition;
        let (speeds_m_s, least_coherence) = match is_at_sea {
            true => ([*WATER_M_S.start(), *WATER_M_S.end()].map(f64::from), LEAST_COHERENCE_AT_SEA),
            false => (SPEEDS.map(|share| share * speed_m_s), LEAST_COHERENCE_ON_LAND),
        };
        let find = |traces: &[NearTrace], has_ghost: bool, least_coherence: f64| {
            let direct =
                DirectSearch { period_s, speeds_m_s, surface_m, has_ghost }.find(traces)?;
            let is_alone = direct.steadiness > LEAST_STEADINESS
                && (speeds_m_s[0]..speeds_m_s[1]).contains(&direct.speed_m_s);
            (is_alone && direct.coherence > least_coherence).then_some(direct)
        };
        let is_point = stated.is_point.unwrap_or(true);
        let (mut direct, mut breaks) = (find(traces, false, least_coherence), None);
        // Reversed shots cancel the others, so a single shot has to tell which they are.
        let turned = direct.is_none().then(|| {
            let shots: Vec<_> = traces.chunk_by(|a, b| a.shot == b.shot).collect();
            let alone = thinned(shots.into_iter(), SHOTS_TRIED_ALONE)
                .find_map(|shot| find(shot, false, least_coherence))?;
            PilotTrace::of(&alone, acquisition.sampling.interval_s).with_one_sign(traces)
        });
        let turned = turned.flatten();
        let traces = turned.as_deref().unwrap_or(traces);
        if turned.is_some() {
            direct = find(traces, false, least_coherence);
        }
        if direct.is_none() {
            breaks = FirstBreaks::find(traces, acquisition);
        }
        // Statics scatter the arrivals of a wave that is otherwise the same everywhere.
        let traces = breaks.as_ref().map_or(traces, |breaks| &breaks.aligned);
        if breaks.is_some() && !is_at_sea {
            direct = find(traces, false, LEAST_COHERENCE_ALIGNED);
        }
        let shallowest_m = depths_m[0].min(depths_m[1]) - surface_m;
        let Some(mut direct) = direct else {
            // A source that starts with the record is a real one, and a real sea has a surface.
            let is_real = breaks.as_ref().is_some_and(|breaks| breaks.is_causal);
            let has_ghost = is_at_sea && is_real && shallowest_m > 0.0;
            let (direct, decay, seabed) = (None, None, None);
            return Self { direct, decay, is_at_sea, has_ghost, is_point, breaks, seabed };
        };

        let (decay, scatter) = direct.decay().unwrap_or((1.0, 1.0));
        let more = direct.ghost_decay();
        // A smoothed model may have lost its water.
        let is_at_sea =
            is_at_sea || shallowest_m > 0.0 && WATER_M_S.contains(&(direct.speed_m_s as f32));
        // At sea, headers that give no depths hide a ghost. On land, so fast a decay is more likely
        // absorption, unless it is exact.
        let may_have_ghost = direct.ghost_lag_s() < period_s / 2.0
            && match is_at_sea {
                true => shallowest_m >= 0.0,
                false => shallowest_m > 0.0 && scatter < EXACT_SCATTER && decay < 1.15 + more,
            };
        let has_ghost =
            stated.has_ghosts == Some(true) || may_have_ghost && decay > 0.75 + more / 2.0;
        // Arrays make a point source's ghosted direct wave decay much as a line source's does.
        let is_line = match has_ghost {
            true if scatter < EXACT_SCATTER => (decay - 0.5 - more).abs() < 0.12,
            true => (decay - 0.5 - more).abs() < 0.06 && direct.coherence > EXACT_COHERENCE,
            false => (0.25..0.75).contains(&decay) && scatter < 5.0 * EXACT_SCATTER,
        };
        if has_ghost {
            direct = find(traces, true, least_coherence).unwrap_or(direct);
        }
        let is_towed = (depths_m[0] - depths_m[1]).abs() < speed_m_s * period_s / 2.0;
        let seabed =
            (is_at_sea && is_towed).then(|| Seabed::find(traces, &direct, period_s)).flatten();
        let is_point = stated.is_point.unwrap_or(acquisition.is_3d || !is_line);
        Self {
            direct: Some(direct),
            decay: Some(decay),
            is_at_sea,
            has_ghost,
            is_point,
            breaks,
            seabed,
        }
    }

    /// About when the source is strongest, in record time, if the arrivals tell.
    pub fn fired_s(&self, sampling: Sampling, period_s: f64) -> Option<f64> {
        let source = self.direct.as_ref().map(|direct| direct.source(sampling, self.is_point));
        let from_breaks = self.breaks.as_ref().map(|breaks| f64::from(breaks.is_causal) * period_s);
        source.map(|source| source.time_of_largest(|value| value.norm())).or(from_breaks)
    }
}

/// The typical depth of the sources and of the receivers.
pub fn depths_m(traces: &[NearTrace]) -> [f64; 2] {
    let [sources, receivers] = [|it: &NearTrace| it.source_m[2], |it: &NearTrace| it.receiver_m[2]];
    [median(traces.iter().map(sources)), median(traces.iter().map(receivers))]
}
