//! The pilot trace: the direct wave's pulse, against which a whole shot can be found reversed or mistimed.

use super::direct::{DirectSearch, DirectWave};
use super::trace::NearTrace;
use crate::editing::Fault;
use crate::statistics::{correlation, median, thinned};
use echolith_grid::{Gather, dot, is_live, scale};
use serde::{Deserialize, Serialize};

const FEWEST_TRACES: usize = 3;
const MOST_TRACES: usize = 24;
/// A pulse that is late by half a period matches its own negative less well than this.
const LEAST_SIMILARITY: f64 = 0.9;
/// A shot is mistimed if it matches this well at another time, up to so many periods away.
const LEAST_SHIFTED_SIMILARITY: f64 = 0.97;
const MOST_LATE_PERIODS: f64 = 8.0;
/// A smaller error than this, in periods, may be that of the speed near the shot.
const LEAST_LATE_PERIODS: f64 = 0.4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PilotTrace {
    values: Vec<f32>,
    start_s: f64,
    interval_s: f64,
    speed_m_s: f64,
    search: DirectSearch,
    farthest_m: f64,
}

impl PilotTrace {
    pub fn of(direct: &DirectWave, interval_s: f64) -> Self {
        Self {
            values: direct.values[direct.pulse.clone()].to_vec(),
            start_s: direct.start_s + direct.pulse.start as f64 * interval_s,
            interval_s,
            speed_m_s: direct.speed_m_s,
            search: direct.search,
            farthest_m: direct.used[direct.used.len() - 1].distance_m,
        }
    }

    fn window(&self, trace: &NearTrace, late_s: f64) -> Vec<f32> {
        let from_s = self.search.path_m(trace) / self.speed_m_s + self.start_s;
        trace.window(from_s + late_s, self.values.len())
    }

    /// Some evenly spread `traces` among those that lie as near as the pulse was measured.
    fn near<T>(&self, traces: impl Iterator<Item = T>, distance_m: impl Fn(&T) -> f64) -> Vec<T> {
        let near: Vec<_> = traces.filter(|trace| distance_m(trace) <= self.farthest_m).collect();
        thinned(near.into_iter(), MOST_TRACES).collect()
    }

    /// The median correlation with the pulse at a lag; zero if there are too few traces to tell.
    fn similarity(&self, traces: &[&NearTrace], late_s: f64) -> f64 {
        let each = traces.iter().map(|it| correlation(&self.window(it, late_s), &self.values));
        if traces.len() >= FEWEST_TRACES { median(each) } else { 0.0 }
    }

    /// The lag at which `traces` hold most of the pulse, with either sign.
    fn late_s(&self, traces: &[&NearTrace]) -> f64 {
        let best = |around_s: f64, step_s: f64, steps: i32| {
            let held = |step: i32| {
                let late_s = around_s + f64::from(step) * step_s;
                let each = traces.iter().map(|it| dot(&self.window(it, late_s), &self.values));
                (late_s, median(each).abs())
            };
            (-steps..=steps).map(held).max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |it| it.0)
        };
        let step_s = self.search.period_s / 12.0;
        best(best(0.0, step_s, 12 * MOST_LATE_PERIODS as i32), step_s / 8.0, 8)
    }

    /// A copy of the sample in which the fewer shots have the sign of the others, unless none differs.
    pub(super) fn with_one_sign(&self, traces: &[NearTrace]) -> Option<Vec<NearTrace>> {
        let shots = || traces.chunk_by(|a, b| a.shot == b.shot);
        let near = shots().map(|shot| self.near(shot.iter(), |trace| trace.distance_m()));
        let similarities: Vec<_> = near.map(|near| self.similarity(&near, 0.0)).collect();
        let count =
            |sign: f64| similarities.iter().filter(|&it| sign * it > LEAST_SIMILARITY).count();
        let fewer = if count(1.0) < count(-1.0) { 1.0 } else { -1.0 };
        let turned = shots().zip(&similarities).flat_map(|(shot, similarity)| {
            shot.iter().cloned().map(move |mut trace| {
                if fewer * similarity > LEAST_SIMILARITY {
                    scale(&mut trace.values, -1.0);
                }
                trace
            })
        });
        (count(fewer) > 0).then(|| turned.collect())
    }

    /// Gives a shot the pulse's sign and, if `is_timed`, its time.
    pub fn correct(&self, gather: &mut Gather, is_timed: bool) -> Vec<Fault> {
        let mut faults = Vec::new();
        if gather.interval_s != self.interval_s {
            return faults;
        }
        let live = (0..gather.traces.count()).filter(|&own| is_live(gather.traces.trace(own)));
        let near = self.near(live, |&own| gather.distance_m(own));
        let near: Vec<_> = near.into_iter().map(|own| NearTrace::of(gather, 0, own)).collect();
        let near: Vec<_> = near.iter().collect();
        let mut similarity = self.similarity(&near, 0.0);
        if is_timed && similarity.abs() < LEAST_SIMILARITY && near.len() >= FEWEST_TRACES {
            let late_s = self.late_s(&near);
            let there = self.similarity(&near, late_s);
            let is_far = late_s.abs() > LEAST_LATE_PERIODS * self.search.period_s;
            if is_far && there.abs() > LEAST_SHIFTED_SIMILARITY {
                let mut trace = near[0].clone();
                for values in gather.traces.iter_mut() {
                    trace.values.copy_from_slice(values);
                    values.copy_from_slice(&trace.window(trace.start_s + late_s, values.len()));
                }
                similarity = there;
                faults.push(Fault::MistimedShot);
            }
        }
        if similarity < -LEAST_SIMILARITY {
            scale(&mut gather.traces.values, -1.0);
            faults.push(Fault::ReversedShot);
        }
        faults
    }
}
