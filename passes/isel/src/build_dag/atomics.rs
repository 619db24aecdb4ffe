//! Atomic accesses. They operate on integers: natively if the target can, otherwise by a compare-exchange loop or
//! `libatomic`.

use super::probability::Probability;
use super::{FunctionLowering, value_type};
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::{Access, Inst, Ordering, Predicate, RmwOp, Type};

/// The value of `__ATOMIC_SEQ_CST`.
const C_ATOMIC_SEQ_CST: u64 = 5;

impl FunctionLowering<'_> {
    fn is_native(&self, memory: MemOperand) -> bool {
        let bits = memory.ty.bits();
        bits.is_power_of_two()
            && memory.align.bytes() * 8 >= bits.into()
            && self.target.is_native_atomic(self.settings.features, bits)
    }

    /// Calls the generic `libatomic` function `name` with the size, `address`, pointers to copies of `values`, and the
    /// orderings. Returns its result and the final contents of the copy with index `output_index`.
    fn build_atomic_libcall(
        &mut self,
        name: &'static str,
        memory: MemOperand,
        address: SdValue,
        values: &[SdValue],
        output_index: usize,
    ) -> [SdValue; 2] {
        let mut arguments = vec![self.int(Type::I64, memory.ty.bytes().into()), address];
        let mut access = memory;
        for &value in values {
            let copy;
            (copy, access) = self.create_stack_temporary(memory.ty);
            self.store(access, value, copy);
            arguments.push(copy);
        }
        // Sequential consistency is valid for every ordering.
        arguments.extend([self.int(Type::I32, C_ATOMIC_SEQ_CST); 2]);
        [self.libcall(name, Type::I1, &arguments), self.load(access, arguments[2 + output_index])]
    }

    fn cast_to_int(&mut self, memory: MemOperand, value: SdValue) -> (MemOperand, SdValue) {
        let ty = Type::int(memory.ty.bits());
        (MemOperand { ty, ..memory }, self.bitcast(value, ty))
    }

    pub(super) fn lower_atomic_load(&mut self, memory: MemOperand, address: SdValue) -> SdValue {
        let int = MemOperand { ty: Type::int(memory.ty.bits()), ..memory };
        let zero = self.int(int.ty, 0);
        let value = match int.ty.bits() {
            _ if !self.is_native(int) => self.build_atomic_libcall("__atomic_load", int, address, &[zero], 0)[1],
            ..=64 => self.load(int, address),
            // A compare-exchange faults on read-only memory, so it is only the fallback.
            _ => match self.builder.target.load_atomic_pair(&mut self.builder, int, address) {
                Some(value) => value,
                None => self.build_compare_exchange(int, address, zero, zero)[0],
            },
        };
        self.bitcast(value, memory.ty)
    }

    pub(super) fn lower_atomic_store(&mut self, memory: MemOperand, value: SdValue, address: SdValue) {
        let (int, value) = self.cast_to_int(memory, value);
        match int.ty.bits() {
            _ if !self.is_native(int) => drop(self.build_atomic_libcall("__atomic_store", int, address, &[value], 0)),
            ..=64 => drop(self.store(int, value, address)),
            _ => drop(self.build_compare_exchange_loop(MemOperand { rmw: RmwOp::Xchg, ..int }, address, value)),
        }
    }

    /// Builds a compare-exchange. Returns the old integer, and whether it equalled `expected` and was replaced.
    fn build_compare_exchange(
        &mut self,
        memory: MemOperand,
        address: SdValue,
        expected: SdValue,
        new: SdValue,
    ) -> [SdValue; 2] {
        if !self.is_native(memory) {
            let [replaced, old] =
                self.build_atomic_libcall("__atomic_compare_exchange", memory, address, &[expected, new], 0);
            return [old, replaced];
        }
        let old = self.build_node_with_payload(Op::CmpXchg, memory.ty, memory.into(), &[address, expected, new]);
        [old, old.second()]
    }

    fn get_atomic_operands(&mut self, inst: Inst) -> (MemOperand, SdValue, SdValue) {
        let ((address, segment), value) = (self.get_pointer_operand(inst, 0), self.get_operand_value(inst, 1));
        let access = Access::from(self.body.insts.payload(inst));
        let ordering = match (access.ordering, access.failure_ordering) {
            (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
            (success, failure) => success.max(failure),
        };
        (MemOperand { segment, ordering, ..MemOperand::new(self.type_of(value), access) }, address, value)
    }

    pub(super) fn lower_cmpxchg(&mut self, inst: Inst) -> SdValue {
        let ((memory, address, expected), new) = (self.get_atomic_operands(inst), self.get_operand_value(inst, 2));
        let results = self.build_compare_exchange(memory, address, expected, new);
        self.builder.build_tuple_node(Op::Tuple, self.body.insts.ty(inst), &results)
    }

    pub(super) fn lower_atomic_rmw(&mut self, inst: Inst) -> SdValue {
        let (memory, address, value) = self.get_atomic_operands(inst);
        let is_used = self.body.insts.uses(inst) != 0;
        if memory.ty.bits() > 64
            || !self.is_native(memory)
            || !self.target.is_native_rmw(self.settings.features, memory, is_used)
        {
            return self.build_compare_exchange_loop(memory, address, value);
        }
        let (int, value) = self.cast_to_int(memory, value);
        let old = self.build_node_with_payload(Op::AtomicRmw, int.ty, int.into(), &[address, value]);
        self.builder.bitcast(old, value_type(self.body.insts.ty(inst)))
    }

    fn build_compare_exchange_loop(&mut self, memory: MemOperand, address: SdValue, value: SdValue) -> SdValue {
        let int = MemOperand { ty: Type::int(memory.ty.bits()), ..memory };
        // A torn initial load only costs one more iteration.
        let initial = self.load(MemOperand { ordering: Ordering::NotAtomic, volatile: true, ..int }, address);
        let (loop_block, done) = (self.new_block(), self.new_block());
        self.build_jump(loop_block, &[initial]);
        self.begin_block(loop_block);
        let expected = self.build_phi(int.ty);
        let old = self.bitcast(expected, memory.ty);
        let new = self.build_rmw_value(memory.rmw, old, value);
        let new = self.bitcast(new, int.ty);
        let [found, replaced] = self.build_compare_exchange(int, address, expected, new);
        self.build_branch_with_arguments(replaced, [(done, &[]), (loop_block, &[found])], Probability::known(0.9));
        self.begin_block(done);
        old
    }

    fn build_rmw_value(&mut self, rmw: RmwOp, old: SdValue, value: SdValue) -> SdValue {
        let op = match rmw {
            RmwOp::Xchg => return value,
            RmwOp::Nand => {
                let both = self.and(old, value);
                return self.not(both);
            }
            RmwOp::UIncWrap => {
                let (wraps, next) = (self.compare(Predicate::UGE, old, value), self.binary_imm(Op::Add, old, 1));
                let zero = self.xor(old, old);
                return self.select(wraps, zero, next);
            }
            RmwOp::UDecWrap => {
                let previous = self.binary_imm(Op::Sub, old, 1);
                return self.binary(Op::UMin, previous, value);
            }
            RmwOp::USubCond => {
                let (fits, difference) = (self.compare(Predicate::UGE, old, value), self.sub(old, value));
                return self.select(fits, difference, old);
            }
            RmwOp::Add => Op::Add,
            RmwOp::Sub => Op::Sub,
            RmwOp::And => Op::And,
            RmwOp::Or => Op::Or,
            RmwOp::Xor => Op::Xor,
            RmwOp::Max => Op::SMax,
            RmwOp::Min => Op::SMin,
            RmwOp::UMax => Op::UMax,
            RmwOp::UMin => Op::UMin,
            RmwOp::USubSat => Op::USubSat,
            RmwOp::FAdd => Op::FAdd,
            RmwOp::FSub => Op::FSub,
            RmwOp::FMax => Op::MaxNum,
            RmwOp::FMin => Op::MinNum,
            RmwOp::FMaximum => Op::Maximum,
            RmwOp::FMinimum => Op::Minimum,
        };
        self.binary(op, old, value)
    }
}
