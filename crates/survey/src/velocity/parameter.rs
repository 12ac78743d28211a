//! Volumes other than the velocity, such as a density or a mask. Their values are taken as they are.

use super::{FileVolume, VelocitySpec, VolumeRole, read, resolve_grid};
use crate::bins::{Bin, Bins};
use crate::frame::{difference, length};
use crate::headers::metres_per_unit;
use crate::{Model, Notes, Span, WorldTransform, limits};
use anyhow::{Context, Result, bail, ensure};
use echolith_formats::FileKind;
use echolith_grid::{Grid, Volume, cells_of};
use std::collections::HashMap;
use std::path::Path;

impl Model {
    /// Reads a value for each of the velocity's samples, from a file that is laid out as `spec`'s is.
    pub fn load_mask(&self, spec: &VelocitySpec, path: &Path) -> Result<Vec<f32>> {
        let overlay =
            self.read_on_file_grid(spec, path, VolumeRole::Overlay, &mut Notes::default())?;
        // The velocity may have been extended, or cut short by a trial.
        Ok(Volume::from_fn(self.velocity.grid, |at_m| overlay.at(at_m) as f32).values)
    }

    /// Reads a parameter of the medium from a file in any of the velocity's formats, into the model's
    /// frame. `velocity` is what the model was loaded with.
    ///
    /// It has its own grid if the file states one, and otherwise that of the velocity's file. So has
    /// a file of the velocity's format and shape if the job places the velocity, since the same
    /// headers would be wrong in both.
    pub fn load_parameter(
        &self,
        velocity: &VelocitySpec,
        path: &Path,
        notes: &mut Notes,
    ) -> Result<Volume> {
        let kind_of = |path: &Path| FileKind::of_array(path).ok();
        let is_same_kind = self.files.first().is_some_and(|own| kind_of(own) == kind_of(path));
        let is_placed_by_job = velocity.spacing.is_some()
            || velocity.origin.is_some()
            || velocity.azimuth_deg.is_some();
        let mut spec =
            VelocitySpec { file: path.into(), in_depth: true, ..VelocitySpec::default() };
        if is_same_kind {
            (spec.bytes, spec.length_unit) = (velocity.bytes.clone(), velocity.length_unit);
            spec.coordinate_scalar = velocity.coordinate_scalar;
        }
        let is_like_velocity = |stored: &FileVolume| {
            is_same_kind
                && is_placed_by_job
                && stored.shape == self.file_grid.shape
                && stored.bins.is_some() == self.bins.is_some()
        };
        let states_grid =
            |stored: &FileVolume| stored.spacing_m[0].is_some() && stored.spacing_m[2].is_some();
        let (mut found, name) = (Notes::default(), || path.display().to_string());
        let volume = match read(&spec, None, VolumeRole::Parameter, &mut found) {
            // Beside a velocity in time, it must have the velocity's samples.
            Ok(stored)
                if states_grid(&stored) && !is_like_velocity(&stored) && self.times.is_none() =>
            {
                let (grid, frame) = resolve_grid(&spec, &stored).with_context(name)?;
                let own = Volume { grid, values: stored.values };
                self.bring_into_frame(own, &frame, &mut found).with_context(name)?
            }
            // Axes that are in doubt must not pass for the velocity's, unless it has the same.
            Err(error) if !is_same_kind && kind_of(path) == Some(Some(FileKind::Rsf)) => {
                return Err(error);
            }
            // It may also be raw, and so have needed the velocity's shape.
            first => {
                drop(first);
                found = Notes::default();
                self.read_on_file_grid(velocity, path, VolumeRole::Parameter, &mut found)?
            }
        };
        if let Some(index) = volume.values.iter().position(|value| !value.is_finite()) {
            let place = self.frame.describe_point(volume.grid.point_m(index));
            bail!("{}: holds values that are not finite, the first at {place}", name());
        }
        found.warnings.iter().for_each(|text| notes.warn(format!("{}: {text}", name())));
        Ok(volume)
    }

    /// Reads a file under the keys that describe the velocity's. An overlay may reach deeper.
    fn read_on_file_grid(
        &self,
        spec: &VelocitySpec,
        path: &Path,
        role: VolumeRole,
        notes: &mut Notes,
    ) -> Result<Volume> {
        let grid @ Grid { shape: [nx, ny, nz], .. } = self.file_grid;
        let own: Vec<_> = grid.axes().iter().map(|&axis| grid.shape[axis]).collect();
        let spec = &VelocitySpec {
            file: path.into(),
            spacing: Some(grid.axes().iter().map(|&axis| grid.spacing_m[axis]).collect()),
            sample_format: None,
            byte_order: None,
            array: None,
            unit: None,
            in_depth: true,
            ..spec.clone()
        };
        let FileVolume { values, shape, bins, .. } =
            read(spec, Some(spec.shape.as_ref().unwrap_or(&own)), role, notes)?;
        ensure!(
            shape == grid.shape
                || (role == VolumeRole::Overlay && shape[..2] == [nx, ny] && shape[2] > nz),
            "{}: has the shape {shape:?}, and the velocity has {:?}",
            path.display(),
            grid.shape
        );
        ensure!(
            bins.is_none_or(|bins| self.has_positions_of(bins)),
            "{}: its traces have other coordinates than the velocity's, or another order; give it \
             the velocity's trace headers",
            path.display()
        );
        Ok(Volume { grid: Grid { shape, ..grid }, values })
    }

    /// Whether another file's traces agree with the model's cells, as far as both say where they are.
    fn has_positions_of(&self, other: Bins) -> bool {
        let grid = &self.file_grid;
        let Some(own) = &self.bins else {
            return !other.has_coordinates || other.placed(grid, &self.frame).has_coordinates;
        };
        let place_m =
            |bins: &Bins, bin: &Bin| bin.world.map(|it| it * metres_per_unit(bins.in_feet));
        let places_m: HashMap<_, _> =
            own.traces.iter().map(|bin| (bin.cell, place_m(own, bin))).collect();
        let is_near = |bin: &Bin| {
            let apart_m = |&own_m| length(difference(own_m, place_m(&other, bin)));
            places_m.get(&bin.cell).map_or(0.0, apart_m)
                <= 0.5 * grid.spacing_m[0].min(grid.spacing_m[1])
        };
        let is_unplaced = own.traces.iter().all(|bin| bin.world == own.traces[0].world);
        !other.has_coordinates
            || is_unplaced
            || other.traces.iter().all(is_near)
            || (!own.has_coordinates && other.placed(grid, &self.frame).has_coordinates)
    }

    /// Moves a volume from `frame` to the model's. If their axes differ, each of the velocity's columns
    /// takes the volume's nearest.
    fn bring_into_frame(
        &self,
        mut volume: Volume,
        frame: &WorldTransform,
        notes: &mut Notes,
    ) -> Result<Volume> {
        let (own, model) = (volume.grid, self.file_grid);
        ensure!(own.is_3d() || !model.is_3d(), "it is a line, and the velocity is a cube");
        let corners = self.frame.corners_m(&model).map(|corner| frame.to_model(corner));
        let spans = format!(
            "it spans {}, and the velocity {}",
            frame.describe_extent(&own),
            self.frame.describe_extent(&model)
        );
        let mut falls_short = false;
        for &axis in own.axes() {
            let Span { low, high } = match axis {
                2 => Span { low: model.origin_m[2], high: model.end_m()[2] },
                _ => corners.iter().map(|corner| corner[axis]).collect(),
            };
            let (first_m, last_m, step_m) =
                (own.origin_m[axis], own.end_m()[axis], own.spacing_m[axis]);
            ensure!(low <= last_m && high >= first_m, "it misses the velocity: {spans}");
            falls_short |= low < first_m - step_m || high > last_m + step_m;
        }
        if falls_short {
            notes.warn(format!("its edges are repeated, since {spans}"));
        }
        let is_parallel = (0..own.axes().len() - 1)
            .all(|axis| length(difference(frame.axes[axis], self.frame.axes[axis])) < 1e-5);
        if is_parallel && own.is_3d() == model.is_3d() {
            let [x, y] = self.frame.to_model(frame.corners_m(&own)[0]);
            volume.grid.origin_m = [x, if own.is_3d() { y } else { 0.0 }, own.origin_m[2]];
            return Ok(volume);
        }
        let mut grid = model;
        (grid.origin_m[2], grid.spacing_m[2], grid.shape[2]) =
            (own.origin_m[2], own.spacing_m[2], own.shape[2]);
        let mut values = limits::zeros("turning it", grid.cells())?;
        let columns = [0..grid.shape[0], 0..grid.shape[1], 0..1];
        for (column, cell) in values.chunks_mut(own.shape[2]).zip(cells_of(&columns)) {
            let world_m = self.frame.to_world([0, 1].map(|axis| grid.position_m(axis, cell[axis])));
            let [x_m, y_m] = frame.to_model(world_m);
            let [x, y, _] = own.nearest([x_m, y_m, 0.0]);
            column.copy_from_slice(volume.column(x, y));
        }
        Ok(Volume { grid, values })
    }
}
