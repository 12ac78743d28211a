//! Loaded kernels, and their launches.

use super::call::Handle;
use super::context::Context;
use super::program::{Program, THREADS};
use crate::Error;
use cudarc::driver::sys::{self, CUfunc_st, CUfunction_attribute};
use std::any::Any;
use std::ffi::{CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

/// A kernel that is ready to launch.
#[derive(Clone)]
pub struct Kernel {
    /// Keeps the kernel's module loaded.
    _context: Arc<Context>,
    function: Arc<Handle<CUfunc_st>>,
    shared_bytes: u32,
}

impl Kernel {
    pub(super) fn new(
        context: &Arc<Context>,
        program: &Program,
        name: &str,
        shared_bytes: usize,
    ) -> Result<Self, Error> {
        context.enter()?;
        let mut modules = context.modules.lock().expect("loading does not panic");
        if !modules.contains_key(program) {
            let (compiled, mut module) = (program.cached(context.card.architecture)?, null_mut());
            // SAFETY: the image is a whole cubin, which the driver copies.
            unsafe { call!(cuModuleLoadData(&mut module, compiled.machine_code.as_ptr().cast()))? };
            modules.insert(program.clone(), Handle(module));
        }
        let (name, mut function) = (CString::new(name).expect("names hold no NUL"), null_mut());
        let shared = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded in the current context.
        unsafe {
            call!(cuModuleGetFunction(&mut function, modules[program].0, name.as_ptr()))?;
            if shared_bytes > 0 {
                call!(cuFuncSetAttribute(function, shared, shared_bytes as i32))?;
            }
        }
        let function = Arc::new(Handle(function));
        Ok(Self { _context: context.clone(), function, shared_bytes: shared_bytes as u32 })
    }

    /// `arguments` is a `repr(C)` twin of the struct that the kernel takes.
    pub fn on<A: Copy + 'static>(&self, blocks: usize, arguments: A) -> Launch {
        Launch { kernel: self.clone(), blocks, arguments: Box::new(arguments) }
    }
}

/// A kernel with its arguments.
pub struct Launch {
    kernel: Kernel,
    pub(super) blocks: usize,
    arguments: Box<dyn Any>,
}

impl Launch {
    /// Lends `submit` the launch in the driver's terms.
    pub(super) fn describe<R>(&self, submit: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> R) -> R {
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        let [pointer, size, end] = [1, 2, 0].map(without_provenance_mut::<c_void>);
        let mut bytes = size_of_val(&*self.arguments);
        let arguments = (&raw const *self.arguments).cast_mut().cast();
        let mut extra = [pointer, arguments, size, (&raw mut bytes).cast(), end];
        submit(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.function.0,
            // The driver refuses a count that is out of range.
            gridDimX: self.blocks.try_into().unwrap_or(u32::MAX),
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: THREADS as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.kernel.shared_bytes,
            kernelParams: null_mut(),
            extra: extra.as_mut_ptr(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }
}
