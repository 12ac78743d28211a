//! One time step of one tile: the Laplacian, and the leapfrog in time.
//!
//! Arrays follow [`super::layout::Layout`]. The new level overwrites the one before the last. Vectors run along
//! z, and several x-planes are updated at once, so that they share their
//! neighbours in registers. Everything is inlined into one function for each instruction set.

use super::cpml::CpmlLayer;

use super::layout::LINE;
use super::step::{PLANES, Position, Step, Tile};

use crate::scheme::{CENTRE, RADIUS, SECOND};
use echolith_simd::{Instructions, Kernel, Vector, opaque, opaque_bytes};
use std::marker::PhantomData;
use std::ops::Range;

/// What (v Δt / Δz)² multiplies in an equation that is built on the Laplacian.
pub trait SpatialTerm {
    /// The number of the equation's coefficient fields.
    const COEFFICIENTS: usize;

    /// The term of a vector of cells, whose wavefield is `centre`. Their first coefficient is at
    /// `coefficients`, and each later one `stride` floats on.
    ///
    /// # Safety
    /// The processor has `V`'s instructions, and those coefficients exist.
    unsafe fn of<V: Vector>(laplacian: V, centre: V, coefficients: *const f32, stride: usize) -> V;
}

/// # Safety
/// `step` points at arrays of its layout's sizes, all in one allocation; the tile lies in the grid;
/// and no other thread writes within [`RADIUS`] of it or reads what it writes.
pub unsafe fn update<T: SpatialTerm>(instructions: Instructions, step: &Step, tile: &Tile) {
    struct Update<'a, T>(&'a Step<'a>, &'a Tile, PhantomData<T>);

    impl<T: SpatialTerm> Kernel for Update<'_, T> {
        #[inline(always)]
        unsafe fn run<V: Vector>(self) {
            // SAFETY: only `update` makes this kernel, and passes on its caller's promises.
            unsafe {
                let Self(step, Tile { xs, ys }, _) = self;
                for x in xs.clone().step_by(PLANES) {
                    let block = Tile { xs: x..xs.end.min(x + PLANES), ys: ys.clone() };
                    if step.layout.is_3d() {
                        update_rows::<T, V, true>(step, &block)
                    } else {
                        update_rows::<T, V, false>(step, &block)
                    }
                }
            }
        }
    }
    assert!(step.layout.medium_arrays > T::COEFFICIENTS);
    instructions.run(Update::<T>(step, tile, PhantomData));
}

/// Rows in a side layer go one by one: four at once would be too many streams for the cache.
#[inline(always)]
unsafe fn update_rows<T: SpatialTerm, V: Vector, const IS_3D: bool>(
    step: &Step,
    Tile { xs, ys }: &Tile,
) {
    let layout = step.layout;
    let clear_in_x = !layout.in_layer(0, xs.start) && !layout.in_layer(0, xs.end - 1);
    let none = Layers { x: None, y: None, z: None };
    for y in ys.clone() {
        let span = step.spans.depths(xs.start, y);
        if span.is_empty() {
            continue;
        }
        let depths = span.start / V::LANES * V::LANES..span.end.next_multiple_of(V::LANES);
        let in_y = IS_3D && layout.in_layer(1, y);
        // SAFETY: the rows lie in the tile, and each is given only the layers that it lies in.
        unsafe {
            if clear_in_x && !in_y {
                Rows::<T, IS_3D, PLANES>::new(step, xs.start, y).update::<V>(step, &depths, none);
                continue;
            }
            for x in xs.clone() {
                let row = Rows::<T, IS_3D, 1>::new(step, x, y);
                let (layer_x, layer_y) =
                    (|| CpmlLayer::new(step, x, y, false), || CpmlLayer::new(step, x, y, false));
                match (layout.in_layer(0, x), in_y) {
                    (false, false) => row.update::<V>(step, &depths, none),
                    (false, true) => {
                        row.update::<V>(step, &depths, Layers { y: Some(&layer_y()), ..none })
                    }
                    (true, false) => {
                        row.update::<V>(step, &depths, Layers { x: Some(&layer_x()), ..none })
                    }
                    (true, true) => {
                        let both = Layers { x: Some(&layer_x()), y: Some(&layer_y()), z: None };
                        row.update::<V>(step, &depths, both);
                    }
                }
            }
        }
    }
}

/// The layers that a vector lies in. Which are present is known wherever it is inlined.
#[derive(Clone, Copy)]
struct Layers<'a> {
    x: Option<&'a CpmlLayer<0>>,
    y: Option<&'a CpmlLayer<1>>,
    z: Option<&'a CpmlLayer<2>>,
}

/// The rows at `y` of `COUNT` planes from `x` on, in 3-D if `IS_3D`. Its methods need what
/// [`update`] needs.
struct Rows<T, const IS_3D: bool, const COUNT: usize> {
    x: usize,
    y: usize,
    /// The start of the first row.
    now: *const f32,
    /// The floats from a cell of `now` to the same cell in the other arrays.
    to_next: isize,
    to_courant_squared: isize,
    array_floats: usize,
    /// See [`Step::depth_weights`].
    depth_weights: [*const f32; 2],
    /// The strides in bytes, so that an address can scale them by 2 and 4, and needs no register for those.
    row_bytes: usize,
    plane_bytes: usize,
    term: PhantomData<T>,
}

impl<T: SpatialTerm, const IS_3D: bool, const COUNT: usize> Rows<T, IS_3D, COUNT> {
    #[inline(always)]
    unsafe fn new(step: &Step, x: usize, y: usize) -> Self {
        // SAFETY: the arrays share an allocation.
        unsafe {
            Self {
                x,
                y,
                now: step.now.add(step.layout.offset(x, y)),
                to_next: step.next.cast_const().offset_from(step.now),
                to_courant_squared: step.courant_squared.offset_from(step.now),
                array_floats: step.layout.array_floats(),
                depth_weights: [step.depth_weights[0].as_ptr(), step.depth_weights[1].as_ptr()],
                term: PhantomData,
                row_bytes: opaque_bytes(step.layout.row),
                plane_bytes: opaque_bytes(step.layout.plane),
            }
        }
    }

    /// The top layer, what lies between, and the bottom layer, as far as they are in `depths`.
    #[inline(always)]
    unsafe fn update<V: Vector>(&self, step: &Step, depths: &Range<usize>, sides: Layers) {
        let [top, bottom] = step.layout.layers.absorbing(2);
        let (top, bottom) =
            (top.next_multiple_of(V::LANES), (step.layout.shape[2] - bottom) / V::LANES * V::LANES);
        let (above, below) =
            (depths.start..depths.end.min(top), depths.start.max(bottom)..depths.end);
        let (top_layer, bottom_layer) = (
            CpmlLayer::new(step, self.x, self.y, true),
            CpmlLayer::new(step, self.x, self.y, false),
        );
        // SAFETY: all three ranges lie in the rows, and the two ends in their layers.
        unsafe {
            self.advance_psi::<V>(above.clone(), &top_layer);
            self.advance_psi::<V>(below.clone(), &bottom_layer);
            self.update_vectors::<V>(depths.start.max(top)..depths.end.min(bottom), sides);
            self.update_vectors::<V>(below, Layers { z: Some(&bottom_layer), ..sides });
            self.update_vectors::<V>(above, Layers { z: Some(&top_layer), ..sides });
        }
    }

    #[inline(always)]
    unsafe fn advance_psi<V: Vector>(&self, depths: Range<usize>, layer: &CpmlLayer<2>) {
        for z in depths.step_by(V::LANES) {
            for plane in 0..COUNT {
                // SAFETY: the caller vouches that the depths lie in the layer.
                unsafe {
                    layer.advance_psi::<V>(
                        self.now.byte_add(plane * self.plane_bytes).add(z),
                        Position { plane, z },
                    )
                };
            }
        }
    }

    #[inline(always)]
    unsafe fn update_vectors<V: Vector>(&self, depths: Range<usize>, layers: Layers) {
        let mut z = depths.start;
        // SAFETY: the caller vouches for the instruction set.
        let constants = unsafe { Constants::<V>::load() };
        while z < depths.end {
            // SAFETY: the layout surrounds every cell with a halo of `RADIUS`.
            unsafe {
                let mut across = [V::splat(0.0); PLANES + 2 * RADIUS];
                let weights = (&constants, self.weights::<V>(z, layers));
                let mut at = opaque(self.now.add(z));

                let mut ahead = at.byte_sub(RADIUS * self.plane_bytes);
                // Unrolled by hand, since the compiler will not unroll a loop around `opaque`.
                macro_rules! load_planes {
                    ($($plane:expr),*) => {$(
                        across[$plane] = V::load(ahead);
                        ahead = opaque(ahead.wrapping_byte_add(self.plane_bytes));
                    )*};
                }
                macro_rules! update_planes {
                    ($($plane:literal),*) => {$(
                        if $plane < COUNT {
                            let position = Position { plane: $plane, z };
                            self.prefetch::<V>(at, ahead, position, layers);
                            load_planes!($plane + 2 * RADIUS);
                            self.update_vector(at, &across[$plane..], weights, position, layers);
                            at = opaque(at.wrapping_byte_add(self.plane_bytes));
                        }
                    )*};
                }
                load_planes!(0, 1, 2, 3, 4, 5, 6, 7);
                update_planes!(0, 1, 2, 3);
                let _ = (at, ahead);
            }
            z += V::LANES;
        }
    }

    /// The weight of the derivatives in x and y at `z`, and that of the cell itself along all the axes
    /// that are outside their layers.
    #[inline(always)]
    unsafe fn weights<V: Vector>(&self, z: usize, layers: Layers) -> [V; 2] {
        // SAFETY: the weights are padded as the rows are.
        unsafe {
            let (lateral, mut centre) =
                (V::load(self.depth_weights[0].add(z)), V::load(self.depth_weights[1].add(z)));
            let axes = u8::from(layers.x.is_none()) + u8::from(IS_3D && layers.y.is_none());
            if axes > 0 {
                centre = lateral.mul_add(V::splat((f64::from(axes) * CENTRE) as f32), centre);
            }
            if layers.z.is_some() {
                centre = centre.sub(V::splat(CENTRE as f32));
            }
            [lateral, centre]
        }
    }

    /// Asks for what the next row touches first. In 2-D, blocking in time has it in cache.
    #[inline(always)]
    unsafe fn prefetch<V: Vector>(
        &self,
        at: *const f32,
        ahead_in_x: *const f32,
        position: Position,
        layers: Layers,
    ) {
        if !IS_3D {
            return;
        }
        // SAFETY: prefetches cannot fault.
        unsafe {
            V::prefetch(ahead_in_x.wrapping_byte_add(self.row_bytes));
            V::prefetch(at.wrapping_offset(self.to_next).wrapping_byte_add(self.row_bytes));
            let medium =
                at.wrapping_offset(self.to_courant_squared).wrapping_byte_add(self.row_bytes);
            for array in 0..=T::COEFFICIENTS {
                V::prefetch(medium.wrapping_add(array * self.array_floats));
            }
            if let Some(layer) = layers.x {
                layer.prefetch::<V>(position);
            }
            if let Some(layer) = layers.y {
                layer.prefetch::<V>(position);
            }
            if let Some(layer) = layers.z {
                layer.prefetch::<V>(position);
            }
        }
    }

    /// The stencil. `across` starts with the nine vectors along x whose middle one lies `at`.
    #[inline(always)]
    unsafe fn update_vector<V: Vector>(
        &self,
        at: *const f32,
        across: &[V],
        (constants, [lateral, centre_weight]): (&Constants<V>, [V; 2]),
        position: Position,
        layers: Layers,
    ) {
        // SAFETY: the layout surrounds every cell with a halo of `RADIUS`.
        unsafe {
            let centre = across[RADIUS];
            let in_lanes = centre.lane_neighbours(at);
            let first_in_y = opaque(at.wrapping_byte_sub(RADIUS * self.row_bytes));
            let Constants { second, axis_centre, two } = *constants;
            let mut laplacian = centre.mul(centre_weight);
            // An axis in a layer has a sum of its own. The others share one set of multiplications.
            let [mut in_x, mut in_y, mut in_z] = [centre.mul(axis_centre); 3];
            let mut ahead_in_y = [centre; RADIUS];
            // A distance at a time, so that few values are live. The furthest need no shuffle.
            for i in (0..RADIUS).rev() {
                let (mut sides, mut has_sides) =
                    (across[RADIUS - 1 - i].add(across[RADIUS + 1 + i]), true);
                if layers.x.is_some() {
                    (in_x, has_sides) = (sides.mul_add(second[i], in_x), false);
                }
                if IS_3D {
                    ahead_in_y[i] = V::load(at.byte_add((i + 1) * self.row_bytes));
                    let pair = ahead_in_y[i]
                        .add(V::load(first_in_y.byte_add((RADIUS - 1 - i) * self.row_bytes)));
                    if layers.y.is_some() {
                        in_y = pair.mul_add(second[i], in_y);
                    } else {
                        (sides, has_sides) = (if has_sides { sides.add(pair) } else { pair }, true);
                    }
                }
                let [above, below] = in_lanes[i];
                let mut pairs = above.add(below);
                if layers.z.is_some() {
                    in_z = pairs.mul_add(second[i], in_z);
                    if !has_sides {
                        continue;
                    }
                    pairs = sides.mul(lateral);
                } else if has_sides {
                    pairs = sides.mul_add(lateral, pairs);
                }
                laplacian = pairs.mul_add(second[i], laplacian);
            }
            if let Some(layer) = layers.x {
                let ahead = [centre, across[RADIUS + 1], across[RADIUS + 2], across[RADIUS + 3]];
                laplacian = layer.stretch_across(in_x, ahead, position).mul_add(lateral, laplacian);
            }
            if let Some(layer) = layers.y {
                let ahead = [centre, ahead_in_y[0], ahead_in_y[1], ahead_in_y[2]];
                laplacian = layer.stretch_across(in_y, ahead, position).mul_add(lateral, laplacian);
            }
            if let Some(layer) = layers.z {
                laplacian = laplacian.add(layer.stretch_down(in_z, position));
            }

            let next = at.offset(self.to_next).cast_mut();
            let carried = centre.mul_add(two, V::splat(-0.0).sub(V::load(next)));
            let medium = at.offset(self.to_courant_squared);
            let term = T::of(laplacian, centre, medium.add(self.array_floats), self.array_floats);
            V::load(medium).mul_add(term, carried).store(next);
        }
    }
}

/// The stencil's weights, and the leapfrog's 2.
#[derive(Clone, Copy)]
struct Constants<V> {
    second: [V; RADIUS],
    axis_centre: V,
    two: V,
}

impl<V: Vector> Constants<V> {
    /// Their values are hidden from the optimiser. So one that has no register is an operand in
    /// memory, and needs no instruction to make it anew.
    #[inline(always)]
    unsafe fn load() -> Self {
        const fn line(value: f64) -> [f32; LINE] {
            [value as f32; LINE]
        }
        static LINES: [[f32; LINE]; 6] = [
            line(SECOND[0]),
            line(SECOND[1]),
            line(SECOND[2]),
            line(SECOND[3]),
            line(CENTRE),
            line(2.0),
        ];
        let first = opaque(LINES.as_ptr().cast());
        // SAFETY: the caller vouches for the instruction set, and a line holds any vector.
        unsafe {
            let mut all = [V::splat(0.0); 6];
            for (index, constant) in all.iter_mut().enumerate() {
                *constant = V::load(first.add(index * LINE));
            }
            let [a, b, c, d, axis_centre, two] = all;
            Self { second: [a, b, c, d], axis_centre, two }
        }
    }
}
