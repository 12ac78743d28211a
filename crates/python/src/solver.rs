//! Modelling on arrays, and its derivatives.

use crate::calls::{OnInterrupt, call, exception};
use crate::values::{Compute, Floats, NewFloats, Problem};
use echolith_engine::{self as engine, ArraySolver, Error, Observer};
use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use std::sync::Arc;

#[pyclass(frozen, module = "_echolith.native")]
pub struct Solver(Arc<ArraySolver>);

#[pymethods]
impl Solver {
    #[new]
    fn new(listener: &Bound<PyAny>, problem: Problem, compute: Compute) -> PyResult<Self> {
        let (job, resources) = (problem.job(true)?, compute.resources()?);
        let load = move |observer| ArraySolver::new(&job, resources, observer);
        Ok(Self(Arc::new(call(listener, OnInterrupt::Leave, load)?)))
    }

    #[getter]
    fn max_hz(&self) -> f64 {
        self.0.max_hz()
    }

    fn at(
        &self,
        py: Python,
        velocity: Option<Floats>,
        shots: Vec<usize>,
        is_differentiated: bool,
        impulse: bool,
    ) -> PyResult<Linearisation> {
        let velocity = velocity.map(|it| it.to_vec()).transpose()?;
        let made = py.detach(|| self.0.at(velocity, shots, [is_differentiated, impulse]));
        Ok(Linearisation(Arc::new(made.map_err(exception)?)))
    }
}

#[pyclass(frozen, module = "_echolith.native")]
pub struct Linearisation(Arc<engine::Linearisation>);

impl Linearisation {
    fn pass<'py>(
        &self,
        listener: &Bound<'py, PyAny>,
        work: impl FnOnce(&engine::Linearisation, Arc<dyn Observer>) -> Result<Vec<f32>, Error>
        + Send
        + 'static,
    ) -> PyResult<NewFloats<'py>> {
        let own = self.0.clone();
        let values = call(listener, OnInterrupt::Wait, move |observer| work(&own, observer))?;
        Ok(values.into_pyarray(listener.py()))
    }
}

#[pymethods]
impl Linearisation {
    #[getter]
    fn lead(&self) -> usize {
        self.0.lead()
    }

    fn forward<'py>(&self, listener: &Bound<'py, PyAny>, hold: bool) -> PyResult<NewFloats<'py>> {
        self.pass(listener, move |it, observer| it.forward(hold, observer))
    }

    fn jacobian<'py>(
        &self,
        listener: &Bound<'py, PyAny>,
        change: Floats,
    ) -> PyResult<NewFloats<'py>> {
        let change = change.to_vec()?;
        self.pass(listener, |it, observer| it.jacobian(change, observer))
    }

    fn adjoint<'py>(
        &self,
        listener: &Bound<'py, PyAny>,
        traces: Floats,
    ) -> PyResult<NewFloats<'py>> {
        let traces = traces.to_vec()?;
        self.pass(listener, move |it, observer| it.adjoint(&traces, observer))
    }
}
