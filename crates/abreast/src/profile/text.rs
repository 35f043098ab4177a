//! A profile, for people.

use std::fmt::{self, Display, Formatter};

use abreast_core::Side;
use abreast_format::message::line_word;
use abreast_format::time::display_time;

use super::findings::{Profile, RepeatedIds, TradeOff};
use crate::base::distribution::{Bar, Distribution};
use crate::base::words::{Align, count, grouped, percent, roughly, shortened, table};

/// How many bars a histogram has, and how many characters the longest takes.
const DELAY_BARS: usize = 12;
const DISORDER_BARS: usize = 5;
const BAR_WIDTH: u64 = 30;

impl Distribution {
    /// `min 2s, median 35s, …`, or `None` if it is empty.
    pub(crate) fn in_words(&self) -> Option<String> {
        let quantiles =
            [("min", 0.0), ("median", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];
        let each =
            quantiles.iter().map(|&(name, share)| Some(format!("{name} {}", roughly(self.quantile(share)?))));
        Some(each.collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn drawn(&self, most: usize) -> String {
        let bars = self.bars(most);
        let highest = bars.iter().map(|bar| bar.count).max().unwrap_or(0).max(1);
        let row = |&Bar { from, to, count }: &Bar| {
            let eighths = (u128::from(count) * u128::from(8 * BAR_WIDTH)).div_ceil(highest.into()) as usize;
            let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
            [
                if from == to { String::new() } else { format!("{from} to") },
                to.to_string(),
                grouped(count),
                bar,
            ]
        };
        table(
            &bars.iter().map(row).collect::<Vec<_>>(),
            [Align::Right, Align::Right, Align::Right, Align::Left],
        )
    }
}

impl TradeOff {
    pub(crate) const HEADINGS: [&str; 8] =
        ["within", "caught", "lost", "matched", "pending", "orphaned", "peak open", "memory"];

    pub(crate) fn cells(&self) -> [String; 8] {
        let TradeOff { within, caught, lost, matched, pending, orphaned, peak_open, memory } = *self;
        let memory = format!("{} MiB", grouped(memory.0.div_ceil(1 << 20)));
        let [lost, matched, pending, orphaned, peak_open] =
            [lost, matched, pending, orphaned, peak_open].map(grouped);
        [within.to_string(), percent(caught), lost, matched, pending, orphaned, peak_open, memory]
    }
}

impl Profile {
    /// Each place that has records, with a count for each side.
    pub(crate) fn places(&self) -> impl Iterator<Item = (String, [u64; 2])> {
        let [left, right] = Side::BOTH.map(|side| self.sides[side].places());
        let places =
            left.zip(right).map(|((name, left), (_, right))| (name.replace('_', " "), [left, right]));
        places.enumerate().filter(|&(nth, (_, counts))| nth < 3 || counts != [0, 0]).map(|(_, place)| place)
    }

    pub(crate) fn unjudged_in_words(&self) -> String {
        format!(
            "Unjudged records have no counterpart, but the other side's data ends or begins within {} of them.",
            self.horizon
        )
    }

    /// What the keys and ids show, a sentence each.
    pub(crate) fn keys_in_words(&self) -> Vec<String> {
        let shapes = [
            "one record on each side",
            "one left and several rights",
            "several lefts and one right",
            "several on both sides",
        ];
        let keys = self.keys.iter().zip(shapes).filter(|((_, keys), _)| *keys > 0);
        let mut sentences: Vec<String> =
            keys.map(|(&(_, keys), shape)| format!("{} with {shape}.", count(keys, "key"))).collect();
        for (side, repeats) in
            Side::BOTH.into_iter().filter_map(|side| Some((side, self.sides[side].ids.as_ref()?)))
        {
            let RepeatedIds { ids, copies, with_different_content, examples } = repeats;
            let examples: Vec<String> =
                examples.iter().map(|id| format!("'{}'", shortened(id, 40))).collect();
            let repeated = format!(
                "{} repeated, on {}",
                count(*ids, &format!("{side} id")),
                count(*copies, "further record")
            );
            sentences.push(match (ids, with_different_content) {
                (0, _) => format!("No {side} id is repeated."),
                (_, 0) => format!("{repeated}, always with the same content."),
                _ => format!(
                    "{repeated}; {} with different content, such as {}.",
                    grouped(*with_different_content),
                    examples.join(", ")
                ),
            });
        }
        sentences
    }

    /// A sentence about a side's wild times, if it has any.
    pub(crate) fn wild_in_words(&self, side: Side) -> Option<String> {
        let side = Some(&self.sides[side]).filter(|side| side.wild_count > 0)?;
        let each = side.wild.iter().map(|wild| {
            format!(
                "{} at {} {} {}",
                display_time(wild.time),
                shortened(&wild.source, 200),
                line_word(&wild.source),
                wild.line
            )
        });
        let more = if side.wild_count > side.wild.len() as u64 { "; and more" } else { "" };
        Some(format!(
            "Left out, {}: {}{more}.",
            count(side.wild_count, "wild time"),
            each.collect::<Vec<_>>().join("; ")
        ))
    }

    fn write_disorder(&self, f: &mut Formatter<'_>, side: Side) -> fmt::Result {
        let disorder = &self.sides[side].disorder;
        match disorder.in_words().filter(|_| disorder.quantile(1.0).is_some_and(|worst| worst.as_nanos() > 0))
        {
            Some(quantiles) => {
                write!(f, "\nDisorder, {side}: {quantiles}\n{}", disorder.drawn(DISORDER_BARS))?
            }
            None => writeln!(f, "\nDisorder, {side}: none")?,
        }
        self.wild_in_words(side).map_or(Ok(()), |wild| writeln!(f, "  {wild}"))
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["Records", "left", "right"].map(String::from)];
        let read = ("read".to_owned(), Side::BOTH.map(|side| self.sides[side].read));
        rows.extend(
            self.places()
                .chain([read])
                .map(|(name, [left, right])| [format!("  {name}"), grouped(left), grouped(right)]),
        );
        table(&rows, [Align::Left, Align::Right, Align::Right])
            .lines()
            .try_for_each(|line| writeln!(f, "{}", &line[2..]))?;
        if self.sides.iter().any(|side| side.unjudged > 0) {
            writeln!(f, "  {}", self.unjudged_in_words())?;
        }
        if let Some(quantiles) = self.delay.in_words() {
            write!(
                f,
                "\nDelay of {}: {quantiles}\n{}",
                count(self.delay.count(), "pair"),
                self.delay.drawn(DELAY_BARS)
            )?;
        }
        Side::BOTH.into_iter().try_for_each(|side| self.write_disorder(f, side))?;

        let sentences = self.keys_in_words();
        if !sentences.is_empty() {
            writeln!(f, "\nCardinality: {}", self.cardinality)?;
            sentences.iter().try_for_each(|sentence| writeln!(f, "  {sentence}"))?;
        }
        let heavy = self.heaviest_keys.top.iter().filter(|&&(_, records)| records > 2).take(5);
        let heavy: Vec<String> =
            heavy.map(|(key, records)| format!("'{}' ({})", shortened(key, 40), grouped(*records))).collect();
        if !heavy.is_empty() {
            writeln!(f, "  The keys with most records: {}.", heavy.join(", "))?;
        }
        if !self.near_misses.is_empty() {
            writeln!(f, "\nNear misses")?;
            self.near_misses.iter().try_for_each(|miss| writeln!(f, "  {}", miss.description))?;
        }
        let Some(recommended) = &self.recommended else { return Ok(()) };
        let rows: Vec<_> = [TradeOff::HEADINGS.map(String::from)]
            .into_iter()
            .chain(self.windows.iter().map(TradeOff::cells))
            .collect();
        write!(f, "\nWindows, {}\n{}", recommended.rules.cardinality, table(&rows, [Align::Right; 8]))?;
        writeln!(f, "\nTo catch {} of the pairs:\n{}", self.target, recommended.command)
    }
}
