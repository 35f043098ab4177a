//! Takes one partition's messages from its queue, and tells what it means if that is empty.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use abreast::connect::{Cursor, Message, Messages, Reach};
use abreast::{Error, ErrorKind};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::Connection;
use super::queue::{Fetched, Queue};
use crate::avro::Decoder;
use crate::{Properties, Result};

/// How long a fetch may have found an earlier end than a job has seen, as it does on a replica that lags.
const SHORT_FOR: Duration = Duration::from_secs(5);

fn trouble(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, problem)
}

fn missing(offset: u64, earliest: Option<u64>) -> Error {
    let cause = match earliest {
        Some(earliest) => format!("retention has removed the messages up to {earliest}"),
        None => {
            "it is out of range: retention has removed it, or the topic was truncated or made anew".to_owned()
        }
    };
    trouble(format!(
        "offset {offset} is next, and {cause}.\n  Going on would skip records. To do without them, start anew, and \
         with another --state if there is one."
    ))
}

/// Fails unless librdkafka tries again by itself. After some errors it would skip a batch.
fn check(code: Code, error: &Fetched<'_>, next: u64, properties: &Properties) -> Result<()> {
    match code {
        Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => Err(missing(next, None)),
        Code::BrokerTransportFailure
        | Code::AllBrokersDown
        | Code::OperationTimedOut
        | Code::RequestTimedOut
        | Code::NetworkException
        | Code::BrokerNotAvailable
        | Code::LeaderNotAvailable
        | Code::NotLeaderForPartition
        | Code::KafkaStorageError => Ok(()),
        _ => {
            let reason =
                error.value().map_or(code.to_string(), |reason| String::from_utf8_lossy(reason).into_owned());
            Err(trouble(format!("cannot read on from offset {next}: {}", properties.scrubbed(&reason))))
        }
    }
}

pub(super) struct KafkaCursor {
    queue: Queue,
    partition: u32,
    assignment: TopicPartitionList,
    until: Option<u64>,
    decoder: Option<Decoder>,
    /// When a fetch found the end, if no message has come since.
    at_end_since: Option<Instant>,
    timestamp: Option<i64>,
    connection: Arc<Connection>,
}

impl KafkaCursor {
    pub fn open(
        connection: &Arc<Connection>,
        partition: u32,
        (from, until): (u64, Option<u64>),
        waker: Waker,
    ) -> Result<Self> {
        let (Connection { endpoint, consumer, watch, flags, .. }, number) = (&**connection, partition as i32);
        let (topic, has_any) = (&endpoint.address.topic, until.is_none_or(|until| from < until));
        if let Some(extent) =
            watch.extents(Some(partition)).pop().filter(|extent| has_any && from < extent.earliest)
        {
            return Err(missing(from, Some(extent.earliest)));
        }
        let is_to_latest = flags.iter().all(|(name, _)| *name != "until");
        if is_to_latest && until.is_some_and(|until| until < from) {
            return Err(missing(from, None));
        }
        let queue = Queue::split(consumer, topic, number, waker.clone())
            .ok_or_else(|| trouble("librdkafka has no queue for it"))?;
        let mut assignment = TopicPartitionList::new();
        if has_any {
            (assignment.add_partition_offset(topic, number, Offset::Offset(from as i64)))
                .and_then(|()| consumer.incremental_assign(&assignment))
                .map_err(|error| trouble(endpoint.properties.reason(&error)))?;
        }
        watch.add(partition, waker);
        let (decoder, connection) = (connection.registry.clone().map(Decoder::new), Arc::clone(connection));
        Ok(KafkaCursor {
            queue,
            partition,
            assignment,
            until,
            decoder,
            at_end_since: None,
            timestamp: None,
            connection,
        })
    }

    /// What an empty queue means.
    fn reach(&self, next: u64) -> Result<Reach> {
        let end = self.connection.watch.end(self.partition).map_err(trouble)?;
        let Some(since) = self.at_end_since else { return Ok(Reach::Behind) };
        match (end, self.until) {
            (None, _) => Ok(Reach::Unreachable),
            (Some(end), None) => Ok(if end <= next { Reach::CaughtUp } else { Reach::Behind }),
            (Some(end), Some(until)) if end < until && since.elapsed() > SHORT_FOR => {
                Err(missing(next, None))
            }
            (Some(_), Some(_)) => {
                self.connection.watch.call_back(self.partition);
                Ok(Reach::Behind)
            }
        }
    }
}

impl Cursor for KafkaCursor {
    fn read(&mut self, messages: &mut Messages) -> Result<Reach> {
        let until = self.until.unwrap_or(u64::MAX);
        while messages.next_offset() < until {
            if messages.is_full() {
                return Ok(Reach::Full);
            }
            let Some(message) = self.queue.pop() else { break };
            match (message.error(), message.offset()) {
                // Compaction and the markers of transactions leave offsets without messages.
                (Some(Code::PartitionEOF), end) => {
                    messages.skip_to(end.min(until));
                    self.at_end_since = Some(Instant::now());
                }
                (Some(code), _) => {
                    check(code, &message, messages.next_offset(), &self.connection.endpoint.properties)?
                }
                (None, offset) if offset >= until => messages.skip_to(until),
                // librdkafka can deliver a message again after a change of leader.
                (None, offset) if offset < messages.next_offset() => {}
                (None, _) => {
                    let decoded = self
                        .decoder
                        .as_mut()
                        .map(|decoder| decoder.decode(&message, messages))
                        .transpose()?;
                    messages.push(&message, decoded.unwrap_or_default());
                    (self.timestamp, self.at_end_since) = (message.timestamp(), None);
                }
            }
        }
        if messages.next_offset() >= until { Ok(Reach::Ended) } else { self.reach(messages.next_offset()) }
    }

    fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }
}

impl Drop for KafkaCursor {
    fn drop(&mut self) {
        self.connection.watch.remove(self.partition);
        if self.assignment.count() > 0 {
            drop(self.connection.consumer.incremental_unassign(&self.assignment));
        }
    }
}
