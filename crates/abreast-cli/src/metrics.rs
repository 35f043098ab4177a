//! Serves a job's metrics and its health over HTTP.
//!
//! Each client is served on its own thread, from a copy of what the job last published, so no client can slow
//! the job down. No client can lock others out either: at [`MAX_CLIENTS`], the oldest connection is closed.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use abreast::Progress;

use crate::{Failure, terminal};

const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

/// Starts the server in the background. `address` is `HOST:PORT`, or a bare port on the loopback interface.
pub fn serve(address: &str, progress: &Progress) -> Result<(), Failure> {
    let port = address.strip_prefix(':').unwrap_or(address);
    let full_address = if port.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("127.0.0.1:{port}")
    } else {
        address.to_owned()
    };
    let cannot_listen =
        |cause: io::Error| Failure::new(format!("--metrics cannot listen on {full_address}: {cause}"));
    let listener = TcpListener::bind(&full_address).map_err(cannot_listen)?;
    terminal::print_to_stderr(&format!(
        "metrics: http://{}/metrics\n",
        listener.local_addr().map_err(cannot_listen)?
    ));
    // The job collects metrics only after they are first asked for, so ask before any client does.
    progress.metrics();
    let progress = progress.clone();
    thread::Builder::new()
        .spawn(move || accept_clients(&listener, &progress))
        .map(drop)
        .map_err(cannot_listen)
}

fn accept_clients(listener: &TcpListener, progress: &Progress) {
    let mut clients: VecDeque<Weak<TcpStream>> = VecDeque::new();
    for client in listener.incoming() {
        let Ok(client) = client.map(Arc::new) else {
            // The process may be out of file descriptors for a moment, so wait and try again.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        // A client's thread holds the only strong reference, which it drops when it has responded.
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() == MAX_CLIENTS
            && let Some(oldest) = clients.pop_front().and_then(|oldest| oldest.upgrade())
        {
            drop(oldest.shutdown(Shutdown::Both));
        }
        clients.push_back(Arc::downgrade(&client));
        let progress = progress.clone();
        drop(thread::Builder::new().spawn(move || respond(&client, &progress)));
    }
}

fn respond(mut client: &TcpStream, progress: &Progress) -> io::Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut lines = BufReader::new(client.take(MAX_REQUEST_BYTES)).split(b'\n');
    let request_line = String::from_utf8_lossy(&lines.next().transpose()?.unwrap_or_default()).into_owned();
    // The headers are read and ignored. Closing the socket with unread data would reset the connection, and
    // the client could lose the response.
    while lines.next().transpose()?.is_some_and(|header| !header.trim_ascii().is_empty()) {}
    let mut parts = request_line.split_whitespace();
    let method = parts.next().unwrap_or("");
    let path = parts.next().and_then(|target| target.split('?').next());
    let (status, body) = match (method, path) {
        ("GET" | "HEAD", Some("/metrics")) => ("200 OK", progress.metrics()),
        ("GET" | "HEAD", Some("/health" | "/healthz")) if progress.is_healthy() => {
            ("200 OK", "ok\n".to_owned())
        }
        ("GET" | "HEAD", Some("/health" | "/healthz")) => ("503 Service Unavailable", "stalled\n".to_owned()),
        ("GET" | "HEAD", _) => ("404 Not Found", "There are /metrics and /health.\n".to_owned()),
        _ => ("400 Bad Request", "Only GET and HEAD are served.\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
         X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let response = if method == "HEAD" { head } else { head + &body };
    client.write_all(response.as_bytes())
}
