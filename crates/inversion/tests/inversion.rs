//! The derivatives on the CPU and on the reference, for every equation.

use echolith_inversion::Misfit;
use echolith_inversion::conformance::Case;
use echolith_wave::cpu::{Cpu, Instructions};
use echolith_wave::equation::{self, ACOUSTIC, DENSITY, Equation, TTI_DENSITY};
use echolith_wave::reference::Reference;
use echolith_wave::{Backend, Options, Propagator, Storage};

fn on(backend: impl Backend + 'static, storage: Option<Storage>) -> Propagator {
    Propagator::new(Box::new(backend), Options { storage, ..Options::default() })
}

#[test]
fn gradients_and_born_are_exact_for_every_misfit_and_shape() {
    for (is_3d, free_surface) in [(false, false), (false, true), (true, false), (true, true)] {
        // Anisotropic cubes are dear, so only the one that has every term is tried.
        let is_tried = |it: &&&Equation| {
            !is_3d || it.anisotropy.is_none() || (it.name == TTI_DENSITY.name && free_surface)
        };
        for equation in equation::ALL.iter().filter(is_tried) {
            let case = Case::new(equation, is_3d, free_surface).unwrap();
            let mut cpu = on(Cpu::default(), None);
            case.assert_exact(&mut cpu);
            case.assert_taylor_slopes(&mut cpu, Misfit::LeastSquares, true);
            case.assert_taylor_slopes(&mut cpu, Misfit::Correlation, false);
            if equation.name == ACOUSTIC.name {
                case.assert_transport_gradient(&mut cpu);
            }
        }
    }
}

#[test]
fn they_are_exact_on_every_back_end_and_storage() {
    for equation in [&ACOUSTIC, &DENSITY, &TTI_DENSITY] {
        let case = Case::new(equation, false, false).unwrap();
        for instructions in Instructions::available() {
            case.assert_exact(&mut on(Cpu::new(instructions), None));
        }
        for storage in Storage::ALL.map(Some) {
            case.assert_exact(&mut on(Cpu::default(), storage));
        }
        case.assert_exact(&mut on(Reference::default(), None));
    }
}
