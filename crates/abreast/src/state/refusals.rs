//! Reads the facts that recovery is decided from, and puts its refusals into words.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::manifest::{Manifest, Phase, StoredPath};
use super::recovery::{CheckpointFacts, Refusal};
use super::settings::SettingsDifference;
use crate::base::settings::MayChange;

/// How much of the end of an output file a checkpoint has a checksum of.
const ENDING_BYTES: u64 = 1 << 10;

/// The manifest of a checkpoint, beside that of the run which has found it.
pub(crate) struct Comparison<'a> {
    pub earlier: &'a Manifest,
    pub own: &'a Manifest,
    /// Where this run writes its clock log. Its manifest lacks that if the log moves along with the state.
    pub clock_log: Option<&'a Path>,
    pub staging_directory: PathBuf,
}

impl Comparison<'_> {
    pub fn facts(&self) -> CheckpointFacts {
        let Comparison { earlier, own, .. } = self;
        let levels = [MayChange::Never, MayChange::BetweenRuns, MayChange::Always];
        let names = || earlier.outputs.files.keys();
        CheckpointFacts {
            phase: earlier.phase,
            is_blank: earlier.is_blank(),
            has_closed_side: earlier.is_closed.iter().any(|&is_closed| is_closed),
            is_same_command: earlier.command == own.command,
            changed_setting: levels
                .into_iter()
                .find(|&level| earlier.settings.difference(&own.settings, level).is_some()),
            is_same_out: StoredPath::are_same(earlier.out.as_ref(), own.out.as_ref()),
            is_same_clock_log: StoredPath::are_same(earlier.clock_log.as_ref(), own.clock_log.as_ref()),
            out_has_its_files: own
                .out_directory()
                .is_some_and(|out| names().any(|name| out.join(name).exists())),
            are_outputs_intact: self.damaged_output().is_none(),
            has_closed_files: names().any(|name| name.ends_with(".parquet")),
        }
    }

    /// The first output that is not as the checkpoint left it, and what is wrong with it.
    fn damaged_output(&self) -> Option<String> {
        let outputs = &self.earlier.outputs;
        let mut expected: Vec<(PathBuf, u64)> = Vec::new();
        if let Some(out) = self.own.out_directory() {
            expected.extend(outputs.files.iter().map(|(name, &length)| (out.join(name), length)));
        }
        expected
            .extend(outputs.staged.iter().map(|(name, &length)| (self.staging_directory.join(name), length)));
        expected.extend(self.clock_log.map(|path| (path.to_owned(), outputs.clock_log)));
        expected.into_iter().find_map(|(path, length)| {
            let known_ending = path.file_name().and_then(|name| outputs.endings.get(name.to_str()?));
            let problem = match path.metadata() {
                Err(cause) => format!("cannot be found ({cause})"),
                Ok(file) if file.len() < length => {
                    format!("has {} bytes, and the checkpoint counts on {length}", file.len())
                }
                Ok(_) if known_ending.is_some_and(|&known| ending_checksum(&path, length) != Some(known)) => {
                    "has been changed".to_owned()
                }
                Ok(_) => return None,
            };
            Some(format!("{} {problem}", path.display()))
        })
    }

    pub fn explain(&self, refusal: Refusal) -> String {
        let Comparison { earlier, own, .. } = self;
        match refusal {
            Refusal::OtherCommand => {
                format!("it is the state of a {}, and this is a {}", earlier.command, own.command)
            }
            Refusal::OtherSettings(limit) => {
                let difference = earlier.settings.difference(&own.settings, limit);
                explain_settings(&difference.expect("settings are refused only if they differ"))
            }
            Refusal::OtherOut => self.explain_other_path("--out", earlier.out.as_ref()),
            Refusal::OtherClockLog => self.explain_other_path("--clock-log", earlier.clock_log.as_ref()),
            Refusal::DamagedOutput => format!(
                "{}. Put it back, or remove the state to start again from nothing",
                self.damaged_output().unwrap_or_else(|| "an output has been changed".to_owned())
            ),
            Refusal::NothingToFollow => {
                "its run has come to an end, so there is nothing to --follow; start anew with another --state"
                    .to_owned()
            }
            Refusal::OutIsTaken => format!(
                "{} has the rows of a run that has finished, so give this one its own --out",
                own.out.as_ref().map_or("--out", |out| &out.given)
            ),
        }
    }

    fn explain_other_path(&self, flag: &str, stored: Option<&StoredPath>) -> String {
        let how = stored.map_or(format!("without {flag}"), |path| format!("with {flag} {}", path.given));
        match self.earlier.phase {
            Phase::Ended => format!("its run has finished, {how}; start anew with another --state"),
            _ => format!("it belongs to an unfinished run {how}; to resume that, run it {how} again"),
        }
    }
}

fn explain_settings(difference: &SettingsDifference) -> String {
    let change = match (difference.only_own.as_str(), difference.only_other.as_str()) {
        (was, "") => format!("it was made with {was}, which this run lacks"),
        ("", now) => format!("it was made without {now}"),
        (was, now) => format!("it was made with {was}, and this run has {now}"),
    };
    format!("the settings have changed: {change}.\n  Run it as before, or start anew with another --state.")
}

/// The checksum of a regular file's last bytes before `length`.
pub(crate) fn ending_checksum(path: &Path, length: u64) -> Option<u32> {
    if !path.is_file() {
        return None;
    }
    let mut bytes = vec![0; length.min(ENDING_BYTES) as usize];
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(length - bytes.len() as u64)).ok()?;
    file.read_exact(&mut bytes).ok()?;
    Some(crc32fast::hash(&bytes))
}
