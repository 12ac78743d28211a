//! Any bytes as a compressed array, and any edits to a sound one: an error, or decoded values.

#![no_main]

use echolith_codec::Stream;
use echolith_fuzz::edited;

const SOUND: [&[u8]; 5] = [
    include_bytes!("../../crates/codec/tests/stored/v1-fast-cube.bin"),
    include_bytes!("../../crates/codec/tests/stored/v1-fast-flat.bin"),
    include_bytes!("../../crates/codec/tests/stored/v1-small-cube.bin"),
    include_bytes!("../../crates/codec/tests/stored/v1-small-flat.bin"),
    include_bytes!("../../crates/codec/tests/stored/v1-lossless-flat.bin"),
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [mode, x, y, z, rest @ ..] = data else { return };
    let mut bytes = match usize::from(mode % 9) {
        sound @ 0..5 => edited(&SOUND[sound][..SOUND[sound].len() - 4], rest),
        // One block of any extents, behind a header and a table that fit it.
        setting @ 5..8 => {
            let (setting, is_cube) = (setting as u8 - 5, mode / 9 % 2 == 0);
            let shape =
                if is_cube { [x, y, z].map(|n| 8 + n % 9) } else { [1, 1 + y % 64, 1 + z % 64] };
            let shape = shape.map(|extent| u32::from(extent).to_le_bytes());
            let length = &(rest.len() as u32).to_le_bytes()[..if setting == 2 { 4 } else { 2 }];
            [b"ECHW\x01", &[setting][..], shape.as_flattened(), length, rest].concat()
        }
        _ => rest.to_vec(),
    };
    // A right checksum lets the damage reach the block decoders.
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    let Ok(stream) = Stream::parse(&bytes) else { return };
    let count = stream.shape().iter().product();
    if count <= 1 << 20 {
        let _ = stream.decode(&mut vec![0.0; count]);
    }
});
