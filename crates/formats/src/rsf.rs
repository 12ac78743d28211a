//! The header of Madagascar's RSF files: a history of `key=value` words, of which the last wins.

use crate::input::Input;
use crate::{ArrayHeader, Axis, ByteOrder, SampleFormat};
use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const MAX_HEADER_BYTES: usize = 1 << 24;
/// Ends the header where the values follow in the same file.
const END_OF_HEADER: &[u8] = b"\x0c\x0c\x04";

pub(crate) fn describe(path: &Path) -> Result<ArrayHeader> {
    let bytes = Input::open(path)?.bytes(0, MAX_HEADER_BYTES)?;
    let end = Some(history(&bytes).len()).filter(|&end| end < bytes.len());
    let history = encoding_rs::UTF_8.decode(history(&bytes)).0;
    let keys = Keys::parse(&history);

    let mut axes = Vec::new();
    for axis in 1..=9 {
        let key = |name: &str| format!("{name}{axis}");
        axes.push(Axis {
            length: match keys.number(&key("n"))? {
                None if axis == 1 => bail!("is not an RSF header: it has no n1="),
                length => length.unwrap_or(1),
            },
            origin: keys.number(&key("o"))?,
            step: keys.number(&key("d"))?,
            unit: keys.text(&key("unit")).map(str::to_owned),
            label: keys.text(&key("label")).map(str::to_owned),
        });
    }
    while axes.len() > 1 && axes.last().is_some_and(|axis| axis.length == 1) {
        axes.pop();
    }
    axes.reverse();

    let data_format = keys.text("data_format").unwrap_or("native_float");
    let (order, format) = match data_format.split_once('_') {
        Some(("native", kind)) => (ByteOrder::Little, kind),
        Some(("xdr", kind)) => (ByteOrder::Big, kind),
        _ => (ByteOrder::Little, ""),
    };
    let format = match format {
        "float" => SampleFormat::F32,
        "double" => SampleFormat::F64,
        "int" => SampleFormat::I32,
        "short" => SampleFormat::I16,
        "uchar" => SampleFormat::U8,
        _ => bail!("has data_format={data_format:?}; convert it with sfdd form=native type=float"),
    };
    let (data_path, data_offset) = match (keys.text("in"), end) {
        (Some("stdin") | None, Some(end)) => (path.to_owned(), (end + END_OF_HEADER.len()) as u64),
        (Some(stated), _) => (find_data(path, Path::new(stated))?, 0),
        (None, None) => bail!("has no in= that names its data file"),
    };
    let unit = keys.text("unit").map(str::to_owned);
    Ok(ArrayHeader { axes, order, data_offset, unit, ..ArrayHeader::of(&data_path, format) })
}

/// The part of `bytes` that comes before any values.
pub(crate) fn history(bytes: &[u8]) -> &[u8] {
    let end = bytes.windows(END_OF_HEADER.len()).position(|window| window == END_OF_HEADER);
    &bytes[..end.unwrap_or(bytes.len())]
}

/// A header that was copied from another machine still names the data's old folder.
fn find_data(header: &Path, stated: &Path) -> Result<PathBuf> {
    let folder = header.parent().unwrap_or(Path::new(""));
    let beside = folder.join(stated.file_name().unwrap_or_default());
    [folder.join(stated), beside].into_iter().find(|path| path.is_file()).with_context(|| {
        format!("its data file, in={stated:?}, is neither there nor beside the header")
    })
}

struct Keys<'a>(HashMap<&'a str, &'a str>);

impl<'a> Keys<'a> {
    fn parse(history: &'a str) -> Self {
        let words = history.lines().flat_map(|line| {
            let mut is_quoted = false;
            line.split(move |character: char| {
                is_quoted ^= character == '"';
                character.is_whitespace() && !is_quoted
            })
        });
        let pairs = words.filter_map(|word| word.split_once('='));
        Self(pairs.map(|(key, value)| (key, value.trim_matches(['"', '\'']))).collect())
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied().filter(|value| !value.is_empty())
    }

    fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value.parse().ok().with_context(|| format!("{key}={value:?} is not a valid number"))
        };
        self.text(key).map(parse).transpose()
    }
}
