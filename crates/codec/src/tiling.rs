//! How an array is cut into blocks.

use std::ops::Range;

/// Which coder a stream uses. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Lossless = 0,
    Fast = 1,
    Small = 2,
}

/// An axis shorter than this is merged into its neighbour, since blocks would be mostly empty.
const THINNEST_AXIS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub setting: Setting,
    /// The array as it is coded. A flat one has a single x.
    pub shape: [usize; 3],
    pub block_shape: [usize; 3],
    pub wavelet_levels: usize,
}

/// One block's place in the array.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub corner: [usize; 3],
    /// Less than the block shape at the array's far edges.
    pub extent: [usize; 3],
    array: [usize; 3],
}

impl Tiling {
    /// The product of `shape` must not overflow.
    pub fn new(shape: [usize; 3], setting: Setting) -> Self {
        let shape = match shape {
            [x, y, z] if x.min(y).min(z) >= THINNEST_AXIS => shape,
            [x, 1, 1] => [1, 1, x],
            [x, y, z] if x > 1 && z < THINNEST_AXIS => [1, x, y * z],
            [1, y, 1] => [1, 1, y],
            [x, y, z] => [1, x * y, z],
        };
        let (block_shape, wavelet_levels) = match (setting, shape[0] > 1) {
            (Setting::Small, true) => ([64, 64, 64], 3),
            (Setting::Small, false) => ([1, 256, 256], 4),
            (_, true) => ([16, 16, 16], 2),
            (_, false) => ([1, 64, 64], 3),
        };
        Self { setting, shape, block_shape, wavelet_levels }
    }

    pub fn is_flat(&self) -> bool {
        self.block_shape[0] == 1
    }

    pub fn counts(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.shape[axis].div_ceil(self.block_shape[axis]))
    }

    pub fn block_count(&self) -> usize {
        self.counts().iter().product()
    }

    /// Blocks are numbered in C order.
    pub fn block(&self, index: usize) -> Block {
        let [_, along_y, along_z] = self.counts();
        let place = [index / along_z / along_y, index / along_z % along_y, index % along_z];
        let corner = [0, 1, 2].map(|axis| place[axis] * self.block_shape[axis]);
        let extent =
            [0, 1, 2].map(|axis| self.block_shape[axis].min(self.shape[axis] - corner[axis]));
        Block { corner, extent, array: self.shape }
    }

    /// The size of an entry in the table of block lengths.
    pub fn length_bytes(&self) -> usize {
        if self.setting == Setting::Small { 4 } else { 2 }
    }
}

impl Block {
    pub fn samples(&self) -> usize {
        self.extent.iter().product()
    }

    /// Where the block's row (x, y) lies in the array.
    #[inline(always)]
    pub fn row(&self, x: usize, y: usize) -> Range<usize> {
        let trace = (self.corner[0] + x) * self.array[1] + self.corner[1] + y;
        let start = trace * self.array[2] + self.corner[2];
        start..start + self.extent[2]
    }

    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.extent[0]).flat_map(move |x| (0..self.extent[1]).map(move |y| self.row(x, y)))
    }

    /// The distance from one row to the next along y.
    #[inline(always)]
    pub fn pitch(&self) -> usize {
        self.array[2]
    }
}

/// The part of an array that a column of blocks covers: for each x, a run of whole rows.
pub type Planes<'a> = [&'a mut [f32]];
