//! The feed's dealings with the wall clock: partitions that appear, fall silent and wake.

use std::time::{Duration, Instant};

use abreast_core::{Side, Span, Timestamp};

use super::Feed;
use super::stamp::Stamper;
use crate::base::error::Result;
use crate::runtime::{ActiveTime, ClockLog, Decision, LoggedPartition};
use crate::source::Readiness;

/// Without `--idle`, people are told of a partition that has held the clock in silence for this long.
const TELL_AFTER: Duration = Duration::from_secs(1);

/// They are told again after so long: of another, and of the same one.
const TELL_AGAIN: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(300)];

pub(crate) struct Silence {
    attention: ActiveTime,
    /// For each partition that was silent at the last tick, and has been since: for how long.
    pub so_far: Vec<Option<Duration>>,
    told: Option<(String, Duration)>,
    /// Whether anything can fall due by the wall clock.
    is_urgent: bool,
}

impl Silence {
    pub fn new(partitions: usize) -> Self {
        Silence {
            attention: ActiveTime::new(Instant::now()),
            so_far: vec![None; partitions],
            told: None,
            is_urgent: false,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.attention.deadline(if self.is_urgent { ActiveTime::OFTEN } else { ActiveTime::SELDOM })
    }
}

impl Feed<'_> {
    /// Takes on the partitions that have appeared, and wakes those that have delivered.
    pub fn look_for_signs_of_life(&mut self, log: &mut ClockLog) -> Result<()> {
        for partition in self.stampers.len()..self.input.formats.len() {
            log.write(|| Decision::Found(LoggedPartition::of(&self.plan.partitions[partition])))?;
            self.stampers.push(Stamper::new(&self.plan.rules));
            self.silence.iter_mut().for_each(|silence| silence.so_far.push(None));
            self.unfinished[self.plan.partitions[partition].side] += 1;
            self.clock.admit(partition, Timestamp::START);
        }
        for partition in self.input.delivering() {
            if self.clock.is_idle(partition) {
                self.clock.admit(partition, self.stampers[partition].watermark());
            }
        }
        Ok(())
    }

    /// Lets time pass on the wall. `has_open` is whether any record waits for the clock.
    pub fn tick(
        &mut self,
        now: Instant,
        (is_held_up, has_open): (bool, bool),
        log: &mut ClockLog,
    ) -> Result<()> {
        let Some(silence) = &mut self.silence else { return Ok(()) };
        silence.is_urgent = has_open && self.plan.idle.is_some();
        let Some(passed) = silence.attention.tick(now, is_held_up, self.input.is_up_to_date(now)) else {
            return Ok(());
        };
        let was_adrift = self.clock.is_adrift();
        let is_too_long = |silent: Duration| self.plan.idle.is_some_and(|idle| Span::from(silent) >= idle);
        for partition in Vec::from_iter(self.clock.readers.furthest_behind()) {
            let (so_far, is_silent) =
                (&mut silence.so_far[partition], self.input.readiness(partition) == Readiness::Silent);
            *so_far = is_silent.then(|| so_far.map_or(Duration::ZERO, |so_far| so_far + passed));
            if so_far.is_some_and(is_too_long) {
                log.write(|| Decision::Idle(LoggedPartition::of(&self.plan.partitions[partition])))?;
                self.clock.set_idle(partition);
            }
        }
        self.clock.is_vacant &=
            self.unfinished.iter().any(|&count| count == 0) && !is_too_long(silence.attention.elapsed);
        self.clock.update();
        if self.clock.is_adrift() {
            let highest = self.stampers.iter().map(Stamper::watermark).max().unwrap_or(Timestamp::START);
            self.clock.drift(highest, if was_adrift { passed.into() } else { Span::ZERO });
        }
        if has_open {
            self.pass_on_clock();
            self.tell_who_holds_the_clock();
        }
        Ok(())
    }

    fn tell_who_holds_the_clock(&mut self) {
        let Some(Silence { attention, so_far, told, .. }) =
            self.silence.as_mut().filter(|_| self.plan.idle.is_none())
        else {
            return;
        };
        let vacant = Side::BOTH.into_iter().find(|&side| self.clock.is_vacant && self.unfinished[side] == 0);
        let (side, name, silent) = match (vacant, self.clock.readers.furthest_behind().next()) {
            (Some(side), _) => (
                side,
                self.plan.partitions.inputs[side].request.input.location.to_string_lossy(),
                Some(attention.elapsed),
            ),
            (None, Some(number)) => (
                self.plan.partitions[number].side,
                self.plan.partitions[number].name.as_str().into(),
                so_far[number],
            ),
            (None, None) => return,
        };
        let may_tell = |(last, at): &(String, Duration)| {
            attention.elapsed >= *at + TELL_AGAIN[usize::from(*last == name)]
        };
        if let Some(silent) =
            silent.filter(|&silent| silent >= TELL_AFTER && told.as_ref().is_none_or(may_tell))
        {
            self.plan.budget.progress.notify(format!(
                "{side} side, {name} holds the clock, and has been silent for {}. Rows wait for it; with --idle they would not.",
                Span::from_secs(silent.as_secs() as i64)
            ));
            *told = Some((name.into_owned(), attention.elapsed));
        }
    }
}
