//! Thomsen's parameters and the axis, as the coefficients of the fluxes.

use super::margin::{Ellipsoid, progress};
use super::{Anisotropy, Rock};
use crate::Layers;
use crate::equation::{Coefficients, DENSITY};
use crate::scheme::CENTRED;
use echolith_grid::{Grid, Volume};
use echolith_simd::f16;
use rayon::prelude::*;

pub fn discretise(
    terms: Anisotropy,
    mut parameters: Vec<Volume>,
    layers: Layers,
    stretch: &[f64],
) -> Coefficients {
    let grid = parameters[0].grid;
    let mut all = Coefficients::default();
    if terms.has_density {
        all = (DENSITY.discretise)(parameters.split_off(parameters.len() - 1), layers, stretch);
        let roots = all.wavefield_per_pressure.as_ref().expect("a density has its roots");
        all.arrays.extend(grid.axes().iter().map(|&axis| slopes(&grid, roots, stretch, axis)));
    }
    let axes = grid.axes().len();
    // Two more take the inertia and the bound on the speed.
    let count = terms.coefficients(axes) + 2 - terms.diagonal(axes);
    let mut arrays: Vec<_> = (0..count).map(|_| vec![0.0; grid.cells()]).collect();
    let [planes, rows, depths] = grid.shape;
    let mut by_plane: Vec<Vec<&mut [f32]>> = (0..planes).map(|_| Vec::new()).collect();
    for array in &mut arrays {
        by_plane.iter_mut().zip(array.chunks_mut(rows * depths)).for_each(|(to, it)| to.push(it));
    }
    let progress = [0, 1, 2].map(|axis| progress(layers, axis, grid.shape[axis]));
    // The layers are stable only if the rock does not change across them.
    let inner = layers.interior(&grid, 0);
    by_plane.into_par_iter().enumerate().for_each(|(x, mut plane)| {
        let mut values = Vec::new();
        for (y, z) in (0..rows).flat_map(|y| (0..depths).map(move |z| (y, z))) {
            let cell = [x, y, z];
            let edge = [0, 1, 2].map(|a| cell[a].clamp(inner[a].start, inner[a].end - 1));
            let mut given = parameters.iter().map(|it| it.values[grid.index(edge)]);
            let mut next = |is_given: bool| is_given.then(|| given.next()).flatten();
            let epsilon = next(true).unwrap_or_default();
            let delta = next(terms.is_coupled).unwrap_or(epsilon);
            let [tilt, azimuth] = [(); 2].map(|()| next(terms.is_tilted).unwrap_or_default());
            let place = Place {
                progress: [0, 1, 2].map(|a| progress[a][cell[a]]),
                stretch: stretch[z] as f32,
                is_on_surface: z == 0 && layers.free_surface(),
            };
            values.clear();
            place.push(terms, grid.axes(), Rock::new(epsilon, delta, tilt, azimuth), &mut values);
            plane.iter_mut().zip(&values).for_each(|(to, &value)| to[y * depths + z] = value);
        }
    });
    (all.fastest, all.inertia) = (arrays.pop(), arrays.pop());
    all.arrays.append(&mut arrays);
    // A back end may keep these in 16 bits, which changes a speed by under 0.01%.
    for array in &mut all.arrays[usize::from(terms.has_density)..] {
        array.par_iter_mut().for_each(|value| *value = f16::from_f32(*value).into());
    }
    all
}

/// What a cell's coefficients depend on, besides its rock.
struct Place {
    progress: [f32; 3],
    stretch: f32,
    is_on_surface: bool,
}

impl Place {
    /// Appends T, u and r in the order of their arrays, and then the inertia and the speed's bound.
    fn push(&self, terms: Anisotropy, axes: &[usize], mut rock: Rock, values: &mut Vec<f32>) {
        if axes.len() == 2 {
            rock.axis[1] = 0.0;
        }
        let mut ellipsoid = Ellipsoid::new(rock.epsilon, rock.axis);
        if self.progress != [0.0; 3] {
            ellipsoid = ellipsoid.matched(self.progress);
            rock.anellipticity *=
                self.progress.map(|it| (1.0 - it).powi(2)).iter().product::<f32>();
        }
        let (Ellipsoid { weights, axis, inertia }, [within, between]) =
            (ellipsoid, rock.axial_weights());
        // The rock's mirror image has the opposite tilt, so no flux runs along a free surface.
        let lateral = if self.is_on_surface { 0.0 } else { self.stretch };
        let scales = [lateral, lateral, 1.0];
        let tensor = |a: usize, b: usize| {
            let beyond = weights[a][b] - within * axis[a] * axis[b] - f32::from(a == b);
            let absorbs = self.progress[a].max(self.progress[b]) == 1.0;
            if absorbs { 0.0 } else { scales[a] * scales[b] * beyond }
        };
        values.extend(axes.iter().map(|&a| tensor(a, a)));
        for (index, &a) in axes.iter().enumerate().filter(|_| terms.is_tilted) {
            values.extend(axes[index + 1..].iter().map(|&b| tensor(a, b)));
        }
        let coupled = &axes[terms.first_coupled_axis(axes.len())..];
        values.extend(coupled.iter().map(|&a| between.sqrt() * scales[a] * axis[a]));
        values.extend(terms.is_coupled.then(|| within / between.max(f32::MIN_POSITIVE)));
        values.extend([inertia, (inertia * (1.0 + 2.0 * rock.epsilon.max(0.0))).max(1.0)]);
    }
}

/// γ along an axis. The density is even about a free surface, and constant at any other end.
fn slopes(grid: &Grid, roots: &[f32], stretch: &[f64], axis: usize) -> Vec<f32> {
    let [_, rows, depths] = grid.shape;
    let of_map: Vec<_> = stretch.iter().map(|step| step.powf(-0.5) as f32).collect();
    let scale = |cell: [usize; 3]| roots[grid.index(cell)] * of_map[cell[2]];
    let mut slopes = vec![0.0; grid.cells()];
    slopes.par_chunks_mut(depths).enumerate().for_each(|(row, column)| {
        for (z, slope) in column.iter_mut().enumerate() {
            let cell = [row / rows, row % rows, z];
            let at = |index: usize| {
                let mut other = cell;
                other[axis] = index.min(grid.shape[axis] - 1);
                scale(other)
            };
            let term = |(by, weight): (usize, f64)| {
                weight as f32 * (at(cell[axis] + by) - at(cell[axis].abs_diff(by)))
            };
            *slope = (1..).zip(CENTRED).map(term).sum::<f32>() / scale(cell);
        }
    });
    slopes
}
