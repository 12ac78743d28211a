//! Numbers in a text file: a grid of values, or a row of coordinates and a value for each node.

use crate::input::Input;
use crate::{ArrayHeader, Axis, SampleFormat};
use anyhow::{Result, bail, ensure};
use std::path::Path;

/// Text is parsed in memory.
const MAX_BYTES: u64 = 2 << 30;

#[derive(Default)]
pub struct Table {
    /// Row by row.
    pub values: Vec<f64>,
    /// The number of values in the first row.
    pub columns: usize,
    /// The first line with another number of values, and that number.
    pub uneven: Option<(usize, usize)>,
    /// The names of the columns, from the last lines before the numbers.
    pub heading: Vec<String>,
    text_bytes: usize,
}

/// `count` is the number of values that the caller expects. If the file has as many, rows may be of
/// any length.
pub(crate) fn describe(path: &Path, count: Option<usize>) -> Result<(ArrayHeader, Input)> {
    let table = Table::read(path)?;
    let plain = |length: usize| Axis { length, ..Axis::default() };
    let (total, columns, text_bytes) = (table.values.len(), table.columns, table.text_bytes);
    let is_expected = count == Some(total);
    let (axes, values) = match table.uneven {
        Some(_) if is_expected => (vec![plain(total)], table.values),
        Some((line, found)) => {
            bail!(
                "is text whose line {line} has {found} numbers, and the lines before it {columns}"
            )
        }
        None if columns == 1 || columns == total => (vec![plain(total)], table.values),
        None => {
            let candidates = (0..columns).rev().filter(|_| !is_expected && columns <= 4);
            // Of two columns, either may rise evenly, so only the second can be the values.
            let nodes =
                candidates.take(if columns == 2 { 1 } else { 4 }).find_map(|it| table.nodes(it));
            nodes.unwrap_or((vec![plain(total / columns), plain(columns)], table.values))
        }
    };
    let bytes = values.into_iter().flat_map(f64::to_le_bytes).collect();
    // The text and its decoded form; and each number, with the sorted or split copies of it.
    let unpacking_bytes = 2 * text_bytes + 24 * total;
    let description =
        ArrayHeader { axes, unpacking_bytes, ..ArrayHeader::of(path, SampleFormat::F64) };
    Ok((description, Input::in_memory(bytes)))
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let input = Input::open(path)?;
        ensure!(
            input.length <= MAX_BYTES,
            "is text of {} bytes, and the limit is {MAX_BYTES}; save it with numpy.save",
            input.length
        );
        let table = Self::parse(&encoding_rs::UTF_8.decode(&input.bytes(0, usize::MAX)?).0)?;
        Ok(Self { text_bytes: input.length as usize, ..table })
    }

    /// Whether its last column has a value for each node of an even grid.
    pub fn is_gridded(&self) -> bool {
        self.columns > 2 && self.uneven.is_none() && self.nodes(self.columns - 1).is_some()
    }

    fn parse(text: &str) -> Result<Self> {
        let (mut table, mut ended_at) = (Self::default(), None);
        let lines = text.lines().flat_map(|line| line.split('\r')).zip(1_usize..);
        for (line, line_number) in lines {
            let (line, comment) = split_comment(line.trim_end_matches('\x1a'));
            let row = cells(line);
            if row.is_empty() {
                if table.values.is_empty() && !comment.trim().is_empty() {
                    table.take_heading(&cells(comment));
                }
                continue;
            }
            // Data frames and spreadsheets label their rows, under an empty corner.
            let has_row_labels = table.heading.first().is_some_and(String::is_empty);
            let labels = usize::from(has_row_labels && row.len() == table.heading.len());
            let before = table.values.len();
            table.values.extend(row[labels..].iter().map_while(|cell| number(cell)));
            let found = table.values.len() - before;
            if let Some(&odd) = row.get(labels + found) {
                table.values.truncate(before);
                if before == 0 && numbers_columns(&row) {
                    table.heading = vec![String::new(); row.len()];
                } else if !is_remark(&row) {
                    bail!(not_a_number(line_number, odd));
                } else if before == 0 {
                    table.take_heading(&row);
                } else {
                    ended_at.get_or_insert((line_number, odd));
                }
            } else if let Some((line_number, odd)) = ended_at {
                bail!(not_a_number(line_number, odd));
            } else if before == 0 {
                table.columns = found;
            } else if found != table.columns {
                table.uneven.get_or_insert((line_number, found));
            }
        }
        ensure!(!table.values.is_empty(), "is text with no rows of numbers");
        Ok(table)
    }

    /// A second line with as many cells, such as one of units, adds to the first.
    fn take_heading(&mut self, cells: &[&str]) {
        if cells.len() != self.heading.len() {
            self.heading = vec![String::new(); cells.len()];
        }
        for (name, cell) in self.heading.iter_mut().zip(cells) {
            *name = format!("{name} {cell}").trim().to_owned();
        }
    }

    /// The axes and values, if all but the column of `values` are the coordinates of a whole, even
    /// grid.
    fn nodes(&self, values: usize) -> Option<(Vec<Axis>, Vec<f64>)> {
        let rows = || self.values.chunks(self.columns);
        let names = self.heading.strip_prefix(&[String::new()]).unwrap_or(&self.heading);
        let axis = |column: usize| {
            let mut places: Vec<f64> = rows().map(|row| row[column]).collect();
            places.sort_unstable_by(f64::total_cmp);
            places.dedup();
            let (length, first) = (places.len(), places[0]);
            let step = (places[length - 1] - first) / (length - 1) as f64;
            let is_even = (0..length).all(|i| ((places[i] - first) / step - i as f64).abs() < 0.05);
            let name = names.get(column).filter(|_| names.len() == self.columns);
            let mut words = name.into_iter().flat_map(|name| {
                name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
            });
            let (label, unit) = (words.next().map(str::to_owned), words.next_back());
            let unit = unit.filter(|unit| ["m", "km", "ft", "s", "ms"].contains(unit));
            let (origin, step, unit) = (Some(first), Some(step), unit.map(str::to_owned));
            is_even.then_some(Axis { length, origin, step, unit, label })
        };
        let coordinates = || (0..self.columns).filter(|&column| column != values);
        let axes: Vec<Axis> = coordinates().map(axis).collect::<Option<_>>()?;
        let count = axes.iter().try_fold(1_usize, |count, axis| count.checked_mul(axis.length));
        let mut nodes = vec![None; count.filter(|&count| count == rows().len())?];
        for row in rows() {
            let index = axes.iter().zip(coordinates()).try_fold(0, |index, (axis, column)| {
                let place = (row[column] - axis.origin?) / axis.step?;
                Some(index * axis.length + place.round() as usize)
            });
            nodes[index?] = Some(row[values]);
        }
        Some((axes, nodes.into_iter().collect::<Option<_>>()?))
    }
}

fn not_a_number(line_number: usize, cell: &str) -> String {
    format!("is text whose line {line_number} has {cell:?} in the place of a number")
}

/// A spreadsheet's error, such as #N/A, is a cell and no comment.
fn split_comment(line: &str) -> (&str, &str) {
    const ERRORS: [&str; 6] = ["N/A", "DIV/0", "VALUE!", "REF!", "NUM!", "NAME?"];
    let parts = line.split_once(['#', '%', '!']);
    parts.filter(|(_, rest)| !ERRORS.iter().any(|it| rest.starts_with(it))).unwrap_or((line, ""))
}

/// A title, or a closing remark, has at least as many words as numbers. A damaged row has not.
fn is_remark(row: &[&str]) -> bool {
    let is_numeric = |cell: &&&str| cell.trim_start_matches('-').starts_with(char::is_numeric);
    let numbers = row.iter().filter(is_numeric).count();
    2 * numbers < row.len() + usize::from(number(row[0]).is_none())
}

/// Whether the cells after a corner count the columns, or give their distance from the first.
fn numbers_columns(row: &[&str]) -> bool {
    let places: Option<Vec<f64>> = row[1..].iter().map(|cell| number(cell)).collect();
    let Some(places @ [0.0 | 1.0, second, ..]) = places.as_deref() else { return false };
    let step = second - places[0];
    places.windows(2).all(|pair| ((pair[1] - pair[0]) / step - 1.0).abs() < 0.05)
}

/// Cells are parted by semicolons or tabs, where a comma may be a decimal mark; else by commas or
/// by spaces.
fn cells(line: &str) -> Vec<&str> {
    let line = line.trim_matches([' ', '[', ']']);
    let has_decimal_commas = line.contains(' ')
        && line.split_whitespace().all(|word| word.matches(',').count() < 2)
        && !line.contains(", ")
        && line.contains(|c: char| c.is_ascii_digit())
        && !line.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'));
    let separator = [';', '|', '\t', ','].into_iter().find(|&mark| {
        line.trim_end_matches([';', '\t']).contains(mark) && (mark != ',' || !has_decimal_commas)
    });
    let mut is_quoted = false;
    let parts = line.trim_end_matches(';').split(|c: char| {
        is_quoted ^= c == '"';
        !is_quoted && separator.map_or(c.is_whitespace(), |mark| c == mark)
    });
    let mut cells: Vec<_> = parts.map(|cell| cell.trim().trim_matches('"').trim()).collect();
    if separator.is_none() {
        cells.retain(|cell| !cell.is_empty());
    }
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

/// Takes Fortran's exponents and decimal commas too. A comma before three digits could also mark
/// thousands, and is not taken.
fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| {
        let is_ambiguous = cell.split_once(',').is_some_and(|(whole, decimals)| {
            let whole = whole.trim_start_matches('-');
            decimals.len() == 3 && whole.len() <= 3 && whole != "0"
        });
        let plain = cell.replace(',', ".").replace(['d', 'D'], "e").replace('−', "-");
        plain.parse().ok().filter(|_| !is_ambiguous)
    })
}
