//! `--max-lag`: when records have waited too long by the wall clock, and the replay of that.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use abreast_core::{Side, Sides, Span};

use super::{Deal, Feeds, Has};
use crate::base::error::{Error, ErrorKind, Result};
use crate::diff::plan::DiffPlan;
use crate::diff::shards::shard::Work;
use crate::runtime::{ActiveTime, Decision, FeedProgress, Replay};

/// Each look goes through all keys, so there are no more than this many within the limit.
const LOOKS: u32 = 20;

pub(crate) struct Timer {
    limit: Duration,
    attention: ActiveTime,
    last_mark: Duration,
    /// Times, each with how many of the side's records had been dealt by then.
    marks: Sides<VecDeque<(Duration, u64)>>,
    marked: Sides<u64>,
}

impl Timer {
    pub fn new(limit: Span) -> Self {
        let (limit, attention) =
            (Duration::from_nanos(limit.as_nanos().unsigned_abs()), ActiveTime::new(Instant::now()));
        Timer {
            limit,
            attention,
            last_mark: Duration::ZERO,
            marks: Sides::default(),
            marked: Sides::default(),
        }
    }

    pub fn tick(&mut self, now: Instant, is_held_up: bool, feeds: &Feeds<'_>) {
        let has_ticked = self.attention.tick(now, is_held_up, feeds.input.is_up_to_date(now)).is_some();
        let elapsed = self.attention.elapsed;
        if !has_ticked || elapsed < self.last_mark + (self.limit / LOOKS).min(Duration::from_secs(1)) {
            return;
        }
        self.last_mark = elapsed;
        for side in Side::BOTH {
            let (marks, dealt) = (&mut self.marks[side], feeds.feeds[side].dealt);
            marks.extend(
                (std::mem::replace(&mut self.marked[side], dealt) != dealt).then_some((elapsed, dealt)),
            );
            while marks.get(1).is_some_and(|&(at, _)| at + self.limit <= elapsed) {
                marks.pop_front();
            }
        }
    }

    /// The round that gives up on what is overdue. An answer may be among what has not been dealt, so that
    /// waits until the other feed has been read to its end.
    pub fn deal(&mut self, has: Sides<Has>, reached: FeedProgress) -> Option<Deal> {
        let is_due = |&mut (at, _): &mut (Duration, u64)| at + self.limit <= self.attention.elapsed;
        let mut unanswered = Side::BOTH.into_iter().filter(|side| has[side.other()] == Has::Silence);
        let (side, before) =
            unanswered.find_map(|side| Some((side, self.marks[side].pop_front_if(is_due)?.1)))?;
        Some(Ok(Work::Overdue { side, before, reached }))
    }

    pub fn deadline(&self) -> Instant {
        let is_waiting = self.marks.iter().any(|marks| !marks.is_empty());
        self.attention.deadline(if is_waiting {
            ActiveTime::OFTEN
        } else {
            (self.limit / LOOKS).clamp(ActiveTime::OFTEN, ActiveTime::SELDOM)
        })
    }
}

/// The decisions of a live run that are still to be repeated.
pub(crate) struct Script {
    /// How far to deal, and then whose records to give up on; with none, the run stopped there.
    steps: VecDeque<(FeedProgress, Option<(Side, u64)>)>,
    pub has_stopped: bool,
}

impl Script {
    pub fn new(plan: &DiffPlan) -> Result<Self> {
        let step = |decision: &Decision| match *decision {
            Decision::Overdue { side, before, reached } => Ok((reached, Some((side, before)))),
            Decision::StopDiff(reached) => Ok((reached, None)),
            _ => Err(Replay::of_other_command()),
        };
        let steps: VecDeque<_> = plan.replay.decisions.iter().map(step).collect::<Result<_>>()?;
        if !steps.is_empty() && Side::BOTH.into_iter().any(|side| plan.partitions.of_side(side).count() > 1) {
            return Err(Error::settings(
                "--replay-clock needs a diff to have one partition on each side, since the log does not say how several took turns",
            ));
        }
        Ok(Script { steps, has_stopped: false })
    }

    /// Whether it says how the feeds are to be dealt.
    pub fn is_running(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn deal(&mut self, has: Sides<Has>, feeds: &mut Feeds<'_>) -> Option<Deal> {
        let (&(target, overdue), now) = (self.steps.front()?, feeds.reached());
        let short = Side::BOTH
            .into_iter()
            .filter(|&side| now.read[side] < target.read[side])
            .min_by_key(|&side| now.read[side]);
        let ending = || Side::BOTH.into_iter().find(|&side| target.ended[side] && !now.ended[side]);
        let Some(side) = short.or_else(ending) else {
            let Some((side, before)) = overdue else {
                self.has_stopped = true;
                return None;
            };
            self.steps.pop_front();
            return Some(Ok(Work::Overdue { side, before, reached: target }));
        };
        Some(match (has[side], short) {
            (Has::Coming | Has::Silence, _) => return None,
            (Has::Records, Some(_)) => {
                feeds.records(side, usize::try_from(target.read[side] - now.read[side]).unwrap_or(usize::MAX))
            }
            (Has::Stop, None) => feeds.stop(side),
            (Has::Stop, Some(_)) => feeds.stop(side).and(Err(other_data(side))),
            _ => Err(other_data(side)),
        })
    }
}

fn other_data(side: Side) -> Error {
    Error::new(
        ErrorKind::Input,
        format!("the {side} feed does not have the records that the live run of --replay-clock read"),
    )
}
