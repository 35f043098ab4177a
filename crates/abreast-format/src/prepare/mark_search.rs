//! Looks through a partition's first records for a number that settles its decimal mark.

use serde::{Deserialize, Serialize};

use super::evaluator::Evaluator;
use super::numbers::{SeenNumber, is_risky_to_assume_point};
use super::{Compared, Preparation, SidePreparation};
use crate::Block;
use crate::cell::{Cell, CellForm};
use crate::number::{DecimalMark, MarkEvidence, WrittenNumber};
use crate::scan::{all_fields, for_each_record};
use crate::text::{excerpt, trim};

/// How many of a partition's records are searched.
const SEARCHED_RECORDS: usize = 1_000;

/// A number such as `1,250` that was read with the decimal point, although nothing had settled that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AmbiguousNumber {
    /// The line of its record.
    pub line: u64,
    /// The number as it is written.
    pub text: String,
}

/// The search in one partition. Its result does not depend on where the blocks end.
///
/// The numbers that count are those that a flag or an expression reads as numbers. If no flag names any, all compared
/// fields count too, since the other side may have typed numbers. Such a field may well be a list such as `1,2`, so it
/// settles the comma only if no number in its record has the point.
#[derive(Debug)]
pub struct MarkSearch {
    counts_compared_fields: bool,
    records_left: usize,
    proven: Option<DecimalMark>,
    has_ambiguous_number: bool,
    first_risky_in_compared: Option<AmbiguousNumber>,
}

impl MarkSearch {
    /// Returns `None` if the job reads no text of this side as a number. `meets_typed_numbers` says whether the other
    /// side may have any.
    pub fn new(side: &SidePreparation, meets_typed_numbers: bool) -> Option<Self> {
        let has_number_fields = !side.number_fields.is_empty();
        let counts_compared_fields =
            !has_number_fields && meets_typed_numbers && !matches!(side.compared, Compared::None);
        (has_number_fields || side.has_expressions() || counts_compared_fields).then_some(MarkSearch {
            counts_compared_fields,
            records_left: SEARCHED_RECORDS,
            proven: None,
            has_ambiguous_number: false,
            first_risky_in_compared: None,
        })
    }

    /// Whether further blocks can show nothing more.
    pub fn is_over(&self) -> bool {
        self.proven.is_some() || self.records_left == 0
    }

    /// Whether the blocks so far cannot be read until the search is over.
    pub fn awaits_proof(&self) -> bool {
        self.has_ambiguous_number && !self.is_over()
    }

    /// Returns the mark that a number has settled.
    pub fn proven(&self) -> Option<DecimalMark> {
        self.proven
    }

    /// Returns the first number that deserves a warning if it meets a typed one, unless the mark is settled. Numbers
    /// that a flag or an expression reads are not among these, since each of them is [doubted](super::Doubt) anyway.
    pub fn first_risky_number(&self) -> Option<&AmbiguousNumber> {
        self.first_risky_in_compared.as_ref().filter(|_| self.proven.is_none())
    }

    /// Searches the partition's next block.
    pub fn observe(&mut self, block: &Block, preparation: &Preparation) {
        if self.is_over() {
            return;
        }
        let side = &*preparation.side;
        let reads_numbers = !side.number_fields.is_empty() || side.has_expressions();
        let (last_line, compared) = self.count_records(block, side);
        let read = if reads_numbers { Evaluator::evidence(preparation, block) } else { Vec::new() };
        let mut numbers =
            Vec::from_iter(read.iter().chain(&compared).filter(|number| number.line <= last_line));
        numbers.sort_by_key(|number| number.line);
        for number in numbers {
            match number.evidence {
                MarkEvidence::Irrelevant => {}
                MarkEvidence::Proves(mark) => {
                    self.proven = Some(mark);
                    return;
                }
                MarkEvidence::Ambiguous(_) => self.has_ambiguous_number = true,
            }
        }
        let is_risky = |number: &&SeenNumber| matches!(number.evidence, MarkEvidence::Ambiguous(separator) if is_risky_to_assume_point(separator, &block.layout));
        if let Some(number) = compared.iter().find(is_risky) {
            let risky = || AmbiguousNumber { line: number.line, text: excerpt(&number.text) };
            self.first_risky_in_compared.get_or_insert_with(risky);
        }
    }

    /// Counts the block's records that are searched. Returns the line of the last, and the numbers in their compared
    /// fields if those count.
    fn count_records(&mut self, block: &Block, side: &SidePreparation) -> (u64, Vec<SeenNumber>) {
        if block.is_packed() {
            let searched = self.records_left.min(block.lines as usize);
            self.records_left -= searched;
            return (block.first_line + searched as u64 - 1, Vec::new());
        }
        let mut last_line = 0;
        let mut numbers = Vec::new();
        let names = if let Compared::Listed(names) = &side.compared { &names[..] } else { &[] };
        for_each_record(block, names, |record, line, cells| {
            if self.records_left == 0 {
                return;
            }
            self.records_left -= 1;
            last_line = line;
            if self.counts_compared_fields && names.is_empty() {
                let record = record.slice(&block.bytes);
                let cells = all_fields(&block.layout.syntax, record).into_iter().map(|(_, cell)| cell);
                numbers.extend(numbers_among(cells, record, block, line));
            } else if self.counts_compared_fields {
                numbers.extend(numbers_among(cells.iter().copied(), &block.bytes, block, line));
            }
        });
        (last_line, numbers)
    }
}

/// The texts among one record's cells that are numbers. Those that prove the comma come last.
fn numbers_among(
    cells: impl Iterator<Item = Cell>,
    bytes: &[u8],
    block: &Block,
    line: u64,
) -> Vec<SeenNumber> {
    let texts =
        cells.filter(|&cell| cell.form == CellForm::Text && !block.layout.is_typed_number(cell, bytes));
    let seen = texts.filter_map(|cell| {
        let text = trim(cell.range.slice(bytes));
        let evidence = WrittenNumber::parse(text)?.evidence;
        (evidence != MarkEvidence::Irrelevant).then(|| SeenNumber { line, evidence, text: text.to_vec() })
    });
    let mut numbers = Vec::from_iter(seen);
    numbers.sort_by_key(|number| number.evidence == MarkEvidence::Proves(DecimalMark::Comma));
    numbers
}
