//! Runs shell commands in a folder of their own.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::running::Running;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const FLAGS: &str = "--key k --time t --within 10s --cardinality one-to-one";

/// The mock cluster's connections are inherited, and would stay open when its broker goes down.
const CLOSE_INHERITED: &str = r#"for fd in /dev/fd/*; do fd=${fd##*/}; ((fd < 3)) || exec {fd}>&-; done"#;

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Shell {
    pub fn with(files: &[(&str, &str)]) -> Shell {
        let shell = Shell(tempfile::tempdir().unwrap());
        fs::create_dir(shell.path("")).unwrap();
        files.iter().for_each(|(name, text)| shell.write(name, text));
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        File::options()
            .append(true)
            .create(true)
            .open(self.path(name))
            .unwrap()
            .write_all(text.as_ref())
            .unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Whatever the command leaves running is ended with it.
    pub fn run(&self, command: &str) -> Ran {
        self.spawn(command).wait()
    }

    /// Starts `abreast` with these arguments, and leaves it running.
    pub fn start(&self, arguments: &str) -> Running {
        self.spawn(&format!("exec abreast {arguments}"))
    }

    pub fn spawn(&self, command: &str) -> Running {
        let binaries = Path::new(env!("CARGO_BIN_EXE_abreast")).parent().unwrap();
        let outputs = [(); 2].map(|()| NamedTempFile::new_in(self.0.path()).unwrap());
        let child = Command::new("bash")
            .args(["-o", "pipefail", "-c", &format!("{CLOSE_INHERITED}\n{command}")])
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .stdout(outputs[0].reopen().unwrap())
            .stderr(outputs[1].reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        Running { command: command.to_owned(), child, outputs }
    }

    /// Joins on `k` and `t`, one to one within ten seconds.
    pub fn join(&self, arguments: &str) -> Ran {
        self.run(&format!("abreast join {arguments} {FLAGS}"))
    }

    pub fn diff(&self, arguments: &str) -> Ran {
        self.run(&format!("abreast diff {arguments}"))
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    /// Standard output or standard error has each part.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Ran {
        for part in parts {
            assert!(self.stdout.contains(part) || self.stderr.contains(part), "no {part:?} in {self:#?}");
        }
        self
    }

    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Ran {
        self.exits(2).says(parts)
    }

    pub fn rows(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{}: {line}", self.command)))
            .collect()
    }

    /// The kinds of the rows, with spaces between.
    #[track_caller]
    pub fn kinds(self) -> String {
        self.exits(0).rows().iter().map(|row| row["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}
