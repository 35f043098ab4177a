//! Sees to it that the topics for the rows exist, before the first row.

use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::Result;
use crate::address::is_name;
use crate::client::{AT_START, Endpoint, count, discard};

/// For the number of partitions and of replicas.
const BROKERS_DEFAULT: i32 = -1;

/// A producer's question makes a topic if the brokers allow that. Any other is asked for.
pub(super) fn ensure<C: ClientContext>(
    endpoint: &Endpoint,
    producer: &Client<C>,
    names: &[&str],
) -> Result<()> {
    if let Some(name) = names.iter().find(|name| !is_name(name)) {
        return Err(endpoint.error(format!("the prefix is too long for the topic '{name}'")));
    }
    let answer = |name: &str| {
        count(producer, name, AT_START).map_err(|error| endpoint.failure("ask for its topics", &error))
    };
    let mut missing = Vec::new();
    for &name in names {
        match answer(name)? {
            Ok(_) | Err(Code::LeaderNotAvailable) => {}
            Err(Code::UnknownTopicOrPartition | Code::UnknownTopic) => missing.push(name),
            Err(code) => {
                return Err(
                    endpoint.error(format!("the broker refuses to describe the topic '{name}': {code}"))
                );
            }
        }
    }
    let refusal = if missing.is_empty() { None } else { create(endpoint, &missing)? };
    let (started, patience) = (Instant::now(), if refusal.is_some() { AT_START / 8 } else { AT_START });
    while let Some(&name) = missing.first() {
        if answer(name)?.is_ok() {
            missing.remove(0);
        } else if started.elapsed() > patience {
            let reason = refusal.map(|reason| format!(" ({reason})")).unwrap_or_default();
            return Err(endpoint.error(format!(
                "these topics are missing, and could not be made{reason}: {}",
                missing.join(", ")
            )));
        } else {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(())
}

/// Returns why not, if any was not made.
fn create(endpoint: &Endpoint, names: &[&str]) -> Result<Option<String>> {
    let admin: AdminClient<_> = endpoint.client(&endpoint.config(&[], &[]), endpoint.listener())?;
    let topics = Vec::from_iter(
        names
            .iter()
            .map(|name| NewTopic::new(name, BROKERS_DEFAULT, TopicReplication::Fixed(BROKERS_DEFAULT))),
    );
    let options =
        AdminOptions::new().request_timeout(Some(AT_START / 2)).operation_timeout(Some(AT_START / 4));
    let made = futures_executor::block_on(admin.create_topics(&topics, &options));
    discard(admin);
    Ok(match made {
        Ok(each) => each
            .into_iter()
            .filter_map(Result::err)
            .find(|(_, code)| *code != Code::TopicAlreadyExists)
            .map(|(_, code)| code.to_string()),
        Err(error) => Some(endpoint.properties.reason(&error)),
    })
}
