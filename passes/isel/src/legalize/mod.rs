//! The `legalize` pass: rewrites the DAG until every type and operation is legal for the target.
//!
//! A value of an illegal type becomes a `Pieces` leaf, whose operands represent it according to its [`TypeAction`].
//! Constants of an illegal type are kept, and are split on demand. Every node that an expansion builds is legalized
//! immediately, so each expansion is written once, for any type. The recursion depth is bounded by the number of times
//! that a type can be halved.

mod bitcast;
mod convert;
mod expand;
mod expand_integer;
mod float;
mod lanes;
mod masks;
mod memory;
mod promote;
mod vector;

pub(crate) use float::select_libcall_name;

use crate::{Builder, BuilderScratch, Lowering, Operation, Values};
use ecsel_codegen::{Context, Dag, Mir, Op, SdValue, Settings};
use ecsel_ir::{Fault, Type};
use ecsel_target::{Action, TypeAction};

/// Legalizes the DAG, if it has illegal nodes.
pub fn legalize(
    cx: &Context,
    target: &dyn Lowering,
    settings: &Settings,
    dag: &mut Dag,
    mir: &mut Mir,
    scratch: &mut BuilderScratch,
) -> Result<(), Fault> {
    if !dag.has_illegal_nodes {
        return Ok(());
    }
    let mut builder = Builder::new(cx, target, settings, dag, mir, scratch);
    builder.start_legalizing();
    let mut operands = Values::new();
    builder.rewrite(|builder, value| {
        let operation = builder.get_operation(value, &mut operands);
        let is_legal = builder.action(operation) == Action::Legal && !builder.has_illegal_operand(operation.operands);
        (!is_legal && builder.check_node_limit()).then(|| builder.build_operation(operation))
    });
    builder.dag.has_illegal_nodes = false;
    builder.take_error()
}

impl Builder<'_> {
    /// Returns a value that equals the illegal `operation` and consists of legal nodes.
    pub(crate) fn legalize(&mut self, operation: Operation) -> SdValue {
        self.try_legalize(operation).unwrap_or_else(|| {
            let from = operation.operands.first().map_or(operation.ty, |&first| self.type_of(first));
            let value = self.report_unsupported(
                operation.ty,
                format_args!("`{}` from {from} to {}", operation.op.name(), operation.ty),
            );
            self.merge_values(value, value)
        })
    }

    fn try_legalize(&mut self, operation: Operation) -> Option<SdValue> {
        let Operation { op, ty, payload, operands, .. } = operation;
        if ty.scalar() == Type::F80 && !self.legality.is_legal(Type::F80)
            || operands.iter().any(|&operand| self.type_of(operand) == Type::F80 && !self.legality.is_legal(Type::F80))
        {
            return None;
        }
        match op {
            Op::Phi => {
                let (part, count) = self.legality.parts(ty);
                let parts: Values = (0..count).map(|_| self.build_node(Op::Phi, part, &[])).collect();
                return Some(self.merge_parts(ty, &parts));
            }
            Op::Join => return Some(self.merge_parts(ty, operands)),
            Op::Part => return Some(self.split_into_parts(operands[0])[payload as usize]),
            Op::Arguments | Op::Keep => {
                let parts: Values = operands.iter().flat_map(|&operand| self.split_into_parts(operand)).collect();
                return Some(self.build_operation(Operation { operands: &parts, ..operation }));
            }
            Op::Freeze => return Some(self.legalize_freeze(operands[0])),
            _ if (Op::ReduceAdd..=Op::ReduceFMul).contains(&op) => return Some(self.expand_reduction(operation)),
            _ => {}
        }
        if self.legality.is_legal(ty) && !self.has_illegal_operand(operands) {
            return self.legalize_by_action(operation);
        }
        match op {
            Op::Load => Some(self.legalize_load(payload.into(), ty, operands[0])),
            Op::Store => Some(self.legalize_store(payload.into(), operands[0], operands[1])),
            Op::CmpXchg => self.target.lower_custom(self, operation),
            Op::Bitcast => Some(self.legalize_bitcast(operands[0], ty)),
            Op::BuildVector | Op::ExtractElement | Op::InsertElement | Op::Shuffle | Op::Concat | Op::Subvector => {
                Some(self.legalize_lane_operation(operation))
            }
            _ if op.is_chained() || op == Op::Machine => None,
            _ if ty.is_vector() => self.legalize_lanewise(operation),
            _ if self.has_promoted_type(operation) => self.promote(operation).or_else(|| self.expand(operation)),
            _ => self.expand_integer(operation).or_else(|| self.expand(operation)),
        }
    }

    /// Legalizes an operation whose types are legal.
    fn legalize_by_action(&mut self, operation: Operation) -> Option<SdValue> {
        let lowered = match self.action(operation) {
            Action::Custom => self.target.lower_custom(self, operation),
            Action::Promote => self.promote(operation),
            Action::Libcall if !operation.ty.is_vector() => self.build_float_libcall(operation),
            Action::Libcall | Action::Scalarize => self.scalarize(operation),
            Action::Legal | Action::Expand => None,
        };
        lowered.or_else(|| self.expand(operation)).or_else(|| self.scalarize(operation))
    }

    fn type_action(&self, value: SdValue) -> TypeAction {
        self.legality.type_action(self.type_of(value))
    }

    /// Builds the value of the illegal type `ty` that `pieces` represent.
    fn build_pieces(&mut self, ty: Type, pieces: &[SdValue]) -> SdValue {
        self.build_tuple_node(Op::Pieces, ty, pieces)
    }

    /// Returns the legalized form of `value` if its type is promoted, a mask, widened or scalarized, and `value` itself
    /// otherwise.
    fn get_legalized(&mut self, value: SdValue) -> SdValue {
        match (self.type_action(value), self.dag.op(value)) {
            (TypeAction::Legal | TypeAction::Expand | TypeAction::Split(_), _) => value,
            (_, Op::Pieces) => self.operand(value, 0),
            (TypeAction::Scalarize, _) => self.extract_lane(value, 0),
            (TypeAction::Widen(wide), _) => self.subvector(value, 0, wide.lanes()),
            (TypeAction::Mask(wide), Op::Constant) => self.int(wide, self.dag.payload(value).wrapping_neg()),
            (TypeAction::Promote(wide), Op::Constant) => self.int(wide, self.dag.payload(value)),
            (TypeAction::Promote(wide), Op::Bytes) => {
                let mut bytes = Vec::new();
                for lane in self.dag.constant_bytes(value).chunks(self.type_of(value).scalar().bytes() as usize) {
                    bytes.extend(lane.iter().chain(std::iter::repeat(&0)).take(wide.scalar().bytes() as usize));
                }
                self.bytes(wide, &bytes)
            }
            (TypeAction::Promote(wide) | TypeAction::Mask(wide), _) => self.undef(wide),
        }
    }

    /// Returns the low and the high half of the vector `value`.
    pub fn split_vector(&mut self, value: SdValue) -> [SdValue; 2] {
        let half = self.type_of(value).lanes() / 2;
        match (self.type_action(value), self.dag.op(value)) {
            (TypeAction::Split(_), Op::Pieces) => [self.operand(value, 0), self.operand(value, 1)],
            _ => [self.subvector(value, 0, half), self.subvector(value, half, half)],
        }
    }

    pub fn concat(&mut self, halves: [SdValue; 2]) -> SdValue {
        let half = self.type_of(halves[0]);
        self.build_node(Op::Concat, half.vector(2 * half.lanes()), &halves)
    }

    /// Splits `value` into the legal values that hold it across blocks, as [`Legality::parts`](ecsel_target::Legality::parts)
    /// counts them.
    pub fn split_into_parts(&mut self, value: SdValue) -> Values {
        let legalized = match self.type_action(value) {
            TypeAction::Legal => return Values::from_elem(value, 1),
            TypeAction::Expand => return self.split_into_words(value),
            TypeAction::Split(_) => {
                return self.split_vector(value).into_iter().flat_map(|half| self.split_into_parts(half)).collect();
            }
            TypeAction::Mask(wide) => self.get_lane_mask(value, wide.scalar_bits()),
            TypeAction::Promote(_) | TypeAction::Widen(_) | TypeAction::Scalarize => self.get_legalized(value),
        };
        self.split_into_parts(legalized)
    }

    /// The inverse of [`split_into_parts`](Self::split_into_parts).
    pub fn merge_parts(&mut self, ty: Type, parts: &[SdValue]) -> SdValue {
        let legalized = match self.legality.type_action(ty) {
            TypeAction::Legal => return self.any_ext_or_trunc(parts[0], ty),
            TypeAction::Expand => return self.build_pieces(ty, parts),
            TypeAction::Split(half) => {
                let (low, high) = parts.split_at(parts.len() / 2);
                let halves = [self.merge_parts(half, low), self.merge_parts(half, high)];
                return self.build_pieces(ty, &halves);
            }
            TypeAction::Promote(wide) | TypeAction::Mask(wide) | TypeAction::Widen(wide) => {
                self.merge_parts(wide, parts)
            }
            TypeAction::Scalarize => self.merge_parts(ty.scalar(), parts),
        };
        self.build_pieces(ty, &[legalized])
    }

    fn legalize_freeze(&mut self, value: SdValue) -> SdValue {
        let ty = self.type_of(value);
        if let TypeAction::Mask(_) = self.type_action(value) {
            // An undefined lane may be neither all ones nor all zeros.
            let mask = self.get_legalized(value);
            let frozen = self.unary(Op::Freeze, mask);
            return self.compare_imm(ecsel_ir::Predicate::SLT, frozen, 0);
        }
        let parts: Values = self.split_into_parts(value).into_iter().map(|part| self.unary(Op::Freeze, part)).collect();
        self.merge_parts(ty, &parts)
    }
}
