//! The checkpoint file: the root's partial sum, with a fingerprint of what it was made from.
//!
//! Little-endian. After the 8 bytes `ECHOCKPT` and a 32-bit version come frames, each a 64-bit
//! length, that many bytes and their CRC-32. The first frame is a [`Header`] in postcard's
//! encoding; each of the others is a piece of the sum.

use crate::{Portable, TaskSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

const MAGIC: &[u8; 8] = b"ECHOCKPT";
const VERSION: u32 = 2;

/// A digest of each input and setting that the sum depends on, by name.
pub type Fingerprint = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
struct Header {
    fingerprint: Fingerprint,
    done: TaskSet,
    pieces: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it has format version {0}, and this program reads versions up to {VERSION}")]
    Version(u32),
    #[error("since it was written, these have changed: {}", .0.join(", "))]
    Changed(Vec<String>),
}

/// Replaces the checkpoint at `path`, or on any error leaves it as it was.
pub fn save<S: Portable>(
    path: &Path,
    fingerprint: &Fingerprint,
    done: &TaskSet,
    sum: &S,
    pieces: usize,
) -> io::Result<()> {
    // A fixed name, so that what a killed process leaves is overwritten rather than piled up.
    let temporary = path.with_extension("tmp");
    let write = || {
        let mut file = BufWriter::new(File::create(&temporary)?);
        file.write_all(MAGIC)?;
        file.write_all(&VERSION.to_le_bytes())?;
        let header = Header { fingerprint: fingerprint.clone(), done: done.clone(), pieces };
        write_frame(&mut file, &postcard::to_stdvec(&header).map_err(io::Error::other)?)?;
        for index in 0..pieces {
            let mut bytes = Vec::new();
            sum.piece(index, pieces).encode(None, &mut bytes).map_err(io::Error::other)?;
            write_frame(&mut file, &bytes)?;
        }
        file.into_inner()?.sync_all()?;
        fs::rename(&temporary, path)?;
        File::open(path.with_file_name("."))?.sync_all()
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Returns the tasks done and their sum, or `None` if there is no checkpoint.
pub fn load<S: Portable>(
    path: &Path,
    fingerprint: &Fingerprint,
) -> Result<Option<(TaskSet, S)>, Error> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => BufReader::new(file?),
    };
    if read_array(&mut file)? != *MAGIC {
        return Err(Error::Damaged("it does not begin as a checkpoint does".into()));
    }
    let version = u32::from_le_bytes(read_array(&mut file)?);
    let decode = match version {
        1 => S::decode_version_1,
        VERSION => S::decode,
        _ => return Err(Error::Version(version)),
    };
    let header: Header = postcard::from_bytes(&read_frame(&mut file)?)
        .map_err(|error| Error::Damaged(error.to_string()))?;
    if header.fingerprint != *fingerprint {
        let mut names = header.fingerprint.clone();
        names.extend(fingerprint.clone());
        let differs = |name: &String| header.fingerprint.get(name) != fingerprint.get(name);
        return Err(Error::Changed(names.into_keys().filter(differs).collect()));
    }
    let mut sum = S::default();
    for _ in 0..header.pieces {
        sum.add(decode(&read_frame(&mut file)?).map_err(Error::Damaged)?);
    }
    Ok(Some((header.done, sum)))
}

fn write_frame(file: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&(bytes.len() as u64).to_le_bytes())?;
    file.write_all(bytes)?;
    file.write_all(&crc32fast::hash(bytes).to_le_bytes())
}

fn read_frame(file: &mut impl Read) -> Result<Vec<u8>, Error> {
    let length = u64::from_le_bytes(read_array(file)?);
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    if u32::from_le_bytes(read_array(file)?) != crc32fast::hash(&bytes) {
        return Err(Error::Damaged("a checksum is wrong".into()));
    }
    Ok(bytes)
}

fn read_array<const N: usize>(file: &mut impl Read) -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    match file.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(Error::Damaged("it is cut short".into()))
        }
        result => Ok(result.map(|()| bytes)?),
    }
}
