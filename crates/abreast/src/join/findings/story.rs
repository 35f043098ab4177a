//! Tells what became of one key's records, and why.
//!
//! Keys never affect each other, so a state machine that gets those records alone writes the rows that
//! the join wrote.

use abreast_core::join::{Arrival, Cardinality, Incoming, Kind, Machine, Record, Row, Rows};
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::compare::FieldDifference;
use abreast_format::message::line_word;
use abreast_format::time::display_time;
use abreast_format::{display_key, excerpt};

use super::witness::{Witness, Witnesses};
use crate::base::words::{at_difference, count, grouped};
use crate::join::plan::JoinPlan;

/// A story ends after this many rows.
const MAX_ROWS: usize = 5_000;

/// A witness, by its number.
struct Numbered(usize, Option<String>);

impl Record for Numbered {
    type View<'a> = usize;
    type Identity = ((), String);

    fn view(&self) -> usize {
        self.0
    }
}

impl Incoming<Numbered> for Numbered {
    fn view(&self) -> usize {
        self.0
    }

    fn has_key_of(&self, _: &Numbered) -> bool {
        true
    }

    fn identity(&mut self) -> Option<(u32, ((), String))> {
        self.1.take().map(|id| (0, ((), id)))
    }

    fn hold<T>(self, put: impl FnOnce(Numbered) -> T) -> T {
        put(self)
    }
}

enum Event {
    /// A record takes effect, and whether it had several candidates.
    Arrival(usize, bool),
    Row(Row<usize, usize>),
}

struct Story<'a> {
    plan: &'a JoinPlan,
    witnesses: &'a [Witness],
    input_end: Timestamp,
    events: Vec<(Timestamp, Event)>,
}

impl Rows<Numbered> for Story<'_> {
    fn write<'a>(&mut self, turn: Turn, row: Row<usize, usize>)
    where
        Numbered: 'a,
    {
        self.events.push((turn.at, Event::Row(row)));
    }

    fn disagree<'a>(&mut self, left: usize, right: usize) -> bool
    where
        Numbered: 'a,
    {
        !self.differing(left, right).is_empty()
    }
}

/// The name of a side's partition, if it has only one.
fn sole_source(plan: &JoinPlan, side: Side) -> Option<&str> {
    let mut of_side = plan.partitions.of_side(side);
    of_side.next().filter(|_| of_side.next().is_none()).map(|only| plan.partitions[only].name.as_str())
}

/// `input_end` is how far in time the input reached.
pub(crate) fn tell(plan: &JoinPlan, key: &[u8], witnesses: Witnesses, input_end: Timestamp) -> String {
    let [lefts, rights] = Side::BOTH.map(|side| {
        let source = sole_source(plan, side).map(|name| format!(" in {name}")).unwrap_or_default();
        count(witnesses.counts[side as usize], &format!("{side} record")) + &source
    });
    let mut text = format!("Key '{}' has {lefts} and {rights}.\n", excerpt(display_key(key).as_bytes()));
    for (partition, line, reason) in &witnesses.rejected {
        let partition = &plan.partitions[*partition];
        text += &format!(
            "Besides, {} {} {} {} was rejected: {reason}.\n",
            partition.side,
            partition.name,
            line_word(&partition.name),
            grouped(*line)
        );
    }
    if witnesses.counts == [0, 0] && witnesses.rejected.is_empty() {
        text += "A key is compared as text, and in case too without --ignore-case. Records that fail --where or cannot be read have none.\n";
    }
    let mut story = Story { plan, witnesses: &witnesses.first, input_end, events: Vec::new() };
    let is_whole = story.replay(witnesses.cut);
    let times: Vec<String> = story.events.iter().map(|&(at, _)| display_time(at)).collect();
    let width = times.iter().map(String::len).max().unwrap_or(0);
    for (nth, time) in times.iter().enumerate() {
        let time = if nth > 0 && times[nth - 1] == *time { "" } else { time };
        text += &format!("  {time:width$}  {}.\n", story.describe(nth, is_whole));
    }
    text + if is_whole { "" } else { "The story ends here, at its limit. The rows have the rest.\n" }
}

impl Story<'_> {
    /// Returns whether it got to the end.
    fn replay(&mut self, cut: Option<Turn>) -> bool {
        let mut machine = Machine::<Numbered>::new(&self.plan.rules);
        for (number, &Witness { turn: Turn { at, .. }, time, side, ref id, .. }) in
            self.witnesses.iter().enumerate()
        {
            machine.report_before(at, self);
            if self.events.len() - number > MAX_ROWS {
                return false;
            }
            let (nth, ambiguous) = (self.events.len(), machine.tally().ambiguous);
            self.events.push((at, Event::Arrival(number, false)));
            let record = Numbered(number, Some(id.clone()).filter(|id| !id.is_empty()));
            machine.take(Arrival { side, time, at, order: number as u64, key_hash: 0 }, record, self);
            self.events[nth].1 = Event::Arrival(number, machine.tally().ambiguous > ambiguous);
        }
        machine.report_before(cut.map_or(Timestamp::END, |cut| cut.at), self);
        cut.is_none()
    }

    fn differing(&self, left: usize, right: usize) -> Vec<FieldDifference> {
        let records = Sides::new(self.witnesses[left].record(), self.witnesses[right].record());
        self.plan.comparison.as_ref().map(|comparison| comparison.differences(records)).unwrap_or_default()
    }

    fn name(&self, number: usize) -> String {
        let Witness { side, partition, line, .. } = self.witnesses[number];
        let source = &self.plan.partitions[partition].name;
        match sole_source(self.plan, side) {
            Some(_) => format!("{side} {} {}", line_word(source), grouped(line)),
            None => format!("{side} {source} {} {}", line_word(source), grouped(line)),
        }
    }

    /// The rows that a record is in, each with the number of its event.
    fn rows_of(&self, number: usize) -> impl Iterator<Item = (usize, &Row<usize, usize>)> {
        self.events.iter().enumerate().filter_map(move |(nth, (_, event))| match event {
            Event::Row(row) if row.left == Some(number) || row.right == Some(number) => Some((nth, row)),
            _ => None,
        })
    }

    fn describe(&self, nth: usize, is_whole: bool) -> String {
        let (at, row) = match self.events[nth] {
            (at, Event::Arrival(number, is_ambiguous)) => return self.arrival(at, number, is_ambiguous),
            (at, Event::Row(row)) => (at, row),
        };
        let withdraws = row.corrects.map_or(String::new(), |kind| match kind {
            Kind::Matched => ". That withdraws the left's previous pair".to_owned(),
            kind => format!(". That withdraws the {kind} row"),
        });
        let number = row.left.or(row.right).expect("a row has a record");
        let what = match (row.left.zip(row.right), row.kind) {
            (Some((left, right)), _) => self.pair(left, right),
            (None, Kind::Superseded) => format!("{} is not the newest right of its left", self.name(number)),
            (None, Kind::Duplicate) => self.duplicate(number),
            (None, Kind::Late) => format!(
                "{} was {} behind the watermark, which is more than --grace {}",
                self.name(number),
                Span::from(row.late_by.unwrap_or_default()),
                self.plan.rules.grace
            ),
            (None, _) => format!(
                "{} has no partner{}. {}",
                self.name(number),
                self.when(at, number),
                self.why_alone(nth, number, is_whole)
            ),
        };
        format!("{}: {what}{withdraws}", row.kind)
    }

    fn arrival(&self, at: Timestamp, number: usize, is_ambiguous: bool) -> String {
        let (time, mut text) = (self.witnesses[number].time, format!("{} takes effect", self.name(number)));
        if at > time {
            text += &format!(
                ", {} after its own time, {}, which the watermark had passed",
                at - time,
                display_time(time)
            );
        }
        if is_ambiguous {
            let choice =
                if self.plan.rules.cardinality == Cardinality::OneToOne { "oldest" } else { "newest" };
            text += &format!(". It has several candidates, and takes the {choice}");
        }
        text
    }

    fn pair(&self, left: usize, right: usize) -> String {
        let delay = self.witnesses[right].time - self.witnesses[left].time;
        let differing = self.differing(left, right);
        let fields = differing.iter().map(|field| {
            let [left, right] = at_difference([&field.left, &field.right].map(Option::as_deref), 60);
            format!(
                "; {} is {} and {}",
                field.name,
                left.as_deref().unwrap_or("absent"),
                right.as_deref().unwrap_or("absent")
            )
        });
        format!(
            "{} pairs with {}, at a delay of {delay}{}",
            self.name(left),
            self.name(right),
            fields.collect::<String>()
        )
    }

    fn duplicate(&self, number: usize) -> String {
        let Witness { side, id, .. } = &self.witnesses[number];
        let was_admitted = |earlier: usize| {
            self.rows_of(earlier).all(|(_, row)| !matches!(row.kind, Kind::Duplicate | Kind::Late))
        };
        let has_id =
            |earlier: usize| self.witnesses[earlier].side == *side && self.witnesses[earlier].id == *id;
        let original = (0..number).rfind(|&earlier| has_id(earlier) && was_admitted(earlier));
        let original = original.map_or(String::new(), |original| format!(" of {}", self.name(original)));
        format!("{} repeats the id '{}'{original}", self.name(number), excerpt(id.as_bytes()))
    }

    /// Why a record is reported at this time.
    fn when(&self, at: Timestamp, number: usize) -> String {
        let (Witness { side, time, .. }, rules) = (&self.witnesses[number], &self.plan.rules);
        match rules.report_after.filter(|_| at < *time + rules.window.reach(*side)) {
            _ if at > self.input_end => {
                format!(", and the input ended before this, at {}", display_time(self.input_end))
            }
            Some(after) => format!(" by --report-after {after}"),
            None => String::new(),
        }
    }

    /// Why a record has no partner at its report, which is the nth event.
    fn why_alone(&self, nth: usize, number: usize, is_whole: bool) -> String {
        let (Witness { side, time, .. }, window) = (&self.witnesses[number], self.plan.rules.window);
        let partner_in = |row: &Row<usize, usize>, of: usize| {
            row.left.zip(row.right).map(|(left, right)| left + right - of)
        };
        if let Some(partner) = self
            .rows_of(number)
            .filter(|&(later, _)| later > nth)
            .find_map(|(_, row)| partner_in(row, number))
        {
            return format!("Its partner, {}, is still to take effect", self.name(partner));
        }
        let outside_by = |other: usize| {
            let other = self.witnesses[other].time;
            (other - (*time + window.reach(*side)))
                .max((*time - window.reach(side.other())) - other)
                .max(Span::ZERO)
        };
        let others = (0..self.witnesses.len()).filter(|&other| self.witnesses[other].side != *side);
        let so_far = if is_whole { "" } else { " before the story's limit" };
        let Some(nearest) = others.min_by_key(|&other| outside_by(other)) else {
            return format!("The key has no readable {} record{so_far}", side.other());
        };
        let (name, gap) = (self.name(nearest), self.witnesses[nearest].time - *time);
        if outside_by(nearest) > Span::ZERO {
            let (gap, order) = if gap < Span::ZERO { (-gap, "before") } else { (gap, "after") };
            return format!(
                "The nearest{so_far}, {name}, came {gap} {order} it, {} outside the window",
                outside_by(nearest)
            );
        }
        let fate = self.rows_of(nearest).find_map(|(_, row)| match row.kind {
            Kind::Duplicate => Some("is a duplicate".to_owned()),
            Kind::Late => Some("came late".to_owned()),
            Kind::Superseded => Some("was superseded".to_owned()),
            _ => partner_in(row, nearest).map(|partner| format!("pairs with {}", self.name(partner))),
        });
        format!(
            "Within its window is {name}, but that {}",
            fate.unwrap_or("went to another record".to_owned())
        )
    }
}
