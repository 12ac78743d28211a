//! Large arrays of floats.

use crate::Error;
use crate::backend::{Overheads, Request};
use memmap2::MmapMut;
use rayon::prelude::*;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// The memory of the latest shot, kept for the next, which then has no pages to fault in.
#[derive(Clone, Default)]
pub struct IdleMemory(Arc<Mutex<Option<MmapMut>>>);

impl IdleMemory {
    fn exchange(&self, map: Option<MmapMut>) -> Option<MmapMut> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), map)
    }
}

/// Memory that starts on a page, and uses huge pages where the system has them. Pages are placed
/// when first written, so they lie near the thread that uses them.
pub struct Buffer {
    map: Option<MmapMut>,
    idle: IdleMemory,
    pub overheads: Overheads,
}

impl Buffer {
    /// A buffer of at least `floats`, whose contents are arbitrary.
    pub fn new(floats: usize, request: &Request, idle: &IdleMemory) -> Result<Self, Error> {
        let (bytes, mut overheads) = (floats * size_of::<f32>(), Overheads::default());
        let most_bytes = request.spare_bytes.saturating_add(bytes as u64);
        let suits = |map: &MmapMut| (bytes as u64..=most_bytes).contains(&(map.len() as u64));
        let mut map = idle.exchange(None).filter(suits);
        overheads.surplus_bytes = map.as_ref().map_or(0, |map| map.len() - bytes) as u64;
        if map.is_none() {
            let fresh = MmapMut::map_anon(bytes);
            let fresh = map.insert(fresh.map_err(|cause| Error::Allocation { bytes, cause })?);
            // Only a hint: without huge pages the results are the same.
            #[cfg(target_os = "linux")]
            let _ = fresh.advise(memmap2::Advice::HugePage);
            if request.is_timed {
                let start = Instant::now();
                fresh.par_chunks_mut(4096).with_min_len(512).for_each(|page| page[0] = 1);
                overheads.first_touch_s = start.elapsed().as_secs_f64();
                overheads.first_touch_bytes = bytes as u64;
            }
        }
        Ok(Self { map, idle: idle.clone(), overheads })
    }

    pub fn floats(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(self.map.as_deref_mut().unwrap_or_default())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.idle.exchange(self.map.take());
    }
}

pub fn fill_with_zeros(values: &mut [f32]) {
    values.par_chunks_mut(1 << 19).for_each(|chunk| chunk.fill(0.0));
}

/// An array whose rows several threads write at once.
#[derive(Clone, Copy)]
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

    /// The part of the array from `offset` on.
    pub fn after(self, offset: usize) -> Self {
        assert!(offset <= self.floats);
        Self { start: self.start.wrapping_add(offset), floats: self.floats - offset, ..self }
    }

    pub fn start(&self) -> *mut f32 {
        self.start
    }

    /// # Safety
    /// No thread is writing these floats.
    #[inline(always)]
    pub unsafe fn read<const COUNT: usize>(self, offset: usize) -> [f32; COUNT] {
        assert!(offset + COUNT <= self.floats);
        // SAFETY: in bounds as just checked, and at rest as the caller promises.
        unsafe { self.start.add(offset).cast::<[f32; COUNT]>().read() }
    }

    /// # Safety
    /// Nothing writes these floats while the slice lives.
    #[inline(always)]
    pub unsafe fn shared_part(self, offset: usize, floats: usize) -> &'a [f32] {
        assert!(offset + floats <= self.floats);
        // SAFETY: in bounds as just checked, and unchanging as the caller promises.
        unsafe { std::slice::from_raw_parts(self.start.add(offset), floats) }
    }

    /// # Safety
    /// Nothing else touches these floats while the slice lives.
    #[inline(always)]
    pub unsafe fn part(self, offset: usize, floats: usize) -> &'a mut [f32] {
        assert!(offset + floats <= self.floats);
        // SAFETY: in bounds as just checked, and exclusive as the caller promises.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), floats) }
    }
}
