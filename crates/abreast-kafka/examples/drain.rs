//! Reads topics to their ends with plain consumers, and does nothing with the messages. The Kafka benchmark compares
//! abreast against this baseline.
//!
//! Usage: `drain BROKERS TOPIC[,TOPIC]… [NAME=VALUE…]`
//!
//! Each comma-separated list of topics gets its own consumer and thread. `NAME=VALUE` sets a librdkafka property.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Reads a comma-separated list of topics, and returns how many messages they have.
fn drain(config: &ClientConfig, topics: &str) -> KafkaResult<u64> {
    let consumer: BaseConsumer = config.create()?;
    let mut partitions = TopicPartitionList::new();
    for topic in topics.split(',') {
        for partition in consumer.fetch_metadata(Some(topic), TIMEOUT)?.topics()[0].partitions() {
            partitions.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
        }
    }
    consumer.assign(&partitions)?;
    let mut message_count = 0;
    let mut unfinished_partitions = partitions.count();
    while unfinished_partitions > 0 {
        match consumer.poll(TIMEOUT).ok_or(KafkaError::NoMessageReceived)? {
            Ok(_) => message_count += 1,
            Err(KafkaError::PartitionEOF(_)) => unfinished_partitions -= 1,
            Err(error) => return Err(error),
        }
    }
    // The consumer is not closed, so that the benchmark times only the reading.
    std::mem::forget(consumer);
    Ok(message_count)
}

fn main() -> KafkaResult<()> {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().expect("the first argument must name the brokers");
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", "drain")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true");
    let mut topic_lists = Vec::new();
    for argument in arguments {
        if let Some((name, value)) = argument.split_once('=') {
            config.set(name, value);
        } else {
            topic_lists.push(argument);
        }
    }
    let message_count: KafkaResult<u64> = std::thread::scope(|scope| {
        let threads = Vec::from_iter(topic_lists.iter().map(|topics| scope.spawn(|| drain(&config, topics))));
        threads.into_iter().map(|thread| thread.join().expect("`drain` returns its errors")).sum()
    });
    println!("messages: {}", message_count?);
    Ok(())
}
