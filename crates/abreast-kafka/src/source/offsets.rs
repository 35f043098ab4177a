//! Turns `--from` and `--until` into offsets in each partition of a topic.

use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use abreast::connect::Extent;
use abreast::{InvalidValue, Timestamp};
use abreast_format::time::{display_time, parse_time};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::Result;
use crate::client::{Endpoint, MetadataClient, STARTUP_TIMEOUT};

/// A position in every partition of a topic, at which reading starts or stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bound {
    /// Before the oldest message.
    Earliest,
    /// After the newest message that has been committed.
    Latest,
    /// Before the first message whose timestamp is this time or later.
    At(Timestamp),
}

impl FromStr for Bound {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "earliest" => Ok(Bound::Earliest),
            "latest" => Ok(Bound::Latest),
            _ => parse_time(text).map(Bound::At).ok_or_else(|| {
                InvalidValue::new(format!(
                    "'{text}' is not earliest, latest, or a time such as 2026-03-01T09:00:00Z"
                ))
            }),
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bound::Earliest => f.pad("earliest"),
            Bound::Latest => f.pad("latest"),
            Bound::At(time) => f.pad(&display_time(*time)),
        }
    }
}

/// Asks the brokers for the offset of a bound in each of these partitions. If the bound is a time, a partition that
/// has no message at or after that time gives `u64::MAX`.
pub(super) fn fetch_offsets(
    metadata: &MetadataClient,
    topic: &str,
    partitions: &[u32],
    bound: Bound,
    timeout: Duration,
) -> KafkaResult<Vec<u64>> {
    // The request carries a time in place of each offset, in whole milliseconds.
    let position = match bound {
        Bound::Earliest => Offset::Beginning,
        Bound::Latest => Offset::End,
        Bound::At(time) => Offset::Offset(time.as_nanos().max(0).unsigned_abs().div_ceil(1_000_000) as i64),
    };
    let mut request = TopicPartitionList::new();
    for &partition in partitions {
        request.add_partition_offset(topic, partition as i32, position)?;
    }
    let answer = metadata.consumer.offsets_for_times(request, timeout)?;
    let offset_in = |&partition: &u32| {
        let entry = answer
            .find_partition(topic, partition as i32)
            .ok_or(KafkaError::OffsetFetch(Code::UnknownPartition))?;
        entry.error()?;
        match (entry.offset(), bound) {
            (Offset::Offset(offset), _) => Ok(offset.unsigned_abs()),
            (Offset::End, Bound::At(_)) => Ok(u64::MAX),
            _ => Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable)),
        }
    };
    partitions.iter().map(offset_in).collect()
}

/// Fails if the bounds are known to be wrong without asking the brokers.
fn check_bounds(endpoint: &Endpoint, from: Option<Bound>, until: Option<Bound>) -> Result<()> {
    match (from, until) {
        (Some(Bound::At(from)), _) if from > SystemTime::now().into() => {
            Err(endpoint.error("--from is in the future"))
        }
        (Some(Bound::At(from)), Some(Bound::At(until))) if until < from => {
            Err(endpoint.error("--until is before --from"))
        }
        (Some(Bound::Latest), Some(Bound::Earliest)) => Err(endpoint.error("--until is before --from")),
        _ => Ok(()),
    }
}

/// The offsets that lie between two bounds when a job begins, for each partition that the endpoint's address names.
pub(super) fn initial_extents(
    endpoint: &Endpoint,
    metadata: &MetadataClient,
    partition_count: u32,
    from: Option<Bound>,
    until: Option<Bound>,
) -> Result<Vec<Extent>> {
    check_bounds(endpoint, from, until)?;
    let address = &endpoint.address;
    let partitions = match address.partition {
        Some(partition) => vec![partition],
        None => Vec::from_iter(0..partition_count),
    };
    let started = Instant::now();
    let fetch_with_retries = |bound: Bound| loop {
        match fetch_offsets(metadata, &address.topic, &partitions, bound, STARTUP_TIMEOUT / 2) {
            Ok(offsets) => return Ok(offsets),
            // The partitions of a new topic take a moment to get their leaders.
            Err(_) if started.elapsed() < STARTUP_TIMEOUT / 2 => thread::sleep(Duration::from_millis(100)),
            Err(error) => {
                let reported = metadata.poll_errors().last_reason;
                let cause = reported.map(|reason| format!("; {reason}")).unwrap_or_default();
                let error = endpoint.properties.describe_error(&error);
                return Err(endpoint.error(format!("cannot find the offsets for '{bound}': {error}{cause}")));
            }
        }
    };
    let earliest = fetch_with_retries(Bound::Earliest)?;
    let latest = fetch_with_retries(Bound::Latest)?;
    let offsets_of = |bound: Bound| match bound {
        Bound::Earliest => Ok(earliest.clone()),
        Bound::Latest => Ok(latest.clone()),
        Bound::At(_) => fetch_with_retries(bound),
    };
    let starts = offsets_of(from.unwrap_or(Bound::Earliest))?;
    let ends = offsets_of(until.unwrap_or(Bound::Latest))?;
    let extent = |(index, &partition): (usize, &u32)| {
        let wanted = starts[index].min(latest[index])..ends[index].min(latest[index]);
        Extent::new(partition, address.with_partition(partition).to_string(), earliest[index], wanted)
    };
    Ok(partitions.iter().enumerate().map(extent).collect())
}
