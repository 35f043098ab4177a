//! Prints. Data cannot move the cursor or restyle a terminal, and a closed stream is never a panic.

use std::io::{self, IsTerminal, Stdout, Write};

use abreast::escaped;

use crate::Failure;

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

/// Writes a text for people to standard output.
pub fn print_text(text: &str) -> Result<(), Failure> {
    print(escaped(text).as_bytes())
}

pub fn print_json(line: &str) -> Result<(), Failure> {
    let mut output = JsonOutput::new();
    output.write_all(line.as_bytes()).and_then(|()| output.flush()).map_err(unwritable)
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
            // In one call, so that the lines of a group's tasks do not mix.
            return self.stdout.write_all(lines).map(|()| lines.len());
        }
        // A tab can only be white space between tokens, where an escape is not allowed.
        let safe = escaped(&String::from_utf8_lossy(lines).replace('\t', " "));
        self.stdout.write_all(safe.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}
