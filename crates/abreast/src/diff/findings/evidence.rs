//! One difference between feeds of files, as people and programs get it.

use abreast_core::diff::{Difference, Reason};
use abreast_core::{Side, Sides};
use abreast_format::compare::{FieldDifference, field_to_json};
use abreast_format::diff::Held;
use abreast_format::json::Object;
use serde::{Deserialize, Serialize};

use crate::diff::plan::DiffPlan;
use crate::diff::shards::shard::{Finding, OVERDUE_STEP};
use crate::sink::{Card, Located};

/// What shows that two feeds of files differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// How they differ.
    pub reason: Reason,
    /// The key on which they do, with commas between its fields.
    pub key: String,
    /// The record of each side that it is about.
    pub records: Sides<Option<Located>>,
    /// For a mismatch or a change, the fields that differ.
    pub fields: Vec<FieldDifference>,
    /// Whether it was decided because a record had waited for longer than [`max_lag`](crate::DiffJob::max_lag).
    pub is_overdue: bool,
}

impl Evidence {
    pub(crate) fn new(
        plan: &DiffPlan,
        Finding { step, difference: Difference { reason, key, records } }: &Finding,
    ) -> Self {
        let locate = |held: &Held| Located {
            source: plan.partitions[held.partition as usize].name.clone(),
            line: held.line,
            record: plan.comparer.to_json(held),
        };
        let pair = Sides::try_from_fn(|side| {
            records[side].as_ref().map(|held| plan.comparer.record(held)).ok_or(())
        });
        Evidence {
            reason: *reason,
            is_overdue: *step == OVERDUE_STEP,
            key: key.display(),
            records: Sides::from_fn(|side| records[side].as_ref().map(locate)),
            fields: pair.map(|pair| plan.comparer.fields.comparison().differences(pair)).unwrap_or_default(),
        }
    }

    /// The difference as one line of JSON, as `abreast diff --all --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.string("kind", self.reason.name());
        self.add_to(&mut json, true);
        json.finish() + "\n"
    }

    pub(crate) fn add_to(&self, json: &mut Object, with_differences: bool) {
        json.string("key", &self.key);
        for (side, located) in
            Side::BOTH.into_iter().filter_map(|side| Some((side, self.records[side].as_ref()?)))
        {
            let mut place = Object::new();
            place.position(&located.source, located.line);
            place.raw("record", &located.record);
            json.object(side.name(), place);
        }
        json.objects("fields", self.fields.iter().map(|field| field_to_json(field, with_differences)));
        if self.is_overdue {
            json.raw("overdue", true);
        }
    }
}

impl Card {
    pub fn of_difference(Evidence { key, records, fields, .. }: &Evidence) -> Card {
        Card::new(key, String::new(), records, fields)
    }
}
