//! The GPU's kernels for each equation.

use super::cpml::TABLE_WIDTH;
use super::tuning::Tuning;
use crate::driver::Program;
use echolith_wave::equation::Anisotropy;
use echolith_wave::scheme::{CENTRE, CENTRED, FIRST, SECOND};
use echolith_wave::{ActiveRegion, Equation, Error};

/// The step of one field by its Laplacian. Equations that differ only in their fluxes share it.
pub fn step_program(
    equation: &Equation,
    is_3d: bool,
    free_surface: bool,
    tuning: Tuning,
) -> Result<Program, Error> {
    let (name, spatial_term) = match equation.name {
        "acoustic" | "elliptic" | "vti" | "tti" => {
            ("acoustic", include_str!("../../kernels/equations/acoustic.cuh"))
        }
        "density" | "elliptic-density" | "vti-density" | "tti-density" => {
            ("density", include_str!("../../kernels/equations/density.cuh"))
        }
        other => return Err(Error::NoKernel(other)),
    };
    let files = [
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/active_region.cu"),
        include_str!("../../kernels/stations.cuh"),
        include_str!("../../kernels/cpml.cuh"),
        spatial_term,
        include_str!("../../kernels/step.cu"),
    ];
    let program = tiled(Program::new(name, &files), is_3d, free_surface, tuning)
        .with("SPAN_STEP", ActiveRegion::SPAN_STEP)
        .with("TABLE_WIDTH", TABLE_WIDTH)
        .with("AHEAD", tuning.planes_ahead)
        .with("SHARED_BYTES", tuning.shared_bytes())
        .with("CENTRE", CENTRE);
    Ok(with_weights(with_weights(program, "FIRST", &FIRST), "SECOND", &SECOND))
}

pub fn flux_program(terms: Anisotropy, is_3d: bool, free_surface: bool, tuning: Tuning) -> Program {
    let files = [
        include_str!("../../kernels/layout.cuh"),
        include_str!("../../kernels/equations/anisotropic.cu"),
    ];
    let axes = 2 + usize::from(is_3d);
    let first = terms.first_coupled_axis(axes);
    let program = tiled(Program::new("anisotropic", &files), is_3d, free_surface, tuning)
        .with("IS_COUPLED", terms.is_coupled)
        .with("IS_TILTED", terms.is_tilted)
        .with("HAS_DENSITY", terms.has_density)
        .with("FIRST_COUPLED_AXIS", first)
        .with("SLOPES", Anisotropy::SLOPES)
        .with("DIAGONAL", terms.diagonal(axes))
        .with("CROSS", terms.cross(axes, 0, 1))
        .with("COUPLING", terms.coupling(axes, first));
    with_weights(program, "CENTRED", &CENTRED)
}

fn tiled(program: Program, is_3d: bool, free_surface: bool, tuning: Tuning) -> Program {
    program
        .with("IS_3D", is_3d)
        .with("FREE_SURFACE", free_surface)
        .with("BLOCK", ActiveRegion::BLOCK)
        .with("TILE_DEPTHS", tuning.tile_depths)
        .with("TILE_ROWS", tuning.tile_rows())
}

fn with_weights(program: Program, name: &str, weights: &[f64]) -> Program {
    let with = |program: Program, (index, weight)| program.with(&format!("{name}_{index}"), weight);
    weights.iter().enumerate().fold(program, with)
}
