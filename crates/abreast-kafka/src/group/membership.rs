//! A consumer that is in the group only to be told which tasks are this worker's. It fetches nothing.
//!
//! It subscribes to the left topic alone, so the right may be in another cluster.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use abreast::connect::Topic;
use abreast::{Side, Sides};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use crate::client::{Endpoint, Listener};
use crate::source::KafkaTopic;
use crate::state::{Charter, Location, Name};
use crate::{Result, locked};

/// How long leaving the group may take. After that the others find out by the session's timeout.
const LEAVING: Duration = Duration::from_secs(3);

/// Begins the metadata of the offsets that are committed to the group.
const SIGNATURE: &str = "abreast ";

/// What the group has decided. It waits until the worker has [answered](Membership::answer).
#[derive(Debug)]
pub(super) enum Rebalance {
    Assigned(Vec<u32>),
    /// Every task must stop.
    Revoked,
}

struct Context {
    listener: Listener,
    unanswered: Mutex<Option<Rebalance>>,
    is_leaving: AtomicBool,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let numbers = || partitions.elements().iter().map(|each| each.partition().unsigned_abs()).collect();
        match event {
            _ if self.is_leaving.load(Relaxed) => drop(consumer.unassign()),
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                *locked(&self.unanswered) = Some(Rebalance::Assigned(numbers()))
            }
            _ => *locked(&self.unanswered) = Some(Rebalance::Revoked),
        }
    }
}

#[derive(Clone)]
pub(super) struct Membership {
    consumer: Arc<BaseConsumer<Context>>,
    /// The names of those topics that are in the group's cluster.
    topics: Sides<Option<String>>,
    pub charter: Charter,
    location: Location,
}

impl Membership {
    pub fn join(topics: &Sides<KafkaTopic>, charter: Charter, location: &Location) -> Result<Self> {
        let (left, role) = (&topics[Side::Left], format!("--group {},", charter.group));
        let endpoint = Endpoint { role, ..left.endpoint().clone() };
        let defaults = [
            ("session.timeout.ms", "15000"),
            ("heartbeat.interval.ms", "1000"),
            // It is how the group finds new partitions.
            ("topic.metadata.refresh.interval.ms", "5000"),
        ];
        let needs = [
            ("group.id", Some(&*charter.group)),
            ("group.instance.id", endpoint.properties.get("group.instance.id")),
            ("enable.auto.commit", Some("false")),
            ("partition.assignment.strategy", Some("range")),
        ];
        let context = Context {
            listener: endpoint.listener(),
            unanswered: Mutex::default(),
            is_leaving: AtomicBool::new(false),
        };
        let consumer = Arc::new(endpoint.client(&endpoint.config(&defaults, &needs), context)?);
        let is_near = |topic: &KafkaTopic| topic.endpoint().address.brokers == endpoint.address.brokers;
        let topics = Sides::from_fn(|side| is_near(&topics[side]).then(|| topics[side].name().to_owned()));
        let membership = Membership { consumer, topics, charter, location: location.clone() };
        membership.check_state()?;
        membership
            .consumer
            .subscribe(&[left.name()])
            .map_err(|error| endpoint.failure("subscribe", &error))?;
        Ok(membership)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.consumer.context().listener.endpoint
    }

    /// Fails if the group's offsets show that a worker has another state. A broker that is slow to say shows nothing.
    pub fn check_state(&self) -> Result<()> {
        let mut question = TopicPartitionList::new();
        question.add_partition_range(&self.endpoint().address.topic, 0, self.charter.tasks as i32 - 1);
        let Ok(answer) = self.consumer.committed_offsets(question, Duration::from_secs(2)) else {
            return Ok(());
        };
        let is_foreign = |metadata: &str| {
            metadata.strip_prefix(SIGNATURE).is_some_and(|rest| !rest.starts_with(&self.charter.id))
        };
        match answer.elements().iter().any(|offset| is_foreign(offset.metadata())) {
            true => Err(self.location.refusal(format!(
                "the group '{}' has worked on another state. All its workers must share one; to start anew, name another group",
                self.charter.group
            ))),
            false => Ok(()),
        }
    }

    /// Waits for a while, unless the group decides something.
    pub fn poll(&self, time: Duration) -> Result<Option<Rebalance>> {
        if let Some(Err(error)) = self.consumer.poll(time) {
            let is_lasting = matches!(
                error.rdkafka_error_code(),
                Some(
                    Code::GroupAuthorizationFailed
                        | Code::InvalidGroupId
                        | Code::InvalidSessionTimeout
                        | Code::InconsistentGroupProtocol
                        | Code::GroupMaxSizeReached
                )
            );
            if is_lasting || matches!(error, KafkaError::MessageConsumptionFatal(_)) {
                return Err(self.endpoint().failure("take part in the group", &error));
            }
        }
        Ok(locked(&self.consumer.context().unanswered).take())
    }

    /// Lets the group go on.
    pub fn answer(&self, rebalance: &Rebalance) -> Result<()> {
        let answered = match rebalance {
            Rebalance::Assigned(_) => self.consumer.assign(&TopicPartitionList::new()),
            Rebalance::Revoked => self.consumer.unassign(),
        };
        answered.map_err(|error| self.endpoint().failure("follow a rebalance", &error))
    }

    /// Shows a task's offsets to the tools that watch a group's lag. Nothing is recovered from them.
    pub fn show(&self, snapshot: Name, offsets: &[(Side, u32, u64)]) {
        let mut list = TopicPartitionList::new();
        for &(side, partition, next) in offsets {
            if let Some(topic) = self.topics[side]
                .as_ref()
                .filter(|topic| list.find_partition(topic, partition as i32).is_none())
            {
                let mut offset = list.add_partition(topic, partition as i32);
                drop(offset.set_offset(Offset::Offset(next as i64)));
                offset.set_metadata(format!("{SIGNATURE}{} {snapshot}", self.charter.id));
            }
        }
        drop(self.consumer.commit(&list, CommitMode::Async));
    }

    /// Hands the worker's tasks to the others at once.
    pub fn leave(self) {
        let context = self.consumer.context();
        context.is_leaving.store(true, Relaxed);
        if locked(&context.unanswered).take().is_some() {
            drop(self.consumer.unassign());
        }
        let (left, waiting) = std::sync::mpsc::channel::<()>();
        crate::client::discard((self, left));
        _ = waiting.recv_timeout(LEAVING);
    }
}
