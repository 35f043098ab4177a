//! Runs shell commands in a temporary directory, with the built `abreast` on the path.
//!
//! The Kafka tests include this file too.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::RwLock;
use std::time::Duration;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::running::Running;

/// How long a test waits for anything. Only a hang takes this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The flags that most joins in the tests use.
pub const FLAGS: &str = "--key k --time t --within 10s --cardinality one-to-one";

/// Closes every inherited file descriptor above 2. A child would otherwise inherit the connections of the
/// mock Kafka cluster, and keep them open when a test takes a broker down.
const CLOSE_INHERITED: &str = r#"for fd in /dev/fd/*; do fd=${fd##*/}; ((fd < 3)) || exec {fd}>&-; done"#;

/// Held for reading while a child may still have the descriptors that it inherited. Taking a mock broker down binds
/// its port anew, which aborts the tests if a child has the old socket, so that holds the lock for writing.
pub static INHERITING_CHILDREN: RwLock<()> = RwLock::new(());

/// Commands run in the subdirectory `work`. Their captured output is kept beside that, out of their sight.
pub struct Shell(TempDir);

/// A command that has exited.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Shell {
    /// A new directory with these files, each given by its path and its content.
    pub fn with(files: &[(&str, &str)]) -> Shell {
        let shell = Shell(tempfile::tempdir().unwrap());
        fs::create_dir(shell.path("")).unwrap();
        for (name, text) in files {
            shell.write(name, text);
        }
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

    /// Runs a bash command to its end, and then kills any process that it has left behind.
    pub fn run(&self, command: &str) -> Finished {
        self.spawn(command).wait()
    }

    /// Starts `abreast` with these arguments, and leaves it running.
    pub fn start(&self, arguments: &str) -> Running {
        self.spawn(&format!("exec abreast {arguments}"))
    }

    /// Starts a bash command in a process group of its own, and leaves it running.
    pub fn spawn(&self, command: &str) -> Running {
        let binaries = Path::new(env!("CARGO_BIN_EXE_abreast")).parent().unwrap();
        let outputs = [(); 2].map(|()| NamedTempFile::new_in(self.0.path()).unwrap());
        // The child's standard input is this pipe at first, so its end shows that the descriptors have been closed.
        let (started, still_starting) = io::pipe().unwrap();
        let _inheriting = INHERITING_CHILDREN.read().unwrap();
        let child = Command::new("bash")
            .args(["-o", "pipefail", "-c", &format!("{CLOSE_INHERITED}; exec </dev/null\n{command}")])
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .current_dir(self.path(""))
            .stdin(still_starting)
            .stdout(outputs[0].reopen().unwrap())
            .stderr(outputs[1].reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        io::read_to_string(started).unwrap();
        Running { command: command.to_owned(), child, outputs }
    }

    /// Runs `abreast join` with these arguments and [`FLAGS`].
    pub fn join(&self, arguments: &str) -> Finished {
        self.run(&format!("abreast join {arguments} {FLAGS}"))
    }

    pub fn diff(&self, arguments: &str) -> Finished {
        self.run(&format!("abreast diff {arguments}"))
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Finished {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    /// Asserts that each of these texts is in standard output or in standard error.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Finished {
        for part in parts {
            assert!(self.stdout.contains(part) || self.stderr.contains(part), "no {part:?} in {self:#?}");
        }
        self
    }

    /// Asserts that the command failed with status 2, and printed each of these texts.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Finished {
        self.exits(2).says(parts)
    }

    /// Standard output, parsed as JSON Lines.
    pub fn rows(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{}: {line}", self.command)))
            .collect()
    }

    /// Asserts that the command succeeded, and lists the kinds of its rows, as in `matched pending`.
    #[track_caller]
    pub fn kinds(self) -> String {
        self.exits(0).rows().iter().map(|row| row["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}
