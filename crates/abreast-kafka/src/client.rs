//! What all our clients have in common: hearing of errors, and failing soon if the cluster is not there.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use abreast::{Error, ErrorKind, Progress};
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use crate::{Address, Properties, Result, locked};

/// How long a cluster has to answer at the start: if every broker refuses the connection, and otherwise.
const WHEN_REFUSED: Duration = Duration::from_secs(2);
pub(crate) const AT_START: Duration = Duration::from_secs(8);

/// A cluster, with the way in.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub address: Address,
    pub properties: Properties,
    pub progress: Progress,
    /// What it is to the job, for messages.
    pub role: String,
    pub kind: ErrorKind,
}

impl Endpoint {
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(self.kind, format!("{} {}: {problem}", self.role, self.address))
    }

    pub fn tell(&self, what: impl std::fmt::Display) {
        self.progress.notify(format!("{} {}: {what}", self.role, self.address));
    }

    pub fn failure(&self, doing: &str, error: &KafkaError) -> Error {
        self.error(format!("cannot {doing}: {}", self.properties.reason(error)))
    }

    pub fn config(&self, defaults: &[(&str, &str)], needs: &[(&str, Option<&str>)]) -> ClientConfig {
        let mut config = self.properties.config(&self.address.brokers, defaults, needs);
        config.set_log_level(if self.is_debugging() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Emerg
        });
        config
    }

    fn is_debugging(&self) -> bool {
        self.properties.get("debug").is_some()
    }

    pub fn listener(&self) -> Listener {
        Listener { endpoint: self.clone(), heard: Mutex::default() }
    }

    pub fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<T> {
        // It keeps OpenSSL from being torn down at exit, under the clients' threads.
        #[cfg(feature = "tls")]
        openssl_sys::init();
        config.create_with_context(context).map_err(|error| self.failure("make a client", &error))
    }

    /// A client for questions about topics, which makes none by asking.
    pub fn scout(&self) -> Result<Scout> {
        let needs =
            [("isolation.level", Some("read_committed")), ("allow.auto.create.topics", Some("false"))];
        self.client(&self.config(&[], &needs), self.listener()).map(Scout)
    }
}

/// What librdkafka has reported.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heard {
    /// The last error that says more than that all brokers are down.
    pub reason: Option<String>,
    is_refused: bool,
    are_all_down: bool,
}

pub(crate) struct Listener {
    pub endpoint: Endpoint,
    heard: Mutex<Heard>,
}

impl Listener {
    pub fn heard(&self) -> Heard {
        locked(&self.heard).clone()
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if self.endpoint.is_debugging() {
            self.endpoint.tell(self.endpoint.properties.scrubbed(&format!("{facility} {message}")));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        let mut heard = locked(&self.heard);
        heard.are_all_down |= code == Some(Code::AllBrokersDown);
        if code != Some(Code::AllBrokersDown) {
            heard.is_refused =
                matches!(code, Some(Code::Authentication | Code::SSL | Code::SaslAuthenticationFailed));
            let brief = reason.split_once(" (after ").map_or(reason, |(brief, _)| brief);
            heard.reason = Some(self.endpoint.properties.scrubbed(brief));
        }
    }
}

impl ConsumerContext for Listener {}

pub(crate) struct Scout(pub BaseConsumer<Listener>);

impl Scout {
    /// Takes in the errors that have been reported.
    pub fn listen(&self) -> Heard {
        drain(&self.0);
        self.0.context().heard()
    }

    /// How many partitions a topic has, or the broker's reason for not saying.
    pub fn count(&self, topic: &str, timeout: Duration) -> Result<Result<u32, Code>, KafkaError> {
        count(self.0.client(), topic, timeout)
    }

    /// The same at the start of a job, which fails if the cluster cannot be reached.
    pub fn first_count(&self, topic: &str) -> Result<Result<u32, Code>> {
        let (started, endpoint, mut timeout) =
            (Instant::now(), &self.0.context().endpoint, Duration::from_millis(500));
        loop {
            let answer = self.count(topic, timeout);
            let (heard, waited) = (self.listen(), started.elapsed());
            let is_over = waited > if heard.are_all_down { WHEN_REFUSED } else { AT_START };
            match (answer, heard.reason) {
                (Ok(Err(Code::LeaderNotAvailable)), _) if !is_over => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                (Ok(answer), _) => return Ok(answer),
                (Err(_), Some(reason)) if heard.is_refused => {
                    return Err(
                        endpoint.error(format!("the connection or the credentials were refused: {reason}"))
                    );
                }
                (Err(_), Some(reason)) if is_over => {
                    return Err(endpoint.error(format!("cannot reach a broker: {reason}")));
                }
                (Err(_), _) if is_over || endpoint.progress.is_stopping() => {
                    return Err(
                        endpoint.error(format!("no broker has answered in {} seconds", waited.as_secs()))
                    );
                }
                (Err(_), _) => timeout = (2 * timeout).min(WHEN_REFUSED),
            }
        }
    }
}

pub(crate) fn count<C: ClientContext>(
    client: &rdkafka::client::Client<C>,
    topic: &str,
    timeout: Duration,
) -> Result<Result<u32, Code>, KafkaError> {
    let metadata = client.fetch_metadata(Some(topic), timeout)?;
    Ok(match metadata.topics().first().map(|topic| (topic.error(), topic.partitions().len())) {
        Some((Some(error), _)) => Err(error.into()),
        Some((None, partitions @ 1..)) => Ok(partitions as u32),
        _ => Err(Code::UnknownTopicOrPartition),
    })
}

/// Takes a consumer's events, when it has no partitions. With no time at all, a line of the log would end that.
pub(crate) fn drain(consumer: &BaseConsumer<Listener>) {
    while consumer.poll(Duration::from_millis(1)).is_some() {}
}

/// Closes a client without waiting for it, which takes long if its broker is away.
pub(crate) fn discard(client: impl Send + 'static) {
    drop(std::thread::Builder::new().spawn(move || drop(client)));
}
