//! Flushing subnormal floats to zero.

/// While it lives, this thread treats subnormal floats as zero. They fill the cells ahead of every
/// wavefront, and each costs a hundred cycles otherwise.
///
/// ```compile_fail,E0277
/// let flush = echolith_simd::FlushSubnormals::begin();
/// std::thread::spawn(move || drop(flush));
/// ```
pub struct FlushSubnormals {
    saved: u64,
    /// Keeps it from being `Send`, since it must restore the thread that it changed.
    _on_this_thread: std::marker::PhantomData<*const ()>,
}

impl FlushSubnormals {
    pub fn begin() -> Self {
        let saved = float_control::get();
        float_control::set(saved | float_control::FLUSH);
        Self { saved, _on_this_thread: std::marker::PhantomData }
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
