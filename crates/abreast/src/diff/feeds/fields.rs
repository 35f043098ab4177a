//! Checks a diff's headers, and that its feeds have the fields that the job names.

use std::time::Instant;

use abreast_core::{Side, Sides};

use super::{Feeds, Has};
use crate::base::error::Result;
use crate::source::{Coverage, FieldCheck};

/// The named fields that have not turned up, each with whether that is final.
pub(crate) fn unseen_fields(
    presence: Sides<&FieldCheck>,
    has_ended: Sides<bool>,
) -> impl Iterator<Item = (Side, usize, bool)> {
    let is_complete = move |side: Side| presence[side].is_complete(has_ended[side]);
    Side::BOTH.into_iter().flat_map(move |side| {
        let (this, other) = (presence[side], presence[side.other()]);
        let lacking = this.wanted().iter().enumerate().filter(|&(field, _)| this.lacks(field));
        lacking.filter_map(move |(field, wanted)| match () {
            () if wanted.is_of_each_side() => Some((side, field, is_complete(side))),
            () if other.has(&wanted.name) => None,
            () => Some((
                side,
                field,
                is_complete(side) && is_complete(side.other()) && this.coverage() == Coverage::Whole,
            )),
        })
    })
}

/// Warnings about the named fields that have not turned up, though that is not final.
pub(crate) fn doubts(presence: Sides<&FieldCheck>) -> Vec<String> {
    let doubt = |(side, field, _): (Side, usize, bool)| {
        let wanted = &presence[side].wanted()[field];
        format!("No {side} record so far has the field '{}', which {} names.", wanted.name, wanted.flag)
    };
    unseen_fields(presence, Sides::default()).map(doubt).collect()
}

impl Feeds<'_> {
    pub fn check_headers(&mut self) -> Result<()> {
        if self.checked_at.replace(self.input.discoveries) == Some(self.input.discoveries) {
            return Ok(());
        }
        let partitions = 0..self.input.formats.len();
        self.has_checked_header.resize(partitions.end, false);
        let syntax = |partition: usize| Some(&self.input.formats[partition].as_ref()?.layout.syntax);
        for (partition, this) in partitions.filter_map(|each| Some((each, syntax(each)?))) {
            if !std::mem::replace(&mut self.has_checked_header[partition], true)
                && this.table().is_some()
                && !this.is_blank()
            {
                let first = *self.first_table.get_or_insert(partition);
                self.plan
                    .check_headers((first, syntax(first).expect("it has a header")), (partition, this))?;
            }
        }
        Ok(())
    }

    fn unseen_fields(&self) -> impl Iterator<Item = (Side, usize, bool)> {
        let has_ended = Sides::from_fn(|side| self.is_finite && self.feeds[side].partitions.is_empty());
        unseen_fields(Sides::from_fn(|side| &self.feeds[side].presence), has_ended)
    }

    /// Fails if a named field is known to be missing.
    pub fn check_fields(&self) -> Result<()> {
        match self.unseen_fields().find(|&(.., is_final)| is_final) {
            Some((side, field, _)) => Err(self.feeds[side].presence.missing(field, true)),
            None => Ok(()),
        }
    }

    /// Reads on after a proof, as long as a named field has not turned up: a misspelt name would make
    /// the proof a false one. Returns whether the search is over. A live input is searched only so far.
    pub fn search_for_fields(&mut self) -> Result<bool> {
        loop {
            self.check_fields()?;
            let Some((lacking, field, _)) = self.unseen_fields().next() else { return Ok(true) };
            let is_either = !self.feeds[lacking].presence.wanted()[field].is_of_each_side();
            let (mut is_waiting, mut has_moved) = (false, false);
            for side in [Some(lacking), is_either.then_some(lacking.other())].into_iter().flatten() {
                let was_read = self.feeds[side].partitions.is_empty();
                self.feeds[side].current = None;
                match self.advance(side) {
                    Has::Records => has_moved |= self.skip(side),
                    Has::Stop => has_moved |= !was_read && self.feeds[side].partitions.is_empty(),
                    Has::Coming => is_waiting = true,
                    Has::Silence => is_waiting |= !self.patience.has_waited_once(Instant::now()),
                    Has::Ended => {}
                }
            }
            if !has_moved {
                return Ok(!is_waiting);
            }
        }
    }

    /// Passes over the records at hand, unless they are from a live input that has been searched enough.
    fn skip(&mut self, side: Side) -> bool {
        const MAX_SEARCHED: u64 = 100_000;
        let stretch = self.take(side, usize::MAX);
        if self.plan.partitions[stretch.partition].is_live() && stretch.position > MAX_SEARCHED {
            self.feeds[side].has_ended = true;
        }
        true
    }

    pub fn doubts(&self) -> Vec<String> {
        doubts(Sides::from_fn(|side| &self.feeds[side].presence))
    }
}
