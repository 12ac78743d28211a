//! Puts what the scan found into words: assumptions, warnings, or a refusal.

use super::{Dropped, FileIndex, HeaderStatistics, ShotsSpec, geometry_checks};
use crate::headers::is_in_feet;
use crate::span::rounded;
use crate::{Notes, Span};
use anyhow::{Result, bail, ensure};
use echolith_formats::Field;
use std::collections::BTreeSet;

pub(crate) const FREE_SURFACE: &str = "on the free surface at the model's top, where pressure is \
                                       zero, so that nothing is sent or received";

pub(crate) fn explain(
    spec: &ShotsSpec,
    recorded: &FileIndex,
    tally: &HeaderStatistics,
    notes: &mut Notes,
) -> Result<()> {
    describe_files(recorded, notes);
    describe_conventions(recorded, tally, notes);

    let total: u64 = recorded.files.iter().map(|file| file.layout.traces).sum();
    let first_file = recorded.files[0].path.display();
    let [x, y, _] = tally.world_m;
    let is_all_zero =
        [x, y].iter().all(|span| span.is_empty() || (span.low, span.high) == (0.0, 0.0));
    if is_all_zero && tally.dropped.get(&Dropped::TraceId).is_none_or(|&(count, _)| count < total) {
        let fields = &recorded.rules.fields;
        let byte = |field: Option<Field>| field.map_or(0, |field| field.byte);
        bail!(
            "{first_file} has no coordinates: source and receiver x and y (bytes {:?} and {:?}) \
             are zero or unusable in every trace. Put the geometry in the headers, or say where \
             it is with shots.bytes.source_x and its like",
            fields.source.map(byte),
            fields.receiver.map(byte),
        );
    }

    geometry_checks::check_scalars(spec, recorded, tally, notes)?;

    let mut losses = Vec::new();
    for (&reason, &(count, first)) in &tally.dropped {
        let (why, first) = (why(reason, recorded, tally), recorded.name_trace(first));
        losses.push((reason, format!("{count} of {total} traces, the first being {first}, {why}")));
    }
    if tally.usable == 0 {
        let reasons: Vec<String> = losses.into_iter().map(|(_, text)| text).collect();
        bail!("no usable trace is left: {}", reasons.join("; and "));
    }
    for (reason, text) in losses {
        match reason {
            Dropped::Offset => notes.assume(format!("left out: {text}")),
            _ => notes.warn(format!("left out: {text}")),
        }
    }
    geometry_checks::check_stations(spec, recorded, tally)?;
    notes.assume(format!(
        "sources lie at depth {} m and receivers at {} m, below elevation zero; offsets are {} m",
        tally.source_depth_m, tally.receiver_depth_m, tally.offset_m
    ));
    if (tally.start_s.low, tally.start_s.high) != (0.0, 0.0) {
        notes.assume(format!("traces start at record time {} s, by their delay", tally.start_s));
    }
    explain_projection(recorded, tally, notes)
}

fn describe_files(recorded: &FileIndex, notes: &mut Notes) {
    let kinds = recorded.files.iter().map(|file| {
        let layout = &file.layout;
        format!(
            "shots are {} {} with {}s, {} samples at {} ms, and lengths in {}",
            layout.order.name(),
            layout.kind(),
            layout.format.name(),
            layout.samples,
            rounded(file.interval_s * 1e3),
            if is_in_feet(recorded.rules.length_unit, layout) { "feet" } else { "metres" },
        )
    });
    let kinds: BTreeSet<String> = kinds.collect();
    if kinds.len() > 1 {
        notes.assume(format!("the shot files are of {} kinds, among them:", kinds.len()));
    }
    kinds.into_iter().take(5).for_each(|kind| notes.assume(kind));
}

fn describe_conventions(recorded: &FileIndex, tally: &HeaderStatistics, notes: &mut Notes) {
    let rules = &recorded.rules;
    let negative = recorded.files.iter().filter(|file| rules.is_negative(&file.layout)).count();
    if negative > 0 {
        notes.assume(format!(
            "a rise in pressure is negative in {negative} of {} shot files, whose samples are \
             reversed (byte 3257, or shots.polarity)",
            recorded.files.len()
        ));
    }
    if rules.conventions.uses_vertical {
        notes.assume("the vertical component (byte 29) is used as pressure");
    }
    let reads_source = rules.depths_m[0].is_none() && !rules.elevations_are_depths;
    if tally.repeats_depth == [false, true] && reads_source {
        notes.assume(
            "each source's elevation (byte 45) is minus its depth (49), so the two give one depth \
             and are not added (shots.source_depth_m)",
        );
    }
    if tally.has_depth_in_y {
        notes.assume("the stations' y (bytes 77 and 85) repeats their depth, and is taken as zero");
    }
}

fn why(reason: Dropped, recorded: &FileIndex, tally: &HeaderStatistics) -> String {
    let (rules, grid) = (&recorded.rules, &recorded.rules.bounds.grid);
    match reason {
        Dropped::TraceId => {
            let ids: Vec<_> = tally.dropped_ids.iter().take(8).collect();
            format!(
                "are marked as dead, dummy or auxiliary (byte 29); shots.keep_ids = {ids:?} keeps them"
            )
        }
        Dropped::NoCoordinates => "have a station with no coordinates, at (0, 0)".to_owned(),
        Dropped::SourceOutside | Dropped::ReceiverOutside => {
            let station = if reason == Dropped::SourceOutside { "source" } else { "receiver" };
            let [x, y, z] = tally.world_m;
            let advice = advise_on_placing(recorded, tally);
            format!(
                "have their {station} outside the model: stations span x {x}, y {y}, depth {z} m, \
                 and the model {}; {advice}",
                rules.frame.describe_extent(grid)
            )
        }
        Dropped::OnFreeSurface => format!(
            "have a station {FREE_SURFACE}; give the true depths in the headers or in \
             shots.source_depth_m and shots.receiver_depth_m, or set propagation.free_surface = false"
        ),
        Dropped::Offset => "lie outside shots.offset_m".to_owned(),
    }
}

/// The settings that would bring stations into the model, for each way in which they miss it.
fn advise_on_placing(recorded: &FileIndex, tally: &HeaderStatistics) -> String {
    let (rules, grid) = (&recorded.rules, &recorded.rules.bounds.grid);
    let [x, y, z] = tally.world_m;
    let is_above = z.low < grid.origin_m[2];
    let is_below = z.high > grid.end_m()[2];
    let corners = rules.frame.corners_m(grid);
    let is_aside =
        [x, y].iter().zip(0..if rules.frame.ignores_y { 1 } else { 2 }).any(|(span, i)| {
            let model = Span::from_iter(corners.map(|corner| corner[i]));
            span.high < model.low
                || span.low > model.high
                || span.width() > 2.0 * model.width().max(1e3)
        });
    // As integers, the bits of floats from 2 up are 2³⁰ or more.
    let is_huge = [x, y].iter().any(|span| span.high.max(-span.low) >= 1e7);
    let advice = [
        (
            is_aside && is_huge,
            "coordinates that are stored as floats need their type, as in shots.bytes.source_x = \
             { byte = 73, type = \"f32\" } or \"ibm\"",
        ),
        (
            is_aside || !(is_above || is_below),
            "check velocity.origin, velocity.spacing and shots.coordinate_scalar",
        ),
        (
            is_above,
            "the model must reach up to the highest station (velocity.origin), and depths stored \
             as positive elevations need shots.elevations_are_depths = true",
        ),
        (
            is_below,
            "check shots.elevation_scalar, or set shots.source_depth_m and shots.receiver_depth_m",
        ),
    ];
    let advice: Vec<_> =
        advice.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
    advice.join("; ")
}

/// A 2-D model keeps only the distance along its line.
fn explain_projection(
    recorded: &FileIndex,
    tally: &HeaderStatistics,
    notes: &mut Notes,
) -> Result<()> {
    let (grid, ignores_y) = (&recorded.rules.bounds.grid, recorded.rules.frame.ignores_y);
    let (Span { low, high }, along_m) = (tally.off_line_m, tally.along_m.width());
    let stray_m = if ignores_y { (high - low) / 2.0 } else { high.max(-low) };
    if grid.is_3d() || stray_m < 0.05 * grid.spacing_m[0] {
        return Ok(());
    }
    let place_it = "place it with velocity.origin = [x, y, z] and velocity.azimuth_deg";
    ensure!(
        !ignores_y || high - low <= 0.25 * along_m,
        "{}: stations spread {} m in x and {} m in y, but the model is a 2-D line along x; {place_it}",
        recorded.files[0].path.display(),
        rounded(along_m),
        rounded(high - low)
    );
    let text = format!(
        "stations are projected onto the model's line from up to {} m beside it",
        rounded(stray_m)
    );
    match (stray_m > 0.02 * along_m, ignores_y) {
        (true, true) => notes.warn(format!("{text}; if the line does not run along x, {place_it}")),
        (true, false) => {
            notes.warn(format!("{text}; shots.max_off_line_m leaves out the far ones"))
        }
        (false, _) => notes.assume(text),
    }
    Ok(())
}
