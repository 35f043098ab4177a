//! What one partition's own times show of how they are written.

use std::sync::Arc;

use abreast_format::join::survey;
use abreast_format::time::{DateOrder, Evidence, OrderEvidence};
use abreast_format::{Block, excerpt};

use crate::base::error::Result;
use crate::source::format::PartitionFormat;
use crate::source::partition::Partition;

#[derive(Debug)]
pub(crate) struct TimeSettler {
    first: Option<Evidence>,
    proven_order: Option<DateOrder>,
    /// The line and text of the first date that has two readings.
    doubt: Option<(u64, String)>,
    is_settled: bool,
}

impl TimeSettler {
    pub fn new(partition: &Partition) -> Self {
        let is_known = partition.stored_format().is_some_and(|format| format.first_time.is_some());
        let is_settled = is_known
            || partition.input.request.time_fields.is_empty()
            || partition.input.request.time_style.format.is_some();
        TimeSettler { first: None, proven_order: None, doubt: None, is_settled }
    }

    /// Whether further blocks can tell nothing more.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Whether the blocks so far cannot be read until a later one proves the order of day and month.
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some() && self.proven_order.is_none()
    }

    /// Whether the times so far are dates that leave the order of day and month open, if only as `01/01/2026` does.
    pub fn awaits_proof(&self) -> bool {
        !self.is_settled && self.first.is_some()
    }

    pub fn proven_order(&self) -> Option<DateOrder> {
        self.proven_order
    }

    pub fn observe(&mut self, partition: &Partition, block: &Block) {
        if self.is_settled {
            return;
        }
        let is_stated = partition.input.request.time_style.date_order.is_some();
        survey::evidence(block, &partition.input.request.time_fields, |evidence, line, text| {
            let is_first = self.first.is_none();
            self.first.get_or_insert(evidence);
            match evidence {
                _ if is_stated => self.is_settled = true,
                Evidence::Calendar { order: OrderEvidence::Proves(order), .. } => {
                    (self.proven_order, self.is_settled) = (Some(order), true);
                }
                Evidence::Calendar { order: OrderEvidence::Ambiguous, .. } => {
                    self.doubt.get_or_insert_with(|| (line, excerpt(text)));
                }
                Evidence::Calendar { order: OrderEvidence::Indifferent, .. } => {}
                _ => self.is_settled = is_first,
            }
            !self.is_settled
        });
    }

    /// The facts with what has been settled. `side_order` is what the side's other files proved.
    pub fn apply(
        &self,
        partition: &Partition,
        formats: &PartitionFormat,
        side_order: Option<DateOrder>,
    ) -> Result<PartitionFormat> {
        let mut formats = PartitionFormat { first_time: self.first, ..formats.clone() };
        let times = &mut Arc::make_mut(&mut formats.layout).times;
        let order = self.proven_order.or(side_order.filter(|_| self.doubt.is_some()));
        if let (Some((line, text)), None) = (&self.doubt, order) {
            let problem = format!(
                "'{text}' could have its day or its month first, and no other date settles it; \
                 pass --date-order dmy or --date-order mdy, or a pattern with --time-format"
            );
            return Err(partition.error(Some(*line), problem));
        }
        if let Some(order) = order {
            times.date_order = Some(order);
            formats.notes.push(format!(
                "the {} first in dates",
                if order == DateOrder::DayFirst { "day" } else { "month" }
            ));
        }
        if self.first == Some(Evidence::CompactDate) {
            times.has_compact_dates = true;
            formats.notes.push("times as compact dates".to_owned());
        }
        Ok(formats)
    }
}
