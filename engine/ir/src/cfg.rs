//! Successors, predecessors and reverse post-order.

use crate::{Block, Body, Inst, Opcode, Value};
use bevy_ecs::component::Component;
use ecsel_tables::{BitSet, Id, Lists, Map};

const UNREACHED: u32 = u32::MAX;

/// A control-flow graph whose entry is block 0. Predecessor lists omit unreachable blocks.
#[derive(Component, Default)]
pub struct Cfg<B: Send + Sync + 'static = Block> {
    /// One entry per edge, so a block may occur more than once. The same applies to `predecessors`.
    pub successors: Lists<B, B>,
    /// In reverse post-order.
    pub predecessors: Lists<B, B>,
    /// The reachable blocks in reverse post-order. Ties are broken in favour of a block's first successor.
    pub order: Vec<B>,
    rpo_index: Map<B, u32>,
    /// The reachable blocks in DFS preorder, each with the preorder index of its DFS parent.
    pub(crate) preorder: Vec<(B, u32)>,
    /// The DFS stack: a block, its number of unvisited successors, and its index in `preorder`.
    stack: Vec<(B, u32, u32)>,
    /// The [`Body::cfg_version`] that this was computed from.
    body_version: Option<u64>,
    /// Incremented by each computation. The analyses that derive from this graph are stamped with it.
    version: u64,
    /// Whether [`update`](Cfg::update) has removed the unreachable blocks and the stale phi entries of this version.
    is_normalized: bool,
    address_taken: BitSet<B>,
    phi_inputs: Map<B, Value>,
    phi_operands: Vec<Value>,
}

impl<B: Id + Default + Send + Sync> Cfg<B> {
    /// Computes the successor lists and the reverse post-order. Call
    /// [`compute_predecessors`](Self::compute_predecessors) afterwards.
    pub fn compute_order<S: Iterator<Item = B>>(&mut self, block_count: usize, successors: impl Fn(B) -> S) {
        self.version += 1;
        self.successors.clear();
        for index in 0..block_count {
            successors(B::from_index(index)).for_each(|to| self.successors.push(to));
            self.successors.end_list();
        }
        self.order.clear();
        self.rpo_index.reset(block_count, UNREACHED);
        let entry = B::from_index(0);
        self.rpo_index[entry] = 0;
        self.preorder.clear();
        self.preorder.push((entry, 0));
        self.stack.push((entry, self.successors[entry].len() as u32, 0));
        while let Some((block, remaining, position)) = self.stack.last_mut() {
            if *remaining == 0 {
                self.order.push(*block);
                self.stack.pop();
                continue;
            }
            *remaining -= 1;
            let to = self.successors[*block][*remaining as usize];
            if self.rpo_index[to] == UNREACHED {
                self.rpo_index[to] = 0;
                self.preorder.push((to, *position));
                self.stack.push((to, self.successors[to].len() as u32, self.preorder.len() as u32 - 1));
            }
        }
        self.order.reverse();
        for (rpo_index, &block) in self.order.iter().enumerate() {
            self.rpo_index[block] = rpo_index as u32;
        }
    }

    /// Computes the predecessors.
    pub fn compute_predecessors(&mut self) {
        let edges = self.order.iter().flat_map(|&from| self.successors[from].iter().map(move |&to| (to, from)));
        self.predecessors.group(self.rpo_index.len(), edges);
    }

    /// The stamp of the analyses that are computed from this graph. It is never 0 for a computed graph.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether an edge enters `block` from itself or from a block that is later in reverse post-order.
    #[inline]
    pub fn is_cycle_header(&self, block: B) -> bool {
        self.predecessors[block].last().is_some_and(|&from| self.rpo_index(from) >= self.rpo_index(block))
    }

    /// The number of blocks, reachable or not.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.rpo_index.len()
    }

    #[inline]
    pub fn is_reachable(&self, block: B) -> bool {
        self.rpo_index[block] != UNREACHED
    }

    /// The index in `order` of a reachable block.
    #[inline]
    pub fn rpo_index(&self, block: B) -> u32 {
        self.rpo_index[block]
    }
}

impl Cfg {
    /// Computes the graph of a body.
    pub fn compute(&mut self, body: &Body) {
        self.compute_order(body.blocks.len(), |block| body.successors(block));
        self.compute_predecessors();
        self.address_taken.reset(0);
        body.labels.iter().for_each(|&(_, block)| _ = self.address_taken.insert(block));
        (self.body_version, self.is_normalized) = (Some(body.cfg_version), false);
    }

    /// Recomputes the graph if `body` has changed since it was computed.
    #[inline]
    pub fn refresh(&mut self, body: &Body) {
        if self.body_version != Some(body.cfg_version) {
            self.compute(body);
        }
    }

    /// Refreshes the graph, erases the unreachable blocks of `body`, and normalises each phi to one entry per edge.
    pub fn update(&mut self, body: &mut Body) {
        self.refresh(body);
        if self.is_normalized {
            return;
        }
        self.phi_inputs.grow(body.blocks.len(), Value::NONE);
        for block in body.blocks.ids() {
            let mut inst = body.blocks.first(block);
            if !self.is_reachable(block) {
                while inst.is_some() {
                    body.remove(inst);
                    inst = body.insts.next(inst);
                }
                continue;
            }
            while body.insts.opcode(inst) == Opcode::Phi {
                self.normalize_phi(body, inst, block);
                inst = body.insts.next(inst);
            }
        }
        // Erasing unreachable terminators has advanced the body's version without changing the reachable graph.
        (self.body_version, self.is_normalized) = (Some(body.cfg_version), true);
    }

    fn normalize_phi(&mut self, body: &mut Body, phi: Inst, block: Block) {
        let predecessors = &self.predecessors[block];
        let mut entries = predecessors.iter().enumerate();
        if body.operand_count(phi) == 2 * predecessors.len()
            && entries.all(|(index, &from)| body.operand(phi, 2 * index + 1) == Value::block(from))
            && predecessors.windows(2).all(|pair| pair[0] != pair[1])
        {
            return;
        }
        body.incoming(phi).for_each(|(value, from)| self.phi_inputs[from] = value);
        self.phi_operands.clear();
        self.phi_operands.extend(predecessors.iter().flat_map(|&from| [self.phi_inputs[from], Value::block(from)]));
        body.set_operands(phi, &self.phi_operands);
    }

    /// Whether a `blockaddress` refers to `block`, in which case it must not be merged or duplicated.
    #[inline]
    pub fn is_address_taken(&self, block: Block) -> bool {
        self.address_taken.contains(block)
    }
}
