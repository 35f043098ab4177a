//! The join's rules as plainly as they can be put. It shares no code with the engine, never forgets a
//! record, and searches everything each time.

use abreast::{Cardinality, Kind};

/// Times are whole seconds.
#[derive(Clone, Debug)]
pub struct Settings {
    pub cardinality: Cardinality,
    pub window: (i64, i64),
    pub disorder: Option<i64>,
    pub grace: i64,
    pub report_after: Option<i64>,
    pub max_jump: i64,
    pub id_for: i64,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub key: String,
    pub time: i64,
    pub id: String,
    pub is_filtered: bool,
}

/// A row's kind, left, right, and the kind that it corrects.
pub type Line = (Kind, Option<String>, Option<String>, Option<Kind>);

#[derive(Debug, Default)]
pub struct Outcome {
    pub lines: Vec<Line>,
    pub ambiguous: u64,
    pub cut_short: [u64; 2],
    /// For each side, the last row that each record was in.
    pub standing: [Vec<Kind>; 2],
}

struct Fact<'a> {
    input: &'a Input,
    side: usize,
    effective: i64,
    is_admitted: bool,
    is_reported: bool,
    partners: Vec<usize>,
    last_row: Option<Kind>,
}

struct World<'a> {
    settings: &'a Settings,
    /// In the order of taking effect.
    facts: Vec<Fact<'a>>,
    outcome: Outcome,
}

/// The high mark after each record of a partition.
fn high_marks(partition: &[Input], max_jump: i64) -> Vec<i64> {
    let mut marks: Vec<i64> = Vec::new();
    for (position, record) in partition.iter().enumerate() {
        let before = marks.last().copied().unwrap_or(record.time);
        let last_eight = partition[position.saturating_sub(7)..=position].iter().map(|record| record.time);
        marks.push(before.max(if record.time - before > max_jump {
            last_eight.min().unwrap()
        } else {
            record.time
        }));
    }
    marks
}

pub fn join(settings: &Settings, sides: &[Vec<Vec<Input>>; 2]) -> Outcome {
    let (mut facts, mut input_end) = (Vec::new(), i64::MIN);
    for (side, partition) in
        sides.iter().enumerate().flat_map(|(side, all)| all.iter().map(move |each| (side, each)))
    {
        let marks = high_marks(partition, settings.max_jump);
        for (position, input) in partition.iter().enumerate() {
            let watermark =
                settings.disorder.filter(|_| position > 0).map(|disorder| marks[position - 1] - disorder);
            let effective = input.time.max(watermark.unwrap_or(i64::MIN));
            input_end = input_end.max(if settings.disorder.is_some() { marks[position] } else { input.time });
            if !input.is_filtered {
                facts.push(Fact {
                    input,
                    side,
                    effective,
                    is_admitted: false,
                    is_reported: false,
                    partners: Vec::new(),
                    last_row: None,
                });
            }
        }
    }
    facts.sort_by_key(|fact| fact.effective);

    let mut world = World { settings, facts, outcome: Outcome::default() };
    let arrivals = world.facts.iter().enumerate().map(|(number, fact)| (fact.effective, false, number));
    let reports = (0..world.facts.len()).map(|number| (world.report_time(number), true, number));
    let mut happenings: Vec<_> = arrivals.chain(reports).collect();
    happenings.sort();
    for (instant, is_report, number) in happenings {
        match is_report {
            false => world.arrive(number),
            true if world.facts[number].is_admitted => world.report(number, instant > input_end),
            true => {}
        }
    }
    for fact in &world.facts {
        world.outcome.standing[fact.side].push(fact.last_row.expect("every record is in some row"));
    }
    world.outcome
}

impl World<'_> {
    fn report_time(&self, number: usize) -> i64 {
        let fact = &self.facts[number];
        let reach = [self.settings.window.1, -self.settings.window.0][fact.side];
        fact.effective.max(fact.input.time + reach.min(self.settings.report_after.unwrap_or(i64::MAX)))
    }

    fn pairs_once(&self, side: usize) -> bool {
        match self.settings.cardinality {
            Cardinality::OneToOne => true,
            Cardinality::OneToMany | Cardinality::Latest => side == 1,
            Cardinality::ManyToOne => side == 0,
            _ => false,
        }
    }

    fn arrive(&mut self, number: usize) {
        let Settings { window: (lower, upper), grace, id_for, .. } = *self.settings;
        let Fact { input, side, effective, .. } = self.facts[number];
        let same_key =
            self.facts.iter().enumerate().filter(|(_, fact)| fact.is_admitted && fact.input.key == input.key);
        let is_original = |(_, fact): (usize, &Fact)| {
            fact.side == side
                && fact.input.id == input.id
                && effective <= fact.input.time + id_for.max(upper - lower) + grace
        };
        if !input.id.is_empty() && same_key.clone().any(is_original) {
            return self.write_alone(Kind::Duplicate, number);
        }
        if effective - input.time > grace {
            return self.write_alone(Kind::Late, number);
        }
        let can_pair = |(_, fact): &(usize, &Fact)| {
            let delay = if side == 0 { fact.input.time - input.time } else { input.time - fact.input.time };
            fact.side != side
                && (lower..=upper).contains(&delay)
                && (fact.partners.is_empty() || !self.pairs_once(fact.side))
        };
        let mut candidates: Vec<usize> = same_key.filter(can_pair).map(|(other, _)| other).collect();
        candidates.sort_by_key(|&other| self.age(other));
        if self.pairs_once(side) && candidates.len() > 1 {
            self.outcome.ambiguous += 1;
            candidates =
                vec![if self.pairs_once(1 - side) { candidates[0] } else { *candidates.last().unwrap() }];
        }
        self.facts[number].is_admitted = true;
        for other in candidates {
            if side == 0 { self.pair(number, other) } else { self.pair(other, number) }
        }
    }

    fn age(&self, number: usize) -> (i64, usize) {
        (self.facts[number].input.time, number)
    }

    fn newest_partner(&self, left: usize) -> Option<usize> {
        self.facts[left].partners.iter().copied().max_by_key(|&right| self.age(right))
    }

    fn pair(&mut self, left: usize, right: usize) {
        let newest_before = self.newest_partner(left);
        self.facts[left].partners.push(right);
        self.facts[right].partners.push(left);
        if self.settings.cardinality != Cardinality::Latest {
            return self.write_pair(left, right, false);
        }
        let is_newest = self.newest_partner(left) == Some(right);
        if let Some(before) = newest_before {
            self.write_alone(Kind::Superseded, if is_newest { before } else { right });
        }
        if is_newest && self.facts[left].is_reported {
            self.write_pair(left, right, newest_before.is_some());
        }
    }

    fn report(&mut self, number: usize, is_after_input: bool) {
        let side = self.facts[number].side;
        self.facts[number].is_reported = true;
        match self.newest_partner(number) {
            None => {
                self.outcome.cut_short[side] += u64::from(is_after_input);
                self.write_alone([Kind::Pending, Kind::Orphaned][side], number);
            }
            Some(right) if side == 0 && self.settings.cardinality == Cardinality::Latest => {
                self.write_pair(number, right, false)
            }
            Some(_) => {}
        }
    }

    fn write_pair(&mut self, left: usize, right: usize, replaces_pair: bool) {
        let mut reports = [left, right].into_iter().filter_map(|number| self.facts[number].last_row);
        let corrects = reports
            .find(|kind| matches!(kind, Kind::Pending | Kind::Orphaned))
            .or(replaces_pair.then_some(Kind::Matched));
        let kind = if corrects.is_some() { Kind::Corrected } else { Kind::Matched };
        let [left, right] = [left, right].map(|number| {
            self.facts[number].last_row = Some(Kind::Matched);
            Some(self.facts[number].input.name.clone())
        });
        self.outcome.lines.push((kind, left, right, corrects));
    }

    fn write_alone(&mut self, kind: Kind, number: usize) {
        let fact = &mut self.facts[number];
        let corrects = fact.last_row.replace(kind).filter(|&was| was == Kind::Orphaned);
        let name = |side| (fact.side == side).then(|| fact.input.name.clone());
        self.outcome.lines.push((kind, name(0), name(1), corrects));
    }
}
