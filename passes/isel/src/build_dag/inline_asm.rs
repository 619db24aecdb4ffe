//! Inline assembly.
//!
//! Every operand is assigned its register here, so later passes see the statement as one instruction with fixed
//! registers, like a call. An `asm goto` returns the index of the taken label in an additional register, and ordinary
//! branches on that index follow it. Its edges therefore need no special handling.

use super::asm_constraints::{self, Constraint, Direction, RegisterRequest};
use super::control_flow::machine_block;
use super::probability::Probability;
use super::{FunctionLowering, value_type};
use crate::{Builder, Values};
use ecsel_codegen::{
    AddressBase, AsmOperand, Assembly, CallSite, MemOperand, Op, PReg, RegClass, RegSet, SdValue, SlotKind,
};
use ecsel_ir::{Align, Call, CallConv, Fault, Global, Inst, Opcode, Predicate, Type};
use ecsel_target::{ArgLocation, ArgPart, ConstraintKind};

const X87_REGISTER_COUNT: u8 = 8;

/// An input or an output of the call.
struct Operand<'a> {
    constraint: &'a Constraint<'a>,
    /// The type of the value, even if the call passes its address.
    ty: Type,
    /// The call argument; `SdValue::NONE` for a direct output.
    argument: SdValue,
    segment: u8,
}

/// The location of an operand. Indices refer to `OperandPlan::requests`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OperandAssignment {
    Register(usize),
    Pair(usize),
    Fixed(AsmOperand),
    Memory {
        address: SdValue,
        base: Option<usize>,
        offset: i32,
    },
    Condition(u8, usize),
    Stack(Option<u8>),
    /// The location of the output with this index.
    Tied(usize),
}

#[derive(Default)]
struct OperandPlan {
    assignments: Vec<OperandAssignment>,
    requests: Vec<RegisterRequest>,
    /// The addresses that are passed in registers, each with the index of its register request.
    bases: Vec<(SdValue, usize)>,
    selector: Option<usize>,
    x87_buffer: Option<usize>,
}

impl OperandPlan {
    fn request_register(&mut self, candidates: RegSet, is_live_in: bool, is_live_out: bool) -> usize {
        self.requests.push(RegisterRequest { candidates, is_live_in, is_live_out });
        self.requests.len() - 1
    }
}

impl FunctionLowering<'_> {
    /// Lowers the inline assembly call `inst`, including the block's terminator if it is an `invoke` or a `callbr`. The
    /// first `count` operands are the arguments.
    pub(super) fn lower_inline_assembly(&mut self, inst: Inst, source: u32, count: usize) {
        if let Err(fault) = self.try_lower_inline_assembly(inst, source, count) {
            self.state.values[inst] = self.report_error(Type::I64, fault);
        }
    }

    fn try_lower_inline_assembly(&mut self, inst: Inst, source: u32, count: usize) -> Result<(), Fault> {
        let (body, asm) = (self.body, self.builder.cx.module.inline_asms.key(source));
        let constraints = asm_constraints::parse_constraints(&asm.constraints)?;
        let operands = self.collect_asm_operands(inst, count, &constraints)?;
        let targets: Vec<_> = body.operand_values(inst).skip(count + 1).map(machine_block).collect();
        let labels = if body.insts.opcode(inst) == Opcode::CallBr { targets.len() - 1 } else { 0 };

        let (mut clobbers, mut popped) = (RegSet::EMPTY, 0u32);
        for constraint in constraints.iter().filter(|constraint| constraint.direction == Direction::Clobber) {
            for allowed in self.classify_constraint_codes(constraint.codes(0), Type::VOID) {
                match allowed {
                    ConstraintKind::Registers(set) => clobbers |= set,
                    ConstraintKind::Stack(Some(position)) => popped |= 1 << position,
                    _ => {}
                }
            }
        }
        // Within each alternative, try registers before memory.
        let alternatives = operands.iter().map(|operand| operand.constraint.alternatives.len()).max().unwrap_or(1);
        let (caller_saved, preferred) =
            (self.target.get_call_clobbers(CallConv::C), self.target.get_inline_asm_registers());
        let mut attempts = (0..alternatives).flat_map(|alternative| [(alternative, false), (alternative, true)]);
        let (plan, registers) = attempts
            .find_map(|(alternative, prefers_memory)| {
                let plan = self.assign_asm_operands(&operands, alternative, prefers_memory, labels > 0)?;
                asm_constraints::assign_registers(&plan.requests, clobbers, caller_saved, preferred)
                    .map(|registers| (plan, registers))
            })
            .ok_or_else(|| {
                Fault::unsupported(format_args!("inline assembly with the constraints `{}`", asm.constraints))
            })?;

        let mut assembly = Assembly {
            source,
            calls: asm.align_stack || asm.unwind || body.insts.opcode(inst) == Opcode::Invoke,
            ..Assembly::default()
        };
        let mut parts = self.pass_asm_inputs(&operands, &plan, &registers, &mut assembly);
        let buffer = self.pass_x87_inputs(&operands, &plan, popped, &mut assembly)?;
        if let Some(request) = plan.x87_buffer {
            assembly.x87_buffer = registers[request];
            parts.push(ArgPart::new(Type::I64, buffer, ArgLocation::Register(registers[request])));
        }
        assembly.selector = plan.selector.map_or(PReg::NONE, |request| registers[request]);
        assembly.operands.extend((0..labels as u32).map(AsmOperand::Label));
        let first_output_slot = assembly.x87_inputs.len() as u64;
        let selector = assembly.selector;
        let number = u16::try_from(self.mir.assemblies.len()).map_err(|_| {
            Fault::unsupported(format_args!("more than {} inline assembly statements in one function", 1 << u16::BITS))
        })?;
        self.mir.assemblies.push(assembly);

        // An output register is clobbered even if the result is unused.
        let written = plan.requests.iter().zip(&registers).filter(|(request, _)| request.is_live_out);
        written.for_each(|(_, &reg)| clobbers.insert(reg));
        let is_invoke = body.insts.opcode(inst) == Opcode::Invoke;
        let edges = is_invoke.then(|| self.begin_invoke(inst));
        let callee = self.undef(Type::I64);
        self.build_call_node(
            Op::Call,
            Some(callee),
            &parts,
            CallSite { clobbers, is_invoke, assembly: Some(number), ..Builder::DEFAULT_CALL_SITE },
        );
        let selector = selector.is_some().then(|| self.copy_from_register(Type::I32, selector));
        let results = self.receive_asm_outputs(&operands, &plan, &registers, buffer, first_output_slot);
        if body.insts.ty(inst) != Type::VOID {
            self.state.values[inst] = self.build_aggregate_from(body.insts.ty(inst), &results);
        }

        if let Some(edges) = edges {
            self.pass_phi_arguments(edges.at(0));
            self.end_dag_block();
        } else if let [default, ref indirect @ ..] = targets[..] {
            for (number, &target) in (1..).zip(indirect) {
                let is_taken = self.compare_imm(
                    Predicate::EQ,
                    selector.expect("an `asm goto` with labels has a selector"),
                    number,
                );
                let next = self.new_block();
                self.build_branch(is_taken, [target, next], Probability::heuristic(0.1));
                self.begin_block(next);
            }
            self.build_jump(default, &[]);
        }
        Ok(())
    }

    fn classify_constraint_codes(&self, codes: &[&str], ty: Type) -> Vec<ConstraintKind> {
        let mut allowed = Vec::new();
        codes.iter().for_each(|code| self.target.classify_constraint(code, ty, self.legality, &mut allowed));
        allowed
    }

    /// Pairs each constraint with its argument or its member of the result.
    fn collect_asm_operands<'c>(
        &mut self,
        inst: Inst,
        count: usize,
        constraints: &'c [Constraint<'c>],
    ) -> Result<Vec<Operand<'c>>, Fault> {
        let (body, module) = (self.body, &self.builder.cx.module);
        let attributes = || module.attributes(Call::from(body.insts.payload(inst)).attributes);
        let mismatch = || Fault::invalid("inline assembly whose constraints do not match its type");
        let mut results = Vec::new();
        if body.insts.ty(inst) != Type::VOID {
            self.for_each_member(body.insts.ty(inst), |_, ty, _| results.push(ty));
        }
        let (mut results, mut arguments) = (
            results.into_iter(),
            (0..count).filter(|&index| body.type_of(body.operand(inst, index), module) != Type::METADATA),
        );
        let mut operands = Vec::new();
        for constraint in constraints {
            let (ty, argument, segment) = match constraint.direction {
                Direction::Label | Direction::Clobber => continue,
                Direction::Output if !constraint.is_indirect => {
                    (results.next().ok_or_else(mismatch)?, SdValue::NONE, 0)
                }
                _ => {
                    let index = arguments.next().ok_or_else(mismatch)?;
                    let value = body.operand(inst, index);
                    match (constraint.is_indirect, self.get_ir_type(value)) {
                        (true, ty) if ty.is_ptr() => {
                            (attributes().param(index).pointee, self.get_value(value), self.get_segment(ty))
                        }
                        (false, ty) if ty.is_primitive() => (ty, self.get_value(value), 0),
                        _ => return Err(Fault::unsupported("an aggregate as an operand of inline assembly")),
                    }
                }
            };
            // A small aggregate is held in a register as an integer of the same size.
            let size = module.types.size(ty);
            let ty =
                if ty.is_aggregate() && matches!(size, 1 | 2 | 4 | 8 | 16) { Type::int(8 * size as u32) } else { ty };
            operands.push(Operand { constraint, ty: value_type(ty), argument, segment });
        }
        if results.next().is_some() || arguments.next().is_some() { Err(mismatch()) } else { Ok(operands) }
    }

    fn assign_asm_operands(
        &mut self,
        operands: &[Operand],
        alternative: usize,
        prefers_memory: bool,
        has_labels: bool,
    ) -> Option<OperandPlan> {
        let tie = |operand: &Operand| {
            operand.constraint.codes(alternative).iter().find_map(|code| code.parse::<usize>().ok())
        };
        let general = self.classify_constraint_codes(&["r"], Type::I64);
        let &[ConstraintKind::Registers(general)] = &general[..] else { return None };
        let mut plan = OperandPlan::default();
        for (index, operand) in operands.iter().enumerate() {
            let Constraint { direction, is_indirect, is_early_clobber, .. } = *operand.constraint;
            let is_output = direction == Direction::Output;
            if let Some(output) = tie(operand) {
                let is_shared = !is_output && operands[..index].get(output)?.constraint.direction == Direction::Output;
                plan.assignments.push(is_shared.then_some(OperandAssignment::Tied(output))?);
                continue;
            }
            let is_tied = operands.iter().any(|other| tie(other) == Some(index));
            let is_live_in = !is_output || is_early_clobber || is_tied;
            let allowed = self.classify_constraint_codes(operand.constraint.codes(alternative), operand.ty);
            let registers = allowed.iter().fold(RegSet::EMPTY, |all, allowed| match *allowed {
                ConstraintKind::Registers(set)
                    if all.first().is_none_or(|reg| !(set & reg.class().registers()).is_empty()) =>
                {
                    all | set
                }
                _ => all,
            });
            let constant = allowed.iter().filter(|_| !is_indirect && !is_output);
            let constant = constant.copied().find_map(|allowed| self.match_constant_operand(operand.argument, allowed));
            let special = allowed.iter().find(|allowed| {
                matches!(allowed, ConstraintKind::Pair(..) | ConstraintKind::Condition(_) | ConstraintKind::Stack(_))
            });
            let should_use_memory =
                prefers_memory || (is_indirect && !is_tied) || (registers.is_empty() && special.is_none());
            let assignment = match (constant, special) {
                (Some(constant), _) => OperandAssignment::Fixed(constant),
                _ if should_use_memory && allowed.iter().any(|allowed| matches!(allowed, ConstraintKind::Memory)) => {
                    self.assign_memory_operand(operand, general, false, &mut plan)
                }
                _ if should_use_memory
                    && allowed.iter().any(|allowed| matches!(allowed, ConstraintKind::RegisterIndirect)) =>
                {
                    self.assign_memory_operand(operand, general, true, &mut plan)
                }
                _ if !registers.is_empty() => {
                    OperandAssignment::Register(plan.request_register(registers, is_live_in, is_output))
                }
                (_, Some(&ConstraintKind::Pair(low, high))) => OperandAssignment::Pair(
                    [low, high].map(|reg| plan.request_register(RegSet::singleton(reg), is_live_in, is_output))[0],
                ),
                (_, Some(&ConstraintKind::Condition(condition))) if is_output && !is_tied => {
                    OperandAssignment::Condition(condition, plan.request_register(general, false, true))
                }
                (_, Some(&ConstraintKind::Stack(position))) => {
                    // The outputs are stored through this pointer after all other registers have been written.
                    plan.x87_buffer = plan.x87_buffer.or_else(|| Some(plan.request_register(general, true, true)));
                    OperandAssignment::Stack(position)
                }
                _ => return None,
            };
            plan.assignments.push(assignment);
        }
        plan.selector = has_labels.then(|| plan.request_register(general, false, true));
        Some(plan)
    }

    fn match_constant_operand(&self, value: SdValue, allowed: ConstraintKind) -> Option<AsmOperand> {
        match allowed {
            ConstraintKind::Immediate(low, high) => {
                let (unsigned, signed) = (self.dag.constant(value)? as i64, self.dag.signed_constant(value)?);
                let interpretations = if self.type_of(value) == Type::I1 { [unsigned; 2] } else { [signed, unsigned] };
                interpretations.into_iter().find(|number| (low..=high).contains(number)).map(AsmOperand::Immediate)
            }
            ConstraintKind::Encodable(fits) => {
                self.dag.signed_constant(value).filter(|&number| fits(number)).map(AsmOperand::Immediate)
            }
            ConstraintKind::Symbol => {
                let (base, addend) = self.dag.base_and_offset(value);
                let (address_base, offset) = match self.dag.op(base) {
                    Op::TlsAddress => (AddressBase::Global(Global::new(self.dag.payload(base) as usize)), 0),
                    _ => self.dag.address(base).filter(|(address_base, _)| !address_base.is_stack())?,
                };
                Some(AsmOperand::Symbol(address_base, offset.checked_add(addend.try_into().ok()?)?))
            }
            _ => None,
        }
    }

    fn assign_memory_operand(
        &mut self,
        operand: &Operand,
        general: RegSet,
        is_register_indirect: bool,
        plan: &mut OperandPlan,
    ) -> OperandAssignment {
        let address = match operand.constraint.is_indirect {
            true => operand.argument,
            false => self.create_stack_slot(SlotKind::Local, operand.ty.bytes().next_power_of_two(), Align(4)),
        };
        let (base, offset) = match (self.dag.address(address), self.dag.base_and_offset(address)) {
            _ if is_register_indirect => (address, 0),
            (Some((AddressBase::Global(global), offset)), _)
                if self.cx.is_dso_local(global) && operand.segment == 0 =>
            {
                return OperandAssignment::Memory { address, base: None, offset };
            }
            (Some((address_base, offset)), _) => (self.address(address_base, 0), offset),
            (None, (base, offset)) => i32::try_from(offset).map_or((address, 0), |offset| (base, offset)),
        };
        let is_same = |other| {
            other == base
                || self.dag.address(other).is_some_and(|address_parts| Some(address_parts) == self.dag.address(base))
        };
        let known = plan.bases.iter().find(|(other, _)| is_same(*other)).map(|&(_, request)| request);
        let request = known.unwrap_or_else(|| {
            let request = plan.request_register(general, true, false);
            plan.bases.push((base, request));
            request
        });
        OperandAssignment::Memory { address, base: Some(request), offset }
    }

    /// Returns the legal type that holds a value of `ty` in `reg`.
    fn get_register_type(&self, ty: Type, reg: PReg) -> Type {
        match (reg.class(), ty.bits()) {
            (RegClass::Int, bits) => Type::int(bits.next_power_of_two().clamp(8, 64)),
            (_, 16) if self.legality.abi.sign_extends_i32 => Type::F16,
            (_, ..=32) => Type::F32,
            (_, ..=64) => Type::F64,
            _ if ty.is_vector() && self.legality.is_legal(ty) => ty,
            (_, bits) => Type::I64.vector(bits / 64),
        }
    }

    /// Reinterprets the low bits of `value` as `ty`.
    fn reinterpret_low_bits(&mut self, value: SdValue, ty: Type) -> SdValue {
        let bits = self.type_of(value).bits();
        if bits == ty.bits() {
            return self.bitcast(value, ty);
        }
        let value = self.bitcast(value, Type::int(bits));
        let value = self.zext(value, Type::int(ty.bits()));
        self.bitcast(value, ty)
    }

    fn get_memory_operand(operand: &Operand) -> MemOperand {
        MemOperand { segment: operand.segment, ..MemOperand::simple(operand.ty, Align::ONE) }
    }

    fn get_input_value(&mut self, operand: &Operand) -> SdValue {
        if operand.constraint.is_indirect {
            self.load(Self::get_memory_operand(operand), operand.argument)
        } else {
            operand.argument
        }
    }

    /// Moves the inputs to their locations, and returns the parts that are passed in registers.
    fn pass_asm_inputs(
        &mut self,
        operands: &[Operand],
        plan: &OperandPlan,
        registers: &[PReg],
        assembly: &mut Assembly,
    ) -> Vec<ArgPart> {
        let part = |ty, value, request: usize| ArgPart::new(ty, value, ArgLocation::Register(registers[request]));
        let mut parts: Vec<_> = plan.bases.iter().map(|&(base, request)| part(Type::I64, base, request)).collect();
        for (operand, &own_assignment) in operands.iter().zip(&plan.assignments) {
            let assignment = if let OperandAssignment::Tied(output) = own_assignment {
                plan.assignments[output]
            } else {
                own_assignment
            };
            assembly.operands.push(match assignment {
                OperandAssignment::Register(request) | OperandAssignment::Pair(request) => {
                    AsmOperand::Register(registers[request], operand.ty)
                }
                OperandAssignment::Fixed(operand) => operand,
                OperandAssignment::Memory { base: Some(request), offset, .. } => AsmOperand::Memory {
                    base: registers[request],
                    address_base: AddressBase::None,
                    offset,
                    segment: operand.segment,
                },
                OperandAssignment::Memory { address, offset, .. } => {
                    let address_base =
                        self.dag.address(address).map_or(AddressBase::None, |(address_base, _)| address_base);
                    AsmOperand::Memory { base: PReg::NONE, address_base, offset, segment: 0 }
                }
                OperandAssignment::Condition(condition, request) => {
                    AsmOperand::Condition(condition, registers[request])
                }
                OperandAssignment::Stack(position) => AsmOperand::Stack(position.unwrap_or(0)),
                OperandAssignment::Tied(_) => unreachable!("only inputs are tied"),
            });
            match assignment {
                _ if operand.constraint.direction == Direction::Output => {}
                OperandAssignment::Register(request) => {
                    let (value, ty) =
                        (self.get_input_value(operand), self.get_register_type(operand.ty, registers[request]));
                    parts.push(part(ty, self.reinterpret_low_bits(value, ty), request));
                }
                OperandAssignment::Pair(request) => {
                    let value = self.get_input_value(operand);
                    let value = self.reinterpret_low_bits(value, Type::I128);
                    let high = self.binary_imm(Op::LShr, value, 64);
                    parts.extend(
                        [(value, request), (high, request + 1)]
                            .map(|(half, request)| part(Type::I64, self.zext(half, Type::I64), request)),
                    );
                }
                OperandAssignment::Memory { address, .. }
                    if address != operand.argument || !operand.constraint.is_indirect =>
                {
                    let value = self.get_input_value(operand);
                    self.store(Self::get_memory_operand(operand), value, address);
                }
                _ => {}
            }
        }
        parts
    }

    /// Orders the x87 operands, stores the inputs in the x87 buffer, and returns the buffer's address. `popped` has one
    /// bit for each x87 stack register that the statement clobbers.
    fn pass_x87_inputs(
        &mut self,
        operands: &[Operand],
        plan: &OperandPlan,
        mut popped: u32,
        assembly: &mut Assembly,
    ) -> Result<SdValue, Fault> {
        if plan.x87_buffer.is_none() {
            return Ok(SdValue::NONE);
        }
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (index, (operand, &assignment)) in operands.iter().zip(&plan.assignments).enumerate() {
            let (is_tied, assignment) = if let OperandAssignment::Tied(output) = assignment {
                (true, plan.assignments[output])
            } else {
                (false, assignment)
            };
            let OperandAssignment::Stack(position) = assignment else { continue };
            popped |= position.map_or(0, |position| u32::from(is_tied) << position);
            let list = if operand.constraint.direction == Direction::Output { &mut outputs } else { &mut inputs };
            list.push((position.unwrap_or(u8::MAX), index));
        }
        for (list, allows_any_position) in [(&mut inputs, true), (&mut outputs, false)] {
            list.sort_unstable();
            if !(0..).zip(&*list).all(|(depth, &(position, _))| {
                depth < X87_REGISTER_COUNT && (position == depth || (allows_any_position && position == u8::MAX))
            }) {
                return Err(Fault::unsupported("inline assembly whose operands leave gaps in the x87 stack"));
            }
        }
        let buffer = self.create_stack_slot(
            SlotKind::Local,
            Assembly::X87_SLOT_BYTES * (inputs.len() + outputs.len()) as u32,
            Align(4),
        );
        for (depth, &(position, index)) in (0..).zip(&inputs) {
            assembly.operands[index] = AsmOperand::Stack(depth);
            assembly.x87_inputs.push(operands[index].ty);
            assembly.x87_unpopped_count += u8::from(position != depth || popped >> depth & 1 == 0);
            let value = self.get_input_value(&operands[index]);
            self.store_at_offset(
                MemOperand::simple(operands[index].ty, Align(4)),
                value,
                buffer,
                u64::from(Assembly::X87_SLOT_BYTES) * u64::from(depth),
            );
        }
        assembly.x87_outputs.extend(outputs.iter().map(|&(_, index)| operands[index].ty));
        Ok(buffer)
    }

    /// Reads the outputs, stores the indirect ones, and returns the direct ones.
    fn receive_asm_outputs(
        &mut self,
        operands: &[Operand],
        plan: &OperandPlan,
        registers: &[PReg],
        buffer: SdValue,
        first_output_slot: u64,
    ) -> Values {
        let outputs = || {
            operands
                .iter()
                .zip(&plan.assignments)
                .filter(|(operand, _)| operand.constraint.direction == Direction::Output)
        };
        // The `Result` nodes must directly follow the call.
        let mut received = vec![SdValue::NONE; registers.len()];
        for (operand, &assignment) in outputs() {
            match assignment {
                OperandAssignment::Register(request) => {
                    let ty = match self.get_register_type(operand.ty, registers[request]) {
                        Type::I32 if self.legality.abi.sign_extends_i32 => Type::I64,
                        ty => ty,
                    };
                    received[request] = self.copy_from_register(ty, registers[request]);
                }
                OperandAssignment::Condition(_, request) => {
                    received[request] = self.copy_from_register(Type::I8, registers[request])
                }
                OperandAssignment::Pair(low) => (low..low + 2)
                    .for_each(|request| received[request] = self.copy_from_register(Type::I64, registers[request])),
                _ => {}
            }
        }
        let mut results = Values::new();
        for (operand, &assignment) in outputs() {
            let memory = Self::get_memory_operand(operand);
            let value = match assignment {
                OperandAssignment::Register(request) | OperandAssignment::Condition(_, request) => received[request],
                OperandAssignment::Pair(request) => {
                    let [low, high] = [request, request + 1].map(|request| self.zext(received[request], Type::I128));
                    let high = self.binary_imm(Op::Shl, high, 64);
                    self.binary(Op::Or, low, high)
                }
                OperandAssignment::Stack(position) => {
                    let offset =
                        u64::from(Assembly::X87_SLOT_BYTES) * (first_output_slot + u64::from(position.unwrap_or(0)));
                    self.load_at_offset(MemOperand::simple(operand.ty, Align(4)), operand.ty, buffer, offset)
                }
                OperandAssignment::Memory { address, .. } if !operand.constraint.is_indirect => {
                    self.load(memory, address)
                }
                _ => continue,
            };
            let value = self.reinterpret_low_bits(value, operand.ty);
            if operand.constraint.is_indirect {
                _ = self.store(memory, value, operand.argument)
            } else {
                results.push(value)
            }
        }
        results
    }
}
