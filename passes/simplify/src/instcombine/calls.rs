//! Simplifies calls by their attributes, folds a few library calls, and evaluates constant intrinsics early.

use super::branches::LiveSuccessors;
use super::create_non_null_lattice;
use crate::Transforms;
use crate::combiner::Combiner;
use crate::constant_intrinsics::is_manifest_constant;
use crate::object_size::lower_object_size;
use ecsel_analysis::alias::MemoryLocation;
use ecsel_analysis::instructions::{SIDE_EFFECT_FREE, get_call_flags, get_callee};
use ecsel_analysis::value_tracking::is_known_non_null;
use ecsel_ir::*;

impl Combiner<'_> {
    pub(crate) fn simplify_call(&mut self, inst: Inst) -> Option<Value> {
        let flags = get_call_flags(self.module, self.body, inst);
        let combines = self.is_enabled(Transforms::INSTCOMBINE);
        if combines && self.body.insts.opcode(inst) == Opcode::Invoke && flags.contains(FunctionFlags::NOUNWIND) {
            self.scratch.live_successors[self.block] = LiveSuccessors::Only(self.body.convert_invoke_to_call(inst));
        }
        if is_known_non_null(self.module, self.body, inst.into()) {
            self.set_lattice(inst, create_non_null_lattice());
        }
        if self.body.insts.opcode(inst) == Opcode::Call {
            let must_tail = Call::from(self.body.insts.payload(inst)).tail == Tail::MustTail;
            if combines && flags.contains(FunctionFlags::NORETURN) && !must_tail {
                let next = self.body.insts.next(inst);
                if self.body.insts.opcode(next) != Opcode::Unreachable {
                    self.change_to_unreachable(next);
                }
            } else if flags.contains(SIDE_EFFECT_FREE | FunctionFlags::READS_NOTHING)
                && !flags.intersects(FunctionFlags::NOMERGE | FunctionFlags::CONVERGENT)
                && !must_tail
            {
                return self.find_or_insert_value_number(inst);
            } else if combines
                && flags.contains(FunctionFlags::NOUNWIND)
                && !flags.contains(FunctionFlags::NOBUILTIN)
                && let Some(value) = self.simplify_library_call(inst)
            {
                return Some(value);
            }
        }
        self.record_side_effect(inst);
        None
    }

    /// The bytes from `address` to the end of its constant array.
    fn get_constant_bytes(&self, address: Value) -> Option<&[u8]> {
        let location = MemoryLocation::new(self.module, self.body, address, 1);
        let (member, offset) = self.find_member_at(
            self.get_constant_initializer(location.object)?,
            location.get_constant_offset()?,
            1,
            Type::VOID,
        )?;
        if let Constant::Bytes(bytes) = self.body.constant(member, self.module)? {
            bytes.get(offset as usize..)
        } else {
            None
        }
    }

    fn simplify_library_call(&mut self, inst: Inst) -> Option<Value> {
        let function =
            get_callee(self.body, inst).as_global().filter(|&function| !self.module.globals[function].is_defined())?;
        let (name, ty, operands) = (self.module.name(function), self.body.insts.ty(inst), self.collect_operands(inst));
        if !matches!(name, b"strlen" | b"memcmp" | b"bcmp") {
            return None;
        }
        let own = &self.module.attributes(self.module.globals[self.body.function].attributes()).function;
        if own.strings.iter().any(|(key, _)| key.starts_with("no-builtin")) {
            return None;
        }
        match (name, &operands[..operands.len() - 1], ty) {
            (b"strlen", &[text], Type::I64) => {
                let length = self.get_constant_bytes(text)?.iter().position(|&byte| byte == 0)?;
                Some(self.int(ty, length as u64))
            }
            (b"memcmp" | b"bcmp", &[left, right, length], Type::I32)
                if self.type_of(left).is_ptr() && self.type_of(right).is_ptr() =>
            {
                let length = self.constant(length).filter(|length| matches!(length, 0 | 1 | 2 | 4 | 8))?;
                if length == 0 {
                    return Some(self.int(ty, 0));
                }
                // Big-endian integers compare in the lexicographic order of their bytes.
                let word = Type::int(8 * length as u32);
                let words = [left, right].map(|address| {
                    let value = self.create_load(word, address, Access::default().into());
                    if length == 1 { value } else { self.make(Opcode::Bswap, word, 0, &[value]) }
                });
                Some(self.make(Opcode::UCmp, ty, 0, &words))
            }
            _ => None,
        }
    }

    /// The value of an `llvm.is.constant` or `llvm.objectsize`, if inlining cannot improve it.
    pub(crate) fn simplify_constant_intrinsic(&mut self, inst: Inst) -> Option<Value> {
        if self.body.insts.opcode(inst) == Opcode::IsConstant {
            return is_manifest_constant(self.module, self.body, self.body.operand(inst, 0)).then_some(Value::TRUE);
        }
        let first_new = self.body.insts.len();
        let size = lower_object_size(self.module, self.body, inst, false);
        (first_new..self.body.insts.len()).for_each(|index| self.set_overdefined(Inst::new(index)));
        self.progress.enables_sroa |= size.is_some();
        size
    }
}
