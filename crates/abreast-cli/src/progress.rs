//! Shows how far a job has got, and afterwards where its time went.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use abreast::Progress;
use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal;

/// How often the bar is drawn. A job that ends sooner shows none.
const TICK: Duration = Duration::from_millis(150);

/// Runs a job, with a bar on standard error if that is wanted and a terminal. The job gets the bar, to
/// take it away while it prints.
pub fn watch<T>(progress: &Progress, is_wanted: bool, job: impl FnOnce(&ProgressBar) -> T) -> T {
    if !is_wanted || !io::stderr().is_terminal() {
        return job(&ProgressBar::hidden());
    }
    let ((running, ended), bar) = (
        channel::<()>(),
        &ProgressBar::no_length().with_style(ProgressStyle::with_template("").expect("it is valid")),
    );
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let template = match progress.bytes_total() {
                    Some(_) => "{wide_bar} {percent:>3}%  {binary_bytes_per_sec}  {eta} left",
                    None => "{spinner} {binary_bytes} read  {binary_bytes_per_sec}",
                };
                bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
                progress.bytes_total().into_iter().for_each(|total| bar.set_length(total));
                bar.set_position(progress.bytes_read());
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let outcome = job(bar);
        drop(running);
        outcome
    })
}

pub fn tell_timings(matches: &ArgMatches, progress: &Progress) {
    if !matches.get_flag("timings") {
        return;
    }
    let stages = progress.stage_times();
    let total: Duration = stages.iter().map(|&(_, time)| time).sum();
    for (stage, time) in stages {
        terminal::tell(&format!(
            "timing: {stage:<9}{:>8.3} s{:>5.0}%\n",
            time.as_secs_f64(),
            100.0 * time.div_duration_f64(total)
        ));
    }
}
