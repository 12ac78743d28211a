//! Times the steps, the codec and a plain copy. Each is run once before the clock starts.

use super::Cuda;
use super::boxes::Boxes;
use super::codec::{Codec, HEADER_WORDS};
use super::field::{Earth, Field};
use super::frames::{Frames, Sums};
use super::layout::Layout;
use super::lives::Lives;
use super::shot::{STEPS_A_RUN, runs};
use crate::Error;
use crate::driver::Gpu;
use echolith_grid::Volume;
use echolith_wave::conformance::Noise;
use echolith_wave::{Medium, Reach};
use std::time::{Duration, Instant};

fn timed(gpu: &Gpu, queue: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
    gpu.stream.finish()?;
    let start = Instant::now();
    queue()?;
    gpu.stream.finish()?;
    Ok(start.elapsed())
}

/// The mean time of `repeats`.
fn repeated(
    gpu: &Gpu,
    repeats: u32,
    queue: impl Fn() -> Result<(), Error>,
) -> Result<Duration, Error> {
    queue()?;
    Ok(timed(gpu, || (0..repeats).try_for_each(|_| queue()))? / repeats)
}

pub fn time_steps(gpu: &Gpu, medium: &Medium, steps: usize) -> Result<Duration, Error> {
    let (earth, grid) = (Earth::new(gpu, medium)?, &medium.grid);
    let mut field = Field::new(&earth, &Lives::new(grid, &Reach::everywhere(grid)), 0)?;
    field.start(None, None, 0, 1)?;
    let (mut noise, staging) = (Noise::new(1), gpu.memory.take(earth.layout.floats())?);
    for level in [field.newest(), field.previous()] {
        let values: Vec<_> = (0..grid.cells()).map(|_| noise.between(-1.0, 1.0) as f32).collect();
        earth.boxes.upload(gpu, &earth.layout, &values, [&staging, level])?;
    }
    // Records the graphs, which a shot does once in thousands of steps.
    runs(STEPS_A_RUN + steps % STEPS_A_RUN).try_for_each(|steps| field.advance(steps))?;
    if steps % 2 == 1 {
        field.advance(1)?;
    }
    timed(gpu, || runs(steps).try_for_each(|steps| field.advance(steps)))
}

/// A volume through the snapshots' codec and back.
pub struct RoundTrip {
    /// In C order, as in a stream of the fast setting for the volume padded to whole blocks.
    pub blocks: Vec<Vec<u8>>,
    pub decoded: Vec<f32>,
    pub encoding: Duration,
    /// Includes the imaging condition, which is the same kernel.
    pub decoding: Duration,
}

impl Cuda {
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
        let (layout, boxes) = (Layout::new(grid), Boxes::new(gpu)?);
        let zeros = || gpu.zeros(layout.floats());
        let [staging, field, ones, image] = [zeros()?, zeros()?, zeros()?, zeros()?];
        boxes.upload(gpu, &layout, &volume.values, [&staging, &field])?;
        boxes.upload(gpu, &layout, &vec![1.0; grid.cells()], [&staging, &ones])?;
        let lives = Lives::new(grid, &Reach::everywhere(grid));
        let frames = Frames::new(gpu, layout, &lives, &layout.whole(), [1, 1])?;
        let (frame, codec) = (&frames.all[0], Codec::new(gpu, grid.is_3d(), &frames.all)?);
        let snapshot = gpu.memory.take(codec.most_words())?;

        // SAFETY: the codec was made for the frame, and the frame for the field.
        let encode = || unsafe { codec.encode(&gpu.stream, frame, &field, &snapshot) };
        let encoding = repeated(gpu, repeats, encode)?;
        let mut words = vec![0; Codec::words_in(&gpu.stream, &snapshot)?];
        gpu.stream.download(&snapshot, &mut words)?;
        let block = |&[start, bytes]: &[u32; 2]| {
            bytemuck::cast_slice::<_, u8>(&words[start as usize..])[..bytes as usize].to_vec()
        };
        let blocks = words[HEADER_WORDS..].as_chunks().0[..codec.blocks(frame)].iter().map(block);

        let sums = Sums { field: ones.at(0), image: image.at(0), illumination: 0 };
        // SAFETY: as above, and the snapshot had no fault.
        let decode = || unsafe { codec.correlate(&gpu.stream, frame, sums, snapshot.at(0)) };
        decode()?;
        let decoded = boxes.download(gpu, &layout, &layout.whole(), [&staging, &image])?;
        let decoding = repeated(gpu, repeats, decode)?;
        Ok(RoundTrip { blocks: blocks.collect(), decoded, encoding, decoding })
    }
}
