//! Random jobs on random files, small enough to be run thousands of times.

use std::fs;
use std::io::Write;
use std::path::Path;

use fastrand::Rng;

use crate::{
    ByteSize, Cardinality, DiffJob, DiffSide, Error, Input, JoinJob, JoinSide, Mode, OutputFormat, Resources,
    Rules, Span, State,
};

pub enum Job {
    Join(Box<JoinJob>),
    Diff(Box<DiffJob>),
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Writes records with the fields `key`, `time`, `id` and `value` in one of the forms that a reader has to find
/// its place in differently.
fn write_file(rng: &mut Rng, path: &Path, records: &[[String; 4]]) {
    let json = |[key, time, id, value]: &[String; 4]| {
        format!(r#"{{"key":"{key}","time":"{time}","id":"{id}","value":"{value}"}}"#)
    };
    let csv = |end: &str| {
        records.iter().fold(format!("key,time,id,value{end}"), |text, record| text + &record.join(",") + end)
    };
    let bytes = match rng.u8(..7) {
        0 => records.iter().map(|record| json(record) + "\n").collect::<String>().into_bytes(),
        1 => format!("[{}]", Vec::from_iter(records.iter().map(json)).join(",\n")).into_bytes(),
        2 => csv("\r\n").chars().map(|character| character as u8).collect(),
        3 => format!("\u{FEFF}{}", csv("\r")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        4 => {
            let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            archive.write_all(csv("\n").as_bytes()).and_then(|()| archive.finish()).unwrap()
        }
        _ => csv("\n").trim_end().into(),
    };
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
}

fn key(rng: &mut Rng, keys: usize) -> String {
    let number = rng.usize(..keys);
    format!("{}{number}", ["k", "a-key-that-is-longer", "caf\u{E9}"][number % 3])
}

impl Job {
    pub fn random_join(rng: &mut Rng, folder: &Path, records: usize) -> Job {
        let mut rules =
            Rules::new(pick(rng, &["12s", "-4s..4s", "40s"]).parse().unwrap(), pick(rng, Cardinality::ALL));
        rules.disorder = pick(rng, &[None, Some(0), Some(9)]).map(Span::from_secs);
        rules.grace = Span::from_secs(pick(rng, &[0, 20]));
        rules.report_after = pick(rng, &[None, Some(2)]).map(Span::from_secs);
        let (keys, has_ids) = (pick(rng, &[3, 12]), rng.bool());
        let [left, right] = ["left", "right"].map(|name| {
            for file in 0..rng.u8(1..3) {
                let mut now = 1_000_000;
                let mut record = |nth: usize| {
                    now += rng.i64(0..3);
                    let time = (now - pick(rng, &[0, 0, 0, 2, 14])).to_string();
                    let time = if nth > 0 && rng.u8(..25) == 0 { "soon".to_owned() } else { time };
                    [key(rng, keys), time, rng.u8(..9).to_string(), rng.u8(..2).to_string()]
                };
                let all = Vec::from_iter((0..records).map(&mut record));
                write_file(rng, &folder.join(format!("{name}/{file}")), &all);
            }
            let mut side = JoinSide::new(Input::new(folder.join(name)), ["key"], "time");
            side.id.extend(has_ids.then(|| "id".to_owned()));
            side.compare.extend((keys == 12).then(|| "value".to_owned()));
            side
        });
        let format = pick(
            rng,
            &[None, Some(OutputFormat::Csv), Some(OutputFormat::JsonLines), Some(OutputFormat::Parquet)],
        );
        Job::Join(Box::new(JoinJob { format, positions: true, ..JoinJob::new(left, right, rules) }))
    }

    pub fn random_diff(rng: &mut Rng, folder: &Path, records: usize) -> Job {
        let mode = pick(rng, &[Mode::Ordered, Mode::Ordered, Mode::Unordered, Mode::Last, Mode::Aligned]);
        let (keys, has_ids, faults) = (pick(rng, &[1, 5]), rng.u8(..3) == 0, pick(rng, &[0, 3, 20]));
        let has_marks = mode != Mode::Aligned && rng.u8(..3) == 0;
        let mut record = |nth: usize| {
            let value =
                if has_marks && rng.u8(..12) == 0 { "mark".to_owned() } else { rng.u16(..).to_string() };
            [key(rng, keys), "0".to_owned(), nth.to_string(), value]
        };
        let feed = Vec::from_iter((0..records).map(&mut record));
        let [left, right] = ["left", "right"].map(|name| {
            let mut own = feed.clone();
            for _ in 0..faults {
                let (one, other) = (rng.usize(..own.len()), rng.usize(..own.len()));
                match rng.u8(..4) {
                    0 => drop(own.remove(one)),
                    1 => own.swap(one, other),
                    2 => own.insert(other, own[one].clone()),
                    _ => own[one][1] = "1".to_owned(),
                }
            }
            // One feed is ahead on some keys, as far as the marks allow.
            for stretch in own.split_mut(|record| record[3] == "mark").filter(|_| name == "left") {
                stretch.sort_by_key(|record| record[0].starts_with('k'));
            }
            let (first, second) = own.split_at(rng.usize(1..own.len()));
            write_file(rng, &folder.join(format!("{name}/0")), first);
            write_file(rng, &folder.join(format!("{name}/1")), second);
            let mut side = DiffSide::new(Input::new(folder.join(name)), ["key"]);
            side.id.extend(has_ids.then(|| "id".to_owned()));
            let marker = if mode == Mode::Last { &mut side.deleted } else { &mut side.barrier };
            marker.extend(has_marks.then(|| ("value".to_owned(), "mark".to_owned())));
            side
        });
        let mut job = DiffJob::new(left, right);
        (job.rules.mode, job.rules.all, job.rules.lookahead) =
            (mode, rng.u8(..4) > 0, pick(rng, &[3, 1_000]));
        Job::Diff(Box::new(job))
    }

    /// Gives the summary, but for what may vary between runs.
    pub fn run(&self, out: &Path, state: Option<State>, threads: usize) -> Result<String, Error> {
        let resources =
            Resources { threads: Some(threads), block_size: Some(ByteSize(150)), ..Resources::default() };
        match self {
            Job::Join(job) => {
                let mut summary = JoinJob { state, resources, ..(**job).clone() }.run_to_directory(out)?;
                summary.tally.peak_open = 0;
                Ok(summary.to_json())
            }
            Job::Diff(job) => {
                let out = job.rules.all.then(|| out.to_owned());
                let mut verdict = DiffJob { state, resources, out, ..(**job).clone() }.run()?;
                // They may be about what was read ahead of a proof.
                verdict.notes.retain(|_| job.rules.all);
                Ok(verdict.to_json())
            }
        }
    }
}
