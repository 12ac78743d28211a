//! CUDA C to machine code, through NVRTC, once for each variant and architecture in a process.

use super::libraries;
use crate::Error;
use cudarc::nvrtc::sys::nvrtcResult;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::fmt::Display;
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock, Mutex};

/// In every block of every kernel.
pub const THREADS: usize = 256;

/// Kernel source with its constants. Each kernel in it is declared with the prelude's `KERNEL`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    name: &'static str,
    files: Vec<&'static str>,
    defines: Vec<String>,
}

pub struct Compiled {
    pub machine_code: Vec<u8>,
    /// Holds each kernel's registers, stack and spills.
    pub log: String,
}

impl Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.defines.join(" "))
    }
}

impl Program {
    /// `files` are source texts, which follow the prelude in this order.
    pub(crate) fn new(name: &'static str, files: &[&'static str]) -> Self {
        Self { name, files: files.to_vec(), defines: Vec::new() }.with("THREADS", THREADS)
    }

    pub(crate) fn with(mut self, name: &str, value: impl Display) -> Self {
        self.defines.push(format!("-D{name}={value}"));
        self
    }

    /// Changes with its source or its constants.
    pub(crate) fn checksum(&self) -> u32 {
        crc32fast::hash([self.files.concat(), self.defines.concat()].concat().as_bytes())
    }

    /// Needs no GPU. `architecture` is a compute capability, as 90 for 9.0.
    pub fn compile(&self, architecture: u32) -> Result<Compiled, Error> {
        let nvrtc = libraries::nvrtc()?;
        let c_text = |text: String| CString::new(text).expect("source holds no NUL");
        let prelude = include_str!("../../kernels/prelude.cuh");
        let source = c_text([&[prelude], &self.files[..]].concat().join("\n#line 1\n"));
        let name = c_text(format!("{}.cu", self.name));
        // Subnormals are flushed as on the CPU. Division and square root stay exact.
        let fixed = ["--std=c++17", "--ftz=true", "--ptxas-options=-v"].map(String::from);
        let target = format!("--gpu-architecture=sm_{architecture}");
        let options: Vec<_> =
            fixed.into_iter().chain([target]).chain(self.defines.clone()).map(c_text).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        let (mut program, mut bytes) = (null_mut(), 0);
        let (mut log, mut machine_code) = (Vec::<u8>::new(), Vec::<u8>::new());
        // SAFETY: NVRTC is present; the texts outlive the calls; each buffer has the size that it
        // asked for. A null program is refused by every call.
        let status = unsafe {
            (nvrtc.nvrtcCreateProgram)(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                0,
                null(),
                null(),
            );
            let mut status =
                (nvrtc.nvrtcCompileProgram)(program, options.len() as i32, options.as_ptr());
            (nvrtc.nvrtcGetProgramLogSize)(program, &mut bytes);
            log.resize(bytes + 1, 0);
            (nvrtc.nvrtcGetProgramLog)(program, log.as_mut_ptr().cast());
            if status == nvrtcResult::NVRTC_SUCCESS {
                (nvrtc.nvrtcGetCUBINSize)(program, &mut bytes);
                machine_code.resize(bytes, 0);
                status = (nvrtc.nvrtcGetCUBIN)(program, machine_code.as_mut_ptr().cast());
            }
            (nvrtc.nvrtcDestroyProgram)(&mut program);
            status
        };
        let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
        if status == nvrtcResult::NVRTC_SUCCESS {
            Ok(Compiled { machine_code, log })
        } else {
            Err(Error::Compile {
                program: self.name,
                architecture,
                log: format!("{status:?} {log}"),
            })
        }
    }

    pub(super) fn cached(&self, architecture: u32) -> Result<Arc<Compiled>, Error> {
        type Cache = HashMap<(Program, u32), Arc<Compiled>>;
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
        match CACHE.lock().expect("compiling does not panic").entry((self.clone(), architecture)) {
            Entry::Occupied(entry) => Ok(entry.get().clone()),
            Entry::Vacant(entry) => Ok(entry.insert(Arc::new(self.compile(architecture)?)).clone()),
        }
    }
}
