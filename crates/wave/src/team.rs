//! The processes that share one shot, as the waves see them.

use crate::{Error, Size};

/// Messages between two members arrive in order. All members make the same calls in the same order.
pub trait Team: Send + Sync {
    fn members(&self) -> usize;

    /// This one's place among them, from 0.
    fn member(&self) -> usize;

    /// Returns at once.
    fn send(&self, to: usize, bytes: Vec<u8>);

    /// Fails if the shot is cancelled, or if that member has failed.
    fn receive(&self, from: usize) -> Result<Vec<u8>, Error>;

    /// How many steps to take between exchanges, in slabs of a shot of this size.
    fn halo_steps(&self, size: &Size) -> Result<usize, Error>;
}
