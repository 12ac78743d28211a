//! Why a job did not finish.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user mends it by changing the options, the job or its inputs.
    #[error("{0}")]
    BadInput(String),
    /// The job was refused, as it needs more memory than a process may use.
    #[error("{message}")]
    Memory { needed_bytes: u64, limit_bytes: u64, message: String },
    /// By the observer. What was done is saved, and the same job resumes.
    #[error("interrupted")]
    Cancelled,
    /// New ranks may do better.
    #[error("too few ranks that compute are left to take a shot")]
    NoRanksLeft,
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the same job would be refused again.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadInput(_) | Self::Memory { .. })
    }
}

/// Inside the engine, errors gather context on their way up. This keeps the kind of their cause.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast() {
            Ok(Self::BadInput(_)) => Self::BadInput(message),
            Ok(Self::Failed(_)) | Err(_) => Self::Failed(message),
            Ok(other) => other,
        }
    }
}

/// Marks an error as bad input, unless it already has a kind.
pub fn bad_input(error: impl Into<anyhow::Error>) -> anyhow::Error {
    match Error::from(error.into()) {
        Error::Failed(message) => Error::BadInput(message).into(),
        other => other.into(),
    }
}
