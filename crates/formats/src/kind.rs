//! Tells what a file holds from its content, and names the formats that are not read.

use crate::input::Input;
use crate::rsf;
use anyhow::{Context, Result, bail};
use std::path::Path;

/// The bytes that are looked at. They reach past SEG-Y's text header, to bytes that are no text.
const OPENING_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Segy,
    Su,
    Rsf,
    Npy,
    Npz,
    Text,
}

impl FileKind {
    /// The kind that the extension names, in any letter case.
    pub fn from_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "sgy" | "segy" | "seg" => Some(Self::Segy),
            "su" => Some(Self::Su),
            "rsf" => Some(Self::Rsf),
            "npy" => Some(Self::Npy),
            _ => None,
        }
    }

    /// The kind of array that the file's first bytes announce. SEG-Y, SU and raw files have no
    /// such mark.
    pub fn of_array(path: &Path) -> Result<Option<Self>> {
        let opening = Input::open(path).and_then(|input| input.bytes(0, OPENING_BYTES));
        Ok(Self::from_content(&opening.with_context(|| path.display().to_string())?, path))
    }

    fn from_content(opening: &[u8], path: &Path) -> Option<Self> {
        let history = rsf::history(opening);
        let is_named_rsf = Self::from_name(path) == Some(Self::Rsf);
        match opening {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some(Self::Npy),
            [b'P', b'K', 3, 4, ..] if contains(opening, b".npy") => Some(Self::Npz),
            _ if !is_text(history) => None,
            _ if contains(history, b"n1=") || is_named_rsf => Some(Self::Rsf),
            _ if foreign(opening, path).is_some_and(|(_, is_sure)| is_sure) => None,
            _ => Some(Self::Text),
        }
    }
}

impl std::fmt::Display for FileKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Segy => "SEG-Y",
            Self::Su => "SU",
            Self::Rsf => "RSF",
            Self::Npy => ".npy",
            Self::Npz => ".npz",
            Self::Text => "text",
        })
    }
}

/// A file is of a kind that cannot be used. This says which, and how to convert it.
#[derive(Debug, thiserror::Error)]
#[error("is {0}")]
pub struct OtherKind(String);

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn is_text(bytes: &[u8]) -> bool {
    // Other encodings than Unicode's leave a few characters unknown, in titles and comments.
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let is_binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1a';
    let unknown = text.matches(char::REPLACEMENT_CHARACTER).count();
    text.contains(char::is_whitespace) && !text.contains(is_binary) && 8 * unknown < bytes.len()
}

/// Refuses a file that did not read as traces or raw values, if its content tells what it is. Short
/// marks occur in those by chance, so this is asked only afterwards.
pub(crate) fn refuse_other_kinds(input: &Input, path: &Path) -> Result<()> {
    let opening = input.bytes(0, OPENING_BYTES)?;
    let what = match (FileKind::from_content(&opening, path), foreign(&opening, path)) {
        (Some(FileKind::Rsf), _) => RSF.to_owned(),
        (Some(kind), _) => {
            format!("{kind}, and not SEG-Y or SU; write it with trace headers, as segyio can")
        }
        (None, Some((what, _))) => what.to_owned(),
        (None, None) => return Ok(()),
    };
    bail!(OtherKind(what))
}

const RSF: &str = "RSF (Madagascar or SEPlib), and not SEG-Y or SU; sfsegyheader and sfsegywrite \
                   convert it, given the stations' coordinates";
const MATLAB: &str = "a MATLAB file; save its array with numpy.save, after scipy.io.loadmat (or \
                      h5py, for version 7.3)";
const HDF5: &str = "HDF5 (or netCDF-4, or JLD2); save its array with numpy.save, after h5py.File, \
                    or its traces as SEG-Y with segyio";
const SEG_2: &str = "SEG-2; convert it to SEG-Y, as with ObsPy or Seismic Unix's seg2segy";
const SEG_D: &str = "SEG-D; convert it, as with Seismic Unix's segdread, and add the geometry";
const MINISEED: &str = "miniSEED; convert it to SEG-Y with ObsPy, and add the geometry";
const SAC: &str = "SAC; convert it to SEG-Y with ObsPy, and add the geometry";
const TIFF: &str = "a TIFF image; save its array with numpy.save, after tifffile.imread";
const PICTURE: &str = "a picture, which holds colours and no values";
const SURFER: &str = "a Surfer grid; export it as text, with a row of x, z and value for each node";
const WEB_PAGE: &str = "a web page, as a failed download leaves; download it again";

/// Each format's signature, the byte at which it starts, and what to say of it.
const SIGNATURES: &[(&[u8], usize, &str)] = &[
    (b"MATLAB ", 0, MATLAB),
    (b"\x89HDF\r\n\x1a\n", 0, HDF5),
    (b"\x89HDF\r\n\x1a\n", 512, HDF5),
    (b"\x1f\x8b\x08", 0, "compressed with gzip; unpack it with gunzip"),
    (b"BZh", 0, "compressed with bzip2; unpack it with bunzip2"),
    (b"\xfd7zXZ\0", 0, "compressed with xz; unpack it with unxz"),
    (b"\x28\xb5\x2f\xfd", 0, "compressed with Zstandard; unpack it with unzstd"),
    (b"7z\xbc\xaf\x27\x1c", 0, "a compressed 7z archive; unpack it"),
    (b"Rar!\x1a\x07", 0, "a compressed RAR archive; unpack it"),
    (b"ECHOLITH", 0, "compressed; `echolith decompress` restores it"),
    (b"ustar", 257, "a tar archive; unpack it"),
    (b"\x55\x3a", 0, SEG_2),
    (b"\x3a\x55", 0, SEG_2),
    (b"RECORD", 9, SEG_D),
    (b"MS\x03", 0, MINISEED),
    (b"VBS\0", 0, "a ZGY cube; export it as SEG-Y"),
    (b"HueDataStoreFile", 0, "a VDS cube; convert it with OpenVDS's SEGYExport"),
    (b"II*\0", 0, TIFF),
    (b"MM\0*", 0, TIFF),
    (b"\x89PNG", 0, PICTURE),
    (b"\xff\xd8\xff", 0, PICTURE),
    (b"DSAA", 0, SURFER),
    (b"DSBB", 0, SURFER),
    (b"DSRB", 0, SURFER),
    (b"# vtk DataFile", 0, "a VTK file; save its array with numpy.save, after pyvista.read"),
    (b"version https://git-lfs", 0, "a Git LFS pointer, and not the data; run git lfs pull"),
    (b"<!DOCTYPE html", 0, WEB_PAGE),
    (b"<!doctype html", 0, WEB_PAGE),
    (b"<html", 0, WEB_PAGE),
];

/// What the file is and how to convert it, and whether a mark says so, or only a likeness.
fn foreign(opening: &[u8], path: &Path) -> Option<(&'static str, bool)> {
    let from = |byte: usize| opening.get(byte..).unwrap_or_default();
    if let Some((.., what)) =
        SIGNATURES.iter().find(|(signature, byte, _)| from(*byte).starts_with(signature))
    {
        return Some((what, true));
    }
    let is_named = |end: &str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(end));
    let is_decimal = |byte: &u8| byte >> 4 < 10 && byte & 15 < 10;
    let what = match opening {
        [b'P', b'K', 3, 4, ..] if contains(opening, b"data.pkl") => {
            "a PyTorch file; save its tensor with numpy.save"
        }
        [b'P', b'K', 3, 4, ..]
            if contains(opening, b"xl/") || contains(opening, b"spreadsheet") =>
        {
            "a spreadsheet; save its sheet as CSV"
        }
        [b'P', b'K', 3, 4, ..] => "a zip archive; unpack it",
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => {
            "netCDF; save its array with numpy.save, after xarray.open_dataarray"
        }
        // The file number and format code, in binary-coded decimal.
        [a, b, 0x80, 0x15 | 0x22 | 0x24 | 0x36 | 0x38 | 0x42 | 0x44 | 0x48 | 0x58 | 0x80, ..]
            if [a, b].into_iter().all(is_decimal) || [*a, *b] == [0xff; 2] =>
        {
            SEG_D
        }
        [_, _, _, _, _, _, b'D' | b'R' | b'Q' | b'M', b' ' | 0, ..]
            if opening[..6].iter().all(u8::is_ascii_digit) =>
        {
            MINISEED
        }
        [0x80, 2, b'c' | b'}', ..] | [0x80, 4 | 5, 0x95, ..] => {
            "a Python pickle; save its array with numpy.save"
        }
        // SAC fills the fields that are not set with this number.
        _ if contains(opening.get(440..632).unwrap_or_default(), b"-12345") => SAC,
        // Version 4 has no mark.
        _ if is_named("mat") => MATLAB,
        _ if is_named("segd") || is_named("sgd") => SEG_D,
        _ => return None,
    };
    Some((what, false))
}
