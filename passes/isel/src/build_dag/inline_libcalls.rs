//! Inline expansion of C library calls.

use super::FunctionLowering;
use super::probability::Probability;
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::{Align, Inst, Opcode, Predicate, Type, Value};

/// The maximum length of a `bcmp` or `memcmp` that is expanded inline.
const MAX_COMPARED_BYTES: u64 = 32;

impl FunctionLowering<'_> {
    /// Expands a call of the library function `name` inline and returns its result, or returns `None`.
    #[inline]
    pub(super) fn expand_library_call(&mut self, call: Inst, name: &[u8]) -> Option<SdValue> {
        match (name, self.body.operand_count(call) - 1) {
            (b"bcmp", 3) => self.expand_bcmp(call),
            (b"memcmp", 3) if self.is_only_compared_with_zero(call) => self.expand_bcmp(call),
            (b"sqrt", 1) => self.expand_sqrt(call, "sqrt", Type::F64),
            (b"sqrtf", 1) => self.expand_sqrt(call, "sqrtf", Type::F32),
            _ => None,
        }
    }

    /// Whether the only user of `call` is the next instruction, which compares it with zero for equality.
    fn is_only_compared_with_zero(&self, call: Inst) -> bool {
        let (body, next) = (self.body, self.body.insts.next(call));
        body.insts.uses(call) == 1
            && body.insts.opcode(next) == Opcode::ICmp
            && Predicate::from(body.insts.payload(next)).is_equality()
            && body.operand_values(next).map(Some).eq([Some(call.into()), Value::small(Type::I32, 0)])
    }

    /// Expands a `bcmp` of small constant length. The result is one if the operands differ, and zero otherwise.
    fn expand_bcmp(&mut self, call: Inst) -> Option<SdValue> {
        let body = self.body;
        let length = body
            .scalar(body.operand(call, 2), &self.cx.module)
            .filter(|length| (1..=MAX_COMPARED_BYTES).contains(length))?;
        if self.legality.is_strictly_aligned
            || body.insts.ty(call) != Type::I32
            || (0..2).any(|side| self.get_ir_type(body.operand(call, side)) != Type::PTR)
        {
            return None;
        }
        let (sides, memory) =
            ([0, 1].map(|side| self.get_operand_value(call, side)), MemOperand::simple(Type::I8, Align::ONE));
        let (mut pairs, wide) = (Vec::new(), Type::int(8 << length.min(8).ilog2()));
        for (ty, offset) in crate::Builder::split_into_accesses(8, length, true) {
            pairs.push(sides.map(|address| self.load_at_offset(memory, ty, address, offset)));
        }
        let differ = if let [[left, right]] = pairs[..] {
            self.compare(Predicate::NE, left, right)
        } else {
            let mut differences = self.int(wide, 0);
            for [left, right] in pairs {
                let difference = self.xor(left, right);
                let difference = self.zext(difference, wide);
                differences = self.or(differences, difference);
            }
            self.compare_imm(Predicate::NE, differences, 0)
        };
        Some(self.zext(differ, Type::I32))
    }

    /// Expands `sqrt` inline. The library is called only for a negative operand, to set `errno`.
    fn expand_sqrt(&mut self, call: Inst, name: &'static str, ty: Type) -> Option<SdValue> {
        if self.body.insts.ty(call) != ty
            || self.get_ir_type(self.body.operand(call, 0)) != ty
            || !self.settings.allow_code_growth
        {
            return None;
        }
        let (value, zero) = (self.get_operand_value(call, 0), self.int(ty, 0));
        let (root, is_negative) = (self.unary(Op::Sqrt, value), self.compare(Predicate::OLT, value, zero));
        let (slow, done) = (self.new_block(), self.new_block());
        self.build_branch_with_arguments(is_negative, [(slow, &[]), (done, &[root])], Probability::known(0.0001));
        self.begin_block(slow);
        let failed = self.libcall(name, ty, &[value]);
        self.build_jump(done, &[failed]);
        self.begin_block(done);
        Some(self.build_phi(ty))
    }
}
