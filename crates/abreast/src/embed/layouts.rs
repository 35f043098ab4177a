//! The layouts with which a pushed join parses its records.
//!
//! A partition's layout says how its times are written, as far as the partition's own records have shown. It
//! changes as more is shown, so each record keeps the number of the layout that it was parsed with.

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::join::survey;
use abreast_format::time::{TimeEvidence, TimeStyle};
use abreast_format::{Block, Layout, Origin};
use serde::{Deserialize, Serialize};

use super::pushed::Lines;
use crate::source::{Coverage, SideInput, table_layout};

/// The facts from which a layout is built. A snapshot stores these, and not the layout.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct LayoutSpec {
    side: Side,
    time_fields: Vec<String>,
    /// Whether times are dates such as `20260301`. It is `None` until the partition's first time has shown it.
    has_compact_dates: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PartitionLayouts {
    /// Every spec that a partition has had. A layout's number is the index of its spec.
    #[serde(rename = "known")]
    specs: Vec<LayoutSpec>,
    /// The number of each partition's current layout.
    current: Sides<Vec<usize>>,
    /// The layouts that have been built so far, in the order of `specs`.
    #[serde(skip)]
    built: Vec<Arc<Layout>>,
}

impl PartitionLayouts {
    pub fn new(partition_counts: Sides<usize>) -> Self {
        let specs =
            Side::BOTH.map(|side| LayoutSpec { side, time_fields: Vec::new(), has_compact_dates: None });
        let current = Sides::from_fn(|side| vec![side as usize; partition_counts[side]]);
        PartitionLayouts { specs: specs.into(), current, built: Vec::new() }
    }

    pub fn partition_count(&self, side: Side) -> usize {
        self.current[side].len()
    }

    /// Builds the layout of each spec that has none yet.
    pub fn build_missing(&mut self, inputs: &Sides<Arc<SideInput>>, coverage: Coverage) {
        for spec in &self.specs[self.built.len()..] {
            let times = TimeStyle {
                has_compact_dates: spec.has_compact_dates == Some(true),
                // A job that gets only a part of the records cannot know which time is the first.
                has_no_first: coverage == Coverage::Part,
                ..inputs[spec.side].request.time_style.clone()
            };
            self.built.push(table_layout(times, spec.time_fields.clone()));
        }
    }

    /// How many layouts have been built.
    pub fn len(&self) -> usize {
        self.built.len()
    }

    /// Describes each layout that has been built as if it were a partition's.
    pub fn origins(&self) -> Arc<[Origin]> {
        let origin = |(spec, layout): (&LayoutSpec, &Arc<Layout>)| Origin {
            name: String::new(),
            side: spec.side,
            layout: Arc::clone(layout),
        };
        self.specs.iter().zip(&self.built).map(origin).collect()
    }

    /// Makes a block of a partition's next records, after updating the partition's layout with what they show.
    /// Returns the block and the number of its layout.
    pub fn make_block(
        &mut self,
        partition: usize,
        lines: Lines,
        inputs: &Sides<Arc<SideInput>>,
        coverage: Coverage,
    ) -> (Block, usize) {
        self.build_missing(inputs, coverage);
        let side = lines.side;
        let request = &inputs[side].request;
        let old_number = self.current[side][partition];
        let old_spec = &self.specs[old_number];
        let extended_time_fields = lines.extended_time_fields(&old_spec.time_fields);
        let mut block = Block::new(lines.text, lines.first_line, Arc::clone(&self.built[old_number]));

        let mut has_compact_dates = old_spec.has_compact_dates;
        if has_compact_dates.is_none() && request.time_style.format.is_none() && coverage == Coverage::Whole {
            has_compact_dates = is_first_time_compact_date(&block, &request.time_fields);
        }
        if extended_time_fields.is_none() && has_compact_dates == old_spec.has_compact_dates {
            return (block, old_number);
        }

        let time_fields = extended_time_fields.unwrap_or_else(|| old_spec.time_fields.clone());
        let number = self.find_or_add(LayoutSpec { side, time_fields, has_compact_dates });
        self.build_missing(inputs, coverage);
        self.current[side][partition] = number;
        block.layout = Arc::clone(&self.built[number]);
        (block, number)
    }

    /// The number of a spec, which is added if it is new.
    fn find_or_add(&mut self, spec: LayoutSpec) -> usize {
        if let Some(number) = self.specs.iter().position(|known| *known == spec) {
            return number;
        }
        self.specs.push(spec);
        self.specs.len() - 1
    }
}

/// Whether a block's first time is a date such as `20260301`, or `None` if the block has no time.
fn is_first_time_compact_date(block: &Block, time_fields: &[String]) -> Option<bool> {
    let mut is_compact_date = None;
    survey::evidence(block, time_fields, |evidence, _, _| {
        is_compact_date = Some(evidence == TimeEvidence::CompactDate);
        // Returning false ends the search, since only the first time counts.
        false
    });
    is_compact_date
}
