//! The stream: a header, the length of each block, the blocks, and a checksum.

use crate::Error;
use crate::block::BlockCoder;
use crate::tiling::{Planes, Setting, Tiling};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

const MAGIC: [u8; 4] = *b"ECHW";
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 18;
const CHECKSUM_BYTES: usize = 4;

/// The number of samples. None if the header cannot hold the shape, or memory could not.
pub fn samples_in(shape: [usize; 3]) -> Option<usize> {
    shape.iter().try_fold(4usize, |bytes, &extent| {
        u32::try_from(extent).ok().and(bytes.checked_mul(extent.max(1)))
    })?;
    Some(shape.iter().product())
}

/// The most that any method makes of an array of this shape: a little more than its own size.
pub fn most_bytes(shape: [usize; 3]) -> usize {
    let table =
        [Setting::Fast, Setting::Small].map(|setting| table_bytes(&Tiling::new(shape, setting)));
    HEADER_BYTES + table[0].max(table[1]) + 4 * shape.iter().product::<usize>() + CHECKSUM_BYTES
}

fn table_bytes(tiling: &Tiling) -> usize {
    tiling.block_count() * tiling.length_bytes()
}

/// Appends the header, and room for the table of lengths.
pub fn begin(shape: [usize; 3], tiling: &Tiling, out: &mut Vec<u8>) {
    out.extend(MAGIC);
    out.extend([VERSION, tiling.setting as u8]);
    out.extend(shape.iter().flat_map(|&extent| (extent as u32).to_le_bytes()));
    out.resize(out.len() + table_bytes(tiling), 0);
}

/// Fills in the table of the stream that begins at `start`, and appends its checksum.
pub fn finish(
    start: usize,
    tiling: &Tiling,
    lengths: impl Iterator<Item = usize>,
    out: &mut Vec<u8>,
) {
    for (entry, length) in
        out[start + HEADER_BYTES..].chunks_mut(tiling.length_bytes()).zip(lengths)
    {
        entry.copy_from_slice(&length.to_le_bytes()[..entry.len()]);
    }
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
}

/// A compressed array whose checksum and table have been verified.
pub struct Stream<'a> {
    shape: [usize; 3],
    tiling: Tiling,
    blocks: &'a [u8],
    /// Where each block starts, and where the last ends.
    offsets: Vec<usize>,
}

impl<'a> Stream<'a> {
    /// `bytes` must be exactly one stream. Allocates in proportion to their number, never to the shape.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let cut_short = || Error::Damaged("it is cut short");
        let [version, setting] = *bytes
            .strip_prefix(&MAGIC)
            .ok_or(Error::Foreign)?
            .first_chunk()
            .ok_or_else(cut_short)?;
        if version != VERSION {
            return Err(Error::Version(version));
        }
        let (body, checksum) = bytes.split_last_chunk().ok_or_else(cut_short)?;
        let (header, rest) = body.split_first_chunk().ok_or_else(cut_short)?;
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return Err(Error::Damaged("its checksum is wrong"));
        }
        let setting = [Setting::Lossless, Setting::Fast, Setting::Small]
            .into_iter()
            .find(|&known| known as u8 == setting)
            .ok_or(Error::Damaged("its setting is unknown"))?;
        let shape = Self::stated_shape(header);
        samples_in(shape).ok_or(Error::Damaged("its shape is impossible"))?;
        let tiling = Tiling::new(shape, setting);
        let (table, blocks) = rest.split_at_checked(table_bytes(&tiling)).ok_or_else(cut_short)?;
        let mut offsets = vec![0usize];
        offsets.extend(table.chunks(tiling.length_bytes()).scan(0usize, |end, length| {
            *end = end.saturating_add(little_endian(length));
            Some(*end)
        }));
        if offsets.last() != Some(&blocks.len()) {
            return Err(Error::Damaged("its blocks do not add up to its length"));
        }
        Ok(Self { shape, tiling, blocks, offsets })
    }

    /// What the start of a stream says, unchecked.
    pub fn stated_shape(header: &[u8; HEADER_BYTES]) -> [usize; 3] {
        [6, 10, 14].map(|at| little_endian(&header[at..at + 4]))
    }

    /// The shape that was given to the encoder. Check it before allocating for a stream from outside.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// Overwrites all of `values`, which must be as long as the array.
    pub fn decode(&self, values: &mut [f32]) -> Result<(), Error> {
        if Some(values.len()) != samples_in(self.shape) {
            return Err(Error::Shape { values: values.len(), shape: self.shape });
        }
        self.decode_slabs(0, values)
    }

    /// The number of values in a slab: one layer of blocks, which is a contiguous part of the array.
    pub fn slab_len(&self) -> usize {
        let ([_, rows, length], block) = (self.tiling.shape, self.tiling.block_shape);
        (length * if self.tiling.is_flat() { block[1].min(rows) } else { block[0] * rows }).max(1)
    }

    /// Decodes only the values from `first_slab * slab_len()` on. They must end with a slab or the array.
    pub fn decode_slabs(&self, first_slab: usize, values: &mut [f32]) -> Result<(), Error> {
        let (tiling, slab_len) = (&self.tiling, self.slab_len());
        let end = first_slab.saturating_mul(slab_len).saturating_add(values.len());
        let total = self.shape.iter().product();
        if end > total || (end < total && end % slab_len != 0) {
            return Err(Error::Shape { values: values.len(), shape: self.shape });
        }
        let [_, along_y, along_z] = tiling.counts();
        let columns_a_slab = if tiling.is_flat() { 1 } else { along_y };
        let mut columns: Vec<Vec<&mut [f32]>> = Vec::new();
        for slab in values.chunks_mut(slab_len) {
            let first = columns.len();
            columns.resize_with(first + columns_a_slab, Vec::new);
            for plane in slab.chunks_mut(tiling.shape[1] * tiling.shape[2]) {
                let parts = plane.chunks_mut(tiling.block_shape[1] * tiling.shape[2]);
                columns[first..].iter_mut().zip(parts).for_each(|(column, part)| column.push(part));
            }
        }
        let decoded = columns.into_par_iter().enumerate().try_for_each(|(column, mut planes)| {
            let first = (first_slab * columns_a_slab + column) * along_z;
            self.decode_column(first..first + along_z, &mut planes)
        });
        decoded.ok_or(Error::Damaged("a block is malformed"))
    }

    /// Fills each run with the values from its index on, decoding only the blocks that hold them.
    /// A run must stay within one row of the array.
    pub fn decode_runs(&self, runs: &mut [(usize, &mut [f32])]) -> Result<(), Error> {
        let ([_, rows, pitch], sides) = (self.tiling.shape, self.tiling.block_shape);
        let ([_, along_y, along_z], total) = (self.tiling.counts(), self.shape.iter().product());
        let mut columns: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (start, run) in runs {
            if *start >= total || *start % pitch + run.len() > pitch {
                return Err(Error::Shape { values: *start + run.len(), shape: self.shape });
            }
            let [x, y, z] = [*start / pitch / rows, *start / pitch % rows, *start % pitch];
            let column = columns.entry(x / sides[0] * along_y + y / sides[1]).or_default();
            column.push(([x % sides[0], y % sides[1], z], &mut **run));
        }
        let columns: Vec<_> = columns.into_iter().collect();
        let decoded =
            columns.into_par_iter().try_for_each_init(Vec::new, |values, (column, runs)| {
                let first = column * along_z;
                let [planes, rows, _] = self.tiling.block(first).extent;
                let top = runs.iter().map(|(at, _)| at[2] / sides[2]).min()?;
                let end =
                    runs.iter().map(|(at, run)| (at[2] + run.len()).div_ceil(sides[2])).max()?;
                values.resize(planes * rows * pitch, 0.0);
                let mut planes: Vec<_> = values.chunks_mut(rows * pitch).collect();
                self.decode_column(first + top..first + end, &mut planes)?;
                for ([x, y, z], run) in runs {
                    run.copy_from_slice(&planes[x][y * pitch + z..][..run.len()]);
                }
                Some(())
            });
        decoded.ok_or(Error::Damaged("a block is malformed"))
    }

    fn decode_column(&self, blocks: Range<usize>, planes: &mut Planes) -> Option<()> {
        let bytes_of = |index: usize| &self.blocks[self.offsets[index]..self.offsets[index + 1]];
        // Clearing whole rows is quicker than clearing the short ones of each empty block.
        if blocks.clone().any(|index| bytes_of(index).is_empty()) {
            planes.iter_mut().for_each(|plane| plane.fill(0.0));
        }
        let mut coder = BlockCoder::new(&self.tiling);
        let mut live = blocks.filter(|&index| !bytes_of(index).is_empty());
        live.try_for_each(|index| coder.decode(bytes_of(index), index, planes))
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}
