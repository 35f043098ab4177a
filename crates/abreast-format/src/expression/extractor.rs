//! Finds a group of a regular expression in a text, for `regexp_extract`.
//!
//! This uses the engine beneath the `regex` crate. For a short text, that crate spends more time on borrowing scratch
//! space and on finding the match's bounds than on the groups.

use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};

use regex_automata::meta::{Cache, Regex};
use regex_automata::util::pool::{Pool, PoolGuard};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

type MakeScratch = Box<dyn Fn() -> Scratch + Send + Sync + UnwindSafe + RefUnwindSafe>;

#[derive(Debug)]
pub(super) struct Extractor {
    regex: Regex,
    group: usize,
    /// Finds the places where a match may start, if matches start with one of a few texts.
    prefixes: Option<Prefilter>,
    scratch: Pool<Scratch, MakeScratch>,
}

/// What one thread needs for searching.
#[derive(Debug)]
struct Scratch {
    cache: Cache,
    /// The start and the end of each group, up to the one that is wanted.
    bounds: Vec<Option<NonMaxUsize>>,
}

/// The scratch space that has been borrowed from each extractor, so that a block borrows it only once.
#[derive(Default)]
pub(crate) struct BorrowedScratch<'a>(Vec<(&'a Extractor, PoolGuard<'a, Scratch, MakeScratch>)>);

impl Extractor {
    pub fn new(pattern: &regex::Regex, group: usize) -> Self {
        const VALID: &str = "the `regex` crate has compiled this pattern";
        let tree = syntax::parse(pattern.as_str()).expect(VALID);
        let regex = Regex::builder().build_from_hir(&tree).expect(VALID);
        let for_pool = regex.clone();
        let make_scratch =
            move || Scratch { cache: for_pool.create_cache(), bounds: vec![None; 2 * group + 2] };
        Extractor {
            regex,
            group,
            prefixes: Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, &tree),
            scratch: Pool::new(Box::new(make_scratch)),
        }
    }

    /// Returns where the group lies in the first match, or `None` if there is no match or the group has no part in it.
    #[inline]
    pub fn find<'a>(&'a self, text: &str, borrowed: &mut BorrowedScratch<'a>) -> Option<Range<usize>> {
        let Scratch { cache, bounds } = borrowed.of(self);
        let mut input = Input::new(text);
        let mut search = |input: &Input<'_>| self.regex.search_slots_with(cache, input, bounds).is_some();
        let mut is_found = false;
        if let Some(prefixes) = &self.prefixes {
            // A search from a known start takes one pass, and any other takes three. Trying more than the first start
            // could take quadratic time.
            input.set_start(prefixes.find(text.as_bytes(), input.get_span())?.start);
            is_found = search(&input.clone().anchored(Anchored::Yes));
        }
        if !is_found && !search(&input) {
            return None;
        }
        Some(bounds[2 * self.group]?.get()..bounds[2 * self.group + 1]?.get())
    }
}

impl<'a> BorrowedScratch<'a> {
    #[inline]
    fn of(&mut self, extractor: &'a Extractor) -> &mut Scratch {
        let known = self.0.iter().position(|&(owner, _)| std::ptr::eq(owner, extractor));
        let index = known.unwrap_or_else(|| {
            self.0.push((extractor, extractor.scratch.get()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_those_that_the_regex_crate_finds() {
        let patterns =
            ["a-?([0-9]+)", "(?i)(a|é)(1)?", r"(?-u:\b)a(.)", "^a(-)|(1)$", "(a*)", "(.)1", "a1|(a)|-(a)"];
        let mut rng = fastrand::Rng::with_seed(1);
        for pattern in patterns.map(|pattern| regex::Regex::new(pattern).unwrap()) {
            for group in 0..pattern.captures_len() {
                let extractor = Extractor::new(&pattern, group);
                let mut borrowed = BorrowedScratch::default();
                for _ in 0..500 {
                    let text = String::from_iter(
                        (0..rng.usize(..7)).filter_map(|_| rng.choice(['a', '-', '1', 'É'])),
                    );
                    let expected =
                        pattern.captures(&text).and_then(|groups| Some(groups.get(group)?.range()));
                    assert_eq!(extractor.find(&text, &mut borrowed), expected, "{pattern} {group} {text}");
                }
            }
        }
    }
}
