//! Residual statics and gains: one delay and one gain for each source and each receiver.
//!
//! Traces are flattened in the job's velocity, and compared in pairs with nearly the same midpoint. The
//! delays are those that make all pairs most alike (Ronen and Claerbout, Geophysics 50, 1985). The dip
//! and the residual moveout are found with them, so that neither is taken for statics (Taner, Koehler
//! and Alhilali, Geophysics 39, 1974).

mod pairs;
mod solution;

pub use pairs::Flattened;

use crate::neighbours::StationTree;
use echolith_grid::{Gather, Point, scale};
use echolith_imaging::filter_each;
use pairs::{Pairs, SAMPLES_A_PERIOD};
use realfft::num_complex::Complex64;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::f64::consts::TAU;

/// Stations of one kind that are closer than this share of a wavelength are one.
const SAME_PLACE: f64 = 1.0 / 16.0;
/// With fewer traces to a station, its terms would only fit noise.
const LEAST_FOLD: usize = 3;
/// Pairs that end up less alike than this hold mostly noise. Delays help if they raise it by this share.
const LEAST_LIKENESS: f64 = 0.2;
const LEAST_RISE: f64 = 0.1;
/// Gains help if they leave this share of the pairs' squared log ratios.
const MOST_LEFT: f64 = 0.5;
/// Neighbouring stations must differ by this many periods, or nepers. A wrong velocity cannot do that.
const LEAST_JITTER: [f64; 2] = [0.025, 0.15];
const MOST_GAIN: f64 = 4.0;

/// Whether it is a receiver, and its place in cells.
type Station = (bool, [i64; 2]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statics {
    pub period_s: f64,
    wavelength_m: f64,
    /// For each station: the sums of its weighted delays and log gains, and of their weights.
    sums: BTreeMap<Station, [f64; 3]>,
    /// Whether each of the two is applied.
    pub applies: [bool; 2],
}

/// What the terms do for some traces.
#[derive(Clone, Copy, Debug, Default)]
pub struct Benefit {
    /// The mean correlation of pairs, without and with the delays.
    pub likeness: [f64; 2],
    /// Whether the delays, and the gains, plainly help.
    pub helps: [bool; 2],
}

impl Statics {
    pub fn new(period_s: f64, wavelength_m: f64) -> Self {
        Self { period_s, wavelength_m, sums: BTreeMap::new(), applies: [false; 2] }
    }

    /// The most that [`Self::add_patch`] and its traces hold.
    pub fn working_bytes(traces: usize) -> usize {
        traces * pairs::BYTES_PER_TRACE
    }

    pub fn held_bytes(&self) -> usize {
        2 * self.sums.len() * size_of::<(Station, [f64; 3])>()
    }

    fn station(&self, is_receiver: bool, at_m: Point) -> Station {
        // No round coordinate lies on the edge of a cell.
        (
            is_receiver,
            [0, 1].map(|a| (at_m[a] / (SAME_PLACE * self.wavelength_m) + 0.3217).floor() as i64),
        )
    }

    fn place_m(&self, (_, cell): Station) -> [f64; 2] {
        cell.map(|it| it as f64 * SAME_PLACE * self.wavelength_m)
    }

    /// Solves for the stations of some neighbouring shots. Unless `is_wanted`, it stops as soon as it
    /// is clear that no delays can help.
    pub fn add_patch(&mut self, traces: &[Flattened], is_wanted: bool) -> Benefit {
        let mut stations = BTreeMap::<Station, [usize; 2]>::new();
        let mut number = |is_receiver: bool, at_m: Point| {
            let next = stations.len();
            let [number, fold] =
                stations.entry(self.station(is_receiver, at_m)).or_insert([next, 0]);
            *fold += 1;
            *number
        };
        let numbers = Vec::from_iter(
            traces
                .iter()
                .map(|it| [number(false, it.stations_m[0]), number(true, it.stations_m[1])]),
        );
        if traces.len() < LEAST_FOLD * stations.len().max(1) {
            return Benefit::default();
        }
        let pairs = Pairs::new(traces, &numbers, stations.len(), self.wavelength_m);
        let (mut delays, likeness) = pairs.delays(if is_wanted { 0.0 } else { LEAST_RISE });
        scale(&mut delays, SAMPLES_A_PERIOD.recip());
        let (gains, left) = pairs.log_gains(traces);
        for (station, &[number, fold]) in &stations {
            let [delay, gain, weight] = self.sums.entry(*station).or_default();
            *delay += fold as f64 * f64::from(delays[number]) * self.period_s;
            *gain += fold as f64 * f64::from(gains[number]);
            *weight += fold as f64;
        }
        let [delays, gains] = [delays, gains].map(|values| self.jitter(&stations, &values));
        let rises = likeness[1] > LEAST_LIKENESS.max((1.0 + LEAST_RISE) * likeness[0]);
        Benefit {
            likeness,
            helps: [
                rises && delays > LEAST_JITTER[0],
                likeness[1] > LEAST_LIKENESS && left < MOST_LEFT && gains > LEAST_JITTER[1],
            ],
        }
    }

    /// The root mean square difference between stations that lie close together: the larger of the
    /// sources' and the receivers'.
    fn jitter(&self, stations: &BTreeMap<Station, [usize; 2]>, values: &[f32]) -> f64 {
        let of_kind = |is_receiver: bool| {
            let own = stations
                .iter()
                .filter(|(it, [_, fold])| it.0 == is_receiver && *fold >= LEAST_FOLD);
            let own: Vec<_> = own
                .map(|(it, [number, _])| (self.place_m(*it), *number))
                .map(|([x, y], it)| ([x, y, 0.0], it))
                .collect();
            let tree = StationTree::of(own.iter().copied());
            let squares = own.iter().filter_map(|&(at_m, number)| {
                let (other, apart_m) = tree.nearest(at_m, 2).nth(1)?;
                (apart_m < self.wavelength_m)
                    .then(|| f64::from(values[number] - values[other]).powi(2))
            });
            (squares.sum::<f64>() / own.len().max(1) as f64).sqrt()
        };
        of_kind(false).max(of_kind(true))
    }

    /// A station's delay in seconds and its log gain, as far as they are applied.
    fn terms(&self, station: Station) -> [f64; 2] {
        let sums = self.sums.get(&station).unwrap_or(&[0.0, 0.0, 1.0]);
        [0, 1].map(|it| if self.applies[it] { sums[it] / sums[2] } else { 0.0 })
    }

    /// For each source, or each receiver: its place, its delay in seconds and its gain.
    pub fn stations(&self, of_receivers: bool) -> impl Iterator<Item = ([f64; 2], f64, f64)> {
        let own = self.sums.keys().filter(move |it| it.0 == of_receivers);
        own.map(|&it| (self.place_m(it), self.terms(it)[0], self.terms(it)[1].exp()))
    }

    /// Takes the stations' delays and gains out of a shot.
    pub fn apply(&self, gather: &mut Gather) {
        let source = self.terms(self.station(false, gather.source_m));
        let receivers_m = &gather.receivers_m;
        filter_each(
            &mut gather.traces,
            gather.interval_s,
            |hz| hz,
            |trace, frequencies_hz, spectrum| {
                let [delay_s, log_gain] = self.terms(self.station(true, receivers_m[trace]));
                let turn = Complex64::cis(TAU * frequencies_hz[1] * (delay_s + source[0]));
                let mut factor = Complex64::from(
                    (-log_gain - source[1]).exp().clamp(MOST_GAIN.recip(), MOST_GAIN),
                );
                for value in spectrum {
                    *value *= factor;
                    factor *= turn;
                }
            },
        );
    }
}
