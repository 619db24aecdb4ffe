//! Scalar replacement of aggregates (SROA), with promotion to SSA values.
//!
//! An alloca that is only accessed at constant offsets is partitioned into slices at the boundaries of all accesses.
//! Each slice becomes an SSA variable. A load or store of several slices is split. A `memcpy` becomes a copy of each
//! slice, so the boundaries propagate between its source and its destination.

pub(crate) mod convert;
mod debug_values;
mod rename;
mod slices;

use crate::{Transforms, Worklist};
use ecsel_analysis::alias::get_object_size;
use ecsel_ir::*;
use ecsel_tables::{Map, id};
use std::ops::Range;

/// Each round promotes one more level of allocas whose address was stored in another.
const MAX_ROUNDS: usize = 6;

id! {
    /// A static alloca.
    AllocaId
}

id! {
    /// A slice of an alloca that is promoted.
    Slice
}

/// The offset of an address with a variable index.
const UNKNOWN_OFFSET: i32 = i32::MIN;

#[derive(Clone)]
struct AllocaInfo {
    inst: Inst,
    size: u64,
    /// The type of all accesses, if they have one type and offset 0; void before the first access.
    only_type: Option<Type>,
    /// Whether its address escapes, or an access has an unknown offset or size.
    is_unpromotable: bool,
    is_read: bool,
    holds_address: bool,
    /// The index of its first byte in `Slicer::bytes`.
    first_byte: usize,
    variables: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AccessKind {
    Read,
    Write,
    LifetimeMarker,
}

/// An access of an alloca. A copy between two allocas is a read and then a write with the same instruction.
#[derive(Clone, Copy)]
struct AllocaAccess {
    inst: Inst,
    alloca: AllocaId,
    kind: AccessKind,
    offset: i32,
    size: u32,
    /// Void for a memory intrinsic or a lifetime marker.
    ty: Type,
}

pub fn run_sroa(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    worklist: &mut Worklist,
    scratch: &mut ScalarReplacement,
) {
    let pending = worklist.take(Transforms::SROA | Transforms::SSA_REPAIR);
    if !pending.is_empty() && scratch.run(module, body, cfg, dominators) && pending.contains(Transforms::SROA) {
        worklist.request(Transforms::COMBINER);
    }
}

#[derive(Default)]
pub struct ScalarReplacement {
    allocas: Map<AllocaId, AllocaInfo>,
    /// For each address, its alloca and its offset.
    origin: Map<Inst, (AllocaId, i32)>,
    /// In reverse post-order.
    uses: Vec<AllocaAccess>,
    addresses: Vec<Inst>,
    slicer: slices::Slicer,
    /// The offset and the type of each slice.
    slices: Map<Slice, (u32, Type)>,
    ssa_builder: rename::SsaBuilder,
}

impl ScalarReplacement {
    /// Returns whether an alloca was removed.
    fn run(&mut self, module: &Module, body: &mut Body, cfg: &mut Cfg, dominators: &mut Dominators) -> bool {
        let mut changed = false;
        // Promoting an alloca that holds the address of another may make that one promotable.
        for _ in 0..MAX_ROUNDS {
            if !self.collect_allocas(module, body) {
                break;
            }
            cfg.update(body);
            self.collect_accesses(module, body, cfg);
            self.slicer.partition(module, &mut self.allocas, &self.uses, &mut self.slices);
            let is_removed = |alloca: &AllocaInfo| !alloca.is_unpromotable || !alloca.is_read;
            if !self.allocas.iter().any(|(_, alloca)| is_removed(alloca)) {
                break;
            }
            changed = true;
            if !body.variables.records.is_empty() {
                self.create_debug_values(body);
            }
            for access in self.uses.iter().filter(|access| !self.allocas[access.alloca].is_read) {
                body.remove(access.inst);
            }
            self.uses.retain(|access| {
                !self.allocas[access.alloca].is_unpromotable && body.insts.opcode(access.inst) != Opcode::Removed
            });
            dominators.update(cfg);
            let partition = rename::Partition { allocas: &self.allocas, uses: &self.uses, slices: &self.slices };
            self.ssa_builder.run(module, body, cfg, dominators, partition);
            self.addresses
                .iter()
                .filter(|&&inst| is_removed(&self.allocas[self.origin[inst].0]))
                .for_each(|&inst| body.remove(inst));
            self.allocas
                .iter()
                .filter(|(_, alloca)| is_removed(alloca))
                .for_each(|(_, alloca)| body.remove(alloca.inst));
            if !self.allocas.iter().any(|(_, alloca)| is_removed(alloca) && alloca.holds_address) {
                break;
            }
        }
        changed
    }

    fn collect_allocas(&mut self, module: &Module, body: &Body) -> bool {
        self.allocas.clear();
        for inst in body.block_insts(body.entry()).filter(|&inst| body.insts.opcode(inst) == Opcode::Alloca) {
            if let Some(size) = get_object_size(module, body, inst.into()) {
                let (only_type, variables) = (Some(Type::VOID), 0..0);
                self.allocas.push(AllocaInfo {
                    inst,
                    size,
                    only_type,
                    is_unpromotable: false,
                    is_read: false,
                    holds_address: false,
                    first_byte: 0,
                    variables,
                });
            }
        }
        !self.allocas.is_empty()
    }

    #[inline]
    fn get_origin(&self, value: Value) -> Option<(AllocaId, i32)> {
        value.as_inst().map(|inst| self.origin[inst]).filter(|origin| origin.0.is_some())
    }

    #[inline]
    fn mark_escaped(&mut self, value: Value) -> bool {
        let Some((alloca, _)) = self.get_origin(value) else { return false };
        (self.allocas[alloca].is_unpromotable, self.allocas[alloca].is_read) = (true, true);
        true
    }

    /// InstMetadata an access through `address`, and gives its slot.
    #[inline]
    fn record_access(
        &mut self,
        inst: Inst,
        address: Value,
        kind: AccessKind,
        size: Option<u64>,
        ty: Type,
    ) -> Option<AllocaId> {
        let (alloca, offset) = self.get_origin(address)?;
        let data = &mut self.allocas[alloca];
        data.is_read |= kind == AccessKind::Read;
        let size = size.filter(|&size| offset >= 0 && size <= u32::MAX.into() && offset as u64 + size <= data.size);
        if kind != AccessKind::LifetimeMarker {
            data.is_unpromotable |= size.is_none();
            data.only_type = data
                .only_type
                .filter(|&only| offset == 0 && ty != Type::VOID && (only == ty || only == Type::VOID))
                .and(Some(ty));
        }
        self.uses.push(AllocaAccess { inst, alloca, kind, offset, size: size.unwrap_or(0) as u32, ty });
        Some(alloca)
    }

    fn collect_accesses(&mut self, module: &Module, body: &Body, cfg: &Cfg) {
        self.uses.clear();
        self.addresses.clear();
        self.origin.reset(body.insts.len(), (AllocaId::NONE, 0));
        self.allocas.iter().for_each(|(alloca, data)| self.origin[data.inst] = (alloca, 0));
        let is_simple = |inst| Access::from(body.insts.payload(inst)).is_simple();
        for inst in cfg.order.iter().flat_map(|&block| body.block_insts(block)) {
            match body.insts.opcode(inst) {
                Opcode::Load if is_simple(inst) => {
                    let ty = body.insts.ty(inst);
                    self.record_access(
                        inst,
                        body.operand(inst, 0),
                        AccessKind::Read,
                        Some(module.types.store_size(ty)),
                        ty,
                    );
                }
                Opcode::Store if is_simple(inst) => {
                    let (value, ty) = (body.operand(inst, 0), body.type_of(body.operand(inst, 0), module));
                    let is_address = self.mark_escaped(value);
                    if let Some(alloca) = self.record_access(
                        inst,
                        body.operand(inst, 1),
                        AccessKind::Write,
                        Some(module.types.store_size(ty)),
                        ty,
                    ) {
                        self.allocas[alloca].holds_address |= is_address;
                    }
                }
                Opcode::Gep if body.insts.ty(inst).is_ptr() => {
                    let Some((alloca, offset)) = self.get_origin(body.operand(inst, 0)) else { continue };
                    let gep = Gep::from(body.insts.payload(inst));
                    let moved = offset.checked_add(gep.offset).filter(|_| gep.scale == 0 && offset != UNKNOWN_OFFSET);
                    self.origin[inst] = (alloca, moved.unwrap_or(UNKNOWN_OFFSET));
                    self.addresses.push(inst);
                }
                opcode @ (Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet)
                    if !MemIntrinsicInfo::from(body.insts.payload(inst)).volatile =>
                {
                    let mut size = body.scalar(body.operand(inst, 2), module);
                    if opcode == Opcode::MemSet {
                        size = size.filter(|_| body.scalar(body.operand(inst, 1), module).is_some());
                    }
                    self.record_access(inst, body.operand(inst, 1), AccessKind::Read, size, Type::VOID);
                    self.record_access(inst, body.operand(inst, 0), AccessKind::Write, size, Type::VOID);
                }
                Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                    self.record_access(inst, body.operand(inst, 0), AccessKind::LifetimeMarker, None, Type::VOID);
                }
                Opcode::Phi | Opcode::Br | Opcode::CondBr | Opcode::Alloca => {}
                _ => body.operand_values(inst).for_each(|value| _ = self.mark_escaped(value)),
            }
        }
        for phi in cfg.order.iter().flat_map(|&block| body.phis(block)).filter(|&phi| body.insts.ty(phi).is_ptr()) {
            body.operand_values(phi).for_each(|value| _ = self.mark_escaped(value));
        }
    }
}
