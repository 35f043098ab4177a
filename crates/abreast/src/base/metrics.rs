//! A job's [`Status`] as metrics in Prometheus's text format.

use std::fmt::Display;
use std::time::SystemTime;

use abreast_core::join::Kind;
use abreast_core::{Side, Sides, Timestamp};

use super::status::{DiffStatus, JoinStatus, PartitionStatus, Status};

/// The upper bounds of the histogram of delays, in seconds: from a millisecond to a week.
const DELAY_BOUNDS: [f64; 14] =
    [0.0, 0.001, 0.01, 0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3_600.0, 14_400.0, 43_200.0, 86_400.0, 604_800.0];

#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics(Vec<Family>);

#[derive(Clone, Debug)]
struct Family {
    heading: String,
    /// Each one's name, labels and value.
    samples: Vec<(String, Vec<String>, String)>,
}

type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

impl Metrics {
    pub fn gauge<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl Display)>,
    ) {
        self.family((name, "gauge", help), samples);
    }

    pub fn counter<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, u64)>,
    ) {
        self.family((name, "counter", help), samples);
    }

    /// `values` has each value with how often it occurred.
    pub fn histogram(&mut self, name: &str, help: &str, bounds: &[f64], values: &[(f64, u64)]) {
        self.heading((name, "histogram", help));
        let up_to = |bound: f64| values.iter().filter(|each| each.0 <= bound).map(|each| each.1).sum::<u64>();
        let bounds = bounds.iter().map(|&bound| (bound.to_string(), bound));
        for (label, bound) in bounds.chain([("+Inf".to_owned(), f64::INFINITY)]) {
            self.sample(&format!("{name}_bucket"), [("le", &label)], up_to(bound));
        }
        self.sample(
            &format!("{name}_sum"),
            [],
            values.iter().fold(0.0, |sum, &(value, count)| sum + value * count as f64),
        );
        self.sample(&format!("{name}_count"), [], up_to(f64::INFINITY));
    }

    fn family<'a, const N: usize>(
        &mut self,
        heading: (&str, &str, &str),
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl Display)>,
    ) {
        for (nth, (labels, value)) in samples.into_iter().enumerate() {
            if nth == 0 {
                self.heading(heading);
            }
            self.sample(heading.0, labels, value);
        }
    }

    fn heading(&mut self, (name, kind, help): (&str, &str, &str)) {
        let heading = format!("# HELP abreast_{name} {help}\n# TYPE abreast_{name} {kind}\n");
        self.0.push(Family { heading, samples: Vec::new() });
    }

    fn sample<const N: usize>(&mut self, name: &str, labels: Labels<'_, N>, value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels = labels.map(|(name, text)| format!("{name}=\"{}\"", escaped(text)));
        let family = self.0.last_mut().expect("a heading comes first");
        family.samples.push((name.to_owned(), labels.into(), value.to_string()));
    }

    /// Adds those of one of the jobs that these stand for.
    pub fn add_task(&mut self, task: u32, metrics: Metrics) {
        for mut family in metrics.0 {
            family.samples.iter_mut().for_each(|(_, labels, _)| labels.push(format!("task=\"{task}\"")));
            match self.0.iter_mut().find(|known| known.heading == family.heading) {
                Some(known) => known.samples.extend(family.samples),
                None => self.0.push(family),
            }
        }
    }

    pub fn into_text(self) -> String {
        let line = |(name, labels, value): (String, Vec<String>, String)| match labels.join(",") {
            labels if labels.is_empty() => format!("abreast_{name} {value}\n"),
            labels => format!("abreast_{name}{{{labels}}} {value}\n"),
        };
        self.0
            .into_iter()
            .flat_map(|family| [family.heading].into_iter().chain(family.samples.into_iter().map(line)))
            .collect()
    }
}

impl From<&Status> for Metrics {
    fn from(status: &Status) -> Self {
        let mut metrics = Metrics::default();
        match status {
            Status::Join(join) => metrics.add_join(join),
            Status::Diff(diff) => metrics.add_diff(diff),
        }
        metrics
    }
}

/// Seconds since 1970, unless the time stands for "not yet" or "never again".
fn seconds(time: Timestamp) -> Option<f64> {
    (time != Timestamp::START && time != Timestamp::END).then(|| time.as_nanos() as f64 / 1e9)
}

fn by_side(counts: Sides<u64>) -> [(Labels<'static, 1>, u64); 2] {
    Side::BOTH.map(|side| ([("side", side.name())], counts[side]))
}

impl Metrics {
    fn add_join(&mut self, status: &JoinStatus) {
        let ledgers = status.tally.ledger;
        self.counter("records_read_total", "Records read.", by_side(ledgers.map(|ledger| ledger.read)));
        let places = Side::BOTH.into_iter().flat_map(|side| {
            let labelled = move |(place, records)| ([("side", side.name()), ("place", place)], records);
            ledgers[side].places().map(labelled)
        });
        self.gauge("ledger_records", "Where the records that have been read stand now.", places);
        self.gauge(
            "open_records",
            "Records that are in no row yet.",
            by_side(ledgers.map(|ledger| ledger.open)),
        );
        let rows = Kind::ALL.iter().map(|&kind| ([("kind", kind.name())], status.tally.rows[kind]));
        self.counter("rows_total", "Rows written.", rows);
        self.gauge(
            "held_bytes",
            "Memory of the open records and ids, and of the records ahead of the clock.",
            [([("part", "open")], status.open_bytes), ([("part", "ahead")], status.ahead_bytes)],
        );
        let clock = seconds(status.clock).map(|clock| ([], clock));
        self.gauge("clock_timestamp_seconds", "The clock, in event time.", clock);
        self.add_partitions(&status.partitions);
        let delays =
            status.tally.delays.groups().map(|(delay, pairs)| (delay.as_nanos() as f64 / 1e9, pairs));
        self.histogram(
            "delay_seconds",
            "Right time less left time of the pairs written, within 1%.",
            &DELAY_BOUNDS,
            &Vec::from_iter(delays),
        );
    }

    fn add_partitions(&mut self, partitions: &[PartitionStatus]) {
        fn labels(partition: &PartitionStatus) -> Labels<'_, 2> {
            [("side", partition.side.name()), ("source", &partition.name)]
        }
        let watermarks =
            || partitions.iter().filter_map(|each| Some((labels(each), seconds(each.watermark)?)));
        self.gauge(
            "partition_watermark_timestamp_seconds",
            "A partition's watermark, in event time.",
            watermarks(),
        );
        let wall_clock = seconds(SystemTime::now().into()).unwrap_or_default();
        let lags = watermarks().map(|(labels, watermark)| (labels, wall_clock - watermark));
        self.gauge(
            "partition_lag_seconds",
            "How far a partition's watermark is behind the wall clock.",
            lags,
        );
        let idle = partitions.iter().map(|each| (labels(each), u8::from(each.is_idle)));
        self.gauge("partition_idle", "1 while a partition does not hold the clock.", idle);
    }

    fn add_diff(&mut self, status: &DiffStatus) {
        self.counter("records_read_total", "Records read.", by_side(status.read));
        self.gauge("open_records", "Records that wait for their counterparts.", by_side(status.open));
        self.gauge(
            "held_bytes",
            "Memory of the records that wait, and of the ids.",
            [([("part", "open")], status.open_bytes)],
        );
        let differences = status.differences.iter().map(|(kind, count)| ([("kind", kind.name())], *count));
        self.counter("differences_total", "Differences found by this process.", differences);
    }
}
