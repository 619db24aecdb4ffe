//! Expands the rarer target-independent intrinsics into common operations.

use super::FunctionLowering;
use crate::Values;
use ecsel_codegen::{AddressBase, Op, SdValue};
use ecsel_ir::{Predicate, Type};

impl FunctionLowering<'_> {
    /// Expands the intrinsic `name`. Returns `None` if it is unknown or its argument types do not match.
    pub(super) fn expand_intrinsic(&mut self, name: &str, ty: Type, arguments: &[SdValue]) -> Option<SdValue> {
        let name = name.strip_prefix("llvm.")?.trim_start_matches("experimental.");
        let is = |stem| name.strip_prefix(stem).is_some_and(|rest: &str| rest.is_empty() || rest.starts_with('.'));
        let types: Vec<_> = arguments.iter().map(|&argument| self.type_of(argument)).collect();
        let is_int = ty.scalar().is_int();
        Some(match (arguments, &types[..]) {
            (&[lanes, _], &[input_type, _])
                if is("cttz.elts") && ty.is_int() && input_type.is_vector() && input_type.scalar().is_int() =>
            {
                let bits = self.get_nonzero_lane_bits(lanes);
                let count = self.unary(Op::Cttz, bits);
                self.zext(count, ty)
            }
            (&[lanes, mask, otherwise], &[input_type, mask_type, _])
                if is("vector.extract.last.active")
                    && input_type.is_vector()
                    && types[1..] == [input_type.with_scalar(Type::I1), ty]
                    && input_type.scalar() == ty =>
            {
                let bits = self.get_nonzero_lane_bits(mask);
                let (leading_zeros, is_any) = (self.unary(Op::Ctlz, bits), self.compare_imm(Predicate::NE, bits, 0));
                let (leading_zeros, last) =
                    (self.zext(leading_zeros, Type::I64), self.int(Type::I64, (mask_type.lanes() - 1).into()));
                let index = self.binary(Op::USubSat, last, leading_zeros);
                let lane = self.build_node(Op::ExtractElement, ty, &[lanes, index]);
                self.select(is_any, lane, otherwise)
            }
            (&[base, limit], &[input_type, second_type])
                if is("get.active.lane.mask")
                    && input_type.is_int()
                    && input_type == second_type
                    && ty.is_vector()
                    && ty.scalar() == Type::I1 =>
            {
                let counter = Type::int(input_type.bits().max(32));
                let remaining = self.binary(Op::USubSat, limit, base);
                let remaining = self.zext(remaining, counter);
                let numbers: Values = (0..ty.lanes()).map(|lane| self.int(counter, lane.into())).collect();
                let wide = counter.try_vector(ty.lanes())?;
                let (numbers, remaining) =
                    (self.build_node(Op::BuildVector, wide, &numbers), self.splat(wide, remaining));
                self.compare(Predicate::ULT, numbers, remaining)
            }
            (&[sum, lanes], &[second_type, input_type])
                if is("vector.partial.reduce.add")
                    && is_int
                    && second_type == ty
                    && ty.is_vector()
                    && input_type.is_vector()
                    && input_type.scalar() == ty.scalar()
                    && input_type.lanes() % ty.lanes() == 0 =>
            {
                (0..input_type.lanes()).step_by(ty.lanes() as usize).fold(sum, |sum, start| {
                    let part = self.subvector(lanes, start, ty.lanes());
                    self.add(sum, part)
                })
            }
            (&[a, b], _) if is("clmul") && is_int && types == [ty; 2] => {
                let zero = self.int(ty, 0);
                (0..ty.scalar_bits()).fold(zero, |sum, position| {
                    let bit = self.constant_with_bits_set(ty, position..position + 1);
                    let bit = self.and(b, bit);
                    let term = self.mul(a, bit);
                    self.xor(sum, term)
                })
            }
            (&[value, mask], _) if (is("pdep") || is("pext")) && is_int && types == [ty; 2] => {
                // `packed` is the bit of the packed value that corresponds to the next set bit of `mask`.
                let (mut result, mut packed) = (self.int(ty, 0), self.int(ty, 1));
                for position in 0..ty.scalar_bits() {
                    let spread = self.constant_with_bits_set(ty, position..position + 1);
                    let spread = self.and(mask, spread);
                    let (from, to) = if is("pdep") { (packed, spread) } else { (spread, packed) };
                    let (bit, updated, next) = (self.and(value, from), self.or(result, to), self.add(packed, packed));
                    let [is_set, is_chosen] = [bit, spread].map(|bit| self.compare_imm(Predicate::NE, bit, 0));
                    (result, packed) = (self.select(is_set, updated, result), self.select(is_chosen, next, packed));
                }
                result
            }
            (&[half], [Type::I16]) if is("convert.from.fp16") && ty.is_float() => {
                let half = self.bitcast(half, Type::F16);
                self.convert_float(half, ty)
            }
            (&[value], [input_type]) if is("convert.to.fp16") && ty == Type::I16 && input_type.is_float() => {
                let half = self.convert_float(value, Type::F16);
                self.bitcast(half, ty)
            }
            ([], _) if (is("readsteadycounter") || is("get.dynamic.area.offset")) && ty.is_int() => self.int(ty, 0),
            ([], _) if is("stackaddress") && ty == Type::I64 => {
                self.build_node_with_payload(Op::StackSave, ty, AddressBase::Outgoing.pack(0), &[])
            }
            _ => return None,
        })
    }

    /// Returns an integer with one bit set for each non-zero lane of `lanes`.
    fn get_nonzero_lane_bits(&mut self, lanes: SdValue) -> SdValue {
        let ty = self.type_of(lanes);
        let mask = if ty.scalar() == Type::I1 { lanes } else { self.compare_imm(Predicate::NE, lanes, 0) };
        self.bitcast(mask, Type::int(ty.lanes()))
    }
}
