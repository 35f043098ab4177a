//! The columns that abreast adds after the fields of a row's records, in the formats that have columns.

use abreast_core::join::{Kind, Row};
use abreast_core::{Amount, Side, Sides};

use super::cell_writer::CellWriter;
use super::{ColumnContent, OutputFormat, OutputStream, OutputStyle, RecordView, RowDetails, RowExtras};
use crate::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddedColumn {
    /// A workbook's column for an amount that is in none of its record's columns.
    Amount(Side),
    Delay,
    Rule,
    Group,
    GroupKey,
    Currency,
    Records(Side),
    /// A side's sum of the first summed field.
    Sum(Side),
    Difference,
    Corrects,
    Fields,
    Source(Side),
    Line(Side),
    LateBy,
    Ambiguous,
    CutShort,
    Conflict,
}

impl OutputStream {
    /// The sides whose records the stream's rows have.
    pub(super) fn sides(self) -> &'static [Side] {
        match (self.kind, self.side) {
            (Kind::Matched | Kind::Mismatched | Kind::Corrected, _) => &Side::BOTH,
            (Kind::Balanced | Kind::Unbalanced, _) => &[],
            (Kind::Pending, _) | (_, Some(Side::Left)) => &[Side::Left],
            _ => &[Side::Right],
        }
    }

    /// The name of a column that is about one side's record. In a pair it starts with the side.
    pub(super) fn column_name(self, side: Side, name: &str) -> String {
        if self.sides().len() == 2 { format!("{side}_{name}") } else { name.to_owned() }
    }
}

/// The added columns of a stream, in order.
pub(super) fn added_columns(
    stream: OutputStream,
    style: OutputStyle,
    extras: &RowExtras,
    adds_amount: Sides<bool>,
) -> Vec<AddedColumn> {
    use AddedColumn::*;
    let kind = stream.kind;
    let sides = stream.sides();
    let (is_pair, is_total) = (sides.len() == 2, sides.is_empty());
    let is_of_group = is_total || kind == Kind::Member;
    let is_unmatched = matches!(kind, Kind::Pending | Kind::Orphaned);
    let can_correct = match kind {
        Kind::Corrected | Kind::Superseded => true,
        Kind::Member => extras.has_alarms,
        Kind::Duplicate => extras.has_alarms && extras.has_revisions,
        _ => false,
    };
    let positions = Vec::from_iter(sides.iter().flat_map(|&side| [Source(side), Line(side)]));
    let amounts = Vec::from_iter(sides.iter().filter(|&&side| adds_amount[side]).map(|&side| Amount(side)));
    let choices: [(bool, &[AddedColumn]); 14] = [
        (true, &amounts),
        (is_pair, &[Delay]),
        ((is_pair || is_of_group) && !extras.rule_names.is_empty(), &[Rule]),
        (is_of_group, &[Group]),
        (is_total, &[GroupKey]),
        (is_total && extras.has_currency, &[Currency]),
        (
            is_total,
            &[Records(Side::Left), Records(Side::Right), Sum(Side::Left), Sum(Side::Right), Difference],
        ),
        (can_correct, &[Corrects]),
        (is_total || (style.compares && matches!(kind, Kind::Mismatched | Kind::Corrected)), &[Fields]),
        (style.shows_position(kind), &positions),
        (kind == Kind::Late, &[LateBy]),
        (is_unmatched && extras.marks_ambiguous, &[Ambiguous]),
        ((is_unmatched || kind == Kind::Unbalanced) && extras.marks_cut_short, &[CutShort]),
        (kind == Kind::Duplicate && extras.marks_conflicts, &[Conflict]),
    ];
    choices.into_iter().filter(|&(is_shown, _)| is_shown).flat_map(|(_, columns)| columns).copied().collect()
}

impl RowExtras {
    /// Returns the names of the columns that are added to rows of this kind, unless the records have the same names.
    pub fn added_column_names(&self, style: OutputStyle, kind: Kind) -> Vec<String> {
        let stream = style.stream_under(kind, Side::Right, self.has_revisions);
        let columns = added_columns(stream, style, self, Sides::default());
        columns.into_iter().map(|column| column.name_and_content(stream).0).collect()
    }
}

impl AddedColumn {
    pub fn name_and_content(self, stream: OutputStream) -> (String, ColumnContent) {
        use ColumnContent::{Line, Seconds, Text};
        let (name, content) = match self {
            AddedColumn::Amount(side) => return (stream.column_name(side, "amount"), Text),
            AddedColumn::Source(side) => return (stream.column_name(side, "source"), Text),
            AddedColumn::Line(side) => return (stream.column_name(side, "line"), Line),
            AddedColumn::Records(side) => return (format!("{side}_records"), Line),
            AddedColumn::Sum(side) => return (format!("{side}_sum"), Text),
            AddedColumn::Delay => ("delay", Seconds),
            AddedColumn::Rule => ("rule", Text),
            AddedColumn::Group => ("group", Text),
            AddedColumn::GroupKey => ("key", Text),
            AddedColumn::Currency => ("currency", Text),
            AddedColumn::Difference => ("difference", Text),
            AddedColumn::Corrects => ("corrects", Text),
            AddedColumn::Fields => ("fields", Text),
            AddedColumn::LateBy => ("late_by", Seconds),
            AddedColumn::Ambiguous => ("ambiguous", Text),
            AddedColumn::CutShort => ("cut_short", Text),
            AddedColumn::Conflict => ("conflict", Text),
        };
        (name.to_owned(), content)
    }

    /// Whether the column is true or false.
    pub fn is_flag(self) -> bool {
        matches!(self, AddedColumn::Ambiguous | AddedColumn::CutShort | AddedColumn::Conflict)
    }
}

/// All that the added columns of one row are made from.
pub(super) struct AddedValues<'a> {
    pub row: &'a Row<RecordView<'a>, RecordView<'a>>,
    pub details: RowDetails<'a>,
    pub style: OutputStyle,
    pub extras: &'a RowExtras,
    pub origins: &'a [Origin],
    pub amounts: &'a Sides<Option<Amount>>,
}

impl AddedValues<'_> {
    #[inline(never)]
    pub fn write(&self, cells: &mut CellWriter<'_>, columns: &[AddedColumn]) {
        for &column in columns {
            if self.write_cell(cells, column).is_none() {
                cells.null();
            }
        }
    }

    /// Writes nothing and returns `None` if the row has no value for the column.
    #[inline(always)]
    fn write_cell(&self, cells: &mut CellWriter<'_>, column: AddedColumn) -> Option<()> {
        let (row, group) = (self.row, self.details.group);
        let record = |side: Side| side.order(row.left, row.right).0;
        match column {
            AddedColumn::Amount(side) => self.write_amount(cells, self.amounts[side]?),
            AddedColumn::Delay => cells.seconds(row.delay?.as_nanos().into()),
            AddedColumn::Rule => cells.text(self.extras.rule_name(row)?.as_bytes()),
            AddedColumn::Group => cells.text(group?.id.as_bytes()),
            AddedColumn::GroupKey => cells.text(group?.key.as_bytes()),
            AddedColumn::Currency => cells.text(group?.currency.as_bytes()),
            AddedColumn::Records(side) => cells.integer(group?.records[side]),
            AddedColumn::Sum(side) => self.write_amount(cells, group?.first_sums[side]),
            AddedColumn::Difference => self.write_amount(cells, group?.first_difference()),
            AddedColumn::Corrects => cells.text(row.corrects?.name().as_bytes()),
            AddedColumn::Fields => {
                cells.text(Some(self.details.remark(row)).filter(|json| !json.is_empty())?.as_bytes())
            }
            AddedColumn::Source(side) => {
                cells.text(self.origins[record(side)?.partition as usize].name.as_bytes())
            }
            AddedColumn::Line(side) => cells.integer(record(side)?.line),
            AddedColumn::LateBy => cells.seconds(row.late_by?.as_nanos() as i128),
            AddedColumn::Ambiguous => cells.flag(row.is_ambiguous),
            AddedColumn::CutShort => cells.flag(row.is_cut_short),
            AddedColumn::Conflict => cells.flag(row.is_conflict),
        }
        Some(())
    }

    /// No decimal type of Parquet has room for every amount, so only a workbook gets one as a number.
    fn write_amount(&self, cells: &mut CellWriter<'_>, amount: Amount) {
        let text = amount.to_string();
        if self.style.format == OutputFormat::Xlsx {
            cells.typed(text.as_bytes())
        } else {
            cells.text(text.as_bytes())
        }
    }
}
