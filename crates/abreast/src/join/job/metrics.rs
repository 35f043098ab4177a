//! A running join's metrics.

use std::time::SystemTime;

use abreast_core::join::Kind;
use abreast_core::{Side, Timestamp};

use super::pipeline::JoinPipeline;
use crate::live::Metrics;

/// How many partitions have series of their own: those furthest behind.
const MAX_PARTITIONS: usize = 1_000;

/// In seconds, from a millisecond to a week.
const DELAY_BOUNDS: [f64; 14] =
    [0.0, 0.001, 0.01, 0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3_600.0, 14_400.0, 43_200.0, 86_400.0, 604_800.0];

fn seconds(time: Timestamp) -> Option<f64> {
    (time != Timestamp::START && time != Timestamp::END).then(|| time.as_nanos() as f64 / 1e9)
}

impl JoinPipeline<'_> {
    pub(super) fn metrics(&self) -> Metrics {
        let (mut metrics, tally, feed) = (Metrics::default(), self.tally(), &self.feed);
        let read = Side::BOTH.map(|side| ([("side", side.name())], tally.ledger[side].read));
        metrics.counter("records_read_total", "Records read.", read);
        let places = Side::BOTH.into_iter().flat_map(|side| {
            tally.ledger[side]
                .places()
                .map(move |(place, records)| ([("side", side.name()), ("place", place)], records))
        });
        metrics.gauge("ledger_records", "Where the records that have been read stand now.", places);
        let open = Side::BOTH.map(|side| ([("side", side.name())], tally.ledger[side].open));
        metrics.gauge("open_records", "Records that are in no row yet.", open);
        metrics.counter(
            "rows_total",
            "Rows written.",
            Kind::ALL.iter().map(|&kind| ([("kind", kind.name())], tally.rows[kind])),
        );
        let held = [([("part", "open")], self.shards.bytes()), ([("part", "ahead")], self.ahead.bytes())];
        metrics.gauge(
            "held_bytes",
            "Memory of the open records and ids, and of the records ahead of the clock.",
            held,
        );
        metrics.gauge(
            "clock_timestamp_seconds",
            "The clock, in event time.",
            seconds(feed.clock.now()).map(|now| ([], now)),
        );

        let unfinished = feed.clock.readers.furthest_behind().chain(feed.clock.idle()).take(MAX_PARTITIONS);
        let partitions = Vec::from_iter(unfinished.map(|number| {
            let partition = &feed.plan.partitions[number];
            ([("side", partition.side.name()), ("source", partition.name.as_str())], number)
        }));
        let watermarks = || {
            partitions
                .iter()
                .filter_map(|&(labels, number)| Some((labels, seconds(feed.stampers[number].watermark())?)))
        };
        let wall = seconds(SystemTime::now().into()).unwrap_or_default();
        metrics.gauge(
            "partition_watermark_timestamp_seconds",
            "A partition's watermark, in event time.",
            watermarks(),
        );
        let lags = watermarks().map(|(labels, watermark)| (labels, wall - watermark));
        metrics.gauge(
            "partition_lag_seconds",
            "How far a partition's watermark is behind the wall clock.",
            lags,
        );
        let idle = partitions.iter().map(|&(labels, number)| (labels, u8::from(feed.clock.is_idle(number))));
        metrics.gauge("partition_idle", "1 while a partition does not hold the clock.", idle);

        let delays = Vec::from_iter(
            tally.delays.groups().map(|(delay, pairs)| (delay.as_nanos() as f64 / 1e9, pairs)),
        );
        metrics.histogram(
            "delay_seconds",
            "Right time less left time of the pairs written, within 1%.",
            &DELAY_BOUNDS,
            &delays,
        );
        metrics
    }
}
