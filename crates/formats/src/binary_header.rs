//! What the binary header of a SEG-Y file states, which may be wrong.

use crate::input::Input;

use crate::{ByteOrder, SampleFormat, text};
use anyhow::{Result, bail};

pub(crate) const FILE_HEADER_BYTES: usize = 3600;
/// Extended text headers and trailers come in blocks of this size.
pub(crate) const BLOCK: u64 = text::TEXT_BYTES as u64;
const MAX_EXTRA_HEADERS: u64 = 1 << 16;
/// How far to look for the end of text headers or trailers whose number is not stated.
const MAX_UNCOUNTED_BLOCKS: u64 = 4096;

/// The text header and the binary header after it, so that byte positions are the standard's.
pub(crate) struct BinaryHeader {
    pub bytes: Vec<u8>,
    pub order: ByteOrder,
}

impl BinaryHeader {
    pub fn new(bytes: Vec<u8>, stated_format: Option<SampleFormat>) -> Result<Self> {
        let order = match (&bytes[3296..3300], &bytes[3224..3226]) {
            ([1, 2, 3, 4], _) => ByteOrder::Big,
            ([4, 3, 2, 1], _) => ByteOrder::Little,
            ([2, 1, 4, 3], _) => bail!("has its bytes swapped in pairs, which is not supported"),
            (_, [0, 1..=16]) => ByteOrder::Big,
            (_, [1..=16, 0]) => ByteOrder::Little,
            _ if stated_format.is_some() => ByteOrder::Big,
            _ => bail!(
                "is not SEG-Y, since bytes 3225-3226 hold no sample format in either byte order, nor \
                 whole traces of SU"
            ),
        };
        Ok(Self { bytes, order })
    }

    pub fn unsigned(&self, byte: usize, width: usize) -> u64 {
        self.order.unsigned(&self.bytes[byte - 1..][..width])
    }

    fn signed(&self, byte: usize, width: usize) -> i64 {
        self.order.signed(&self.bytes[byte - 1..][..width])
    }

    pub fn revision(&self) -> [u8; 2] {
        match [self.bytes[3500], self.bytes[3501]] {
            // Some little-endian writers swap these two single bytes as if they were one number.
            [minor, major] if self.order == ByteOrder::Little && major > minor => [major, minor],
            revision => revision,
        }
    }

    /// A field that revision 2 added; in older files those bytes may hold anything.
    fn extended(&self, byte: usize, width: usize) -> Option<u64> {
        Some(self.unsigned(byte, width)).filter(|&value| value > 0 && self.revision()[0] == 2)
    }

    pub fn interval_us(&self) -> f64 {
        let extended = self.extended(3273, 8).map(f64::from_bits);
        extended.filter(|us| (1e-6..1e9).contains(us)).unwrap_or(self.unsigned(3217, 2) as f64)
    }

    pub fn sample_counts(&self) -> Vec<u64> {
        self.extended(3269, 4).into_iter().chain([self.unsigned(3221, 2)]).collect()
    }

    /// Revision 2.0 gives this count 32 bits and 2.1 gives it 16; writers mix the two up.
    pub fn extra_headers(&self) -> Vec<u64> {
        let widths = if self.revision()[1] == 0 { [4, 2] } else { [2, 4] };
        let stated = widths.into_iter().filter_map(|width| self.extended(3507, width));
        stated.filter(|&count| count < MAX_EXTRA_HEADERS).chain([0]).collect()
    }

    pub fn traces(&self) -> Option<u64> {
        self.extended(3513, 8)
    }

    pub fn trailer_blocks(&self) -> Vec<u64> {
        match self.extended(3529, 4) {
            Some(_) if self.signed(3529, 4) < 0 => (0..MAX_UNCOUNTED_BLOCKS).collect(),
            stated => stated.into_iter().chain([0]).collect(),
        }
    }

    pub fn first_traces(&self, input: &Input) -> Result<Vec<u64>> {
        let after_blocks = |blocks: u64| FILE_HEADER_BYTES as u64 + blocks * BLOCK;
        let mut starts: Vec<u64> = self.extended(3521, 8).into_iter().collect();
        match self.signed(3505, 2) {
            -1 => {
                for blocks in 0..MAX_UNCOUNTED_BLOCKS {
                    if text::is_end_stanza(&input.bytes(after_blocks(blocks), 80)?) {
                        starts.push(after_blocks(blocks + 1));
                        break;
                    }
                }
            }
            blocks @ 1.. => starts.push(after_blocks(blocks as u64)),
            _ => {}
        }
        starts.retain(|start| (after_blocks(0)..input.length).contains(start));
        starts.push(after_blocks(0));
        Ok(starts)
    }
}
