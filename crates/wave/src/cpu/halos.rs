//! A slab's halos on the CPU: their place in memory, and the planes that each part of a run takes.
//!
//! While halos are on their way, the planes that do not depend on them take all the run's steps, in a
//! trapezoid that narrows with each. The wedges at the seams follow once the halos have come.

use super::layout::{LINE, Layout};
use crate::Error;
use crate::backend::{HaloPlanes, Seams};
use crate::scheme::RADIUS;
use std::ops::Range;

const MARK: u8 = b'C';

/// The planes before a run, and the way that each end moves with each of the schedule's steps.
#[derive(Clone)]
pub struct Trapezoid {
    first: Range<usize>,
    slopes: [isize; 2],
}

impl Trapezoid {
    pub fn whole(layout: &Layout) -> Self {
        Self { first: 0..layout.shape[0], slopes: [0; 2] }
    }

    /// What may be done before the halos come, and what must follow them. A run reaches `reach` planes.
    pub fn around(
        Seams { own, halos: [low, high], receive }: &Seams,
        reach: usize,
    ) -> (Option<Self>, Vec<Self>) {
        let slopes = [isize::from(*low > 0), -isize::from(*high > 0)];
        let all = own.start - low..own.end + high;
        if receive.is_none() || own.len() < 2 * reach {
            return (None, vec![Self { first: all, slopes }]);
        }
        let wedges = [(all.start..own.start, [1, 1]), (own.end..all.end, [-1, -1])];
        let wedges = wedges.into_iter().filter(|it| !it.0.is_empty());
        let wedges = wedges.map(|(first, slopes)| Self { first, slopes }).collect();
        (Some(Self { first: own.clone(), slopes }), wedges)
    }

    /// The planes of a step of the schedule.
    pub fn at(&self, step: usize) -> Range<usize> {
        let moved =
            |plane: usize, slope| plane.wrapping_add_signed(slope * (RADIUS * (step + 1)) as isize);
        moved(self.first.start, self.slopes[0])..moved(self.first.end, self.slopes[1])
    }
}

/// Where some planes of a wavefield lie in the buffer. `newest` tells which level that is.
pub fn extents(
    layout: &Layout,
    wavefield: usize,
    newest: usize,
    planes: &HaloPlanes,
) -> Vec<Range<usize>> {
    let of_field = |field| {
        let starts = layout.arrays_of(wavefield, field);
        let part = |start: usize, stride: usize, xs: &Range<usize>| {
            start + xs.start * stride..start + xs.end * stride
        };
        // A free surface's mirror lies in the line before each row.
        let first_row =
            layout.offset(0, 0) - LINE - if layout.is_3d() { RADIUS * layout.row } else { 0 };
        let level = |which: usize, xs| part(starts[which] + first_row, layout.plane, xs);
        // No halo lies in a layer across x.
        let memories =
            [(3, 1), (4, 2), (6, 1), (7, 2)].into_iter().filter(|it| layout.is_3d() || it.1 == 2);
        let memories = memories
            .map(|(array, axis)| part(starts[array], layout.memory_strides(axis)[0], &planes.rest));
        Vec::from_iter(
            [level(newest, &planes.newest), level(1 - newest, &planes.rest)]
                .into_iter()
                .chain(memories),
        )
    };
    (0..layout.fields).flat_map(of_field).collect()
}

/// The lines of some `extents` that are not all zero, and then a byte for each eight that says which.
/// That leaves out the padding, most of the layers' memory, and all that no wave has reached.
pub fn pack(floats: &[f32], extents: Vec<Range<usize>>) -> Vec<u8> {
    let count = extents.iter().map(|it| it.len() / LINE).sum::<usize>();
    // With room for what a link appends, so that it need not copy them again.
    let mut bytes = Vec::with_capacity((count + 1) * size_of::<[f32; LINE]>() + count / 8);
    let (mut are_sent, mut index) = (vec![0_u8; count.div_ceil(8)], 0);
    for extent in extents {
        for line in floats[extent].as_chunks::<LINE>().0 {
            if line.iter().fold(0, |bits, value| bits | value.to_bits()) != 0 {
                bytes.extend_from_slice(bytemuck::cast_slice(line));
                are_sent[index / 8] |= 1 << (index % 8);
            }
            index += 1;
        }
    }
    bytes.extend(are_sent.into_iter().chain([MARK]));
    bytes
}

pub fn unpack(bytes: &[u8], floats: &mut [f32], extents: Vec<Range<usize>>) -> Result<(), Error> {
    let count = extents.iter().map(|it| it.len() / LINE).sum::<usize>();
    let (lines, are_sent) = bytes.split_at(bytes.len().saturating_sub(count.div_ceil(8) + 1));
    let sent =
        are_sent.iter().take(count.div_ceil(8)).map(|it| it.count_ones() as usize).sum::<usize>();
    HaloPlanes::check(bytes, sent * size_of::<[f32; LINE]>() + count.div_ceil(8), MARK)?;
    let (mut lines, mut index) = (lines.as_chunks::<{ size_of::<[f32; LINE]>() }>().0.iter(), 0);
    for extent in extents {
        for line in floats[extent].as_chunks_mut::<LINE>().0 {
            let own = (are_sent[index / 8] >> (index % 8) & 1 == 1).then(|| lines.next()).flatten();
            *line = own.map_or([0.0; LINE], |&it| bytemuck::cast(it));
            index += 1;
        }
    }
    Ok(())
}
