//! Decides which snapshot a job resumes from. The decision does no I/O, so a table of cases can test it.

use super::snapshots::{SnapshotListing, SnapshotName, last_marked};

/// What the output's cluster says about the job's last transaction.
#[derive(Clone, Copy, Debug)]
pub(super) enum LastCommit {
    /// The job uses no transactions. It delivers a snapshot's rows before it stores the snapshot.
    NoTransactions,
    /// No transaction was committed, or the offset that recorded the last one has expired.
    NotFound,
    /// The last transaction named this snapshot.
    Snapshot(SnapshotName),
}

/// Why a job cannot resume without losing or repeating rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RecoveryError {
    /// The last transaction named this snapshot, and the state does not have it.
    SnapshotMissing(SnapshotName),
    /// The last transaction named this snapshot, and the state has marked a later one as committed.
    KafkaBehindState(SnapshotName),
    /// This snapshot has no mark, and Kafka no longer knows whether its rows were committed.
    CommitInDoubt(SnapshotName),
}

/// The snapshot to resume from, or `None` if the job is to start from the beginning.
pub(super) fn choose_snapshot(
    last_commit: LastCommit,
    listing: &SnapshotListing,
) -> Result<Option<SnapshotName>, RecoveryError> {
    let marked = last_marked(listing);
    match last_commit {
        LastCommit::NoTransactions => Ok(marked),
        LastCommit::NotFound => {
            // A job takes its first snapshot before it sends any row, so that snapshot is never in doubt.
            let last_certain_serial = marked.map_or(1, |marked| marked.serial);
            match listing.keys().rfind(|snapshot| snapshot.serial > last_certain_serial) {
                Some(&unmarked) => Err(RecoveryError::CommitInDoubt(unmarked)),
                None => Ok(marked),
            }
        }
        LastCommit::Snapshot(committed) => {
            if marked.is_some_and(|marked| marked.serial > committed.serial) {
                Err(RecoveryError::KafkaBehindState(committed))
            } else if listing.contains_key(&committed) {
                Ok(Some(committed))
            } else {
                Err(RecoveryError::SnapshotMissing(committed))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::snapshots::SnapshotStatus;
    use super::*;

    /// Parses a listing such as `4-a* 5-b`, in which a star marks a snapshot as committed.
    fn parse_listing(text: &str) -> SnapshotListing {
        let parse_entry = |word: &str| match word.strip_suffix('*') {
            Some(name) => (name.parse().unwrap(), SnapshotStatus::Committed),
            None => (word.parse().unwrap(), SnapshotStatus::Unmarked),
        };
        text.split_whitespace().map(parse_entry).collect()
    }

    #[test]
    fn recovery_follows_the_last_transaction_or_else_the_marks() {
        for (in_kafka, snapshots, expected) in [
            ("not found", "", "start"),
            ("not found", "1-a", "start"),
            ("1-a", "1-a", "1-a"),
            ("4-a", "4-a* 5-b", "4-a"),
            ("5-b", "4-a* 5-b 5-c", "5-b"),
            ("5-b", "4-a*", "missing"),
            ("5-b", "", "missing"),
            ("4-a", "5-b*", "behind"),
            ("not found", "5-b* 5-c", "5-b"),
            ("not found", "4-a* 5-b", "in doubt"),
            ("no transactions", "4-a* 5-b", "4-a"),
            ("no transactions", "1-a", "start"),
        ] {
            let last_commit = match in_kafka {
                "not found" => LastCommit::NotFound,
                "no transactions" => LastCommit::NoTransactions,
                name => LastCommit::Snapshot(name.parse().unwrap()),
            };
            let is_as_expected = match choose_snapshot(last_commit, &parse_listing(snapshots)) {
                Ok(None) => expected == "start",
                Ok(Some(name)) => expected.parse() == Ok(name),
                Err(RecoveryError::SnapshotMissing(_)) => expected == "missing",
                Err(RecoveryError::KafkaBehindState(_)) => expected == "behind",
                Err(RecoveryError::CommitInDoubt(_)) => expected == "in doubt",
            };
            assert!(is_as_expected, "{in_kafka} with {snapshots}");
        }
    }
}
