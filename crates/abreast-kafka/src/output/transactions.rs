//! Commits a writer's rows together with the name of a snapshot.
//!
//! The name is the metadata of an offset. That is committed for a topic of the output, and to a group named as
//! the transactions are, since the inputs may be files or in another cluster.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::Writer;
use crate::client::{Listener, discard};
use crate::state::{Name, Step};
use crate::{Result, locked};

/// A call is made again after this, unless it is time to give up.
const CALL: Duration = Duration::from_secs(2);

pub(crate) struct Transactions {
    writer: Arc<Writer>,
    pub id: String,
    topic: String,
    /// `None` once it has been dropped.
    consumer: Option<BaseConsumer<Listener>>,
    /// How long the brokers have to start the transactions.
    limit: Option<Duration>,
}

impl Transactions {
    pub fn new(writer: &Arc<Writer>, id: &str, kind: &str, limit: Option<Duration>) -> Result<Self> {
        // With committed data only, the broker does not answer while a commit is under way.
        let needs = [
            ("group.id", Some(id)),
            ("enable.auto.commit", Some("false")),
            ("isolation.level", Some("read_committed")),
        ];
        let endpoint = writer.endpoint();
        let consumer = Some(endpoint.client(&endpoint.config(&[], &needs), endpoint.listener())?);
        Ok(Transactions {
            writer: Arc::clone(writer),
            id: id.to_owned(),
            topic: writer.topic_of(kind),
            consumer,
            limit,
        })
    }

    fn consumer(&self) -> &BaseConsumer<Listener> {
        self.consumer.as_ref().expect("it has not been dropped")
    }

    /// Makes a call until it succeeds, or fails for good.
    fn persist<T>(
        &self,
        doing: &'static str,
        limit: Option<Duration>,
        call: impl Fn() -> KafkaResult<T>,
    ) -> Result<T> {
        let mut wait = self.writer.wait(doing, limit);
        loop {
            let error = match call() {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let may_pass = match &error {
                KafkaError::Transaction(error) => error.is_retriable(),
                other => !matches!(
                    other.rdkafka_error_code(),
                    Some(
                        Code::GroupAuthorizationFailed
                            | Code::TopicAuthorizationFailed
                            | Code::InvalidGroupId
                    )
                ),
            };
            if !may_pass {
                return Err(self.writer.failure(doing, &error));
            }
            self.writer.producer.poll(CALL / 40);
            while self.consumer().poll(Duration::ZERO).is_some() {}
            wait.go_on()?;
        }
    }

    /// Fences any earlier writer with this id, and settles its last transaction.
    pub fn start(&self) -> Result<()> {
        self.persist("start transactions", self.limit, || self.writer.producer.init_transactions(CALL))
    }

    /// The name that was last committed, unless the brokers are slow to say.
    pub fn peek(&self) -> Option<Name> {
        self.ask().ok()?
    }

    /// The same for certain, once it has been [started](Self::start).
    pub fn committed(&self) -> Result<Option<Name>> {
        self.persist("tell the last commit", self.limit, || self.ask())
    }

    fn ask(&self) -> KafkaResult<Option<Name>> {
        let mut question = TopicPartitionList::new();
        question.add_partition(&self.topic, 0);
        let answer = self.consumer().committed_offsets(question, CALL)?;
        let Some(offset) = answer.find_partition(&self.topic, 0) else { return Ok(None) };
        match offset.error() {
            Err(error) if error.rdkafka_error_code() != Some(Code::UnknownTopicOrPartition) => Err(error),
            _ => Ok(offset.metadata().parse().ok()),
        }
    }

    /// The rows must have been flushed.
    pub fn commit(&self, name: Name) -> Result<()> {
        let (producer, mut offsets) = (&self.writer.producer, TopicPartitionList::new());
        let mut offset = offsets.add_partition(&self.topic, 0);
        offset.set_offset(Offset::Offset(0)).expect("it is an offset");
        offset.set_metadata(name.to_string());
        let group = self.consumer().group_metadata().expect("it has a group");
        self.writer.begin()?;
        self.persist("take an offset", None, || {
            producer.send_offsets_to_transaction(&offsets, &group, CALL)
        })?;
        Step::Offset.pass();
        self.persist("commit", None, || producer.commit_transaction(CALL))?;
        *locked(&self.writer.open_since) = None;
        Ok(())
    }
}

impl Drop for Transactions {
    fn drop(&mut self) {
        discard(self.consumer.take());
    }
}
