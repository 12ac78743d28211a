//! The fast codec's kernels. kernels/codec.cu lays out a compressed snapshot.

use super::frames::{Frame, Sums};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Kernel, Program, Stream};
use echolith_wave::{Reach, Storage};

const BLOCK_CELLS: usize = 4096;
pub const HEADER_WORDS: usize = 4;

/// The quantiser aims this much higher, since the transform is not quite orthonormal.
const MARGIN_DB: f64 = 1.0;

/// The step follows from the snapshot's energy, which holds the mean width of a coefficient under
/// 21 bits at this ratio. The kernel refuses to overrun that in any case.
const _: () = assert!(Storage::SNAPSHOT_SNR_DB <= 86.0);
const MOST_WORDS_A_BLOCK: usize = BLOCK_CELLS * 11 / 16;

pub fn program(solid: bool) -> Program {
    const FILES: &[&str] = &[
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/frame.cuh"),
        include_str!("../../kernels/wavelet.cuh"),
        include_str!("../../kernels/codec.cu"),
    ];
    Program::new("codec", FILES).with("SOLID", solid).with("REACH_BLOCK", Reach::BLOCK)
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Encode {
    frame: Frame,
    field: Address,
    energies: Address,
    snapshot: Address,
    error_share: f64,
    blocks: u32,
    most_words: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Decode(Frame, Sums, Address);

pub struct Codec {
    side: usize,
    measure: Kernel,
    choose_step: Kernel,
    encode: Kernel,
    decode: Kernel,
    energies: Buffer<f64>,
}

fn blocks_in(frame: &Frame, side: usize) -> usize {
    frame.shape().map(|cells| cells.div_ceil(side)).iter().product()
}

impl Codec {
    /// For any of `frames`.
    pub fn new(gpu: &Gpu, solid: bool, frames: &[Frame]) -> Result<Self, Error> {
        let side = if solid { 16 } else { 64 };
        let most_blocks = frames.iter().map(|frame| blocks_in(frame, side)).max().unwrap_or(0);
        let kernel = |name| gpu.kernel(&program(solid), name, 0);
        Ok(Self {
            side,
            measure: kernel("measure")?,
            choose_step: kernel("choose_step")?,
            encode: kernel("encode")?,
            decode: kernel("decode")?,
            energies: gpu.memory.take(most_blocks)?,
        })
    }

    pub fn blocks(&self, frame: &Frame) -> usize {
        blocks_in(frame, self.side)
    }

    /// Room for any snapshot.
    pub fn most_words(&self) -> usize {
        (HEADER_WORDS + self.energies.count() * MOST_WORDS_A_BLOCK).min(i32::MAX as usize)
    }

    /// # Safety
    /// `frame` is one of this codec's, is not empty, and has the layout of `field`.
    pub unsafe fn encode(
        &self,
        stream: &Stream,
        frame: &Frame,
        field: &Buffer<f32>,
        snapshot: &Buffer<u32>,
    ) -> Result<(), Error> {
        assert_eq!(snapshot.count(), self.most_words());
        let blocks = self.blocks(frame);
        let arguments = Encode {
            frame: *frame,
            field: field.at(0),
            energies: self.energies.at(0),
            snapshot: snapshot.at(0),
            error_share: 10_f64.powf(-(Storage::SNAPSHOT_SNR_DB + MARGIN_DB) / 10.0),
            blocks: blocks as u32,
            most_words: snapshot.count() as u32,
        };
        // SAFETY: the caller vouches for the frame, and there is room for each of its blocks.
        unsafe {
            stream.run(self.measure.on(blocks, arguments))?;
            stream.run(self.choose_step.on(1, arguments))?;
            stream.run(self.encode.on(blocks, arguments))
        }
    }

    /// Waits for `stream`, and tells how many words an encoded snapshot has.
    pub fn words_in(stream: &Stream, snapshot: &Buffer<u32>) -> Result<usize, Error> {
        let mut header = [0; 2];
        stream.download(snapshot, &mut header)?;
        let fault = match header {
            [words, 0] => return Ok(words as usize),
            [_, fault] if fault & 1 == 1 => "the source wavefield holds values that are not finite",
            _ => "a compressed snapshot is too large for the GPU; use boundary storage",
        };
        Err(echolith_wave::Error::Device(fault.into()).into())
    }

    /// Adds the snapshot's product with the receivers' field, and its square, to `sums`.
    ///
    /// # Safety
    /// `snapshot` was encoded from `frame` without fault, and `sums` have its layout.
    pub unsafe fn correlate(
        &self,
        stream: &Stream,
        frame: &Frame,
        sums: Sums,
        snapshot: Address,
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for all three.
        unsafe { stream.run(self.decode.on(self.blocks(frame), Decode(*frame, sums, snapshot))) }
    }
}
