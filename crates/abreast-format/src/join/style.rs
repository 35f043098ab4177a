//! The format of a join's output, and the file that each kind of row goes to.

use std::str::FromStr;

use abreast_core::join::Kind;
use abreast_core::{InvalidValue, Side, Sides};

/// How a join's rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// A JSON object on each line.
    JsonLines,
    /// CSV with a header.
    Csv,
    /// Apache Parquet, with the same columns as CSV and the types of the input.
    Parquet,
    /// One Excel workbook, with a sheet of totals and then a sheet for each file that CSV would have.
    Xlsx,
}

impl OutputFormat {
    /// Every format.
    pub const ALL: &[OutputFormat] = &[Self::JsonLines, Self::Csv, Self::Parquet, Self::Xlsx];

    /// Returns the name that `--format` takes, which is also the extension of the files.
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
            Self::Parquet => "parquet",
            Self::Xlsx => "xlsx",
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

/// The options that shape a join's output.
#[derive(Clone, Copy, Debug)]
pub struct OutputStyle {
    /// How the rows are written.
    pub format: OutputFormat,
    /// Whether each kind of row has its own file.
    pub by_kind: bool,
    /// Whether every row shows its records' source and line. Late, duplicate and rejected rows always do.
    pub positions: bool,
    /// Whether a CSV cell that a spreadsheet would run as a formula is prefixed with `'`.
    pub escape_formulas: bool,
    /// Whether pairs are compared. If so, mismatched and corrected rows have a column for the differing
    /// fields.
    pub compares: bool,
    /// If set, rows are written as [`NumberedRow`](super::NumberedRow)s instead of in `format`. The value
    /// says for each side whether the rows include its records as JSON.
    pub numbered: Option<Sides<bool>>,
}

/// One file of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputStream {
    pub(super) kind: Kind,
    /// The side, for a kind that has a file for each side.
    pub(super) side: Option<Side>,
}

impl OutputStream {
    /// One more than the highest [`index`](Self::index).
    pub const COUNT: usize = 3 * Kind::ALL.len();

    /// Returns an index that differs for each stream of one style.
    #[inline]
    pub fn index(self) -> usize {
        3 * self.kind as usize + self.side.map_or(0, |side| 1 + side as usize)
    }

    /// Returns the kind of the stream's rows. If all kinds share one stream, the result is [`Kind::Matched`].
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// Returns the name of the stream's file without its extension, such as `late-left`.
    pub fn name(self) -> String {
        self.side.map_or(self.kind.to_string(), |side| format!("{}-{side}", self.kind))
    }

    /// Whether the file is written even if it has no rows.
    pub fn always_exists(self) -> bool {
        matches!(self.kind, Kind::Matched | Kind::Pending | Kind::Orphaned)
    }
}

impl OutputStyle {
    /// Creates a style with a file for each kind, and every other option off.
    pub fn by_kind(format: OutputFormat) -> Self {
        OutputStyle {
            format,
            by_kind: true,
            positions: false,
            escape_formulas: false,
            compares: false,
            numbered: None,
        }
    }

    /// Whether the files have fixed columns, as CSV and Parquet do.
    pub fn has_header(self) -> bool {
        self.format != OutputFormat::JsonLines
    }

    /// Returns the stream for rejected rows.
    pub fn rejected_stream(self) -> OutputStream {
        self.stream(Kind::Rejected, Side::Left)
    }

    /// Returns the stream for rows of this kind about a record of this side.
    #[inline]
    pub fn stream(self, kind: Kind, side: Side) -> OutputStream {
        self.stream_under(kind, side, false)
    }

    /// As [`stream`](Self::stream). With `has_revisions`, superseded records come from both sides.
    #[inline]
    pub(super) fn stream_under(self, kind: Kind, side: Side, has_revisions: bool) -> OutputStream {
        let has_both_sides = match kind {
            Kind::Late | Kind::Duplicate | Kind::Member => true,
            Kind::Superseded => has_revisions,
            _ => false,
        };
        // The two sides have different columns, so they cannot share a file that has a header.
        let side = (self.has_header() && has_both_sides).then_some(side);
        OutputStream { kind: if self.by_kind { kind } else { Kind::Matched }, side }
    }

    /// Returns every stream with the name of its file, such as `late-left.csv`. The rows of a workbook's sheet are
    /// gathered in a file such as `late-left.sheet`.
    pub fn files(self) -> Vec<(OutputStream, String)> {
        let mut streams = Vec::new();
        for &kind in Kind::ALL {
            for has_revisions in [false, true] {
                for stream in Side::BOTH.map(|side| self.stream_under(kind, side, has_revisions)) {
                    if !streams.contains(&stream) {
                        streams.push(stream);
                    }
                }
            }
        }
        let extension = if self.format == OutputFormat::Xlsx { "sheet" } else { self.format.name() };
        streams.into_iter().map(|stream| (stream, format!("{}.{extension}", stream.name()))).collect()
    }

    #[inline(always)]
    pub(super) fn shows_position(self, kind: Kind) -> bool {
        self.positions || matches!(kind, Kind::Duplicate | Kind::Late)
    }
}
