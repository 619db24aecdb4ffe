//! Use lists: for each instruction or parameter, the operands that refer to it.
//!
//! Most passes need only use counts, so the lists are built on demand. After that, each edit appends to them in
//! constant time. Edits do not remove stale entries; a query skips and drops them.

use crate::{Body, Inst, Operand};
use ecsel_tables::{Map, Optional, Span, id};

id! {
    /// An [`Entry`].
    EntryId
}

#[derive(Clone, Copy)]
struct Entry {
    user: Inst,
    operand: Operand,
    next: EntryId,
}

/// Operand number `index` of the instruction `user`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub user: Inst,
    pub index: usize,
}

#[derive(Clone, Default)]
pub(crate) struct UseLists {
    /// The first and the last entry of each list.
    ends: Optional<Inst, (EntryId, EntryId)>,
    entries: Map<EntryId, Entry>,
}

impl UseLists {
    /// Appends the chain of entries from `first` to `last` to the list of `used`.
    fn append(&mut self, used: Inst, first: EntryId, last: EntryId) {
        let (old_first, old_last) = self.ends.get(used);
        if old_last.is_some() {
            self.entries[old_last].next = first;
        }
        self.ends.set(used, (old_first.get().unwrap_or(first), last));
    }

    /// Moves the list of `old` to the end of that of `new`.
    pub fn splice(&mut self, old: Inst, new: Inst) {
        let (first, last) = self.ends.get(old);
        if first.is_some() {
            self.ends.set(old, Default::default());
            self.append(new, first, last);
        }
    }
}

impl Body {
    /// Adds these operands of `user` to the use lists, if those have been built.
    #[inline(always)]
    pub(crate) fn record_uses(&mut self, user: Inst, operands: Span<Operand>) {
        if self.use_lists.is_some() {
            self.append_to_use_lists(user, operands);
        }
    }

    #[inline(never)]
    fn append_to_use_lists(&mut self, user: Inst, operands: Span<Operand>) {
        for operand in operands.iter() {
            if let Some(used) = self.resolve(self.operands.value(operand)).as_inst() {
                let lists = self.use_lists.get_or_insert_default();
                let entry = lists.entries.push(Entry { user, operand, next: EntryId::NONE });
                lists.append(used, entry, entry);
            }
        }
    }

    /// The uses of an instruction or a parameter, in the order of their users' ids.
    pub fn collect_uses(&mut self, used: Inst) -> Vec<Use> {
        if self.use_lists.is_none() {
            self.insts.ids().for_each(|user| self.append_to_use_lists(user, self.insts.operands(user)));
        }
        let mut lists = self.use_lists.take().unwrap_or_default();
        let mut current = Vec::new();
        for id in std::iter::successors(lists.ends.get(used).0.get(), |&id| lists.entries[id].next.get()) {
            let Entry { user, operand, .. } = lists.entries[id];
            let indices = self.insts.operands(user).indices();
            if indices.contains(&operand.index()) && self.resolve(self.operands.value(operand)) == used.into() {
                current.push((Use { user, index: operand.index() - indices.start }, id));
            }
        }
        current.sort_unstable();
        current.dedup_by_key(|&mut (operand_use, _)| operand_use);
        lists.ends.set(used, Default::default());
        for &(_, id) in &current {
            lists.entries[id].next = EntryId::NONE;
            lists.append(used, id, id);
        }
        self.use_lists = Some(lists);
        current.into_iter().map(|(operand_use, _)| operand_use).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn use_lists_match_the_operands_after_random_edits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut body = Body::new(Global::new(0), &[Type::I64; 2]);
            let mut live = Vec::from_iter(body.insts.ids());
            for step in 0..40 {
                let [user, first, second] = [(); 3].map(|()| live[random.usize(..live.len())]);
                match random.u8(..6) {
                    0 if body.operand_count(user) > 0 => body.set_operand(user, 0, first.into()),
                    1 => body.set_operands(user, &[first.into(), second.into()]),
                    2 => body.append_operands(user, &[first.into()]),
                    3 if user != first => {
                        body.replace(user, first.into());
                        live.retain(|&inst| inst != user);
                    }
                    _ => live.push(body.create(Opcode::Add, Type::I64, Flags::NONE, 0, &[first.into(), second.into()])),
                }
                if step >= 10 && live.contains(&second) {
                    let all = live
                        .iter()
                        .flat_map(|&user| (0..body.operand_count(user)).map(move |index| Use { user, index }));
                    let expected =
                        Vec::from_iter(all.filter(|found| body.operand(found.user, found.index) == second.into()));
                    assert_eq!(body.insts.uses(second) as usize, expected.len());
                    assert_eq!(body.collect_uses(second), expected);
                }
            }
        }
    }
}
