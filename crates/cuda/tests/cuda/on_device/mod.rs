//! The stand-in runs one kernel at a time, so scripts/test.sh runs these beside the other tests.

mod codec;
mod inversion;
mod kirchhoff;
mod memory;
mod migration;
mod waves;
