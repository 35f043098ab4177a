//! How far an object has been taken.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::checksum::PrefixChecksum;
use crate::source::file::MAX_FORMER;
use crate::source::position::{Place, Position};
use crate::source::text::TextOffset;

/// Identifies an object's content. Two uploads of the same bytes may have different ETags.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Version {
    /// Without its quotes.
    pub etag: String,
    pub size: u64,
}

impl Version {
    /// Whether another object with this version is a copy. All empty objects are alike, and a server may give no ETag.
    pub fn identifies_content(&self) -> bool {
        self.size > 0 && !self.etag.is_empty()
    }
}

/// What has been read of an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReadSoFar {
    pub version: Version,
    /// It covers the stored bytes at least up to the place's offset.
    pub checksum: PrefixChecksum,
    /// An object without records is like any other that has its header, so it cannot be recognised by its content.
    pub has_records: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ObjectPlace {
    pub read: ReadSoFar,
    /// `None` until the first block, or the end, has been taken.
    pub offset: Option<TextOffset>,
    /// The other objects whose records the partition has: its copies, and the shorter exports that it continues.
    pub copies: Arc<VecDeque<ReadSoFar>>,
    /// Where the last block began.
    #[serde(skip)]
    pub block_start: Option<TextOffset>,
}

impl ObjectPlace {
    /// The place of a position, if that is in an object.
    pub fn of(position: &Position) -> Option<&ObjectPlace> {
        match &position.place {
            Place::Object { object } => Some(object),
            _ => None,
        }
    }

    pub fn before_first_block(read: ReadSoFar) -> Self {
        ObjectPlace { read, offset: None, copies: Arc::default(), block_start: None }
    }

    /// Every object whose records the partition has.
    pub fn contents(&self) -> impl Iterator<Item = &ReadSoFar> {
        self.copies.iter().chain([&self.read]).filter(|read| read.has_records)
    }

    /// Beyond [`MAX_FORMER`] copies, the oldest is forgotten.
    pub fn remember_copy(&mut self, copy: ReadSoFar) {
        if self.copies.iter().any(|known| known.version == copy.version) {
            return;
        }
        let copies = Arc::make_mut(&mut self.copies);
        copies.push_back(copy);
        if copies.len() > MAX_FORMER {
            copies.pop_front();
        }
    }

    /// The place before the last block.
    pub fn at_block_start(&self) -> ObjectPlace {
        ObjectPlace { offset: self.block_start, ..self.clone() }
    }
}
