//! Constant folding of `float` and `double` operations, in software so that the host's rounding mode has no effect.

use crate::combiner::Combiner;
use ecsel_analysis::instructions::{get_function_flags, is_scalar_at_most_64_bits};
use ecsel_ir::*;
use rustc_apfloat::ieee::{Double, Single};
use rustc_apfloat::{Float, FloatConvert, Round as RoundingMode, Status};

impl Combiner<'_> {
    /// Returns the value of a constant `float` or `double`. The extension to `Double` is exact.
    pub(crate) fn get_float_constant(&self, value: Value) -> Option<Double> {
        let bits = self.body.scalar(value, self.module)?.into();
        match self.type_of(value) {
            Type::F32 => Some(self.filter_flushable(Single::from_bits(bits))?.convert(&mut false).value),
            Type::F64 => self.filter_flushable(Double::from_bits(bits)),
            _ => None,
        }
    }

    /// Returns `None` for a denormal that the function's `"denormal-fp-math"` allows the processor to flush to zero.
    fn filter_flushable<F: Float>(&self, number: F) -> Option<F> {
        let may_flush = || get_function_flags(self.module, self.body).contains(FunctionFlags::MAY_FLUSH_DENORMALS);
        (!number.is_denormal() || !may_flush()).then_some(number)
    }

    /// Folds an operation whose operands are constants, and whose operands or result are `float` or `double`.
    pub(crate) fn fold_float(&mut self, inst: Inst) -> Option<Value> {
        let (opcode, ty) = (self.body.insts.opcode(inst), self.body.insts.ty(inst));
        self.body.scalar(self.body.operand(inst, 0), self.module)?;
        let get_operand = |index| self.get_float_constant(self.body.operand(inst, index));
        let bits = match opcode {
            Opcode::FCmp => {
                let ordering = get_operand(0)?.partial_cmp(&get_operand(1)?);
                Predicate::from(self.body.insts.payload(inst)).evaluate(ordering).into()
            }
            Opcode::FpToSi | Opcode::FpToUi if is_scalar_at_most_64_bits(ty) => {
                let (number, width) = (get_operand(0)?, ty.bits() as usize);
                let result = match opcode {
                    // `rustc_apfloat` overflows a shift for a signed width of 1. The values that 2 bits add are poison in `i1`.
                    Opcode::FpToSi => number.to_i128(width.max(2)).map(|integer| integer as u64),
                    _ => number.to_u128(width).map(|integer| integer as u64),
                };
                (!result.status.contains(Status::INVALID_OP)).then_some(result.value)?
            }
            _ if ty == Type::F32 => self.evaluate_float::<Single>(inst)?,
            _ if ty == Type::F64 => self.evaluate_float::<Double>(inst)?,
            _ => return None,
        };
        Some(self.add_constant(ty, Constant::Scalar(bits & low_mask(ty.bits()))))
    }

    /// Returns the bits of the result of `inst` in the format `F`. A NaN is not folded, since its payload depends on
    /// the processor.
    fn evaluate_float<F: Float>(&self, inst: Inst) -> Option<u64>
    where
        Double: FloatConvert<F>,
    {
        use Opcode::*;
        let convert = |number: Double| -> F { number.convert(&mut false).value };
        let get_operand = |index| self.get_float_constant(self.body.operand(inst, index)).map(convert);
        let round = |mode| Some(get_operand(0)?.round_to_integral(mode).value);
        let first = self.body.operand(inst, 0);
        let result = match self.body.insts.opcode(inst) {
            SiToFp => {
                let integer = sign_extend(self.body.scalar(first, self.module)?, self.type_of(first).bits());
                F::from_i128(integer.into()).value
            }
            UiToFp => F::from_u128(self.body.scalar(first, self.module)?.into()).value,
            FAdd => (get_operand(0)? + get_operand(1)?).value,
            FSub => (get_operand(0)? - get_operand(1)?).value,
            FMul => (get_operand(0)? * get_operand(1)?).value,
            FDiv => (get_operand(0)? / get_operand(1)?).value,
            FNeg => -get_operand(0)?,
            FAbs => get_operand(0)?.abs(),
            Floor => round(RoundingMode::TowardNegative)?,
            Ceil => round(RoundingMode::TowardPositive)?,
            FTrunc => round(RoundingMode::TowardZero)?,
            FpExt | FpTrunc => get_operand(0)?,
            // `rustc_apfloat` has no square root, so this one operation uses the host's. A `double` has more than
            // twice the precision of a `float`, so the double rounding does not change the result.
            Sqrt => {
                let radicand = f64::from_bits(self.get_float_constant(first)?.to_bits() as u64);
                convert(Double::from_bits(radicand.sqrt().to_bits().into()))
            }
            _ => return None,
        };
        self.filter_flushable(result).filter(|result| !result.is_nan()).map(|result| result.to_bits() as u64)
    }
}
