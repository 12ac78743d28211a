//! The files that a finished migration leaves in its output folder.

use crate::inputs::Inputs;
use crate::job::{Job, Method};
use anyhow::{Context, Result, ensure};
use echolith_formats::PendingFile;
use echolith_grid::Volume;
use echolith_picture::{Palette, draw_volume};
use std::io::Write;
use std::path::Path;

/// The file appears whole or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let pending = PendingFile::create(path)?;
    pending.file().write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
    pending.commit()
}

/// Opens the text header of every output.
pub fn provenance(job: &Job, what: &str) -> Vec<String> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let top = if job.propagation.free_surface { "free surface" } else { "absorbing top" };
    vec![
        format!("echolith {}: {what}", env!("CARGO_PKG_VERSION")),
        format!("Job {}, velocity {}", name(&job.path), name(&job.velocity.file)),
        format!("Acoustic, {top}"),
    ]
}

/// Writes `image.sgy` and `image.png`.
pub fn write_image(job: &Job, inputs: &Inputs, image: &Volume, shots: usize) -> Result<()> {
    write(job, inputs, image, &job.output.dir.join("image"), &format!("{shots} shots"))
}

/// Writes one shot's own image, likewise, under `shot-images`.
pub fn write_shot_image(job: &Job, inputs: &Inputs, image: &Volume, shot: usize) -> Result<()> {
    let (folder, number) = (job.output.dir.join("shot-images"), inputs.survey.summary(shot).number);
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    write(job, inputs, image, &folder.join(format!("{number:06}")), &format!("Shot {number} alone"))
}

fn write(job: &Job, inputs: &Inputs, image: &Volume, stem: &Path, shots: &str) -> Result<()> {
    ensure!(
        image.values.iter().all(|value| value.is_finite()),
        "the stack is beyond the range of 32-bit floats"
    );
    let method = job.migrate.method;
    let mut description = provenance(job, method.title());
    description.push(format!("{shots}, aperture {} m", inputs.aperture_m));
    description.push(String::from(match (job.migrate.raw, method) {
        (true, Method::Rtm) => "Raw: the plain sum over shots of the cross-correlation",
        (true, _) => "Raw: the unweighted sum along traveltimes",
        (false, _) => "Zero phase: a step up in velocity is a positive peak",
    }));
    description.extend(inputs.describe(job));
    let (model, path) = (&inputs.model, stem.with_extension("sgy"));
    let axis = match method {
        Method::KirchhoffTime => {
            model.write_time_volume(&path, image, &description).map(|()| "Time (s)")
        }
        _ => model.write_volume(&path, image, &description).map(|()| "Depth (m)"),
    }?;
    let title = format!("{}{}", method.title(), if job.migrate.raw { ", raw" } else { "" });
    write_whole(&stem.with_extension("png"), &draw_volume(image, &title, axis, Palette::Amplitude))
}
