//! The tables of attributes of functions, calls, parameters and results, with their inlining rules.

use super::{NameTable, is_front_end_name};
use crate::{Fault, FunctionAttributes, FunctionFlags, ParamFlags};
use InlineRule::*;

/// How an attribute of a callee constrains inlining.
///
/// The merge rule is the same for all: the caller keeps its own attributes. Where LLVM would copy an attribute to the
/// caller, the rule is `Required`, and the call stays a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InlineRule {
    /// No constraint: it describes the callee's entry point, or permits something.
    Free,
    /// The caller must have it with the same value, unless the call is `alwaysinline`.
    Preferred,
    /// The caller must have it with the same value.
    Required,
    /// The callee is never inlined.
    Never,
    /// The caller's protection level must be at least the callee's. An `alwaysinline` callee may also be inlined
    /// into a caller without any, since `no_stack_protector` functions rely on that.
    StackProtector,
    /// Both must have it or neither. An `alwaysinline` callee without it may be inlined if it does no floating-point
    /// arithmetic, which the optimiser would move across changes of the rounding mode.
    StrictFloat,
    /// `Required`, and `"no-builtins"` in the caller also satisfies it.
    NoBuiltin,
    /// The caller must have all the callee's target features, unless the call is `alwaysinline`. In either case the
    /// callee's own calls must keep their vector ABI.
    TargetFeatures,
}

/// The effect of an enum attribute on compilation.
#[derive(Clone, Copy)]
pub enum AttributeEffect {
    Param(ParamFlags),
    Function(FunctionFlags, InlineRule),
    /// It has a type, and sets these flags.
    Pointee(ParamFlags),
    Align,
    StackAlign,
    Dereferenceable,
    AllocSize,
    Memory,
    Captures,
    UnwindTable,
    /// The spelling of `"denormal-fp-math"` from LLVM 23 on.
    DenormalMode,
    /// An optimisation hint that is safe to ignore, or an attribute that only LLVM's IR passes read.
    Hint,
    Rejected,
}

/// Every enum attribute, in the order of its number in bitcode, which starts at one. The readers reject any other.
#[rustfmt::skip]
pub const ENUM_ATTRIBUTES: &[(&str, AttributeEffect)] = {
    use {AttributeEffect::*, FunctionFlags as F, ParamFlags as P};
    &[
        ("align", Align), ("alwaysinline", Function(F::ALWAYSINLINE, Free)), ("byval", Pointee(P::BYVAL)),
        ("inlinehint", Function(F::INLINEHINT, Free)), ("inreg", Param(P::INREG)),
        ("minsize", Function(F::MINSIZE, Free)), ("naked", Function(F::NAKED, Never)), ("nest", Param(P::NEST)),
        ("noalias", Param(P::NOALIAS)), ("nobuiltin", Function(F::NOBUILTIN, Free)),
        // 11
        ("nocapture", Param(P::NOCAPTURE)), ("noduplicate", Function(F::NODUPLICATE, Free)),
        ("noimplicitfloat", Function(F::NOIMPLICITFLOAT, Preferred)), ("noinline", Function(F::NOINLINE, Free)),
        ("nonlazybind", Function(F::NONLAZYBIND, Free)), ("noredzone", Function(F::NOREDZONE, Preferred)),
        ("noreturn", Function(F::NORETURN, Free)), ("nounwind", Function(F::NOUNWIND, Free)),
        ("optsize", Function(F::OPTSIZE, Free)), ("readnone", Param(P::READNONE)),
        // 21
        ("readonly", Param(P::READONLY)), ("returned", Param(P::RETURNED)),
        ("returns_twice", Function(F::RETURNS_TWICE, Free)), ("signext", Param(P::SIGNEXT)), ("alignstack", StackAlign),
        ("ssp", Function(F::SSP, StackProtector)), ("sspreq", Function(F::SSPREQ, StackProtector)),
        ("sspstrong", Function(F::SSPSTRONG, StackProtector)), ("sret", Pointee(P::SRET)), ("sanitize_address", Hint),
        // 31
        ("sanitize_thread", Hint), ("sanitize_memory", Hint), ("uwtable", UnwindTable), ("zeroext", Param(P::ZEROEXT)),
        ("builtin", Function(F::BUILTIN, Free)), ("cold", Function(F::COLD, Free)),
        ("optnone", Function(F::OPTNONE, Free)), ("inalloca", Rejected), ("nonnull", Param(P::NONNULL)),
        ("jumptable", Hint),
        // 41
        ("dereferenceable", Dereferenceable), ("dereferenceable_or_null", Hint),
        ("convergent", Function(F::CONVERGENT, Free)), ("safestack", Rejected), ("argmemonly", Hint),
        ("swiftself", Rejected), ("swifterror", Rejected), ("norecurse", Hint), ("inaccessiblememonly", Hint),
        ("inaccessiblemem_or_argmemonly", Hint),
        // 51
        ("allocsize", AllocSize), ("writeonly", Param(P::WRITEONLY)), ("speculatable", Hint),
        ("strictfp", Function(F::STRICTFP, StrictFloat)), ("sanitize_hwaddress", Hint),
        ("nocf_check", Function(F::NOCF_CHECK, Free)), ("optforfuzzing", Hint), ("shadowcallstack", Rejected),
        ("speculative_load_hardening", Rejected), ("immarg", Hint),
        // 61
        ("willreturn", Function(F::WILLRETURN, Free)), ("nofree", Hint), ("nosync", Hint),
        ("sanitize_memtag", Rejected), ("preallocated", Rejected), ("nomerge", Function(F::NOMERGE, Free)),
        ("null_pointer_is_valid", Function(F::NULL_POINTER_IS_VALID, Required)), ("noundef", Param(P::NOUNDEF)),
        ("byref", Hint), ("mustprogress", Hint),
        // 71
        ("nocallback", Hint), ("hot", Function(F::HOT, Free)), ("noprofile", Hint), ("vscale_range", Hint),
        ("swiftasync", Rejected), ("nosanitize_coverage", Hint), ("elementtype", Pointee(P::empty())),
        ("disable_sanitizer_instrumentation", Hint), ("nosanitize_bounds", Hint), ("allocalign", Hint),
        // 81
        ("allocptr", Hint), ("allockind", Hint), ("presplitcoroutine", Rejected), ("fn_ret_thunk_extern", Rejected),
        ("skipprofile", Hint), ("memory", Memory), ("nofpclass", Hint), ("optdebug", Hint), ("writable", Hint),
        ("coro_only_destroy_when_complete", Hint),
        // 91
        ("dead_on_unwind", Hint), ("range", Hint), ("sanitize_numerical_stability", Hint), ("initializes", Hint),
        ("hybrid_patchable", Rejected), ("sanitize_realtime", Hint), ("sanitize_realtime_blocking", Hint),
        ("coro_elide_safe", Hint), ("noext", Hint), ("nodivergencesource", Hint),
        // 101
        ("sanitize_type", Hint), ("captures", Captures), ("dead_on_return", Hint), ("sanitize_alloc_token", Hint),
        ("nocreateundeforpoison", Hint), ("denormal_fpenv", DenormalMode), ("nooutline", Hint), ("flatten", Hint),
        ("noipa", Function(F::NOINLINE.union(F::NOIPA), Free)),
    ]
};

/// The effect of a string attribute of a function or call on compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum StringEffect {
    Implemented(InlineRule),
    Hint,
    /// It changes only the function's own code, so declarations and calls may have it.
    RejectedOnDefinition,
    /// On a definition, on a call, and on a declaration that is called.
    Rejected,
}

/// String attributes of parameters and results are not listed: LLVM reads none on the supported targets.
static STRING_ATTRIBUTES: NameTable<StringEffect> = NameTable::new({
    use StringEffect::*;
    &[
        (Implemented(TargetFeatures), "target-cpu, target-features"),
        (Implemented(NoBuiltin), "no-builtins, no-builtin-*"),
        (
            Implemented(Required),
            "probe-stack, stack-probe-size, no-jump-tables, denormal-fp-math, denormal-fp-math-f32",
        ),
        (
            Implemented(Preferred),
            "stack-protector-buffer-size, sign-return-address, sign-return-address-key, branch-target-enforcement",
        ),
        (Implemented(Never), "instrument-function-entry, instrument-function-exit"),
        (
            Implemented(Free),
            "frame-pointer, stackrealign, disable-tail-calls, fentry-call, patchable-function-entry,
            patchable-function-prefix, instrument-function-entry-inlined, instrument-function-exit-inlined,
            dontcall-error, dontcall-warn, trap-func-name",
        ),
        // Permissions to compute less precisely.
        (
            Hint,
            "no-trapping-math, no-infs-fp-math, no-nans-fp-math, no-signed-zeros-fp-math, approx-func-fp-math,
            unsafe-fp-math, less-precise-fpmad, reciprocal-estimates, correctly-rounded-divide-sqrt-fp-math,
            fp-contract",
        ),
        // Tuning.
        (
            Hint,
            "tune-cpu, prefer-vector-width, min-legal-vector-width, no-inline-line-tables, function-inline-*,
            inline-max-stacksize, call-inline-cost, call-threshold-bonus, inline-remark, loader-replaceable,
            nooutline",
        ),
        // Properties that the generated code always has, and parameters of features that are rejected themselves.
        (
            Hint,
            "guarded-control-stack, no-stack-arg-probe, xray-skip-entry, xray-skip-exit,
            xray-ignore-loops, xray-log-args",
        ),
        // Read only by LLVM's IR passes and by front ends.
        (
            Hint,
            "alloc-family, alloc-variant-zeroed, modular-format, vector-function-abi-variant, _ZGV*, llvm.assume,
            use-sample-profile, profile-sample-accurate, sample-profile-suffix-elision-policy, memprof,
            sanitize_thread_no_checking_at_run_time, no_sanitize_thread, cfi-canonical-jump-table, thunk,
            fmv-features, uniform-work-group-size, kernel, omp_target_*, ompx_*, gc-leaf-function, enzyme*,
            bpf_fastcall, guard_nocf, objc_arc_inert, swift_async_fp, wasm-*, amdgpu-*, nvptx-*, darwin-stkchk-*,
            no-prototype, strictfp",
        ),
        (
            RejectedOnDefinition,
            "split-stack, zero-call-used-regs, function-instrument, xray-instruction-threshold, mnop-mcount,
            mrecord-mcount, interrupt, no_caller_saved_registers, use-soft-float, patchable-function,
            patchable-function-entry-section, implicit-section-name, indirect-tls-seg-refs, no-realign-stack,
            warn-stack-size, hw-shadow-stack, branch-protection-pauth-lr, ptrauth-*, aarch64-jump-table-hardening,
            aarch64_pstate_sm_body, aarch64_pstate_sm_compatible, aarch64_za_state_agnostic, aarch64_new_*,
            aarch64_pstate_za_new, backchain, packed-stack, save-reg-params, marked_for_windows_hot_patching,
            no-frame-pointer-elim, no-frame-pointer-elim-non-leaf",
        ),
        // These change the calling convention.
        (Rejected, "no_callee_saved_registers, aarch64_*, riscv_*, riscv-*"),
    ]
});

/// Values with which a string attribute requests the default behaviour.
const DEFAULT_VALUES: [&str; 3] = ["false", "skip", "xray-never"];

/// The context in which a function's attributes are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttributeUse {
    Definition,
    /// A call, or the function that it calls.
    Call,
}

impl FunctionAttributes {
    /// Adds a string attribute, and sets the summary flags that let passes avoid a string look-up.
    pub fn add_string(&mut self, key: Box<str>, value: Box<str>) {
        self.flags |= match &*key {
            "dontcall-error" => FunctionFlags::DONTCALL,
            "dontcall-warn" => FunctionFlags::DONTCALL_WARN,
            "trap-func-name" if !value.is_empty() => FunctionFlags::HAS_TRAP_FUNCTION,
            "denormal-fp-math" | "denormal-fp-math-f32" if !value.split(',').all(|mode| mode == "ieee") => {
                FunctionFlags::MAY_FLUSH_DENORMALS
            }
            _ if key.starts_with("no-builtin") => FunctionFlags::RESTRICTS_BUILTINS,
            _ if is_rejected(&key, &value, AttributeUse::Call) => FunctionFlags::HAS_REJECTED_STRING,
            _ => FunctionFlags::empty(),
        };
        self.strings.push((key, value));
    }

    /// Rejects the first string attribute that is neither implemented nor a hint for `usage`.
    pub fn check_strings(&self, usage: AttributeUse) -> Result<(), Fault> {
        match self.strings.iter().find(|(key, value)| is_rejected(key, value, usage)) {
            Some((key, _)) => Err(Fault::unsupported(format_args!("the attribute \"{key}\""))),
            None => Ok(()),
        }
    }

    /// Whether this function's calls of the C library function `name` may be replaced with equivalent code.
    #[inline]
    pub fn allows_builtin(&self, name: &[u8]) -> bool {
        let forbids = |key: &str| key == "no-builtins" || key.as_bytes().strip_prefix(b"no-builtin-") == Some(name);
        !self.flags.contains(FunctionFlags::RESTRICTS_BUILTINS) || !self.strings.iter().any(|(key, _)| forbids(key))
    }

    /// The inlining rule of each attribute of this function that `caller` lacks or has with another value.
    pub fn find_unmatched_rules(&self, caller: &Self) -> impl Iterator<Item = InlineRule> {
        let missing_flags = self.flags - caller.flags;
        let flag_rules = ENUM_ATTRIBUTES.iter().filter_map(move |&(_, effect)| match effect {
            AttributeEffect::Function(flags, rule) if missing_flags.intersects(flags) => Some(rule),
            AttributeEffect::Function(flags, Never) if self.flags.intersects(flags) => Some(Never),
            _ => None,
        });
        let string_rules = self.strings.iter().filter_map(|(key, value)| {
            let is_matched = caller.string(key).map_or(matches!(&**value, "false" | "none"), |own| own == &**value);
            match get_string_effect(key) {
                StringEffect::Implemented(rule) => (rule == Never || !is_matched).then_some(rule),
                // Keep the callee as a function, so that compiling it reports the unsupported attribute.
                _ => is_rejected(key, value, AttributeUse::Definition).then_some(Never),
            }
        });
        flag_rules.chain(string_rules)
    }
}

fn get_string_effect(key: &str) -> StringEffect {
    STRING_ATTRIBUTES.get(key).unwrap_or(if is_front_end_name(key) {
        StringEffect::Hint
    } else {
        StringEffect::Rejected
    })
}

fn is_rejected(key: &str, value: &str, usage: AttributeUse) -> bool {
    let is_unsupported = match get_string_effect(key) {
        StringEffect::Implemented(_) | StringEffect::Hint => false,
        StringEffect::RejectedOnDefinition => usage == AttributeUse::Definition,
        StringEffect::Rejected => true,
    };
    is_unsupported && !DEFAULT_VALUES.contains(&value)
}
