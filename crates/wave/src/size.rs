//! The size of a shot.

use crate::{Equation, Layers};
use echolith_grid::{Grid, Window};

/// What decides a shot's memory and time; known before its medium is built.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub equation: &'static Equation,
    pub grid: Grid,
    pub layers: Layers,
    pub sources: usize,
    pub receivers: usize,
    /// The samples in every trace that enters or leaves: a multiple of `snapshot_every`, plus one.
    pub levels: usize,
    /// The wavefields are correlated at the levels that this divides.
    pub snapshot_every: usize,
    /// See [`crate::Shot::with_column_pairs`].
    pub column_pairs: usize,
}

impl Size {
    /// See [`Layers::imaged`].
    pub fn imaged(&self) -> Window {
        self.layers.imaged(&self.grid)
    }

    /// The number of the equation's coefficient arrays, and of a wavefield's fluxes.
    pub fn coefficients(&self) -> usize {
        (self.equation.coefficients)(self.grid.axes().len())
    }

    pub fn fluxes(&self) -> usize {
        self.equation.anisotropy.map_or(0, |terms| terms.fluxes(self.grid.axes().len()))
    }

    /// The most arrays of the grid's size that a medium holds while it is made.
    pub fn medium_volumes(&self) -> usize {
        // Each parameter may leave a copy of itself beside the coefficients that are made of it.
        1 + 2 * self.equation.parameters.len() + self.coefficients()
    }

    /// The sums of all the column pairs, which have one for each imaged depth.
    pub fn pair_floats(&self) -> usize {
        self.column_pairs * self.imaged()[2].len()
    }

    pub fn imaged_grid(&self) -> Grid {
        self.grid.part(&self.imaged())
    }
}
