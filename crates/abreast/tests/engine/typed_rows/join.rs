//! The join of packed rows.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use abreast::{Cardinality, Input, JoinJob, JoinSide, Kind, OutputFormat, Rules, State};
use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMillisecondArray};
use fastrand::Rng;

use super::arrays::Arrays;
use super::{numbered_columns, open_as_lines, read_as_lines, read_as_text, vary_resources, write_parquet};
use crate::cases::pick;

fn job_of(left: &Path, right: &Path, key: &str, time: &str) -> JoinJob {
    let [left, right] = [left, right].map(|path| JoinSide::new(Input::new(path), [key], time));
    JoinJob::new(left, right, Rules::new("-1m..1m".parse().unwrap(), Cardinality::OneToOne))
}

/// The formats that write a file for each kind of row.
const FILE_PER_KIND: [OutputFormat; 3] = [OutputFormat::Csv, OutputFormat::JsonLines, OutputFormat::Parquet];

/// The text of each file of rows that a job writes, or the job's error. Parquet is given as its types and its JSON.
fn run(job: &JoinJob, out: &Path) -> Result<BTreeMap<String, String>, String> {
    // The names that an error suggests come from the first records of each block, and packed rows are cut elsewhere.
    let without_suggestions =
        |error: abreast::Error| error.to_string().split("; did you mean").next().unwrap().to_owned();
    job.run_to_directory(out).map_err(without_suggestions)?;
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(out).unwrap() {
        let path = entry.unwrap().path();
        let text = match path.extension().unwrap().to_str().unwrap() {
            "json" => continue,
            "parquet" => format!("{:?}\n{}", open_as_lines(&path).columns(), read_as_lines(&path)),
            _ => fs::read_to_string(&path).unwrap(),
        };
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        let mut lines = Vec::from_iter(text.lines());
        // How the two sides' rejected rows alternate depends on where blocks end, and packed rows are shorter.
        if name.starts_with("rejected") {
            lines.sort_unstable();
        }
        files.insert(name, lines.join("\n"));
    }
    Ok(files)
}

fn counting(rows: usize) -> [(String, ArrayRef); 2] {
    let times =
        TimestampMillisecondArray::from_iter_values((0..rows as i64).map(|row| row * 7 % 5_000 + row));
    [
        ("key".to_owned(), Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("ts".to_owned(), Arc::new(times)),
    ]
}

#[test]
fn every_type_in_every_role_gives_the_rows_of_its_text() {
    let folder = tempfile::tempdir().unwrap();
    let [left, right, out] = ["left.parquet", "right.parquet", "out"].map(|name| folder.path().join(name));
    let mut rng = Rng::with_seed(1);
    let mut rows_by_file = BTreeMap::<String, usize>::new();
    let all = Arrays { rng: &mut rng, rows: 40, has_extremes: false }.of_parquet();
    for (number, array) in all.iter().enumerate() {
        let other = &all[rng.usize(..all.len())];
        let columns =
            |start| numbered_columns(vec![array.slice(0, 30), other.slice(start, 30)]).chain(counting(30));
        write_parquet(&left, columns(0), 7);
        write_parquet(&right, columns(pick(&mut rng, &[0, 10])), 100);
        let field = if array.data_type().is_nested() {
            pick(&mut rng, &["c0", "c0.id", "c0.a.b", "c0.1"])
        } else {
            "c0"
        };
        for (key, time) in [(field, "ts"), ("key", field), ("key", "ts")] {
            let mut job = job_of(&left, &right, key, time);
            job.format = Some(pick(&mut rng, &FILE_PER_KIND));
            job.positions = rng.bool();
            job.nulls = pick(&mut rng, &[None, Some("NA")]).into_iter().map(String::from).collect();
            let zone = pick(&mut rng, &[None, Some("Asia/Tokyo")]);
            let has_id = rng.bool();
            let compared = &[field, "c1"][..rng.usize(..=2)];
            for side in job.sides.iter_mut() {
                side.timezone = zone.map(|zone| zone.parse().unwrap());
                side.id = Vec::from_iter(has_id.then(|| field.to_owned()));
                side.compare = compared.iter().map(|&name| name.to_owned()).collect();
            }
            vary_resources(&mut rng, &mut job.resources);
            let packed = run(&job, &out);
            for side in job.sides.iter_mut() {
                read_as_text(&mut side.input, true);
            }
            assert_eq!(
                packed,
                run(&job, &out),
                "array {number}, {}, --key {key} --time {time}",
                array.data_type()
            );
            for (name, text) in packed.unwrap_or_default() {
                *rows_by_file.entry(name).or_default() += text.lines().count() - 1.min(text.len());
            }
        }
    }
    for kind in [Kind::Matched, Kind::Mismatched, Kind::Rejected] {
        for format in &FILE_PER_KIND {
            assert!(rows_by_file[&format!("{kind}.{}", format.name())] > 10, "{rows_by_file:?}");
        }
    }
}

#[test]
fn parquet_has_the_same_values_whether_or_not_a_state_stages_it_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let [left, right, out] = ["left.parquet", "right.parquet", "out"].map(|name| folder.path().join(name));
    let mut rng = Rng::with_seed(2);
    for (path, rows) in [(&left, 150), (&right, 100)] {
        let arrays = Arrays { rng: &mut rng, rows, has_extremes: false }.of_parquet();
        write_parquet(path, numbered_columns(arrays).chain(counting(rows)), 60);
    }
    let mut job = job_of(&left, &right, "key", "ts");
    job.format = Some(OutputFormat::Parquet);
    let direct = run(&job, &out).unwrap();
    assert_eq!(direct["matched.parquet"].lines().count(), 1 + 100);
    job.state = Some(State::new(folder.path().join("state")));
    assert_eq!(direct, run(&job, &out).unwrap());
}

#[test]
fn dates_that_no_calendar_has_are_written_to_parquet_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let [left, right, out] = ["left.parquet", "right.parquet", "out"].map(|name| folder.path().join(name));
    let mut arrays = Arrays { rng: &mut Rng::with_seed(3), rows: 100, has_extremes: true }.of_parquet();
    arrays.retain(|array| array.data_type().is_temporal());
    write_parquet(&left, numbered_columns(arrays).chain(counting(100)), 30);
    write_parquet(&right, counting(0), 30);
    let mut job = job_of(&left, &right, "key", "ts");
    job.format = Some(OutputFormat::Parquet);
    run(&job, &out).unwrap();
    let input = read_as_lines(&left);
    assert!(input.contains("\"infinity\"") && input.contains(" from 1970"));
    assert_eq!(read_as_lines(&out.join("pending.parquet")), input);
    // Rows take the way through text if the files of their side differ in their columns.
    read_as_text(&mut job.sides[abreast::Side::Left].input, true);
    run(&job, &out).unwrap();
    assert_eq!(read_as_lines(&out.join("pending.parquet")), input);
}

#[test]
fn many_row_groups_give_the_same_bytes_on_any_number_of_threads() {
    const ROWS: usize = 120_000;
    let folder = tempfile::tempdir().unwrap();
    let [input, out] = ["input.parquet", "out"].map(|name| folder.path().join(name));
    let notes = StringArray::from_iter_values((0..ROWS).map(|row| format!("{:80}", row % 3)));
    write_parquet(&input, counting(ROWS).into_iter().chain(numbered_columns(vec![Arc::new(notes)])), 11_000);
    let mut job = job_of(&input, &input, "key", "ts");
    job.format = Some(OutputFormat::Parquet);
    let [one, many] = [1, 7].map(|threads| {
        job.resources.threads = Some(threads);
        assert_eq!(job.run_to_directory(&out).unwrap().tally.rows[Kind::Matched], ROWS as u64);
        fs::read(out.join("matched.parquet")).unwrap()
    });
    assert!(one == many, "the bytes depend on the threads");
    let written =
        parquet::file::reader::SerializedFileReader::try_from(&*out.join("matched.parquet")).unwrap();
    let groups = parquet::file::reader::FileReader::metadata(&written).row_groups();
    assert_eq!(groups.len(), 2);
    assert_eq!(groups.iter().map(|group| group.num_rows()).sum::<i64>(), ROWS as i64);
}

#[test]
fn json_that_starts_like_a_packed_row_is_rejected() {
    let folder = tempfile::tempdir().unwrap();
    let [left, right] = ["left.jsonl", "right.parquet"].map(|name| folder.path().join(name));
    fs::write(&left, b"{\"key\":0,\"ts\":\"1970-01-01T00:00:01Z\"}\n\xFE\0\0\0damaged\n").unwrap();
    write_parquet(&right, counting(1), 1);
    let mut job = job_of(&left, &right, "key", "ts");
    job.resources.block_size = Some(abreast::ByteSize(1));
    let rows = job.run_to_writer(Vec::new()).unwrap().tally.rows;
    assert_eq!([rows[Kind::Matched], rows[Kind::Rejected]], [1, 1]);
}
