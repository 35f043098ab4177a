//! A small S3 server on loopback, with one bucket and the faults that a real server cannot be asked for.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use percent_encoding::percent_decode_str;

pub const BUCKET: &str = "data";
pub const KEY_ID: &str = "test-key-id";
pub const SECRET: &str = "test-secret";

/// It is small, so that nearly every listing has several pages.
const PAGE_SIZE: usize = 2;

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The key and the range of each download so far.
    pub downloads: Vec<(String, Range<usize>)>,
    pub listings: usize,
    /// Changing it changes every ETag, as uploading the same bytes in other parts would.
    pub etag_seed: u64,
    /// The connection is closed after this many bytes of each download.
    pub drops_after: Option<usize>,
    /// This many more requests get status 503.
    pub unavailable_for: usize,
    /// Every request for this object gets status 503.
    pub unavailable_key: Option<&'static str>,
    /// The next object that is downloaded is then replaced by these bytes, or deleted if they are `None`.
    pub after_next_download: Option<Option<Vec<u8>>>,
    pub ignores_if_match: bool,
    pub refuses_listing: bool,
}

pub struct Server {
    address: SocketAddr,
    contents: Arc<Mutex<Contents>>,
}

impl Server {
    /// It serves until the test process ends.
    pub fn with(objects: &[(&str, &str)]) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server { address: listener.local_addr().unwrap(), contents: Arc::default() };
        for (key, text) in objects {
            server.put(key, text);
        }
        let contents = Arc::clone(&server.contents);
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let contents = Arc::clone(&contents);
                thread::spawn(move || serve(connection, &contents));
            }
        });
        server
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        self.contents().objects.insert(key.to_owned(), bytes.as_ref().to_vec());
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }
}

struct Request {
    is_head: bool,
    path: String,
    query: HashMap<String, String>,
    /// By their names in lower case.
    headers: HashMap<String, String>,
}

struct Response {
    status: u16,
    headers: String,
    body: Vec<u8>,
    drops_after: Option<usize>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

fn read_request(connection: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = connection.lines().map_while(Result::ok);
    let first_line = lines.next()?;
    let (method, rest) = first_line.split_once(' ')?;
    let (target, _) = rest.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query = query.split('&').filter_map(|pair| pair.split_once('='));
    let query = query.map(|(name, value)| (name.to_owned(), decoded(&value.replace('+', " ")))).collect();
    let mut headers = HashMap::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(": ")?;
        headers.insert(name.to_ascii_lowercase(), value.to_owned());
    }
    Some(Request { is_head: method == "HEAD", path: decoded(path), query, headers })
}

fn serve(connection: TcpStream, contents: &Mutex<Contents>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut connection = BufReader::new(connection);
    while let Some(request) = read_request(&mut connection) {
        let Response { status, headers, body, drops_after } = contents.lock().unwrap().answer(&request);
        let length = body.len();
        let head = format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: {length}\r\n\r\n");
        connection.get_mut().write_all(head.as_bytes())?;
        if !request.is_head {
            let sent = drops_after.map_or(length, |limit| limit.min(length));
            connection.get_mut().write_all(&body[..sent])?;
            if sent < length {
                break;
            }
        }
    }
    Ok(())
}

fn xml(status: u16, body: String) -> Response {
    Response { status, headers: String::new(), body: body.into_bytes(), drops_after: None }
}

fn error(status: u16, code: &str, message: &str) -> Response {
    xml(status, format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>"))
}

impl Contents {
    fn answer(&mut self, request: &Request) -> Response {
        if self.unavailable_for > 0 {
            self.unavailable_for -= 1;
            return error(503, "SlowDown", "Please wait.");
        }
        let authorization = request.headers.get("authorization").map_or("", String::as_str);
        if !authorization.contains(&format!("Credential={KEY_ID}/")) {
            // Real servers quote the key too.
            return error(403, "InvalidAccessKeyId", authorization);
        }
        let (bucket, key) = request.path[1..].split_once('/').unwrap_or((&request.path[1..], ""));
        match key {
            _ if bucket != BUCKET => error(404, "NoSuchBucket", "No such bucket."),
            "" if self.refuses_listing => error(403, "AccessDenied", "Access denied."),
            "" => self.list(request),
            key if self.unavailable_key == Some(key) => error(503, "SlowDown", "Please wait."),
            key => self.get(key, request),
        }
    }

    fn etag(&self, bytes: &[u8]) -> String {
        let mut hasher = DefaultHasher::new();
        (self.etag_seed, bytes).hash(&mut hasher);
        format!("\"{:x}\"", hasher.finish())
    }

    fn list(&mut self, request: &Request) -> Response {
        let parameter = |name: &str| request.query.get(name).map_or("", String::as_str);
        let (prefix, after) = (parameter("prefix"), parameter("continuation-token"));
        self.listings += usize::from(after.is_empty());
        let remaining: Vec<_> =
            self.objects.iter().filter(|(key, _)| key.starts_with(prefix) && key.as_str() > after).collect();
        let mut body = String::new();
        for (key, bytes) in remaining.iter().take(PAGE_SIZE) {
            body += &format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{}</ETag>\
                 <LastModified>2026-03-01T00:00:00Z</LastModified></Contents>",
                bytes.len(),
                self.etag(bytes)
            );
        }
        if remaining.len() > PAGE_SIZE {
            body += &format!("<NextContinuationToken>{}</NextContinuationToken>", remaining[PAGE_SIZE - 1].0);
        }
        xml(200, format!("<ListBucketResult>{body}</ListBucketResult>"))
    }

    fn get(&mut self, key: &str, request: &Request) -> Response {
        let Some(bytes) = self.objects.get(key) else { return error(404, "NoSuchKey", "No such key.") };
        let etag = self.etag(bytes);
        if !self.ignores_if_match && request.headers.get("if-match").is_some_and(|wanted| *wanted != etag) {
            return error(412, "PreconditionFailed", "The ETag differs.");
        }
        let headers = format!("ETag: {etag}\r\nLast-Modified: Sun, 01 Mar 2026 00:00:00 GMT\r\n");
        if request.is_head {
            return Response { status: 200, headers, body: bytes.clone(), drops_after: None };
        }
        let (first, last) = request.headers["range"].trim_start_matches("bytes=").split_once('-').unwrap();
        let range = first.parse().unwrap()..bytes.len().min(last.parse::<usize>().unwrap() + 1);
        let response = Response {
            status: 206,
            headers: format!("{headers}Content-Range: bytes {first}-{}/{}\r\n", range.end - 1, bytes.len()),
            body: bytes[range.clone()].to_vec(),
            drops_after: self.drops_after,
        };
        self.downloads.push((key.to_owned(), range));
        match self.after_next_download.take() {
            Some(Some(replacement)) => self.objects.insert(key.to_owned(), replacement),
            Some(None) => self.objects.remove(key),
            None => None,
        };
        response
    }
}
