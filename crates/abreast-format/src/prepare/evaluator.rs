//! Adds the fields to each record of a block, and decides whether it passes `--filter`.

use std::borrow::Cow;
use std::sync::Arc;

use super::numbers::{NumberReader, SeenNumber, Subject};
use super::prepared::{Outcome, PreparedRecord, PreparedRecords};
use super::scope::{ExpressionScope, Record, ScannedField, Slot, Slots};
use super::{Doubt, DoubtfulValue, Preparation, PreparedBlock};
use crate::annotated::{Spelling, start_annotated};
use crate::byte_range::ByteRange;
use crate::cell::{Cell, CellForm};
use crate::debezium::{self, UnwrappedEvent};
use crate::expression::{BorrowedScratch, Expression, Value};
use crate::json::{write_compact, write_string_bytes};
use crate::scan::{RecordVisitor, scan};
use crate::text::TextArena;
use crate::typed::{PackedBlock, RowSchema};
use crate::{Block, FieldPresence, Layout, RecordFault, SourceTypes};

/// Visits the records of one block.
pub(super) struct Evaluator<'a> {
    preparation: &'a Preparation,
    layout: &'a Layout,
    slots: &'a Slots<'a>,
    numbers: NumberReader<'a>,
    regex_scratch: BorrowedScratch<'a>,
    /// See [`Record::plain_text`].
    plain_text: Option<&'a str>,
    /// The block, and the texts that will be appended to it.
    texts: TextArena<'a>,
    /// The cell of each scanned field's constant.
    constant_cells: Vec<Cell>,
    /// The values of the current record's derived fields, and their cells.
    derived: Vec<Value<'a>>,
    derived_cells: Vec<Cell>,
    has_conditions_on_derived_fields: bool,
    /// A buffer for the JSON of a record's added fields.
    added: Vec<u8>,
    input_presence: FieldPresence,
    prepared: PreparedRecords,
}

impl<'a> Evaluator<'a> {
    pub fn prepare(preparation: &Preparation, block: &mut Block, names: &[String]) -> PreparedBlock {
        Self::run(preparation, block, names, false).0
    }

    /// Returns each text that the job reads as a number.
    pub fn evidence(preparation: &Preparation, block: &Block) -> Vec<SeenNumber> {
        Self::run(preparation, &mut block.clone(), &[], true).1
    }

    fn run(
        preparation: &Preparation,
        block: &mut Block,
        names: &[String],
        wants_evidence: bool,
    ) -> (PreparedBlock, Vec<SeenNumber>) {
        let slots = Slots::new(preparation, names, RowSchema::of_block(block));
        let columns =
            Vec::from_iter(slots.scanned.iter().map(|field| field.column.unwrap_or(field.name).to_owned()));
        let packed = PackedBlock::of(block).map(|rows| {
            let cells = Vec::from_iter(columns.iter().map(|name| rows.cells(&mut block.bytes, name)));
            (rows, cells)
        });
        let layout = Arc::clone(&block.layout);
        let mut evaluator = Evaluator::new(preparation, &layout, &slots, block);
        evaluator.numbers.evidence = wants_evidence.then(Vec::new);
        match &packed {
            Some((rows, cells)) => rows.scan(block, cells, &mut evaluator),
            None => scan(block, &columns, &mut evaluator),
        }
        let (derived, outcome, evidence) = evaluator.finish();
        block.bytes.reserve_exact(derived.len());
        block.bytes.extend_from_slice(&derived);
        (outcome, evidence)
    }

    /// Returns the texts to append to the block, the outcome, and the evidence.
    fn finish(self) -> (Vec<u8>, PreparedBlock, Vec<SeenNumber>) {
        let Evaluator { numbers, texts, input_presence, prepared, .. } = self;
        let outcome = PreparedBlock { records: Some(prepared), doubts: numbers.doubts, input_presence };
        (texts.derived, outcome, numbers.evidence.unwrap_or_default())
    }

    fn new(preparation: &'a Preparation, layout: &'a Layout, slots: &'a Slots<'a>, block: &'a Block) -> Self {
        let mut texts = TextArena::new(&block.bytes);
        let constant_cell = |field: &ScannedField<'_>| match field.constant {
            Some(value) => {
                Cell { range: texts.add_derived(|out| out.extend(value.bytes())), form: CellForm::Text }
            }
            None => Cell::default(),
        };
        let record_count = block.lines as usize + 1;
        let mut in_conditions = slots.of_expressions[preparation.side.derived.len()..].iter().flatten();
        let has_plain_cells =
            layout.types != SourceTypes::Unquoted && preparation.side.sameness.nulls.is_empty();
        Evaluator {
            regex_scratch: BorrowedScratch::default(),
            plain_text: has_plain_cells.then(|| simdutf8::basic::from_utf8(&block.bytes).ok()).flatten(),
            constant_cells: slots.scanned.iter().map(constant_cell).collect(),
            numbers: NumberReader::new(preparation, layout),
            derived: Vec::new(),
            derived_cells: Vec::new(),
            has_conditions_on_derived_fields: in_conditions.any(|slot| matches!(slot, Slot::Derived(_))),
            added: Vec::new(),
            input_presence: FieldPresence::new(preparation.side.inputs.len()),
            prepared: PreparedRecords {
                records: Vec::with_capacity(record_count),
                cells: Vec::with_capacity(record_count * slots.of_job.len()),
                cells_per_record: slots.of_job.len(),
            },
            preparation,
            layout,
            slots,
            texts,
        }
    }

    /// The scope for the expression with this index among the derived fields and the conditions.
    #[inline(always)]
    fn scope<'r>(
        &'r mut self,
        (index, expression): (usize, &'a Expression),
        subject: Subject<'a>,
        cells: &'r [Cell],
    ) -> ExpressionScope<'a, 'r> {
        let Evaluator { preparation, layout, slots, .. } = *self;
        ExpressionScope {
            record: Record {
                preparation,
                layout,
                slots,
                bytes: self.texts.block,
                plain_text: self.plain_text,
                cells,
                derived: &self.derived,
            },
            numbers: &mut self.numbers,
            regex_scratch: &mut self.regex_scratch,
            expression,
            slots: &slots.of_expressions[index],
            subject,
        }
    }

    #[inline]
    fn derive_fields(&mut self, cells: &[Cell]) {
        self.derived.clear();
        self.derived_cells.clear();
        for (index, (name, expression)) in self.preparation.side.derived.iter().enumerate() {
            let value = expression.evaluate(&mut self.scope((index, expression), (name, "--derive"), cells));
            let cell = self.cell_of_value(&value);
            self.derived_cells.push(cell);
            self.derived.push(value);
        }
    }

    /// A text that is a part of its record is not copied, so that a record with such a key is as small as any other.
    #[inline(always)]
    fn cell_of_value(&mut self, value: &Value<'_>) -> Cell {
        if let Value::Text(text) = value
            && let Some(start) =
                text.as_bytes().first().and_then(|first| self.texts.block.element_offset(first))
        {
            return Cell::new(start, start + text.len(), CellForm::Text);
        }
        let mut form = CellForm::Null;
        let range = self.texts.add_derived(|out| form = value.write(out));
        Cell { range, form }
    }

    #[inline]
    fn meets_conditions(&mut self, cells: &[Cell]) -> bool {
        let side = &*self.preparation.side;
        let mut conditions = (side.derived.len()..).zip(&side.conditions);
        conditions.all(|numbered| numbered.1.is_true(&mut self.scope(numbered, ("", "--filter"), cells)))
    }

    /// Returns a slot's cell, which may point beyond the block.
    #[inline]
    fn cell(&self, slot: Slot, cells: &[Cell]) -> Cell {
        match slot {
            Slot::Derived(index) => self.derived_cells[index],
            Slot::Scanned(index) if cells[index].form == CellForm::Absent => self.constant_cells[index],
            Slot::Scanned(index) => cells[index],
        }
    }

    /// Returns the unescaped text of a cell that may point beyond the block.
    fn text_of<'t>(texts: &'t TextArena<'_>, cell: Cell) -> Cow<'t, [u8]> {
        let raw = texts.get(cell.range);
        Cell { range: ByteRange::new(0, raw.len()), ..cell }.text(raw)
    }

    fn passes_where(&self, cells: &[Cell]) -> bool {
        let side = &*self.preparation.side;
        let values =
            self.slots.of_filter.iter().map(|&slot| Self::text_of(&self.texts, self.cell(slot, cells)));
        side.filter.accepts(values, &side.sameness)
    }

    fn check_numbers(&mut self, cells: &[Cell]) {
        for (&slot, (name, flag)) in
            self.slots.of_number_fields.iter().zip(&self.preparation.side.number_fields)
        {
            let cell = self.cell(slot, cells);
            if matches!(slot, Slot::Scanned(_)) && cell.range.end as usize <= self.texts.block.len() {
                self.numbers.check(cell, self.texts.block, (name, flag));
            } else if cell.form != CellForm::Number {
                self.numbers.check_text(self.texts.get(cell.range), (name, flag));
            }
        }
    }

    /// Returns the record with its annotation, if it needs one.
    fn annotate(&mut self, text: ByteRange, cells: &[Cell], added: &mut Vec<u8>) -> ByteRange {
        if self.preparation.drops_added_fields {
            return text;
        }
        added.clear();
        let scanned = self.slots.scanned.iter().enumerate().filter(|&(index, field)| {
            field.column.is_some() || (field.constant.is_some() && cells[index].form == CellForm::Absent)
        });
        let derived = self.preparation.side.derived_names().enumerate();
        let fields = scanned
            .map(|(index, field)| (field.name, Slot::Scanned(index)))
            .chain(derived.map(|(index, name)| (name.as_str(), Slot::Derived(index))));
        for (name, slot) in fields {
            added.push(if added.is_empty() { b'{' } else { b',' });
            write_string_bytes(added, name.as_bytes());
            added.push(b':');
            let cell = self.cell(slot, cells);
            match cell.kind() {
                CellForm::Absent | CellForm::Null => added.extend_from_slice(b"null"),
                CellForm::Text => write_string_bytes(added, &Self::text_of(&self.texts, cell)),
                _ => write_compact(added, self.texts.get(cell.range)),
            }
        }
        let spelling = self.preparation.spelling(self.layout);
        if !added.is_empty() {
            added.push(b'}');
        } else if spelling == Spelling::default() {
            return text;
        }
        let own = text.slice(self.texts.block);
        self.texts.add_derived(|out| {
            start_annotated(out, spelling, own);
            out.extend_from_slice(added);
        })
    }

    /// Keeps a readable record for the job. Without `cells`, all its fields are absent.
    #[inline]
    fn keep(&mut self, text: ByteRange, line: u64, outcome: Outcome, cells: Option<&[Cell]>) {
        for &slot in &self.slots.of_job {
            self.prepared.cells.push(cells.map(|cells| self.cell(slot, cells)).unwrap_or_default());
        }
        self.prepared.records.push(PreparedRecord { text, line, outcome });
    }

    fn doubt(&mut self, doubt: Doubt, text: &[u8], line: u64) {
        self.numbers.doubts.push(DoubtfulValue::new(doubt, text, line, self.numbers.records_before));
    }

    fn observe_inputs(&mut self, text: ByteRange, cells: &[Cell]) {
        if !self.input_presence.has_seen_all() {
            let inputs =
                (0..self.preparation.side.inputs.len()).map(|index| self.cell(Slot::Scanned(index), cells));
            let inputs = Vec::from_iter(inputs);
            self.input_presence.observe(
                &self.layout.syntax,
                || text.slice(self.texts.block),
                &inputs,
                Some(0),
            );
        }
    }
}

impl RecordVisitor for Evaluator<'_> {
    #[inline]
    fn record(&mut self, mut text: ByteRange, line: u64, cells: &[Cell]) {
        if self.preparation.side.has_change_events {
            match debezium::classify(text, self.texts.block) {
                UnwrappedEvent::Row { has_placeholder: false } => {}
                UnwrappedEvent::Row { has_placeholder: true } => {
                    self.doubt(Doubt::UnavailableValue, debezium::PLACEHOLDER, line)
                }
                UnwrappedEvent::WithoutRow => return self.keep(text, line, Outcome::Filtered, None),
                UnwrappedEvent::Invalid { event, problem } => return self.unreadable(event, line, problem),
            }
        }
        self.observe_inputs(text, cells);
        self.numbers.line = line;
        let earlier_doubts = self.numbers.doubts.len();
        self.derive_fields(cells);
        let doubts_in_derived = earlier_doubts..self.numbers.doubts.len();
        let fails_filter = self.preparation.side.is_filter_a_condition && !self.passes_where(cells);
        let passes = !fails_filter && self.meets_conditions(cells);
        if passes {
            self.check_numbers(cells);
            self.numbers.records_before += 1;
        } else if fails_filter || !self.has_conditions_on_derived_fields {
            // Nothing depends on the derived fields of this record.
            self.numbers.doubts.drain(doubts_in_derived);
        }
        if passes || self.preparation.side.annotates_filtered {
            let mut added = std::mem::take(&mut self.added);
            text = self.annotate(text, cells, &mut added);
            self.added = added;
        }
        if self.numbers.doubts.len() > earlier_doubts && !self.passes_where(cells) {
            self.numbers.doubts.truncate(earlier_doubts);
        }
        self.keep(text, line, if passes { Outcome::Passed } else { Outcome::Filtered }, Some(cells));
    }

    fn unreadable(&mut self, text: ByteRange, line: u64, fault: RecordFault) {
        self.prepared.records.push(PreparedRecord { text, line, outcome: Outcome::Unreadable(fault.into()) });
    }

    fn swallowed_rows(&mut self, text: &[u8], line: u64) {
        self.doubt(Doubt::SwallowedRows, text, line);
    }
}
