//! Numbers a run's partitions, and says how they relate to those of its checkpoint.
//!
//! A partition is *resting* if a run with `--at-end keep` has read it to its end, and it still holds the clock back. A
//! new partition of the next run, such as the next day's file, can be its *successor* and take over its watermark.

use std::collections::HashMap;
use std::path::Path;

use abreast_core::{Side, Sides};

use super::manifest::Manifest;
use crate::source::{KnownPartition, Partition};

/// How a run's partitions relate to those of its checkpoint. All numbers in it are those of this run.
#[derive(Debug, Default)]
pub(crate) struct PartitionMapping {
    /// For each of the checkpoint's partitions, its number now.
    pub numbers: Vec<usize>,
    /// For a new partition, the known one whose watermark it goes on from.
    pub predecessors: HashMap<usize, usize>,
    /// The known partitions that have no more to read, and still hold the clock back.
    pub resting: Vec<usize>,
    /// Whether a side's files are known to cover the same stretch of time, rather than follow each other.
    pub is_parallel: Sides<bool>,
}

/// A run's partitions, as the sources have sorted them into those that the checkpoint knows and those that are new.
pub(super) struct MatchedPartitions<'a> {
    pub earlier: &'a Manifest,
    /// One for each partition of the checkpoint, in the same order.
    pub known: Vec<KnownPartition>,
    pub new: Vec<Partition>,
}

/// Maps an index in `known` to the index in `new` of that partition's successor.
type Successors = HashMap<usize, usize>;

impl MatchedPartitions<'_> {
    /// Puts the partitions in order. New ones go last, except that on a side with parallel files, a successor comes
    /// right after its predecessor, because the order of partitions decides between records of one instant.
    pub fn arrange(self) -> (Vec<Partition>, PartitionMapping) {
        let saved = &self.earlier.partitions;
        let mut is_parallel = self.earlier.is_parallel;
        let mut resting: Vec<usize> = (0..saved.len())
            .filter(|&known| saved[known].is_resting && self.known[known].partition.is_spent)
            .collect();
        let mut successors = Successors::new();
        for side in Side::BOTH {
            let candidates = self.possible_successors(side);
            if !candidates.is_empty() {
                is_parallel[side] = self.find_successors(side, &resting, candidates, &mut successors);
                // The clock no longer waits for a file that is not listed any more, but for its successor.
                resting.retain(|&known| saved[known].side != side || self.known[known].is_listed);
            }
        }
        resting.retain(|known| !successors.contains_key(known));

        let Numbering { partitions, numbers_of_known, numbers_of_new } =
            self.number(&successors, is_parallel);
        let mapping = PartitionMapping {
            resting: resting.into_iter().map(|known| numbers_of_known[known]).collect(),
            predecessors: successors
                .into_iter()
                .map(|(known, new)| (numbers_of_new[new], numbers_of_known[known]))
                .collect(),
            numbers: numbers_of_known,
            is_parallel,
        };
        (partitions, mapping)
    }

    /// Returns the indexes of a side's new partitions that may continue a known one. Where the partitions always run in
    /// parallel, as a topic's do, a new one continues none.
    fn possible_successors(&self, side: Side) -> Vec<usize> {
        let may_continue =
            |new: &Partition| new.side == side && !new.input.abilities().has_parallel_partitions;
        (0..self.new.len()).filter(|&index| may_continue(&self.new[index])).collect()
    }

    /// Pairs a side's resting partitions with new ones: by file name, and then in order if they were equally many.
    /// Returns whether that shows the side's files to run in parallel.
    fn find_successors(
        &self,
        side: Side,
        resting: &[usize],
        mut candidates: Vec<usize>,
        successors: &mut Successors,
    ) -> bool {
        let saved = &self.earlier.partitions;
        let resting: Vec<usize> =
            resting.iter().copied().filter(|&known| saved[known].side == side).collect();
        let are_equally_many = resting.len() == candidates.len();
        let mut unpaired = Vec::new();
        for known in resting {
            let file_name = Path::new(&saved[known].name).file_name();
            let has_same_name = |&new: &usize| Path::new(&self.new[new].name).file_name() == file_name;
            match candidates.iter().position(has_same_name) {
                Some(index) => {
                    successors.insert(known, candidates.remove(index));
                }
                None => unpaired.push(known),
            }
        }
        let had_several_files = saved.iter().filter(|each| each.side == side && each.is_resting).count() > 1;
        let is_parallel = had_several_files && (are_equally_many || candidates.is_empty());
        if are_equally_many {
            successors.extend(unpaired.into_iter().zip(candidates));
        }
        is_parallel
    }

    fn number(self, successors: &Successors, is_parallel: Sides<bool>) -> Numbering {
        let mut partitions = Vec::new();
        let mut numbers_of_known = Vec::new();
        let mut numbers_of_new = vec![0; self.new.len()];
        let mut unplaced: Vec<Option<Partition>> = self.new.into_iter().map(Some).collect();
        for (known, KnownPartition { partition, .. }) in self.known.into_iter().enumerate() {
            let side = partition.side;
            numbers_of_known.push(partitions.len());
            partitions.push(partition);
            if is_parallel[side]
                && let Some(&successor) = successors.get(&known)
            {
                numbers_of_new[successor] = partitions.len();
                partitions.extend(unplaced[successor].take());
            }
        }
        for (new, partition) in unplaced.into_iter().enumerate() {
            if let Some(partition) = partition {
                numbers_of_new[new] = partitions.len();
                partitions.push(partition);
            }
        }
        Numbering { partitions, numbers_of_known, numbers_of_new }
    }
}

/// All partitions in their final order, with the number that each known and each new one has been given.
struct Numbering {
    partitions: Vec<Partition>,
    numbers_of_known: Vec<usize>,
    numbers_of_new: Vec<usize>,
}
