//! A command that is still running. Tests wait until it has done something, rather than for a fixed time.
//!
//! The Kafka tests include this file too.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::shell::{Finished, INHERITING_CHILDREN, TIMEOUT};

pub struct Running {
    pub command: String,
    pub child: Child,
    /// Standard output and standard error.
    pub outputs: [NamedTempFile; 2],
}

pub fn pause(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

/// Polls a condition, and returns whether it became true before the timeout.
fn poll_until(mut is_true: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_true() {
        if started.elapsed() > TIMEOUT {
            return false;
        }
        pause(2);
    }
    true
}

impl Running {
    /// What the command has written so far to standard output and to standard error.
    pub fn printed(&self) -> [String; 2] {
        self.outputs.each_ref().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
    }

    /// Waits until a condition is true, and panics if that takes too long.
    #[track_caller]
    pub fn until(&self, is_true: impl FnMut() -> bool) {
        assert!(poll_until(is_true), "{} only got to {:#?}", self.command, self.printed());
    }

    /// Waits until standard output or standard error contains this text.
    #[track_caller]
    pub fn until_it_says(&self, part: &str) {
        self.until(|| self.printed().iter().any(|text| text.contains(part)));
    }

    /// Waits until the command's metrics show exactly these counts of records read, left and right.
    #[track_caller]
    pub fn until_it_has_read(&self, counts: [u64; 2]) {
        let lines = [("left", counts[0]), ("right", counts[1])]
            .map(|(side, count)| format!("records_read_total{{side=\"{side}\"}} {count}\n"));
        self.until(|| {
            let metrics = self.get("/metrics");
            lines.iter().all(|line| metrics.contains(line))
        });
    }

    /// Waits for a command with `--metrics 0` to print its address, and returns that as `HOST:PORT`.
    pub fn address(&self) -> String {
        self.until_it_says("/metrics\n");
        let [_, stderr] = self.printed();
        let (_, url) = stderr.split_once("http://").unwrap();
        let (address, _) = url.split_once('/').unwrap();
        address.to_owned()
    }

    /// The metrics server's whole response to a GET request, headers included.
    pub fn get(&self, path: &str) -> String {
        let mut server =
            TcpStream::connect(self.address()).unwrap_or_else(|_| panic!("{:#?}", self.printed()));
        server.write_all(format!("GET {path} HTTP/1.1\r\nHost: here\r\n\r\n").as_bytes()).unwrap();
        io::read_to_string(server).unwrap()
    }

    /// Sends a signal, such as `TERM`, to the command's process group.
    pub fn signal(&self, name: &str) {
        let _inheriting = INHERITING_CHILDREN.read().unwrap();
        Command::new("bash").args(["-c", &format!("kill -{name} -- -{}", self.child.id())]).output().unwrap();
    }

    pub fn stop(self) -> Finished {
        self.signal("TERM");
        self.wait()
    }

    /// Sends SIGKILL, and returns whether the command was still running.
    pub fn kill(mut self) -> bool {
        self.child.kill().unwrap();
        self.child.wait().unwrap().code().is_none()
    }

    /// Waits for the command to exit, and then kills any process that it has left behind.
    pub fn wait(mut self) -> Finished {
        poll_until(|| self.child.try_wait().unwrap().is_some());
        self.signal("KILL");
        let [stdout, stderr] = self.printed();
        let command = self.command.clone();
        let status =
            self.child.wait().unwrap().code().unwrap_or_else(|| panic!("it hung: {command}\n{stderr}"));
        assert!(!stderr.contains("panicked"), "{command}\n{stderr}");
        Finished { command, status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal("KILL");
            drop(self.child.wait());
        }
    }
}

/// Summarises a join's rows by their kinds and their keys `k`, as in `matched A, pending B`.
pub fn kinds_and_keys(rows: &[Value]) -> String {
    let key = |row: &Value| {
        [&row["left"]["k"], &row["right"]["k"]].iter().find_map(|key| key.as_str()).unwrap_or("").to_owned()
    };
    Vec::from_iter(rows.iter().map(|row| format!("{} {}", row["kind"].as_str().unwrap(), key(row))))
        .join(", ")
}
