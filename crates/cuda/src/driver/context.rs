//! Finds the driver and its GPUs.

use super::call::{Handle, outcome};
use super::libraries::{STUB, driver, load_driver, nvrtc};
use super::program::Program;
use crate::Error;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Mutex;

/// The first architecture with asynchronous copies to shared memory.
const OLDEST_ARCHITECTURE: u32 = 80;

/// The GPUs that this process may use: at least one, or else [`Error::Absent`].
pub fn gpu_count() -> Result<usize, Error> {
    let (driver, mut count) = (load_driver()?, 0);
    // SAFETY: the driver is initialised first, and writes only the count.
    unsafe {
        match (driver.cuInit)(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => {}
            CUresult::CUDA_ERROR_STUB_LIBRARY => return Err(Error::Unusable(STUB.into())),
            code => {
                outcome("cuInit", code)?;
                call!(cuDeviceGetCount(&mut count))?;
            }
        }
    }
    if count > 0 { Ok(count as usize) } else { Err(Error::Absent("the NVIDIA driver sees no GPU")) }
}

/// What tells each of those GPUs, or parts of one, from all others.
pub fn gpu_uuids() -> Result<Vec<[u8; 16]>, Error> {
    let uuid = |ordinal| {
        let (mut device, mut uuid) = (0, sys::CUuuid { bytes: [0; 16] });
        // SAFETY: the driver is initialised, and writes only these variables.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
        }
        Ok(bytemuck::cast(uuid.bytes))
    };
    (0..gpu_count()?).map(uuid).collect()
}

/// A GPU that, with its driver and NVRTC, can run the kernels.
pub struct Card {
    device: sys::CUdevice,
    pub name: String,
    /// The compute capability, as 90 for 9.0.
    pub architecture: u32,
    pub multiprocessors: usize,
}

impl Card {
    fn find(ordinal: usize) -> Result<Self, Error> {
        gpu_count()?;
        let (mut device, mut name) = (0, [0_u8; 256]);
        // SAFETY: the driver is initialised, and writes only these variables.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { call!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value as u32)
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as _;
        let architecture = 10 * major + minor;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(Error::Unusable(format!(
                "{name} has compute capability {major}.{minor}, and 8.0 is needed"
            )));
        }
        nvrtc()?;
        Ok(Self { device, name, architecture, multiprocessors })
    }
}

/// A GPU's primary context, which all its users in this process share.
pub struct Context {
    pub card: Card,
    handle: Handle<sys::CUctx_st>,
    pub(super) modules: Mutex<HashMap<Program, Handle<sys::CUmod_st>>>,
}

impl Context {
    pub fn new(ordinal: usize) -> Result<Self, Error> {
        let (card, mut handle) = (Card::find(ordinal)?, Handle(null_mut()));
        // SAFETY: the device exists, and the driver writes only the handle.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle.0, card.device))? };
        Ok(Self { card, handle, modules: Mutex::default() })
    }

    /// Makes this the calling thread's context. Its users move between threads, so every use of
    /// the driver starts here.
    pub fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context lives as long as `self`.
        unsafe { call!(cuCtxSetCurrent(self.handle.0)) }
    }

    /// The free and the total memory.
    pub fn memory_bytes(&self) -> Result<(u64, u64), Error> {
        self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the driver writes only these variables.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok((free as u64, total as u64))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = self.enter();
        // SAFETY: every stream and kernel holds the context, so none is left to use the modules.
        unsafe {
            for module in self.modules.get_mut().into_iter().flat_map(|all| all.values()) {
                (driver().cuModuleUnload)(module.0);
            }
            (driver().cuDevicePrimaryCtxRelease_v2)(self.card.device);
        }
    }
}
