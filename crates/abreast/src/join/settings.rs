//! A join's settings, as a state stores them and a report shows them. Each is declared here once.

use abreast_core::Sides;
use abreast_core::join::Rules;

use super::job::JoinJob;
use crate::base::settings::{MayChange, Settings};
use crate::runtime::{add_comparison_settings, add_expression_settings, add_key_settings, add_time_settings};
use crate::source::Input;

impl JoinJob {
    /// Each side's location, as messages and commands show it.
    pub(crate) fn locations(&self) -> Sides<String> {
        Sides::from_fn(|side| self.sides[side].input.name())
    }

    /// The settings that say what is read. A profile has the same ones.
    pub(crate) fn reading_settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.for_each_side(|settings, side| {
            let side = &self.sides[side];
            settings.fields("key", &side.key);
            settings.fields("time", &side.time);
            settings.field_values("where", &side.filters);
            settings.fields("id", &side.id);
            settings.fields("compare", &side.compare);
            add_expression_settings(settings, &side.derived, &side.conditions);
            add_time_settings(settings, &side.time_style());
            settings.text("valid-times", side.valid_times.as_ref()).may_change(MayChange::BetweenRuns);
        });
        Input::add_settings(Sides::from_fn(|side| &self.sides[side].input), &mut settings);
        add_key_settings(&mut settings, &self.nulls, self.ignore_case);
        settings
    }

    /// The [reading settings](Self::reading_settings), and the settings that decide which rows there are.
    pub(crate) fn matching_settings(&self) -> Settings {
        let rules = &self.rules;
        let defaults = Rules::new(rules.window, rules.cardinality);
        let mut settings = self.reading_settings();
        settings.text("within", Some(rules.window));
        settings.text("cardinality", Some(rules.cardinality));
        if self.hold_pipes && rules.disorder.is_none() {
            settings.text("disorder", Some("all"));
        } else {
            settings.duration("disorder", rules.disorder, defaults.disorder);
        }
        settings.duration("report-after", rules.report_after, defaults.report_after);
        settings.duration("grace", Some(rules.grace), Some(defaults.grace));
        settings.duration("max-jump", Some(rules.max_jump), Some(defaults.max_jump));
        settings.duration("id-for", Some(rules.id_for), Some(defaults.id_for));
        add_comparison_settings(&mut settings, &self.numeric, &self.tolerances, self.exact);
        settings
    }

    /// The [matching settings](Self::matching_settings), and the settings that decide how rows are written.
    pub(crate) fn all_settings(&self) -> Settings {
        let mut settings = self.matching_settings();
        settings.text("format", self.format.map(|format| format.name()));
        settings.switch("positions", self.positions);
        settings.switch("escape-formulas", self.escape_formulas);
        settings
    }
}
