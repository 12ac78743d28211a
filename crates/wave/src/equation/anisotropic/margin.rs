//! The margin in which the rock turns into one that an absorbing layer can hold.
//!
//! A perfectly matched layer is unstable under tilt, and fading ε to zero would echo. So coordinates
//! are changed instead, which echoes nothing. A shear removes the cross terms with the layer's
//! normal, and a stretch brings the normal's weight to 1. The layer then finds only the Laplacian
//! along its normal. Only ε − δ is faded, and only corners are matched in part.

use crate::Layers;
use crate::cpml::UNDAMPED;
use crate::scheme::RADIUS;
use std::f32::consts::FRAC_PI_2;

/// The elliptic part of a rock: the weights of the products of derivatives, the axis, and the
/// weight of the derivative in time.
#[derive(Clone, Copy)]
pub struct Ellipsoid {
    pub weights: [[f32; 3]; 3],
    pub axis: [f32; 3],
    pub inertia: f32,
}

/// How far the change has gone at each of an axis's `cells`, from 0 to 1. It begins beyond the
/// stations' footprints, and ends before a flux could reach a damped cell.
pub fn progress(layers: Layers, axis: usize, cells: usize) -> Vec<f32> {
    let ([low, high], margins) = (layers.cells(axis), layers.margins(axis));
    let at = |index: usize| {
        let into_layer = [low.saturating_sub(index), (index + 1 + high).saturating_sub(cells)];
        let end = usize::from(into_layer[1] > 0);
        let share = into_layer[end].saturating_sub(UNDAMPED) as f32
            / (margins[end].max(RADIUS) + 1 - RADIUS) as f32;
        if share < 1.0 { (FRAC_PI_2 * share).sin().powi(2) } else { 1.0 }
    };
    if cells == 1 { vec![0.0] } else { (0..cells).map(at).collect() }
}

impl Ellipsoid {
    pub fn new(epsilon: f32, axis: [f32; 3]) -> Self {
        let weight = |a: usize, b: usize| {
            f32::from(a == b) * (1.0 + 2.0 * epsilon) - 2.0 * epsilon * axis[a] * axis[b]
        };
        Self { weights: [0, 1, 2].map(|a| [0, 1, 2].map(|b| weight(a, b))), axis, inertia: 1.0 }
    }

    /// The same in the changed coordinates, given the progress along each axis.
    pub fn matched(mut self, progress: [f32; 3]) -> Self {
        for (normal, other) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
            let by = progress[normal] * self.weights[normal][other] / self.weights[normal][normal];
            self.shear(other, normal, by);
        }
        let stretches = [0, 1, 2].map(|a| self.weights[a][a].powf(progress[a]));
        let volume: f32 = stretches.iter().product();
        // In a corner, the other axes' stretches leave each normal's weight off by this.
        let left = [0, 1, 2].map(|a| volume / stretches[a]);
        let shared: f32 = (0..3).map(|a| left[a].powf(progress[a] / 2.0)).product();
        self.inertia = volume / shared;
        for a in 0..3 {
            let residue = (left[a] / shared).powf(progress[a]);
            self.scale(a, (self.inertia / residue).sqrt() / stretches[a]);
        }
        self
    }

    /// Takes `by` times the coordinate `from` off the coordinate `to`.
    fn shear(&mut self, to: usize, from: usize, by: f32) {
        self.axis[to] -= by * self.axis[from];
        (0..3).for_each(|a| self.weights[to][a] -= by * self.weights[from][a]);
        (0..3).for_each(|a| self.weights[a][to] -= by * self.weights[a][from]);
    }

    fn scale(&mut self, axis: usize, by: f32) {
        self.axis[axis] *= by;
        (0..3).for_each(|a| self.weights[axis][a] *= by);
        (0..3).for_each(|a| self.weights[a][axis] *= by);
    }
}
