//! What a join's rows say besides their records and times: rules, groups and marks.

use abreast_core::join::Row;
use abreast_core::{Side, Sides};

use crate::money::MoneyFields;
use crate::rule::GroupTotal;
use crate::text::{FIELD_SEPARATOR, key_fields};

/// Which further members and columns the rows of one join have. The default has none.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RowExtras {
    /// The name of each rule, if the rules are named.
    pub rule_names: Vec<String>,
    /// Whether records wait for revisions, so that either side's may be superseded.
    pub has_revisions: bool,
    /// Whether early alarms are raised, which any row that takes a record may then correct.
    pub has_alarms: bool,
    /// Whether the total of a group shows its currency.
    pub has_currency: bool,
    /// Whether unmatched rows say if a rule refused to choose for them.
    pub marks_ambiguous: bool,
    /// Whether unmatched and unbalanced rows say if the end of input cut their window short.
    pub marks_cut_short: bool,
    /// Whether duplicates say if they differ from the record that was kept.
    pub marks_conflicts: bool,
    /// The fields of the amounts, which a workbook has as numbers.
    pub money: Option<MoneyFields>,
}

impl RowExtras {
    #[inline(always)]
    pub(super) fn rule_name<T>(&self, row: &Row<T, T>) -> Option<&str> {
        self.rule_names.get(row.rule?).map(String::as_str)
    }
}

/// What was found in the fields of one row's records.
#[derive(Clone, Copy, Debug)]
pub struct RowDetails<'a> {
    /// For a pair that disagrees, the differing fields as a JSON array. For any other row it is not used.
    pub fields: &'a str,
    /// For a member or a total, its group.
    pub group: Option<&'a GroupTotal>,
}

impl<'a> RowDetails<'a> {
    /// The group whose total the row is.
    pub(super) fn total<T>(self, row: &Row<T, T>) -> Option<&'a GroupTotal> {
        self.group.filter(|_| row.left.is_none() && row.right.is_none())
    }

    /// The row's `fields` as JSON, or an empty text if it has none.
    pub(super) fn remark<T>(self, row: &Row<T, T>) -> &'a str {
        match self.total(row) {
            Some(total) => &total.fields_json,
            None if row.disagrees => self.fields,
            None => "",
        }
    }
}

/// What a [`NumberedRow`](super::NumberedRow) says about rules, groups and marks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RowLabels<'a> {
    /// The name of the rule that made the row.
    pub rule: Option<&'a str>,
    /// The id of the row's group.
    pub group: Option<&'a str>,
    /// The group whose total the row is.
    pub total: Option<Box<GroupTotal>>,
    /// As in [`Row`].
    pub is_ambiguous: bool,
    /// As in [`Row`].
    pub is_conflict: bool,
    /// As in [`Row`], but only if the join's rows show that.
    pub is_cut_short: bool,
}

impl<'a> RowLabels<'a> {
    /// Returns the labels of a row.
    #[inline]
    pub fn of<T>(row: &Row<T, T>, details: RowDetails<'a>, extras: &'a RowExtras) -> Self {
        RowLabels {
            rule: extras.rule_name(row),
            group: details.group.map(|group| &*group.id),
            total: details.total(row).cloned().map(Box::new),
            is_ambiguous: row.is_ambiguous,
            is_conflict: row.is_conflict,
            is_cut_short: row.is_cut_short && extras.marks_cut_short,
        }
    }

    pub(super) fn marks(&self) -> u32 {
        u32::from(self.is_ambiguous) | u32::from(self.is_conflict) << 1 | u32::from(self.is_cut_short) << 2
    }

    /// Joins the labels' texts as the fields of a key are joined.
    pub(super) fn encode_texts(&self) -> Vec<u8> {
        let mut texts =
            vec![self.rule.unwrap_or_default().to_owned(), self.group.unwrap_or_default().to_owned()];
        if let Some(total) = &self.total {
            texts.extend([total.key.clone(), total.currency.clone()]);
            texts.extend(Side::BOTH.map(|side| total.records[side].to_string()));
            texts.extend(Side::BOTH.map(|side| total.first_sums[side].to_string()));
        }
        Vec::from_iter(texts.iter().map(String::as_bytes)).join(&FIELD_SEPARATOR)
    }

    /// Reads what [`marks`](Self::marks) and [`encode_texts`](Self::encode_texts) gave.
    #[inline]
    pub(super) fn decode(marks: u32, texts: &'a [u8], fields_json: &str) -> Self {
        let [is_ambiguous, is_conflict, is_cut_short] = [0, 1, 2].map(|bit| marks >> bit & 1 == 1);
        let mut labels = RowLabels { is_ambiguous, is_conflict, is_cut_short, ..RowLabels::default() };
        if texts.is_empty() {
            return labels;
        }
        let mut texts = key_fields(texts).map(|text| str::from_utf8(text).expect("each text was a `str`"));
        labels.rule = texts.next().filter(|name| !name.is_empty());
        labels.group = texts.next().filter(|id| !id.is_empty());
        if let [key, currency, left_records, right_records, left_sum, right_sum] = Vec::from_iter(texts)[..] {
            labels.total = Some(Box::new(GroupTotal {
                id: labels.group.unwrap_or_default().to_owned(),
                key: key.to_owned(),
                normalized_key: Vec::new(),
                currency: currency.to_owned(),
                records: Sides::new(left_records, right_records)
                    .map(|count| count.parse().unwrap_or_default()),
                first_sums: Sides::new(left_sum, right_sum).map(|sum| sum.parse().unwrap_or_default()),
                fields_json: fields_json.to_owned(),
            }));
        }
        labels
    }
}
