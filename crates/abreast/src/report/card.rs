//! One problem row as a report shows it. All its texts are cut short when it is made.

use abreast_core::{Side, Sides};
use abreast_format::compare::FieldDifference;
use abreast_format::json::member_texts;
use abreast_format::message::line_word;
use maud::{Markup, html};

use super::page::{data, note};
use crate::Located;
use crate::words::{at_difference, grouped, shortened};

/// How many rows of each kind a report shows.
pub(crate) const SAMPLED: usize = 10;

/// How many fields of a record are shown, apart from as many again that differ.
const MAX_FIELDS: usize = 16;
const MAX_CHARACTERS: usize = 160;

#[derive(Clone, Debug)]
struct Field {
    name: String,
    values: Sides<Option<String>>,
    differs: bool,
    difference: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Card {
    key: String,
    remark: String,
    places: Sides<Option<(String, u64)>>,
    fields: Vec<Field>,
    has_more: bool,
}

fn cut(text: &str) -> String {
    shortened(text, MAX_CHARACTERS)
}

fn place(source: &str, line: u64) -> Option<(String, u64)> {
    Some((cut(source), line))
}

/// Two differing values as the record's other fields are shown, unless only their quotes tell them apart.
fn differing_values(field: &FieldDifference) -> Sides<Option<String>> {
    let json = [&field.left, &field.right].map(Option::as_deref);
    let texts = json
        .map(|json| Some(member_texts(&format!("[{}]", json?)).map(|(_, text)| text).collect::<String>()));
    let [one, other] = texts.each_ref().map(|text| text.as_deref().map(str::trim));
    let [left, right] = at_difference(if one == other { json } else { [one, other] }, MAX_CHARACTERS);
    Sides::new(left, right)
}

impl Card {
    pub fn new(
        key: &str,
        remark: String,
        records: &Sides<Option<Located>>,
        differing: &[FieldDifference],
    ) -> Card {
        let of_difference = |field: &FieldDifference| Field {
            name: cut(&field.name),
            values: differing_values(field),
            differs: true,
            difference: field.difference.as_deref().map(cut),
        };
        let mut fields: Vec<Field> = differing.iter().take(MAX_FIELDS).map(of_difference).collect();
        let mut has_more = differing.len() > MAX_FIELDS;
        for (side, located) in Side::BOTH.into_iter().filter_map(|side| Some((side, records[side].as_ref()?)))
        {
            let is_shown_already = |name: &str| {
                let own_name = |field| {
                    str::split_once(field, '=').map_or(field, |(left, right)| side.order(left, right).0)
                };
                differing.iter().take(MAX_FIELDS).any(|field| own_name(&field.name) == name)
            };
            let mut others = member_texts(&located.record).filter(|(name, _)| !is_shown_already(name));
            for (name, text) in others.by_ref().take(MAX_FIELDS) {
                let name = cut(&name);
                let nth = fields
                    .iter()
                    .position(|field| !field.differs && field.name == name)
                    .unwrap_or_else(|| {
                        fields.push(Field {
                            name,
                            values: Sides::default(),
                            differs: false,
                            difference: None,
                        });
                        fields.len() - 1
                    });
                fields[nth].values[side] = Some(cut(&text));
            }
            has_more |= others.next().is_some();
        }
        let places = Sides::from_fn(|side| {
            records[side].as_ref().and_then(|located| place(&located.source, located.line))
        });
        Card { key: cut(key), remark, places, fields, has_more }
    }

    pub fn rejected(side: Side, source: &str, line: u64, reason: &str, text: &[u8]) -> Card {
        let text = cut(&String::from_utf8_lossy(&text[..text.len().min(8 * MAX_CHARACTERS)]));
        let field = Field {
            name: "text".to_owned(),
            values: Sides::from_fn(|each| (each == side).then(|| text.clone())),
            differs: false,
            difference: None,
        };
        Card {
            key: String::new(),
            remark: cut(reason),
            places: Sides::from_fn(|each| place(source, line).filter(|_| each == side)),
            fields: vec![field],
            has_more: false,
        }
    }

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
