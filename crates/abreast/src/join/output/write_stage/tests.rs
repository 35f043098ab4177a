//! The write stage by itself, on rows that are single words.

use std::io;

use abreast_core::join::Kind;
use abreast_core::reorder::Turn;
use abreast_core::{Side, Timestamp};
use abreast_format::join::{OutputFormat, OutputStyle};

use super::WriteStage;
use crate::base::error::{Error, Result};
use crate::base::locks::Shared;
use crate::base::resources::{Budget, JobNeeds, Resources};
use crate::base::scheduler::Task;
use crate::join::output::row_batch::RowBatch;
use crate::sink::{RowForm, RowStream, Sink};

/// The writes that a stream has been given, each as its kind and its rows, such as `matched: a b`.
type Writes = Shared<Vec<String>>;

/// A stream that records its writes, and fails on the row `fail`.
struct RecordingStream(Writes);

impl RowStream for RecordingStream {
    fn row_form(&self) -> RowForm {
        RowForm::Numbered
    }

    fn write(&mut self, kind: &'static str, rows: &[u8]) -> Result<()> {
        if rows == b" fail" {
            return Err(Error::output("the stream", &io::Error::other("it is full")));
        }
        self.0.lock().push(format!("{kind}:{}", String::from_utf8_lossy(rows)));
        Ok(())
    }
}

/// Runs a test on a stage that has room for two settled batches, and for 64 KiB of unsettled ones.
fn with_stage(test: impl FnOnce(&mut WriteStage<'_>, &Writes)) {
    let resources = Resources { threads: Some(1), ..Resources::default() };
    let budget =
        Budget::new(&resources, JobNeeds { partitions: 1, min_shards: 1, block_bytes: 4 << 10 }).unwrap();
    let writes = Writes::default();
    let mut stream = RecordingStream(writes.clone());
    let mut stage = WriteStage::new(&budget, Sink { directory: None, stream: Some(&mut stream) });
    test(&mut stage, &writes);
}

fn style() -> OutputStyle {
    OutputStyle::by_kind(OutputFormat::JsonLines)
}

fn turn(second: i64) -> Turn {
    Turn::first_at(Timestamp::from_secs(second))
}

/// A batch of rows of one kind, each given as its second and its text.
fn batch_of(kind: Kind, rows: &[(i64, &str)]) -> RowBatch {
    let mut batch = RowBatch::default();
    for &(second, text) in rows {
        let write = |out: &mut Vec<u8>| out.extend_from_slice(format!(" {text}").as_bytes());
        batch.add(turn(second), style().stream(kind, Side::Left), write);
    }
    batch
}

fn next_task<'a>(stage: &mut WriteStage<'a>) -> Option<Task<'a, WriteStage<'a>>> {
    stage.task(None, style())
}

/// Runs tasks until there is none, and returns how many there were.
fn run_tasks(stage: &mut WriteStage<'_>) -> usize {
    let mut count = 0;
    while let Some(task) = next_task(stage) {
        task.run_now(stage).unwrap();
        count += 1;
    }
    count
}

#[test]
fn rows_of_several_shards_are_written_in_order_and_only_once_they_are_settled() {
    with_stage(|stage, writes| {
        stage.push(batch_of(Kind::Matched, &[(2, "b"), (4, "d")]));
        stage.push(batch_of(Kind::Matched, &[(1, "a"), (3, "c"), (5, "e")]));
        assert_eq!(run_tasks(stage), 0);

        stage.settle(turn(4));
        run_tasks(stage);
        assert_eq!(*writes.lock(), ["matched: a b c"]);
        assert!(stage.sink_at_rest().is_none());

        stage.settle(Turn::END);
        run_tasks(stage);
        assert_eq!(*writes.lock(), ["matched: a b c", "matched: d e"]);
        assert!(stage.sink_at_rest().is_some());
    });
}

#[test]
fn collating_keeps_each_kind_of_row_in_its_own_stream() {
    with_stage(|stage, writes| {
        stage.push(batch_of(Kind::Pending, &[(1, "a"), (4, "d")]));
        stage.push(batch_of(Kind::Matched, &[(2, "b"), (3, "c")]));
        stage.settle(Turn::END);
        run_tasks(stage);
        assert_eq!(*writes.lock(), ["matched: b c", "pending: a d"]);
    });
}

#[test]
fn whole_batches_that_do_not_overlap_are_written_without_being_collated() {
    with_stage(|stage, writes| {
        stage.push(batch_of(Kind::Matched, &[(3, "c")]));
        stage.push(batch_of(Kind::Matched, &[(1, "a"), (2, "b")]));
        stage.settle(Turn::END);
        assert_eq!(run_tasks(stage), 1);
        assert_eq!(*writes.lock(), ["matched: a b", "matched: c"]);
    });
}

#[test]
fn later_rows_wait_for_a_task_that_collates_earlier_ones() {
    with_stage(|stage, writes| {
        stage.push(batch_of(Kind::Matched, &[(1, "a"), (3, "c")]));
        stage.push(batch_of(Kind::Matched, &[(2, "b")]));
        stage.settle(turn(4));
        let collate = next_task(stage).unwrap();

        stage.push(batch_of(Kind::Matched, &[(4, "d")]));
        stage.settle(turn(5));
        assert_eq!(run_tasks(stage), 0);

        collate.run_now(stage).unwrap();
        run_tasks(stage);
        assert_eq!(*writes.lock(), ["matched: a b c", "matched: d"]);
    });
}

#[test]
fn a_slow_sink_leaves_the_stage_without_room() {
    with_stage(|stage, writes| {
        stage.push(batch_of(Kind::Matched, &[(1, "a")]));
        stage.settle(turn(2));
        let slow_write = next_task(stage).unwrap();
        assert!(stage.is_writing() && stage.has_room());

        stage.push(batch_of(Kind::Matched, &[(2, "b")]));
        stage.push(batch_of(Kind::Matched, &[(3, "c")]));
        stage.settle(turn(4));
        assert_eq!(run_tasks(stage), 0);
        assert!(!stage.has_room());

        slow_write.run_now(stage).unwrap();
        run_tasks(stage);
        assert!(stage.has_room());
        assert_eq!(stage.writes, 2);
        assert_eq!(*writes.lock(), ["matched: a", "matched: b", "matched: c"]);
    });
}

#[test]
fn the_stage_says_when_too_many_rows_wait_for_a_slow_shard() {
    with_stage(|stage, _| {
        let long_row = "x".repeat(40 << 10);
        stage.push(batch_of(Kind::Matched, &[(1, &long_row)]));
        assert!(!stage.has_too_many_unsettled());
        stage.push(batch_of(Kind::Matched, &[(2, &long_row)]));
        assert!(stage.has_too_many_unsettled());
        stage.settle(turn(2));
        assert!(!stage.has_too_many_unsettled());
    });
}

#[test]
fn a_failed_write_gives_its_error_and_returns_the_sink() {
    with_stage(|stage, _| {
        stage.push(batch_of(Kind::Matched, &[(1, "fail")]));
        stage.settle(Turn::END);
        let message = next_task(stage).unwrap().run_now(stage).unwrap_err().to_string();
        assert!(message.contains("the stream") && message.contains("it is full"), "{message}");
        assert!(!stage.is_writing());
    });
}
