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
            Storage::ALL.map(Some).map(storing).iter_mut().for_each(|gpu| case.assert_exact(gpu));
        }
    }
}
