//! Shows a job's progress while it runs, and afterwards the time that each stage took.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use abreast::Progress;
use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal;

/// How often the progress bar is redrawn. A job that ends sooner than this shows no bar.
const REDRAW_INTERVAL: Duration = Duration::from_millis(150);

/// Calls `run_job`, and meanwhile prints the job's notices. If `wants_bar` is true and standard error is a
/// terminal, it draws a progress bar there too. `run_job` gets the bar so that it can hide it while printing.
pub fn run_with_progress<T>(
    progress: &Progress,
    wants_bar: bool,
    run_job: impl FnOnce(&ProgressBar) -> T,
) -> T {
    let bar = &if wants_bar && io::stderr().is_terminal() {
        // The bar stays blank until `draw` first sets its style.
        let blank = ProgressStyle::with_template("").expect("an empty template is valid");
        ProgressBar::no_length().with_style(blank)
    } else {
        ProgressBar::hidden()
    };
    let print_notices = || {
        for notice in progress.take_notices() {
            bar.suspend(|| terminal::print_note(&notice));
        }
    };
    // Nothing is ever sent. Dropping the sender tells the drawing thread that the job has ended.
    let (job_running, job_ended) = channel::<()>();
    thread::scope(|scope| {
        // If the thread cannot be started, the notices are printed at the end instead.
        drop(thread::Builder::new().spawn_scoped(scope, move || {
            while job_ended.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                print_notices();
                if !bar.is_hidden() {
                    draw(bar, progress);
                }
            }
            bar.finish_and_clear();
        }));
        let outcome = run_job(bar);
        drop(job_running);
        print_notices();
        outcome
    })
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let template = match progress.bytes_total() {
        Some(_) => "{wide_bar} {percent:>3}%  {binary_bytes_per_sec}  {eta} left",
        None => "{spinner} {binary_bytes} read  {binary_bytes_per_sec}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("both templates are fixed and valid"));
    if let Some(total) = progress.bytes_total() {
        bar.set_length(total);
    }
    bar.set_position(progress.bytes_read());
    bar.tick();
}

pub fn print_timings_if_wanted(matches: &ArgMatches, progress: &Progress) {
    if !matches.get_flag("timings") {
        return;
    }
    let stages = progress.stage_times();
    let total: Duration = stages.iter().map(|&(_, time)| time).sum();
    for (stage, time) in stages {
        terminal::print_to_stderr(&format!(
            "timing: {stage:<9}{:>8.3} s{:>5.0}%\n",
            time.as_secs_f64(),
            100.0 * time.div_duration_f64(total)
        ));
    }
}
