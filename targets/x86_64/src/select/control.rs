//! Selection of jumps, and of the nodes that operate on the stack or on processor state.

use super::Selection;
use super::instruction::SourceOperand;
use crate::inst::{Pseudo, Variant, opcode};
use crate::registers::{ALLOCATABLE, RAX, RBP, RSP, callee_saved};
use ecsel_codegen::{Address, AddressBase, JumpTable, MOpcode, MOperandRow, MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{CallConv, Global, Ordering, Type};
use ecsel_isel::{AddressMode, Select, def, fixed, read};
use ecsel_x86_asm::{Form, Mode, Prefix, Size};

pub(super) const VARIANT_64: Variant = Variant::new(Size::Q, Mode::Sse);

impl Selection<'_> {
    fn emit_without_operands(&mut self, form: Form, memory: Option<AddressMode>) {
        self.selector.emit_machine_inst(
            opcode(form),
            Variant::new(Size::D, Mode::Sse),
            MachineInstFlags::empty(),
            &[],
            memory,
        );
    }

    /// Selects the nodes that have no rule.
    pub(super) fn select_target_node(&mut self, node: SdValue, op: Op) -> Option<VReg> {
        let (dag, payload) = (self.dag, self.dag.payload(node));
        let stack_pointer = |operand: fn(VReg) -> MOperandRow| fixed(operand(VReg::NONE), RSP);
        match op {
            Op::BrCond => self.select_branch(dag.operand(node, 0)),
            Op::Call | Op::TailCall | Op::Return => self.select_call(node),
            Op::Entry => {
                let row = self.row(MOpcode::DEFINE, Variant(0), MachineInstFlags::empty());
                self.push_results();
                self.finish(row, None);
            }
            Op::BrTable => self.select_table_jump(JumpTable::new(payload as usize), dag.operand(node, 0)),
            Op::BrIndirect => drop(self.emit_form_with_variant(
                Form::JMP_rm,
                VARIANT_64,
                Type::VOID,
                &[dag.operand(node, 0).into()],
                &[],
            )),
            Op::AtomicRmw => return Some(self.select_atomic_rmw(node)),
            Op::CmpXchg => return Some(self.select_cmpxchg(node)),
            // The x86 memory model provides the weaker orderings without a fence.
            Op::Fence if dag.memory(node).ordering == Ordering::SeqCst => {
                self.emit_without_operands(Form::MFENCE, None)
            }
            Op::Fence => {}
            Op::Keep => dag.operands(node).for_each(|value| _ = self.reg(value)),
            Op::Trap => self.emit_without_operands(Form::UD2, None),
            Op::DebugTrap => self.emit_without_operands(Form::INT3, None),
            Op::UbsanTrap => {
                let (rax, kind) = (fixed(read(VReg::NONE), RAX), self.constant(dag.operand(node, 0))? as i32);
                let mut row = self.row(
                    opcode(Form::UD1),
                    Variant::new(Size::D, Mode::Sse).with_prefix(Prefix::ADDR32),
                    MachineInstFlags::MEMORY,
                );
                row.address = Address { has_base_register: true, ..Address::new(AddressBase::None, kind) };
                self.mir.operands.push(rax);
                self.mir.operands.push(rax);
                self.finish(row, None);
            }
            Op::Prefetch => {
                let [writes, locality, is_data] =
                    [1, 2, 3].map(|index| self.constant(dag.operand(node, index)).unwrap_or(0));
                let by_locality =
                    [Form::PREFETCHNTA, Form::PREFETCHT2, Form::PREFETCHT1, Form::PREFETCHT0][locality as usize & 3];
                if is_data != 0 {
                    let address = self.select_address(dag.operand(node, 0), 0);
                    self.emit_without_operands(
                        if writes != 0 && self.has_feature(super::Prfchw) { Form::PREFETCHW } else { by_locality },
                        Some(address),
                    );
                }
            }
            Op::StackSave => {
                return Some(self.emit_lea(
                    Type::I64,
                    Address::new(AddressBase::unpack(payload).0, AddressBase::unpack(payload).1).into(),
                ));
            }
            Op::StackRestore => {
                let operands = [stack_pointer(def), read(self.reg(dag.operand(node, 0)))];
                self.selector.emit_machine_inst(
                    opcode(Form::MOV_r_rm),
                    VARIANT_64,
                    MachineInstFlags::NEEDS_FRAME,
                    &operands,
                    None,
                );
            }
            Op::GrowStack if self.settings.probe_interval == 0 => {
                let operands = [stack_pointer(def), stack_pointer(read), read(self.reg(dag.operand(node, 0)))];
                self.selector.emit_machine_inst(
                    opcode(Form::SUB_r_rm),
                    VARIANT_64,
                    MachineInstFlags::NEEDS_FRAME,
                    &operands,
                    None,
                );
            }
            Op::GrowStack => {
                let top = self.emit_lea(Type::I64, Address::new(AddressBase::Outgoing, 0).into());
                let bottom = self.emit_form(Form::SUB_r_rm, Type::I64, &[top.into(), dag.operand(node, 0).into()]);
                self.selector.emit_machine_inst(
                    Pseudo::ProbeStack.opcode(),
                    VARIANT_64,
                    MachineInstFlags::NEEDS_FRAME,
                    &[read(bottom)],
                    None,
                );
            }
            Op::ThreadPointer => return Some(self.emit_thread_pointer()),
            Op::TlsAddress => {
                let global = Global::new(payload as usize);
                return Some(self.select_exec_tls(global).unwrap_or_else(|| self.select_general_dynamic_tls(global)));
            }
            Op::ReturnAddress if payload == 0 => {
                return Some(self.emit_load(Form::MOV_r_rm, Type::I64, Address::new(AddressBase::Incoming, -8).into()));
            }
            Op::FrameAddress | Op::ReturnAddress => {
                let mut frame = self.create_vreg(Type::I64);
                self.selector.emit_machine_inst(
                    opcode(Form::MOV_r_rm),
                    VARIANT_64,
                    MachineInstFlags::NEEDS_FRAME,
                    &[def(frame), fixed(read(VReg::NONE), RBP)],
                    None,
                );
                for offset in std::iter::repeat_n(0, payload as usize).chain((op == Op::ReturnAddress).then_some(8)) {
                    frame = self.emit_load(
                        Form::MOV_r_rm,
                        Type::I64,
                        AddressMode::with_base(frame, Address::new(AddressBase::None, offset)),
                    );
                }
                return Some(frame);
            }
            _ => return None,
        }
        self.mark_unique_trap(node);
        Some(VReg::NONE)
    }

    fn select_general_dynamic_tls(&mut self, global: Global) -> VReg {
        let (vreg, flags) = (self.create_vreg(Type::I64), MachineInstFlags::CALL | MachineInstFlags::CLOBBERS);
        let inst = self.selector.emit_machine_inst(
            Pseudo::TlsGeneralDynamic.opcode(),
            VARIANT_64,
            flags,
            &[fixed(def(vreg), RAX)],
            None,
        );
        self.mir.insts.set_imm(inst, (ALLOCATABLE - callee_saved(CallConv::C)).0 as i64);
        self.mir.insts.set_address(inst, Address::new(AddressBase::Global(global), 0));
        self.mir.frame.has_calls = true;
        vreg
    }

    fn select_table_jump(&mut self, table: JumpTable, index: SdValue) {
        let (index, start) =
            (self.reg(index), self.emit_lea(Type::I64, Address::new(AddressBase::JumpTable(table), 0).into()));
        self.mark_rematerializable(start, start);
        let entry_offset = self.emit_load(
            Form::MOVSXD,
            Type::I64,
            AddressMode::with_base(start, Address::default()).with_index(index, 4),
        );
        let target = self.emit_form(Form::ADD_r_rm, Type::I64, &[entry_offset.into(), start.into()]);
        let prefix = if self.settings.protect_branches { Prefix::NOTRACK } else { Prefix::empty() };
        self.emit_form_with_variant(
            Form::JMP_rm,
            VARIANT_64.with_prefix(prefix),
            Type::VOID,
            &[SourceOperand::Reg(target)],
            &[],
        );
    }
}
