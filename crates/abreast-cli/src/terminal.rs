//! Prints. Data cannot move the cursor or restyle a terminal, and a closed stream is never a panic.

use std::io::{self, IsTerminal, Stdout, Write};

use crate::Failure;

/// Control characters, and those that reorder or break the text around them.
fn is_unsafe(character: char) -> bool {
    let is_layout = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    (character.is_control() && character != '\n') || is_layout
}

/// The text with unsafe characters written as JSON would escape them.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) {
            true => safe += &format!("\\u{:04x}", u32::from(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// Up to `most` characters of a text, on one line.
pub fn shortened(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most).map_or(text.len(), |(at, _)| at);
    text[..end].replace('\n', "\\n") + if end < text.len() { "…" } else { "" }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// The rows as indented lines, with their cells in columns.
pub fn table<const N: usize>(rows: &[[String; N]], aligns: [Align; N]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |column: usize| match (&row[column], widths[column], aligns[column]) {
            (text, width, Align::Left) => format!("  {text:<width$}"),
            (text, width, Align::Right) => format!("  {text:>width$}"),
        };
        (0..N).map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn is_stdout() -> bool {
    io::stdout().is_terminal()
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn tell(text: &str) {
    drop(io::stderr().write_all(escaped(text).as_bytes()));
}

pub fn remark(notes: &[String], warnings: &[String]) {
    notes.iter().for_each(|note| tell(&format!("note: {note}\n")));
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}\n")));
}

/// Writes to standard output.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(unwritable)
}

pub fn unwritable(cause: io::Error) -> Failure {
    Failure::new(format!("cannot write the output: {cause}"))
}

/// Standard output, for whole lines of JSON. On a terminal, the unsafe characters that JSON lets
/// stand are escaped too, which changes no value.
pub struct JsonOutput {
    stdout: Stdout,
    is_terminal: bool,
}

impl JsonOutput {
    pub fn new() -> Self {
        JsonOutput { stdout: io::stdout(), is_terminal: is_stdout() }
    }
}

impl Write for JsonOutput {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return self.stdout.write(lines);
        }
        // A tab can only be white space between tokens, where an escape is not allowed.
        let safe = escaped(&String::from_utf8_lossy(lines).replace('\t', " "));
        self.stdout.write_all(safe.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}
