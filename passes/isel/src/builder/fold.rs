//! Folding at node construction: constants, the rules of `fold.rules`, and extraction of known lanes.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Opcode, Predicate, Type, fold_int};

include!(concat!(env!("OUT_DIR"), "/fold_rules.rs"));

/// The context interface that generated rules call.
impl Builder<'_> {
    #[inline(always)]
    pub fn op_of(&self, value: SdValue) -> Option<Op> {
        (value.result() == 0).then(|| self.dag.op(value))
    }

    #[inline(always)]
    pub fn operand(&self, value: SdValue, index: usize) -> SdValue {
        self.dag.operand(value, index)
    }

    #[inline(always)]
    pub fn predicate(&self, value: SdValue) -> Predicate {
        self.dag.predicate(value)
    }

    #[inline(always)]
    pub fn constant(&self, value: SdValue) -> Option<u64> {
        self.dag.constant(value)
    }

    #[inline(always)]
    pub fn signed_constant(&self, value: SdValue) -> Option<i64> {
        self.dag.signed_constant(value)
    }

    #[inline(always)]
    pub fn has_one_use(&self, value: SdValue) -> bool {
        self.dag.has_one_use(value)
    }

    #[inline(always)]
    pub(crate) fn make(&mut self, op: Op, ty: Type, payload: u64, operands: &[SdValue]) -> SdValue {
        self.build_node_with_payload(op, ty, payload, operands)
    }
}

impl Builder<'_> {
    /// Returns a simpler value for `node`, which describes `operation` and is not yet in the block.
    #[inline]
    pub(crate) fn fold_node(&mut self, node: SdValue, operation: Operation) -> Option<SdValue> {
        let first = *operation.operands.first()?;
        if self.dag.op(first).is_leaf()
            && let Some(folded) = self.fold_leaves(operation)
        {
            return Some(folded);
        }
        match operation.op {
            Op::ExtractElement => self.fold_extract_element(first, self.constant(operation.operands[1])?),
            _ => fold_rules(self, node),
        }
    }

    fn fold_leaves(&mut self, Operation { op, ty, payload, operands, .. }: Operation) -> Option<SdValue> {
        let (first, from) = (operands[0], self.type_of(operands[0]));
        match (op, self.dag.op(first)) {
            (Op::Bitcast | Op::AnyExt | Op::Trunc, Op::Undef) => return Some(self.undef(ty)),
            (Op::Bitcast, _) if ty.scalar_bits().is_multiple_of(8) || !ty.is_vector() => {
                let bytes = self.constant_bytes(first)?;
                return Some(self.bytes(ty, &bytes));
            }
            (Op::Subvector, Op::Constant) => return Some(self.int(ty, self.dag.payload(first))),
            (Op::Subvector, Op::Bytes) => {
                let bytes = self.constant_bytes(first)?;
                return Some(self.bytes(ty, &bytes[(payload as u32 * ty.scalar().bytes()) as usize..]));
            }
            (Op::BuildVector, _) if ty.scalar_bits().is_multiple_of(8) && from == ty.scalar() => {
                let Some(&defined) = operands.iter().find(|&&lane| self.dag.op(lane) != Op::Undef) else {
                    return Some(self.undef(ty));
                };
                let mut bytes = Vec::new();
                for &lane in operands {
                    bytes.extend(self.constant_bytes(if self.dag.op(lane) == Op::Undef { defined } else { lane })?);
                }
                return Some(self.bytes(ty, &bytes));
            }
            _ => {}
        }
        let opcode = if op == Op::AnyExt { Opcode::ZExt } else { op.to_shared()? };
        if !from.scalar().is_int() || ty.scalar_bits() > 64 || ty.lanes() != from.lanes() || operands.len() > 3 {
            return None;
        }
        let mut values = [0; 3];
        for (value, &operand) in values.iter_mut().zip(operands) {
            *value = self.constant(operand)?;
        }
        let bits = fold_int(opcode, payload, from.scalar_bits(), ty.scalar_bits(), &values)?;
        // A comparison whose result has full-width lanes returns all ones for true.
        Some(self.int(ty, if op == Op::ICmp { bits.wrapping_neg() } else { bits }))
    }

    /// Returns the bytes of `value` if it is a constant with byte-sized lanes.
    pub fn constant_bytes(&self, value: SdValue) -> Option<Vec<u8>> {
        let ty = self.type_of(value);
        match self.dag.op(value) {
            Op::Bytes => Some(self.dag.constant_bytes(value).to_vec()),
            Op::Constant if !ty.is_vector() || ty.scalar_bits().is_multiple_of(8) => {
                Some(self.dag.payload(value).to_le_bytes()[..ty.scalar().bytes() as usize].repeat(ty.lanes() as usize))
            }
            _ => None,
        }
    }

    /// Returns lane `index` of `vector` if that is a constant or was built from scalars.
    fn fold_extract_element(&mut self, vector: SdValue, index: u64) -> Option<SdValue> {
        let ty = self.type_of(vector);
        match self.op_of(vector)? {
            op if op == Op::Undef || index >= ty.lanes().into() => Some(self.undef(ty.scalar())),
            Op::Constant => Some(self.int(ty.scalar(), self.dag.payload(vector))),
            Op::Bytes => {
                let size = ty.scalar().bytes() as usize;
                let bytes = self.dag.constant_bytes(vector)[index as usize * size..][..size].to_vec();
                Some(self.bytes(ty.scalar(), &bytes))
            }
            Op::BuildVector => Some(self.any_ext_or_trunc(self.operand(vector, index as usize), ty.scalar())),
            Op::InsertElement if self.constant(self.operand(vector, 2)) == Some(index) => Some(self.operand(vector, 1)),
            _ => None,
        }
    }

    pub fn extract_lanes(&mut self, vector: SdValue) -> Values {
        (0..self.type_of(vector).lanes()).map(|index| self.extract_lane(vector, index)).collect()
    }
}
