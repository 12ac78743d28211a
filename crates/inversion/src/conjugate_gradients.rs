//! Preconditioned conjugate gradients on Bᵀ B x = Bᵀ d, for least-squares migration. It holds only
//! volumes, so no traces outlive a round.

use crate::preconditioner::{Preconditioner, smoothed, weights};
use crate::records::Physics;
use crate::vectors::{add_scaled, divided, scale};
use echolith_grid::{AnyVolume, Interpolation, Regrid, Volume, cells_of, dot};
use echolith_imaging::peak_of;
use serde::{Deserialize, Serialize};

/// The peak to which each direction is scaled, in s²/m², so that its traces stay in range.
const DIRECTION_PEAK: f64 = 1e-7;

/// The preconditioner's power of the velocity. Fast rock scatters more for the same change.
const VELOCITY_EXPONENT: f64 = -2.0;

/// The share of the waves longer than a wavelength that is taken out, twice. They are backscatter,
/// whose far larger eigenvalues would take up the first iterations.
const SMOOTH_PART_REMOVED: f64 = 0.9;

/// The state of least-squares migration. Its serialised form is a stored format.
#[derive(Serialize, Deserialize)]
pub struct ConjugateGradients {
    /// ‖d − B x‖² at the start and after each iteration.
    energies: Vec<f64>,
    /// The preconditioner's weights, on the grid of x.
    weights: Volume,
    /// Half a mean wavelength, over which the preconditioner smooths.
    radius_m: f64,
    solution: Vec<f32>,
    /// Bᵀ (d − B x).
    migrated: Vec<f32>,
    direction: Vec<f32>,
}

impl ConjugateGradients {
    /// The number of volumes that it holds at once: its state, a copy to save, and those of a step.
    pub const VOLUMES: usize = 2 * 4 + 4;

    /// Starts from x = 0, given ‖d‖², Bᵀ d and the illumination.
    pub fn new(
        physics: &Physics,
        velocity: &AnyVolume,
        energy: f64,
        migrated: Vec<f32>,
        illumination: Volume,
    ) -> Self {
        let (grid, velocity) = (illumination.grid, on_grid_of(velocity, &illumination));
        let mean_m_s = velocity.iter().map(|&v| f64::from(v)).sum::<f64>() / velocity.len() as f64;
        let radius_m = 0.5 * mean_m_s / physics.dominant_hz();
        let mut values = weights(&smoothed(illumination, radius_m), &velocity, VELOCITY_EXPONENT);
        // Filters take the outermost samples for all that lies beyond, which would leave a bright rim.
        for (weight, cell) in values.iter_mut().zip(cells_of(&grid.shape.map(|cells| 0..cells))) {
            let is_rim =
                |axis: usize| grid.shape[axis] > 4 && cell[axis] % (grid.shape[axis] - 1) == 0;
            if (0..3).any(is_rim) {
                *weight = 0.0;
            }
        }
        let mut new = Self {
            energies: vec![energy],
            weights: Volume { grid, values },
            radius_m,
            solution: vec![0.0; migrated.len()],
            migrated,
            direction: Vec::new(),
        };
        new.set_direction(new.preconditioned_gradient());
        new
    }

    /// The norm of d − B x over that of d, at the start and after each iteration.
    pub fn residuals(&self) -> Vec<f64> {
        self.energies.iter().map(|&energy| divided(energy, self.energies[0]).sqrt()).collect()
    }

    /// The p for which ‖B p‖² and Bᵀ B p are wanted.
    pub fn direction(&self) -> &[f32] {
        &self.direction
    }

    /// Takes a step, given ‖B p‖² and Bᵀ B p.
    pub fn update(&mut self, energy: f64, normal: &[f32]) {
        let slope = dot(&self.migrated, &self.direction);
        let length = divided(slope, energy);
        add_scaled(&mut self.solution, length, &self.direction);
        add_scaled(&mut self.migrated, -length, normal);
        let before = self.energies[self.energies.len() - 1];
        self.energies.push((before - length * slope).max(0.0));
        let mut direction = self.preconditioned_gradient();
        let along_last = divided(dot(&direction, normal), energy);
        add_scaled(&mut direction, -along_last, &self.direction);
        self.set_direction(direction);
    }

    /// x as δv / v, for records that were divided by `unit`.
    pub fn relative_change(&self, velocity: &AnyVolume, unit: f64) -> Volume {
        let velocity = on_grid_of(velocity, &self.weights);
        let relative =
            |(&x, v): (&f32, f32)| (-0.5 * unit * f64::from(x) * f64::from(v * v)) as f32;
        Volume {
            grid: self.weights.grid,
            values: self.solution.iter().zip(velocity).map(relative).collect(),
        }
    }

    /// Half the change of δv / v from sample to sample in depth: the reflection coefficient at normal
    /// incidence, which is a zero-phase peak at a step.
    pub fn reflectivity(&self, velocity: &AnyVolume, unit: f64) -> Volume {
        let mut volume = self.relative_change(velocity, unit);
        for column in volume.values.chunks_mut(volume.grid.shape[2]) {
            let (old, last) = (column.to_vec(), column.len() - 1);
            for (z, value) in column.iter_mut().enumerate() {
                // The end samples are not solved for.
                let inner = |z: usize| old[z.max(1).min(last.saturating_sub(1))];
                let across = |by: usize| inner(z + by) - inner(z.saturating_sub(by));
                *value = (8.0 * across(1) - across(2)) / 24.0;
            }
        }
        volume
    }

    fn preconditioned_gradient(&self) -> Vec<f32> {
        let shares = [1.0, -SMOOTH_PART_REMOVED];
        Preconditioner::new(self.weights.clone(), self.radius_m, shares)
            .apply(self.migrated.clone())
    }

    fn set_direction(&mut self, mut direction: Vec<f32>) {
        let peak = f64::from(peak_of(&direction));
        scale(&mut direction, DIRECTION_PEAK / peak);
        self.direction = direction;
    }
}

fn on_grid_of(velocity: &AnyVolume, other: &Volume) -> Vec<f32> {
    let regrid = Regrid::new(velocity.grid, other.grid, Interpolation::Linear);
    regrid.apply(&velocity.values, |value| value).values
}
