//! The order of day and month that the partitions of one side have proved.

use std::task::{Poll, Waker};

use abreast_format::time::DateOrder;

use crate::base::locks::Shared;

/// All partitions of a side share it.
///
/// A partition that needs the side's order waits until each of the others has had its chance to prove one. The
/// answer therefore does not depend on which partition is fetched first.
#[derive(Clone, Debug, Default)]
pub(crate) struct SideDateOrder(Shared<Proofs>);

#[derive(Debug, Default)]
struct Proofs {
    /// The different orders that have been proved.
    orders: Vec<DateOrder>,
    /// How many partitions are still looking for a proof among their first records.
    searching: usize,
    waiting: Vec<Waker>,
}

/// Stands for a partition that is looking for a proof. The search ends when this is dropped.
pub(crate) struct Search(SideDateOrder);

impl SideDateOrder {
    pub fn add_proof(&self, order: DateOrder) {
        let mut proofs = self.0.lock();
        if !proofs.orders.contains(&order) {
            proofs.orders.push(order);
            proofs.wake_waiting();
        }
    }

    pub(crate) fn begin_search(&self) -> Search {
        self.0.lock().searching += 1;
        Search(self.clone())
    }

    /// The order that all proofs agree on, once no partition is searching. Without one, `waker` is called when the
    /// answer may have changed.
    pub(crate) fn agreed(&self, waker: &Waker) -> Poll<Option<DateOrder>> {
        let mut proofs = self.0.lock();
        if let (0, [order]) = (proofs.searching, &proofs.orders[..]) {
            return Poll::Ready(Some(*order));
        }
        if !proofs.waiting.iter().any(|known| known.will_wake(waker)) {
            proofs.waiting.push(waker.clone());
        }
        if proofs.searching > 0 { Poll::Pending } else { Poll::Ready(None) }
    }
}

impl Proofs {
    fn wake_waiting(&mut self) {
        for waker in self.waiting.drain(..) {
            waker.wake();
        }
    }
}

impl Drop for Search {
    fn drop(&mut self) {
        let mut proofs = self.0.0.lock();
        proofs.searching -= 1;
        if proofs.searching == 0 {
            proofs.wake_waiting();
        }
    }
}
