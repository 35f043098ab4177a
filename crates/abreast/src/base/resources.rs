//! What a job may use, and how that is shared out. None of it changes a job's results.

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

/// What suits one kind of job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobNeeds {
    /// How many partitions are read at once.
    pub partitions: usize,
    pub least_shards: usize,
    /// The size at which a block, and what is parsed from it, stay in a core's own cache.
    pub block_bytes: usize,
}

/// What a job may use.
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
    /// Its share for one of so many jobs that run at once.
    pub fn of_task(&self, task: u32, tasks: usize) -> Resources {
        let (threads, memory) = ((self.threads() / tasks).max(self.threads().min(1)), self.memory_limit());
        let memory = ByteSize(memory.0 / tasks as u64).max(MIN_MEMORY.min(memory));
        Resources {
            threads: Some(threads),
            memory: Some(memory),
            progress: self.progress.of_task(task),
            ..self.clone()
        }
    }

    /// The same resources for another job, which is watched and stopped apart from this one.
    pub(crate) fn with_new_progress(&self) -> Resources {
        Resources { progress: Progress::default(), ..self.clone() }
    }

    pub(crate) fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.unwrap_or_else(cores).min(MAX_THREADS)
    }

    /// The memory that applies, by default too.
    pub fn memory_limit(&self) -> ByteSize {
        self.memory.unwrap_or_else(|| ByteSize(available_memory() / 2))
    }

    /// The directory for temporary files that applies, by default too.
    pub fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}

/// The sizes that follow from the resources.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub threads: usize,
    pub shards: usize,
    pub memory: usize,
    pub block_bytes: usize,
    /// How many blocks, or their like, a stage may have in hand.
    pub depth: usize,
    pub temp_dir: PathBuf,
    pub progress: Progress,
}

impl Budget {
    pub fn new(resources: &Resources, needs: JobNeeds) -> Result<Self, InvalidValue> {
        let (threads, memory) = (resources.threads(), resources.memory_limit());
        if threads == 0 {
            return Err(InvalidValue::new("--threads must be at least 1"));
        }
        if memory < MIN_MEMORY {
            return Err(InvalidValue::new(format!("--memory must be at least {MIN_MEMORY}")));
        }
        let memory = memory.as_usize();
        // Every partition may have a block in memory at once. The thread count has no say here,
        // since rejected rows are placed by block and the output must not depend on it.
        let share = (memory / 256).min((memory / 8).min(16 << 20) / needs.partitions.max(1));
        let block_bytes =
            resources.block_size.map_or(share.clamp(4 << 10, needs.block_bytes), ByteSize::as_usize).max(1);
        Ok(Budget {
            threads,
            // Matching is about half of the work.
            shards: (threads / 2).max(needs.least_shards).min(threads).min(MAX_SHARDS),
            memory,
            block_bytes,
            depth: (2 * threads).min(memory / 64 / block_bytes).max(2),
            temp_dir: resources.temp_dir(),
            progress: resources.progress.clone(),
        })
    }

    /// The memory for what is open. The rest is for the blocks and rows on their way through.
    pub fn for_open(&self) -> usize {
        self.memory / 4 * 3
    }

    /// The shard of a key. Tables use a hash's low bits, so this takes the high ones.
    #[inline]
    pub fn shard_of(&self, key_hash: u32) -> usize {
        ((u64::from(key_hash) * self.shards as u64) >> 32) as usize
    }
}

/// The least of the machine's memory and the limits on this process, or 8 GiB if none can be read.
fn available_memory() -> u64 {
    let number_after = |file: &str, label: &str| {
        let text = read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let machine = number_after("/proc/meminfo", "MemTotal:").map(|kib| kib * 1024);
    let process =
        ["Max address space", "Max data size"].map(|label| number_after("/proc/self/limits", label));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group_limits = cgroup_limits(&groups, Path::new("/sys/fs/cgroup"));
    machine.into_iter().chain(process.into_iter().flatten()).chain(group_limits).min().unwrap_or(8 << 30)
}

/// The memory limits of the groups listed, and of the groups above them.
fn cgroup_limits(groups: &str, root: &Path) -> Vec<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        let limit =
            |group: &Path| read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        limits.extend(Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit));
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
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) =
            lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len()));
        let size = match unit.trim().as_bytes() {
            [] | [b'b'] => Some(1.0),
            [prefix, rest @ ..] => {
                b"kmgt".iter().position(|known| known == prefix).and_then(|power| match rest {
                    b"" | b"i" | b"ib" => Some(1024_f64.powi(power as i32 + 1)),
                    b"b" => Some(1000_f64.powi(power as i32 + 1)),
                    _ => None,
                })
            }
        };
        let bytes =
            size.zip(number.parse::<f64>().ok()).map(|(size, number)| ByteSize((size * number) as u64));
        bytes.ok_or_else(|| {
            InvalidValue::new(format!("'{text}' is not a size: give one such as 256MiB or 2GB"))
        })
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let number = format!("{:.1}", self.0 as f64 / f64::from(1 << 10).powi(power as i32));
        write!(
            f,
            "{} {}",
            number.trim_end_matches(".0"),
            ["bytes", "KiB", "MiB", "GiB", "TiB"][power as usize]
        )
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
    fn a_cgroup_is_limited_by_those_above_it() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("pod/job")).unwrap();
        std::fs::write(root.path().join("pod/memory.max"), "4096\n").unwrap();
        std::fs::write(root.path().join("pod/job/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limits("0::/pod/job\n", root.path()), [4096]);
    }
}
