//! Reads topics to their ends with bare consumers, and does nothing else: the benchmark's yardstick.
//!
//! `drain BROKERS TOPIC[,TOPIC]… [NAME=VALUE…]`, with a consumer and a thread for each list.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(60);

/// Returns how many messages they have.
fn drain(config: &ClientConfig, topics: &str) -> KafkaResult<u64> {
    let consumer: BaseConsumer = config.create()?;
    let mut partitions = TopicPartitionList::new();
    for topic in topics.split(',') {
        for partition in consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions() {
            partitions.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
        }
    }
    consumer.assign(&partitions)?;
    let (mut messages, mut unfinished) = (0, partitions.count());
    while unfinished > 0 {
        match consumer.poll(PATIENCE).ok_or(KafkaError::NoMessageReceived)? {
            Ok(_) => messages += 1,
            Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
            Err(error) => return Err(error),
        }
    }
    // Closing it is no part of reading.
    std::mem::forget(consumer);
    Ok(messages)
}

fn main() -> KafkaResult<()> {
    let (mut arguments, mut config) = (std::env::args().skip(1), ClientConfig::new());
    config
        .set("bootstrap.servers", arguments.next().expect("the brokers come first"))
        .set("group.id", "drain");
    config.set("enable.auto.commit", "false").set("enable.partition.eof", "true");
    let (properties, topics): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.contains('='));
    config.extend(
        properties
            .iter()
            .filter_map(|each| each.split_once('='))
            .map(|(name, value)| (name.into(), value.into())),
    );
    let messages: KafkaResult<u64> = std::thread::scope(|scope| {
        let threads = Vec::from_iter(topics.iter().map(|topic| scope.spawn(|| drain(&config, topic))));
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    });
    println!("messages: {}", messages?);
    Ok(())
}
