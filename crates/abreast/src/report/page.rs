//! The frame of a report, and the parts that all reports have.

use abreast_core::{Side, Sides};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::base::settings::Settings;
use crate::base::top_counter::Ranking;
use crate::base::words::{escaped, grouped, shortened};

pub(super) const RESUMED: &str = "The run was resumed from a checkpoint. The totals cover all of it; charts over time and samples, only what came since.";

const STYLE: &str = include_str!("style.css");

/// How many characters of a name or a message are shown, and how many settings.
const MAX_CHARACTERS: usize = 2_000;
const MAX_SETTINGS: usize = 100;

/// A text that may come from the data. It can neither hide nor reorder what is around it.
pub(super) fn data(text: &str) -> Markup {
    html! { bdi { (escaped(&shortened(text, MAX_CHARACTERS))) } }
}

pub(super) fn note(text: &str) -> Markup {
    html! { p.muted { (data(text)) } }
}

pub(super) fn panel(title: &str, content: Markup) -> Markup {
    html! { section.panel { h2 { (title) } (content) } }
}

pub(super) fn wide_panel(title: &str, content: Markup) -> Markup {
    html! { section.panel.wide { h2 { (title) } (content) } }
}

/// Where each side's records stand, and their sum.
pub(super) fn ledger(places: impl Iterator<Item = (String, [u64; 2])>, read: [u64; 2]) -> Markup {
    html! {
        table.numbers #ledger {
            tr { th {} th { "left" } th { "right" } }
            @for (name, counts) in places { tr { th { (name) } @for count in counts { td { (grouped(count)) } } } }
            tr.total { th { "read" } @for count in read { td { (grouped(count)) } } }
        }
    }
}

/// Nothing if it is empty.
pub(super) fn ranking(title: &str, Ranking { top, is_exact }: &Ranking) -> Markup {
    let Some(&(_, highest)) = top.first() else { return html! {} };
    let rows = html! {
        table.ranking {
            @for (name, count) in top {
                tr {
                    th { @if name.is_empty() { em { "empty" } } @else { (data(&shortened(name, 60))) } }
                    td.gauge { i style=(format!("width:{:.1}%", 100.0 * *count as f64 / highest as f64)) {} }
                    td { (grouped(*count)) }
                }
            }
        }
        @if !is_exact { (note("There were too many to count them all, so these are estimates.")) }
    };
    panel(title, rows)
}

/// Whether the headline is good news.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Bad,
    Neutral,
}

pub(super) struct Page<'a> {
    pub command: &'a str,
    pub headline: String,
    pub tone: Tone,
    /// A figure, its name, and the kind whose colour it has.
    pub tiles: Vec<(String, &'a str, Option<&'a str>)>,
    pub warnings: &'a [String],
    pub notes: &'a [String],
    pub locations: Sides<String>,
    pub settings: Settings,
    pub panels: Markup,
    pub samples: Markup,
}

impl Page<'_> {
    pub fn to_html(&self) -> Markup {
        let tone = match self.tone {
            Tone::Good => "good",
            Tone::Bad => "bad",
            Tone::Neutral => "neutral",
        };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "abreast " (self.command) ": " (self.headline) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header.(tone) {
                        p.command { "abreast " (self.command) }
                        h1 { (self.headline) }
                        p.muted { (data(&self.locations[Side::Left])) " against " (data(&self.locations[Side::Right])) }
                    }
                    .tiles {
                        @for (figure, name, kind) in &self.tiles {
                            .tile { strong { (figure) } span { @if let Some(kind) = kind { i.swatch.(kind) {} } (name) } }
                        }
                    }
                    @for warning in self.warnings { p.warning { (data(warning)) } }
                    main { (self.panels) (panel("Settings", self.settings())) }
                    (self.samples)
                    footer.muted { "Written by abreast " (env!("CARGO_PKG_VERSION")) ". Times are UTC." }
                }
            }
        }
    }

    fn settings(&self) -> Markup {
        html! {
            table.settings {
                @for side in Side::BOTH { tr { th { (side.name()) } td { (data(&self.locations[side])) } } }
                @for (name, value) in self.settings.flags().iter().take(MAX_SETTINGS) {
                    tr { th { (name) } td { (data(value.as_deref().unwrap_or("yes"))) } }
                }
            }
            @for text in self.notes { (note(text)) }
        }
    }
}
