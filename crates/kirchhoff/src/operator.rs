//! What all batches of a migration share: the lattice, the weights and the traveltimes.

use crate::filter::Filter;
use crate::lattice::{FEWEST_CELLS, overlap};
use crate::tables::{Solved, Tables};
use crate::{Domain, Error, Lattice, Rays, Settings, Station, Weights, rms};
use echolith_grid::{AnyVolume, Interpolation, Point, Regrid, Volume, Window};
use echolith_imaging::{Model, Rock};

/// A chunk's copies are read again for each tile of the image, so they should stay in the cache.
pub(crate) const CHUNK_SAMPLES: usize = 1 << 20;

/// Memory that an operator needs, besides traces and images.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryNeeds {
    pub velocity_bytes: usize,
    pub table_bytes: usize,
    /// What each thread holds while it solves a table.
    pub solver_bytes: usize,
    /// What each batch in progress holds, with `fewest_tables` at least.
    pub chunk_bytes: usize,
    pub fewest_tables: usize,
    pub most_tables: usize,
}

enum Traveltimes {
    Depth(Box<Tables>),
    Time { rms: Volume, eta: Option<Volume>, datum_m: f64 },
}

/// A job's migration operator. Threads share one, and with it the traveltime tables.
pub struct Operator {
    settings: Settings,
    lattice: Lattice,
    /// What the lattice was asked to have.
    spacing_m: f64,
    pub(crate) weights: Weights,
    times: Traveltimes,
    /// How many of the cached tables one of the batches in progress can count on.
    pub(crate) tables_per_batch: usize,
}

impl Operator {
    pub fn new(velocity: &AnyVolume, settings: Settings) -> Result<Self, Error> {
        Self::within(&Model::new(velocity), settings, u64::MAX)
    }

    /// Refuses at once if the grid for traveltimes alone would take more than `memory_bytes`.
    /// A model in time has effective parameters, of which only η counts; see [`crate::rms_model`].
    pub fn within(earth: &Model, settings: Settings, memory_bytes: u64) -> Result<Self, Error> {
        let velocity = earth.velocity;
        let (total, slowest_m_s) =
            velocity.values.iter().fold((0.0, f32::MAX), |(total, least), &v| {
                (total + f64::from(v.recip()), least.min(v))
            });
        let typical_m_s = velocity.values.len() as f64 / total;
        let image = &settings.image;
        let wavelengths = if image.is_3d() { 1.2 } else { 0.6 };
        let model = &velocity.grid;
        let lengths =
            model.axes().iter().filter(|&&axis| axis < 2 || settings.domain == Domain::Depth);
        let shortest_m =
            lengths.map(|&a| model.shape[a] as f64 * model.spacing_m[a]).fold(f64::MAX, f64::min);
        let [xs, ys] = [0, 1].map(|axis| {
            let reach_m = settings.aperture_m + settings.spread.offsets_m[axis];
            let low_m = model.origin_m[axis].max(image.origin_m[axis] - reach_m);
            [low_m, model.end_m()[axis].min(image.end_m()[axis] + reach_m)]
        });
        // A thin model needs closer nodes, but those closer than the image's traces go unused.
        let traces_m = image.spacing_m[0].min(image.spacing_m[usize::from(image.is_3d())]);
        let for_thickness_m = (shortest_m / FEWEST_CELLS as f64).max(traces_m);
        let spacing_m = (settings.table_spacing_m)
            .unwrap_or((wavelengths * typical_m_s / settings.max_hz).min(for_thickness_m));
        let (lattice, times) = match settings.domain {
            Domain::Depth => {
                let vertical_m = if image.is_3d() { spacing_m * 2.0 / 3.0 } else { spacing_m };
                let lattice = Lattice::new(
                    image,
                    [xs, ys, [model.origin_m[2], model.end_m()[2]]],
                    [spacing_m, spacing_m, vertical_m],
                );
                let tables = Tables::new(earth, &lattice, spacing_m, &settings, memory_bytes)?;
                (lattice, Traveltimes::Depth(Box::new(tables)))
            }
            Domain::Time { datum_m } => {
                let lattice = Lattice::new(
                    image,
                    [xs, ys, [0.0; 2]],
                    [spacing_m, spacing_m, spacing_m / typical_m_s],
                );
                let regrid = Regrid::new(velocity.grid, lattice.grid, Interpolation::Linear);
                let rms = regrid.apply(&velocity.values, |v| v);
                let eta = earth.rocks_on(lattice.grid)?.map(|rocks| Volume {
                    grid: lattice.grid,
                    values: rocks.iter().map(Rock::eta).collect(),
                });
                (lattice, Traveltimes::Time { rms, eta, datum_m })
            }
        };
        let weights = Weights::new(&settings, slowest_m_s.into());
        Ok(Self { settings, lattice, spacing_m, weights, times, tables_per_batch: usize::MAX })
    }

    /// The same operator, with its limits, in another model on the same grid. Its own tables go.
    pub fn moved_to(&self, earth: &Model) -> Result<Self, Error> {
        let settings = Settings { table_spacing_m: Some(self.spacing_m), ..self.settings.clone() };
        let mut moved = Self::within(earth, settings, u64::MAX)?;
        moved.tables_per_batch = self.tables_per_batch;
        if let (Some(own), Traveltimes::Depth(tables)) = (self.tables(), &mut moved.times) {
            tables.capacity = own.capacity;
            own.forget();
        }
        Ok(moved)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn lattice(&self) -> &Lattice {
        &self.lattice
    }

    /// The amplitude weights; none for a raw image.
    pub fn weights(&self) -> Option<&Weights> {
        (!self.settings.raw).then_some(&self.weights)
    }

    /// The RMS velocities on the lattice, for a time migration.
    pub fn rms(&self) -> Option<&Volume> {
        match &self.times {
            Traveltimes::Depth(_) => None,
            Traveltimes::Time { rms, .. } => Some(rms),
        }
    }

    /// The effective η on the lattice, for a time migration that has one.
    pub fn eta(&self) -> Option<&Volume> {
        match &self.times {
            Traveltimes::Depth(_) => None,
            Traveltimes::Time { eta, .. } => eta.as_ref(),
        }
    }

    pub(crate) fn tables(&self) -> Option<&Tables> {
        match &self.times {
            Traveltimes::Depth(tables) => Some(tables),
            Traveltimes::Time { .. } => None,
        }
    }

    /// The record time that traveltimes count from.
    pub fn delay_s(&self) -> f64 {
        crate::filter::delay_s(&self.settings.wavelet)
    }

    pub fn needs(&self) -> MemoryNeeds {
        let chunk_bytes = 2 * CHUNK_SAMPLES * size_of::<f32>();
        match &self.times {
            Traveltimes::Depth(tables) => MemoryNeeds {
                velocity_bytes: tables.model_bytes(),
                table_bytes: tables.table_bytes(),
                solver_bytes: tables.solver_bytes(),
                chunk_bytes,
                fewest_tables: tables.most_per_trace(),
                most_tables: tables.control_points_around([f64::MIN; 3], [f64::MAX; 3]),
            },
            Traveltimes::Time { rms, eta, .. } => MemoryNeeds {
                // η is made from four parameters and their rocks.
                velocity_bytes: size_of_val(&rms.values[..]) * if eta.is_some() { 10 } else { 1 },
                chunk_bytes,
                ..MemoryNeeds::default()
            },
        }
    }

    /// How many tables serve the box around `stations_m`.
    pub fn tables_around(&self, stations_m: impl IntoIterator<Item = Point>) -> usize {
        let (mut low_m, mut high_m) = ([f64::MAX; 3], [f64::MIN; 3]);
        for station_m in stations_m {
            low_m = [0, 1, 2].map(|axis| low_m[axis].min(station_m[axis]));
            high_m = [0, 1, 2].map(|axis| high_m[axis].max(station_m[axis]));
        }
        self.tables().map_or(0, |tables| tables.control_points_around(low_m, high_m))
    }

    /// The tables that a batch needs in the cache to run at full speed: the most that serve any one of
    /// `batches`, which are given by their stations. With fewer, every batch solves the rest again,
    /// and that can cost many times more than summing its traces.
    pub fn tables_for_full_speed(
        &self,
        batches: impl IntoIterator<Item = impl IntoIterator<Item = Point>>,
    ) -> usize {
        batches.into_iter().map(|stations_m| self.tables_around(stations_m)).max().unwrap_or(0)
    }

    /// Keeps at most `count` tables, or the fewest that will do, while `batches` run at once.
    pub fn limit_tables(&mut self, count: usize, batches: usize) {
        if let Traveltimes::Depth(tables) = &mut self.times {
            self.tables_per_batch = (count / batches).max(tables.most_per_trace());
            tables.capacity = count.max(self.tables_per_batch * batches);
        }
    }

    /// How many tables have been solved so far, counting those that were solved again.
    pub fn tables_solved(&self) -> usize {
        self.tables().map_or(0, Tables::solved)
    }

    /// Refuses a sampling that cannot be filtered, as migrating would.
    pub fn check_sampling(&self, samples: usize, interval_s: f64) -> Result<(), Error> {
        Filter::new(&self.settings, self.weights.levels, samples, interval_s).map(drop)
    }

    /// The part of the image that traces with stations between two corners can reach.
    pub fn window(&self, a_m: Point, b_m: Point) -> Option<Window> {
        let Settings { image, aperture_m, .. } = &self.settings;
        let mut window = image.whole();
        for &axis in image.axes().iter().filter(|&&axis| axis < 2) {
            let sample = |at_m: f64| image.index_at(axis, at_m);
            let first = (sample(a_m[axis].min(b_m[axis]) - aperture_m) - 1e-6).ceil();
            let last = (sample(a_m[axis].max(b_m[axis]) + aperture_m) + 1e-6).floor();
            window[axis] = first as usize..((last + 1.0) as usize).min(image.shape[axis]);
        }
        overlap(&window, &window)
    }

    /// A station with its traveltimes. `solved` has the tables of all its control points.
    pub(crate) fn station(&self, position_m: Point, solved: &Solved) -> Station {
        match &self.times {
            Traveltimes::Time { rms, datum_m, .. } => rms::station(rms, *datum_m, position_m),
            Traveltimes::Depth(tables) => {
                let blend = tables
                    .control_points_of(position_m)
                    .map(|(at, share)| (solved[&at].clone(), share));
                let velocity_m_s = tables.slowness_at(position_m).recip();
                Station { position_m, velocity_m_s, rays: Rays::Tabled(blend.collect()) }
            }
        }
    }
}
