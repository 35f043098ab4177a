//! The settings in a checkpoint, in either of the forms that releases have stored.

use serde::{Deserialize, Serialize};

use crate::base::settings::{Flag, MayChange, Settings, shell_words};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredSettings {
    /// Since format 3.
    Typed(Settings),
    /// Formats 1 and 2 have only the flags that were not at their defaults, as the command line spells them. They
    /// are compared by that spelling, so a release that changes a default has to migrate them.
    Spelled(Vec<Flag>),
}

/// What two lists of settings have that the other has not, in the command line's words. Either may be empty.
pub(crate) struct SettingsDifference {
    pub only_own: String,
    pub only_other: String,
}

impl StoredSettings {
    /// Each flag with its value, as a user would type them.
    pub fn words(&self) -> Vec<String> {
        shell_words(&self.flags(MayChange::Always))
    }

    /// The flags that may change no more freely than `limit`.
    fn flags(&self, limit: MayChange) -> Vec<Flag> {
        match self {
            StoredSettings::Typed(settings) => settings.up_to(limit).flags(),
            StoredSettings::Spelled(flags) => {
                flags.iter().filter(|(name, _)| when_old_flag_may_change(name) <= limit).cloned().collect()
            }
        }
    }

    /// How the settings differ that may change no more freely than `limit`. `None` if they agree.
    pub fn difference(&self, other: &StoredSettings, limit: MayChange) -> Option<SettingsDifference> {
        let as_typed = difference_of(&self.flags(limit), &other.flags(limit));
        let (StoredSettings::Typed(own), StoredSettings::Typed(other)) = (self, other) else {
            return as_typed;
        };
        let (own, other) = (own.up_to(limit), other.up_to(limit));
        if own.agree_with(&other) {
            return None;
        }
        // If the same flags were typed, it is a default that has changed between two releases.
        let with_defaults = || difference_of(&own.flags_with_defaults(), &other.flags_with_defaults());
        as_typed.or_else(with_defaults)
    }
}

fn difference_of(own: &[Flag], other: &[Flag]) -> Option<SettingsDifference> {
    let only_in = |these: &[Flag], those: &[Flag]| {
        let flags: Vec<Flag> = these.iter().filter(|flag| !those.contains(flag)).cloned().collect();
        shell_words(&flags).join(" ")
    };
    let difference = SettingsDifference { only_own: only_in(own, other), only_other: only_in(other, own) };
    (!difference.only_own.is_empty() || !difference.only_other.is_empty()).then_some(difference)
}

/// It lists the flags that formats 1 and 2 could have, and so never needs a new one.
fn when_old_flag_may_change(flag: &str) -> MayChange {
    let name = ["--left-", "--right-", "--"].iter().find_map(|prefix| flag.strip_prefix(prefix));
    match name.unwrap_or(flag) {
        "input-format" | "encoding" | "sheet" | "delimiter" => MayChange::BetweenRuns,
        "max-record-size" | "from" | "until" | "schema-registry" => MayChange::Always,
        _ => MayChange::Never,
    }
}

#[cfg(test)]
mod tests {
    use abreast_core::Span;
    use abreast_core::diff::DiffRules;
    use abreast_core::join::{Cardinality, Rules};

    use super::*;

    fn typed(lookahead: u64, default: u64, sheet: Option<&str>) -> StoredSettings {
        let mut settings = Settings::default();
        settings.number("lookahead", lookahead, default);
        settings.text("sheet", sheet).may_change(MayChange::BetweenRuns);
        serde_json::from_str(&serde_json::to_string(&settings).unwrap()).unwrap()
    }

    fn difference(one: &StoredSettings, other: &StoredSettings, limit: MayChange) -> Option<[String; 2]> {
        one.difference(other, limit).map(|difference| [difference.only_own, difference.only_other])
    }

    #[test]
    fn a_changed_default_is_named_with_both_its_values() {
        let found = difference(&typed(10, 10, None), &typed(20, 20, None), MayChange::Never);
        assert_eq!(found.unwrap(), ["--lookahead 10", "--lookahead 20"]);
    }

    #[test]
    fn the_flags_of_old_formats_compare_with_typed_settings() {
        let old: StoredSettings = serde_json::from_str(r#"[["--lookahead","5"],["--sheet","a"]]"#).unwrap();
        assert_eq!(difference(&old, &typed(5, 10, Some("a")), MayChange::Always), None);
        assert_eq!(difference(&old, &typed(5, 10, Some("b")), MayChange::Never), None);
        assert_eq!(difference(&old, &typed(5, 10, None), MayChange::BetweenRuns).unwrap(), ["--sheet a", ""]);
        assert_eq!(difference(&old, &typed(10, 10, None), MayChange::Never).unwrap(), ["--lookahead 5", ""]);
    }

    /// If this fails, states of those formats need the old default written into their settings as they are read.
    #[test]
    fn the_defaults_are_those_that_formats_1_and_2_left_out() {
        let join = Rules::new("1s".parse().unwrap(), Cardinality::OneToOne);
        assert_eq!(
            (join.grace, join.id_for, join.max_jump),
            (Span::ZERO, Span::ZERO, Span::from_secs(30 * 86_400))
        );
        assert_eq!((DiffRules::default().lookahead, DiffRules::default().id_for), (1_000, 100_000));
    }
}
