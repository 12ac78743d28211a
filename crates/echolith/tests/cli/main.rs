//! End-to-end tests of the binary.

mod compress;
mod gpu;
mod inputs;
