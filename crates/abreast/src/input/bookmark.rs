//! How far a partition has been taken, so that a later process can go on from there.

use std::collections::VecDeque;

use abreast_format::CutterState;
use serde::{Deserialize, Serialize};

use super::encoding::Guess;
use super::{Mark, Offsets};

/// How many of the files that a partition has been in before are remembered.
pub(super) const MAX_FORMER: usize = 1_000;

/// A place between two records.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    /// In the text, which is the file itself if that `is_verbatim`.
    pub offset: u64,
    pub line: u64,
    pub(super) is_verbatim: bool,
    pub(super) cutter: CutterState,
    pub(super) encoding: Guess,
}

impl Place {
    /// Where in the file to start reading, to get here.
    pub(super) fn start(&self) -> u64 {
        if self.is_verbatim { self.offset } else { 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// It reaches at least as far as the place.
    pub file: Mark,
    pub place: Place,
}

/// Where a block lies.
#[derive(Clone, Debug)]
pub(super) struct Passage {
    pub from: Place,
    pub to: Bookmark,
    /// Whether the partition has gone on in another file.
    pub is_in_new_file: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub bookmark: Option<Bookmark>,
    /// Without a bookmark, the file that a followed path led to. It may be rotated before there is one.
    pub unread: Option<Mark>,
    /// How many records after the bookmark have been taken too.
    pub skip: u64,
    /// Whether the file's end has been taken.
    pub has_ended: bool,
    /// Whether it was followed, and had no more whole records.
    pub is_drained: bool,
    /// The files that it was in before it was rotated, and its file as that was before it grew.
    pub former: VecDeque<Mark>,
    /// Only a topic's partition has them, and it has no file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<Offsets>,
    #[serde(skip)]
    pub(super) block_start: Option<Place>,
}

impl Position {
    pub fn at_start(unread: Option<Mark>) -> Self {
        Position { unread, ..Position::default() }
    }

    /// Whether anything has been taken.
    pub fn has_begun(&self) -> bool {
        self.bookmark.is_some() || self.offsets.as_ref().is_some_and(|offsets| offsets.has_records)
    }

    /// The file that the partition is at.
    pub fn mark(&self) -> Option<&Mark> {
        self.bookmark.as_ref().map(|bookmark| &bookmark.file).or(self.unread.as_ref())
    }

    pub(super) fn pass(&mut self, Passage { from, to, is_in_new_file }: Passage) {
        self.former.extend(self.bookmark.replace(to).filter(|_| is_in_new_file).map(|before| before.file));
        self.former.drain(..self.former.len().saturating_sub(MAX_FORMER));
        (self.block_start, self.unread) = (Some(from), None);
    }

    /// The position if only the first `records` of the last block count as taken, and the next is on this line.
    pub fn within_block(&self, records: u64, line: u64) -> Position {
        if let Some(offsets) = self.offsets.clone() {
            // By a count, compaction would make it another message.
            return Position { offsets: Some(Offsets { next: line, ..offsets }), ..Position::default() };
        }
        let bookmark =
            self.bookmark.clone().zip(self.block_start).map(|(to, place)| Bookmark { place, ..to });
        Position { bookmark, skip: records, has_ended: false, is_drained: false, ..self.clone() }
    }
}
