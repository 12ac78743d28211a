//! What decides a migration, besides the velocity and the traces.

use echolith_grid::{Gather, Grid, Point};
use echolith_imaging::Wavelet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Domain {
    /// The velocity is interval velocity in depth.
    Depth,
    /// The velocity is RMS velocity, and the third axis of it and of the image is two-way time in
    /// seconds, counted from the depth `datum_m`.
    Time { datum_m: f64 },
}

/// Where a survey's stations can be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StationExtent {
    /// The depths of the shallowest and the deepest station.
    pub depths_m: [f64; 2],
    /// The longest offset along x and along y.
    pub offsets_m: [f64; 2],
}

impl StationExtent {
    /// Takes each shot's source and two opposite corners of the box around its stations.
    pub fn of(shots: impl IntoIterator<Item = [Point; 3]>) -> Self {
        let mut spread = Self { depths_m: [f64::INFINITY, f64::NEG_INFINITY], offsets_m: [0.0; 2] };
        for shot in shots {
            for station in shot {
                let [top_m, bottom_m] = spread.depths_m;
                spread.depths_m = [top_m.min(station[2]), bottom_m.max(station[2])];
                spread.offsets_m =
                    [0, 1].map(|a| spread.offsets_m[a].max((station[a] - shot[0][a]).abs()));
            }
        }
        spread
    }

    pub fn of_shots(shots: &[Gather]) -> Self {
        Self::of(shots.iter().flat_map(|shot| {
            shot.receivers_m.iter().map(|&receiver_m| [shot.source_m, receiver_m, receiver_m])
        }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub domain: Domain,
    pub image: Grid,
    pub spread: StationExtent,
    pub wavelet: Wavelet,
    pub max_hz: f64,
    /// The horizontal margin around a trace's stations.
    pub aperture_m: f64,
    /// The depth of a surface whose ghosts are in the traces.
    pub free_surface_m: Option<f64>,
    /// The plain sum of the recorded samples. The next four settings then have no effect.
    pub raw: bool,

    pub max_dip_deg: f64,
    /// The most that a wavelet may be lengthened by the angle between its two rays; above 1.
    pub max_stretch: f64,
    pub anti_alias: bool,
    /// The distance between neighbouring midpoints, along x and y.
    pub midpoint_spacing_m: [f64; 2],
    /// The distance between the lattice's nodes; by default a wavelength or so.
    pub table_spacing_m: Option<f64>,
}
