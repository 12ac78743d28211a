//! One shot's arrays on the GPU, and the launches that carry out a run and its actions.

use super::boxes::{Boxes, DevicePairs, DeviceProduct, DeviceSnapshot};
use super::compressed::CompressedStack;
use super::layout::View;
use super::tuning::Tuning;
use super::wavefield::{DeviceMedium, FirstStep, Wavefield};
use crate::driver::{Buffer, Gpu, Part};
use echolith_grid::Traces;
use echolith_wave::backend::{
    Action, Array, HaloPlanes, Location, Request, Run, Seams, Snapshot, Stations, Unloaded, Wall,
    Workspace, shape_of,
};
use echolith_wave::scheme::RADIUS;
use echolith_wave::{Error, Size};
use std::sync::Arc;

const HALO_MARK: u8 = b'G';

pub struct CudaShot {
    gpu: Arc<Gpu>,
    size: Size,
    boxes: Boxes,
    medium: DeviceMedium,
    wavefields: Vec<Wavefield>,
    /// Each has the wavefields' layout.
    volumes: Vec<Buffer<f32>>,
    pairs: Option<DevicePairs>,
    store: Buffer<f32>,
    compressed: Option<CompressedStack>,
}

impl CudaShot {
    /// Allocates all that the shot needs, so that compressed snapshots may take the rest.
    pub fn new(gpu: &Arc<Gpu>, request: &Request, tuning: Tuning) -> Result<Self, crate::Error> {
        let shot = &request.shot;
        let medium = DeviceMedium::new(gpu, shot, request.injects_receivers, tuning)?;
        let (layout, boxes) = (medium.layout, Boxes::new(gpu, medium.layout)?);
        let wavefields = (0..request.wavefields).map(|_| Wavefield::new(gpu, shot));
        let wavefields = wavefields.collect::<Result<Vec<_>, _>>()?;
        for (index, values) in shot.medium().arrays().enumerate() {
            let (to, staging) = ((&medium.arrays, index), wavefields[0].level(0, 0));
            boxes.upload(values, &layout.whole(), to, staging)?;
        }
        let volumes = (0..request.volumes).map(|_| gpu.zeros(layout.floats()));
        let (volumes, store) =
            (volumes.collect::<Result<_, _>>()?, gpu.memory.take(request.store_floats)?);
        if request.zeroes_store {
            gpu.stream.clear(&store)?;
        }
        let has_pairs = !shot.column_pairs().is_empty();
        let pairs = has_pairs.then(|| DevicePairs::new(gpu, shot)).transpose()?;
        let compressed =
            request.compresses.then(|| CompressedStack::new(gpu, shot.size())).transpose()?;
        let (gpu, size) = (gpu.clone(), *shot.size());
        Ok(Self { gpu, size, boxes, medium, wavefields, volumes, pairs, store, compressed })
    }

    fn compressed(&mut self) -> &mut CompressedStack {
        self.compressed.as_mut().expect("the request asked for compression")
    }

    fn array(&self, array: Array, field: usize) -> &Buffer<f32> {
        match array {
            Array::Newest(wavefield) => self.wavefields[wavefield].level(field, 0),
            Array::Earlier(wavefield) => self.wavefields[wavefield].level(field, 1),
            Array::Volume(volume) => &self.volumes[volume],
        }
    }

    /// An array that transfers may overwrite.
    fn staging(&self) -> &Buffer<f32> {
        self.array(Array::Earlier(self.wavefields.len() - 1), 0)
    }

    fn act(&mut self, wavefield: usize, action: &Action) -> Result<(), crate::Error> {
        let (Action::Store(Snapshot { field, .. })
        | Action::Accumulate(Snapshot { field, .. }, _)
        | Action::CorrelatePairs(Snapshot { field, .. }, _)
        | Action::SaveWall(Wall { field, .. }, _)
        | Action::RestoreWall(Wall { field, .. }, _)) = *action;
        let (layout, newest) =
            (self.medium.layout, self.array(Array::Newest(wavefield), field).at(0));
        let stored = |offset, cells| View::dense(self.store.at(offset), shape_of(cells));
        let on_device = |cells| DeviceSnapshot::new(layout, &self.medium.snapshot_spans, cells);
        // None if the snapshot is in the codec.
        let view = |Snapshot { cells, location, .. }: &Snapshot| match *location {
            Location::Wavefield => Some(layout.view(newest, cells)),
            Location::Store(offset) => Some(View::dense(self.store.at(offset), shape_of(cells))),
            Location::Codec => None,
        };
        // SAFETY: the drivers name only boxes that lie in the grid, and places in the store that
        // hold them. Snapshots leave the codec in the reverse of the order that they entered it.
        unsafe {
            match action {
                Action::SaveWall(Wall { cells, offset, .. }, level) => self.boxes.copy(
                    layout.view(newest, cells),
                    stored(level + offset, cells),
                    cells,
                ),
                Action::RestoreWall(Wall { cells, offset, .. }, terms) => self.boxes.blend(
                    stored(*offset, cells),
                    terms,
                    layout.view(newest, cells),
                    cells,
                ),
                Action::Store(snapshot) => match (on_device(&snapshot.cells), view(snapshot)) {
                    (snapshot, Some(to)) => self.boxes.store(snapshot, newest, to),
                    (snapshot, None) => self.compressed().encode(snapshot, newest),
                },
                Action::CorrelatePairs(snapshot, adjoint) => self.boxes.correlate_pairs(
                    on_device(&snapshot.cells),
                    view(snapshot).expect("a shot with pairs does not compress"),
                    self.array(Array::Newest(*adjoint), field).at(0),
                    self.pairs.as_ref().expect("the shot has pairs"),
                ),
                Action::Accumulate(snapshot, products) => {
                    let mut pair = [DeviceProduct::default(); 2];
                    for (index, product) in products.iter().enumerate() {
                        let factor =
                            product.factor.map_or(0, |array| self.array(array, field).at(0));
                        pair[index] =
                            DeviceProduct { sum: self.array(product.sum, field).at(0), factor };
                    }
                    match (on_device(&snapshot.cells), view(snapshot)) {
                        (snapshot, Some(from)) => self.boxes.accumulate(snapshot, pair, from),
                        (snapshot, None) => self.compressed().accumulate(snapshot, pair),
                    }
                }
            }
        }
    }
}

/// Fills the `parts` of a halo with what a neighbour exported.
fn import(gpu: &Gpu, parts: Vec<Part>, mut bytes: &[u8]) -> Result<(), Error> {
    HaloPlanes::check(bytes, parts.iter().map(Part::bytes).sum(), HALO_MARK)?;
    for part in parts {
        gpu.stream
            .upload(bytes.split_off(..part.bytes()).expect("the length is checked"), &part)?;
    }
    Ok(())
}

impl Workspace for CudaShot {
    fn reset(&mut self, wavefield: usize, profile: Option<&[f32]>) -> Result<(), Error> {
        let (layout, wavefield) = (self.medium.layout, &mut self.wavefields[wavefield]);
        wavefield.reset(&self.gpu)?;
        let Some(profile) = profile else { return Ok(()) };
        let (profile, whole) = (self.gpu.copy_of(profile)?, layout.whole());
        assert!(profile.count() >= layout.shape().iter().sum());
        let from = View { corner: profile.at(0), plane: 1, row: 1 };
        for i in 0..2 * self.size.equation.fields {
            let to = layout.view(wavefield.level(i / 2, i % 2).at(0), &whole);
            // SAFETY: the profile has a value for each x + y + z, and the level has every cell.
            unsafe { self.boxes.copy(from, to, &whole)? };
        }
        Ok(())
    }

    fn reverse_time(&mut self, wavefield: usize) {
        self.wavefields[wavefield].reverse_time();
    }

    fn advance(&mut self, run: &Run) -> Result<(), Error> {
        let (stepping, mut level) = (run.stepping, run.first_level);
        let mut awaited = run.seams.as_ref().and_then(|seams| Some((seams, seams.receive?)));
        for leg in &run.legs {
            let last_recorded = if stepping.record { leg.end_level } else { 0 };
            let last_injected = if stepping.backwards { level } else { leg.end_level - 1 };
            assert!(last_recorded.max(last_injected) < self.size.levels);
            let (wavefield, medium) = (&mut self.wavefields[stepping.wavefield], &self.medium);
            let mut first_step = FirstStep::Whole;
            if let Some((Seams { own, halos, .. }, receive)) = awaited.take() {
                // An end with no neighbour waits for nothing.
                let [low, high] = halos.map(|it| if it > 0 { 0 } else { 2 * RADIUS as i32 });
                let planes = [own.start as i32 - low, own.end as i32 + high];
                let interior = (leg, FirstStep::Interior(planes));
                // SAFETY: the medium is this shot's, and the samples were just checked.
                unsafe { wavefield.advance(&self.gpu, medium, stepping, level, interior)? };
                for (planes, bytes) in receive()? {
                    import(&self.gpu, wavefield.halo(medium.layout, &planes), &bytes)?;
                }
                first_step = FirstStep::Edges(planes);
            }
            // SAFETY: as above.
            unsafe { wavefield.advance(&self.gpu, medium, stepping, level, (leg, first_step))? };
            leg.actions.iter().try_for_each(|action| self.act(stepping.wavefield, action))?;
            level = leg.end_level;
        }
        Ok(())
    }

    fn load_traces(&mut self, stations: Stations, traces: Traces) -> Result<(), Error> {
        Ok(self
            .gpu
            .stream
            .upload(&traces.values, &self.medium.stations[stations as usize].traces)?)
    }

    fn take_recorded(&mut self) -> Result<Traces, Error> {
        let mut recorded = Traces::zeros(self.size.receivers, self.size.levels);
        self.gpu.stream.download(&self.medium.stations[1].traces, &mut recorded.values)?;
        Ok(recorded)
    }

    fn load_volume(&mut self, volume: usize, values: Vec<f32>) -> Result<(), Error> {
        let to = (&self.volumes[volume], 0);
        Ok(self.boxes.upload(&values, &self.size.imaged(), to, self.staging())?)
    }

    fn take_volume(&mut self, volume: usize) -> Result<Vec<f32>, Error> {
        let values =
            self.boxes.download(&self.volumes[volume], &self.size.imaged(), self.staging())?;
        self.gpu.stream.clear(&self.volumes[volume])?;
        Ok(values)
    }

    fn take_pair_sums(&mut self) -> Result<Vec<f32>, Error> {
        let mut values = vec![0.0; self.size.pair_floats()];
        if let Some(DevicePairs { sums, .. }) = &self.pairs {
            self.gpu.stream.download(sums, &mut values)?;
            self.gpu.stream.clear(sums)?;
        }
        Ok(values)
    }

    fn unload_compressed(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error> {
        Ok(self.compressed().unload(room_bytes)?)
    }

    fn reload_compressed(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        Ok(self.compressed().reload(bytes)?)
    }

    fn export(&mut self, wavefield: usize, planes: &HaloPlanes) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for part in self.wavefields[wavefield].halo(self.medium.layout, planes) {
            let start = bytes.len();
            bytes.resize(start + part.bytes(), 0);
            self.gpu.stream.download(&part, &mut bytes[start..])?;
        }
        bytes.push(HALO_MARK);
        Ok(bytes)
    }

    fn finish(&mut self) -> Result<(), Error> {
        Ok(self.gpu.stream.finish()?)
    }
}
