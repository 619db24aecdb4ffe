//! SSA construction for the slices. Phis are inserted at the iterated dominance frontier where a slice is live, and one
//! traversal of the dominator tree then replaces each access.

use super::convert::{Converter, build_byte_splat};
use super::{AccessKind, AllocaAccess, AllocaId, AllocaInfo, Slice};
use ecsel_analysis::instructions::is_undef_or_poison;
use ecsel_ir::*;
use ecsel_tables::{Lists, Map};
use smallvec::SmallVec;

type Slices = Map<Slice, (u32, Type)>;

/// The allocas of a function with their accesses and slices.
pub(super) struct Partition<'a> {
    pub allocas: &'a Map<AllocaId, AllocaInfo>,
    pub uses: &'a [AllocaAccess],
    pub slices: &'a Slices,
}

/// The effects of a block on a slice, as bits.
const READS_FIRST: u8 = 1;
const WRITES: u8 = 2;
const KILLS: u8 = 4;

/// For each block, the last slice that it kills, needs a phi for, and has live on entry. No reset is needed between
/// slices.
#[derive(Clone, Copy, Default)]
struct BlockStamps {
    killed: Slice,
    joins: Slice,
    live: Slice,
}

#[derive(Default)]
pub(super) struct SsaBuilder {
    /// The effects of each block on each slice; `latest` has the index of each slice's last entry.
    events: Vec<(Slice, (Block, u8))>,
    latest: Map<Slice, usize>,
    by_variable: Lists<Slice, (Block, u8)>,
    pairs: Vec<(Block, Block)>,
    frontiers: Lists<Block, Block>,
    children: Lists<Block, Block>,
    stamps: Map<Block, BlockStamps>,
    worklist: Vec<Block>,
    joins: Vec<Block>,
    placed: Vec<(Block, (Slice, Inst))>,
    phis: Lists<Block, (Slice, Inst)>,
    /// For each block, its successors with new phis, and its index among their predecessors.
    exits: Lists<Block, (Block, u32)>,
    /// For each block, the index range of its accesses.
    accesses: Map<Block, (u32, u32)>,
    /// The current value of each slice; `NONE` if it is uninitialised.
    current: Map<Slice, Value>,
    undo: Vec<(Slice, Value)>,
    operands: Vec<Value>,
}

/// The slices that `access` covers.
#[inline]
fn get_covered_slices(
    access: &AllocaAccess,
    allocas: &Map<AllocaId, AllocaInfo>,
    slices: &Slices,
) -> impl Iterator<Item = Slice> + Clone + use<> {
    let mut range = allocas[access.alloca].variables.clone();
    if access.kind != AccessKind::LifetimeMarker && allocas[access.alloca].only_type.is_none() {
        let first_from =
            |offset: u32| range.clone().find(|&index| slices[Slice::new(index)].0 >= offset).unwrap_or(range.end);
        range = first_from(access.offset as u32)..first_from(access.offset as u32 + access.size);
    }
    range.map(Slice::new)
}

impl SsaBuilder {
    pub fn run(
        &mut self,
        module: &Module,
        body: &mut Body,
        cfg: &Cfg,
        dominators: &Dominators,
        Partition { allocas, uses, slices }: Partition,
    ) {
        self.current.reset(slices.len(), Value::NONE);
        self.undo.clear();
        if cfg.order.len() == 1 {
            return self.replace_accesses(module, body, allocas, uses, slices);
        }
        self.find_events(body, allocas, uses, slices);
        self.place_phis(body, cfg, dominators, slices);
        let count = body.blocks.len();
        self.children.group(count, cfg.order[1..].iter().map(|&block| (dominators.immediate_dominator(block), block)));
        let mut stack = SmallVec::<[(Block, usize); 32]>::from_slice(&[(body.entry(), 0)]);
        while let Some((block, depth)) = stack.pop() {
            self.undo.drain(depth..).rev().for_each(|(slice_id, value)| self.current[slice_id] = value);
            for index in 0..self.phis[block].len() {
                let (slice_id, phi) = self.phis[block][index];
                self.set_current_value(slice_id, phi.into());
            }
            let (start, end) = self.accesses[block];
            self.replace_accesses(module, body, allocas, &uses[start as usize..end as usize], slices);
            for &(target, position) in &self.exits[block] {
                for &(slice_id, phi) in &self.phis[target] {
                    let value = self.get_current_value(body, slices, slice_id);
                    body.set_operand(phi, 2 * position as usize, value);
                }
            }
            stack.extend(self.children[block].iter().map(|&child| (child, self.undo.len())));
        }
    }

    fn find_events(
        &mut self,
        body: &Body,
        allocas: &Map<AllocaId, AllocaInfo>,
        uses: &[AllocaAccess],
        slices: &Slices,
    ) {
        self.events.clear();
        self.latest.reset(slices.len(), usize::MAX);
        self.accesses.reset(body.blocks.len(), (0, 0));
        for (index, access) in (0..).zip(uses) {
            let block = body.insts.block(access.inst);
            let (start, end) = self.accesses[block];
            self.accesses[block] = (if end == 0 { index } else { start }, index + 1);
            let effect = [READS_FIRST, WRITES, KILLS][access.kind as usize];
            for slice_id in get_covered_slices(access, allocas, slices) {
                match self.events.get_mut(self.latest[slice_id]) {
                    Some((_, (last, effects))) if *last == block => *effects |= effect & !READS_FIRST,
                    _ => {
                        self.latest[slice_id] = self.events.len();
                        self.events.push((slice_id, (block, effect)));
                    }
                }
            }
        }
        self.by_variable.group(slices.len(), self.events.iter().copied());
    }

    fn find_frontiers(&mut self, count: usize, cfg: &Cfg, dominators: &Dominators) {
        self.pairs.clear();
        let mut last = std::mem::take(&mut self.worklist);
        last.resize(count, Block::NONE);
        for &block in cfg.order.iter().filter(|&&block| cfg.predecessors[block].len() > 1) {
            for mut above in cfg.predecessors[block].iter().copied() {
                while above != dominators.immediate_dominator(block)
                    && std::mem::replace(&mut last[above.index()], block) != block
                {
                    self.pairs.push((above, block));
                    above = dominators.immediate_dominator(above);
                }
            }
        }
        self.frontiers.group(count, self.pairs.iter().copied());
        last.clear();
        self.worklist = last;
    }

    fn place_phis(&mut self, body: &mut Body, cfg: &Cfg, dominators: &Dominators, slices: &Slices) {
        let count = body.blocks.len();
        self.find_frontiers(count, cfg, dominators);
        self.stamps.reset(count, BlockStamps::default());
        self.placed.clear();
        for slice_id in slices.ids() {
            let events = &self.by_variable[slice_id];
            let with = |effect: u8| events.iter().filter(move |event| event.1 & effect != 0).map(|event| event.0);
            let mut writers = with(WRITES);
            // A single definition that dominates every use needs no phi.
            if let (writer, None) = (writers.next(), writers.next())
                && writer.is_none_or(|writer| {
                    with(READS_FIRST).all(|reader| reader != writer && dominators.dominates(writer, reader))
                })
            {
                continue;
            }
            with(WRITES | KILLS).for_each(|block| self.stamps[block].killed = slice_id);
            self.worklist.extend(with(READS_FIRST).inspect(|&block| self.stamps[block].live = slice_id));
            while let Some(block) = self.worklist.pop() {
                for &from in &cfg.predecessors[block] {
                    let stamps = &mut self.stamps[from];
                    if stamps.killed != slice_id && std::mem::replace(&mut stamps.live, slice_id) != slice_id {
                        self.worklist.push(from);
                    }
                }
            }
            self.worklist.extend(with(WRITES));
            while let Some(block) = self.worklist.pop() {
                for &join in &self.frontiers[block] {
                    let stamps = &mut self.stamps[join];
                    if stamps.live == slice_id && std::mem::replace(&mut stamps.joins, slice_id) != slice_id {
                        self.worklist.push(join);
                        self.joins.push(join);
                    }
                }
            }
            for join in self.joins.drain(..) {
                self.operands.clear();
                self.operands.extend(cfg.predecessors[join].iter().flat_map(|&from| [Value::NULL, Value::block(from)]));
                self.placed.push((join, (slice_id, body.insert_phi(join, slices[slice_id].1, &self.operands))));
            }
        }
        self.phis.group(count, self.placed.iter().copied());
        let joins = cfg.order.iter().filter(|&&block| !self.phis[block].is_empty());
        let edges = joins.flat_map(|&join| {
            (0..).zip(&cfg.predecessors[join]).map(move |(position, &from)| (from, (join, position)))
        });
        self.exits.group(count, edges);
    }

    #[inline]
    fn set_current_value(&mut self, slice_id: Slice, value: Value) {
        self.undo.push((slice_id, std::mem::replace(&mut self.current[slice_id], value)));
    }

    #[inline]
    fn get_current_value(&self, body: &mut Body, slices: &Slices, slice_id: Slice) -> Value {
        match self.current[slice_id] {
            Value::NONE => body.add_constant(slices[slice_id].1, Constant::Undef),
            value => body.resolve(value),
        }
    }

    fn replace_accesses(
        &mut self,
        module: &Module,
        body: &mut Body,
        allocas: &Map<AllocaId, AllocaInfo>,
        uses: &[AllocaAccess],
        slices: &Slices,
    ) {
        for accesses in uses.chunk_by(|first, second| first.inst == second.inst) {
            let (access, inst) = (&accesses[accesses.len() - 1], accesses[0].inst);
            let variables = get_covered_slices(access, allocas, slices);
            let get_extent = |slice_id: Slice| (slices[slice_id].0 - access.offset as u32, slices[slice_id].1);
            match body.insts.opcode(inst) {
                Opcode::Load => {
                    let pieces: SmallVec<[_; 4]> = variables
                        .map(|slice_id| (get_extent(slice_id).0, self.get_current_value(body, slices, slice_id)))
                        .collect();
                    let value = Converter { module, body, insert_point: inst }.assemble(&pieces, access.ty);
                    body.replace_all_uses(inst, value);
                }
                Opcode::Store => {
                    let value = body.operand(inst, 0);
                    for slice_id in variables {
                        let (offset, ty) = get_extent(slice_id);
                        self.set_current_value(
                            slice_id,
                            Converter { module, body, insert_point: inst }.extract(value, offset, ty),
                        );
                    }
                }
                Opcode::MemSet => {
                    let byte = body.scalar(body.operand(inst, 1), module).expect("the slot would be pinned") as u8;
                    variables.for_each(|slice_id| {
                        self.set_current_value(slice_id, build_byte_splat(body, slices[slice_id].1, byte))
                    });
                }
                Opcode::MemCpy | Opcode::MemMove => {
                    self.rewrite_copy(&mut Converter { module, body, insert_point: inst }, allocas, accesses, slices)
                }
                _ => variables.for_each(|slice_id| self.set_current_value(slice_id, Value::NONE)),
            }
            body.remove(inst);
        }
    }

    /// Rewrites a `memcpy` or `memmove` whose source or destination is promoted.
    fn rewrite_copy(
        &mut self,
        converter: &mut Converter,
        allocas: &Map<AllocaId, AllocaInfo>,
        accesses: &[AllocaAccess],
        slices: &Slices,
    ) {
        let inst = converter.insert_point;
        let transfer = MemIntrinsicInfo::from(converter.body.insts.payload(inst));
        let pieces = |access: &AllocaAccess| {
            let start = access.offset as u32;
            get_covered_slices(access, allocas, slices)
                .map(move |slice_id| (slice_id, slices[slice_id].0 - start, slices[slice_id].1))
        };
        let aligned = |align: Align, offset: u32| {
            u64::from(Access { align: align.at_offset(offset.into()), ..Access::default() })
        };
        let source = accesses.iter().find(|access| access.kind == AccessKind::Read);
        let values: SmallVec<[_; 8]> = source
            .into_iter()
            .flat_map(pieces)
            .map(|(slice_id, offset, ty)| (offset, ty, self.get_current_value(converter.body, slices, slice_id)))
            .collect();
        let Some(destination) = accesses.iter().find(|access| access.kind == AccessKind::Write) else {
            let body = &mut *converter.body;
            for (offset, _, value) in values {
                if !is_undef_or_poison(converter.module, body, value) {
                    let address = body.insert_byte_offset(converter.module, inst, body.operand(inst, 0), offset as i32);
                    body.insert_before(
                        inst,
                        Opcode::Store,
                        Type::VOID,
                        aligned(transfer.destination, offset),
                        &[value, address],
                    );
                }
            }
            return;
        };
        for (slice_id, offset, ty) in pieces(destination) {
            let value = if source.is_none() {
                let base = converter.body.operand(inst, 1);
                let address = converter.body.insert_byte_offset(converter.module, inst, base, offset as i32);
                converter
                    .body
                    .insert_before(inst, Opcode::Load, ty, aligned(transfer.source, offset), &[address])
                    .into()
            } else {
                // The source and the destination may be partitioned differently.
                let mut parts = SmallVec::<[(u32, Value); 4]>::new();
                for &(start, from, value) in &values {
                    let (first, end) = (start.max(offset), (start + from.bytes()).min(offset + ty.bytes()));
                    if first < end {
                        let part = if end - first == from.bytes() { from } else { Type::int(8 * (end - first)) };
                        parts.push((first - offset, converter.extract(value, first - start, part)));
                    }
                }
                converter.assemble(&parts, ty)
            };
            self.set_current_value(slice_id, value);
        }
    }
}
