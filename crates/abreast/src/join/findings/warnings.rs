//! The messages in which a join suggests other settings: the warnings of its summary, and the errors for a side
//! that was wholly rejected and for running out of memory.
//!
//! Each function for one warning returns `None` if there is no reason for that warning.

use std::time::Duration;

use abreast_core::join::{Cardinality, Ledger, Tally};
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::message::line_word;
use abreast_format::time::{DateOrder, TimeEvidence, display_time};

use crate::base::error::{Error, ErrorKind};
use crate::base::resources::ByteSize;
use crate::base::words::{count, heaviest_keys};
use crate::join::feed::Feed;
use crate::join::feed::stamp::TimeRange;
use crate::join::output::rejections::Rejections;
use crate::join::plan::JoinPlan;
use crate::join::shards::machine::{MemoryUsage, ShardMachine};
use crate::source::{Coverage, PartitionFormat};
use crate::state::AtEnd;

/// All the warnings for the summary of a run.
pub(crate) fn for_summary(
    plan: &JoinPlan,
    tally: &Tally,
    feed: &Feed<'_>,
    rejections: &Rejections,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        warnings.extend(late_records(plan, tally, feed, side));
        if let Some(warning) = rejected_records(plan, &tally.ledger[side], rejections, side) {
            warnings.push(warning + " The rejected rows have each one's text and reason.");
        }
        let may_get_more = plan.partitions.coverage() == Coverage::Part
            || (feed.clock.now() != Timestamp::END && tally.ledger[side].read == 0);
        if !may_get_more {
            warnings.extend(nothing_to_join(tally, side));
        }
    }
    warnings.extend(ambiguous_key(plan, tally));
    if feed.has_seen_all() {
        warnings.extend(disjoint_time_ranges(plan, feed));
    }
    warnings.extend(misread_times(plan, &feed.input.formats));
    warnings
}

/// Warns that some of a side's records came late, and says which setting would have admitted them.
fn late_records(plan: &JoinPlan, tally: &Tally, feed: &Feed<'_>, side: Side) -> Option<String> {
    if tally.ledger[side].late == 0 {
        return None;
    }
    let late_records = count(tally.ledger[side].late, &format!("{side} record"));
    let worst_by_partition = plan
        .partitions
        .iter()
        .zip(&feed.stampers)
        .filter(|(partition, _)| partition.side == side)
        .filter_map(|(partition, stamper)| Some((partition, stamper.worst_late_record?)));
    let Some((partition, worst)) = worst_by_partition.max_by_key(|(_, record)| record.behind) else {
        return Some(format!(
            "{late_records} came late: the clock had moved on before their partition appeared, or while it \
             was idle or had ended. --grace admits such records, and a longer --disorder or --idle waits \
             for them."
        ));
    };
    let needed_nanos = Span::from(worst.behind).as_nanos() - plan.rules.grace.as_nanos();
    let could_be_exact =
        !feed.has_live_input() && plan.at_end != AtEnd::Keep && partition.abilities().can_reread;
    let exact_hint = if could_be_exact { "; without --disorder, files are joined exactly" } else { "" };
    let high_mark_origin = if worst.high_mark_line < partition.first_line() {
        "an earlier file".to_owned()
    } else {
        format!("{} {}", line_word(&partition.name), worst.high_mark_line)
    };
    Some(format!(
        "{late_records} came late. The worst, {}, was {} behind the high mark, {}, set by {high_mark_origin}. \
         --disorder {} would have been enough{exact_hint}.",
        partition.describe_line(worst.line),
        Span::from(worst.behind),
        display_time(worst.high_mark),
        rounded_up(Duration::from_nanos(needed_nanos.unsigned_abs())),
    ))
}

/// Rounds a duration up to whole seconds, or to whole milliseconds if it is less than a second.
fn rounded_up(duration: Duration) -> Span {
    let unit = if duration >= Duration::from_secs(1) { 1_000_000_000 } else { 1_000_000 };
    Duration::from_nanos((duration.as_nanos().div_ceil(unit) * unit) as u64).into()
}

/// Warns that some of a side's records were rejected, and gives the commonest reason.
pub(crate) fn rejected_records(
    plan: &JoinPlan,
    ledger: &Ledger,
    rejections: &Rejections,
    side: Side,
) -> Option<String> {
    let (cause, commonest) = rejections.causes[side].iter().max_by_key(|(_, cause)| cause.count)?;
    let rejected = ledger.rejected;
    let place = plan.partitions[commonest.first_partition].describe_line(commonest.first_line);
    let detail = match commonest.count {
        1 => format!("At {place}, {}", commonest.first_reason),
        all if all == rejected => format!("The first is at {place}: {}", commonest.first_reason),
        most => format!("The commonest reason, for {most} from {place} on: {cause}"),
    };
    let verb = if rejected == 1 { "was" } else { "were" };
    Some(format!("{} {verb} rejected. {detail}.", count(rejected, &format!("{side} record"))))
}

/// Finds a side that has records, but none to join because they were rejected.
///
/// `passed` says how many of each side's records passed `--where`. If the filter dropped records and let none
/// pass, it is the filter that has left nothing, which is not an error.
pub(crate) fn unusable_side(tally: &Tally, passed: Sides<u64>) -> Option<Side> {
    Side::BOTH.into_iter().find(|&side| {
        let ledger = &tally.ledger[side];
        let filtered = if passed[side] > 0 { ledger.filtered } else { 0 };
        ledger.rejected > 0 && ledger.read == ledger.rejected + filtered
    })
}

/// The error for an [unusable side](unusable_side), if there is one.
pub(crate) fn unusable_side_error(
    plan: &JoinPlan,
    tally: &Tally,
    passed: Sides<u64>,
    rejections: &Rejections,
) -> Option<Error> {
    let side = unusable_side(tally, passed)?;
    let commonest = rejections.causes[side].values().max_by_key(|cause| cause.count)?;
    let problem = format!(
        "{}\n  Every {side} record was rejected, {} of {} for this reason.",
        commonest.first_reason, commonest.count, tally.ledger[side].rejected
    );
    Some(plan.partitions[commonest.first_partition].error(Some(commonest.first_line), problem))
}

/// Warns that a side has no records, or that `--where` has dropped all of them.
pub(crate) fn nothing_to_join(tally: &Tally, side: Side) -> Option<String> {
    let ledger = &tally.ledger[side];
    if ledger.filtered != ledger.read {
        return None;
    }
    Some(match ledger.read {
        0 => format!("The {side} side has no records."),
        _ => format!("No {side} record passed --{side}-where. Its value must match exactly, in case too."),
    })
}

/// Warns that some records had several candidates for their partner.
pub(crate) fn ambiguous_key(plan: &JoinPlan, tally: &Tally) -> Option<String> {
    if tally.ambiguous == 0 {
        return None;
    }
    let choice = if plan.rules.cardinality == Cardinality::OneToOne { "oldest" } else { "newest" };
    Some(format!(
        "The key is ambiguous: {} had several candidates and took the {choice}. The key may be broader than \
         the thing being matched; add a field to --key, or narrow --within.",
        count(tally.ambiguous, "record")
    ))
}

/// Warns that the sides' times are so far apart that no records could pair.
fn disjoint_time_ranges(plan: &JoinPlan, feed: &Feed<'_>) -> Option<String> {
    let mut ranges = Sides::new(TimeRange::EMPTY, TimeRange::EMPTY);
    for (partition, stamper) in plan.partitions.iter().zip(&feed.stampers) {
        ranges[partition.side].include_range(stamper.time_range);
    }
    let left = ranges[Side::Left];
    let right = ranges[Side::Right];
    if left.is_empty() || right.is_empty() {
        return None;
    }
    let window = plan.rules.window;
    let is_right_too_late = right.earliest > left.latest + window.upper();
    let is_right_too_early = right.latest < left.earliest + window.lower();
    if !is_right_too_late && !is_right_too_early {
        return None;
    }
    Some(format!(
        "The sides' time ranges do not overlap, even allowing for the window: the left runs from {} to {}, and \
         the right from {} to {}. Check that the files cover one period, that the left happens first, and \
         --timezone and --time-format.",
        display_time(left.earliest),
        display_time(left.latest),
        display_time(right.earliest),
        display_time(right.latest)
    ))
}

/// Warns of signs that times were read in another way than they were meant.
pub(crate) fn misread_times(plan: &JoinPlan, formats: &[Option<PartitionFormat>]) -> Vec<String> {
    let signs = Sides::from_fn(|side| FirstTimeSigns::of_side(plan, formats, side));
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        if signs[side].has_serial_number {
            warnings.push(format!(
                "The {side} times look like a spreadsheet's serial numbers, and were read as seconds since 1970. \
                 If they are days since 1900, pass --{side}-time-format excel."
            ));
        }
        let other = side.other();
        if signs[side].has_assumed_utc && signs[other].has_offset {
            warnings.push(format!(
                "Only the {other} times have an offset; the {side} times were read as UTC. If they are \
                 local times, pass --{side}-timezone with their zone."
            ));
        }
        let named_formats = plan
            .partitions
            .of_side(side)
            .map(|number| (plan.partitions[number].name.as_str(), formats[number].as_ref()));
        warnings.extend(opposite_date_orders(side, named_formats));
    }
    warnings
}

/// What the first times of a side's partitions look like. Each flag is set if any of those times shows it.
#[derive(Default)]
struct FirstTimeSigns {
    /// A time looks like a spreadsheet's count of days.
    has_serial_number: bool,
    has_offset: bool,
    /// A calendar time has no offset, and the user has stated no zone.
    has_assumed_utc: bool,
}

impl FirstTimeSigns {
    fn of_side(plan: &JoinPlan, formats: &[Option<PartitionFormat>], side: Side) -> Self {
        let mut signs = FirstTimeSigns::default();
        for (partition, format) in plan.partitions.iter().zip(formats) {
            if partition.side != side {
                continue;
            }
            match format.as_ref().and_then(|format| format.first_time) {
                Some(TimeEvidence::Serial) => signs.has_serial_number = true,
                Some(TimeEvidence::Calendar { has_offset: true, .. }) => signs.has_offset = true,
                Some(TimeEvidence::Calendar { has_offset: false, .. } | TimeEvidence::CompactDate) => {
                    signs.has_assumed_utc |= partition.input.request.time_style.zone.is_none();
                }
                _ => {}
            }
        }
        signs
    }
}

/// Warns that one of a side's partitions has proved that the day comes first in its dates, and another that
/// the month does. `formats` has each partition's name and format.
pub(crate) fn opposite_date_orders<'a>(
    side: Side,
    formats: impl Iterator<Item = (&'a str, Option<&'a PartitionFormat>)> + Clone,
) -> Option<String> {
    let first_name_with = |order: DateOrder| {
        let has_order = |format: &PartitionFormat| format.layout.times.date_order == Some(order);
        formats.clone().find(|(_, format)| format.is_some_and(has_order)).map(|(name, _)| name)
    };
    let day_first = first_name_with(DateOrder::DayFirst)?;
    let month_first = first_name_with(DateOrder::MonthFirst)?;
    Some(format!(
        "The {side} side writes its dates in two ways: {day_first} has the day first, and {month_first} has \
         the month first. Each was read in its own order. If they should agree, one of them has a wrong date; \
         pass --{side}-date-order to have it rejected."
    ))
}

/// The error for state machines that have outgrown `--memory`. It says what they hold, and what to shorten.
pub(crate) fn out_of_memory(plan: &JoinPlan, machines: &[&dyn ShardMachine]) -> Error {
    let mut usage = MemoryUsage::default();
    for machine in machines {
        usage += machine.memory_usage();
    }
    let mut held = format!(
        "{} that can still pair ({})",
        count(usage.records as u64, "open record"),
        ByteSize::of(usage.record_bytes)
    );
    if usage.ids > 0 {
        held +=
            &format!(" and {} ({})", count(usage.ids as u64, "remembered id"), ByteSize::of(usage.id_bytes));
    }
    let keys = heaviest_keys(machines.iter().flat_map(|machine| machine.keys()), String::clone);
    let flags_to_shorten = if usage.id_bytes > usage.record_bytes && plan.rules.id_for > Span::ZERO {
        "--id-for"
    } else if plan.rules.grace > Span::ZERO {
        "--within or --grace"
    } else {
        "--within"
    };
    let limit = ByteSize::of(plan.budget.memory);
    let message = format!(
        "{held} have outgrown --memory, which is {limit}.{keys}\n  Raise --memory, or shorten {flags_to_shorten}."
    );
    Error::new(ErrorKind::Memory, message)
}
