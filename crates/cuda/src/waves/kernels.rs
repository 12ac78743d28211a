//! The GPU's kernel for each equation.

use super::cpml::TABLE_WIDTH;
use super::tuning::Tuning;
use crate::driver::Program;
use echolith_wave::scheme::{CENTRE, FIRST, SECOND};
use echolith_wave::{ActiveRegion, Equation, Error};

pub fn step_program(
    equation: &Equation,
    is_3d: bool,
    free_surface: bool,
    tuning: Tuning,
) -> Result<Program, Error> {
    let spatial_term = match equation.name {
        "acoustic" => include_str!("../../kernels/equations/acoustic.cuh"),
        "density" => include_str!("../../kernels/equations/density.cuh"),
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
    let mut program = Program::new(equation.name, &files)
        .with("IS_3D", is_3d)
        .with("FREE_SURFACE", free_surface)
        .with("BLOCK", ActiveRegion::BLOCK)
        .with("SPAN_STEP", ActiveRegion::SPAN_STEP)
        .with("TABLE_WIDTH", TABLE_WIDTH)
        .with("TILE_DEPTHS", tuning.tile_depths)
        .with("TILE_ROWS", tuning.tile_rows())
        .with("AHEAD", tuning.planes_ahead)
        .with("SHARED_BYTES", tuning.shared_bytes())
        .with("CENTRE", CENTRE);
    for (name, weights) in [("FIRST", &FIRST[..]), ("SECOND", &SECOND[..])] {
        for (index, weight) in weights.iter().enumerate() {
            program = program.with(&format!("{name}_{index}"), weight);
        }
    }
    Ok(program)
}
