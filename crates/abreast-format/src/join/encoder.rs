//! Turns rows into bytes, and says which file each belongs in.

use std::str::FromStr;
use std::sync::Arc;

use abreast_core::join::{Kind, Row};
use abreast_core::{InvalidValue, Side, Sides};

use super::View;
use super::cells::Cells;
use super::json_rows::{self, JsonRows};
use super::numbered::NumberedRows;
use super::table_rows::{self, Header, SideColumns, TableRows};
use crate::Origin;
use crate::compare::{Record, record_to_json};

/// How a join's rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// A JSON object on each line.
    JsonLines,
    /// CSV with a header.
    Csv,
    /// Apache Parquet, with the columns of CSV and the types of the input.
    Parquet,
}

impl OutputFormat {
    /// Every format.
    pub const ALL: &[OutputFormat] = &[Self::JsonLines, Self::Csv, Self::Parquet];

    /// The name that `--format` takes, which is also the files' extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
            Self::Parquet => "parquet",
        }
    }
}

impl FromStr for OutputFormat {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::ALL.iter().copied().find(|format| format.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|format| format.name()).collect();
            InvalidValue::new(format!("'{text}' is not an output format: choose from {}", names.join(", ")))
        })
    }
}

/// The choices that shape the output.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// The format.
    pub format: OutputFormat,
    /// Whether each kind has its own file.
    pub by_kind: bool,
    /// Whether every kind shows source and line.
    pub positions: bool,
    /// Whether CSV cells that a spreadsheet would run are made inert.
    pub escape_formulas: bool,
    /// Whether pairs are compared, so that corrected ones have a column for their fields.
    pub compares: bool,
    /// Whether rows are [numbered](super::NumberedRow) in place of the format, and then which sides' records
    /// go with them.
    pub numbered: Option<Sides<bool>>,
}

/// One file of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    pub(super) kind: Kind,
    /// The side, for a kind that is split by side.
    pub(super) side: Option<Side>,
}

impl Stream {
    /// One more than the highest [`index`](Self::index).
    pub const COUNT: usize = 2 * Kind::ALL.len();

    /// A number for the stream, distinct among those of one style.
    #[inline]
    pub fn index(self) -> usize {
        2 * self.kind as usize + usize::from(self.side == Some(Side::Right))
    }

    /// The kind of its rows, if each has its own.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// Whether the file is written even if it has no rows.
    pub fn always_exists(self) -> bool {
        matches!(self.kind, Kind::Matched | Kind::Pending | Kind::Orphaned)
    }
}

impl Style {
    /// A file for each kind, and nothing optional.
    pub fn by_kind(format: OutputFormat) -> Self {
        Style {
            format,
            by_kind: true,
            positions: false,
            escape_formulas: false,
            compares: false,
            numbered: None,
        }
    }

    /// Whether its files have columns.
    pub fn has_header(self) -> bool {
        self.format != OutputFormat::JsonLines
    }

    /// The stream for rejected rows.
    pub fn rejected_stream(self) -> Stream {
        self.stream(Kind::Rejected, Side::Left)
    }

    /// The stream for rows of this kind about a record of this side.
    #[inline]
    pub fn stream(self, kind: Kind, side: Side) -> Stream {
        let is_split = self.has_header() && matches!(kind, Kind::Late | Kind::Duplicate);
        Stream { kind: if self.by_kind { kind } else { Kind::Matched }, side: is_split.then_some(side) }
    }

    /// Every stream, with its file's name.
    pub fn files(self) -> Vec<(Stream, String)> {
        let mut streams: Vec<_> =
            Kind::ALL.iter().flat_map(|&kind| Side::BOTH.map(|side| self.stream(kind, side))).collect();
        streams.dedup();
        let suffix = |stream: Stream| stream.side.map(|side| format!("-{side}")).unwrap_or_default();
        streams
            .into_iter()
            .map(|stream| (stream, format!("{}{}.{}", stream.kind, suffix(stream), self.format.name())))
            .collect()
    }

    /// The first line of a CSV file.
    pub fn header_line(self, header: &Header) -> Vec<u8> {
        let mut line = Vec::new();
        let mut cells = Cells::new(&mut line, self);
        header.iter().for_each(|(name, _)| cells.text(name.as_bytes()));
        cells.end();
        line
    }

    /// Appends the row of a rejected record.
    pub fn write_rejected(
        self,
        out: &mut Vec<u8>,
        side: Side,
        source: &str,
        line: u64,
        reason: &str,
        text: &[u8],
    ) {
        let hex = || text.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let lossy = String::from_utf8_lossy(text);
        let hex = (lossy.as_bytes() != text).then(hex);
        let rejected = Rejected { side, source, line, reason, text: &lossy, hex: hex.as_deref() };
        match self.format {
            OutputFormat::JsonLines => json_rows::write_rejected(out, &rejected),
            _ => table_rows::write_rejected(Cells::new(out, self), &rejected),
        }
    }
}

pub(super) struct Rejected<'a> {
    pub side: Side,
    pub source: &'a str,
    pub line: u64,
    pub reason: &'a str,
    pub text: &'a str,
    /// The original bytes, if they are not valid text.
    pub hex: Option<&'a str>,
}

/// A JSON record has a member for which the CSV header, already written, has no column.
#[derive(Clone, Debug)]
pub struct UnknownMember {
    /// The caller's number for the record's source.
    pub partition: usize,
    /// Where the record starts.
    pub line: u64,
    /// The member's name.
    pub name: String,
}

/// Writes the rows of one join.
#[derive(Clone, Debug)]
pub struct Encoder {
    writer: Writer,
    origins: Arc<[Origin]>,
}

#[derive(Clone, Debug)]
enum Writer {
    Json(JsonRows),
    Table(TableRows),
    Numbered(NumberedRows),
}

impl Encoder {
    /// `origins` has each partition, by the caller's numbers; `columns` has each side's columns.
    pub fn new(style: Style, origins: &Arc<[Origin]>, columns: Sides<SideColumns>) -> Self {
        let writer = match (style.numbered, style.format) {
            (Some(wants_json), _) => Writer::Numbered(NumberedRows::new(origins, wants_json)),
            (_, OutputFormat::JsonLines) => Writer::Json(JsonRows::new(style, origins)),
            _ => Writer::Table(TableRows::new(style, origins, columns)),
        };
        Encoder { writer, origins: Arc::clone(origins) }
    }

    /// A row's record: its source, its line, and itself as JSON.
    pub fn locate(&self, view: View<'_>) -> (&str, u64, String) {
        let Origin { name, layout, .. } = &self.origins[view.partition as usize];
        (name, view.line, record_to_json(layout, view.text))
    }

    /// A row's record: its source and its line.
    pub fn position(&self, view: View<'_>) -> (&str, u64) {
        (&self.origins[view.partition as usize].name, view.line)
    }

    /// A row's record, for a comparison.
    pub fn record<'a>(&'a self, view: View<'a>) -> Record<'a> {
        Record { layout: &self.origins[view.partition as usize].layout, text: view.text }
    }

    /// The columns of a stream under a header. Those of rejected rows need no encoder.
    pub fn header(encoder: Option<&Encoder>, stream: Stream) -> Header {
        match encoder {
            Some(Encoder { writer: Writer::Table(rows), .. }) if stream.kind != Kind::Rejected => {
                rows.header(stream)
            }
            _ => table_rows::rejected_header(),
        }
    }

    /// Appends a row. If it is a pair that disagrees, `fields` has those fields as a JSON array.
    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        row: &Row<View<'_>, View<'_>>,
        fields: &str,
    ) -> Result<(), Box<UnknownMember>> {
        match &mut self.writer {
            Writer::Json(rows) => rows.write(out, row, fields),
            Writer::Table(rows) => rows.write(out, row, fields)?,
            Writer::Numbered(rows) => rows.write(out, row, fields),
        }
        Ok(())
    }
}

/// The row's records with their sides.
#[inline(always)]
pub(super) fn records<'a>(row: &Row<View<'a>, View<'a>>) -> impl Iterator<Item = (Side, View<'a>)> {
    [(Side::Left, row.left), (Side::Right, row.right)]
        .into_iter()
        .filter_map(|(side, record)| Some((side, record?)))
}

impl Style {
    #[inline(always)]
    pub(super) fn shows_position(self, kind: Kind) -> bool {
        self.positions || matches!(kind, Kind::Duplicate | Kind::Late)
    }
}
