//! Forward modelling, and the timing of its bare steps.

use super::propagator::{Propagator, RunPlan};
use super::sampling::stand_in_wave;
use super::time_loop::{Pass, TimeLoop};
use crate::backend::{Capabilities, Request, Stations};
use crate::{Error, Medium, Shot};
use echolith_grid::Traces;
use std::sync::Arc;
use std::time::{Duration, Instant};

impl Propagator {
    /// Injects the sources' traces, and returns what the receivers record.
    pub fn forward(&mut self, shot: &Arc<Shot>, source_traces: &Traces) -> Result<Traces, Error> {
        let mut time_loop = self.open_for_modelling(shot)?;
        time_loop.load_traces(Stations::Sources, source_traces.clone())?;
        time_loop.reset(0)?;
        step_through(&mut time_loop, Pass::forwards(0, Some(Stations::Sources), true))?;
        time_loop.take_recorded()
    }

    /// Times `steps` of a wavefield that fills `medium`, with no station and no cell skipped.
    pub fn time_steps(&mut self, medium: Medium, steps: usize) -> Result<Duration, Error> {
        let shot = Arc::new(Shot::new(medium, &[], &[], steps, 1)?);
        let wave = stand_in_wave(shot.size().grid.shape.iter().sum());
        let mut time_loop = self.open_for_modelling(&shot)?;
        let mut time = || {
            time_loop.workspace.reset(0, Some(&wave))?;
            time_loop.workspace.finish()?;
            let start = Instant::now();
            step_through(&mut time_loop, Pass::forwards(0, None, false))?;
            time_loop.workspace.finish().map(|()| start.elapsed())
        };
        // Such a back end prepares each kind of run at its first use, which a shot does but once.
        if self.capabilities(&shot).is_asynchronous {
            time()?;
        }
        time()
    }

    fn open_for_modelling(&mut self, shot: &Arc<Shot>) -> Result<TimeLoop, Error> {
        let Capabilities { needs, run_steps, .. } = self.capabilities(shot);
        let (period, fixed_bytes) = (run_steps, needs.modelling_bytes());
        let plan = RunPlan { run_steps, period, passes: 1, fixed_bytes, store_floats: &|_| 0 };
        self.open(Request::new(shot, 1, 0), plan)
    }
}

fn step_through(time_loop: &mut TimeLoop, pass: Pass) -> Result<(), Error> {
    time_loop.for_each_run(&[pass], |time_loop, run| time_loop.advance(pass, run, |_| Vec::new()))
}
