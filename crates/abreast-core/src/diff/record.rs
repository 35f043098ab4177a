//! What the diff needs to know about the caller's records.

/// A record's key on its way in. It is only turned into a `K` if no lane has it.
pub trait IncomingKey<K> {
    /// Its hash.
    fn hash(&self) -> u32;

    /// Whether it is this key.
    fn is(&self, key: &K) -> bool;

    /// The key, to keep.
    fn into_key(self) -> K;
}

/// A record on its way in. It is only turned into an `H` if it has to wait.
pub trait Incoming<H> {
    /// Whether it has the same value as a record from the other side.
    fn equals(&self, waiting: &H) -> bool;

    /// Hands `put` the record, to keep.
    fn hold<T>(self, put: impl FnOnce(H) -> T) -> T;
}
