//! The columns that each side has in CSV output: those of all its partitions, in order of appearance.

use std::collections::HashSet;

use abreast_core::Sides;
use abreast_format::Table;
use abreast_format::detect::MAX_COLUMNS;

use crate::error::Result;
use crate::input::Partition;

#[derive(Debug, Default)]
pub(super) struct Columns {
    pub names: Sides<Vec<String>>,
    known: Sides<HashSet<String>>,
}

impl Columns {
    /// Adds the columns of a table that the side does not have yet in any case.
    pub fn add_table(&mut self, partition: &Partition, table: &Table) -> Result<()> {
        if self.names[partition.side] == table.columns {
            return Ok(());
        }
        let placed: HashSet<usize> =
            table.numbers_among(&self.names[partition.side]).into_iter().flatten().collect();
        let unplaced = table.columns.iter().enumerate().filter(|(column, _)| !placed.contains(column));
        self.add_members(partition, unplaced.map(|(_, name)| name.clone()).collect())
    }

    pub fn add_members(&mut self, partition: &Partition, names: Vec<String>) -> Result<()> {
        let side = partition.side;
        self.names[side].extend(names.into_iter().filter(|name| self.known[side].insert(name.clone())));
        if self.names[side].len() > MAX_COLUMNS {
            let problem =
                format!("the records have more different fields than the limit of {MAX_COLUMNS} columns");
            return Err(partition.error(None, problem + "; pass --format jsonl"));
        }
        Ok(())
    }
}
