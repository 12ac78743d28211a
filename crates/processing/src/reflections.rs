//! What the reflections of the sampled shots have in common: their spectrum and their decay.

use crate::ground_roll::DirectArrival;
use crate::source::{Sampling, Spectrum};
use crate::statistics::{RobustLine, median, quantile, thinned};
use echolith_grid::{Gather, dot, is_live};
use echolith_imaging::{peak_of, ramp};
use realfft::RealFftPlanner;

const TRACES_A_SHOT: usize = 24;
/// Reflections begin to count, and count fully, these many periods after the direct wave.
const AFTER_DIRECT: [f64; 2] = [1.5, 2.5];
const WINDOW_PERIODS: f64 = 1.5;
/// Where events fill a trace, its windows stray from their trend by less than this factor.
const MOST_SCATTER: f64 = 1.6;

/// Statistics of the reflections on some traces.
#[derive(Clone, Default)]
pub struct Reflections {
    /// The sum of their powers at each frequency, with each trace's summing to 1.
    powers: Vec<f64>,
    /// The power of time by which each trace falls beyond a point source's spreading, if events fill
    /// it.
    decays: Vec<Option<f64>>,
    /// Each trace's peak before the direct wave, if it has samples there, as a share of its whole peak.
    noises: Vec<f64>,
    /// The sum of their energies.
    pub energy: f64,
}

impl Reflections {
    pub fn of(gather: &Gather, arrival: DirectArrival, sampling: Sampling) -> Self {
        let DirectArrival { period_s, speed_m_s, fired_s } = arrival;
        let transform = RealFftPlanner::<f64>::new().plan_fft_forward(sampling.samples);
        let (mut padded, mut bins) = (transform.make_input_vec(), transform.make_output_vec());
        let mut found = Self { powers: vec![0.0; bins.len()], ..Self::default() };
        let live = (0..gather.traces.count()).filter(|&own| is_live(gather.traces.trace(own)));
        let period = period_s / gather.interval_s;
        for own in thinned(live.collect::<Vec<_>>().into_iter(), TRACES_A_SHOT) {
            let (trace, direct_s) = (gather.traces.trace(own), gather.distance_m(own) / speed_m_s);
            let time_s = |at: usize| gather.starts_s[own] + at as f64 * gather.interval_s - fired_s;
            let peak = f64::from(peak_of(trace));
            let gained = trace.iter().enumerate().map(|(at, &value)| {
                let after =
                    ramp((time_s(at) - direct_s) / period_s, AFTER_DIRECT[0], AFTER_DIRECT[1]);
                let before_end = ramp((trace.len() - at) as f64, 0.0, period);
                (f64::from(value) / peak * time_s(at) * after * before_end) as f32
            });
            let gained: Vec<_> = gained.collect();
            let energy = dot(&gained, &gained);
            if energy == 0.0 {
                continue;
            }
            found.energy += energy * peak * peak;
            for part in gained.chunks(sampling.samples) {
                padded.fill(0.0);
                padded.iter_mut().zip(part).for_each(|(to, &from)| *to = from.into());
                transform.process(&mut padded, &mut bins).expect("the sizes are the plan's");
                found
                    .powers
                    .iter_mut()
                    .zip(&bins)
                    .for_each(|(sum, it)| *sum += it.norm_sqr() / energy);
            }

            let window = (WINDOW_PERIODS * period) as usize;
            let levels = gained.chunks_exact(window).zip((0..).step_by(window));
            let levels = levels
                .filter(|(_, first)| time_s(*first) > direct_s + 3.0 * period_s)
                .map(|(part, first)| {
                    [time_s(first + window / 2).ln(), (dot(part, part) + 1e-30).ln() / 2.0]
                });
            let levels: Vec<_> = levels.collect();
            let line =
                RobustLine::through(&thinned(levels.iter().copied(), 32).collect::<Vec<_>>())
                    .filter(|_| levels.len() >= 8);
            found.decays.push(line.filter(|it| it.scatter < MOST_SCATTER.ln()).map(|it| -it.slope));
            // The first third of the way, which no refraction reaches.
            let quiet =
                (0..trace.len()).take_while(|&at| time_s(at) < direct_s / 3.0 - 2.0 * period_s);
            found
                .noises
                .extend(quiet.last().map(|last| f64::from(peak_of(&trace[..=last])) / peak));
        }
        found
    }

    pub fn add(mut self, other: &Self) -> Self {
        self.powers.resize(other.powers.len().max(self.powers.len()), 0.0);
        self.powers.iter_mut().zip(&other.powers).for_each(|(sum, power)| *sum += power);
        self.decays.extend(&other.decays);
        self.noises.extend(&other.noises);
        self.energy += other.energy;
        self
    }

    /// The mean amplitude spectrum, less that of white noise. None if the traces end with the direct
    /// wave.
    pub fn spectrum(&self, sampling: Sampling) -> Option<Spectrum> {
        let noise = quantile(self.powers.iter().copied(), 0.25);
        let values =
            self.powers.iter().map(|power| (power - noise).max(0.03 * noise).sqrt().into());
        (self.energy > 0.0).then(|| Spectrum { sampling, values: values.collect() }.normalised())
    }

    /// Whether the traces are still before the first arrival, as only computed or muted ones are.
    pub fn is_noiseless(&self) -> bool {
        !self.noises.is_empty() && median(self.noises.iter().copied()) < 2e-5
    }

    /// The power of time by which they fall, if events fill most traces as they do in the field.
    pub fn decay(&self) -> Option<f64> {
        let decays: Vec<_> = self.decays.iter().flatten().copied().collect();
        (2 * decays.len() > self.decays.len() && !self.is_noiseless()).then(|| median(decays))
    }
}
