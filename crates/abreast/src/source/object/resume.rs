//! Matches the objects that a side has now with those that an earlier run knew.
//!
//! An object whose name and version are unchanged costs no request. Any other is recognised as a file is, by the
//! checksum of the bytes that were read. So it may have been uploaded again, copied, or replaced by a longer export,
//! and none of its records is counted twice.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use super::bytes::ObjectBytes;
use super::listing::Object;
use super::position::{ObjectPlace, ReadSoFar};
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::source::checksum::{HEAD_BYTES, MIN_BYTES_TO_RECOGNISE};
use crate::source::input::SideInput;
use crate::source::partition::Partition;
use crate::source::position::{Place, Position};
use crate::source::resume::{EarlierRun, KnownPartition, Resume, ResumedSide, SavedPartition};

/// A listed object that has not been matched with a known partition yet.
pub(super) struct Candidate {
    partition: Partition,
    object: Object,
    /// Its first bytes, once they have been needed.
    head: Option<Vec<u8>>,
}

impl Candidate {
    pub fn new(partition: Partition, object: Object) -> Self {
        Candidate { partition, object, head: None }
    }

    fn size(&self) -> u64 {
        self.object.version.size
    }

    /// Whether the object begins with all that was read, and is no shorter than the one that was read.
    fn continues(&mut self, read: &ReadSoFar, progress: &Progress) -> Result<bool> {
        if self.size() < read.version.size {
            return Ok(false);
        }
        self.begins_with(read, progress).map_err(|cause| self.partition.error(None, cause))
    }

    fn begins_with(&mut self, read: &ReadSoFar, progress: &Progress) -> std::io::Result<bool> {
        let first_bytes = |length: u64| ObjectBytes::new(&self.object, 0..length, progress);
        let head = match &mut self.head {
            Some(head) => head,
            unfetched => {
                let mut head = Vec::new();
                first_bytes(HEAD_BYTES.min(self.object.version.size)).read_to_end(&mut head)?;
                unfetched.insert(head)
            }
        };
        let checksum = read.checksum;
        Ok(checksum.matches_head_of(head.as_slice())?
            && (checksum.length <= HEAD_BYTES || checksum.matches_start_of(first_bytes(checksum.length))?))
    }
}

fn place_of(saved: &SavedPartition) -> &ObjectPlace {
    ObjectPlace::of(&saved.position).expect("a source is given only places that it can resume at")
}

/// What a known partition can be recognised by. `None` if no record of it has been read.
fn content_of(saved: &SavedPartition) -> Option<&ReadSoFar> {
    place_of(saved).read.as_ref().filter(|read| read.has_records)
}

pub(super) fn match_objects(
    input: &Arc<SideInput>,
    candidates: Vec<Candidate>,
    earlier: &EarlierRun<'_>,
) -> Result<ResumedSide> {
    let names = candidates.iter().enumerate().map(|(index, each)| (each.partition.name.clone(), index));
    let index_by_name: HashMap<String, usize> = names.collect();
    let mut unmatched: Vec<Option<Candidate>> = candidates.into_iter().map(Some).collect();

    // Names go first, so that no partition takes another's object for a copy of its own. Of several partitions with
    // one name, the latest has the first claim.
    let mut same_named = Vec::new();
    for saved in earlier.partitions.iter().rev() {
        same_named.push(match index_by_name.get(&saved.name) {
            Some(&index) => take_if_same(&mut unmatched[index], saved, earlier.progress)?,
            None => None,
        });
    }
    same_named.reverse();

    let mut matcher = Matcher { input, earlier, unmatched: unmatched.into_iter().flatten().collect() };
    let mut known = Vec::new();
    for (saved, same_named) in earlier.partitions.iter().zip(same_named) {
        known.push(match matcher.find_continuation(saved, same_named)? {
            Some(candidate) => matcher.resume_in(candidate, saved)?,
            None => matcher.do_without(saved, index_by_name.contains_key(&saved.name))?,
        });
    }
    matcher.drop_copies()?;

    let new: Vec<Partition> = matcher.unmatched.into_iter().map(|candidate| candidate.partition).collect();
    for partition in &new {
        earlier.check_takes_more(partition)?;
    }
    Ok(ResumedSide { known, new })
}

/// Takes the object that has a known partition's name, unless it has other content.
fn take_if_same(
    slot: &mut Option<Candidate>,
    saved: &SavedPartition,
    progress: &Progress,
) -> Result<Option<Candidate>> {
    let is_same = match (slot.as_mut(), content_of(saved)) {
        (Some(candidate), Some(read)) => {
            candidate.object.version == read.version || candidate.continues(read, progress)?
        }
        _ => true,
    };
    Ok(slot.take_if(|_| is_same))
}

struct Matcher<'a> {
    input: &'a Arc<SideInput>,
    earlier: &'a EarlierRun<'a>,
    unmatched: Vec<Candidate>,
}

impl Matcher<'_> {
    /// Takes an object of at least `min_size` bytes that has what was read, whatever its name.
    fn take_alike(&mut self, read: &ReadSoFar, min_size: u64) -> Result<Option<Candidate>> {
        for (index, candidate) in self.unmatched.iter_mut().enumerate() {
            if candidate.size() < min_size {
                continue;
            }
            let is_same_version =
                candidate.object.version == read.version && read.version.identifies_content();
            // The watcher of a followed side goes by versions alone, and a restart must not change what is counted.
            let may_match_by_content = !self.earlier.is_following
                && (candidate.size() == read.version.size || read.checksum.length >= MIN_BYTES_TO_RECOGNISE);
            if is_same_version
                || (may_match_by_content && candidate.continues(read, self.earlier.progress)?)
            {
                return Ok(Some(self.unmatched.remove(index)));
            }
        }
        Ok(None)
    }

    /// The object in which a known partition goes on: the longest that has what was read.
    fn find_continuation(
        &mut self,
        saved: &SavedPartition,
        same_named: Option<Candidate>,
    ) -> Result<Option<Candidate>> {
        let Some(read) = content_of(saved) else { return Ok(same_named) };
        let mut longest = same_named;
        while let Some(longer) = self.take_alike(read, longest.as_ref().map_or(0, |each| each.size() + 1))? {
            if let Some(shorter) = longest.replace(longer) {
                self.note_left_out(&shorter, read, saved);
            }
        }
        Ok(longest)
    }

    /// Leaves out the remaining objects that begin with what has been read under another name.
    fn drop_copies(&mut self) -> Result<()> {
        for saved in &self.earlier.partitions {
            for read in place_of(saved).contents() {
                while let Some(copy) = self.take_alike(read, 0)? {
                    self.note_left_out(&copy, read, saved);
                }
            }
        }
        Ok(())
    }

    fn note_left_out(&self, candidate: &Candidate, read: &ReadSoFar, saved: &SavedPartition) {
        if candidate.size() == read.version.size {
            self.earlier.note_copy(&candidate.partition, saved);
        } else {
            self.earlier.note_same_start(&candidate.partition, saved);
        }
    }

    /// A known partition whose content is in none of the objects.
    fn do_without(&self, saved: &SavedPartition, is_name_listed: bool) -> Result<KnownPartition> {
        if is_name_listed {
            self.earlier.check_name_may_be_reused(saved)?;
        }
        self.earlier.check_can_do_without(saved)?;
        Ok(KnownPartition { partition: Partition::gone(self.input, saved), is_listed: false })
    }

    /// A known partition that goes on in this object.
    fn resume_in(&self, candidate: Candidate, saved: &SavedPartition) -> Result<KnownPartition> {
        let Candidate { mut partition, object, .. } = candidate;
        let mut place = place_of(saved).clone();
        let mut resume = saved.to_resume(self.input);
        let has_other_content = match &mut place.read {
            Some(read) if read.has_records && read.version.size == object.version.size => {
                // With the new ETag, the next run need not download the object to recognise it.
                read.version = object.version;
                false
            }
            read => read.as_ref().is_none_or(|read| read.version != object.version),
        };
        let has_ended = saved.position.has_ended;
        partition.is_spent = has_ended && !has_other_content;
        if partition.is_spent {
            self.earlier.note_copy(&partition, saved);
        } else if has_ended {
            self.earlier.check_takes_more(&partition)?;
        }

        if content_of(saved).is_none() && !partition.is_spent {
            // An object that had no records has shown nothing of its format, so it is read from its start.
            resume = Resume { format: None, position: Position::at(partition.origin.first_place()) };
        } else {
            if has_other_content {
                place.remember_as_former();
            }
            resume.position.place = Place::Object { object: place };
        }
        // Rows name their partition, so the name changes only when new records come from another object.
        if !(has_ended && has_other_content) {
            partition.name.clone_from(&saved.name);
        }
        partition.resume = Some(Arc::new(resume));
        Ok(KnownPartition { partition, is_listed: true })
    }
}
