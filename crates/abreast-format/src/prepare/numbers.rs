//! Reads the texts that have to be numbers under a partition's decimal mark, and notes those that are doubtful.

use super::{Doubt, DoubtfulValue, Preparation};
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::expression::Exact;
use crate::number::{DecimalMark, MarkEvidence, WrittenNumber, non_finite};
use crate::scan::{RecordVisitor, scan};
use crate::text::{TextArena, trim};
use crate::typed::PackedBlock;
use crate::{Block, Layout, RecordFault};

/// A field, and the flag that makes it be read as a number.
pub(super) type Subject<'a> = (&'a str, &'static str);

/// A number, with what it shows about the decimal mark.
pub(super) struct SeenNumber {
    pub line: u64,
    pub evidence: MarkEvidence,
    pub text: Vec<u8>,
}

pub(super) struct NumberReader<'a> {
    preparation: &'a Preparation,
    layout: &'a Layout,
    pub doubts: Vec<DoubtfulValue>,
    /// The line of the current record.
    pub line: u64,
    /// How many records have passed so far.
    pub records_before: usize,
    /// If this is set, it gets each number that is read.
    pub evidence: Option<Vec<SeenNumber>>,
}

impl<'a> NumberReader<'a> {
    pub fn new(preparation: &'a Preparation, layout: &'a Layout) -> Self {
        NumberReader { preparation, layout, doubts: Vec::new(), line: 0, records_before: 0, evidence: None }
    }

    pub fn mark(&self) -> DecimalMark {
        self.preparation.decimal_mark.unwrap_or_default()
    }

    #[cold]
    pub fn report(&mut self, doubt: Doubt, text: &[u8], (field, flag): Subject<'_>) {
        let value = DoubtfulValue::new(doubt, text, self.line, self.records_before);
        self.doubts.push(DoubtfulValue { field: field.to_owned(), flag, ..value });
    }

    #[inline]
    fn doubt_about(&self, number: &WrittenNumber<'_>) -> Option<Doubt> {
        match number.evidence {
            _ if number.contradicts(self.mark()) => Some(Doubt::ContradictsMark(self.mark())),
            MarkEvidence::Ambiguous(separator) if self.preparation.decimal_mark.is_none() => {
                is_risky_to_assume_point(separator, self.layout).then_some(Doubt::MarkAssumed)
            }
            _ => None,
        }
    }

    /// Returns the number of a text that has only digits, a minus and a point, if [`read`](Self::read) would have nothing
    /// to note about it.
    #[inline(always)]
    pub fn read_plain(&self, text: &[u8]) -> Option<Exact> {
        let number = Exact::parse_short(text)?;
        let is_beyond_doubt = match self.preparation.decimal_mark {
            Some(DecimalMark::Point) => true,
            Some(DecimalMark::Comma) => !text.contains(&b'.'),
            None => number.scale() != 3,
        };
        (is_beyond_doubt && self.evidence.is_none()).then_some(number)
    }

    /// Returns `None` for a blank text, and after reporting one that is no number under the mark.
    #[inline]
    pub fn read<'t>(&mut self, text: &'t [u8], subject: Subject<'_>) -> Option<WrittenNumber<'t>> {
        let text = trim(text);
        let Some(number) = WrittenNumber::parse(text) else {
            if !text.is_empty() {
                self.report(Doubt::NotANumber, text, subject);
            }
            return None;
        };
        if let Some(evidence) = &mut self.evidence {
            evidence.push(SeenNumber { line: self.line, evidence: number.evidence, text: text.to_vec() });
        }
        if let Some(doubt) = self.doubt_about(&number) {
            self.report(doubt, text, subject);
        }
        (!number.contradicts(self.mark())).then_some(number)
    }

    /// Reports the value of a field that is compared as a number, unless it is one or is null.
    pub fn check(&mut self, cell: Cell, bytes: &[u8], subject: Subject<'_>) {
        if matches!(cell.kind(), CellForm::Text | CellForm::Bool) && !self.layout.is_typed_number(cell, bytes)
        {
            self.check_text(&cell.text(bytes), subject);
        }
    }

    pub fn check_text(&mut self, text: &[u8], subject: Subject<'_>) {
        let text = trim(text);
        if !self.preparation.side.sameness.is_null(text) && non_finite(text).is_none() {
            self.read(text, subject);
        }
    }
}

/// Whether a number such as `1,250` or `1.250` may well have been written with the decimal comma in mind. Tables with
/// semicolons come from the countries that use it.
pub(super) fn is_risky_to_assume_point(separator: DecimalMark, layout: &Layout) -> bool {
    separator == DecimalMark::Comma || layout.syntax.table().is_some_and(|table| table.delimiter == b';')
}

/// Checks the fields that are compared as numbers, in a block whose records need no other preparation.
pub(super) fn check(preparation: &Preparation, block: &mut Block) -> Vec<DoubtfulValue> {
    let side = &*preparation.side;
    let number_names = side.number_fields.iter().map(|(name, _)| name);
    let names = Vec::from_iter(side.filter.names.iter().chain(number_names).cloned());
    let packed = PackedBlock::of(block).map(|rows| {
        let cells_of = |(index, name): (usize, &String)| {
            let is_typed_number = index >= side.filter.names.len() && rows.has_fixed_size(name);
            if is_typed_number {
                rows.presence(&mut block.bytes, name)
            } else {
                rows.cells(&mut block.bytes, name)
            }
        };
        let cells = Vec::from_iter(names.iter().enumerate().map(cells_of));
        (rows, cells)
    });
    let numbers = NumberReader::new(preparation, &block.layout);
    let mut checker = NumberChecker { numbers, texts: TextArena::new(&block.bytes) };
    match &packed {
        Some((rows, cells)) => rows.scan(block, cells, &mut checker),
        None => scan(block, &names, &mut checker),
    }
    checker.numbers.doubts
}

/// Gets the fields of `--where`, and then those that are compared as numbers.
struct NumberChecker<'a> {
    numbers: NumberReader<'a>,
    texts: TextArena<'a>,
}

impl RecordVisitor for NumberChecker<'_> {
    fn record(&mut self, _: ByteRange, line: u64, cells: &[Cell]) {
        let side = &*self.numbers.preparation.side;
        self.numbers.line = line;
        if side.filter.passes(&mut self.texts, cells, &side.sameness) {
            for (&cell, (name, flag)) in cells[side.filter.names.len()..].iter().zip(&side.number_fields) {
                self.numbers.check(cell, self.texts.block, (name, flag));
            }
        }
        self.numbers.records_before += 1;
    }

    fn unreadable(&mut self, _: ByteRange, _: u64, _: RecordFault) {}

    fn fast_path_fields(&self) -> Option<[usize; 3]> {
        let side = &self.numbers.preparation.side;
        let last = side.number_fields.len() - 1;
        (side.filter.names.is_empty() && last < 3).then(|| [0, 1, 2].map(|field| last.min(field)))
    }

    #[inline(always)]
    fn try_fast_path(&mut self, _: ByteRange, _: u64, plain: impl Fn(usize) -> Option<ByteRange>) -> bool {
        let is_beyond_doubt = |field: usize| {
            let Some(text) = plain(field).map(|text| text.slice(self.texts.block)) else { return false };
            self.numbers.read_plain(text).is_some()
                || WrittenNumber::parse(text)
                    .is_some_and(|number| self.numbers.doubt_about(&number).is_none())
        };
        let are_all_numbers = (0..self.numbers.preparation.side.number_fields.len()).all(is_beyond_doubt);
        self.numbers.records_before += usize::from(are_all_numbers);
        are_all_numbers
    }
}
