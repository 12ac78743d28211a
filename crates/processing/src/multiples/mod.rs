//! Multiples of the sea's surface: predicted from the records, and fitted to them.
//!
//! A multiple is a primary to some point of the surface, followed by any path from there to the
//! receiver. So convolving two traces that meet there, and summing over such points, predicts it
//! (Verschuur, Berkhout and Wapenaar, Geophysics 57, 1992). A path that was not recorded is borrowed
//! from the trace most like it, and corrected for offset and for the seabed's depth (Dragoset and
//! others, Geophysics 75, 2010). That serves near offsets, sparse shots and 3-D alike.

mod matching;
mod prediction;
mod radon;
mod seabed_plane;

pub use prediction::Legs;

use crate::statistics::median;
use crate::{Pulse, Source};
use echolith_grid::{Gather, Point, Traces};
use matching::Matching;
use prediction::Predictor;
use serde::{Deserialize, Serialize};

/// Stations deeper than this many wavelengths see too different a field from the surface's.
const DEEPEST_STATION: f64 = 1.0;

/// What is the same for all of a survey's shots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Demultiple {
    pulse: Pulse,
    max_hz: f64,
    water_m_s: f64,
    surface_m: f64,
    /// Whether the traces still have their ghosts, and so act as if recorded on the surface.
    has_ghosts: bool,
    is_point: bool,
    is_reversed: bool,
    is_3d: bool,
    /// The step and the length of the time axis on which multiples are predicted.
    interval_s: f64,
    samples: usize,
    seabed_m: Vec<Point>,
    /// About the largest sample, so that products stay in the range of 32-bit floats.
    unit: f32,
    /// Lags in seconds, with their weights: what every prediction lacks.
    filter: Vec<[f64; 2]>,
}

impl Demultiple {
    /// For records like the processed `gather` that last until `end_s`. None if its stations lie too deep.
    pub fn new(
        source: &Source,
        gather: &Gather,
        [max_hz, end_s, water_m_s]: [f64; 3],
        is_3d: bool,
    ) -> Option<Self> {
        let (pulse, surface_m) = (source.imaged.clone(), source.ghosts_from_m.unwrap_or(0.0));
        let stations = gather.receivers_m.iter().chain([&gather.source_m]);
        let deepest_m = stations.map(|at_m| at_m[2] - surface_m).fold(0.0, f64::max);
        let interval_s = gather.interval_s * (0.25 / max_hz / gather.interval_s).floor().max(1.0);
        let is_deghosted = source.designature.as_ref().is_some_and(|it| it.ghosts.is_some());
        (deepest_m < DEEPEST_STATION * water_m_s / pulse.dominant_hz).then(|| Self {
            samples: ((end_s - pulse.peak_s) / interval_s) as usize + 2,
            max_hz: max_hz.min(0.4 / interval_s),
            has_ghosts: source.ghosts_from_m.is_some() && !is_deghosted,
            is_point: source.is_point,
            is_reversed: source.is_reversed,
            seabed_m: source.seabed.points_m.clone(),
            unit: echolith_imaging::peak_of(&gather.traces.values),
            filter: vec![[0.0, 1.0]],
            pulse,
            water_m_s,
            surface_m,
            is_3d,
            interval_s,
        })
    }

    fn period_s(&self) -> f64 {
        self.pulse.dominant_hz.recip()
    }

    fn wavelength_m(&self) -> f64 {
        self.water_m_s * self.period_s()
    }

    /// Learns the survey's filter from some processed shots. Returns how alike those and their own
    /// predicted multiples are, where these are strong: up to 1, and negative if their signs differ.
    pub fn calibrate(&mut self, gathers: &[Gather]) -> f64 {
        let predict = |gather| {
            let legs = self.legs(gather);
            (Matching::new(self, gather), Predictor::new(self, gather).predict(&legs, &[&legs]))
        };
        let shots = Vec::from_iter(
            gathers.iter().filter(|it| it.interval_s == gathers[0].interval_s).map(predict),
        );
        self.filter = Matching::long_filter(&shots);
        median(shots.iter().map(|(shot, predicted)| shot.likeness(predicted)))
    }

    /// The multiples in a processed shot. `legs` are its own, and `others` those of shots around it.
    pub fn multiples(&self, gather: &Gather, legs: &Legs, others: &[&Legs]) -> Traces {
        if gather.receivers_m.is_empty() {
            return gather.traces.clone();
        }
        let (predictor, matching) = (Predictor::new(self, gather), Matching::new(self, gather));
        let all = [&[legs], others].concat();
        // The records hold multiples too, so that would count a multiple of order n, n times.
        let first = matching.fit_roughly(&predictor.predict(legs, &all));
        let mut primaries = gather.clone();
        primaries.traces.subtract(&first);
        let mut multiples = matching.fit(&predictor.predict(&self.legs(&primaries), &all));
        if !self.is_3d {
            radon::add_what_is_left(self, gather, &mut multiples);
        }
        multiples
    }

    /// What [`Self::multiples`] holds for a shot of this size, besides the others' legs.
    pub fn working_bytes(&self, trace_bytes: usize, offset_m: f64) -> usize {
        let radon = if self.is_3d { 0 } else { radon::working_bytes(self) };
        12 * trace_bytes + 2 * self.legs_bytes(offset_m) + self.delays_bytes() + radon
    }
}
