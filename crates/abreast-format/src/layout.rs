//! How one partition is written, and a block of it.

use std::sync::Arc;

use abreast_core::Side;
use serde::{Deserialize, Serialize};

use crate::time::TimeStyle;

/// What detection found out about a partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// How its records are written.
    pub syntax: Syntax,
    /// How its times are written.
    pub times: TimeStyle,
    /// Which values had a type before they were turned into text.
    pub types: Types,
}

/// Which of a partition's values had a type that their text does not show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Types {
    /// None: it was text all along.
    #[default]
    None,
    /// The values of these fields were dates or timestamps.
    Times(Vec<String>),
    /// The values without quotes were numbers or dates.
    Unquoted,
}

/// How records are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Syntax {
    /// Rows of delimited fields.
    Csv(Table),
    /// JSON objects or arrays.
    Json(Framing),
}

/// Where one JSON record ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Framing {
    /// No record spans lines, so a broken one spoils only its own line.
    Lines,
    /// Records follow each other, and may span lines.
    Sequence,
    /// Records are the elements of one array.
    Array,
    /// Each is a [message](crate::message), on one line.
    Messages,
}

/// The dialect and header of a CSV partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// What stands between fields.
    pub delimiter: u8,
    /// Whether the header has spaces before opening quotes, so that rows are expected to as well.
    pub padded: bool,
    /// The columns' names: trimmed, and made distinct. Without a header they are `1`, `2` and so on.
    pub columns: Vec<String>,
    /// The header row as written; empty without a header.
    pub header: Vec<u8>,
    /// The rows above the header, if only their shape says that they are no records.
    pub guessed_titles: Vec<Vec<String>>,
}

impl Table {
    /// The column with this name, or else the only one that has it in another case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        self.columns.iter().position(|column| column == name).or_else(|| {
            let name = name.to_lowercase();
            let mut alike =
                (0..self.columns.len()).filter(|&index| self.columns[index].to_lowercase() == name);
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    pub(crate) fn name_for_unnamed(column: usize) -> String {
        format!("column_{}", column + 1)
    }

    /// The columns that the header gave names to.
    pub fn named_columns(&self) -> impl Iterator<Item = &String> {
        let columns = self.columns.iter().enumerate();
        columns.filter(|&(column, name)| *name != Self::name_for_unnamed(column)).map(|(_, name)| name)
    }

    /// For each of `names`, which are distinct, the column that it stands for.
    pub fn numbers_among(&self, names: &[String]) -> Vec<Option<usize>> {
        let is_claimed = |name: &String, column: usize| {
            *name != self.columns[column] && names.contains(&self.columns[column])
        };
        let mut taken = vec![false; self.columns.len()];
        let number = |name| self.column(name).filter(|&column| !is_claimed(&name.to_owned(), column));
        let numbers = names.iter().map(|name| number(name.as_str()));
        numbers.map(|column| column.filter(|&column| !std::mem::replace(&mut taken[column], true))).collect()
    }
}

impl Syntax {
    /// Whether `name`, as the user gave it, refers to the field that the data calls `path`.
    pub(crate) fn refers_to(&self, name: &str, path: &[u8]) -> bool {
        let in_another_case = |table: &Table| {
            let may_be = name.as_bytes().eq_ignore_ascii_case(path) || !name.is_ascii();
            may_be
                && table
                    .column(name)
                    .is_some_and(|column| table.column(&String::from_utf8_lossy(path)) == Some(column))
        };
        name.as_bytes() == path || self.table().is_some_and(in_another_case)
    }

    /// Whether the same bytes are the same record in both.
    pub(crate) fn reads_like(&self, other: &Syntax) -> bool {
        let dialect = |table: &Table| (table.delimiter, table.padded);
        match (self.table(), other.table()) {
            (Some(one), Some(other)) => dialect(one) == dialect(other) && one.columns == other.columns,
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Whether the partition has nothing at all, not even a header.
    pub fn is_blank(&self) -> bool {
        self.table().is_some_and(|table| table.columns.is_empty())
    }

    /// The header, if this is CSV.
    pub fn table(&self) -> Option<&Table> {
        match self {
            Syntax::Csv(table) => Some(table),
            Syntax::Json(_) => None,
        }
    }
}

/// Whole records of one partition.
#[derive(Clone, Debug)]
pub struct Block {
    /// The records. JSON ones have only white space between them.
    pub bytes: Vec<u8>,
    /// The physical line, from 1, on which the block starts.
    pub first_line: u64,
    /// How many line feeds it has.
    pub lines: u64,
    /// How the partition is written.
    pub layout: Arc<Layout>,
}

impl Block {
    /// A block that starts on this line.
    pub fn new(bytes: Vec<u8>, first_line: u64, layout: Arc<Layout>) -> Self {
        Block { lines: count_lines(&bytes), bytes, first_line, layout }
    }

    pub(crate) fn followed_by(mut self, made: &[u8]) -> Vec<u8> {
        self.bytes.reserve_exact(made.len());
        self.bytes.extend_from_slice(made);
        self.bytes
    }
}

/// How many line feeds the bytes have.
pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// A partition, as output refers to it.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its name, such as the path that it was read from.
    pub name: String,
    /// Its side.
    pub side: Side,
    /// How it is written.
    pub layout: Arc<Layout>,
}
