//! `echolith demo`: builds a salt model, models a survey over it, and migrates that.

mod earth;

use super::run;
use crate::launch::{LaunchFlags, Member, supervise_job};
use anyhow::{Context, Result, anyhow};
use earth::Earth;
use echolith_engine::front_end::{bad_input, write_whole};
use echolith_engine::{Command, Error, Job};
use echolith_grid::Grid;
use echolith_picture::{Palette, draw_volume};
use echolith_survey::Model;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for the demo's files
    #[arg(default_value = "demo")]
    dir: PathBuf,
    /// Make it three-dimensional
    #[arg(long = "3d")]
    three_d: bool,
    /// Model and migrate as this many MPI ranks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    ranks: Option<u32>,
}

/// Opens the demo's job files, so that it overwrites none but its own.
const MARK: &str = "# Written by `echolith demo`.";

struct Scene {
    grid: Grid,
    ricker_hz: f64,
    survey: &'static str,
}

const LINE: Scene = Scene {
    grid: Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [801, 1, 301] },
    ricker_hz: 14.0,
    survey: "sources = { first = [200.0, 10.0], step = 245.0, count = 32 }
receivers = { first = [0.0, 10.0], step = 20.0, count = 401 }
record_s = 3.6
interval_s = 0.004",
};

const CUBE: Scene = Scene {
    grid: Grid { origin_m: [0.0; 3], spacing_m: [20.0; 3], shape: [161, 131, 101] },
    ricker_hz: 7.0,
    survey: "sources = { first = [400.0, 600.0, 20.0], step = [800.0, 700.0], count = [4, 3] }
receivers = { first = [0.0, 0.0, 20.0], step = [50.0, 50.0], count = [65, 53] }
record_s = 2.2
interval_s = 0.008",
};

pub fn run(Arguments { dir, three_d, ranks }: Arguments) -> Result<()> {
    if Member::is_launched() {
        return Err(bad_input(anyhow!(
            "the demo starts its own ranks; run it without a launcher, or see --ranks"
        )));
    }
    let Scene { grid, ricker_hz, survey } = if three_d { CUBE } else { LINE };
    let (data, migration) = (dir.join("data"), dir.join("job.toml"));
    let modelling = data.join("model.toml");
    let is_ours =
        |job: &Path| std::fs::read_to_string(job).is_ok_and(|text| text.starts_with(MARK));
    if !is_ours(&migration)
        && [&migration, &data, &dir.join("out")].iter().any(|path| path.exists())
    {
        return Err(bad_input(anyhow!(
            "{} holds other work; give the demo a new folder",
            dir.display()
        )));
    }
    std::fs::create_dir_all(&data)
        .with_context(|| format!("cannot make {}", data.display()))
        .map_err(bad_input)?;

    let wavelet = format!("[wavelet]\nricker_hz = {ricker_hz:.1}");
    let write_job = |path: &Path, command: &str, sections: String| {
        write_whole(
            path,
            format!("{MARK} Run it with `echolith {command}`.\n\n{sections}\n").as_bytes(),
        )
    };
    write_job(
        &migration,
        "migrate",
        "[velocity]\nfile = \"data/migration-velocity.sgy\"\n\n[shots]\nfiles = [\"data/shots.sgy\"]".into(),
    )?;
    write_job(
        &modelling,
        "model",
        format!(
            "[velocity]\nfile = \"true-velocity.sgy\"\n\n[survey]\n{survey}\n\n{wavelet}\n\n[output]\ndir = \".\""
        ),
    )?;

    let earth = Earth { grid };
    for (name, velocity) in [
        ("true-velocity", earth.true_velocity()),
        ("migration-velocity", earth.migration_velocity()),
    ] {
        let (path, title) = (data.join(name), format!("The demo's {}", name.replace('-', " ")));
        write_whole(
            &path.with_extension("png"),
            &draw_volume(&velocity, &title, "Depth (m)", Palette::Velocity),
        )?;
        let model = Model::from_volume(velocity);
        model.write_volume(
            &path.with_extension("sgy"),
            &model.velocity,
            &[format!("{title}, in m/s")],
        )?;
    }

    eprintln!("Modelling a survey over a salt dome");
    take_step(Command::Model, modelling, ranks)?;
    eprintln!("Migrating it");
    take_step(Command::Migrate, migration, ranks)?;
    eprintln!("Look at {}", dir.join("out").join("image.png").display());
    Ok(())
}

fn take_step(command: Command, job: PathBuf, ranks: Option<u32>) -> Result<()> {
    if let Some(count) = ranks {
        let (flags, loaded) = (LaunchFlags { ranks, ..Default::default() }, Job::load(&job, &[])?);
        let words = [command.name().into(), "--restart".into(), "--".into(), job.into()];
        return supervise_job(&flags, count as usize, &loaded, Some(&words));
    }
    let arguments = run::Arguments::afresh(job);
    run::run(command, &arguments).inspect_err(|error| {
        if matches!(error.downcast_ref(), Some(Error::Cancelled)) {
            let (name, job) = (command.name(), arguments.job.display());
            eprintln!("The command was `echolith {name} {job}`; the demo itself begins afresh");
        }
    })
}
