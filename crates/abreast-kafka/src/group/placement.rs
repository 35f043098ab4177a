//! Samples both topics in the background, until that shows whether they place keys alike.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use abreast::connect::{Placement, Reach, Topic};
use abreast::{Progress, Side, Sides};

use crate::Result;
use crate::source::KafkaTopic;

/// How many messages are read at each end of a partition, and for how long at most.
const MESSAGES: u64 = 1_000;
const ROUND: Duration = Duration::from_secs(3);

/// With so many keys in like partitions, no more is sampled.
const ENOUGH_KEYS: usize = 200;

/// The wait after the first round. It doubles up to the second.
const BETWEEN_ROUNDS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(600)];

pub(super) struct Sampler {
    /// Dropping it ends the sampling, after a round.
    running: Sender<()>,
    warning: Receiver<String>,
}

impl Sampler {
    pub fn start(mut placement: Placement, topics: &Sides<KafkaTopic>, progress: &Progress) -> Self {
        let ((running, ended), (found, warning)) = (channel(), channel());
        let (topics, progress, mut wait) = (topics.clone(), progress.clone(), BETWEEN_ROUNDS[0]);
        let sample = move || loop {
            // What fails here fails for the tasks too, which tell of it.
            Side::BOTH.into_iter().for_each(|side| drop(sample(&mut placement, side, &topics[side])));
            if let Some(warning) = placement.warning() {
                progress.notify(warning.clone());
                return drop(found.send(warning));
            }
            if placement.shared_keys() >= ENOUGH_KEYS
                || ended.recv_timeout(wait) != Err(RecvTimeoutError::Timeout)
            {
                return;
            }
            wait = (2 * wait).min(BETWEEN_ROUNDS[1]);
        };
        drop(thread::Builder::new().spawn(sample));
        Sampler { running, warning }
    }

    /// The warning, if there is cause for one.
    pub fn finish(self) -> Option<String> {
        drop(self.running);
        self.warning.recv_timeout(ROUND).ok()
    }
}

/// Reads the newest messages, which two live topics have in common, and the oldest, which two whole ones do.
fn sample(placement: &mut Placement, side: Side, topic: &KafkaTopic) -> Result<()> {
    let topic = topic.apart()?;
    for is_newest in [true, false] {
        let (started, mut reading) = (Instant::now(), Vec::new());
        for extent in topic.partitions() {
            let (start, end) = (extent.wanted.start, extent.wanted.end);
            let newest = end.saturating_sub(MESSAGES).max(start);
            let (from, until) = if is_newest { (newest, end) } else { (start, newest.min(start + MESSAGES)) };
            let cursor = topic.open(extent.number, from, Some(until), Waker::noop().clone())?;
            reading.push((extent.number, cursor, placement.messages(side, from)));
        }
        while !reading.is_empty() {
            let is_over = started.elapsed() > ROUND;
            let read = reading.extract_if(.., |(_, cursor, messages)| {
                is_over || matches!(cursor.read(messages), Ok(Reach::Full | Reach::Ended) | Err(_))
            });
            read.for_each(|(partition, _, messages)| placement.add(side, partition, messages));
            thread::sleep(Duration::from_millis(10));
        }
    }
    Ok(())
}
