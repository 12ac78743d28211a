//! Any edits to a compressed file, with its checksums mended: an error, or the stated length.

#![no_main]

use echolith_fuzz::edited;

const SOUND: &[u8] = include_bytes!("../../crates/archive/tests/stored/v1.ez");
const HEADER_BYTES: usize = 17;

/// Mends the checksum of the array stream that ends a slab, if it still starts as one.
fn mend_stream(record: &mut [u8]) -> Option<()> {
    let start = record.windows(4).position(|bytes| bytes == b"ECHW")?;
    let (stream, checksum) = record[start..].split_last_chunk_mut()?;
    *checksum = crc32fast::hash(stream).to_le_bytes();
    Some(())
}

fn mend_records(file: &mut [u8]) -> Option<()> {
    let (header, mut rest) = file.split_at_mut(HEADER_BYTES);
    let mut running = crc32fast::Hasher::new();
    running.update(header);
    loop {
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        let (record, checksum) = rest.split_off_mut(..length + 8)?.split_last_chunk_mut()?;
        mend_stream(record);
        running.update(record);
        *checksum = running.clone().finalize().to_le_bytes();
    }
}

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let mut file = edited(SOUND, edits);
    mend_records(&mut file);
    if let Ok(length) = echolith_archive::decompress(&file[..], std::io::sink(), |_| ()) {
        assert_eq!(length.to_le_bytes(), file[9..HEADER_BYTES]);
    }
});
