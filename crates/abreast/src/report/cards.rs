//! The sampled rows of a report.

use abreast_core::Side;
use abreast_format::message::line_word;
use maud::{Markup, html};

use super::page::{data, note};
use crate::base::words::grouped;
use crate::sink::Card;

impl Card {
    fn to_html(&self) -> Markup {
        let sides = || Side::BOTH.into_iter().filter(|&side| self.places[side].is_some());
        html! {
            article.card {
                header {
                    @if !self.key.is_empty() { strong { (data(&self.key)) } }
                    span.muted { (data(&self.remark)) }
                }
                table {
                    tr {
                        th {}
                        @for (side, (source, line)) in sides().zip(self.places.iter().flatten()) {
                            th { (side.name()) ", " (line_word(source)) " " (grouped(*line)) small { (data(source)) } }
                        }
                    }
                    @for field in &self.fields {
                        tr.differs[field.differs] {
                            th {
                                (data(&field.name))
                                @if let Some(difference) = &field.difference { small { "off by " (difference) } }
                            }
                            @for side in sides() {
                                td {
                                    @match (&field.values[side], field.differs) {
                                        (Some(value), true) => mark { (data(value)) },
                                        (Some(value), false) => (data(value)),
                                        (None, true) => em { "absent" },
                                        (None, false) => {},
                                    }
                                }
                            }
                        }
                    }
                }
                @if self.has_more { (note("It has more fields.")) }
            }
        }
    }
}

/// The first cards of a kind, of which there are `total`.
pub(super) fn sample(kind: &str, total: u64, cards: &[Card]) -> Markup {
    html! {
        @if !cards.is_empty() {
            details open {
                summary {
                    i.swatch.(kind) {} (kind) " "
                    span.muted {
                        @if total > cards.len() as u64 { "the first " (cards.len()) " of " } (grouped(total))
                    }
                }
                .cards { @for card in cards { (card.to_html()) } }
            }
        }
    }
}
