//! The format of one partition, and the blocks that the partition is cut into.

use std::sync::Arc;

use abreast_core::Side;
use serde::{Deserialize, Serialize};

use crate::cell::{Cell, CellForm};
use crate::decimal::Decimal;
use crate::time::TimeStyle;

/// The detected format of a partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// How the records are written.
    pub syntax: Syntax,
    /// How the times are written.
    pub times: TimeStyle,
    /// Which values had a type before they were turned into text.
    pub types: SourceTypes,
}

impl Layout {
    /// Whether the fields are columns of a table, whose names match in any case. The members of JSON are not.
    pub(crate) fn has_columns(&self) -> bool {
        self.syntax.table().is_some() || self.types != SourceTypes::None
    }

    /// Whether a cell of `bytes` is a number by its type, and not just a text that may be read as one.
    #[inline]
    pub(crate) fn is_typed_number(&self, cell: Cell, bytes: &[u8]) -> bool {
        cell.form == CellForm::Number
            || (matches!(self.types, SourceTypes::Unquoted)
                && !bytes[..cell.range.start as usize].ends_with(b"\"")
                && Decimal::parse(cell.range.slice(bytes)).is_some())
    }
}

/// Which values of a partition were typed in the source, such as Parquet or xlsx, before the source was
/// converted to text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceTypes {
    /// No value was typed: the source was text.
    #[default]
    None,
    /// The values of these fields were dates, times or intervals. [`of_columns`](Self::of_columns) lists floats here
    /// too, each with a suffix.
    Times(Vec<String>),
    /// The values without quotes were numbers or dates.
    Unquoted,
}

/// What a column's type tells a comparison that the text of its values does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnMeaning {
    /// Dates, timestamps, times of day or intervals.
    Time,
    /// Floats of 32 bits.
    Float32,
    /// Floats of 64 bits.
    Float64,
}

impl ColumnMeaning {
    /// [`SourceTypes`] has been released and cannot gain a variant, so a suffix on a name says what its column has.
    fn suffix(self) -> &'static str {
        match self {
            ColumnMeaning::Time => "",
            ColumnMeaning::Float32 => "\0float32",
            ColumnMeaning::Float64 => "\0float64",
        }
    }
}

impl SourceTypes {
    /// The types of a table with these columns. A meaning holds for the elements of a column of arrays too.
    pub fn of_columns<'a>(columns: impl IntoIterator<Item = (&'a str, ColumnMeaning)>) -> Self {
        SourceTypes::Times(
            columns.into_iter().map(|(name, meaning)| [name, meaning.suffix()].concat()).collect(),
        )
    }

    /// Whether the field at `path`, or the array that it is an element of, is a column with this meaning.
    pub(crate) fn has(&self, meaning: ColumnMeaning, path: &str) -> bool {
        let SourceTypes::Times(entries) = self else { return false };
        let is_at_path = |name: &str| {
            path.split_at_checked(name.len()).is_some_and(|(start, positions)| {
                start.eq_ignore_ascii_case(name)
                    && (positions.is_empty() || positions.starts_with('.'))
                    && positions.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
            })
        };
        entries.iter().filter_map(|entry| entry.strip_suffix(meaning.suffix())).any(is_at_path)
    }
}

/// How records are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Syntax {
    /// Rows of delimited fields.
    Csv(CsvLayout),
    /// JSON objects or arrays.
    Json(Framing),
}

/// Where one JSON record ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Framing {
    /// No record spans lines, so a malformed record affects only its own line.
    Lines,
    /// Records follow each other, and may span lines.
    Sequence,
    /// Records are the elements of one array.
    Array,
    /// Each record is a [message](crate::message) of a topic, on one line.
    Messages,
}

/// The dialect and header of a CSV partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvLayout {
    /// The byte that separates fields.
    pub delimiter: u8,
    /// Whether the header has spaces after its delimiters. If so, a field whose opening quote follows spaces
    /// may span lines, like any other quoted field.
    pub padded: bool,
    /// The columns' names, trimmed and made distinct. Without a header they are `1`, `2` and so on.
    pub columns: Vec<String>,
    /// The header row as written; empty without a header.
    pub header: Vec<u8>,
    /// The rows above the header, when they were taken for titles from their shape alone. That happens when
    /// the header has none of the job's fields, so the guess may be wrong.
    pub guessed_titles: Vec<Vec<String>>,
}

impl CsvLayout {
    /// Returns the index of the column with this name. Failing that, returns the column whose name differs
    /// only in case, if there is exactly one.
    pub fn column(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        self.columns.iter().position(|column| column == name).or_else(|| {
            let name = name.to_lowercase();
            let mut alike =
                (0..self.columns.len()).filter(|&index| self.columns[index].to_lowercase() == name);
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// Returns the name given to a column whose header cell is empty, such as `column_3`.
    pub(crate) fn name_for_unnamed(column: usize) -> String {
        format!("column_{}", column + 1)
    }

    /// Returns the names of the columns whose header cell is not empty.
    pub fn named_columns(&self) -> impl Iterator<Item = &String> {
        let columns = self.columns.iter().enumerate();
        columns.filter(|&(column, name)| *name != Self::name_for_unnamed(column)).map(|(_, name)| name)
    }

    /// Returns the index of the column for each of `names`, which must be distinct.
    ///
    /// No column is used twice, and an exact match wins. For example, if the only column is `id`, the names
    /// `ID` and `id` give `None` and `Some(0)`.
    pub fn numbers_among(&self, names: &[String]) -> Vec<Option<usize>> {
        let mut is_taken = vec![false; self.columns.len()];
        let all_names: foldhash::HashSet<&String> = names.iter().collect();
        let column_for = |(name, column): (&String, Option<usize>)| {
            let column = column?;
            let exact_name = &self.columns[column];
            let belongs_to_another_name = name != exact_name && all_names.contains(exact_name);
            if belongs_to_another_name || is_taken[column] {
                return None;
            }
            is_taken[column] = true;
            Some(column)
        };
        names.iter().zip(self.columns_named(names.iter())).map(column_for).collect()
    }
}

impl Syntax {
    /// Whether `name`, as the user gave it, refers to the field that the data calls `path`.
    pub(crate) fn refers_to(&self, name: &str, path: &[u8]) -> bool {
        let in_another_case = |table: &CsvLayout| {
            // This is asked of every column, so the search through all columns is kept for the few that may match.
            let lower_case = |text: &str| text.trim().to_lowercase();
            let may_be = name.as_bytes().eq_ignore_ascii_case(path)
                || (!name.is_ascii() && lower_case(name) == lower_case(&String::from_utf8_lossy(path)));
            may_be
                && table
                    .column(name)
                    .is_some_and(|column| table.column(&String::from_utf8_lossy(path)) == Some(column))
        };
        name.as_bytes() == path || self.table().is_some_and(in_another_case)
    }

    /// Whether any given bytes parse to the same record under both syntaxes.
    pub(crate) fn parses_same_as(&self, other: &Syntax) -> bool {
        let dialect = |table: &CsvLayout| (table.delimiter, table.padded);
        match (self.table(), other.table()) {
            (Some(one), Some(other)) => dialect(one) == dialect(other) && one.columns == other.columns,
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Whether the partition is empty, without even a header.
    pub fn is_blank(&self) -> bool {
        self.table().is_some_and(|table| table.columns.is_empty())
    }

    /// Returns the dialect and header, if the syntax is CSV.
    pub fn table(&self) -> Option<&CsvLayout> {
        match self {
            Syntax::Csv(table) => Some(table),
            Syntax::Json(_) => None,
        }
    }
}

/// A run of whole records from one partition.
#[derive(Clone, Debug)]
pub struct Block {
    /// The records, as text or [packed](crate::typed). JSON records have only white space between them.
    pub bytes: Vec<u8>,
    /// The physical line, from 1, on which the block starts.
    pub first_line: u64,
    /// The number of line feeds in the block, or of packed rows.
    pub lines: u64,
    /// How the partition is written.
    pub layout: Arc<Layout>,
}

impl Block {
    /// Creates a block of text that starts on `first_line`.
    pub fn new(bytes: Vec<u8>, first_line: u64, layout: Arc<Layout>) -> Self {
        let mut block = Block { lines: count_lines(&bytes), bytes, first_line, layout };
        // Damaged JSON may start with any byte. White space in front of it changes no record.
        if block.is_packed() {
            block.bytes.insert(0, b' ');
        }
        block
    }

    /// Returns the block's bytes with the texts derived during parsing appended, so that one buffer serves
    /// every range.
    pub(crate) fn into_bytes_with(mut self, derived: &[u8]) -> Vec<u8> {
        self.bytes.reserve_exact(derived.len());
        self.bytes.extend_from_slice(derived);
        self.bytes
    }
}

/// Counts the line feeds in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// A partition, with the details that output needs to refer to its records.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The partition's name, such as the path that it was read from.
    pub name: String,
    /// The side that the partition belongs to.
    pub side: Side,
    /// How the partition is written.
    pub layout: Arc<Layout>,
}
