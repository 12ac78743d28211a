//! Reading and writing volumes and shots.

use crate::calls::{OnInterrupt, call};
use crate::values::{Floats, NewFloats, Placement, Shot, gathers, placed, unplaced};
use echolith_engine::Gather;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use std::path::PathBuf;

#[pyfunction]
pub fn read_volume<'py>(
    listener: &Bound<'py, PyAny>,
    path: PathBuf,
    keys: Vec<String>,
    is_velocity: bool,
) -> PyResult<(NewFloats<'py>, Placement)> {
    let read = call(listener, OnInterrupt::Leave, move |observer| {
        echolith_engine::read_volume(&path, &keys, is_velocity, &*observer)
    });
    Ok(unplaced(listener.py(), read?))
}

#[pyfunction]
pub fn write_volume(
    listener: &Bound<PyAny>,
    path: PathBuf,
    values: Floats,
    placement: Placement,
    like: Option<PathBuf>,
    force: bool,
) -> PyResult<()> {
    let volume = placed(values, placement)?;
    let write = move |_| echolith_engine::write_volume(&path, volume, like.as_deref(), force);
    call(listener, OnInterrupt::Wait, write)
}

type Doubles<'py> = Bound<'py, PyArray1<f64>>;
/// The parts of a [`Shot`].
type NewShot<'py> = ([f64; 3], Doubles<'py>, Doubles<'py>, f64, usize, NewFloats<'py>);

#[pyfunction]
pub fn read_shots<'py>(
    listener: &Bound<'py, PyAny>,
    keys: Vec<String>,
) -> PyResult<Vec<NewShot<'py>>> {
    let shots = call(listener, OnInterrupt::Leave, move |observer| {
        echolith_engine::read_shots(&keys, &*observer)
    })?;
    let py = listener.py();
    let parts = |Gather { source_m, receivers_m, starts_s, interval_s, traces }| {
        let [receivers_m, starts_s] =
            [receivers_m.into_flattened(), starts_s].map(|it| it.into_pyarray(py));
        (
            source_m,
            receivers_m,
            starts_s,
            interval_s,
            traces.samples,
            traces.values.into_pyarray(py),
        )
    };
    Ok(shots.into_iter().map(parts).collect())
}

#[pyfunction]
pub fn write_shots(
    listener: &Bound<PyAny>,
    path: PathBuf,
    shots: Vec<Shot>,
    force: bool,
) -> PyResult<()> {
    let shots = gathers(shots)?;
    call(listener, OnInterrupt::Wait, move |_| echolith_engine::write_shots(&path, shots, force))
}
