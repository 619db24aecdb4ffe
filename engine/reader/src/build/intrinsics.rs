//! Classifies each `llvm.*` declaration once, and checks its signature.

use super::{Result, ensure};
use ecsel_ir::check::signatures::{get_signatures, matches_signature};
use ecsel_ir::*;

/// How calls of a global are lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Intrinsic {
    /// Not an intrinsic.
    #[default]
    No,
    /// Remains a call: a target intrinsic, or one that code generation rejects by name.
    Call,
    /// Declared with the wrong type, which is an error only if it is called. LLVM's auto-upgrade leaves such
    /// declarations behind.
    Misdeclared,
    Operation(Opcode),
    /// `llvm.memcpy.inline` or `llvm.memset.inline`.
    InlineOperation(Opcode),
    /// Returns its first argument.
    Identity,
    /// Has no effect, and returns zero or void.
    NoOp,
    /// Has no effect, and returns `true`.
    True,
    VectorInsert,
    VectorExtract,
    VectorReverse,
    VectorSplice,
    VectorSpliceLeft,
    VectorSpliceRight,
    VectorInterleave,
    VectorDeinterleave,
    StepVector,
}

/// The intrinsics that do not map to an opcode of the same name, with their signatures.
const SPECIAL: &[(&str, Intrinsic, &str)] = &[
    ("memcpy.inline", Intrinsic::InlineOperation(Opcode::MemCpy), "vppnb"),
    ("memset.inline", Intrinsic::InlineOperation(Opcode::MemSet), "vp1nb"),
    ("expect.with.probability", Intrinsic::Operation(Opcode::Expect), "iii?"),
    ("flt.rounds", Intrinsic::Operation(Opcode::GetRounding), "4"),
    ("launder.invariant.group", Intrinsic::Identity, "**"),
    ("strip.invariant.group", Intrinsic::Identity, "**"),
    ("ssa.copy", Intrinsic::Identity, "**"),
    // No floating-point transform looks through a `freeze`, which refines the identity.
    ("arithmetic.fence", Intrinsic::Operation(Opcode::Freeze), "ff"),
    ("annotation", Intrinsic::Identity, "**pp4"),
    ("ptr.annotation", Intrinsic::Identity, "**pp4p"),
    ("dbg", Intrinsic::NoOp, "v..."),
    ("va_end", Intrinsic::NoOp, "vp"),
    ("var.annotation", Intrinsic::NoOp, "v..."),
    ("experimental.noalias.scope.decl", Intrinsic::NoOp, "v?"),
    ("invariant.start", Intrinsic::NoOp, "p8p"),
    ("invariant.end", Intrinsic::NoOp, "vp8p"),
    ("sideeffect", Intrinsic::NoOp, "v"),
    ("donothing", Intrinsic::NoOp, "v"),
    ("fake.use", Intrinsic::NoOp, "v..."),
    ("pseudoprobe", Intrinsic::NoOp, "v..."),
    ("allow.ubsan.check", Intrinsic::True, "b1"),
    ("allow.runtime.check", Intrinsic::True, "b?"),
    ("experimental.widenable.condition", Intrinsic::True, "b"),
    ("public.type.test", Intrinsic::True, "bp?"),
    ("vector.insert", Intrinsic::VectorInsert, "VVw8"),
    ("vector.extract", Intrinsic::VectorExtract, "Vw8"),
    ("vector.reverse", Intrinsic::VectorReverse, "VV"),
    ("vector.splice", Intrinsic::VectorSplice, "VVV4"),
    ("vector.splice.left", Intrinsic::VectorSpliceLeft, "VVV4"),
    ("vector.splice.right", Intrinsic::VectorSpliceRight, "VVV4"),
    ("vector.interleave2", Intrinsic::VectorInterleave, "Vww"),
    ("vector.deinterleave2", Intrinsic::VectorDeinterleave, "?V"),
    ("stepvector", Intrinsic::StepVector, "I"),
];

/// Whether `name` is `stem`, optionally followed by mangled type suffixes.
fn is_instance(name: &str, stem: &str) -> bool {
    let is_type = |part: &str| {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_lowercase());
        part.starts_with("sl_")
            || part.starts_with("s_")
            || (1..=4).contains(&(part.len() - rest.len())) && !rest.is_empty()
    };
    let Some(rest) = name.strip_prefix(stem) else { return false };
    rest.is_empty()
        || rest.strip_prefix('.').is_some_and(|rest| stem == "dbg" || rest.split('.').next().is_some_and(is_type))
}

impl Intrinsic {
    /// Classifies the function `llvm.<name>` of type `ty`.
    pub fn classify(name: &[u8], types: &Types, ty: Type) -> Result<Self> {
        let full_name = String::from_utf8_lossy(name);
        let promoted = full_name
            .strip_prefix("experimental.")
            .filter(|rest| rest.starts_with("vector.") || rest.starts_with("stepvector"));
        let name = promoted.unwrap_or(&full_name);
        let operations = Opcode::ALL.iter().filter_map(|&opcode| {
            Some((opcode.name().strip_prefix("llvm.")?, Self::Operation(opcode), get_signatures(opcode)))
        });
        let found = SPECIAL.iter().copied().chain(operations).find(|(stem, ..)| is_instance(name, stem));
        let (result, params, _) = types.signature(ty).expect("an intrinsic has a function type");
        // An intrinsic with an unsupported type remains a call, so that the error names that type if it is called.
        let has_other_type = params.iter().chain([&result]).any(|ty| ty.kind() == Kind::Other);
        let Some((_, intrinsic, patterns)) = found.filter(|_| !has_other_type) else { return Ok(Self::Call) };
        let is_match = patterns.split(' ').any(|pattern| matches_signature(pattern, types, result, params))
            && (intrinsic != Self::Operation(Opcode::Bswap) || result.scalar_bits().is_multiple_of(16));
        ensure!(is_match, "the intrinsic llvm.{full_name} is declared with the wrong type");
        Ok(intrinsic)
    }
}
