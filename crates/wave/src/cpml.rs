//! The absorbing boundary: a convolutional perfectly matched layer, or CPML (Pasalic and McGarry,
//! SEG 2010).
//!
//! Along an axis, with D² the second derivative and G the staggered first one, each step does
//!
//! ```text
//! ψ ← decay ψ + gain G p      between cells
//! t = D² p + G ψ
//! ζ ← decay ζ + gain t        at cells
//! ```
//!
//! and uses t + ζ in place of D² p. That operator is symmetric, so the scheme is its own adjoint.
//! G reaches two cells, so the layer needs no wider halo than the stencil and no pass of its own.
//! It is stable where the velocity does not change across the layer.

use crate::scheme::RADIUS;
use echolith_grid::{Grid, Window};

/// The cells in a layer. The echoes are of a wavelet, at angles from square.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Thickness {
    /// Under 0.7% up to 45°, 1% at 60° and 20% at 80°.
    Thin = 8,
    /// About 0.15% at most, up to 75°.
    Moderate = 12,
    /// The same, up to 85°.
    Thick = 16,
}

pub const THICK: usize = Thickness::Thick as usize;

/// The cells between two layers that leave room for a station.
pub(crate) const FEWEST_BETWEEN: usize = 6;

const WIDE_MARGIN: usize = 20;

/// A layer's innermost cells are not damped, and may hold the outskirts of a station's footprint.
pub(crate) const UNDAMPED: usize = 2;

/// Waves longer than about 100 cells are stretched rather than damped, which keeps the layer stable.
const SHIFT_PER_CELL: f64 = 0.06;

/// The damping in one step, over v Δt / h, at a share of the way through a layer of so many `cells`.
/// It is fitted to the least echo of the discrete scheme, for waves of one to three times the
/// slowest velocity. A grazing wave loses only a small part of it, so the thick layer has more.
fn damping(cells: usize, share: f64) -> f64 {
    let strength = if cells == THICK { 7.5 } else { 3.7 };
    strength * share.powi(2) * (2.6 * share.powi(4)).exp()
}

/// How much of the layers a shot's derivative covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerImaging {
    /// They keep their velocity, whatever changes between them.
    None,
    WithoutCorners,
    /// With the corners, if the source wavefield is stored so that it can be used twice.
    Whole,
}

/// The cells of the layer at each end of each axis.
#[derive(Clone, Copy, Debug)]
pub struct Layers {
    absorbing: [[usize; 2]; 3],
    /// See [`crate::Equation::has_margins`].
    has_margins: bool,
    pub imaging: LayerImaging,
}

impl Layers {
    /// A free surface takes the place of the top layer. `at` is given an axis and an end.
    pub fn new(free_surface: bool, at: impl Fn(usize, usize) -> Thickness) -> Self {
        let mut layers = [0, 1, 2].map(|axis| [0, 1].map(|end| at(axis, end) as usize));
        if free_surface {
            layers[2][0] = 0;
        }
        Self { absorbing: layers, has_margins: false, imaging: LayerImaging::None }
    }

    pub fn with_margins(self, has_margins: bool) -> Self {
        Self { has_margins, ..self }
    }

    /// The same with no layer at the ends of x that are `seams` between slabs.
    pub fn without_x(mut self, seams: [bool; 2]) -> Self {
        (0..2).filter(|&end| seams[end]).for_each(|end| self.absorbing[0][end] = 0);
        self
    }

    /// Those that model a shot at the surface, far from the model's sides.
    pub fn usual(free_surface: bool) -> Self {
        Self::new(free_surface, |axis, end| match (axis, end) {
            (2, 0) => Thickness::Thick,
            _ => Thickness::Moderate,
        })
    }

    /// Whether a change of velocity goes on through them, so that a derivative must image them too.
    pub fn are_imaged(&self) -> bool {
        self.imaging != LayerImaging::None
    }

    /// Whether pressure is zero at the first depth.
    pub fn free_surface(&self) -> bool {
        self.absorbing[2][0] == 0
    }

    pub fn cells(&self, axis: usize) -> [usize; 2] {
        [0, 1].map(|end| self.absorbing[axis][end] + self.margins(axis)[end])
    }

    /// The cells of each layer's margin. A thin layer's echoes under 1%, and a wider one about 0.2%.
    pub fn margins(&self, axis: usize) -> [usize; 2] {
        let margin = |cells| if cells > Thickness::Thin as usize { WIDE_MARGIN } else { cells };
        self.absorbing[axis].map(|cells| if self.has_margins { margin(cells) } else { 0 })
    }

    /// The same without the margins.
    pub fn absorbing(&self, axis: usize) -> [usize; 2] {
        self.absorbing[axis]
    }

    /// The fewest cells that an axis may have.
    pub fn fewest_cells(&self, axis: usize) -> usize {
        let [low, high] = self.cells(axis);
        (low + high).max(2 * THICK) + FEWEST_BETWEEN
    }

    /// The cells at which wavefields are correlated: those between the layers, and a stencil
    /// radius more, so that an image can be filtered and interpolated up to its edge.
    pub fn imaged(&self, grid: &Grid) -> Window {
        if self.are_imaged() { grid.whole() } else { self.interior(grid, RADIUS) }
    }

    /// The cells whose image is the derivative of the traces by the medium. Unless the layers are
    /// imaged, those are the ones that feel no damping.
    pub fn changeable(&self, grid: &Grid) -> Window {
        if self.are_imaged() { grid.whole() } else { self.interior(grid, UNDAMPED) }
    }

    /// The cells between the layers, and the innermost `overlap` of each.
    pub fn interior(&self, grid: &Grid, overlap: usize) -> Window {
        let mut window = grid.whole();
        for &axis in grid.axes() {
            let [low, high] = self.cells(axis).map(|cells| cells.saturating_sub(overlap));
            window[axis] = low..grid.shape[axis] - high;
        }
        window
    }
}

/// The coefficients of one memory variable along an axis; zero outside the layer.
#[derive(Clone, Debug)]
pub struct CpmlCoefficients {
    pub decay: Vec<f32>,
    pub gain: Vec<f32>,
}

/// The layers at the two ends of one axis.
#[derive(Clone, Debug)]
pub struct Cpml {
    /// The coefficients of ζ, at each cell.
    pub at_cells: CpmlCoefficients,
    /// Those of ψ; entry i lies between cells i and i + 1. The first and the last two are zero.
    pub between_cells: CpmlCoefficients,
    /// The frequency shift α, in radians a step.
    pub(crate) shift: f64,
}

impl Cpml {
    /// `end_courants` are v Δt / h of the fastest wave at each end.
    pub(crate) fn new(
        cells: usize,
        layers: [usize; 2],
        end_courants: [f64; 2],
        slowest_courant: f64,
    ) -> Self {
        let shift = SHIFT_PER_CELL * slowest_courant;
        let coefficients = |position: f64| {
            let from_ends = [position, (cells - 1) as f64 - position];
            let end = usize::from(from_ends[1] < from_ends[0]);
            let damped = layers[end].saturating_sub(UNDAMPED) as f64;
            if !(1.0..damped).contains(&from_ends[end]) {
                return (0.0, 0.0);
            }
            let damping = end_courants[end] * damping(layers[end], 1.0 - from_ends[end] / damped);
            // An implicit step, with which the layer acts alike whatever Δt is.
            let decay = 1.0 / (1.0 + damping + shift);
            (decay as f32, (-damping * decay) as f32)
        };
        let from = |offset: f64| {
            let (decay, gain) = (0..cells).map(|i| coefficients(i as f64 + offset)).unzip();
            CpmlCoefficients { decay, gain }
        };
        Self { at_cells: from(0.0), between_cells: from(0.5), shift }
    }
}
