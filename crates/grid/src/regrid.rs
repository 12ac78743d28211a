//! Moves a volume to another grid, one axis at a time.

use crate::{DepthMap, Grid, Volume, Window, windowed_sinc};
use rayon::prelude::*;
use std::ops::Range;

/// How values between samples are found. Beyond the ends, the end values go on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    /// For wavefields and images: the band-limited function's value at each new point.
    BandLimited,
    /// As `BandLimited`, but a coarser grid gets only what it can hold.
    Image,
    /// For properties of rock, which have sharp steps. A grid of about the same spacing or coarser
    /// gets all the detail that it can hold and no more, so steps reflect as they should; a much
    /// finer one is filled linearly, which does not ring.
    Material,
    /// Band-limited to what both grids can hold.
    AntiAliased,
    Linear,
    /// As `Linear`, but a coarser grid gets the mean around each sample, so sums are kept.
    Average,
}

impl Interpolation {
    /// `ratio` is the new step over the old.
    fn kernel(self, ratio: f64) -> Kernel {
        let stretch = ratio.max(1.0);
        match self {
            Self::BandLimited => Kernel::Sinc { radius: 6, stretch: 1.0 },
            // On a much coarser grid the band's peak may lie at the cut, so all of the flank is below it.
            Self::Image => {
                Kernel::Sinc { radius: 6, stretch: stretch * (ratio - 0.5).clamp(1.0, 1.2) }
            }
            Self::Material if ratio >= 0.8 => Kernel::Sinc { radius: 4, stretch },
            Self::AntiAliased => Kernel::Sinc { radius: 4, stretch },
            Self::Material | Self::Linear => Kernel::Triangle { radius: 1.0 },
            Self::Average => Kernel::Triangle { radius: stretch },
        }
    }
}

/// The old samples that make each new one on an axis: the first, and the weights from there on.
type Taps = Vec<(usize, Vec<f32>)>;

/// A linear map from one grid to another.
pub struct Regrid {
    from: Grid,
    /// The part of `from` that may be read.
    window: Window,
    to: Grid,
    taps: [Taps; 3],
}

impl Regrid {
    pub fn new(from: Grid, to: Grid, interpolation: Interpolation) -> Self {
        Self::within(from, &from.whole(), to, interpolation)
    }

    /// As [`Self::new`], but as if `from` ended at the edges of `window`.
    pub fn within(from: Grid, window: &Window, to: Grid, interpolation: Interpolation) -> Self {
        Self::with_kernels(
            from,
            window,
            to,
            |_, ratio| interpolation.kernel(ratio),
            |z_m| (z_m, 1.0),
        )
    }

    /// As [`Self::within`], to a grid whose depths are mapped.
    pub fn onto_mapped(
        from: Grid,
        window: &Window,
        (to, map): (Grid, &DepthMap),
        interpolation: Interpolation,
    ) -> Self {
        let place = |mapped_m| (map.true_m(mapped_m), map.stretch_at(mapped_m));
        Self::with_kernels(from, window, to, |_, ratio| interpolation.kernel(ratio), place)
    }

    /// As [`Self::new`], from a grid whose depths are mapped.
    pub fn from_mapped(
        (from, map): (Grid, &DepthMap),
        to: Grid,
        interpolation: Interpolation,
    ) -> Self {
        let place = |true_m| (map.mapped_m(true_m), map.stretch_at(map.mapped_m(true_m)).recip());
        Self::with_kernels(from, &from.whole(), to, |_, ratio| interpolation.kernel(ratio), place)
    }

    /// [`Volume::smooth`] as a map that can be transposed. Its cost grows with the radius.
    pub fn smoothing(grid: Grid, radius_m: f64) -> Self {
        let kernel = |axis: usize, _| Kernel::Triangle {
            radius: (radius_m / grid.spacing_m[axis]).max(1.0),
        };
        Self::with_kernels(grid, &grid.whole(), grid, kernel, |z_m| (z_m, 1.0))
    }

    /// `kernel` is given an axis, and the new step over the old. `place` turns a new depth into an
    /// old one, with the derivative of that.
    fn with_kernels(
        from: Grid,
        window: &Window,
        to: Grid,
        kernel: impl Fn(usize, f64) -> Kernel + Sync,
        place: impl Fn(f64) -> (f64, f64) + Sync,
    ) -> Self {
        let taps = [0, 1, 2].map(|axis| {
            let taps_of = |index| {
                let new_m = to.position_m(axis, index);
                let (old_m, stretch) = if axis == 2 { place(new_m) } else { (new_m, 1.0) };
                kernel(axis, stretch * to.spacing_m[axis] / from.spacing_m[axis])
                    .taps_at(from.index_at(axis, old_m), &window[axis])
            };
            (0..to.shape[axis]).into_par_iter().map(taps_of).collect()
        });
        Self { from, window: window.clone(), to, taps }
    }

    /// The adjoint, which leads from the new grid to the window of the old one.
    pub fn transposed(&self) -> Self {
        let taps = [0, 1, 2].map(|axis| {
            let olds = &self.window[axis];
            let mut taps: Taps = vec![(0, Vec::new()); olds.len()];
            for (new, (first, weights)) in self.taps[axis].iter().enumerate() {
                for ((start, run), &weight) in taps[first - olds.start..].iter_mut().zip(weights) {
                    if run.is_empty() {
                        *start = new;
                    }
                    run.resize(new - *start, 0.0);
                    run.push(weight);
                }
            }
            taps
        });
        let window = self.to.whole();
        Self { from: self.to, window, to: self.from.part(&self.window), taps }
    }

    /// Resamples `convert(value)`. Only the samples that the new grid needs are read.
    pub fn apply(&self, values: &[f32], convert: impl Fn(f32) -> f32 + Sync) -> Volume {
        let [in_x, in_y, in_z] = &self.taps;
        let used = |taps: &Taps| {
            let ends = taps.iter().map(|(first, weights)| first + weights.len());
            taps.iter().map(|(first, _)| *first).fold(usize::MAX, usize::min)
                ..ends.fold(0, usize::max)
        };
        let (ys, zs) = (used(in_y), used(in_z));
        let [_, rows, depths] = self.to.shape;

        // Each new plane in x, and then in y and z. The pass in z is the dearest, so it has the fewer rows.
        let (y_first, old_plane) = (rows < ys.len(), self.from.shape[1] * self.from.shape[2]);
        let (old_depths, between) =
            (zs.len(), if y_first { rows * zs.len() } else { ys.len() * depths });
        let scratch = || (vec![0.0; ys.len() * old_depths], vec![0.0; between]);
        let along_y = |from: &[f32], to: &mut [f32], depths: usize| {
            for (row, (first, weights)) in to.chunks_mut(depths).zip(in_y) {
                blend(row, &from[(first - ys.start) * depths..], depths, weights, |value| value);
            }
        };
        let along_z = |from: &[f32], to: &mut [f32]| {
            for (old, new) in from.chunks(old_depths).zip(to.chunks_mut(depths)) {
                for (value, (first, weights)) in new.iter_mut().zip(in_z) {
                    *value = weighted_sum(weights, &old[first - zs.start..]);
                }
            }
        };
        let mut volume = Volume::zeros(self.to);
        let planes = volume.values.par_chunks_mut(rows * depths).zip(in_x);
        planes.for_each_init(scratch, |(blended, between), (plane, (first, weights))| {
            for (row, y) in blended.chunks_mut(old_depths).zip(ys.clone()) {
                blend(
                    row,
                    &values[self.from.index([*first, y, zs.start])..],
                    old_plane,
                    weights,
                    &convert,
                );
            }
            if y_first {
                along_y(blended, between, old_depths);
                along_z(between, plane);
            } else {
                along_z(blended, between);
                along_y(between, plane, depths);
            }
        });
        volume
    }
}

/// Sets `sums` to the weighted sum of the converted slices that lie `stride` apart in `values`.
fn blend(
    sums: &mut [f32],
    values: &[f32],
    stride: usize,
    weights: &[f32],
    convert: impl Fn(f32) -> f32,
) {
    let (fours, rest) = weights.as_chunks::<4>();
    let slice = |tap: usize, length: usize| &values[tap * stride..][..length];
    sums.fill(0.0);
    // Four at a time, so that the sums are stored less often.
    for (group, &[p, q, r, s]) in fours.iter().enumerate() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|tap| slice(4 * group + tap, sums.len()));
        for (sum, ((&a, &b), (&c, &d))) in sums.iter_mut().zip(a.iter().zip(b).zip(c.iter().zip(d)))
        {
            *sum += (p * convert(a) + q * convert(b)) + (r * convert(c) + s * convert(d));
        }
    }
    for (tap, weight) in (4 * fours.len()..).zip(rest) {
        let values = slice(tap, sums.len());
        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * convert(value));
    }
}

/// In four lanes, which the compiler makes one vector.
fn weighted_sum(weights: &[f32], values: &[f32]) -> f32 {
    let ((fours, rest), (value_fours, others)) =
        (weights.as_chunks::<4>(), values[..weights.len()].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (weights, values) in fours.iter().zip(value_fours) {
        sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * values[lane]);
    }
    let rest: f32 = rest.iter().zip(others).map(|(weight, value)| weight * value).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

impl Volume {
    /// As [`Regrid::apply`], and frees the old values.
    pub fn regridded(self, regrid: &Regrid, convert: impl Fn(f32) -> f32 + Sync) -> Self {
        regrid.apply(&self.values, convert)
    }
}

/// Lengths are in old samples.
#[derive(Clone, Copy)]
enum Kernel {
    Sinc { radius: usize, stretch: f64 },
    Triangle { radius: f64 },
}

impl Kernel {
    fn taps_at(self, position: f64, samples: &Range<usize>) -> (usize, Vec<f32>) {
        let (reach, weight_at): (f64, &dyn Fn(f64) -> f64) = match self {
            Self::Sinc { radius, stretch } => (radius as f64 * stretch, &move |distance| {
                windowed_sinc(distance / stretch, radius)
            }),
            Self::Triangle { radius } => (radius, &move |distance| radius - distance.abs()),
        };
        // On an axis much shorter than the kernel, the ends' values have all the weight anyway.
        let reach = reach.min(8.0 * samples.len() as f64);
        let position = position.clamp(samples.start as f64 - reach, samples.end as f64 + reach);
        let neighbours = (position - reach).ceil() as i64..=(position + reach).floor() as i64;
        let inside =
            |index: i64| index.clamp(samples.start as i64, samples.end as i64 - 1) as usize;
        let first = inside(*neighbours.start());
        let mut weights = vec![0.0; inside(*neighbours.end()) - first + 1];
        neighbours
            .for_each(|index| weights[inside(index) - first] += weight_at(index as f64 - position));
        let total: f64 = weights.iter().sum();
        (first, weights.iter().map(|weight| (weight / total) as f32).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cells_of, dot, relative_error};

    const OLD: Grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [40, 36, 44] };

    fn inner(spacing_m: f64) -> Grid {
        Grid {
            origin_m: [103.0, 111.0, 107.0],
            spacing_m: [spacing_m; 3],
            shape: [(130.0 / spacing_m) as usize; 3],
        }
    }

    #[test]
    fn waves_of_four_samples_keep_their_values() {
        let wave = |[x, y, z]: [f64; 3]| (0.1 * x - 0.13 * y + 0.157 * z).sin() as f32;
        for new in [inner(4.3), inner(23.0)] {
            let moved = Regrid::new(OLD, new, Interpolation::BandLimited)
                .apply(&Volume::from_fn(OLD, wave).values, |v| v);
            assert!(relative_error(&moved.values, &Volume::from_fn(new, wave).values) < 2e-3);
        }
    }

    #[test]
    fn materials_keep_gradients_and_lose_what_would_alias() {
        let gradient = |[x, y, z]: [f64; 3]| (2000.0 + 0.3 * x - 0.2 * y + z) as f32;
        let layered = |point: [f64; 3]| gradient(point) + 100.0 * (0.25 * point[2]).sin() as f32;
        let moved = |new, model: &dyn Fn([f64; 3]) -> f32| {
            let moved = Regrid::new(OLD, new, Interpolation::Material)
                .apply(&Volume::from_fn(OLD, model).values, |v| v);
            relative_error(&moved.values, &Volume::from_fn(new, gradient).values)
        };
        assert!(moved(inner(3.0), &gradient) < 1e-6);
        assert!(moved(inner(9.0), &gradient) < 1e-4);
        assert!(moved(inner(23.0), &layered) < 1e-4);
    }

    #[test]
    fn the_transpose_is_the_adjoint() {
        let rough = |[x, y, z]: [f64; 3]| (1.0 + (x * y + 7.0 * z * x).sin()) as f32;
        let (old, window) = (Volume::from_fn(OLD, rough), [12..21, 0..36, 3..30]);
        let within: Vec<_> = cells_of(&window).map(|cell| old.values[OLD.index(cell)]).collect();
        for new in [inner(4.3), inner(37.0)] {
            for interpolation in [Interpolation::Material, Interpolation::Linear] {
                let regrid = Regrid::within(OLD, &window, new, interpolation);
                let other = Volume::from_fn(new, rough).values;
                let there = dot(&regrid.apply(&old.values, |v| v).values, &other);
                let back = dot(&within, &regrid.transposed().apply(&other, |v| v).values);
                assert!((there / back - 1.0).abs() < 1e-6, "{there} and {back}");
            }
        }
    }

    #[test]
    fn the_ends_go_on() {
        let beyond =
            Grid { origin_m: [-900.0, 0.0, 5000.0], spacing_m: [17.0; 3], shape: [3, 2, 4] };
        let old = Volume::from_fn(OLD, |[x, _, z]| (x + z) as f32);
        let moved =
            Regrid::new(OLD, beyond, Interpolation::Material).apply(&old.values, |v| 2.0 * v);
        assert!(moved.values.iter().all(|value| (value - 860.0).abs() < 1e-3));
    }
}
