//! The kernels that work on boxes of cells.

use super::layout::{Layout, QUAD, View};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Kernel, Program, Stream, THREADS};
use echolith_grid::Window;
use echolith_wave::backend::{count_of, shape_of};
use echolith_wave::{ActiveRegion, Shot};
use std::ops::Range;
use std::sync::Arc;

const MOST_BLENDED: usize = 16;

pub fn program() -> Program {
    const FILES: &[&str] = &[
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/snapshot.cuh"),
        include_str!("../../kernels/boxes.cu"),
    ];
    Program::new("boxes", FILES)
        .with("BLOCK", ActiveRegion::BLOCK)
        .with("MOST_BLENDED", MOST_BLENDED)
}

/// The box around the imaged cells that are active at one level. It holds whole quads.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DeviceSnapshot {
    cells: Layout,
    spans: Address,
    corner: [i32; 3],
    pub shape: [i32; 3],
}

impl DeviceSnapshot {
    pub fn new(layout: Layout, spans: &Buffer<[i32; 2]>, cells: &Window) -> Self {
        let corner = cells.each_ref().map(|range| range.start as i32);
        Self {
            cells: layout,
            spans: spans.at(0),
            corner,
            shape: shape_of(cells).map(|it| it as i32),
        }
    }

    fn blocks(&self) -> usize {
        let [planes, rows, depths] = self.shape.map(|cells| cells as usize);
        blocks_for([planes, rows, depths / QUAD])
    }
}

/// An [`echolith_wave::backend::Product`] of arrays in the wavefields' layout; zero is no array.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DeviceProduct {
    pub sum: Address,
    pub factor: Address,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct CopyBox {
    from: View,
    to: View,
    rows: i32,
    depths: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct BlendBoxes {
    boxes: CopyBox,
    shifts: [i64; MOST_BLENDED],
    weights: [f32; MOST_BLENDED],
    count: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Store(DeviceSnapshot, Address, View);

#[repr(C)]
#[derive(Clone, Copy)]
struct Accumulate(DeviceSnapshot, [DeviceProduct; 2], View);

#[repr(C)]
#[derive(Clone, Copy)]
struct CorrelatePairs {
    snapshot: DeviceSnapshot,
    from: View,
    /// The factor, the pairs and their sums.
    arrays: [Address; 3],
    /// The first depth that has sums, and how many do.
    depths: [i32; 2],
}

/// A shot's column pairs, and their sums.
pub struct DevicePairs {
    columns: Buffer<[[i32; 2]; 2]>,
    pub sums: Buffer<f32>,
    depths: Range<usize>,
}

impl DevicePairs {
    pub fn new(gpu: &Gpu, shot: &Shot) -> Result<Self, Error> {
        let pairs = shot.column_pairs().iter().map(|pair| pair.map(|it| it.map(|i| i as i32)));
        let (columns, [.., depths]) = (gpu.copy_of(&Vec::from_iter(pairs))?, shot.size().imaged());
        Ok(Self { columns, sums: gpu.zeros(shot.size().pair_floats())?, depths })
    }
}

/// The blocks that give a thread to each item of a box.
fn blocks_for([planes, rows, items_a_row]: [usize; 3]) -> usize {
    planes * (rows * items_a_row).div_ceil(THREADS)
}

/// The kernels, for arrays of one layout. The unsafe methods need views that hold their boxes, and
/// snapshots and addresses of that layout.
pub struct Boxes {
    stream: Arc<Stream>,
    layout: Layout,
    copy: Kernel,
    blend: Kernel,
    store: Kernel,
    accumulate: Kernel,
    correlate_pairs: Kernel,
}

impl Boxes {
    pub fn new(gpu: &Gpu, layout: Layout) -> Result<Self, Error> {
        let kernel = |name| gpu.kernel(&program(), name, 0);
        Ok(Self {
            stream: gpu.stream.clone(),
            layout,
            copy: kernel("copy_box")?,
            blend: kernel("blend_boxes")?,
            store: kernel("store")?,
            accumulate: kernel("accumulate")?,
            correlate_pairs: kernel("correlate_pairs")?,
        })
    }

    pub unsafe fn copy(&self, from: View, to: View, cells: &Window) -> Result<(), Error> {
        let arguments =
            CopyBox { from, to, rows: cells[1].len() as i32, depths: cells[2].len() as i32 };
        // SAFETY: the caller vouches for the views.
        unsafe { self.stream.run(self.copy.on(blocks_for(shape_of(cells)), arguments)) }
    }

    /// Sums boxes that lie some floats after `from`, each with a weight.
    pub unsafe fn blend(
        &self,
        from: View,
        terms: &[(usize, f32)],
        to: View,
        cells: &Window,
    ) -> Result<(), Error> {
        let boxes =
            CopyBox { from, to, rows: cells[1].len() as i32, depths: cells[2].len() as i32 };
        let (mut shifts, mut weights) = ([0; MOST_BLENDED], [0.0; MOST_BLENDED]);
        for (term, &(shift, weight)) in terms.iter().enumerate() {
            (shifts[term], weights[term]) = (shift as i64, weight);
        }
        let arguments = BlendBoxes { boxes, shifts, weights, count: terms.len() as i32 };
        // SAFETY: the caller vouches for the views, however they are shifted.
        unsafe { self.stream.run(self.blend.on(blocks_for(shape_of(cells)), arguments)) }
    }

    pub unsafe fn store(
        &self,
        snapshot: DeviceSnapshot,
        field: Address,
        to: View,
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for all three.
        unsafe { self.stream.run(self.store.on(snapshot.blocks(), Store(snapshot, field, to))) }
    }

    pub unsafe fn accumulate(
        &self,
        snapshot: DeviceSnapshot,
        products: [DeviceProduct; 2],
        from: View,
    ) -> Result<(), Error> {
        let arguments = Accumulate(snapshot, products, from);
        // SAFETY: the caller vouches for all three.
        unsafe { self.stream.run(self.accumulate.on(snapshot.blocks(), arguments)) }
    }

    pub unsafe fn correlate_pairs(
        &self,
        snapshot: DeviceSnapshot,
        from: View,
        factor: Address,
        DevicePairs { columns, sums, depths }: &DevicePairs,
    ) -> Result<(), Error> {
        let blocks = blocks_for([columns.count(), 1, depths.len()]);
        let arrays = [factor, columns.at(0), sums.at(0)];
        let depths = [depths.start as i32, depths.len() as i32];
        let arguments = CorrelatePairs { snapshot, from, arrays, depths };
        // SAFETY: the caller vouches for the first three, and each pair has a sum at each depth.
        unsafe { self.stream.run(self.correlate_pairs.on(blocks, arguments)) }
    }

    /// Puts `values` in some `cells` of the array at `index` in a buffer. Overwrites `staging`.
    pub fn upload(
        &self,
        values: &[f32],
        cells: &Window,
        (buffer, index): (&Buffer<f32>, usize),
        staging: &Buffer<f32>,
    ) -> Result<(), Error> {
        assert!(
            values.len() == count_of(cells) && buffer.count() >= (index + 1) * self.layout.floats()
        );
        self.stream.upload(values, staging)?;
        let to = self.layout.view(buffer.at(index * self.layout.floats()), cells);
        // SAFETY: the staging buffer took the values, and the other holds the whole grid.
        unsafe { self.copy(View::dense(staging.at(0), shape_of(cells)), to, cells) }
    }

    /// Waits for some `cells` of `array`. Overwrites `staging`.
    pub fn download(
        &self,
        array: &Buffer<f32>,
        cells: &Window,
        staging: &Buffer<f32>,
    ) -> Result<Vec<f32>, Error> {
        assert!(staging.count() >= count_of(cells) && array.count() == self.layout.floats());
        let (to, mut values) =
            (View::dense(staging.at(0), shape_of(cells)), vec![0.0; count_of(cells)]);
        // SAFETY: the cells lie in the grid, and fit in the staging buffer.
        unsafe { self.copy(self.layout.view(array.at(0), cells), to, cells)? };
        self.stream.download(staging, &mut values).map(|()| values)
    }
}
