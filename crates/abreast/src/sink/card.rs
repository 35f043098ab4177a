//! A card shows one problem row in a report, as a small table of its records' fields.
//!
//! All of a card's texts are shortened when it is made, so it stays small however large its records are.

use abreast_core::{Side, Sides};
use abreast_format::compare::FieldDifference;
use abreast_format::json::member_texts;

use super::located::Located;
use crate::base::words::{shortened, shortened_at_difference};

/// How many rows of each kind a report shows.
pub(crate) const CARDS_PER_KIND: usize = 10;

/// A card shows up to this many fields that differ, and up to this many other fields of each record.
const MAX_FIELDS: usize = 16;

/// Each text on a card is shortened to this length.
const MAX_CHARACTERS: usize = 160;

#[derive(Clone, Debug)]
pub(crate) struct CardField {
    pub name: String,
    /// The value on each side that has the field.
    pub values: Sides<Option<String>>,
    /// Whether the field was compared and found to differ.
    pub differs: bool,
    /// By how much the values differ, if that can be measured.
    pub difference: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub key: String,
    /// A few words on the row, such as the reason why it was rejected.
    pub remark: String,
    /// The source and the line of each side's record, if the row has one on that side.
    pub places: Sides<Option<(String, u64)>>,
    pub fields: Vec<CardField>,
    /// Whether the records have more fields than the card shows.
    pub has_more_fields: bool,
}

impl CardField {
    /// Makes a field that is not marked as differing, and has no values yet.
    fn new(name: String) -> Self {
        CardField { name, values: Sides::default(), differs: false, difference: None }
    }

    fn from_difference(field: &FieldDifference) -> Self {
        CardField {
            name: shorten(&field.name),
            values: differing_values(field),
            differs: true,
            difference: field.describe_difference().as_deref().map(shorten),
        }
    }
}

impl Card {
    /// Makes the card of a row with one or two records. The fields that differ come first.
    pub fn new(
        key: &str,
        remark: String,
        records: &Sides<Option<Located>>,
        differences: &[FieldDifference],
    ) -> Card {
        let shown_differences = &differences[..differences.len().min(MAX_FIELDS)];
        let mut card = Card {
            key: shorten(key),
            remark,
            places: Sides::default(),
            fields: shown_differences.iter().map(CardField::from_difference).collect(),
            has_more_fields: differences.len() > MAX_FIELDS,
        };
        for side in Side::BOTH {
            if let Some(located) = &records[side] {
                card.places[side] = Some((shorten(&located.source), located.line));
                card.add_other_fields(side, &located.record, shown_differences);
            }
        }
        card
    }

    /// Adds the fields of one side's record that are not shown as differences already.
    fn add_other_fields(&mut self, side: Side, record: &str, shown_differences: &[FieldDifference]) {
        let is_shown_already =
            |name: &str| shown_differences.iter().any(|field| name_on_side(field, side) == name);
        let mut others = member_texts(record).filter(|(name, _)| !is_shown_already(name));
        for (name, text) in others.by_ref().take(MAX_FIELDS) {
            self.find_or_add_field(shorten(&name)).values[side] = Some(shorten(&text));
        }
        self.has_more_fields |= others.next().is_some();
    }

    fn find_or_add_field(&mut self, name: String) -> &mut CardField {
        match self.fields.iter().position(|field| !field.differs && field.name == name) {
            Some(index) => &mut self.fields[index],
            None => self.fields.push_mut(CardField::new(name)),
        }
    }

    /// Makes the card of a rejected record, which shows its raw text instead of fields.
    pub fn rejected(side: Side, source: &str, line: u64, reason: &str, text: &[u8]) -> Card {
        // A rejected record may be huge, so only a start that is sure to fill the card is decoded.
        let start = &text[..text.len().min(8 * MAX_CHARACTERS)];
        let mut field = CardField::new("text".to_owned());
        field.values[side] = Some(shorten(&String::from_utf8_lossy(start)));
        let mut places = Sides::default();
        places[side] = Some((shorten(source), line));
        Card {
            key: String::new(),
            remark: shorten(reason),
            places,
            fields: vec![field],
            has_more_fields: false,
        }
    }
}

fn shorten(text: &str) -> String {
    shortened(text, MAX_CHARACTERS)
}

/// Returns the name that a compared field has on one side. If the two names differ, the field is called `LEFT=RIGHT`.
fn name_on_side(field: &FieldDifference, side: Side) -> &str {
    match field.name.split_once('=') {
        Some((left, right)) => Sides::new(left, right)[side],
        None => &field.name,
    }
}

/// Returns two differing values without their quotes, as the other fields are shown. If they would then look the same,
/// as `"1"` and `1` do, they are shown as JSON.
fn differing_values(field: &FieldDifference) -> Sides<Option<String>> {
    let json = [field.left.as_deref(), field.right.as_deref()];
    let left_text = field.left.as_deref().map(unquoted);
    let right_text = field.right.as_deref().map(unquoted);
    let texts = [left_text.as_deref().map(str::trim), right_text.as_deref().map(str::trim)];
    let shown = if texts[0] == texts[1] { json } else { texts };
    let [left, right] = shortened_at_difference(shown, MAX_CHARACTERS);
    Sides::new(left, right)
}

/// Returns the text of a JSON value. A string is unescaped, and loses its quotes.
fn unquoted(json: &str) -> String {
    member_texts(&format!("[{json}]")).map(|(_, text)| text).collect()
}
