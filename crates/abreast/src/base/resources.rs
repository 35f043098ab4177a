//! The threads and the memory that a job may use, and how they are shared out. None of this changes a job's results.

use std::fmt;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use abreast_core::InvalidValue;

use super::error::Result;
use super::progress::Progress;

const MAX_THREADS: usize = 256;
const MAX_SHARDS: usize = 16;
const MIN_MEMORY: ByteSize = ByteSize(1 << 20);
const MIN_BLOCK_BYTES: usize = 4 << 10;
/// This is about what a usual row group of Parquet takes once it is decoded.
const READ_AHEAD_BYTES_PER_THREAD: usize = 32 << 20;

/// What a job tells its [`Budget`] about the way it works.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobNeeds {
    /// How many partitions are read at once.
    pub partitions: usize,
    /// How many shards the job should have at least, provided that it has a thread for each.
    pub min_shards: usize,
    /// The largest size at which a block, and what is parsed from it, stay in a core's own cache.
    pub block_bytes: usize,
}

/// The threads, memory and temporary space that a job may use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resources {
    /// How many threads work at once, up to 256. Default: one for each core.
    pub threads: Option<usize>,
    /// How much memory to use. Records ahead of the clock are spilled to disk to stay within it; if
    /// the open records or a diff's lag outgrow it, the job fails. Default: half of what the machine
    /// or the cgroup allows.
    pub memory: Option<ByteSize>,
    /// Where to spill. Default: the system's directory for temporary files.
    pub temp_dir: Option<PathBuf>,
    /// How much of an input to read and parse at a time. Default: up to 256 KiB.
    pub block_size: Option<ByteSize>,
    /// Keep a clone of this to watch or stop the job from another thread.
    pub progress: Progress,
}

impl Resources {
    /// Returns an equal share of these resources for the task with the number `task`, when `tasks` of them run at once.
    pub fn of_task(&self, task: u32, tasks: usize) -> Resources {
        let total_threads = self.threads();
        let total_memory = self.memory_limit();
        // A share is raised to the minimum, but never above the total, so that too small a total is still refused.
        let threads = (total_threads / tasks).max(1).min(total_threads);
        let memory = ByteSize(total_memory.0 / tasks as u64).max(MIN_MEMORY).min(total_memory);
        Resources {
            threads: Some(threads),
            memory: Some(memory),
            progress: self.progress.of_task(task),
            ..self.clone()
        }
    }

    /// Returns the same resources for another job, which is watched and stopped separately from this one.
    pub(crate) fn with_new_progress(&self) -> Resources {
        Resources { progress: Progress::default(), ..self.clone() }
    }

    pub(crate) fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.unwrap_or_else(cores).min(MAX_THREADS)
    }

    /// Returns how much memory the job may use: the value that was set, or else the default.
    pub fn memory_limit(&self) -> ByteSize {
        self.memory.unwrap_or_else(|| ByteSize(available_memory() / 2))
    }

    /// Returns the directory for temporary files: the one that was set, or else the default.
    pub fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}

/// A job's validated resources, and the sizes that are derived from them.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub threads: usize,
    pub shards: usize,
    pub memory: usize,
    pub block_bytes: usize,
    /// How many blocks, or similar units of work, a stage may have queued or in progress.
    pub queue_depth: usize,
    pub temp_dir: PathBuf,
    pub progress: Progress,
}

impl Budget {
    pub fn new(resources: &Resources, needs: JobNeeds) -> Result<Self, InvalidValue> {
        let threads = resources.threads();
        let memory = resources.memory_limit();
        if threads == 0 {
            return Err(InvalidValue::new("--threads must be at least 1"));
        }
        if memory < MIN_MEMORY {
            return Err(InvalidValue::new(format!("--memory must be at least {MIN_MEMORY}")));
        }
        let memory = memory.as_usize();
        let block_bytes = match resources.block_size {
            Some(size) => size.as_usize().max(1),
            None => default_block_bytes(memory, needs),
        };
        Ok(Budget {
            threads,
            // Matching is about half of the work, so half of the threads get a shard.
            shards: (threads / 2).max(needs.min_shards).min(threads).min(MAX_SHARDS),
            memory,
            block_bytes,
            queue_depth: (2 * threads).min(memory / 64 / block_bytes).max(2),
            temp_dir: resources.temp_dir(),
            progress: resources.progress.clone(),
        })
    }

    /// The memory for the open records and the remembered ids. The rest is for the blocks and rows in the pipeline.
    pub fn memory_for_open_records(&self) -> usize {
        self.memory / 4 * 3
    }

    /// The memory for blocks that spare threads prepare long before their turn. Of two threads neither is spare, since
    /// each side has a reader.
    pub fn memory_for_reading_ahead(&self) -> usize {
        (self.threads.saturating_sub(2) * READ_AHEAD_BYTES_PER_THREAD).min(self.memory / 16)
    }

    /// Returns the shard of a key. Hash tables use the low bits of the hash, so the shard is chosen by the high ones.
    #[inline]
    pub fn shard_of(&self, key_hash: u32) -> usize {
        ((u64::from(key_hash) * self.shards as u64) >> 32) as usize
    }
}

/// Chooses a block size at which every partition can have a block in memory at once.
///
/// The number of threads must have no effect on it. Rejected rows are placed by block, and the output must not depend
/// on the threads.
fn default_block_bytes(memory: usize, needs: JobNeeds) -> usize {
    let for_all_partitions = (memory / 8).min(16 << 20);
    let for_one_partition = for_all_partitions / needs.partitions.max(1);
    for_one_partition.min(memory / 256).clamp(MIN_BLOCK_BYTES, needs.block_bytes)
}

/// Returns the smallest of the machine's memory and the limits on this process, or 8 GiB if none can be read.
fn available_memory() -> u64 {
    let mut limits = Vec::new();
    limits.extend(read_number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes * 1024));
    limits.extend(read_number_after("/proc/self/limits", "Max address space"));
    limits.extend(read_number_after("/proc/self/limits", "Max data size"));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    limits.extend(cgroup_limits(&groups, Path::new("/sys/fs/cgroup")));
    limits.into_iter().min().unwrap_or(8 << 30)
}

/// Reads the number that follows `label` on the first line of a file that starts with it.
fn read_number_after(path: &str, label: &str) -> Option<u64> {
    let text = read_to_string(path).ok()?;
    let rest_of_line = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest_of_line.split_whitespace().next()?.parse().ok()
}

/// Returns the memory limits of the cgroups that `groups` lists, as `/proc/self/cgroup` does, and of their ancestors.
fn cgroup_limits(groups: &str, root: &Path) -> Vec<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        // A line is `ID:CONTROLLERS:PATH`. In version 2 of cgroups, it names no controller.
        let parts: Vec<&str> = line.splitn(3, ':').collect();
        let (mount, limit_file, group) = match parts[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            if let Ok(text) = read_to_string(mount.join(ancestor).join(limit_file))
                && let Ok(limit) = text.trim().parse()
            {
                limits.push(limit);
            }
        }
    }
    limits
}

/// A number of bytes. It parses from `512KiB`, `256MiB`, `2GB` or a bare number; `K`, `M` and `G`
/// alone are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl ByteSize {
    pub(crate) fn of(bytes: usize) -> Self {
        ByteSize(bytes as u64)
    }

    pub(crate) fn as_usize(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl FromStr for ByteSize {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let lowercase = text.trim().to_ascii_lowercase();
        let is_in_unit = |character: char| !character.is_ascii_digit() && character != '.';
        let (number, unit) = lowercase.split_at(lowercase.find(is_in_unit).unwrap_or(lowercase.len()));
        match (number.parse::<f64>(), bytes_per_unit(unit.trim())) {
            (Ok(number), Some(unit_bytes)) => Ok(ByteSize((unit_bytes * number) as u64)),
            _ => Err(InvalidValue::new(format!("'{text}' is not a size: give one such as 256MiB or 2GB"))),
        }
    }
}

/// Returns the size of a unit that is written in lower case, such as `mib` or `gb`.
fn bytes_per_unit(unit: &str) -> Option<f64> {
    if unit.is_empty() || unit == "b" {
        return Some(1.0);
    }
    let (prefix, suffix) = unit.split_at_checked(1)?;
    let power = match prefix {
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    match suffix {
        "" | "i" | "ib" => Some(1024_f64.powi(power)),
        "b" => Some(1000_f64.powi(power)),
        _ => None,
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let unit = ["bytes", "KiB", "MiB", "GiB", "TiB"][power as usize];
        let number = format!("{:.1}", self.0 as f64 / 1024_f64.powi(power as i32));
        write!(f, "{} {unit}", number.trim_end_matches(".0"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_and_print() {
        for (text, bytes, printed) in [
            ("256MiB", 256 << 20, "256 MiB"),
            ("1.5g", 3 << 29, "1.5 GiB"),
            ("2 KB", 2_000, "2 KiB"),
            ("7", 7, "7 bytes"),
        ] {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)));
            assert_eq!(ByteSize(bytes).to_string(), printed);
        }
        assert!(["", "MiB", "1X", "-1", "1MiBs"].iter().all(|text| text.parse::<ByteSize>().is_err()));
    }

    #[test]
    fn a_cgroup_is_limited_by_its_ancestors() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("pod/job")).unwrap();
        std::fs::write(root.path().join("pod/memory.max"), "4096\n").unwrap();
        std::fs::write(root.path().join("pod/job/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limits("0::/pod/job\n", root.path()), [4096]);
    }
}
