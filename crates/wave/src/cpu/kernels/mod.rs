//! The CPU's kernels for each equation.

mod acoustic;
mod anisotropic;
mod density;

use super::stencil::update;
use super::step::{Step, Tile};
use crate::{Equation, Error};
use acoustic::Acoustic;
use anisotropic::Shear;
use density::Density;
use echolith_simd::Instructions;

/// Does its part of one step in one tile, under the conditions of [`update`].
pub type TileKernel = unsafe fn(Instructions, &Step, &Tile);

pub struct Kernels {
    /// The update of each field by its Laplacian.
    pub fields: &'static [TileKernel],
    /// The kernel that finds the fluxes before those, and the one that adds their divergence after.
    pub fluxes: Option<[TileKernel; 2]>,
}

pub fn kernels_for(equation: &Equation) -> Result<Kernels, Error> {
    const PLAIN: &[TileKernel] = &[update::<Acoustic>, update::<Shear<Acoustic>>];
    const DENSE: &[TileKernel] = &[update::<Density>, update::<Shear<Density>>];
    fn fluxes<const C: bool, const T: bool, const D: bool>() -> Option<[TileKernel; 2]> {
        Some([anisotropic::update::<C, T, D, false>, anisotropic::update::<C, T, D, true>])
    }
    let (fields, fluxes) = match equation.name {
        "acoustic" => (PLAIN, None),
        "density" => (DENSE, None),
        "elliptic" => (PLAIN, fluxes::<false, true, false>()),
        "elliptic-density" => (DENSE, fluxes::<false, true, true>()),
        "vti" => (PLAIN, fluxes::<true, false, false>()),
        "vti-density" => (DENSE, fluxes::<true, false, true>()),
        "tti" => (PLAIN, fluxes::<true, true, false>()),
        "tti-density" => (DENSE, fluxes::<true, true, true>()),
        other => return Err(Error::NoKernel(other)),
    };
    Ok(Kernels { fields: &fields[..equation.fields], fluxes })
}
