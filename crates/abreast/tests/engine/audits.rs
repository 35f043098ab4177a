//! Runs a diff under any rules, by pushing and from files, and puts what it found in one form.

use std::fs;

use abreast::{Audit, ByteSize, DiffJob, DiffRules, DiffSide, Input, Mode, Reason, Side};
use fastrand::Rng;

use crate::cases::pick;
use crate::diff_model::Feed;

/// A record with this value is a barrier, or under `Mode::Last` a deletion.
pub const MARK: &str = "mark";

/// A difference's reason, and the position of each side's record in it.
pub type Found = (Reason, [Option<usize>; 2]);

#[derive(Debug, PartialEq)]
pub struct Audited {
    pub found: Vec<Found>,
    /// The matched pairs and the records set aside, unless it stopped at a proof.
    pub totals: Option<(u64, [u64; 2])>,
}

impl Audited {
    pub fn sorted(mut self) -> Self {
        self.found.sort();
        self
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.found.iter().map(|&(reason, _)| reason).collect()
    }
}

pub fn rules(mode: Mode, all: bool, lookahead: usize) -> DiffRules {
    let mut rules = DiffRules::default();
    (rules.mode, rules.all, rules.lookahead) = (mode, all, lookahead);
    rules
}

/// Feeds such as `A1 A2 | B1`, where `|` is a mark with an empty key and `A|` one with a key.
pub fn feeds(texts: [&str; 2]) -> [Feed; 2] {
    let record = |word: &str| match word.strip_suffix('|') {
        Some(key) => (key.to_owned(), MARK.to_owned()),
        None => (word[..1].to_owned(), word[1..].to_owned()),
    };
    texts.map(|text| text.split_whitespace().map(record).collect())
}

/// Pushes in turn, or with `rng` in a random order. With `has_ids`, a value is also its record's id.
pub fn pushed(feeds: &[Feed; 2], rules: &DiffRules, has_ids: bool, rng: Option<&mut Rng>) -> Audited {
    let longest = feeds[0].len().max(feeds[1].len());
    let mut turns: Vec<usize> = (0..=longest)
        .flat_map(|position| (0..2).filter(move |&side| position <= feeds[side].len()))
        .collect();
    if let Some(rng) = rng {
        match rng.u8(..4) {
            0 => turns.sort(),
            1 => turns.sort_by(|one, other| other.cmp(one)),
            _ => rng.shuffle(&mut turns),
        }
    }
    let (mut audit, mut found, mut rest) =
        (Audit::new(rules).unwrap(), Vec::new(), feeds.each_ref().map(|feed| feed.iter()));
    for turn in turns {
        let side = Side::BOTH[turn];
        found.extend(match rest[turn].next() {
            None => audit.end(side),
            Some((key, value)) if value == MARK && rules.mode == Mode::Last => {
                audit.push_deletion(side, key, value)
            }
            Some((key, value)) if value == MARK => audit.push_barrier(side, key, value),
            Some((key, value)) => audit.push_with_id(side, key, if has_ids { value } else { "" }, value),
        });
    }
    let is_whole = rules.all || found.is_empty();
    assert!(!is_whole || audit.lag() == 0);
    let found = found.into_iter().map(|each| {
        (each.reason, [each.left, each.right].map(|item| item.map(|item| item.position as usize)))
    });
    Audited {
        found: found.collect(),
        totals: is_whole.then(|| (audit.matched(), Side::BOTH.map(|side| audit.set_aside(side)))),
    }
}

/// Reads CSV and JSON Lines, with any number of threads and any size of block.
pub fn from_files(feeds: &[Feed; 2], rules: &DiffRules, has_ids: bool, rng: &mut Rng) -> Audited {
    let folder = tempfile::tempdir().unwrap();
    let has_marks = feeds.iter().flatten().any(|(_, value)| value == MARK);
    let [left, right] = [0, 1].map(|side| {
        let is_csv = rng.bool();
        let line = |(key, value): &(String, String)| match (is_csv, if value == MARK { "" } else { value }) {
            (true, id) => format!("{value},{key},{id}\n"),
            (false, id) => format!("{{\"key\":\"{key}\",\"id\":\"{id}\",\"value\":\"{value}\"}}\n"),
        };
        let path = folder.path().join(side.to_string());
        let header = if is_csv { "value,key,id\n" } else { "\n" };
        fs::write(&path, header.to_owned() + &feeds[side].iter().map(line).collect::<String>()).unwrap();
        let mut side = DiffSide::new(Input::new(path), ["key"]);
        side.id.extend(has_ids.then(|| "id".to_owned()));
        let marker = if rules.mode == Mode::Last { &mut side.deleted } else { &mut side.barrier };
        marker.extend(has_marks.then(|| ("value".to_owned(), MARK.to_owned())));
        side
    });
    let mut job = DiffJob::new(left, right);
    job.rules = rules.clone();
    job.resources.threads = Some(pick(rng, &[1, 2, 4, 7]));
    job.resources.block_size = Some(ByteSize(pick(rng, &[1, 100, 1_500, 100_000])));
    let mut all = Vec::new();
    let verdict = job.run_with(|difference| all.push(difference.clone())).unwrap();
    all.extend(verdict.proof.clone().filter(|_| !rules.all));
    let found = all.iter().map(|each| {
        (
            each.reason,
            Side::BOTH.map(|side| each.records[side].as_ref().map(|located| located.line as usize - 2)),
        )
    });
    let set_aside = Side::BOTH.map(|side| verdict.set_aside().map(|(_, counts)| counts[side]).sum());
    let matched = verdict.matched.or(verdict.is_equivalent().then_some(verdict.read[Side::Left]));
    Audited { found: found.collect(), totals: matched.map(|matched| (matched, set_aside)) }
}
