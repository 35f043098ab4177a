//! The public description of a diff of files, pipes or topics.

use std::path::PathBuf;

use abreast_core::diff::{DiffRules, Mode, Reason};
use abreast_core::{Side, Sides, Span};
use abreast_format::Expression;
use abreast_format::compare::Tolerance;
use abreast_format::join::OutputFormat;
use abreast_format::time::{DateOrder, TimeFormat, TimeStyle, Zone};

use crate::base::resources::Resources;
use crate::runtime::Live;
use crate::source::Input;
use crate::state::State;

/// One side of a [`DiffJob`]. Fields are named as in a [`JoinSide`](crate::JoinSide).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffSide {
    /// Where the side's records come from. Several files are read one after another, but live inputs together.
    pub input: Input,
    /// The fields of the key. If there are none, all records share one key.
    pub key: Vec<String>,
    /// The fields to compare, paired by position with the other side's. If there are none, every
    /// field but the key is compared, by name.
    pub compare: Vec<String>,
    /// The fields of a record's id, by which a redelivered record is recognised and dropped. Default: none.
    pub id: Vec<String>,
    /// The fields and values that make a record a barrier, which no other record may cross. If a field is
    /// listed with several values, it may have any of them.
    pub barrier: Vec<(String, String)>,
    /// Under [`Mode::Last`](crate::Mode::Last), the fields and values that make a record a deletion. They are
    /// matched like those of [`barrier`](Self::barrier).
    pub deleted: Vec<(String, String)>,
    /// The fields and values that a record must have, or else it is filtered. They are matched like those of
    /// [`barrier`](Self::barrier). Default: none.
    pub filters: Vec<(String, String)>,
    /// The names of further fields, each with the expression that gives its value. Each may use those before it, and
    /// hides a field of the record that has its name. Default: none.
    pub derived: Vec<(String, Expression)>,
    /// The expressions that must all be true of a record, or else it is filtered. Default: none.
    pub conditions: Vec<Expression>,
    /// How times are written, in fields whose tolerance is a duration. Default: detected.
    pub time_format: Option<TimeFormat>,
    /// The zone of such times if they have no offset. Default: UTC.
    pub timezone: Option<Zone>,
    /// Whether the day or the month comes first in such dates as `01/03/2026`.
    pub date_order: Option<DateOrder>,
}

impl DiffSide {
    /// A side with these key fields, whose other fields are all compared.
    pub fn new(input: Input, key: impl IntoIterator<Item = impl Into<String>>) -> Self {
        DiffSide {
            input,
            key: key.into_iter().map(Into::into).collect(),
            compare: Vec::new(),
            id: Vec::new(),
            barrier: Vec::new(),
            deleted: Vec::new(),
            filters: Vec::new(),
            derived: Vec::new(),
            conditions: Vec::new(),
            time_format: None,
            timezone: None,
            date_order: None,
        }
    }

    /// Whether some of the side's records may be counted as filtered.
    pub(crate) fn may_filter(&self) -> bool {
        !self.filters.is_empty() || !self.conditions.is_empty() || self.input.envelope.is_some()
    }

    /// What the job states about how the side's times are written.
    pub(crate) fn time_style(&self) -> TimeStyle {
        TimeStyle {
            format: self.time_format.clone(),
            zone: self.timezone.clone(),
            date_order: self.date_order,
            ..TimeStyle::default()
        }
    }
}

/// A diff of files, pipes or topics: what `abreast diff` runs.
///
/// ```
/// use abreast::{DiffJob, DiffSide, Input, Reason};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = |name: &str| folder.path().join(name);
/// std::fs::write(path("exchange.csv"), "company,trade\nA,1\nA,2\n")?;
/// std::fs::write(path("mirror.csv"), "company,trade\nA,2\nA,1\n")?;
///
/// let side = |name| DiffSide::new(Input::new(path(name)), ["company"]);
/// let verdict = DiffJob::new(side("exchange.csv"), side("mirror.csv")).run()?;
///
/// let proof = verdict.proof.unwrap();
/// assert_eq!((proof.reason, proof.key.as_str()), (Reason::Mismatch, "A"));
/// assert_eq!(proof.fields[0].name, "trade");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct DiffJob {
    /// The two sides.
    pub sides: Sides<DiffSide>,
    /// What the feeds must have in common, and whether to stop at the first difference.
    pub rules: DiffRules,
    /// Fields to leave out, when the sides list none to compare. Each must be in at least one side.
    pub ignore: Vec<String>,
    /// The left and the right name of each field that the sides name differently, when they list none to compare.
    pub renames: Vec<(String, String)>,
    /// Fields that compare by decimal value even when both values are text. Each must be in at least one side.
    pub numeric: Vec<String>,
    /// Fields whose values may differ, and by how much. Each must be in at least one side.
    pub tolerances: Vec<(String, Tolerance)>,
    /// Whether values are equal only if they have the same type and the same text.
    pub exact: bool,
    /// Fields that are compared as if the job were [`exact`](Self::exact).
    pub exact_fields: Vec<String>,
    /// Texts that mean no value, such as `NA`.
    pub nulls: Vec<String>,
    /// Whether keys that differ only in case are equal.
    pub ignore_case: bool,
    /// With [`DiffRules::all`], a directory for a file for each kind of difference, for `fields` with each differing
    /// value, and for the verdict as `summary.json`. An earlier run's files are replaced, and others are left alone.
    pub out: Option<PathBuf>,
    /// The format of those files, which cannot be xlsx. Default: JSON Lines.
    pub format: OutputFormat,
    /// Whether a CSV cell that a spreadsheet would run as a formula is prefixed with `'`.
    pub escape_formulas: bool,
    /// A file to write a report to, as one page of HTML.
    pub report: Option<PathBuf>,
    /// Whether the job follows its files, and whether it logs or replays the decisions that depend on the wall clock.
    pub live: Live,
    /// How long a record of a live feed may wait for its counterpart before that is a difference. Under
    /// [`Mode::Last`], it is how long a change may be unanswered before its key is [overdue](Reason::Overdue).
    pub max_lag: Option<Span>,
    /// Where to keep checkpoints, if anywhere.
    pub state: Option<State>,
    /// The threads, memory and other resources that the job may use.
    pub resources: Resources,
}

/// The clone gets a [`Progress`](crate::Progress) of its own, so that stopping one job does not stop the other. To
/// watch both with one, assign it to the clone's `resources.progress`.
impl Clone for DiffJob {
    fn clone(&self) -> Self {
        DiffJob {
            sides: self.sides.clone(),
            rules: self.rules.clone(),
            ignore: self.ignore.clone(),
            numeric: self.numeric.clone(),
            tolerances: self.tolerances.clone(),
            renames: self.renames.clone(),
            exact: self.exact,
            exact_fields: self.exact_fields.clone(),
            format: self.format,
            escape_formulas: self.escape_formulas,
            nulls: self.nulls.clone(),
            ignore_case: self.ignore_case,
            out: self.out.clone(),
            report: self.report.clone(),
            live: self.live.clone(),
            max_lag: self.max_lag,
            state: self.state.clone(),
            resources: self.resources.with_new_progress(),
        }
    }
}

impl DiffJob {
    /// A job with the default comparison and resources.
    pub fn new(left: DiffSide, right: DiffSide) -> Self {
        DiffJob {
            sides: Sides::new(left, right),
            rules: DiffRules::default(),
            tolerances: Vec::new(),
            out: None,
            report: None,
            live: Live::default(),
            max_lag: None,
            state: None,
            ignore: Vec::new(),
            numeric: Vec::new(),
            renames: Vec::new(),
            exact: false,
            exact_fields: Vec::new(),
            format: OutputFormat::JsonLines,
            escape_formulas: false,
            nulls: Vec::new(),
            ignore_case: false,
            resources: Resources::default(),
        }
    }

    /// Whether records are compared key by key. The sides of a valid job agree on this.
    pub(crate) fn has_key(&self) -> bool {
        !self.sides[Side::Left].key.is_empty()
    }

    /// The kinds of rows that the job writes under [`DiffRules::all`].
    #[doc(hidden)]
    pub fn kinds(&self) -> Vec<Reason> {
        self.kinds_if(self.checks_replica())
    }

    /// A replay checks a replica if its clock log says so, although it has no [`max_lag`](Self::max_lag).
    pub(crate) fn kinds_if(&self, checks_replica: bool) -> Vec<Reason> {
        if checks_replica {
            return vec![Reason::Overdue, Reason::Resolved];
        }
        Reason::KINDS.iter().copied().chain(self.rules.unique.then_some(Reason::Repeated)).collect()
    }

    /// Whether the job compares last values while they change.
    pub(crate) fn checks_replica(&self) -> bool {
        self.rules.mode == Mode::Last && self.max_lag.is_some()
    }

    /// Whether a side's change events delete rows, and are not just records like any other.
    pub(crate) fn applies_change_events(&self, side: Side) -> bool {
        self.rules.mode.allows_deletions() && self.sides[side].input.envelope.is_some()
    }

    /// Whether a side's records can be deletions.
    pub(crate) fn has_deletions(&self, side: Side) -> bool {
        !self.sides[side].deleted.is_empty() || self.applies_change_events(side)
    }

    /// Whether records can be barriers. The sides of a valid job agree on this.
    #[inline]
    pub(crate) fn has_barriers(&self) -> bool {
        !self.sides[Side::Left].barrier.is_empty()
    }
}
