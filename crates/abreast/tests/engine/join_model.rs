//! A naive model of the join's rules. It shares no code with the engine, never forgets a record, and searches
//! all the records each time. Side 0 is the left, and side 1 is the right.

use abreast::{Cardinality, Kind};

/// A join's rules. Times and durations are whole seconds.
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
pub struct ModelRecord {
    pub name: String,
    pub key: String,
    pub time: i64,
    pub id: String,
    pub is_filtered: bool,
}

/// A row, which has its records' names.
#[derive(Debug, PartialEq)]
pub struct ModelRow {
    pub kind: Kind,
    pub left: Option<String>,
    pub right: Option<String>,
    pub corrects: Option<Kind>,
}

#[derive(Debug, Default)]
pub struct JoinOutcome {
    pub rows: Vec<ModelRow>,
    pub ambiguous: u64,
    pub cut_short: [u64; 2],
    /// For each record of each side, the kind of the last row that it was in. A corrected pair counts as
    /// matched.
    pub final_kinds: [Vec<Kind>; 2],
}

struct RecordState<'a> {
    record: &'a ModelRecord,
    side: usize,
    effective: i64,
    is_admitted: bool,
    is_reported: bool,
    partners: Vec<usize>,
    last_row: Option<Kind>,
}

struct Model<'a> {
    settings: &'a Settings,
    /// In the order in which the records take effect. Methods refer to a record by its index here.
    states: Vec<RecordState<'a>>,
    outcome: JoinOutcome,
}

/// The high mark after each record of a partition.
fn high_marks(partition: &[ModelRecord], max_jump: i64) -> Vec<i64> {
    let mut marks: Vec<i64> = Vec::new();
    for (position, record) in partition.iter().enumerate() {
        let before = marks.last().copied().unwrap_or(record.time);
        let last_eight = partition[position.saturating_sub(7)..=position].iter().map(|record| record.time);
        let is_jump = record.time - before > max_jump;
        let believed = if is_jump { last_eight.min().unwrap() } else { record.time };
        marks.push(before.max(believed));
    }
    marks
}

pub fn join(settings: &Settings, sides: &[Vec<Vec<ModelRecord>>; 2]) -> JoinOutcome {
    let mut states = Vec::new();
    let mut input_end = i64::MIN;
    for (side, partition) in
        sides.iter().enumerate().flat_map(|(side, all)| all.iter().map(move |each| (side, each)))
    {
        let marks = high_marks(partition, settings.max_jump);
        for (position, record) in partition.iter().enumerate() {
            let watermark =
                settings.disorder.filter(|_| position > 0).map(|disorder| marks[position - 1] - disorder);
            let effective = record.time.max(watermark.unwrap_or(i64::MIN));
            input_end =
                input_end.max(if settings.disorder.is_some() { marks[position] } else { record.time });
            if !record.is_filtered {
                states.push(RecordState {
                    record,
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
    states.sort_by_key(|state| state.effective);

    let mut model = Model { settings, states, outcome: JoinOutcome::default() };
    let arrivals = model.states.iter().enumerate().map(|(index, state)| (state.effective, false, index));
    let reports = (0..model.states.len()).map(|index| (model.report_time(index), true, index));
    // At any one instant, every arrival comes before every report, since `false` sorts first.
    let mut events: Vec<_> = arrivals.chain(reports).collect();
    events.sort();
    for (instant, is_report, index) in events {
        if !is_report {
            model.arrive(index);
        } else if model.states[index].is_admitted {
            model.report(index, instant > input_end);
        }
    }
    for state in &model.states {
        model.outcome.final_kinds[state.side].push(state.last_row.expect("every record is in some row"));
    }
    model.outcome
}

impl Model<'_> {
    fn report_time(&self, index: usize) -> i64 {
        let state = &self.states[index];
        let reach = [self.settings.window.1, -self.settings.window.0][state.side];
        state.effective.max(state.record.time + reach.min(self.settings.report_after.unwrap_or(i64::MAX)))
    }

    fn has_one_partner_at_most(&self, side: usize) -> bool {
        match self.settings.cardinality {
            Cardinality::OneToOne => true,
            Cardinality::OneToMany | Cardinality::Latest => side == 1,
            Cardinality::ManyToOne => side == 0,
            _ => false,
        }
    }

    fn arrive(&mut self, index: usize) {
        let Settings { window: (lower, upper), grace, id_for, .. } = *self.settings;
        let RecordState { record, side, effective, .. } = self.states[index];
        let same_key = self
            .states
            .iter()
            .enumerate()
            .filter(|(_, state)| state.is_admitted && state.record.key == record.key);
        let is_original = |(_, state): (usize, &RecordState)| {
            state.side == side
                && state.record.id == record.id
                && effective <= state.record.time + id_for.max(upper - lower) + grace
        };
        if !record.id.is_empty() && same_key.clone().any(is_original) {
            return self.write_alone(Kind::Duplicate, index);
        }
        if effective - record.time > grace {
            return self.write_alone(Kind::Late, index);
        }
        let can_pair = |(_, state): &(usize, &RecordState)| {
            let delay =
                if side == 0 { state.record.time - record.time } else { record.time - state.record.time };
            state.side != side
                && (lower..=upper).contains(&delay)
                && (state.partners.is_empty() || !self.has_one_partner_at_most(state.side))
        };
        let mut candidates: Vec<usize> = same_key.filter(can_pair).map(|(other, _)| other).collect();
        candidates.sort_by_key(|&other| self.age_order(other));
        if self.has_one_partner_at_most(side) && candidates.len() > 1 {
            self.outcome.ambiguous += 1;
            candidates = vec![if self.has_one_partner_at_most(1 - side) {
                candidates[0]
            } else {
                *candidates.last().unwrap()
            }];
        }
        self.states[index].is_admitted = true;
        for other in candidates {
            if side == 0 { self.pair(index, other) } else { self.pair(other, index) }
        }
    }

    /// Sorts records from the oldest to the newest: by time, and then by the order of taking effect.
    fn age_order(&self, index: usize) -> (i64, usize) {
        (self.states[index].record.time, index)
    }

    fn newest_partner(&self, left: usize) -> Option<usize> {
        self.states[left].partners.iter().copied().max_by_key(|&right| self.age_order(right))
    }

    fn pair(&mut self, left: usize, right: usize) {
        let newest_before = self.newest_partner(left);
        self.states[left].partners.push(right);
        self.states[right].partners.push(left);
        if self.settings.cardinality != Cardinality::Latest {
            return self.write_pair(left, right, false);
        }
        let is_newest = self.newest_partner(left) == Some(right);
        if let Some(before) = newest_before {
            self.write_alone(Kind::Superseded, if is_newest { before } else { right });
        }
        if is_newest && self.states[left].is_reported {
            self.write_pair(left, right, newest_before.is_some());
        }
    }

    fn report(&mut self, index: usize, is_after_input: bool) {
        let side = self.states[index].side;
        self.states[index].is_reported = true;
        match self.newest_partner(index) {
            None => {
                self.outcome.cut_short[side] += u64::from(is_after_input);
                self.write_alone([Kind::Pending, Kind::Orphaned][side], index);
            }
            Some(right) if side == 0 && self.settings.cardinality == Cardinality::Latest => {
                self.write_pair(index, right, false)
            }
            Some(_) => {}
        }
    }

    fn write_pair(&mut self, left: usize, right: usize, replaces_pair: bool) {
        let mut reports = [left, right].into_iter().filter_map(|index| self.states[index].last_row);
        let corrects = reports
            .find(|kind| matches!(kind, Kind::Pending | Kind::Orphaned))
            .or(replaces_pair.then_some(Kind::Matched));
        let kind = if corrects.is_some() { Kind::Corrected } else { Kind::Matched };
        let [left, right] = [left, right].map(|index| {
            self.states[index].last_row = Some(Kind::Matched);
            Some(self.states[index].record.name.clone())
        });
        self.outcome.rows.push(ModelRow { kind, left, right, corrects });
    }

    fn write_alone(&mut self, kind: Kind, index: usize) {
        let state = &mut self.states[index];
        let corrects = state.last_row.replace(kind).filter(|&was| was == Kind::Orphaned);
        let name = |side| (state.side == side).then(|| state.record.name.clone());
        self.outcome.rows.push(ModelRow { kind, left: name(0), right: name(1), corrects });
    }
}
