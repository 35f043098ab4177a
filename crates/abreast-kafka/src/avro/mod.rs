//! Values in Confluent's framing: a zero, the id of a schema in four bytes, and the datum.

mod datum;
mod registry;

use std::sync::Arc;

use abreast::connect::{Decoded, Message, Messages};

use crate::Result;
use registry::Known;
pub(crate) use registry::Registry;

/// Turns one part of a partition's messages into JSON.
#[derive(Default)]
struct Part {
    /// Most messages have the schema of the one before.
    last: Option<(u32, Arc<Known>)>,
    json: Vec<u8>,
    problem: String,
}

impl Part {
    /// `None` if the bytes are not framed. It fails only if the registry does, which says nothing about the message.
    fn decode(
        &mut self,
        bytes: Option<&[u8]>,
        registry: &Registry,
        limit: usize,
    ) -> Result<Option<Result<&[u8], &str>>> {
        let Some(&[0, a, b, c, d, ref datum @ ..]) = bytes else { return Ok(None) };
        let id = u32::from_be_bytes([a, b, c, d]);
        let known = match self.last.take().filter(|(last, _)| *last == id) {
            Some((_, known)) => known,
            None => registry.schema(id)?,
        };
        self.json.clear();
        let decoded = match &*self.last.insert((id, known)).1 {
            Known::Avro(schema) => datum::to_json(schema, datum, &mut self.json, limit)
                .map_err(|problem| format!("invalid Avro for schema {id}: {problem}")),
            Known::Json => {
                self.json.extend_from_slice(datum);
                Ok(())
            }
            Known::Unusable(problem) => Err(problem.clone()),
        };
        Ok(Some(match decoded {
            Ok(()) => Ok(&self.json),
            Err(problem) => {
                self.problem = problem;
                Err(&self.problem)
            }
        }))
    }
}

pub(crate) struct Decoder {
    registry: Arc<Registry>,
    key: Part,
    value: Part,
}

impl Decoder {
    pub fn new(registry: Arc<Registry>) -> Self {
        Decoder { registry, key: Part::default(), value: Part::default() }
    }

    pub fn decode(&mut self, message: &impl Message, messages: &Messages) -> Result<Decoded<'_>> {
        let (mut decoded, limit) = (Decoded::default(), messages.max_record_size());
        let key = self.key.decode(message.key().filter(|_| messages.wants_keys()), &self.registry, limit)?;
        // A key that only looks framed, as a small number does, stays its bytes.
        decoded.key = key.and_then(Result::ok).filter(|json| {
            serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok() && str::from_utf8(json).is_ok()
        });
        decoded.value =
            self.value.decode(message.value().filter(|_| messages.wants_values()), &self.registry, limit)?;
        Ok(decoded)
    }
}
