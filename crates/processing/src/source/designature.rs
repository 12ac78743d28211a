//! Removes the source's signature and the stations' ghosts, and leaves a broad zero-phase pulse.
//!
//! A station at depth z and its ghost act at every angle as one station on the surface, with the
//! response 2i sin(ωz cos θ / v). So the station is moved there, which makes time and phase exact. Only
//! the amplitude is taken at θ = 0.

use echolith_grid::{Gather, Point};
use echolith_imaging::{Band, Wavelet, filter_each};
use realfft::num_complex::Complex64;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

/// Frequencies weaker than this share of the strongest are not brought up in full.
const DAMPING: f64 = 0.1;
/// The longest ghost lag that is removed, in periods of the highest frequency. A later ghost stays.
const LONGEST_GHOST: f64 = 4.0;
/// The ghost lag, in those periods, of a station whose header puts it on the surface.
const SHORTEST_GHOST: f64 = 0.05;

/// A surface above the stations that reflects with −1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ghosts {
    pub surface_m: f64,
    /// Where stations are moved to: the surface, or the model's top if that lies lower.
    pub datum_m: f64,
    pub speed_m_s: f64,
}

impl Ghosts {
    /// How much later the ghost is than the wave, unless it is an event of its own.
    fn lag_s(&self, depth_m: f64, max_hz: f64) -> Option<f64> {
        let lag_s = 2.0 * (depth_m - self.surface_m) / self.speed_m_s;
        (lag_s * max_hz < LONGEST_GHOST).then(|| lag_s.max(SHORTEST_GHOST / max_hz))
    }

    /// The response of a station and its ghost, over that of a station at the datum with none.
    pub fn response(&self, depth_m: f64, max_hz: f64, hz: f64) -> Complex64 {
        let below_surface_s = (self.datum_m - self.surface_m) / self.speed_m_s;
        self.lag_s(depth_m, max_hz).map_or(Complex64::ONE, |lag_s| {
            Complex64::I
                * (TAU * hz * lag_s / 2.0).sin()
                * Complex64::cis(-TAU * hz * below_surface_s)
        })
    }

    fn lift(&self, station_m: &mut Point, max_hz: f64) {
        if self.lag_s(station_m[2], max_hz).is_some() {
            station_m[2] = self.datum_m;
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Designature {
    /// The source's signature in record time. None if the source is left as it is.
    pub signature: Option<Wavelet>,
    /// Record time at which that becomes a peak.
    pub peak_s: f64,
    pub ghosts: Option<Ghosts>,
    pub max_hz: f64,
}

impl Designature {
    pub fn apply(&self, gather: &mut Gather) {
        let Self { peak_s, ghosts, max_hz, .. } = *self;
        let ghost =
            |depth_m, hz| ghosts.map_or(Complex64::ONE, |it| it.response(depth_m, max_hz, hz));
        let (source_m, receivers_m) = (gather.source_m[2], &gather.receivers_m);
        // Well beyond what is imaged, so that the cut does not ring within it.
        let band = Band { max_hz: 1.2 * max_hz };
        let signature = |hz: f64| match &self.signature {
            Some(wavelet) => wavelet.spectrum(hz) * Complex64::cis(TAU * hz * peak_s),
            None => Complex64::ONE,
        };
        let at_source =
            |hz: f64| (hz < band.top_hz()).then(|| (hz, signature(hz) * ghost(source_m, hz)));
        filter_each(&mut gather.traces, gather.interval_s, at_source, |own, shared, spectrum| {
            let shared = shared.iter().flatten();
            let responses = shared.map(|&(hz, it)| (hz, it * ghost(receivers_m[own][2], hz)));
            let responses: Vec<_> = responses.collect();
            let imaged = responses.iter().filter(|(hz, _)| *hz <= max_hz);
            let peak = imaged.map(|(_, it)| it.norm()).fold(f64::MIN_POSITIVE, f64::max);
            spectrum[responses.len()..].fill(Complex64::ZERO);
            for (value, (hz, response)) in spectrum.iter_mut().zip(responses) {
                let response = response / peak;
                *value *=
                    band.gain(hz) * response.conj() / (response.norm_sqr() + DAMPING * DAMPING);
            }
        });
        if let Some(ghosts) = ghosts {
            let stations = gather.receivers_m.iter_mut().chain([&mut gather.source_m]);
            stations.for_each(|station_m| ghosts.lift(station_m, max_hz));
        }
    }
}
