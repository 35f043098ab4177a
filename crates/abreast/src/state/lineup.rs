//! Settles a job's partitions: the files that are there now, held against those that its state knows.
//!
//! A known partition keeps its place, even when its file has gone, since open records still name it. A
//! file is recognised by what has been read of it, so it may have grown, or been renamed or copied.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abreast_core::{Side, Sides};

use super::found::{Found, length_of};
use super::manifest::SavedPartition;
use super::{Manifest, Phase, Store, topics};
use crate::error::{Error, Result};
use crate::input::{
    Absence, Mark, Partition, Partitions, Position, Reading, Resume, Source, bases, file_at, is_one_path,
    list,
};
use crate::live::Replay;
use crate::{Live, Progress};

/// How a job's partitions relate to those of its checkpoint.
#[derive(Debug, Default)]
pub(crate) struct Lineup {
    /// For each of the checkpoint's partitions, its number now.
    pub numbers: Vec<usize>,
    /// New partitions, each with the known one that it goes on from.
    pub predecessors: HashMap<usize, usize>,
    /// The known partitions that have no more to read, and still hold the clock.
    pub resting: Vec<usize>,
    /// Whether a side's files are known to run beside each other in time.
    pub is_parallel: Sides<bool>,
}

pub(crate) struct Inputs {
    pub partitions: Partitions,
    pub lineup: Lineup,
    pub replay: Replay,
}

impl Inputs {
    pub fn settle(
        readings: Sides<Reading>,
        live: &Live,
        store: Option<&mut Store>,
        progress: &Progress,
    ) -> Result<Inputs> {
        let flag = [("--follow", live.follow), ("--state", store.is_some())].into_iter().find(|flag| flag.1);
        let table = Side::BOTH.into_iter().find(|&side| readings[side].input.table.is_some());
        if let Some(((flag, _), side)) = flag.zip(table) {
            return Err(Error::settings(format!("{flag} needs files, and the {side} side is in memory")));
        }
        let readings = Sides::from_fn(|side| Arc::new(readings[side].clone()));
        let absence = match (live.follow, store.as_ref().is_some_and(|store| store.earlier.is_some())) {
            (true, true) => Absence::MayReturn,
            (false, false) => Absence::IsTrouble,
            _ => Absence::MayFill,
        };
        let (mut found, mut lineup) = (list(&readings, live.follow, absence)?, Lineup::default());
        let replay = live.replay_clock.as_deref().map(|path| Replay::read(path, &mut found)).transpose()?;
        if let Some(pipe) = found.iter().find(|partition| partition.is_pipe() && store.is_some()) {
            let problem = "a pipe cannot be read again after a crash, so --state needs files; write it to one, and --follow that";
            return Err(Error::settings(format!("{} side, {}: {problem}", pipe.side, pipe.name)));
        }
        if let Some(store) = store
            && let Some(earlier) = &store.earlier
        {
            if live.follow
                && (earlier.phase == Phase::Ended || earlier.is_closed.iter().any(|&is_closed| is_closed))
            {
                return Err(store.refusal("its run has come to an end, so there is nothing to --follow; start anew with another --state"));
            }
            let matching =
                Matching { store, earlier, readings: &readings, is_following: live.follow, progress };
            (found, lineup) = matching.line_up(found)?;
            store
                .note_inputs(live.follow || found.iter().any(|each| !each.is_spent()), lineup.is_parallel)?;
        }
        Ok(Inputs {
            partitions: Partitions::new(readings, found)?,
            lineup,
            replay: replay.unwrap_or_default(),
        })
    }
}

struct Matching<'a> {
    store: &'a Store,
    earlier: &'a Manifest,
    readings: &'a Sides<Arc<Reading>>,
    is_following: bool,
    progress: &'a Progress,
}

impl Matching<'_> {
    fn line_up(&self, found: Vec<Partition>) -> Result<(Vec<Partition>, Lineup)> {
        let (mut of_topics, files): (Vec<_>, _) = found.into_iter().partition(|each| each.topic().is_some());
        let (saved, mut found) = (&self.earlier.partitions, Found::new(files));
        // Names go first, so that no partition takes another's file for a copy of its own.
        let named: Vec<_> = saved.iter().rev().map(|saved| self.by_name(saved, &mut found)).collect();
        found.close_up();
        let known =
            saved.iter().zip(named.into_iter().rev()).map(|(saved, named)| match &saved.position.offsets {
                Some(offsets) => Ok((topics::resume(self.store, saved, offsets, &mut of_topics)?, true)),
                None => self.resume(saved, named, &mut found),
            });
        let known = known.collect::<Result<Vec<_>>>()?;
        for saved in saved {
            for mark in saved.position.former.iter().chain(saved.position.mark()) {
                while let Some(again) = found.take_alike(saved, mark, 0) {
                    self.pass_over(
                        &again,
                        saved,
                        length_of(&again.path) > mark.length.max(mark.stamp.length),
                    );
                }
            }
        }
        let mut new: Vec<Partition> = found.all.into_iter().flatten().collect();
        // What a path was rotated to is for its follower to find, which reads it in its turn.
        let followed: HashSet<&PathBuf> =
            known.iter().filter(|(now, _)| now.is_followed()).map(|(now, _)| &now.path).collect();
        new.retain(|each| !bases(&each.path).any(|base| followed.contains(&base)));
        let with_more =
            known.iter().zip(saved).filter(|((now, _), saved)| now.is_file() && saved.position.has_ended);
        with_more
            .map(|((now, _), _)| now)
            .chain(&new)
            .try_for_each(|partition| self.check_news(partition))?;
        for partition in of_topics {
            new.extend(topics::begin(self.store, partition)?);
        }
        Ok(self.arrange(known, new))
    }

    fn by_name(&self, saved: &SavedPartition, found: &mut Found) -> Option<Partition> {
        let is_it = |path: &Path| {
            saved.position.mark().is_none_or(|mark| !mark.has_records || mark.is_start_of(path))
        };
        found.take_named(saved, |path| self.is_following || is_it(path))
    }

    /// `is_longer` if it has more than was read, and another file has been taken for the one that goes on.
    fn pass_over(&self, again: &Partition, saved: &SavedPartition, is_longer: bool) {
        if again.name != saved.name && (is_longer || !self.is_following) {
            let (Partition { side, name, .. }, known) = (again, &saved.name);
            self.progress.notify(match is_longer {
                true => format!("{side} side, {name}: it begins as {known} does, which is read in its place"),
                false => format!(
                    "{side} side, {name}: it has been read already, as {known}, and is not counted again"
                ),
            });
        }
    }

    /// A known partition's file among the inputs, or else beside where it was.
    fn find(&self, saved: &SavedPartition, named: Option<Partition>, found: &mut Found) -> Option<Partition> {
        let Some(mark) = saved.position.mark() else { return named };
        let mut listed = named.or_else(|| found.take_alike(saved, mark, 0));
        // An export that has all of the last one's records, and more, goes on from it.
        while let Some(length) =
            listed.as_ref().filter(|_| !self.is_following).map(|listed| length_of(&listed.path))
            && let Some(longer) = found.take_alike(saved, mark, length + 1)
        {
            listed = Some(longer);
        }
        listed.or_else(|| {
            let was_rotated =
                self.earlier.takes_new_files && (!saved.position.has_ended || found.has_name_of(saved));
            let path =
                (was_rotated && !self.is_following).then(|| found.locate(mark, Path::new(&saved.name)))??;
            file_at(saved.side, &self.readings[saved.side], path)
        })
    }

    /// A known partition as it goes on, and whether it is among the inputs.
    fn resume(
        &self,
        saved: &SavedPartition,
        named: Option<Partition>,
        found: &mut Found,
    ) -> Result<(Partition, bool)> {
        let (mark, listed) = (saved.position.mark(), self.find(saved, named, found));
        let path = listed.as_ref().map(|listed| listed.path.clone());
        let path = match self.is_following {
            true => {
                mark.and_then(|mark| found.locate(mark, path.as_deref().unwrap_or(Path::new(&saved.name))))
            }
            false => path,
        };
        let has_records = mark.is_some_and(|mark| mark.has_records) || !saved.position.former.is_empty();
        let is_name_taken =
            listed.as_ref().map_or(found.has_name_of(saved), |listed| length_of(&listed.path) > 0);
        if path.is_none() && (has_records || !self.is_following) {
            self.check_absence(saved, is_name_taken)?;
        }
        let (length, is_listed) = (path.as_deref().map_or(0, length_of), listed.is_some());
        let is_other =
            |mark: &Mark| !has_records && !path.as_ref().is_some_and(|path| mark.is_start_of(path));
        let has_more =
            !saved.position.has_ended || mark.is_none_or(|mark| length > mark.length || is_other(mark));
        if !self.is_following
            && has_records
            && path.is_some()
            && mark.is_some_and(|mark| length < mark.stamp.length)
        {
            return Err(self.replaced(saved));
        }
        let reading = &self.readings[saved.side];
        let unlisted = |source| Partition::new(saved.side, reading, PathBuf::from(&saved.name), source);
        let partition = match listed {
            Some(listed) if self.is_following || has_more => listed,
            Some(listed) => {
                self.pass_over(&listed, saved, false);
                Partition { source: Source::Spent, ..listed }
            }
            // It was renamed to what the pattern does not match, and may have more.
            None if self.is_following && path.is_some() && !is_one_path(&reading.input.location) => {
                unlisted(Source::Followed { stays_open: true })
            }
            None => unlisted(Source::Spent),
        };
        let mut resume = Resume { facts: saved.facts_for(reading), position: saved.position.clone(), path };
        // A file without records has shown nothing that is to be gone by.
        let is_blank = resume.facts.as_ref().is_some_and(|facts| facts.layout.syntax.is_blank());
        if !partition.is_spent() && (is_blank || !has_records) {
            let unread =
                mark.filter(|_| self.is_following).map(|mark| Mark::new(mark.identity.clone(), mark.stamp));
            (resume.facts, resume.position) = (None, Position::at_start(unread));
        }
        // The file as it was may still be about, and its lines are this one's too.
        let has_grown = partition.is_file() && saved.position.has_ended;
        resume.position.former.extend(mark.filter(|mark| has_grown && mark.has_records).cloned());
        let name = if has_grown { partition.name.clone() } else { saved.name.clone() };
        Ok((Partition { name, resume: Some(Arc::new(resume)), ..partition }, is_listed))
    }

    /// Fails unless the run can do without a known file.
    fn check_absence(&self, saved: &SavedPartition, is_name_taken: bool) -> Result<()> {
        // A name that an earlier day's file had too is the later one's.
        let is_last_of_name = |later: &&SavedPartition| later.side == saved.side && later.name == saved.name;
        let is_current = || {
            self.earlier
                .partitions
                .iter()
                .rfind(is_last_of_name)
                .is_some_and(|last| std::ptr::eq(last, saved))
        };
        if is_name_taken && !self.store.is_next_run && is_current() {
            return Err(self.replaced(saved));
        }
        if saved.position.is_drained || saved.position.has_ended || self.earlier.phase != Phase::Running {
            return Ok(());
        }
        let SavedPartition { side, name, .. } = saved;
        Err(self.store.refusal(format!(
            "its run has not read all of the {side} side's {name}, which is no longer among the inputs"
        )))
    }

    fn replaced(&self, SavedPartition { side, name, .. }: &SavedPartition) -> Error {
        let remedy = match (self.is_following, self.earlier.phase) {
            (true, _) => {
                "Put the old file in its directory, under any name; or move the new one aside until the run has started."
            }
            (false, Phase::Kept) => "If it is the next run's file, give that run its own --out.",
            (false, _) => "Put the old file back, or start anew with another --state.",
        };
        self.store.refusal(format!(
            "the {side} side's {name} was replaced or has changed since it was read.\n  {remedy}"
        ))
    }

    /// Fails unless the run can take a file that is new or has grown since its end.
    fn check_news(&self, Partition { side, name, .. }: &Partition) -> Result<()> {
        let cause = match self.earlier {
            Manifest { takes_new_files: false, .. } => "its run had neither --at-end keep nor --follow",
            earlier if earlier.is_closed[*side] || earlier.phase == Phase::Ended => "its run has ended",
            _ => return Ok(()),
        };
        Err(self.store.refusal(format!(
            "the {side} side's {name} is new or has changed, and the state takes no more input, since {cause}.\n  \
             Start anew with another --state."
        )))
    }

    /// Numbers the partitions. New ones go last, unless they continue a side's parallel ones, whose order
    /// decides between records of one instant.
    fn arrange(&self, known: Vec<(Partition, bool)>, new: Vec<Partition>) -> (Vec<Partition>, Lineup) {
        let saved = &self.earlier.partitions;
        let mut lineup = Lineup { is_parallel: self.earlier.is_parallel, ..Lineup::default() };
        let mut resting: Vec<usize> =
            (0..saved.len()).filter(|&old| saved[old].is_resting && known[old].0.is_spent()).collect();
        let mut successors = HashMap::new();
        for side in Side::BOTH.into_iter().filter(|&side| self.readings[side].input.topic.is_none()) {
            let olds: Vec<usize> = resting.iter().copied().filter(|&old| saved[old].side == side).collect();
            let mut news: Vec<usize> = (0..new.len()).filter(|&each| new[each].side == side).collect();
            if news.is_empty() {
                continue;
            }
            // A file that is no longer listed is not waited for; the one that continues it is.
            resting.retain(|&old| saved[old].side != side || known[old].1);
            let (are_as_many, mut unnamed) = (olds.len() == news.len(), Vec::new());
            for old in olds {
                let is_namesake =
                    |&each: &usize| new[each].path.file_name() == Path::new(&saved[old].name).file_name();
                match news.iter().position(is_namesake) {
                    Some(place) => drop(successors.insert(old, news.remove(place))),
                    None => unnamed.push(old),
                }
            }
            let were_several = saved.iter().filter(|each| each.side == side && each.is_resting).count() > 1;
            lineup.is_parallel[side] = were_several && (are_as_many || news.is_empty());
            successors.extend(unnamed.into_iter().zip(news).filter(|_| are_as_many));
        }
        let (mut new, mut all) = (Vec::from_iter(new.into_iter().map(Some)), Vec::new());
        let is_join = self.earlier.command == "join";
        let mut places = HashMap::new();
        for (old, (partition, _)) in known.into_iter().enumerate() {
            lineup.numbers.push(all.len());
            let beside = successors.get(&old).filter(|_| is_join && lineup.is_parallel[partition.side]);
            all.push(partition);
            places.extend(beside.map(|&each| (each, all.len())));
            all.extend(beside.and_then(|&each| new[each].take()));
        }
        for (each, partition) in
            new.into_iter().enumerate().filter_map(|(each, partition)| Some((each, partition?)))
        {
            places.insert(each, all.len());
            all.push(partition);
        }
        lineup.resting = resting
            .into_iter()
            .filter(|old| !successors.contains_key(old))
            .map(|old| lineup.numbers[old])
            .collect();
        lineup.predecessors =
            successors.into_iter().map(|(old, each)| (places[&each], lineup.numbers[old])).collect();
        (all, lineup)
    }
}
