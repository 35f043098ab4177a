//! Decodes keys and values that are in Confluent's wire format into JSON.
//!
//! That format is a zero byte, the id of a schema in four big-endian bytes, and then the datum.

mod registry;

use std::sync::Arc;

use abreast::connect::{Decoded, Message, Messages};

use crate::Result;
use registry::RegisteredSchema;
pub(crate) use registry::SchemaRegistry;

/// The result of decoding one key or one value.
enum DecodedPart<'a> {
    /// The bytes are absent, or are not in the wire format.
    NotInWireFormat,
    Json(&'a [u8]),
    /// The bytes are in the wire format, and cannot be decoded for this reason.
    Undecodable(&'a str),
}

/// Decodes either the keys or the values of one partition, and reuses its buffers from one message to the next.
#[derive(Default)]
struct PartDecoder {
    /// The schema of the last message, with its id. Most messages have the same one, and so need no look-up.
    last_schema: Option<(u32, Arc<RegisteredSchema>)>,
    json: Vec<u8>,
    problem: String,
}

impl PartDecoder {
    /// Fails only if the registry does. That says nothing about the message, so it must not reject the message.
    fn decode(
        &mut self,
        bytes: Option<&[u8]>,
        registry: &SchemaRegistry,
        with_schema: bool,
        max_json_bytes: usize,
    ) -> Result<DecodedPart<'_>> {
        let Some(&[0, a, b, c, d, ref datum @ ..]) = bytes else { return Ok(DecodedPart::NotInWireFormat) };
        let id = u32::from_be_bytes([a, b, c, d]);
        let schema = match self.last_schema.take() {
            Some((last_id, schema)) if last_id == id => schema,
            _ => registry.schema(id)?,
        };
        let (_, schema) = self.last_schema.insert((id, schema));
        self.json.clear();
        let outcome = match &**schema {
            RegisteredSchema::Avro(schema) => schema
                .to_json(datum, &mut self.json, with_schema, max_json_bytes)
                .map_err(|problem| format!("invalid Avro for schema {id}: {problem}")),
            RegisteredSchema::Json => {
                self.json.extend_from_slice(datum);
                Ok(())
            }
            RegisteredSchema::Unusable(problem) => Err(problem.clone()),
        };
        Ok(match outcome {
            Ok(()) => DecodedPart::Json(&self.json),
            Err(problem) => {
                self.problem = problem;
                DecodedPart::Undecodable(&self.problem)
            }
        })
    }
}

/// Decodes the messages of one partition.
pub(crate) struct MessageDecoder {
    registry: Arc<SchemaRegistry>,
    keys: PartDecoder,
    values: PartDecoder,
}

impl MessageDecoder {
    pub fn new(registry: Arc<SchemaRegistry>) -> Self {
        MessageDecoder { registry, keys: PartDecoder::default(), values: PartDecoder::default() }
    }

    /// Decodes those parts of a message that the job uses, as `messages` tells.
    pub fn decode(&mut self, message: &impl Message, messages: &Messages) -> Result<Decoded<'_>> {
        let max_json_bytes = messages.max_record_size();
        let key = message.key().filter(|_| messages.wants_key_of(message));
        let wants_key_schema = messages.wants_schemas() && !messages.wants_keys();
        let value = message.value().filter(|_| messages.wants_values());
        let mut decoded = Decoded::default();
        decoded.key = match self.keys.decode(key, &self.registry, wants_key_schema, max_json_bytes)? {
            DecodedPart::Json(json) if is_valid_json(json) => Some(json),
            // A key can look like the wire format by chance, as a small binary integer does. It keeps its raw bytes.
            _ => None,
        };
        decoded.value =
            match self.values.decode(value, &self.registry, messages.wants_schemas(), max_json_bytes)? {
                DecodedPart::NotInWireFormat => None,
                DecodedPart::Json(json) => Some(Ok(json)),
                DecodedPart::Undecodable(problem) => Some(Err(problem)),
            };
        Ok(decoded)
    }
}

fn is_valid_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok() && str::from_utf8(bytes).is_ok()
}
