//! Carries bytes from one thread to another, and the error that ended them if there was one.

use std::io::{self, Cursor, Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// How many writes may wait to be read.
const QUEUE_LENGTH: usize = 4;

pub(crate) struct ByteSender(SyncSender<io::Result<Vec<u8>>>);

pub(crate) struct ByteReceiver {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

pub(crate) fn byte_channel() -> (ByteSender, ByteReceiver) {
    let (sender, chunks) = sync_channel(QUEUE_LENGTH);
    (ByteSender(sender), ByteReceiver { chunks, current: Cursor::default() })
}

impl ByteSender {
    pub fn fail(&self, error: &io::Error) {
        drop(self.0.send(Err(io::Error::new(error.kind(), error.to_string()))));
    }
}

impl Write for ByteSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Ok(bytes.to_vec())).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for ByteReceiver {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Ok(chunk) = self.chunks.recv() else { return Ok(0) };
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}
