//! The ways to hold a source wavefield until the receiver wavefield meets it.

use serde::{Deserialize, Serialize};

/// Fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Storage {
    /// Every snapshot, as it is.
    Memory,
    /// Every snapshot, compressed.
    Compressed,
    /// Only the boundary of the imaged cells, from which the wavefield is reconstructed backwards.
    Boundary,
    /// Every snapshot, compressed, in a scratch file.
    Disk,
}

impl Storage {
    pub const ALL: [Self; 4] = [Self::Memory, Self::Compressed, Self::Boundary, Self::Disk];

    pub fn is_compressed(self) -> bool {
        matches!(self, Self::Compressed | Self::Disk)
    }

    /// Of each compressed snapshot. A raw image would be within 1% at 40 dB; but the default one's
    /// Laplacian favours white noise some 300-fold over the long waves in salt.
    pub const SNAPSHOT_SNR_DB: f64 = 86.0;

    /// What compression is counted on to give. Snapshots that do worse overflow to the disk.
    pub const EXPECTED_RATIO: u64 = 8;

    pub fn describe(self) -> &'static str {
        match self {
            Self::Memory => "in memory",
            Self::Compressed => "compressed in memory",
            Self::Boundary => "as its boundary, and run backwards",
            Self::Disk => "compressed on scratch disk",
        }
    }
}
