//! The engine's values, as Python gives and takes them. Arrays are copied on their way in, since
//! Python may change them while the engine runs.

use crate::calls::exception;
use bytesize::ByteSize;
use echolith_engine::{
    Arrays, DeviceChoice, Error, Gather, Grid, Job, PlacedVolume, Resources, Traces, Volume,
    WorldTransform,
};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use std::collections::BTreeMap;

pub type Floats<'py> = PyReadonlyArray1<'py, f32>;
pub type NewFloats<'py> = Bound<'py, PyArray1<f32>>;

fn refusal(text: impl Into<String>) -> PyErr {
    exception(Error::BadInput(text.into()))
}

/// Threads, a device and a memory limit.
#[derive(FromPyObject)]
pub struct Compute(Option<usize>, String, Option<String>);

impl Compute {
    pub fn resources(self) -> PyResult<Resources> {
        let Self(threads, device, memory) = self;
        let device = match device.as_str() {
            "auto" => DeviceChoice::Auto,
            "cpu" => DeviceChoice::Cpu,
            "cuda" => DeviceChoice::Cuda,
            other => {
                return Err(refusal(format!("device is {other:?}, and not auto, cpu or cuda")));
            }
        };
        let memory = memory.map(|text| text.parse::<ByteSize>()).transpose();
        let memory =
            memory.map_err(|error| refusal(format!("memory is bytes, or like 4GB: {error}")))?;
        Ok(Resources { threads, device, memory_bytes: memory.map(|it| it.0) })
    }
}

/// Origin, spacing and shape; the frame's origin and axes; and whether the last axis is time.
pub type Placement = ([f64; 3], [f64; 3], [usize; 3], [f64; 2], [[f64; 2]; 2], bool);

pub fn placed(values: Floats, placement: Placement) -> PyResult<PlacedVolume> {
    let (origin_m, spacing_m, shape, corner_m, axes, is_in_time) = placement;
    let volume = Volume { grid: Grid { origin_m, spacing_m, shape }, values: values.to_vec()? };
    let ignores_y = shape[1] == 1 && corner_m[1] == 0.0 && axes[0][1] == 0.0;
    let frame = WorldTransform { origin_m: corner_m, axes, ignores_y };
    match volume.values.len() == volume.grid.cells() {
        true => Ok(PlacedVolume { volume, frame, is_in_time }),
        false => Err(refusal("the values do not fill their grid")),
    }
}

pub fn unplaced(py: Python<'_>, placed: PlacedVolume) -> (NewFloats<'_>, Placement) {
    let PlacedVolume { volume: Volume { grid, values }, frame, is_in_time } = placed;
    let Grid { origin_m, spacing_m, shape } = grid;
    (values.into_pyarray(py), (origin_m, spacing_m, shape, frame.origin_m, frame.axes, is_in_time))
}

/// A shot's source, its receivers' coordinates and start times, its interval, its samples a trace,
/// and its values unless they are zero.
#[derive(FromPyObject)]
pub struct Shot<'py>(
    [f64; 3],
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f64>,
    f64,
    usize,
    Option<Floats<'py>>,
);

pub fn gathers(shots: Vec<Shot>) -> PyResult<Vec<Gather>> {
    let gather = |Shot(source_m, receivers_m, starts_s, interval_s, samples, values)| {
        let receivers_m = receivers_m.as_slice()?.as_chunks().0.to_vec();
        let traces = match values {
            Some(values) => Traces { samples, values: values.to_vec()? },
            None => Traces::zeros(receivers_m.len(), samples),
        };
        Ok(Gather { source_m, receivers_m, starts_s: starts_s.to_vec()?, interval_s, traces })
    };
    shots.into_iter().map(gather).collect()
}

/// A velocity with its placement, the other parameters on the same grid, the shots, a wavelet's
/// samples with their interval, and assignments to the job's other keys.
#[derive(FromPyObject)]
pub struct Problem<'py>(
    Floats<'py>,
    Placement,
    BTreeMap<String, Floats<'py>>,
    Vec<Shot<'py>>,
    Option<(Floats<'py>, f64)>,
    Vec<String>,
);

impl Problem<'_> {
    pub fn job(self, is_modelled: bool) -> PyResult<Job> {
        let Self(velocity, placement, medium, shots, wavelet, keys) = self;
        let volume = |values| placed(values, placement).map(|it| it.volume);
        let medium = medium.into_iter().map(|(name, values)| Ok((name, volume(values)?)));
        let wavelet =
            wavelet.map(|(values, interval_s)| values.to_vec().map(|it| (it, interval_s)));
        let arrays = Arrays {
            velocity: volume(velocity)?,
            medium: medium.collect::<PyResult<_>>()?,
            shots: gathers(shots)?,
            wavelet: wavelet.transpose()?,
            is_modelled,
        };
        Job::assign(&keys).and_then(|keys| Job::in_memory(arrays, keys)).map_err(exception)
    }
}
