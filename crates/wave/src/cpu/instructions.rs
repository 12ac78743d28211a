//! Picks the instruction set at run time, so that one binary serves every processor.

use super::stencil::{self, Step, Tile};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instructions(Set);

impl Instructions {
    /// Fastest first; never empty.
    pub fn available() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Set::Portable, true),
        ];
        sets.into_iter().filter_map(|(set, present)| present.then_some(Self(set))).collect()
    }

    pub fn fastest() -> Self {
        Self::available()[0]
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon => "neon",
            Set::Portable => "portable",
        }
    }

    /// # Safety
    /// As for [`stencil::update`].
    pub(super) unsafe fn update(self, step: &Step, tile: &Tile) {
        // SAFETY: only `available` makes an `Instructions`, so the processor has this set.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => update_avx512(step, tile),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => update_avx2(step, tile),
                #[cfg(target_arch = "aarch64")]
                Set::Neon => stencil::update::<std::arch::aarch64::float32x4_t>(step, tile),
                Set::Portable => stencil::update::<[f32; 4]>(step, tile),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn update_avx512(step: &Step, tile: &Tile) {
    // SAFETY: the caller's promises are passed on.
    unsafe { stencil::update::<std::arch::x86_64::__m512>(step, tile) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn update_avx2(step: &Step, tile: &Tile) {
    // SAFETY: the caller's promises are passed on.
    unsafe { stencil::update::<std::arch::x86_64::__m256>(step, tile) }
}

/// While it lives, this thread treats subnormal floats as zero. They fill the cells ahead of every
/// wavefront, and each costs a hundred cycles otherwise.
pub(super) struct FlushSubnormals {
    saved: u64,
}

impl FlushSubnormals {
    pub fn new() -> Self {
        let saved = float_control::get();
        float_control::set(saved | float_control::FLUSH);
        Self { saved }
    }
}

impl Drop for FlushSubnormals {
    fn drop(&mut self) {
        float_control::set(self.saved);
    }
}

#[cfg(target_arch = "x86_64")]
mod float_control {
    pub const FLUSH: u64 = 0x8040;

    pub fn get() -> u64 {
        let mut bits = 0_u32;
        // SAFETY: stores MXCSR into a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack)) };
        bits.into()
    }

    pub fn set(bits: u64) {
        // SAFETY: only the flush bits change, and no code under them relies on subnormals.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &(bits as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod float_control {
    pub const FLUSH: u64 = 1 << 24;

    pub fn get() -> u64 {
        let bits;
        // SAFETY: reads FPCR, and nothing else.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nostack)) };
        bits
    }

    pub fn set(bits: u64) {
        // SAFETY: only the flush bit changes, and no code under it relies on subnormals.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod float_control {
    pub const FLUSH: u64 = 0;

    pub fn get() -> u64 {
        0
    }

    pub fn set(_: u64) {}
}
