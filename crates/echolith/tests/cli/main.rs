//! End-to-end tests of the binary.

mod anisotropy;
mod cluster;
mod compress;
mod docs;
mod field;
mod gpu;
mod inputs;
mod inversion;
mod kirchhoff;
mod program;
mod results;
mod rtm;
mod velocity;
mod view;
