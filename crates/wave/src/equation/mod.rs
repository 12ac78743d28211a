//! The wave equations. Each has a file here, a line in [`ALL`], and a kernel in each back end.

mod acoustic;
mod anisotropic;
mod definition;
mod density;
mod flux_terms;

pub use acoustic::ACOUSTIC;
pub use anisotropic::{
    AZIMUTH, DELTA, ELLIPTIC, ELLIPTIC_DENSITY, EPSILON, Rock, SHEAR_SHARE, TILT, TTI, TTI_DENSITY,
    VTI, VTI_DENSITY,
};
pub use definition::{Coefficients, Equation, Parameter, ReferenceStep};
pub use density::DENSITY;
pub use flux_terms::Anisotropy;

/// Every equation, cheapest first.
pub static ALL: &[&Equation] =
    &[&ACOUSTIC, &DENSITY, &ELLIPTIC, &ELLIPTIC_DENSITY, &VTI, &VTI_DENSITY, &TTI, &TTI_DENSITY];

pub fn named(name: &str) -> Option<&'static Equation> {
    ALL.iter().copied().find(|equation| equation.name == name)
}

/// The cheapest equation that has all the parameters with these `names`.
pub fn cheapest_with(names: &[&str]) -> Option<&'static Equation> {
    let has = |equation: &Equation, name| equation.parameters.iter().any(|it| it.name == name);
    ALL.iter().copied().find(|equation| names.iter().all(|&name| has(equation, name)))
}

/// Every parameter that a model may have besides its velocity, by name.
pub fn parameters() -> std::collections::BTreeMap<&'static str, &'static Parameter> {
    ALL.iter().flat_map(|equation| equation.parameters).map(|it| (it.name, it)).collect()
}
