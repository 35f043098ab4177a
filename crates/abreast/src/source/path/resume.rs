//! Matches the files that a side has now with those that an earlier run knew.
//!
//! A file is recognised by its [`Fingerprint`], which is of the bytes that have been read. So it may have grown,
//! or been renamed or copied, and none of its records is counted twice.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::PathSource;
use super::candidates::{CandidateFiles, length_of};
use super::listing::is_one_path;
use crate::base::error::Result;
use crate::source::file::{FilePlace, Fingerprint};
use crate::source::follow::{FollowedOrigin, rotation_bases};
use crate::source::input::SideInput;
use crate::source::partition::Partition;
use crate::source::position::{Place, Position};
use crate::source::resume::{EarlierRun, KnownPartition, Resume, ResumedSide, SavedPartition};

pub(crate) struct Matching<'a> {
    pub source: &'a PathSource,
    pub input: &'a Arc<SideInput>,
    pub earlier: &'a EarlierRun<'a>,
}

fn place_of(saved: &SavedPartition) -> &FilePlace {
    FilePlace::of(&saved.position).expect("a source is given only places that it can resume at")
}

impl Matching<'_> {
    pub fn match_files(&self, listed: Vec<Partition>) -> Result<ResumedSide> {
        let all_saved = &self.earlier.partitions;
        let mut candidates = CandidateFiles::new(listed);
        // Names go first, so that no partition takes another's file for a copy of its own. Of several partitions
        // with one name, the latest has the first claim.
        let mut all_same_named: Vec<_> =
            all_saved.iter().rev().map(|saved| self.take_same_named(saved, &mut candidates)).collect();
        all_same_named.reverse();
        candidates.compact();
        let mut known = Vec::new();
        for (saved, same_named) in all_saved.iter().zip(all_same_named) {
            known.push(self.resume(saved, same_named, &mut candidates)?);
        }
        self.drop_copies(&mut candidates);

        let mut new: Vec<Partition> = candidates.into_unmatched();
        // The follower of a path reads the files that it was rotated to, so those are no partitions of their own.
        let followed: HashSet<&PathBuf> = known
            .iter()
            .map(|known| &known.partition)
            .filter(|each| each.is_live())
            .map(|each| &each.path)
            .collect();
        new.retain(|each| !rotation_bases(&each.path).any(|base| followed.contains(&base)));

        for (KnownPartition { partition, .. }, saved) in known.iter().zip(all_saved) {
            if partition.can_preview() && saved.position.has_ended {
                self.earlier.check_takes_more(partition)?;
            }
        }
        for partition in &new {
            self.earlier.check_takes_more(partition)?;
        }
        Ok(ResumedSide { known, new })
    }

    /// The listed file that has a known partition's name, unless it has other content. A followed path is the same
    /// partition whatever file it leads to.
    fn take_same_named(&self, saved: &SavedPartition, candidates: &mut CandidateFiles) -> Option<Partition> {
        let read_so_far = place_of(saved).current_file().filter(|file| file.has_records);
        candidates.take_named(saved, |path| {
            self.earlier.is_following || read_so_far.is_none_or(|file| file.is_start_of(path))
        })
    }

    /// Leaves out the remaining files that begin with what has been read under another name.
    fn drop_copies(&self, candidates: &mut CandidateFiles) {
        for saved in &self.earlier.partitions {
            let place = place_of(saved);
            for file in place.former.iter().chain(place.current_file()) {
                while let Some(copy) = candidates.take_alike(saved, file, 0) {
                    if length_of(&copy.path) <= file.known_length() {
                        self.earlier.note_copy(&copy, saved);
                    } else {
                        self.earlier.note_same_start(&copy, &saved.name);
                    }
                }
            }
        }
    }

    /// A known partition's file: among the inputs, or else beside where it was.
    fn find(
        &self,
        saved: &SavedPartition,
        same_named: Option<Partition>,
        candidates: &mut CandidateFiles,
    ) -> Option<Partition> {
        let Some(file) = place_of(saved).current_file() else { return same_named };
        let mut listed = same_named.or_else(|| candidates.take_alike(saved, file, 0));
        if self.earlier.is_following {
            return listed;
        }
        // An export that has all of the last one's records, and more, goes on from it.
        while let Some(length) = listed.as_ref().map(|listed| length_of(&listed.path))
            && let Some(longer) = candidates.take_alike(saved, file, length + 1)
        {
            listed = Some(longer);
        }
        let may_be_rotated =
            self.earlier.took_new_input && (!saved.position.has_ended || candidates.has_name_of(saved));
        if listed.is_some() || !may_be_rotated {
            return listed;
        }
        let path = candidates.locate(file, Path::new(&saved.name))?;
        self.source.partition_at(self.input, &path, false).ok()
    }

    /// A known partition as it goes on.
    fn resume(
        &self,
        saved: &SavedPartition,
        same_named: Option<Partition>,
        candidates: &mut CandidateFiles,
    ) -> Result<KnownPartition> {
        let is_following = self.earlier.is_following;
        let place = place_of(saved);
        let file = place.current_file();
        let listed = self.find(saved, same_named, candidates);
        let listed_path = listed.as_ref().map(|listed| listed.path.clone());
        // A followed path may lead to a later file by now, so the file that was being read is looked for separately.
        let current_path = if is_following {
            file.and_then(|file| {
                candidates.locate(file, listed_path.as_deref().unwrap_or(Path::new(&saved.name)))
            })
        } else {
            listed_path.clone()
        };
        let has_records = file.is_some_and(|file| file.has_records) || !place.former.is_empty();
        let length = current_path.as_deref().map_or(0, length_of);

        if current_path.is_none() && (has_records || !is_following) {
            let is_name_taken =
                listed_path.as_deref().map_or(candidates.has_name_of(saved), |path| length_of(path) > 0);
            if is_name_taken {
                self.earlier.check_name_may_be_reused(saved)?;
            }
            self.earlier.check_can_do_without(saved)?;
        }
        let has_shrunk = current_path.is_some() && file.is_some_and(|file| length < file.stamp.length);
        if has_shrunk && has_records && !is_following {
            return Err(self.earlier.replaced(saved));
        }

        let is_other_file = |file: &Fingerprint| {
            !has_records && !current_path.as_ref().is_some_and(|path| file.is_start_of(path))
        };
        let has_more = !saved.position.has_ended
            || file.is_none_or(|file| length > file.bytes_read() || is_other_file(file));
        let is_listed = listed.is_some();
        let followed = |partition: Partition| {
            let origin = FollowedOrigin {
                known_files: self.source.known_files.clone(),
                resumed_file: current_path.clone(),
            };
            Partition { origin: Arc::new(origin), ..partition }
        };
        let partition = match listed {
            Some(listed) if is_following => followed(listed),
            Some(listed) if has_more => listed,
            Some(listed) => {
                self.earlier.note_copy(&listed, saved);
                Partition { is_spent: true, ..listed }
            }
            // The file was renamed to what the pattern does not match, and may have more.
            None if is_following && current_path.is_some() && !is_one_path(&self.source.location) => {
                followed(self.source.followed(self.input, Path::new(&saved.name)))
            }
            None => Partition::gone(self.input, saved),
        };
        Ok(KnownPartition { partition: self.with_saved_position(partition, saved, has_records), is_listed })
    }

    fn with_saved_position(
        &self,
        partition: Partition,
        saved: &SavedPartition,
        has_records: bool,
    ) -> Partition {
        let file = place_of(saved).current_file();
        let mut resume = saved.to_resume(self.input);
        // A file that had no records has shown nothing of its format, so it is read from its start.
        let is_blank = resume.format.as_ref().is_some_and(|format| format.layout.syntax.is_blank());
        if !partition.is_spent && (is_blank || !has_records) {
            let unread = file
                .filter(|_| self.earlier.is_following)
                .map(|file| Fingerprint::new(file.identity.clone(), file.stamp));
            let position = Position::at(Place::File(FilePlace { unread, ..FilePlace::default() }));
            resume = Resume { format: None, position };
        }
        let has_grown = partition.can_preview() && saved.position.has_ended;
        // A copy of the file as it was may still be among the inputs, and must not be counted again.
        if has_grown
            && let Some(file) = file.filter(|file| file.has_records)
            && let Place::File(place) = &mut resume.position.place
        {
            place.add_former(file.clone());
        }
        let name = if has_grown { partition.name.clone() } else { saved.name.clone() };
        Partition { name, resume: Some(Arc::new(resume)), ..partition }
    }
}
