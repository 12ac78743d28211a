//! One block on its way between samples and wavelet coefficients, in units of the quantiser step.
//!
//! Each plane of constant x is transformed along y, transposed, and transformed along z; then x
//! follows. So every axis is transformed across rows, never within one, and coefficients lie in the
//! order x, z, y. Both y and z are padded with zeros to whole rows, and x to whole groups.

use crate::groups::Groups;
use crate::lanes::{LANES, Lanes, Row, Rows};
use crate::tiling::{Block, Planes, Tiling};
use crate::wavelet::Line;

/// Samples below this many steps are taken as zero, since subnormal arithmetic is very slow.
const NEGLIGIBLE_STEPS: f32 = 1.0 / 4096.0;
const ZEROS: Row = [0.0; LANES];

#[derive(Clone, Copy, Default, PartialEq)]
struct Plane {
    y: usize,
    z: usize,
    levels: usize,
}

/// The fast setting's usual cases. As constants, they lose their index arithmetic, and a cube's
/// plane stays in registers.
const CUBE_PLANE: Plane = Plane { y: LANES, z: LANES, levels: 2 };
const FLAT_PLANE: Plane = Plane { y: 64, z: 64, levels: 3 };
const CUBE_LINE: Line = Line { length: LANES, stride: LANES, levels: 2 };

#[derive(Default)]
pub struct Tile {
    is_flat: bool,
    planes: usize,
    plane: Plane,
    /// Planes that are transformed along y and z only.
    halfway: Rows,
    scratch: Rows,
    pub coefficients: Rows,
    pub groups: Groups,
}

impl Tile {
    /// Prepares for a block.
    pub fn fit(&mut self, tiling: &Tiling, block: &Block) {
        let [planes, y, z] = block.extent;
        let plane = Plane { y, z, levels: tiling.wavelet_levels };
        let wanted = (tiling.is_flat(), planes, plane);
        if (self.is_flat, self.planes, self.plane) != wanted {
            (self.is_flat, self.planes, self.plane) = wanted;
            let rows = self.groups.arrange(self.is_flat, planes, plane.rows(), plane.wide());
            self.coefficients.resize(rows);
            self.halfway.resize(if planes > 1 { rows } else { 0 });
            self.scratch.resize(plane.scratch_rows().max(planes + plane.levels));
        }
    }

    /// The extents of the coefficients in their own order, x, z, y, and their strides in rows.
    pub fn coefficient_layout(&self) -> ([usize; 3], [usize; 2]) {
        let plane = self.plane;
        ([self.planes, plane.z, plane.y], [plane.rows(), plane.wide()])
    }

    #[inline(always)]
    fn along_x(&self) -> Line {
        Line { length: self.planes, stride: self.plane.rows(), levels: self.plane.levels }
    }

    #[inline(always)]
    pub fn transform<L: Lanes>(&mut self, source: InputBlock) {
        let (plane, along_x) = (self.plane, self.along_x());
        let (halfway, scratch) = (self.halfway.get(), self.scratch.get());
        let (coefficients, padding) =
            self.coefficients.get().split_at_mut(self.planes * plane.rows());
        padding.fill(ZEROS);
        let target = if self.planes > 1 { &mut *halfway } else { &mut *coefficients };
        for (x, rows) in target.chunks_exact_mut(plane.rows()).take(self.planes).enumerate() {
            if L::IS_WIDE && plane == CUBE_PLANE {
                CUBE_PLANE.forward::<L>(source, x, rows, &mut [ZEROS; CUBE_PLANE.scratch_rows()]);
            } else if L::IS_WIDE && plane == FLAT_PLANE {
                FLAT_PLANE.forward::<L>(source, x, rows, &mut scratch[..FLAT_PLANE.scratch_rows()]);
            } else {
                plane.forward::<L>(source, x, rows, scratch);
            }
        }
        if L::IS_WIDE && along_x == CUBE_LINE {
            let (halfway, coefficients) =
                (&halfway[..LANES * LANES], &mut coefficients[..LANES * LANES]);
            for i in 0..LANES {
                CUBE_LINE.forward::<L>(&halfway[i..], &mut coefficients[i..], &mut [ZEROS; LANES]);
            }
        } else if self.planes > 1 {
            for i in 0..plane.rows() {
                along_x.forward::<L>(&halfway[i..], &mut coefficients[i..], scratch);
            }
        }
    }

    /// Hands the samples to `sink`, and keeps the coefficients.
    #[inline(always)]
    pub fn untransform<L: Lanes>(&mut self, sink: &mut impl Sink<L>) {
        let (plane, along_x) = (self.plane, self.along_x());
        let (halfway, scratch) = (self.halfway.get(), self.scratch.get());
        let coefficients = self.coefficients.get();
        if L::IS_WIDE && along_x == CUBE_LINE {
            let (halfway, coefficients) =
                (&mut halfway[..LANES * LANES], &coefficients[..LANES * LANES]);
            for i in 0..LANES {
                CUBE_LINE.inverse::<L>(&coefficients[i..], &mut halfway[i..], &mut [ZEROS; LANES]);
            }
        } else if self.planes > 1 {
            for i in 0..plane.rows() {
                along_x.inverse::<L>(&coefficients[i..], &mut halfway[i..], scratch);
            }
        }
        let source = if self.planes > 1 { halfway } else { coefficients };
        for (x, rows) in source.chunks_exact(plane.rows()).take(self.planes).enumerate() {
            if L::IS_WIDE && plane == CUBE_PLANE {
                CUBE_PLANE.inverse(rows, x, sink, &mut [ZEROS; CUBE_PLANE.scratch_rows()]);
            } else if L::IS_WIDE && plane == FLAT_PLANE {
                FLAT_PLANE.inverse(rows, x, sink, &mut scratch[..FLAT_PLANE.scratch_rows()]);
            } else {
                plane.inverse(rows, x, sink, scratch);
            }
        }
    }
}

impl Plane {
    /// Rows across y.
    #[inline(always)]
    const fn wide(self) -> usize {
        self.y.div_ceil(LANES)
    }

    /// Rows across z.
    #[inline(always)]
    const fn deep(self) -> usize {
        self.z.div_ceil(LANES)
    }

    #[inline(always)]
    const fn rows(self) -> usize {
        self.wide() * self.deep() * LANES
    }

    const fn scratch_rows(self) -> usize {
        2 * self.rows() + self.y + self.z + self.levels
    }

    /// The lines along y before the transposition, and along z after it.
    #[inline(always)]
    fn lines(self) -> [Line; 2] {
        let Self { y, z, levels } = self;
        [
            Line { length: y, stride: self.deep(), levels },
            Line { length: z, stride: self.wide(), levels },
        ]
    }

    #[inline(always)]
    fn forward<L: Lanes>(
        self,
        source: InputBlock,
        x: usize,
        target: &mut [Row],
        scratch: &mut [Row],
    ) {
        let (wide, deep, [along_y, along_z]) = (self.wide(), self.deep(), self.lines());
        let (first, scratch) = scratch.split_at_mut(self.rows());
        let (second, scratch) = scratch.split_at_mut(self.rows());
        let target = &mut target[..self.rows()];
        let (per_step, negligible) =
            (L::splat(1.0 / source.step), L::splat(NEGLIGIBLE_STEPS * source.step));
        let (values, pitch) =
            (&source.values[source.block.row(x, 0).start..], source.block.pitch());
        for y in 0..self.y {
            let trace = &values[y * pitch..][..self.z];
            for z in 0..deep {
                // The next block along z will need it.
                L::prefetch(trace.as_ptr().wrapping_add((deep + z + 1) * LANES - 1));
                let value = L::load_start(&trace[z * LANES..]);
                first[y * deep + z] = value.keep_above(value.abs(), negligible).mul(per_step).row();
            }
        }
        for z in 0..deep {
            along_y.forward::<L>(&first[z..], &mut second[z..], scratch);
        }
        second[self.y * deep..].fill(ZEROS);
        transpose::<L>(second, [wide, deep], first);
        for y in 0..wide {
            along_z.forward::<L>(&first[y..], &mut target[y..], scratch);
        }
        target[self.z * wide..].fill(ZEROS);
    }

    #[inline(always)]
    fn inverse<L: Lanes>(
        self,
        source: &[Row],
        x: usize,
        sink: &mut impl Sink<L>,
        scratch: &mut [Row],
    ) {
        let (wide, deep, [along_y, along_z]) = (self.wide(), self.deep(), self.lines());
        let (first, scratch) = scratch.split_at_mut(self.rows());
        let (second, scratch) = scratch.split_at_mut(self.rows());
        let source = &source[..self.rows()];
        for y in 0..wide {
            along_z.inverse::<L>(&source[y..], &mut first[y..], scratch);
        }
        first[self.z * wide..].fill(ZEROS);
        transpose::<L>(first, [deep, wide], second);
        for z in 0..deep {
            along_y.inverse::<L>(&second[z..], &mut first[z..], scratch);
        }
        sink.take(x, [self.y, self.z], first);
    }
}

/// Transposes a matrix of `high` by `wide` squares.
#[inline(always)]
fn transpose<L: Lanes>(source: &[Row], [high, wide]: [usize; 2], target: &mut [Row]) {
    for down in 0..high {
        for across in 0..wide {
            let source = &source[down * LANES * wide + across..];
            let target = &mut target[across * LANES * high + down..];
            let mut square = [L::splat(0.0); LANES];
            for i in 0..LANES {
                square[i] = L::load(&source[i * wide]);
            }
            L::transpose(&mut square);
            for i in 0..LANES {
                target[i * high] = square[i].row();
            }
        }
    }
}

/// A block of the array that is being encoded.
#[derive(Clone, Copy)]
pub struct InputBlock<'a> {
    pub values: &'a [f32],
    pub block: &'a Block,
    pub step: f32,
}

/// Receives decoded planes, whose traces are padded to whole rows.
pub trait Sink<L> {
    fn take(&mut self, x: usize, extent: [usize; 2], rows: &[Row]);
}

/// A block of the array that is being decoded.
pub struct OutputBlock<'a, 'b> {
    pub planes: &'a mut Planes<'b>,
    pub block: &'a Block,
    pub step: f32,
}

impl<L: Lanes> Sink<L> for OutputBlock<'_, '_> {
    #[inline(always)]
    fn take(&mut self, x: usize, [traces, length]: [usize; 2], rows: &[Row]) {
        let (deep, pitch, step) = (length.div_ceil(LANES), self.block.pitch(), L::splat(self.step));
        let values = &mut self.planes[x][self.block.corner[2]..];
        for y in 0..traces {
            let trace = &mut values[y * pitch..][..length];
            for z in 0..deep {
                L::prefetch(trace.as_ptr().wrapping_add((deep + z + 1) * LANES - 1));
                L::load(&rows[y * deep + z]).mul(step).store_start(&mut trace[z * LANES..]);
            }
        }
    }
}

/// Upper bounds, in steps, on the difference between a source and what a [`OutputBlock`] would get.
pub struct ErrorMeter<'a> {
    pub source: InputBlock<'a>,
    pub sum_squares: f64,
    pub largest: f32,
}

impl<L: Lanes> Sink<L> for ErrorMeter<'_> {
    #[inline(always)]
    fn take(&mut self, x: usize, [traces, length]: [usize; 2], rows: &[Row]) {
        let InputBlock { values, block, step } = self.source;
        let (deep, pitch) = (length.div_ceil(LANES), block.pitch());
        let values = &values[block.row(x, 0).start..];
        // Covers subnormals, whether or not this thread or the decoder's flushes them to zero.
        let (per_step, slack) = (L::splat(1.0 / step), L::splat(2.0 * NEGLIGIBLE_STEPS * step));
        let (mut largest, mut squares) = (L::splat(0.0), L::splat(0.0));
        for y in 0..traces {
            let trace = &values[y * pitch..][..length];
            for z in 0..deep {
                let decoded = L::load(&rows[y * deep + z]).mul(L::splat(step));
                let error =
                    decoded.sub(L::load_start(&trace[z * LANES..])).abs().add(slack).mul(per_step);
                largest = error.max(largest);
                squares = error.mul_add(error, squares);
            }
        }
        let [a, _, _, _, b, _, _, _, c, _, _, _, d, ..] = squares.sums_of_four().row();
        // Each addition may have lost half a unit in the last place.
        let lost = (traces * deep + 4) as f64 * f64::from(f32::EPSILON);
        self.sum_squares += f64::from((a + b) + (c + d)) * (1.0 + lost);
        self.largest = self.largest.max(largest.greatest());
    }
}
