//! Python's records as JSON. Values of other than the commonest types go by `abreast._values`.

use abreast::embed::{MAX_TIME_FIELDS, write_string};
use abreast_convert::write_float;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors;
use crate::fields::Fields;

/// It is below the engine's own limit, and ends a value that contains itself.
const MAX_DEPTH: usize = 100;

/// Writes one side's records.
pub struct RecordWriter {
    /// In these, a value of an unknown type is trouble. In any other it is written as its text.
    fields: Fields,
    pub time_fields: Vec<String>,
}

impl RecordWriter {
    pub fn new(fields: Fields) -> Self {
        RecordWriter { fields, time_fields: Vec::new() }
    }

    /// Appends a line.
    pub fn write(&mut self, record: &Bound<'_, PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
        static AS_RECORD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let record = match record.cast_exact::<PyDict>() {
            Ok(record) => record.clone(),
            Err(_) => AS_RECORD
                .import(record.py(), "abreast._values", "as_record")?
                .call1((record,))?
                .cast_into()?,
        };
        self.members(&record, None, 0, out)?;
        out.push(b'\n');
        Ok(())
    }

    fn members(
        &mut self,
        members: &Bound<'_, PyDict>,
        field: Option<&str>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        out.push(b'{');
        // Writing a value may run code that changes the dict.
        for (nth, (name, value)) in Vec::from_iter(members.iter()).into_iter().enumerate() {
            let name = name.str()?;
            let name = name.to_string_lossy();
            out.extend((nth > 0).then_some(b','));
            write_string(out, &name);
            out.push(b':');
            self.value(&value, field.unwrap_or(&name), depth + 1, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    /// `field` is the record's member that it lies in.
    fn value(
        &mut self,
        value: &Bound<'_, PyAny>,
        field: &str,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        if depth > MAX_DEPTH {
            return Err(errors::input(format!(
                "the field '{field}' nests deeper than the limit of {MAX_DEPTH}"
            )));
        }
        if let Some(text) = value.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
            write_string(out, text);
        } else if let Some(number) =
            value.cast_exact::<PyInt>().ok().and_then(|number| number.extract::<i64>().ok())
        {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        } else if let Ok(number) = value.cast::<PyFloat>() {
            // pandas writes a missing value of any type so.
            if number.value().is_nan() {
                out.extend_from_slice(b"null")
            } else {
                write_float(number.value(), out)
            }
        } else if value.is_none() {
            out.extend_from_slice(b"null");
        } else if let Ok(truth) = value.cast::<PyBool>() {
            out.extend_from_slice(if truth.is_true() { b"true" } else { b"false" });
        } else if let Ok(members) = value.cast_exact::<PyDict>() {
            self.members(members, Some(field), depth, out)?;
        } else if value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
            out.push(b'[');
            for (nth, element) in value.try_iter()?.enumerate() {
                out.extend((nth > 0).then_some(b','));
                self.value(&element?, field, depth + 1, out)?;
            }
            out.push(b']');
        } else {
            self.other(value, field, depth, out)?;
        }
        Ok(())
    }

    fn other(
        &mut self,
        value: &Bound<'_, PyAny>,
        field: &str,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        static SPELL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let spelled = SPELL.import(value.py(), "abreast._values", "spell")?.call1((value,))?;
        let (form, plain): (Bound<'_, PyString>, Bound<'_, PyAny>) = spelled.extract()?;
        match form.to_str()? {
            "json" => {
                out.extend_from_slice(plain.cast::<PyString>()?.to_str()?.as_bytes());
                return Ok(());
            }
            "unknown" if self.fields.has(field) => {
                let class = value.get_type().name()?;
                return Err(errors::input(format!(
                    "the field '{field}' has a value of the type {class}, which abreast cannot compare; convert it to text, say"
                )));
            }
            "time" if depth == 1 && self.time_fields.len() < MAX_TIME_FIELDS => {
                let is_new = !self.time_fields.iter().any(|known| known == field);
                self.time_fields.extend(is_new.then(|| field.to_owned()));
            }
            _ => {}
        }
        self.value(&plain, field, depth + 1, out)
    }
}

/// Some records as JSON Lines.
#[pyfunction]
pub fn to_json<'py>(records: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let (mut writer, mut text) = (RecordWriter::new(Fields::Only(Vec::new())), Vec::new());
    records.try_iter()?.try_for_each(|record| writer.write(&record?, &mut text))?;
    Ok(PyBytes::new(records.py(), &text))
}
