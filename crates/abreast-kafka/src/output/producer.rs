//! Sends a job's rows to their topics, and works out what a failure to do so means for the job.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use abreast::Error;
use abreast::connect::{Publication, Publisher};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext, PurgeConfig};
use rdkafka::{ClientContext, Message};

use super::broker_wait::BrokerWait;
use super::partitions::{PARTITIONER, sort_by_partition};
use super::{Delivery, TransactionSettings, topics};
use crate::client::{Endpoint, ErrorRecorder};
use crate::{Result, locked};

const ROW_ID_HEADER: &str = "abreast-row-id";

/// The producer is polled for delivery reports once in this many rows.
const ROWS_PER_POLL: u64 = 256;

/// How long one poll lasts when the producer has to wait anyway.
const POLL_TIMEOUT: Duration = Duration::from_millis(2);

/// Takes the place of a message's predicted partition if there is none.
const NO_PREDICTION: usize = usize::MAX;

/// A failure after which the job can go on from its last checkpoint, in this process or in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecoverableFailure {
    /// The transaction has outlasted its timeout, or was abandoned because a call to the brokers hung.
    TransactionExpired,
    /// Another process has taken over the job.
    Superseded,
}

/// A row that librdkafka has failed to deliver.
struct UndeliveredRow {
    topic: String,
    bytes: usize,
    error: KafkaError,
}

/// The topic for one kind of row.
struct OutputTopic {
    kind: &'static str,
    name: String,
    /// The number of partitions at the start, if it is known.
    partition_count: Option<NonZeroU32>,
}

/// The producer's context, which records what the delivery reports show, besides the client's errors.
pub(super) struct DeliveryRecorder {
    errors: ErrorRecorder,
    first_undelivered: OnceLock<UndeliveredRow>,
    /// False if the user has chosen another partitioner, or once a row has gone to another partition than was
    /// predicted, as rows do after a topic has been given more partitions.
    can_predict_partitions: AtomicBool,
}

impl ClientContext for DeliveryRecorder {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ProducerContext for DeliveryRecorder {
    /// The predicted partition, or [`NO_PREDICTION`].
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, predicted_partition: usize) {
        match outcome {
            Ok(message) => {
                if predicted_partition != NO_PREDICTION && predicted_partition != message.partition() as usize
                {
                    self.can_predict_partitions.store(false, Relaxed);
                }
            }
            Err((error, message)) => {
                self.first_undelivered.get_or_init(|| UndeliveredRow {
                    topic: message.topic().to_owned(),
                    bytes: message.payload_len(),
                    error: error.clone(),
                });
            }
        }
    }
}

/// The Kafka producer of one attempt of a job or of a task.
pub(crate) struct RowProducer {
    pub(super) inner: BaseProducer<DeliveryRecorder>,
    /// It is set by [`Publisher::prepare`].
    topics: OnceLock<Vec<OutputTopic>>,
    /// Set if the producer writes in transactions.
    transaction_timeout: Option<Duration>,
    /// When the open transaction began, if there is one.
    transaction_began_at: Mutex<Option<Instant>>,
    rows_sent: AtomicU64,
    recoverable_failure: OnceLock<RecoverableFailure>,
}

impl RowProducer {
    /// A producer with `transactions` can send rows only after [`Transactions::start`](super::Transactions::start).
    pub fn new(endpoint: &Endpoint, transactions: Option<&TransactionSettings>) -> Result<Self> {
        let transaction_timeout = transactions.map(|transactions| transactions.timeout);
        let timeout_millis = transaction_timeout.map(|timeout| timeout.as_millis().to_string());
        let defaults = [
            ("partitioner", PARTITIONER),
            ("queue.buffering.max.kbytes", "16384"),
            // If a producer returns to the bootstrap brokers in an outage, it never finds its transaction
            // coordinator again.
            ("metadata.recovery.strategy", if transactions.is_some() { "none" } else { "rebootstrap" }),
            // The client sets no limit of its own, because only the broker knows how large a topic's messages may be.
            ("message.max.bytes", "1000000000"),
            match &timeout_millis {
                Some(millis) => ("transaction.timeout.ms", millis.as_str()),
                // Without transactions, a row waits for its broker for as long as that takes.
                None => ("message.timeout.ms", "0"),
            },
        ];
        let required = [
            ("enable.idempotence", Some("true")),
            // A message is freed by the thread that takes its report. Without a report, librdkafka's own thread frees
            // it, and contends with the sending thread for the allocator's lock.
            ("delivery.report.only.error", Some("false")),
            ("transactional.id", transactions.map(|transactions| transactions.id.as_str())),
        ];
        let has_default_partitioner = ["partitioner", "topic.partitioner"]
            .into_iter()
            .all(|name| endpoint.properties.get(name).is_none_or(|value| value == PARTITIONER));
        let context = DeliveryRecorder {
            errors: endpoint.error_recorder(),
            first_undelivered: OnceLock::new(),
            can_predict_partitions: AtomicBool::new(has_default_partitioner),
        };
        Ok(RowProducer {
            inner: endpoint.create_client(&endpoint.config(&defaults, &required), context)?,
            topics: OnceLock::new(),
            transaction_timeout,
            transaction_began_at: Mutex::default(),
            rows_sent: AtomicU64::new(0),
            recoverable_failure: OnceLock::new(),
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.inner.context().errors.endpoint
    }

    pub fn topic_for(&self, kind: &str) -> String {
        format!("{}.{kind}", self.endpoint().address.topic)
    }

    /// The first failure of this producer that its job can recover from, if there has been one.
    pub fn recoverable_failure(&self) -> Option<RecoverableFailure> {
        self.recoverable_failure.get().copied()
    }

    fn is_transactional(&self) -> bool {
        self.transaction_timeout.is_some()
    }

    pub(super) fn begin_wait(&self, action: &'static str, timeout: Option<Duration>) -> BrokerWait<'_> {
        BrokerWait::new(&self.inner.context().errors, action, timeout)
    }

    /// Begins a transaction, unless one is open or the producer uses none.
    pub(super) fn ensure_transaction_is_open(&self) -> Result<()> {
        if self.is_transactional() && locked(&self.transaction_began_at).is_none() {
            self.inner.begin_transaction().map_err(|error| self.diagnose("begin a transaction", &error))?;
            *locked(&self.transaction_began_at) = Some(Instant::now());
        }
        Ok(())
    }

    /// Stops tracking the open transaction, because it has been committed or has been left to the next producer.
    pub(super) fn forget_transaction(&self) {
        *locked(&self.transaction_began_at) = None;
    }

    /// Gives up on this producer because a call has hung, and returns the error that says so. The brokers commit or
    /// abort its transaction when the next producer starts.
    pub(super) fn abandon(&self, action: &str) -> Error {
        self.forget_transaction();
        self.recoverable_failure.get_or_init(|| RecoverableFailure::TransactionExpired);
        self.endpoint().error(format!("the brokers have been too slow to {action}"))
    }

    /// The error for a process whose job another process has taken over.
    pub fn fenced_error(&self) -> Error {
        self.endpoint().error(
            "this process has been fenced: another has taken over the job. Its rows since the last checkpoint do \
             not count",
        )
    }

    /// Turns the error of a call into an error for the user, and records whether the job can recover from it.
    ///
    /// A call often fails only because of an earlier problem. So a fatal error of the producer, or else the error of
    /// an undelivered row, takes precedence over `error`.
    pub(super) fn diagnose(&self, action: &str, error: &KafkaError) -> Error {
        self.take_reports(POLL_TIMEOUT);
        let endpoint = self.endpoint();
        let fatal_error = self.inner.client().fatal_error();
        let undelivered = self.inner.context().first_undelivered.get();
        let error = undelivered.map_or(error, |row| &row.error);
        let code = fatal_error.as_ref().map(|&(code, _)| code).or(error.rdkafka_error_code());

        let began_at = *locked(&self.transaction_began_at);
        let has_timed_out =
            began_at.zip(self.transaction_timeout).is_some_and(|(began, timeout)| began.elapsed() >= timeout);
        let code_shows_expiry = matches!(
            code,
            Some(Code::MessageTimedOut | Code::InvalidProducerIdMapping | Code::UnknownProducerId)
        );
        if self.is_transactional() && (has_timed_out || code_shows_expiry) {
            self.recoverable_failure.get_or_init(|| RecoverableFailure::TransactionExpired);
            return endpoint.error("the transaction has expired, and its rows with it");
        }
        if matches!(code, Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch)) {
            self.recoverable_failure.get_or_init(|| RecoverableFailure::Superseded);
            return self.fenced_error();
        }
        if let Some((_, reason)) = fatal_error {
            return endpoint.error(format!("cannot {action}: {}", endpoint.properties.hide_secrets(&reason)));
        }
        match undelivered {
            Some(UndeliveredRow { topic, bytes, .. }) if code == Some(Code::MessageSizeTooLarge) => endpoint
                .error(format!("{topic} does not take a row of {bytes} bytes; raise its max.message.bytes")),
            Some(row) => endpoint.call_error(&format!("write to {}", row.topic), error),
            None => endpoint.call_error(action, error),
        }
    }

    /// Polls the producer for `timeout`, and then until no delivery report is waiting. A delivered row takes up room in
    /// the queue until its report is taken.
    fn take_reports(&self, mut timeout: Duration) {
        loop {
            // Without a timeout, one poll takes the reports of only one request.
            let count_before = self.inner.in_flight_count();
            self.inner.poll(std::mem::take(&mut timeout));
            if self.inner.in_flight_count() >= count_before {
                return;
            }
        }
    }

    /// Polls the producer for `timeout`, and fails if any row so far could not be delivered.
    fn check_deliveries(&self, timeout: Duration) -> Result<()> {
        self.take_reports(timeout);
        match self.inner.context().first_undelivered.get() {
            Some(row) => Err(self.diagnose("write", &row.error)),
            None => Ok(()),
        }
    }

    /// Sends one or more rows of the same kind. If their partitions can be predicted, it sends one partition's rows
    /// after another's, which is faster.
    fn send_one_kind(&self, rows: &[Publication<'_>]) -> Result<()> {
        let topic = self
            .topics
            .get()
            .and_then(|topics| topics.iter().find(|topic| topic.kind == rows[0].kind))
            .expect("the job passes every kind of row to `prepare` before it sends one");
        self.ensure_transaction_is_open()?;
        // The reports that have come since the last rows may show that the predictions have gone wrong.
        self.check_deliveries(Duration::ZERO)?;
        let can_predict = self.inner.context().can_predict_partitions.load(Relaxed);
        match topic.partition_count.filter(|_| can_predict).and_then(|count| sort_by_partition(rows, count)) {
            Some(order) => order.into_iter().try_for_each(|(partition, index)| {
                self.enqueue(&topic.name, &rows[index], partition as usize)
            }),
            None => rows.iter().try_for_each(|row| self.enqueue(&topic.name, row, NO_PREDICTION)),
        }
    }

    /// Puts a row in librdkafka's queue, and waits for room if that is full.
    fn enqueue(&self, topic: &str, row: &Publication<'_>, predicted_partition: usize) -> Result<()> {
        let headers =
            OwnedHeaders::new_with_capacity(1).insert(Header { key: ROW_ID_HEADER, value: Some(row.id) });
        let mut record = BaseRecord {
            key: row.key,
            ..BaseRecord::with_opaque_to(topic, predicted_partition).payload(row.json).headers(headers)
        };
        let mut wait = None;
        while let Err((error, unsent)) = self.inner.send(record) {
            if error.rdkafka_error_code() != Some(Code::QueueFull) {
                return Err(self.diagnose(&format!("write to {topic}"), &error));
            }
            // Only taking reports empties the queue, so it was already empty when it refused the row.
            if self.inner.in_flight_count() == 0 {
                return Err(self.endpoint().error(format!(
                    "a row of {} bytes does not fit the producer's queue; raise queue.buffering.max.kbytes with \
                     --out-kafka",
                    row.json.len()
                )));
            }
            self.check_deliveries(POLL_TIMEOUT)?;
            wait.get_or_insert_with(|| self.begin_wait("take rows", None)).keep_waiting()?;
            record = unsent;
        }
        if self.rows_sent.fetch_add(1, Relaxed).is_multiple_of(ROWS_PER_POLL) {
            self.check_deliveries(Duration::ZERO)?;
        }
        Ok(())
    }
}

impl Publisher for RowProducer {
    fn flags(&self) -> Vec<(&'static str, String)> {
        let delivery = if self.is_transactional() { Delivery::ExactlyOnce } else { Delivery::AtLeastOnce };
        // A state holds later runs to these flags. The brokers are left out, because their addresses may change.
        vec![
            ("out", format!("kafka://…/{}", self.endpoint().address.topic)),
            ("delivery", delivery.to_string()),
        ]
    }

    fn prepare(&self, kinds: &[&'static str]) -> Result<()> {
        let names = Vec::from_iter(kinds.iter().map(|kind| self.topic_for(kind)));
        let borrowed_names = Vec::from_iter(names.iter().map(String::as_str));
        let partition_counts = topics::ensure_exist(self.endpoint(), self.inner.client(), &borrowed_names)?;
        let topics = kinds.iter().zip(names).zip(partition_counts);
        self.topics.get_or_init(|| {
            topics
                .map(|((&kind, name), partition_count)| OutputTopic { kind, name, partition_count })
                .collect()
        });
        Ok(())
    }

    fn send(&self, row: Publication<'_>) -> Result<()> {
        self.send_all(&[row])
    }

    fn send_all(&self, rows: &[Publication<'_>]) -> Result<()> {
        rows.chunk_by(|one, other| one.kind == other.kind).try_for_each(|rows| self.send_one_kind(rows))
    }

    fn flush(&self) -> Result<()> {
        let mut wait = self.begin_wait("take rows", None);
        while self.inner.flush(Duration::ZERO).is_err() {
            self.check_deliveries(POLL_TIMEOUT)?;
            wait.keep_waiting()?;
        }
        self.check_deliveries(Duration::ZERO)
    }
}

/// Cleans up after a job that has failed. Without transactions, queued rows get a last chance to be delivered. An
/// open transaction is aborted, because it would block the consumers of its topics until it expired.
impl Drop for RowProducer {
    fn drop(&mut self) {
        if !self.is_transactional() {
            drop(self.inner.flush(Duration::from_secs(2)));
        } else if locked(&self.transaction_began_at).is_some() && self.inner.client().fatal_error().is_none()
        {
            self.inner.purge(PurgeConfig::default().queue());
            // An abort waits for the reports of the rows in flight, but only a flush takes them.
            if self.inner.flush(Duration::from_secs(3)).is_ok() {
                drop(self.inner.abort_transaction(Duration::from_secs(2)));
            }
        }
    }
}
