//! Lists the objects of a side as its partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::follow::{FollowedObject, NewestObject, ObjectWatcher};
use super::listing::{Location, Object, OnOutage};
use super::reader::resumed_place;
use super::resume::{Candidate, match_objects};
use crate::base::error::{ErrorKind, Result};
use crate::base::locks::Shared;
use crate::base::progress::Progress;
use crate::source::input::SideInput;
use crate::source::interface::{RunMode, Source, Watcher};
use crate::source::partition::Partition;
use crate::source::position::Place;
use crate::source::resume::{EarlierRun, ResumedSide};

#[derive(Debug)]
pub(crate) struct ObjectSource {
    bucket_and_key: String,
    /// `None` until the side has been listed.
    listing: Shared<Option<Listing>>,
    newest: Shared<NewestObject>,
}

/// What the side had as the run began.
#[derive(Debug)]
struct Listing {
    location: Arc<Location>,
    by_url: HashMap<String, Object>,
}

impl ObjectSource {
    pub fn new(bucket_and_key: &str) -> Self {
        ObjectSource {
            bucket_and_key: bucket_and_key.to_owned(),
            listing: Shared::default(),
            newest: Shared::default(),
        }
    }
}

/// Why a location without objects is an error in such a run, if it is one.
fn problem_if_empty(location: &Location, mode: RunMode) -> Option<&'static str> {
    if mode.has_checkpoint {
        return None;
    }
    let names_several = location.is_written_as_prefix() || location.has_wildcards();
    match (names_several, mode.is_following) {
        (true, true) => None,
        (true, false) if location.has_wildcards() => Some("no object matches this pattern"),
        (true, false) => Some("there is no object below this prefix"),
        (false, true) => Some(
            "there is no such object or prefix; to wait for a prefix's first object, end it with a slash",
        ),
        (false, false) => Some("there is no such object or prefix"),
    }
}

impl Source for ObjectSource {
    fn list(&self, input: &Arc<SideInput>, mode: RunMode) -> Result<Vec<Partition>> {
        let location =
            Location::connect(&self.bucket_and_key).map_err(|cause| input.error(ErrorKind::Input, cause))?;
        let objects =
            location.objects(OnOutage::Retry).map_err(|failure| input.error(ErrorKind::Input, failure))?;
        if objects.is_empty()
            && let Some(problem) = problem_if_empty(&location, mode)
        {
            return Err(input.error(ErrorKind::Input, problem));
        }
        let by_url = objects.iter().map(|object| (object.url(), object.clone())).collect();
        *self.listing.lock() = Some(Listing { location: Arc::new(location), by_url });

        let partition_of = |object: Object| {
            if mode.is_following {
                FollowedObject { object, newest: self.newest.clone() }.into_partition(input)
            } else {
                Partition::new(input, object.url().into(), object)
            }
        };
        Ok(objects.into_iter().map(partition_of).collect())
    }

    fn can_resume_at(&self, place: &Place) -> bool {
        matches!(place, Place::Object { .. })
    }

    fn resume(
        &self,
        input: &Arc<SideInput>,
        listed: Vec<Partition>,
        earlier: &EarlierRun<'_>,
    ) -> Result<ResumedSide> {
        let listing = self.listing.lock();
        let listing = listing.as_ref().expect("a side is listed before it is resumed");
        let candidate = |partition: Partition| {
            let object = listing.by_url[&partition.name].clone();
            Candidate::new(partition, object)
        };
        match_objects(input, listed.into_iter().map(candidate).collect(), earlier)
    }

    fn watcher(
        &self,
        input: &Arc<SideInput>,
        known: &[&Partition],
        progress: &Progress,
    ) -> Option<Box<dyn Watcher>> {
        let listing = self.listing.lock();
        let Listing { location, by_url } = listing.as_ref().expect("a side is listed before it is followed");
        let listed: HashMap<_, _> =
            by_url.iter().map(|(url, object)| (url.clone(), object.version.clone())).collect();
        let mut taken = HashMap::new();
        for partition in known {
            let place = resumed_place(partition);
            let read_earlier = place.contents().map(|read| &read.version);
            for version in read_earlier.chain(listed.get(&partition.name)) {
                if version.identifies_content() {
                    taken.insert(version.clone(), partition.name.clone());
                }
            }
        }
        Some(Box::new(ObjectWatcher {
            input: Arc::clone(input),
            location: Arc::clone(location),
            newest: self.newest.clone(),
            progress: progress.clone(),
            listed,
            taken,
            listed_at: Instant::now(),
            failing_since: None,
        }))
    }
}
