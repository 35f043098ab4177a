//! One key's records, compared in order.
//!
//! Each decision waits until a stated number of records, or the end, has come on both sides, and looks
//! at no more than that. So it depends on the two sequences alone, never on how they interleave.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::book::{Aside, Book};
use super::overlap::{FIRST_VIEW, Overlap, find_overlap};
use super::resync::{Places, Plan, RUN, View, after};
use super::saved::Search;
use super::strays::Strays;
use super::{DiffRules, Incoming, Mode, Record, SavedKey, Values};
use crate::{Side, Sides};

/// A queue with room for more than this gives memory back as it empties.
const SMALL_QUEUE: usize = 16;

/// What a key's records are compared by, and where they go.
pub(super) struct Context<'a, K, H, V> {
    pub key: &'a K,
    pub values: &'a V,
    pub book: &'a mut Book<K, H>,
    /// Which sides will have no more records.
    pub has_ended: Sides<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The overlap will be looked for in so many records of each side.
    BeforeOverlap(usize),
    InStep,
    /// The oldest records differ. The way back will be looked for in so many of each side.
    OutOfStep(usize),
}

pub(super) struct Sequence<H> {
    queues: Sides<VecDeque<H>>,
    stage: Stage,
    /// Whether the last look found no run, so that the next may as well take the widest view at once.
    is_lost: bool,
    strays: Option<Box<Strays<H>>>,
    /// How many records it has had, apart from those that it adopted.
    pushed: u32,
}

impl<H: Record> Sequence<H> {
    pub fn new(rules: &DiffRules) -> Self {
        let stage =
            if rules.mode == Mode::Aligned { Stage::BeforeOverlap(FIRST_VIEW) } else { Stage::InStep };
        Sequence { queues: Sides::default(), stage, is_lost: false, strays: None, pushed: 0 }
    }

    pub fn saved<'a, K>(&'a self, key: &'a K) -> SavedKey<&'a K, &'a H> {
        let (waiting, strays) = (
            Sides::from_fn(|side| self.queues[side].iter().collect()),
            self.strays.as_deref().map(Strays::saved),
        );
        let search = (!self.is_plain() || self.is_lost)
            .then(|| Box::new(Search { stage: self.stage, is_lost: self.is_lost, strays }));
        SavedKey { key, waiting, search }
    }

    pub fn restore(waiting: Sides<Vec<H>>, search: Option<Box<Search<H>>>, values: &impl Values<H>) -> Self {
        let Search { stage, is_lost, strays } =
            search.map_or(Search { stage: Stage::InStep, is_lost: false, strays: None }, |search| *search);
        let mut waiting = waiting.into_iter().map(VecDeque::from);
        let queues = Sides::from_fn(|_| waiting.next().unwrap_or_default());
        let strays = strays.map(|strays| Box::new(Strays::restore(strays, values)));
        Sequence { queues, stage, is_lost, strays, pushed: 0 }
    }

    pub fn len(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum::<usize>()
            + self.strays.as_ref().map_or(0, |strays| strays.len())
    }

    /// Whether a new sequence could take its place.
    pub fn is_idle(&self, rules: &DiffRules) -> bool {
        let has_overlap = rules.mode == Mode::Aligned && self.stage == Stage::InStep;
        self.len() == 0 && !self.is_lost && !has_overlap
    }

    /// Whether all that it has is records of one side, which wait.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self.stage, Stage::InStep) && self.strays.is_none()
    }

    pub fn is_out_of_step(&self) -> bool {
        matches!(self.stage, Stage::OutOfStep(_))
            || self
                .strays
                .as_ref()
                .is_some_and(|strays| Side::BOTH.into_iter().any(|side| strays.has_any(side)))
    }

    /// Takes a record that has been waiting in a machine.
    pub fn adopt(&mut self, side: Side, record: H) {
        self.queues[side].push_back(record);
    }

    /// Gives up the records that wait, if a machine could go on with them. It waits until it has had as
    /// many, so that a key with a long lag costs no more to move to and fro than to read.
    pub fn give_up(&mut self) -> Option<(Side, VecDeque<H>)> {
        let side = if self.queues[Side::Left].is_empty() { Side::Right } else { Side::Left };
        (self.is_plain() && !self.is_lost && self.queues[side].len() <= self.pushed as usize).then(|| {
            self.pushed = 0;
            (side, std::mem::take(&mut self.queues[side]))
        })
    }

    #[inline(always)]
    pub fn push<K: Clone>(
        &mut self,
        side: Side,
        record: impl Incoming<H>,
        context: Context<'_, K, H, impl Values<H>>,
    ) {
        let is_in_step = matches!(self.stage, Stage::InStep);
        self.pushed = self.pushed.saturating_add(1);
        let is_settled = match self.queues[side.other()].front() {
            Some(oldest) if is_in_step && record.equals(oldest) => {
                context.book.matched_at_once(side.other(), oldest);
                drop(self.pop(side.other()));
                let Some(strays) = &mut self.strays else { return };
                strays.pass_pair();
                if context.has_ended[side.other()] || strays.has_passed_a_gap(context.book.rules.lookahead) {
                    self.advance(context);
                }
                return;
            }
            oldest => is_in_step && oldest.is_none() && !context.has_ended[side.other()],
        };
        let queue = &mut self.queues[side];
        // With room made first, the record can be built where it will stay.
        queue.reserve(1);
        context.book.hold(
            side,
            record,
            #[inline(always)]
            |record| queue.push_back(record),
        );
        if !is_settled {
            self.advance(context);
        }
    }

    #[inline(always)]
    fn pop(&mut self, side: Side) -> H {
        let queue = &mut self.queues[side];
        if queue.capacity() > SMALL_QUEUE + 8 * queue.len() {
            queue.shrink_to(SMALL_QUEUE / 2 + 2 * queue.len());
        }
        queue.pop_front().expect("the record was in view")
    }

    /// Decides all that can be decided by now.
    #[inline(never)]
    pub fn advance<K: Clone>(&mut self, mut context: Context<'_, K, H, impl Values<H>>) {
        let has_ended = context.has_ended;
        loop {
            self.report_strays(&mut context);
            let has_in_view = |width| {
                Side::BOTH.into_iter().all(|side| has_ended[side] || self.queues[side].len() >= width)
            };
            match (self.stage, self.queues[Side::Left].front(), self.queues[Side::Right].front()) {
                (_, Some(_), None) if has_ended[Side::Right] => self.pass_after_end(Side::Left, &mut context),
                (_, None, Some(_)) if has_ended[Side::Left] => self.pass_after_end(Side::Right, &mut context),
                (_, None, _) | (_, _, None) => break,
                (Stage::InStep, Some(left), Some(right)) if context.values.are_equal(left, right) => {
                    self.pass_pair(context.book);
                }
                (Stage::InStep, ..) if context.book.rules.all => {
                    let (run, widest) = run_and_widest_view(&context.book.rules);
                    self.stage = Stage::OutOfStep(if self.is_lost { widest } else { run + 1 });
                }
                (Stage::InStep, ..) => {
                    let [left, right] = Side::BOTH.map(|side| Some(self.pop(side)));
                    context.book.unequal(context.key, left, right);
                }
                (Stage::BeforeOverlap(width), ..) if has_in_view(width) => {
                    self.look_for_overlap(width, &mut context)
                }
                (Stage::OutOfStep(width), ..) if has_in_view(width) => {
                    self.look_for_way_back(width, &mut context)
                }
                _ => break,
            }
        }
        self.strays.take_if(|strays| strays.is_empty());
    }

    /// Decides about a side's records whose positions are below `before`, from what has come so far.
    pub fn expire<K: Clone>(
        &mut self,
        side: Side,
        before: u64,
        mut context: Context<'_, K, H, impl Values<H>>,
    ) {
        let is_overdue = |record: Option<&H>| record.is_some_and(|record| record.position() < before);
        while is_overdue(self.queues[side].front()) {
            if self.queues[side.other()].is_empty() {
                self.pass_after_end(side, &mut context);
                continue;
            }
            let view = View::new(&self.queues, context.values, run_and_widest_view(&context.book.rules).1);
            self.follow(view.plan_to_end(), view.prints, &mut context);
            self.advance(Context { book: &mut *context.book, ..context });
        }
        if let Some(strays) = self.strays.as_mut().filter(|strays| is_overdue(strays.oldest(side))) {
            strays.report_due(Sides::new(true, true), context.key, context.book);
            self.strays = None;
        }
    }

    fn report_strays<K: Clone>(&mut self, context: &mut Context<'_, K, H, impl Values<H>>) {
        if let Some(strays) = &mut self.strays {
            let is_over = Sides::from_fn(|side| context.has_ended[side] && self.queues[side].is_empty());
            strays.report_due(is_over, context.key, context.book);
        }
    }

    fn pass_pair<K: Clone>(&mut self, book: &mut Book<K, H>) {
        book.matched(&self.pop(Side::Left), &self.pop(Side::Right));
        self.strays.iter_mut().for_each(|strays| strays.pass_pair());
    }

    /// Passes a record that comes after the other side's last.
    fn pass_after_end<K: Clone>(&mut self, side: Side, context: &mut Context<'_, K, H, impl Values<H>>) {
        let (Context { key, values, book, .. }, record) = (context, self.pop(side));
        // What was captured after the overlap says nothing about a record that has changed within it.
        let may_have_moved =
            |strays: &&mut Box<Strays<H>>| book.rules.mode != Mode::Aligned || !strays.has_any(side);
        let unmoved = match self.strays.as_mut().filter(may_have_moved) {
            Some(strays) => strays.pass_stray(
                (side, values.fingerprint(side, &record).value, record),
                *key,
                *values,
                book,
            ),
            None => Some(record),
        };
        match (unmoved, book.rules.mode) {
            (None, _) => {}
            (Some(record), Mode::Aligned) => book.set_aside(side, Aside::Skipped, record),
            (Some(record), _) => book.only(key, side, record),
        }
    }

    fn look_for_overlap<K: Clone>(&mut self, width: usize, context: &mut Context<'_, K, H, impl Values<H>>) {
        let (prints, book) = (View::new(&self.queues, context.values, width).prints, &mut *context.book);
        let (side, lead) = match find_overlap(&prints, width, book.rules.lookahead) {
            Overlap::Unknown => return self.stage = Stage::BeforeOverlap(2 * width),
            Overlap::None => {
                book.doubts.keys_apart += 1;
                (Side::Left, prints[Side::Left].len())
            }
            Overlap::After { side, lead, is_doubtful } => {
                book.doubts.doubtful_overlaps += u64::from(is_doubtful);
                (side, lead)
            }
        };
        (0..lead).for_each(|_| book.set_aside(side, Aside::Skipped, self.pop(side)));
        self.stage = Stage::InStep;
    }

    fn look_for_way_back<K: Clone>(&mut self, width: usize, context: &mut Context<'_, K, H, impl Values<H>>) {
        let (run, widest) = run_and_widest_view(&context.book.rules);
        let view = View::new(&self.queues, context.values, width);
        let to_run = view.plan_to_run(run);
        self.is_lost = to_run.is_none();
        let plan = match to_run {
            Some(plan) => plan,
            None if view.lengths().iter().all(|&length| length < width) => view.plan_to_end(),
            None if width < widest => return self.stage = Stage::OutOfStep(widest.min(2 * width)),
            None => {
                let plan = view.plan_without_run(widest / 2);
                let is_in_vain = plan.pairs.is_empty() && view.lengths() == Sides::new(width, width);
                context.book.doubts.lost_step += u64::from(is_in_vain);
                plan
            }
        };
        self.follow(plan, view.prints, context);
    }

    fn follow<K: Clone>(
        &mut self,
        Plan { pairs, end }: Plan,
        prints: Sides<Vec<u64>>,
        context: &mut Context<'_, K, H, impl Values<H>>,
    ) {
        let mut from = Places::default();
        for pair in pairs {
            self.pass_gap(&prints, from, pair, context);
            self.pass_pair(context.book);
            self.report_strays(context);
            from = after(pair);
        }
        self.pass_gap(&prints, from, end, context);
        self.stage = Stage::InStep;
    }

    fn pass_gap<K: Clone>(
        &mut self,
        prints: &Sides<Vec<u64>>,
        from: Places,
        to: Places,
        context: &mut Context<'_, K, H, impl Values<H>>,
    ) {
        let mut strays = self.strays.take().unwrap_or_else(|| Box::new(Strays::new()));
        let of_side = |side: Side| prints[side][from[side]..to[side]].iter().map(move |&print| (side, print));
        let gap = Side::BOTH.into_iter().flat_map(of_side).map(|(side, print)| (side, print, self.pop(side)));
        strays.pass_gap(gap, context.key, context.values, context.book);
        self.strays = Some(strays);
    }
}

/// How many equal records put a key back in step, and how many are in view at most.
fn run_and_widest_view(rules: &DiffRules) -> (usize, usize) {
    let run = RUN.min(rules.lookahead);
    (run, rules.lookahead + run)
}
