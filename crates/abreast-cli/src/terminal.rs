//! Writes to standard output and standard error.
//!
//! Control characters are escaped, so that data from an input cannot move a terminal's cursor or change its
//! style. A closed stream never causes a panic, as it would with `println!`.

use std::io::{self, IsTerminal, Stdout, Write};

use abreast::escaped;

use crate::Failure;

pub fn stdout_is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// A failure to write is ignored, because there is nowhere left to report it.
pub fn print_to_stderr(text: &str) {
    drop(io::stderr().write_all(escaped(text).as_bytes()));
}

pub fn print_note(note: &str) {
    print_to_stderr(&format!("note: {note}\n"));
}

pub fn print_notes_and_warnings(notes: &[String], warnings: &[String]) {
    for note in notes {
        print_note(note);
    }
    for warning in warnings {
        print_to_stderr(&format!("warning: {warning}\n"));
    }
}

/// Writes bytes to standard output without escaping them.
pub fn print_raw(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(output_failure)
}

/// Writes a text for people to standard output.
pub fn print_text(text: &str) -> Result<(), Failure> {
    print_raw(escaped(text).as_bytes())
}

pub fn print_json(line: &str) -> Result<(), Failure> {
    let mut output = JsonOutput::new();
    output.write_all(line.as_bytes()).and_then(|()| output.flush()).map_err(output_failure)
}

pub fn output_failure(cause: io::Error) -> Failure {
    Failure::new(format!("cannot write the output: {cause}"))
}

/// Standard output, for whole lines of JSON. JSON allows some characters unescaped that could control a
/// terminal. On a terminal those are escaped too, which changes no value.
pub struct JsonOutput {
    stdout: Stdout,
    is_terminal: bool,
}

impl JsonOutput {
    pub fn new() -> Self {
        JsonOutput { stdout: io::stdout(), is_terminal: stdout_is_terminal() }
    }
}

impl Write for JsonOutput {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            // One call writes all the lines, so that lines from a group's other tasks cannot come between
            // them.
            return self.stdout.write_all(lines).map(|()| lines.len());
        }
        // In JSON a raw tab can only be white space between tokens. An escape is not allowed there, so the
        // tab becomes a space.
        let safe = escaped(&String::from_utf8_lossy(lines).replace('\t', " "));
        self.stdout.write_all(safe.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}
