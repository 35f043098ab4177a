//! One difference that a job has found, with its records and where they come from.

use abreast_core::diff::{Difference, Reason};
use abreast_core::{Side, Sides};
use abreast_format::compare::{FieldDifference, field_to_json};
use abreast_format::diff::HeldDiffRecord;
use abreast_format::json::Object;
use serde::{Deserialize, Serialize};

use crate::diff::plan::DiffPlan;
use crate::diff::shards::shard::{Finding, OVERDUE_STEP};
use crate::sink::Located;

/// One or two records that show that the feeds of a [`DiffJob`](crate::DiffJob) differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// How the feeds differ.
    pub reason: Reason,
    /// The key on which the feeds differ, with commas between its fields.
    pub key: String,
    /// The record of each side that the difference is about.
    pub records: Sides<Option<Located>>,
    /// For a mismatch or a change, the fields that differ.
    pub fields: Vec<FieldDifference>,
    /// Whether the difference was reported because a record had waited for longer than
    /// [`max_lag`](crate::DiffJob::max_lag).
    pub is_overdue: bool,
    /// Which of the records delete their key. It is set only in the check of a live replica.
    #[serde(default)]
    pub is_deletion: Sides<bool>,
    /// Whether the other feed lacks the record, and also the one before it, which the previous difference is about.
    #[serde(default)]
    pub continues_run: bool,
}

/// Whether the JSON of a differing field says by how much two numbers differ. That of two times always does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Amounts {
    Shown,
    Omitted,
}

impl Evidence {
    pub(crate) fn new(plan: &DiffPlan, finding: &Finding) -> Self {
        let Difference { reason, key, records } = &finding.difference;
        let comparer = &plan.comparer;
        let locate = |record: &HeldDiffRecord| Located {
            source: plan.partitions[record.partition as usize].name.clone(),
            line: record.line,
            record: comparer.to_json(record),
        };
        let is_deletion = Sides::from_fn(|side| {
            let record = records[side].as_ref().filter(|_| plan.checks_replica);
            record.is_some_and(|record| comparer.fields.is_marked(side, comparer.record(record)))
        });
        let fields = match (&records[Side::Left], &records[Side::Right]) {
            (Some(left), Some(right)) if is_deletion == Sides::default() => {
                let pair = Sides::new(comparer.record(left), comparer.record(right));
                comparer.fields.combined_comparison().differences(pair)
            }
            _ => Vec::new(),
        };
        Evidence {
            reason: *reason,
            key: key.display(),
            records: Sides::from_fn(|side| records[side].as_ref().map(locate)),
            fields,
            is_overdue: finding.step == OVERDUE_STEP,
            is_deletion,
            continues_run: false,
        }
    }

    /// The difference as one line of JSON, as `abreast diff --all --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.string("kind", self.reason.name());
        self.add_details_to(&mut json, Amounts::Shown);
        json.finish() + "\n"
    }

    /// Adds everything but the reason to a JSON object.
    pub(super) fn add_details_to(&self, json: &mut Object, amounts: Amounts) {
        json.string("key", &self.key);
        for side in Side::BOTH {
            let Some(located) = &self.records[side] else { continue };
            let mut record = Object::new();
            record.position(&located.source, located.line);
            record.raw("record", &located.record);
            if self.is_deletion[side] {
                record.raw("deleted", true);
            }
            json.object(side.name(), record);
        }
        json.objects(
            "fields",
            self.fields.iter().map(|field| field_to_json(field, amounts == Amounts::Shown || field.is_time)),
        );
        if self.is_overdue {
            json.raw("overdue", true);
        }
    }
}
