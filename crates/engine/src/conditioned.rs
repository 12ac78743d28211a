//! Pictures of what conditioning does: to the middle shot, and at each station.

use crate::job::Command;
use crate::outputs::{gather_panel, write_whole};
use crate::replacing::foreign_picture;
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::Gather;
use echolith_imaging::peak_of;
use echolith_picture::{Marker, Panel, draw_figure};
use echolith_processing::Statics;
use std::path::PathBuf;

pub const CONDITIONED_SHOTS: &str = "conditioned.sgy";
const MULTIPLES: &str = "multiples.png";
const STATICS: &str = "statics.png";
const MOST_TRACES: usize = 1000;
const MOST_STATIONS: usize = 5000;

/// Those that a run draws, besides the one of its conditioned shots.
pub fn pictures(Setup { inputs, .. }: &Setup) -> Vec<&'static str> {
    let own = &inputs.corrections;
    [own.multiples.as_ref().map(|_| MULTIPLES), own.statics.as_ref().map(|_| STATICS)]
        .into_iter()
        .flatten()
        .collect()
}

/// Those that another run may have drawn. An inversion keeps the pictures of the migration before it.
pub fn stale_pictures(setup: &Setup, command: Command) -> impl Iterator<Item = PathBuf> {
    let is_stale = move |name: &&str| {
        !matches!(command, Command::Invert | Command::Model) && !pictures(setup).contains(name)
    };
    let paths =
        [MULTIPLES, STATICS].into_iter().filter(is_stale).map(|it| setup.job.output.dir.join(it));
    paths.filter(|path| foreign_picture(path).is_none())
}

pub fn writes_shots(Setup { job, .. }: &Setup, command: Command) -> bool {
    job.output.conditioned_shots && command == Command::Migrate
}

fn panel(title: &str, gather: &Gather) -> Panel {
    let some = gather.part(|trace| trace < MOST_TRACES);
    gather_panel(title, &some).aspect(1.5)
}

pub fn draw(setup @ Setup { job, inputs, .. }: &Setup, command: Command) -> Result<()> {
    let write = |name: &str, png: Vec<u8>| write_whole(&job.output.dir.join(name), &png);
    inputs.corrections.statics.iter().try_for_each(|it| write(STATICS, by_station(setup, it)))?;
    let (shot, writes_shots) = (inputs.survey.shot_count() / 2, writes_shots(setup, command));
    if inputs.corrections.multiples.is_none() && !writes_shots {
        return Ok(());
    }
    let (recorded, label) = (inputs.survey.gather(shot)?, inputs.survey.label(shot));
    if let Some(multiples) = &inputs.corrections.multiples {
        let before = inputs.processed(recorded.clone());
        let removed =
            Gather { traces: multiples.of((job, inputs), shot, &before)?, ..before.clone() };
        let mut after = before.clone();
        after.traces.subtract(&removed.traces);
        let mut all = [before, after, removed];
        all.iter_mut().for_each(|gather| inputs.mute_and_condition(gather));
        // One scale for all, on which multiples show.
        let clip = 0.2 * f64::from(peak_of(&all[2].traces.values));
        let panels = ["Before", "After", "Removed"]
            .iter()
            .zip(&all)
            .map(|(title, it)| panel(title, it).colour_range(-clip, clip));
        write(MULTIPLES, draw_figure(&format!("Multiples of {label}"), &[panels.collect()]))?;
    }
    if writes_shots {
        let (mut gather, _) = setup.process(shot, recorded.clone(), false)?;
        setup.filter_and_gain(&mut gather);
        let panels = vec![panel("As recorded", &recorded), panel("As imaged", &gather)];
        write("conditioned.png", draw_figure(&format!("Conditioning of {label}"), &[panels]))?;
    }
    Ok(())
}

fn by_station(Setup { inputs, .. }: &Setup, statics: &Statics) -> Vec<u8> {
    let is_3d = inputs.model.velocity.grid.is_3d();
    let across =
        if is_3d { "Station, along the model's y and then x" } else { "Along the line (m)" };
    let plot = |(kind, label): (usize, &str)| {
        let mut plot = Panel::plot("", across, label).aspect(0.3);
        for (of_receivers, name, marker) in
            [(true, "Receivers", Marker::Small), (false, "Sources", Marker::Large)]
        {
            let count = statics.stations(of_receivers).count();
            let some = statics
                .stations(of_receivers)
                .enumerate()
                .step_by(count.div_ceil(MOST_STATIONS).max(1));
            let point = |(number, ([x_m, _], delay_s, gain)): (usize, ([f64; 2], f64, f64))| {
                [
                    if is_3d { (number + 1) as f64 } else { x_m },
                    [1e3 * delay_s, 20.0 * gain.log10()][kind],
                ]
            };
            plot = plot.points(name, marker, some.map(point));
        }
        vec![plot]
    };
    let rows =
        ["Delay (ms)", "Gain (dB)"].into_iter().enumerate().filter(|it| statics.applies[it.0]);
    draw_figure("Residual statics that are removed", &Vec::from_iter(rows.map(plot)))
}
