//! What a diff of files found.

use abreast_core::diff::Difference;
use abreast_core::{Side, Sides};
use abreast_format::diff::{FieldDifference, Held, Key, Record};
use abreast_format::json::Object;

use super::plan::Plan;
use crate::Reason;

/// What a diff of files found. Its texts may quote the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// What shows that the feeds differ. `None` means that both were read to the end, and are equivalent.
    pub proof: Option<Evidence>,
    /// How many records of each side were read, up to the proof.
    pub read: Sides<u64>,
    /// The most records that waited for their counterparts at once.
    pub peak_lag: u64,
    /// What suggests that the job is not set up as intended.
    pub warnings: Vec<String>,
    /// What was unusual about how the inputs are written.
    pub notes: Vec<String>,
}

/// What shows that two feeds of files differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence {
    /// How they differ.
    pub reason: Reason,
    /// The key on which they do, with commas between its fields.
    pub key: String,
    /// The two records that should have been equal, or the one that cannot be matched.
    pub records: Sides<Option<Located>>,
    /// For a mismatch, the fields that differ.
    pub fields: Vec<FieldDifference>,
}

/// A record, and where it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Located {
    /// The file that it is in.
    pub source: String,
    /// The physical line on which it starts.
    pub line: u64,
    /// The record as JSON: as it came, or for CSV an object of strings.
    pub record: String,
}

impl Evidence {
    pub(super) fn new(plan: &Plan, Difference { key, records }: &Difference<Key, Held>) -> Self {
        let layout =
            |held: &Held| plan.layouts[held.partition as usize].get().expect("its records were taken");
        let locate = |held: &Held| Located {
            source: plan.partitions[held.partition as usize].name.clone(),
            line: held.line,
            record: held.to_json(layout(held)),
        };
        let pair = Sides::try_from_fn(|side| {
            records[side].as_ref().map(|held| Record { layout: layout(held), text: held.text() }).ok_or(())
        });
        Evidence {
            reason: Reason::of(records),
            key: key.display(),
            records: Sides::from_fn(|side| records[side].as_ref().map(locate)),
            fields: pair.map(|pair| plan.fields.comparison().differences(pair)).unwrap_or_default(),
        }
    }
}

impl Verdict {
    /// Whether the feeds carry the same values in the same order for every key.
    pub fn is_equivalent(&self) -> bool {
        self.proof.is_none()
    }

    /// The verdict as one line of JSON, as `abreast diff --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.raw("equivalent", self.is_equivalent());
        if let Some(Evidence { reason, key, records, fields }) = &self.proof {
            json.string("reason", reason.name());
            json.string("key", key);
            for (side, located) in
                Side::BOTH.into_iter().filter_map(|side| Some((side, records[side].as_ref()?)))
            {
                let mut place = Object::new();
                place.string("source", &located.source);
                place.raw("line", located.line);
                place.raw("record", &located.record);
                json.object(side.name(), place);
            }
            json.objects("fields", fields.iter().map(field_to_json));
        }
        json.object("read", Object::of_counts(Side::BOTH.map(|side| (side.name(), self.read[side]))));
        json.raw("peak_lag", self.peak_lag);
        for (name, texts) in [("warnings", &self.warnings), ("notes", &self.notes)] {
            if !texts.is_empty() {
                json.strings(name, texts);
            }
        }
        json.finish() + "\n"
    }
}

fn field_to_json(field: &FieldDifference) -> Object {
    let mut json = Object::new();
    json.string("field", &field.name);
    for (side, value) in [("left", &field.left), ("right", &field.right)] {
        value.iter().for_each(|value| json.raw(side, value));
    }
    json
}
