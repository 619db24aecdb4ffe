//! Side tables keyed by id: dense, optional and sparse maps, pooled lists and bit sets.
//!
//! All of them retain their allocations when they are reset, so a worker does not allocate in the steady state.

use crate::Id;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A dense map from ids to values.
#[derive(Clone, Debug)]
pub struct Map<I, T>(Vec<T>, PhantomData<I>);

impl<I, T> Default for Map<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I: Id, T: Clone> Map<I, T> {
    /// Resizes the map to `len` entries and sets all of them to `value`.
    #[inline]
    pub fn reset(&mut self, len: usize, value: T) {
        self.0.clear();
        self.0.resize(len, value);
    }

    /// Extends the map to at least `len` entries, initialising the new ones to `value`.
    #[inline]
    pub fn grow(&mut self, len: usize, value: T) {
        if len > self.0.len() {
            self.0.resize(len, value);
        }
    }
}

impl<I: Id, T> Map<I, T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, value: T) -> I {
        self.0.push(value);
        I::from_index(self.0.len() - 1)
    }

    #[inline]
    pub fn get(&self, id: I) -> Option<&T> {
        self.0.get(id.to_index())
    }

    #[inline]
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I, T> {
        (0..self.0.len()).map(I::from_index)
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + ExactSizeIterator {
        self.0.iter().enumerate().map(|(index, value)| (I::from_index(index), value))
    }
}

impl<I: Id, T> Index<I> for Map<I, T> {
    type Output = T;

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn index(&self, id: I) -> &T {
        &self.0[id.to_index()]
    }
}

impl<I: Id, T> IndexMut<I> for Map<I, T> {
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.to_index()]
    }
}

/// A dense map that allocates on the first write. Unwritten ids read as the default value.
#[derive(Clone, Debug)]
pub struct Optional<I, T>(Vec<T>, PhantomData<I>);

impl<I, T> Default for Optional<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I: Id, T: Copy + Default> Optional<I, T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn copy_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }

    #[inline]
    pub fn get(&self, id: I) -> T {
        self.0.get(id.to_index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn set(&mut self, id: I, value: T) {
        let index = id.to_index();
        if index >= self.0.len() {
            self.0.resize(index + 16, T::default());
        }
        self.0[index] = value;
    }
}

/// A sparse map, stored as pairs sorted by id. Insertion is fastest in ascending id order.
#[derive(Clone, Debug)]
pub struct Sparse<I, T>(Vec<(I, T)>);

impl<I, T> Default for Sparse<I, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<I: Id, T> Sparse<I, T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    fn find(&self, id: I) -> Result<usize, usize> {
        match self.0.last() {
            Some((last, _)) if last.to_index() >= id.to_index() => {
                self.0.binary_search_by_key(&id.to_index(), |(key, _)| key.to_index())
            }
            _ => Err(self.0.len()),
        }
    }

    #[inline]
    pub fn get(&self, id: I) -> Option<&T> {
        self.find(id).ok().map(|index| &self.0[index].1)
    }

    #[inline]
    pub fn set(&mut self, id: I, value: T) {
        match self.find(id) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (id, value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.0.iter().map(|(id, value)| (*id, value))
    }
}

/// A list of values for every id, in one pooled array.
#[derive(Clone, Debug)]
pub struct Lists<I, T> {
    /// List `i` is `items[ends[i]..ends[i + 1]]`.
    ends: Vec<u32>,
    items: Vec<T>,
    id: PhantomData<I>,
}

impl<I, T> Default for Lists<I, T> {
    fn default() -> Self {
        Self { ends: Vec::new(), items: Vec::new(), id: PhantomData }
    }
}

impl<I: Id, T: Copy + Default> Lists<I, T> {
    /// Rebuilds the lists for `len` ids from `pairs` with a counting sort. Each list preserves the order of `pairs`.
    pub fn group(&mut self, len: usize, pairs: impl Iterator<Item = (I, T)> + Clone) {
        self.ends.clear();
        self.ends.resize(len + 2, 0);
        pairs.clone().for_each(|(id, _)| self.ends[id.to_index() + 2] += 1);
        let mut total = 0;
        for end in &mut self.ends {
            total += *end;
            *end = total;
        }
        self.items.clear();
        self.items.resize(total as usize, T::default());
        pairs.for_each(|(id, item)| {
            let end = &mut self.ends[id.to_index() + 1];
            self.items[*end as usize] = item;
            *end += 1;
        });
    }

    /// Clears the lists, to refill them in id order with [`push`](Self::push) and [`end_list`](Self::end_list).
    #[inline]
    pub fn clear(&mut self) {
        self.ends.clear();
        self.ends.push(0);
        self.items.clear();
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// Ends one id's list and starts the next one's.
    #[inline]
    pub fn end_list(&mut self) {
        self.ends.push(self.items.len() as u32);
    }

    /// The index range of the list of `id` in the pooled array, for indexing per-item side data.
    #[inline]
    pub fn range(&self, id: I) -> std::ops::Range<usize> {
        self.ends[id.to_index()] as usize..self.ends[id.to_index() + 1] as usize
    }

    /// The number of items in all lists.
    #[inline]
    pub fn item_count(&self) -> usize {
        self.items.len()
    }
}

impl<I: Id, T: Copy + Default> Index<I> for Lists<I, T> {
    type Output = [T];

    #[inline]
    fn index(&self, id: I) -> &[T] {
        &self.items[self.range(id)]
    }
}

/// A set of ids.
#[derive(Clone, Debug)]
pub struct BitSet<I>(Vec<u64>, PhantomData<I>);

impl<I> Default for BitSet<I> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I: Id> BitSet<I> {
    /// Clears the set and reserves capacity for `len` ids.
    #[inline]
    pub fn reset(&mut self, len: usize) {
        self.0.clear();
        self.0.resize(len.div_ceil(64), 0);
    }

    #[inline]
    pub fn contains(&self, id: I) -> bool {
        self.0.get(id.to_index() / 64).is_some_and(|word| word >> (id.to_index() % 64) & 1 != 0)
    }

    /// Inserts `id`, and returns whether it was absent.
    #[inline]
    pub fn insert(&mut self, id: I) -> bool {
        let (index, bit) = (id.to_index() / 64, 1 << (id.to_index() % 64));
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        let is_new = self.0[index] & bit == 0;
        self.0[index] |= bit;
        is_new
    }

    #[inline]
    pub fn remove(&mut self, id: I) {
        if let Some(word) = self.0.get_mut(id.to_index() / 64) {
            *word &= !(1 << (id.to_index() % 64));
        }
    }
}
