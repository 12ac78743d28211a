//! Loads the driver and NVRTC.
//!
//! cudarc gives the types. Its loader is not used, since it tries `libcuda.so`, which is usually
//! the toolkit's stub, before the driver, and picks an NVRTC whatever the driver or the path.

#![allow(non_snake_case)]

use crate::Error;
use cudarc::driver::sys::*;
use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};
use libloading::Library;
use std::ffi::{c_char, c_int, c_uchar, c_uint, c_ulonglong, c_void};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

/// The first with the graph calls that are used here.
const OLDEST_CUDA: i32 = 12;
/// The major versions of NVRTC that are looked for.
const NVRTC_VERSIONS: RangeInclusive<i32> = OLDEST_CUDA..=19;

macro_rules! functions {
    ($table:ident in $header:ident -> $result:ty { $($name:ident($($argument:ty),*);)* }) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: Library,
        }

        impl $table {
            /// # Safety
            /// `library` is NVIDIA's of this name.
            unsafe fn find(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are checked below, and the library is kept loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        _library: library,
                    })
                }
            }
        }

        // Compiles only if each signature is the one that cudarc has from NVIDIA's header.
        $(const _: unsafe fn($($argument),*) -> $result = cudarc::$header::sys::$name;)*
    };
}

functions! { Driver in driver -> CUresult {
    cuCtxSetCurrent(CUcontext);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetUuid_v2(*mut CUuuid, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int);
    cuGetErrorString(CUresult, *mut *const c_char);
    cuGraphAddKernelNode_v2(
        *mut CUgraphNode, CUgraph, *const CUgraphNode, usize, *const CUDA_KERNEL_NODE_PARAMS
    );
    cuGraphCreate(*mut CUgraph, c_uint);
    cuGraphDestroy(CUgraph);
    cuGraphExecDestroy(CUgraphExec);
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, c_ulonglong);
    cuGraphLaunch(CUgraphExec, CUstream);
    cuInit(c_uint);
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
        *mut *mut c_void, *mut *mut c_void
    );
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFreeHost(*mut c_void);
    cuMemFree_v2(CUdeviceptr);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemsetD32Async(CUdeviceptr, c_uint, usize, CUstream);
    cuMemsetD8Async(CUdeviceptr, c_uchar, usize, CUstream);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleUnload(CUmodule);
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
}}

functions! { Nvrtc in nvrtc -> nvrtcResult {
    nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char);
    nvrtcCreateProgram(
        *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char,
        *const *const c_char
    );
    nvrtcDestroyProgram(*mut nvrtcProgram);
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
}}

/// With the major version of CUDA that it is for. None if it is not installed.
static DRIVER: LazyLock<Option<Result<(Driver, i32), String>>> = LazyLock::new(|| {
    // SAFETY: the driver's initialisers are sound to run.
    let library = unsafe { Library::new("libcuda.so.1") }.ok()?;
    Some(examine_driver(library))
});

fn examine_driver(library: Library) -> Result<(Driver, i32), String> {
    let lacking = |error| format!("the NVIDIA driver is incomplete: {error}");
    let mut version = 0;
    // SAFETY: every driver has this function, which needs no `cuInit` and writes one int. It is
    // asked first, since an old driver lacks some of the others.
    let code = unsafe {
        let get =
            library.get::<unsafe extern "C" fn(*mut c_int) -> CUresult>(b"cuDriverGetVersion");
        get.map_err(lacking)?(&mut version)
    };
    let cuda = version / 1000;
    if code == CUresult::CUDA_ERROR_STUB_LIBRARY {
        return Err(STUB.into());
    } else if cuda < OLDEST_CUDA {
        return Err(format!("the NVIDIA driver is for CUDA {cuda}, and {OLDEST_CUDA} is needed"));
    }
    // SAFETY: it is the driver.
    Ok((unsafe { Driver::find(library) }.map_err(lacking)?, cuda))
}

pub const STUB: &str = "libcuda.so.1 is the toolkit's stub, which hides any driver; take the stubs \
                        folder off LD_LIBRARY_PATH";

pub fn load_driver() -> Result<&'static Driver, Error> {
    match &*DRIVER {
        Some(Ok((driver, _))) => Ok(driver),
        Some(Err(reason)) => Err(Error::Unusable(reason.clone())),
        None => Err(Error::Absent("the NVIDIA driver, libcuda.so.1, is not installed")),
    }
}

/// For a caller that has found a GPU.
pub fn driver() -> &'static Driver {
    load_driver().expect("a GPU was found")
}

static MORE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names folders that come after those of `LD_LIBRARY_PATH`. Only the first call counts.
pub fn look_for_nvrtc_in(folders: Vec<PathBuf>) {
    MORE_FOLDERS.get_or_init(|| folders);
}

/// The first in those folders that the driver can use, else the system's newest that it can.
pub fn nvrtc() -> Result<&'static Nvrtc, Error> {
    static NVRTC: LazyLock<Result<Nvrtc, String>> = LazyLock::new(find_nvrtc);
    NVRTC.as_ref().map_err(|reason| Error::Unusable(reason.clone()))
}

fn find_nvrtc() -> Result<Nvrtc, String> {
    // Compiling needs no driver.
    let cuda = if let Some(Ok((_, cuda))) = *DRIVER { cuda } else { i32::MAX };
    let name = |major: i32| format!("libnvrtc.so.{major}");
    let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let more = MORE_FOLDERS.get().into_iter().flatten().cloned();
    let folders: Vec<_> = std::env::split_paths(&path).chain(more).collect();
    let place = |major| folders.iter().take_while(|it| !it.join(name(major)).exists()).count();
    let mut majors: Vec<_> = NVRTC_VERSIONS.rev().collect();
    majors.sort_by_cached_key(|&major| (major > cuda, place(major)));
    let load = |major| {
        // By its name alone if the loader can find it, so that one that is loaded already is taken.
        let folder = folders
            .get(place(major))
            .filter(|_| place(major) >= std::env::split_paths(&path).count());
        let file = folder.map_or(name(major).into(), |it| it.join(name(major)));
        // SAFETY: NVRTC's initialisers are sound to run.
        Some((major, unsafe { Library::new(file) }.ok()?))
    };
    match majors.into_iter().find_map(load) {
        Some((major, _)) if major > cuda => Err(format!(
            "NVRTC is from CUDA {major}, and the NVIDIA driver is for CUDA {cuda}; put the folder \
             of libnvrtc.so.{cuda} on LD_LIBRARY_PATH"
        )),
        // SAFETY: it is NVRTC.
        Some((_, library)) => unsafe { Nvrtc::find(library) }.map_err(|error| error.to_string()),
        None => Err(format!(
            "NVRTC, libnvrtc.so.{OLDEST_CUDA} or later, was not found; it comes with the CUDA \
             toolkit or with `pip install nvidia-cuda-nvrtc`. Unless pip installed echolith too, its \
             folder must be on LD_LIBRARY_PATH"
        )),
    }
}
