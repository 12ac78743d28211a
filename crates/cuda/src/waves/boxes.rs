//! The kernels that work on boxes of cells.

use super::frames::{Frame, Sums};
use super::layout::{Layout, QUAD, cells_in, shape_of};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Kernel, Launch, Program, THREADS};
use echolith_grid::Window;
use echolith_wave::Reach;

const MOST_BLENDED: usize = 16;

pub fn program() -> Program {
    const FILES: &[&str] = &[
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/frame.cuh"),
        include_str!("../../kernels/boxes.cu"),
    ];
    Program::new("boxes", FILES)
        .with("REACH_BLOCK", Reach::BLOCK)
        .with("SPAN_STEP", Reach::SPAN_STEP)
        .with("MOST_BLENDED", MOST_BLENDED)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct View {
    pub corner: Address,
    pub plane: i64,
    pub row: i64,
}

impl View {
    /// A box with no gaps between its rows.
    pub fn dense(corner: Address, [_, rows, depths]: [usize; 3]) -> Self {
        Self { corner, plane: (rows * depths) as i64, row: depths as i64 }
    }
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
struct Take(Frame, Address, View);

#[repr(C)]
#[derive(Clone, Copy)]
struct Correlate(Frame, Sums, View);

/// The blocks that give a thread to each item of a box.
pub fn blocks_for([planes, rows, items_a_row]: [usize; 3]) -> usize {
    planes * (rows * items_a_row).div_ceil(THREADS)
}

fn blocks_for_quads(frame: &Frame) -> usize {
    let [planes, rows, depths] = frame.shape();
    blocks_for([planes, rows, depths / QUAD])
}

#[derive(Clone)]
pub struct Boxes {
    copy: Kernel,
    blend: Kernel,
    take: Kernel,
    correlate: Kernel,
}

impl Boxes {
    pub fn new(gpu: &Gpu) -> Result<Self, Error> {
        let kernel = |name| gpu.kernel(&program(), name, 0);
        Ok(Self {
            copy: kernel("copy_box")?,
            blend: kernel("blend_boxes")?,
            take: kernel("take")?,
            correlate: kernel("correlate")?,
        })
    }

    pub fn copy(&self, from: View, to: View, shape: [usize; 3]) -> Launch {
        let [_, rows, depths] = shape.map(|cells| cells as i32);
        self.copy.on(blocks_for(shape), CopyBox { from, to, rows, depths })
    }

    /// Sums boxes that lie some floats after `from`, each with a weight.
    pub fn blend(&self, from: View, terms: &[(usize, f32)], to: View, shape: [usize; 3]) -> Launch {
        let [_, rows, depths] = shape.map(|cells| cells as i32);
        let (mut shifts, mut weights) = ([0; MOST_BLENDED], [0.0; MOST_BLENDED]);
        for (term, &(shift, weight)) in terms.iter().enumerate() {
            (shifts[term], weights[term]) = (shift as i64, weight);
        }
        let (boxes, count) = (CopyBox { from, to, rows, depths }, terms.len() as i32);
        self.blend.on(blocks_for(shape), BlendBoxes { boxes, shifts, weights, count })
    }

    pub fn take(&self, frame: &Frame, field: &Buffer<f32>, snapshot: View) -> Launch {
        self.take.on(blocks_for_quads(frame), Take(*frame, field.at(0), snapshot))
    }

    pub fn correlate(&self, frame: &Frame, sums: Sums, snapshot: View) -> Launch {
        self.correlate.on(blocks_for_quads(frame), Correlate(*frame, sums, snapshot))
    }

    /// Lays out a value for each cell as `field`, whose padding it leaves. Overwrites `staging`.
    pub fn upload(
        &self,
        gpu: &Gpu,
        layout: &Layout,
        values: &[f32],
        [staging, field]: [&Buffer<f32>; 2],
    ) -> Result<(), Error> {
        assert!(values.len() == cells_in(&layout.whole()) && field.count() == layout.floats());
        gpu.stream.upload(values, staging)?;
        let (from, to) =
            (View::dense(staging.at(0), layout.shape()), layout.view(field, &layout.whole()));
        // SAFETY: both buffers hold the whole grid.
        unsafe { gpu.stream.run(self.copy(from, to, layout.shape())) }
    }

    /// Waits for the cells of `field` in `window`. Overwrites `staging`.
    pub fn download(
        &self,
        gpu: &Gpu,
        layout: &Layout,
        window: &Window,
        [staging, field]: [&Buffer<f32>; 2],
    ) -> Result<Vec<f32>, Error> {
        assert!(staging.count() >= cells_in(window) && field.count() == layout.floats());
        let (shape, mut values) = (shape_of(window), vec![0.0; cells_in(window)]);
        let to = View::dense(staging.at(0), shape);
        // SAFETY: the window lies in the grid, and fits in the staging buffer.
        unsafe { gpu.stream.run(self.copy(layout.view(field, window), to, shape))? };
        gpu.stream.download(staging, &mut values)?;
        Ok(values)
    }
}
