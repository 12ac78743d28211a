//! The derivatives that inversion and least-squares migration rest on.

use crate::{STAND_IN, storing};
use echolith_inversion::conformance::Case;
use echolith_wave::{Storage, equation};

#[test]
fn gradients_and_born_are_exact_in_every_storage() {
    // The stand-in is too slow for 3-D.
    for is_3d in [false, true].into_iter().filter(|is_3d| !is_3d || STAND_IN.is_none()) {
        for equation in [&equation::ACOUSTIC, &equation::TTI_DENSITY] {
            let case = Case::new(equation, is_3d, false).unwrap();
            // Storage is above the equations, so on the stand-in one of them tries it all.
            let is_all = STAND_IN.is_none() || equation.anisotropy.is_none();
            for &storage in if is_all { &Storage::ALL[..] } else { &[Storage::Memory] } {
                case.assert_exact(&mut storing(Some(storage)));
            }
        }
    }
}
