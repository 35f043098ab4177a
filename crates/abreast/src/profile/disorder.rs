//! How far each record is behind its partition's high mark, and which times are too wild to count.

use abreast_core::join::Rules;
use abreast_core::{Span, Timestamp, Watermark};

use crate::base::distribution::Distribution;

/// How many wild times of a side are listed.
const LISTED: usize = 10;

/// So many records after a jump say whether it was real.
const WITNESSES: usize = 8;

/// A jump at either end of a partition, where nothing can contradict it, is wild only beyond this.
const YEAR: Span = Span::from_secs(365 * 86_400);

/// A record's time, and its line.
type Timed = (Timestamp, u64);

/// What one side's partitions have shown.
#[derive(Clone, Debug)]
pub(super) struct Disorder {
    tame: Distribution,
    /// Of the records that are more than a jump behind.
    far: Distribution,
    wild_count: u64,
    /// The first few, after their partitions' numbers.
    wild: Vec<(usize, Timed)>,
    /// The earliest and latest of the times that are not wild, and of all.
    ranges: [(Timestamp, Timestamp); 2],
    /// Whether a partition starts far ahead, so that all its other records would be late.
    starts_wild: bool,
}

impl Default for Disorder {
    fn default() -> Self {
        let (tame, far, wild_count, wild, starts_wild) = Default::default();
        Disorder { tame, far, wild_count, wild, ranges: [(Timestamp::END, Timestamp::START); 2], starts_wild }
    }
}

impl Disorder {
    #[inline]
    fn reach(&mut self, time: Timestamp, is_wild: bool) {
        for (earliest, latest) in &mut self.ranges[usize::from(is_wild)..] {
            (*earliest, *latest) = (time.min(*earliest), time.max(*latest));
        }
    }

    fn note_wild(&mut self, partition: usize, record: Timed) {
        self.reach(record.0, true);
        self.wild_count += 1;
        self.wild.push((partition, record));
        self.wild.sort_by_key(|&(partition, (_, line))| (partition, line));
        self.wild.truncate(LISTED);
    }

    /// Whether so many times look wild that the side is rather in no order at all.
    fn is_unsorted(&self) -> bool {
        self.wild_count > 2 && self.wild_count * 20 > self.tame.count()
    }

    /// Whether no `--disorder` of a useful size keeps the side from being late.
    pub fn needs_exact_join(&self) -> bool {
        let ((earliest, latest), worst) = (self.range(), self.tame.quantile(1.0).unwrap_or(Span::ZERO));
        let is_much_of_all =
            worst > Span::from_secs(3_600) && worst.as_nanos() > (latest - earliest).as_nanos() / 10;
        self.is_unsorted() || self.starts_wild || is_much_of_all
    }

    pub fn range(&self) -> (Timestamp, Timestamp) {
        self.ranges[usize::from(self.is_unsorted())]
    }

    pub fn distribution(&self) -> Distribution {
        let mut all = self.tame.clone();
        if self.is_unsorted() {
            all.add(&self.far);
        }
        all
    }

    /// How many times are wild, and the first few.
    pub fn wild(&self) -> (u64, &[(usize, Timed)]) {
        if self.is_unsorted() { (0, &[]) } else { (self.wild_count, &self.wild) }
    }
}

/// Follows one partition, as a join's watermark would.
pub(super) struct Tracker {
    partition: usize,
    max_jump: Span,
    watermark: Watermark,
    /// The first records, until there are enough to judge the very first by.
    opening: Option<Vec<(Timed, bool)>>,
    /// The records that jumped ahead lately, each with how many have come since.
    jumps: Vec<(Timed, usize)>,
}

impl Tracker {
    pub fn new(partition: usize, rules: &Rules) -> Self {
        let (max_jump, watermark) = (rules.max_jump, Watermark::new(None, rules.max_jump));
        Tracker { partition, max_jump, watermark, opening: Some(Vec::new()), jumps: Vec::new() }
    }

    /// Takes the next record. Only one that `is_wanted` can be late. Returns whether it is far behind.
    #[inline]
    pub fn take(&mut self, record: Timed, is_wanted: bool, disorder: &mut Disorder) -> bool {
        let Some(opening) = &mut self.opening else { return self.follow(record, is_wanted, disorder) };
        let is_far_behind = opening.iter().any(|&((time, _), _)| time - record.0 > self.max_jump);
        opening.push((record, is_wanted));
        if opening.len() > WITNESSES {
            self.open(disorder);
        }
        is_far_behind
    }

    #[cold]
    fn open(&mut self, disorder: &mut Disorder) {
        let Some(mut opening) = self.opening.take().filter(|opening| !opening.is_empty()) else { return };
        let mut times: Vec<Timestamp> = opening.iter().map(|&((time, _), _)| time).collect();
        times.sort();
        let (first, median) = (opening[0].0, times[times.len() / 2]);
        let is_ahead = first.0 - median > self.max_jump;
        if is_ahead || (times.len() > 2 && times[1] - first.0 > YEAR) {
            disorder.starts_wild |= is_ahead;
            disorder.note_wild(self.partition, opening.remove(0).0);
        }
        opening.into_iter().for_each(|(record, is_wanted)| _ = self.follow(record, is_wanted, disorder));
    }

    #[inline]
    fn follow(&mut self, record: Timed, is_wanted: bool, disorder: &mut Disorder) -> bool {
        let time = record.0;
        let high = Some(self.watermark.high()).filter(|&high| high != Timestamp::START).unwrap_or(time);
        self.watermark.stamp(time);
        let (behind, is_far_behind) = (high - time, high - time > self.max_jump);
        if !self.jumps.is_empty() && !is_far_behind {
            self.judge_jumps(time, disorder);
        }
        match (is_far_behind, is_wanted) {
            (true, true) => {
                disorder.far.record(behind);
                disorder.note_wild(self.partition, record);
            }
            (true, false) => disorder.reach(time, true),
            (false, _) if -behind > self.max_jump => self.jumps.push((record, 0)),
            (false, _) => disorder.reach(time, false),
        }
        if is_wanted && !is_far_behind {
            disorder.tame.record(behind.max(Span::ZERO));
        }
        is_far_behind
    }

    /// A jump was wild if the partition soon falls back from it.
    #[cold]
    fn judge_jumps(&mut self, now: Timestamp, disorder: &mut Disorder) {
        self.jumps.retain_mut(|(jump, since)| {
            *since += 1;
            let has_fallen_back = jump.0 - now > self.max_jump;
            if has_fallen_back {
                disorder.note_wild(self.partition, *jump);
            } else if *since == WITNESSES {
                disorder.reach(jump.0, false);
            }
            !has_fallen_back && *since < WITNESSES
        });
    }

    pub fn finish(mut self, disorder: &mut Disorder) {
        self.open(disorder);
        let mut before = self.watermark.high();
        for (jump, _) in self.jumps {
            if jump.0 - before > YEAR {
                disorder.note_wild(self.partition, jump);
            } else {
                disorder.reach(jump.0, false);
                before = before.max(jump.0);
            }
        }
    }
}
