//! The check of a GPU's summation against the CPU's, before it is trusted with a job.

use super::Kirchhoff;
use crate::Error;
use echolith_grid::{Gather, Grid, Traces, Volume, relative_error};
use echolith_imaging::{Model, Values, Wavelet};
use echolith_kirchhoff::{
    Cpu, Domain, Gathers, Operator, Settings, StationExtent, Summation, rms_velocity,
};

const TOLERANCE: f64 = 1e-4;

impl Kirchhoff {
    /// Migrates a few traces with the kernels that `job` needs, and returns the relative error.
    /// Afterwards it may serve another operator.
    pub fn check(&mut self, job: &Settings) -> Result<f64, echolith_kirchhoff::Error> {
        let (is_3d, is_in_time) = (job.image.is_3d(), job.domain != Domain::Depth);
        // Cells of the lattice hold more than one patch along x and less than one along y.
        let shape = [63, if is_3d { 38 } else { 1 }, 45];
        let model = Grid { origin_m: [1000.0, 0.0, -20.0], spacing_m: [8.0, 14.0, 10.0], shape };
        let mut velocity =
            Volume::from_fn(model, |[x, y, z]| (1700.0 + 0.2 * x + 0.1 * y + 0.8 * z) as f32);
        let mut image = model;
        if is_in_time {
            velocity = rms_velocity(&velocity);
            image = velocity.grid;
        }
        let shots: Vec<_> = (0..3).map(|shot| tiny_shot(shot, is_3d)).collect();
        let settings = Settings {
            domain: if is_in_time { Domain::Time { datum_m: -20.0 } } else { Domain::Depth },
            image,
            spread: StationExtent::of_shots(&shots),
            wavelet: Wavelet::Ricker { peak_hz: 20.0, delay_s: 0.02 },
            max_hz: 50.0,
            aperture_m: 110.0,
            free_surface_m: None,
            raw: job.raw,
            max_dip_deg: 60.0,
            max_stretch: 1.5,
            anti_alias: true,
            midpoint_spacing_m: [30.0, 40.0],
            table_spacing_m: Some(42.0),
        };
        // Only a migration in time has a kernel that knows of anisotropy. η is 0 in half of this model.
        let eta = Volume::from_fn(
            velocity.grid,
            |[x, ..]| if is_in_time && x > 1250.0 { 0.15 } else { 0.0 },
        );
        let model = Model::new(&velocity).with("epsilon", Values::Volume(&eta));
        let operator = Operator::within(&model, settings, u64::MAX)?;
        let on = |summation: &mut dyn Summation| {
            operator.migrate(summation, &shots, &Gathers::default())
        };
        self.forget();
        let found = on(self);
        self.forget();
        let error = relative_error(&found?.image, &on(&mut Cpu::fastest())?.image);
        if error <= TOLERANCE {
            Ok(error)
        } else {
            Err(Error::Mismatch { error, how: "Kirchhoff summation".into() }.into())
        }
    }

    fn forget(&mut self) {
        self.tables.clear();
        (self.rms, self.eta) = (None, None);
    }
}

fn tiny_shot(shot: u32, is_3d: bool) -> Gather {
    let station = |number: u32| {
        let [x, y, z] = [0.618, 0.755, 0.57].map(|step| (step * f64::from(number + 1)).fract());
        [1130.0 + 300.0 * x, if is_3d { 150.0 + 300.0 * y } else { 0.0 }, 60.0 * z - 20.0]
    };
    let samples = 110 + 10 * shot as usize;
    let values =
        (0..3 * samples).map(|sample| (0.3 * sample as f32).sin() + (0.71 * sample as f32).cos());
    Gather {
        source_m: station(4 * shot),
        receivers_m: (1..4).map(|receiver| station(4 * shot + receiver)).collect(),
        starts_s: vec![0.0, 0.013, -0.02],
        interval_s: 0.004,
        traces: Traces { samples, values: values.collect() },
    }
}
