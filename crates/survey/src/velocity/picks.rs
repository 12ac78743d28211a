//! A table of stacking velocities: rows of (x, (y,)) two-way time and RMS velocity.

use super::{VelocityKind, VelocitySpec, range, times};
use crate::headers::{LengthUnit, metres_per_unit};
use crate::{Notes, Span};
use anyhow::{Context, Result, bail, ensure};
use echolith_formats::{FileKind, Table};
use echolith_grid::Grid;
use std::collections::BTreeMap;

const MOST_PLACES: usize = 100_000;

pub struct VelocityPicks {
    /// How many coordinates a place has: none, x, or x and y.
    pub coordinates: usize,
    /// Each place in the world, with its rising times and their velocities.
    pub places: Vec<([f64; 2], Vec<[f64; 2]>)>,
    /// Whether the table fills an even grid, and so can be read as a volume too.
    pub is_gridded: bool,
}

impl VelocityPicks {
    /// None if the file is not such a table.
    pub fn read(spec: &VelocitySpec, notes: &mut Notes) -> Result<Option<Self>> {
        let is_text = || FileKind::of_array(&spec.file).is_ok_and(|it| it == Some(FileKind::Text));
        if spec.kind != VelocityKind::Rms || spec.shape.is_some() || !is_text() {
            return Ok(None);
        }
        let mut read = || {
            let table = Table::read(&spec.file)?;
            // A grid of values has no heading, and needs a spacing.
            let is_grid = spec.spacing.is_some() && table.heading.iter().all(String::is_empty);
            let is_picks = (2..=4).contains(&table.columns) && !is_grid;
            is_picks.then(|| Self::of(&table, spec, notes)).transpose()
        };
        read().with_context(|| spec.file.display().to_string())
    }

    fn of(table: &Table, spec: &VelocitySpec, notes: &mut Notes) -> Result<Self> {
        if let Some((line, found)) = table.uneven {
            bail!("line {line} has {found} numbers, and the lines before it {}", table.columns);
        }
        let (coordinates, rows) = (table.columns - 2, || table.values.chunks(table.columns));
        let names = &table.heading[table.heading.len().saturating_sub(table.columns)..];
        let says = |column: usize, words: &[&str]| {
            let name = names.get(column).map_or(String::new(), |it| it.to_lowercase());
            name.split(|it: char| !it.is_alphabetic()).any(|word| words.contains(&word))
        };
        ensure!(
            !(0..coordinates)
                .any(|it| says(it, &["cdp", "cmp", "inline", "il", "crossline", "xline"])),
            "places its picks by number; give x, or x and y, in the shots' coordinates"
        );
        ensure!(
            !(says(coordinates, &["z", "depth", "x", "y"])
                || says(coordinates + 1, &["x", "y", "t", "time", "twt"])
                || (0..=coordinates).any(|it| says(it, &["v", "vrms", "velocity"]))
                || (coordinates > 0 && says(0, &["y", "t", "time", "twt"]))),
            "its columns are {names:?}, and picks need (x, (y,)) two-way time and RMS velocity, in \
             that order. For velocities in depth, see velocity.profile"
        );
        let times = Span::from_iter(rows().map(|row| row[coordinates]));
        let unit_s =
            if says(coordinates, &["ms"]) || times.high > times::LONGEST_S { 1e-3 } else { 1.0 };
        ensure!(
            table.values.iter().all(|it| it.is_finite())
                && times.low >= 0.0
                && (1e-9..times::LONGEST_S).contains(&(times.high * unit_s)),
            "its times are {times}; they count from zero, in seconds or milliseconds, and every \
             number must be finite"
        );
        let mut values: Vec<_> = rows().map(|row| row[coordinates + 1] as f32).collect();
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape: [values.len(), 1, 1] };
        let labelled = says(coordinates + 1, &["ft"]).then_some(range::Unit::Feet);
        range::convert_and_check(&mut values, &grid, spec, labelled, notes)?;

        let in_feet = spec.length_unit.map_or(says(0, &["ft"]), |it| it == LengthUnit::Feet);
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (row, m_s) in rows().zip(values) {
            let at_mm = [0, 1].map(|axis| {
                let at = row[..coordinates].get(axis).unwrap_or(&0.0);
                (at * metres_per_unit(in_feet) * 1e3).round() as i64
            });
            places.entry(at_mm).or_default().push([row[coordinates] * unit_s, f64::from(m_s)]);
        }
        ensure!(
            places.len() <= MOST_PLACES,
            "has picks at over {MOST_PLACES} places; give a volume"
        );
        let in_order = |(at_mm, mut picks): ([i64; 2], Vec<[f64; 2]>)| {
            let at_m = at_mm.map(|it| it as f64 / 1e3);
            picks.sort_by(|a, b| a[0].total_cmp(&b[0]));
            picks.dedup();
            let is_sound =
                picks.is_sorted_by(|a, b| a[0] < b[0]) && picks[picks.len() - 1][0] > 0.0;
            let place = if coordinates > 0 {
                format!(" at {:?} m", &at_m[..coordinates])
            } else {
                "".into()
            };
            ensure!(
                is_sound,
                "its picks{place} have two velocities at one time, or none after time zero"
            );
            Ok((at_m, picks))
        };
        let places: Vec<_> = places.into_iter().map(in_order).collect::<Result<_>>()?;
        notes.assume(format!(
            "the velocity is {} picks of RMS velocity at {} place(s), with times in {}",
            rows().len(),
            places.len(),
            if unit_s < 1.0 { "milliseconds" } else { "seconds" }
        ));
        Ok(Self { coordinates, places, is_gridded: table.is_gridded() })
    }
}
