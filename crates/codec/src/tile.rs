//! One block on its way between samples and quantised wavelet coefficients.
//!
//! Samples are held in the order x, y, z and coefficients in the order x, z, y, so that each
//! axis is transformed across rows, never within one. y and z are padded with zeros to whole rows,
//! and x to whole groups. All values are in units of the quantiser step.

use crate::lanes::{LANES, Lanes, Row, Rows};
use crate::tiling::{Block, Planes, Tiling};
use crate::wavelet::{Coefficient, bands, lift, unlift};

/// Samples below this many steps are taken as zero, since subnormal arithmetic is very slow.
const NEGLIGIBLE_STEPS: f32 = 1.0 / 4096.0;

/// The encoder's freedom in rounding coefficients; a decoder need not know of it.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// Magnitudes shrink by this many steps before they are rounded.
    pub bias: f32,
    /// A group is dropped unless it lowers the squared error by more than this.
    pub least_gain: f32,
}

/// Upper bounds on the difference between decoded and original samples, in steps.
pub struct Deviation {
    pub sum_squares: f64,
    pub largest: f32,
}

/// Where groups of sixteen coefficients lie: four neighbouring lanes in each of four rows.
#[derive(Default)]
pub struct Groups {
    /// The first row of each run of four groups.
    pub first_rows: Vec<usize>,
    /// The four rows of a group, counted from its first.
    pub row_offsets: [usize; 4],
    /// A bit for each group that holds more than zeros.
    pub live: Vec<u8>,
}

#[derive(Default)]
pub struct Tile {
    extent: [usize; 3],
    levels: usize,
    bands: [Vec<Coefficient>; 3],
    samples: Rows,
    line: Rows,
    /// The bits of an i32 each, once quantised.
    pub coefficients: Rows,
    pub groups: Groups,
}

/// Runs `$body` with `$line` as scratch for `$length` rows. For the fast setting's cubes the length
/// and levels are constants, so that the compiler keeps the whole line in registers.
macro_rules! with_line {
    ($tile:ident, $length:expr, |$line:ident, $levels:ident| $body:block) => {
        if $length == LANES && $tile.levels == 2 {
            let ($line, $levels) = (&mut [[0.0; LANES]; LANES][..], 2);
            $body
        } else {
            let ($line, $levels) = (&mut $tile.line.get()[..$length], $tile.levels);
            $body
        }
    };
}

impl Tile {
    /// Prepares for a block. A tile serves one tiling only.
    pub fn fit(&mut self, tiling: &Tiling, block: &Block) {
        if self.extent == block.extent {
            return;
        }
        self.levels = tiling.wavelet_levels;
        for axis in (0..3).filter(|&axis| self.extent[axis] != block.extent[axis]) {
            self.bands[axis] = bands(block.extent[axis], self.levels);
        }
        self.extent = block.extent;
        let (wide, plane) = (self.rows_across(1), self.plane_rows());
        let (planes, group_depth) = if tiling.is_flat() { (1, 4) } else { (2, 2) };
        let rows = block.extent[0].next_multiple_of(planes) * plane;
        self.samples.resize(rows);
        self.coefficients.resize(rows);
        self.line.resize(tiling.block_shape[2]);

        let groups = &mut self.groups;
        groups.row_offsets = [0, 1, 2, 3].map(|i| i / group_depth * plane + i % group_depth * wide);
        groups.first_rows.clear();
        for x in (0..rows).step_by(planes * plane) {
            for z in (0..plane).step_by(group_depth * wide) {
                groups.first_rows.extend(x + z..x + z + wide);
            }
        }
        groups.live.resize(groups.first_rows.len() / 2, 0);
    }

    /// The extents of the coefficients in their own order, x, z, y, and their strides on x and z.
    pub fn coefficient_layout(&self) -> ([usize; 3], [usize; 2]) {
        let [x, y, z] = self.extent;
        ([x, z, y], [self.plane_rows() * LANES, self.rows_across(1) * LANES])
    }

    #[inline(always)]
    fn rows_across(&self, axis: usize) -> usize {
        self.extent[axis].div_ceil(LANES)
    }

    #[inline(always)]
    fn plane_rows(&self) -> usize {
        self.rows_across(1) * self.rows_across(2) * LANES
    }

    #[inline(always)]
    pub fn load<L: Lanes>(&mut self, values: &[f32], block: &Block, step: f32) {
        let (deep, plane) = (self.rows_across(2), self.plane_rows());
        let (per_step, negligible) = (L::splat(1.0 / step), L::splat(NEGLIGIBLE_STEPS * step));
        for (x, rows) in self.samples.get().chunks_exact_mut(plane).take(self.extent[0]).enumerate()
        {
            let (rows, padding) = rows.split_at_mut(self.extent[1] * deep);
            for y in 0..self.extent[1] {
                let source = &values[block.row(x, y)];
                for z in 0..deep {
                    // The next block along z will need it.
                    L::prefetch(source.as_ptr().wrapping_add((deep + z + 1) * LANES - 1));
                    let value = L::load_start(&source[z * LANES..]);
                    rows[y * deep + z] =
                        value.keep_above(value.abs(), negligible).mul(per_step).row();
                }
            }
            padding.fill([0.0; LANES]);
        }
    }

    #[inline(always)]
    pub fn store<L: Lanes>(&mut self, planes: &mut Planes, block: &Block, step: f32) {
        let (deep, plane_rows) = (self.rows_across(2), self.plane_rows());
        for (plane, rows) in planes.iter_mut().zip(self.samples.get().chunks_exact(plane_rows)) {
            for y in 0..self.extent[1] {
                let target = &mut plane[block.row_in_plane(y)];
                for z in 0..deep {
                    L::prefetch(target.as_ptr().wrapping_add((deep + z + 1) * LANES - 1));
                    let value = L::load(&rows[y * deep + z]).mul(L::splat(step));
                    value.store_start(&mut target[z * LANES..]);
                }
            }
        }
    }

    /// Compares what `store` would write with the original values.
    #[inline(always)]
    pub fn deviation<L: Lanes>(&mut self, values: &[f32], block: &Block, step: f32) -> Deviation {
        let (deep, plane) = (self.rows_across(2), self.plane_rows());
        // Covers subnormals, whether or not this thread or the decoder's flushes them to zero.
        let (per_step, slack) = (L::splat(1.0 / step), L::splat(2.0 * NEGLIGIBLE_STEPS * step));
        let (mut largest, mut sums) = (L::splat(0.0), [0.0; 8]);
        for (x, rows) in self.samples.get().chunks_exact(plane).take(self.extent[0]).enumerate() {
            for y in 0..self.extent[1] {
                let source = &values[block.row(x, y)];
                for z in 0..deep {
                    let decoded = L::load(&rows[y * deep + z]).mul(L::splat(step));
                    let original = L::load_start(&source[z * LANES..]);
                    let error = decoded.sub(original).abs().add(slack).mul(per_step);
                    largest = error.max(largest);
                    error.add_squares(&mut sums);
                }
            }
        }
        Deviation {
            sum_squares: sums.iter().sum(),
            largest: largest.row().into_iter().fold(0.0, f32::max),
        }
    }

    /// From samples, which are lost, to coefficients.
    #[inline(always)]
    pub fn transform<L: Lanes>(&mut self) {
        self.transform_across_rows::<L, true>(0);
        self.transform_across_rows::<L, true>(1);
        let (wide, deep, plane) = (self.rows_across(1), self.rows_across(2), self.plane_rows());
        let [planes, _, length] = self.extent;
        let (samples, coefficients) = (self.samples.get(), self.coefficients.get());
        with_line!(self, length, |line, levels| {
            let bands = &self.bands[2][..line.len()];
            for x in 0..planes {
                let target = &mut coefficients[x * plane..][..plane];
                for y in 0..wide {
                    let source = &samples[x * plane + y * LANES * deep..][..LANES * deep];
                    for z in 0..line.len().div_ceil(LANES) {
                        let mut square = [L::splat(0.0); LANES];
                        for i in 0..LANES {
                            square[i] = L::load(&source[i * deep + z]);
                        }
                        L::transpose(&mut square);
                        for (i, lanes) in square.iter().enumerate() {
                            if let Some(row) = line.get_mut(z * LANES + i) {
                                *row = lanes.row();
                            }
                        }
                    }
                    lift::<L>(line, levels);
                    scatter::<L>(line, bands, &mut target[y..], wide);
                }
                target[length * wide..].fill([0.0; LANES]);
            }
        });
        coefficients[planes * plane..].fill([0.0; LANES]);
    }

    /// From quantised coefficients, which are kept, to samples.
    #[inline(always)]
    pub fn untransform<L: Lanes>(&mut self) {
        let (wide, deep, plane) = (self.rows_across(1), self.rows_across(2), self.plane_rows());
        let [planes, _, length] = self.extent;
        let (samples, coefficients) = (self.samples.get(), self.coefficients.get());
        with_line!(self, length, |line, levels| {
            let bands = &self.bands[2][..line.len()];
            for x in 0..planes {
                for y in 0..wide {
                    gather::<L, true>(line, bands, &coefficients[x * plane + y..], wide);
                    unlift::<L>(line, levels);
                    let target = &mut samples[x * plane + y * LANES * deep..][..LANES * deep];
                    for z in 0..line.len().div_ceil(LANES) {
                        let mut square = [L::splat(0.0); LANES];
                        for (i, lanes) in square.iter_mut().enumerate() {
                            if let Some(row) = line.get(z * LANES + i) {
                                *lanes = L::load(row);
                            }
                        }
                        L::transpose(&mut square);
                        for i in 0..LANES {
                            target[i * deep + z] = square[i].row();
                        }
                    }
                }
            }
        });
        self.transform_across_rows::<L, false>(1);
        self.transform_across_rows::<L, false>(0);
    }

    /// Transforms the samples along x or y, in place.
    #[inline(always)]
    fn transform_across_rows<L: Lanes, const FORWARD: bool>(&mut self, axis: usize) {
        let (deep, plane, length) = (self.rows_across(2), self.plane_rows(), self.extent[axis]);
        if length == 1 {
            return;
        }
        let (stride, planes, lines) = if axis == 0 {
            (plane, 1, self.extent[1] * deep)
        } else {
            (deep, self.extent[0], deep)
        };
        let samples = self.samples.get();
        with_line!(self, length, |line, levels| {
            let bands = &self.bands[axis][..line.len()];
            for x in 0..planes {
                for first in x * plane..x * plane + lines {
                    let rows = &mut samples[first..];
                    if FORWARD {
                        for i in 0..line.len() {
                            line[i] = L::load(&rows[i * stride]).row();
                        }
                        lift::<L>(line, levels);
                        scatter::<L>(line, bands, rows, stride);
                    } else {
                        gather::<L, false>(line, bands, rows, stride);
                        unlift::<L>(line, levels);
                        for i in 0..line.len() {
                            rows[i * stride] = L::load(&line[i]).row();
                        }
                    }
                }
            }
        });
    }

    /// Rounds the coefficients, marks the live groups, and tells whether there are any.
    #[inline(always)]
    pub fn quantise<L: Lanes>(&mut self, rounding: Rounding) -> bool {
        let (rows, groups) = (self.coefficients.get(), &mut self.groups);
        let (bias, negative_bias) = (L::splat(rounding.bias), L::splat(-rounding.bias));
        let least_gain = L::splat(rounding.least_gain);
        groups.live.fill(0);
        for (run, first) in groups.first_rows.iter().enumerate() {
            let (mut rounded, mut gain) = ([L::splat(0.0); 4], L::splat(0.0));
            for i in 0..4 {
                let exact = L::load(&rows[first + groups.row_offsets[i]]);
                rounded[i] = exact.sub(exact.max(negative_bias).min(bias)).round_to_integer_bits();
                let kept = rounded[i].integer_bits_to_float();
                gain = gain.add(kept.mul(exact.add(exact).sub(kept)));
            }
            let gain = gain.sums_of_four();
            for i in 0..4 {
                rows[first + groups.row_offsets[i]] = rounded[i].keep_above(gain, least_gain).row();
            }
            let lanes = gain.bits_above(least_gain);
            let live = lanes & 1 | lanes >> 3 & 2 | lanes >> 6 & 4 | lanes >> 9 & 8;
            groups.live[run / 2] |= (live as u8) << (run % 2 * 4);
        }
        groups.live.iter().any(|&bits| bits != 0)
    }
}

/// Scales a lifted line, and writes it in band order to every `stride`-th row.
#[inline(always)]
fn scatter<L: Lanes>(line: &[Row], bands: &[Coefficient], rows: &mut [Row], stride: usize) {
    for i in 0..line.len() {
        rows[bands[i].place * stride] =
            L::load(&line[i]).mul(L::splat(bands[i].forward_gain)).row();
    }
}

#[inline(always)]
fn gather<L: Lanes, const INTEGERS: bool>(
    line: &mut [Row],
    bands: &[Coefficient],
    rows: &[Row],
    stride: usize,
) {
    for i in 0..line.len() {
        let stored = L::load(&rows[bands[i].place * stride]);
        let value = if INTEGERS { stored.integer_bits_to_float() } else { stored };
        line[i] = value.mul(L::splat(bands[i].inverse_gain)).row();
    }
}
