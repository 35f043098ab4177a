//! One problem row as a report shows it. All its texts are cut short when it is made.

use abreast_core::{Side, Sides};
use abreast_format::compare::FieldDifference;
use abreast_format::json::member_texts;

use super::located::Located;
use crate::base::words::{at_difference, shortened};

/// How many rows of each kind a report shows.
pub(crate) const CARDS_PER_KIND: usize = 10;

/// How many fields of a record are shown, apart from as many again that differ.
const MAX_FIELDS: usize = 16;
const MAX_CHARACTERS: usize = 160;

#[derive(Clone, Debug)]
pub(crate) struct CardField {
    pub name: String,
    pub values: Sides<Option<String>>,
    pub differs: bool,
    pub difference: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub key: String,
    pub remark: String,
    pub places: Sides<Option<(String, u64)>>,
    pub fields: Vec<CardField>,
    pub has_more: bool,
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
        let of_difference = |field: &FieldDifference| CardField {
            name: cut(&field.name),
            values: differing_values(field),
            differs: true,
            difference: field.difference.as_deref().map(cut),
        };
        let mut fields: Vec<CardField> = differing.iter().take(MAX_FIELDS).map(of_difference).collect();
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
                        fields.push(CardField {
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
        let field = CardField {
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
}
