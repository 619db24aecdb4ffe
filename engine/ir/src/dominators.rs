//! The dominator tree, computed with the Lengauer-Tarjan algorithm in O(E log V) time.

use crate::{Block, Cfg};
use bevy_ecs::component::Component;
use ecsel_tables::{Id, Map};

const UNKNOWN: u32 = u32::MAX;

/// The dominator tree of the reachable blocks.
#[derive(Component, Default)]
pub struct Dominators<B: Send + Sync + 'static = Block> {
    parent: Map<B, B>,
    /// Each block's preorder number in the dominator tree, and the size of its subtree.
    interval: Map<B, (u32, u32)>,
    /// Indexed by DFS preorder number.
    vertices: Vec<Vertex>,
    position: Map<B, u32>,
    path: Vec<u32>,
    /// The [`Cfg::version`] that this was computed from.
    cfg_version: u64,
}

/// The per-block state of the algorithm. All fields are DFS preorder numbers.
#[derive(Clone, Copy)]
struct Vertex {
    /// The semidominator.
    semi: u32,
    /// The path-compressed DFS ancestor. `label` is the vertex with the minimum `semi` on the path to it.
    ancestor: u32,
    label: u32,
    /// The head of the list of vertices whose semidominator is this one. `next` links that list.
    bucket: u32,
    next: u32,
    dominator: u32,
}

impl<B: Id + Default + Send + Sync> Dominators<B> {
    /// Makes the next [`update`](Self::update) recompute the tree.
    pub fn invalidate(&mut self) {
        self.cfg_version = 0;
    }

    /// Recomputes the tree if `cfg` has changed since it was computed.
    #[inline]
    pub fn update(&mut self, cfg: &Cfg<B>) {
        if self.cfg_version != cfg.version() {
            self.compute(cfg);
        }
    }

    pub fn compute(&mut self, cfg: &Cfg<B>) {
        self.cfg_version = cfg.version();
        self.position.reset(cfg.block_count(), 0);
        self.vertices.clear();
        for (index, &(block, ancestor)) in (0..).zip(&cfg.preorder) {
            self.position[block] = index;
            self.vertices.push(Vertex {
                semi: ancestor,
                ancestor,
                label: index,
                bucket: UNKNOWN,
                next: UNKNOWN,
                dominator: ancestor,
            });
        }
        for (index, &(block, parent)) in cfg.preorder.iter().enumerate().skip(1).rev() {
            let mut semi = parent;
            if let predecessors @ [_, _, ..] = &cfg.predecessors[block] {
                for from in predecessors.iter().map(|&from| self.position[from]) {
                    let via = (from > index as u32)
                        .then(|| find_min_semi_ancestor(&mut self.vertices, &mut self.path, from, index as u32 + 1));
                    semi = semi.min(via.map_or(from, |label| self.vertices[label as usize].semi));
                }
            }
            // If the semidominator is the DFS parent, it is also the immediate dominator.
            if semi != parent {
                self.vertices[index].semi = semi;
                self.vertices[index].next = std::mem::replace(&mut self.vertices[semi as usize].bucket, index as u32);
            }
            let mut pending = std::mem::replace(&mut self.vertices[parent as usize].bucket, UNKNOWN);
            while pending != UNKNOWN {
                let label = find_min_semi_ancestor(&mut self.vertices, &mut self.path, pending, index as u32);
                let has_earlier_dominator = self.vertices[label as usize].semi < parent;
                self.vertices[pending as usize].dominator = if has_earlier_dominator { label } else { parent };
                pending = self.vertices[pending as usize].next;
            }
        }

        self.parent.reset(cfg.block_count(), B::default());
        self.interval.reset(cfg.block_count(), (UNKNOWN, 1));
        for (index, &(block, _)) in cfg.preorder.iter().enumerate().skip(1) {
            let Vertex { semi, dominator, .. } = self.vertices[index];
            if dominator != semi {
                self.vertices[index].dominator = self.vertices[dominator as usize].dominator;
            }
            self.parent[block] = cfg.preorder[self.vertices[index].dominator as usize].0;
        }
        for &block in cfg.order[1..].iter().rev() {
            self.interval[self.parent[block]].1 += self.interval[block].1;
        }
        // From here on, `position` holds the next unassigned preorder number in each block's subtree.
        (self.interval[cfg.order[0]].0, self.position[cfg.order[0]]) = (0, 1);
        for &block in &cfg.order[1..] {
            let start = self.position[self.parent[block]];
            self.position[self.parent[block]] += self.interval[block].1;
            (self.interval[block].0, self.position[block]) = (start, start + 1);
        }
    }

    /// The immediate dominator; `NONE` for the entry and for unreachable blocks.
    #[inline]
    pub fn immediate_dominator(&self, block: B) -> B {
        self.parent[block]
    }

    /// Whether every path to the reachable block `below` passes through `above`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, above: B, below: B) -> bool {
        let (start, size) = self.interval[above];
        start != UNKNOWN && self.interval[below].0.wrapping_sub(start) < size
    }

    /// The nearest block that dominates both `first` and `second`.
    pub fn nearest_common_dominator(&self, mut first: B, second: B) -> B {
        while !self.dominates(first, second) {
            first = self.parent[first];
        }
        first
    }
}

/// The algorithm's EVAL, with path compression: returns the vertex with the minimum `semi` among `start` and its
/// ancestors whose preorder number is at least `first_linked`.
fn find_min_semi_ancestor(vertices: &mut [Vertex], path: &mut Vec<u32>, start: u32, first_linked: u32) -> u32 {
    let mut top = start;
    while vertices[top as usize].ancestor >= first_linked {
        path.push(top);
        top = vertices[top as usize].ancestor;
    }
    while let Some(below) = path.pop() {
        let above = vertices[top as usize];
        if vertices[above.label as usize].semi < vertices[vertices[below as usize].label as usize].semi {
            vertices[below as usize].label = above.label;
        }
        (vertices[below as usize].ancestor, top) = (above.ancestor, below);
    }
    vertices[start as usize].label
}
