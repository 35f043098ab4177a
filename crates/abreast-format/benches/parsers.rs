//! Times `JoinBatch::parse` against CSV and JSON libraries, on one thread, on records like the receipts workload's.
//!
//! For each record, every parser finds where it starts, hashes its key and parses its time. The libraries get our
//! hasher and our parser of times, so only the reading of records differs. They are spared some of our work: they keep
//! neither the key nor the line's number, trim no spaces, and do not check that CSV is UTF-8.
//!
//! The arguments are the number of records, and the number of runs whose median is reported.

#[path = "../src/time/rfc3339.rs"]
mod rfc3339;

use std::borrow::Cow;
use std::hint::black_box;
use std::io::{Cursor, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abreast_core::Timestamp;
use abreast_format::join::{JoinBatch, JoinFields};
use abreast_format::time::TimeStyle;
use abreast_format::{Block, CsvLayout, Framing, KeyHasher, Layout, SourceTypes, Syntax, TextEquality};
use rfc3339::Rfc3339Parser;

// `rfc3339` takes these two from its parent module.
const SECONDS_IN_RANGE: std::ops::Range<i64> = -9_214_560_000..9_214_646_400;
const SECOND: i64 = 1_000_000_000;

const BLOCK_BYTES: usize = 256 << 10;
const COLUMNS: [&str; 5] = ["event_id", "receipt_id", "ts", "customer_id", "amount"];
const KEY_COLUMN: usize = 1;
const TIME_COLUMN: usize = 2;
const AMOUNT_COLUMN: usize = 4;

/// How the records are written.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Csv,
    QuotedCsv,
    Json,
    /// Each record has its members in a random order, which defeats our fast path.
    ShuffledJson,
}

impl Form {
    fn syntax(self) -> Syntax {
        match self {
            Form::Csv | Form::QuotedCsv => Syntax::Csv(CsvLayout {
                delimiter: b',',
                padded: false,
                columns: COLUMNS.map(str::to_owned).into(),
                header: COLUMNS.join(",").into(),
                guessed_titles: Vec::new(),
            }),
            Form::Json | Form::ShuffledJson => Syntax::Json(Framing::Lines),
        }
    }

    fn line(self, values: [String; 5], rng: &mut fastrand::Rng) -> String {
        match self {
            Form::Csv => format!("{}\n", values.join(",")),
            Form::QuotedCsv => format!("\"{}\"\n", values.join("\",\"")),
            Form::Json | Form::ShuffledJson => {
                let mut members: [String; 5] = std::array::from_fn(|column| {
                    let quote = if column == AMOUNT_COLUMN { "" } else { "\"" };
                    format!("\"{}\":{quote}{}{quote}", COLUMNS[column], values[column])
                });
                if self == Form::ShuffledJson {
                    rng.shuffle(&mut members);
                }
                format!("{{{}}}\n", members.join(","))
            }
        }
    }
}

/// The values of one record. There is a record each millisecond, up to 30 seconds out of order.
fn receipt(row: usize, rng: &mut fastrand::Rng) -> [String; 5] {
    let start_millis = 1_772_323_200_000;
    let time = jiff::Timestamp::from_millisecond(start_millis + row as i64 + rng.i64(0..30_000));
    [
        format!("S{row}"),
        format!("R{:010}", rng.u64(..10_000_000_000)),
        format!("{:.3}", time.expect("the time is in this century")),
        format!("C{}", rng.u32(..200_000)),
        format!("{}.{:02}", rng.u32(1..500), rng.u32(..100)),
    ]
}

fn blocks(form: Form, records: usize) -> Vec<Block> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut texts = vec![String::new()];
    for row in 0..records {
        let line = form.line(receipt(row, &mut rng), &mut rng);
        match texts.last_mut() {
            Some(text) if text.len() + line.len() <= BLOCK_BYTES => text.push_str(&line),
            _ => texts.push(line),
        }
    }
    let layout =
        Arc::new(Layout { syntax: form.syntax(), times: TimeStyle::default(), types: SourceTypes::None });
    texts.into_iter().map(|text| Block::new(text.into(), 1, Arc::clone(&layout))).collect()
}

/// What a parser has found out about one record.
#[derive(Debug, PartialEq)]
struct Entry {
    /// The offset of the record in its block.
    start: usize,
    key_hash: u32,
    time: Timestamp,
}

/// Makes the entries of one block from the fields that a library has found.
struct Entries<'a> {
    list: Vec<Entry>,
    hasher: &'a KeyHasher,
    times: Rfc3339Parser,
}

impl<'a> Entries<'a> {
    fn new(block: &Block, hasher: &'a KeyHasher) -> Self {
        Entries { list: Vec::with_capacity(block.lines as usize), hasher, times: Rfc3339Parser::new(true) }
    }

    #[inline(always)]
    fn push(&mut self, start: usize, key: &[u8], time: &[u8]) {
        let time = self.times.parse(time).expect("every time is in RFC 3339");
        self.list.push(Entry { start, key_hash: self.hasher.hash(key), time });
    }
}

/// Parses a block. It may keep its buffers from one block to the next.
type LibraryParser = Box<dyn FnMut(Vec<u8>, &mut Entries<'_>)>;

fn with_csv() -> LibraryParser {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(Cursor::new(Vec::new()));
    let mut record = csv::ByteRecord::new();
    Box::new(move |bytes, entries| {
        // A new reader for each block would build its automaton again.
        *reader.get_mut() = Cursor::new(bytes);
        reader.seek_raw(SeekFrom::Start(0), csv::Position::new()).expect("a cursor can seek");
        let mut start = 0;
        while reader.read_byte_record(&mut record).expect("the CSV is valid") {
            entries.push(start, &record[KEY_COLUMN], &record[TIME_COLUMN]);
            start = reader.position().byte() as usize;
        }
    })
}

fn with_csv_core() -> LibraryParser {
    let mut reader = csv_core::Reader::new();
    let mut text = [0; 256];
    let mut ends = [0; COLUMNS.len()];
    Box::new(move |bytes, entries| {
        let mut start = 0;
        while start < bytes.len() {
            let (outcome, length, _, fields) = reader.read_record(&bytes[start..], &mut text, &mut ends);
            assert!(outcome == csv_core::ReadRecordResult::Record && fields == COLUMNS.len());
            let field = |column: usize| &text[ends[column - 1]..ends[column]];
            entries.push(start, field(KEY_COLUMN), field(TIME_COLUMN));
            start += length;
        }
    })
}

/// The two members that the join needs. They are borrowed unless they have escapes, and the others are skipped.
#[derive(serde::Deserialize)]
struct Receipt<'a> {
    #[serde(borrow)]
    receipt_id: Cow<'a, str>,
    #[serde(borrow)]
    ts: Cow<'a, str>,
}

fn with_serde_json() -> LibraryParser {
    Box::new(|bytes, entries| {
        // One check of the whole block saves the library a check of each string.
        let text = simdutf8::basic::from_utf8(&bytes).expect("the JSON is UTF-8");
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes) {
            let receipt: Receipt<'_> = serde_json::from_str(&text[start..end]).expect("the JSON is valid");
            entries.push(start, receipt.receipt_id.as_bytes(), receipt.ts.as_bytes());
            start = end + 1;
        }
    })
}

fn libraries(form: Form) -> Vec<(&'static str, LibraryParser)> {
    match form {
        Form::Csv | Form::QuotedCsv => vec![("csv", with_csv()), ("csv-core", with_csv_core())],
        Form::Json | Form::ShuffledJson => vec![("serde_json", with_serde_json())],
    }
}

/// Parses every block both ways, checks that the entries agree, and returns our time and the library's.
///
/// Each parser gets a fresh copy of the block, so the bytes are in the cache, as they are after a job has read them.
fn run(blocks: &[Block], library: &mut LibraryParser) -> [Duration; 2] {
    let name = |column: usize| [COLUMNS[column].to_owned()];
    let fields = JoinFields::new(&name(KEY_COLUMN), &name(TIME_COLUMN), &[], &[], &TextEquality::default());
    let hasher = KeyHasher::default();
    let [mut our_time, mut library_time] = [Duration::ZERO; 2];
    for block in blocks {
        let copy = black_box(block.clone());
        let block_address = copy.bytes.as_ptr().addr();
        let started = Instant::now();
        let batch = black_box(JoinBatch::parse(copy, &fields, &hasher));
        our_time += started.elapsed();

        let copy = black_box(block.bytes.clone());
        let started = Instant::now();
        let mut entries = Entries::new(block, &hasher);
        library(copy, black_box(&mut entries));
        library_time += started.elapsed();

        let our_entries = batch.entries.iter().map(|entry| Entry {
            start: batch.record(entry).as_ptr().addr() - block_address,
            key_hash: entry.key_hash,
            time: entry.time,
        });
        assert!(our_entries.eq(entries.list), "the parsers disagree");
    }
    [our_time, library_time]
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let records = numbers.next().unwrap_or(1_000_000);
    let runs = numbers.next().unwrap_or(5);
    println!("| Time for a record | abreast | Library | Its time | Library ÷ abreast |");
    println!("| --- | --- | --- | --- | --- |");
    for (case, form) in [
        ("receipts, CSV", Form::Csv),
        ("receipts, every field quoted", Form::QuotedCsv),
        ("receipts, JSON Lines", Form::Json),
        ("the same, members in random order", Form::ShuffledJson),
    ] {
        let blocks = blocks(form, records);
        for (name, mut library) in libraries(form) {
            let mut times = Vec::from_iter((0..runs).map(|_| run(&blocks, &mut library)));
            let [ours, theirs] = [0, 1].map(|parser| {
                times.sort_by_key(|run| run[parser]);
                times[runs / 2][parser].as_nanos() as f64 / records as f64
            });
            println!("| {case} | {ours:.1} ns | `{name}` | {theirs:.1} ns | {:.1}× |", theirs / ours);
        }
    }
}
