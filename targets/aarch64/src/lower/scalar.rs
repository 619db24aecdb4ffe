//! The legal scalar operations of AArch64, and the atomic operations that need a call or several instructions.
//!
//! The upper 32 bits of a register that holds an `i32` are undefined, unless a 32-bit instruction wrote it.

use crate::features::{LSE, OUTLINE_ATOMICS};
use crate::registers::x;
use ecsel_codegen::{CallSite, MemOperand, Op, SdValue};
use ecsel_ir::{Ordering, Predicate, RmwOp, Type};
use ecsel_isel::{Builder, Operation};
use ecsel_risc::{Pseudo, get_acquire_release_bits, initialize_scalar_legality};
use ecsel_target::{Action, ArgLocation, ArgPart, Legality};

const WIDE: [Type; 2] = [Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];
pub(super) const TYPES: [Type; 10] =
    [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64, Type::F128];
/// The rounding, minimum and maximum operations, which are legal for both scalar and vector floats.
pub(super) const ROUNDING_AND_MIN_MAX: [Op; 11] = [
    Op::Floor,
    Op::Ceil,
    Op::FTrunc,
    Op::Rint,
    Op::NearbyInt,
    Op::Round,
    Op::RoundEven,
    Op::Minimum,
    Op::Maximum,
    Op::MinNum,
    Op::MaxNum,
];

pub(super) fn initialize_legality(features: u64, legality: &mut Legality) {
    use Action::{Custom, Legal, Promote};
    use Op::*;
    initialize_scalar_legality(legality);
    let mut set = |action, ops: &[Op], types: &[Type]| legality.set(action, ops, types);
    set(
        Legal,
        &[Ctlz, Cttz, Ctpop, Bswap, BitReverse, RotL, RotR, SAddO, UAddO, SSubO, USubO, FpToSiSat, FpToUiSat],
        &WIDE,
    );
    set(Legal, &[Bswap], &[Type::I16]);
    set(Promote, &[BitReverse], &[Type::I8, Type::I16]);
    set(Custom, &[FShl, FShr], &WIDE);
    set(Legal, &[AddC, AddE, SubC, SubE], &[Type::I64]);
    set(Legal, &ROUNDING_AND_MIN_MAX, &FLOATS);
    set(Legal, &[FpToSiSat, FpToUiSat], &FLOATS);
    set(Promote, &ROUNDING_AND_MIN_MAX, &[Type::F16, Type::BF16]);
    set(Legal, &[FpExt, FpTrunc], &[Type::F16]);
    if features & (LSE | OUTLINE_ATOMICS) == OUTLINE_ATOMICS {
        set(Custom, &[AtomicRmw, CmpXchg], &TYPES[1..5]);
    }
}

/// The names of an outlined atomic helper, indexed by the base-2 logarithm of the size and by the ordering.
macro_rules! outlined {
    ($name:literal) => { outlined!($name, 1 2 4 8 16) };
    ($name:literal, $($size:literal)+) => {
        &[$([
            concat!("__aarch64_", $name, $size, "_relax"),
            concat!("__aarch64_", $name, $size, "_acq"),
            concat!("__aarch64_", $name, $size, "_rel"),
            concat!("__aarch64_", $name, $size, "_acq_rel"),
        ]),+]
    };
}

/// Lowers an outlined atomic operation, or a 128-bit `cmpxchg`.
pub(super) fn lower_atomic(builder: &mut Builder, Operation { op, ty, payload, operands, .. }: Operation) -> SdValue {
    let (memory, address) = (MemOperand::from(payload), operands[0]);
    let [acquires, releases] = get_acquire_release_bits(memory.ordering);
    let name = |names: &[[&'static str; 4]; 5]| names[ty.bytes().ilog2() as usize][(acquires + 2 * releases) as usize];
    if op == Op::AtomicRmw {
        let (names, value) = match memory.rmw {
            RmwOp::Xchg => (outlined!("swp"), operands[1]),
            RmwOp::Add => (outlined!("ldadd"), operands[1]),
            RmwOp::Sub => (outlined!("ldadd"), builder.negate(operands[1])),
            RmwOp::And => (outlined!("ldclr"), builder.not(operands[1])),
            RmwOp::Or => (outlined!("ldset"), operands[1]),
            _ => (outlined!("ldeor"), operands[1]),
        };
        return builder.libcall(name(names), ty, &[value, address]);
    }
    let old = if builder.settings.features & OUTLINE_ATOMICS != 0 {
        builder.libcall(name(outlined!("cas")), ty, &[operands[1], operands[2], address])
    } else {
        // The expected pair, the new pair, the address and the loaded pair are in `x0` to `x6`.
        let values = [operands[1], operands[2], address].map(|operand| builder.split_into_parts(operand)).concat();
        let parts = Vec::from_iter(
            (0..).zip(values).map(|(number, value)| ArgPart::new(Type::I64, value, ArgLocation::Register(x(number)))),
        );
        let instruction =
            u64::from(Pseudo::CompareExchange.opcode().0) | u64::from(ecsel_risc::encode_cmpxchg_variant(memory)) << 16;
        let callee = builder.undef(Type::I64);
        builder.build_call_node(Op::Call, Some(callee), &parts, CallSite { instruction, ..Builder::DEFAULT_CALL_SITE });
        let halves = [x(5), x(6)].map(|reg| builder.copy_from_register(Type::I64, reg));
        builder.merge_parts(ty, &halves)
    };
    let replaced = builder.compare(Predicate::EQ, old, operands[1]);
    builder.merge_values(old, replaced)
}

/// An atomic load of 128 bits with LSE2: `ldp`, with the barriers that its ordering needs.
pub(super) fn load_atomic_pair(builder: &mut Builder, memory: MemOperand, address: SdValue) -> SdValue {
    let add_fence = |builder: &mut Builder, ordering| {
        builder.build_node_with_payload(
            Op::Fence,
            Type::VOID,
            MemOperand { ty: Type::VOID, ordering, ..memory }.into(),
            &[],
        );
    };
    // Unlike `ldar`, `ldp` may be reordered before an earlier store-release.
    if memory.ordering == Ordering::SeqCst {
        add_fence(builder, Ordering::SeqCst);
    }
    let site = CallSite { instruction: Pseudo::LoadAtomicPair.opcode().0.into(), ..Builder::DEFAULT_CALL_SITE };
    let callee = builder.undef(Type::I64);
    builder.build_call_node(
        Op::Call,
        Some(callee),
        &[ArgPart::new(Type::I64, address, ArgLocation::Register(x(0)))],
        site,
    );
    let halves = [x(0), x(1)].map(|reg| builder.copy_from_register(Type::I64, reg));
    if memory.ordering >= Ordering::Acquire {
        add_fence(builder, Ordering::Acquire);
    }
    builder.build_node(Op::Join, memory.ty, &halves)
}
