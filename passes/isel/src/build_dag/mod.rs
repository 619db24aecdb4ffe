//! The `build-dag` pass: builds the nodes of each IR instruction, and the machine CFG.
//!
//! Blocks are lowered in reverse post-order, so every operand already has its node. Types are those of the IR, except
//! that pointers become integers and aggregates are split into their members. Operations that need control flow, such
//! as switches and atomic loops, add their blocks here; no later DAG pass adds any.

mod asm_constraints;
mod atomics;
mod call_attributes;
mod calls;
mod constants;
mod control_flow;
mod debug;
mod entry;
mod expand_intrinsics;
mod inline_asm;
mod inline_libcalls;
mod intrinsics;
mod masked;
mod memory;
mod probability;
mod stack_coloring;
mod stack_protector;
mod switch;
mod vector_abi_checks;
mod wide_divide;

use crate::{Builder, BuilderScratch, Lowering, Operation, Values};
use ecsel_codegen::{Context, Dag, MBlock, Mir, Op, SdValue, Settings};
use ecsel_ir::Cfg;
use ecsel_ir::{Block, Body, Fault, Flags, Gep, Inst, Kind, Opcode, Type, Value};
use ecsel_tables::{BitSet, Lists, Map, Sparse};
use ecsel_target::{UnsupportedVectorAbi, Variadic};
use std::ops::{Deref, DerefMut};

/// The largest aggregate value that is split into members.
const MAX_AGGREGATE_BYTES: u64 = 1 << 20;
/// `Dag::node_limit` is this many nodes, plus `NODES_PER_OPERAND` for each operand of the IR.
const BASE_NODE_LIMIT: usize = 1 << 22;
const NODES_PER_OPERAND: usize = 128;

/// The per-worker scratch memory of `build-dag`.
#[derive(Default)]
pub struct BuildScratch {
    builder: BuilderScratch,
    state: State,
}

#[derive(Default)]
struct State {
    values: Map<Inst, SdValue>,
    /// For each block, the phis of its successors and the value that it provides to each, grouped by successor.
    phi_inputs: Lists<Block, (Inst, Value)>,
    phi_input_pairs: Vec<(Block, (Inst, Value))>,
    /// For each successor, the index of its first entry in the current block's `phi_inputs`.
    first_phi_input: Map<Block, u32>,
    /// The stack slot that replaces each phi of a block whose incoming edges cannot be split.
    phi_slots: Sparse<Inst, SdValue>,
    reached: BitSet<MBlock>,
    /// The `and`s and `or`s of the current block that are lowered to branches instead of values.
    short_circuits: Vec<Inst>,
    switch: switch::Scratch,
    stored: memory::RecentStores,
    lifetimes: stack_coloring::Scratch,
    debug: debug::Scratch,
    results: Vec<ecsel_target::ArgPart>,
}

struct FunctionLowering<'a> {
    builder: Builder<'a>,
    body: &'a Body,
    state: &'a mut State,
    /// The IR block that is being lowered.
    source: Block,
    /// The hidden or `sret` pointer to the result.
    result_address: SdValue,
    /// Set if the function calls `va_start`.
    variadic: Option<Variadic>,
    unsupported_vector_abi: Option<UnsupportedVectorAbi>,
    /// The variadic argument registers, which a `musttail` call forwards.
    variadic_parts: Vec<ecsel_target::ArgPart>,
    /// The address of the stack protector's slot, and the block that calls `__stack_chk_fail`.
    protector: Option<(SdValue, MBlock)>,
}

impl<'a> Deref for FunctionLowering<'a> {
    type Target = Builder<'a>;

    #[inline(always)]
    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl<'a> DerefMut for FunctionLowering<'a> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Builder<'a> {
        &mut self.builder
    }
}

/// Builds the DAG and the machine CFG of `body`, in the block order of `cfg`.
#[expect(clippy::too_many_arguments, reason = "one parameter for each component of the pass")]
pub fn build_dag(
    cx: &Context,
    target: &dyn Lowering,
    settings: &Settings,
    body: &Body,
    cfg: &Cfg,
    dag: &mut Dag,
    mir: &mut Mir,
    scratch: &mut BuildScratch,
) -> Result<(), Fault> {
    dag.reset();
    dag.node_limit = BASE_NODE_LIMIT + NODES_PER_OPERAND * body.operands.len();
    scratch.state.stored = Default::default();
    mir.reset(body.function);
    scratch.state.values.reset(body.insts.len(), SdValue::NONE);
    let mut lower = FunctionLowering {
        builder: Builder::new(cx, target, settings, dag, mir, &mut scratch.builder),
        body,
        state: &mut scratch.state,
        source: body.entry(),
        result_address: SdValue::NONE,
        variadic: None,
        unsupported_vector_abi: target.get_unsupported_vector_abi(settings.features),
        variadic_parts: Vec::new(),
        protector: None,
    };
    lower.prepare_blocks(&cfg.order);
    lower.clear_lifetime_markers();
    lower.start_debug();
    for &block in &cfg.order {
        lower.lower_block(block);
        lower.take_error()?;
    }
    lower.finish_protector();
    lower.finish_labels();
    lower.finish_debug();
    lower.color_stack_slots(cfg);
    lower.take_error()
}

/// Returns the DAG type of the primitive IR type `ty`.
#[inline(always)]
fn value_type(ty: Type) -> Type {
    if ty.kind() == Kind::Ptr { ty.with_scalar(Type::I64) } else { ty }
}

impl FunctionLowering<'_> {
    fn lower_block(&mut self, block: Block) {
        let (body, machine_block) = (self.body, MBlock::new(block.index()));
        // Tail calls and switch lowering may have removed all edges into a block that only returns or traps.
        if !self.state.reached.contains(machine_block) {
            return;
        }
        self.source = block;
        self.begin_block(machine_block);
        self.prepare_terminator();
        if block == body.entry() {
            self.lower_entry();
        }
        for inst in body.block_insts(block) {
            let opcode = body.insts.opcode(inst);
            // An unused phi gets no edge arguments, so it must not become a block parameter for a debug record either.
            let is_kept_for_debug = || opcode != Opcode::Phi && self.state.debug.spilled_values.contains(inst);
            let is_unused = || body.insts.uses(inst) == 0 && !is_kept_for_debug();
            if opcode.is_pure() && (is_unused() || self.state.short_circuits.contains(&inst)) {
                continue;
            }
            // After an error, later instructions would use values that were never built.
            if !self.check_node_limit() {
                return;
            }
            if body.subprogram.is_some() {
                self.set_debug_origin(inst);
            }
            if opcode.is_terminator() {
                return self.lower_terminator(inst, opcode);
            }
            if opcode == Opcode::Call {
                if self.lower_call(inst) == calls::Outcome::EndedBlock {
                    return;
                }
            } else {
                self.state.values[inst] = self.lower_instruction(inst, opcode);
            }
        }
    }

    #[inline(always)]
    fn get_value(&mut self, value: Value) -> SdValue {
        match value.as_inst() {
            Some(inst) if self.state.values[inst] != SdValue::NONE => self.state.values[inst],
            _ => self.lower_constant(value),
        }
    }

    #[inline(always)]
    fn get_operand_value(&mut self, inst: Inst, index: usize) -> SdValue {
        self.get_value(self.body.operand(inst, index))
    }

    fn get_ir_type(&self, value: Value) -> Type {
        self.body.type_of(value, &self.cx.module)
    }

    #[inline(always)]
    fn lower_instruction(&mut self, inst: Inst, opcode: Opcode) -> SdValue {
        let insts = &self.body.insts;
        match opcode {
            Opcode::Load => self.lower_load(inst),
            Opcode::Store => self.lower_store(inst),
            Opcode::Alloca => self.lower_alloca(inst),
            Opcode::Phi => self.lower_phi(inst),
            _ if opcode <= Opcode::InsertValue => {
                let mut operands = [Value::NONE; 3];
                for (slot, value) in operands.iter_mut().zip(self.body.operand_values(inst)) {
                    *slot = value;
                }
                let operands = &operands[..self.body.operand_count(inst)];
                self.lower_expression(opcode, insts.ty(inst), insts.flags(inst), insts.payload(inst), operands)
            }
            _ => self.lower_intrinsic(inst, opcode),
        }
    }

    /// Lowers a pure instruction or a constant expression.
    fn lower_expression(
        &mut self,
        opcode: Opcode,
        ir_type: Type,
        flags: Flags,
        payload: u64,
        inputs: &[Value],
    ) -> SdValue {
        let ty = value_type(ir_type);
        let mut operands = [SdValue::NONE; 3];
        for (slot, &input) in operands.iter_mut().zip(inputs) {
            *slot = self.get_value(input);
        }
        if self.has_failed() {
            return operands[0];
        }
        let [first, second, _] = operands;
        match opcode {
            Opcode::Gep => return self.lower_gep(ty, payload.into(), first, second),
            Opcode::PtrToInt | Opcode::IntToPtr => return self.zext(first, ty),
            Opcode::Bitcast => return self.bitcast(first, ty),
            Opcode::AddrSpaceCast => {
                self.get_segment(self.get_ir_type(inputs[0]));
                self.get_segment(ir_type);
                return first;
            }
            Opcode::ShuffleVector => return self.lower_shuffle_vector(first, second, inputs[2]),
            Opcode::ExtractValue | Opcode::InsertValue => {
                return self.lower_member_access(inputs[0], payload, first, second);
            }
            Opcode::Select | Opcode::Freeze if ty.is_aggregate() => return self.lower_memberwise(opcode, ty, operands),
            Opcode::ExtractElement | Opcode::InsertElement => {
                operands[inputs.len() - 1] = self.zext(operands[inputs.len() - 1], Type::I64);
            }
            Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem if ty.scalar_bits() > 128 => {
                return self.expand_wide_division(opcode, first, second);
            }
            _ => {}
        }
        if !opcode.is_shared() {
            return self.report_unsupported(Type::I64, format_args!("`{}` in a constant expression", opcode.name()));
        }
        let op = Op::from_shared(opcode);
        let operation = Operation { op, ty, flags, payload, operands: &operands[..inputs.len()] };
        if op.reports_overflow() {
            let value = self.builder.build_operation(Operation { ty: self.builder.type_of(first), ..operation });
            return self.build_tuple_node(Op::Tuple, ty, &[value, value.second()]);
        }
        self.build_operation(operation)
    }

    #[inline]
    fn lower_gep(&mut self, ty: Type, Gep { scale, offset }: Gep, mut address: SdValue, mut index: SdValue) -> SdValue {
        if ty.is_vector() && !self.type_of(address).is_vector() {
            address = self.splat(ty, address);
        }
        let mut offset = i64::from(offset);
        if scale != 0 {
            if let Some(index) = self.dag.signed_constant(index) {
                offset = offset.wrapping_add(index.wrapping_mul(scale.into()));
            } else {
                let wide = self.type_of(index).with_scalar(Type::I64);
                index = self.sext(index, wide);
                index = if wide == ty { index } else { self.splat(ty, index) };
                index = match scale {
                    1 => index,
                    _ if scale.is_power_of_two() => self.binary_imm(Op::Shl, index, scale.ilog2()),
                    _ => self.binary_imm(Op::Mul, index, scale),
                };
                address = self.add(address, index);
            }
        }
        self.offset_address(address, offset)
    }

    /// Calls `visit` with the DAG type and the offset of each primitive member of `ty`, which may be primitive itself.
    fn for_each_member(&mut self, ty: Type, mut visit: impl FnMut(&mut Self, Type, u64)) {
        if ty.is_primitive() {
            return visit(self, value_type(ty), 0);
        }
        let types = &self.builder.cx.module.types;
        if types.size(ty) > MAX_AGGREGATE_BYTES {
            self.report_unsupported(
                Type::I64,
                format_args!("an aggregate value of more than 1 MiB: it has {} bytes", types.size(ty)),
            );
            return;
        }
        let mut stack = smallvec::SmallVec::<[_; 4]>::from_slice(&[(ty, 0, 0)]);
        while let Some((aggregate, start, next)) = stack.last_mut() {
            match types.member(*aggregate, *next).filter(|_| types.size(*aggregate) != 0) {
                Some((member, offset)) => {
                    *next += 1;
                    let offset = *start + offset;
                    if member.is_primitive() {
                        visit(self, value_type(member), offset)
                    } else {
                        stack.push((member, offset, 0))
                    }
                }
                None => drop(stack.pop()),
            }
        }
    }

    /// Builds a value of IR type `ty`. `make` receives the type and the offset of each primitive member, and builds it.
    fn build_aggregate(&mut self, ty: Type, mut make: impl FnMut(&mut Self, Type, u64) -> SdValue) -> SdValue {
        if ty.is_primitive() {
            return make(self, value_type(ty), 0);
        }
        let mut members = Values::new();
        self.for_each_member(ty, |this, ty, offset| members.push(make(this, ty, offset)));
        self.build_tuple_node(Op::Tuple, ty, &members)
    }

    /// Builds the value of IR type `ty` that has the primitive `members`.
    fn build_aggregate_from(&mut self, ty: Type, members: &[SdValue]) -> SdValue {
        if ty.is_primitive() { members[0] } else { self.build_tuple_node(Op::Tuple, ty, members) }
    }

    /// Returns the primitive members of `value`, which may be primitive itself.
    #[inline]
    fn get_members(&self, value: SdValue) -> Values {
        if self.dag.op(value) == Op::Tuple { self.dag.operands(value).collect() } else { Values::from_elem(value, 1) }
    }

    /// Lowers `extractvalue` if `member` is `SdValue::NONE`, and `insertvalue` otherwise.
    fn lower_member_access(&mut self, input: Value, index: u64, aggregate: SdValue, member: SdValue) -> SdValue {
        let (ty, types) = (self.get_ir_type(input), &self.builder.cx.module.types);
        let (member_type, start) = types.member(ty, index).expect("the reader has checked the member index");
        let (mut before, mut within) = (0, 0);
        self.for_each_member(ty, |_, _, offset| {
            before += usize::from(offset < start);
            within += usize::from(offset >= start && offset - start < types.size(member_type));
        });
        let mut members = self.get_members(aggregate);
        if member == SdValue::NONE {
            return self.build_aggregate_from(member_type, &members[before..before + within]);
        }
        members[before..before + within].copy_from_slice(&self.get_members(member));
        self.build_tuple_node(Op::Tuple, ty, &members)
    }

    fn lower_memberwise(&mut self, opcode: Opcode, ty: Type, [first, second, third]: [SdValue; 3]) -> SdValue {
        let members: Values = if opcode == Opcode::Freeze {
            self.get_members(first).into_iter().map(|member| self.unary(Op::Freeze, member)).collect()
        } else {
            let pairs = self.get_members(second).into_iter().zip(self.get_members(third));
            pairs.map(|(if_true, if_false)| self.select(first, if_true, if_false)).collect()
        };
        self.build_tuple_node(Op::Tuple, ty, &members)
    }
}
