//! Born modelling: the incident wavefield and the one that it scatters advance by turns.

use super::propagator::{Propagator, RunPlan};
use super::time_loop::Pass;
use crate::backend::{Action, Array, Capabilities, Location, Product, Request, Stations};
use crate::error::{Error, require};
use crate::{LayerImaging, Shot, Storage};
use echolith_grid::Traces;
use rayon::prelude::*;
use std::sync::Arc;

const INCIDENT: usize = 0;
const SCATTERED: usize = 1;

impl Propagator {
    /// Returns what the receivers record of the wave that is scattered once. At each snapshot
    /// level, each imaged cell injects the source wavefield times its `strength`.
    ///
    /// On [`crate::Layers::changeable`] cells that is the adjoint of the image. The traces repeat
    /// their spectrum at multiples of the snapshots' rate, so only the band below half of that has
    /// a meaning.
    pub fn born(
        &mut self,
        shot: &Arc<Shot>,
        source_traces: &Traces,
        mut strength: Vec<f32>,
    ) -> Result<Traces, Error> {
        let (size, medium) = (shot.size(), shot.medium());
        let (capabilities, snapshots) = self.for_snapshots(shot);
        require(strength.len() == size.imaged_grid().cells(), "strengths do not fill the image")?;
        // The next step subtracts the earlier level, so adding −c f to that level injects f.
        let scale = medium.source_scale() as f32;
        let [xs, ys, zs] = size.imaged();
        medium.stretch.scale(&mut strength, zs.clone());
        if size.layers.are_imaged() {
            let Capabilities { needs, memory_bytes, spill_bytes, .. } = capabilities;
            let storage = needs.choose(self.options.storage, memory_bytes, spill_bytes);
            let has_corners = size.layers.imaging == LayerImaging::Whole;
            medium.weigh_scatterers(&mut strength, has_corners && storage == Ok(Storage::Memory));
        }
        strength.par_chunks_mut(zs.len()).enumerate().for_each(|(row, column)| {
            let first =
                size.grid.index([xs.start + row / ys.len(), ys.start + row % ys.len(), zs.start]);
            column
                .iter_mut()
                .zip(&medium.courant_squared[first..])
                .for_each(|(it, c)| *it *= -scale * c);
        });
        let product = Product { sum: Array::Earlier(SCATTERED), factor: Some(Array::Volume(0)) };
        let scatter = |level| {
            let of_fields = snapshots.at(level, Location::Wavefield).into_iter();
            Vec::from_iter(of_fields.map(|it| Action::Accumulate(it, vec![product])))
        };

        let (period, fixed_bytes) = (size.snapshot_every, capabilities.needs.born_bytes());
        let plan =
            RunPlan { run_steps: period, period, passes: 2, fixed_bytes, store_floats: &|_| 0 };
        let mut time_loop = self.open(Request::new(shot, 2, 1), plan)?;
        time_loop.workspace.load_volume(0, strength)?;
        time_loop.load_traces(Stations::Sources, source_traces.clone())?;
        time_loop.reset(INCIDENT)?;
        time_loop.reset(SCATTERED)?;
        let incident = Pass::forwards(INCIDENT, Some(Stations::Sources), false);
        let scattered = Pass::forwards(SCATTERED, None, true);
        time_loop.for_each_run(&[incident, scattered], |time_loop, run| {
            // Nothing is scattered before the first snapshot, or after the last.
            time_loop.advance(scattered, run.start.max(period)..run.end, |_| Vec::new())?;
            time_loop.spoil_halos(SCATTERED);
            time_loop.advance(incident, run.start..run.end.min(snapshots.last_level), scatter)
        })?;
        time_loop.take_recorded()
    }
}
