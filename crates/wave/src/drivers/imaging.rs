//! Imaging: a forward pass that stores the source wavefield, and an adjoint pass that meets it.

use super::propagator::{Propagator, RunPlan};
use super::sampling::stand_in_wave;
use super::scratch_file::ScratchFile;
use super::snapshots::SnapshotCells;
use super::source_store::{
    Adjoint, Compressed, OpenShot, Reconstruction, SOURCE, SourceStore, Uncompressed,
};
use super::time_loop::{Pass, TimeLoop, lock};
use crate::backend::{Array, Capabilities, Product, Request, Stations};
use crate::error::require;
use crate::memory::FLOAT;
use crate::saved_boundary::SavedBoundary;
use crate::{Error, LayerImaging, Needs, Shot, Storage};
use echolith_grid::{Traces, Volume};
use echolith_phases::{Phase, enter};
use std::ops::Range;
use std::sync::Arc;

const IMAGE: usize = 0;
const SECOND: usize = 1;

/// What is summed beside the image.
#[derive(Clone, Copy, PartialEq)]
enum Second {
    None,
    Illumination,
    /// The same as the image, with the adjoint wavefield's earlier level.
    EarlierImage,
}

/// Sums over a shot's snapshot levels, on its imaged cells.
pub struct Correlation {
    /// The source wavefield times the adjoint wavefield.
    pub image: Volume,
    /// The source wavefield squared.
    pub illumination: Option<Volume>,
    /// The same as the image for each of the shot's column pairs, by pair and then by depth.
    pub pairs: Vec<f32>,
}

/// The imaging condition: zero-lag cross-correlation (Claerbout, Geophysics 36, 1971). It is summed over
/// the fields, in which a P wave is orthogonal to a shear wave that travels with it.
fn cross_correlation(adjoint: usize, second: Second) -> Vec<Product> {
    let image = Product { sum: Array::Volume(IMAGE), factor: Some(Array::Newest(adjoint)) };
    let factor = (second == Second::EarlierImage).then_some(Array::Earlier(adjoint));
    let other = Product { sum: Array::Volume(SECOND), factor };
    if second == Second::None { vec![image] } else { vec![image, other] }
}

/// A stored source wavefield. Its memory counts against its propagator's limit until it is dropped.
pub struct ForwardState {
    shot: OpenShot,
    store: Box<dyn SourceStore>,
    storage: Storage,
    is_used: bool,
}

impl Propagator {
    /// Injects the sources' traces, and stores their wavefield in the fastest way that fits. If it
    /// is to `record`, it also returns what [`Self::forward`] would.
    pub fn forward_store(
        &mut self,
        shot: &Arc<Shot>,
        source_traces: &Traces,
        record: bool,
    ) -> Result<(ForwardState, Option<Traces>), Error> {
        enter(Phase::Bounding);
        let (capabilities, snapshots) = self.for_snapshots(shot);
        let Capabilities { needs, spill_bytes, memory_name: memory, .. } = capabilities;
        let choose = |budget_bytes| needs.choose(self.options.storage, budget_bytes, spill_bytes);
        let budget_bytes = capabilities.memory_bytes;
        let refusal = |needed_bytes| Error::Memory { needed_bytes, budget_bytes, memory };
        let mut chosen = choose(budget_bytes).map_err(refusal)?;
        let mut smallest = choose(0).or_else(choose).unwrap_or(chosen);
        if let Some(slab) = shot.slab() {
            // Storages differ in their passes, so a team takes the fastest that fits every member.
            let fits = |it| {
                self.options.storage.is_none_or(|forced| forced == it)
                    && needs.choose(Some(it), budget_bytes, spill_bytes).is_ok()
            };
            let mut fit = Storage::ALL.map(|it| f32::from(fits(it)));
            slab.combine(&mut fit, f32::min)?;
            let shared = Storage::ALL.into_iter().zip(fit).find(|it| it.1 > 0.0);
            chosen = shared.ok_or(refusal(needs.imaging_bytes(Storage::Compressed)))?.0;
            smallest = chosen;
        }
        let mut open = |storage| {
            self.open_for_imaging(shot, &snapshots, capabilities, storage).map(|it| (storage, it))
        };
        let (mut storage, (mut time_loop, mut store)) = match open(chosen) {
            Err(Error::DeviceMemory(_)) if smallest != chosen => open(smallest)?,
            opened => opened?,
        };

        if time_loop.is_sampled {
            // A full shot lights all of its image, which then takes memory and tiles downstream.
            let wave = stand_in_wave(shot.size().imaged_grid().cells());
            time_loop.workspace.load_volume(SECOND, vec![1.0; wave.len()])?;
            time_loop.workspace.load_volume(IMAGE, wave)?;
        }
        time_loop.load_traces(Stations::Sources, source_traces.clone())?;
        time_loop.reset(SOURCE)?;
        let mut shot = OpenShot { time_loop, snapshots };
        store.forward(&mut shot, record)?;
        let recorded = record.then(|| shot.time_loop.take_recorded()).transpose()?;
        if storage.is_compressed() && !shot.time_loop.is_sampled {
            storage = if store.uses_disk() { Storage::Disk } else { Storage::Compressed };
        }
        Ok((ForwardState { shot, store, storage, is_used: false }, recorded))
    }

    /// The cells of a shot's snapshots, and the capabilities with the true size of those.
    pub(super) fn for_snapshots(&self, shot: &Shot) -> (Capabilities, SnapshotCells) {
        let mut capabilities = self.capabilities(shot);
        let snapshots = SnapshotCells::new(shot, capabilities.depth_multiple);
        let whole_shot = 0..shot.size().levels;
        capabilities.needs.snapshots = FLOAT * snapshots.floats(&[whole_shot]) as u64;
        (capabilities, snapshots)
    }

    fn open_for_imaging(
        &mut self,
        shot: &Arc<Shot>,
        snapshots: &SnapshotCells,
        capabilities: Capabilities,
        storage: Storage,
    ) -> Result<(TimeLoop, Box<dyn SourceStore>), Error> {
        let (needs, size) = (capabilities.needs, shot.size());
        let (period, steps) = (size.snapshot_every, size.levels - 1);
        let fixed_bytes = Needs { snapshots: 0, boundary: 0, ..needs }.imaging_bytes(storage);
        let plan =
            RunPlan { run_steps: period, period, passes: 2, fixed_bytes, store_floats: &|_| 0 };
        let request = Request { injects_receivers: true, ..Request::new(shot, 1, 2) };
        let share = |runs: &[Range<usize>]| (runs.len() * period) as f64 / steps as f64;
        let slowest = lock(&self.accounts).profile.storage.max(Some(storage));
        lock(&self.accounts).profile.storage = slowest;
        match storage {
            Storage::Memory => {
                let run_steps = (capabilities.run_steps / period).max(1) * period;
                let store_floats = &|runs: &[Range<usize>]| snapshots.floats(runs);
                let plan = RunPlan { run_steps, store_floats, ..plan };
                Ok((self.open(request, plan)?, Box::new(Uncompressed::default())))
            }
            Storage::Boundary => {
                let boundary = SavedBoundary::new(size);
                let all = boundary.saved_levels;
                // The levels of one run must not share a slot.
                let slots = |runs: &_| ((share(runs) * all as f64) as usize + period).min(all);
                let store_floats = &|runs: &[Range<usize>]| slots(runs) * boundary.floats_per_level;
                let request = Request { wavefields: 2, zeroes_store: true, ..request };
                let time_loop = self.open(request, RunPlan { passes: 3, store_floats, ..plan })?;
                let slots = slots(&time_loop.runs);
                Ok((time_loop, Box::new(Reconstruction { boundary, slots })))
            }
            Storage::Compressed | Storage::Disk => {
                // Whatever memory is left spares the disk, unless the disk was asked for.
                let left_bytes = capabilities.memory_bytes - fixed_bytes;
                let room_bytes =
                    (self.options.storage != Some(Storage::Disk)).then_some(left_bytes);
                let expected_bytes = needs.snapshots / Storage::EXPECTED_RATIO;
                let kept_bytes = expected_bytes.min(room_bytes.unwrap_or(0));
                let spill_bytes = room_bytes.map_or(0, |_| capabilities.spill_bytes);
                let mut accounts = lock(&self.accounts);
                let profile = &mut accounts.profile;
                profile.memory_bytes = profile.memory_bytes.max(fixed_bytes + kept_bytes);
                let scratch_bytes = (expected_bytes - kept_bytes).saturating_sub(spill_bytes);
                profile.scratch_bytes = profile.scratch_bytes.max(scratch_bytes);
                drop(accounts);

                let time_loop = self.open(Request { compresses: true, ..request }, plan)?;
                let here_bytes = self.limit.map_or(u64::MAX, |it| it.room_bytes - fixed_bytes);
                // A sample sends the same share of its snapshots to disk as the full shot.
                let sampled = |bytes: u64| (bytes as f64 * share(&time_loop.runs)) as u64;
                let store = Compressed {
                    room_bytes: room_bytes.map(|bytes| sampled(bytes).min(here_bytes)),
                    file: ScratchFile::new(self.options.scratch.clone()),
                    // A codec has room for two snapshots.
                    lag: (capabilities.is_asynchronous && snapshots.fields == 1).into(),
                };
                Ok((time_loop, Box::new(store)))
            }
        }
    }
}

impl ForwardState {
    pub fn storage(&self) -> Storage {
        self.storage
    }

    /// Whether [`Self::correlate`] may be called more than once. Other storages are used up.
    pub fn is_reusable(&self) -> bool {
        self.storage == Storage::Memory
    }

    /// Injects the receivers' traces in reversed time, and correlates their wavefield with the
    /// stored one.
    pub fn adjoint_image(
        mut self,
        receiver_traces: Traces,
        with_illumination: bool,
    ) -> Result<Correlation, Error> {
        self.correlate(receiver_traces, with_illumination)
    }

    /// As [`Self::adjoint_image`], and keeps the state.
    pub fn correlate(
        &mut self,
        mut receiver_traces: Traces,
        with_illumination: bool,
    ) -> Result<Correlation, Error> {
        require(!self.is_used || self.is_reusable(), "its source wavefield is used up")?;
        self.is_used = true;
        let shot = self.shot.time_loop.shot.clone();
        let (size, medium) = (shot.size(), shot.medium());
        let volume = |values| Volume { grid: size.imaged_grid(), values };
        if !size.layers.are_imaged() {
            let second = if with_illumination { Second::Illumination } else { Second::None };
            let [image, light] = self.sums(receiver_traces, second)?;
            let (workspace, mut pairs) = (&mut self.shot.time_loop.workspace, Vec::new());
            if size.column_pairs > 0 {
                pairs = workspace.take_pair_sums()?;
            }
            medium.stretch.scale(&mut pairs, size.imaged()[2].clone());
            let illumination = with_illumination.then(|| volume(light));
            return Ok(Correlation { image: volume(image), illumination, pairs });
        }
        require(!with_illumination, "it images its layers, and so has no illumination")?;
        medium.integrate_backwards(&mut receiver_traces);
        let mut thrice = None;
        if size.layers.imaging == LayerImaging::Whole && self.is_reusable() {
            let mut traces = receiver_traces.clone();
            (0..2).for_each(|_| medium.integrate_backwards(&mut traces));
            thrice = Some(self.sums(traces, Second::EarlierImage)?);
        }
        let once = self.sums(receiver_traces, Second::EarlierImage)?;
        let image = volume(medium.join_correlations(once, thrice));
        Ok(Correlation { image, illumination: None, pairs: Vec::new() })
    }

    /// The image and the `second` sum of one adjoint pass.
    fn sums(&mut self, receiver_traces: Traces, second: Second) -> Result<[Vec<f32>; 2], Error> {
        let (storage, Self { shot, store, .. }) = (self.storage, self);
        // Only reconstruction still needs the sources' wavefield.
        let wavefield = usize::from(storage == Storage::Boundary);
        shot.time_loop.load_traces(Stations::Receivers, receiver_traces)?;
        shot.time_loop.reset(wavefield)?;
        let pass = Pass::backwards(wavefield, Stations::Receivers);
        let products = cross_correlation(wavefield, second);
        let has_column_pairs = shot.time_loop.shot.size().column_pairs > 0;
        store.adjoint(shot, &Adjoint { pass, products, has_column_pairs })?;
        let TimeLoop { shot, workspace, .. } = &mut shot.time_loop;
        workspace.finish()?;
        enter(Phase::Imaging);
        let mut take = |sum| {
            let (mut values, [_, _, depths]) = (workspace.take_volume(sum)?, shot.size().imaged());
            shot.medium().stretch.scale(&mut values, depths);
            Ok::<_, Error>(values)
        };
        Ok([take(IMAGE)?, if second == Second::None { Vec::new() } else { take(SECOND)? }])
    }
}
