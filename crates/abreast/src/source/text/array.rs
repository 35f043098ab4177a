//! Streams the array of records out of a JSON document.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use abreast_format::json::ArrayExtractor;

use super::decode::Bytes;

/// Gives the text of one top-level array, whose elements are those that `extractor` finds in the document.
pub(super) fn extracted(document: Bytes, extractor: ArrayExtractor) -> Bytes {
    let document = BufReader::with_capacity(64 << 10, document);
    Box::new(ArrayReader { document, extractor: Some(extractor), text: Cursor::default() })
}

struct ArrayReader {
    document: BufReader<Bytes>,
    /// `None` once the document has ended.
    extractor: Option<ArrayExtractor>,
    /// Extracted text that has yet to be read.
    text: Cursor<Vec<u8>>,
}

impl Read for ArrayReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64
            && let Some(extractor) = &mut self.extractor
        {
            let bytes = self.document.fill_buf()?;
            let length = bytes.len();
            let mut text = Vec::with_capacity(length);
            if length == 0 {
                extractor.finish(&mut text).map_err(io::Error::other)?;
                self.extractor = None;
            } else {
                extractor.push(bytes, &mut text).map_err(io::Error::other)?;
            }
            self.document.consume(length);
            self.text = Cursor::new(text);
        }
        self.text.read(buffer)
    }
}
