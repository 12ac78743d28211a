//! The file's framing: a header, then records that each carry a checksum of all before them.

use anyhow::{Context, Result, anyhow, ensure};
use crc32fast::Hasher;
use std::io::{self, Read, Seek, SeekFrom, Write};

const MAGIC: [u8; 8] = *b"ECHOLITH";
const VERSION: u8 = 1;
/// The most that a record restores: the longest trace that can be read, with all its headers.
pub const MOST_RESTORED_BYTES: u64 = 160 << 20;
const MOST_RECORD_BYTES: u64 = MOST_RESTORED_BYTES + (16 << 20);

pub struct RecordWriter<W> {
    out: W,
    checksum: Hasher,
    written: u64,
}

impl<W: Write> RecordWriter<W> {
    pub fn new(out: W, original_length: u64) -> io::Result<Self> {
        let mut writer = Self { out, checksum: Hasher::new(), written: 0 };
        writer.put(&[&MAGIC[..], &[VERSION], &original_length.to_le_bytes()].concat())?;
        Ok(writer)
    }

    pub fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.put(&(record.len() as u32).to_le_bytes())?;
        self.put(record)?;
        self.written += 4;
        self.out.write_all(&self.checksum.clone().finalize().to_le_bytes())
    }

    /// Returns the file's length.
    pub fn finish(mut self) -> io::Result<u64> {
        self.out.flush().map(|()| self.written)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.written += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

pub struct RecordReader<R> {
    input: R,
    checksum: Hasher,
    position: u64,
}

impl<R: Read> RecordReader<R> {
    /// Checks the file's header, and also returns the original's length.
    pub fn new(input: R) -> Result<(Self, u64)> {
        let mut reader = Self { input, checksum: Hasher::new(), position: 0 };
        ensure!(reader.up_to(8)? == MAGIC, "is not a file made by `echolith compress`");
        let rest = reader.exactly(9)?;
        let mut fields = FieldReader(&rest);
        let ([version], length) = (fields.take()?, u64::from_le_bytes(fields.take()?));
        ensure!(version == VERSION, "has format version {version}, which needs a newer echolith");
        ensure!(length > 0, "is damaged: its header gives no length");
        reader.checksum.update(&[&MAGIC[..], &rest].concat());
        Ok((reader, length))
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn read(&mut self) -> Result<Vec<u8>> {
        let start = self.position;
        let prefix = self.exactly(4)?;
        let length = FieldReader(&prefix).number()? as u64;
        ensure!(
            length <= MOST_RECORD_BYTES,
            "is damaged: the record at byte {start} claims {length} bytes"
        );
        let record = self.exactly(length)?;
        self.checksum.update(&prefix);
        self.checksum.update(&record);
        ensure!(
            self.exactly(4)? == self.checksum.clone().finalize().to_le_bytes(),
            "is damaged: the checksum of the record at byte {start} is wrong"
        );
        Ok(record)
    }

    pub fn finish(mut self) -> Result<()> {
        let end = self.position;
        ensure!(self.up_to(1)?.is_empty(), "is damaged: it should end at byte {end}, but goes on");
        Ok(())
    }

    /// Allocates only for the bytes that are really there.
    fn up_to(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.input).take(count).read_to_end(&mut bytes).context("cannot be read")?;
        self.position += bytes.len() as u64;
        Ok(bytes)
    }

    fn exactly(&mut self, count: u64) -> Result<Vec<u8>> {
        let bytes = self.up_to(count)?;
        ensure!(
            bytes.len() as u64 == count,
            "is cut short or damaged: it ends early, at byte {}",
            self.position
        );
        Ok(bytes)
    }
}

/// The start of a record, and the checksum of all before it.
#[derive(Clone, Copy)]
pub struct RecordStart {
    pub position: u64,
    checksum: u32,
}

impl RecordStart {
    /// Where the record's own bytes start.
    pub fn body(&self) -> u64 {
        self.position + 4
    }
}

impl<R: Read + Seek> RecordReader<R> {
    pub fn record_start(&self) -> RecordStart {
        RecordStart { position: self.position, checksum: self.checksum.clone().finalize() }
    }

    /// Passes over a record, and takes its checksum on trust.
    pub fn skip(&mut self) -> Result<()> {
        let length = FieldReader(&self.exactly(4)?).number()? as u64;
        self.position = self.input.seek(SeekFrom::Start(self.position + length))?;
        self.checksum = Hasher::new_with_initial(FieldReader(&self.exactly(4)?).number()? as u32);
        Ok(())
    }

    pub fn read_at(&mut self, record_start: RecordStart) -> Result<Vec<u8>> {
        self.position = self.input.seek(SeekFrom::Start(record_start.position))?;
        self.checksum = Hasher::new_with_initial(record_start.checksum);
        self.read()
    }
}

pub fn has_magic(mut input: impl Read) -> bool {
    // A SEG-Y text header may start with the same word, but not go on with a version.
    let mut start = [0; MAGIC.len() + 1];
    input.read_exact(&mut start).is_ok() && start.starts_with(&MAGIC) && start[MAGIC.len()] < b' '
}

/// Appends what [`FieldReader::inflated`] reads.
pub fn deflate(bytes: &[u8], out: &mut Vec<u8>) {
    let deflated = miniz_oxide::deflate::compress_to_vec(bytes, 3);
    out.extend((deflated.len() as u32).to_le_bytes());
    out.extend(deflated);
}

/// The unread part of a record.
pub struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    pub fn take<const COUNT: usize>(&mut self) -> Result<[u8; COUNT]> {
        let (field, rest) = self.0.split_first_chunk().context("it ends early")?;
        self.0 = rest;
        Ok(*field)
    }

    pub fn number(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.take()?) as usize)
    }

    pub fn deflated(&mut self) -> Result<&'a [u8]> {
        let length = self.number()?;
        self.0.split_off(..length).context("it ends early")
    }

    pub fn inflated(&mut self, most_bytes: usize) -> Result<Vec<u8>> {
        miniz_oxide::inflate::decompress_to_vec_with_limit(self.deflated()?, most_bytes)
            .map_err(|error| anyhow!("{error}"))
    }
}
