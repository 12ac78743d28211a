//! Picks the instruction set at run time, so that one binary serves every processor.

use crate::Vector;

/// Code that is compiled once for each instruction set.
pub trait Kernel {
    /// It, and all that it calls with vectors, must be `#[inline(always)]`: a function that is not
    /// inlined is compiled without the wider instructions.
    ///
    /// # Safety
    /// The processor has `V`'s instructions.
    unsafe fn run<V: Vector>(self);
}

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
            (
                Set::Avx2,
                is_x86_feature_detected!("avx2")
                    && is_x86_feature_detected!("fma")
                    && is_x86_feature_detected!("f16c"),
            ),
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

    /// Floats in one of its vectors.
    pub fn lanes(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => 16,
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => 8,
            _ => 4,
        }
    }

    pub fn run(self, kernel: impl Kernel) {
        // SAFETY: only `available` makes an `Instructions`, so the processor has this set.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => run_avx512(kernel),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => run_avx2(kernel),
                #[cfg(target_arch = "aarch64")]
                Set::Neon => kernel.run::<std::arch::aarch64::float32x4_t>(),
                Set::Portable => kernel.run::<[f32; 4]>(),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn run_avx512(kernel: impl Kernel) {
    align_stack();
    // SAFETY: this function runs only with the instruction set.
    unsafe { kernel.run::<std::arch::x86_64::__m512>() }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
fn run_avx2(kernel: impl Kernel) {
    align_stack();
    // SAFETY: this function runs only with the instruction set.
    unsafe { kernel.run::<std::arch::x86_64::__m256>() }
}

/// Makes the caller's stack frame start on a cache line. Otherwise the vectors that the compiler
/// spills may straddle two, and then take many times as long to read back.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn align_stack() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code)] u8);
    std::hint::black_box(&std::mem::MaybeUninit::<Line>::uninit());
}
