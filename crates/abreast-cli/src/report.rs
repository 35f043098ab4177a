//! A diff's verdict, for people.

use abreast::{DiffJob, Evidence, FieldDifference, Reason, Side, Verdict};
use indicatif::HumanCount;

/// How many fields are listed, and how many characters of a record or a value are shown.
const MAX_FIELDS: usize = 20;
const MAX_RECORD: usize = 600;
const MAX_VALUE: usize = 100;

pub fn describe(verdict: &Verdict, job: &DiffJob) -> String {
    let [left, right] = Side::BOTH.map(|side| HumanCount(verdict.read[side]));
    let lag = HumanCount(verdict.peak_lag);
    match &verdict.proof {
        None => {
            format!("The feeds are equivalent. Records on each side: {left}. Most waiting at once: {lag}.\n")
        }
        Some(proof) => format!(
            "{}\nStopped at this proof. Records read: {left} left, {right} right.\n",
            difference(proof, job)
        ),
    }
}

fn difference(proof: &Evidence, job: &DiffJob) -> String {
    let has_key = !job.sides[Side::Left].key.is_empty();
    let key = if has_key { format!(" at key '{}'", shortened(&proof.key, MAX_VALUE)) } else { String::new() };
    let how = match proof.reason {
        Reason::OnlyLeft => "the right feed has ended, and this left record has no counterpart",
        Reason::OnlyRight => "the left feed has ended, and this right record has no counterpart",
        _ if has_key => "these records are next for that key, and are not equal",
        _ => "these records are next, and are not equal",
    };
    let mut text = format!("The feeds differ{key} ({}): {how}.\n\n", proof.reason);
    for (side, located) in
        Side::BOTH.into_iter().filter_map(|side| Some((side, proof.records[side].as_ref()?)))
    {
        text += &format!(
            "  {side:<6} {} line {}\n         {}\n",
            located.source,
            located.line,
            shortened(&located.record, MAX_RECORD)
        );
    }
    if !proof.fields.is_empty() {
        text += &format!("\n{}{}", fields(&proof.fields), hints(proof, job));
    }
    text
}

fn fields(fields: &[FieldDifference]) -> String {
    let value = |value: &Option<String>| {
        value.as_deref().map_or("(absent)".to_owned(), |json| shortened(json, MAX_VALUE))
    };
    let mut rows = vec![["field", "left", "right"].map(String::from)];
    rows.extend(
        fields
            .iter()
            .take(MAX_FIELDS)
            .map(|field| [shortened(&field.name, MAX_VALUE), value(&field.left), value(&field.right)]),
    );
    let [name_width, left_width] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut text: String = rows
        .iter()
        .map(|[name, left, right]| format!("  {name:<name_width$}  {left:<left_width$}  {right}\n"))
        .collect();
    if fields.len() > MAX_FIELDS {
        text += &format!("  and {} more; --json lists all\n", fields.len() - MAX_FIELDS);
    }
    text
}

fn hints(proof: &Evidence, job: &DiffJob) -> String {
    if proof.fields.iter().all(|field| field.equal_as_numbers) {
        let names: Vec<&str> =
            proof.fields.iter().map(|field| field.name.split('=').next().unwrap_or("")).collect();
        format!(
            "\nOnly the spelling of numbers differs. To compare them by value, pass --numeric {}\n",
            shortened(&names.join(","), MAX_RECORD)
        )
    } else if job.sides[Side::Left].key.is_empty() {
        "\nWithout --key, all records must be in the same order. If only those of one key must, name it.\n"
            .to_owned()
    } else {
        String::new()
    }
}

fn shortened(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most).map_or(text.len(), |(at, _)| at);
    text[..end].replace('\n', "\\n") + if end < text.len() { "…" } else { "" }
}
