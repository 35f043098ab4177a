//! Serves a job's metrics and its health over HTTP.
//!
//! A client gets a copy of what the job last published, on a thread of its own, so none can hold the job up.
//! Nor can it shut others out: when there are too many, the oldest is cut off.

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

pub fn serve(address: &str, progress: &Progress) -> Result<(), Failure> {
    let port = address.strip_prefix(':').unwrap_or(address);
    let whole = if port.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("127.0.0.1:{port}")
    } else {
        address.to_owned()
    };
    let trouble = |cause: io::Error| Failure::new(format!("--metrics cannot listen on {whole}: {cause}"));
    let listener = TcpListener::bind(&whole).map_err(trouble)?;
    terminal::tell(&format!("metrics: http://{}/metrics\n", listener.local_addr().map_err(trouble)?));
    // The job gathers them from the first time that they are asked for.
    progress.metrics();
    let progress = progress.clone();
    thread::Builder::new().spawn(move || accept(&listener, &progress)).map(drop).map_err(trouble)
}

fn accept(listener: &TcpListener, progress: &Progress) {
    let mut clients: VecDeque<Weak<TcpStream>> = VecDeque::new();
    for client in listener.incoming() {
        let Ok(client) = client.map(Arc::new) else {
            // The process may be out of descriptors for now.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() == MAX_CLIENTS {
            clients
                .pop_front()
                .and_then(|oldest| oldest.upgrade())
                .inspect(|oldest| drop(oldest.shutdown(Shutdown::Both)));
        }
        clients.push_back(Arc::downgrade(&client));
        let progress = progress.clone();
        drop(thread::Builder::new().spawn(move || answer(&client, &progress)));
    }
}

fn answer(mut client: &TcpStream, progress: &Progress) -> io::Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut lines = BufReader::new(client.take(MAX_REQUEST_BYTES)).split(b'\n');
    let first = String::from_utf8_lossy(&lines.next().transpose()?.unwrap_or_default()).into_owned();
    // Closing with some of the request unread would reset the connection, and could lose the answer.
    while lines.next().transpose()?.is_some_and(|header| !header.trim_ascii().is_empty()) {}
    let mut words = first.split_whitespace();
    let (method, path) =
        (words.next().unwrap_or(""), words.next().and_then(|target| target.split('?').next()));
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
    client.write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes())
}
