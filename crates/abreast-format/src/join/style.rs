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
}

impl OutputFormat {
    /// Every format.
    pub const ALL: &[OutputFormat] = &[Self::JsonLines, Self::Csv, Self::Parquet];

    /// Returns the name that `--format` takes, which is also the extension of the files.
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
    pub const COUNT: usize = 2 * Kind::ALL.len();

    /// Returns an index that differs for each stream of one style.
    #[inline]
    pub fn index(self) -> usize {
        2 * self.kind as usize + usize::from(self.side == Some(Side::Right))
    }

    /// Returns the kind of the stream's rows. If all kinds share one stream, the result is [`Kind::Matched`].
    pub fn kind(self) -> Kind {
        self.kind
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
        // Late and duplicate records come from both sides, whose columns differ.
        let is_split = self.has_header() && matches!(kind, Kind::Late | Kind::Duplicate);
        OutputStream { kind: if self.by_kind { kind } else { Kind::Matched }, side: is_split.then_some(side) }
    }

    /// Returns every stream with the name of its file, such as `late-left.csv`.
    pub fn files(self) -> Vec<(OutputStream, String)> {
        let mut streams: Vec<_> =
            Kind::ALL.iter().flat_map(|&kind| Side::BOTH.map(|side| self.stream(kind, side))).collect();
        streams.dedup();
        let suffix = |stream: OutputStream| stream.side.map(|side| format!("-{side}")).unwrap_or_default();
        streams
            .into_iter()
            .map(|stream| (stream, format!("{}{}.{}", stream.kind, suffix(stream), self.format.name())))
            .collect()
    }

    #[inline(always)]
    pub(super) fn shows_position(self, kind: Kind) -> bool {
        self.positions || matches!(kind, Kind::Duplicate | Kind::Late)
    }
}
