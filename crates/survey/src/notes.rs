//! What the user is told while inputs are loaded.

use serde::Serialize;

/// Filled also when loading fails, since a warning often explains the refusal that follows it.
#[derive(Debug, Default, Serialize)]
pub struct Notes {
    /// How the files were understood.
    pub assumptions: Vec<String>,
    /// What may well be wrong.
    pub warnings: Vec<String>,
}

impl Notes {
    pub fn assume(&mut self, text: impl Into<String>) {
        self.assumptions.push(text.into());
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }
}
