//! Full-waveform inversion (FWI) and least-squares reverse-time migration (LSRTM).
//!
//! Internal to echolith, with no stable interface. Each method has two halves. One makes a shot's
//! term of a sum: [`FwiObjective`] and [`LsrtmOperator`]. The other asks for sums and takes steps,
//! does no I/O, and can be saved after any of them: [`FwiState`] and [`ConjugateGradients`].

pub mod conformance;
mod conjugate_gradients;
mod cycle_skipping;
mod fwi_objective;
mod fwi_state;
mod gossip;
mod lbfgs;
mod line_search;
mod lsrtm_operator;
mod misfit;
mod preconditioner;
mod records;
mod source_estimation;
mod total_variation;
mod transport;
mod vectors;

pub use conjugate_gradients::ConjugateGradients;
pub use fwi_objective::{Fit, FwiObjective, MisfitConfig, Stage};
pub use fwi_state::{Evaluation, FwiConfig, FwiState, StepOutcome};
pub use gossip::{Descent, DescentSettings, Gossip, agreed};
pub use lsrtm_operator::LsrtmOperator;
pub use misfit::{Misfit, Score};
pub use records::Physics;
