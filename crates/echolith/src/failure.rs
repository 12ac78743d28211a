//! Tells bad input (exit status 2) from failed work (exit status 1).

/// An error that the user mends by changing the command, the job file or its inputs.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct BadInput(anyhow::Error);

pub fn bad_input(error: impl Into<anyhow::Error>) -> anyhow::Error {
    BadInput(error.into()).into()
}

pub fn exit_status(error: &anyhow::Error) -> u8 {
    if error.is::<BadInput>() { 2 } else { 1 }
}
