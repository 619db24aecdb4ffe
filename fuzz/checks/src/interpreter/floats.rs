//! Soft-float arithmetic for every format. Conversions go through `Quad`, which represents all formats exactly.

use super::integers::{number, saturate, wrap};
use super::pure::Scalar;
use ecsel_ir::{Opcode, Predicate, Type};
use num_bigint::{BigInt, BigUint, Sign};
use num_traits::{ToPrimitive, Zero};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

/// Evaluates `$body` with `F` bound to the float format of `$ty`.
macro_rules! in_format {
    ($ty:expr, $body:expr) => {
        in_format!($ty, $body, F16 Half, BF16 BFloat, F32 Single, F64 Double, F80 X87DoubleExtended)
    };
    ($ty:expr, $body:expr, $($name:ident $format:ident),+) => {
        match $ty {
            $(Type::$name => {
                type F = $format;
                $body
            })+
            _ => {
                type F = Quad;
                $body
            }
        }
    };
}

fn convert<A: FloatConvert<B>, B: Float>(float: A) -> B {
    float.convert(&mut false).value
}

/// A finite float's magnitude as an integer and a power of two.
fn split(float: Quad) -> (BigUint, i32) {
    let exponent = if float.is_zero() { 0 } else { float.ilogb() + 1 - Quad::PRECISION as i32 };
    (float.abs().scalbn(-exponent).to_u128(128).value.into(), exponent)
}

/// Rounds `magnitude` to the nearest float. `is_inexact` is the sticky bit: the exact value is slightly larger.
fn round_to_nearest<F: Float>(magnitude: &BigUint, is_inexact: bool) -> F {
    let dropped = magnitude.bits().saturating_sub(126);
    let is_inexact = is_inexact || magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
    let kept =
        (magnitude >> dropped).to_u128().expect("the shifted magnitude has at most 126 bits") | u128::from(is_inexact);
    F::from_u128(kept).value.scalbn(dropped as i32)
}

/// If `rounds_again`, the root has 107 bits and is rounded to odd, so that the second rounding to a narrower format is
/// exact.
fn square_root(float: Quad, rounds_again: bool) -> Quad {
    if !float.is_finite_non_zero() || float.is_negative() {
        return if float.is_negative() && !float.is_zero() { Quad::NAN } else { float };
    }
    let (magnitude, exponent) = split(float);

    let shift = if rounds_again { 100 } else { 140 } + (exponent & 1);
    let square = magnitude << shift;
    let root = square.sqrt();
    round_to_nearest::<Quad>(&root, &root * &root != square).scalbn((exponent - shift) / 2)
}

fn arithmetic<F: Float + FloatConvert<Quad>>(opcode: Opcode, operands: &[u128]) -> u128
where
    Quad: FloatConvert<F>,
{
    use Opcode::*;
    let [a, b, c] = [0, 1, 2].map(|index| F::from_bits(operands.get(index).copied().unwrap_or(0)));
    let round = |mode| a.round_to_integral(mode).value;
    let result = match opcode {
        FAdd => (a + b).value,
        FSub => (a - b).value,
        FMul => (a * b).value,
        FDiv => (a / b).value,
        FRem => a.c_fmod(b).value,
        Fma => a.mul_add(b, c).value,
        FNeg => -a,
        FAbs => a.abs(),
        CopySign => a.copy_sign(b),
        Sqrt => convert(square_root(convert(a), F::BITS < 128)),
        Floor => round(rustc_apfloat::Round::TowardNegative),
        Ceil => round(rustc_apfloat::Round::TowardPositive),
        FTrunc => round(rustc_apfloat::Round::TowardZero),
        Rint | NearbyInt | RoundEven => round(rustc_apfloat::Round::NearestTiesToEven),
        Round => round(rustc_apfloat::Round::NearestTiesToAway),
        MinNum => a.min(b),
        MaxNum => a.max(b),
        Minimum => a.minimum(b),
        Maximum => a.maximum(b),
        _ => panic!("the interpreter does not implement {opcode:?}"),
    };
    result.to_bits()
}

/// The bit of the `llvm.is.fpclass` mask that `float` belongs to.
fn classify<F: Float>(float: F) -> u64 {
    let size =
        [float.is_zero(), float.is_denormal(), float.is_normal(), true].into_iter().position(|is| is).unwrap_or(0);
    match float.is_nan() {
        true => 1 + u64::from(!float.is_signaling()),
        false if float.is_negative() => 32 >> size,
        false => 64 << size,
    }
}

/// Evaluates a floating-point operation. `None` is poison.
pub(super) fn apply(Scalar { opcode, payload, from, to, .. }: Scalar, operands: &[&BigUint]) -> Option<BigUint> {
    use Opcode::*;
    let bits = |index: usize| operands[index].to_u128().expect("a float has at most 128 bits");
    let quad = |index| -> Quad { in_format!(from, convert(F::from_bits(bits(index)))) };
    let is_signed = matches!(opcode, SiToFp | FpToSi | FpToSiSat);
    let result = match opcode {
        FCmp => {
            let outcome = quad(0).partial_cmp(&quad(1)).map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize]);
            (Predicate::from(payload).0 & outcome != 0).into()
        }
        IsFpClass => (in_format!(from, classify(F::from_bits(bits(0)))) & bits(1) as u64 != 0).into(),
        FpExt | FpTrunc => in_format!(to, convert::<Quad, F>(quad(0)).to_bits()),
        SiToFp | UiToFp => {
            let (sign, magnitude) = number(operands[0], from.bits(), is_signed).into_parts();
            let signed = |bits: u128| bits | u128::from(sign == Sign::Minus) << (to.bits() - 1);
            signed(in_format!(to, round_to_nearest::<F>(&magnitude, false).to_bits()))
        }
        FpToSi | FpToUi | FpToSiSat | FpToUiSat => {
            let float = quad(0).round_to_integral(rustc_apfloat::Round::TowardZero).value;
            let magnitude = match split(if float.is_finite() { float } else { Quad::largest() }) {
                _ if float.is_nan() => BigUint::zero(),
                (magnitude, exponent) => magnitude << exponent.max(0) >> (-exponent).max(0),
            };
            let exact = BigInt::from_biguint(if float.is_negative() { Sign::Minus } else { Sign::Plus }, magnitude);
            let bounded = saturate(exact.clone(), to.bits(), is_signed);
            let is_defined = matches!(opcode, FpToSiSat | FpToUiSat) || bounded == exact && !float.is_nan();
            return is_defined.then(|| wrap(bounded, to.bits()));
        }
        _ => in_format!(from, arithmetic::<F>(opcode, &Vec::from_iter((0..operands.len()).map(bits)))),
    };
    Some(result.into())
}
