//! Notices times that were read as seconds since 1970, and that are all dates such as `260301`.

use abreast_core::Timestamp;
use abreast_format::time::parse_time;
use serde::{Deserialize, Serialize};

/// Each pattern, with the positions of the year, the month and the day among its three pairs of digits.
const PATTERNS: [(&str, [usize; 3]); 3] =
    [("%y%m%d", [0, 1, 2]), ("%d%m%y", [2, 1, 0]), ("%m%d%y", [2, 0, 1])];

/// A set of [`PATTERNS`], with a bit for each.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SixDigitDates(u8);

impl SixDigitDates {
    pub const ANY: SixDigitDates = SixDigitDates(0b111);

    /// Keeps the patterns under which each of these times is a date. Any ordinary time ends the work at once.
    pub fn narrow(&mut self, times: impl Iterator<Item = Timestamp>) {
        let mut previous = None;
        for time in times {
            if self.0 == 0 {
                return;
            }
            if previous.replace(time) != Some(time) {
                self.0 &= fitting_patterns(time);
            }
        }
    }

    pub fn shared_with(self, other: SixDigitDates) -> Self {
        SixDigitDates(self.0 & other.0)
    }

    pub fn patterns(self) -> impl Iterator<Item = &'static str> {
        let numbered = PATTERNS.iter().enumerate();
        numbered.filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, (pattern, _))| *pattern)
    }
}

fn fitting_patterns(time: Timestamp) -> u8 {
    let number = time.as_nanos() / 1_000_000_000;
    if time != Timestamp::from_secs(number) || !(10_000..1_000_000).contains(&number) {
        return 0;
    }
    let pairs = [number / 10_000, number / 100 % 100, number % 100];
    let is_date = |positions: &[usize; 3]| {
        let [year, month, day] = positions.map(|position| pairs[position]);
        parse_time(&format!("20{year:02}-{month:02}-{day:02}")).is_some()
    };
    PATTERNS.iter().enumerate().map(|(bit, (_, positions))| u8::from(is_date(positions)) << bit).sum()
}
