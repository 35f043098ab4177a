//! Finds the columns of many names at once, in time that grows with their number and not with its square.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::CsvLayout;

/// Up to this many names are found sooner by searching the columns for each than by building an index.
const MAX_SEARCHES: usize = 32;

impl CsvLayout {
    /// Returns the [column](Self::column) of each name.
    pub fn columns_named<'a>(&self, names: impl ExactSizeIterator<Item = &'a String>) -> Vec<Option<usize>> {
        if names.len() <= MAX_SEARCHES {
            return names.map(|name| self.column(name)).collect();
        }
        let exact: HashMap<&str, usize> = self.columns.iter().map(String::as_str).zip(0..).collect();
        let by_lower_case = OnceCell::new();
        let column = |name: &String| {
            let name = name.trim();
            let in_another_case =
                || *by_lower_case.get_or_init(|| self.by_lower_case()).get(&name.to_lowercase())?;
            exact.get(name).copied().or_else(in_another_case)
        };
        names.map(column).collect()
    }

    /// A name that several columns share in lower case maps to `None`.
    fn by_lower_case(&self) -> HashMap<String, Option<usize>> {
        let mut columns = HashMap::default();
        for (column, name) in self.columns.iter().enumerate() {
            columns.entry(name.to_lowercase()).and_modify(|shared| *shared = None).or_insert(Some(column));
        }
        columns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_a_search_finds() {
        let table = CsvLayout {
            delimiter: b',',
            padded: false,
            columns: ["id", "ID", "Größe", "Name"].map(String::from).to_vec(),
            header: Vec::new(),
            guessed_titles: Vec::new(),
        };
        let names = ["id", "ID", "Id", "GRÖßE", " name ", "other"].map(String::from);
        let expected = [Some(0), Some(1), None, Some(2), Some(3), None];
        for repeats in [1, MAX_SEARCHES] {
            let many = Vec::from_iter(names.iter().cycle().take(repeats * names.len()));
            assert_eq!(table.columns_named(many.into_iter()), expected.repeat(repeats));
        }
    }
}
