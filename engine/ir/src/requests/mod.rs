//! The classification of attributes, metadata, module flags and target features by their level of support.
//!
//! Each kind of request has one table, in which an entry is implemented, a hint that is safe to ignore, or rejected. An
//! unlisted name is rejected, unless LLVM's code generator would also ignore it.

mod attributes;
mod metadata;

pub use attributes::*;
pub use metadata::*;

use crate::Fault;
use ahash::RandomState;
use std::collections::HashMap;
use std::sync::OnceLock;

/// The level of support for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// A pass reads it. That pass rejects the values that it does not implement.
    Implemented,
    /// Ignoring it cannot change the behaviour of the program.
    Hint,
    Rejected,
}

/// A map from names to their classification.
pub struct NameTable<T: 'static> {
    rows: &'static [(T, &'static str)],
    index: OnceLock<NameIndex<T>>,
}

struct NameIndex<T> {
    names: HashMap<&'static str, T, RandomState>,
    /// Sorted by descending length.
    prefixes: Vec<(&'static str, T)>,
}

impl<T: Copy> NameTable<T> {
    /// Each row is a value and its comma-separated names. A name that ends in `*` is a prefix.
    pub const fn new(rows: &'static [(T, &'static str)]) -> Self {
        Self { rows, index: OnceLock::new() }
    }

    /// The value of `name`, or else that of its longest listed prefix.
    pub fn get(&self, name: &str) -> Option<T> {
        let NameIndex { names, prefixes } = self.index.get_or_init(|| self.build_index());
        let find_prefix = || prefixes.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|&(_, value)| value);
        names.get(name).copied().or_else(find_prefix)
    }

    fn build_index(&self) -> NameIndex<T> {
        let mut index = NameIndex { names: HashMap::default(), prefixes: Vec::new() };
        for &(value, names) in self.rows {
            for name in names.split(',').map(str::trim_ascii).filter(|name| !name.is_empty()) {
                match name.strip_suffix('*') {
                    Some(prefix) => index.prefixes.push((prefix, value)),
                    None => assert!(index.names.insert(name, value).is_none(), "`{name}` is classified twice"),
                }
            }
        }
        index.prefixes.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        index
    }
}

/// Whether an unlisted attribute or module flag is in a front end's own namespace, such as `julia.fsig`.
fn is_front_end_name(name: &str) -> bool {
    name.split_once('.').is_some_and(|(namespace, _)| !matches!(namespace, "llvm" | "ptrauth" | "aarch64" | "riscv"))
}

/// Checks lists of target features such as `+avx2,-fma` against a target's table, whose names include the sign.
///
/// An unlisted feature is rejected if it is enabled. The last entry for a feature overrides the earlier ones.
pub fn check_target_features(table: &NameTable<Support>, lists: [&str; 2]) -> Result<(), Fault> {
    let mut entries =
        lists.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty());
    while let Some(entry) = entries.next() {
        let name = entry.trim_start_matches(['+', '-']);
        let support = if name == entry { table.get(&format!("+{name}")) } else { table.get(entry) };
        let is_rejected = support.map_or(!entry.starts_with('-'), |support| support == Support::Rejected);
        if is_rejected && !entries.clone().any(|later| later.trim_start_matches(['+', '-']) == name) {
            return Err(Fault::unsupported(format_args!("the target feature {entry}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    static FEATURES: NameTable<Support> =
        NameTable::new(&[(Support::Hint, "+fast-*, +sse"), (Support::Rejected, "+fast-trap*, -sse")]);

    #[test]
    fn longest_prefix_takes_precedence() {
        assert_eq!(FEATURES.get("+fast-shift"), Some(Support::Hint));
        assert_eq!(FEATURES.get("+fast-traps"), Some(Support::Rejected));
        assert_eq!(FEATURES.get("+sse2"), None);
    }

    #[test]
    fn last_feature_entry_takes_precedence() {
        assert_eq!(check_target_features(&FEATURES, ["-sse,-unlisted", "sse"]), Ok(()));
        assert_eq!(
            check_target_features(&FEATURES, ["+sse", "-sse"]),
            Err(Fault::unsupported("the target feature -sse"))
        );
        assert!(check_target_features(&FEATURES, ["+unlisted", ""]).is_err());
    }
}
