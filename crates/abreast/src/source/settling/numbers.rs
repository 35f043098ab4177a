//! Works out a partition's decimal mark from its own numbers.

use abreast_format::prepare::MarkSearch;
use abreast_format::{Block, DecimalMark, SourceTypes};

use crate::source::format::{MarkState, PartitionFormat};
use crate::source::partition::Partition;

#[derive(Debug)]
pub(crate) struct MarkSettler {
    /// `None` if the mark is known already, or does not matter.
    search: Option<MarkSearch>,
    /// Set once the search has been given up, with the state that this leaves the mark in.
    given_up_as: Option<MarkState>,
}

impl MarkSettler {
    /// `format` is the partition's, if that has been detected.
    pub fn new(partition: &Partition, format: Option<&PartitionFormat>) -> Self {
        let input = &partition.input;
        let is_open = input.request.input.decimal_mark.is_none()
            && !partition.assumes_decimal_point
            && partition.stored_format().is_none_or(|format| format.mark == MarkState::Open);
        // In a table with types, a text is not meant as a number unless a flag says so.
        let has_types = format.is_some_and(|format| matches!(format.layout.types, SourceTypes::Times(_)));
        let search =
            MarkSearch::new(&input.request.preparation, input.may_meet_typed_numbers() && !has_types);
        MarkSettler { search: search.filter(|_| is_open), given_up_as: None }
    }

    fn open_search(&self) -> Option<&MarkSearch> {
        self.search.as_ref().filter(|search| !search.is_over() && self.given_up_as.is_none())
    }

    /// Whether further blocks can show nothing more.
    pub fn is_settled(&self) -> bool {
        self.open_search().is_none()
    }

    /// Whether the blocks so far have a number whose value a later block may change.
    pub fn awaits_proof(&self) -> bool {
        self.open_search().is_some_and(MarkSearch::awaits_proof)
    }

    /// Looks at the numbers in the partition's next block.
    pub fn observe(&mut self, partition: &Partition, block: &Block) {
        if let Some(search) = self.search.as_mut().filter(|_| self.given_up_as.is_none()) {
            search.observe(block, &partition.preparation(MarkState::Open));
        }
    }

    /// Assumes the point, although records that are still to come might have proved the comma.
    pub fn assume_early(&mut self) {
        self.given_up_as = Some(MarkState::AssumedEarly);
    }

    /// Puts what has been settled into the partition's format.
    pub fn apply(&self, format: &mut PartitionFormat) {
        let Some(search) = &self.search else { return };
        format.risky_number = search.first_risky_number().cloned();
        format.mark = match search.proven() {
            Some(mark) => MarkState::Proven(mark),
            None if search.is_over() => MarkState::Assumed,
            None => self.given_up_as.unwrap_or(MarkState::Open),
        };
        if search.proven() == Some(DecimalMark::Comma) {
            format.add_notes(&["a comma as the decimal mark"]);
        }
    }
}
