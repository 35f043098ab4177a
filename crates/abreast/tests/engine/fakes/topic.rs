//! A topic in memory.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use abreast::connect::{Cursor, Decoded, Extent, Message, Messages, Reach, Topic};
use abreast::{Error, Input};

/// A topic whose messages have a value and no key. A message's timestamp is its offset.
///
/// Clones share the messages, so a test can [`append`](Self::append) while a job reads. A job reads to the ends that
/// it saw at its start, unless `job.live.follow` is set.
#[derive(Clone, Debug)]
pub struct FakeTopic {
    name: String,
    is_share: bool,
    contents: Arc<Mutex<TopicContents>>,
}

#[derive(Debug)]
struct TopicContents {
    /// The values of each partition. A value's index is its offset.
    partitions: Vec<Vec<String>>,
    /// Cursors deliver only the messages before this offset.
    delivery_limit: u64,
    /// The wakers of all cursors that have been opened.
    wakers: Vec<Waker>,
}

impl FakeTopic {
    /// A topic with a list of values for each partition. A value can be a `serde_json::Value`, or any text.
    pub fn new(
        name: &str,
        partitions: impl IntoIterator<Item = impl IntoIterator<Item = impl ToString>>,
    ) -> Self {
        let partitions = partitions
            .into_iter()
            .map(|values| values.into_iter().map(|value| value.to_string()).collect())
            .collect();
        let contents = TopicContents { partitions, delivery_limit: u64::MAX, wakers: Vec::new() };
        FakeTopic { name: name.to_owned(), is_share: false, contents: Arc::new(Mutex::new(contents)) }
    }

    /// Makes the topic claim that other jobs read the rest of its side, as a group's task does.
    pub fn into_share(self) -> Self {
        FakeTopic { is_share: true, ..self }
    }

    /// An input that reads this topic.
    pub fn input(&self) -> Input {
        let mut input = Input::new(self.address());
        input.topic = Some(Arc::new(self.clone()));
        input
    }

    /// Adds messages to a partition. The partition is created if the topic does not have that many yet.
    pub fn append(&self, partition: usize, values: impl IntoIterator<Item = impl ToString>) {
        self.change(|contents| {
            if contents.partitions.len() <= partition {
                contents.partitions.resize(partition + 1, Vec::new());
            }
            contents.partitions[partition].extend(values.into_iter().map(|value| value.to_string()));
        });
    }

    /// Holds back the messages at this offset and later, as a slow network would, until the limit is raised.
    pub fn deliver_up_to(&self, offset: u64) {
        self.change(|contents| contents.delivery_limit = offset);
    }

    /// Changes the contents, and then wakes every cursor.
    fn change(&self, apply: impl FnOnce(&mut TopicContents)) {
        let wakers = {
            let mut contents = self.contents();
            apply(&mut contents);
            contents.wakers.clone()
        };
        wakers.into_iter().for_each(Waker::wake);
    }

    fn address(&self) -> String {
        format!("fake://memory/{}", self.name)
    }

    fn contents(&self) -> MutexGuard<'_, TopicContents> {
        self.contents.lock().unwrap()
    }
}

impl Topic for FakeTopic {
    fn name(&self) -> &str {
        &self.name
    }

    fn cluster(&self) -> Option<&str> {
        Some("memory")
    }

    fn flags(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn is_share(&self) -> bool {
        self.is_share
    }

    fn partitions(&self) -> Vec<Extent> {
        let extent = |(number, values): (u32, &Vec<String>)| {
            Extent::new(number, format!("{}/{number}", self.address()), 0, 0..values.len() as u64)
        };
        (0..).zip(&self.contents().partitions).map(extent).collect()
    }

    fn open(
        &self,
        partition: u32,
        from: u64,
        until: Option<u64>,
        waker: Waker,
    ) -> Result<Box<dyn Cursor>, Error> {
        self.contents().wakers.push(waker);
        let partition = partition as usize;
        Ok(Box::new(FakeCursor { topic: self.clone(), partition, next: from, until, timestamp: None }))
    }
}

struct FakeCursor {
    topic: FakeTopic,
    partition: usize,
    next: u64,
    until: Option<u64>,
    timestamp: Option<i64>,
}

impl Cursor for FakeCursor {
    fn read(&mut self, messages: &mut Messages) -> Result<Reach, Error> {
        let contents = self.topic.contents();
        loop {
            if self.until.is_some_and(|until| self.next >= until) {
                return Ok(Reach::Ended);
            }
            if messages.is_full() {
                return Ok(Reach::Full);
            }
            let Some(value) = contents.partitions[self.partition].get(self.next as usize) else {
                return Ok(Reach::CaughtUp);
            };
            if self.next >= contents.delivery_limit {
                return Ok(Reach::Behind);
            }
            let message = FakeMessage { offset: self.next, value };
            messages.push(&message, Decoded::default());
            self.timestamp = message.timestamp();
            self.next += 1;
        }
    }

    fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }
}

struct FakeMessage<'a> {
    offset: u64,
    value: &'a str,
}

impl Message for FakeMessage<'_> {
    fn offset(&self) -> u64 {
        self.offset
    }

    fn timestamp(&self) -> Option<i64> {
        Some(self.offset as i64)
    }

    fn key(&self) -> Option<&[u8]> {
        None
    }

    fn value(&self) -> Option<&[u8]> {
        Some(self.value.as_bytes())
    }

    fn header(&self, _name: &str) -> Option<&[u8]> {
        None
    }
}
