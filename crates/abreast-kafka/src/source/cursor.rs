//! Reads one partition's messages from its queue, and works out what an empty queue means.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use abreast::connect::{Cursor, Message, Messages, Reach};
use abreast::{Error, ErrorKind};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::TopicConnection;
use super::queue::{FetchQueue, FetchedMessage};
use crate::avro::MessageDecoder;
use crate::{Properties, Result};

/// How long a partition may end before the offset that the job is to read up to, until it counts as truncated. A
/// replica that lags can report such an early end for a moment.
const TRUNCATION_TIMEOUT: Duration = Duration::from_secs(5);

/// An error without the partition's name, which the engine puts in front.
fn input_error(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, problem)
}

/// The error for a next offset that the partition does not have. `earliest` is the partition's first offset, if that
/// is known to be the reason.
fn missing_offset_error(offset: u64, earliest: Option<u64>) -> Error {
    let cause = match earliest {
        Some(earliest) => format!("retention has removed the messages up to {earliest}"),
        None => {
            "it is out of range: retention has removed it, or the topic was truncated or made anew".to_owned()
        }
    };
    input_error(format!(
        "offset {offset} is next, and {cause}.\n  Going on would skip records. To do without them, start anew, and \
         with another --state if there is one."
    ))
}

/// Accepts a fetch error only if librdkafka is known to retry the fetch. After some other errors it would skip a
/// batch of messages and go on.
fn check_fetch_error(
    code: Code,
    error: &FetchedMessage<'_>,
    next_offset: u64,
    properties: &Properties,
) -> Result<()> {
    match code {
        Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
            Err(missing_offset_error(next_offset, None))
        }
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
            let reason = match error.value() {
                Some(text) => String::from_utf8_lossy(text).into_owned(),
                None => code.to_string(),
            };
            let reason = properties.hide_secrets(&reason);
            Err(input_error(format!("cannot read on from offset {next_offset}: {reason}")))
        }
    }
}

pub(super) struct KafkaCursor {
    queue: FetchQueue,
    partition: u32,
    /// This partition, if it has been assigned to the consumer. The list is empty if there is nothing to read.
    assignment: TopicPartitionList,
    /// The offset before which to stop, or `None` to follow the partition.
    until: Option<u64>,
    decoder: Option<MessageDecoder>,
    /// When a fetch last reached the end of the partition, if no message has arrived since.
    reached_end_at: Option<Instant>,
    last_timestamp: Option<i64>,
    connection: Arc<TopicConnection>,
}

impl KafkaCursor {
    pub fn open(
        connection: &Arc<TopicConnection>,
        partition: u32,
        from: u64,
        until: Option<u64>,
        waker: Waker,
    ) -> Result<Self> {
        let TopicConnection { endpoint, consumer, monitor, flags, .. } = &**connection;
        let topic = &endpoint.address.topic;
        let has_offsets_to_read = until.is_none_or(|until| from < until);
        if let Some(extent) = monitor.extents(Some(partition)).pop()
            && has_offsets_to_read
            && from < extent.earliest
        {
            return Err(missing_offset_error(from, Some(extent.earliest)));
        }
        // Without `--until`, `until` is the partition's end. A state that has read beyond it shows a truncation.
        let has_until_flag = flags.iter().any(|(name, _)| *name == "until");
        if !has_until_flag && until.is_some_and(|until| until < from) {
            return Err(missing_offset_error(from, None));
        }

        let queue = FetchQueue::split_off(consumer, topic, partition as i32, waker.clone())
            .ok_or_else(|| input_error("librdkafka has no queue for it"))?;
        let mut assignment = TopicPartitionList::new();
        if has_offsets_to_read {
            assignment
                .add_partition_offset(topic, partition as i32, Offset::Offset(from as i64))
                .and_then(|()| consumer.incremental_assign(&assignment))
                .map_err(|error| input_error(endpoint.properties.describe_error(&error)))?;
        }
        monitor.register_cursor(partition, waker);
        Ok(KafkaCursor {
            queue,
            partition,
            assignment,
            until,
            decoder: connection.registry.clone().map(MessageDecoder::new),
            reached_end_at: None,
            last_timestamp: None,
            connection: Arc::clone(connection),
        })
    }

    /// Works out why the queue is empty, from where the brokers say that the partition ends.
    fn reach_of_empty_queue(&self, next_offset: u64) -> Result<Reach> {
        let monitor = &self.connection.monitor;
        let end_offset = monitor.end_offset(self.partition).map_err(input_error)?;
        let Some(reached_end_at) = self.reached_end_at else { return Ok(Reach::Behind) };
        let Some(end_offset) = end_offset else { return Ok(Reach::Unreachable) };
        match self.until {
            None if end_offset <= next_offset => Ok(Reach::CaughtUp),
            None => Ok(Reach::Behind),
            Some(until) if end_offset < until && reached_end_at.elapsed() > TRUNCATION_TIMEOUT => {
                Err(missing_offset_error(next_offset, None))
            }
            Some(_) => {
                // If the partition has been truncated, no message will arrive to wake this cursor for the check above.
                monitor.wake_after_next_answer(self.partition);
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
                // The end can lie beyond the last message, because compaction and transaction markers leave gaps.
                (Some(Code::PartitionEOF), end_offset) => {
                    messages.skip_to(end_offset.min(until));
                    self.reached_end_at = Some(Instant::now());
                }
                (Some(code), _) => {
                    let properties = &self.connection.endpoint.properties;
                    check_fetch_error(code, &message, messages.next_offset(), properties)?
                }
                (None, offset) if offset >= until => messages.skip_to(until),
                // librdkafka can deliver a message again after a change of leader.
                (None, offset) if offset < messages.next_offset() => {}
                (None, _) => {
                    let decoded = match &mut self.decoder {
                        Some(decoder) => decoder.decode(&message, messages)?,
                        None => Default::default(),
                    };
                    messages.push(&message, decoded);
                    self.last_timestamp = message.timestamp();
                    self.reached_end_at = None;
                }
            }
        }
        if messages.next_offset() >= until {
            Ok(Reach::Ended)
        } else {
            self.reach_of_empty_queue(messages.next_offset())
        }
    }

    fn timestamp(&self) -> Option<i64> {
        self.last_timestamp
    }
}

impl Drop for KafkaCursor {
    fn drop(&mut self) {
        self.connection.monitor.unregister_cursor(self.partition);
        if self.assignment.count() > 0 {
            drop(self.connection.consumer.incremental_unassign(&self.assignment));
        }
    }
}
