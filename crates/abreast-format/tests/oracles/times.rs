//! Checks the parsing of times against `jiff`, and against tables of the forms that people write.

use abreast_format::time::{DateOrder, TimeStyle, display_time};
use fastrand::Rng;
use jiff::tz::{Offset, TimeZone};

use crate::checks::{self, parse_time};

#[test]
fn times_that_jiff_formats_parse_back() {
    let patterns = [
        "%Y-%m-%dT%H:%M:%S%.f%:z",
        "%Y-%m-%d %H:%M:%S%.9f %z",
        "%Y/%-m/%-d %-I:%M:%S%.f %p %:z",
        "%Y%m%dT%H%M%S%.f%z",
        "%a, %d %b %Y %H:%M:%S%.f %z",
        "%d/%b/%Y:%H:%M:%S%.f %z",
        "%B %-d, %Y %H:%M:%S%.f GMT%:z",
        "%d.%m.%Y %H:%M:%S%.f%:z",
    ];
    let mut rng = Rng::with_seed(1);
    for _ in 0..3_000 {
        let unit = 10_i64.pow(rng.u32(..10));
        let nanos = rng.i64(-9_000_000_000_000_000_000..9_000_000_000_000_000_000) / unit * unit;
        let zone = TimeZone::fixed(Offset::from_seconds(rng.i32(-48..56) * 900).unwrap());
        let instant = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap();
        let written =
            patterns.map(|pattern| instant.to_zoned_datetime(zone.clone()).strftime(pattern).to_string());
        for text in written.iter().chain([&instant.to_string()]) {
            let style = TimeStyle { date_order: Some(DateOrder::DayFirst), ..TimeStyle::default() };
            assert_eq!(parse_time(text, style).map(|time| time.as_nanos()), Some(nanos), "{text}");
        }
        assert!(checks::check_time(&written[0]));
        checks::check_time(&String::from_utf8_lossy(&crate::damage(
            &mut rng,
            &written[0],
            b"0123456789:-+.TZ ",
        )));
    }
}

/// Checks each line of `table`, which has a text, a `|`, and then the expected time or `rejected`.
fn check_table(table: &str, style: &TimeStyle) {
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let (text, expected) = line.split_once('|').unwrap();
        let found = parse_time(text.trim(), style.clone()).map_or("rejected".to_owned(), display_time);
        assert_eq!(found, expected.trim(), "{text}");
    }
}

#[test]
fn common_forms_parse_and_invalid_ones_are_rejected() {
    let table = "
        2026-03-01 14:05:09                              | 2026-03-01T14:05:09Z
        2026-03-01t14:05:09.1234567891234z               | 2026-03-01T14:05:09.123456789Z
        2026-03-01 14:05:09,25 UTC                       | 2026-03-01T14:05:09.25Z
        2026-03-01 14:05:09+02                           | 2026-03-01T12:05:09Z
        2026-03-01T14:05:09-0230                         | 2026-03-01T16:35:09Z
        2026-03-01 14:05:09 +0100 CET                    | 2026-03-01T13:05:09Z
        2026-10-25T02:30:00+01:00[Europe/Paris]          | 2026-10-25T01:30:00Z
        2026-07-01T14:05:09[Europe/Paris]                | 2026-07-01T12:05:09Z
        2016-12-31T23:59:60Z                             | 2016-12-31T23:59:59.999999999Z
        2026-03-01T24:00:00                              | 2026-03-02T00:00:00Z
        2026-03-01T14:05Z                                | 2026-03-01T14:05:00Z
        2026-03-01                                       | 2026-03-01T00:00:00Z
        2026/03/01                                       | 2026-03-01T00:00:00Z
        3/1/2026 2:05 PM                                 | 2026-03-01T14:05:00Z
        3/1/2026, 12:05:09 a.m.                          | 2026-03-01T00:05:09Z
        1 March 2026 14:05                               | 2026-03-01T14:05:00Z
        Mar 1st, 2026 at 2 PM                            | 2026-03-01T14:00:00Z
        01-MAR-26                                        | 2026-03-01T00:00:00Z
        Sun, 01 Mar 2026 14:05:09 GMT                    | 2026-03-01T14:05:09Z
        Sun, 1 Mar 2026 14:05 EST                        | 2026-03-01T19:05:00Z
        Sun Mar  1 14:05:09 UTC 2026                     | 2026-03-01T14:05:09Z
        Sun Mar 01 2026 14:05:09 GMT+0100 (Central Time) | 2026-03-01T13:05:09Z
        [01/Mar/2026:14:05:09 +0200]                     | 2026-03-01T12:05:09Z
        20260301-14:05:09.123                            | 2026-03-01T14:05:09.123Z
        1772373909.123456789                             | 2026-03-01T14:05:09.123456789Z
        1772373909123.5                                  | 2026-03-01T14:05:09.1235Z
        1772373909123456                                 | 2026-03-01T14:05:09.123456Z
        1772373909123456789                              | 2026-03-01T14:05:09.123456789Z
        1.772373909e9                                    | 2026-03-01T14:05:09Z
        -1                                               | 1969-12-31T23:59:59Z
        100000000000                                     | 1973-03-03T09:46:40Z
        99999999999                                      | rejected
        9999-12-31                                       | rejected
        0001-01-01T00:00:00Z                             | rejected
        1e999999999                                      | rejected
        2026-02-30                                       | rejected
        2026-03-01T25:00:00Z                             | rejected
        2026-03-01 14:05 IST                             | 2026-03-01T08:35:00Z
        2026-03-01 14:05 XYZ                             | rejected
        2026-03-01 13:05 PM                              | rejected
        3/1/26                                           | rejected
        14:05:09                                         | rejected";
    check_table(table, &TimeStyle { date_order: Some(DateOrder::MonthFirst), ..TimeStyle::default() });
    let compact =
        "20260301 | 2026-03-01T00:00:00Z \n 20260301140509 | 2026-03-01T14:05:09Z \n 1772373909 | rejected";
    check_table(compact, &TimeStyle { has_compact_dates: true, ..TimeStyle::default() });
}

#[test]
fn a_stated_format_or_zone_overrides_detection() {
    let stated = |format: &str| TimeStyle {
        format: format.parse().ok(),
        zone: "Europe/Amsterdam".parse().ok(),
        ..TimeStyle::default()
    };
    check_table(
        "26-03-01 14.05 | 2026-03-01T13:05:00Z \n 2026-03-01T14:05:09Z | rejected",
        &stated("%y-%m-%d %H.%M"),
    );
    check_table("1500 | 1970-01-01T00:00:01.5Z", &stated("epoch-ms"));
    check_table("46082.586909722 | 2026-03-01T13:05:09Z", &stated("excel"));
    let repeated_and_skipped = "
        2026-10-25 02:30:00  | 2026-10-25T00:30:00Z
        2026-03-29 02:30:00  | 2026-03-29T01:30:00Z
        2026-03-01 14:05:09Z | 2026-03-01T14:05:09Z";
    check_table(repeated_and_skipped, &stated("none"));
}
