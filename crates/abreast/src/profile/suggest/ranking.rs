//! Ranks fields by how likely they are to be the key or the time.

use abreast_core::{Side, Sides};

use super::KeySuggestion;
use super::field_stats::{FieldStats, SideFields};

/// How many keys are suggested, and how many times for each side.
const MAX_SUGGESTIONS: usize = 5;

/// Amounts and times can overlap between the sides too, but are seldom the key.
const MEASUREMENT_WEIGHT: f64 = 0.25;

/// Fields that mean the same tend to have the same name.
const DIFFERENT_NAMES_WEIGHT: f64 = 0.8;

/// The pairs of fields whose values overlap most and repeat least. A pair that scores under a tenth of the best is left
/// out.
pub(super) fn likely_keys(fields: &Sides<SideFields>) -> Vec<KeySuggestion> {
    let candidates = |side: Side| fields[side].iter().filter(|(_, stats)| !stats.is_mostly_calendar_times());
    let mut scored: Vec<(f64, KeySuggestion)> = Vec::new();
    for (left_name, left) in candidates(Side::Left) {
        for (right_name, right) in candidates(Side::Right) {
            let suggestion = KeySuggestion {
                fields: Sides::new(left_name.clone(), right_name.clone()),
                overlap: left.overlap(right),
                uniqueness: Sides::new(left.uniqueness(), right.uniqueness()),
            };
            if suggestion.overlap > 0.0 {
                scored.push((key_score(&suggestion, left), suggestion));
            }
        }
    }
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let best_score = scored.first().map_or(0.0, |&(score, _)| score);
    scored.retain(|&(score, _)| score * 10.0 >= best_score);
    scored.into_iter().take(MAX_SUGGESTIONS).map(|(_, suggestion)| suggestion).collect()
}

fn key_score(KeySuggestion { fields, overlap, uniqueness }: &KeySuggestion, left: &FieldStats) -> f64 {
    let mut weight = 1.0;
    if left.looks_like_measurement() {
        weight *= MEASUREMENT_WEIGHT;
    }
    if !fields[Side::Left].eq_ignore_ascii_case(&fields[Side::Right]) {
        weight *= DIFFERENT_NAMES_WEIGHT;
    }
    overlap * (uniqueness[Side::Left] * uniqueness[Side::Right]).sqrt() * weight
}

/// The names of a side's fields that hold times, the likeliest to be the event time first.
pub(super) fn likely_times(fields: &SideFields) -> Vec<String> {
    let mut scored: Vec<(f64, &String)> = Vec::new();
    for (name, stats) in fields {
        if stats.is_mostly_times() {
            scored.push((time_score(name, stats), name));
        }
    }
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    scored.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name.clone()).collect()
}

/// A field gets a point for a name such as `created_at`, a point for dates rather than numbers, and up to a point for
/// values that seldom repeat.
fn time_score(name: &str, stats: &FieldStats) -> f64 {
    let name = name.to_lowercase();
    let is_named_like_time =
        name.contains("time") || name == "ts" || name.ends_with("_ts") || name.ends_with("_at");
    let points = u8::from(is_named_like_time) + u8::from(stats.is_mostly_calendar_times());
    f64::from(points) + stats.uniqueness()
}
