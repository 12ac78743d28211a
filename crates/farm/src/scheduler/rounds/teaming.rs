//! Forms a round's teams, and forms them anew without the members that fail.

use super::RoundState;
use crate::message::{Order, Ticket};
use crate::scheduler::peer::Peer;
use crate::scheduler::{Action, Step};
use crate::{Ending, Notice, Rank, Sum};

impl<S: Sum> RoundState<S> {
    /// Teams wait until every rank has answered, so that they are made of neighbours.
    pub(super) fn form_teams(&mut self, peers: &[Peer], step: &mut Step<S>) {
        let has_answered = |rank: usize| peers[rank].lost || self.slots[rank].is_some();
        if !self.teams.has_candidates()
            || self.halt.is_some()
            || !(0..peers.len()).all(has_answered)
        {
            return;
        }
        let (size, is_first) = (self.round.team, self.teams.is_empty() && self.gone.is_empty());
        let leaders = self.teams.form(size, &self.locations);
        let is_short = |&leader: &Rank| self.teams.led_by(leader).len() < size.wanted;
        let leaves_out = is_first && leaders.iter().any(is_short) && !self.teams.free.is_empty();
        if leaves_out || self.teams.are_kept_apart(size) {
            let ranks = Vec::from_iter(self.teams.free.iter().copied());
            if self.teams.is_empty() && self.gone.is_empty() {
                let reason =
                    "the ranks of a shot must all use CPUs, or all GPUs, and neither are enough"
                        .into();
                self.halt(Ending::Unfit { rank: ranks[0], reason }, step);
            } else if !leaders.is_empty() && self.counters.round == 1 {
                step.act(Action::Notice(Notice::Unmatched { ranks }));
            }
        }
        for leader in leaders {
            self.queue.ranks[leader].slots = 1;
            self.feed(leader, step);
        }
    }

    /// Only a leader's word counts, since any other member tells its leader.
    pub(super) fn fail_in_team(
        &mut self,
        leader: Rank,
        ticket: Ticket,
        (reason, culprit): (String, Rank),
        step: &mut Step<S>,
    ) {
        let Some(task) = self.queue.task_of(leader, ticket) else { return };
        // The rest of its team may be waiting for it.
        let others = self.teams.led_by(leader).iter().skip(1);
        others.for_each(|&it| step.send(it, Order::Cancel(ticket)));
        self.teams.culprits.insert(leader, culprit);
        self.fail(leader, ticket, reason, step);
        if !self.queue.settled[task] && self.teams.can_spare(culprit, self.round.team) {
            self.recall(leader, step);
            self.teams.set_aside(culprit);
            self.queue.pardon(leader);
        }
    }

    /// Of a rank that is to get no more tasks. If it leads a team, the member that is to blame goes in
    /// its place. Returns the one that goes.
    pub(super) fn break_up_team(&mut self, rank: Rank, step: &mut Step<S>) -> Rank {
        let team = self.teams.led_by(rank);
        if team.is_empty() {
            return rank;
        }
        let culprit = self.teams.culprits.get(&rank).filter(|it| team.contains(it));
        let culprit = culprit.copied().unwrap_or(rank);
        self.recall(rank, step);
        self.teams.remove(culprit);
        self.queue.pardon(rank);
        culprit
    }
}
