//! The one sequence of steps that every job goes through.
//!
//! The order is what makes a crash safe at any point:
//!
//! 1. Everything that can refuse the job comes before anything outside the state is changed.
//! 2. An earlier summary is removed before the first row is written, so it cannot speak for a run that fails.
//! 3. The files of rows are completed before the last checkpoint, which vouches for them.
//! 4. Whatever a resumed run must not find comes after that checkpoint: the decision to stop, and the removal of
//!    staged rows.
//! 5. `summary.json` is written last, so a directory that has one is complete.

use std::path::Path;
use std::sync::Arc;

use super::clock_log::{ClockLog, Decision, LoggedPartition};
use super::control::RunControl;
use super::inputs::Inputs;
use super::job::{Conclusion, Ending, Job, RunOptions, Stages, Start};
use crate::base::error::{Error, Result};
use crate::base::scheduler;
use crate::base::storage::{Disk, Storage, naming_path};
use crate::sink::{Destination, RowDirectory, SUMMARY, Sink, check_file, withdraw_summary, write_summary};
use crate::source::Partitions;
use crate::state::{Phase, Recovery, RunDescription, Store};

/// Runs a job to its end, or until it is stopped. `render_report` is called only if a report is to be written.
pub(crate) fn run<J: Job>(
    job: &J,
    destination: Destination<'_>,
    render_report: impl FnOnce(&J::Outcome, J::ReportDetails) -> String,
) -> Result<J::Outcome> {
    let options = job.options();
    let progress = &options.resources.progress;
    let out = destination.directory;

    let requests = job.check(&destination)?;
    let mut store = open_store(job, &destination)?;
    let inputs = Inputs::settle(requests, options.live, store.as_mut())?;
    let recovery = store.as_ref().map_or(Recovery::Fresh, Store::recovery);
    let partitions = Arc::clone(&inputs.partitions);
    check_paths(&options, out, &partitions)?;
    let storage = options.state.map_or_else(|| Arc::new(Disk) as _, |state| Arc::clone(&state.storage));
    let durability = store.as_ref().map(Store::durability);
    let directory = out
        .map(|out| RowDirectory::new(&storage, out, job.file_names(), durability, &partitions))
        .transpose()?;
    let plan = job.plan(inputs, &destination)?;

    let mut sink = Sink { directory, stream: destination.stream.map(|stream| stream as _) };
    if let Some(stream) = &mut sink.stream {
        stream.begin(&job.row_kinds(), &partitions)?;
    }
    if recovery == Recovery::Fresh {
        // Starting can fail on the data. With a checkpoint it can also still refuse, and then must change nothing.
        withdraw_summary(&*storage, out)?;
    }
    let saved = store.as_mut().and_then(Store::take_frames);
    let stages = job.start(&plan, Start { sink, recovery, saved })?;
    let mut control = RunControl::new(stages, store, progress);
    if recovery.writes_rows() {
        withdraw_summary(&*storage, out)?;
        begin(&mut control, &options, &storage, &partitions)?;
    }

    let mut control = scheduler::run(control, options.resources.threads(), progress, progress.signal())?;
    let ending = finish(&mut control, recovery)?;
    // The state stays locked until the summary has been written.
    let RunControl { stages, store: _store, .. } = control;
    let Conclusion { outcome, report_details, summary, failure } = job.conclude(stages, ending, recovery)?;
    if let Some(path) = options.report.filter(|path| recovery.writes_rows() || !path.exists()) {
        naming_path(path, std::fs::write(path, render_report(&outcome, report_details)))?;
    }
    if let Some(path) = options.summary_file {
        write_summary(path, &summary)?;
    }
    if let Some(out) = out.filter(|_| recovery.writes_summary()) {
        write_summary(&out.join(SUMMARY), &summary)?;
    }
    failure.map_or(Ok(outcome), Err)
}

fn open_store<J: Job>(job: &J, destination: &Destination<'_>) -> Result<Option<Store>> {
    let options = job.options();
    let Some(state) = options.state else { return Ok(None) };
    let mut settings = job.settings();
    if let Some(stream) = &destination.stream {
        stream.add_settings(&mut settings);
    }
    let description = RunDescription {
        command: J::NAME,
        settings,
        out: destination.directory,
        clock_log: options.live.clock_log.as_deref(),
        is_following: options.live.follow,
    };
    Store::open(state, description, &options.resources.progress).map(Some)
}

/// Fails if a file could not be written, which is better found before a run than after it, or if the job would destroy
/// an input or read what it writes.
fn check_paths(options: &RunOptions<'_>, out: Option<&Path>, partitions: &Partitions) -> Result<()> {
    let clock_log = options.live.clock_log.as_deref();
    for (flag, path) in
        [("--report", options.report), ("--summary", options.summary_file), ("--clock-log", clock_log)]
    {
        if let Some(path) = path {
            check_file(flag, path, out, partitions)?;
        }
    }
    // Any other run has listed its inputs for good before it writes.
    if !options.live.follow && options.state.is_none() {
        return Ok(());
    }
    let state = options.state.map(|state| state.directory.as_path());
    for (flag, path) in [("--out", out), ("--state", state), ("--clock-log", clock_log)] {
        if let Some(input) =
            partitions.inputs.iter().find(|input| path.is_some_and(|path| input.would_list(path)))
        {
            return Err(Error::settings(format!(
                "{flag} lies in the input directory {}, so its files would be read as input; write elsewhere",
                input.request.input.name()
            )));
        }
    }
    Ok(())
}

/// Opens the clock log, and takes a first checkpoint if a crash would otherwise lose how the run began.
fn begin<'a, S: Stages<'a>>(
    control: &mut RunControl<S>,
    options: &RunOptions<'_>,
    storage: &Arc<dyn Storage>,
    partitions: &Partitions,
) -> Result<()> {
    if let Some(path) = &options.live.clock_log {
        control.log =
            ClockLog::open(storage, path, control.store.as_ref().map(Store::kept_clock_log_length))?;
    }
    for partition in partitions.iter().filter(|partition| !partition.is_spent) {
        control.log.write(|| Decision::Found(LoggedPartition::of(partition)))?;
    }
    let Some(store) = &control.store else { return Ok(()) };
    // Followed files may be rotated at any time, and a keeper has to know that the job has begun.
    let start_is_not_repeatable = options.live.follow
        || store.state.keeper.is_some()
        || partitions.inputs.iter().any(|input| input.abilities().fixes_range_when_listed);
    if start_is_not_repeatable && store.recovery() != Recovery::Resume {
        control.checkpoint(Phase::Running)?;
        if let Some(store) = &mut control.store {
            store.wait()?;
            store.hasten();
        }
    }
    Ok(())
}

/// Completes the output, and takes the last checkpoint.
fn finish<'a, S: Stages<'a>>(control: &mut RunControl<S>, recovery: Recovery) -> Result<Ending> {
    let ending = control.stages.ending();
    if recovery.writes_rows() {
        control.stages.finish_output(ending)?;
        control.stages.sink().flush_stream()?;
        control.checkpoint(ending.phase())?;
    }
    if let Some(store) = &mut control.store {
        store.wait()?;
    }
    if let Some(decision) = control.stages.stop_decision(ending) {
        control.log.write(|| decision)?;
    }
    if let (Ending::At(_), Some(directory)) = (ending, &mut control.stages.sink().directory) {
        directory.discard_staged()?;
    }
    Ok(ending)
}
