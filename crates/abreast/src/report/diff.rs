//! The report of a diff.

use abreast_core::diff::Reason;
use abreast_core::{Side, Sides};
use maud::{Markup, html};

use super::cards::sample;
use super::charts::{Axis, COLUMNS};
use super::page::{Page, RESUMED, Tone, ledger, note, panel, ranking};
use crate::base::words::{count, grouped};
use crate::diff::findings::text::in_what_sense;
use crate::diff::{DiffDetails, DiffJob, Differences, Verdict};
use crate::sink::Card;

pub(crate) fn of_diff(job: &DiffJob, verdict: &Verdict, details: DiffDetails) -> Markup {
    let by_kind = verdict.differences.as_ref().map_or(&[][..], |differences| &differences.by_kind);
    let (headline, tone) = match (&verdict.proof, by_kind.iter().map(|(_, count)| count).sum()) {
        (None, _) if verdict.lacks_overlap => {
            ("The feeds do not overlap, so nothing was compared".to_owned(), Tone::Neutral)
        }
        (None, _) if verdict.open.is_some() => {
            ("No difference listed so far, and no verdict".to_owned(), Tone::Neutral)
        }
        (None, _) => (format!("The feeds are equivalent{}", in_what_sense(job.rules.mode)), Tone::Good),
        (Some(_), 0) => ("The feeds differ".to_owned(), Tone::Bad),
        (Some(_), total) => (format!("The feeds have {}", count(total, "difference")), Tone::Bad),
    };
    let mut tiles =
        Vec::from_iter(matched(verdict).map(|pairs| (grouped(pairs), "pairs matched", Some("matched"))));
    tiles.extend(by_kind.iter().map(|&(kind, count)| (grouped(count), kind.name(), Some(kind.name()))));
    if by_kind.is_empty() {
        tiles.extend([
            (grouped(verdict.read[Side::Left]), "left records read", None),
            (grouped(verdict.read[Side::Right]), "right records read", None),
        ]);
    }
    tiles.push((grouped(verdict.peak_lag), "most waiting at once", None));

    let series = Vec::from_iter(Reason::KINDS.iter().map(|&kind| (kind as usize, kind.name())));
    let panels = html! {
        (panel("Ledger", html! {
            (ledger(places(verdict).into_iter(), Side::BOTH.map(|side| verdict.read[side])))
            @if matched(verdict).is_none() { (note("It stopped at the first proof. --all goes on, and lists every difference.")) }
            @if details.is_resumed { (note(RESUMED)) }
        }))
        @if let Some(chart) = &details.timeline.chart(COLUMNS) {
            @let axis = Axis { chart, label: &|read| grouped(read.unsigned_abs()) };
            (panel("Lag", html! {
                (axis.area("Lag over the records read"))
                (note("Records that waited for their counterparts, by how many had been read from both feeds."))
            }))
            @if by_kind.iter().any(|&(_, count)| count > 0) {
                (panel("Differences along the feeds", html! {
                    (axis.stacked("Differences over the records read", &series))
                    (note("Each stands where its first record was read, on the same axis as the lag."))
                }))
            }
        }
        @if let Some(Differences { by_key, by_field, .. }) = &verdict.differences {
            @if !job.sides[Side::Left].key.is_empty() { (ranking("Keys with the most differences", by_key)) }
            (ranking("Fields that changed most often", by_field))
        }
    };
    let cards_of = |kind: Reason| {
        Vec::from_iter(details.cards.iter().filter(|(each, _)| *each == kind).map(|(_, card)| card.clone()))
    };
    let samples = html! {
        @for &(kind, total) in by_kind { (sample(kind.name(), total, &cards_of(kind))) }
        @if let Some(proof) = verdict.proof.as_ref().filter(|_| by_kind.is_empty()) {
            (sample(proof.reason.name(), 1, &[Card::of_difference(proof)]))
        }
    };
    let Verdict { warnings, notes, .. } = verdict;
    Page {
        command: "diff",
        headline,
        tone,
        tiles,
        warnings,
        notes,
        locations: job.locations(),
        settings: job.all_settings(),
        panels,
        samples,
    }
    .to_html()
}

/// How many pairs were matched, unless the diff stopped at a proof.
fn matched(verdict: &Verdict) -> Option<u64> {
    let answered = verdict.read[Side::Left] - verdict.open.map_or(0, |open| open[Side::Left]);
    verdict.matched.or(verdict.proof.is_none().then_some(answered))
}

fn places(verdict: &Verdict) -> Vec<(String, [u64; 2])> {
    let of_sides = |counts: Sides<u64>| Side::BOTH.map(|side| counts[side]);
    let mut places = Vec::from_iter(matched(verdict).map(|pairs| ("matched".to_owned(), [pairs; 2])));
    let kinds = verdict
        .differences
        .iter()
        .flat_map(|differences| &differences.by_kind)
        .filter(|&&(_, count)| count > 0);
    let on_its_sides = |kind: Reason, count: u64| {
        [Reason::OnlyRight, Reason::OnlyLeft].map(|lacking| if kind == lacking { 0 } else { count })
    };
    places.extend(kinds.map(|&(kind, count)| (kind.to_string(), on_its_sides(kind, count))));
    places.extend(verdict.set_aside().map(|(name, counts)| (name.to_owned(), of_sides(counts))));
    places.extend(verdict.open.map(|open| ("open".to_owned(), of_sides(open))));
    let proof = verdict.proof.as_ref().filter(|_| verdict.differences.is_none());
    places.extend(proof.map(|proof| ("in the proof".to_owned(), on_its_sides(proof.reason, 1))));
    let rest = Side::BOTH
        .map(|side| verdict.read[side] - places.iter().map(|(_, counts)| counts[side as usize]).sum::<u64>());
    match proof {
        Some(_) => places.insert(0, ("matched or waiting".to_owned(), rest)),
        None => places.extend((rest != [0, 0]).then(|| ("in earlier runs' differences".to_owned(), rest))),
    }
    places
}
