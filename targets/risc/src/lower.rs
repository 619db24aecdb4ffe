//! The lowering that AArch64 and RISC-V share.

use ecsel_codegen::{Op, PReg, SdValue};
use ecsel_ir::{InlineAsm, Type};
use ecsel_target::{Action, ArgLocation, ArgPart, Legality};

/// Returns each feature name in `lists` such as `+zba,-c`, and whether it is enabled.
pub fn parse_feature_lists(lists: [&str; 2]) -> impl Iterator<Item = (&str, bool)> {
    let items = lists.into_iter().flat_map(|list| list.split(','));
    items.map(|item| (item.trim_start_matches(['+', '-']), !item.starts_with('-')))
}

/// Declares the legality of the scalar operations that both targets have.
///
/// An `i1` is zero-extended to the whole register. The bits above an `i8` or an `i16` are undefined, and selection
/// extends the value where they matter. 16-bit floats support only conversions and moves.
pub fn initialize_scalar_legality(legality: &mut Legality) {
    use Action::{Legal, Promote};
    use Op::*;
    const INTS: [Type; 5] = [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64];
    let (narrow, wide) = INTS.split_at(3);
    let mut set = |action, ops: &[Op], types: &[Type]| legality.set(action, ops, types);

    let arithmetic = [Add, Sub, Mul, Shl, LShr, AShr, ICmp];
    let wide_only = [UDiv, SDiv, URem, SRem, SMin, SMax, UMin, UMax, Abs, SiToFp, UiToFp, FpToSi, FpToUi];
    set(Legal, &[And, Or, Xor, Trunc, ZExt, SExt, AnyExt], &INTS);
    set(Legal, &arithmetic, &INTS[1..]);
    set(Promote, &arithmetic, &[Type::I1]);
    set(Legal, &wide_only, wide);
    set(Promote, &wide_only, narrow);
    set(Promote, &[Ctlz, Cttz, Ctpop], narrow);
    set(Legal, &[MulHiU, MulHiS], wide);
    set(Legal, &[AtomicRmw, CmpXchg], &INTS[1..]);
    set(Legal, &[TlsAddress, ThreadPointer, FrameAddress, ReturnAddress, StackSave], &[Type::I64]);

    let floats = [FAdd, FSub, FMul, FDiv, Sqrt, Fma, FCmp, MinNum, MaxNum];
    set(Legal, &floats, &[Type::F32, Type::F64]);
    set(
        Legal,
        &[FMulAdd, FNeg, FAbs, CopySign, SiToFp, UiToFp, FpToSi, FpToUi, FpExt, FpTrunc],
        &[Type::F32, Type::F64],
    );
    set(Promote, &floats, &[Type::F16, Type::BF16]);
    legality.abi.passes_return_address_to_mcount = true;
}

/// Returns an argument part of type `ty` for each of `registers` after the last one that the `named` parts use.
pub fn get_variadic_registers(named: &[ArgPart], registers: &[PReg], ty: Type) -> Vec<ArgPart> {
    let is_taken = |reg: &PReg| named.iter().any(|part| part.register() == Some(*reg));
    let used = registers.iter().rposition(is_taken).map_or(0, |last| last + 1);
    registers[used..].iter().map(|&reg| ArgPart::new(ty, SdValue::NONE, ArgLocation::Register(reg))).collect()
}

/// Creates the inline assembly, with side effects, that implements an intrinsic.
pub fn inline_asm(text: &str, constraints: &str) -> InlineAsm {
    let (text, constraints) = (text.as_bytes().into(), constraints.into());
    InlineAsm { text, constraints, side_effects: true, align_stack: false, intel: false, unwind: false }
}
