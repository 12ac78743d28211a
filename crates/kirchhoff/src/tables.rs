//! Traveltime tables, solved at control points and shared by all the stations between them.

use crate::eikonal::{self, FastMarching, value_at};
use crate::lattice::{clamped_index, shape_of};
use crate::sweeping::{self, FastSweeping};
use crate::{Error, Lattice, Settings, ensure_at_most};
use echolith_grid::{Grid, Interpolation, Point, Regrid, Volume, Window, cells_of};
use echolith_imaging::{Model, Rock};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// The indices in x, y and depth of a point from which a table is solved.
pub(crate) type ControlPoint = [usize; 3];

/// The first arrivals from one control point.
pub struct Table {
    /// Its control point, which names it also after it is solved again.
    pub key: ControlPoint,
    /// The nodes of the lattice that it covers; all of them in depth.
    pub nodes: Window,
    /// Time over distance, in C order.
    pub mean_slowness: Vec<f32>,
}

impl Table {
    pub(crate) fn column(&self, x: usize, y: usize) -> &[f32] {
        let [xs, ys, zs] = &self.nodes;
        &self.mean_slowness[((x - xs.start) * ys.len() + y - ys.start) * zs.len()..][..zs.len()]
    }
}

/// The tables that one chunk needs.
pub(crate) type Solved = BTreeMap<ControlPoint, Arc<Table>>;

/// A table's place in the cache. The table is solved outside the cache's lock, and only once.
#[derive(Default)]
struct Slot {
    /// Whether some thread has set out to solve it.
    is_claimed: AtomicBool,
    table: OnceLock<Arc<Table>>,
}

#[derive(Default)]
struct Cache {
    /// Each table's slot, with the clock at its last use.
    tables: HashMap<ControlPoint, (u64, Arc<Slot>)>,
    clock: u64,
    solved: usize,
}

pub(crate) struct Tables {
    lattice: Grid,
    /// The slowness, on a grid that has `refinement` cells for each of the lattice's.
    slowness: Volume,
    /// The anisotropy on that grid, if there is any.
    rocks: Option<Vec<Rock>>,
    refinement: [usize; 3],
    control_points_m: [Vec<f64>; 3],
    /// How many nodes a table extends to each side of its control point.
    reach: [usize; 2],
    /// How many tables the cache holds.
    pub capacity: usize,
    cache: Mutex<Cache>,
}

impl Tables {
    /// `spacing_m` is the spacing that the lattice was asked to have.
    pub fn new(
        model: &Model,
        lattice: &Lattice,
        spacing_m: f64,
        settings: &Settings,
        memory_bytes: u64,
    ) -> Result<Self, Error> {
        let (lattice, velocity) = (lattice.grid, model.velocity);
        // Rock changes fastest with depth. A plane costs little enough to be solved more finely.
        let (cells_per_spacing, spacings_per_point) =
            if lattice.is_3d() { ([1.0, 1.0, 3.0], 3.0) } else { ([2.0, 1.0, 3.0], 1.5) };
        let (mut fine, mut refinement) = (lattice, [1; 3]);
        let mut counts = [1.0; 3];
        for &axis in lattice.axes() {
            let cells =
                (lattice.spacing_m[axis] / spacing_m * cells_per_spacing[axis]).round().max(1.0);
            counts[axis] = (lattice.shape[axis] - 1) as f64 * cells + 1.0;
            (refinement[axis], fine.shape[axis]) = (cells as usize, counts[axis] as usize);
            fine.spacing_m[axis] /= cells;
        }
        let advice = "raise kirchhoff.table_spacing_m, or --memory";
        // Resampling the velocity holds the grid twice, and its four other parameters are held beside the rocks.
        let is_isotropic = model.equation()?.0.anisotropy.is_none();
        let bytes = if is_isotropic {
            2 * size_of::<f32>()
        } else {
            5 * size_of::<f32>() + size_of::<Rock>()
        };
        let most = (memory_bytes as f64 / bytes as f64).min(2e9);
        ensure_at_most(counts.iter().product(), most, "the grid for traveltimes", advice)?;

        let apart_m = spacings_per_point * spacing_m;
        let strides = [0, 1].map(|a| {
            ((apart_m / lattice.spacing_m[a]).round() as usize)
                .clamp(1, (lattice.shape[a] / 6).max(1))
        });
        let [xs, ys] = [0, 1].map(|axis| {
            let last = lattice.shape[axis] - 1;
            let nodes = (0..last).step_by(strides[axis]).chain([last]);
            nodes.map(|node| lattice.position_m(axis, node)).collect()
        });
        // Levels start and end at the stations' own depths, so a flat survey needs only one.
        let [top_m, bottom_m] = settings
            .spread
            .depths_m
            .map(|depth_m| depth_m.clamp(lattice.origin_m[2], lattice.end_m()[2]));
        let gaps = ((bottom_m - top_m) / spacing_m - 0.01).ceil().max(0.0);
        let level_m = |level| top_m + (bottom_m - top_m) * level as f64 / gaps.max(1.0);
        let reach = [0, 1].map(|axis| {
            let reach_m = settings.spread.offsets_m[axis] + settings.aperture_m;
            (reach_m / lattice.spacing_m[axis]).min(1e9) as usize + strides[axis] + 5
        });
        Ok(Self {
            lattice,
            slowness: Regrid::new(velocity.grid, fine, Interpolation::Average)
                .apply(&velocity.values, f32::recip),
            rocks: model.rocks_on(fine)?,
            refinement,
            control_points_m: [xs, ys, (0..=gaps as usize).map(level_m).collect()],
            reach,
            capacity: usize::MAX,
            cache: Mutex::default(),
        })
    }

    fn widest_shape(&self) -> [usize; 3] {
        let [nx, ny, nz] = self.lattice.shape;
        [nx.min(2 * self.reach[0] + 1), ny.min(2 * self.reach[1] + 1), nz]
    }

    pub fn table_bytes(&self) -> usize {
        size_of::<f32>() * self.widest_shape().iter().product::<usize>()
    }

    /// What a thread holds while it solves.
    pub fn solver_bytes(&self) -> usize {
        let nodes =
            self.lattice.axes().iter().map(|&a| self.widest_shape()[a] * self.refinement[a] + 4);
        let each =
            if self.rocks.is_some() { sweeping::BYTES_PER_NODE } else { eikonal::BYTES_PER_NODE };
        each * nodes.product::<usize>()
    }

    /// The most that the model on its grid takes, as it does while it is made.
    pub fn model_bytes(&self) -> usize {
        let rocks = self
            .rocks
            .as_ref()
            .map_or(0, |it| size_of_val(&it[..]) + 4 * size_of::<f32>() * it.len());
        size_of_val(&self.slowness.values[..]) + rocks
    }

    pub fn control_points_around(&self, low_m: Point, high_m: Point) -> usize {
        let counts = self.control_points_m.iter().enumerate().map(|(axis, along)| {
            let inside = along.iter().filter(|&&at_m| (low_m[axis]..=high_m[axis]).contains(&at_m));
            (inside.count() + 2).min(along.len())
        });
        counts.product()
    }

    /// The most tables that one trace can need.
    pub fn most_per_trace(&self) -> usize {
        2 * self.control_points_m.iter().map(|along| along.len().min(2)).product::<usize>()
    }

    pub fn solved(&self) -> usize {
        self.cache.lock().expect("nothing panics under this lock").solved
    }

    pub fn forget(&self) {
        self.cache.lock().expect("nothing panics under this lock").tables.clear();
    }

    pub fn slowness_at(&self, station_m: Point) -> f32 {
        value_at(&self.slowness, station_m) as f32
    }

    /// The one to eight control points around a station, and the weight of each.
    pub fn control_points_of(
        &self,
        station_m: Point,
    ) -> impl Iterator<Item = (ControlPoint, f32)> + use<> {
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let along = &self.control_points_m[axis];
            let before = along.partition_point(|&at| at <= station_m[axis]).saturating_sub(1);
            let share = along
                .get(before + 1)
                .map_or(0.0, |next_m| (station_m[axis] - along[before]) / (next_m - along[before]));
            match share {
                ..1e-6 => [Some((before, 1.0)), None],
                0.999_999.. => [Some((before + 1, 1.0)), None],
                _ => [Some((before, 1.0 - share)), Some((before + 1, share))],
            }
        });
        (0..8).filter_map(move |corner| {
            let (x, y, z) = (xs[corner / 4]?, ys[corner / 2 % 2]?, zs[corner % 2]?);
            Some(([x.0, y.0, z.0], (x.1 * y.1 * z.1) as f32))
        })
    }

    pub fn first_control_point(&self, station_m: Point) -> ControlPoint {
        self.control_points_of(station_m).next().expect("a station has a control point").0
    }

    /// The tables of `points`. It solves those that are new, and only then waits for those that other
    /// threads are solving. `next_use` says when a cached table will be needed again, if ever, and
    /// `go_on` is asked before each solution.
    pub fn get(
        &self,
        points: BTreeSet<ControlPoint>,
        next_use: impl Fn(&ControlPoint) -> Option<usize>,
        go_on: impl Fn() -> Result<(), Error> + Sync,
    ) -> Result<Solved, Error> {
        let table = |point: ControlPoint, slot: &Slot| {
            go_on().map(|()| Arc::clone(slot.table.get_or_init(|| Arc::new(self.solve(point)))))
        };
        let slots = self.slots(points, next_use);
        slots.par_iter().with_max_len(1).try_for_each(|(point, slot)| {
            let is_ours = !slot.is_claimed.swap(true, Ordering::Relaxed);
            if is_ours { table(*point, slot).map(drop) } else { Ok(()) }
        })?;
        slots.iter().map(|(point, slot)| Ok((*point, table(*point, slot)?))).collect()
    }

    /// Finds or makes a slot for each point. To make room it drops the tables that are needed latest
    /// (Belady, 1966). Dropping the oldest would drop each just before the next batch needs it.
    fn slots(
        &self,
        points: BTreeSet<ControlPoint>,
        next_use: impl Fn(&ControlPoint) -> Option<usize>,
    ) -> Vec<(ControlPoint, Arc<Slot>)> {
        let mut guard = self.cache.lock().expect("nothing panics under this lock");
        let Cache { tables, clock, solved } = &mut *guard;
        *clock += 1;
        *solved += points.iter().filter(|point| !tables.contains_key(*point)).count();
        let slot_of = |point| {
            let (used, slot) = tables.entry(point).or_default();
            *used = *clock;
            (point, Arc::clone(slot))
        };
        let slots = points.into_iter().map(slot_of).collect();
        if tables.len() > self.capacity {
            let mut ranked = Vec::from_iter(tables.iter().map(|(point, (used, slot))| {
                // A table that is in use would stay in memory all the same.
                let is_in_use = Arc::strong_count(slot) > 1
                    || slot.table.get().is_some_and(|table| Arc::strong_count(table) > 1);
                (is_in_use, next_use(point).map(Reverse), *used, *point)
            }));
            ranked.sort_unstable();
            ranked.truncate(ranked.len() - self.capacity);
            ranked.iter().for_each(|(.., point)| drop(tables.remove(point)));
        }
        slots
    }

    fn solve(&self, point: ControlPoint) -> Table {
        let point_m = [0, 1, 2].map(|axis| self.control_points_m[axis][point[axis]]);
        let [xs, ys] = [0, 1].map(|axis| {
            let node = clamped_index(&self.lattice, axis, point_m[axis]).round() as usize;
            node.saturating_sub(self.reach[axis])
                ..(node + self.reach[axis] + 1).min(self.lattice.shape[axis])
        });
        let nodes = [xs, ys, 0..self.lattice.shape[2]];
        let by = self.refinement;
        let fine = [0, 1, 2].map(|a| nodes[a].start * by[a]..(nodes[a].end - 1) * by[a] + 1);
        let arrivals: Box<dyn Fn([usize; 3]) -> f32> = match &self.rocks {
            Some(rocks) => {
                let solved = FastSweeping::solve(&self.slowness, rocks, &fine, point_m);
                Box::new(move |cell| solved.mean_slowness(cell))
            }
            None => {
                let solved = FastMarching::solve(&self.slowness, &fine, point_m);
                Box::new(move |cell| solved.mean_slowness(cell))
            }
        };
        let shape = shape_of(&nodes);
        let mut mean_slowness = Vec::with_capacity(shape.iter().product());
        mean_slowness.extend(
            cells_of(&shape.map(|count| 0..count))
                .map(|cell| arrivals([0, 1, 2].map(|axis| cell[axis] * by[axis]))),
        );
        Table { key: point, nodes, mean_slowness }
    }
}
