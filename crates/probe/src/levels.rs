//! LogGP's parameters and the hot-spot tests, for one pair of ranks.

use crate::median;
use crate::transfers::{MOST_BYTES, Partner, Transfer, time_flows};
use anyhow::Result;
use echolith_farm::Rank;
use echolith_mpi::Peers;
use echolith_planner::Level;

const SMALLEST_BYTES: usize = 16;
const BURST_MESSAGES: usize = 32;
const BURST_TRIAL_S: f64 = 2e-3;
const LATE_S: f64 = 0.01;
const MOST_SENDERS: usize = 8;
/// For each size.
const SAMPLING_S: f64 = 0.04;

/// Bytes, and the time that a message of that size took one way.
pub type Curve = Vec<[f64; 2]>;

/// All ranks call this. The `crowd` can send to the pair's first rank over the same level.
pub fn measure_level(peers: Peers, pair: (Rank, Rank), crowd: &[Rank]) -> Result<(Level, Curve)> {
    let (mut level, curve) = Partner::in_pairs(peers, &[pair], lead)?.remove(0);
    let flows: Vec<_> = crowd.iter().take(MOST_SENDERS).map(|&from| (from, pair.0)).collect();
    if flows.len() > 1 {
        let bytes = flow_bytes(level.bytes_per_s, flows.len());
        level.many_to_one = Some(time_flows(peers, &flows, bytes)? / level.bytes_per_s);
    }
    Ok((level, curve))
}

/// What each of several flows sends, to keep a link busy for a fifth of a second.
pub fn flow_bytes(bytes_per_s: f64, flows: usize) -> usize {
    ((0.2 * bytes_per_s) as usize / flows).clamp(16 << 10, MOST_BYTES).next_multiple_of(16)
}

fn lead(partner: &mut Partner) -> Result<(Level, Curve)> {
    let (steady_bytes, steady_s) = partner.steady_transfer()?;
    let large_bytes = (2 * steady_bytes).min(MOST_BYTES);
    // Large ones first, so that a shaper has no burst saved up for the small ones.
    let sizes = std::iter::successors(Some(large_bytes), |bytes| Some(bytes / 2));
    let (mut trips, mut last_s) = (Vec::new(), 2.0 * steady_s);
    for bytes in sizes.take_while(|&bytes| bytes >= SMALLEST_BYTES) {
        let rounds = ((SAMPLING_S / last_s) as usize).clamp(5, 101);
        let timing = partner.time(Transfer::of(bytes, rounds))?;
        last_s = timing.seconds;
        trips.push((bytes as f64, timing));
    }
    let (large_s, smallest) = (trips[0].1.seconds, &trips[trips.len() - 1].1);
    // Each trip ends with a tiny answer.
    let answer_s = median(trips.iter().rev().take(3).map(|trip| trip.1.seconds)) / 2.0;
    let curve: Curve =
        trips.iter().map(|(bytes, trip)| [*bytes, trip.seconds - answer_s]).collect();
    let mut level = fit(&curve, answer_s, smallest.posting_s);

    let burst = Transfer { messages: BURST_MESSAGES, ..Transfer::of(SMALLEST_BYTES, 9) };
    let burst_s = partner.time(burst)?.seconds - smallest.seconds;
    level.gap_s = (burst_s / (BURST_MESSAGES - 1) as f64).max(0.0);

    level.eager_bytes = Some(eager_bytes(partner, large_bytes)? as f64);

    let large = Transfer::of(large_bytes, 3);
    // On a faster link, no transfer is steady enough to show a burst.
    if large_s > 0.02 {
        level.burst_bytes = burst_bytes(partner, &level, large_bytes)?;
    }
    let cpu_s = partner.time(Transfer { naps: true, ..large })?.cpu_s;
    // Neither end can be busy for longer than the transfer takes.
    level.cpu_bytes_per_s = Some(large_bytes as f64 / cpu_s.clamp(1e-9, 2.0 * large_s));
    // Whether a handshake gets stuck behind data is a race, which a stream of messages soon loses.
    level.both_ways =
        Some(large_s / partner.time(Transfer { both_ways: true, rounds: 9, ..large })?.slowest_s);
    let mut seconds = |trial| partner.time(trial).map(|timing| timing.seconds);
    let several = Transfer { bytes: large_bytes / 8, messages: 8, ..large };
    level.in_flight = Some(large_s / seconds(several)?);
    // A sleep overshoots by a tenth of a millisecond or so, which is taken off.
    let away_s = large_s.max(1e-3);
    let idle_s = seconds(Transfer { away_s, ..Transfer::of(SMALLEST_BYTES, 3) })?;
    let done_meanwhile = |whole_s: f64| (1.0 - (whole_s - idle_s) / large_s).clamp(0.0, 1.0);
    level.late_receiver = Some(done_meanwhile(seconds(Transfer { late_s: away_s, ..large })?));
    level.while_computing = Some(done_meanwhile(seconds(Transfer { away_s, ..large })?));
    Ok((level, curve))
}

/// What a message gains on the level's line after a rest. The shorter the message, the less the
/// noise, so it is the first size of which the gain is less than half.
fn burst_bytes(partner: &mut Partner, level: &Level, most_bytes: usize) -> Result<f64> {
    let mut bytes = 16 << 10;
    loop {
        let expected_s = level.seconds(bytes as f64) + level.seconds(0.0);
        let rested = partner.time(Transfer { rest_s: expected_s, ..Transfer::of(bytes, 5) })?;
        let gain_bytes = (expected_s - rested.fastest_s) * level.bytes_per_s;
        // A message that copying holds back gains little, however large the burst.
        let is_long = bytes as f64 / level.bytes_per_s > BURST_TRIAL_S;
        if bytes >= most_bytes || (is_long && gain_bytes < bytes as f64 / 2.0) {
            return Ok(gain_bytes.max(0.0).round());
        }
        bytes *= 2;
    }
}

/// The largest power of two that is gone before a late receiver asks for it.
fn eager_bytes(partner: &mut Partner, most_bytes: usize) -> Result<usize> {
    let mut bytes = 256;
    while bytes < most_bytes.min(1 << 20) {
        let late = Transfer { late_s: LATE_S, rest_s: LATE_S / 4.0, ..Transfer::of(2 * bytes, 3) };
        if partner.time(late)?.sent_s > LATE_S / 2.0 {
            break;
        }
        bytes *= 2;
    }
    Ok(bytes)
}

/// The line through the smallest message's time that fits the others best. Its error is the root
/// mean square of the relative errors at all sizes.
fn fit(curve: &Curve, smallest_s: f64, posting_s: f64) -> Level {
    let squares: f64 = curve.iter().map(|[bytes, _]| bytes * bytes).sum();
    let products: f64 = curve.iter().map(|[bytes, seconds]| bytes * (seconds - smallest_s)).sum();
    let overhead_s = posting_s.min(smallest_s / 2.0);
    let level = Level {
        latency_s: smallest_s - 2.0 * overhead_s,
        overhead_s,
        bytes_per_s: (squares / products).clamp(1e3, 1e15),
        ..Level::default()
    };
    let errors =
        curve.iter().map(|&[bytes, seconds]| (seconds / level.seconds(bytes) - 1.0).powi(2));
    Level { fit_error: Some((errors.sum::<f64>() / curve.len() as f64).sqrt()), ..level }
}
