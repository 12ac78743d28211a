//! The GPU's kernel for each equation.

use super::cpml::TABLE_WIDTH;
use super::layout::QUAD;
use crate::driver::{Program, THREADS};
use echolith_wave::scheme::{CENTRE, FIRST, RADIUS, SECOND};
use echolith_wave::{ActiveRegion, Equation, Error, cpml};

pub const TILE_DEPTHS: usize = 64;
/// The rows of a 3-D tile, and the planes of a 2-D one.
pub const TILE_ROWS: usize = THREADS / (TILE_DEPTHS / QUAD);
/// The planes on their way from device memory while a block computes.
const AHEAD: usize = 2;
pub const SHARED_BYTES: usize = size_of::<f32>()
    * ((RADIUS + 1 + AHEAD) * (TILE_ROWS + 2 * RADIUS) * (TILE_DEPTHS + 2 * QUAD)
        + (AHEAD + 1) * 2 * THREADS * QUAD);

pub fn step_program(
    equation: &Equation,
    is_3d: bool,
    free_surface: bool,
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
        .with("LAYER", cpml::LAYER)
        .with("TABLE_WIDTH", TABLE_WIDTH)
        .with("TILE_DEPTHS", TILE_DEPTHS)
        .with("TILE_ROWS", TILE_ROWS)
        .with("AHEAD", AHEAD)
        .with("SHARED_BYTES", SHARED_BYTES)
        .with("CENTRE", CENTRE);
    for (name, weights) in [("FIRST", &FIRST[..]), ("SECOND", &SECOND[..])] {
        for (index, weight) in weights.iter().enumerate() {
            program = program.with(&format!("{name}_{index}"), weight);
        }
    }
    Ok(program)
}
