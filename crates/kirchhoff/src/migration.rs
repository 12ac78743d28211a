//! Migration of a batch of shots, and its adjoint.

use crate::batch::Batch;
use crate::lattice::shape_of;
use crate::{Cpu, Error, Gathers, Operator, Summation};
use echolith_grid::{Gather, Window, all_finite};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// One batch's part of a stack.
pub struct Migrated {
    pub window: Window,
    pub image: Vec<f32>,
    /// The offset gathers, by position, then offset, then depth.
    pub gathers: Vec<f32>,
}

impl Operator {
    pub fn migrate(
        &self,
        summation: &mut dyn Summation,
        shots: &[Gather],
        gathers: &Gathers,
    ) -> Result<Migrated, Error> {
        self.migrate_unless(&Arc::default(), summation, shots, gathers)
    }

    /// Returns [`Error::Cancelled`] within a table or a tile of `cancelled` being set.
    pub fn migrate_unless(
        &self,
        cancelled: &Arc<AtomicBool>,
        summation: &mut dyn Summation,
        shots: &[Gather],
        gathers: &Gathers,
    ) -> Result<Migrated, Error> {
        let batch = Batch::new(self, shots)?;
        let depths = self.settings().image.shape[2];
        let mut by_offset = vec![0.0; gathers.columns.len() * gathers.bins * depths];
        let Some(window) = batch.window() else {
            return Ok(Migrated { window: Window::default(), image: vec![], gathers: by_offset });
        };
        let cpu = Cpu::fastest();
        let mut chunks = (0..batch.chunk_count()).map(|index| {
            let (mut chunk, entries) = batch.chunk(index, shots, cancelled)?;
            chunk.each_trace().zip(entries).for_each(|((trace, copies), entry)| {
                let shot = &shots[entry.shot];
                batch.filter(shot).apply(
                    shot.traces.trace(entry.trace),
                    batch.scale(trace),
                    copies,
                );
            });
            cpu.sum_by_offset(self, &chunk, gathers, &mut by_offset);
            Ok(chunk)
        });
        let image = summation.sum(self, &window, &mut chunks)?;
        drop(chunks);
        debug_assert_eq!(image.len(), shape_of(&window).iter().product());
        if !all_finite(&image) || !all_finite(&by_offset) {
            return Err(Error::NotFinite);
        }
        Ok(Migrated { window, image, gathers: by_offset })
    }

    /// The adjoint of [`Self::migrate`]: fills the traces of `shots` from the whole `image`.
    pub fn demigrate(&self, cpu: Cpu, image: &[f32], shots: &mut [Gather]) -> Result<(), Error> {
        let batch = Batch::new(self, shots)?;
        shots.iter_mut().for_each(|shot| shot.traces.values.fill(0.0));
        for index in 0..batch.chunk_count() {
            let (mut chunk, entries) = batch.chunk(index, shots, &Arc::default())?;
            cpu.demigrate(self, image, &mut chunk);
            for (trace, entry) in chunk.traces.iter().zip(entries) {
                let (shot, copies) = (&mut shots[entry.shot], &chunk.samples[trace.copies.clone()]);
                let filter = batch.filter(shot);
                filter.transpose(copies, batch.scale(trace), shot.traces.trace_mut(entry.trace));
            }
        }
        Ok(())
    }

    /// Names the tables that migrating `shots` would ask for, chunk by chunk.
    pub fn tables_asked(&self, shots: &[Gather]) -> Result<Vec<BTreeSet<[usize; 3]>>, Error> {
        let batch = Batch::new(self, shots)?;
        Ok((0..batch.chunk_count()).map(|index| batch.control_points_of_chunk(index)).collect())
    }
}
