//! A stack as bytes, for messages and checkpoints: its [`PackedArray`]s, its scalars and its gathers,
//! in postcard's encoding.

use super::{Stack, Tiles};
use crate::{HostSum, Portable};
use echolith_codec::{Compression, ErrorBound, Stream};
use serde::{Deserialize, Serialize};
use std::error::Error;

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

#[derive(Serialize, Deserialize)]
struct PackedArray<B> {
    name: String,
    shape: [usize; 3],
    is_weight: bool,
    /// Each with its index.
    tiles: Vec<(usize, PackedTile<B>)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct PackedTile<B> {
    /// How many low bits its values have lost.
    dropped_bits: u32,
    /// The codec's.
    stream: B,
}

/// A slice that serde writes as bytes, which is the same encoding made many times faster.
struct Bytes(Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Portable for Stack {
    fn add_to_host(self, sum: &HostSum) -> std::io::Result<()> {
        self.add_into(sum)
    }

    fn piece_of_host(sum: &HostSum, index: usize, pieces: usize) -> std::io::Result<Self> {
        Self::piece_from(sum, index, pieces)
    }

    fn encode(&self, snr_db: Option<f64>, bytes: &mut Vec<u8>) -> Result<(), String> {
        let pack_array = |(name, array): (&String, &Tiles)| {
            let Tiles { shape, is_weight, .. } = *array;
            let tiles = array.iter().map(|(index, tile_shape, values)| {
                Ok((index, pack(values, tile_shape, snr_db, is_weight)?))
            });
            let tiles = tiles.collect::<Result<_, String>>()?;
            Ok(PackedArray { name: name.clone(), shape, is_weight, tiles })
        };
        let arrays = self.arrays.iter().map(pack_array).collect::<Result<Vec<_>, String>>()?;
        let written = postcard::to_io(&(arrays, &self.scalars, &self.gathers), bytes);
        written.map(drop).map_err(|error| error.to_string())
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let decode = || -> Result<_, Box<dyn Error>> {
            let (arrays, scalars, gathers) = postcard::from_bytes(bytes)?;
            Ok(Self { scalars, gathers, ..unpack(arrays)? })
        };
        decode().map_err(|error| error.to_string())
    }

    /// Version 1 had channels on one grid, and then scalars as little-endian f64. Each takes its
    /// position as its name.
    fn decode_version_1(bytes: &[u8]) -> Result<Self, String> {
        type Channels<'a> = ([usize; 3], usize, Vec<(usize, Vec<PackedTile<&'a [u8]>>)>);
        let decode = || -> Result<_, Box<dyn Error>> {
            let ((shape, _, tiles), rest): (Channels, _) = postcard::take_from_bytes(bytes)?;
            let array = |channel: usize| {
                let own =
                    tiles.iter().filter_map(|(index, all)| Some((*index, *all.get(channel)?)));
                let (name, is_weight) = (channel.to_string(), channel > 0);
                PackedArray { name, shape, is_weight, tiles: own.collect() }
            };
            let channels = tiles.first().map_or(0, |(_, all)| all.len());
            let scalars = rest.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
            let scalars = (0..).map(|position: u32| position.to_string()).zip(scalars).collect();
            Ok(Self { scalars, ..unpack((0..channels).map(array).collect())? })
        };
        decode().map_err(|error| error.to_string())
    }
}

fn pack(
    mut values: Vec<f32>,
    shape: [usize; 3],
    snr_db: Option<f64>,
    is_weight: bool,
) -> Result<PackedTile<Bytes>, String> {
    let (mut method, mut dropped_bits) = (Compression::Lossless, 0);
    match snr_db {
        Some(snr_db) if is_weight => {
            let kept = (snr_db / (20.0 * 2_f64.log10())).ceil() as u32;
            dropped_bits = MANTISSA_BITS.saturating_sub(kept);
            let round = |bits: u32| (bits + (1 << dropped_bits >> 1)) >> dropped_bits;
            values.iter_mut().for_each(|value| *value = f32::from_bits(round(value.to_bits())));
        }
        Some(snr_db) => method = Compression::Fast(ErrorBound::SnrDb(snr_db)),
        None => {}
    }
    let mut stream = Vec::new();
    echolith_codec::encode(&values, shape, method, &mut stream).map_err(|e| e.to_string())?;
    Ok(PackedTile { dropped_bits, stream: Bytes(stream) })
}

fn unpack(arrays: Vec<PackedArray<&[u8]>>) -> Result<Stack, Box<dyn Error>> {
    let mut stack = Stack::default();
    for PackedArray { name, shape, is_weight, tiles } in arrays {
        let mut array = Tiles::zeros(shape, is_weight);
        for (index, PackedTile { dropped_bits, stream }) in tiles {
            let cells = array.cells_of(index).ok_or("a tile does not fit its grid")?;
            let mut values = vec![0.0; cells];
            Stream::parse(stream)?.decode(&mut values)?;
            let restore = |value: f32| f32::from_bits(value.to_bits().wrapping_shl(dropped_bits));
            values.iter_mut().for_each(|value| *value = restore(*value));
            array.insert(index, values);
        }
        stack.arrays.insert(name, array);
    }
    Ok(stack)
}
