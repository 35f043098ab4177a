//! How each pushed partition writes its times, as far as its own records have shown.

use std::sync::Arc;

use abreast_core::{Side, Sides};
use abreast_format::join::survey;
use abreast_format::time::{Evidence, TimeStyle};
use abreast_format::{Block, Layout};
use serde::{Deserialize, Serialize};

use super::pushed::Lines;
use crate::source::{SideInput, table_layout};

/// What a layout is made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Spelling {
    side: Side,
    time_fields: Vec<String>,
    /// Once the first time has shown that.
    has_compact_dates: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spellings {
    known: Vec<Spelling>,
    /// For each partition, the number of its spelling by now.
    current: Sides<Vec<usize>>,
    /// For each of the known.
    #[serde(skip)]
    layouts: Vec<Arc<Layout>>,
}

impl Spellings {
    pub fn new(partitions: Sides<usize>) -> Self {
        let known =
            Side::BOTH.map(|side| Spelling { side, time_fields: Vec::new(), has_compact_dates: None });
        let current = Sides::from_fn(|side| vec![side as usize; partitions[side]]);
        Spellings { known: known.into(), current, layouts: Vec::new() }
    }

    pub fn partitions(&self, side: Side) -> usize {
        self.current[side].len()
    }

    /// Makes those that are lacking.
    pub fn make_layouts(&mut self, inputs: &Sides<Arc<SideInput>>, is_share: bool) {
        for Spelling { side, time_fields, has_compact_dates } in &self.known[self.layouts.len()..] {
            let (has_compact_dates, stated) =
                (*has_compact_dates == Some(true), inputs[*side].request.time_style.clone());
            let times = TimeStyle { has_compact_dates, has_no_first: is_share, ..stated };
            self.layouts.push(table_layout(times, time_fields.clone()));
        }
    }

    pub fn layout(&self, number: usize) -> Option<&Arc<Layout>> {
        self.layouts.get(number)
    }

    /// A partition's next records, with the number of their spelling.
    pub fn block(
        &mut self,
        partition: usize,
        lines: Lines,
        inputs: &Sides<Arc<SideInput>>,
        is_share: bool,
    ) -> (Block, usize) {
        self.make_layouts(inputs, is_share);
        let (side, mut number) = (lines.side, self.current[lines.side][partition]);
        let (so_far, request) = (&self.known[number], &inputs[side].request);
        let (time_fields, mut has_compact_dates) =
            (lines.more_time_fields(&so_far.time_fields), so_far.has_compact_dates);
        let mut block = Block::new(lines.text, lines.first_line, Arc::clone(&self.layouts[number]));
        if has_compact_dates.is_none() && request.time_style.format.is_none() && !is_share {
            survey::evidence(&block, &request.time_fields, |first, _, _| {
                has_compact_dates = Some(first == Evidence::CompactDate);
                false
            });
        }
        if time_fields.is_some() || has_compact_dates != so_far.has_compact_dates {
            let time_fields = time_fields.unwrap_or_else(|| so_far.time_fields.clone());
            let spelling = Spelling { side, time_fields, has_compact_dates };
            number = self.known.iter().position(|known| *known == spelling).unwrap_or(self.known.len());
            self.known.extend((number == self.known.len()).then_some(spelling));
            self.make_layouts(inputs, is_share);
            (self.current[side][partition], block.layout) = (number, Arc::clone(&self.layouts[number]));
        }
        (block, number)
    }
}
