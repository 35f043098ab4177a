//! Decides which snapshot a job goes on from.

use super::snapshots::{Listing, Name, last_marked};

/// What the brokers have.
#[derive(Clone, Copy, Debug)]
pub(super) enum Committed {
    /// No transactions are used. A snapshot's rows were delivered before it was written.
    NotAsked,
    /// Nothing was committed, or the offset has expired.
    Nothing,
    Name(Name),
}

/// Why a job cannot go on without losing or repeating rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Impasse {
    /// The state lacks the committed snapshot.
    Missing(Name),
    /// The state has a later one than the brokers.
    Behind(Name),
    /// Nothing says whether this one's rows were committed.
    InDoubt(Name),
}

pub(super) fn choose(committed: Committed, listing: &Listing) -> Result<Option<Name>, Impasse> {
    let marked = last_marked(listing).map(|(name, _)| name);
    // The first snapshot comes before any row.
    let is_later = |name: &&Name| name.serial > marked.map_or(1, |marked| marked.serial);
    match committed {
        Committed::NotAsked => Ok(marked),
        Committed::Nothing => {
            listing.keys().rfind(is_later).map_or(Ok(marked), |&name| Err(Impasse::InDoubt(name)))
        }
        Committed::Name(name) if marked.is_some_and(|marked| marked.serial > name.serial) => {
            Err(Impasse::Behind(name))
        }
        Committed::Name(name) if listing.contains_key(&name) => Ok(Some(name)),
        Committed::Name(name) => Err(Impasse::Missing(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::snapshots::Standing;
    use super::*;

    #[test]
    fn recovery_goes_by_the_transaction_and_else_by_the_marks() {
        // A star marks a snapshot as committed.
        for (committed, snapshots, expected) in [
            ("none", "", "start"),
            ("none", "1-a", "start"),
            ("1-a", "1-a", "1-a"),
            ("4-a", "4-a* 5-b", "4-a"),
            ("5-b", "4-a* 5-b 5-c", "5-b"),
            ("5-b", "4-a*", "missing"),
            ("5-b", "", "missing"),
            ("4-a", "5-b*", "behind"),
            ("none", "5-b* 5-c", "5-b"),
            ("none", "4-a* 5-b", "in doubt"),
            ("unasked", "4-a* 5-b", "4-a"),
            ("unasked", "1-a", "start"),
        ] {
            let standing =
                |word: &str| if word.ends_with('*') { Standing::Committed } else { Standing::Unmarked };
            let listing = snapshots
                .split_whitespace()
                .map(|word| (word.trim_end_matches('*').parse().unwrap(), standing(word)))
                .collect();
            let asked = match committed {
                "none" => Committed::Nothing,
                "unasked" => Committed::NotAsked,
                name => Committed::Name(name.parse().unwrap()),
            };
            let is_right = match choose(asked, &listing) {
                Ok(None) => expected == "start",
                Ok(Some(name)) => expected.parse() == Ok(name),
                Err(Impasse::Missing(_)) => expected == "missing",
                Err(Impasse::Behind(_)) => expected == "behind",
                Err(Impasse::InDoubt(_)) => expected == "in doubt",
            };
            assert!(is_right, "{committed} with {snapshots}");
        }
    }
}
