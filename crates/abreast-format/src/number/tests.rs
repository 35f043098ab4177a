use super::DecimalMark::{Comma, Point};
use super::*;
use crate::decimal::Decimal;

fn read(text: &str, mark: DecimalMark) -> Option<String> {
    let number = WrittenNumber::parse(text.as_bytes()).filter(|number| !number.contradicts(mark))?;
    Decimal::parse(&number.plain(mark)).unwrap().to_plain_string()
}

#[test]
fn amounts_are_read_under_the_marks_that_they_fit() {
    // The text, its value under the point, and its value under the comma. A dash means that it is no number.
    let table = "\
        12|12|12; 12.40|12.4|-; 12,40|-|12.4; 1.250|1.25|1250; -1,250|-1250|-1.25; 0.250|0.25|-; 1234,250|-|1234.25;\
        1.250,00|-|1250; 1,250.00|1250|-; 1 250,00|-|1250; 1\u{202F}250|1250|1250; 1'250.00|1250|-; 1.250.000|-|1250000;\
        12,34,567.00|1234567|-; .5|0.5|-; ,5|-|0.5; 5.|5|-; 1,5E+03|-|1500; 1.250e1|12.5|-; 1e2|100|100;\
        $12.40|12.4|-; $.50|0.5|-; -€5|-5|-5; €-5|-5|-5; 12,40 EUR|-|12.4; ¥ 300|300|300; $5 USD|5|5; R$ 1.250|1.25|1250;\
        (30.00)|-30|-; ($30)|-30|-30; $(30)|-30|-30; 30.00-|-30|-; −30.00|-30|-; 30.00 DR|-30|-; 30,00 € Dr|-|-30;\
        +5|5|5; 30.00 CR|30|-";
    for row in table.split(';') {
        let [text, under_point, under_comma] = Vec::from_iter(row.trim().split('|'))[..] else {
            panic!("{row}")
        };
        let values = [Point, Comma].map(|mark| read(text, mark).unwrap_or("-".to_owned()));
        assert_eq!(values, [under_point, under_comma], "{text}");
    }
}

#[test]
fn other_texts_are_no_numbers() {
    let texts = "|-|.|,|$|EUR|INV 5|R45|5 apples|1,2,3|14.03.2026|1,25,0|12,345,67|1 25|1,250 000|1.250,000,00|01,250.00|\
                 --5|-5-|(-5)|(5|5)|-5 DR|12,-|12.-|$5 EUR|5%|1e|e5|1e2e3|5 5|2026-03-01";
    for text in texts.split('|') {
        assert!(WrittenNumber::parse(text.as_bytes()).is_none(), "{text}");
    }
}

#[test]
fn a_sign_stands_for_every_currency_that_uses_it() {
    let can_be = |one: &str, other: &str| {
        let [one, other] = [one, other].map(|text| WrittenNumber::parse(text.as_bytes()).unwrap());
        one.currency.unwrap().can_be(other.currency.unwrap())
    };
    assert!(
        can_be("$5", "5 CAD") && can_be("5 USD", "US$5") && can_be("¥5", "5 CNY") && can_be("€5", "EUR 5")
    );
    assert!(!can_be("$5", "€5") && !can_be("5 USD", "5 CAD") && !can_be("$5 USD", "C$5"));
}

#[test]
fn every_way_to_write_a_random_amount_gives_its_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let whole = (rng.u64(1..) >> rng.u32(..63)).max(1).to_string();
        let fraction = String::from_iter((0..rng.usize(..5)).map(|_| rng.digit(10)));
        let mark = rng.choice([Point, Comma]).unwrap();
        let separator = rng.choice(["", " ", "'", if mark == Point { "," } else { "." }]).unwrap();
        let groups = Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
        let mut digits = groups.join(separator);
        if !fraction.is_empty() {
            digits = format!("{digits}{}{fraction}", mark.character());
        }
        let patterns = [("#", ""), ("£#", ""), ("# CR", ""), ("-# CHF", "-"), ("(#)", "-"), ("#-", "-")];
        let (pattern, sign) = rng.choice(patterns).unwrap();
        let expected = format!("{sign}{whole}.{fraction}");
        let text = pattern.replace('#', &digits);
        assert_eq!(
            read(&text, mark),
            Decimal::parse(expected.as_bytes()).unwrap().to_plain_string(),
            "{text}"
        );
    }
}
