//! Integer operations of arbitrary width, as LangRef defines them.

use super::pure::Scalar;
use super::{Datum, Stop, require};
use ecsel_ir::{Flags, Opcode, Predicate, RmwOp};
use num_bigint::{BigInt, BigUint};
use num_traits::{One, Signed, ToPrimitive, Zero};

pub(super) fn mask(width: u32) -> BigUint {
    (BigUint::one() << width) - 1u8
}

/// Interprets `bits` as a signed or unsigned integer of `width` bits.
pub(super) fn number(bits: &BigUint, width: u32, is_signed: bool) -> BigInt {
    let unsigned = BigInt::from(bits.clone());
    if is_signed && bits.bit((width - 1).into()) { unsigned - (BigInt::one() << width) } else { unsigned }
}

pub(super) fn wrap(number: BigInt, width: u32) -> BigUint {
    (number & BigInt::from(mask(width))).into_parts().1
}

/// The value that an `atomicrmw` stores.
pub(super) fn apply_atomic_rmw(op: RmwOp, (old, operand): (&BigUint, &BigUint), width: u32) -> BigUint {
    let [old, operand] = [old, operand].map(|bits| number(bits, width, matches!(op, RmwOp::Max | RmwOp::Min)));
    let new = match op {
        RmwOp::Xchg => operand,
        RmwOp::Add => old + operand,
        RmwOp::Sub => old - operand,
        RmwOp::And => old & operand,
        RmwOp::Nand => !(old & operand),
        RmwOp::Or => old | operand,
        RmwOp::Xor => old ^ operand,
        RmwOp::Max | RmwOp::UMax => old.max(operand),
        RmwOp::Min | RmwOp::UMin => old.min(operand),
        _ => panic!("the interpreter does not implement `atomicrmw {}`", op.name()),
    };
    wrap(new, width)
}

/// Clamps `number` to the range of a `width`-bit integer.
pub(super) fn saturate(number: BigInt, width: u32, is_signed: bool) -> BigInt {
    let max = BigInt::from(mask(width - u32::from(is_signed)));
    number.clamp(if is_signed { -1 - &max } else { BigInt::ZERO }, max)
}

pub(super) fn check_division(Scalar { opcode, from, .. }: Scalar, operands: &[Datum]) -> Result<(), Stop> {
    let is_signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
    if !is_signed && !matches!(opcode, Opcode::UDiv | Opcode::URem) {
        return Ok(());
    }
    let divisor =
        operands[1].bits().filter(|divisor| !divisor.is_zero()).ok_or(Stop::Undefined("division by zero or poison"))?;
    // A poison dividend may be refined to the minimum signed integer.
    let may_be_signed_min = operands[0].bits().is_none_or(|bits| *bits == BigUint::one() << (from.bits() - 1));
    require(!(is_signed && may_be_signed_min && *divisor == mask(from.bits())), "signed division overflows")
}

/// Evaluates an integer operation. `None` is poison.
pub(super) fn apply(Scalar { opcode, flags, payload, from, to }: Scalar, operands: &[&BigUint]) -> Option<BigUint> {
    use Opcode::*;
    let (width, bits) = (from.bits(), operands[0]);
    let both = |is_signed| [0, operands.len().min(2) - 1].map(|index| number(operands[index], width, is_signed));
    let amount = || operands[1].to_u32().filter(|&amount| amount < width);
    // The infinitely precise result, for the operations that can overflow.
    let exact = |is_signed| {
        let [a, b] = both(is_signed);
        Some(match opcode {
            Add | SAddSat | UAddSat => a + b,
            Sub | SSubSat | USubSat => a - b,
            Mul => a * b,
            Shl | SShlSat | UShlSat => a << amount()?,
            _ => a,
        })
    };
    let predicate = Predicate::from(payload);
    let is_signed =
        matches!(opcode, SDiv | SRem | AShr | SExt | SMin | SMax | SCmp | Abs | SAddSat | SSubSat | SShlSat)
            || opcode == ICmp && predicate.name().starts_with('s');
    let [a, b] = both(is_signed);
    let is_poison = match opcode {
        Add | Sub | Mul | Shl | Trunc => {
            [(Flags::NUW, false), (Flags::NSW, true)].into_iter().any(|(flag, is_signed)| {
                flags.contains(flag)
                    && exact(is_signed).is_some_and(|exact| saturate(exact.clone(), to.bits(), is_signed) != exact)
            })
        }
        UDiv | SDiv => flags.contains(Flags::EXACT) && !(&a % &b).is_zero(),
        LShr | AShr => flags.contains(Flags::EXACT) && !(bits & mask(amount()?)).is_zero(),
        Or => flags.contains(Flags::DISJOINT) && !(&a & &b).is_zero(),
        ZExt => flags.contains(Flags::NNEG) && bits.bit((width - 1).into()),
        ICmp => flags.contains(Flags::SAMESIGN) && bits.bit((width - 1).into()) != operands[1].bit((width - 1).into()),
        Ctlz | Cttz => flags.contains(Flags::EDGE_IS_POISON) && bits.is_zero(),
        Abs => flags.contains(Flags::EDGE_IS_POISON) && a == -(BigInt::one() << (width - 1)),
        _ => false,
    };
    let reordered = |source: &dyn Fn(u32) -> u32| {
        (0..width).filter(|&bit| bits.bit(source(bit).into())).map(|bit| BigInt::one() << bit).sum()
    };
    let get_rotation = || (operands[2] % width).to_u32().expect("the rotation amount is below the bit width");
    let result = match opcode {
        _ if is_poison => return None,
        Add | Sub | Mul | Shl | Trunc | ZExt | SExt | PtrToInt | IntToPtr => exact(is_signed)?,
        SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat => saturate(exact(is_signed)?, width, is_signed),
        UDiv | SDiv => a / b,
        URem | SRem => a % b,
        LShr | AShr => a >> amount()?,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        ICmp => u8::from(match predicate.name().trim_start_matches(['s', 'u']) {
            "eq" => a == b,
            "ne" => a != b,
            "lt" => a < b,
            "le" => a <= b,
            "gt" => a > b,
            _ => a >= b,
        })
        .into(),
        SMin | UMin => a.min(b),
        SMax | UMax => a.max(b),
        SCmp | UCmp => (a - b).signum(),
        Abs => a.abs(),
        Ctlz => (u64::from(width) - bits.bits()).into(),
        Cttz => bits.trailing_zeros().unwrap_or(width.into()).into(),
        Ctpop => bits.count_ones().into(),
        Bswap => reordered(&|bit| width - 8 - bit / 8 * 8 + bit % 8),
        BitReverse => reordered(&|bit| width - 1 - bit),
        FShl => ((a << width) | b) << get_rotation() >> width,
        FShr => ((a << width) | b) >> get_rotation(),
        _ => panic!("the interpreter does not implement {opcode:?}"),
    };
    Some(wrap(result, to.bits()))
}
