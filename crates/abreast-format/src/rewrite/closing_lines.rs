//! Recognises the lines that programs print around a table: rules of dashes, a count of rows, and a footer.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Rewriter, first_line, without_ending};
use crate::CsvLayout;
use crate::csv::RowReader;

/// The most lines that can close a table, blank ones included.
const MAX_CLOSING_LINES: usize = 100;

/// How psql, sqlcmd and their relatives count rows: `(2 rows)`, or `(2 rows affected)`.
static ROW_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\([0-9]+ (?i-u:rows?|row\(s\))( affected)?\) *$").expect("the pattern is valid")
});

/// How the clients of Oracle and MySQL count rows. These lines count only at the end of a table.
static CLOSING_ROW_COUNT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[0-9]+ rows? (selected|in set)").expect("the pattern is valid"));

/// Whether a line without its ending is a rule such as `---+----`, or a count such as `(2 rows)`.
pub(crate) fn is_decoration(line: &[u8], delimiter: u8) -> bool {
    match line.first() {
        Some(b'(') => ROW_COUNT.is_match(line),
        _ => {
            line.iter().all(|byte| b"-+| ".contains(byte) || *byte == delimiter)
                && line.windows(3).any(|run| run == b"---")
        }
    }
}

/// Whether some line may be a [decoration](is_decoration). This is much faster than looking at each.
pub(super) fn may_have_decoration(bytes: &[u8]) -> bool {
    let contains = |part: &[u8]| memchr::memmem::find(bytes, part).is_some();
    let has_count = || contains(b" row") || contains(b" ROW");
    contains(b"---") || ((bytes.starts_with(b"(") || contains(b"\n(")) && has_count())
}

/// What a row means for the end of a table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RowRole {
    Record,
    /// It is blank or a decoration, so that closing lines may follow.
    Break,
    /// It does not have the table's number of fields.
    Misfit,
}

fn role_of_next_row(
    rewriter: &Rewriter,
    table: &CsvLayout,
    rows: &mut RowReader<'_>,
    bytes: &[u8],
) -> Option<RowRole> {
    let line = first_line(&bytes[rows.position()..]);
    if rewriter.skips(line) {
        rows.move_to(rows.position() + line.len());
        return Some(RowRole::Misfit);
    }
    let row = rows.next_row()?;
    let text = row.text.slice(bytes);
    let width = table.columns.len();
    let is_counted =
        text.first().is_some_and(u8::is_ascii_digit) && rows.len() == 1 && CLOSING_ROW_COUNT.is_match(text);
    let fewest = if rewriter.has_short_rows { width.min(2) } else { width };
    // The last row of a file that was cut short lacks fields too, but it lacks its line end as well.
    let is_cut_off = row.text.end as usize == bytes.len() && rows.len() > 1;
    // A row with more fields may have an unquoted separator, or belong to a second table.
    let is_damaged_record = (is_cut_off || rows.len() > width) && is_code(rows.field(0).slice(bytes));
    Some(if rows.is_blank_from(0) || is_counted || is_decoration(text, table.delimiter) {
        RowRole::Break
    } else if (rows.len() >= fewest && rows.is_blank_from(width)) || is_damaged_record {
        RowRole::Record
    } else {
        RowRole::Misfit
    })
}

/// Whether a field is a number, a date or an id, and not words.
fn is_code(field: &[u8]) -> bool {
    field.split(|&byte| byte == b' ').next().is_some_and(|word| word.iter().any(u8::is_ascii_digit))
}

/// Returns where the closing lines of these rows start, if the table were to end with them. Those are the lines from a
/// break on, among which there is no record.
pub(super) fn start(rewriter: &Rewriter, table: &CsvLayout, bytes: &[u8]) -> Option<usize> {
    let last_line_start = memchr::memrchr(b'\n', without_ending(bytes)).map_or(0, |end| end + 1);
    let mut last_line = RowReader::of(bytes, table).starting_at(last_line_start);
    // A line with an odd number of quotes may be the end of a longer row, which only a full scan can tell.
    let is_whole_row = memchr::memchr_iter(b'"', &bytes[last_line_start..]).count().is_multiple_of(2);
    if is_whole_row && role_of_next_row(rewriter, table, &mut last_line, bytes)? == RowRole::Record {
        return None;
    }
    // The start and the role of each of the latest rows since the last record.
    let mut latest = VecDeque::new();
    let mut rows = RowReader::of(bytes, table);
    loop {
        let row_start = rows.position();
        match role_of_next_row(rewriter, table, &mut rows, bytes) {
            None => break,
            Some(RowRole::Record) => latest.clear(),
            Some(role) => latest.push_back((row_start, role)),
        }
        if latest.len() > MAX_CLOSING_LINES {
            latest.pop_front();
        }
    }
    latest.into_iter().find(|&(_, role)| role == RowRole::Break).map(|(start, _)| start)
}
