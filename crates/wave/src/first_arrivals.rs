//! Shortest paths between the blocks of a grid, from neighbour to neighbour.

use echolith_grid::Grid;

/// The most by which such a path exceeds the straight line.
pub fn detour(blocks: &Grid) -> f64 {
    if blocks.is_3d() { 1.129 } else { 1.083 }
}

/// Lowers `times` to the earliest arrivals from the blocks that have one. `crossings` are the times
/// to cross each block, and a hop takes the lesser of its two ends'.
///
/// It sweeps the columns in each order by turns until none changes. That finds the paths that
/// Dijkstra's method would, but a column at a time, in vectors.
pub fn spread(blocks: &Grid, crossings: &[f32], times: &mut [f32]) {
    let [planes, rows, depths] = blocks.shape;
    let column = |index: usize| index * depths..(index + 1) * depths;
    // A column takes times only from the neighbours that have changed since its last turn.
    let (mut changed_at, mut visited_at) = (vec![1_u64; planes * rows], vec![0; planes * rows]);
    let (mut turn, mut last_change, mut own) = (1, 1, vec![0.0; depths]);
    for order in [[false, false], [true, true], [false, true], [true, false]].into_iter().cycle() {
        let first_turn = turn;
        for (i, j) in (0..planes).flat_map(|i| (0..rows).map(move |j| (i, j))) {
            let x = if order[0] { planes - 1 - i } else { i };
            let y = if order[1] { rows - 1 - j } else { j };
            let (index, mut is_stale) = (x * rows + y, false);
            let own_crossings = &crossings[column(index)];
            for other_x in x.saturating_sub(1)..planes.min(x + 2) {
                for other_y in y.saturating_sub(1)..rows.min(y + 2) {
                    let other = other_x * rows + other_y;
                    if other == index || changed_at[other] <= visited_at[index] {
                        continue;
                    }
                    if !std::mem::replace(&mut is_stale, true) {
                        own.copy_from_slice(&times[column(index)]);
                    }
                    let aside = f32::from(u8::from(other_x != x) + u8::from(other_y != y));
                    let (from, at) = (&times[column(other)], &crossings[column(other)]);
                    let (level, slant) = (aside.sqrt(), (aside + 1.0).sqrt());
                    hop(&mut own, own_crossings, from, at, level);
                    hop(&mut own, own_crossings, &from[1..], &at[1..], slant);
                    hop(&mut own[1..], &own_crossings[1..], from, at, slant);
                }
            }
            turn += 1;
            visited_at[index] = turn;
            if is_stale {
                hop_down_and_up(&mut own, own_crossings);
                if own != times[column(index)] {
                    times[column(index)].copy_from_slice(&own);
                    (changed_at[index], last_change) = (turn, turn);
                }
            }
        }
        if last_change <= first_turn {
            return;
        }
    }
}

fn hop(times: &mut [f32], crossings: &[f32], from: &[f32], from_crossings: &[f32], length: f32) {
    for ((time, &own), (start, &other)) in
        times.iter_mut().zip(crossings).zip(from.iter().zip(from_crossings))
    {
        *time = lesser(*time, start + length * lesser(own, other));
    }
}

fn hop_down_and_up(times: &mut [f32], crossings: &[f32]) {
    let pairs = (1..times.len()).map(|z| (z - 1, z));
    for (from, to) in pairs.clone().chain(pairs.rev().map(|(above, below)| (below, above))) {
        // A branch is quicker than `lesser` here, since it is seldom taken.
        let arrival = times[from] + lesser(crossings[from], crossings[to]);
        if arrival < times[to] {
            times[to] = arrival;
        }
    }
}

/// One instruction, where `f32::min` takes three for the sake of NaN.
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::Noise;
    use echolith_grid::cells_of;

    #[test]
    fn it_finds_what_relaxing_every_hop_does() {
        for shape in [[9, 7, 11], [30, 1, 17]] {
            let (blocks, mut noise) =
                (Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape }, Noise::new(1));
            let crossings =
                Vec::from_iter((0..blocks.cells()).map(|_| noise.between(0.0, 4.0).exp() as f32));
            let mut expected = vec![f32::MAX; blocks.cells()];
            expected[blocks.index([5, 0, 3])] = 0.0;
            let mut found = expected.clone();
            spread(&blocks, &crossings, &mut found);
            for to in std::iter::repeat_n((), 100)
                .flat_map(|()| Vec::from_iter(cells_of(&blocks.whole())))
            {
                let around = [0, 1, 2].map(|a| to[a].saturating_sub(1)..shape[a].min(to[a] + 2));
                for from in cells_of(&around) {
                    let length = ((0..3).filter(|&a| from[a] != to[a]).count() as f32).sqrt();
                    let [from, to] = [from, to].map(|block| blocks.index(block));
                    let arrival = expected[from] + length * crossings[from].min(crossings[to]);
                    expected[to] = expected[to].min(arrival);
                }
            }
            assert_eq!(found, expected);
        }
    }
}
