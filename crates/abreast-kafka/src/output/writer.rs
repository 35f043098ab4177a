//! A producer of rows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use abreast::Error;
use abreast::connect::{Publication, Publisher};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::patience::Wait;
use super::{Delivery, topics};
use crate::client::{Endpoint, Listener};
use crate::{Result, locked};

const ROW_ID: &str = "abreast-row-id";

/// Reports of failure are looked for after so many rows.
const ROWS_PER_POLL: u64 = 256;

const TICK: Duration = Duration::from_millis(2);

/// A failure after which the job can go back to its last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setback {
    /// The transaction has outlasted its timeout, or our patience.
    Expired,
    /// Another process has taken over.
    Superseded,
}

pub(super) struct Reports {
    pub listener: Listener,
    /// The first row that was not delivered: its topic and size, and why.
    failure: OnceLock<(String, usize, KafkaError)>,
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = outcome {
            self.failure.get_or_init(|| (message.topic().to_owned(), message.payload_len(), error.clone()));
        }
    }
}

pub(crate) struct Writer {
    pub(super) producer: BaseProducer<Reports>,
    /// For each kind.
    topics: OnceLock<Vec<(&'static str, String)>>,
    /// If it writes in transactions.
    timeout: Option<Duration>,
    /// When the open one began.
    open_since: Mutex<Option<Instant>>,
    sent: AtomicU64,
    setback: OnceLock<Setback>,
}

impl Writer {
    /// With the id and the timeout of `transactions`, it can send only once those have been started.
    pub fn new(endpoint: &Endpoint, transactions: Option<(&str, Duration)>) -> Result<Self> {
        let timeout = transactions.map(|(_, timeout)| timeout.as_millis().to_string());
        let mut defaults = vec![
            // As Java's producer does, so that the rows are partitioned like most other topics.
            ("partitioner", "murmur2_random"),
            ("queue.buffering.max.kbytes", "16384"),
            // Going back to the bootstrap brokers in an outage loses the transactions' coordinator for good.
            ("metadata.recovery.strategy", if transactions.is_some() { "none" } else { "rebootstrap" }),
            // Only the broker knows what a topic takes.
            ("message.max.bytes", "1000000000"),
        ];
        defaults.push(
            timeout
                .as_deref()
                .map_or(("message.timeout.ms", "0"), |timeout| ("transaction.timeout.ms", timeout)),
        );
        let needs = [
            ("enable.idempotence", Some("true")),
            ("delivery.report.only.error", Some("true")),
            ("transactional.id", transactions.map(|(id, _)| id)),
        ];
        let (config, reports) = (
            endpoint.config(&defaults, &needs),
            Reports { listener: endpoint.listener(), failure: OnceLock::new() },
        );
        Ok(Writer {
            producer: endpoint.client(&config, reports)?,
            topics: OnceLock::new(),
            timeout: transactions.map(|(_, timeout)| timeout),
            open_since: Mutex::default(),
            sent: AtomicU64::new(0),
            setback: OnceLock::new(),
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.producer.context().listener.endpoint
    }

    pub fn topic_of(&self, kind: &str) -> String {
        format!("{}.{kind}", self.endpoint().address.topic)
    }

    /// What kind of failure it has had, if the job may get over that.
    pub fn setback(&self) -> Option<Setback> {
        self.setback.get().copied()
    }

    pub(super) fn wait(&self, doing: &'static str, limit: Option<Duration>) -> Wait<'_> {
        Wait::new(&self.producer.context().listener, doing, limit)
    }

    /// Opens a transaction, if it has those and none is open.
    pub(super) fn begin(&self) -> Result<()> {
        if self.timeout.is_some() && locked(&self.open_since).is_none() {
            self.producer.begin_transaction().map_err(|error| self.failure("begin a transaction", &error))?;
            *locked(&self.open_since) = Some(Instant::now());
        }
        Ok(())
    }

    pub(super) fn forget_transaction(&self) {
        *locked(&self.open_since) = None;
    }

    /// Gives up on a producer that is stuck in a call. The next one settles its transaction.
    pub(super) fn abandon(&self, doing: &str) -> Error {
        self.forget_transaction();
        self.setback.get_or_init(|| Setback::Expired);
        self.endpoint().error(format!("the brokers have been too slow to {doing}"))
    }

    /// The trouble of a process that has been replaced.
    pub fn fenced(&self) -> Error {
        self.endpoint().error("this process has been fenced: another has taken over the job. Its rows since the last checkpoint do not count")
    }

    /// The trouble after an error. An earlier one, which a row or the whole producer had, is the cause.
    pub(super) fn failure(&self, doing: &str, error: &KafkaError) -> Error {
        self.producer.poll(TICK);
        let (endpoint, fatal, undelivered) =
            (self.endpoint(), self.producer.client().fatal_error(), self.producer.context().failure.get());
        let error = undelivered.map_or(error, |(.., error)| error);
        let code = fatal.as_ref().map(|&(code, _)| code).or(error.rdkafka_error_code());
        let has_expired = locked(&self.open_since)
            .zip(self.timeout)
            .is_some_and(|(since, timeout)| since.elapsed() >= timeout);
        let is_fenced =
            matches!(code, Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch));
        let is_lost = matches!(
            code,
            Some(Code::MessageTimedOut | Code::InvalidProducerIdMapping | Code::UnknownProducerId)
        );
        match (undelivered, fatal) {
            _ if self.timeout.is_some() && (has_expired || is_lost) => {
                self.setback.get_or_init(|| Setback::Expired);
                endpoint.error("the transaction has expired, and its rows with it")
            }
            _ if is_fenced => {
                self.setback.get_or_init(|| Setback::Superseded);
                self.fenced()
            }
            (_, Some((_, reason))) => {
                endpoint.error(format!("cannot {doing}: {}", endpoint.properties.scrubbed(&reason)))
            }
            (Some((topic, bytes, _)), None) if code == Some(Code::MessageSizeTooLarge) => endpoint
                .error(format!("{topic} does not take a row of {bytes} bytes; raise its max.message.bytes")),
            (Some((topic, ..)), None) => endpoint.failure(&format!("write to {topic}"), error),
            (None, None) => endpoint.failure(doing, error),
        }
    }

    /// Fails if a row has.
    fn check(&self, within: Duration) -> Result<()> {
        self.producer.poll(within);
        self.producer.context().failure.get().map_or(Ok(()), |(.., error)| Err(self.failure("write", error)))
    }
}

impl Publisher for Writer {
    fn flags(&self) -> Vec<(&'static str, String)> {
        let delivery = if self.timeout.is_some() { Delivery::ExactlyOnce } else { Delivery::AtLeastOnce };
        // The brokers' addresses may change.
        vec![
            ("out", format!("kafka://…/{}", self.endpoint().address.topic)),
            ("delivery", delivery.to_string()),
        ]
    }

    fn prepare(&self, kinds: &[&'static str]) -> Result<()> {
        let topics =
            self.topics.get_or_init(|| kinds.iter().map(|&kind| (kind, self.topic_of(kind))).collect());
        topics::ensure(
            self.endpoint(),
            self.producer.client(),
            &Vec::from_iter(topics.iter().map(|(_, topic)| topic.as_str())),
        )
    }

    fn send(&self, row: Publication<'_>) -> Result<()> {
        let (_, topic) = self
            .topics
            .get()
            .into_iter()
            .flatten()
            .find(|(kind, _)| *kind == row.kind)
            .expect("the job has named its kinds");
        let headers = OwnedHeaders::new_with_capacity(1).insert(Header { key: ROW_ID, value: Some(row.id) });
        let (mut record, mut wait) =
            (BaseRecord { key: row.key, ..BaseRecord::to(topic).payload(row.json).headers(headers) }, None);
        self.begin()?;
        while let Err((error, unsent)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(Code::QueueFull) {
                return Err(self.failure(&format!("write to {topic}"), &error));
            }
            self.check(TICK)?;
            wait.get_or_insert_with(|| self.wait("take rows", None)).go_on()?;
            record = unsent;
        }
        if self.sent.fetch_add(1, Relaxed).is_multiple_of(ROWS_PER_POLL) {
            self.check(Duration::ZERO)
        } else {
            Ok(())
        }
    }

    fn flush(&self) -> Result<()> {
        let mut wait = self.wait("take rows", None);
        while self.producer.flush(Duration::ZERO).is_err() {
            self.check(TICK).and_then(|()| wait.go_on())?;
        }
        self.check(Duration::ZERO)
    }
}

/// After a job's trouble. An open transaction would hold up its topics' consumers until it expired.
impl Drop for Writer {
    fn drop(&mut self) {
        if self.timeout.is_none() {
            drop(self.producer.flush(Duration::from_secs(2)));
        } else if locked(&self.open_since).is_some() && self.producer.client().fatal_error().is_none() {
            self.producer.purge(rdkafka::producer::PurgeConfig::default().queue());
            drop(self.producer.flush(Duration::from_secs(1)));
            drop(self.producer.abort_transaction(Duration::from_secs(2)));
        }
    }
}
