//! The librdkafka properties that users pass through, and the secrets among them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use rdkafka::ClientConfig;

use crate::{Result, settings};

const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Properties that the guarantees rest on, or that another flag sets.
const RESERVED: [&str; 13] = [
    "acks",
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.protocol",
    "isolation.level",
    "metadata.broker.list",
    "partition.assignment.strategy",
    "request.required.acks",
];

/// Parts of the names of those whose values are secret, wherever they come from.
const SECRET_NAMES: [&str; 7] =
    ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config", "token"];

/// Properties of librdkafka for one endpoint. It prints without their values.
#[derive(Clone, Default)]
pub struct Properties {
    values: BTreeMap<String, String>,
    secrets: Vec<String>,
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

/// The text that a value stands for, if it is `${env:NAME}` or `${file:PATH}`.
pub(crate) fn resolve(value: &str) -> Result<Option<String>, String> {
    match value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'))
        .and_then(|inner| inner.split_once(':'))
    {
        Some(("env", name)) => {
            std::env::var(name).map(Some).map_err(|_| format!("the environment has no {name}"))
        }
        Some(("file", path)) => {
            let mut text = String::new();
            match std::fs::File::open(path)
                .and_then(|file| file.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text))
            {
                Ok(read) if read as u64 > MAX_SECRET_BYTES => {
                    Err(format!("{path} is longer than the limit of 1 MiB"))
                }
                Ok(_) => Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned())),
                Err(cause) => Err(format!("cannot read {path}: {cause}")),
            }
        }
        _ => Ok(None),
    }
}

impl Properties {
    /// Sets one. A value of `${env:NAME}` is taken from the environment, and one of `${file:PATH}` from that file.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), abreast::Error> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        {
            return Err(settings("-X takes NAME=VALUE, such as client.id=receipts"));
        }
        let trouble = |problem: &str| settings(format!("-X {name}: {problem}"));
        if RESERVED.contains(&name.strip_prefix("topic.").unwrap_or(name)) {
            return Err(trouble("abreast sets this itself, and its guarantees rest on it"));
        }
        let resolved = resolve(value).map_err(|problem| trouble(&problem))?;
        let is_secret = resolved.is_some() || SECRET_NAMES.iter().any(|part| name.contains(part));
        let value = resolved.unwrap_or_else(|| value.to_owned());
        let is_security = name.starts_with("ssl.")
            || name.starts_with("sasl.")
            || name.starts_with("enable.ssl.")
            || (name == "security.protocol" && !value.eq_ignore_ascii_case("plaintext"));
        if is_security && !cfg!(feature = "tls") {
            return Err(trouble("this build has no TLS or SASL; build abreast with --features full"));
        }
        self.secrets.extend((is_secret && !value.is_empty()).then(|| value.clone()));
        let mut properties = ClientConfig::new();
        let checked = properties.set(name, &value).create_native_config();
        self.values.insert(name.to_owned(), value);
        checked.map(drop).map_err(|error| trouble(&self.reason(&error)))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The settings of a client: `defaults`, then these, then those that it `needs`.
    pub(crate) fn config(
        &self,
        brokers: &str,
        defaults: &[(&str, &str)],
        needs: &[(&str, Option<&str>)],
    ) -> ClientConfig {
        let common = [
            ("client.id", "abreast"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
            // It would send figures about the client to the broker unasked.
            ("enable.metrics.push", "false"),
        ];
        let mut config = ClientConfig::new();
        let own = self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        config.extend(
            common
                .iter()
                .chain(defaults)
                .copied()
                .chain(own)
                .map(|(name, value)| (name.into(), value.into())),
        );
        config
            .set("bootstrap.servers", brokers)
            .remove("transactional.id")
            .remove("group.instance.id")
            .remove("group.id");
        config.extend(needs.iter().filter_map(|&(name, value)| Some((name.into(), value?.into()))));
        config
    }

    /// What librdkafka said, without any secret.
    pub(crate) fn scrubbed(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    /// An error in words, likewise.
    pub(crate) fn reason(&self, error: &rdkafka::error::KafkaError) -> String {
        use rdkafka::error::KafkaError::{ClientConfig, ClientCreation, Nul, Transaction};
        self.scrubbed(&match (error, error.rdkafka_error_code()) {
            // It may quote a part of the value, which no search for the whole would find.
            (ClientConfig(_, reason, _, value), _)
                if self.secrets.contains(value) && !reason.starts_with("No such") =>
            {
                "librdkafka does not take this value".to_owned()
            }
            (ClientConfig(_, reason, ..) | ClientCreation(reason), _) => {
                reason.trim_end_matches('\0').to_owned()
            }
            (Nul(_), _) => "a value has a zero byte".to_owned(),
            (Transaction(error), _) => error.string(),
            (_, Some(code)) => code.to_string(),
            (_, None) => error.to_string(),
        })
    }
}
