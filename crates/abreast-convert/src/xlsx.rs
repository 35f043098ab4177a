//! Reads one sheet of a workbook as CSV. Text is always quoted, and numbers and dates never are, so a
//! cell's type can still be told.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetVisible, Xlsx};

use crate::guarded;

/// The size of a sheet, which the format fixes.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

/// A sheet can claim every column only because one cell has a colour.
const MAX_STATED_WIDTH: u32 = 32;

type Failure = Box<dyn Error>;

/// Writes the sheet with this name, or this number from 1; without one, the first that is visible.
/// `on_choice` is told which that was, if there were several.
pub fn write_sheet(
    file: File,
    sheet: Option<&str>,
    on_choice: impl FnOnce(&str),
    out: &mut impl Write,
) -> io::Result<()> {
    guarded("an xlsx workbook", || -> Result<(), Failure> {
        let mut workbook = Xlsx::new(BufReader::new(file))?;
        let name = choose(&workbook, sheet)?;
        if sheet.is_none() && workbook.sheet_names().len() > 1 {
            on_choice(&name);
        }
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        // The stated width may be wrong, but it lets a title above the table be as wide as the table.
        let width =
            cells.dimensions().end.1.saturating_sub(cells.dimensions().start.1).min(MAX_STATED_WIDTH) + 1;
        let mut table = Table { first_column: cells.dimensions().start.1, row: 0, columns: 0, width };
        while let Some(cell) = cells.next_cell_with_formula()? {
            // Some programs save a formula without its result, and that is not an empty cell.
            let value = match (cell.value, cell.formula) {
                (DataRef::Empty, Some(formula)) => DataRef::String(format!("={formula}")),
                (DataRef::Empty, None) => continue,
                (value, _) => value,
            };
            table.move_to(cell.pos, out)?;
            write_value(&value, out)?;
        }
        table.end_row(out)?;
        Ok(out.flush()?)
    })
}

fn choose(workbook: &Xlsx<BufReader<File>>, wanted: Option<&str>) -> Result<String, String> {
    let sheets = workbook.sheets_metadata();
    let found = match wanted {
        None => sheets.iter().find(|sheet| sheet.visible == SheetVisible::Visible),
        Some(wanted) => {
            let by_number = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
            sheets.iter().find(|sheet| sheet.name.to_lowercase() == wanted.to_lowercase()).or_else(by_number)
        }
    };
    found.map(|sheet| sheet.name.clone()).ok_or_else(|| {
        format!(
            "it has no sheet '{}'; --sheet can name '{}'",
            wanted.unwrap_or_default(),
            workbook.sheet_names().join("', '")
        )
    })
}

/// Where the writing has got to. A sheet leaves empty cells out, and CSV must not.
struct Table {
    first_column: u32,
    row: u32,
    /// How many fields the row has so far, and how many the widest row had.
    columns: u32,
    width: u32,
}

impl Table {
    fn move_to(&mut self, (row, column): (u32, u32), out: &mut impl Write) -> Result<(), Failure> {
        if (self.row, self.columns) == (0, 0) {
            self.first_column = self.first_column.min(column);
        }
        let is_in_order = row > self.row || (row == self.row && column >= self.first_column + self.columns);
        if !is_in_order || column < self.first_column || row >= MAX_ROWS || column >= MAX_COLUMNS {
            return Err(format!("a cell in row {} is out of place", u64::from(row) + 1).into());
        }
        while self.row < row {
            self.end_row(out)?;
        }
        self.widen_to(column - self.first_column + 1, out)?;
        self.width = self.width.max(self.columns);
        Ok(())
    }

    fn widen_to(&mut self, columns: u32, out: &mut impl Write) -> io::Result<()> {
        (self.columns.max(1)..columns).try_for_each(|_| out.write_all(b","))?;
        self.columns = columns;
        Ok(())
    }

    fn end_row(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.columns > 0 {
            self.widen_to(self.width, out)?;
        }
        (self.row, self.columns) = (self.row + 1, 0);
        out.write_all(b"\n")
    }
}

fn write_value(value: &DataRef<'_>, out: &mut impl Write) -> io::Result<()> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let text = match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::DateTime(time) => date_and_time(time),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) if !text.contains([',', '"', '\n']) => {
            text.clone()
        }
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::SharedString(text) => quoted(text),
        DataRef::Error(error) => quoted(&error.to_string()),
        DataRef::Empty => String::new(),
    };
    out.write_all(text.as_bytes())
}

/// A date with no time of day is written without one, and the other way round.
fn date_and_time(time: &ExcelDateTime) -> String {
    // Beyond the year 9999, a spreadsheet shows no date either.
    if time.is_duration() || !(0.0..2_958_466.0).contains(&time.as_f64()) {
        return time.as_f64().to_string();
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let fraction = if milli == 0 { String::new() } else { format!(".{milli:03}") };
    let (date, clock) =
        (format!("{year:04}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}{fraction}"));
    match time.as_f64() {
        ..1.0 => clock,
        _ if clock == "00:00:00" => date,
        _ => format!("{date}T{clock}"),
    }
}
