//! Times the step under each tuning, the codec, and a plain copy.

use super::backend::Cuda;
use super::boxes::{Boxes, DeviceProduct, DeviceSnapshot};
use super::codec::{Codec, HEADER_WORDS};
use super::kernels::step_program;
use super::layout::{Layout, QUAD};
use super::tuning::Tuning;
use crate::Error;
use crate::driver::Gpu;
use echolith_grid::Volume;
use echolith_wave::conformance::Setup;
use echolith_wave::{Options, Propagator, Size};
use std::path::Path;
use std::time::{Duration, Instant};

/// A smaller shot neither fills a GPU nor repays a trial. A larger side makes none more telling.
const FEWEST_CELLS_TUNED: usize = 8_000_000;
const LONGEST_SIDE_TRIED: usize = 320;
const STEPS_TRIED: usize = 96;

/// The mean time of `repeats`, after one more that is not timed.
fn repeated(
    gpu: &Gpu,
    repeats: u32,
    queue: impl Fn() -> Result<(), Error>,
) -> Result<Duration, Error> {
    queue()?;
    gpu.stream.finish()?;
    let start = Instant::now();
    (0..repeats).try_for_each(|_| queue())?;
    gpu.stream.finish().map(|()| start.elapsed() / repeats)
}

/// A volume through the snapshots' codec and back.
pub struct RoundTrip {
    /// The blocks in C order, as in a stream of the fast setting for the volume padded to whole blocks.
    pub blocks: Vec<Vec<u8>>,
    pub decoded: Vec<f32>,
    pub encoding: Duration,
    /// The time includes the imaging condition, which is the same kernel.
    pub decoding: Duration,
}

impl Cuda {
    /// Takes the quickest tuning for shots like `size`. The trial's result is kept in `folder`, for
    /// this kind of GPU and this kernel.
    pub fn tune(&mut self, size: &Size, folder: Option<&Path>) -> Result<(), Error> {
        let (shape, free_surface) =
            (size.grid.shape.map(|it| it.min(LONGEST_SIDE_TRIED)), size.layers.free_surface());
        if !size.grid.is_3d() || shape.iter().product::<usize>() < FEWEST_CELLS_TUNED {
            return Ok(());
        }
        let kernel = step_program(size.equation, true, free_surface, Tuning::default())?.checksum();
        let card = crc32fast::hash(
            format!("{} {}", self.gpu.name(), self.gpu.multiprocessors()).as_bytes(),
        );
        let file = folder.map(|folder| folder.join(format!("gpu-{card:08x}-{kernel:08x}.json")));
        let setup =
            Setup { layers: size.layers, ..Setup::new(size.equation, shape, free_surface, 1) };
        let time = |tuning| {
            let mut gpu = self.clone();
            gpu.tuning = tuning;
            Ok(Propagator::new(Box::new(gpu), Options::default())
                .time_steps(setup.medium()?, STEPS_TRIED)?)
        };
        self.tuning = Tuning::kept_or_tried(file.as_deref(), time)?;
        Ok(())
    }

    /// Bytes read and written in a second, by copies of `bytes` within the GPU.
    pub fn copy_bytes_per_s(&self, bytes: usize) -> Result<f64, Error> {
        let gpu = &self.gpu;
        let (from, to) = (gpu.zeros::<u8>(bytes)?, gpu.memory.take::<u8>(bytes)?);
        // SAFETY: both buffers have that many bytes.
        let time = repeated(gpu, 20, || unsafe { gpu.stream.copy(from.at(0), to.at(0), bytes) })?;
        Ok(2.0 * bytes as f64 / time.as_secs_f64())
    }

    /// The times are means of `repeats`.
    pub fn round_trip(&self, volume: &Volume, repeats: u32) -> Result<RoundTrip, Error> {
        let (gpu, grid) = (&self.gpu, &volume.grid);
        let (layout, codec) = (Layout::new(grid), Codec::new(gpu, grid.shape)?);
        let (boxes, whole, zeros) =
            (Boxes::new(gpu, layout)?, layout.whole(), || gpu.zeros(layout.floats()));
        let [staging, field, ones, image] = [zeros()?, zeros()?, zeros()?, zeros()?];
        boxes.upload(&volume.values, &whole, (&field, 0), &staging)?;
        boxes.upload(&vec![1.0; grid.cells()], &whole, (&ones, 0), &staging)?;
        let depths = [0, grid.shape[2].next_multiple_of(QUAD) as i32];
        let spans = gpu.copy_of(&vec![depths; layout.block_columns()])?;
        let snapshot = DeviceSnapshot::new(layout, &spans, &whole);
        let encoded = gpu.memory.take(codec.most_words())?;

        // SAFETY: the snapshot and the field have one layout.
        let encode = || unsafe { codec.encode(&gpu.stream, snapshot, field.at(0), &encoded) };
        let encoding = repeated(gpu, repeats, encode)?;
        let mut words = vec![0_u32; Codec::words_in(&gpu.stream, &encoded)?];
        gpu.stream.download(&encoded, &mut words)?;
        let block = |&[start, bytes]: &[u32; 2]| {
            bytemuck::cast_slice::<_, u8>(&words[start as usize..])[..bytes as usize].to_vec()
        };
        let blocks =
            words[HEADER_WORDS..].as_chunks().0[..codec.blocks(snapshot)].iter().map(block);

        let products = [DeviceProduct { sum: image.at(0), factor: ones.at(0) }, Default::default()];
        // SAFETY: as above, and the snapshot had no fault.
        let decode = || unsafe { codec.accumulate(&gpu.stream, snapshot, products, &encoded) };
        decode()?;
        let decoded = boxes.download(&image, &whole, &staging)?;
        let decoding = repeated(gpu, repeats, decode)?;
        Ok(RoundTrip { blocks: blocks.collect(), decoded, encoding, decoding })
    }
}
