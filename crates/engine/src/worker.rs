//! What every rank does with a job: opens its slots, and computes the tasks that it is given.

use crate::batches::{Batches, unpack};
use crate::method::{Method, Peers};
use crate::preparation::Preparation;
use crate::prepared::Prepared;
use crate::profile::add_phases;
use crate::resources::Share;
use crate::solver::{Run, Slot, Solver};
use anyhow::Result;
use echolith_farm::{Assignment, RoundHandle, Stack};
use echolith_phases::{Phase, enter, record};
use std::sync::{Arc, Mutex};

/// Serves one round at a time, given its request as bytes.
pub type Worker = Box<dyn FnMut(Vec<u8>, RoundHandle<Stack>) -> Result<()> + Send>;

pub fn worker<M: Method>(prepared: Arc<Prepared<M>>, share: Share) -> Worker {
    // They stay open between rounds, since opening a GPU takes longer than a small round.
    let mut slots = Vec::new();
    Box::new(move |mut bytes, mut handle| {
        let Prepared { setup, method, workload, solver, plan } = &*prepared;
        if plan.slots == 0 {
            handle.serve(Vec::new());
            return Ok(());
        }
        if slots.is_empty() {
            slots = Slot::open_all(solver, plan.slots, plan.threads_per_slot)?;
            // The first rank that computes tells the user how, and so does each with a GPU.
            if plan.uses_gpu || (0..share.rank).all(|it| setup.job.cluster.relays.contains(&it)) {
                let who =
                    if share.ranks > 1 { format!("rank {}, ", share.rank) } else { "".into() };
                setup.observer.info(who + &plan.describe(&slots[0].description));
            }
        }
        let ranks = (0..share.ranks).filter(|it| !setup.job.cluster.relays.contains(it)).collect();
        let (mail, ranks) = (handle.mail.clone(), Mutex::new(ranks));
        let peers = &Peers { rank: share.rank, ranks, slots: plan.slots, mail };
        handle.uses_gpu = plan.uses_gpu;
        let mut handle = Some(handle);
        let mut serve = |batches: &Batches, run: &Run<M::Solver>| {
            let each = slots.iter_mut().map(|slot: &mut Slot<_>| echolith_farm::Slot {
                cancelled: slot.cancelled.clone(),
                run: Box::new(move |Assignment { task, mut input, team, gone }| {
                    peers.forget(&gone);
                    let mut shots = || {
                        let gathers = match input.is_empty() {
                            true => batches.read(&setup.inputs, task),
                            false => unpack(&setup.inputs, std::mem::take(&mut input)),
                        };
                        enter(Phase::Conditioning);
                        gathers
                    };
                    let work = |device: &mut _| match team {
                        Some(team) => solver.run_in_team((team, peers.rank), device, |it| {
                            run(it, task, &mut shots)
                        }),
                        None => run(device, task, &mut shots),
                    };
                    let (done, phases) = slot.run(|device| record(Phase::Reading, || work(device)));
                    let mut stack = done.map_err(|error| format!("{error:#}"))?;
                    add_phases(&mut stack, phases, plan.threads_per_slot);
                    Ok(stack)
                }),
            });
            handle.take().expect("a method serves a round once").serve(each.collect());
        };
        if bytes.pop() == Some(1) {
            let preparation: Preparation = postcard::from_bytes(&bytes)?;
            serve(&preparation.batches(setup), &|_, task, shots| {
                preparation.run(setup, task, shots, || setup.observer.is_cancelled())
            });
            return Ok(());
        }
        let (request, shots): (M::Request, Option<Vec<usize>>) = postcard::from_bytes(&bytes)?;
        drop(bytes);
        let chosen = shots.map(Batches::of_shots);
        let batches = chosen.as_ref().unwrap_or(&workload.batches);
        method.serve(setup, request, peers, &mut |run| serve(batches, run))?;
        if !workload.iterates {
            slots.clear();
        }
        Ok(())
    })
}
