//! Quantities as people read them.

use bytesize::ByteSize;

pub fn bytes(count: f64) -> String {
    ByteSize(count as u64).display().si().to_string()
}

pub fn rate(bytes_per_s: f64) -> String {
    bytes(bytes_per_s) + "/s"
}

/// With about three digits.
pub fn duration(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0 s".into();
    }
    let units = [(7200.0, 3600.0, "h"), (300.0, 60.0, "min"), (1.0, 1.0, "s"), (1e-3, 1e-3, "ms")];
    let fitting = units.into_iter().find(|&(from_s, ..)| seconds >= from_s);
    let (_, unit_s, unit) = fitting.unwrap_or((0.0, 1e-6, "µs"));
    let value = seconds / unit_s;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Indented rows, with each column as wide as it needs.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:<width$}"));
        String::from_iter(cells).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Of so many 32-bit floats.
pub fn float_bytes(count: usize) -> u64 {
    (count * size_of::<f32>()) as u64
}
