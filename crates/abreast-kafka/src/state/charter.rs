//! What the first worker of a group writes down for the others, so that all run one job.

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Location, SharedState};
use crate::Result;

pub(super) const CHARTER: &str = "group.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    format: u32,
    pub group: String,
    /// By this, workers find out that they have different states.
    pub id: String,
    /// How many there were at first.
    pub tasks: u32,
    /// The command, the topics and the flags.
    job: Vec<String>,
}

impl Charter {
    pub(super) fn read(location: &Location) -> Result<Option<Charter>> {
        if !location.at("list it", location.vault.list(""))?.iter().any(|name| name == CHARTER) {
            return Ok(None);
        }
        let read = NamedTempFile::new().and_then(|file| {
            location.vault.get(CHARTER, file.path()).and_then(|()| std::fs::read(file.path()))
        });
        match serde_json::from_slice::<Charter>(&location.at(&format!("read its {CHARTER}"), read)?) {
            Ok(charter) if charter.format > FORMAT => {
                Err(location.refusal("a later release has written it; use that one"))
            }
            charter => charter
                .map(Some)
                .map_err(|cause| location.refusal(format!("its {CHARTER} is damaged: {cause}"))),
        }
    }

    /// That of the state, which is made if need be. Fails if the state is another group's or another job's.
    pub fn settle(location: &Location, group: &str, tasks: u32, job: Vec<String>) -> Result<Charter> {
        let names = location.at("list it", location.vault.list(""))?;
        if names.iter().any(|name| matches!(name.as_str(), "checkpoint" | "snapshots")) {
            return Err(location.refusal("it is the state of a single process, so a group needs another"));
        }
        let new = Charter {
            format: FORMAT,
            group: group.to_owned(),
            id: format!("{:016x}", fastrand::u64(..)),
            tasks,
            job,
        };
        let writing = format!("write its {CHARTER}");
        location.at(&writing, location.vault.put_new(CHARTER, &new.to_json()))?;
        let known = Charter::read(location)?.unwrap_or_else(|| new.clone());
        if known.group != group {
            return Err(location.refusal(format!("it is the state of --group {}", known.group)));
        } else if known.job == new.job {
            return Ok(known);
        }
        // A job that was given a wrong field has read nothing, and may be put right.
        let (state, new) =
            (SharedState::read(location, &std::env::temp_dir(), 0)?, Charter { id: known.id.clone(), ..new });
        if state.checkpoints().all(|checkpoint| checkpoint.is_ok_and(|checkpoint| checkpoint.is_blank())) {
            let write = |file: NamedTempFile| {
                std::fs::write(&file, new.to_json()).and_then(|()| location.vault.put(CHARTER, file.path()))
            };
            location.at(&writing, NamedTempFile::new().and_then(write))?;
        }
        new.check(location).map(|()| new)
    }

    fn to_json(&self) -> Vec<u8> {
        (serde_json::to_string(self).expect("it has only names and numbers") + "\n").into_bytes()
    }

    /// Fails if the state has another job.
    pub fn check(&self, location: &Location) -> Result<()> {
        let Some(known) = Charter::read(location)?.filter(|known| known.job != self.job) else {
            return Ok(());
        };
        let [its, own] = [[&known, self], [self, &known]].map(|[this, other]| {
            let words =
                Vec::from_iter(this.job.iter().filter(|word| !other.job.contains(word)).map(String::as_str));
            if words.is_empty() { "nothing".to_owned() } else { words.join(" ") }
        });
        Err(location.refusal(format!(
            "the settings have changed: its group has {its} where this worker has {own}.\n  Run it as before, or start \
             anew with another --state and --group."
        )))
    }

    /// How many tasks there were at first, or have begun since.
    pub fn known_tasks(&self, location: &Location) -> Result<u32> {
        let names = location.at("list it", location.vault.list(""))?;
        let begun =
            names.iter().filter_map(|name| name.strip_prefix("task-")?.parse::<u32>().ok()?.checked_add(1));
        Ok(begun.fold(self.tasks, u32::max))
    }

    /// Fails if the state is a group's.
    pub fn refuse(location: &Location) -> Result<()> {
        let refusal = |charter: Charter| {
            location.refusal(format!("it is the state of --group {}, which this run lacks", charter.group))
        };
        Charter::read(location)?.map(refusal).map_or(Ok(()), Err)
    }
}
