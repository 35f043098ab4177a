//! Sends the messages of a file with a plain producer, and does nothing else. The Kafka benchmark compares abreast's
//! output against this baseline.
//!
//! Usage: `fill BROKERS PREFIX FILE [NAME=VALUE…]`
//!
//! A line of the file is one message: its key, kind, row id and value, with tabs between them. It goes to the topic
//! `PREFIX.KIND`. `NAME=VALUE` sets a librdkafka property. With a `transactional.id`, all messages are sent in one
//! transaction.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_TIMEOUT: Duration = Duration::from_millis(2);
const MESSAGES_PER_POLL: u64 = 256;

/// Sends the message on one line, and waits if the producer's queue is full.
fn send(producer: &BaseProducer, prefix: &str, line: &str) -> Result<(), Box<dyn Error>> {
    let mut fields = line.trim_end().splitn(4, '\t');
    let mut field = || fields.next().ok_or("a line must have four fields");
    let (key, kind, id, value) = (field()?, field()?, field()?, field()?);
    let topic = [prefix, kind].join(".");
    let headers =
        OwnedHeaders::new_with_capacity(1).insert(Header { key: "abreast-row-id", value: Some(id) });
    let mut record = BaseRecord::to(&topic).key(key).payload(value).headers(headers);
    while let Err((error, unsent)) = producer.send(record) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
            return Err(error.into());
        }
        producer.poll(POLL_TIMEOUT);
        record = unsent;
    }
    Ok(())
}

/// Takes all delivery reports that are waiting. One poll takes those of only one request.
fn take_reports(producer: &BaseProducer) {
    loop {
        let count_before = producer.in_flight_count();
        producer.poll(Duration::ZERO);
        if producer.in_flight_count() >= count_before {
            return;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().ok_or("the first argument must name the brokers")?;
    let prefix = arguments.next().ok_or("the second argument must be the topics' prefix")?;
    let path = arguments.next().ok_or("the third argument must name the file")?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers);
    for argument in arguments {
        let (name, value) = argument.split_once('=').ok_or("a property must be NAME=VALUE")?;
        config.set(name, value);
    }
    let producer: BaseProducer = config.create()?;
    // abreast asks about each of its topics first. Without that, a new producer can idle for up to a second.
    let metadata = producer.client().fetch_metadata(None, TIMEOUT)?;
    for topic in metadata.topics().iter().filter(|topic| topic.name().starts_with(&prefix)) {
        producer.client().fetch_metadata(Some(topic.name()), TIMEOUT)?;
    }
    let is_transactional = config.get("transactional.id").is_some();
    if is_transactional {
        producer.init_transactions(TIMEOUT)?;
        producer.begin_transaction()?;
    }

    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    let mut line = String::new();
    let mut message_count = 0_u64;
    while file.read_line(&mut line)? > 0 {
        send(&producer, &prefix, &line)?;
        line.clear();
        message_count += 1;
        if message_count.is_multiple_of(MESSAGES_PER_POLL) {
            take_reports(&producer);
        }
    }

    // With a timeout, `flush` would look only every 100 ms whether it has finished.
    while producer.flush(Duration::ZERO).is_err() {
        producer.poll(POLL_TIMEOUT);
    }
    if is_transactional {
        producer.commit_transaction(TIMEOUT)?;
    }
    println!("messages: {message_count}");
    Ok(())
}
