//! How flat an image gather is, and the residual moveout of its events.
//!
//! Events are found by a scan over one parameter. Each is then followed from offset to offset, since
//! a body that only some of the rays cross bends it in other ways.

use crate::Timeline;
use crate::signal::{between, local_strength, peak, quantile, running_mean};
use crate::timeline::SAMPLES_A_PERIOD as PERIOD;
use echolith_imaging::peak_of;

/// The scan covers squared ratios of the migration's RMS velocity to the true one, in so many steps
/// of this size to either side of 1.
const RATIO_STEP: f32 = 0.005;
const RATIO_STEPS: i32 = 50;
/// Traces are balanced over so many periods to either side. Where one has less than this share of the
/// strongest, it counts as muted.
const BALANCING_PERIODS: usize = 4;
const LEAST_LIVE: f32 = 0.12;
/// At wider angles than the one with this sine, wavelets are stretched and their phase turns.
const WIDEST_SINE: f64 = 0.72;
/// What an event needs: traces, semblance, and on each trace a correlation with the others.
const FEWEST_TRACES: usize = 4;
const LEAST_SEMBLANCE: f32 = 0.4;
const LEAST_CORRELATION: f32 = 0.6;

/// An event counts for less if it has under this share of a strong one's amplitude.
const WEAK: f64 = 0.5;
/// The shares by which an event's velocity may be mispicked, and a layer's may be wrong.
const PICK_ERROR: f64 = 0.015;
const LAYER_ERROR: f64 = 0.12;

/// An event in a gather.
#[derive(Clone, Debug)]
pub struct Pick {
    /// The fractional index on the image's vertical axis that its traces have on average.
    pub place: f64,
    /// From 0 to 1.
    pub quality: f64,
    /// The share by which the migration's RMS velocity is too high.
    pub velocity_error: f64,
    pub(crate) residuals: Vec<Residual>,
    amplitude: f64,
    /// In samples of the timeline.
    time: usize,
}

/// An event on one trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    pub offset_m: f64,
    /// How much later it is than on average, in vertical two-way time.
    pub late_s: f64,
    pub weight: f64,
}

/// What is measured on some gathers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flatness {
    /// Across all traces, from 0 for noise to 1.
    pub semblance: f64,
    pub events: usize,
    /// The median of [`Pick::velocity_error`].
    pub velocity_error: f64,
    /// The median, over the events, of their root mean square distance from flat.
    pub residual_s: f64,
}

/// What is measured on one gather.
#[derive(Default)]
pub struct Moveout {
    pub picks: Vec<Pick>,
    /// The numerator and the denominator of its semblance.
    alike: [f64; 2],
}

/// A gather in time, with its traces balanced.
struct Balanced<'a> {
    timeline: &'a Timeline,
    traces: Vec<BalancedTrace>,
    /// The strength that was taken out of each time.
    strengths: Vec<f32>,
}

struct BalancedTrace {
    offset_m: f64,
    values: Vec<f32>,
    /// At each time, the squared offset over the RMS velocity, in samples; NaN where it is muted.
    moveouts: Vec<f32>,
}

impl Moveout {
    /// `traces` have one for each of `offsets_m`, and those with None are left out. If the offsets
    /// are all zero, as for angles, only the semblance is measured.
    pub fn measure(timeline: &Timeline, traces: &[f32], offsets_m: &[Option<f64>]) -> Self {
        let gather = Balanced::new(timeline, traces, offsets_m);
        let [shared, most, _] = gather.stack(0.0);
        let alike = [shared, most].map(|it| it.iter().map(|&value| f64::from(value)).sum());
        let has_offsets = offsets_m.iter().flatten().any(|&it| it > 0.0);
        Self { picks: if has_offsets { gather.picks() } else { Vec::new() }, alike }
    }

    /// Lowers the quality of the events that are weak beside those of `all` the gathers, and of those
    /// that look like multiples.
    pub fn weigh(all: &mut [Self]) {
        let amplitudes = all.iter().flat_map(|it| &it.picks).map(|it| (it.amplitude, it.quality));
        let strong = quantile(amplitudes, 0.8);
        for Self { picks, .. } in all {
            for pick in picks.iter_mut() {
                pick.quality *= (pick.amplitude / (WEAK * strong)).min(1.0).powi(2);
            }
            let trusts: Vec<_> = picks.iter().map(|it| it.trust_among(picks)).collect();
            picks.iter_mut().zip(trusts).for_each(|(pick, trust)| pick.quality *= trust);
        }
    }
}

impl Pick {
    /// Near 0 if it curves down by more than any rock could explain, against the nearest events of
    /// like quality above and below. A multiple does so.
    fn trust_among(&self, all: &[Self]) -> f64 {
        let others = all.iter().filter(|it| it.quality > 0.5 * self.quality);
        let above = others.clone().rfind(|it| it.time < self.time);
        let excess = |other: &Self| {
            let apart = self.time.abs_diff(other.time) as f64 / self.time.max(other.time) as f64;
            (self.velocity_error - other.velocity_error) / (PICK_ERROR + LAYER_ERROR * apart)
        };
        let around = above.into_iter().chain(others.clone().find(|it| it.time > self.time));
        (1.0 + around.map(excess).reduce(f64::min).unwrap_or(0.0).max(0.0).powi(4)).recip()
    }
}

impl Flatness {
    pub fn of(all: &[Moveout]) -> Self {
        let [shared, most] = [0, 1].map(|part| all.iter().map(|it| it.alike[part]).sum::<f64>());
        let picks = || all.iter().flat_map(|it| &it.picks);
        let residual_s = |Pick { residuals, .. }: &Pick| {
            let squares = residuals.iter().map(|it| it.late_s * it.late_s);
            (squares.sum::<f64>() / residuals.len() as f64).sqrt()
        };
        Self {
            semblance: if most > 0.0 { shared / most } else { 0.0 },
            events: picks().count(),
            velocity_error: quantile(picks().map(|it| (it.velocity_error, it.quality)), 0.5),
            residual_s: quantile(picks().map(|it| (residual_s(it), it.quality)), 0.5),
        }
    }
}

impl<'a> Balanced<'a> {
    fn new(timeline: &'a Timeline, traces: &[f32], offsets_m: &[Option<f64>]) -> Self {
        let (peak, times) = (peak_of(traces), timeline.places.len());
        let scaled: Vec<_> = traces.iter().map(|value| value / peak).collect();
        let all = timeline.resample(&scaled, traces.len() / offsets_m.len()).into_iter();
        let kept: Vec<_> = all.zip(offsets_m).filter_map(|(it, at)| Some((it, (*at)?))).collect();
        let owns: Vec<_> =
            kept.iter().map(|it| local_strength(&it.0, BALANCING_PERIODS * PERIOD)).collect();
        let highest = |time: usize| owns.iter().map(|own| own[time]).fold(0.0, f32::max);
        let highests: Vec<_> = (0..times).map(highest).collect();
        // What is far weaker than the gather's events is not brought up to them.
        let mean = highests.iter().sum::<f32>() / times as f32;
        let floor = (0.3 * mean).max(f32::MIN_POSITIVE);
        let balance = |((mut values, offset_m), own): ((Vec<f32>, f64), &Vec<f32>)| {
            let mut moveouts = vec![f32::NAN; times];
            for time in 0..times {
                values[time] /= own[time] + 0.1 * highests[time] + floor;
                let across = offset_m / (timeline.rms_m_s[time] * timeline.step_s);
                let sine = timeline.interval_m_s[time] / timeline.rms_m_s[time] * across
                    / across.hypot(time as f64 + 1.0);
                if sine < WIDEST_SINE && own[time] > LEAST_LIVE * highests[time] {
                    moveouts[time] = (across * across) as f32;
                }
            }
            BalancedTrace { offset_m, values, moveouts }
        };
        let traces = kept.into_iter().zip(&owns).map(balance).collect();
        Self {
            timeline,
            traces,
            strengths: highests.iter().map(|it| (it + floor) * peak).collect(),
        }
    }

    /// Along the curves of one ratio: the sum of the products of different traces, the most that it
    /// could be, and the traces' mean. All are zero where there are too few traces.
    fn stack(&self, ratio: f32) -> [Vec<f32>; 3] {
        let [mut sums, mut squares, mut counts] = [(); 3].map(|()| vec![0.0; self.strengths.len()]);
        for BalancedTrace { values, moveouts, .. } in &self.traces {
            for (time, moveout) in moveouts.iter().enumerate().filter(|it| !it.1.is_nan()) {
                let value = between(values, ((time * time) as f32 + ratio * moveout).sqrt());
                sums[time] += value;
                squares[time] += value * value;
                counts[time] += 1.0;
            }
        }
        for ((sum, square), count) in sums.iter_mut().zip(&mut squares).zip(&mut counts) {
            let enough = f32::from(*count >= FEWEST_TRACES.min(self.traces.len()).max(2) as f32);
            let mean = enough * *sum / count.max(1.0);
            (*sum, *square) = (enough * (*sum * *sum - *square), enough * *square * (*count - 1.0));
            *count = mean;
        }
        [sums, squares, counts]
    }

    fn picks(&self) -> Vec<Pick> {
        /// At one time, the best ratio so far.
        #[derive(Clone, Copy, Default)]
        struct Best {
            power: f32,
            semblance: f32,
            ratio: f32,
        }
        let mut bests = vec![Best::default(); self.strengths.len()];
        for ratio in (-RATIO_STEPS..=RATIO_STEPS).map(|step| step as f32 * RATIO_STEP) {
            let [shared, most, mut means] = self.stack(ratio);
            means.iter_mut().for_each(|mean| *mean *= *mean);
            let [shared, most] = [shared, most].map(|it| running_mean(&it, 3 * PERIOD / 4));
            let powers = running_mean(&running_mean(&means, PERIOD / 4), PERIOD / 4);
            for (time, best) in bests.iter_mut().enumerate().filter(|it| powers[it.0] > it.1.power)
            {
                *best = Best { power: powers[time], semblance: shared[time] / most[time], ratio };
            }
        }
        let is_event = |&time: &usize| {
            let Best { power, semblance, ratio } = bests[time];
            semblance > LEAST_SEMBLANCE
                && ratio.abs() < (RATIO_STEPS as f32 - 0.5) * RATIO_STEP
                && bests[time - PERIOD..=time + PERIOD].iter().all(|it| it.power <= power)
        };
        let follow = |time: usize| {
            let Best { power, semblance, ratio } = bests[time];
            let (place, ratio, residuals) = self.follow(time, ratio)?;
            Some(Pick {
                place,
                quality: f64::from(semblance).powi(2),
                velocity_error: (1.0 + ratio).max(0.0).sqrt() - 1.0,
                amplitude: f64::from(power).sqrt() * f64::from(self.strengths[time]),
                residuals,
                time,
            })
        };
        // Nearer the ends, an event is cut.
        (2 * PERIOD..bests.len().saturating_sub(2 * PERIOD))
            .filter(is_event)
            .filter_map(follow)
            .collect()
    }

    /// Finds an event on each trace, from the nearest outwards, by correlation with their stack.
    /// Returns its place, the ratio that fits it best, and its residuals.
    fn follow(&self, time: usize, ratio: f32) -> Option<(f64, f64, Vec<Residual>)> {
        const LAGS: i32 = PERIOD as i32 * 3 / 8;
        let live: Vec<_> = self.traces.iter().filter(|it| !it.moveouts[time].is_nan()).collect();
        let start = |it: &&BalancedTrace| ((time * time) as f32 + ratio * it.moveouts[time]).sqrt();
        let window = |trace: &BalancedTrace, middle: f32| -> [f32; 2 * PERIOD + 1] {
            std::array::from_fn(|i| {
                let from_middle = i as f32 - PERIOD as f32;
                let taper = 1.0 - (from_middle / (PERIOD + 1) as f32).powi(2);
                taper * between(&trace.values, middle + from_middle)
            })
        };
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let (mut times, mut likenesses) =
            (Vec::from_iter(live.iter().map(start)), vec![0.0; live.len()]);
        // The second stack is of traces that the first has aligned.
        for _ in 0..2 {
            let windows = live.iter().zip(&times).map(|(it, &middle)| window(it, middle));
            let stack = windows.reduce(|a, b| std::array::from_fn(|i| a[i] + b[i]))?;
            let mut carried = 0.0;
            for ((trace, middle), likeness) in live.iter().zip(&mut times).zip(&mut likenesses) {
                let correlation = |lag: i32| {
                    let own = window(trace, *middle + carried + lag as f32);
                    dot(&own, &stack) / (dot(&own, &own) * dot(&stack, &stack)).sqrt().max(1e-20)
                };
                let correlations: Vec<_> = (-LAGS..=LAGS).map(correlation).collect();
                let (best, beyond) = peak(&correlations);
                let is_peak = (1..correlations.len() - 1).contains(&best);
                *likeness = if is_peak { correlations[best] } else { 0.0 };
                if *likeness > LEAST_CORRELATION {
                    let lag = carried + best as f32 - LAGS as f32 + beyond;
                    (*middle, carried) = (*middle + lag, lag / 2.0);
                }
            }
        }
        let found = (0..live.len()).filter(|&trace| likenesses[trace] > LEAST_CORRELATION);
        let count =
            Some(found.clone().count()).filter(|&it| it >= FEWEST_TRACES.max(live.len() / 2))?;
        let mean = found.clone().map(|trace| f64::from(times[trace])).sum::<f64>() / count as f64;
        // The scan favours a ratio of zero, for which it need not interpolate.
        let points =
            found.clone().map(|it| [live[it].moveouts[time], times[it].powi(2)].map(f64::from));
        let middle = points.clone().map(|[x, _]| x).sum::<f64>() / count as f64;
        let ratio = points.clone().map(|[x, y]| (x - middle) * y).sum::<f64>()
            / points.map(|[x, _]| (x - middle).powi(2)).sum::<f64>();
        let residuals = found.map(|trace| Residual {
            offset_m: live[trace].offset_m,
            late_s: (f64::from(times[trace]) - mean) * self.timeline.step_s,
            weight: f64::from(likenesses[trace]).powi(4),
        });
        let [above, below] = self.timeline.places.get(mean as usize..)?.first_chunk()?;
        Some((above + (below - above) * mean.fract(), ratio, residuals.collect()))
    }
}
