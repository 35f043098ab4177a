//! How a partition is written, as its start has shown.

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::Layout;
use abreast_format::time::Evidence;
use serde::{Deserialize, Serialize};

use super::partition::{Partition, Partitions};
use super::table::Columns;
use crate::base::convert::ColumnType;

/// How many notes a summary has about formats.
const MAX_NOTES: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartitionFormat {
    pub layout: Arc<Layout>,
    /// What was unusual, in words.
    pub notes: Vec<String>,
    /// What the partition's first time looked like.
    pub first_time: Option<Evidence>,
    pub container: Option<Container>,
    pub(super) has_cr_endings: bool,
    /// How many bytes of text come before the first record.
    #[serde(rename = "skip")]
    pub(super) header_bytes: usize,
}

/// What a partition's records are stored in, if not in text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Container {
    /// Parquet, or another table whose columns have types.
    Parquet(Vec<(String, ColumnType)>),
    Workbook,
}

impl PartitionFormat {
    /// The format of text that abreast has made itself, and in which there is nothing to detect.
    pub(super) fn of_layout(layout: Arc<Layout>) -> Self {
        PartitionFormat {
            layout,
            notes: Vec::new(),
            first_time: None,
            container: None,
            has_cr_endings: false,
            header_bytes: 0,
        }
    }

    /// Lets the last partition use the layout of the one before it if the two are equal. That saves memory with
    /// thousands of hourly files.
    pub fn share_layout(formats: &mut [Option<PartitionFormat>]) {
        if let [.., Some(before), Some(last)] = formats
            && before.layout == last.layout
        {
            last.layout = Arc::clone(&before.layout);
        }
    }

    /// The same format for a later file of the partition, which need not begin with a header.
    pub(super) fn without_header(&self) -> Self {
        PartitionFormat { header_bytes: 0, ..self.clone() }
    }

    /// Adds the notes that it does not have yet.
    pub(super) fn add_notes(&mut self, notes: &[impl AsRef<str>]) {
        for note in notes.iter().map(AsRef::as_ref) {
            if !self.notes.iter().any(|known| known == note) {
                self.notes.push(note.to_owned());
            }
        }
    }

    /// Whether a reader has learnt nothing since `known`. It is quick, since it is asked for every block.
    pub(super) fn adds_nothing_to(&self, known: &PartitionFormat) -> bool {
        Arc::ptr_eq(&self.layout, &known.layout)
            && self.notes == known.notes
            && self.first_time == known.first_time
    }
}

/// What detection found unusual. Partitions of a side that have the same notes are named once.
pub(crate) fn format_notes(partitions: &Partitions, formats: &[Option<PartitionFormat>]) -> Vec<String> {
    struct Group<'a> {
        first: &'a Partition,
        notes: &'a [String],
        others: usize,
    }
    let mut groups: Vec<Group<'_>> = Vec::new();
    for (partition, format) in partitions.iter().zip(formats) {
        let Some(notes) = format.as_ref().map(|format| &format.notes).filter(|notes| !notes.is_empty())
        else {
            continue;
        };
        match groups.iter().position(|group| group.first.side == partition.side && group.notes == notes) {
            Some(number) => groups[number].others += 1,
            None if groups.len() < MAX_NOTES => groups.push(Group { first: partition, notes, others: 0 }),
            None => {}
        }
    }
    let describe = |Group { first, notes, others }| {
        let others = if others == 0 { String::new() } else { format!(" and {others} more") };
        format!("{} side, {}{others}: read with {}", first.side, first.name, notes.join("; "))
    };
    groups.into_iter().map(describe).collect()
}

/// Each side's columns, unless its partitions disagree about one or have only their records to show them.
pub(crate) fn declared_columns(
    partitions: &Partitions,
    formats: &[Option<PartitionFormat>],
) -> Sides<Option<Columns>> {
    let of_side = |side: Side| {
        let (mut all, mut last) = (Columns::new(), None);
        for format in partitions.of_side(side).filter_map(|partition| formats[partition].as_ref()) {
            let kind = Some((&format.container, &format.layout.syntax));
            if std::mem::replace(&mut last, kind) == kind {
                continue;
            }
            let own = match (&format.container, format.layout.syntax.table()) {
                (Some(Container::Parquet(columns)), _) => columns.clone(),
                (_, table) => table?.columns.iter().map(|name| (name.clone(), ColumnType::text())).collect(),
            };
            let earlier = all.len();
            for column in own {
                match all[..earlier].iter().find(|known| known.0 == column.0) {
                    Some(known) if known.1 != column.1 => return None,
                    Some(_) => {}
                    None => all.push(column),
                }
            }
        }
        Some(all)
    };
    Sides::from_fn(of_side)
}
