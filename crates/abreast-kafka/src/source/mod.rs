//! A topic as one side of a job.
//!
//! Each partition has its own queue in librdkafka, which stops fetching for a queue that is full. So a
//! partition that the job does not read is paused, and keeps what has been fetched.

mod cursor;
mod offsets;
mod queue;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use abreast::connect::{Cursor, Extent, Topic};
use abreast::{ErrorKind, Resources, Side};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::avro::Registry;
use crate::client::{AT_START, Endpoint, Listener, Scout};
use crate::{Address, Properties, Result};
use cursor::KafkaCursor;
pub use offsets::Bound;
use watch::Watch;

/// The most that one side's queues hold together, unless they are so many that each has the least.
const QUEUES_BYTES: u64 = 32 << 20;
const LEAST_QUEUE_BYTES: u64 = 256 << 10;

/// What librdkafka adds to a message in a queue.
const MESSAGE_OVERHEAD: u64 = 320;

/// A topic to read.
#[derive(Clone)]
#[non_exhaustive]
pub struct Source {
    /// Where it is.
    pub address: Address,
    /// How to get there.
    pub properties: Properties,
    /// Where a new job starts. Default: the earliest message.
    pub from: Option<Bound>,
    /// Where one that does not follow ends. Default: the latest, as of its start.
    pub until: Option<Bound>,
    /// The URL of the registry, for values in Avro. It may have a user and a password, and be a reference as in
    /// [`Properties::set`].
    pub schema_registry: Option<String>,
}

impl Source {
    /// All of a topic of JSON.
    pub fn new(address: Address) -> Self {
        Source { address, properties: Properties::default(), from: None, until: None, schema_registry: None }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("address", &self.address).finish_non_exhaustive()
    }
}

struct Connection {
    endpoint: Endpoint,
    group_id: String,
    consumer: Arc<BaseConsumer<Listener>>,
    cluster: Option<String>,
    flags: Vec<(&'static str, String)>,
    registry: Option<Arc<Registry>>,
    watch: Arc<Watch>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.watch.stop();
    }
}

#[derive(Clone)]
pub(crate) struct KafkaTopic {
    connection: Arc<Connection>,
    /// The one partition of a group's task.
    share: Option<u32>,
    /// Whether that has come since the group began, so that all of it is wanted.
    is_new: bool,
}

impl fmt::Debug for KafkaTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint().address.fmt(f)
    }
}

impl KafkaTopic {
    pub fn connect(source: &Source, side: Side, group: Option<&str>, resources: &Resources) -> Result<Self> {
        let Source { address, properties, from, until, schema_registry } = source.clone();
        let (role, progress) = (format!("{side} side,"), resources.progress.clone());
        let endpoint = Endpoint { address, properties, progress, role, kind: ErrorKind::Input };
        let scout = endpoint.scout()?;
        let count = count_partitions(&endpoint, &scout)?;
        let extents = offsets::extents(&endpoint, &scout, count, [from, until])?;
        let registry = schema_registry.map(|url| Registry::connect(&url, &resources.progress)).transpose()?;

        let bounds = [("from", from), ("until", until)].map(|(name, bound)| Some((name, bound?.to_string())));
        let flags = bounds
            .into_iter()
            .flatten()
            .chain(registry.iter().map(|registry| ("schema-registry", registry.shown.clone())));
        let queue_bytes =
            (QUEUES_BYTES.min(resources.memory_limit().0 / 16) / extents.len() as u64).max(LEAST_QUEUE_BYTES);
        let group_id = group.or(endpoint.properties.get("group.id")).unwrap_or("abreast").to_owned();
        let (consumer, cluster) =
            (consumer(&endpoint, &group_id, queue_bytes)?, scout.0.client().fetch_cluster_id(AT_START / 8));
        let watch = Watch::start(&endpoint, scout, &consumer, extents)?;
        let (flags, registry) = (flags.collect(), registry.map(Arc::new));
        let connection = Connection { endpoint, group_id, consumer, cluster, flags, registry, watch };
        Ok(KafkaTopic { connection: Arc::new(connection), share: None, is_new: false })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.connection.endpoint
    }

    pub fn share(&self, partition: u32, is_new: bool) -> Self {
        KafkaTopic { share: Some(partition), is_new, ..self.clone() }
    }

    /// The same topic through other clients, so that it can be sampled while the job reads it.
    pub fn apart(&self) -> Result<Self> {
        let Connection { endpoint, group_id, cluster, registry, .. } = &*self.connection;
        // The job's own clients tell of outages.
        let endpoint = Endpoint { progress: Default::default(), ..endpoint.clone() };
        let (scout, consumer) = (endpoint.scout()?, consumer(&endpoint, group_id, LEAST_QUEUE_BYTES)?);
        let extents =
            offsets::extents(&endpoint, &scout, count_partitions(&endpoint, &scout)?, [None, None])?;
        let watch = Watch::start(&endpoint, scout, &consumer, extents)?;
        let (group_id, cluster, registry) = (group_id.clone(), cluster.clone(), registry.clone());
        let connection =
            Connection { endpoint, group_id, consumer, cluster, flags: Vec::new(), registry, watch };
        Ok(KafkaTopic { connection: Arc::new(connection), share: None, is_new: false })
    }
}

fn count_partitions(endpoint: &Endpoint, scout: &Scout) -> Result<u32> {
    let Address { topic, partition, .. } = &endpoint.address;
    match scout.first_count(topic)? {
        Ok(count) if partition.is_some_and(|number| number >= count) => {
            Err(endpoint.error(format!("the topic's partitions are numbered from 0 to {}", count - 1)))
        }
        Ok(count) => Ok(count),
        Err(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
            Err(endpoint.error(format!("the cluster has no topic '{topic}'")))
        }
        Err(code) => Err(endpoint.error(format!("the broker refuses to describe the topic: {code}"))),
    }
}

fn consumer(endpoint: &Endpoint, group_id: &str, queue_bytes: u64) -> Result<Arc<BaseConsumer<Listener>>> {
    let [kibibytes, messages, fetch_bytes] =
        [queue_bytes >> 10, queue_bytes / MESSAGE_OVERHEAD, (queue_bytes / 4).clamp(64 << 10, 1 << 20)]
            .map(|number| number.to_string());
    let defaults = [
        ("queued.max.messages.kbytes", &*kibibytes),
        ("queued.min.messages", &messages),
        ("max.partition.fetch.bytes", &fetch_bytes),
        // A partition whose queue has room again waits for both of these.
        ("fetch.queue.backoff.ms", "15"),
        ("fetch.wait.max.ms", "50"),
        ("check.crcs", "true"),
        // Some brokers send all that a partition has, whatever size was asked for.
        ("receive.message.max.bytes", "2000000000"),
    ];
    let needs = [
        // librdkafka wants one, though the reader neither joins the group nor commits to it.
        ("group.id", group_id),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "error"),
        ("isolation.level", "read_committed"),
        ("allow.auto.create.topics", "false"),
    ];
    let config = endpoint.config(&defaults, &needs.map(|(name, value)| (name, Some(value))));
    endpoint.client(&config, endpoint.listener()).map(Arc::new)
}

impl Topic for KafkaTopic {
    fn name(&self) -> &str {
        &self.endpoint().address.topic
    }

    fn cluster(&self) -> Option<&str> {
        self.connection.cluster.as_deref()
    }

    fn flags(&self) -> Vec<(&'static str, String)> {
        self.connection.flags.clone()
    }

    fn is_share(&self) -> bool {
        self.share.is_some()
    }

    fn partitions(&self) -> Vec<Extent> {
        let mut extents = self.connection.watch.extents(self.share);
        extents.iter_mut().filter(|_| self.is_new).for_each(|extent| extent.wanted.start = extent.earliest);
        extents
    }

    fn open(&self, partition: u32, from: u64, until: Option<u64>, waker: Waker) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(KafkaCursor::open(&self.connection, partition, (from, until), waker)?))
    }
}
