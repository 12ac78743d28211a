//! Real MPI jobs, resuming and faults, on one small survey. All traffic stays on the loopback
//! interface or inside a testbed.

mod agreement;
mod faults;
mod launchers;
mod locking;
mod planning;
mod resuming;
pub mod rig;
mod slurm;
mod stopping;
mod teams;
