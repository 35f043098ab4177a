//! Looks at a block ahead of the join, for one fact at a time.

use abreast_core::Timestamp;

use crate::cell::Cell;
use crate::scan::{Visitor, all_fields, scan};
use crate::text::{Extent, Texts};
use crate::time::{Evidence, TimeParser};
use crate::{Block, Fault};

struct Readable<F>(F);

impl<F: FnMut(Extent, u64, &[Cell])> Visitor for Readable<F> {
    #[inline(always)]
    fn record(&mut self, text: Extent, line: u64, cells: &[Cell]) {
        self.0(text, line, cells);
    }

    fn unreadable(&mut self, _: Extent, _: u64, _: Fault) {}
}

#[inline(always)]
fn each_time_text(block: &Block, time: &[String], mut take: impl FnMut(u64, &[u8])) {
    let mut texts = Texts::new(&block.bytes);
    let mut visitor = Readable(|_, line, cells: &[Cell]| {
        let text = texts.joined(cells, b' ');
        take(line, texts.get(text));
    });
    scan(block, time, &mut visitor);
}

/// The first and the earliest of the usable times in the fields named `time`.
pub fn first_and_earliest(block: &Block, time: &[String]) -> Option<(Timestamp, Timestamp)> {
    let (mut parser, mut first, mut earliest) = (TimeParser::new(&block.layout.times), None, Timestamp::END);
    each_time_text(block, time, |_, text| {
        if let Ok(time) = parser.parse(text) {
            first.get_or_insert(time);
            earliest = earliest.min(time);
        }
    });
    Some((first?, earliest))
}

/// Hands `take` what each time shows, with its line and text, until `take` returns false.
pub fn evidence(block: &Block, time: &[String], mut take: impl FnMut(Evidence, u64, &[u8]) -> bool) {
    let mut wants_more = true;
    each_time_text(block, time, |line, text| {
        if wants_more && let Some(evidence) = Evidence::of(text) {
            wants_more = take(evidence, line, text);
        }
    });
}

/// The names of the records' fields, in order of first appearance.
pub fn field_names(block: &Block) -> Vec<String> {
    let (mut names, mut known) = (Vec::new(), foldhash::HashSet::default());
    let mut visitor = Readable(|text: Extent, _, _: &[Cell]| {
        for (name, _) in all_fields(&block.layout.syntax, text.of(&block.bytes)) {
            if known.insert(name.clone()) {
                names.push(String::from_utf8_lossy(&name).into_owned());
            }
        }
    });
    scan(block, &[], &mut visitor);
    names
}
