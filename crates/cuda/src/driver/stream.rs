//! Queues of work for a GPU. Nothing here waits for the GPU unless it says so.

use super::call::Handle;
use super::context::Context;
use super::kernel::Launch;
use super::libraries::driver;
use crate::Error;
use cudarc::driver::sys;
use std::ptr::null_mut;
use std::sync::Arc;

/// An address in device or pinned memory, which share one address space.
pub type Address = u64;

/// Memory that a stream can reach.
pub trait DeviceMemory {
    /// Its address and its bytes.
    fn extent(&self) -> (Address, usize);
}

pub struct Stream {
    pub(super) context: Arc<Context>,
    handle: Handle<sys::CUstream_st>,
}

impl Stream {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self, Error> {
        context.enter()?;
        let (mut handle, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
        // SAFETY: the driver writes only the handle.
        unsafe { call!(cuStreamCreate(&mut handle, flags as u32))? };
        Ok(Self { context: context.clone(), handle: Handle(handle) })
    }

    fn enter(&self) -> Result<sys::CUstream, Error> {
        self.context.enter().map(|()| self.handle.0)
    }

    /// Waits for all that is queued.
    pub fn finish(&self) -> Result<(), Error> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(cuStreamSynchronize(self.enter()?)) }
    }

    /// # Safety
    /// The arguments are what the kernel takes, and keep it within buffers that are now alive.
    pub unsafe fn run(&self, launch: Launch) -> Result<(), Error> {
        let stream = self.enter()?;
        if launch.blocks == 0 {
            return Ok(());
        }
        launch.describe(|it| {
            let (blocks, threads, shared) = (it.gridDimX, it.blockDimX, it.sharedMemBytes);
            // SAFETY: the caller vouches for the arguments, which the driver copies.
            unsafe {
                call!(cuLaunchKernel(
                    it.func,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    shared,
                    stream,
                    null_mut(),
                    it.extra
                ))
            }
        })
    }

    /// # Safety
    /// As for [`Self::run`], for each launch in the graph.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<(), Error> {
        // SAFETY: the caller vouches for the launches.
        unsafe { call!(cuGraphLaunch(graph.handle.0, self.enter()?)) }
    }

    pub fn clear(&self, buffer: &impl DeviceMemory) -> Result<(), Error> {
        let (address, bytes) = buffer.extent();
        // SAFETY: the bytes are the buffer's.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes.max(1), self.enter()?)) }
    }

    pub fn set(&self, cell: &impl DeviceMemory, value: i32) -> Result<(), Error> {
        // SAFETY: every allocation has room for one word.
        unsafe { call!(cuMemsetD32Async(cell.extent().0, value as u32, 1, self.enter()?)) }
    }

    /// Fills the start of `to`, and waits for all that is queued.
    pub fn upload<T: Copy>(&self, values: &[T], to: &impl DeviceMemory) -> Result<(), Error> {
        let (stream, bytes) = (self.enter()?, size_of_val(values));
        assert!(bytes <= to.extent().1);
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the bytes fit, and the copy ends before the slice is given back.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(to.extent().0, values.as_ptr().cast(), bytes, stream))?
        };
        self.finish()
    }

    /// Waits for all that is queued, and reads the start of `from`. Any bits must be a valid `T`.
    pub fn download<T: Copy>(
        &self,
        from: &impl DeviceMemory,
        values: &mut [T],
    ) -> Result<(), Error> {
        let (stream, bytes) = (self.enter()?, size_of_val(values));
        assert!(bytes <= from.extent().1);
        if bytes > 0 {
            let to = values.as_mut_ptr().cast();
            // SAFETY: the bytes fit, and the copy ends before the slice is given back.
            unsafe { call!(cuMemcpyDtoHAsync_v2(to, from.extent().0, bytes, stream))? };
        }
        self.finish()
    }

    /// # Safety
    /// Both ranges lie in device or pinned buffers, which outlive the copy.
    pub unsafe fn copy(&self, from: Address, to: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { call!(cuMemcpyAsync(to, from, bytes, self.enter()?)) }
    }

    pub fn event(&self) -> Result<Event, Error> {
        self.enter()?;
        let (mut handle, flags) = (null_mut(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        // SAFETY: the driver writes only the handle.
        unsafe { call!(cuEventCreate(&mut handle, flags as u32))? };
        Ok(Event { context: self.context.clone(), handle: Handle(handle) })
    }

    /// Makes `event` stand for all that is queued so far.
    pub fn mark(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both handles are alive.
        unsafe { call!(cuEventRecord(event.handle.0, self.enter()?)) }
    }

    /// Holds back later work until the work that `event` now stands for, if any, is done.
    pub fn follow(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both handles are alive.
        unsafe { call!(cuStreamWaitEvent(self.enter()?, event.handle.0, 0)) }
    }

    /// Records `launches`, to run one after the other.
    pub fn graph(&self, launches: impl IntoIterator<Item = Launch>) -> Result<Graph, Error> {
        self.enter()?;
        let (mut plan, mut handle) = (null_mut(), null_mut());
        // SAFETY: the driver copies each launch's arguments, and runs nothing here.
        let outcome = unsafe {
            call!(cuGraphCreate(&mut plan, 0))?;
            let (mut previous, mut node) = (Vec::new(), null_mut());
            let mut launches = launches.into_iter().filter(|launch| launch.blocks > 0);
            let added = launches.try_for_each(|launch| {
                let (after, count) =
                    (previous.first().map_or(std::ptr::null(), |n| n), previous.len());
                launch.describe(|it| {
                    call!(cuGraphAddKernelNode_v2(&mut node, plan, after, count, it))
                })?;
                previous = vec![node];
                Ok(())
            });
            let outcome =
                added.and_then(|()| call!(cuGraphInstantiateWithFlags(&mut handle, plan, 0)));
            (driver().cuGraphDestroy)(plan);
            outcome
        };
        outcome.map(|()| Graph { context: self.context.clone(), handle: Handle(handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.finish();
        // SAFETY: the handle is not used again.
        unsafe { (driver().cuStreamDestroy_v2)(self.handle.0) };
    }
}

/// A point in a stream.
pub struct Event {
    context: Arc<Context>,
    handle: Handle<sys::CUevent_st>,
}

impl Drop for Event {
    fn drop(&mut self) {
        let _ = self.context.enter();
        // SAFETY: the driver keeps an event for as long as queued work refers to it.
        unsafe { (driver().cuEventDestroy_v2)(self.handle.0) };
    }
}

/// Many launches for the cost of one.
pub struct Graph {
    context: Arc<Context>,
    handle: Handle<sys::CUgraphExec_st>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _ = self.context.enter();
        // SAFETY: the driver keeps a graph until its queued runs are done.
        unsafe { (driver().cuGraphExecDestroy)(self.handle.0) };
    }
}
