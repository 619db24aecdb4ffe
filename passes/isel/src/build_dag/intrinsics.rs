//! Lowering of instructions and intrinsics that have no DAG operation of the same name.

use super::{FunctionLowering, value_type};
use crate::{Operation, Values};
use ecsel_codegen::{AddressBase, MemOperand, Op, SdValue};
use ecsel_ir::{Access, Align, Flags, Inst, MemIntrinsicInfo, Opcode, Predicate, Type, Value, ValueKind};
use std::borrow::Cow;

/// Each level of `llvm.frameaddress` and `llvm.returnaddress` is one load in the code.
const MAX_FRAME_DEPTH: u64 = 1 << 16;

impl FunctionLowering<'_> {
    #[inline(never)]
    pub(super) fn lower_intrinsic(&mut self, inst: Inst, opcode: Opcode) -> SdValue {
        let (body, target) = (self.body, self.builder.target);
        let ty = value_type(body.insts.ty(inst));
        let number = |index| body.scalar(body.operand(inst, index), &self.builder.cx.module).unwrap_or(0);
        match opcode {
            Opcode::Assume => SdValue::NONE,
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                self.record_lifetime_marker(inst);
                SdValue::NONE
            }
            Opcode::Expect | Opcode::ThreadLocalAddress => self.get_operand_value(inst, 0),
            Opcode::IsConstant => self.int(ty, 0),
            // The size is unknown: the minimum is zero, and the maximum is all ones.
            Opcode::ObjectSize => {
                let size = number(1).wrapping_sub(1);
                self.int(ty, size)
            }
            Opcode::PtrMask => {
                let (pointer, mask) = (self.get_operand_value(inst, 0), self.get_operand_value(inst, 1));
                self.and(pointer, mask)
            }
            Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => {
                self.lower_mem_intrinsic_call(inst, opcode);
                SdValue::NONE
            }
            Opcode::LoadRelative => {
                let (base, offset) = (self.get_operand_value(inst, 0), self.get_operand_value(inst, 1));
                let offset = self.sext(offset, Type::I64);
                let entry = self.add(base, offset);
                let relative_offset = self.load(MemOperand::simple(Type::I32, Align(2)), entry);
                let relative_offset = self.sext(relative_offset, Type::I64);
                self.add(base, relative_offset)
            }
            Opcode::AtomicRmw => self.lower_atomic_rmw(inst),
            Opcode::CmpXchg => self.lower_cmpxchg(inst),
            Opcode::Fence => {
                let access = Access::from(body.insts.payload(inst));
                let access = if access.single_thread { Access::default() } else { access };
                self.build_node_with_payload(Op::Fence, Type::VOID, MemOperand::new(Type::VOID, access).into(), &[])
            }
            Opcode::MaskedLoad | Opcode::Gather | Opcode::ExpandLoad => self.lower_masked_access(inst, opcode),
            Opcode::MaskedStore | Opcode::Scatter | Opcode::CompressStore => self.lower_masked_access(inst, opcode),
            Opcode::LandingPad => self.lower_landing_pad(inst),
            Opcode::TypeIdFor => self.lower_type_id(body.operand(inst, 0)),
            Opcode::VaStart => {
                let list = self.get_operand_value(inst, 0);
                target.lower_va_start(&mut self.builder, list, self.variadic.unwrap_or_default());
                list
            }
            Opcode::VaCopy => {
                let (to, from, size) = (
                    self.get_operand_value(inst, 0),
                    self.get_operand_value(inst, 1),
                    target.get_va_list_size(self.settings.conv),
                );
                self.expand_memcpy(
                    to,
                    from,
                    size,
                    MemIntrinsicInfo { destination: Align(3), source: Align(3), ..MemIntrinsicInfo::default() },
                    false,
                );
                to
            }
            Opcode::VaArg if ty.is_primitive() => {
                let list = self.get_operand_value(inst, 0);
                let address = target.lower_va_arg(self, list, ty);
                self.load(MemOperand::simple(ty, Align(3)), address)
            }
            Opcode::StackSave => self.build_node_with_payload(Op::StackSave, ty, AddressBase::Outgoing.pack(0), &[]),
            Opcode::StackRestore => {
                self.mir.frame.is_dynamic = true;
                self.lower_to_node(Op::StackRestore, inst)
            }
            Opcode::FrameAddress | Opcode::ReturnAddress => {
                let depth = number(0);
                if depth > MAX_FRAME_DEPTH {
                    return self.report_unsupported(ty, format_args!("`{}` with a depth of {depth}", opcode.name()));
                }
                self.mir.frame.has_frame_pointer |= opcode == Opcode::FrameAddress || depth != 0;
                self.build_node_with_payload(
                    if opcode == Opcode::FrameAddress { Op::FrameAddress } else { Op::ReturnAddress },
                    ty,
                    depth,
                    &[],
                )
            }
            Opcode::DwarfCfa => self.address(AddressBase::Incoming, 0),
            Opcode::ThreadPointer => self.lower_to_node(Op::ThreadPointer, inst),
            Opcode::Prefetch => self.lower_to_node(Op::Prefetch, inst),
            Opcode::Trap => self.lower_to_node(Op::Trap, inst),
            Opcode::DebugTrap => self.lower_to_node(Op::DebugTrap, inst),
            Opcode::UbsanTrap => self.lower_to_node(Op::UbsanTrap, inst),
            Opcode::Frexp | Opcode::Modf | Opcode::SinCos => self.lower_two_result_intrinsic(inst, opcode),
            _ => self.lower_named_intrinsic(inst, opcode.name()),
        }
    }

    /// Builds an `op` node with the operands, the type and the payload of `inst`.
    fn lower_to_node(&mut self, op: Op, inst: Inst) -> SdValue {
        let operands: Values = self.body.operand_values(inst).map(|operand| self.get_value(operand)).collect();
        self.builder.build_node_with_payload(
            op,
            value_type(self.body.insts.ty(inst)),
            self.body.insts.payload(inst),
            &operands,
        )
    }

    fn lower_type_id(&mut self, type_info: Value) -> SdValue {
        let type_infos = &mut self.mir.type_infos;
        let index = type_infos.iter().position(|&type_infos| type_infos == type_info).unwrap_or_else(|| {
            type_infos.push(type_info);
            type_infos.len() - 1
        });
        self.int(Type::I32, index as u64 + 1)
    }

    fn lower_two_result_intrinsic(&mut self, inst: Inst, opcode: Opcode) -> SdValue {
        let (value, ty) = (self.get_operand_value(inst, 0), self.body.insts.ty(inst));
        let float = self.type_of(value);
        let members = match opcode {
            Opcode::SinCos => [self.unary(Op::Sin, value), self.unary(Op::Cos, value)],
            _ => {
                let second = self
                    .cx
                    .module
                    .types
                    .member(ty, 1)
                    .expect("the reader has checked the signature of the intrinsic")
                    .0;
                let lanes = if float.is_vector() { self.extract_lanes(value) } else { Values::from_elem(value, 1) };
                let (first_lanes, second_lanes): (Values, Values) =
                    lanes.into_iter().map(|lane| self.lower_frexp_or_modf(opcode, lane, second.scalar())).unzip();
                [(float, first_lanes), (second, second_lanes)].map(|(ty, lanes)| {
                    if ty.is_vector() { self.build_node(Op::BuildVector, ty, &lanes) } else { lanes[0] }
                })
            }
        };
        self.build_tuple_node(Op::Tuple, ty, &members)
    }

    /// Lowers a scalar `frexp` or `modf`, whose second result has type `second`.
    fn lower_frexp_or_modf(&mut self, opcode: Opcode, value: SdValue, second: Type) -> (SdValue, SdValue) {
        let ty = self.type_of(value);
        let wide = if ty.bits() < 32 { Type::F32 } else { ty };
        let value = self.convert_float(value, wide);
        let names = if opcode == Opcode::Frexp {
            ["frexpf", "frexp", "frexpl", "frexpf128"]
        } else {
            ["modff", "modf", "modfl", "modff128"]
        };
        let (address, memory) = self.create_stack_temporary(if opcode == Opcode::Frexp { Type::I32 } else { wide });
        let first = self.libcall(crate::legalize::select_libcall_name(names, wide), wide, &[value, address]);
        let other = self.load(memory, address);
        (
            self.convert_float(first, ty),
            if second.is_int() { self.sext(other, second) } else { self.convert_float(other, ty) },
        )
    }

    /// Lowers an intrinsic that has no opcode: a constrained floating-point operation, or a target intrinsic.
    pub(super) fn lower_named_intrinsic(&mut self, inst: Inst, name: &str) -> SdValue {
        let (body, ty) = (self.body, self.body.insts.ty(inst));
        let is_call = matches!(body.insts.opcode(inst), Opcode::Call | Opcode::Invoke);
        let count = if is_call { body.argument_count(inst) } else { body.operand_count(inst) };
        let inputs = body.operand_values(inst).take(count);
        let arguments: Values = inputs
            .filter(|input| !matches!(input.kind(), ValueKind::Metadata(_)))
            .map(|input| self.get_value(input))
            .collect();
        if is_call && let Some(value) = self.call_trap_function(inst, name, &arguments) {
            return value;
        }
        if let Some(rest) = name.strip_prefix("llvm.experimental.constrained.") {
            if let Some(value) =
                self.lower_constrained_intrinsic(inst, rest.split('.').next().unwrap_or(rest), &arguments)
            {
                return value;
            }
        } else {
            // The register name is appended to the intrinsic's name.
            let register = name.contains("_register.").then(|| self.get_metadata_string(inst, 0)).flatten();
            let name =
                &*register.map_or(Cow::Borrowed(name), |register| format!("{name}.{}", register.escape_ascii()).into());
            let mut results = Vec::new();
            self.for_each_member(ty, |_, ty, _| results.push(ty));
            if let Some(members) = self.builder.target.lower_intrinsic(&mut self.builder, name, &results, &arguments) {
                return self.build_aggregate_from(ty, &members);
            }
            if let Some(value) = self.expand_intrinsic(name, value_type(ty), &arguments) {
                return value;
            }
            if let Some(assembly) =
                self.target.get_intrinsic_assembly(name).filter(|_| !body.insts.opcode(inst).is_terminator())
            {
                self.mir.frame.returns_twice |= name == "llvm.eh.sjlj.setjmp";
                self.lower_inline_assembly(inst, self.cx.module.inline_asms.intern(assembly, |_| ()), count);
                return self.state.values[inst];
            }
        }
        self.report_unsupported(Type::I64, format_args!("the intrinsic `{name}`"))
    }

    /// Returns operand `index` of `inst` if it is a metadata string.
    fn get_metadata_string(&self, inst: Inst, index: usize) -> Option<&[u8]> {
        let ValueKind::Metadata(text) = self.body.operand_values(inst).nth(index)?.kind() else { return None };
        Some(self.cx.module.metadata.string(text.get()?))
    }

    /// Lowers a constrained operation to the unconstrained node. The function is not optimised, so the node is not
    /// moved and uses the dynamic rounding mode.
    fn lower_constrained_intrinsic(&mut self, inst: Inst, name: &str, operands: &[SdValue]) -> Option<SdValue> {
        let (name, signals) = if name == "fcmps" { ("fcmp", true) } else { (name, false) };
        let is_float = |op: &&Op| **op >= Op::FAdd && (**op != Op::Trunc) && op.to_shared().is_some();
        let op = *Op::ALL.iter().filter(is_float).find(|op| op.name() == name)?;
        let mut payload = 0;
        if op == Op::FCmp {
            let condition = self.get_metadata_string(inst, 2)?;
            let predicate = Predicate::ALL.iter().find(|predicate| predicate.name().as_bytes() == condition)?;
            payload = u64::from(*predicate) | if signals { Op::SIGNALING } else { 0 };
        }
        let ty = self.body.insts.ty(inst);
        let value = self.build_operation(Operation { op, ty, flags: Flags::NONE, payload, operands });
        self.build_node(Op::Keep, Type::VOID, &[value]);
        Some(value)
    }
}
