//! Trouble, as the package's exceptions.

use std::fmt::Display;

use abreast::{Error, ErrorKind, escaped};
use pyo3::prelude::*;

fn exception(class: &str, message: impl Display) -> PyErr {
    let message = escaped(&message.to_string());
    Python::attach(|py| {
        let made =
            py.import("abreast._errors").and_then(|errors| errors.call_method1("named", (class, message)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn of_engine(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Settings => "SettingsError",
        ErrorKind::Input => "InputError",
        ErrorKind::Output | ErrorKind::OutputClosed => "OutputError",
        ErrorKind::Memory => "MemoryLimitError",
        ErrorKind::State => "StateError",
        _ => "AbreastError",
    };
    exception(class, error)
}

pub fn settings(message: impl Display) -> PyErr {
    exception("SettingsError", message)
}

pub fn input(message: impl Display) -> PyErr {
    exception("InputError", message)
}
