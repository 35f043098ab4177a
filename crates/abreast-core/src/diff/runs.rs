//! Hashes of runs of consecutive fingerprints.

const BASE: u64 = 0x9E37_79B9_7F4A_7C15;

/// The hash of each run of `length` fingerprints, in order, at a constant cost each.
pub(super) fn run_hashes(prints: &[u64], length: usize) -> impl Iterator<Item = u64> + '_ {
    let append = |hash: u64, print: &u64| hash.wrapping_mul(BASE).wrapping_add(*print);
    let (start, rest) = prints.split_at((length - 1).min(prints.len()));
    let (mut hash, weight_of_first) = (start.iter().fold(0, append), BASE.wrapping_pow(length as u32 - 1));
    rest.iter().zip(prints).map(move |(last, first)| {
        let whole = append(hash, last);
        hash = whole.wrapping_sub(first.wrapping_mul(weight_of_first));
        whole
    })
}

#[cfg(test)]
mod tests {
    use super::run_hashes;

    #[test]
    fn a_runs_hash_does_not_depend_on_where_it_is() {
        let prints = [5, 1, 2, 3, 9, 1, 2, 3];
        let hashes: Vec<u64> = run_hashes(&prints, 3).collect();
        let alone: Vec<u64> = prints.windows(3).flat_map(|run| run_hashes(run, 3)).collect();
        assert_eq!(hashes, alone);
        assert!(hashes.len() == 6 && hashes[1] == hashes[5] && hashes[0] != hashes[1]);
        assert_eq!(run_hashes(&prints, 9).count(), 0);
    }
}
