//! Where a topic's partitions begin and end.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use abreast::connect::Extent;
use abreast::{InvalidValue, Timestamp};
use abreast_format::time::{display_time, parse_time};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::Result;
use crate::client::{AT_START, Endpoint, Scout};

/// A place in every partition of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bound {
    /// Before the oldest message.
    Earliest,
    /// After the newest that has been committed.
    Latest,
    /// Before the first message whose timestamp is this or later.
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

/// The offset of a bound in each of the partitions. One that has no message as late as a time gives `u64::MAX`.
pub(super) fn ask(
    scout: &Scout,
    topic: &str,
    partitions: &[u32],
    bound: Bound,
    timeout: Duration,
) -> Result<Vec<u64>, KafkaError> {
    let (mut question, place) = (
        TopicPartitionList::new(),
        match bound {
            Bound::Earliest => Offset::Beginning,
            Bound::Latest => Offset::End,
            Bound::At(time) => {
                Offset::Offset(time.as_nanos().max(0).unsigned_abs().div_ceil(1_000_000) as i64)
            }
        },
    );
    partitions.iter().try_for_each(|&number| question.add_partition_offset(topic, number as i32, place))?;
    let answer = scout.0.offsets_for_times(question, timeout)?;
    let offset = |&number: &u32| {
        let found = answer
            .find_partition(topic, number as i32)
            .ok_or(KafkaError::OffsetFetch(Code::UnknownPartition))?;
        match (found.error().map(|()| found.offset())?, bound) {
            (Offset::Offset(offset), _) => Ok(offset.unsigned_abs()),
            (Offset::End, Bound::At(_)) => Ok(u64::MAX),
            _ => Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable)),
        }
    };
    partitions.iter().map(offset).collect()
}

/// What there is to read between two bounds, as a job begins.
pub(super) fn extents(
    endpoint: &Endpoint,
    scout: &Scout,
    count: u32,
    [from, until]: [Option<Bound>; 2],
) -> Result<Vec<Extent>> {
    match (from, until) {
        (Some(Bound::At(from)), _) if from > SystemTime::now().into() => {
            return Err(endpoint.error("--from is in the future"));
        }
        (Some(Bound::At(from)), Some(Bound::At(until))) if until < from => {
            return Err(endpoint.error("--until is before --from"));
        }
        (Some(Bound::Latest), Some(Bound::Earliest)) => {
            return Err(endpoint.error("--until is before --from"));
        }
        _ => {}
    }
    let (address, started) = (&endpoint.address, Instant::now());
    let numbers = address.partition.map_or_else(|| Vec::from_iter(0..count), |only| vec![only]);
    let offsets_of = |bound: Bound| loop {
        match ask(scout, &address.topic, &numbers, bound, AT_START / 2) {
            // The leaders of a new topic take a moment.
            Err(_) if started.elapsed() < AT_START / 2 => std::thread::sleep(Duration::from_millis(100)),
            Err(error) => {
                let heard = scout.listen().reason.map(|reason| format!("; {reason}")).unwrap_or_default();
                return Err(endpoint.error(format!(
                    "cannot find the offsets for '{bound}': {}{heard}",
                    endpoint.properties.reason(&error)
                )));
            }
            Ok(offsets) => return Ok(offsets),
        }
    };
    let (earliest, latest) = (offsets_of(Bound::Earliest)?, offsets_of(Bound::Latest)?);
    let resolved = |bound: Bound| match bound {
        Bound::Earliest => Ok(earliest.clone()),
        Bound::Latest => Ok(latest.clone()),
        Bound::At(_) => offsets_of(bound),
    };
    let (starts, ends) =
        (resolved(from.unwrap_or(Bound::Earliest))?, resolved(until.unwrap_or(Bound::Latest))?);
    let extent = |(nth, &number): (usize, &u32)| {
        let wanted = starts[nth].min(latest[nth])..ends[nth].min(latest[nth]);
        Extent::new(number, address.of_partition(number).to_string(), earliest[nth], wanted)
    };
    Ok(numbers.iter().enumerate().map(extent).collect())
}
