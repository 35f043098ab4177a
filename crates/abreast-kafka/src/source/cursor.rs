//! Takes one partition's messages from its queue.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use abreast::connect::{Cursor, Decoded, Message, Messages, Reach};
use abreast::{Error, ErrorKind};
use rdkafka::bindings::{rd_kafka_header_get_last, rd_kafka_message_headers};
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::Connection;
use crate::Result;
use crate::avro::Decoder;
use crate::client::Listener;

/// A fetch that has found the end is believed after this long, though the brokers say that the partition is longer.
/// Compaction can leave such a gap; a replica that lags leaves one for less time.
const GAP_AFTER: Duration = Duration::from_secs(5);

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
        "offset {offset} is next, and {cause}.\n  Going on would skip records. To do without them, start anew, and with another --state if there is one."
    ))
}

struct Fetched<'a>(&'a BorrowedMessage<'a>);

impl Message for Fetched<'_> {
    fn offset(&self) -> u64 {
        self.0.offset().unsigned_abs()
    }

    fn timestamp(&self) -> Option<i64> {
        self.0.timestamp().to_millis()
    }

    fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    #[expect(unsafe_code, reason = "the safe way panics on a header whose name is not UTF-8")]
    fn header(&self, name: &str) -> Option<&[u8]> {
        let (name, mut headers, mut value, mut length) = (CString::new(name).ok()?, null_mut(), null(), 0);
        // SAFETY: the message is alive, and owns its headers and their values until it is dropped. librdkafka
        // sets each pointer if it reports no error. A header may have no value.
        unsafe {
            let is_found = !rd_kafka_message_headers(self.0.ptr(), &mut headers).is_error()
                && !rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut length).is_error();
            (is_found && !value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length))
        }
    }
}

pub(super) struct KafkaCursor {
    queue: PartitionQueue<Listener>,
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
        let (Connection { endpoint, consumer, watch, .. }, number) = (&**connection, partition as i32);
        let (topic, has_any) = (&endpoint.address.topic, until.is_none_or(|until| from < until));
        if let Some(extent) =
            watch.extents(Some(partition)).pop().filter(|extent| has_any && from < extent.earliest)
        {
            return Err(missing(from, Some(extent.earliest)));
        }
        let is_to_latest = connection.flags.iter().all(|(name, _)| *name != "until");
        if is_to_latest && until.is_some_and(|until| until < from) {
            return Err(missing(from, None));
        }
        let mut queue = consumer
            .split_partition_queue(topic, number)
            .ok_or_else(|| trouble("librdkafka has no queue for it"))?;
        watch.add(partition, waker.clone());
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        let mut assignment = TopicPartitionList::new();
        if has_any {
            (assignment.add_partition_offset(topic, number, Offset::Offset(from as i64)))
                .and_then(|()| consumer.incremental_assign(&assignment))
                .map_err(|error| trouble(endpoint.properties.reason(&error)))?;
        }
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
    fn reach(&mut self, messages: &mut Messages) -> Result<Reach> {
        let end = self.connection.watch.end(self.partition).map_err(trouble)?;
        let Some(since) = self.at_end_since else { return Ok(Reach::Behind) };
        let goal = self.until.or(end).unwrap_or(0);
        if messages.next_offset() < goal {
            // The markers of transactions take up offsets, and only librdkafka sees them.
            messages.skip_to(self.position().min(goal));
        }
        let is_there = messages.next_offset() >= goal;
        if is_there || end.is_none() {
            self.at_end_since = Some(Instant::now());
        }
        match end {
            _ if is_there && self.until.is_some() => Ok(Reach::Ended),
            None => Ok(Reach::Unreachable),
            Some(_) if is_there => Ok(Reach::CaughtUp),
            Some(_) if since.elapsed() < GAP_AFTER => {
                self.connection.watch.call_back(self.partition);
                Ok(Reach::Behind)
            }
            Some(end) if end < goal => Err(missing(messages.next_offset(), None)),
            Some(_) => Ok(if self.until.is_some() { Reach::Ended } else { Reach::CaughtUp }),
        }
    }

    fn position(&self) -> u64 {
        let (Connection { consumer, endpoint, .. }, number) = (&*self.connection, self.partition as i32);
        let positions = consumer.position().ok();
        match positions
            .as_ref()
            .and_then(|all| all.find_partition(&endpoint.address.topic, number))
            .map(|own| own.offset())
        {
            Some(Offset::Offset(offset)) => offset.unsigned_abs(),
            _ => 0,
        }
    }

    /// Fails unless librdkafka tries again by itself. After some errors it would skip a batch.
    fn check(&self, error: &KafkaError, next: u64) -> Result<()> {
        match error.rdkafka_error_code() {
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                Err(missing(next, None))
            }
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::OperationTimedOut
                | Code::RequestTimedOut
                | Code::NetworkException
                | Code::BrokerNotAvailable
                | Code::LeaderNotAvailable
                | Code::NotLeaderForPartition
                | Code::KafkaStorageError,
            ) => Ok(()),
            _ => Err(trouble(format!(
                "cannot read on from offset {next}: {}",
                self.connection.endpoint.properties.reason(error)
            ))),
        }
    }

    fn fill(&mut self, messages: &mut Messages) -> Result<Reach> {
        let until = self.until.unwrap_or(u64::MAX);
        loop {
            if messages.next_offset() >= until {
                return Ok(Reach::Ended);
            } else if messages.is_full() {
                return Ok(Reach::Full);
            }
            match self.queue.poll(Duration::ZERO) {
                Some(Ok(message)) => {
                    let message = Fetched(&message);
                    self.at_end_since = None;
                    if message.offset() >= until {
                        return Ok(Reach::Ended);
                    }
                    // librdkafka can deliver a message again after a change of leader.
                    if message.offset() >= messages.next_offset() {
                        let decoded = self
                            .decoder
                            .as_mut()
                            .map(|decoder| decoder.decode(&message, messages))
                            .transpose()?;
                        messages.push(&message, decoded.unwrap_or_else(Decoded::default));
                        self.timestamp = message.timestamp();
                    }
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.at_end_since = Some(Instant::now()),
                Some(Err(error)) => self.check(&error, messages.next_offset())?,
                None => break,
            }
        }
        self.reach(messages)
    }
}

impl Cursor for KafkaCursor {
    fn read(&mut self, messages: &mut Messages) -> Result<Reach> {
        let reach = self.fill(messages)?;
        self.until.into_iter().filter(|_| reach == Reach::Ended).for_each(|until| messages.skip_to(until));
        Ok(reach)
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
