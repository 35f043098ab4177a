//! Encoded rows, and what encodes them as a shard writes them.

use abreast_core::join::{Row, Rows};
use abreast_core::reorder::{Run, Slice, Turn, merge};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::compare::{Comparison, FieldDifference, fields_to_json};
use abreast_format::join::{Encoder, Held, Stream, Style, UnknownMember, View};

use super::Encoding;
use super::labeller::Labeller;
use crate::base::error::Result;
use crate::join::findings::observer::{Observer, Trouble};
use crate::join::plan::JoinPlan;

/// Where one row's bytes are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Written {
    turn: Turn,
    start: usize,
    length: u32,
    stream: u32,
}

/// Rows in order of their turns, with the bytes of each stream together.
#[derive(Debug, Default)]
pub(crate) struct Piece {
    pub streams: [Vec<u8>; Stream::COUNT],
    rows: Vec<Written>,
    /// If a report is wanted.
    pub troubles: Vec<Trouble>,
}

impl Run for Piece {
    type Item = Written;

    fn items(&self) -> &[Written] {
        &self.rows
    }

    #[inline]
    fn turn(row: &Written) -> Turn {
        row.turn
    }

    fn pinned_bytes(&self) -> usize {
        self.streams.iter().map(Vec::capacity).sum::<usize>() + self.rows.capacity() * size_of::<Written>()
    }
}

impl Piece {
    /// Adds the row that `write` appends, and returns its length.
    #[inline(always)]
    pub fn add(&mut self, turn: Turn, stream: Stream, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let bytes = &mut self.streams[stream.index()];
        let start = bytes.len();
        write(bytes);
        let length = bytes.len() - start;
        self.rows.push(Written { turn, start, length: length as u32, stream: stream.index() as u32 });
        length
    }

    /// The slices' rows, interleaved. Nothing is left to sort, so the result has no index of rows.
    pub fn collate(slices: &[Slice<Piece>]) -> Piece {
        let mut sizes = [0; Stream::COUNT];
        slices
            .iter()
            .flat_map(Slice::items)
            .for_each(|row| sizes[row.stream as usize] += row.length as usize);
        let mut streams = sizes.map(Vec::with_capacity);
        for place in merge(slices) {
            let slice = &slices[place.slice as usize];
            let Written { start, length, stream, .. } = slice.items()[place.item as usize];
            streams[stream as usize]
                .extend_from_slice(&slice.run.streams[stream as usize][start..start + length as usize]);
        }
        Piece { streams, ..Piece::default() }
    }
}

/// Encodes one shard's rows.
pub(crate) struct PieceWriter {
    piece: Piece,
    bytes: usize,
    enough_bytes: usize,
    encoder: Option<(Encoder, Style)>,
    edition: Option<usize>,
    comparison: Option<Comparison>,
    /// The fields in which the pair that is about to be written disagrees, and those as JSON.
    fields: (Vec<FieldDifference>, String),
    /// If a report is wanted.
    pub observer: Option<Box<Observer>>,
    /// If rows go to a publisher.
    labeller: Option<Box<Labeller>>,
    failure: Option<Box<UnknownMember>>,
    /// The sizes of the last piece's parts, which the next will be close to.
    last_sizes: ([usize; Stream::COUNT], usize),
}

impl PieceWriter {
    pub fn new(plan: &JoinPlan) -> Self {
        let enough_bytes = 4 * plan.budget.block_bytes;
        PieceWriter {
            piece: Piece::default(),
            bytes: 0,
            enough_bytes,
            encoder: None,
            edition: None,
            comparison: plan.comparison.clone(),
            fields: Default::default(),
            observer: plan.wants_report.then(|| Box::new(Observer::new(&plan.fields))),
            labeller: plan.publishes.then(|| Box::new(Labeller::new(&plan.fields))),
            failure: None,
            last_sizes: Default::default(),
        }
    }

    pub fn prepare(&mut self, encoding: &Encoding, style: Style) {
        if self.edition.replace(encoding.edition) != Some(encoding.edition) {
            self.encoder = Some((encoding.encoder.clone(), style));
        }
    }

    #[inline]
    pub fn has_enough(&self) -> bool {
        self.bytes >= self.enough_bytes
    }

    pub fn last_turn(&self) -> Turn {
        self.piece.rows.last().expect("a piece that is full has rows").turn
    }

    pub fn take_piece(&mut self, plan: &JoinPlan) -> Result<Piece> {
        if let Some(UnknownMember { partition, line, name }) = self.failure.take().as_deref() {
            let problem = format!(
                "the record has a field '{name}' that the first record of a live input lacked, so the header \
                 has no column for it; pass --format jsonl, or read a finished file"
            );
            return Err(plan.partitions[*partition].error(Some(*line), problem));
        }
        self.bytes = 0;
        self.piece.troubles =
            self.observer.as_mut().map(|observer| std::mem::take(&mut observer.troubles)).unwrap_or_default();
        self.last_sizes = (self.piece.streams.each_ref().map(Vec::len), self.piece.rows.len());
        Ok(std::mem::take(&mut self.piece))
    }

    /// Returns whether the pair disagrees.
    #[inline(never)]
    fn compare(&mut self, left: View<'_>, right: View<'_>) -> bool {
        let (Some(comparison), Some((encoder, _))) = (&self.comparison, &self.encoder) else { return false };
        let fields = comparison.differences(Sides::new(encoder.record(left), encoder.record(right)));
        if fields.is_empty() {
            return false;
        }
        let json = fields_to_json(&fields);
        self.fields = (fields, json);
        true
    }

    #[cold]
    fn reserve(&mut self) {
        let with_slack = |size: usize| size + size / 2;
        self.piece.streams =
            self.last_sizes.0.map(|size| Vec::with_capacity(with_slack(size.min(self.enough_bytes))));
        self.piece.rows = Vec::with_capacity(with_slack(self.last_sizes.1.min(self.enough_bytes)));
    }
}

impl<const N: usize> Rows<Held<N>> for PieceWriter {
    #[inline(always)]
    fn write<'a>(&mut self, turn: Turn, row: Row<View<'a>, View<'a>>)
    where
        Held<N>: 'a,
    {
        if self.bytes == 0 {
            self.reserve();
        }
        let (encoder, style) =
            self.encoder.as_mut().expect("rows are written only once every header is known");
        if let Some(observer) = &mut self.observer {
            observer.see(turn, &row, encoder, &self.fields.0);
        }
        let stream = style.stream(row.kind, if row.left.is_some() { Side::Left } else { Side::Right });
        self.bytes += 1 + self.piece.add(turn, stream, |out| {
            if let Some(labeller) = &mut self.labeller {
                labeller.write(out, (turn, &row), encoder, &self.fields.1);
            } else if let Err(unknown) = encoder.write(out, &row, &self.fields.1) {
                self.failure.get_or_insert(unknown);
            }
        });
    }

    #[inline(always)]
    fn disagree<'a>(&mut self, left: View<'a>, right: View<'a>) -> bool
    where
        Held<N>: 'a,
    {
        self.comparison.is_some() && self.compare(left, right)
    }

    #[inline(always)]
    fn count_open(&mut self, at: Timestamp, change: i64) {
        if let Some(observer) = &mut self.observer {
            observer.count_open(at, change);
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.has_enough()
    }
}
