//! The three inputs of a merge.

/// One value for each input of a three-way merge.
#[derive(Clone, Copy, Default)]
pub struct Sides<T> {
    pub base: T,
    pub ours: T,
    pub theirs: T,
}

/// One item of a merged list, by its index in each input that has it. An added item has no index in the base.
pub type Slot = Sides<Option<usize>>;

/// The item at which two sides contradict each other.
pub struct Conflict(pub Slot);

impl Conflict {
    pub fn in_base(index: usize) -> Self {
        Self(Slot { base: Some(index), ..Slot::default() })
    }
}

impl<T> Sides<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Sides<U> {
        Sides { base: convert(self.base), ours: convert(self.ours), theirs: convert(self.theirs) }
    }

    pub fn zip<U>(self, other: Sides<U>) -> Sides<(T, U)> {
        Sides {
            base: (self.base, other.base),
            ours: (self.ours, other.ours),
            theirs: (self.theirs, other.theirs),
        }
    }

    pub fn as_ref(&self) -> Sides<&T> {
        Sides { base: &self.base, ours: &self.ours, theirs: &self.theirs }
    }

    /// The values in the order base, ours, theirs.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.base, &self.ours, &self.theirs].into_iter()
    }
}

impl<T: PartialEq> Sides<T> {
    /// The value after a merge, or `None` if the two sides have changed it in different ways.
    pub fn merged(self) -> Option<T> {
        if self.theirs == self.base || self.theirs == self.ours {
            Some(self.ours)
        } else if self.ours == self.base {
            Some(self.theirs)
        } else {
            None
        }
    }
}

impl<T> Sides<Option<T>> {
    /// The three values, if no side lacks its value.
    pub fn complete(self) -> Option<Sides<T>> {
        Some(Sides { base: self.base?, ours: self.ours?, theirs: self.theirs? })
    }
}

impl<T> Sides<Vec<T>> {
    /// The element of each list that a slot refers to.
    pub fn at(&self, slot: Slot) -> Sides<Option<&T>> {
        self.as_ref().zip(slot).map(|(list, index)| Some(&list[index?]))
    }
}
