//! A command that has been started. Tests wait for what it does, and never for a time.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::shell::{PATIENCE, Ran};

pub struct Running {
    pub command: String,
    pub child: Child,
    /// Standard output and standard error.
    pub outputs: [NamedTempFile; 2],
}

pub fn pause(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

/// Returns whether it came true.
fn waited_for(mut is_true: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_true() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        pause(2);
    }
    true
}

impl Running {
    pub fn printed(&self) -> [String; 2] {
        self.outputs.each_ref().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
    }

    #[track_caller]
    pub fn until(&self, is_true: impl FnMut() -> bool) {
        assert!(waited_for(is_true), "{} only got to {:#?}", self.command, self.printed());
    }

    #[track_caller]
    pub fn until_it_says(&self, part: &str) {
        self.until(|| self.printed().iter().any(|text| text.contains(part)));
    }

    /// Waits until its metrics show that it has read so many records of each side.
    #[track_caller]
    pub fn until_it_has_read(&self, counts: [u64; 2]) {
        let lines = [("left", counts[0]), ("right", counts[1])]
            .map(|(side, count)| format!("records_read_total{{side=\"{side}\"}} {count}\n"));
        self.until(|| {
            let metrics = self.get("/metrics");
            lines.iter().all(|line| metrics.contains(line))
        });
    }

    /// Where `--metrics 0` is listening.
    pub fn address(&self) -> String {
        self.until_it_says("/metrics\n");
        self.printed()[1].split_once("http://").unwrap().1.split_once('/').unwrap().0.to_owned()
    }

    pub fn get(&self, path: &str) -> String {
        let mut server =
            std::net::TcpStream::connect(self.address()).unwrap_or_else(|_| panic!("{:#?}", self.printed()));
        std::io::Write::write_all(
            &mut server,
            format!("GET {path} HTTP/1.1\r\nHost: here\r\n\r\n").as_bytes(),
        )
        .unwrap();
        std::io::read_to_string(server).unwrap()
    }

    pub fn signal(&self, name: &str) {
        Command::new("bash").args(["-c", &format!("kill -{name} -- -{}", self.child.id())]).output().unwrap();
    }

    pub fn stop(self) -> Ran {
        self.signal("TERM");
        self.wait()
    }

    /// Returns whether it was still running.
    pub fn kill(mut self) -> bool {
        self.child.kill().unwrap();
        self.child.wait().unwrap().code().is_none()
    }

    /// Whatever the command leaves running is ended with it.
    pub fn wait(mut self) -> Ran {
        waited_for(|| self.child.try_wait().unwrap().is_some());
        self.signal("KILL");
        let ([stdout, stderr], command) = (self.printed(), self.command.clone());
        let status =
            self.child.wait().unwrap().code().unwrap_or_else(|| panic!("it hung: {command}\n{stderr}"));
        assert!(!stderr.contains("panicked"), "{command}\n{stderr}");
        Ran { command, status, stdout, stderr }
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

/// Each of a join's rows as its kind and its key `k`.
pub fn told(rows: &[Value]) -> String {
    let key = |row: &Value| {
        [&row["left"]["k"], &row["right"]["k"]].iter().find_map(|key| key.as_str()).unwrap_or("").to_owned()
    };
    Vec::from_iter(rows.iter().map(|row| format!("{} {}", row["kind"].as_str().unwrap(), key(row))))
        .join(", ")
}
