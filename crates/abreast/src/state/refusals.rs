//! Whether a job and its outputs go with a state.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::manifest::Spelled;
use super::{Manifest, Outputs, Phase, Store};
use crate::error::Result;
use crate::flags::Flags;

/// Flags that a next run may change, since they only say how its own files are written.
const OF_FILES: [&str; 4] = ["input-format", "encoding", "sheet", "delimiter"];

/// Flags that any run may change. The state has the offsets that `--from` and `--until` led to.
const OF_RUN: [&str; 4] = ["max-record-size", "-from", "-until", "schema-registry"];

pub(crate) fn bears_on_rows(flag: &str) -> bool {
    !OF_RUN.iter().any(|ending| flag.ends_with(ending))
}

impl Manifest {
    /// Its settings, but for those that any run may change.
    pub(super) fn bearing_on_rows(&self) -> impl Iterator<Item = &(String, Option<String>)> {
        self.settings.iter().filter(|(name, _)| bears_on_rows(name))
    }
}

impl Store {
    pub(super) fn check_settings(&self, earlier: &Manifest) -> Result<()> {
        if earlier.command != self.own.command {
            return Err(self.refusal(format!(
                "it is the state of a {}, and this is a {}",
                earlier.command, self.own.command
            )));
        }
        let may_change = |name: &str| self.is_next_run && OF_FILES.iter().any(|flag| name.ends_with(flag));
        let only_in = |this: &Manifest, other: &Manifest| {
            let flags =
                this.bearing_on_rows().filter(|flag| !may_change(&flag.0) && !other.settings.contains(flag));
            Flags { flags: flags.cloned().collect(), ..Flags::default() }.words().join(" ")
        };
        let change = match (only_in(earlier, &self.own), only_in(&self.own, earlier)) {
            (was, now) if was.is_empty() && now.is_empty() => return Ok(()),
            (was, now) if now.is_empty() => format!("it was made with {was}, which this run lacks"),
            (was, now) if was.is_empty() => format!("it was made without {now}"),
            (was, now) => format!("it was made with {was}, and this run has {now}"),
        };
        Err(self.refusal(format!(
            "the settings have changed: {change}.\n  Run it as before, or start anew with another --state."
        )))
    }

    pub(super) fn check_outputs(
        &self,
        earlier: &Manifest,
        out: Option<&Path>,
        clock_log: Option<&Path>,
    ) -> Result<()> {
        if self.is_next_run {
            return Ok(());
        }
        for (flag, was, now) in
            [("--out", &earlier.out, &self.own.out), ("--clock-log", &earlier.clock_log, &self.own.clock_log)]
        {
            if !Spelled::are_same(was.as_ref(), now.as_ref()) {
                let how = was
                    .as_ref()
                    .map_or(format!("without {flag}"), |path| format!("with {flag} {}", path.given));
                return Err(self.refusal(match earlier.phase {
                    Phase::Ended => format!("its run has finished, {how}; start anew with another --state"),
                    _ => format!("its run goes on only as it began, {how}"),
                }));
            }
        }
        let Outputs { files, staged, clock_log: log_length, endings } = &earlier.outputs;
        let files =
            out.into_iter().flat_map(|out| files.iter().map(|(name, length)| (out.join(name), length)));
        let staged = staged.iter().map(|(name, length)| (self.staging().join(name), length));
        for (path, &length) in files.chain(staged).chain(clock_log.map(|path| (path.to_owned(), log_length)))
        {
            let problem = match path.metadata() {
                Ok(file) if file.len() >= length => {
                    let known = path.file_name().and_then(|name| endings.get(name.to_str()?));
                    if known.is_none_or(|&known| ending(&path, length) == Some(known)) {
                        continue;
                    }
                    "has been changed".to_owned()
                }
                Ok(file) => format!("has {} bytes, and the checkpoint counts on {length}", file.len()),
                Err(cause) => format!("cannot be found ({cause})"),
            };
            return Err(self.refusal(format!(
                "{} {problem}. Put it back, or remove the state to start again from nothing",
                path.display()
            )));
        }
        Ok(())
    }
}

/// The checksum of a regular file's last bytes before `length`.
pub(super) fn ending(path: &Path, length: u64) -> Option<u32> {
    let mut bytes = vec![0; length.min(1 << 10) as usize];
    let mut file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    file.seek(SeekFrom::Start(length - bytes.len() as u64)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
    Some(crc32fast::hash(&bytes))
}
