//! Conversions between float types, and between floats and integers.

use super::float::{FloatFormat, select_libcall_name};
use crate::{Builder, Operation};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Predicate, Type};

macro_rules! per_float {
    ($before:literal, $after:literal) => {
        [
            concat!($before, "sf", $after),
            concat!($before, "df", $after),
            concat!($before, "xf", $after),
            concat!($before, "tf", $after),
        ]
    };
}

impl Builder<'_> {
    /// Expands a conversion that the target lacks. Returning `None` scalarizes a vector conversion.
    pub(super) fn expand_conversion(&mut self, Operation { op, ty, operands, .. }: Operation) -> Option<SdValue> {
        let (value, from) = (operands[0], self.type_of(operands[0]));
        let (is_signed, single) = (matches!(op, Op::FpToSi | Op::SiToFp | Op::FpToSiSat), ty.with_scalar(Type::F32));
        Some(match op {
            Op::FpExt | Op::FpTrunc if ty.is_vector() => return None,
            Op::FpExt | Op::FpTrunc => self.expand_float_to_float(value, ty),
            Op::UiToFp | Op::SiToFp if ty.scalar_bits() < 32 => {
                let wide = self.build_node(op, single, operands);
                self.convert_float(wide, ty)
            }
            Op::UiToFp | Op::SiToFp => return self.expand_int_to_float(is_signed, value, ty),
            _ if from.scalar_bits() < 32 => {
                let wide = self.convert_float(value, single);
                self.build_node(op, ty, &[wide])
            }
            Op::FpToUiSat | Op::FpToSiSat => self.expand_saturating_float_to_int(is_signed, value, ty),
            _ => return self.expand_float_to_int(is_signed, value, ty),
        })
    }

    fn expand_float_to_float(&mut self, value: SdValue, ty: Type) -> SdValue {
        let from = self.type_of(value);
        let name = match (from, ty) {
            (Type::BF16, Type::F32) => {
                let bits = self.bitcast(value, Type::I16);
                let wide = self.any_ext_or_trunc(bits, Type::I32);
                let shifted = self.binary_imm(Op::Shl, wide, 16);
                return self.bitcast(shifted, ty);
            }
            (Type::F32, Type::BF16) => {
                let bits = self.bitcast(value, Type::I32);
                let upper = self.binary_imm(Op::LShr, bits, 16);
                let (odd, biased) = (self.binary_imm(Op::And, upper, 1), self.binary_imm(Op::Add, bits, 0x7fff));
                let (sum, quiet) = (self.add(biased, odd), self.binary_imm(Op::Or, upper, 0x40));
                let (rounded, is_nan) =
                    (self.binary_imm(Op::LShr, sum, 16), self.compare(Predicate::UNO, value, value));
                let result = self.select(is_nan, quiet, rounded);
                let narrow = self.any_ext_or_trunc(result, Type::I16);
                return self.bitcast(narrow, ty);
            }
            (Type::F16, Type::F32) => "__extendhfsf2",
            (Type::F16 | Type::BF16, _) => {
                let single = self.convert_float(value, Type::F32);
                return self.convert_float(single, ty);
            }
            (_, Type::F16) => select_libcall_name(per_float!("__trunc", "hf2"), from),
            (_, Type::BF16) => select_libcall_name(per_float!("__trunc", "bf2"), from),
            (_, Type::F128) => select_libcall_name(per_float!("__extend", "tf2"), from),
            _ => select_libcall_name(per_float!("__trunctf", "2"), ty),
        };
        self.libcall(name, ty, &[value])
    }

    fn expand_int_to_float(&mut self, is_signed: bool, value: SdValue, ty: Type) -> Option<SdValue> {
        let from = self.type_of(value);
        let (bits, extension) = (from.scalar_bits(), if is_signed { Op::SExt } else { Op::ZExt });
        if bits < 32
            || !ty.is_vector() && bits < 64 && (!is_signed || ty == Type::F128 || !self.legality.has(Op::SiToFp, ty))
        {
            let wide = self.ext_or_trunc(
                extension,
                value,
                from.with_scalar(if ty.is_vector() { Type::I32 } else { Type::I64 }),
            );
            return Some(self.build_node(Op::SiToFp, ty, &[wide]));
        }
        if ty.is_vector() {
            if is_signed || bits != 32 {
                return None;
            }
            // Both halves convert exactly, so only the sum rounds.
            let (high, low) = (self.binary_imm(Op::LShr, value, 16), self.binary_imm(Op::And, value, 0xffff));
            let ([high, low], scale) = (
                [high, low].map(|half| self.build_node(Op::SiToFp, ty, &[half])),
                self.build_float_power_of_two(ty, 16, false),
            );
            let high = self.binary(Op::FMul, high, scale);
            return Some(self.binary(Op::FAdd, high, low));
        }
        let names = match (bits, is_signed) {
            (64, true) => per_float!("__floatdi", ""),
            (64, false) if ty == Type::F128 => per_float!("__floatundi", ""),
            (64, false) => return Some(self.expand_u64_to_float(value, ty)),
            (128, true) => per_float!("__floatti", ""),
            (128, false) => per_float!("__floatunti", ""),
            _ => return Some(self.expand_wide_int_to_float(is_signed, value, ty)),
        };
        Some(self.libcall(select_libcall_name(names, ty), ty, &[value]))
    }

    fn expand_u64_to_float(&mut self, value: SdValue, ty: Type) -> SdValue {
        let is_large = self.compare_imm(Predicate::SLT, value, 0);
        if ty == Type::F80 {
            let (signed, wrap) =
                (self.build_node(Op::SiToFp, ty, &[value]), self.build_float_power_of_two(ty, 64, false));
            // The addend is selected, and not the sum: adding 2^64 to a small value would raise the inexact exception.
            let zero = self.int(ty, 0);
            let addend = self.select(is_large, wrap, zero);
            return self.binary(Op::FAdd, signed, addend);
        }
        // Halve the value, and keep the shifted-out bit as a sticky bit for rounding.
        let (half, odd) = (self.binary_imm(Op::LShr, value, 1), self.binary_imm(Op::And, value, 1));
        let half = self.or(half, odd);
        let input = self.select(is_large, half, value);
        let converted = self.build_node(Op::SiToFp, ty, &[input]);
        let doubled = self.binary(Op::FAdd, converted, converted);
        self.select(is_large, doubled, converted)
    }

    /// Converts the top 128 significant bits, with a sticky bit for the rest, and scales the result.
    fn expand_wide_int_to_float(&mut self, is_signed: bool, value: SdValue, ty: Type) -> SdValue {
        let from = self.type_of(value);
        let magnitude = if is_signed { self.unary(Op::Abs, value) } else { value };
        let zeros = self.unary(Op::Ctlz, magnitude);
        let (zeros, excess) =
            (self.any_ext_or_trunc(zeros, Type::I32), self.int(Type::I32, (from.bits() - 128).into()));
        let dropped = self.binary(Op::USubSat, excess, zeros);
        let amount = self.zext(dropped, from);
        let top = self.binary(Op::LShr, magnitude, amount);
        let restored = self.binary(Op::Shl, top, amount);
        let is_inexact = self.compare(Predicate::NE, restored, magnitude);
        let (top, sticky) = (self.any_ext_or_trunc(top, Type::I128), self.zext(is_inexact, Type::I128));
        let top = self.or(top, sticky);
        let converted = self.build_node(Op::UiToFp, ty, &[top]);
        let scaled = self.binary(Op::Ldexp, converted, dropped);
        if !is_signed {
            return scaled;
        }
        let (is_negative, negated) = (self.compare_imm(Predicate::SLT, value, 0), self.unary(Op::FNeg, scaled));
        self.select(is_negative, negated, scaled)
    }

    fn expand_float_to_int(&mut self, is_signed: bool, value: SdValue, ty: Type) -> Option<SdValue> {
        let (from, bits) = (self.type_of(value), ty.scalar_bits());
        let min_bits = if ty.is_vector() { 32 } else { 64 };
        if bits < min_bits {
            let wide = self.build_node(Op::FpToSi, ty.with_scalar(Type::int(min_bits)), &[value]);
            return Some(self.any_ext_or_trunc(wide, ty));
        }
        if bits == min_bits && !is_signed && from != Type::F128 {
            // Subtract 2^(bits - 1) before the signed conversion, and set the top bit afterwards.
            let (top, zero) = (self.build_float_power_of_two(from, (bits - 1).into(), false), self.int(from, 0));
            let is_small = self.compare(Predicate::OLT, value, top);
            let excess = self.select(is_small, zero, top);
            let rest = self.binary(Op::FSub, value, excess);
            let (converted, is_large) = (self.build_node(Op::FpToSi, ty, &[rest]), self.not(is_small));
            let bit = self.zext(is_large, ty);
            let bit = self.binary_imm(Op::Shl, bit, bits - 1);
            return Some(self.xor(converted, bit));
        }
        let names = match (bits, is_signed) {
            _ if ty.is_vector() => return None,
            (64, true) => per_float!("__fix", "di"),
            (64, false) => per_float!("__fixuns", "di"),
            (128, true) => per_float!("__fix", "ti"),
            (128, false) => per_float!("__fixuns", "ti"),
            _ => return Some(self.expand_float_to_wide_int(value, ty)),
        };
        Some(self.libcall(select_libcall_name(names, from), ty, &[value]))
    }

    /// Converts by shifting the significand according to the exponent.
    fn expand_float_to_wide_int(&mut self, value: SdValue, ty: Type) -> SdValue {
        let (from, format) = (self.type_of(value), FloatFormat::of(self.type_of(value)));
        let bits = self.bitcast(value, from.to_int());
        let field = self.binary_imm(Op::LShr, bits, format.exponent_start);
        let field = self.any_ext_or_trunc(field, Type::I32);
        let field = self.binary_imm(Op::And, field, 2 * format.bias + 1);
        let left_shift = self.binary_imm(Op::Sub, field, format.bias + i64::from(format.fraction));
        let right_shift = self.negate(left_shift);
        let (wide, fraction) = (self.sext(bits, ty), self.constant_with_bits_set(ty, 0..format.fraction));
        let (fraction, one) =
            (self.and(wide, fraction), self.constant_with_bits_set(ty, format.fraction..format.fraction + 1));
        let mut magnitude = self.or(fraction, one);
        for (op, amount) in [(Op::Shl, left_shift), (Op::LShr, right_shift)] {
            let amount = self.binary_imm(Op::SMax, amount, 0);
            let amount = self.binary_imm(Op::SMin, amount, ty.bits() - 1);
            let amount = self.zext(amount, ty);
            magnitude = self.binary(op, magnitude, amount);
        }
        let sign = self.sign_mask(wide);
        let flipped = self.xor(magnitude, sign);
        self.sub(flipped, sign)
    }

    fn expand_saturating_float_to_int(&mut self, is_signed: bool, value: SdValue, ty: Type) -> SdValue {
        let (from, magnitude_bits) = (self.type_of(value), ty.scalar_bits() - u32::from(is_signed));
        let mut result = self.build_node(if is_signed { Op::FpToSi } else { Op::FpToUi }, ty, &[value]);
        let (max_value, zero) = (self.constant_with_bits_set(ty, 0..magnitude_bits), self.int(ty, 0));
        let above = self.build_float_power_of_two(from, magnitude_bits.into(), false);
        let mut limits = vec![(Predicate::OGE, above, max_value)];
        if is_signed {
            let below = self.build_float_power_of_two(from, magnitude_bits.into(), true);
            limits.extend([(Predicate::OLE, below, self.sign_bit(ty)), (Predicate::UNO, value, zero)]);
        } else {
            limits.push((Predicate::FULE, self.int(from, 0), zero));
        }
        for (predicate, bound, limit) in limits {
            let is_beyond = self.compare(predicate, value, bound);
            result = self.select(is_beyond, limit, result);
        }
        result
    }
}
