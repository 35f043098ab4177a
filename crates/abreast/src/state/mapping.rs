//! Numbers a run's partitions, and says how they relate to those of its checkpoint.

use std::collections::HashMap;
use std::path::Path;

use abreast_core::{Side, Sides};

use super::manifest::Manifest;
use crate::source::{KnownPartition, Partition};

/// How a run's partitions relate to those of its checkpoint.
#[derive(Debug, Default)]
pub(crate) struct PartitionMapping {
    /// For each of the checkpoint's partitions, its number now.
    pub numbers: Vec<usize>,
    /// For a new partition, the known one whose watermark it goes on from.
    pub predecessors: HashMap<usize, usize>,
    /// The known partitions that have no more to read, and still hold the clock.
    pub resting: Vec<usize>,
    /// Whether a side's files are known to run beside each other in time.
    pub is_parallel: Sides<bool>,
}

/// What the sources have made of a checkpoint's partitions.
pub(crate) struct Matched<'a> {
    pub earlier: &'a Manifest,
    /// One for each partition of the checkpoint.
    pub known: Vec<KnownPartition>,
    pub new: Vec<Partition>,
}

impl Matched<'_> {
    /// Puts the partitions in order. New ones go last, except that each goes beside the parallel partition that it
    /// continues, since the order of partitions decides between records of one instant.
    pub fn arrange(self) -> (Vec<Partition>, PartitionMapping) {
        let saved = &self.earlier.partitions;
        let mut mapping =
            PartitionMapping { is_parallel: self.earlier.is_parallel, ..PartitionMapping::default() };
        let mut resting: Vec<usize> = (0..saved.len())
            .filter(|&old| saved[old].is_resting && self.known[old].partition.is_spent)
            .collect();
        // For a partition of the checkpoint, the place among the new ones of the partition that continues it.
        let mut successors = HashMap::new();
        for side in Side::BOTH {
            let may_continue =
                |new: &Partition| new.side == side && !new.input.abilities().has_parallel_partitions;
            let candidates: Vec<usize> =
                (0..self.new.len()).filter(|&each| may_continue(&self.new[each])).collect();
            if !candidates.is_empty() {
                mapping.is_parallel[side] = self.find_successors(side, &resting, candidates, &mut successors);
                // A file that is no longer listed is not waited for; the one that continues it is.
                resting.retain(|&old| saved[old].side != side || self.known[old].is_listed);
            }
        }

        let mut new: Vec<Option<Partition>> = self.new.into_iter().map(Some).collect();
        let mut numbers_of_new = vec![0; new.len()];
        let mut all = Vec::new();
        for (old, KnownPartition { partition, .. }) in self.known.into_iter().enumerate() {
            let goes_beside = successors.get(&old).filter(|_| mapping.is_parallel[partition.side]);
            mapping.numbers.push(all.len());
            all.push(partition);
            if let Some(&successor) = goes_beside {
                numbers_of_new[successor] = all.len();
                all.extend(new[successor].take());
            }
        }
        for (number, partition) in numbers_of_new.iter_mut().zip(new) {
            if let Some(partition) = partition {
                *number = all.len();
                all.push(partition);
            }
        }
        resting.retain(|old| !successors.contains_key(old));
        mapping.resting = resting.into_iter().map(|old| mapping.numbers[old]).collect();
        mapping.predecessors = successors
            .into_iter()
            .map(|(old, successor)| (numbers_of_new[successor], mapping.numbers[old]))
            .collect();
        (all, mapping)
    }

    /// Pairs a side's resting partitions with new ones: by file name, and then in order if they were equally many.
    /// Returns whether that shows the side's files to run in parallel.
    fn find_successors(
        &self,
        side: Side,
        resting: &[usize],
        mut candidates: Vec<usize>,
        successors: &mut HashMap<usize, usize>,
    ) -> bool {
        let saved = &self.earlier.partitions;
        let resting: Vec<usize> = resting.iter().copied().filter(|&old| saved[old].side == side).collect();
        let are_equally_many = resting.len() == candidates.len();
        let mut without_namesake = Vec::new();
        for old in resting {
            let file_name = Path::new(&saved[old].name).file_name();
            match candidates.iter().position(|&each| Path::new(&self.new[each].name).file_name() == file_name)
            {
                Some(place) => {
                    successors.insert(old, candidates.remove(place));
                }
                None => without_namesake.push(old),
            }
        }
        let were_several = saved.iter().filter(|each| each.side == side && each.is_resting).count() > 1;
        let is_parallel = were_several && (are_equally_many || candidates.is_empty());
        if are_equally_many {
            successors.extend(without_namesake.into_iter().zip(candidates));
        }
        is_parallel
    }
}
