//! Writes a profile as JSON.

use abreast_core::{Side, Span};
use abreast_format::json::Object;
use abreast_format::time::display_time;

use super::findings::{NearMiss, Profile, Recommendation, RepeatedIds, SideProfile, TradeOff, WildTime};

impl Profile {
    /// The profile as one line of JSON, as `abreast profile --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        json.optional("recommended", self.recommended.as_ref().map(recommendation_to_json));
        json.seconds("horizon", self.horizon);
        json.raw("target", self.target.share());
        json.raw("sampled", self.sampled.map_or("null".to_owned(), |share| share.to_string()));
        json.optional("delay", self.delay.to_json());
        for side in Side::BOTH {
            json.object(side.name(), side_profile_to_json(&self.sides[side]));
        }
        json.string("cardinality", self.cardinality.name());
        let key_counts = self.keys.iter().map(|&(cardinality, keys)| (cardinality.name(), keys));
        json.object("keys", Object::of_counts(key_counts));
        json.objects("heaviest_keys", self.heaviest_keys.top.iter().map(heavy_key_to_json));
        json.objects("near_misses", self.near_misses.iter().map(near_miss_to_json));
        json.objects("windows", self.windows.iter().map(trade_off_to_json));
        json.strings("warnings", &self.warnings);
        json.strings("notes", &self.notes);
        json.finish() + "\n"
    }
}

fn recommendation_to_json(Recommendation { rules, command }: &Recommendation) -> Object {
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

fn side_profile_to_json(side: &SideProfile) -> Object {
    let mut json = Object::of_counts([("read", side.read)].into_iter().chain(side.places()));
    if let Some((earliest, latest)) = side.range {
        json.string("earliest", &display_time(earliest));
        json.string("latest", &display_time(latest));
    }
    json.optional("disorder", side.disorder.to_json());
    json.raw("wild_count", side.wild_count);
    json.objects("wild", side.wild.iter().map(wild_time_to_json));
    json.optional("repeated_ids", side.ids.as_ref().map(repeated_ids_to_json));
    json
}

fn wild_time_to_json(WildTime { source, line, time }: &WildTime) -> Object {
    let mut json = Object::new();
    json.position(source, *line);
    json.string("time", &display_time(*time));
    json
}

fn repeated_ids_to_json(repeats: &RepeatedIds) -> Object {
    let RepeatedIds { ids, copies, with_different_content, .. } = *repeats;
    let mut json = Object::of_counts([
        ("ids", ids),
        ("copies", copies),
        ("with_different_content", with_different_content),
    ]);
    json.strings("examples", &repeats.examples);
    json
}

fn heavy_key_to_json((key, records): &(String, u64)) -> Object {
    let mut json = Object::new();
    json.string("key", key);
    json.raw("records", records);
    json
}

fn near_miss_to_json(NearMiss { kind, pairs, description }: &NearMiss) -> Object {
    let mut json = Object::new();
    json.string("kind", kind);
    json.raw("pairs", pairs);
    json.string("description", description);
    json
}

fn trade_off_to_json(row: &TradeOff) -> Object {
    let mut json = Object::new();
    json.string("within", &row.within.to_string());
    json.raw("caught", row.caught);
    json.raw("lost", row.lost);
    json.raw("matched", row.matched);
    json.raw("pending", row.pending);
    json.raw("orphaned", row.orphaned);
    json.raw("peak_open", row.peak_open);
    json.raw("memory", row.memory.0);
    json
}
