//! The fast codec's kernels. kernels/codec.cu lays out a compressed snapshot.

use super::boxes::{DeviceProduct, DeviceSnapshot};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Kernel, Program, Stream};
use echolith_wave::{ActiveRegion, Storage};

const BLOCK_CELLS: usize = 4096;
pub const HEADER_WORDS: usize = 4;

/// The quantiser aims this much higher, since the transform is not quite orthonormal.
const MARGIN_DB: f64 = 1.0;

/// The step follows from the snapshot's energy, which holds the mean width of a coefficient under
/// 21 bits at this ratio. The kernel refuses to overrun that in any case.
const _: () = assert!(Storage::SNAPSHOT_SNR_DB <= 86.0);
const MOST_WORDS_A_BLOCK: usize = BLOCK_CELLS * 11 / 16;

pub fn program(is_3d: bool) -> Program {
    const FILES: &[&str] = &[
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/snapshot.cuh"),
        include_str!("../../kernels/wavelet.cuh"),
        include_str!("../../kernels/codec.cu"),
    ];
    Program::new("codec", FILES).with("IS_3D", is_3d).with("BLOCK", ActiveRegion::BLOCK)
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Encode {
    snapshot: DeviceSnapshot,
    field: Address,
    energies: Address,
    encoded: Address,
    error_share: f64,
    blocks: u32,
    most_words: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Decode(DeviceSnapshot, [DeviceProduct; 2], Address);

pub struct Codec {
    is_3d: bool,
    measure: Kernel,
    choose_step: Kernel,
    encode: Kernel,
    decode: Kernel,
    energies: Buffer<f64>,
}

fn blocks_in(shape: [usize; 3], is_3d: bool) -> usize {
    shape.map(|cells| cells.div_ceil(if is_3d { 16 } else { 64 })).iter().product()
}

fn most_words(blocks: usize) -> usize {
    (HEADER_WORDS + blocks * MOST_WORDS_A_BLOCK).min(i32::MAX as usize)
}

impl Codec {
    /// A codec for any snapshot of a grid of this `shape`.
    pub fn new(gpu: &Gpu, shape: [usize; 3]) -> Result<Self, Error> {
        let is_3d = shape[1] > 1;
        let kernel = |name| gpu.kernel(&program(is_3d), name, 0);
        Ok(Self {
            is_3d,
            measure: kernel("measure")?,
            choose_step: kernel("choose_step")?,
            encode: kernel("encode")?,
            decode: kernel("decode")?,
            energies: gpu.memory.take(blocks_in(shape, is_3d))?,
        })
    }

    /// What it takes, with room for two encoded snapshots.
    pub fn bytes(shape: [usize; 3]) -> usize {
        let blocks = blocks_in(shape, shape[1] > 1);
        2 * size_of::<u32>() * most_words(blocks) + size_of::<f64>() * blocks
    }

    pub fn blocks(&self, snapshot: DeviceSnapshot) -> usize {
        blocks_in(snapshot.shape.map(|cells| cells as usize), self.is_3d)
    }

    /// The room that any encoded snapshot fits in.
    pub fn most_words(&self) -> usize {
        most_words(self.energies.count())
    }

    /// # Safety
    /// `snapshot` is not empty, and has the layout of `field`.
    pub unsafe fn encode(
        &self,
        stream: &Stream,
        snapshot: DeviceSnapshot,
        field: Address,
        encoded: &Buffer<u32>,
    ) -> Result<(), Error> {
        let blocks = self.blocks(snapshot);
        assert!(blocks <= self.energies.count() && encoded.count() == self.most_words());
        let arguments = Encode {
            snapshot,
            field,
            energies: self.energies.at(0),
            encoded: encoded.at(0),
            error_share: 10_f64.powf(-(Storage::SNAPSHOT_SNR_DB + MARGIN_DB) / 10.0),
            blocks: blocks as u32,
            most_words: encoded.count() as u32,
        };
        // SAFETY: the caller vouches for the cells, and there is room for each of their blocks.
        unsafe {
            stream.run(self.measure.on(blocks, arguments))?;
            stream.run(self.choose_step.on(1, arguments))?;
            stream.run(self.encode.on(blocks, arguments))
        }
    }

    /// Waits for `stream`, and tells how many words an encoded snapshot has.
    pub fn words_in(stream: &Stream, snapshot: &Buffer<u32>) -> Result<usize, Error> {
        let mut header = [0_u32; 2];
        stream.download(snapshot, &mut header)?;
        let fault = match header {
            [words, 0] => return Ok(words as usize),
            [_, fault] if fault & 1 == 1 => "the source wavefield holds values that are not finite",
            _ => "a compressed snapshot is too large for the GPU; use boundary storage",
        };
        Err(echolith_wave::Error::Device(fault.into()).into())
    }

    /// Adds the snapshot's products to their sums.
    ///
    /// # Safety
    /// `encoded` was made from `snapshot` without fault, and the products have its layout.
    pub unsafe fn accumulate(
        &self,
        stream: &Stream,
        snapshot: DeviceSnapshot,
        products: [DeviceProduct; 2],
        encoded: &Buffer<u32>,
    ) -> Result<(), Error> {
        let arguments = Decode(snapshot, products, encoded.at(0));
        // SAFETY: the caller vouches for all three.
        unsafe { stream.run(self.decode.on(self.blocks(snapshot), arguments)) }
    }
}
