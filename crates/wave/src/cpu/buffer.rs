//! Large arrays of floats.

use crate::Error;
use memmap2::MmapMut;

/// Memory that starts on a page, uses huge pages where the system has them, and is kept from shot
/// to shot. Pages are placed when first written, so they lie near the thread that uses them.
#[derive(Default)]
pub struct Buffer(Option<MmapMut>);

impl Buffer {
    pub fn release_if_above(&mut self, bytes: u64) {
        self.0.take_if(|map| map.len() as u64 > bytes);
    }

    /// Grows to `floats` if it must. The contents are then arbitrary.
    pub fn resized(&mut self, floats: usize) -> Result<&mut [f32], Error> {
        let bytes = floats * size_of::<f32>();
        if self.0.as_ref().is_none_or(|map| map.len() < bytes) {
            self.0 = None;
            let map =
                MmapMut::map_anon(bytes).map_err(|cause| Error::Allocation { bytes, cause })?;
            // Only a hint: without huge pages the results are the same.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            self.0 = Some(map);
        }
        Ok(&mut bytemuck::cast_slice_mut(self.0.as_deref_mut().unwrap_or_default())[..floats])
    }
}

/// An array whose rows several threads write at once.
pub struct Shared<'a> {
    start: *mut f32,
    floats: usize,
    borrow: std::marker::PhantomData<&'a mut [f32]>,
}

// SAFETY: it gives access only through `part`, whose callers keep their parts apart.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), floats: values.len(), borrow: std::marker::PhantomData }
    }

    pub fn start(&self) -> *mut f32 {
        self.start
    }

    /// # Safety
    /// Nothing else touches these floats while the slice lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn part(&self, offset: usize, floats: usize) -> &mut [f32] {
        assert!(offset + floats <= self.floats);
        // SAFETY: in bounds as just checked, and exclusive as the caller promises.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), floats) }
    }
}
