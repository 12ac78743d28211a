//! Vectors of floats, with the instruction set chosen at run time.
//!
//! Internal to echolith, with no stable interface. It has only what the wave stencil and the
//! Kirchhoff summation need.
#![allow(unsafe_code)]

/// Implements the methods that are one expression each.
macro_rules! operations {
    ($(fn $name:ident($($argument:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($argument)*) $(-> $result)? {
            // SAFETY: the caller vouches for the instruction set and the pointers.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "aarch64")]
mod arm;
mod instructions;
mod portable;
mod subnormals;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use half::f16;
pub use half::slice::HalfFloatSliceExt;
pub use instructions::{Instructions, Kernel};
pub use subnormals::FlushSubnormals;

pub const MOST_LANES: usize = 16;

/// # Safety
/// Every method needs a processor with the type's instruction set, and pointers that are valid
/// for the lanes that it touches. None needs alignment.
#[allow(clippy::missing_safety_doc)]
pub trait Vector: Copy {
    const LANES: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + term`
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// Between zero and `top`, also if it is not a number.
    unsafe fn limit(self, top: Self) -> Self;
    /// For small values that are not negative.
    unsafe fn store_floors(self, to: *mut i32);
    unsafe fn load_integers(from: *const i32) -> Self;
    unsafe fn any_positive(self) -> bool;
    /// Each lane takes the one that `lanes` names.
    unsafe fn pick(self, lanes: *const i32) -> Self;
    /// The value at each lane's index, and the one after it; both must exist. Quickest if the
    /// indices have lain in memory for a while, and are near each other.
    unsafe fn pairs(indices: *const i32, values: &[f32]) -> [Self; 2];

    #[inline(always)]
    unsafe fn load_halves(from: *const f16) -> Self {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: the caller vouches for the lanes, and no vector has more than this array.
        unsafe {
            (0..Self::LANES).for_each(|lane| lanes[lane] = (*from.add(lane)).to_f32_const());
            Self::load(lanes.as_ptr())
        }
    }

    /// A hint, which never faults, to bring a line into the second-level cache.
    #[inline(always)]
    unsafe fn prefetch(_: *const f32) {}

    /// The values 1 to 4 lanes before and after `self`, which was loaded from `at`.
    /// May read 16 lanes on either side.
    #[inline(always)]
    unsafe fn lane_neighbours(self, at: *const f32) -> [[Self; 2]; 4] {
        // SAFETY: the caller vouches for the neighbouring lanes.
        unsafe {
            [
                [Self::load(at.sub(1)), Self::load(at.add(1))],
                [Self::load(at.sub(2)), Self::load(at.add(2))],
                [Self::load(at.sub(3)), Self::load(at.add(3))],
                [Self::load(at.sub(4)), Self::load(at.add(4))],
            ]
        }
    }
}

/// Hides a pointer's value from the optimiser, at no cost. Otherwise it keeps a running pointer for
/// each of a stencil's fifty addresses, and has to fetch them all from the stack.
#[inline(always)]
pub fn opaque(mut pointer: *const f32) -> *const f32 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction, and the pointer comes back as it went in.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) pointer, options(pure, readonly, nostack, preserves_flags));
    }
    pointer
}

/// The bytes in `floats`, with their factor of four hidden from the optimiser.
#[inline(always)]
pub fn opaque_bytes(floats: usize) -> usize {
    opaque(std::ptr::without_provenance(floats * size_of::<f32>())).addr()
}
