//! Finds faulty traces and shots, and mends them or leaves them out.
//!
//! A wave reaches neighbouring receivers at about the same time and strength. So each trace is judged
//! by its neighbours, and each shot by the shots around it. What passes is not changed at all.

mod polarity;
mod spikes;
mod strength;

pub use strength::{ShotStrength, ShotStrengths};

use crate::neighbours::StationTree;
use crate::statistics::period_samples;
use echolith_grid::{Gather, is_live};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Each trace is compared with this many, so that a few faulty channels side by side are outvoted.
const NEIGHBOURS: usize = 12;
/// Waves may cross the spread at this share of the model's speed near the stations.
const SLOWEST_SHARE: f64 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Spike,
    NoisyTrace,
    ReversedTrace,
    LoudShot,
    WeakShot,
    EmptyShot,
    ReversedShot,
    MistimedShot,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::Spike,
        Self::NoisyTrace,
        Self::ReversedTrace,
        Self::LoudShot,
        Self::WeakShot,
        Self::EmptyShot,
        Self::ReversedShot,
        Self::MistimedShot,
    ];

    /// What it is, and what is done about it.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Spike => "spikes cut out",
            Self::NoisyTrace => "noisy and left out",
            Self::ReversedTrace => "reversed and turned back",
            Self::LoudShot => "a loud shot, scaled down",
            Self::WeakShot => "a weak shot, scaled up",
            Self::EmptyShot => "a shot of noise alone, left out",
            Self::ReversedShot => "a reversed shot, turned back",
            Self::MistimedShot => "a shot fired early or late, shifted",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub fault: Fault,
    /// The trace's number among the shot's usable ones, from 0. None is the whole shot.
    pub trace: Option<usize>,
}

/// One shot's edits on a line, with traces counted from 1.
pub fn describe_edits(edits: &[Edit]) -> String {
    const MOST_LISTED: usize = 20;
    let describe = |fault: Fault| {
        let mut own = edits.iter().filter(|edit| edit.fault == fault).peekable();
        own.peek()?;
        let traces: Vec<_> = own.filter_map(|edit| Some((edit.trace? + 1).to_string())).collect();
        let listed = traces[..traces.len().min(MOST_LISTED)].join(", ");
        Some(match traces.len() {
            0 => fault.in_words().to_owned(),
            1 => format!("trace {listed}: {}", fault.in_words()),
            2..=MOST_LISTED => format!("traces {listed}: {}", fault.in_words()),
            count => format!("{count} traces, from {listed} on: {}", fault.in_words()),
        })
    };
    Fault::ALL.into_iter().filter_map(describe).collect::<Vec<_>>().join("; ")
}

/// A trace near the one that is judged.
#[derive(Clone, Copy)]
struct Neighbour {
    trace: usize,
    /// The most samples by which an event on the two traces can differ.
    most_lag: f64,
}

/// Each trace's neighbours, the nearest first. A dead trace neither has nor is one.
fn neighbours(gather: &Gather, slowest_m_s: f64) -> Vec<Vec<Neighbour>> {
    let live: Vec<_> = gather.traces.iter().map(is_live).collect();
    let receivers = gather.receivers_m.iter().copied().zip(0..);
    let tree = StationTree::of(receivers.filter(|&(_, trace)| live[trace]));
    let around = |own: usize| {
        let count = if live[own] { NEIGHBOURS + 1 } else { 0 };
        let others =
            tree.nearest(gather.receivers_m[own], count).filter(|(trace, _)| *trace != own);
        let neighbour = |(trace, apart_m): (usize, f64)| {
            let shift_s = (gather.starts_s[trace] - gather.starts_s[own]).abs();
            Neighbour { trace, most_lag: (apart_m / slowest_m_s + shift_s) / gather.interval_s }
        };
        others.map(neighbour).collect()
    };
    (0..live.len()).into_par_iter().map(around).collect()
}

/// Cuts out spikes, zeroes noisy traces and turns reversed ones back. `speed_m_s` is that of waves
/// near the stations.
pub fn edit_traces(gather: &mut Gather, speed_m_s: f64) -> Vec<Edit> {
    let (period, slowest_m_s) = (period_samples(&gather.traces), SLOWEST_SHARE * speed_m_s);
    let neighbours = neighbours(gather, slowest_m_s);
    let mut edits = spikes::remove(gather, &neighbours, period, slowest_m_s);
    edits.extend(polarity::restore(&mut gather.traces, &neighbours, period));
    edits
}

/// The most that [`edit_traces`] holds for a gather, apart from the neighbours of its traces.
pub fn working_bytes(traces: usize, samples: usize) -> usize {
    // A block of four samples or more has a peak and a flag.
    let blocks = traces * samples.div_ceil(4).min(spikes::MOST_BLOCKS);
    5 * blocks + size_of::<f32>() * (traces * samples).min(polarity::KEPT_SAMPLES)
}
