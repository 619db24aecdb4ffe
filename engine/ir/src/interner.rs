//! A concurrent append-only interner. Look-up by index is lock-free.

use ahash::RandomState;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, RwLock};

/// Maps equal keys to equal indices, and stores a value with each key.
///
/// The indices depend on thread timing. They may be compared for equality, but must never determine an order in the
/// output.
pub struct Interner<K, V = ()> {
    entries: boxcar::Vec<(Arc<K>, V)>,
    indices: RwLock<HashMap<Arc<K>, u32, RandomState>>,
}

impl<K, V> Default for Interner<K, V> {
    fn default() -> Self {
        Self { entries: boxcar::Vec::new(), indices: RwLock::default() }
    }
}

impl<K: Hash + Eq, V> Interner<K, V> {
    pub fn intern(&self, key: K, value: impl FnOnce(&K) -> V) -> u32 {
        if let Some(&index) = self.indices.read().expect("the interner's lock is not poisoned").get(&key) {
            return index;
        }
        let value = value(&key);
        let mut indices = self.indices.write().expect("the interner's lock is not poisoned");
        *indices.entry(Arc::new(key)).or_insert_with_key(|key| self.entries.push((key.clone(), value)) as u32)
    }

    pub fn count(&self) -> u32 {
        self.entries.count() as u32
    }

    #[inline]
    pub fn key(&self, index: u32) -> &K {
        &self.entries[index as usize].0
    }

    #[inline]
    pub fn value(&self, index: u32) -> &V {
        &self.entries[index as usize].1
    }
}
