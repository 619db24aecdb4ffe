//! The `combine` pass: one traversal of the DAG with the rewrites that need use counts or known bits.

mod divide;
mod indexing;
mod loads;
mod stores;

use crate::{Builder, BuilderScratch, Lowering, Operation, Values, known_bits, sign_bits};
use ecsel_codegen::{Context, Dag, Extension, MemOperand, Mir, Op, SdValue, Settings};
use ecsel_ir::{Flags, Type};

include!(concat!(env!("OUT_DIR"), "/combine_rules.rs"));

/// Runs the DAG combiner, if the function is optimised.
pub fn combine(
    cx: &Context,
    target: &dyn Lowering,
    settings: &Settings,
    dag: &mut Dag,
    mir: &mut Mir,
    scratch: &mut BuilderScratch,
) {
    if !settings.optimize {
        return;
    }
    let (mut operands, mut builder) = (Values::new(), Builder::new(cx, target, settings, dag, mir, scratch));
    builder.rewrite(|builder, value| {
        let combined = combine_rules(builder, value);
        if combined.is_none() && matches!(builder.dag.op(value), Op::UDiv | Op::SDiv) {
            builder.add_to_cse_cache(value, builder.get_operation(value, &mut operands));
        }
        combined
    });
    if builder.legality.max_index_offset != 0 {
        builder.form_indexed_accesses();
    }
}

impl Builder<'_> {
    fn find_existing_binary(&self, op: Op, left: SdValue, right: SdValue) -> Option<SdValue> {
        self.find_existing_node(Operation {
            op,
            ty: self.type_of(left),
            flags: Flags::NONE,
            payload: 0,
            operands: &[left, right],
        })
    }

    fn get_maybe_one_bits(&self, value: SdValue) -> u64 {
        known_bits(self.dag, value).max(self.type_of(value).bits())
    }

    /// Whether all but the low `bits` bits of `value` are known to be zero.
    fn fits_unsigned(&self, value: SdValue, bits: u32) -> bool {
        self.type_of(value).bits() <= 64 && self.get_maybe_one_bits(value) >> bits == 0
    }

    fn is_sign_extended(&self, value: SdValue, bits: u32) -> bool {
        sign_bits(self.dag, value) > self.type_of(value).bits() - bits
    }

    /// Whether `sum` and its operand `product` may be contracted to a fused multiply-add that the target supports.
    fn may_contract(&self, sum: SdValue, product: SdValue) -> bool {
        let ty = self.type_of(sum);
        [sum, product].into_iter().all(|value| self.dag.flags(value).contains(Flags::CONTRACT))
            && self.legality.is_legal(ty)
            && self.legality.has(Op::Fma, ty)
    }

    fn is_wide_constant(&self, value: SdValue, number: u128) -> bool {
        self.dag.op(value) == Op::Bytes && self.dag.constant_bytes(value) == number.to_le_bytes()
    }

    /// Converts `load` in place to an extending load of `ty`. The extension must be its only user.
    fn extend_load(&mut self, load: SdValue, ty: Type, extension: Extension) -> bool {
        let (memory, from) = (self.dag.memory(load), self.type_of(load));
        let is_compatible = memory.ty == from || memory.extension == extension;
        let extends = is_compatible && from != Type::I1 && self.legality.is_legal(from) && self.legality.is_legal(ty);
        if extends {
            self.dag.nodes.set_ty(load.node(), ty);
            self.dag.nodes.set_payload(load.node(), MemOperand { extension, ..memory }.into());
        }
        extends
    }

    /// Folds the insertion of `lane` at `index` into `vector`, if that is undefined or a single-use `BuildVector`.
    fn fold_insert_element(&mut self, vector: SdValue, lane: SdValue, index: u64) -> Option<SdValue> {
        let ty = self.type_of(vector);
        let mut lanes: Values = match self.op_of(vector).filter(|_| ty.lanes() <= 32)? {
            Op::Undef => Values::from_elem(self.undef(ty.scalar()), ty.lanes() as usize),
            Op::BuildVector if self.has_one_use(vector) => self.dag.operands(vector).collect(),
            _ => return None,
        };
        *lanes.get_mut(index as usize)? = lane;
        if self.dag.op(vector) == Op::BuildVector {
            self.erase_node(vector.node());
        }
        Some(self.build_node(Op::BuildVector, ty, &lanes))
    }

    /// Folds a splat `shuffle` of a `BuildVector` into a splat of the scalar.
    fn fold_splat_shuffle(&mut self, shuffle: SdValue, vector: SdValue) -> Option<SdValue> {
        let mask = self.dag.mask(shuffle);
        let index = usize::try_from(mask[0]).ok().filter(|_| mask.iter().all(|&other| other == mask[0]))?;
        let lane = self.dag.operands(vector).nth(index).filter(|_| self.dag.is(vector, Op::BuildVector))?;
        Some(self.splat(self.type_of(shuffle), lane))
    }
}
