//! The rules that the user sets for a join: the window, the cardinality and the limits on time.

use std::fmt;
use std::str::FromStr;

use crate::{InvalidValue, Side, Span};

/// The delays (right time − left time) at which two records can pair, bounds included.
///
/// It parses from `10m`, which means `0..10m`, or from `-5s..5s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    lower: Span,
    upper: Span,
}

impl Window {
    /// Fails if `lower` is above `upper`.
    pub fn new(lower: Span, upper: Span) -> Result<Self, InvalidValue> {
        if lower > upper {
            let message = format!("the window's lower bound, {lower}, is above its upper bound, {upper}");
            return Err(InvalidValue::new(message + &format!("; did you mean {upper}..{lower}?")));
        }
        Ok(Window { lower, upper })
    }

    /// The shortest delay.
    pub fn lower(self) -> Span {
        self.lower
    }

    /// The longest delay.
    pub fn upper(self) -> Span {
        self.upper
    }

    /// The longest delay less the shortest.
    #[doc(hidden)]
    pub fn width(self) -> Span {
        self.upper.saturating_add(-self.lower)
    }

    /// How long after a record of this side its partner can happen.
    #[doc(hidden)]
    #[inline]
    pub fn reach(self, side: Side) -> Span {
        match side {
            Side::Left => self.upper,
            Side::Right => -self.lower,
        }
    }
}

impl FromStr for Window {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (lower, upper) = text.split_once("..").unwrap_or(("0", text));
        Window::new(lower.parse()?, upper.parse()?)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lower != Span::ZERO {
            write!(f, "{}..", self.lower)?;
        }
        write!(f, "{}", self.upper)
    }
}

/// How many pairs a record may be in, and which candidate it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cardinality {
    /// Each record is in one pair at most, with the oldest unpaired candidate.
    OneToOne,
    /// Several right records may pair with the same left record. Each right takes its newest candidate.
    OneToMany,
    /// Several left records may pair with the same right record, as payments do with one invoice. Each left
    /// takes its newest candidate.
    ManyToOne,
    /// Every pair, as in an SQL interval join.
    ManyToMany,
    /// As [`OneToMany`](Self::OneToMany), but a left keeps only its newest right.
    Latest,
    /// No pairs: the records of a key are gathered for the length of the window, and the two sides' sums are compared.
    /// Only a job, which can read the summed fields, takes this.
    Group,
}

impl Cardinality {
    /// Every cardinality that makes pairs, which is all but [`Group`](Self::Group).
    pub const ALL: &[Cardinality] =
        &[Self::OneToOne, Self::OneToMany, Self::ManyToOne, Self::ManyToMany, Self::Latest];

    /// The name that `--cardinality` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::OneToOne => "one-to-one",
            Self::OneToMany => "one-to-many",
            Self::ManyToOne => "many-to-one",
            Self::ManyToMany => "many-to-many",
            Self::Latest => "latest",
            Self::Group => "group",
        }
    }

    /// Whether a record of this side is in one pair at most.
    #[doc(hidden)]
    pub fn is_exclusive(self, side: Side) -> bool {
        match self {
            Self::OneToOne => true,
            Self::OneToMany | Self::Latest => side == Side::Right,
            Self::ManyToOne => side == Side::Left,
            Self::ManyToMany | Self::Group => false,
        }
    }
}

impl FromStr for Cardinality {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let choices = || Self::ALL.iter().copied().chain([Self::Group]);
        choices().find(|cardinality| cardinality.name() == text).ok_or_else(|| {
            let names: Vec<_> = choices().map(Cardinality::name).collect();
            InvalidValue::new(format!("'{text}' is not a cardinality: choose from {}", names.join(", ")))
        })
    }
}

impl fmt::Display for Cardinality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Everything that decides a join's result. Set the optional rules as fields.
///
/// ```
/// # use abreast_core::{join::{Cardinality, Rules}, Span};
/// let mut rules = Rules::new("24h".parse()?, Cardinality::OneToOne);
/// rules.disorder = Some(Span::from_secs(30));
/// rules.report_after = Some("1h".parse()?);
/// # Ok::<(), abreast_core::InvalidValue>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// The delays at which two records can pair.
    pub window: Window,
    /// How many pairs a record may be in.
    pub cardinality: Cardinality,
    /// How far a record may be behind its partition's high mark and still take effect at its own
    /// time. `None`, the default, is an exact join, whose records may come in any order.
    pub disorder: Option<Span>,
    /// How far a record may be behind its partition's watermark and still be admitted. Default: 0.
    pub grace: Span,
    /// How long after its time a record with no partner is reported, if that is before the end of its window.
    pub report_after: Option<Span>,
    /// A time that is further than this ahead of the high mark raises the mark only when later records
    /// confirm it. Default: 30 days.
    pub max_jump: Span,
    /// How long to remember an id, if that is longer than the width of the window. Default: 0.
    pub id_for: Span,
}

impl Rules {
    /// An exact join with no grace and no early reports.
    pub fn new(window: Window, cardinality: Cardinality) -> Self {
        Rules {
            window,
            cardinality,
            disorder: None,
            grace: Span::ZERO,
            report_after: None,
            max_jump: Span::from_secs(30 * 86_400),
            id_for: Span::ZERO,
        }
    }

    /// Fails if `disorder`, `grace`, `report_after`, `max_jump` or `id_for` is negative.
    pub fn validate(&self) -> Result<(), InvalidValue> {
        let spans = [
            ("disorder", self.disorder),
            ("grace", Some(self.grace)),
            ("report-after", self.report_after),
            ("max-jump", Some(self.max_jump)),
            ("id-for", Some(self.id_for)),
        ];
        match spans.into_iter().find(|(_, span)| span.is_some_and(|span| span < Span::ZERO)) {
            Some((name, _)) => Err(InvalidValue::new(format!("--{name} cannot be negative"))),
            None => Ok(()),
        }
    }
}
