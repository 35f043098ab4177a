//! The fields of a side that a job reads. Other fields need not be converted for the engine.

use abreast::embed::{JoinNeeds, source_fields};
use abreast::{DiffJob, JoinJob, JoinSide, Side};
use arrow_array::RecordBatch;

#[derive(Clone, Debug)]
pub enum UsedFields {
    /// Each entry is a field's name, or a dotted path such as `order.id`.
    Only(Vec<String>),
    AllBut(Vec<String>),
}

/// Whether `path` is the field `name` or lies inside it, as `order.id` lies inside `order`.
fn path_is_within(path: &str, name: &str) -> bool {
    path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The fields in some lists of names, and in some lists of `FIELD=VALUE` conditions.
fn named(name_lists: &[&[String]], condition_lists: &[&[(String, String)]]) -> Vec<String> {
    let in_conditions = condition_lists.iter().copied().flatten().map(|(name, _)| name);
    name_lists.iter().copied().flatten().chain(in_conditions).cloned().collect()
}

impl UsedFields {
    pub const ALL: UsedFields = UsedFields::AllBut(Vec::new());

    pub fn of_join(job: &JoinJob, side: Side) -> Self {
        match JoinNeeds::of(job, side) {
            Ok(needs) if !needs.reads_all_fields && job.sides[side].input.envelope.is_none() => {
                UsedFields::Only(needs.fields)
            }
            // A job whose settings are wrong says so when it runs.
            _ => UsedFields::ALL,
        }
    }

    pub fn of_profile(
        JoinSide { input, key, time, id, filters, derived, conditions, .. }: &JoinSide,
    ) -> Self {
        match input.envelope {
            Some(_) => UsedFields::ALL,
            None => {
                UsedFields::Only(source_fields(&named(&[key, time, id], &[filters]), derived, conditions))
            }
        }
    }

    pub fn of_diff(job: &DiffJob, side: Side) -> Self {
        let side = &job.sides[side];
        if side.input.envelope.is_some() {
            UsedFields::ALL
        } else if side.compare.is_empty() {
            let inputs = source_fields(&named(&[], &[&side.filters]), &side.derived, &side.conditions);
            let is_unused = |name: &&String| !inputs.iter().any(|path| path_is_within(path, name));
            UsedFields::AllBut(job.ignore.iter().filter(is_unused).cloned().collect())
        } else {
            let names =
                named(&[&side.key, &side.compare, &side.id], &[&side.barrier, &side.deleted, &side.filters]);
            UsedFields::Only(source_fields(&names, &side.derived, &side.conditions))
        }
    }

    /// Whether the job reads this top-level field, or anything inside it.
    pub fn includes(&self, name: &str) -> bool {
        match self {
            UsedFields::Only(paths) => paths.iter().any(|path| path_is_within(path, name)),
            UsedFields::AllBut(ignored) => !ignored.iter().any(|each| each == name),
        }
    }

    /// Keeps only the columns that the job names. If a named column is missing, every column is kept, so that
    /// the engine's error can suggest the name that was meant.
    pub fn project(&self, batch: &RecordBatch) -> RecordBatch {
        let names = Vec::from_iter(batch.schema_ref().fields().iter().map(|field| field.name()));
        match self {
            UsedFields::Only(paths)
                if paths.iter().all(|path| names.iter().any(|name| path_is_within(path, name))) =>
            {
                let wanted = Vec::from_iter((0..names.len()).filter(|&column| self.includes(names[column])));
                batch.project(&wanted).expect("every index was taken from this batch's schema")
            }
            _ => batch.clone(),
        }
    }
}
