//! The columns that each side has under a header: those of all its partitions, in order of appearance.

use std::collections::{BTreeMap, HashSet};

use abreast_core::{Side, Sides};
use abreast_format::join::survey::Shape;
use abreast_format::join::{Content, SideColumns};
use abreast_format::{MAX_FIELDS, Table, excerpt};
use serde::{Deserialize, Serialize};

use crate::base::convert::ColumnType;
use crate::base::error::Result;
use crate::source::Partition;

/// What a column's values are. Partitions that disagree make it text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Values {
    Seen(Shape),
    Declared(ColumnType),
}

impl Values {
    pub const TEXT: Values = Values::Seen(Shape::Text);

    fn with(&self, other: Values) -> Values {
        match (self, other) {
            (Values::Seen(shape), Values::Seen(other)) => Values::Seen(shape.with(other)),
            (_, other) if *self == other => other,
            _ => Values::TEXT,
        }
    }

    fn column_type(&self) -> ColumnType {
        match *self {
            Values::Declared(ref declared) => declared.clone(),
            Values::Seen(Shape::Bool) => ColumnType::boolean(),
            Values::Seen(Shape::Number(whole, fraction)) => ColumnType::number(whole, fraction),
            Values::Seen(Shape::Empty | Shape::Text) => ColumnType::text(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Columns {
    names: Sides<Vec<String>>,
    values: Sides<BTreeMap<String, Values>>,
    /// Whether a header may have been written, so that the side can have no more.
    is_fixed: Sides<bool>,
}

impl Columns {
    /// A column that the side has in another case is that column.
    pub fn add_table(&mut self, partition: &Partition, table: &Table) -> Result<()> {
        let known = &self.names[partition.side];
        let numbers = table.numbers_among(known);
        let placed: HashSet<usize> = numbers.iter().flatten().copied().collect();
        let old = known.iter().zip(&numbers).filter_map(|(name, number)| number.map(|_| name));
        let new = table
            .columns
            .iter()
            .enumerate()
            .filter(|(column, _)| !placed.contains(column))
            .map(|(_, name)| name);
        self.add(partition, old.chain(new).map(|name| (name.clone(), Values::TEXT)).collect::<Vec<_>>())
    }

    pub fn add(
        &mut self,
        partition: &Partition,
        columns: impl IntoIterator<Item = (String, Values)>,
    ) -> Result<()> {
        let side = partition.side;
        for (name, values) in columns {
            match self.values[side].get_mut(&name) {
                Some(known) if self.is_fixed[side] && known.with(values.clone()) == *known => {}
                _ if self.is_fixed[side] => {
                    let problem = format!(
                        "its field '{}' does not fit the columns that the output has begun with; --format jsonl takes any fields",
                        excerpt(name.as_bytes())
                    );
                    return Err(partition.error(None, problem));
                }
                Some(known) => *known = known.with(values),
                None => {
                    self.names[side].push(name.clone());
                    self.values[side].insert(name, values);
                }
            }
        }
        if self.names[side].len() > MAX_FIELDS {
            let problem =
                format!("the records have more different fields than the limit of {MAX_FIELDS} columns");
            return Err(partition.error(None, problem + "; pass --format jsonl"));
        }
        Ok(())
    }

    /// Keeps the sides that have columns from getting more, or lets them again.
    pub fn set_fixed(&mut self, is_fixed: bool) {
        self.is_fixed = Sides::from_fn(|side| is_fixed && !self.names[side].is_empty());
    }

    pub fn is_any_fixed(&self) -> bool {
        self.is_fixed != Sides::default()
    }

    pub fn are_all_fixed(&self) -> bool {
        self.is_fixed.iter().all(|&is_fixed| is_fixed)
    }

    /// Without `keeps_types`, every column is text.
    pub fn for_encoder(&self, side: Side, keeps_types: bool) -> SideColumns {
        let is_typed =
            |number| keeps_types && self.column_type(Content::Field(side, number)) != ColumnType::text();
        SideColumns {
            names: self.names[side].clone(),
            is_typed: (0..self.names[side].len()).map(is_typed).collect(),
        }
    }

    pub fn column_type(&self, content: Content) -> ColumnType {
        match content {
            Content::Field(side, number) => self.values[side][&self.names[side][number]].column_type(),
            Content::Text => ColumnType::text(),
            Content::Line => ColumnType::number(18, 0),
            // The range of times is 584 years, in nanoseconds.
            Content::Seconds => ColumnType::number(11, 9),
        }
    }
}
