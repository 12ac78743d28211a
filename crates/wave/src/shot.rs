//! One discrete problem: a medium, stations and a number of steps.

use crate::error::{Error, require};
use crate::{ActiveRegion, Equation, Layers, Medium, Station};
use echolith_grid::{Grid, Point, Window};
use rayon::prelude::*;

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
    /// See [`Shot::with_column_pairs`].
    pub column_pairs: usize,
}

/// The x and y of a column of the source wavefield, and of one of the adjoint wavefield.
pub type ColumnPair = [[usize; 2]; 2];

impl Size {
    /// See [`Medium::imaged`].
    pub fn imaged(&self) -> Window {
        Medium::imaged(&self.grid, self.layers)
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

/// A problem whose parts are known to agree, so that kernels need check no bounds. Time levels
/// count from 0, where the wavefield is at rest.
pub struct Shot {
    size: Size,
    medium: Medium,
    sources: Vec<Station>,
    receivers: Vec<Station>,
    active_region: ActiveRegion,
    column_pairs: Vec<ColumnPair>,
}

impl Shot {
    /// A shot of `intervals` times `snapshot_every` steps, in which no cell is skipped.
    pub fn new(
        mut medium: Medium,
        sources_m: &[Point],
        receivers_m: &[Point],
        intervals: usize,
        snapshot_every: usize,
    ) -> Result<Self, Error> {
        let steps = intervals.saturating_mul(snapshot_every);
        require((1..1 << 30).contains(&steps), "it has no steps, or too many")?;
        // With these gains the traces are pressures, whatever the wavefield stands for.
        let wavefield_per_pressure = medium.coefficients.wavefield_per_pressure.take();
        let stations = |points_m: &[Point], power: i32| -> Result<Vec<_>, Error> {
            let mapped = |[x, y, z]: Point| [x, y, medium.depth_map.mapped_m(z)];
            let station = |&at_m: &Point| {
                let gain = wavefield_per_pressure.as_ref().map_or(1.0, |values| {
                    let at = |at_m| Station::interpolate(&medium.grid, values, mapped(at_m));
                    (at(at_m) / sources_m.first().copied().map_or(1.0, at)).powi(power)
                });
                Station::new(&medium, mapped(at_m), gain)
            };
            points_m.par_iter().map(station).collect()
        };
        let (sources, receivers) = (stations(sources_m, 1)?, stations(receivers_m, -1)?);
        let size = Size {
            equation: medium.equation,
            grid: medium.grid,
            layers: medium.layers,
            sources: sources.len(),
            receivers: receivers.len(),
            levels: steps + 1,
            snapshot_every,
            column_pairs: 0,
        };
        let active_region = ActiveRegion::everywhere(&size.grid);
        Ok(Self { size, medium, sources, receivers, active_region, column_pairs: Vec::new() })
    }

    /// Skips the cells from which no wave of up to `max_hz` can reach a receiver in time.
    pub fn skipping(self, max_hz: f64) -> Self {
        let Self { medium, sources, receivers, size, .. } = &self;
        let active_region = ActiveRegion::between(medium, sources, receivers, size.levels, max_hz);
        Self { active_region, ..self }
    }

    /// Has its image also correlate these imaged columns, for subsurface offsets. A column may be
    /// further from the source than its partner, so cells become active `lead` levels sooner.
    pub fn with_column_pairs(mut self, pairs: Vec<ColumnPair>, lead: usize) -> Result<Self, Error> {
        let [xs, ys, _] = self.size.imaged();
        let is_imaged = |[x, y]: &[usize; 2]| xs.contains(x) && ys.contains(y);
        require(pairs.as_flattened().iter().all(is_imaged), "a paired column is not imaged")?;
        self.active_region.bring_forward(if pairs.is_empty() { 0 } else { lead });
        (self.size.column_pairs, self.column_pairs) = (pairs.len(), pairs);
        Ok(self)
    }

    pub fn column_pairs(&self) -> &[ColumnPair] {
        &self.column_pairs
    }

    /// Exchanges sources and receivers, which gives the adjoint problem.
    pub(crate) fn exchanged(self) -> Self {
        let (sources, receivers) = (self.receivers.len(), self.sources.len());
        let size = Size { sources, receivers, ..self.size };
        Self { size, sources: self.receivers, receivers: self.sources, ..self }
    }

    pub fn size(&self) -> &Size {
        &self.size
    }

    pub fn medium(&self) -> &Medium {
        &self.medium
    }

    pub fn sources(&self) -> &[Station] {
        &self.sources
    }

    pub fn receivers(&self) -> &[Station] {
        &self.receivers
    }

    pub fn active_region(&self) -> &ActiveRegion {
        &self.active_region
    }
}
