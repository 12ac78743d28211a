//! The checks that every back end must pass: small, awkward shots against the `f64` reference.

use crate::cpml::{THICK, Thickness};
use crate::reference::Reference;
use crate::{Equation, Error, Layers, Medium, Options, Propagator, Shot, Station, equation};
use echolith_grid::{DepthMap, Grid, Traces, Volume, cells_of, dot, relative_error};
use std::collections::HashMap;
use std::f64::consts::FRAC_PI_2;
use std::sync::{Arc, LazyLock, OnceLock};

/// Seeded random numbers (SplitMix64), the same on every machine.
pub struct Noise(u64);

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        low + (high - low) * (mixed >> 11) as f64 / (1_u64 << 53) as f64
    }
}

const CELL_M: f64 = 10.0;

/// The settings of a [`Case`].
#[derive(Clone, Copy)]
pub struct Setup {
    pub equation: &'static Equation,
    pub shape: [usize; 3],
    pub layers: Layers,
    /// The depth step grows from the top layer to the bottom one by this factor.
    pub stretch: f64,
    pub snapshots: usize,
    pub snapshot_every: usize,
    pub receivers: usize,
    /// Each cell has a random velocity between this and 4,500 m/s.
    pub slowest_m_s: f64,
    /// Whether the velocity at the edge goes on through the layers, as in every real shot.
    pub extends_edges: bool,
    pub skips_cells: bool,
}

impl Setup {
    pub fn new(
        equation: &'static Equation,
        shape: [usize; 3],
        free_surface: bool,
        snapshots: usize,
    ) -> Self {
        Self {
            equation,
            shape,
            layers: Layers::new(free_surface, |axis, end| {
                use Thickness::*;
                // A thin layer with a margin is as wide as a thick one without.
                [Thin, Moderate, Thick]
                    [if equation.has_margins { 0 } else { (axis + end + shape[0]) % 3 }]
            }),
            stretch: 1.7,
            snapshots,
            snapshot_every: 5,
            receivers: 5,
            slowest_m_s: 1500.0,
            extends_edges: false,
            skips_cells: false,
        }
    }

    /// A medium whose every cell is random, at the longest stable step.
    pub fn medium(&self) -> Result<Medium, Error> {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [CELL_M; 3], shape: self.shape };
        let mut noise = Noise::new(2);
        let mut random = |low, high| Volume::from_fn(grid, |_| noise.between(low, high) as f32);
        let mut velocity = random(self.slowest_m_s, 4500.0);
        if self.extends_edges {
            let inner = Layers::new(false, |_, _| Thickness::Thick).interior(&grid, 0);
            for cell in cells_of(&self.shape.map(|cells| 0..cells)) {
                let edge = [0, 1, 2].map(|a| cell[a].clamp(inner[a].start, inner[a].end - 1));
                velocity.values[grid.index(cell)] = velocity.values[grid.index(edge)];
            }
        }
        let ranges: Vec<_> = self.equation.parameters.iter().map(|it| it.usual).collect();
        let parameters = ranges.iter().map(|it| random(it[0].into(), it[1].into())).collect();
        let step_s =
            (self.equation.stable_courant)(grid.axes().len() as f64, &ranges) * CELL_M / 4500.0;
        Medium::new(
            self.equation,
            velocity,
            parameters,
            step_s,
            self.layers,
            self.depth_map().stretches(),
        )
    }

    fn depth_map(&self) -> DepthMap {
        let stretch = |z: usize| {
            let share = z.saturating_sub(THICK) as f64
                / self.shape[2].saturating_sub(2 * THICK).max(1) as f64;
            self.stretch.powf((FRAC_PI_2 * share.min(1.0)).sin().powi(2))
        };
        DepthMap::new(0.0, CELL_M, (0..self.shape[2]).map(stretch).collect())
    }

    fn shot(&self, noise: &mut Noise) -> Shot {
        let (clear, map) = (THICK + Station::CLEARANCE, self.depth_map());
        let mut stations = |count: usize| {
            let mut inside = |cells: usize| match cells {
                1 => 0.0,
                _ => CELL_M * noise.between(clear as f64, (cells - 1 - clear) as f64),
            };
            let mut points: Vec<_> = (0..count).map(|_| self.shape.map(&mut inside)).collect();
            points.iter_mut().for_each(|point| point[2] = map.true_m(point[2]));
            // Two share a depth, which is close enough to a free surface to be mirrored in it.
            let depth_m = if self.layers.free_surface() { 1.3 * CELL_M } else { points[0][2] };
            (points[0][2], points[1][2]) = (depth_m, depth_m);
            points
        };
        let (sources, receivers) = (stations(2), stations(self.receivers));
        let shot =
            |medium| Shot::new(medium, &sources, &receivers, self.snapshots, self.snapshot_every);
        let shot = self.medium().and_then(shot).expect("the setup is valid");
        // The pulses have no period of under ten steps.
        let max_hz = 0.1 / shot.medium().step_s;
        if self.skips_cells { shot.skipping(max_hz).expect("the setup is valid") } else { shot }
    }

    pub fn case(self) -> Case {
        let mut noise = Noise::new(3);
        let shot = Arc::new(self.shot(&mut noise));
        let levels = shot.size().levels;
        // Smooth pulses, whose band the snapshots resolve.
        let mut pulses = |count: usize, centre: f64| {
            let mut traces = Traces::zeros(count, levels);
            for trace in traces.iter_mut() {
                let (peak, width) = (centre + noise.between(-3.0, 3.0), noise.between(8.0, 9.0));
                for (level, sample) in trace.iter_mut().enumerate() {
                    let phase = ((level as f64 - peak) / width).powi(2);
                    *sample = ((1.0 - 2.0 * phase) * (-phase).exp()) as f32;
                }
            }
            traces
        };
        let source_traces = pulses(2, 30.0);
        let receiver_traces = pulses(self.receivers, levels as f64 - 30.0);
        Case { setup: self, shot, source_traces, receiver_traces }
    }
}

/// A shot with random stations and traces.
pub struct Case {
    pub setup: Setup,
    pub shot: Arc<Shot>,
    pub source_traces: Traces,
    pub receiver_traces: Traces,
}

/// What a back end makes of a [`Case`]: the traces of modelling, those recorded while the wavefield
/// is stored, the image, and the illumination.
pub struct Outcome(pub [Vec<f32>; 4]);

impl Outcome {
    /// The largest relative L2 error of the four; NaN if any is.
    pub fn error_against(&self, expected: &Self) -> f64 {
        let errors = self.0.iter().zip(&expected.0).map(|(a, b)| relative_error(a, b).abs());
        errors.max_by(f64::total_cmp).unwrap_or(f64::NAN)
    }
}

pub fn reference() -> Propagator {
    Propagator::new(Box::new(Reference::default()), Options::default())
}

/// The shapes of the suite's cases, whether each has a free surface, and its snapshots. The sizes are
/// no multiple of anything, and each is run until the wave is deep in every layer.
const CASES: [([usize; 3], bool, usize); 5] = [
    ([53, 1, 47], false, 40),
    ([38, 1, 83], true, 40),
    ([64, 1, 48], false, 30),
    ([41, 39, 43], false, 14),
    ([43, 45, 38], true, 14),
];

/// The cases that an equation runs. The anisotropic ones are dear and share their code, so each has
/// a line, and between them they have every term in a cube.
fn cases_of(equation: &Equation) -> &'static [usize] {
    match equation.name {
        "elliptic" | "vti-density" => &[0],
        "elliptic-density" | "tti" => &[1],
        "vti" => &[1, 3],
        "tti-density" => &[0, 4],
        "density" => &[0, 1, 4],
        _ => &[0, 1, 2, 3, 4],
    }
}

/// One of the five cases of the suite, with the reference's outcome.
pub fn solved(equation: &'static Equation, index: usize) -> &'static (Case, Outcome) {
    type Solved = [OnceLock<(Case, Outcome)>; CASES.len()];
    static SOLVED: LazyLock<HashMap<&str, Solved>> =
        LazyLock::new(|| equation::ALL.iter().map(|it| (it.name, Solved::default())).collect());
    SOLVED[equation.name][index].get_or_init(|| {
        let (shape, free_surface, snapshots) = CASES[index];
        let case = Setup::new(equation, shape, free_surface, snapshots).case();
        let expected = case.run(&mut reference()).expect("the reference cannot fail");
        (case, expected)
    })
}

/// Asserts that `error` is under `tolerance` in some `cases` of the suite, for every equation.
#[track_caller]
pub fn assert_suite(
    cases: std::ops::Range<usize>,
    tolerance: f64,
    mut error: impl FnMut(&Case, &Outcome) -> Result<f64, Error>,
) {
    for &equation in equation::ALL {
        for &index in cases_of(equation).iter().filter(|index| cases.contains(index)) {
            let (case, expected) = solved(equation, index);
            let error = error(case, expected).unwrap();
            println!("{} on {:?}: {error:.1e}", equation.name, case.setup.shape);
            assert!(error < tolerance);
        }
    }
}

/// Asserts that the cells which a propagator skips change no trace and no image.
#[track_caller]
pub fn assert_skipping_is_harmless(
    propagator: &mut Propagator,
    equations: &[&'static Equation],
    shape: [usize; 3],
    snapshots: usize,
) {
    for &equation in equations {
        let whole = Setup { slowest_m_s: 4000.0, ..Setup::new(equation, shape, false, snapshots) };
        let results = |setup: Setup, propagator: &mut Propagator| {
            let (case, _) = (setup.case(), propagator.take_profile());
            let Outcome([modelled, recorded, image, _]) = case.run(propagator).unwrap();
            // Running sums over a snapshot's interval remove the copies of Born's spectrum.
            let sums =
                |it: &[f32]| Vec::from_iter(it.windows(5).map(|run| run.iter().sum::<f32>()));
            let born = case.born(propagator).unwrap().0;
            let born = born.iter().flat_map(|trace| sums(&sums(&sums(trace)))).collect();
            (Outcome([modelled, recorded, image, born]), propagator.take_profile().cell_updates)
        };
        let (expected, all) = results(whole, &mut reference());
        let (found, active) = results(Setup { skips_cells: true, ..whole }, propagator);
        let error = found.error_against(&expected);
        println!(
            "{} on {shape:?}: {error:.1e} from {:.2} of the cells",
            equation.name,
            active / all
        );
        assert!(error < 1e-4 && active < 0.8 * all);
    }
}

impl Case {
    pub fn run(&self, propagator: &mut Propagator) -> Result<Outcome, Error> {
        let modelled = propagator.forward(&self.shot, &self.source_traces)?;
        let (forward, recorded) =
            propagator.forward_store(&self.shot, &self.source_traces, true)?;
        let sums = forward.adjoint_image(self.receiver_traces.clone(), true)?;
        let recorded = recorded.expect("it was asked for").values;
        let illumination = sums.illumination.expect("it was asked for").values;
        Ok(Outcome([modelled.values, recorded, sums.image.values, illumination]))
    }

    /// How a propagator stores the source wavefield.
    pub fn storage(&self, propagator: &mut Propagator) -> Result<crate::Storage, Error> {
        Ok(propagator.forward_store(&self.shot, &self.source_traces, false)?.0.storage())
    }

    /// The traces that changeable cells of random strength scatter, and that strength.
    pub fn born(&self, propagator: &mut Propagator) -> Result<(Traces, Vec<f32>), Error> {
        let (size, mut noise) = (self.shot.size(), Noise::new(4));
        let changeable = size.layers.changeable(&size.grid);
        let is_changeable = |cell: [usize; 3]| (0..3).all(|a| changeable[a].contains(&cell[a]));
        let draw = |cell| (f64::from(is_changeable(cell)) * noise.between(-1.0, 1.0)) as f32;
        let strength: Vec<_> = cells_of(&size.imaged()).map(draw).collect();
        Ok((propagator.born(&self.shot, &self.source_traces, strength.clone())?, strength))
    }

    /// The relative difference between ⟨B m, r⟩ and ⟨m, Bᵀ r⟩, where B is Born and Bᵀ the image.
    pub fn born_dot_test(&self, propagator: &mut Propagator) -> Result<f64, Error> {
        let (scattered, strength) = self.born(propagator)?;
        let in_traces = dot(&scattered.values, &scattered.values);
        let (forward, _) = propagator.forward_store(&self.shot, &self.source_traces, false)?;
        let image = forward.adjoint_image(scattered, false)?.image;
        Ok((dot(&strength, &image.values) / in_traces - 1.0).abs())
    }

    /// The relative difference between ⟨F s, r⟩ and ⟨s, Fᵀ r⟩, where Fᵀ is the same propagator
    /// with its stations exchanged and time reversed.
    pub fn dot_test(&self, propagator: &mut Propagator) -> Result<f64, Error> {
        let reversed = |mut traces: Traces| {
            traces.iter_mut().for_each(<[f32]>::reverse);
            traces
        };
        let exchanged = Arc::new(self.setup.shot(&mut Noise::new(3)).exchanged());
        let forward = propagator.forward(&self.shot, &self.source_traces)?;
        let adjoint = reversed(propagator.forward(&exchanged, &reversed(forward.clone()))?);
        let in_traces = dot(&forward.values, &forward.values);
        Ok((dot(&self.source_traces.values, &adjoint.values) / in_traces - 1.0).abs())
    }
}
