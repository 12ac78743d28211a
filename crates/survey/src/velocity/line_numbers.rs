//! Finds a cube's line numbers where they are not at the standard's bytes.

use anyhow::Result;
use echolith_formats::{Field, FieldType, HEADER_BYTES, TraceFile};

/// The headers that are read, which hold the first two lines of any cube.
const MOST_TRACES: u64 = 50_000;

/// The bytes of a number that steps from line to line, and of one that runs along each line anew.
pub fn find(file: &TraceFile) -> Result<Option<[usize; 2]>> {
    let coordinates = [73, 77, 81, 85, 181, 185];
    let bytes: Vec<_> =
        (1..HEADER_BYTES).step_by(4).filter(|it| !coordinates.contains(it)).collect();
    let mut numbers = vec![Vec::new(); bytes.len()];
    file.for_each_header(0..file.layout().traces.min(MOST_TRACES), |_, header| {
        for (numbers, &byte) in numbers.iter_mut().zip(&bytes) {
            numbers.push(header.get(Field { byte, kind: FieldType::I32 }) as i32);
        }
        Ok(())
    })?;
    let fields = || bytes.iter().zip(&numbers);
    Ok(fields().find_map(|(&slow, lines)| {
        let length = lines.iter().take_while(|&&line| line == lines[0]).count();
        let is_slow = (2..=lines.len() / 2).contains(&length)
            && lines.chunks(length).all(|line| line.iter().all(|&number| number == line[0]));
        let is_fast = |places: &[i32]| {
            is_slow
                && places[0] != places[1]
                && places[length..].iter().zip(places).all(|(a, b)| a == b)
        };
        fields().find(|(_, places)| is_fast(places)).map(|(&fast, _)| [slow, fast])
    }))
}
