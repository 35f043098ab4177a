//! `kafka://HOST:PORT[,HOST:PORT]/TOPIC`

use std::fmt;
use std::str::FromStr;

use abreast::InvalidValue;

const SCHEME: &str = "kafka://";
const DEFAULT_PORT: u16 = 9092;

/// Kafka's limit.
const MAX_NAME_BYTES: usize = 249;

/// Some brokers of a cluster, and a topic there. With `/NUMBER` after it, only that partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) brokers: String,
    pub(crate) topic: String,
    pub(crate) partition: Option<u32>,
}

impl Address {
    pub(crate) fn of_partition(&self, partition: u32) -> Address {
        Address { partition: Some(partition), ..self.clone() }
    }
}

/// Whether it can be the name of a topic.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn broker(text: &str) -> Option<String> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)?),
        None => (text, DEFAULT_PORT),
    };
    let is_ipv6 = || Some(host.strip_prefix('[')?.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().is_ok());
    (is_name(host) || is_ipv6() == Some(true)).then(|| format!("{host}:{port}"))
}

impl FromStr for Address {
    type Err = InvalidValue;

    /// A message never quotes the text, which may have a password.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |problem: &str| {
            InvalidValue::new(format!("{problem}; the form is kafka://HOST:PORT[,HOST:PORT]/TOPIC"))
        };
        let (_, rest) = text
            .split_at_checked(SCHEME.len())
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
            .ok_or_else(|| invalid("it is no Kafka address"))?;
        if rest.contains(['@', '?']) {
            return Err(invalid("an address takes no credentials or properties, which go in -X NAME=VALUE"));
        }
        let mut parts = rest.trim_end_matches('/').splitn(3, '/');
        let brokers: Option<Vec<String>> = parts.next().unwrap_or_default().split(',').map(broker).collect();
        let brokers = brokers.ok_or_else(|| invalid("a broker is not HOST:PORT"))?.join(",");
        let topic = parts.next().ok_or_else(|| invalid("the topic is missing"))?.to_owned();
        if !is_name(&topic) {
            return Err(invalid(
                "a topic's name has up to 249 letters, digits, dots, dashes and underscores",
            ));
        }
        let partition =
            parts.next().map(|number| number.parse::<i32>().ok().and_then(|number| number.try_into().ok()));
        let partition = partition
            .map(|number| number.ok_or_else(|| invalid("only a partition's number can follow the topic")));
        Ok(Address { brokers, topic, partition: partition.transpose()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.brokers, self.topic)?;
        self.partition.map_or(Ok(()), |number| write!(f, "/{number}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_or_refused() {
        for (text, expected) in [
            ("kafka://a:1,b/t.x", "kafka://a:1,b:9092/t.x"),
            ("KAFKA://[::1]:9/t/", "kafka://[::1]:9/t"),
            ("kafka://[::1]/t/3", "kafka://[::1]:9092/t/3"),
            ("kafka://a:1", "the topic is missing"),
            ("kafka:///t", "a broker is not"),
            ("kafka://a:70000/t", "a broker is not"),
            ("kafka://a,/t", "a broker is not"),
            ("kafka://a/t u", "a topic's name"),
            ("kafka://a/t/-1", "only a partition's number"),
            ("kafka://me:hunter2@a/t", "an address takes no credentials"),
        ] {
            let read = text
                .parse::<Address>()
                .map_or_else(|invalid| invalid.to_string(), |address| address.to_string());
            assert!(read.starts_with(expected) && !read.contains("hunter2"), "{text}: {read}");
        }
    }
}
