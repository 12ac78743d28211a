//! Finds the driver and its GPUs.

use super::{Handle, Program, program};
use crate::Error;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Mutex;

/// The first with the graph calls that are used here.
const OLDEST_CUDA: i32 = 12;
/// The first with asynchronous copies to shared memory.
const OLDEST_ARCHITECTURE: u32 = 80;

/// The GPUs that this process may use: at least one, or else [`Error::Absent`].
pub fn gpu_count() -> Result<usize, Error> {
    let mut count = 0;
    // SAFETY: loading the driver has no preconditions, and it is called only once it is found.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Error::Absent("the NVIDIA driver, libcuda.so.1, is not installed"));
        }
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => {}
            CUresult::CUDA_ERROR_STUB_LIBRARY => {
                return Err(Error::Absent("libcuda.so is the toolkit's stub, not a driver"));
            }
            code => {
                super::outcome("cuInit", code)?;
                call!(cuDeviceGetCount(&mut count))?;
            }
        }
    }
    if count > 0 { Ok(count as usize) } else { Err(Error::Absent("the NVIDIA driver sees no GPU")) }
}

/// A GPU that, with its driver and NVRTC, can run the kernels.
pub struct Card {
    device: sys::CUdevice,
    pub name: String,
    /// The compute capability, as 90 for 9.0.
    pub architecture: u32,
    pub multiprocessors: usize,
    pub memory_bytes: u64,
}

impl Card {
    /// Quick, and takes none of the GPU's memory.
    pub fn find(ordinal: usize) -> Result<Self, Error> {
        gpu_count()?;
        let (mut version, mut device, mut name, mut bytes) = (0, 0, [0_u8; 256], 0);
        // SAFETY: the driver is initialised, and writes only these variables.
        unsafe {
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDeviceTotalMem_v2(&mut bytes, device))?;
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
        let (architecture, cuda) = (10 * major + minor, version / 1000);
        if architecture < OLDEST_ARCHITECTURE {
            return Err(Error::Unusable(format!(
                "{name} has compute capability {major}.{minor}, and 8.0 is needed"
            )));
        }
        if cuda < OLDEST_CUDA {
            return Err(Error::Unusable(format!(
                "the NVIDIA driver is for CUDA {cuda}, and {OLDEST_CUDA} is needed"
            )));
        }
        let compiler = program::nvrtc_major_version()?;
        if !(OLDEST_CUDA..=cuda).contains(&compiler) {
            return Err(Error::Unusable(format!(
                "NVRTC is from CUDA {compiler}, and the NVIDIA driver is for CUDA {cuda}; put the \
                 folder of libnvrtc.so.{cuda} first on LD_LIBRARY_PATH"
            )));
        }
        Ok(Self { device, name, architecture, multiprocessors, memory_bytes: bytes as u64 })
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

    /// Free and total.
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
                sys::cuModuleUnload(module.0);
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.card.device);
        }
    }
}
