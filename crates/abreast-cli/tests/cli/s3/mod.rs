//! Sides in S3, against a server of the tests' own. `interop/test_s3.py` runs against SeaweedFS.

mod errors;
mod following;
mod reading;
mod resuming;
mod server;

use server::{KEY_ID, SECRET, Server};

use crate::running::Running;
use crate::shell::{FLAGS, Finished, Shell};

/// A shell whose commands reach one test server, and nothing else.
struct S3Shell {
    shell: Shell,
    server: Server,
}

impl S3Shell {
    fn with(objects: &[(&str, &str)]) -> S3Shell {
        S3Shell { shell: Shell::with(&[("none.csv", "k,t\n")]), server: Server::with(objects) }
    }

    /// Replaces the caller's own AWS settings, so that no test can reach a real account.
    fn spawn(&self, command: &str) -> Running {
        self.shell.spawn(&format!(
            "unset ${{!AWS_*}}; export HOME=$PWD NO_PROXY=127.0.0.1 AWS_EC2_METADATA_DISABLED=true \
             AWS_ENDPOINT_URL={} AWS_ACCESS_KEY_ID={KEY_ID} AWS_SECRET_ACCESS_KEY={SECRET}; {command}",
            self.server.endpoint()
        ))
    }

    fn run(&self, command: &str) -> Finished {
        self.spawn(command).wait()
    }

    fn start_join(&self, arguments: &str) -> Running {
        self.spawn(&format!("exec abreast join {arguments} {FLAGS}"))
    }

    fn join(&self, arguments: &str) -> Finished {
        self.start_join(arguments).wait()
    }
}

/// CSV with one record for each number, which is both its key and its time.
fn records(numbers: std::ops::Range<u32>) -> String {
    numbers.fold("k,t\n".to_owned(), |text, number| text + &format!("{number},{number}\n"))
}
