//! Fetches and caches schemas from a registry that has Confluent's HTTP interface.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use abreast::{Error, ErrorKind, Progress};
use abreast_convert::avro::WriterSchema;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use crate::properties::resolve_reference;
use crate::{Result, locked, settings_error};

/// How many schemas the cache holds. When one more is needed, the cache is emptied.
const MAX_CACHED_SCHEMAS: usize = 10_000;

/// How many other schemas one schema may refer to, directly or indirectly.
const MAX_REFERENCES: usize = 1_000;

/// The characters of a subject's name that are percent-encoded in a URL.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// For how long a request is retried if the registry goes down during a job, and the pause between the tries.
const RETRY_TIMEOUT: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// What the registry has under a schema id.
pub(super) enum RegisteredSchema {
    Avro(WriterSchema),
    /// A JSON Schema. Its messages are JSON already, and are not validated against it.
    Json,
    /// Messages with this id cannot be decoded, for this reason.
    Unusable(String),
}

/// The body of the registry's answer about a schema.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaResponse {
    schema: String,
    /// Absent for Avro.
    schema_type: Option<String>,
    references: Option<Vec<SchemaReference>>,
}

/// Another schema, which defines a type that the referring schema uses.
#[derive(Deserialize)]
struct SchemaReference {
    subject: String,
    version: i64,
}

/// Why a request to the registry has failed.
struct RequestError {
    problem: String,
    is_retriable: bool,
}

pub(crate) struct SchemaRegistry {
    /// The URL as messages and reports show it: without its credentials, or as the `${…}` reference that was given.
    pub display_url: String,
    /// The URL without credentials and without a slash at its end.
    base_url: String,
    /// The value of the `Authorization` header, if the URL had credentials.
    authorization: Option<String>,
    agent: ureq::Agent,
    progress: Progress,
    cache: Mutex<HashMap<u32, Arc<RegisteredSchema>>>,
}

fn http_agent() -> ureq::Agent {
    let config =
        ureq::Agent::config_builder().timeout_global(Some(REQUEST_TIMEOUT)).http_status_as_error(false);
    #[cfg(feature = "tls")]
    let config = {
        use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
        config.tls_config(
            TlsConfig::builder()
                .provider(TlsProvider::NativeTls)
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
    };
    config.build().into()
}

/// The `Authorization` header for `USER:PASSWORD`, which is percent-encoded as it is in a URL.
fn basic_authorization(credentials: &str) -> String {
    let decoded = Vec::from_iter(percent_decode_str(credentials));
    format!("Basic {}", BASE64_STANDARD.encode(decoded))
}

impl SchemaRegistry {
    /// Fails if the registry cannot be reached, or if it refuses the credentials.
    pub fn connect(given_url: &str, progress: &Progress) -> Result<Self> {
        let invalid = |problem: &str| settings_error(format!("--schema-registry: {problem}"));
        let resolved_url = resolve_reference(given_url).map_err(|problem| invalid(&problem))?;
        let (scheme, rest) = match resolved_url.as_deref().unwrap_or(given_url).split_once("://") {
            Some(("https", _)) if !cfg!(feature = "tls") => {
                return Err(invalid("this build has no TLS; build abreast with --features full"));
            }
            Some(parts @ ("http" | "https", _)) => parts,
            _ => return Err(invalid("give a URL that begins with http:// or https://")),
        };
        let (credentials, host_and_path) = match rest.rsplit_once('@') {
            Some((credentials, host_and_path)) => (Some(credentials), host_and_path),
            None => (None, rest),
        };
        let base_url = format!("{scheme}://{}", host_and_path.trim_end_matches('/'));
        let registry = SchemaRegistry {
            display_url: if resolved_url.is_some() { given_url.to_owned() } else { base_url.clone() },
            base_url,
            authorization: credentials.map(basic_authorization),
            agent: http_agent(),
            progress: progress.clone(),
            cache: Mutex::default(),
        };
        // This request only tests the connection and the credentials, so its answer is not used.
        registry.get("schemas/types").map_err(|error| registry.error(&error.problem))?;
        Ok(registry)
    }

    fn error(&self, problem: &str) -> Error {
        Error::new(ErrorKind::Input, format!("--schema-registry {}: {problem}", self.display_url))
    }

    /// Makes one request, and returns the body of the answer, or `None` for the status 404.
    fn get(&self, path: &str) -> Result<Option<String>, RequestError> {
        let mut request = self.agent.get(format!("{}/{path}", self.base_url));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let transport_error = |cause: ureq::Error| RequestError {
            problem: format!("cannot reach it: {cause}"),
            is_retriable: true,
        };
        let mut response = request.call().map_err(transport_error)?;
        let status = response.status();
        match status.as_u16() {
            200..=299 => response.body_mut().read_to_string().map(Some).map_err(transport_error),
            404 => Ok(None),
            401 | 403 => Err(RequestError {
                problem: format!("it refuses the credentials ({status})"),
                is_retriable: false,
            }),
            code => Err(RequestError {
                problem: format!("it answers {status}"),
                is_retriable: status.is_server_error() || code == 429,
            }),
        }
    }

    /// Requests a schema, with retries while the registry is down. Returns `None` if the registry does not have it.
    fn get_schema_with_retries(&self, path: &str) -> Result<Option<SchemaResponse>> {
        let started = Instant::now();
        let mut has_notified = false;
        let body = loop {
            let RequestError { problem, is_retriable } = match self.get(path) {
                Ok(Some(body)) => break body,
                Ok(None) => return Ok(None),
                Err(error) => error,
            };
            let error = self.error(&problem);
            if !is_retriable || started.elapsed() >= RETRY_TIMEOUT || self.progress.is_stopping() {
                return Err(error);
            }
            if !has_notified {
                has_notified = true;
                self.progress.notify(format!("{error}; it is tried again for five minutes"));
            }
            thread::sleep(RETRY_DELAY);
        };
        serde_json::from_str(&body)
            .map(Some)
            .map_err(|cause| self.error(&format!("its answer for {path} is no schema: {cause}")))
    }

    /// The schema with this id, from the cache or else from the registry.
    pub(super) fn schema(&self, id: u32) -> Result<Arc<RegisteredSchema>> {
        // The lock is held during the request, because the other partitions are about to need the same schema.
        let mut cache = locked(&self.cache);
        if let Some(schema) = cache.get(&id) {
            return Ok(Arc::clone(schema));
        }
        if cache.len() == MAX_CACHED_SCHEMAS {
            cache.clear();
        }
        let schema = Arc::new(self.fetch_schema(id)?);
        cache.insert(id, Arc::clone(&schema));
        Ok(schema)
    }

    /// Fetches a schema and all the schemas that it refers to, and parses them.
    fn fetch_schema(&self, id: u32) -> Result<RegisteredSchema> {
        let unusable = |problem: String| Ok(RegisteredSchema::Unusable(format!("schema {id} {problem}")));
        let Some(response) = self.get_schema_with_retries(&format!("schemas/ids/{id}"))? else {
            return unusable("is not in the registry".to_owned());
        };
        match response.schema_type.as_deref() {
            None | Some("AVRO") => {}
            Some("JSON") => return Ok(RegisteredSchema::Json),
            Some(other) => {
                return unusable(format!("is of the type {other}, and only Avro and JSON can be decoded"));
            }
        }

        let mut to_fetch = response.references.unwrap_or_default();
        let mut fetched_paths = HashSet::new();
        let mut referenced_schemas = Vec::new();
        while let Some(SchemaReference { subject, version }) = to_fetch.pop() {
            if fetched_paths.len() == MAX_REFERENCES {
                return unusable(format!("refers to more than the limit of {MAX_REFERENCES} others"));
            }
            let path =
                format!("subjects/{}/versions/{version}", utf8_percent_encode(&subject, ESCAPED_IN_PATH));
            if fetched_paths.insert(path.clone()) {
                let Some(referenced) = self.get_schema_with_retries(&path)? else {
                    return unusable(format!("refers to {subject}, which is not in the registry"));
                };
                to_fetch.extend(referenced.references.unwrap_or_default());
                referenced_schemas.push(referenced.schema);
            }
        }
        match WriterSchema::parse(&response.schema, &referenced_schemas) {
            Ok(schema) => Ok(RegisteredSchema::Avro(schema)),
            Err(problem) => unusable(format!("is invalid: {problem}")),
        }
    }
}
