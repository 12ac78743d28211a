//! The one loop that couples a trace and a tile of the image, in either direction.
//!
//! Lanes run down z. For a strip of depths one vector high, the nodes' values are interpolated in
//! z, then in y for each row, then in x for each column: times by cubics, weights and levels
//! linearly. A tile's values are stored in the order that this visits them: strip, y, x, lane.

use super::nodes::Nodes;
use crate::lattice::{Taps, overlap, shape_of};
use crate::{Operator, Trace};
use echolith_grid::Window;
use echolith_simd::{MOST_LANES, Vector};
use std::ops::Range;

/// Where in a copy of the trace a vector of cells lies.
#[derive(Clone, Copy)]
pub struct SamplePosition<V> {
    sample: V,
    /// Stored a loop ahead of their use, so that no load of a sample waits for its address.
    floors: [i32; MOST_LANES],
}

impl<V: Vector> SamplePosition<V> {
    #[inline(always)]
    unsafe fn fraction(&self) -> V {
        // SAFETY: the caller vouches for the instruction set, and the array holds any vector.
        unsafe { self.sample.sub(V::load_integers(self.floors.as_ptr())) }
    }
}

/// Which way values go between the cells of a tile and the copies of a trace.
pub trait Direction {
    /// How many values the tile and the copies hold.
    fn lengths(&self) -> [usize; 2];

    /// Couples the vector of cells at `cell` to the two samples of a copy around `position`.
    ///
    /// # Safety
    /// As for [`Vector`]; the cells and the samples must exist.
    unsafe fn couple<V: Vector>(
        &mut self,
        cell: usize,
        copy: Range<usize>,
        position: &SamplePosition<V>,
        weight: V,
    );
}

pub struct Migrate<'a> {
    pub cells: &'a mut [f32],
    pub copies: &'a [f32],
}

impl Direction for Migrate<'_> {
    fn lengths(&self) -> [usize; 2] {
        [self.cells.len(), self.copies.len()]
    }

    #[inline(always)]
    unsafe fn couple<V: Vector>(
        &mut self,
        cell: usize,
        copy: Range<usize>,
        position: &SamplePosition<V>,
        weight: V,
    ) {
        // SAFETY: the caller vouches for the cells and the samples.
        unsafe {
            let cells = self.cells.as_mut_ptr().add(cell);
            let [here, next] = V::pairs(position.floors.as_ptr(), self.copies.get_unchecked(copy));
            between(here, next, position.fraction()).mul_add(weight, V::load(cells)).store(cells);
        }
    }
}

pub struct Demigrate<'a> {
    pub cells: &'a [f32],
    pub copies: &'a mut [f32],
}

impl Direction for Demigrate<'_> {
    fn lengths(&self) -> [usize; 2] {
        [self.cells.len(), self.copies.len()]
    }

    #[inline(always)]
    unsafe fn couple<V: Vector>(
        &mut self,
        cell: usize,
        copy: Range<usize>,
        position: &SamplePosition<V>,
        weight: V,
    ) {
        let [mut fractions, mut values] = [[0.0; MOST_LANES]; 2];
        // SAFETY: the caller vouches for the cells, and the arrays hold any vector.
        unsafe {
            position.fraction().store(fractions.as_mut_ptr());
            V::load(self.cells.as_ptr().add(cell)).mul(weight).store(values.as_mut_ptr());
        }
        let copy = &mut self.copies[copy];
        for lane in 0..V::LANES {
            let sample = position.floors[lane] as usize;
            copy[sample] += values[lane] * (1.0 - fractions[lane]);
            copy[sample + 1] += values[lane] * fractions[lane];
        }
    }
}

/// The taps in z of one vector of depths.
#[derive(Clone, Copy, Default)]
struct Strip {
    /// The first lane's first node, within a column of [`Nodes`].
    first: usize,
    /// How many nodes further down each lane's is.
    further: [i32; MOST_LANES],
    cubic: [[f32; MOST_LANES]; 4],
    fraction: [f32; MOST_LANES],
}

/// A strip's values under one column of nodes.
#[derive(Clone, Copy)]
struct Values<V> {
    sample: V,
    weight: V,
    level: V,
}

/// How a trace couples to a strip under one x of a row.
#[derive(Clone, Copy)]
struct Coupling<V> {
    position: SamplePosition<V>,
    weight: V,
    level: V,
}

/// A box of the image, with all that is the same for every trace.
pub struct Tile<V> {
    window: Window,
    nodes: Nodes,
    strips: Vec<Strip>,
    /// The interpolation at each x and y of the window.
    taps: [Vec<Taps>; 2],
    fades: [Vec<f32>; 2],
    /// The strip's values at each column of nodes, by y and then x; then a row that is blended in y.
    columns: Vec<Values<V>>,
    /// The strip's couplings at each x of the current row.
    row: Vec<Coupling<V>>,
}

impl<V: Vector> Tile<V> {
    /// # Safety
    /// The processor must have the instruction set of `V`.
    #[inline(always)]
    pub unsafe fn new(operator: &Operator, window: Window) -> Self {
        let lattice = operator.lattice();
        let nodes = Nodes::new(operator, lattice.nodes_for(&window));
        let strips = window[2].clone().step_by(V::LANES).map(|top| {
            let first = lattice.taps(2, top).first;
            let mut strip = Strip { first: first - nodes.window[2].start, ..Strip::default() };
            for lane in 0..V::LANES {
                let taps = lattice.taps(2, (top + lane).min(window[2].end - 1));
                (strip.further[lane], strip.fraction[lane]) =
                    ((taps.first - first) as i32, taps.fraction);
                (0..4).for_each(|tap| strip.cubic[tap][lane] = taps.cubic[tap]);
            }
            strip
        });
        let [planes, rows, _] = shape_of(&nodes.window);
        // SAFETY: the caller vouches for the instruction set.
        let zero = unsafe { V::splat(0.0) };
        let zeros = Values { sample: zero, weight: zero, level: zero };
        let position = SamplePosition { sample: zero, floors: [0; MOST_LANES] };
        Self {
            strips: strips.collect(),
            taps: [0, 1].map(|axis| window[axis].clone().map(|i| lattice.taps(axis, i)).collect()),
            fades: [0, 1].map(|axis| vec![1.0; window[axis].len()]),
            columns: vec![zeros; planes * (rows + 1)],
            row: vec![Coupling { position, weight: zero, level: zero }; window[0].len()],
            window,
            nodes,
        }
    }

    #[inline(always)]
    pub fn couple(&mut self, operator: &Operator, trace: &Trace, direction: &mut impl Direction) {
        let Some(reached) = overlap(&self.window, &trace.window) else { return };
        let mut part = operator.lattice().nodes_for(&reached);
        part[2] = self.nodes.window[2].clone();
        self.nodes.fill(operator, trace, &part);

        let levels = operator.weights().map_or(1, |weights| weights.levels);
        let cells = self.strips.len() * self.window[0].len() * self.window[1].len() * V::LANES;
        assert_eq!(direction.lengths(), [cells, levels * trace.length]);
        assert!((2..1 << f32::MANTISSA_DIGITS).contains(&trace.length));
        let Some(weights) = operator.weights() else {
            // SAFETY: a tile exists only with its instruction set, and the lengths are as asserted.
            return unsafe { self.sweep::<false>(&reached, &part, trace.length, 1, direction) };
        };
        let image = &operator.settings().image;
        for &axis in image.axes().iter().filter(|&&axis| axis < 2) {
            let [low_m, high_m] = trace.between_m(axis);
            let first_m = image.position_m(axis, self.window[axis].start);
            let (low_m, high_m) = ((low_m - first_m) as f32, (high_m - first_m) as f32);
            for (index, fade) in (0..).zip(&mut self.fades[axis]) {
                let at_m = index as f32 * image.spacing_m[axis] as f32;
                *fade = weights.aperture.at((low_m - at_m).max(at_m - high_m));
            }
        }
        // SAFETY: as above.
        unsafe { self.sweep::<true>(&reached, &part, trace.length, levels, direction) }
    }

    /// # Safety
    /// `direction` must hold this tile's cells, and `levels` copies of `length`.
    #[inline(always)]
    unsafe fn sweep<const WEIGHTED: bool>(
        &mut self,
        reached: &Window,
        part: &Window,
        length: usize,
        levels: usize,
        direction: &mut impl Direction,
    ) {
        let [planes, rows, node_depths] = shape_of(&self.nodes.window);
        let [samples, weights, node_levels] =
            [&self.nodes.samples, &self.nodes.weights, &self.nodes.levels]
                .map(|array| array.as_ptr());
        let [first_x, first_y] = [0, 1].map(|axis| self.nodes.window[axis].start);
        let is_3d = rows > 1;
        // The outermost nodes served only for differences.
        let node_xs = part[0].start + 1 - first_x..part[0].end - 1 - first_x;
        let node_ys =
            if is_3d { part[1].start + 1 - first_y..part[1].end - 1 - first_y } else { 0..1 };
        let [xs, ys] = [0, 1].map(|a| {
            reached[a].start - self.window[a].start..reached[a].end - self.window[a].start
        });
        let (columns, blended) = self.columns.split_at_mut(planes * rows);
        // SAFETY: the arrays of nodes have room for a vector at any node. Samples and levels are
        // limited to what the caller vouches for, and cells are counted within the tile.
        unsafe {
            let (last, one) = (V::splat((length - 2) as f32), V::splat(1.0));
            let top_level = V::splat((levels - 1) as f32);
            for (number, strip) in self.strips.iter().enumerate() {
                // A copy, which the compiler may keep in registers.
                let depths = *strip;
                for y in node_ys.clone() {
                    let mut first =
                        self.nodes.column(first_x + node_xs.start, first_y + y) + strip.first;
                    for values in &mut columns[y * planes..][node_xs.clone()] {
                        values.sample = depths.cubic(samples.add(first));
                        if WEIGHTED {
                            values.weight = depths.linear(weights.add(first));
                            values.level = depths.linear(node_levels.add(first));
                        }
                        first += rows * node_depths;
                    }
                }
                for y in ys.clone() {
                    if is_3d {
                        let taps = &self.taps[1][y];
                        let around = &columns[(taps.first - first_y) * planes..][..4 * planes];
                        for x in node_xs.clone() {
                            blended[x] = blend::<V, WEIGHTED>(around.as_ptr().add(x), planes, taps);
                        }
                    }
                    let nodes = if is_3d { blended.as_ptr() } else { columns.as_ptr() };
                    // Two short loops overlap their turns better than one long chain.
                    let row = &mut self.row[xs.clone()];
                    for (slot, taps) in row.iter_mut().zip(&self.taps[0][xs.clone()]) {
                        let values = blend::<V, WEIGHTED>(nodes.add(taps.first - first_x), 1, taps);
                        slot.position.sample = values.sample.limit(last);
                        slot.position.sample.store_floors(slot.position.floors.as_mut_ptr());
                        if WEIGHTED {
                            (slot.weight, slot.level) =
                                (values.weight, values.level.limit(top_level));
                        }
                    }
                    let mut cell = ((number * self.window[1].len() + y) * self.window[0].len()
                        + xs.start)
                        * V::LANES;
                    let row_fade = self.fades[1][y];
                    for (values, fade) in row.iter().zip(&self.fades[0][xs.clone()]) {
                        if !WEIGHTED {
                            direction.couple(cell, 0..length, &values.position, one);
                        } else if values.weight.mul(last.sub(values.position.sample)).any_positive()
                        {
                            let weight = values.weight.mul(V::splat(fade * row_fade));
                            couple_levels(direction, cell, [levels, length], values, weight);
                        }
                        cell += V::LANES;
                    }
                }
            }
        }
    }
}

/// Each lane shares its weight between the two copies around its level.
#[inline(always)]
unsafe fn couple_levels<V: Vector>(
    direction: &mut impl Direction,
    cell: usize,
    [levels, length]: [usize; 2],
    values: &Coupling<V>,
    weight: V,
) {
    // SAFETY: the caller vouches for the cell, and for the samples in each copy.
    unsafe {
        let (one, mut beyond, mut left) = (V::splat(1.0), values.level, weight);
        for level in 0..levels {
            let passed_on = beyond.limit(one).mul(weight);
            let share = left.sub(passed_on);
            if share.any_positive() {
                direction.couple(
                    cell,
                    level * length..(level + 1) * length,
                    &values.position,
                    share,
                );
            }
            if !beyond.any_positive() {
                break;
            }
            (beyond, left) = (beyond.sub(one), passed_on);
        }
    }
}

impl Strip {
    #[inline(always)]
    unsafe fn cubic<V: Vector>(&self, nodes: *const f32) -> V {
        // SAFETY: the caller vouches for a vector at each of four nodes.
        unsafe {
            let mut sum =
                V::load(nodes).pick(self.further.as_ptr()).mul(V::load(self.cubic[0].as_ptr()));
            for tap in 1..4 {
                let values = V::load(nodes.add(tap)).pick(self.further.as_ptr());
                sum = values.mul_add(V::load(self.cubic[tap].as_ptr()), sum);
            }
            sum
        }
    }

    #[inline(always)]
    unsafe fn linear<V: Vector>(&self, nodes: *const f32) -> V {
        // SAFETY: as for `cubic`.
        unsafe {
            let above = V::load(nodes.add(1)).pick(self.further.as_ptr());
            let below = V::load(nodes.add(2)).pick(self.further.as_ptr());
            between(above, below, V::load(self.fraction.as_ptr()))
        }
    }
}

/// Interpolates among four columns that are `stride` apart.
#[inline(always)]
unsafe fn blend<V: Vector, const WEIGHTED: bool>(
    first: *const Values<V>,
    stride: usize,
    taps: &Taps,
) -> Values<V> {
    // SAFETY: the caller vouches for the instruction set and the four columns.
    unsafe {
        let (near, far) = (&*first.add(stride), &*first.add(2 * stride));
        let mut values = Values { sample: (*first).sample.mul(V::splat(taps.cubic[0])), ..*near };
        for tap in 1..4 {
            values.sample =
                (*first.add(tap * stride)).sample.mul_add(V::splat(taps.cubic[tap]), values.sample);
        }
        if WEIGHTED {
            values.weight = between(near.weight, far.weight, V::splat(taps.fraction));
            values.level = between(near.level, far.level, V::splat(taps.fraction));
        }
        values
    }
}

#[inline(always)]
unsafe fn between<V: Vector>(from: V, to: V, fraction: V) -> V {
    // SAFETY: the caller vouches for the instruction set.
    unsafe { to.sub(from).mul_add(fraction, from) }
}
