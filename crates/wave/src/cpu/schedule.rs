//! The order in which tiles are updated: blocked in space and time, and shared among threads.
//!
//! A *pass* advances several steps. It is cut into *strips* of rows, and a *front* sweeps each
//! strip along x, updating one tile for each step. Every step lies the stencil's radius behind the
//! step before it, in x and in y, so it reads only what is finished and still in cache. An equation
//! with fluxes takes two such steps for each in time.
//!
//! The strips of all passes form one chain, in which each must stay behind the one before. A thread
//! advances a strip as far as it may, and then takes the one that can go furthest. So there is no
//! barrier, strips of unequal work leave no thread idle, and no cell is computed twice.

use super::layout::Layout;
use super::step::{PLANES, Tile};
use echolith_grid::Window;
use echolith_simd::FlushSubnormals;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const RUN_STEPS: usize = 16;
const PASS_STEPS_3D: usize = 6;
const FLUX_PASS_STEPS_3D: usize = 4;
/// In 2-D one block is too little work to repay the handling of a tile.
const BLOCKS_2D: usize = 4;
const MOST_PASSES: usize = 8;

/// The size of the second-level cache. Where the system does not say, a size that most cores have.
static CORE_CACHE_BYTES: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
    let text = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size");
    let kibibytes = text.ok().and_then(|text| text.trim().strip_suffix('K')?.parse().ok());
    kibibytes.unwrap_or(512_usize) << 10
});

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The most steps in a pass.
    pub steps: usize,
    /// The most rows in a strip.
    pub rows: usize,
    /// The blocks of [`PLANES`] in a tile. A step lies one block behind the one before.
    pub blocks: usize,
}

impl Tiling {
    pub fn for_layout(layout: &Layout) -> Self {
        let rows_in_cache = *CORE_CACHE_BYTES * 3 / 4 / (layout.row * size_of::<f32>());

        if layout.is_3d() {
            // A tile reads twelve planes of the field, and that is about what stays in the core's
            // cache. The rest of a pass stays in the shared one, so memory is read once in six steps.
            let steps = if layout.fluxes > 0 { FLUX_PASS_STEPS_3D } else { PASS_STEPS_3D };
            Self { steps, rows: (rows_in_cache / 12).clamp(16, 48), blocks: 1 }
        } else if layout.fluxes > 0 {
            // No pass of so many arrays stays in the core's cache, so this one suits the shared cache.
            Self { steps: RUN_STEPS, rows: usize::MAX, blocks: BLOCKS_2D / 2 }
        } else {
            // Each array has a tile in cache, a skew for each step, and one for the stencil's reach.
            let skews = rows_in_cache / ((2 + layout.medium_arrays) * PLANES);
            let steps = skews.saturating_sub(BLOCKS_2D + 1).clamp(2, RUN_STEPS);
            Self { steps, rows: usize::MAX, blocks: BLOCKS_2D }
        }
    }

    /// Enough steps to give every thread whole passes, and few enough to follow the wavefront.
    pub fn run_steps(layout: &Layout) -> usize {
        let threads = rayon::current_num_threads();
        let passes = if layout.is_3d() { threads / 2 } else { threads }.clamp(1, MOST_PASSES);
        RUN_STEPS.next_multiple_of(passes * Self::for_layout(layout).steps)
    }

    /// The most that [`Self::run_steps`] is on any machine.
    pub fn most_run_steps(layout: &Layout) -> usize {
        MOST_PASSES * if layout.is_3d() { PASS_STEPS_3D } else { RUN_STEPS }
    }
}

/// A strip's state, alone in its cache line.
#[derive(Default)]
#[repr(align(128))]
struct Progress {
    /// The number that are finished, or [`FINISHED`].
    fronts: AtomicUsize,
    is_taken: AtomicBool,
}

const FINISHED: usize = usize::MAX;

/// Lets go of a strip. After a panic it counts as finished, so that no thread waits for it.
struct Turn<'a>(&'a Progress);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fronts.store(FINISHED, Ordering::Release);
        }
        self.0.is_taken.store(false, Ordering::Release);
    }
}

/// Calls `update(step, tile)` once for each step and each tile of `bounds`, on the threads of the
/// current pool. By then, the cells within reach have had the step before, and no
/// other step after it than this one; and rows up to seven cells lower in x and y have had this step,
/// and at most one more.
pub fn sweep(bounds: &Window, steps: usize, tiling: Tiling, update: impl Fn(usize, &Tile) + Sync) {
    let [xs, ys, _] = bounds;
    if xs.is_empty() || steps == 0 {
        return;
    }
    let (threads, blocks) = (rayon::current_num_threads(), tiling.blocks);
    let strips_for = |steps: usize| (ys.len() + PLANES * (steps - 1)).div_ceil(tiling.rows);
    // With one strip a pass, only passes can go to different threads.
    let passes = steps.div_ceil(tiling.steps);
    let passes =
        if strips_for(1) == 1 { passes.next_multiple_of(threads).min(steps) } else { passes };
    let strips = strips_for(steps.div_ceil(passes));
    let first_step = |pass: usize| pass * steps / passes;

    let progress: Vec<Progress> = (0..passes * strips).map(|_| Progress::default()).collect();
    let done = |link: usize| progress[link].fronts.load(Ordering::Acquire);
    // The fronts that a strip may have finished, given the strip before it.
    let allowed = |link: usize| {
        let Some(before) = link.checked_sub(1) else { return FINISHED };
        let pass = before / strips;
        let lead = if link / strips > pass { first_step(pass + 1) - first_step(pass) } else { 0 };
        done(before).saturating_sub(lead.div_ceil(blocks))
    };
    let advance = |link: usize| {
        let (pass, strip) = (link / strips, link % strips);
        let depth = first_step(pass + 1) - first_step(pass);
        let skewed = |strip: usize| strip * (ys.len().div_ceil(PLANES) + depth - 1) / strips;
        let (edges, first_step) = ([skewed(strip), skewed(strip + 1)], first_step(pass));
        let edge = |side: usize, lag: usize| {
            (ys.start + PLANES * edges[side].saturating_sub(lag)).min(ys.end)
        };
        let plane = |front: usize, lag: usize| {
            (xs.start + PLANES * (front * blocks).saturating_sub(lag)).min(xs.end)
        };
        let (fronts, mut limit) = ((xs.len().div_ceil(PLANES) + depth - 1).div_ceil(blocks), 0);
        for front in done(link)..fronts {
            if front >= limit {
                limit = allowed(link);
            }
            if front >= limit {
                return;
            }
            for lag in 0..depth {
                let tile = Tile {
                    xs: plane(front, lag)..plane(front + 1, lag),
                    ys: edge(0, lag)..edge(1, lag),
                };
                if !tile.xs.is_empty() {
                    update(first_step + lag, &tile);
                }
            }
            progress[link]
                .fronts
                .store(if front + 1 == fronts { FINISHED } else { front + 1 }, Ordering::Release);
        }
    };

    let work = || {
        let (_flush, mut first, mut idle_turns) = (FlushSubnormals::begin(), 0, 0);
        loop {
            first += (first..progress.len()).take_while(|&link| done(link) == FINISHED).count();
            if first == progress.len() {
                return;
            }
            let begun = (first..progress.len()).take_while(|&link| allowed(link) > 0);
            let free = begun.filter(|&link| !progress[link].is_taken.load(Ordering::Relaxed));
            let room = free.map(|link| (allowed(link).saturating_sub(done(link)), link));
            match room.filter(|&(room, _)| room > 0).max() {
                Some((_, link)) if !progress[link].is_taken.swap(true, Ordering::Acquire) => {
                    let _turn = Turn(&progress[link]);
                    advance(link);
                    idle_turns = 0;
                }
                // The thread ahead may have lost its core to another process.
                _ if idle_turns > 200 => std::thread::yield_now(),
                _ => {
                    std::hint::spin_loop();
                    idle_turns += 1;
                }
            }
        }
    };
    rayon::in_place_scope(|scope| {
        for _ in 1..threads.min(progress.len()) {
            scope.spawn(|_| work());
        }
        work();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_finds_its_neighbours_at_the_right_step() {
        let cases =
            [(37, 1, 5, usize::MAX), (41, 39, 3, 8), (8, 50, 7, 5), (30, 22, 1, 9), (3, 9, 4, 64)];
        for (threads, reach) in [1, 2, 3, 5].map(|threads| (threads, PLANES)) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            for (planes, rows, depth, strip_rows) in cases {
                let done: Vec<_> = (0..planes * rows).map(|_| AtomicUsize::new(0)).collect();
                let steps_of = |x: usize, y: usize| done[x * rows + y].load(Ordering::SeqCst);
                let update = |step: usize, tile: &Tile| {
                    for (x, y) in tile.ys.clone().flat_map(|y| tile.xs.clone().map(move |x| (x, y)))
                    {
                        for i in x.saturating_sub(reach)..planes.min(x + reach + 1) {
                            assert_eq!(steps_of(i, y), step + usize::from(i < x));
                        }
                        for j in y.saturating_sub(reach)..rows.min(y + reach + 1) {
                            assert_eq!(steps_of(x, j), step + usize::from(j < y));
                        }
                        for i in x.saturating_sub(7)..=x {
                            for j in y.saturating_sub(7)..y + usize::from(i < x) {
                                assert!((step + 1..=step + 2).contains(&steps_of(i, j)));
                            }
                        }
                        done[x * rows + y].fetch_add(1, Ordering::SeqCst);
                    }
                };
                let blocks = 1 + (threads + planes) % 3;
                let tiling = Tiling { steps: depth, rows: strip_rows, blocks };
                pool.install(|| sweep(&[0..planes, 0..rows, 0..1], 17, tiling, update));
                assert!(done.iter().all(|steps| steps.load(Ordering::SeqCst) == 17));
            }
        }
    }
}
