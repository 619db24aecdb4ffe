//! The bitcode encodings of opcodes, predicates, orderings and flags.

use super::unknown_value_error;
use crate::build::Result;
use ecsel_ir::*;

pub(super) fn decode_ordering(field: u64) -> Result<Ordering> {
    Ordering::ALL.get(field as usize).copied().ok_or_else(|| unknown_value_error("atomic ordering", field))
}

#[inline(always)]
pub(super) fn decode_binary_opcode(field: u64, ty: Type) -> Result<Opcode> {
    use Opcode::*;
    const INTEGER: [Opcode; 13] = [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor];
    // `UDiv` and `URem` are fillers, which the builder rejects for floats.
    const FLOAT: [Opcode; 7] = [FAdd, FSub, FMul, UDiv, FDiv, URem, FRem];
    let opcodes: &[Opcode] = if ty.scalar().is_float() { &FLOAT } else { &INTEGER };
    opcodes.get(field as usize).copied().ok_or_else(|| unknown_value_error("binary operator", field))
}

#[inline(always)]
pub(super) fn decode_cast_opcode(field: u64) -> Result<Opcode> {
    use Opcode::*;
    // The last is `ptrtoaddr`, which equals `ptrtoint` because all pointer bits are address bits on the supported
    // targets.
    const CASTS: [Opcode; 14] = [
        Trunc,
        ZExt,
        SExt,
        FpToUi,
        FpToSi,
        UiToFp,
        SiToFp,
        FpTrunc,
        FpExt,
        PtrToInt,
        IntToPtr,
        Bitcast,
        AddrSpaceCast,
        PtrToInt,
    ];
    CASTS.get(field as usize).copied().ok_or_else(|| unknown_value_error("cast", field))
}

#[inline(always)]
pub(super) fn decode_predicate(field: u64) -> Result<Predicate> {
    use Predicate as P;
    match field {
        0..=15 => Ok(Predicate(field as u8)),
        32..=41 => {
            Ok([P::EQ, P::NE, P::UGT, P::UGE, P::ULT, P::ULE, P::SGT, P::SGE, P::SLT, P::SLE][field as usize - 32])
        }
        _ => Err(unknown_value_error("predicate", field)),
    }
}

#[inline(always)]
pub(super) fn decode_flag(bits: u64, position: u32, flags: Flags) -> Flags {
    if bits >> position & 1 != 0 { flags } else { Flags::NONE }
}

#[inline(always)]
pub(super) fn decode_fast_math(bits: u64) -> Flags {
    // Bits 1 to 6, `nnan` to `afn`, are in the same order as in `Flags`.
    Flags::from_bits_retain((bits as u16 & 0x7e) << 8) | decode_flag(bits, 7, Flags::REASSOC)
}

#[inline(always)]
pub(super) fn decode_flags(opcode: Opcode, bits: u64) -> Flags {
    use Opcode::*;
    match opcode {
        _ if bits == 0 => Flags::NONE,
        Add | Sub | Mul | Shl | Trunc => decode_flag(bits, 0, Flags::NUW) | decode_flag(bits, 1, Flags::NSW),
        UDiv | SDiv | LShr | AShr => decode_flag(bits, 0, Flags::EXACT),
        Or => decode_flag(bits, 0, Flags::DISJOINT),
        ZExt | UiToFp => decode_flag(bits, 0, Flags::NNEG),
        ICmp => decode_flag(bits, 0, Flags::SAMESIGN),
        FAdd | FSub | FMul | FDiv | FRem | FCmp | FpTrunc | FpExt => decode_fast_math(bits),
        _ => Flags::NONE,
    }
}
