//! The order in which tiles are updated: blocked in space and time, and shared among threads.
//!
//! A *pass* advances several steps. It is cut into *strips* of rows, and a *front* sweeps each
//! strip along x, updating one tile for each step. Every step lies the equation's reach behind the
//! step before it, in x and in y, so it reads only what is finished and still in cache.
//!
//! The strips of all passes form one chain. A thread takes the next strip and follows just behind
//! the thread on the strip before, so there is no barrier, and no cell is computed twice.

use super::layout::Layout;
use super::step::{PLANES, Tile};
use echolith_grid::Window;
use echolith_simd::FlushSubnormals;
use std::sync::atomic::{AtomicUsize, Ordering};

const RUN_STEPS: usize = 16;
const PASS_STEPS_3D: usize = 6;
const MOST_PASSES_2D: usize = 8;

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
    /// The tiles by which a step lies behind the one before.
    pub skew: usize,
}

impl Tiling {
    pub fn for_layout(layout: &Layout) -> Self {
        let rows_in_cache = *CORE_CACHE_BYTES * 3 / 4 / (layout.row * size_of::<f32>());
        let skew = layout.reach.div_ceil(PLANES);
        if layout.is_3d() {
            // A tile reads twelve planes of the field, and that is about what stays in the core's
            // cache. The rest of a pass stays in the shared one, so memory is read once in six steps.
            Self { steps: PASS_STEPS_3D, rows: (rows_in_cache / 12).clamp(16, 48), skew }
        } else {
            // Each array has a tile in cache for each step, and two for the stencil's reach.
            let tiles = rows_in_cache / ((2 + layout.medium_arrays) * PLANES * skew);
            Self { steps: tiles.saturating_sub(2).clamp(2, RUN_STEPS), rows: usize::MAX, skew }
        }
    }

    /// Enough steps to give every thread whole passes, and few enough to follow the wavefront.
    pub fn run_steps(layout: &Layout) -> usize {
        let threads = rayon::current_num_threads().min(MOST_PASSES_2D);
        let passes = if layout.is_3d() { 1 } else { threads };
        RUN_STEPS.next_multiple_of(passes * Self::for_layout(layout).steps)
    }

    /// The most that [`Self::run_steps`] is on any machine.
    pub fn most_run_steps(layout: &Layout) -> usize {
        if layout.is_3d() { Self::run_steps(layout) } else { MOST_PASSES_2D * RUN_STEPS }
    }
}

/// How many fronts of a strip are finished; alone in its cache line.
#[derive(Default)]
#[repr(align(128))]
struct Progress(AtomicUsize);

impl Progress {
    fn await_fronts(&self, fronts: usize) {
        let mut spins = 0;
        while self.0.load(Ordering::Acquire) < fronts {
            // The thread ahead may have lost its core to another process.
            if spins < 200 {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
            spins += 1;
        }
    }
}

/// Releases the strip that follows, also when this one panics.
struct Finish<'a>(&'a Progress);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.0.store(usize::MAX, Ordering::Release);
    }
}

/// Calls `update(step, tile)` once for each step and each tile of `bounds`, on the threads of the
/// current pool. By then, the cells within reach have had the step before, and no
/// other step after it than this one; and rows at lower x or y have had this step too.
pub fn sweep(bounds: &Window, steps: usize, tiling: Tiling, update: impl Fn(usize, &Tile) + Sync) {
    let [xs, ys, _] = bounds;
    if xs.is_empty() || steps == 0 {
        return;
    }
    let (threads, skew) = (rayon::current_num_threads(), tiling.skew);
    let strips_for = |steps: usize| (ys.len() + PLANES * skew * (steps - 1)).div_ceil(tiling.rows);
    // With one strip a pass, only passes can go to different threads.
    let passes = steps.div_ceil(tiling.steps);
    let passes =
        if strips_for(1) == 1 { passes.next_multiple_of(threads).min(steps) } else { passes };
    let strips = strips_for(steps.div_ceil(passes));
    let first_step = |pass: usize| pass * steps / passes;
    let tiles = xs.len().div_ceil(PLANES);

    let progress: Vec<Progress> = (0..passes * strips).map(|_| Progress::default()).collect();
    let run_strip = |link: usize| {
        let _finish = Finish(&progress[link]);
        let (pass, strip) = (link / strips, link % strips);
        let depth = first_step(pass + 1) - first_step(pass);
        let lead = if strip == 0 && pass > 0 { first_step(pass) - first_step(pass - 1) } else { 0 };
        let skewed =
            |strip: usize| strip * (ys.len().div_ceil(PLANES) + skew * (depth - 1)) / strips;
        let (edges, first_step) = ([skewed(strip), skewed(strip + 1)], first_step(pass));
        let edge = |side: usize, lag: usize| {
            (ys.start + PLANES * edges[side].saturating_sub(skew * lag)).min(ys.end)
        };
        for front in 0..tiles + skew * (depth - 1) {
            if link > 0 {
                progress[link - 1].await_fronts(front + 1 + skew * lead);
            }
            for lag in (front + 1).saturating_sub(tiles).div_ceil(skew)..depth.min(front / skew + 1)
            {
                let x = xs.start + (front - skew * lag) * PLANES;
                let tile = Tile { xs: x..(x + PLANES).min(xs.end), ys: edge(0, lag)..edge(1, lag) };
                update(first_step + lag, &tile);
            }
            progress[link].0.store(front + 1, Ordering::Release);
        }
    };

    // Strips are taken in order, so the one that a thread waits for is always being worked on.
    let taken = AtomicUsize::new(0);
    let work = || {
        let _flush = FlushSubnormals::begin();
        let links = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
        links.take_while(|&link| link < progress.len()).for_each(run_strip);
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
        for (threads, reach) in [(1, 4), (2, 4), (5, 4), (1, 8), (3, 7)] {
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
                        done[x * rows + y].fetch_add(1, Ordering::SeqCst);
                    }
                };
                let tiling =
                    Tiling { steps: depth, rows: strip_rows, skew: reach.div_ceil(PLANES) };
                pool.install(|| sweep(&[0..planes, 0..rows, 0..1], 17, tiling, update));
                assert!(done.iter().all(|steps| steps.load(Ordering::SeqCst) == 17));
            }
        }
    }
}
