//! The decisions that a live run took by the wall clock, as JSON Lines, and their replay.
//!
//! A decision is placed by counts of records, so it does not matter how the input was cut into blocks.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use abreast_core::{Side, Sides, Timestamp};
use abreast_format::time::display_time;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::storage::{Appender, Storage, Unsynced, naming_path, parent};
use crate::source::Partition;

/// Names a partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LoggedPartition {
    pub side: Side,
    pub source: String,
}

impl LoggedPartition {
    pub fn of(partition: &Partition) -> Self {
        LoggedPartition { side: partition.side, source: partition.name.clone() }
    }
}

/// How many of a join's partition's records have been taken. One may be both timed and one of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TakenCounts {
    pub timed: u64,
    pub rejected: u64,
    pub filtered: u64,
}

/// How far a diff's feeds have been taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FeedProgress {
    pub read: Sides<u64>,
    pub ended: Sides<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "kebab-case")]
pub(crate) enum Decision {
    /// A partition is among the inputs. Their order is that in which they were found.
    Found(LoggedPartition),
    /// It stopped holding the clock. That changes no row by itself.
    Idle(LoggedPartition),
    /// After so many timed records, its watermark was raised to the clock.
    Raise {
        #[serde(flatten)]
        partition: LoggedPartition,
        timed: u64,
        clock: Timestamp,
    },
    /// A side's records before a position had waited too long.
    Overdue {
        side: Side,
        before: u64,
        #[serde(flatten)]
        reached: FeedProgress,
    },
    StopJoin {
        clock: Timestamp,
        taken: Vec<(LoggedPartition, TakenCounts)>,
    },
    StopDiff(FeedProgress),
}

#[derive(Serialize)]
struct Line<'a> {
    at: String,
    #[serde(flatten)]
    decision: &'a Decision,
}

/// Where decisions go, if anywhere.
#[derive(Default)]
pub(crate) struct ClockLog(Option<Appender>);

impl ClockLog {
    /// `kept_length` is `None` in a run without checkpoints. Otherwise it says how much of the file is to stay.
    pub(super) fn open(storage: &Arc<dyn Storage>, path: &Path, kept_length: Option<u64>) -> Result<Self> {
        naming_path(path, storage.create_directory(parent(path)))?;
        let file = Appender::open(storage, path, kept_length.unwrap_or(0), kept_length.is_some())?;
        Ok(ClockLog(Some(file)))
    }

    /// Hands a checkpoint all that has been written, and returns its length.
    pub(super) fn secure(&mut self, unsynced: &mut Unsynced) -> u64 {
        self.0.as_mut().map_or(0, |file| unsynced.add(file))
    }

    /// Call it before the decision has any effect on a row.
    pub fn write(&mut self, decision: impl FnOnce() -> Decision) -> Result<()> {
        let Some(file) = &mut self.0 else { return Ok(()) };
        let line = Line { at: display_time(SystemTime::now().into()), decision: &decision() };
        file.append((serde_json::to_string(&line).expect("it has only names and numbers") + "\n").as_bytes())
    }
}

/// A log, with the partitions that stand for those in it.
#[derive(Default)]
pub(crate) struct Replay {
    /// Those that bear on rows.
    pub decisions: Vec<Decision>,
    pub numbers: HashMap<LoggedPartition, usize>,
}

impl Replay {
    /// Reads a log, and puts the partitions in the order of the live run.
    pub fn read(path: &Path, partitions: &mut Vec<Partition>) -> Result<Replay> {
        let trouble = |problem: String| {
            Error::new(ErrorKind::Input, format!("--replay-clock {}: {problem}", path.display()))
        };
        let mut lines =
            BufReader::new(std::fs::File::open(path).map_err(|cause| trouble(cause.to_string()))?);
        let (mut replay, mut sources, mut line) = (Replay::default(), Vec::new(), String::new());
        for number in 1.. {
            line.clear();
            lines.read_line(&mut line).map_err(|cause| trouble(cause.to_string()))?;
            match serde_json::from_str(&line) {
                // A run that was killed while it wrote a decision never acted on it.
                Err(_) if !line.ends_with('\n') && number > 1 => break,
                Err(cause) => {
                    return Err(trouble(format!("line {number} is no decision of a --clock-log: {cause}")));
                }
                Ok(Decision::Found(source)) if !replay.numbers.contains_key(&source) => {
                    replay.numbers.insert(source.clone(), sources.len());
                    sources.push(source);
                }
                Ok(Decision::Found(_) | Decision::Idle(_)) => {}
                Ok(Decision::Raise { partition, .. }) if !replay.numbers.contains_key(&partition) => {
                    return Err(trouble(format!(
                        "line {number} is about a partition that no earlier line has found"
                    )));
                }
                Ok(decision) => replay.decisions.push(decision),
            }
        }
        let stand_ins = stand_ins(&sources, partitions).map_err(|LoggedPartition { side, source }| {
            trouble(format!(
                "the live run's {side} side had {source}, and no input of that side has its name"
            ))
        })?;
        let mut rest: Vec<_> = partitions.drain(..).map(Some).collect();
        partitions.extend(stand_ins.into_iter().filter_map(|number| rest[number].take()));
        partitions.extend(rest.into_iter().flatten());
        Ok(replay)
    }

    /// The trouble with a log that the other command wrote.
    pub fn of_other_command() -> Error {
        Error::settings("--replay-clock: a join cannot replay the log of a diff, nor a diff that of a join")
    }
}

/// For each source a partition: by its path, else by its file's name, else in order if as many are left.
fn stand_ins<'a>(
    sources: &'a [LoggedPartition],
    partitions: &[Partition],
) -> Result<Vec<usize>, &'a LoggedPartition> {
    let mut chosen = vec![None; sources.len()];
    let mut is_taken = vec![false; partitions.len()];
    let forms: [fn(&str) -> &str; 3] = [|name| name, |name| name.rsplit('/').next().unwrap_or(name), |_| ""];
    for form in forms {
        let mut groups: HashMap<(Side, &str), [Vec<usize>; 2]> = HashMap::new();
        for (number, each) in sources.iter().enumerate().filter(|&(number, _)| chosen[number].is_none()) {
            groups.entry((each.side, form(&each.source))).or_default()[0].push(number);
        }
        for (number, each) in partitions.iter().enumerate().filter(|&(number, _)| !is_taken[number]) {
            groups.entry((each.side, form(&each.name))).or_default()[1].push(number);
        }
        for [logged, found] in groups.into_values().filter(|[logged, found]| logged.len() == found.len()) {
            for (source, partition) in logged.into_iter().zip(found) {
                (chosen[source], is_taken[partition]) = (Some(partition), true);
            }
        }
    }
    chosen.into_iter().zip(sources).map(|(partition, source)| partition.ok_or(source)).collect()
}
