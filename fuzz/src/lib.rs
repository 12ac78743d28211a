//! What the fuzz targets share.

use std::path::PathBuf;
use std::sync::LazyLock;
use tempfile::TempDir;

/// Saves `bytes` under `name`, in a folder that lasts as long as the process.
pub fn save(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Puts a blank text header first, so that mutations are spent on the bytes that matter.
pub fn save_segy(bytes: &[u8]) -> PathBuf {
    save("input.sgy", &[&[b' '; 3200], bytes].concat())
}

/// Traces of two samples at 4 ms whose headers are `bytes`, behind sound file headers.
pub fn save_trace_headers(bytes: &[u8]) -> PathBuf {
    let mut file = vec![0; 400];
    file[16..26].copy_from_slice(&[0x0f, 0xa0, 0, 0, 0, 2, 0, 0, 0, 5]);
    // Each field that places a trace gets a few of the bytes, so short inputs make many traces.
    let fields = [9..13, 29..31, 41..53, 69..91, 109..111, 181..197, 215..217];
    let mut bytes = bytes.iter().copied().peekable();
    while bytes.peek().is_some() {
        let mut header = [0; 240];
        fields.iter().cloned().flatten().zip(&mut bytes).for_each(|(at, b)| header[at - 1] = b);
        file.extend(header);
        file.extend([2000_f32.to_be_bytes(); 2].as_flattened());
    }
    save_segy(&file)
}

/// `sound` with a byte replaced for every three of `edits`: two give its place, and one its value.
pub fn edited(sound: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for &[low, high, value] in edits.as_chunks().0 {
        bytes[usize::from(u16::from_le_bytes([low, high])) % sound.len()] = value;
    }
    bytes
}
