//! What can be done with a job.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    /// Computes shot records.
    Model,
    /// Makes an image, by the job's `migrate.method`.
    Migrate,
    /// Improves the velocity, by full-waveform inversion.
    Invert,
}

impl Command {
    pub const ALL: [Self; 3] = [Self::Model, Self::Migrate, Self::Invert];

    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Migrate => "migrate",
            Self::Invert => "invert",
        }
    }
}
