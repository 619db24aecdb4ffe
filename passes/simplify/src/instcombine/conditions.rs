//! The conditions that dominating branches and assumptions imply, and the comparisons that they decide.

use crate::combiner::Combiner;
use ecsel_analysis::alias::{MemoryLocation, get_object_size};
use ecsel_analysis::instructions::is_scalar_at_most_64_bits;
use ecsel_analysis::value_tracking::get_non_null_preserving_base;
use ecsel_ir::*;
use ecsel_tables::{Map, Optional, id};
use rustc_apfloat::Float;

/// The number of `getelementptr` steps that are searched for a non-null base.
const MAX_GEP_DEPTH: usize = 4;

/// The maximum number of operands of a phi that is tested for being non-null.
const MAX_RECURRENCE_OPERAND_COUNT: usize = 8;

/// The number of recent conditions on a value that a query considers.
const MAX_SCANNED_CONDITIONS: usize = 12;

id! {
    /// A [`Condition`].
    ConditionId
}

/// `value predicate other` holds wherever `block` dominates, so the value is in `range`.
#[derive(Clone, Copy)]
struct Condition {
    block: Block,
    predicate: Predicate,
    other: Value,
    range: ConstantRange,
    earlier: ConditionId,
}

#[derive(Default)]
pub(crate) struct Conditions {
    all: Map<ConditionId, Condition>,
    latest: Optional<Inst, ConditionId>,
}

impl Conditions {
    pub fn start(&mut self) {
        self.all.clear();
        self.latest.clear();
    }
}

impl Combiner<'_> {
    /// The most recent conditions on `value` that hold in the current block.
    #[inline]
    fn get_conditions(&self, value: Value) -> impl Iterator<Item = &Condition> {
        let Conditions { all, latest } = &self.scratch.conditions;
        let first = value.as_inst().and_then(|inst| all.get(latest.get(inst)));
        let list = std::iter::successors(first, |condition| all.get(condition.earlier));
        list.take(MAX_SCANNED_CONDITIONS).filter(|condition| self.dominators.dominates(condition.block, self.block))
    }

    /// The range of `value` at the current instruction.
    #[inline]
    pub(crate) fn get_range_at_insert_point(&self, value: Value) -> ConstantRange {
        let narrowed = |value| {
            self.get_conditions(value)
                .fold(self.get_range(value), |range, condition| range.intersection(condition.range))
        };
        if let Some(sum) = self.body.defined_by(value, Opcode::Add)
            && let Some(constant) = self.constant(self.body.operand(sum, 1))
        {
            return narrowed(value).intersection(narrowed(self.body.operand(sum, 0)).add_offset(constant));
        }
        narrowed(value)
    }

    pub(crate) fn record_relation(&mut self, value: Value, predicate: Predicate, other: Value) {
        let Some(inst) = value.as_inst() else { return };
        let range = self.get_range_at_insert_point(other).get_allowed_icmp_region(predicate);
        self.push_condition(inst, predicate, other, range);
        if let Some(sum) = self.body.defined_by(value, Opcode::Add)
            && let (Some(term), Some(constant)) =
                (self.body.operand(sum, 0).as_inst(), self.constant(self.body.operand(sum, 1)))
        {
            self.push_condition(term, Predicate::EQ, term.into(), range.add_offset(constant.wrapping_neg()));
        }
    }

    fn push_condition(&mut self, inst: Inst, predicate: Predicate, other: Value, range: ConstantRange) {
        let conditions = &mut self.scratch.conditions;
        let earlier = conditions.latest.get(inst);
        conditions
            .latest
            .set(inst, conditions.all.push(Condition { block: self.block, predicate, other, range, earlier }));
    }

    /// InstMetadata that a condition has this value from here on, with what follows for its parts, `depth` levels down.
    pub(crate) fn record_condition(&mut self, condition: Value, holds: bool, depth: u32) {
        let Some(inst) = condition.as_inst() else { return };
        let (same, opposite) = if holds { (Value::TRUE, Value::FALSE) } else { (Value::FALSE, Value::TRUE) };
        self.push_condition(inst, Predicate::EQ, same, self.get_range(same));
        let operand = |combiner: &Self, index| combiner.body.operand(inst, index);
        let second = match self.body.insts.opcode(inst) {
            Opcode::ICmp if is_scalar_at_most_64_bits(self.type_of(operand(self, 0))) => {
                let predicate = if holds { self.predicate(condition) } else { self.predicate(condition).inverse() };
                self.record_relation(operand(self, 0), predicate, operand(self, 1));
                return self.record_relation(operand(self, 1), predicate.swapped(), operand(self, 0));
            }
            Opcode::FCmp => {
                let predicate = if holds { self.predicate(condition) } else { self.predicate(condition).inverse() };
                let (left, right) = (operand(self, 0), operand(self, 1));
                for (value, predicate, other) in [(left, predicate, right), (right, predicate.swapped(), left)] {
                    value
                        .as_inst()
                        .into_iter()
                        .for_each(|inst| self.push_condition(inst, predicate, other, self.get_range(value)));
                }
                return;
            }
            _ if depth == 0 => return,
            Opcode::Xor if operand(self, 1) == Value::TRUE => {
                return self.record_condition(operand(self, 0), !holds, depth - 1);
            }
            Opcode::And if holds => 1,
            Opcode::Or if !holds => 1,
            Opcode::Select if operand(self, 1 + usize::from(holds)) == opposite => 2 - usize::from(holds),
            _ => return,
        };
        self.record_condition(operand(self, 0), holds, depth - 1);
        self.record_condition(operand(self, second), holds, depth - 1);
    }

    pub(crate) fn simplify_assume(&mut self, inst: Inst) {
        match self.body.operand(inst, 0) {
            Value::TRUE => self.body.remove(inst),
            Value::FALSE => self.change_to_unreachable(inst),
            condition => self.record_condition(condition, true, 2),
        }
    }

    /// The result of an `icmp`, if it is constant.
    pub(crate) fn simplify_icmp(&mut self, inst: Inst) -> Option<Value> {
        let (left, right) = (self.body.operand(inst, 0), self.body.operand(inst, 1));
        let ty = Some(self.type_of(left)).filter(|&ty| is_scalar_at_most_64_bits(ty))?;
        let predicate = self.predicate(inst.into());
        let mut outcomes = if left == right { 1 } else { 7 };
        for condition in self.get_conditions(left).filter(|condition| condition.other == right) {
            let known = condition.predicate;
            outcomes &=
                match known.is_equality() || predicate.is_equality() || known.is_signed() == predicate.is_signed() {
                    true => known.0 & 7,
                    false => known.0 & 1 | 6,
                };
        }
        let holds = evaluate_predicate(predicate, outcomes)
            .or_else(|| self.get_range_at_insert_point(left).compare(predicate, self.get_range_at_insert_point(right)));
        let holds = holds.or_else(|| if ty.is_ptr() { self.compare_addresses(predicate, left, right) } else { None });
        holds.map(|holds| if holds { Value::TRUE } else { Value::FALSE })
    }

    /// The result of an `fcmp`, if it is constant.
    pub(crate) fn simplify_fcmp(&mut self, inst: Inst) -> Option<Value> {
        let (left, right) = (self.body.operand(inst, 0), self.body.operand(inst, 1));
        let mut outcomes =
            self.get_possible_outcomes(left, right).0 & self.get_possible_outcomes(right, left).swapped().0;
        if left == right {
            outcomes &= Predicate::UEQ.0;
        }
        let holds = evaluate_predicate(self.predicate(inst.into()), outcomes)?;
        Some(self.int(self.body.insts.ty(inst), if holds { u64::MAX } else { 0 }))
    }

    /// The possible outcomes of comparing `value` with `other`, from the conditions on `value` and a constant `other`.
    fn get_possible_outcomes(&self, value: Value, other: Value) -> Predicate {
        let possible = match self.get_float_constant(other) {
            Some(bound) if bound.is_nan() => Predicate::UNO,
            Some(bound) if bound.is_pos_infinity() => Predicate::FULE,
            Some(bound) if bound.is_neg_infinity() => Predicate::FUGE,
            Some(bound) if (bound.is_zero() || bound.is_negative()) && self.op_of(value) == Some(Opcode::FAbs) => {
                Predicate::FUGE
            }
            _ => Predicate::TRUE,
        };
        let known = self.get_conditions(value).filter(|condition| condition.other == other);
        Predicate(known.fold(possible.0, |outcomes, condition| outcomes & condition.predicate.0))
    }

    /// Whether `address` is a phi that starts non-null and is advanced only by `getelementptr inbounds`.
    fn is_non_null_recurrence(&self, address: Value) -> bool {
        let Some(phi) = self
            .body
            .defined_by(address, Opcode::Phi)
            .filter(|&phi| self.body.operand_count(phi) <= MAX_RECURRENCE_OPERAND_COUNT)
        else {
            return false;
        };
        let is_step = |value| get_non_null_preserving_base(self.module, self.body, value) == Some(address);
        let header = self.cfg.rpo_index(self.body.insts.block(phi));
        self.body.incoming(phi).all(|(value, from)| {
            is_step(value)
                || self.cfg.rpo_index(from) < header
                    && self.is_live(from, self.body.insts.block(phi))
                    && !self.get_range(value).contains(0)
        })
    }

    fn compare_addresses(&self, predicate: Predicate, left: Value, right: Value) -> Option<bool> {
        if right == Value::NULL {
            let mut address = left;
            if self.is_non_null_recurrence(left) {
                return predicate.is_equality().then_some(predicate == Predicate::NE);
            }
            for _ in 0..MAX_GEP_DEPTH {
                address = get_non_null_preserving_base(self.module, self.body, address)?;
                if !self.get_range_at_insert_point(address).contains(0) {
                    return predicate.is_equality().then_some(predicate == Predicate::NE);
                }
            }
        }
        if !predicate.is_equality() {
            return None;
        }
        let [left, right] = [left, right].map(|address| MemoryLocation::new(self.module, self.body, address, 1));
        if left.has_same_base(&right) {
            return Some((left.offset == right.offset) == (predicate == Predicate::EQ));
        }
        // Two allocas with disjoint lifetimes may share an address, and so may two equal constants.
        let is_inside = |location: &MemoryLocation| {
            location
                .get_constant_offset()
                .zip(get_object_size(self.module, self.body, location.object))
                .is_some_and(|(offset, size)| offset < size)
        };
        let is_global_and_local = left.object.as_global().is_some() != right.object.as_global().is_some();
        (is_global_and_local && is_inside(&left) && is_inside(&right)).then_some(predicate == Predicate::NE)
    }
}
