//! NumPy's .npz files: zip archives of .npy files.

use crate::ArrayHeader;
use crate::input::{Input, room_for};
use crate::npy::{self, MAX_HEADER_BYTES};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use zip::ZipArchive;

/// The names of an archive's arrays, none of which is plainly the one that is meant.
#[derive(Debug, thiserror::Error)]
#[error("is a .npz file of the arrays {0:?}")]
pub struct WhichArray(pub Vec<String>);

/// The array of that name, or else the only one with the most axes.
pub(crate) fn unpack(path: &Path, wanted: Option<&str>) -> Result<(ArrayHeader, Input)> {
    let mut archive = ZipArchive::new(File::open(path)?).context("is a damaged .npz file")?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let Some(name) = entry.name().strip_suffix(".npy").map(str::to_owned) else { continue };
        let mut header = Vec::new();
        entry.take(MAX_HEADER_BYTES as u64).read_to_end(&mut header)?;
        let axes = npy::npy_shape(&header).map_or(0, |(shape, _)| shape.len());
        arrays.push((name, index, axes));
    }
    let most = arrays.iter().map(|array| array.2).max();
    let mut fitting = arrays
        .iter()
        .filter(|(name, _, axes)| wanted.map_or(Some(*axes) == most, |wanted| wanted == name));
    let (Some((name, index, _)), None) = (fitting.next(), fitting.next()) else {
        bail!(WhichArray(arrays.into_iter().map(|array| array.0).collect()));
    };
    let entry = archive.by_index(*index)?;
    let size = entry.size();
    let mut bytes = room_for(size)?;
    // A byte more, since the checksum is compared only on reaching the end.
    entry.take(size + 1).read_to_end(&mut bytes).context("is a damaged .npz file")?;
    let description = npy::parse(&bytes, path).with_context(|| format!("array {name:?}"))?;
    Ok((description, Input::in_memory(bytes)))
}
