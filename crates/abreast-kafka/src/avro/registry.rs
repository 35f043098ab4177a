//! Fetches schemas from a registry with Confluent's interface.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use abreast::{Error, ErrorKind, Progress};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use super::datum::WriterSchema;
use crate::properties::resolve;
use crate::{Result, locked, settings};

/// How many schemas are remembered. With more, all are forgotten.
const MAX_SCHEMAS: usize = 10_000;
const MAX_REFERENCES: usize = 1_000;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

const TIMEOUT: Duration = Duration::from_secs(5);

/// For how long a registry that has gone away is tried again.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) enum Known {
    Avro(WriterSchema),
    Json,
    /// Why messages with this id cannot be decoded.
    Unusable(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

pub(crate) struct Registry {
    /// Without credentials, or the reference that was given for it.
    pub shown: String,
    url: String,
    authorization: Option<String>,
    agent: ureq::Agent,
    progress: Progress,
    schemas: Mutex<HashMap<u32, Arc<Known>>>,
}

/// Why a request has no answer, and whether that may pass.
struct Unanswered(String, bool);

impl Registry {
    /// Fails if the registry cannot be reached, or refuses the credentials.
    pub fn connect(given: &str, progress: &Progress) -> Result<Self> {
        let trouble = |problem: &str| settings(format!("--schema-registry: {problem}"));
        let resolved = resolve(given).map_err(|problem| trouble(&problem))?;
        let (scheme, rest) = match resolved.as_deref().unwrap_or(given).split_once("://") {
            Some(("https", _)) if !cfg!(feature = "tls") => {
                return Err(trouble("this build has no TLS; build abreast with --features full"));
            }
            Some(parts @ ("http" | "https", _)) => parts,
            _ => return Err(trouble("give a URL that begins with http:// or https://")),
        };
        let (credentials, place) =
            rest.rsplit_once('@').map_or((None, rest), |(credentials, place)| (Some(credentials), place));
        let basic = |credentials| {
            format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(credentials))))
        };
        let url = format!("{scheme}://{}", place.trim_end_matches('/'));
        let config = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).http_status_as_error(false);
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
        let registry = Registry {
            shown: if resolved.is_some() { given.to_owned() } else { url.clone() },
            url,
            authorization: credentials.map(basic),
            agent: config.build().into(),
            progress: progress.clone(),
            schemas: Mutex::default(),
        };
        registry.get("schemas/types").map_err(|Unanswered(problem, _)| registry.error(&problem))?;
        Ok(registry)
    }

    fn error(&self, problem: &str) -> Error {
        Error::new(ErrorKind::Input, format!("--schema-registry {}: {problem}", self.shown))
    }

    /// `None` if there is no such thing.
    fn get(&self, path: &str) -> Result<Option<String>, Unanswered> {
        let request = self.agent.get(format!("{}/{path}", self.url));
        let request =
            self.authorization.iter().fold(request, |request, value| request.header("Authorization", value));
        let unreachable = |cause: ureq::Error| Unanswered(format!("cannot reach it: {cause}"), true);
        let mut response = request.call().map_err(unreachable)?;
        match response.status() {
            status if status.is_success() => {
                response.body_mut().read_to_string().map(Some).map_err(unreachable)
            }
            status if status == 404 => Ok(None),
            status if status == 401 || status == 403 => {
                Err(Unanswered(format!("it refuses the credentials ({status})"), false))
            }
            status => {
                Err(Unanswered(format!("it answers {status}"), status.is_server_error() || status == 429))
            }
        }
    }

    fn registered(&self, path: &str) -> Result<Option<Registered>> {
        let (started, mut has_told) = (Instant::now(), false);
        let body = loop {
            match self.get(path) {
                Ok(body) => break body,
                Err(Unanswered(problem, true))
                    if started.elapsed() < PATIENCE && !self.progress.is_stopping() =>
                {
                    if !std::mem::replace(&mut has_told, true) {
                        self.progress
                            .notify(format!("{}; it is tried again for five minutes", self.error(&problem)));
                    }
                    std::thread::sleep(Duration::from_millis(250));
                }
                Err(Unanswered(problem, _)) => return Err(self.error(&problem)),
            }
        };
        let parsed = body.map(|body| serde_json::from_str(&body)).transpose();
        parsed.map_err(|cause| self.error(&format!("its answer for {path} is no schema: {cause}")))
    }

    pub(super) fn schema(&self, id: u32) -> Result<Arc<Known>> {
        // The lock is held while it is fetched, since every other partition is about to want the same.
        let mut schemas = locked(&self.schemas);
        if let Some(known) = schemas.get(&id) {
            return Ok(Arc::clone(known));
        }
        if schemas.len() == MAX_SCHEMAS {
            schemas.clear();
        }
        Ok(Arc::clone(schemas.entry(id).insert_entry(Arc::new(self.fetch(id)?)).get()))
    }

    fn fetch(&self, id: u32) -> Result<Known> {
        let unusable = |problem: String| Ok(Known::Unusable(format!("schema {id} {problem}")));
        let Some(Registered { schema, schema_type, references }) =
            self.registered(&format!("schemas/ids/{id}"))?
        else {
            return unusable("is not in the registry".to_owned());
        };
        match schema_type.as_deref() {
            None | Some("AVRO") => {}
            Some("JSON") => return Ok(Known::Json),
            Some(other) => {
                return unusable(format!("is of the type {other}, and only Avro and JSON can be decoded"));
            }
        }
        let (mut wanted, mut seen, mut others) = (references.unwrap_or_default(), HashSet::new(), Vec::new());
        while let Some(Reference { subject, version }) = wanted.pop() {
            let path = format!("subjects/{}/versions/{version}", utf8_percent_encode(&subject, ESCAPED));
            if seen.len() == MAX_REFERENCES {
                return unusable(format!("refers to more than the limit of {MAX_REFERENCES} others"));
            } else if seen.insert(path.clone()) {
                let Some(other) = self.registered(&path)? else {
                    return unusable(format!("refers to {subject}, which is not in the registry"));
                };
                wanted.extend(other.references.into_iter().flatten());
                others.push(other.schema);
            }
        }
        WriterSchema::parse(&schema, &others).map_or_else(
            |problem| unusable(format!("is invalid: {problem}")),
            |schema| Ok(Known::Avro(schema)),
        )
    }
}
