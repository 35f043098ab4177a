//! Commits a writer's rows together with the name of a snapshot.
//!
//! The name is the metadata of an offset. That is committed for a topic of the output, and to a group named as
//! the transactions are, since the inputs may be files or in another cluster.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::Writer;
use crate::Result;
use crate::client::{Listener, discard, drain};
use crate::state::{Name, Step};

/// A call is made again after this, unless it is time to give up.
const CALL: Duration = Duration::from_secs(2);

/// `send_offsets_to_transaction` ignores its timeout while the coordinator is away, and may never return.
const HUNG_AFTER: Duration = Duration::from_secs(20);

pub(crate) struct Transactions {
    writer: Arc<Writer>,
    pub id: String,
    topic: String,
    /// `None` once it has been dropped.
    consumer: Option<Arc<BaseConsumer<Listener>>>,
    /// How long the brokers have to start the transactions.
    limit: Option<Duration>,
}

fn may_pass(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => error.is_retriable(),
        _ => !matches!(
            error.rdkafka_error_code(),
            Some(Code::GroupAuthorizationFailed | Code::TopicAuthorizationFailed | Code::InvalidGroupId)
        ),
    }
}

fn last_name(consumer: &BaseConsumer<Listener>, topic: &str) -> KafkaResult<Option<Name>> {
    let mut question = TopicPartitionList::new();
    question.add_partition(topic, 0);
    let answer = consumer.committed_offsets(question, CALL)?;
    let Some(offset) = answer.find_partition(topic, 0) else { return Ok(None) };
    match offset.error() {
        Err(error) if error.rdkafka_error_code() != Some(Code::UnknownTopicOrPartition) => Err(error),
        _ => Ok(offset.metadata().parse().ok()),
    }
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
        let consumer = Some(Arc::new(endpoint.client(&endpoint.config(&[], &needs), endpoint.listener())?));
        Ok(Transactions {
            writer: Arc::clone(writer),
            id: id.to_owned(),
            topic: writer.topic_of(kind),
            consumer,
            limit,
        })
    }

    fn consumer(&self) -> &Arc<BaseConsumer<Listener>> {
        self.consumer.as_ref().expect("it has not been dropped")
    }

    /// Makes a call until it succeeds, or fails for good. It is made on a thread that can be left behind.
    fn persist<T: Send + 'static>(
        &self,
        (doing, limit): (&'static str, Option<Duration>),
        call: impl Fn(&Writer, &BaseConsumer<Listener>) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let mut wait = self.writer.wait(doing, limit);
        loop {
            let (call, writer, consumer) =
                (call.clone(), Arc::clone(&self.writer), Arc::clone(self.consumer()));
            let ((sender, outcome), started) = (channel(), Instant::now());
            let thread =
                std::thread::Builder::new().spawn(move || drop(sender.send(call(&writer, &consumer))));
            let thread = thread
                .map_err(|cause| self.writer.endpoint().error(format!("cannot start a thread: {cause}")))?;
            let outcome = loop {
                match outcome.recv_timeout(CALL / 20) {
                    Ok(outcome) => break outcome,
                    Err(_) if started.elapsed() > HUNG_AFTER => return Err(self.writer.abandon(doing)),
                    Err(_) => wait.go_on().inspect_err(|_| self.writer.forget_transaction())?,
                }
            };
            drop(thread.join());
            match outcome {
                Err(error) if may_pass(&error) => self.writer.producer.poll(CALL / 40),
                outcome => return outcome.map_err(|error| self.writer.failure(doing, &error)),
            }
            drain(self.consumer());
            wait.go_on()?;
        }
    }

    /// Fences any earlier writer with this id, and settles its last transaction.
    pub fn start(&self) -> Result<()> {
        self.persist(("start transactions", self.limit), |writer, _| writer.producer.init_transactions(CALL))
    }

    /// The name that was last committed, unless the brokers are slow to say.
    pub fn peek(&self) -> Option<Name> {
        last_name(self.consumer(), &self.topic).ok()?
    }

    /// The same for certain, once it has been [started](Self::start).
    pub fn committed(&self) -> Result<Option<Name>> {
        let topic = self.topic.clone();
        self.persist(("tell the last commit", self.limit), move |_, consumer| last_name(consumer, &topic))
    }

    /// The rows must have been flushed.
    pub fn commit(&self, name: Name) -> Result<()> {
        let topic = self.topic.clone();
        self.writer.begin()?;
        self.persist(("take an offset", None), move |writer, consumer| {
            let mut offsets = TopicPartitionList::new();
            let mut offset = offsets.add_partition(&topic, 0);
            offset.set_offset(Offset::Offset(0))?;
            offset.set_metadata(name.to_string());
            writer.producer.send_offsets_to_transaction(
                &offsets,
                &consumer.group_metadata().expect("it has a group"),
                CALL,
            )
        })?;
        Step::Offset.pass();
        self.persist(("commit", None), |writer, _| writer.producer.commit_transaction(CALL))?;
        self.writer.forget_transaction();
        Ok(())
    }
}

impl Drop for Transactions {
    fn drop(&mut self) {
        discard(self.consumer.take());
    }
}
