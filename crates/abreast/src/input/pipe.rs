//! Reads a pipe on a thread of its own, since opening or reading one can block for ever.
//!
//! The threads are not joined: a job that has its answer must not wait for a silent pipe. Each ends
//! at its next delivery after the job has.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use abreast_format::Block;

use super::chunks::channel_of_bytes;
use super::reader::Start;
use super::times::MAX_DOUBTFUL_BYTES;
use super::{Facts, Partition, Partitions, Reader, Source, TimeSettler};
use crate::error::{Error, Result};
use crate::resources::Budget;
use crate::scheduler::Signal;

/// What a pipe usually holds.
const PIPE_BYTES: usize = 64 << 10;

/// How many deliveries may wait to be taken before the pipe is held back.
const QUEUE: usize = 4;

pub(super) enum Delivery {
    /// Comes before the first block, and again when more is known.
    Facts(Facts),
    /// With what has been unusual since detection.
    Block(Block, Option<&'static str>),
    End,
    Failure(Error),
}

type Opener = Box<dyn FnOnce() -> io::Result<Box<dyn Read + Send>> + Send>;

/// Starts reading every pipe among the partitions.
pub(super) fn start(
    partitions: &Partitions,
    budget: &Budget,
    signal: &Signal,
) -> Result<Vec<(usize, Receiver<Delivery>)>> {
    let pipes: Vec<(usize, &Partition)> =
        partitions.iter().enumerate().filter(|(_, each)| each.is_pipe()).collect();
    let mut started = Vec::new();
    for (nth, &(_, pipe)) in pipes.iter().enumerate() {
        if pipes[..nth].iter().any(|(_, earlier)| earlier.shares_pipe_with(pipe)) {
            continue;
        }
        let sharers: Vec<_> = pipes[nth..].iter().filter(|(_, other)| other.shares_pipe_with(pipe)).collect();
        let no_thread = |error: io::Error| pipe.error(None, format!("cannot start a thread: {error}"));
        let openers = if sharers.len() == 1 {
            vec![opener(pipe)]
        } else {
            tee(opener(pipe), sharers.len()).map_err(no_thread)?
        };
        for (&&(index, partition), open) in sharers.iter().zip(openers) {
            let (sender, receiver) = sync_channel(QUEUE);
            let courier = Courier {
                partition: partition.clone(),
                budget: budget.clone(),
                sender,
                signal: signal.clone(),
            };
            thread::Builder::new().spawn(move || courier.run(open)).map_err(no_thread)?;
            started.push((index, receiver));
        }
    }
    Ok(started)
}

fn opener(partition: &Partition) -> Opener {
    let path = partition.path.clone();
    match partition.source {
        Source::Stdin => Box::new(|| Ok(Box::new(io::stdin()))),
        _ => Box::new(move || Ok(Box::new(File::open(path)?))),
    }
}

struct Courier {
    partition: Partition,
    budget: Budget,
    sender: SyncSender<Delivery>,
    signal: Signal,
}

impl Courier {
    fn run(self, open: Opener) {
        self.send(self.deliver(open).map_or_else(Delivery::Failure, |()| Delivery::End));
    }

    /// Returns whether the job is still listening.
    fn send(&self, delivery: Delivery) -> bool {
        let is_heard = self.sender.send(delivery).is_ok();
        self.signal.wake();
        is_heard
    }

    fn deliver(&self, open: Opener) -> Result<()> {
        let partition = &self.partition;
        let bytes = open().map_err(|error| partition.error(None, error))?;
        let mut reader = Reader::new(partition, bytes, Start::default(), &self.budget.progress)?
            .expect("a pipe waits for its bytes");
        let (mut settler, mut facts) = (TimeSettler::new(partition), reader.facts().clone());
        let (mut held, mut held_bytes) = (Vec::new(), 0);
        self.send(Delivery::Facts(facts.clone()));
        while let Some(block) = reader.next_block(self.budget.block_bytes.min(PIPE_BYTES))? {
            let was_settled = settler.is_settled();
            settler.observe(partition, &block);
            held_bytes += block.bytes.len();
            held.push(block);
            if settler.is_in_doubt() && held_bytes < MAX_DOUBTFUL_BYTES {
                continue;
            }
            if !was_settled {
                facts = settler.apply(partition, reader.facts(), None)?;
                self.send(Delivery::Facts(facts.clone()));
            }
            held_bytes = 0;
            for block in held.drain(..) {
                if !self.send(Delivery::Block(
                    Block { layout: Arc::clone(&facts.layout), ..block },
                    reader.later_note(),
                )) {
                    return Ok(());
                }
            }
        }
        settler.apply(partition, reader.facts(), None).map(drop)
    }
}

/// A courier that stops without a last word, by a panic, must not leave the job waiting.
impl Drop for Courier {
    fn drop(&mut self) {
        if thread::panicking() {
            self.send(Delivery::Failure(self.partition.error(None, "the thread that read it panicked")));
        }
    }
}

/// Gives each of several readers all the bytes of one pipe.
fn tee(open: Opener, readers: usize) -> io::Result<Vec<Opener>> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..readers).map(|_| channel_of_bytes()).unzip();
    thread::Builder::new().spawn(move || {
        let copy = || {
            let (mut pipe, mut chunk) = (open()?, vec![0; PIPE_BYTES]);
            loop {
                match pipe.read(&mut chunk) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(read @ 1..) => {
                        senders.iter_mut().try_for_each(|sender| sender.write_all(&chunk[..read]))?
                    }
                    end => return end,
                }
            }
        };
        if let Err(error) = copy() {
            senders.iter().for_each(|sender| sender.fail(&error));
        }
    })?;
    Ok(receivers.into_iter().map(|bytes| -> Opener { Box::new(|| Ok(Box::new(bytes))) }).collect())
}
