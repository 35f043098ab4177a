//! What a join tells people about its settings: the warnings of its summary, and why memory ran out.

use std::time::Duration;

use abreast_core::join::{Cardinality, Ledger, Tally};
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::message::line_word;
use abreast_format::time::{DateOrder, Evidence, display_time};

use crate::base::error::{Error, ErrorKind};
use crate::base::resources::ByteSize;
use crate::base::words::{count, heaviest_keys};
use crate::join::feed::Feed;
use crate::join::output::rejections::Rejections;
use crate::join::plan::JoinPlan;
use crate::join::shards::shard::Player;
use crate::source::{Coverage, PartitionFormat};
use crate::state::AtEnd;

pub(crate) fn warnings(
    plan: &JoinPlan,
    tally: &Tally,
    feed: &Feed<'_>,
    rejections: &Rejections,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        warnings.extend(late(plan, tally, feed, side));
        warnings.extend(
            rejected(plan, &tally.ledger[side], rejections, side)
                .map(|warning| warning + " The rejected rows have each one's text and reason."),
        );
        let may_get_more = plan.partitions.coverage() == Coverage::Part
            || (feed.clock.now() != Timestamp::END && tally.ledger[side].read == 0);
        warnings.extend(nothing_to_join(tally, side).filter(|_| !may_get_more));
    }
    warnings.extend(ambiguous(plan, tally));
    warnings.extend(apart(plan, feed).filter(|_| feed.has_seen_all()));
    warnings.extend(time_spellings(plan, &feed.input.formats));
    warnings
}

fn late(plan: &JoinPlan, tally: &Tally, feed: &Feed<'_>, side: Side) -> Option<String> {
    let late = Some(tally.ledger[side].late).filter(|&late| late > 0)?;
    let of_side = plan.partitions.iter().zip(&feed.stampers).filter(|(partition, _)| partition.side == side);
    let stragglers = of_side.filter_map(|(partition, stamper)| Some((partition, stamper.straggler?)));
    let Some((partition, worst)) = stragglers.max_by_key(|(_, worst)| worst.behind) else {
        return Some(format!(
            "{} came late: the clock had moved on before their partition appeared, or while it was idle or had ended. --grace \
             admits such records, and a longer --disorder or --idle waits for them.",
            count(late, &format!("{side} record"))
        ));
    };
    let needed = Span::from(worst.behind).as_nanos() - plan.rules.grace.as_nanos();
    let exact = if feed.silence.is_some() || plan.at_end == AtEnd::Keep || !partition.abilities().can_reread {
        ""
    } else {
        "; without --disorder, files are joined exactly"
    };
    Some(format!(
        "{} came late. The worst, {}, was {} behind the high mark, {}, set by {}. \
         --disorder {} would have been enough{exact}.",
        count(late, &format!("{side} record")),
        partition.describe_line(worst.line),
        Span::from(worst.behind),
        display_time(worst.mark),
        match worst.mark_line {
            line if line < partition.first_line() => "an earlier file".to_owned(),
            line => format!("{} {line}", line_word(&partition.name)),
        },
        rounded_up(Duration::from_nanos(needed.unsigned_abs())),
    ))
}

/// To a whole second, or below that to a whole millisecond.
fn rounded_up(duration: Duration) -> Span {
    let unit = if duration >= Duration::from_secs(1) { 1_000_000_000 } else { 1_000_000 };
    Duration::from_nanos((duration.as_nanos().div_ceil(unit) * unit) as u64).into()
}

pub(crate) fn rejected(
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

/// A side that has records, none of which could be used because of rejections. `passed` says how many of each side's
/// records passed `--where`. If none did, it is the filter that has left nothing, which is no error.
pub(crate) fn unusable_side(tally: &Tally, passed: Sides<u64>) -> Option<Side> {
    Side::BOTH.into_iter().find(|&side| {
        let ledger = &tally.ledger[side];
        let filtered = if passed[side] > 0 { ledger.filtered } else { 0 };
        ledger.rejected > 0 && ledger.read == ledger.rejected + filtered
    })
}

/// The trouble with a side that has records, none of which could be used.
pub(crate) fn all_rejected(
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

pub(crate) fn nothing_to_join(tally: &Tally, side: Side) -> Option<String> {
    let ledger = &tally.ledger[side];
    (ledger.filtered == ledger.read).then(|| match ledger.read {
        0 => format!("The {side} side has no records."),
        _ => format!("No {side} record passed --{side}-where. Its value must match exactly, in case too."),
    })
}

pub(crate) fn ambiguous(plan: &JoinPlan, tally: &Tally) -> Option<String> {
    let choice = if plan.rules.cardinality == Cardinality::OneToOne { "oldest" } else { "newest" };
    (tally.ambiguous > 0).then(|| {
        format!(
            "The key is ambiguous: {} had several candidates and took the {choice}. The key may be broader than \
             the thing being matched; add a field to --key, or narrow --within.",
            count(tally.ambiguous, "record")
        )
    })
}

/// Whether the sides' times are so far apart that nothing could pair.
fn apart(plan: &JoinPlan, feed: &Feed<'_>) -> Option<String> {
    let mut ranges = Sides::from_fn(|_| (Timestamp::END, Timestamp::START));
    for (partition, stamper) in plan.partitions.iter().zip(&feed.stampers) {
        let range = &mut ranges[partition.side];
        *range = (range.0.min(stamper.range.0), range.1.max(stamper.range.1));
    }
    let ((left_first, left_last), (right_first, right_last), window) =
        (ranges[Side::Left], ranges[Side::Right], plan.rules.window);
    let are_apart = right_first > left_last + window.upper() || right_last < left_first + window.lower();
    (are_apart && ranges.iter().all(|(first, last)| first <= last)).then(|| {
        let [a, b, c, d] = [left_first, left_last, right_first, right_last].map(display_time);
        format!(
            "The sides' time ranges do not overlap, even allowing for the window: the left runs from {a} to {b}, and \
             the right from {c} to {d}. Check that the files cover one period, that the left happens first, and \
             --timezone and --time-format."
        )
    })
}

pub(crate) fn time_spellings(plan: &JoinPlan, formats: &[Option<PartitionFormat>]) -> Vec<String> {
    let firsts = || {
        let known = plan.partitions.iter().zip(formats);
        known.filter_map(|(partition, formats)| Some((partition, formats.as_ref()?.first_time?)))
    };
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        let of_side = || firsts().filter(|(partition, _)| partition.side == side);
        if of_side().any(|(_, first)| first == Evidence::Serial) {
            warnings.push(format!(
                "The {side} times look like a spreadsheet's serial numbers, and were read as seconds since 1970. \
                 If they are days since 1900, pass --{side}-time-format excel."
            ));
        }
        let lacks_offset = of_side().any(|(partition, first)| {
            partition.input.request.time_style.zone.is_none()
                && matches!(first, Evidence::Calendar { has_offset: false, .. } | Evidence::CompactDate)
        });
        let other_has_offset = firsts().any(|(partition, first)| {
            partition.side != side && matches!(first, Evidence::Calendar { has_offset: true, .. })
        });
        if lacks_offset && other_has_offset {
            warnings.push(format!(
                "Only the {} times have an offset; the {side} times were read as UTC. If they are local times, pass \
                 --{side}-timezone with their zone.",
                side.other() ));
        }
        let formats = plan
            .partitions
            .of_side(side)
            .map(|number| (plan.partitions[number].name.as_str(), formats[number].as_ref()));
        warnings.extend(opposite_date_orders(side, formats));
    }
    warnings
}

/// Warns if one of a side's partitions has proved that the day comes first in its dates, and another that the month
/// does. `formats` has each partition's name and format.
pub(crate) fn opposite_date_orders<'a>(
    side: Side,
    formats: impl Iterator<Item = (&'a str, Option<&'a PartitionFormat>)> + Clone,
) -> Option<String> {
    let first_with = |order: DateOrder| {
        let has_order = |format: &PartitionFormat| format.layout.times.date_order == Some(order);
        formats.clone().find(|(_, format)| format.is_some_and(has_order)).map(|(name, _)| name)
    };
    Some(format!(
        "The {side} side writes its dates in two ways: {} has the day first, and {} has the month first. Each was \
         read in its own order. If they should agree, one of them has a wrong date; pass --{side}-date-order to have \
         it rejected.",
        first_with(DateOrder::DayFirst)?,
        first_with(DateOrder::MonthFirst)?
    ))
}

pub(crate) fn out_of_memory(plan: &JoinPlan, machines: &[&dyn Player]) -> Error {
    let [(records, record_bytes), (ids, id_bytes)] = [0, 1].map(|nth| {
        let holdings = machines.iter().map(|machine| machine.holdings()[nth]);
        holdings.fold((0, 0), |total, each| (total.0 + each.count, total.1 + each.bytes))
    });
    let mut held = format!(
        "{} that can still pair ({})",
        count(records as u64, "open record"),
        ByteSize::of(record_bytes)
    );
    if ids > 0 {
        held += &format!(" and {} ({})", count(ids as u64, "remembered id"), ByteSize::of(id_bytes));
    }
    let keys = heaviest_keys(machines.iter().flat_map(|machine| machine.keys()), String::clone);
    let shorter =
        match (id_bytes > record_bytes && plan.rules.id_for > Span::ZERO, plan.rules.grace > Span::ZERO) {
            (true, _) => "--id-for",
            (false, true) => "--within or --grace",
            (false, false) => "--within",
        };
    let limit = ByteSize::of(plan.budget.memory);
    let message = format!(
        "{held} have outgrown --memory, which is {limit}.{keys}\n  Raise --memory, or shorten {shorter}."
    );
    Error::new(ErrorKind::Memory, message)
}
