//! One partition's queue in librdkafka, emptied in batches.
//!
//! rdkafka's safe `poll` reads the clock several times and allocates for every message, which costs more than
//! parsing it. It also hides the offset at which a partition ends, and panics on a header whose name is not UTF-8.
#![expect(unsafe_code, reason = "rdkafka has no safe way to take messages in batches")]

use std::ffi::{CString, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;
use std::task::Waker;

use abreast::connect::Message;
use rdkafka::bindings as native;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};

use crate::client::Listener;

const BATCH: usize = 64;

pub(super) struct Queue {
    native: NonNull<native::rd_kafka_queue_t>,
    /// Those from `taken` on are alive, and ours to destroy.
    batch: Vec<*mut native::rd_kafka_message_t>,
    taken: usize,
    /// It keeps the consumer alive, the queue apart from the others, and the waker called.
    _split: PartitionQueue<Listener>,
}

// SAFETY: librdkafka lets any thread use a queue, and destroy its messages.
unsafe impl Send for Queue {}

impl Queue {
    /// Call it before the partition is assigned. `waker` is woken when the queue stops being empty.
    pub fn split(
        consumer: &Arc<BaseConsumer<Listener>>,
        topic: &str,
        partition: i32,
        waker: Waker,
    ) -> Option<Self> {
        let (mut split, name) =
            (consumer.split_partition_queue(topic, partition)?, CString::new(topic).ok()?);
        split.set_nonempty_callback(move || waker.wake_by_ref());
        // SAFETY: the client and the name are alive. It gives a reference of our own, or null.
        let native = unsafe {
            native::rd_kafka_queue_get_partition(consumer.client().native_ptr(), name.as_ptr(), partition)
        };
        Some(Queue {
            native: NonNull::new(native)?,
            batch: Vec::with_capacity(BATCH),
            taken: 0,
            _split: split,
        })
    }

    /// What has come next, if anything has.
    #[inline]
    pub fn pop(&mut self) -> Option<Fetched<'_>> {
        if self.taken == self.batch.len() {
            self.batch.resize(BATCH, null_mut());
            // SAFETY: the queue is alive, and the vector has room for so many.
            let count = unsafe {
                native::rd_kafka_consume_batch_queue(self.native.as_ptr(), 0, self.batch.as_mut_ptr(), BATCH)
            };
            self.batch.truncate(count.max(0).unsigned_abs());
            self.taken = 0;
        }
        let message = *self.batch.get(self.taken)?;
        self.taken += 1;
        Some(Fetched { message, queue: std::marker::PhantomData })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: each of these is ours and has not been destroyed, and the consumer is still alive.
        unsafe {
            self.batch[self.taken..].iter().for_each(|&message| native::rd_kafka_message_destroy(message));
            native::rd_kafka_queue_destroy(self.native.as_ptr());
        }
    }
}

/// A message, or an error in the place of one.
pub(super) struct Fetched<'a> {
    message: *mut native::rd_kafka_message_t,
    queue: std::marker::PhantomData<&'a Queue>,
}

impl Fetched<'_> {
    fn fields(&self) -> &native::rd_kafka_message_t {
        // SAFETY: it is alive until this is dropped, and librdkafka no longer writes to it.
        unsafe { &*self.message }
    }

    /// `start` must be null, or one of the message's own parts with its length.
    unsafe fn part(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: the message owns those bytes.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    /// With one, the value is its reason. The offset of the end of a partition is that of its next message.
    #[inline]
    pub fn error(&self) -> Option<Code> {
        self.fields().err.is_error().then(|| self.fields().err.into())
    }
}

impl Message for Fetched<'_> {
    #[inline]
    fn offset(&self) -> u64 {
        self.fields().offset.max(0).unsigned_abs()
    }

    fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of timestamp need not be asked for.
        Some(unsafe { native::rd_kafka_message_timestamp(self.message, null_mut()) })
            .filter(|&millis| millis != -1)
    }

    fn key(&self) -> Option<&[u8]> {
        // SAFETY: they are its own.
        unsafe { self.part(self.fields().key, self.fields().key_len) }
    }

    #[inline]
    fn value(&self) -> Option<&[u8]> {
        // SAFETY: they are its own.
        unsafe { self.part(self.fields().payload, self.fields().len) }
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        let (name, mut headers, mut value, mut length) = (CString::new(name).ok()?, null_mut(), null(), 0);
        // SAFETY: the message is alive, and owns its headers. Each call sets its pointer unless it reports an error.
        unsafe {
            let is_found = !native::rd_kafka_message_headers(self.message, &mut headers).is_error()
                && !native::rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut length)
                    .is_error();
            self.part(value, length).filter(|_| is_found)
        }
    }
}

impl Drop for Fetched<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the queue has handed it over, and nothing borrows from it any more.
        unsafe { native::rd_kafka_message_destroy(self.message) }
    }
}
