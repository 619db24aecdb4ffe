//! The legal scalar operations of x86-64.
//!
//! An `i1` is 0 or 1 in the low byte of its register. The bits above a value's width are undefined. Every float is
//! allocated to a vector register, including `x86_fp80`, which is moved to the x87 stack for each operation.

use crate::inst::{MachineNodePayload, Variant};
use crate::registers::{RAX, RBX, RCX, RDX};
use ecsel_codegen::{CallSite, Op, SdValue};
use ecsel_ir::{Predicate, Type};
use ecsel_isel::{Builder, Operation};
use ecsel_target::{Action, ArgLocation, ArgPart, Legality};
use ecsel_x86_asm::{Feature, Features, Form, Mode, Prefix, Size};

const I1: Type = Type::I1;
const NARROW: [Type; 3] = [I1, Type::I8, Type::I16];
const WIDE: [Type; 2] = [Type::I32, Type::I64];
const INTS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const SSE: [Type; 2] = [Type::F32, Type::F64];
const HALVES: [Type; 2] = [Type::F16, Type::BF16];

pub(super) const TYPES: [Type; 11] =
    [I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64, Type::F80, Type::F128];

pub(super) fn initialize_legality(features: Features, legality: &mut Legality) {
    use Action::{Legal, Promote};
    use Op::*;
    let mut set = |action, ops: &[Op], types: &[Type]| legality.set(action, ops, types);
    let all_widths = [Add, Sub, Mul, Shl, LShr, AShr, ICmp, SMin, SMax, UMin, UMax];
    let wide_only = [UDiv, SDiv, URem, SRem, Ctlz, Cttz, Abs, SiToFp, FpToSi];
    set(Legal, &all_widths, &INTS);
    set(Promote, &all_widths, &[I1]);
    set(Legal, &wide_only, &WIDE);
    set(Promote, &wide_only, &NARROW);
    set(Promote, &[Ctpop], &NARROW);
    set(Legal, &[And, Or, Xor, Trunc, ZExt, SExt, AnyExt], &TYPES[..5]);
    set(Legal, &[RotL, RotR, SAddO, UAddO, SSubO, USubO, AtomicRmw, CmpXchg], &INTS);
    set(Legal, &[SMulO, Bswap], &INTS[1..]);
    set(Legal, &[UMulO, FShl, FShr], &WIDE);
    set(Legal, &[MulHiU, MulHiS, UMulLoHi, AddC, AddE, SubC, SubE], &[Type::I64]);
    set(Legal, &[TlsAddress, ThreadPointer, FrameAddress, ReturnAddress, StackSave], &[Type::I64]);

    let arithmetic = [FAdd, FSub, FMul, FDiv, Sqrt, FCmp];
    let rounding = [Floor, Ceil, FTrunc, Rint, NearbyInt, RoundEven];
    set(Legal, &[FNeg, FAbs, CopySign], &TYPES[5..]);
    set(Legal, &arithmetic, &[Type::F32, Type::F64, Type::F80]);
    set(Legal, &[SiToFp, FpToSi, FpExt, FpTrunc], &[Type::F32, Type::F64, Type::F80]);
    set(Promote, &arithmetic, &HALVES);
    set(Promote, &rounding, &HALVES);
    for (feature, ops, types) in
        [(Feature::Popcnt, &[Ctpop][..], WIDE), (Feature::Sse41, &rounding, SSE), (Feature::Fma, &[Fma], SSE)]
    {
        if features.has(feature) {
            set(Legal, ops, &types);
        }
    }
}

/// Lowers a 128-bit `cmpxchg`.
pub(super) fn compare_exchange_pair(builder: &mut Builder, operation: Operation) -> SdValue {
    let [expected, new] = [1, 2].map(|index| builder.split_into_parts(operation.operands[index]));
    let operands = [(expected[0], RAX), (expected[1], RDX), (new[0], RBX), (new[1], RCX)];
    let parts = operands.map(|(value, reg)| ArgPart::new(Type::I64, value, ArgLocation::Register(reg)));
    let variant = Variant::new(Size::Q, Mode::Sse).with_prefix(Prefix::LOCK);
    let instruction = MachineNodePayload { form: Form::CMPXCHG16B, variant, imm: 0, in_memory: true }.into();
    builder.build_call_node(
        Op::Call,
        Some(operation.operands[0]),
        &parts,
        CallSite { instruction, ..Builder::DEFAULT_CALL_SITE },
    );
    let halves = [RAX, RDX].map(|reg| builder.copy_from_register(Type::I64, reg));
    let old = builder.merge_parts(Type::I128, &halves);
    let replaced = builder.compare(Predicate::EQ, old, operation.operands[1]);
    builder.merge_values(old, replaced)
}
