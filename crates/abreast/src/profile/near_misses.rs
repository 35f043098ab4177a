//! What suggests that records belong together, though a join would not pair them.

use std::collections::BTreeMap;

use abreast_core::{Side, Span};
use abreast_format::{display_key, excerpt, key_fields};

use super::findings::NearMiss;
use super::sample::{Kept, Sample, Texts, by_key, fixed_hash};
use crate::base::words::{count, percent};

/// Delays are counted by the minute up to this many hours either way, which covers all time zones.
const HOURS: i64 = 27;

fn without_zero_fraction(field: &[u8]) -> &[u8] {
    let end = field
        .iter()
        .rposition(|&byte| byte != b'0')
        .filter(|&point| field[point] == b'.' && point + 1 < field.len());
    &field[..end.unwrap_or(field.len())]
}

fn without_leading_zeros(field: &[u8]) -> &[u8] {
    &field[field.iter().take_while(|&&byte| byte == b'0').count()..]
}

fn write_lower_case(out: &mut Vec<u8>, field: &[u8]) {
    if field.is_ascii() {
        out.extend(field.iter().map(u8::to_ascii_lowercase));
    } else {
        out.extend(String::from_utf8_lossy(field).to_uppercase().to_lowercase().bytes());
    }
}

/// A hash that keys share if they are equal but for case, leading zeros or a trailing `.0`.
#[inline]
pub(super) fn loose_hash(key: &[u8], scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    for field in key_fields(key) {
        write_lower_case(scratch, without_leading_zeros(without_zero_fraction(field)));
        scratch.push(0);
    }
    fixed_hash(&scratch[..])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    Case,
    LeadingZeros,
    ZeroFraction,
}

impl Spelling {
    /// How two keys with one loose hash differ; if in several ways, the one that no flag undoes.
    fn between(one: &[u8], other: &[u8]) -> Spelling {
        let trimmed_by =
            |trim: fn(&[u8]) -> &[u8], key| key_fields(key).map(move |field| field.len() - trim(field).len());
        let differs_in = |trim| !trimmed_by(trim, one).eq(trimmed_by(trim, other));
        match (differs_in(without_zero_fraction), differs_in(without_leading_zeros)) {
            (true, _) => Spelling::ZeroFraction,
            (false, true) => Spelling::LeadingZeros,
            (false, false) => Spelling::Case,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct NearMisses {
    /// How many pairs each would give, and the first two keys in the order of their texts.
    spellings: BTreeMap<Spelling, (u64, [String; 2])>,
    by_minute: Vec<u64>,
    pairs: u64,
    /// How many pairs have their right before their left, and how many after.
    by_sign: [u64; 2],
}

impl Default for NearMisses {
    fn default() -> Self {
        NearMisses {
            spellings: BTreeMap::new(),
            by_minute: vec![0; 2 * 60 * HOURS as usize],
            pairs: 0,
            by_sign: [0; 2],
        }
    }
}

impl NearMisses {
    #[inline]
    pub fn add_delay(&mut self, delay: Span) {
        let minute = delay.as_nanos().div_euclid(60_000_000_000) + 60 * HOURS;
        self.by_minute.get_mut(minute as usize).into_iter().for_each(|count| *count += 1);
        self.by_sign[usize::from(delay > Span::ZERO)] += u64::from(delay != Span::ZERO);
        self.pairs += 1;
    }

    /// Takes the records of keys that share a loose hash.
    pub fn add_alike(&mut self, alike: &[Kept], texts: &Texts) {
        let alone =
            |side: Side| by_key(alike).find(|records| records.iter().all(|record| record.side == side));
        if let (Some(lefts), Some(rights)) = (alone(Side::Left), alone(Side::Right)) {
            let keys = [texts.key(&lefts[0]), texts.key(&rights[0])];
            self.add_spelling(
                Spelling::between(keys[0], keys[1]),
                lefts.len().min(rights.len()) as u64,
                keys.map(display_key),
            );
        }
    }

    fn add_spelling(&mut self, spelling: Spelling, pairs: u64, example: [String; 2]) {
        let known = self.spellings.entry(spelling).or_insert((0, example.clone()));
        *known = (known.0 + pairs, example.min(known.1.clone()));
    }

    pub fn add(&mut self, other: NearMisses) {
        other
            .spellings
            .into_iter()
            .for_each(|(spelling, (pairs, example))| self.add_spelling(spelling, pairs, example));
        let own = self.by_minute.iter_mut().chain(&mut self.by_sign);
        own.zip(other.by_minute.iter().chain(&other.by_sign)).for_each(|(own, other)| *own += other);
        self.pairs += other.pairs;
    }

    /// The whole number of hours at which most delays start all at once, and how many do.
    fn bunch(&self) -> Option<(i64, u64)> {
        let from = |minute: i64| self.by_minute[(minute + 60 * HOURS) as usize..][..20].iter().sum::<u64>();
        let bunch = |hours: i64| {
            let [before, at, after] = [-25, -5, 15].map(|minutes| from(60 * hours + minutes));
            (at >= 3.max(self.pairs / 100) && at >= 5 * before && 2 * at >= after).then_some((hours, at))
        };
        let bunches: Vec<_> = (1 - HOURS..HOURS).filter(|&hours| hours != 0).filter_map(bunch).collect();
        // Times that are all whole hours bunch everywhere.
        bunches.iter().copied().max_by_key(|&(_, pairs)| pairs).filter(|_| bunches.len() <= 2)
    }

    pub fn list(&self, sample: &Sample) -> Vec<NearMiss> {
        let of_spelling = |(spelling, (pairs, example)): (&Spelling, &(u64, [String; 2]))| {
            let (kind, how, remedy) = match spelling {
                Spelling::Case => ("case", "case", "--ignore-case pairs them."),
                Spelling::LeadingZeros => {
                    ("leading-zeros", "leading zeros", "One side has probably been through a number column.")
                }
                Spelling::ZeroFraction => (
                    "trailing-zero",
                    "a trailing .0",
                    "One side has probably been through a column of floats.",
                ),
            };
            let (pairs, [left, right]) =
                (sample.scaled(*pairs), example.each_ref().map(|key| excerpt(key.as_bytes())));
            let description = format!(
                "{} would form if keys that are equal but for {how} were one, such as '{left}' and '{right}'. {remedy}",
                count(pairs, "more pair")
            );
            NearMiss { kind, pairs, description }
        };
        let mut all: Vec<NearMiss> = self.spellings.iter().map(of_spelling).collect();
        let (bunch, share) = (self.bunch(), |pairs: u64| percent(pairs as f64 / self.pairs as f64));
        if let Some((hours, pairs)) = bunch {
            let description = format!(
                "{} of the delays are bunched at {hours}h, which suggests a time zone. If one side has local times \
                 with no offset, pass --left-timezone or --right-timezone.",
                share(pairs)
            );
            all.push(NearMiss { kind: "time-zone", pairs: sample.scaled(pairs), description });
        }
        let [negative, positive] = self.by_sign;
        if negative > 9 * positive
            && 2 * negative > self.pairs
            && bunch.is_none_or(|(_, pairs)| 2 * pairs < negative)
        {
            let description = format!(
                "In {} of the pairs the right comes first, so the sides look swapped. LEFT is what happens first. If \
                 it is, one side may have local times, which --left-timezone or --right-timezone corrects.",
                share(negative)
            );
            all.push(NearMiss { kind: "swapped", pairs: sample.scaled(negative), description });
        }
        all
    }
}
