//! A 3-D Fourier transform across all ranks: the test of all-to-all.
//!
//! Each rank transforms its own planes along z and y. One transposition then gives it whole lines
//! along x. The input is a few plane waves, so the exact result is as many spikes.

use crate::collectives::Collectives;
use crate::recursive::{Complex, transpose};
use anyhow::{Result, ensure};
use echolith_mpi::Peers;
use echolith_planner::{Exchange, Placement};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;
use std::f64::consts::TAU;
use std::time::Instant;

const SIDES: [usize; 4] = [128, 96, 64, 32];
/// For each algorithm's transposition.
const AFFORDABLE_S: f64 = 0.4;
/// Each rank has a plane at least, and with more ranks those would be too large.
const MOST_RANKS: usize = 2048;
/// Far above rounding, and far below any misplaced block.
const TOLERANCE: f64 = 1e-4;
/// Cycles along x, y and z, and amplitude.
const WAVES: [([usize; 3], f64); 3] = [([1, 2, 3], 1.0), ([17, 5, 11], 0.5), ([6, 29, 0], 0.25)];

pub struct Transform {
    pub side: usize,
    /// The largest in any cell of any run, as a share of the strongest spike.
    pub error: f64,
    /// For each algorithm, the model's choice first: the transposition's time as predicted and as
    /// measured, and the time of the whole transform.
    pub runs: Vec<(Exchange, [f64; 3])>,
}

/// Fails if any algorithm gives a wrong result.
pub fn check_transform(peers: Peers, placement: &Placement) -> Result<Option<Transform>> {
    let ranks = peers.hosts.len();
    if ranks > MOST_RANKS {
        return Ok(None);
    }
    let block_bytes = |side: usize| size_of::<Complex>() * side.pow(3) / ranks.pow(2);
    let sides = SIDES.map(|side| side.next_multiple_of(ranks));
    let is_affordable = |&side: &usize| placement.exchanges(block_bytes(side))[0].1 < AFFORDABLE_S;
    let side = sides.into_iter().find(is_affordable).unwrap_or(sides[SIDES.len() - 1]);
    let (planes, cells) = (side / ranks, side.pow(3) / ranks);
    let mut collectives = Collectives::open(peers, 2 * cells)?;
    let fft = FftPlanner::new().plan_fft_forward(side);
    let along_rows = |rows: &mut [Complex]| {
        let mut values: Vec<_> = rows.iter().map(|&[re, im]| Complex32::new(re, im)).collect();
        fft.process(&mut values);
        rows.iter_mut().zip(values).for_each(|(cell, value)| *cell = [value.re, value.im]);
    };
    let turns: Vec<_> = (0..side).map(|step| (TAU * step as f64 / side as f64).sin_cos()).collect();
    let wave_at = |cell: usize| {
        let at = [cell / side / side, cell / side % side, cell % side];
        WAVES.iter().fold([0.0; 2], |[re, im], (cycles, amplitude)| {
            let (sin, cos) =
                turns[(0..3).map(|axis| cycles[axis] * at[axis]).sum::<usize>() % side];
            [re + (amplitude * cos) as f32, im + (amplitude * sin) as f32]
        })
    };
    let own_cells = peers.rank * cells..(peers.rank + 1) * cells;
    let input: Vec<Complex> = own_cells.clone().map(wave_at).collect();

    let mut transform = Transform { side, error: 0.0, runs: Vec::new() };
    let (mut plane, mut spectrum) = (vec![[0.0; 2]; side * side], vec![[0.0; 2]; cells]);
    for (exchange, predicted_s) in placement.exchanges(block_bytes(side)) {
        // This opens the connections, which would otherwise be timed.
        collectives.transpose(exchange, [1, 1], &mut spectrum)?;
        spectrum.fill([f32::NAN; 2]);
        peers.meet()?;
        let started = Instant::now();
        let own = bytemuck::cast_slice_mut(collectives.memory.own()).chunks_mut(side * side);
        for (source, target) in input.chunks(side * side).zip(own) {
            plane.copy_from_slice(source);
            along_rows(&mut plane);
            transpose((&plane, side), (target, side), [side, side]);
            along_rows(target);
        }
        peers.meet()?;
        let transposing = Instant::now();
        collectives.transpose(exchange, [planes, side * planes], &mut spectrum)?;
        let transposing_s = transposing.elapsed().as_secs_f64();
        spectrum.chunks_mut(side * side).for_each(along_rows);
        let whole_s = started.elapsed().as_secs_f64();

        let errors = own_cells.clone().zip(&spectrum).map(|(cell, &[re, im])| {
            let cycles = [cell % side, cell / side % side, cell / side / side];
            let spike = WAVES.iter().find(|wave| wave.0 == cycles).map_or(0.0, |wave| wave.1);
            let [re, im] = [re, im].map(|part| f64::from(part) / side.pow(3) as f64);
            (re - spike).hypot(im).min(f64::MAX)
        });
        let all = peers.share(&[errors.fold(0.0, f64::max), transposing_s, whole_s])?;
        let [error, transposing_s, whole_s] =
            [0, 1, 2].map(|index| all.iter().map(|rank| rank[index]).fold(0.0, f64::max));
        ensure!(error < TOLERANCE, "the FFT is off by {error:.1e} after a {exchange:?} all-to-all");
        transform.error = transform.error.max(error);
        transform.runs.push((exchange, [predicted_s, transposing_s, whole_s]));
    }
    Ok(Some(transform))
}
