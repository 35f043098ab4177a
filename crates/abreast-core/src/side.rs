//! The two sides of a join or a diff, and a container that holds one value for each side.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// One of the two streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// In a join, the side that happens first: a submission.
    Left,
    /// In a join, the counterpart: a review.
    Right,
}

impl Side {
    /// Left, then right.
    pub const BOTH: [Side; 2] = [Side::Left, Side::Right];

    /// The opposite side.
    #[inline]
    pub fn other(self) -> Side {
        match self {
            Side::Left => Side::Right,
            Side::Right => Side::Left,
        }
    }

    /// `left` or `right`.
    pub fn name(self) -> &'static str {
        match self {
            Side::Left => "left",
            Side::Right => "right",
        }
    }

    /// Puts a value of this side and one of the other side in left-right order.
    #[inline]
    pub fn order<T>(self, this: T, other: T) -> (T, T) {
        match self {
            Side::Left => (this, other),
            Side::Right => (other, this),
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A value for each side, indexed by [`Side`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides<T>([T; 2]);

impl<T> Sides<T> {
    /// Makes the container from its left value and its right value.
    pub const fn new(left: T, right: T) -> Self {
        Sides([left, right])
    }

    /// Makes the left value, then the right.
    pub fn from_fn(make: impl FnMut(Side) -> T) -> Self {
        Sides(Side::BOTH.map(make))
    }

    /// Makes the left value, then the right, and stops at the first error.
    pub fn try_from_fn<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Self, E> {
        Ok(Sides([make(Side::Left)?, make(Side::Right)?]))
    }

    /// The left value, then the right.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    /// Mutable references to the left value, then the right.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    /// A mutable reference to each value, so that both can be borrowed at once.
    pub fn as_mut(&mut self) -> Sides<&mut T> {
        Sides(self.0.each_mut())
    }

    /// Converts the left value, then the right.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Sides<U> {
        Sides(self.0.map(convert))
    }
}

impl<T> IntoIterator for Sides<T> {
    type Item = T;
    type IntoIter = std::array::IntoIter<T, 2>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    #[inline]
    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    #[inline]
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}
