//! Times the production steps on a field of noise, with nothing skipped.

use super::buffer::Buffer;
use super::columns::Columns;
use super::field::{Field, Firing};
use super::{Instructions, chunks};
use crate::conformance::Noise;
use crate::{Error, Medium, Reach};
use echolith_grid::Traces;
use std::time::{Duration, Instant};

pub fn time_steps(
    medium: &Medium,
    steps: usize,
    instructions: Instructions,
    buffer: &mut Buffer,
) -> Result<Duration, Error> {
    let mut field =
        Field::new(medium, instructions, buffer.resized(Field::floats_for(&medium.grid))?);
    field.reset();
    let mut noise = Noise::new(1);
    field.fill(|row| row.fill_with(|| noise.between(-1.0, 1.0) as f32));
    let (stations, traces) = (Columns::new(&medium.grid, &[]), Traces::zeros(0, steps));
    let spans = Reach::everywhere(&medium.grid).spans(0..=steps);
    let start = Instant::now();
    for samples in chunks(steps, field.best_advance_steps()) {
        field.advance(
            &spans,
            Firing { stations: &stations, traces: &traces, samples, reversed: false },
            None,
            |_| (),
        );
    }
    Ok(start.elapsed())
}
