//! The checks of the derivatives that every back end must pass, on a shot that uses every step between
//! the velocity and the misfit: an aperture, a coarser computing grid, delays, filters and a mute.

use crate::vectors::add_scaled;
use crate::{Fit, FwiObjective, Misfit, MisfitConfig, Physics, Stage};
use echolith_grid::{Gather, Grid, Point, Traces, Volume, Window, cells_of, dot};
use echolith_imaging::{
    BornOperator, Conditioning, Error, Model, Mute, Values, Wavelet, model_shot,
};
use echolith_wave::conformance::Noise;
use echolith_wave::cpu::Cpu;
use echolith_wave::{Equation, Options, Propagator};

pub struct Case {
    physics: Physics,
    velocity: Volume,
    /// The equation's other parameters, each of which has a dipping step.
    parameters: Vec<(&'static str, Volume)>,
    /// The records of another velocity.
    gather: Gather,
}

fn blob([x, y, z]: Point, [x_m, z_m]: [f64; 2]) -> f64 {
    (-((x - x_m).powi(2) + (y / 3.0).powi(2) + (z - z_m).powi(2)) / 120_f64.powi(2)).exp()
}

impl Case {
    pub fn new(equation: &Equation, is_3d: bool, free_surface: bool) -> Result<Self, Error> {
        let shape = if is_3d { [50, 9, 22] } else { [90, 1, 41] };
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [15.0; 3], shape };
        let background = |at: Point| 1800.0 + 0.9 * at[2];
        let truth =
            Volume::from_fn(grid, |at| (background(at) + 300.0 * blob(at, [400.0, 200.0])) as f32);
        let mute = Some(Mute { m_per_s: 3000.0, lag_s: 0.0, taper_s: 0.1 });
        let band_hz = Some([1.0, 3.0, 30.0, 40.0]);
        let physics = Physics {
            images_layers: false,
            wavelet: Wavelet::Ricker { peak_hz: 8.0, delay_s: 0.18 },
            max_hz: if is_3d { 12.0 } else { 20.0 },
            aperture_m: 200.0,
            free_surface,
            conditioning: Conditioning {
                fired_s: 0.18,
                band_hz,
                mute,
                gain_power: 1.0,
                ..Conditioning::default()
            },
        };
        let (count, y_m) = (if is_3d { 12 } else { 16 }, grid.end_m()[1]);
        let receiver =
            |i: usize| [33.0 + 55.0 * i as f64, y_m * (i % 3) as f64 / 2.0, 41.0 + i as f64];
        let gather = Gather {
            source_m: [107.0, y_m / 3.0, 52.0],
            receivers_m: (0..count).map(receiver).collect(),
            starts_s: (0..count).map(|i| -0.0013 * i as f64).collect(),
            interval_s: 0.003,
            traces: Traces::zeros(count, if is_3d { 250 } else { 400 }),
        };
        let step = |usual: [f32; 2]| {
            Volume::from_fn(grid, |[x, _, z]| usual[usize::from(z > 60.0 + 0.2 * x)])
        };
        let parameters = equation.parameters.iter().map(|it| (it.name, step(it.usual))).collect();
        let velocity = Volume::from_fn(grid, |at| background(at) as f32);
        let mut case = Self { physics, velocity, parameters, gather };
        let mut cpu = Propagator::new(Box::new(Cpu::default()), Options::default());
        let acoustics = case.physics.acoustics(&case.model(&truth))?;
        case.gather.traces = model_shot(&mut cpu, &acoustics, &case.gather)?;
        Ok(case)
    }

    fn model<'a>(&'a self, velocity: &'a Volume) -> Model<'a> {
        let parameters = self.parameters.iter().map(|(name, it)| (*name, Values::Volume(it)));
        Model { velocity, parameters: parameters.collect() }
    }

    /// Two Taylor tests that between them use every option, and Born's dot test.
    #[track_caller]
    pub fn assert_exact(&self, propagator: &mut Propagator) {
        self.assert_taylor_slopes(propagator, Misfit::LeastSquares, false);
        self.assert_taylor_slopes(propagator, Misfit::Correlation, true);
        let mismatch = self.born_mismatch(propagator).unwrap();
        println!("{}: Born's dot test {mismatch:.1e}", propagator.describe());
        assert!(mismatch < 1e-4);
    }

    #[track_caller]
    pub fn assert_taylor_slopes(
        &self,
        propagator: &mut Propagator,
        misfit: Misfit,
        estimates_source: bool,
    ) {
        let slopes = self.taylor_slopes(propagator, misfit, estimates_source).unwrap();
        let name = propagator.describe();
        println!("{name}, {misfit:?}, source estimated {estimates_source}: {slopes:.3?}");
        assert!((slopes[0] - 1.0).abs() < 0.05 && (slopes[1] - 2.0).abs() < 0.05);
    }

    /// Transport has a kink wherever its assignment changes, so Taylor's series does not hold. Its
    /// gradient is held against a short central difference.
    #[track_caller]
    pub fn assert_transport_gradient(&self, propagator: &mut Propagator) {
        const LENGTH: f64 = 0.03;
        let [back, on] =
            self.changes(propagator, Misfit::Transport, false, [-LENGTH, LENGTH]).unwrap();
        let [change, remainder] = [0, 1].map(|order| on[order] - back[order]);
        println!("transport: the gradient leaves {:.1e} of the change", remainder / change);
        assert!(remainder.abs() < 0.05 * change.abs());
    }

    fn within(&self, window: &Window, values: &[f32]) -> Vec<f32> {
        cells_of(window).map(|cell| values[self.velocity.grid.index(cell)]).collect()
    }

    /// How fast the misfit's change falls with the length of a step, and how fast what its gradient
    /// leaves of that does. They are 1 and 2 if the gradient is right.
    fn taylor_slopes(
        &self,
        propagator: &mut Propagator,
        misfit: Misfit,
        estimates_source: bool,
    ) -> Result<[f64; 2], Error> {
        // The change is measured between the first two, where the curvature adds little to it. What
        // the gradient leaves is far smaller, and clears the rounding only between the last two.
        const LENGTHS: [f64; 3] = [0.015_625, 0.5, 2.0];
        let remainders = self.changes(propagator, misfit, estimates_source, LENGTHS)?;
        Ok([0, 1].map(|order| {
            let growth = remainders[order + 1][order] / remainders[order][order];
            growth.abs().log(LENGTHS[order + 1] / LENGTHS[order])
        }))
    }

    /// For steps of some `lengths`: the misfit's change, and what its gradient leaves of that.
    fn changes<const N: usize>(
        &self,
        propagator: &mut Propagator,
        misfit: Misfit,
        estimates_source: bool,
        lengths: [f64; N],
    ) -> Result<[[f64; 2]; N], Error> {
        let is_transport = misfit == Misfit::Transport;
        let fit = Fit {
            transport_s: is_transport.then_some(0.3),
            offsets_m: is_transport.then_some([100.0, 700.0]),
            times_s: is_transport.then_some([0.2, 0.9]),
            ..Fit::up_to(7.0)
        };
        let (stage, grid, mut noise) =
            (Stage::new(&self.physics, fit), self.velocity.grid, Noise::new(5));
        // Rough, and reaching every edge and station.
        let rough = |at| (2e-9 * (blob(at, [450.0, 180.0]) + noise.between(-0.3, 0.5))) as f32;
        let direction = Volume::from_fn(grid, rough).values;
        let misfit_config = MisfitConfig {
            misfit,
            estimates_source,
            fastest_m_s: 4000.0,
            fixed_top: vec![14; grid.shape[0] * grid.shape[1]],
            direct_wave_weight: 0.3,
        };
        let objective = |length: f64| {
            // Away from the stage's first velocity, as most evaluations are.
            let mut values: Vec<_> = self.velocity.values.iter().map(|v| v.powi(-2)).collect();
            add_scaled(&mut values, length - 1.5, &direction);
            values.iter_mut().for_each(|value| *value = value.powf(-0.5));
            FwiObjective::new(&stage, &self.model(&self.velocity), &values, &misfit_config)
        };
        let (score, patch) = objective(0.0)?
            .gradient(propagator, self.gather.clone(), false)?
            .expect("it has traces");
        let slope = dot(&patch.image, &self.within(&patch.window, &direction));
        let mut changes = [[0.0; 2]; N];
        for (found, length) in changes.iter_mut().zip(lengths) {
            let (moved, ..) = objective(length)?
                .inspect(propagator, self.gather.clone())?
                .expect("it has traces");
            let change = moved.misfit - score.misfit;
            *found = [change, change - length * slope];
        }
        Ok(changes)
    }

    /// The relative difference between ⟨B x, d⟩ and ⟨x, Bᵀ d⟩, for noise x on a grid of its own.
    fn born_mismatch(&self, propagator: &mut Propagator) -> Result<f64, Error> {
        let (model, mut noise) = (self.velocity.grid, Noise::new(6));
        let grid = Grid {
            spacing_m: [25.0, 15.0, 7.5],
            shape: [29, model.shape[1], 2 * model.shape[2] - 1],
            ..model
        };
        let change = Volume::from_fn(grid, |_| noise.between(-1e-8, 1e-8) as f32).values;
        let (acoustics, band_hz) = (
            self.physics.acoustics(&self.model(&self.velocity))?,
            self.physics.conditioning.band_hz,
        );
        let born = BornOperator::new(&grid, &acoustics, &self.gather, band_hz, propagator)?
            .expect("it lights the grid");
        let traces = born.jacobian(propagator, &change)?;
        let in_traces = dot(&traces.values, &traces.values);
        let patch = born.jacobian_adjoint(born.store(propagator)?, traces, false)?;
        let lit: Vec<_> = cells_of(&patch.window).map(|cell| change[grid.index(cell)]).collect();
        Ok((dot(&lit, &patch.image) / in_traces - 1.0).abs())
    }
}
