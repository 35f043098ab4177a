//! The settings that mean the same in every command.

use abreast_format::Expression;
use abreast_format::compare::Tolerance;
use abreast_format::time::TimeStyle;

use crate::base::settings::Settings;

/// Adds the settings that say how one side writes its times.
pub(crate) fn add_time_settings(settings: &mut Settings, times: &TimeStyle) {
    settings.text("time-format", times.format.as_ref());
    settings.text("timezone", times.zone.as_ref());
    settings.text("date-order", times.date_order);
}

/// Adds the settings that say which fields one side derives, and which of its records it keeps.
pub(crate) fn add_expression_settings(
    settings: &mut Settings,
    derived: &[(String, Expression)],
    conditions: &[Expression],
) {
    settings.sequence(
        "derive",
        derived.iter().map(|(name, expression)| format!("{name}={expression}")).collect(),
    );
    settings.repeated("filter", &Vec::from_iter(conditions.iter().map(Expression::to_string)));
}

/// Adds the settings that say which texts stand for a missing value, and which keys are equal.
pub(crate) fn add_key_settings(settings: &mut Settings, nulls: &[String], ignore_case: bool) {
    settings.repeated("null", nulls);
    settings.switch("ignore-case", ignore_case);
}

/// Adds the settings that say when two values of a compared field are equal.
pub(crate) fn add_comparison_settings(
    settings: &mut Settings,
    numeric: &[String],
    tolerances: &[(String, Tolerance)],
    exact: bool,
) {
    settings.fields("numeric", numeric);
    settings.field_values("tolerance", tolerances);
    settings.switch("exact", exact);
}
