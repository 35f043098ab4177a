//! The brokers of a test, and its topics there.

use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::running::pause;
use crate::shell::PATIENCE;

pub fn given() -> Option<String> {
    std::env::var("ABREAST_TEST_KAFKA").ok().filter(|brokers| !brokers.is_empty())
}

pub struct Cluster {
    brokers: String,
    /// Begins the name of every topic and group of this test.
    prefix: String,
    made: RefCell<Vec<String>>,
    pub mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

/// A row as it is in its topic.
#[derive(Clone, Debug)]
pub struct Published {
    pub key: Option<String>,
    pub id: String,
    pub row: Value,
}

impl Cluster {
    fn at(brokers: String, mock: Option<MockCluster<'static, DefaultProducerContext>>) -> Cluster {
        Cluster {
            brokers,
            prefix: format!("abreast-test-{:08x}-", fastrand::u32(..)),
            made: RefCell::default(),
            mock,
        }
    }

    pub fn mock() -> Cluster {
        let mock = MockCluster::new(1).unwrap();
        Cluster::at(mock.bootstrap_servers(), Some(mock))
    }

    /// A mock whose topics and groups have exactly the names that the test gives them.
    pub fn mock_without_prefix() -> Cluster {
        let mut cluster = Cluster::mock();
        cluster.prefix.clear();
        cluster
    }

    pub fn any() -> Cluster {
        given().map_or_else(Cluster::mock, |brokers| Cluster::at(brokers, None))
    }

    /// One that drops a dead member from its group.
    pub fn evicting() -> Cluster {
        if std::env::var("ABREAST_TEST_KAFKA_EVICTS").is_ok_and(|answer| answer == "no") {
            Cluster::mock()
        } else {
            Cluster::any()
        }
    }

    /// The flag for the best delivery that it can give.
    pub fn delivery(&self) -> &'static str {
        if self.mock.is_some() { "--delivery at-least-once" } else { "--delivery exactly-once" }
    }

    /// The flags for a group that finds out about a death as soon as the brokers allow.
    pub fn group(&self, name: &str) -> String {
        let timeout = if self.mock.is_some() { 3_000 } else { 6_000 };
        format!("--group {} -X session.timeout.ms={timeout} -X heartbeat.interval.ms=300", self.name(name))
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn url(&self, name: &str) -> String {
        format!("kafka://{}/{}", self.brokers, self.name(name))
    }

    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config = ClientConfig::new();
        config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        config.set("bootstrap.servers", &self.brokers).create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    pub fn topic(&self, name: &str, partitions: i32) -> Topic {
        self.topic_with(name, partitions, &[])
    }

    /// Its producer has these properties.
    pub fn topic_with(&self, name: &str, partitions: i32, properties: &[(&str, &str)]) -> Topic {
        let (url, name) = (self.url(name), self.name(name));
        match &self.mock {
            Some(mock) => mock.create_topic(&name, partitions, 1).unwrap(),
            None => {
                let new = NewTopic::new(&name, partitions, TopicReplication::Fixed(-1));
                block_on(self.admin().create_topics([&new], &AdminOptions::new()))
                    .unwrap()
                    .remove(0)
                    .unwrap();
            }
        }
        self.made.borrow_mut().push(name.clone());
        let producer =
            self.client(&[&[("enable.idempotence", "true"), ("linger.ms", "1")], properties].concat());
        let topic = Topic { name, url, producer };
        topic.wait_for(partitions);
        topic
    }

    pub fn grow(&self, topic: &Topic, partitions: i32) {
        let more = NewPartitions::new(&topic.name, partitions as usize);
        block_on(self.admin().create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        topic.wait_for(partitions);
    }

    /// All that a consumer of committed data finds under a prefix.
    pub fn published(&self, prefix: &str) -> Vec<Published> {
        let properties = [
            ("group.id", &*self.name("reader")),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ];
        let (consumer, mut partitions): (BaseConsumer, _) =
            (self.client(&properties), TopicPartitionList::new());
        let prefix = self.name(prefix) + ".";
        for topic in consumer
            .fetch_metadata(None, PATIENCE)
            .unwrap()
            .topics()
            .iter()
            .filter(|topic| topic.name().starts_with(&prefix))
        {
            self.made.borrow_mut().push(topic.name().to_owned());
            topic.partitions().iter().for_each(|each| {
                partitions.add_partition_offset(topic.name(), each.id(), Offset::Beginning).unwrap()
            });
        }
        consumer.assign(&partitions).unwrap();
        let (mut all, mut unfinished) = (Vec::new(), partitions.count());
        while unfinished > 0 {
            match consumer.poll(PATIENCE).expect("the topics have ends") {
                Ok(message) => {
                    let (text, header) = (
                        |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap(),
                        message.headers().unwrap().get(0),
                    );
                    let row: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
                    assert_eq!(
                        (header.key, message.topic()),
                        ("abreast-row-id", &*(prefix.clone() + row["kind"].as_str().unwrap()))
                    );
                    all.push(Published {
                        key: message.key().map(text),
                        id: text(header.value.unwrap()),
                        row,
                    });
                }
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                Err(error) => panic!("{error}"),
            }
        }
        all
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let mut made = self.made.take();
        made.sort();
        made.dedup();
        if self.mock.is_none() && !made.is_empty() {
            let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(5)));
            drop(block_on(
                self.admin().delete_topics(&Vec::from_iter(made.iter().map(String::as_str)), &options),
            ));
        }
    }
}

/// It prints as its address.
pub struct Topic {
    pub name: String,
    url: String,
    pub producer: BaseProducer,
}

impl Topic {
    fn wait_for(&self, partitions: i32) {
        let (started, client) = (Instant::now(), self.producer.client());
        while client.fetch_metadata(Some(&self.name), PATIENCE).unwrap().topics()[0].partitions().len()
            < partitions as usize
        {
            assert!(started.elapsed() < PATIENCE);
            pause(20);
        }
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, [u8], [u8]> {
        BaseRecord::to(&self.name).partition(partition)
    }

    /// Returns once the brokers have them all.
    pub fn send_records<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        records
            .into_iter()
            .for_each(|record| self.producer.send(record).map_err(|(error, _)| error).unwrap());
        let started = Instant::now();
        while self.producer.flush(Duration::ZERO).is_err() {
            assert!(started.elapsed() < PATIENCE);
            self.producer.poll(Duration::from_millis(1));
        }
    }

    pub fn send<'a>(&self, partition: i32, values: impl IntoIterator<Item = &'a str>) {
        self.send_records(values.into_iter().map(|value| self.record(partition).payload(value.as_bytes())));
    }

    /// Sends events such as `A@10 B@12`, with the members `k` and `t`.
    pub fn events(&self, partition: i32, events: &str) {
        let json = |event: &str| {
            event.split_once('@').map(|(key, time)| format!(r#"{{"k":"{key}","t":{time}}}"#)).unwrap()
        };
        self.send(partition, Vec::from_iter(events.split(' ').map(json)).iter().map(String::as_str));
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}
