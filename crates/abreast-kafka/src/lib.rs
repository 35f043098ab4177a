//! Kafka topics as the inputs and the output of [`abreast`]'s jobs: exactly once, and over a consumer group.
//!
//! ```no_run
//! use abreast::{Cardinality, Input, JoinJob, JoinSide, Rules, Span, State};
//! use abreast_kafka::{Kafka, Output, Source};
//!
//! let side = || JoinSide::new(Input::new(""), ["receipt_id"], "ts");
//! let mut job = JoinJob::new(side(), side(), Rules::new("10m".parse()?, Cardinality::OneToOne));
//! job.rules.disorder = Some(Span::from_secs(30));
//! job.state = Some(State::new("state"));
//!
//! let mut kafka = Kafka::default();
//! kafka.left = Some(Source::new("kafka://localhost:9092/submissions".parse()?));
//! kafka.right = Some(Source::new("kafka://localhost:9092/reviews".parse()?));
//! kafka.output = Some(Output::new("kafka://localhost:9092/receipts".parse()?));
//! let summary = kafka.run(&job, |job| job.run_to_writer(std::io::stdout()))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod avro;
mod client;
mod group;
mod job;
mod output;
mod properties;
mod runner;
mod source;
mod state;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use abreast::{Error, ErrorKind, Input, Resources, Side, Sides};

pub use address::Address;
pub use job::Job;
pub use output::{Delivery, Output};
pub use properties::Properties;
pub use source::{Bound, Source};
pub use state::SharedState;

use runner::Runner;
use source::KafkaTopic;

type Result<T, E = Error> = std::result::Result<T, E>;

fn settings(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Settings, problem)
}

/// A thread's panic ends the job anyway, and need not cause a second one.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a job has to do with Kafka.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kafka {
    /// The topic that takes the place of the left side's location.
    pub left: Option<Source>,
    /// Likewise for the right.
    pub right: Option<Source>,
    /// The topics for the rows.
    pub output: Option<Output>,
    /// The consumer group in which this process is one worker. The job then needs a state that all share.
    pub group: Option<String>,
}

impl Kafka {
    fn sources(&self) -> Sides<Option<&Source>> {
        Sides::new(self.left.as_ref(), self.right.as_ref())
    }

    /// Connects to the sources, and makes them the inputs. That is all that a profile needs.
    pub fn connect(&self, inputs: Sides<&mut Input>, resources: &Resources) -> Result<(), Error> {
        self.topics(inputs, resources).map(drop)
    }

    fn topics(
        &self,
        mut inputs: Sides<&mut Input>,
        resources: &Resources,
    ) -> Result<Sides<Option<KafkaTopic>>> {
        Sides::try_from_fn(|side: Side| {
            let Some(source) = self.sources()[side] else { return Ok(None) };
            let topic = KafkaTopic::connect(source, side, self.group.as_deref(), resources)?;
            inputs[side].location = source.address.to_string().into();
            inputs[side].topic = Some(Arc::new(topic.clone()));
            Ok(Some(topic))
        })
    }

    /// Runs a join or a diff. Without an [`output`](Self::output), `otherwise` runs it, or each of a group's tasks.
    ///
    /// The directory of the job's state may be `s3://BUCKET/PREFIX`. In a group, the outcome is that of all tasks
    /// together, as of their last checkpoints.
    pub fn run<J: Job>(
        &self,
        job: &J,
        otherwise: impl Fn(&J) -> Result<J::Outcome, Error> + Sync,
    ) -> Result<J::Outcome, Error> {
        let mut job = job.clone_sharing_progress();
        if let Some(name) = &self.group {
            group::check(name, self.sources(), job.parts())?;
        }
        let runner = Runner::new(self, job.parts(), &otherwise)?;
        let parts = job.parts();
        let topics = self.topics(parts.inputs, parts.resources)?;
        match (&self.group, Sides::try_from_fn(|side| topics[side].clone().ok_or(()))) {
            (Some(name), Ok(topics)) => group::work(name, &job, &topics, &runner),
            _ => runner.run_alone(&job),
        }
    }
}
