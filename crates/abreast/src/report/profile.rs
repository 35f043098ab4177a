//! The report of a profile.

use abreast_core::{Side, Span};

use abreast_core::join::{Cardinality, Rules, Window};
use maud::{Markup, html};

use super::charts::histogram;
use super::page::{Page, Tone, data, ledger, note, panel, ranking, wide_panel};
use crate::base::words::{grouped, roughly};
use crate::profile::{Profile, ProfileJob, TradeOff};

const MAX_WORDS: usize = 1_000;

/// `join` has what the profile read.
pub(crate) fn of_profile(job: &ProfileJob, profile: &Profile) -> Markup {
    let window = profile.recommended.as_ref().map(|recommended| recommended.rules.window);
    let (headline, tone) = match window {
        Some(window) => {
            (format!("A window of {window} catches {} of the pairs", profile.target), Tone::Neutral)
        }
        None => ("No records pair within the horizon".to_owned(), Tone::Bad),
    };
    let mut tiles = vec![(grouped(profile.delay.count()), "pairs", None)];
    let quantiles = [("median delay", 0.5), ("99th percentile", 0.99), ("longest delay", 1.0)];
    tiles.extend(
        quantiles.into_iter().filter_map(|(name, share)| {
            Some((roughly(profile.delay.quantile(share)?).to_string(), name, None))
        }),
    );
    tiles.extend(window.map(|_| (profile.cardinality.to_string(), "cardinality seen", None)));

    let panels = html! {
        @if let Some(recommended) = &profile.recommended {
            (wide_panel("Recommended join", html! { code { @for (nth, word) in recommended.command.split(' ').take(MAX_WORDS).enumerate() { @if nth > 0 { " " } span { (data(word)) } } } }))
        }
        (panel("Ledger", html! {
            (ledger(profile.places(), Side::BOTH.map(|side| profile.sides[side].read)))
            (note(&profile.unjudged_in_words()))
        }))
        (panel("Delay", html! {
            (histogram("Pairs by delay", &profile.delay, window))
            @if let Some(quantiles) = profile.delay.in_words() { (note(&quantiles)) }
        }))
        @if window.is_some() { (wide_panel("What each window would give", windows(profile))) }
        @for side in Side::BOTH { (panel(&format!("Disorder, {side}"), disorder(profile, side))) }
        @if !profile.keys_in_words().is_empty() {
            (panel("Keys and ids", html! { @for sentence in profile.keys_in_words() { p { (data(&sentence)) } } }))
        }
        (ranking("Keys with the most records", &profile.heaviest_keys))
    };
    let join = job.join(Rules::new(
        Window::new(Span::ZERO, Span::ZERO).expect("zero to zero is a window"),
        Cardinality::ManyToMany,
    ));
    let mut settings = join.reading_settings();
    settings.duration("horizon", Some(profile.horizon), None);
    settings.text("target", Some(profile.target));
    let warnings = &Vec::from_iter(
        profile.near_misses.iter().map(|miss| &miss.description).chain(&profile.warnings).cloned(),
    );
    Page {
        command: "profile",
        headline,
        tone,
        tiles,
        warnings,
        notes: &profile.notes,
        locations: join.locations(),
        settings,
        panels,
        samples: html! {},
    }
    .to_html()
}

fn windows(profile: &Profile) -> Markup {
    let is_chosen = |row: &TradeOff| {
        profile.recommended.as_ref().is_some_and(|recommended| recommended.rules.window == row.within)
    };
    html! {
        table.numbers {
            tr { @for heading in TradeOff::HEADINGS { th { (heading) } } }
            @for row in &profile.windows {
                @let [within, others @ ..] = row.cells();
                tr.chosen[is_chosen(row)] { th { (within) } @for cell in others { td { (cell) } } }
            }
        }
    }
}

fn disorder(profile: &Profile, side: Side) -> Markup {
    let disorder = &profile.sides[side].disorder;
    html! {
        @match disorder.in_words().filter(|_| disorder.quantile(1.0) > Some(Span::ZERO)) {
            Some(quantiles) => {
                (histogram("Records by how far they are behind the high mark", disorder, None))
                (note(&quantiles))
            },
            None => p { "The records are in order of time." },
        }
        @if let Some(wild) = profile.wild_in_words(side) { (note(&wild)) }
    }
}
