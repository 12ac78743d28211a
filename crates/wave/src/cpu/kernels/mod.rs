//! The CPU's kernel for each equation.

mod acoustic;
mod density;

use super::stencil::update;
use super::step::{Step, Tile};
use crate::{Equation, Error};
use echolith_simd::Instructions;

/// Updates one tile by one step, under the conditions of [`update`].
pub type TileKernel = unsafe fn(Instructions, &Step, &Tile);

pub fn kernel_for(equation: &Equation) -> Result<TileKernel, Error> {
    match equation.name {
        "acoustic" => Ok(update::<acoustic::Acoustic>),
        "density" => Ok(update::<density::Density>),
        other => Err(Error::NoKernel(other)),
    }
}
