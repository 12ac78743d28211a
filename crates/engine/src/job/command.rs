//! What can be done with a job.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    /// Computes shot records.
    Model,
    /// Makes an image, by the job's `migrate.method`.
    Migrate,
    /// Improves the velocity, by full-waveform inversion.
    Invert,
    /// Builds the velocity, by tomography on the moveout of gathers.
    Tomo,
}

impl Command {
    pub const ALL: [Self; 4] = [Self::Model, Self::Migrate, Self::Invert, Self::Tomo];

    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Migrate => "migrate",
            Self::Invert => "invert",
            Self::Tomo => "tomo",
        }
    }
}
