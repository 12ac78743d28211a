//! The earth as the scheme sees it.

use crate::Slab;
use crate::cpml::{Cpml, FEWEST_BETWEEN, Layers, THICK};
use crate::equation::{Coefficients, Equation};
use crate::error::{Error, require};
use crate::stretch::Stretch;
use echolith_grid::{DepthMap, Grid, Volume, cells_of};
use rayon::prelude::*;

/// An equation's coefficients, absorbing layers included, for one time step. The grid's cells are
/// cubes of side h in mapped depth, and so have a true depth step Δz of their own at each depth.
pub struct Medium {
    pub(crate) equation: &'static Equation,
    pub(crate) grid: Grid,
    pub(crate) step_s: f64,
    /// (v Δt / Δz)² for each cell.
    pub(crate) courant_squared: Vec<f32>,
    pub(crate) coefficients: Coefficients,
    pub(crate) depth_map: DepthMap,
    pub(crate) stretch: Stretch,
    pub(crate) layers: Layers,
    pub(crate) cpml: [Cpml; 3],
    pub(crate) slab: Option<Slab>,
}

impl Medium {
    /// The fewest cells on an axis: two layers, and room for a station between them.
    pub const MIN_CELLS: usize = 2 * THICK + FEWEST_BETWEEN;

    /// `parameters` are those of the equation, in its order, on the velocity's grid. `stretch` is
    /// Δz / h at each depth; it is smooth, and constant across each layer and near a free surface.
    pub fn new(
        equation: &'static Equation,
        velocity: Volume,
        parameters: Vec<Volume>,
        step_s: f64,
        layers: Layers,
        stretch: &[f64],
    ) -> Result<Self, Error> {
        Self::of_slab(equation, velocity, parameters, (step_s, stretch), layers, None)
    }

    /// The same on the grid of a `slab`, if there is one. Its layers are then those of the whole.
    pub fn of_slab(
        equation: &'static Equation,
        velocity: Volume,
        parameters: Vec<Volume>,
        (step_s, stretch): (f64, &[f64]),
        layers: Layers,
        slab: Option<Slab>,
    ) -> Result<Self, Error> {
        let (grid, layers) = (velocity.grid, layers.with_margins(equation.has_margins));
        let cells = grid.shape.into_iter().try_fold(1, usize::checked_mul);
        let fits = |it: &Volume| it.grid.shape == grid.shape && Some(it.values.len()) == cells;
        require(parameters.len() == equation.parameters.len(), "a parameter is missing")?;
        require(fits(&velocity) && parameters.iter().all(fits), "values do not fill the grid")?;
        let is_ample =
            grid.axes().iter().all(|&axis| grid.shape[axis] >= layers.fewest_cells(axis));
        require(is_ample && grid.shape[1] > 0, "the grid has no room for absorbing layers")?;

        require(stretch.len() == grid.shape[2], "the depth steps do not fill the grid")?;

        let (mut values, per_velocity) = (velocity.values, (step_s / grid.spacing_m[0]) as f32);
        values.par_iter_mut().for_each(|v| *v = (*v * per_velocity).powi(2));
        let mut coefficients = (equation.discretise)(parameters, layers, stretch);
        if let Some(inertia) = &coefficients.inertia {
            values.par_iter_mut().zip(inertia).for_each(|(value, by)| *value /= by);
        }
        // It is 1 wherever else the velocity can change.
        coefficients.inertia.take_if(|_| !layers.are_imaged());
        let mut own = grid.whole();
        own[0] = slab.as_ref().map_or(0..grid.shape[0], |slab| slab.own.clone());
        let plane = grid.shape[1] * grid.shape[2];
        let own_values = &values[own[0].start * plane..own[0].end * plane];
        // The fastest on each face, and the negative of the slowest anywhere.
        let mut extremes = [-own_values.par_iter().copied().reduce(|| f32::MAX, f32::min); 7];
        for (face, fastest) in extremes[..6].iter_mut().enumerate() {
            let (axis, mut cells) = (face / 2, own.clone());
            let index = face % 2 * (grid.shape[axis] - 1);
            cells[axis] = index..index + usize::from(own[axis].contains(&index));
            *fastest = cells_of(&cells).map(|cell| values[grid.index(cell)]).fold(0.0, f32::max);
        }
        if let Some(slab) = &slab {
            // Each end of x belongs to one member, which alone has its layer.
            slab.combine(&mut extremes[2..], f32::max)?;
        }
        let cpml = [0, 1, 2].map(|axis| {
            let fastest = |end: usize| {
                let step = if axis == 2 { stretch[end * (grid.shape[2] - 1)] } else { 1.0 };
                f64::from(extremes[2 * axis + end].sqrt()) / step
            };
            let slowest = (-extremes[6]).sqrt().into();
            Cpml::new(grid.shape[axis], layers.absorbing(axis), [0, 1].map(fastest), slowest)
        });

        let depth_map = DepthMap::new(grid.origin_m[2], grid.spacing_m[2], stretch.to_vec());
        let (stretch, mut courant_squared) = (Stretch::new(stretch), values);
        courant_squared.par_chunks_mut(grid.shape[2]).for_each(|column| {
            column.iter_mut().zip(&stretch.lateral_weight).for_each(|(it, weight)| *it /= weight);
        });
        Ok(Self {
            equation,
            grid,
            step_s,
            courant_squared,
            coefficients,
            depth_map,
            stretch,
            layers,
            cpml,
            slab,
        })
    }

    /// Changes the velocity of the [`Layers::changeable`] cells to that of `values`, which cover the grid.
    pub fn set_squared_slowness(&mut self, values: &[f32]) {
        let per_velocity_squared = (self.step_s / self.grid.spacing_m[0]).powi(2) as f32;
        let ([_, rows, depths], weights) = (self.grid.shape, &self.stretch.lateral_weight);
        let [xs, ys, zs] = self.layers.changeable(&self.grid);
        let inertia = |index: usize| self.coefficients.inertia.as_ref().map_or(1.0, |it| it[index]);
        let columns = self.courant_squared.par_chunks_mut(depths).zip(values.par_chunks(depths));
        columns.enumerate().for_each(|(row, (column, values))| {
            if xs.contains(&(row / rows)) && ys.contains(&(row % rows)) {
                zs.clone().for_each(|z| {
                    column[z] =
                        per_velocity_squared / (values[z] * weights[z] * inertia(row * depths + z))
                });
            }
        });
    }

    /// The grid of the whole shot.
    pub(crate) fn whole_grid(&self) -> Grid {
        self.slab.as_ref().map_or(self.grid, |slab| slab.whole.grid)
    }

    /// The arrays that a step reads: (v Δt / Δz)², and then the equation's own.
    pub fn arrays(&self) -> impl Iterator<Item = &Vec<f32>> {
        std::iter::once(&self.courant_squared).chain(&self.coefficients.arrays)
    }

    pub fn stretch(&self) -> &Stretch {
        &self.stretch
    }

    /// The absorbing layers of each axis.
    pub fn cpml(&self) -> &[Cpml; 3] {
        &self.cpml
    }

    /// The factor h^(2−dimensions), which spreads a source's trace over a cell.
    pub fn source_scale(&self) -> f64 {
        if self.grid.is_3d() { 1.0 / self.grid.spacing_m[0] } else { 1.0 }
    }
}
