//! The memory that a shot takes on a back end, and the choice of storage that follows from it.

use crate::saved_boundary::SavedBoundary;
use crate::{Size, Storage};

pub(crate) const FLOAT: u64 = size_of::<f32>() as u64;

/// Upper bounds on the bytes of a back end's arrays for one shot.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrayBytes {
    /// The medium and the stations, which all wavefields share.
    pub shared: u64,
    pub wavefield: u64,
    /// A value for each imaged cell.
    pub volume: u64,
    /// What compression works in, without the snapshots that it keeps.
    pub codec: u64,
}

/// Upper bounds on the bytes that a shot takes, known before its medium is built.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    pub arrays: ArrayBytes,
    /// All the snapshots, uncompressed. A shot that skips cells stores less.
    pub snapshots: u64,
    /// All the saved levels of the boundary.
    pub boundary: u64,
    /// The column pairs and their sums. A shot that has any cannot compress its snapshots.
    pub column_pairs: u64,
    /// A wavefield cannot be run backwards through an absorbing layer.
    pub images_layers: bool,
}

impl Needs {
    /// The needs of a shot on a back end that has these `arrays`.
    pub fn new(size: &Size, arrays: ArrayBytes) -> Self {
        let saved = SavedBoundary::new(size);
        let snapshots =
            arrays.volume * (size.equation.fields * (size.levels / size.snapshot_every)) as u64;
        let boundary = FLOAT * (saved.floats_per_level * saved.saved_levels) as u64;
        let column_pairs = FLOAT * (size.pair_floats() + 8 * size.column_pairs) as u64;
        Self { arrays, snapshots, boundary, column_pairs, images_layers: size.layers.are_imaged() }
    }

    /// Enough for either of two shots.
    pub fn max(self, other: Self) -> Self {
        let arrays = ArrayBytes {
            shared: self.arrays.shared.max(other.arrays.shared),
            wavefield: self.arrays.wavefield.max(other.arrays.wavefield),
            volume: self.arrays.volume.max(other.arrays.volume),
            codec: self.arrays.codec.max(other.arrays.codec),
        };
        let snapshots = self.snapshots.max(other.snapshots);
        let column_pairs = self.column_pairs.max(other.column_pairs);
        Self {
            arrays,
            snapshots,
            boundary: self.boundary.max(other.boundary),
            column_pairs,
            ..self
        }
    }

    pub fn modelling_bytes(&self) -> u64 {
        self.arrays.shared + self.arrays.wavefield
    }

    /// Two wavefields, and the strength of each cell.
    pub fn born_bytes(&self) -> u64 {
        self.modelling_bytes() + self.arrays.wavefield + self.arrays.volume
    }

    /// A forward and an adjoint pass, with the image and the illumination.
    pub fn imaging_bytes(&self, storage: Storage) -> u64 {
        let stored = match storage {
            Storage::Memory => self.snapshots,
            Storage::Compressed => self.arrays.codec + self.snapshots / Storage::EXPECTED_RATIO,
            Storage::Boundary => self.arrays.wavefield + self.boundary,
            Storage::Disk => self.arrays.codec,
        };
        self.modelling_bytes() + 2 * self.arrays.volume + self.column_pairs + stored
    }

    /// The fastest storage that fits, of all or of the one that is `forced`; else the bytes that
    /// the smallest of them needs. Compressed snapshots may also take `spill_bytes` elsewhere.
    pub fn choose(
        &self,
        forced: Option<Storage>,
        budget_bytes: u64,
        spill_bytes: u64,
    ) -> Result<Storage, u64> {
        let least_bytes = |storage| match storage {
            Storage::Compressed => (self.imaging_bytes(storage).saturating_sub(spill_bytes))
                .max(self.imaging_bytes(Storage::Disk)),
            _ => self.imaging_bytes(storage),
        };
        let allowed = Storage::ALL.into_iter().filter(|&it| forced.is_none_or(|only| only == it));
        let allowed = allowed.filter(|it| self.column_pairs == 0 || !it.is_compressed());
        let allowed = allowed.filter(|&it| !self.images_layers || it != Storage::Boundary);
        let fastest = allowed.clone().find(|&storage| least_bytes(storage) <= budget_bytes);
        fastest.ok_or_else(|| allowed.map(least_bytes).fold(u64::MAX, u64::min))
    }
}
