//! The report of a join.

use abreast_core::join::{Kind, Tally};
use abreast_core::{Side, Span, Timestamp};
use abreast_format::time::display_time;
use maud::{Markup, html};

use super::cards::sample;
use super::charts::{Axis, COLUMNS, histogram};
use super::page::{Page, RESUMED, Tone, ledger, note, panel, ranking};
use crate::base::distribution::Distribution;
use crate::base::timeline::Chart;
use crate::base::words::{count, grouped, percent, roughly};
use crate::join::findings::observer::JoinDetails;
use crate::join::{JoinJob, Summary};

pub(crate) fn of_join(job: &JoinJob, summary: &Summary, details: JoinDetails) -> Markup {
    let (tally, delays) = (&summary.tally, Distribution::of_delays(&summary.tally.delays));
    let is_shown = |kind: &&Kind| {
        tally.rows[**kind] > 0 || matches!(kind, Kind::Matched | Kind::Pending | Kind::Orphaned)
    };
    let tiles = Kind::ALL
        .iter()
        .filter(is_shown)
        .map(|&kind| (grouped(tally.rows[kind]), kind.name(), Some(kind.name())));
    let [left, right] = Side::BOTH.map(|side| tally.ledger[side]);
    let places =
        left.places().zip(right.places()).map(|((name, left), (_, right))| (name.to_owned(), [left, right]));
    let places =
        places.enumerate().filter(|(nth, (_, counts))| *nth < 2 || *counts != [0, 0]).map(|(_, place)| place);
    let panels = html! {
        (panel("Ledger", html! {
            (ledger(places, [left.read, right.read]))
            (note("Where each record stands after corrections."))
            @if details.is_resumed { (note(RESUMED)) }
            @if tally.cut_short.iter().any(|&rows| rows > 0) {
                (note(&format!(
                    "The end of input cut short {} pending and {} orphaned.",
                    grouped(tally.cut_short[Side::Left]),
                    grouped(tally.cut_short[Side::Right])
                )))
            }
        }))
        (panel("Delay", html! {
            (histogram("Pairs by delay", &delays, Some(job.rules.window)))
            @if let Some(quantiles) = delays.in_words() { (note(&quantiles)) }
        }))
        @if let Some(chart) = details.timeline.chart(COLUMNS) { (over_time(&chart)) }
        (ranking("Keys with the most rows that are not matched", &details.keys))
    };
    let cards_of = |kind: Kind| {
        Vec::from_iter(details.cards.iter().filter(|(each, _)| *each == kind).map(|(_, card)| card.clone()))
    };
    let samples =
        html! { @for &kind in Kind::ALL { (sample(kind.name(), tally.rows[kind], &cards_of(kind))) } };
    let (headline, tone) = headline(tally);
    let Summary { warnings, notes, .. } = summary;
    Page {
        command: "join",
        headline,
        tone,
        tiles: tiles.collect(),
        warnings,
        notes,
        locations: job.locations(),
        settings: job.matching_settings(),
        panels,
        samples,
    }
    .to_html()
}

fn headline(tally: &Tally) -> (String, Tone) {
    let total = |of: fn(&abreast_core::join::Ledger) -> u64| tally.ledger.iter().map(of).sum::<u64>();
    let (taking_part, mismatched) =
        (total(|side| side.read - side.filtered), tally.standing(Kind::Mismatched));
    let (alone, open) = (total(|side| side.unmatched + side.late + side.rejected), total(|side| side.open));
    let disagree =
        format!("{} {}", count(mismatched, "pair"), if mismatched == 1 { "disagrees" } else { "disagree" });
    let share = percent(alone as f64 / taking_part as f64);
    let unpaired =
        format!("{} of {} ({share}) found no counterpart", grouped(alone), count(taking_part, "record"));
    match (taking_part, alone, mismatched) {
        (0, ..) => ("There was nothing to join".to_owned(), Tone::Neutral),
        (_, 0, 0) if open > 0 => {
            (format!("No record has gone unmatched so far; still open: {}", grouped(open)), Tone::Neutral)
        }
        (_, 0, _) if open > 0 => (disagree, Tone::Bad),
        (_, 0, 0) => ("Every record found its counterpart".to_owned(), Tone::Good),
        (_, 0, _) => (format!("Every record found its counterpart, but {disagree}"), Tone::Bad),
        (_, _, 0) => (unpaired, Tone::Bad),
        _ => (format!("{unpaired}, and {disagree}"), Tone::Bad),
    }
}

fn over_time(chart: &Chart) -> Markup {
    const SECOND: i64 = 1_000_000_000;
    // The part of 2026-03-01T09:00:00.000 that tells the labels apart.
    let shown = match chart.column_width.saturating_mul(chart.columns.len() as i64) / SECOND {
        ..10 => 14..23,
        10..3_600 => 11..19,
        3_600..=86_400 => 11..16,
        86_401..864_000 => 5..16,
        _ => 0..10,
    };
    let label = |nanos: i64| {
        let time = display_time(Timestamp::from_nanos(nanos)).replace('T', " ").replace('Z', "");
        format!("{time}{}000", if time.contains('.') { "" } else { "." })[shown.clone()].to_owned()
    };
    let (axis, series) = (
        Axis { chart, label: &label },
        Vec::from_iter(Kind::ALL.iter().map(|&kind| (kind as usize, kind.name()))),
    );
    let start = display_time(Timestamp::from_secs(chart.start.div_euclid(SECOND)));
    html! {
        (panel("Outcomes over event time", html! {
            (axis.stacked("Rows of each kind over event time", &series))
            (note(&format!(
                "From {start}, in columns of {}. A row counts when it fell due.",
                roughly(Span::from_nanos(chart.column_width))
            )))
            @if chart.left_off > 0 { (note(&format!("Left off, as far out in time: {}.", count(chart.left_off, "row")))) }
        }))
        (panel("Open records", html! {
            (axis.area("Open records over event time"))
            (note("Admitted records that could still pair, or were still to be reported."))
        }))
    }
}
