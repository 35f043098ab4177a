//! Which fields of a side a job reads.

use abreast::{DiffJob, JoinSide, Side};
use arrow_array::RecordBatch;

#[derive(Clone, Debug)]
pub enum Fields {
    /// Each is a name, or a dotted path.
    Only(Vec<String>),
    AllBut(Vec<String>),
}

fn leads_into(path: &str, name: &str) -> bool {
    path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn named<'a>(lists: &[&'a [String]], values: &[&'a [(String, String)]]) -> Fields {
    let with_values = values.iter().copied().flatten().map(|(name, _)| name);
    Fields::Only(lists.iter().copied().flatten().chain(with_values).cloned().collect())
}

impl Fields {
    pub const ALL: Fields = Fields::AllBut(Vec::new());

    pub fn of_join(JoinSide { key, time, id, filters, compare, .. }: &JoinSide) -> Self {
        named(&[key, time, id, compare], &[filters])
    }

    pub fn of_diff(job: &DiffJob, side: Side) -> Self {
        let own = &job.sides[side];
        match own.compare.is_empty() {
            true => Fields::AllBut(job.ignore.clone()),
            false => named(&[&own.key, &own.compare, &own.id], &[&own.barrier, &own.deleted]),
        }
    }

    /// Whether it reads a member of a record, or anything within that.
    pub fn has(&self, name: &str) -> bool {
        match self {
            Fields::Only(paths) => paths.iter().any(|path| leads_into(path, name)),
            Fields::AllBut(ignored) => !ignored.iter().any(|each| each == name),
        }
    }

    /// The columns that it reads. If it names one that is not there it is all of them, to suggest from.
    pub fn project(&self, batch: &RecordBatch) -> RecordBatch {
        let names = Vec::from_iter(batch.schema_ref().fields().iter().map(|field| field.name()));
        match self {
            Fields::Only(paths)
                if paths.iter().all(|path| names.iter().any(|name| leads_into(path, name))) =>
            {
                let wanted = Vec::from_iter((0..names.len()).filter(|&column| self.has(names[column])));
                batch.project(&wanted).expect("they are its columns")
            }
            _ => batch.clone(),
        }
    }
}
