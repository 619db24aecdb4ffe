//! Expansions of float operations into other float operations, integer operations or libcalls.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Flags, Predicate, Type};

/// Returns the entry of `names` for `ty`, in the order `float`, `double`, `x86_fp80`, `fp128`.
pub(crate) fn select_libcall_name(names: [&'static str; 4], ty: Type) -> &'static str {
    names[[Type::F32, Type::F64, Type::F80].iter().position(|&known| known == ty).unwrap_or(3)]
}

/// The bit layout of a float type.
#[derive(Clone, Copy)]
pub(super) struct FloatFormat {
    /// The width of the fraction, without the integer bit.
    pub fraction: u32,
    /// The index of the exponent's lowest bit. It differs from `fraction` for `x86_fp80`, which has an explicit integer
    /// bit.
    pub exponent_start: u32,
    pub bias: i64,
}

impl FloatFormat {
    pub fn of(ty: Type) -> Self {
        let (fraction, bias) = match ty.scalar() {
            Type::F16 => (10, 15),
            Type::BF16 => (7, 127),
            Type::F32 => (23, 127),
            Type::F64 => (52, 1023),
            Type::F80 => (63, 16383),
            _ => (112, 16383),
        };
        Self { fraction, exponent_start: fraction + u32::from(ty.scalar() == Type::F80), bias }
    }
}

macro_rules! libm {
    ($op:expr, $($variant:pat => $name:literal,)+) => {
        match $op {
            $($variant => [concat!($name, "f"), $name, concat!($name, "l"), concat!($name, "f128")],)+
            Op::FAdd => ["__addsf3", "__adddf3", "__addxf3", "__addtf3"],
            Op::FSub => ["__subsf3", "__subdf3", "__subxf3", "__subtf3"],
            Op::FMul => ["__mulsf3", "__muldf3", "__mulxf3", "__multf3"],
            Op::FDiv => ["__divsf3", "__divdf3", "__divxf3", "__divtf3"],
            Op::Powi => ["__powisf2", "__powidf2", "__powixf2", "__powitf2"],
            _ => return None,
        }
    };
}

impl Builder<'_> {
    pub fn convert_float(&mut self, value: SdValue, ty: Type) -> SdValue {
        match self.type_of(value) {
            from if from == ty => value,
            from => self.build_node(
                if from.scalar_bits() < ty.scalar_bits() { Op::FpExt } else { Op::FpTrunc },
                ty,
                &[value],
            ),
        }
    }

    /// Builds the constant 2^`exponent`, or infinity on overflow. `exponent` is at least that of the smallest normal
    /// number.
    pub(super) fn build_float_power_of_two(&mut self, ty: Type, exponent: i64, negative: bool) -> SdValue {
        let format = FloatFormat::of(ty);
        let (field, sign) = ((exponent.min(format.bias + 1) + format.bias) as u64, ty.scalar_bits() - 1);
        self.constant_from_bit_predicate(ty, |bit| match bit.checked_sub(format.exponent_start) {
            _ if bit == sign => negative,
            Some(exponent_bit) => field >> exponent_bit & 1 != 0,
            None => bit == format.fraction,
        })
    }

    pub(super) fn build_float_libcall(
        &mut self,
        Operation { op, ty, payload, operands, .. }: Operation,
    ) -> Option<SdValue> {
        use Op::*;
        let float = self.type_of(operands[0]);
        if op == FCmp {
            return Some(self.build_soft_float_compare(payload.into(), operands));
        }
        let names = libm!(op,
            FRem => "fmod", Sqrt => "sqrt", Fma => "fma", Floor => "floor", Ceil => "ceil", FTrunc => "trunc",
            Rint => "rint", NearbyInt => "nearbyint", Round => "round", RoundEven => "roundeven", LRound => "lround",
            LlRound => "llround", LRint => "lrint", LlRint => "llrint", Sin => "sin", Cos => "cos", Tan => "tan",
            Asin => "asin", Acos => "acos", Atan => "atan", Atan2 => "atan2", Sinh => "sinh", Cosh => "cosh",
            Tanh => "tanh", Exp => "exp", Exp2 => "exp2", Exp10 => "exp10", Log => "log", Log2 => "log2",
            Log10 => "log10", Pow => "pow", Ldexp => "ldexp",
        );
        if float.bits() < 32 {
            let wide = if op == Fma { Type::F64 } else { Type::F32 };
            let widen =
                |&operand| if self.type_of(operand) == float { self.convert_float(operand, wide) } else { operand };
            let operands: Values = operands.iter().map(widen).collect();
            let result = self.build_node(op, if ty == float { wide } else { ty }, &operands);
            return Some(if ty == float { self.convert_float(result, ty) } else { result });
        }
        let mut arguments = Values::from_slice(operands);
        if matches!(op, Powi | Ldexp) {
            if self.type_of(arguments[1]).bits() > 32 {
                arguments[1] = self.binary_imm(SMin, arguments[1], i32::MAX);
                arguments[1] = self.binary_imm(SMax, arguments[1], i32::MIN);
            }
            arguments[1] = self.sext(arguments[1], Type::I32);
        }
        let result =
            self.libcall(select_libcall_name(names, float), if ty.is_int() { Type::I64 } else { ty }, &arguments);
        Some(self.sext(result, ty))
    }

    /// Compares two `fp128` values by libcall. Each function returns an integer that compares with zero as its operands
    /// compare with each other, and that makes its own predicate false if they are unordered.
    fn build_soft_float_compare(&mut self, predicate: Predicate, operands: &[SdValue]) -> SdValue {
        let (name, test) = match predicate {
            Predicate::FALSE => return self.int(Type::I1, 0),
            Predicate::OEQ => ("__eqtf2", Predicate::EQ),
            Predicate::OGT => ("__gttf2", Predicate::SGT),
            Predicate::OGE => ("__getf2", Predicate::SGE),
            Predicate::OLT => ("__lttf2", Predicate::SLT),
            Predicate::OLE => ("__letf2", Predicate::SLE),
            Predicate::ORD => ("__unordtf2", Predicate::EQ),
            Predicate::ONE => {
                let (ordered, differ) = (
                    self.build_soft_float_compare(Predicate::ORD, operands),
                    self.build_soft_float_compare(Predicate::UNE, operands),
                );
                return self.and(ordered, differ);
            }
            _ => {
                let opposite = self.build_soft_float_compare(predicate.inverse(), operands);
                return self.not(opposite);
            }
        };
        let order = self.libcall(name, Type::I32, operands);
        self.compare_imm(test, order, 0)
    }

    pub(super) fn expand_float(&mut self, operation: Operation) -> Option<SdValue> {
        use Op::*;
        let Operation { op, ty, flags, operands, .. } = operation;
        let (a, b) = (operands[0], operands.get(1).copied().unwrap_or(SdValue::NONE));
        Some(match op {
            FNeg | FAbs | CopySign => {
                let int = ty.to_int();
                let (bits, sign, rest) = (
                    self.bitcast(a, int),
                    self.sign_bit(int),
                    self.constant_with_bits_set(int, 0..ty.scalar_bits() - 1),
                );
                let mut result = if op == FNeg { self.xor(bits, sign) } else { self.and(bits, rest) };
                if op == CopySign {
                    let sign_source = self.bitcast(b, int);
                    let sign = self.and(sign_source, sign);
                    result = self.or(result, sign);
                }
                self.bitcast(result, ty)
            }
            FMulAdd if self.legality.has(Fma, ty) => self.build_operation(Operation { op: Fma, ..operation }),
            FMulAdd => {
                let product = self.binary(FMul, a, b);
                self.binary(FAdd, product, operands[2])
            }
            Canonicalize => {
                let one = self.build_float_power_of_two(ty, 0, false);
                self.binary(FMul, a, one)
            }
            MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum => self.expand_float_min_max(op, flags, a, b),
            IsFpClass => self.expand_is_fpclass(a, self.constant(b)?),
            _ if self.type_of(a).is_vector() => return None,
            _ => return self.build_float_libcall(operation),
        })
    }

    fn expand_float_min_max(&mut self, op: Op, flags: Flags, a: SdValue, b: SdValue) -> SdValue {
        let is_min = matches!(op, Op::MinNum | Op::Minimum | Op::MinimumNum);
        // The result is `a` if the operands are equal or unordered.
        let selects_second = self.compare(if is_min { Predicate::OLT } else { Predicate::OGT }, b, a);
        let mut result = self.select(selects_second, b, a);
        if !matches!(op, Op::MinNum | Op::MaxNum) && !flags.contains(Flags::NSZ) {
            // Equal values differ at most in the sign of a zero.
            let (ty, equal) = (self.type_of(a), self.compare(Predicate::OEQ, a, b));
            let [a, b] = [a, b].map(|side| self.bitcast(side, ty.to_int()));
            let merged = self.binary(if is_min { Op::Or } else { Op::And }, a, b);
            let merged = self.bitcast(merged, ty);
            result = self.select(equal, merged, result);
        }
        if flags.contains(Flags::NNAN) {
            return result;
        }
        let tested = if matches!(op, Op::Minimum | Op::Maximum) { b } else { a };
        let is_nan = self.compare(Predicate::UNO, tested, tested);
        self.select(is_nan, b, result)
    }

    /// Expands `llvm.is.fpclass` for the class mask `classes`. It tests bits, and so raises no exception.
    fn expand_is_fpclass(&mut self, value: SdValue, classes: u64) -> SdValue {
        let ty = self.type_of(value);
        let (int, format) = (ty.to_int(), FloatFormat::of(ty));
        let (bits, rest) = (self.bitcast(value, int), self.constant_with_bits_set(int, 0..ty.scalar_bits() - 1));
        let magnitude = self.and(bits, rest);
        let [mut normal, infinite] = [1 - format.bias, format.bias + 1].map(|exponent| {
            let power = self.build_float_power_of_two(ty, exponent, false);
            self.bitcast(power, int)
        });
        let integer_bit = (ty.scalar() == Type::F80).then(|| self.constant_with_bits_set(int, 63..64));
        // A pseudo-denormal, with a zero exponent and its integer bit set, has the value of a normal number.
        normal = integer_bit.unwrap_or(normal);
        let (quiet_bit, sign_bit) =
            (self.constant_with_bits_set(int, format.fraction - 1..format.fraction), self.sign_bit(int));
        let (quiet, signaling) = (self.or(infinite, quiet_bit), self.binary_imm(Op::Add, infinite, 1));
        // Each class is the range of magnitudes between two consecutive bounds, and has one mask bit for each sign.
        let bounds = [self.int(int, 0), self.int(int, 1), normal, infinite, signaling, quiet, sign_bit];
        let class_bits = [(6, 5), (7, 4), (8, 3), (9, 2), (0, 0), (1, 1)];
        let signs = class_bits.map(|(positive, negative)| (classes >> positive & 1 != 0, classes >> negative & 1 != 0));
        let (mut result, mut start) = (self.int(ty.with_scalar(Type::I1), 0), 0);
        for run in signs.chunk_by(|a, b| a == b) {
            let (low, high) = (bounds[start], bounds[start + run.len()]);
            start += run.len();
            let tested = match run[0] {
                (false, false) => continue,
                (true, true) => magnitude,
                (true, false) => bits,
                (false, true) => self.xor(bits, sign_bit),
            };
            let (relative_value, size) = (self.sub(tested, low), self.sub(high, low));
            let within = self.compare(Predicate::ULT, relative_value, size);
            result = self.or(result, within);
        }
        if let Some(integer_bit) = integer_bit {
            // The x87 unit treats a non-zero exponent with a clear integer bit as a signaling NaN.
            let masked = self.and(bits, integer_bit);
            let lacks_integer_bit = self.compare_imm(Predicate::EQ, masked, 0);
            let has_exponent = self.compare(Predicate::UGT, magnitude, integer_bit);
            let is_invalid = self.and(lacks_integer_bit, has_exponent);
            let tests_signaling = self.int(ty.with_scalar(Type::I1), classes & 1);
            result = self.select(is_invalid, tests_signaling, result);
        }
        result
    }
}
