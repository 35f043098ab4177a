//! A naive model of the diff's rules, and random feeds on which to compare it with the engine.

use abreast::Reason;
use fastrand::Rng;

use crate::cases::pick;

/// Each record is a key and a value.
pub type Feed = Vec<(String, String)>;

#[derive(Debug, PartialEq)]
pub struct DiffOutcome {
    /// The first difference's reason, and for each side the index of its record in that side's feed.
    pub proof: Option<(Reason, [Option<u64>; 2])>,
    pub read: [u64; 2],
    pub peak_lag: u64,
}

/// Reads the feeds in turn, left first, up to the first difference.
pub fn diff(feeds: &[Feed; 2]) -> DiffOutcome {
    let mut outcome = DiffOutcome { proof: None, read: [0; 2], peak_lag: 0 };
    // The side and the index of each record that waits for its counterpart, oldest first.
    let mut waiting: Vec<(usize, usize)> = Vec::new();
    let only_on = |side: usize, position: usize| {
        (
            [Reason::OnlyLeft, Reason::OnlyRight][side],
            [0, 1].map(|each| (each == side).then_some(position as u64)),
        )
    };
    for (position, side) in
        (0..=feeds[0].len().max(feeds[1].len())).flat_map(|position| [(position, 0), (position, 1)])
    {
        let other = 1 - side;
        let other_has_ended = feeds[other].len() < position + side;
        if let Some((key, value)) = feeds[side].get(position) {
            outcome.read[side] += 1;
            match waiting.iter().position(|&(from, at)| from == other && feeds[other][at].0 == *key) {
                Some(oldest) => {
                    let (_, at) = waiting.remove(oldest);
                    let positions = [0, 1].map(|each| Some(if each == side { position } else { at } as u64));
                    outcome.proof = (feeds[other][at].1 != *value).then_some((Reason::Mismatch, positions));
                }
                None if other_has_ended => outcome.proof = Some(only_on(side, position)),
                None => waiting.push((side, position)),
            }
        } else {
            outcome.proof =
                waiting.iter().find(|&&(from, _)| from == other).map(|&(_, at)| only_on(other, at));
        }
        outcome.peak_lag = outcome.peak_lag.max(waiting.len() as u64);
        if outcome.proof.is_some() {
            break;
        }
    }
    outcome
}

/// Two equivalent feeds, in which up to three records are then added, dropped or changed.
pub fn random_feeds(rng: &mut Rng) -> [Feed; 2] {
    let keys = pick(rng, &[1, 3, 30]);
    let length = pick(rng, &[0, 1, 6, 50, 400]);
    let max_delay = pick(rng, &[1, 10, 150]);
    let record = |rng: &mut Rng| {
        let key = rng.usize(..keys);
        let value = rng.usize(..4);
        (key, (format!("{}{key}", "K".repeat(key % 24)), format!("{}{value}", "v".repeat(value * 7))))
    };
    let delays: Vec<usize> = (0..keys).map(|_| rng.usize(..max_delay)).collect();
    let mut records: Vec<_> = (0..length).map(|position| (position, record(rng))).collect();
    let left = records.iter().map(|(_, (_, record))| record.clone()).collect();
    records.sort_by_key(|(position, (key, _))| position + delays[*key]);
    let mut feeds: [Feed; 2] = [left, records.into_iter().map(|(_, (_, record))| record).collect()];
    for _ in 0..pick(rng, &[0, 0, 1, 1, 3]) {
        let feed = &mut feeds[rng.usize(..2)];
        let start =
            if rng.bool() { rng.usize(..=feed.len()) } else { feed.len().saturating_sub(rng.usize(..2)) };
        let end = feed.len().min(start + rng.usize(..2));
        feed.splice(start..end, rng.bool().then(|| record(rng).1));
    }
    feeds
}
