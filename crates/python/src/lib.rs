//! The native module of the Python package. It only carries values to `engine` and back; the
//! package in python/ gives them their shapes and names.

mod calls;
mod files;
mod jobs;
mod solver;
mod values;

use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

/// Where NVIDIA's wheels put NVRTC: from CUDA 13 on, and before.
const NVRTC_FOLDERS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python, words: Vec<OsString>, script: PathBuf) -> u8 {
    py.detach(|| echolith::main(words, Some(script)))
}

#[pymodule]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    let entries = module.py().import("sys")?.getattr("path")?.try_iter()?;
    let packages = entries.filter_map(|entry| entry.ok()?.extract::<PathBuf>().ok());
    let folders = packages.flat_map(|it| NVRTC_FOLDERS.map(|folder| it.join(folder)));
    echolith_engine::front_end::look_for_nvrtc_in(folders.collect());

    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<solver::Solver>()?;
    module.add_class::<solver::Linearisation>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::run, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::migrate_arrays, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::check, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::plan, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_volume, module)?)?;
    module.add_function(wrap_pyfunction!(files::write_volume, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_shots, module)?)?;
    module.add_function(wrap_pyfunction!(files::write_shots, module)?)
}
