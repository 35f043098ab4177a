//! An input whose records a program supplies.

use std::fmt::Debug;
use std::io::{self, Read};
use std::sync::Arc;

use abreast_convert::ColumnType;
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::time::TimeStyle;
use abreast_format::{Framing, Layout, Syntax, Types};

use super::{Container, Facts, Partitions};

/// The names and types of some columns.
pub type Columns = Vec<(String, ColumnType)>;

/// Records that a job can read from their start several times, as it does a file.
pub trait Table: Debug + Send + Sync {
    /// Begins a reading. With `is_last` there will be no other.
    fn open(&self, is_last: bool) -> io::Result<Opened>;

    /// For each [`STRETCH_LINES`] in turn, a time that none in this field is before, if it can tell without
    /// a reading. Times with no zone count as UTC.
    fn earliest_times(&self, _field: &str) -> Option<Vec<Timestamp>> {
        None
    }
}

/// How many records a [`Table`] gives one earliest time for.
pub const STRETCH_LINES: usize = 1_024;

/// One reading of a [`Table`].
pub struct Opened {
    /// The records as JSON Lines, with record `n` on line `n`.
    pub text: Box<dyn Read + Send>,
    /// Their columns, if those are declared.
    pub columns: Option<Columns>,
    /// The fields whose values were dates or timestamps.
    pub time_fields: Vec<String>,
}

pub(crate) fn table_layout(times: TimeStyle, time_fields: Vec<String>) -> Arc<Layout> {
    Arc::new(Layout { syntax: Syntax::Json(Framing::Lines), times, types: Types::Times(time_fields) })
}

/// Each side's columns, unless its partitions disagree about one or have only their records to show them.
pub(crate) fn declared_columns(partitions: &Partitions, facts: &[Option<Facts>]) -> Sides<Option<Columns>> {
    let of_side = |side: Side| {
        let (mut all, mut last) = (Columns::new(), None);
        for facts in partitions.of_side(side).filter_map(|partition| facts[partition].as_ref()) {
            let kind = Some((&facts.container, &facts.layout.syntax));
            if std::mem::replace(&mut last, kind) == kind {
                continue;
            }
            let own = match (&facts.container, facts.layout.syntax.table()) {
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
