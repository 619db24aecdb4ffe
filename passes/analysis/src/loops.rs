//! The forest of natural loops. An irreducible cycle is not a loop.

use bevy_ecs::component::Component;
use ecsel_ir::{Block, Cfg, Dominators};
use ecsel_tables::{Id, Map};

ecsel_tables::id! {
    /// A natural loop. Its id is lower than those of the loops that contain it.
    pub Loop
}

#[derive(Clone, Copy)]
struct LoopData<B> {
    header: B,
    parent: Loop,
    /// An enclosing loop, for path compression while the forest is built.
    shortcut: Loop,
    /// Its pre-order number in the forest; `size` counts the loops that it contains, including itself.
    start: u32,
    size: u32,
    depth: u32,
}

/// The loops of a function.
#[derive(Component, Default)]
pub struct Loops<B: Send + Sync + 'static = Block> {
    loops: Map<Loop, LoopData<B>>,
    innermost: Map<B, Loop>,
    stack: Vec<B>,
    next_start: Map<Loop, u32>,
    /// The [`Cfg::version`] that this was computed from.
    cfg_version: u64,
}

impl<B: Id + Default + Send + Sync> Loops<B> {
    /// Recomputes `dominators` and the forest if `cfg` has changed since they were computed.
    #[inline]
    pub fn update(&mut self, cfg: &Cfg<B>, dominators: &mut Dominators<B>) {
        dominators.update(cfg);
        if self.cfg_version != cfg.version() {
            self.compute(cfg, dominators);
        }
    }

    pub fn compute(&mut self, cfg: &Cfg<B>, dominators: &Dominators<B>) {
        self.cfg_version = cfg.version();
        self.loops.clear();
        self.innermost.reset(cfg.block_count(), Loop::NONE);
        for &header in cfg.order.iter().rev() {
            self.stack.extend(cfg.predecessors[header].iter().filter(|&&from| dominators.dominates(header, from)));
            if self.stack.is_empty() {
                continue;
            }
            let none = Loop::NONE;
            let loop_id =
                self.loops.push(LoopData { header, parent: none, shortcut: none, start: 0, size: 1, depth: 1 });
            self.innermost[header] = loop_id;
            while let Some(block) = self.stack.pop() {
                let Some(inner) = self.innermost[block].get() else {
                    self.innermost[block] = loop_id;
                    self.stack.extend(&cfg.predecessors[block]);
                    continue;
                };
                let mut outer = inner;
                while let Some(further) = self.loops[outer].shortcut.get() {
                    let beyond = self.loops[further].shortcut.get().unwrap_or(further);
                    (self.loops[outer].shortcut, outer) = (beyond, beyond);
                }
                if outer != loop_id {
                    (self.loops[outer].parent, self.loops[outer].shortcut) = (loop_id, loop_id);
                    self.loops[loop_id].size += self.loops[outer].size;
                    self.stack.extend(&cfg.predecessors[self.loops[outer].header]);
                }
            }
        }

        self.next_start.reset(self.loops.len(), 0);
        let mut next_root = 0;
        for loop_id in self.loops.ids().rev() {
            let parent = self.loops[loop_id].parent.get();
            self.loops[loop_id].depth += parent.map_or(0, |parent| self.loops[parent].depth);
            let next = parent.map_or(&mut next_root, |parent| &mut self.next_start[parent]);
            self.loops[loop_id].start = *next;
            *next += self.loops[loop_id].size;
            self.next_start[loop_id] = self.loops[loop_id].start + 1;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, with inner loops before the loops that contain them.
    #[inline]
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Loop> + Clone + use<B> {
        self.loops.ids()
    }

    /// The innermost loop that contains `block`; `NONE` if there is none, or if `block` is newer than this analysis.
    #[inline]
    pub fn innermost(&self, block: B) -> Loop {
        self.innermost.get(block).copied().unwrap_or_default()
    }

    #[inline]
    pub fn header(&self, loop_id: Loop) -> B {
        self.loops[loop_id].header
    }

    /// The loop whose header is `block`, if any.
    #[inline]
    pub fn headed_by(&self, block: B) -> Option<Loop> {
        self.innermost(block).get().filter(|&loop_id| self.header(loop_id) == block)
    }

    #[inline]
    pub fn parent(&self, loop_id: Loop) -> Loop {
        self.loops[loop_id].parent
    }

    /// Whether the loop has no inner loop.
    #[inline]
    pub fn is_leaf(&self, loop_id: Loop) -> bool {
        self.loops[loop_id].size == 1
    }

    /// The number of loops that contain `block`.
    #[inline]
    pub fn depth(&self, block: B) -> u32 {
        self.innermost(block).get().map_or(0, |loop_id| self.loops[loop_id].depth)
    }

    #[inline]
    pub fn contains(&self, loop_id: Loop, block: B) -> bool {
        let LoopData { start, size, .. } = self.loops[loop_id];
        self.innermost(block).get().is_some_and(|inner| self.loops[inner].start.wrapping_sub(start) < size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `to` can be reached from `from` without passing through `avoided`.
    fn reaches(graph: &[Vec<Block>], from: usize, to: usize, avoided: usize) -> bool {
        let (mut seen, mut stack) = (vec![false; graph.len()], vec![from]);
        while let Some(block) = stack.pop() {
            if block != avoided && !std::mem::replace(&mut seen[block], true) {
                stack.extend(graph[block].iter().map(|next| next.index()));
            }
        }
        seen[to]
    }

    #[test]
    fn dominators_and_loops_match_their_definitions() {
        let (mut cfg, mut dominators, mut loops) = (Cfg::<Block>::default(), Dominators::default(), Loops::default());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let count = random.usize(2..14);
            let edges = |_| (0..random.usize(1..3)).map(|_| Block::new(random.usize(1..count))).collect();
            let graph: Vec<Vec<Block>> = (0..count).map(edges).collect();
            cfg.compute_order(count, |block| graph[block.index()].iter().copied());
            cfg.compute_predecessors();
            dominators.compute(&cfg);
            loops.compute(&cfg, &dominators);
            for (&above, &below) in cfg.order.iter().flat_map(|a| cfg.order.iter().map(move |b| (a, b))) {
                let dominates = !reaches(&graph, 0, below.index(), above.index());
                assert_eq!(dominators.dominates(above, below), dominates, "{graph:?}");
                let is_latch = |&&latch: &&Block| dominators.dominates(above, latch);
                let mut latches = cfg.predecessors[above].iter().filter(is_latch);
                let in_loop =
                    latches.any(|latch| above == below || reaches(&graph, below.index(), latch.index(), above.index()));
                assert_eq!(
                    loops.headed_by(above).is_some_and(|loop_id| loops.contains(loop_id, below)),
                    in_loop,
                    "{graph:?}"
                );
            }
        }
    }
}
