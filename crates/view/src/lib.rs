//! The live page of a job, or of a folder of volumes.
//!
//! Internal to echolith, with no stable interface; the files in [`published`] are stable. The
//! server only reads. It sends pictures and small JSON, and the page, in `page/`, draws the axes.

mod access;
mod assets;
mod dataset;
mod folder;
mod gather_markers;
mod geometry;
mod open_files;
mod overlay;
pub mod published;
mod reader;
mod root;
mod scaling;
mod server;
mod slice;

pub use server::{Address, Server};
