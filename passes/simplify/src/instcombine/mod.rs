//! Instruction combining: constant folding, the rules in `instcombine.rules`, and the rewrites that no rule expresses.

mod branches;
mod calls;
mod conditions;
mod constants;
mod floats;

pub(crate) use branches::LiveSuccessors;
pub(crate) use conditions::Conditions;
pub(crate) use constants::ConstantInterner;

use crate::Transforms;
use crate::combiner::{Combiner, MAX_REWRITE_DEPTH};
use ecsel_analysis::alias::MemoryLocation;
use ecsel_analysis::instructions::{evaluate_constant, is_scalar_at_most_64_bits, is_undef_or_poison};
use ecsel_analysis::value_tracking::is_never_poison;
use ecsel_ir::*;

/// Bounds a constant that moves from an index into an offset, so that scaling it cannot overflow.
const MAX_FOLDED_INDEX_ADDEND: u64 = 1 << 16;

/// The number of `insertvalue` or `insertelement` instructions that are searched for a member.
const MAX_INSERT_CHAIN_LENGTH: usize = 16;

include!(concat!(env!("OUT_DIR"), "/rewrite.rs"));

pub(crate) fn create_non_null_lattice() -> ValueLattice {
    ValueLattice { range: ConstantRange::new(1, u64::MAX, u64::MAX), maybe_one_bits: u64::MAX }
}

impl Combiner<'_> {
    /// Returns a value that may replace the pure instruction `inst`.
    pub(crate) fn simplify(&mut self, inst: Inst) -> Option<Value> {
        self.set_overdefined(inst);
        if self.depth >= MAX_REWRITE_DEPTH {
            return None;
        }
        let (opcode, ty) = (self.body.insts.opcode(inst), self.body.insts.ty(inst));
        if !self.is_enabled(Transforms::INSTCOMBINE) {
            return (opcode != Opcode::Alloca).then(|| self.find_or_insert_value_number(inst))?;
        }
        if self.body.operand_count(inst) > 0
            && self.body.operand(inst, 0).is_constant()
            && let Some(value) = self.fold_constants(inst)
        {
            return Some(value);
        }
        if opcode.is_commutative() || opcode == Opcode::ICmp {
            self.order_operands(inst);
        }
        let special = match opcode {
            Opcode::Gep => self.simplify_gep(inst),
            Opcode::ICmp => self.simplify_icmp(inst),
            Opcode::FCmp => self.simplify_fcmp(inst),
            Opcode::Select => self.simplify_select(inst),
            Opcode::ExtractValue => self.simplify_extract_value(inst),
            Opcode::InsertValue => self.find_rebuilt_pair(inst),
            Opcode::ExtractElement => self.simplify_extract_element(inst),
            Opcode::Expect => Some(self.body.operand(inst, 0)),
            Opcode::IsConstant | Opcode::ObjectSize => return self.simplify_constant_intrinsic(inst),
            Opcode::Alloca => {
                self.set_lattice(inst, create_non_null_lattice());
                return None;
            }
            _ => None,
        };
        if let Some(value) = special.or_else(|| rewrite(self, inst.into())) {
            return Some(value);
        }
        if is_scalar_at_most_64_bits(ty)
            && let Some(known) = self.compute_lattice(inst)
        {
            if let Some(bits) = known.range.get_single_element().filter(|_| ty.is_int()) {
                return Some(self.int(ty, bits));
            }
            self.set_lattice(inst, known);
        }
        self.find_or_insert_value_number(inst)
    }

    fn compute_lattice(&self, inst: Inst) -> Option<ValueLattice> {
        let (opcode, operand) = (self.body.insts.opcode(inst), |index| self.body.operand(inst, index));
        match opcode {
            Opcode::Select => Some(self.get_lattice(operand(1)).union(self.get_lattice(operand(2)))),
            Opcode::ThreadLocalAddress => Some(create_non_null_lattice()),
            Opcode::ICmp | Opcode::FCmp | Opcode::Gep | Opcode::Freeze => None,
            _ if self.body.operand_count(inst) == 0 || !is_scalar_at_most_64_bits(self.type_of(operand(0))) => None,
            _ => {
                let right = operand(usize::from(self.body.operand_count(inst) > 1));
                Some(ValueLattice::apply(
                    opcode,
                    self.body.insts.ty(inst).bits(),
                    self.get_lattice(operand(0)),
                    self.get_lattice(right),
                ))
            }
        }
    }

    /// Canonicalises the operand order: a constant on the right, and otherwise the later value on the left.
    fn order_operands(&mut self, inst: Inst) {
        let (left, right) = (self.body.operand(inst, 0), self.body.operand(inst, 1));
        let is_compare = self.body.insts.opcode(inst) == Opcode::ICmp;
        let swap = match (left.is_constant(), right.is_constant()) {
            (false, false) => left < right && !is_compare,
            (left, right) => left && !right,
        };
        if swap {
            self.body.swap_operands(inst);
        }
    }

    /// Folds an instruction whose first operand is a constant.
    fn fold_constants(&mut self, inst: Inst) -> Option<Value> {
        use Opcode::*;
        let (opcode, ty, first) = (self.body.insts.opcode(inst), self.body.insts.ty(inst), self.body.operand(inst, 0));
        let is_undef_or_poison = is_undef_or_poison(self.module, self.body, first);
        // Undef may take any value, and zero enables the most folds.
        let bits = |value| self.constant(value).or((value == first && is_undef_or_poison).then_some(0));
        match opcode {
            // A widening cast fills the upper bits with zeros.
            Trunc | Bitcast | IntToPtr | PtrToInt if is_undef_or_poison && ty.bits() <= self.type_of(first).bits() => {
                Some(self.add_constant(ty, Constant::Undef))
            }
            _ if let Some(bits) = evaluate_constant(self.module, self.body, inst, bits) => Some(self.int(ty, bits)),
            Bitcast if ty.scalar_bits() >= 8 && self.get_width(first) >= 8 => self.read_constant(first, 0, ty),
            Trunc if ty.is_int() => self.read_constant(first, 0, ty),
            ZExt | SExt if ty.is_int() && ty.bits() > 64 => {
                let bits = if opcode == SExt {
                    self.signed_constant(first)? as u64
                } else {
                    self.constant(first).filter(|bits| bits >> 63 == 0)?
                };
                Some(self.int(ty, bits))
            }
            IntToPtr if self.type_of(first) == Type::I64 && self.constant(first).is_some() => {
                Some(self.create_pointer_constant(ty, first))
            }
            PtrToInt if is_scalar_at_most_64_bits(ty) => {
                self.get_range(first).get_single_element().map(|bits| self.int(ty, bits))
            }
            _ if ty.is_float() || self.type_of(first).is_float() => self.fold_float(inst),
            _ => None,
        }
    }

    fn simplify_gep(&mut self, inst: Inst) -> Option<Value> {
        let (ty, flags, base) = (self.body.insts.ty(inst), self.body.insts.flags(inst), self.body.operand(inst, 0));
        let gep = Gep::from(self.body.insts.payload(inst));
        let (scale, offset) = (i64::from(gep.scale), i64::from(gep.offset));
        let create_gep = |combiner: &mut Self, flags, base, index: Option<Value>, scale: i64, offset: Option<i64>| {
            let payload = Gep { scale: scale.try_into().ok()?, offset: offset?.try_into().ok()? }.into();
            Some(combiner.create_with_flags(
                Opcode::Gep,
                ty,
                flags,
                payload,
                &Values::from_iter([base].into_iter().chain(index)),
            ))
        };
        if ty.is_vector() {
            return None;
        }
        let index = (scale != 0).then(|| self.body.operand(inst, 1));
        if let Some(index) = index {
            if let Some(count) = self.signed_constant(index) {
                return create_gep(
                    self,
                    flags,
                    base,
                    None,
                    0,
                    count.checked_mul(scale).and_then(|bytes| bytes.checked_add(offset)),
                );
            }
            if self.type_of(index) != Type::I64 {
                let wide = self.build_int_cast(Opcode::SExt, index, Type::I64);
                return create_gep(self, flags, base, Some(wide), scale, Some(offset));
            }
            // A constant addend or shift of the index is folded into the offset or the scale.
            let extended = self.body.defined_by(index, Opcode::SExt).map(|extension| self.body.operand(extension, 0));
            let inner = extended.unwrap_or(index);
            if let Some(opcode @ (Opcode::Add | Opcode::Shl)) = self.op_of(inner)
                && (extended.is_none() || self.has_flags(inner, Flags::NSW))
                && let Some(constant) = self
                    .signed_constant(self.operand(inner, 1))
                    .filter(|constant| constant.unsigned_abs() < MAX_FOLDED_INDEX_ADDEND)
                && self.op_of(self.operand(inner, 0)) != Some(Opcode::Phi)
                && (opcode == Opcode::Add || (0..=3).contains(&constant) && matches!(scale << constant, 2 | 4 | 8))
            {
                let (scale, offset) = if opcode == Opcode::Add {
                    (scale, offset + constant * scale)
                } else {
                    (scale << constant, offset)
                };
                if i32::try_from(offset).is_ok() {
                    return create_gep(
                        self,
                        flags & Flags::INBOUNDS,
                        base,
                        Some(self.operand(inner, 0)),
                        scale,
                        Some(offset),
                    );
                }
            }
        } else if offset == 0 {
            return Some(base);
        }
        let (inner, inner_flags, operands): (Gep, _, Values) =
            match (self.body.defined_by(base, Opcode::Gep), self.body.constant(base, self.module)) {
                (Some(inner), _) => {
                    (self.body.insts.payload(inner).into(), self.body.insts.flags(inner), self.collect_operands(inner))
                }
                (_, Some(Constant::Expr(Opcode::Gep, payload, &[base]))) => {
                    (payload.into(), Flags::NONE, Values::from_slice(&[base]))
                }
                _ if index.is_none() && base.as_global().is_some() => {
                    return Some(self.add_constant(ty, Constant::Expr(Opcode::Gep, gep.into(), &[base])));
                }
                _ => return None,
            };
        let is_cheap = inner.scale == 0 || index.is_none() && matches!(inner.scale, 1 | 2 | 4 | 8);
        let (index, scale) = (index.or(operands.get(1).copied()), scale.max(inner.scale.into()));
        is_cheap.then(|| {
            create_gep(
                self,
                flags & inner_flags & Flags::INBOUNDS,
                operands[0],
                index,
                scale,
                Some(offset + i64::from(inner.offset)),
            )
        })?
    }

    fn simplify_select(&mut self, inst: Inst) -> Option<Value> {
        let [condition, if_true, if_false] = [0, 1, 2].map(|index| self.body.operand(inst, index));
        if self.type_of(condition) == Type::I1
            && let Some(bits) = self.get_range_at_insert_point(condition).get_single_element()
        {
            return Some(if bits == 1 { if_true } else { if_false });
        }
        // Undef must not become poison, so only a value that is never poison may replace it.
        let is_refined_by = |value_to_drop: Value, other: Value| match self.body.constant(value_to_drop, self.module) {
            Some(Constant::Undef) => is_never_poison(self.module, self.body, other),
            constant => constant == Some(Constant::Poison),
        };
        if is_refined_by(if_true, if_false) {
            Some(if_false)
        } else {
            is_refined_by(if_false, if_true).then_some(if_true)
        }
    }

    /// Member `index` of `aggregate`, if it is an existing value or a constant.
    pub(crate) fn find_member(&mut self, mut aggregate: Value, index: u64) -> Option<Value> {
        for _ in 0..MAX_INSERT_CHAIN_LENGTH {
            let Some(insert) = self.body.defined_by(aggregate, Opcode::InsertValue) else { break };
            if self.body.insts.payload(insert) == index {
                return Some(self.body.operand(insert, 1));
            }
            aggregate = self.body.operand(insert, 0);
        }
        let (ty, offset) = self.module.types.member(self.type_of(aggregate), index)?;
        match self.body.constant(aggregate, self.module)? {
            Constant::Aggregate(members) => Some(members[index as usize]),
            _ => self.read_constant(aggregate, offset, ty),
        }
    }

    fn simplify_extract_value(&mut self, inst: Inst) -> Option<Value> {
        use Opcode::*;
        let (aggregate, index, ty) =
            (self.body.operand(inst, 0), self.body.insts.payload(inst), self.body.insts.ty(inst));
        if let Some(member) = self.find_member(aggregate, index) {
            return Some(member);
        }
        let (wrapping_opcode, is_signed) = match self.op_of(aggregate)? {
            Select => {
                let [condition, if_true, if_false] = [0, 1, 2].map(|index| self.operand(aggregate, index));
                let members = [condition, self.find_member(if_true, index)?, self.find_member(if_false, index)?];
                return Some(self.make(Select, ty, 0, &members));
            }
            opcode @ (SAddO | UAddO) => (Add, opcode == SAddO),
            opcode @ (SSubO | USubO) => (Sub, opcode == SSubO),
            opcode @ (SMulO | UMulO) => (Mul, opcode == SMulO),
            _ => return None,
        };
        let operands = [self.operand(aggregate, 0), self.operand(aggregate, 1)];
        let width = Some(self.type_of(operands[0])).filter(|&ty| is_scalar_at_most_64_bits(ty))?.bits();
        let bias = if is_signed { 1 << (width - 1) } else { 0 };
        let [(a, b), (c, d)] = operands
            .map(|value| self.get_range(value).add_offset(bias).get_unsigned_bounds())
            .map(|(min, max)| (i128::from(min) - i128::from(bias), i128::from(max) - i128::from(bias)));
        let extremes = match wrapping_opcode {
            Add => [a + c, a + c, b + d, b + d],
            Sub => [a - d, a - d, b - c, b - c],
            _ => [a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)],
        };
        let fits =
            extremes.iter().all(|extreme| (0..=low_mask(width).into()).contains(&extreme.saturating_add(bias.into())));
        let is_decided = fits || a == b && c == d;
        is_decided.then(|| {
            if index == 0 { self.make(wrapping_opcode, ty, 0, &operands) } else { self.int(ty, (!fits).into()) }
        })
    }

    /// The pair that `inst` rebuilds from both of its extracted members.
    fn find_rebuilt_pair(&self, inst: Inst) -> Option<Value> {
        let (ty, inner) =
            (self.body.insts.ty(inst), self.body.defined_by(self.body.operand(inst, 0), Opcode::InsertValue)?);
        let source = |insert: Inst| {
            let extract = self.body.defined_by(self.body.operand(insert, 1), Opcode::ExtractValue)?;
            (self.body.insts.payload(extract) == self.body.insts.payload(insert)).then(|| self.body.operand(extract, 0))
        };
        let is_whole =
            self.module.types.member_count(ty) == 2 && self.body.insts.payload(inst) != self.body.insts.payload(inner);
        source(inst).filter(|&pair| is_whole && source(inner) == Some(pair) && self.type_of(pair) == ty)
    }

    fn simplify_extract_element(&mut self, inst: Inst) -> Option<Value> {
        let (mut vector, ty) = (self.body.operand(inst, 0), self.body.insts.ty(inst));
        let lane = self.constant(self.body.operand(inst, 1))?;
        for _ in 0..MAX_INSERT_CHAIN_LENGTH {
            let Some(insert) = self.body.defined_by(vector, Opcode::InsertElement) else { break };
            if self.constant(self.body.operand(insert, 2))? == lane {
                return Some(self.body.operand(insert, 1));
            }
            vector = self.body.operand(insert, 0);
        }
        match self.body.pools(self.module).lane(vector, lane as usize)? {
            Lane::Bits(bits) => Some(self.add_constant(ty, Constant::Scalar(bits))),
            Lane::Undefined => Some(self.add_constant(ty, Constant::Undef)),
        }
    }
}

/// Functions that the rules call.
impl Combiner<'_> {
    /// `address - base` in bytes, if both have a common base and at most `address` has a further index.
    pub(crate) fn build_pointer_difference(&mut self, address: Value, base: Value) -> Option<Value> {
        let [end, start] = [address, base].map(|end| MemoryLocation::new(self.module, self.body, end, 0));
        let constant = end.offset.wrapping_sub(start.offset) as u64;
        if end.has_same_base(&start) {
            return Some(self.int(Type::I64, constant));
        }
        let gep = self
            .body
            .defined_by(address, Opcode::Gep)
            .filter(|_| end.base == start.base && start.index == Value::NONE && self.type_of(end.index) == Type::I64)?;
        // Without wrapping, the difference is a multiple of the scale, so a division by the scale cancels.
        let is_exact =
            self.body.insts.flags(gep).contains(Flags::INBOUNDS | Flags::NSW) && self.body.operand(gep, 0) == end.base;
        let (scale, constant) = (self.int(Type::I64, end.scale.into()), self.int(Type::I64, constant));
        let (opcode, factor) = if end.scale.is_power_of_two() {
            (Opcode::Shl, self.int(Type::I64, end.scale.ilog2().into()))
        } else {
            (Opcode::Mul, scale)
        };
        let flags = if is_exact { self.body.insts.flags(gep) & (Flags::NSW | Flags::NUW) } else { Flags::NONE };
        let bytes = self.create_with_flags(opcode, Type::I64, flags, 0, &[end.index, factor]);
        Some(self.make(Opcode::Add, Type::I64, 0, &[bytes, constant]))
    }

    pub(crate) fn build_exact_shift(&mut self, opcode: Opcode, value: Value, count: u32) -> Value {
        let ty = self.type_of(value);
        let count = self.int(ty, count.into());
        self.create_with_flags(opcode, ty, Flags::EXACT, 0, &[value, count])
    }

    /// The predicate on two values that is equivalent to comparing their `scmp` or `ucmp` with `constant` by
    /// `predicate`.
    pub(crate) fn get_three_way_predicate(
        &self,
        predicate: Predicate,
        constant: Value,
        is_signed: bool,
    ) -> Option<Predicate> {
        let (bits, width) = (self.constant(constant)?, self.get_width(constant));
        let holds = |outcome: u64| {
            fold_int(Opcode::ICmp, predicate.into(), width, 1, &[outcome & low_mask(width), bits]) == Some(1)
        };
        let outcomes = u8::from(holds(0)) | u8::from(holds(1)) << 1 | u8::from(holds(u64::MAX)) << 2;
        let unsigned = Predicate(16 | outcomes);
        (!matches!(outcomes, 0 | 7)).then(|| if is_signed { unsigned.signed() } else { unsigned })
    }
}
