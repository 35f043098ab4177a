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

    fn quick_fields(&self) -> Option<[usize; 3]> {
        None
    }

    fn quick(&mut self, _: Extent, _: u64, _: impl Fn(usize) -> Option<Extent>) -> bool {
        false
    }
}

/// Hands on each record's line and the text of its time.
struct Times<'a, F> {
    texts: Texts<'a>,
    fields: usize,
    take: F,
}

impl<F: FnMut(u64, &[u8])> Visitor for Times<'_, F> {
    fn record(&mut self, _: Extent, line: u64, cells: &[Cell]) {
        let text = self.texts.joined(cells, b' ');
        (self.take)(line, self.texts.get(text));
    }

    fn unreadable(&mut self, _: Extent, _: u64, _: Fault) {}

    fn quick_fields(&self) -> Option<[usize; 3]> {
        (self.fields == 1).then_some([0; 3])
    }

    #[inline(always)]
    fn quick(&mut self, _: Extent, line: u64, plain: impl Fn(usize) -> Option<Extent>) -> bool {
        plain(0).map(|time| (self.take)(line, time.of(self.texts.block))).is_some()
    }
}

fn each_time_text(block: &Block, time: &[String], take: impl FnMut(u64, &[u8])) {
    scan(block, time, &mut Times { texts: Texts::new(&block.bytes), fields: time.len(), take });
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
