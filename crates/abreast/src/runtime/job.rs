//! What a command has to provide in order to be [run](super::run()).

use std::path::Path;
use std::time::Instant;

use abreast_core::Sides;

use super::clock_log::{ClockLog, Decision};
use super::inputs::Inputs;
use super::live::Live;
use crate::base::error::{Error, Result};
use crate::base::resources::Resources;
use crate::base::scheduler::{Task, Worker};
use crate::base::settings::Settings;
use crate::base::status::Status;
use crate::sink::{Destination, Sink};
use crate::source::{SavedPartition, SideRequest};
use crate::state::{AtEnd, FrameReader, FrameWriter, Phase, Recovery, State};

/// The settings that every command has, and that the runtime sees to.
pub(crate) struct RunOptions<'a> {
    pub live: &'a Live,
    pub state: Option<&'a State>,
    pub resources: &'a Resources,
    pub summary_file: Option<&'a Path>,
    pub report: Option<&'a Path>,
}

impl<'a> RunOptions<'a> {
    /// The options of a job that reads its inputs once, and writes no file.
    pub fn plain(resources: &'a Resources) -> Self {
        static NOT_LIVE: Live = Live { follow: false, clock_log: None, replay_clock: None };
        RunOptions { live: &NOT_LIVE, state: None, resources, summary_file: None, report: None }
    }
}

/// A command with its settings. The runtime calls the methods in the order in which they stand here.
pub(crate) trait Job: Sync {
    /// The command's name, which a state stores.
    const NAME: &'static str;

    /// The settings and the inputs, in the form that the stages use.
    type Plan;
    type Stages<'a>: Stages<'a>
    where
        Self: 'a;
    /// What the caller gets.
    type Outcome;
    /// What a report shows besides the outcome.
    type ReportDetails;

    fn options(&self) -> RunOptions<'_>;

    /// Fails if the settings do not go together. Otherwise it says what the job wants to read.
    fn check(&self, destination: &Destination<'_>) -> Result<Sides<SideRequest>>;

    /// The settings to which a state holds later runs.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// It may look at the start of the inputs, and fails if they do not fit the job. It must write nothing.
    fn plan(&self, inputs: Inputs, destination: &Destination<'_>) -> Result<Self::Plan>;

    /// Every file of rows that the command can write in a directory, in any format.
    fn file_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The kinds of rows that this job can write.
    fn row_kinds(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Sets the stages up, and restores them if there is a checkpoint.
    fn start<'a>(&'a self, plan: &'a Self::Plan, start: Start<'a>) -> Result<Self::Stages<'a>>;

    /// Sums up, once the last checkpoint is on the disk.
    fn conclude<'a>(
        &'a self,
        stages: Self::Stages<'a>,
        ending: Ending,
        recovery: Recovery,
    ) -> Result<Conclusion<Self::Outcome, Self::ReportDetails>>;
}

/// What the stages of a job start with.
pub(crate) struct Start<'a> {
    pub sink: Sink<'a>,
    pub recovery: Recovery,
    /// What the job has [saved](Stages::save) in the checkpoint that it goes on from.
    pub saved: Option<FrameReader>,
}

pub(crate) struct Conclusion<Outcome, ReportDetails> {
    pub outcome: Outcome,
    pub report_details: ReportDetails,
    /// The outcome as JSON, for `summary.json`.
    pub summary: String,
    /// A reason to fail after all, once the summary and the report have been written.
    pub failure: Option<Error>,
}

/// What the runtime wants of the stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    Run,
    /// Take no more records, and come to rest for a checkpoint.
    Pause,
    /// Take no more records, and come to rest for good.
    Stop,
}

/// What the stages answer.
pub(crate) enum Step<'a, S> {
    Run(Task<'a, S>),
    /// There is nothing to do until a task finishes, a reader wakes the job, or this instant comes.
    Wait(Option<Instant>),
    /// They have come to rest for a checkpoint: every record that was taken is in a row or among those saved.
    Paused,
    /// They are at rest because the inputs have ended, or the job has its answer or was stopped.
    Done,
}

/// How a run has come to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Stopped,
    /// With the end of its inputs.
    At(AtEnd),
}

impl Ending {
    pub(super) fn phase(self) -> Phase {
        match self {
            Ending::Stopped => Phase::Running,
            Ending::At(AtEnd::Keep) => Phase::Kept,
            Ending::At(AtEnd::Expire) => Phase::Ended,
        }
    }
}

/// A job at work. Every method but [`step`](Self::step), [`changes`](Self::changes) and [`status`](Self::status) is
/// called only while the stages are at rest. The defaults suit a job that writes no rows and keeps no state.
pub(crate) trait Stages<'a>: Send + Sized + 'a {
    /// Finds the next thing to do. A decision that depends on the wall clock must be written to the `log` first.
    fn step(&mut self, worker: Worker, directive: Directive, log: &mut ClockLog) -> Result<Step<'a, Self>>;

    /// Counts up whenever a checkpoint would have something new.
    fn changes(&self) -> u64 {
        0
    }

    fn status(&self) -> Option<Status> {
        None
    }

    fn sink(&mut self) -> &mut Sink<'a>;

    /// How far each partition has been taken.
    fn saved_partitions(&self) -> Vec<SavedPartition> {
        Vec::new()
    }

    /// Which sides can have no more records.
    fn closed_sides(&self) -> Sides<bool> {
        Sides::default()
    }

    /// Writes the job's totals, and what it has open, to a checkpoint.
    fn save(&self, _frames: &mut FrameWriter) -> Result<()> {
        Err(Error::settings("this command keeps no state"))
    }

    /// Why the stages are [done](Step::Done).
    fn ending(&self) -> Ending;

    /// Completes the files of rows, before the last checkpoint.
    fn finish_output(&mut self, _ending: Ending) -> Result<()> {
        Ok(())
    }

    /// Where a replay has to stop, if it must not read the inputs to their ends.
    fn stop_decision(&self, _ending: Ending) -> Option<Decision> {
        None
    }
}
