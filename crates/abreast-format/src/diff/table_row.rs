//! Writes a difference as a row with fixed columns, for CSV and Parquet.

use std::collections::HashMap;

use crate::cell::{Cell, CellForm};
use crate::join::{CellFormat, CellWriter, OutputFormat, SideColumns, write_cell};
use crate::scan::nested_fields;

/// One side's columns in the output.
#[derive(Clone, Debug)]
pub struct RecordColumns {
    columns: SideColumns,
    numbers: HashMap<String, usize>,
}

impl RecordColumns {
    /// Prepares to write records under these columns.
    pub fn new(columns: SideColumns) -> Self {
        RecordColumns { numbers: columns.names.iter().cloned().zip(0..).collect(), columns }
    }
}

/// A row that is being written: as CSV, or for Parquet as JSON whose members are named by their columns' indices.
pub struct TableRow<'a> {
    cells: CellWriter<'a>,
    is_csv: bool,
}

impl<'a> TableRow<'a> {
    /// Starts a row at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>, format: OutputFormat, escapes_formulas: bool) -> Self {
        let is_csv = format == OutputFormat::Csv;
        let cell_format = if is_csv { CellFormat::Csv { escapes_formulas } } else { CellFormat::Json };
        TableRow { cells: CellWriter::new(out, cell_format), is_csv }
    }

    /// Adds a cell for each column, from a record in JSON. Fails with the name of a member that has no column.
    pub fn add_record(&mut self, record: Option<&str>, columns: &RecordColumns) -> Result<(), String> {
        let json = record.unwrap_or("{}").as_bytes();
        let mut values = vec![Cell::default(); columns.columns.names.len()];
        for (name, cell) in nested_fields(json, 0) {
            let name = String::from_utf8_lossy(&name);
            values[*columns.numbers.get(&*name).ok_or(&*name)?] = cell;
        }
        for (value, &is_typed) in values.into_iter().zip(&columns.columns.is_typed) {
            write_cell(&mut self.cells, value, json, is_typed);
        }
        Ok(())
    }

    /// Adds a text, or null.
    pub fn add_text(&mut self, text: Option<&str>) {
        self.cells.optional_text(text);
    }

    /// Adds a line's number, or null.
    pub fn add_line(&mut self, line: Option<u64>) {
        match line {
            Some(line) => self.cells.integer(line),
            None => self.cells.null(),
        }
    }

    /// Adds the text of a JSON value. In CSV an empty text is `""`, so that it can be told from null.
    pub fn add_value(&mut self, json: Option<&str>) {
        let array = format!("[{}]", json.unwrap_or("null"));
        for (_, cell) in nested_fields(array.as_bytes(), 0) {
            if self.is_csv && cell.form == CellForm::Text && cell.range.is_empty() {
                self.cells.verbatim(b"\"\"");
            } else {
                write_cell(&mut self.cells, cell, array.as_bytes(), false);
            }
        }
    }

    /// Ends the row.
    pub fn end(self) {
        self.cells.end();
    }
}
