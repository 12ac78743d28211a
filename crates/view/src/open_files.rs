//! The files that are open, each for as long as it stays the same.

use crate::dataset::Dataset;
use crate::folder::{Entry, Folder};
use crate::gather_markers;
use crate::overlay::Overlay;
use crate::scaling::Scaling;
use crate::slice::{CachedSlice, Picture, Request};
use anyhow::{Result, ensure};
use echolith_picture::ColourMap;
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_OPEN: usize = 3;
const COLOUR_BAR_STOPS: u8 = 32;

#[derive(Default)]
pub struct OpenFiles {
    /// The latest used first, each with its id and revision.
    open: Vec<([String; 2], Dataset)>,
    /// The last slice that was read from the latest used file.
    plane: Option<CachedSlice>,
    /// The velocity's revision and its overlay. A velocity that cannot be read is not offered.
    overlay: Option<(String, Option<Overlay>)>,
}

/// A sample, by its index on each axis.
#[derive(Deserialize)]
pub struct Position {
    a: usize,
    b: usize,
    sample: usize,
}

impl OpenFiles {
    pub fn open(&mut self, file: &Entry) -> Result<()> {
        let key = [file.id.clone(), file.revision.clone()];
        let held = self.open.iter().position(|open| open.0 == key);
        if held != Some(0) {
            self.plane = None;
            let dataset =
                held.map_or_else(|| Dataset::open(&file.path), |at| Ok(self.open.remove(at).1))?;
            self.open.retain(|open| open.0[0] != file.id);
            self.open.insert(0, (key, dataset));
            self.open.truncate(MOST_OPEN);
        }
        Ok(())
    }

    /// The file, its latest plane, and the velocity if that can be laid over it.
    fn open_with_overlay(
        &mut self,
        folder: &Folder,
        file: &Entry,
    ) -> Result<(&mut Dataset, &mut Option<CachedSlice>, Option<&Overlay>)> {
        self.open(file)?;
        let dataset = &mut self.open[0].1;
        let velocity = folder.velocity_of(file).filter(|_| dataset.is_amplitude);
        let overlay = velocity.and_then(|velocity| {
            self.overlay.take_if(|held| held.0 != velocity.revision);
            let load =
                || (velocity.revision, Dataset::open(&velocity.path).and_then(Overlay::new).ok());
            self.overlay.get_or_insert_with(load).1.as_ref()
        });
        let overlay = overlay.filter(|overlay| overlay.suits(&dataset.geometry));
        Ok((dataset, &mut self.plane, overlay))
    }

    pub fn describe(&mut self, folder: &Folder, file: &Entry) -> Result<Value> {
        // Gathers that cannot be read say so when they are chosen.
        let gathers = folder.gathers_of(file).and_then(|it| Dataset::open(&it.path).ok());
        let (dataset, _, overlay) = self.open_with_overlay(folder, file)?;
        let marks =
            gathers.as_ref().map(|it| gather_markers::find(&it.geometry, &dataset.geometry));
        let bars = ColourMap::NAMED.map(|(name, colours)| {
            let stop = |stop| colours.colour(f64::from(stop) / f64::from(COLOUR_BAR_STOPS));
            (name, (0..=COLOUR_BAR_STOPS).map(stop).collect::<Vec<_>>())
        });
        let mut description = serde_json::to_value(dataset)?;
        description["overlay_range"] = json!(overlay.map(|overlay| overlay.range));
        description["marks"] = json!(marks.unwrap_or_default());
        description["gather_axis"] = json!(gathers.as_ref().map(|it| &it.geometry.axes[0]));
        description["colour_maps"] = json!(bars);
        Ok(description)
    }

    pub fn draw(
        &mut self,
        folder: &Folder,
        file: &Entry,
        request: Request,
        scaling: Scaling,
    ) -> Result<Picture> {
        let (dataset, plane, overlay) = self.open_with_overlay(folder, file)?;
        request.draw(dataset, scaling, plane, overlay)
    }

    pub fn probe(
        &mut self,
        folder: &Folder,
        file: &Entry,
        Position { a, b, sample }: Position,
    ) -> Result<Value> {
        let (dataset, _, overlay) = self.open_with_overlay(folder, file)?;
        let is_inside =
            [a, b, sample].iter().zip(&dataset.geometry.axes).all(|(&at, axis)| at < axis.count);
        ensure!(is_inside, "the point is outside the volume");
        let Some(trace) = dataset.geometry.trace_at([a, b]) else { return Ok(Value::Null) };
        let position = [a, b, sample].map(|index| index as f64);
        Ok(json!({
            "trace": trace + 1,
            "value": dataset.value(trace, sample)?,
            "velocity": overlay.map(|overlay| overlay.at(&dataset.geometry, position)),
            "tags": dataset.tags(trace)?,
        }))
    }
}
