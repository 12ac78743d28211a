//! Calls into the driver, and the objects that it returns.

use super::libraries::driver;
use crate::Error;
use cudarc::driver::sys::CUresult;
use std::ffi::CStr;

/// Calls the driver, and names the call if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        crate::driver::call::outcome(stringify!($function), (crate::driver::libraries::driver().$function)($($argument),*))
    };
}

pub fn outcome(call: &'static str, code: CUresult) -> Result<(), Error> {
    if code == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut words = std::ptr::null();
    // SAFETY: the driver leaves the pointer null, or points it at a static C string.
    let meaning = unsafe {
        (driver().cuGetErrorString)(code, &mut words);
        if words.is_null() { c"" } else { CStr::from_ptr(words) }
    };
    Err(Error::Driver { call, code: code as u32, meaning: meaning.to_string_lossy().into() })
}

/// One of the driver's objects.
pub struct Handle<T>(pub *mut T);

// SAFETY: the driver's objects may be used from any thread on which their context is current.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above; the driver locks them itself.
unsafe impl<T> Sync for Handle<T> {}
