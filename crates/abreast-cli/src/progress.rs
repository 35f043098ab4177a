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

/// Runs a job and tells its notices, with a bar on standard error if that is wanted and a terminal. The job
/// gets the bar, to take it away while it prints.
pub fn watch<T>(progress: &Progress, wants_bar: bool, job: impl FnOnce(&ProgressBar) -> T) -> T {
    let bar = &match wants_bar && io::stderr().is_terminal() {
        true => ProgressBar::no_length().with_style(ProgressStyle::with_template("").expect("it is valid")),
        false => ProgressBar::hidden(),
    };
    let tell_notices =
        || progress.take_notices().chunks(1).for_each(|notice| bar.suspend(|| terminal::remark(notice, &[])));
    let (running, ended) = channel::<()>();
    thread::scope(|scope| {
        // Without a thread, the notices come at the end.
        drop(thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                tell_notices();
                if !bar.is_hidden() {
                    draw(bar, progress);
                }
            }
            bar.finish_and_clear();
        }));
        let outcome = job(bar);
        drop(running);
        tell_notices();
        outcome
    })
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let template = match progress.bytes_total() {
        Some(_) => "{wide_bar} {percent:>3}%  {binary_bytes_per_sec}  {eta} left",
        None => "{spinner} {binary_bytes} read  {binary_bytes_per_sec}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    progress.bytes_total().into_iter().for_each(|total| bar.set_length(total));
    bar.set_position(progress.bytes_read());
    bar.tick();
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
