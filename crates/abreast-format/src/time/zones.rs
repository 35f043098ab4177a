//! Works out what the abbreviation of a zone means, such as `CST`.

use jiff::ToSpan;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

/// The abbreviations that are read without `--timezone`, with their offsets in minutes: those that RFC 2822 defines,
/// and common European and Indian ones. Of several meanings, the first is taken.
const MEANINGS: [(&str, &[i32]); 19] = [
    ("UT", &[0]),
    ("UTC", &[0]),
    ("GMT", &[0]),
    ("EST", &[-300]),
    ("EDT", &[-240]),
    // North America, China, Cuba.
    ("CST", &[-360, 480, -300]),
    ("CDT", &[-300]),
    ("MST", &[-420]),
    ("MDT", &[-360]),
    ("PST", &[-480]),
    ("PDT", &[-420]),
    ("WET", &[0]),
    ("WEST", &[60]),
    ("CET", &[60]),
    ("CEST", &[120]),
    ("EET", &[120]),
    ("EEST", &[180]),
    // Britain, Bangladesh.
    ("BST", &[60, 360]),
    // India, Ireland, Israel.
    ("IST", &[330, 60, 120]),
];

/// The zone that a time's text names.
#[derive(Clone, Debug)]
pub(super) enum WrittenZone {
    /// An offset, or an IANA name.
    Exact(TimeZone),
    Abbreviated(Abbreviation),
}

/// From two to five letters, in upper case.
#[derive(Clone, Copy, Debug)]
pub(super) struct Abbreviation {
    letters: [u8; 5],
    length: usize,
}

/// What a written zone means.
pub(super) struct ZoneMeaning {
    pub zone: TimeZone,
    /// Whether it is only the commonest of several meanings.
    pub is_guessed: bool,
}

impl WrittenZone {
    /// Returns the zone's meaning for this time, if the partition's times are in the `stated` zone. Returns `None` for
    /// an abbreviation that is not known.
    pub fn meaning(&self, time: DateTime, stated: Option<&TimeZone>) -> Option<ZoneMeaning> {
        let abbreviation = match self {
            WrittenZone::Exact(zone) => return Some(ZoneMeaning { zone: zone.clone(), is_guessed: false }),
            WrittenZone::Abbreviated(abbreviation) => abbreviation,
        };
        let in_stated_zone = stated.and_then(|zone| abbreviation.offset_in(zone, time));
        let offset = in_stated_zone.or_else(|| abbreviation.known_offsets().next())?;
        let is_guessed = in_stated_zone.is_none() && abbreviation.known_offsets().count() > 1;
        Some(ZoneMeaning { zone: TimeZone::fixed(offset), is_guessed })
    }

    /// Returns the zone's meaning where none is stated.
    pub fn by_itself(&self) -> Option<TimeZone> {
        Some(self.meaning(DateTime::default(), None)?.zone)
    }
}

impl Abbreviation {
    pub fn new(name: &[u8]) -> Option<Self> {
        let mut letters = [0; 5];
        letters.get_mut(..name.len())?.copy_from_slice(name);
        letters.make_ascii_uppercase();
        let is_abbreviation = name.len() >= 2 && name.iter().all(u8::is_ascii_alphabetic);
        is_abbreviation.then_some(Abbreviation { letters, length: name.len() })
    }

    fn is(&self, name: &str) -> bool {
        self.letters[..self.length].eq_ignore_ascii_case(name.as_bytes())
    }

    fn known_offsets(&self) -> impl Iterator<Item = Offset> {
        let minutes = MEANINGS.iter().filter(|(name, _)| self.is(name)).flat_map(|(_, minutes)| *minutes);
        minutes.filter_map(|minutes| Offset::from_seconds(minutes * 60).ok())
    }

    /// The offset that a zone has under this abbreviation, at this time or else in another season.
    fn offset_in(&self, zone: &TimeZone, time: DateTime) -> Option<Offset> {
        let seasons = [0, -3, 3, -6].into_iter().filter_map(|months| time.checked_add(months.months()).ok());
        let mut infos =
            seasons.filter_map(|time| zone.to_timestamp(time).ok()).map(|at| zone.to_offset_info(at));
        let current = infos.clone().next()?.offset();
        // A zone such as `+08:00` has no abbreviation, but its offset may be one of the known meanings.
        let by_name = infos.find(|info| self.is(info.abbreviation())).map(|info| info.offset());
        by_name.or_else(|| self.known_offsets().find(|&offset| offset == current))
    }
}
