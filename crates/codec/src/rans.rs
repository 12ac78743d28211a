//! Asymmetric numeral systems (Duda, 2013), with a distribution for each context sent with the block.
//!
//! Two states take turns, so that the work on one symbol overlaps that on the next.

use crate::bits::{BitReader, BitWriter};
use std::hint::select_unpredictable;

pub const CONTEXTS: usize = 46;
pub const TOKENS: usize = 128;
const PRECISION_BITS: u32 = 10;
const SLOTS: usize = 1 << PRECISION_BITS;
/// Dividing through a reciprocal of this precision is exact for every state, and cannot overflow.
const RECIPROCAL_BITS: u32 = 32 + PRECISION_BITS;
const LOWEST_STATE: u32 = 1 << 16;

/// A context times `TOKENS`, plus a token.
pub type Symbol = u16;

/// The slots that a token owns.
#[derive(Clone, Copy, Default)]
struct SlotRange {
    first: u16,
    count: u16,
}

/// Divides the slots in proportion to the squares of `roots`. Roots are what is sent, since
/// rounding a root costs about the same for rare and common tokens.
fn shares(roots: &[u8]) -> impl Iterator<Item = SlotRange> {
    let square = |root: u8| usize::from(root).pow(2);
    let total: usize = roots.iter().copied().map(square).sum();
    let spare = SLOTS - roots.iter().filter(|&&root| root > 0).count();
    let (mut used, mut running, mut first) = (0, 0, 0);
    roots.iter().map(move |&root| {
        used += usize::from(root > 0);
        running += square(root);
        let end = (used + spare * running / total.max(1)) as u16;
        let share = SlotRange { first, count: end - first };
        first = end;
        share
    })
}

/// Appends the distributions, the two final states, and the words that they emit. Uses up `symbols`.
#[inline(always)]
pub fn encode(symbols: &mut [Symbol], out: &mut Vec<u8>) {
    let mut counts = vec![0u32; CONTEXTS * TOKENS];
    for &symbol in symbols.iter() {
        counts[usize::from(symbol)] += 1;
    }
    let mut table = vec![(SlotRange::default(), 0); CONTEXTS * TOKENS];
    let mut description = BitWriter::default();
    for (counts, table) in counts.chunks(TOKENS).zip(table.chunks_mut(TOKENS)) {
        let roots = roots_of(counts);
        description.write_small(roots.len() as u8);
        roots.iter().for_each(|&root| description.write_small(root));
        for (entry, share) in table.iter_mut().zip(shares(&roots)) {
            *entry = (share, (1 << RECIPROCAL_BITS) / u64::from(share.count.max(1)) + 1);
        }
    }
    out.extend(description.finish());

    // Symbols are coded last first, and each emits at most one word, which takes a used one's place.
    let (mut first_word, mut state, mut other_state) = (symbols.len(), LOWEST_STATE, LOWEST_STATE);
    for at in (0..symbols.len()).rev() {
        let (share, reciprocal) = table[usize::from(symbols[at])];
        let (first, count) = (u32::from(share.first), u32::from(share.count));
        let is_full = state >> (32 - PRECISION_BITS) >= count;
        symbols[first_word - 1] = state as u16;
        first_word -= usize::from(is_full);
        let kept = select_unpredictable(is_full, state >> 16, state);
        let quotient = ((u64::from(kept) * reciprocal) >> RECIPROCAL_BITS) as u32;
        (state, other_state) = (other_state, kept + first + quotient * (SLOTS as u32 - count));
    }
    out.extend([other_state, state].into_iter().flat_map(u32::to_le_bytes));
    out.extend(symbols[first_word..].iter().flat_map(|word| word.to_le_bytes()));
}

/// Few symbols do not repay a precise description, so their roots are smaller.
fn roots_of(counts: &[u32]) -> Vec<u8> {
    let total = f64::from(counts.iter().sum::<u32>());
    let scale = (total / 4.0).min(4.0 * SLOTS as f64) / total;
    let root =
        |&count: &u32| ((f64::from(count) * scale).sqrt().round() as u8).max(u8::from(count > 0));
    let used = counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
    counts[..used].iter().map(root).collect()
}

pub struct Decoder<'a> {
    /// For each slot of each context: its token, its rank in the token's share, and that share.
    slots: Vec<u32>,
    states: [u32; 2],
    words: &'a [[u8; 2]],
    taken: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mut description = BitReader::new(bytes);
        let mut slots = vec![0; CONTEXTS * SLOTS];
        for slots in slots.chunks_mut(SLOTS) {
            let used = description.read_small().filter(|&used| usize::from(used) <= TOKENS)?;
            let roots: Vec<u8> =
                (0..used).map(|_| description.read_small()).collect::<Option<_>>()?;
            for (token, SlotRange { first, count }) in (0..).zip(shares(&roots)) {
                for (rank, slot) in (0..).zip(&mut slots[first.into()..(first + count).into()]) {
                    *slot = token | rank << 8 | u32::from(count) << 20;
                }
            }
        }
        let (states, words) = bytes.get(description.bytes_read()..)?.split_first_chunk::<8>()?;
        let states = u64::from_le_bytes(*states);
        let states = [states as u32, (states >> 32) as u32];
        Some(Self { slots, states, words: words.as_chunks().0, taken: 0 })
    }

    #[inline(always)]
    pub fn token(&mut self, context: usize) -> u8 {
        let state = self.states[0];
        let slot = self.slots[context * SLOTS + state as usize % SLOTS];
        let state = (slot >> 20) * (state >> PRECISION_BITS) + (slot >> 8 & 0xfff);
        let word = u16::from_le_bytes(*self.words.get(self.taken).unwrap_or(&[0; 2]));
        let needs_word = state < LOWEST_STATE;
        self.taken += usize::from(needs_word);
        let refilled = select_unpredictable(needs_word, state << 16 | u32::from(word), state);
        self.states = [self.states[1], refilled];
        slot as u8
    }

    /// Whether decoding ended where encoding began.
    pub fn is_finished(&self) -> bool {
        self.states == [LOWEST_STATE; 2] && self.taken == self.words.len()
    }
}
