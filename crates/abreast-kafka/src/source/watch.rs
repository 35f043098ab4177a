//! Keeps asking the brokers where a topic's partitions end, and whether there are more of them.
//!
//! An empty queue alone does not tell a silent partition from one whose broker is away. The answers do.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use abreast::connect::Extent;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::offsets::{Bound, ask};
use crate::client::{Endpoint, Listener, Scout};
use crate::{Result, locked};

const ASK_EVERY: Duration = Duration::from_millis(250);
const COUNT_EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_millis(1_500);

/// People are told of an outage that has lasted this long.
const TELL_AFTER: Duration = Duration::from_secs(1);
const GONE_AFTER: Duration = Duration::from_secs(10);
const TELL_AGAIN: Duration = Duration::from_secs(60);

/// A partition that is being read.
struct Slot {
    waker: Waker,
    /// `None` while the brokers cannot be asked.
    end: Option<u64>,
    /// Whether its cursor is to be woken after the next answer, even if that is the same.
    wants_call: bool,
}

#[derive(Default)]
struct Known {
    extents: Vec<Extent>,
    slots: BTreeMap<u32, Slot>,
    /// How many errors there have been. An answer counts only if none has come since the question.
    errors: u64,
    failure: Option<String>,
}

impl Known {
    fn fail(&mut self, problem: String) {
        self.failure = Some(problem);
        self.slots.values().for_each(|slot| slot.waker.wake_by_ref());
    }

    fn doubt(&mut self) {
        self.errors += 1;
        self.slots
            .values_mut()
            .filter_map(|slot| slot.end.take().map(|_| &slot.waker))
            .for_each(Waker::wake_by_ref);
    }
}

pub(super) struct Watch {
    known: Mutex<Known>,
    is_stopped: AtomicBool,
}

impl Watch {
    pub fn start(
        endpoint: &Endpoint,
        scout: Scout,
        consumer: &Arc<BaseConsumer<Listener>>,
        extents: Vec<Extent>,
    ) -> Result<Arc<Watch>> {
        let watch = Arc::new(Watch {
            known: Mutex::new(Known { extents, ..Known::default() }),
            is_stopped: AtomicBool::new(false),
        });
        let (asker, listener) =
            ((Arc::clone(&watch), endpoint.clone()), (Arc::clone(&watch), Arc::clone(consumer)));
        (thread::Builder::new().spawn(move || asker.0.keep_asking(&asker.1, &scout)))
            .and_then(|_| thread::Builder::new().spawn(move || listener.0.keep_listening(&listener.1)))
            .inspect_err(|_| watch.stop())
            .map_err(|cause| endpoint.error(format!("cannot start a thread: {cause}")))?;
        Ok(watch)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn extents(&self, only: Option<u32>) -> Vec<Extent> {
        locked(&self.known)
            .extents
            .iter()
            .filter(|extent| only.is_none_or(|only| extent.number == only))
            .cloned()
            .collect()
    }

    pub fn add(&self, partition: u32, waker: Waker) {
        locked(&self.known).slots.insert(partition, Slot { waker, end: None, wants_call: false });
    }

    pub fn remove(&self, partition: u32) {
        locked(&self.known).slots.remove(&partition);
    }

    /// Where a partition ends, if the brokers answer. Fails if the consumer has.
    pub fn end(&self, partition: u32) -> Result<Option<u64>, String> {
        let known = locked(&self.known);
        known.failure.clone().map_or_else(|| Ok(known.slots.get(&partition).and_then(|slot| slot.end)), Err)
    }

    pub fn call_back(&self, partition: u32) {
        locked(&self.known).slots.entry(partition).and_modify(|slot| slot.wants_call = true);
    }

    fn keep_listening(&self, consumer: &BaseConsumer<Listener>) {
        let (reason, mut told_at) = (|| consumer.context().heard().reason.unwrap_or_default(), None);
        while !self.is_stopped.load(Relaxed) {
            let Some(event) = consumer.poll(ASK_EVERY) else { continue };
            let mut known = locked(&self.known);
            match event {
                Ok(_) => known.fail("a message has come by the wrong queue".to_owned()),
                Err(KafkaError::MessageConsumptionFatal(code)) => {
                    known.fail(format!("the consumer has failed: {code}"))
                }
                Err(KafkaError::MessageConsumption(Code::BadMessage)) => {
                    known.fail(format!("a broker's answer cannot be read: {}", reason()))
                }
                // The questions fail too then, and tell of it if it lasts.
                Err(KafkaError::MessageConsumption(
                    Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve,
                )) => {}
                Err(_) if told_at.is_some_and(|at: Instant| at.elapsed() < TELL_AGAIN) => {}
                Err(_) => {
                    consumer
                        .context()
                        .endpoint
                        .tell(format!("a fetch has failed, and is tried again: {}", reason()));
                    told_at = Some(Instant::now());
                }
            }
            known.doubt();
        }
    }

    fn keep_asking(&self, endpoint: &Endpoint, scout: &Scout) {
        let (mut counted_at, mut answered_at, mut has_told) = (Instant::now(), Instant::now(), false);
        let mut unknown_since = None;
        while !self.is_stopped.load(Relaxed) {
            let (answer, heard) = (self.ask_for_ends(&endpoint.address.topic, scout), scout.listen());
            // A broker that is starting may not know of a topic for a moment.
            let is_unknown = answer.is_err()
                && matches!(
                    scout.count(&endpoint.address.topic, TIMEOUT),
                    Ok(Err(Code::UnknownTopicOrPartition))
                );
            unknown_since = is_unknown.then(|| unknown_since.unwrap_or_else(Instant::now));
            match answer {
                _ if unknown_since.is_some_and(|since| since.elapsed() > GONE_AFTER) => {
                    locked(&self.known).fail("the topic has been deleted".to_owned())
                }
                _ if is_unknown => {}
                Ok(()) if std::mem::take(&mut has_told) => endpoint.tell("the brokers answer again"),
                Ok(()) => {}
                Err(ref error) if !has_told && answered_at.elapsed() > TELL_AFTER => {
                    let reason = heard.reason.unwrap_or_else(|| endpoint.properties.reason(error));
                    endpoint.tell(format!("a broker does not answer, and is tried until it does: {reason}"));
                    has_told = true;
                }
                Err(_) => {}
            }
            if answer.is_ok() {
                answered_at = Instant::now();
                if counted_at.elapsed() > COUNT_EVERY && endpoint.address.partition.is_none() {
                    self.look_for_partitions(endpoint, scout);
                    counted_at = Instant::now();
                }
            }
            thread::sleep(ASK_EVERY);
        }
    }

    fn ask_for_ends(&self, topic: &str, scout: &Scout) -> Result<(), KafkaError> {
        let (numbers, errors) = {
            let known = locked(&self.known);
            (Vec::from_iter(known.slots.keys().copied()), known.errors)
        };
        let ends = if numbers.is_empty() {
            Ok(Vec::new())
        } else {
            ask(scout, topic, &numbers, Bound::Latest, TIMEOUT)
        };
        let mut known = locked(&self.known);
        let (ends, is_fresh) = (ends.inspect_err(|_| known.doubt())?, known.errors == errors);
        for (number, end) in numbers.into_iter().zip(ends).filter(|_| is_fresh) {
            if let Some(slot) = known.slots.get_mut(&number)
                && (slot.end.replace(end) != Some(end)) | std::mem::take(&mut slot.wants_call)
            {
                slot.waker.wake_by_ref();
            }
        }
        Ok(())
    }

    fn look_for_partitions(&self, endpoint: &Endpoint, scout: &Scout) {
        let (address, known) = (&endpoint.address, locked(&self.known).extents.len() as u32);
        let Ok(Ok(count)) = scout.count(&address.topic, TIMEOUT) else { return };
        // All that a new partition has had is wanted, so if retention has taken any, that is trouble.
        let extent = |number| Extent::new(number, address.of_partition(number).to_string(), 0, 0..0);
        locked(&self.known).extents.extend((known..count).map(extent));
    }
}
