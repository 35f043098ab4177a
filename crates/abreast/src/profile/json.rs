//! A profile as JSON.

use abreast_core::{Side, Span};
use abreast_format::json::Object;
use abreast_format::time::display_time;

use super::findings::{NearMiss, Profile, Recommendation, RepeatedIds, SideProfile, TradeOff, WildTime};

impl Profile {
    /// The profile as one line of JSON, as `abreast profile --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.optional("recommended", self.recommended.as_ref().map(recommendation));
        json.seconds("horizon", self.horizon);
        json.raw("target", self.target.share());
        json.raw("sampled", self.sampled.map_or("null".to_owned(), |share| share.to_string()));
        json.optional("delay", self.delay.to_json());
        Side::BOTH.into_iter().for_each(|side| json.object(side.name(), side_profile(&self.sides[side])));
        json.string("cardinality", self.cardinality.name());
        json.object(
            "keys",
            Object::of_counts(self.keys.iter().map(|&(cardinality, keys)| (cardinality.name(), keys))),
        );
        json.objects("heaviest_keys", self.heaviest_keys.top.iter().map(heavy_key));
        json.objects("near_misses", self.near_misses.iter().map(near_miss));
        json.objects("windows", self.windows.iter().map(trade_off));
        json.strings("warnings", &self.warnings);
        json.strings("notes", &self.notes);
        json.finish() + "\n"
    }
}

fn recommendation(Recommendation { rules, command }: &Recommendation) -> Object {
    let mut json = Object::new();
    json.string("within", &rules.window.to_string());
    json.string("disorder", &rules.disorder.map_or("all".to_owned(), |disorder| disorder.to_string()));
    json.string("cardinality", rules.cardinality.name());
    if rules.id_for > Span::ZERO {
        json.string("id_for", &rules.id_for.to_string());
    }
    json.string("command", command);
    json
}

fn side_profile(side: &SideProfile) -> Object {
    let mut json = Object::of_counts([("read", side.read)].into_iter().chain(side.places()));
    if let Some((earliest, latest)) = side.range {
        json.string("earliest", &display_time(earliest));
        json.string("latest", &display_time(latest));
    }
    json.optional("disorder", side.disorder.to_json());
    json.raw("wild_count", side.wild_count);
    json.objects("wild", side.wild.iter().map(wild_time));
    json.optional("repeated_ids", side.ids.as_ref().map(repeated_ids));
    json
}

fn wild_time(WildTime { source, line, time }: &WildTime) -> Object {
    let mut json = Object::new();
    json.position(source, *line);
    json.string("time", &display_time(*time));
    json
}

fn repeated_ids(repeats: &RepeatedIds) -> Object {
    let RepeatedIds { ids, copies, with_different_content, .. } = *repeats;
    let mut json = Object::of_counts([
        ("ids", ids),
        ("copies", copies),
        ("with_different_content", with_different_content),
    ]);
    json.strings("examples", &repeats.examples);
    json
}

fn heavy_key((key, records): &(String, u64)) -> Object {
    let mut json = Object::new();
    json.string("key", key);
    json.raw("records", records);
    json
}

fn near_miss(NearMiss { kind, pairs, description }: &NearMiss) -> Object {
    let mut json = Object::new();
    json.string("kind", kind);
    json.raw("pairs", pairs);
    json.string("description", description);
    json
}

fn trade_off(
    &TradeOff { within, caught, lost, matched, pending, orphaned, peak_open, memory }: &TradeOff,
) -> Object {
    let mut json = Object::new();
    json.string("within", &within.to_string());
    json.raw("caught", caught);
    let names = ["lost", "matched", "pending", "orphaned", "peak_open", "memory"];
    names
        .into_iter()
        .zip([lost, matched, pending, orphaned, peak_open, memory.0])
        .for_each(|(name, count)| json.raw(name, count));
    json
}
