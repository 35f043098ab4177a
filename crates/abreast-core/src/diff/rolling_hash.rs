//! A polynomial rolling hash over runs of consecutive fingerprints.

const BASE: u64 = 0x9E37_79B9_7F4A_7C15;

/// The hash of each run of `length` fingerprints, in order, at a constant cost each.
pub(super) fn rolling_hashes(fingerprints: &[u64], length: usize) -> impl Iterator<Item = u64> + '_ {
    let append = |hash: u64, fingerprint: &u64| hash.wrapping_mul(BASE).wrapping_add(*fingerprint);
    let (start, rest) = fingerprints.split_at((length - 1).min(fingerprints.len()));
    let mut hash = start.iter().fold(0, append);
    let weight_of_first = BASE.wrapping_pow(length as u32 - 1);
    rest.iter().zip(fingerprints).map(move |(last, first)| {
        let whole = append(hash, last);
        hash = whole.wrapping_sub(first.wrapping_mul(weight_of_first));
        whole
    })
}

#[cfg(test)]
mod tests {
    use super::rolling_hashes;

    #[test]
    fn the_hash_of_a_run_does_not_depend_on_its_offset() {
        let fingerprints = [5, 1, 2, 3, 9, 1, 2, 3];
        let hashes: Vec<u64> = rolling_hashes(&fingerprints, 3).collect();
        let alone: Vec<u64> = fingerprints.windows(3).flat_map(|run| rolling_hashes(run, 3)).collect();
        assert_eq!(hashes, alone);
        assert!(hashes.len() == 6 && hashes[1] == hashes[5] && hashes[0] != hashes[1]);
        assert_eq!(rolling_hashes(&fingerprints, 9).count(), 0);
    }
}
