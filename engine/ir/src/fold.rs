//! Constant folding of the integer operations that the IR and the DAG share, for widths of up to 64 bits.
//!
//! Values are zero-extended. Flags are ignored, because any result refines the poison that they would produce.

use crate::{Opcode, Predicate, low_mask, sign_extend};

/// Folds `opcode` on `operands` of `width` bits to a result of `result_width` bits.
///
/// Returns `None` if `opcode` is not an integer operation, or if it is undefined or poison for these operands.
pub fn fold_int(opcode: Opcode, payload: u64, width: u32, result_width: u32, operands: &[u64]) -> Option<u64> {
    use Opcode::*;
    let operand = |index| operands.get(index).copied().unwrap_or(0);
    let (a, b, c) = (operand(0), operand(1), operand(2));
    let (sa, sb) = (sign_extend(a, width), sign_extend(b, width));
    let (signed_min, signed_max) = (i128::from(-1i64 << (width - 1)), i128::from(low_mask(width - 1)));
    let shift = (b < width.into()).then_some(b);
    let signed_divisor = (b != 0 && (i128::from(sa), sb) != (signed_min, -1)).then_some(sb);
    let concatenated = u128::from(a) << width | u128::from(b);
    let result = match opcode {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        UDiv => a.checked_div(b)?,
        URem => a.checked_rem(b)?,
        SDiv => (sa / signed_divisor?) as u64,
        SRem => (sa % signed_divisor?) as u64,
        Shl => a << shift?,
        LShr => a >> shift?,
        AShr => (sa >> shift?) as u64,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        ICmp => {
            let predicate = Predicate::from(payload);
            predicate.evaluate(Some(if predicate.is_signed() { sa.cmp(&sb) } else { a.cmp(&b) })).into()
        }
        Trunc | ZExt | Freeze => a,
        SExt => sa as u64,
        SMin => sa.min(sb) as u64,
        SMax => sa.max(sb) as u64,
        UMin => a.min(b),
        UMax => a.max(b),
        SCmp => sa.cmp(&sb) as i64 as u64,
        UCmp => a.cmp(&b) as i64 as u64,
        Abs => sa.unsigned_abs(),
        Ctlz => (a.leading_zeros() - (64 - width)).into(),
        Cttz => a.trailing_zeros().min(width).into(),
        Ctpop => a.count_ones().into(),
        Bswap => a.swap_bytes() >> (64 - width),
        BitReverse => a.reverse_bits() >> (64 - width),
        FShl => (concatenated << (c % u64::from(width)) >> width) as u64,
        FShr => (concatenated >> (c % u64::from(width))) as u64,
        SAddSat => (i128::from(sa) + i128::from(sb)).clamp(signed_min, signed_max) as u64,
        SSubSat => (i128::from(sa) - i128::from(sb)).clamp(signed_min, signed_max) as u64,
        SShlSat => (i128::from(sa) << shift?).clamp(signed_min, signed_max) as u64,
        UAddSat => a.saturating_add(b).min(low_mask(width)),
        USubSat => a.saturating_sub(b),
        UShlSat => (u128::from(a) << shift?).min(low_mask(width).into()) as u64,
        _ => return None,
    };
    Some(result & low_mask(result_width))
}
