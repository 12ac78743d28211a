//! Refuses traces that would be stacked twice: copies, or several components of one receiver.
//!
//! The index keeps nothing by the trace, so headers are read again, a source position at a time.

use super::ShotSummary;
use super::index::{FileIndex, in_millimetres};
use crate::Notes;
use anyhow::{Result, bail};
use echolith_grid::dot;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Headers that are read for the likeliest positions, and as many again for evenly spread ones.
const MOST_HEADERS: usize = 25_000;
/// This many of the first and of the last shots at one position are compared.
const SHOTS_AT_EACH_END: usize = 2;
/// Pairs whose samples are compared, at one position and in all.
const MOST_PAIRS: [usize; 2] = [8, 1024];

/// Traces at one source position that have the receiver of an earlier one.
#[derive(Default)]
struct RepeatedTraces {
    traces: usize,
    /// The earlier trace and the later, by their numbers over all files.
    in_one_record: Vec<[u64; 2]>,
    /// Such pairs with different record numbers, in different files.
    in_two_files: Vec<[u64; 2]>,
    /// Whether any of the first kind has a record number.
    is_numbered: bool,
}

impl RepeatedTraces {
    fn find(recorded: &FileIndex, shots: &[&ShotSummary]) -> Result<Self> {
        let (mut pairs, mut records, mut places) =
            (Self::default(), HashMap::new(), HashMap::new());
        let file = |trace: u64| recorded.file_of(trace).first_trace;
        for shot in shots {
            pairs.traces += shot.traces;
            recorded.for_each_usable(shot, false, |number, decoded, _, _| {
                let place = (decoded.world_m.map(in_millimetres), decoded.start_s.to_bits());
                let first = *places.entry(place).or_insert(number);
                let in_record = *records.entry((place, decoded.record)).or_insert(number);
                if in_record != number {
                    pairs.in_one_record.push([in_record, number]);
                    pairs.is_numbered |= decoded.record != 0;
                } else if file(first) != file(number) {
                    pairs.in_two_files.push([first, number]);
                }
                Ok(())
            })?;
        }
        Ok(pairs)
    }

    /// A few receivers may have been surveyed wrongly, but not so many.
    fn is_widespread(&self) -> bool {
        5 * self.in_one_record.len() >= self.traces
    }
}

/// Visits the shots of each source position, or of a sample of those in a large survey.
fn for_each_position(
    recorded: &FileIndex,
    summaries: &[ShotSummary],
    mut visit: impl FnMut(RepeatedTraces) -> Result<()>,
) -> Result<()> {
    let position = |shot: &&ShotSummary| in_millimetres(shot.source_m);
    let mut shots: Vec<_> = summaries.iter().collect();
    shots.sort_by_key(position);
    let mut groups: Vec<_> = shots.chunk_by(|a, b| position(a) == position(b)).collect();
    let traces = |group: &[&ShotSummary]| group.iter().map(|shot| shot.traces).sum::<usize>();
    // A copy makes a position's traces lie in more places, and makes them more.
    let runs = |group: &[&ShotSummary]| {
        group.iter().map(|shot| recorded.runs[shot.number - 1].all().len()).sum::<usize>()
    };
    groups.sort_by_key(|group| Reverse((runs(group), traces(group))));
    let mut read = 0;
    let likeliest = groups.iter().take_while(|group| {
        read += traces(group);
        read - traces(group) < MOST_HEADERS
    });
    let (likeliest, rest) = groups.split_at(likeliest.count());
    let every = rest.iter().map(|group| traces(group)).sum::<usize>().div_ceil(MOST_HEADERS);
    for group in likeliest.iter().chain(rest.iter().step_by(every.max(1))) {
        let mut ends = group.to_vec();
        if group.len() > 2 * SHOTS_AT_EACH_END {
            ends.drain(SHOTS_AT_EACH_END..group.len() - SHOTS_AT_EACH_END);
        }
        visit(RepeatedTraces::find(recorded, &ends)?)?;
    }
    Ok(())
}

pub(super) fn shares_receivers(recorded: &FileIndex, summaries: &[ShotSummary]) -> Result<bool> {
    let mut shares = false;
    for_each_position(recorded, summaries, |pairs| {
        shares |= !pairs.in_one_record.is_empty();
        Ok(())
    })?;
    Ok(shares)
}

pub(crate) fn check_repeats(
    recorded: &FileIndex,
    summaries: &[ShotSummary],
    notes: &mut Notes,
) -> Result<()> {
    if recorded.rules.allow_repeats {
        return Ok(());
    }
    let name = |pair: [u64; 2]| pair.map(|trace| recorded.name_trace(trace)).join(" and ");
    let advice = "or set shots.allow_repeats = true to stack them all";
    let (mut compared, mut stray) = (0, None);
    for_each_position(recorded, summaries, |pairs| {
        let mut similarities = Vec::new();
        for list in [&pairs.in_one_record, &pairs.in_two_files] {
            let sample = list.iter().step_by(list.len().div_ceil(MOST_PAIRS[0]).max(1));
            for &pair in sample.take(MOST_PAIRS[1] - compared) {
                compared += 1;
                match compare(recorded, pair)? {
                    Similarity::Same => bail!(
                        "{} repeat one source and receiver with the same samples, and would be \
                         stacked twice. Leave the copy out of shots.files, {advice}",
                        name(pair)
                    ),
                    similarity => similarities.push(similarity),
                }
            }
        }
        let Some(&first) = pairs.in_one_record.first() else { return Ok(()) };
        // Without record numbers, only their samples tell that a shot was fired again.
        let is_fired_again = !pairs.is_numbered && !similarities.contains(&Similarity::Unlike);
        if pairs.is_widespread() && !is_fired_again {
            bail!(
                "{} traces repeat the record number, source and receiver of another, the first \
                 being {}. If they are components or versions of one recording, keep one by \
                 shots.files or shots.bytes.trace_id; if they are repeated shots, tell them apart by \
                 shots.bytes.record, {advice}",
                pairs.in_one_record.len(),
                name(first)
            );
        }
        stray = stray.or(Some(first));
        Ok(())
    })?;
    if let Some(pair) = stray {
        notes.assume(format!(
            "some traces share a source and a receiver but differ in their samples, and all are \
             stacked; the first are {}",
            name(pair)
        ));
    }
    Ok(())
}

#[derive(PartialEq)]
enum Similarity {
    Same,
    /// They correlate well, or one of the two is empty.
    Similar,
    Unlike,
}

fn compare(recorded: &FileIndex, pair: [u64; 2]) -> Result<Similarity> {
    let [a, b] = pair.map(|trace| {
        let mut values = vec![0.0; recorded.file_of(trace).layout.samples];
        recorded.read_traces(&[trace], &mut values).map(|()| values)
    });
    let (a, b) = (a?, b?);
    let shared = a.len().min(b.len());
    let (aa, ab, bb) = (dot(&a, &a), dot(&a[..shared], &b[..shared]), dot(&b, &b));
    Ok(match () {
        // A copy in IBM floats is rounded.
        () if aa > 0.0 && aa - 2.0 * ab + bb < 1e-10 * aa => Similarity::Same,
        () if aa.min(bb) == 0.0 => Similarity::Similar,
        // They correlate poorly, or one is several times as strong.
        () if ab < 0.5 * (aa * bb).sqrt() || aa.max(bb) > 16.0 * aa.min(bb) => Similarity::Unlike,
        () => Similarity::Similar,
    })
}
