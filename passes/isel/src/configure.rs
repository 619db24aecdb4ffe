//! The `configure` pass: resolves the options, module flags and attributes of a function into its [`Settings`].

use crate::Lowering;
use ecsel_codegen::{Context, FramePointer, OptLevel, Settings};
use ecsel_ir::{AttributeUse, Body, Fault, FunctionAttributes, FunctionFlags, Global, GlobalKind, ModuleFlag};
use std::sync::Arc;

/// The cache is searched linearly, so it is cleared when it reaches this length.
const MAX_CACHED_SETTINGS: usize = 64;
/// One page, as in LLVM.
const DEFAULT_PROBE_INTERVAL: u32 = 4096;
/// The stack alignment.
const MIN_PROBE_INTERVAL: u32 = 16;

/// A per-worker cache of the settings of one module's attribute sets.
#[derive(Default)]
pub struct SettingsScratch {
    cached: Vec<(Arc<FunctionAttributes>, Settings)>,
    /// The constrained floating-point intrinsics that the module declares, in ascending order.
    constrained_intrinsics: Option<Vec<Global>>,
}

/// Computes the `settings` of `body`. Rejects attributes that request unsupported code.
pub fn configure(
    cx: &Context,
    target: &dyn Lowering,
    body: &Body,
    settings: &mut Settings,
    scratch: &mut SettingsScratch,
) -> Result<(), Fault> {
    let GlobalKind::Function { conv, attributes, .. } = cx.module.globals[body.function].kind else {
        unreachable!("a body belongs to a function")
    };
    let attributes = &cx.module.attributes(attributes).function;
    let cached = scratch.cached.iter().rev().find(|(cached, _)| Arc::ptr_eq(cached, attributes));
    *settings = match cached {
        Some(&(_, settings)) => settings,
        None => {
            let settings = resolve_settings(cx, target, attributes)?;
            if scratch.cached.len() == MAX_CACHED_SETTINGS {
                scratch.cached.clear();
            }
            scratch.cached.push((attributes.clone(), settings));
            settings
        }
    };
    settings.conv = conv;
    // LLVM inlines an `alwaysinline` function with constrained operations into a caller that is not `strictfp`.
    if calls_constrained_intrinsic(cx, body, scratch) {
        settings.flags |= FunctionFlags::STRICTFP;
        (settings.optimize, settings.allow_code_growth) = (false, false);
    }
    Ok(())
}

fn calls_constrained_intrinsic(cx: &Context, body: &Body, scratch: &mut SettingsScratch) -> bool {
    let is_constrained = |&global: &Global| cx.module.name(global).starts_with(b"llvm.experimental.constrained.");
    let intrinsics =
        scratch.constrained_intrinsics.get_or_insert_with(|| cx.module.globals.ids().filter(is_constrained).collect());
    let mut globals = body.operands.ids().filter_map(|operand| body.operands.value(operand).as_global());
    !intrinsics.is_empty() && globals.any(|global| intrinsics.binary_search(&global).is_ok())
}

fn resolve_settings(cx: &Context, target: &dyn Lowering, attributes: &FunctionAttributes) -> Result<Settings, Fault> {
    let get_string = |key| attributes.string(key).unwrap_or("");
    attributes.check_strings(AttributeUse::Definition)?;
    let parse_number = |key, default| match get_string(key) {
        "" => Ok(default),
        digits => {
            digits.parse::<u32>().map_err(|_| Fault::invalid(format_args!("\"{key}\" is not a number: \"{digits}\"")))
        }
    };
    let read_nop_count = |key| {
        u16::try_from(parse_number(key, 0)?)
            .map_err(|_| Fault::unsupported(format_args!("the attribute \"{key}\" with a value above {}", u16::MAX)))
    };
    // Before LLVM 19, these attributes only overrode module flags.
    let is_set = |flag| cx.module.int_flag(flag) == 1;
    let signing = match attributes.string("sign-return-address") {
        None if is_set("sign-return-address-all") => "all",
        None if is_set("sign-return-address") => "non-leaf",
        get_string => get_string.unwrap_or("none"),
    };
    if signing != "none"
        && (get_string("sign-return-address-key") == "b_key" || is_set("sign-return-address-with-bkey"))
    {
        return Err(Fault::unsupported("return addresses that are signed with the B key"));
    }
    let marks_targets = attributes
        .string("branch-target-enforcement")
        .map_or(is_set("branch-target-enforcement"), |value| value != "false");
    let (flags, level) = (attributes.flags, cx.options.level);
    let optimize = level != OptLevel::O0 && !flags.intersects(FunctionFlags::OPTNONE | FunctionFlags::STRICTFP);
    let size_flags = FunctionFlags::OPTSIZE | FunctionFlags::MINSIZE | FunctionFlags::COLD;
    let (cpu, feature_changes) = cx.options.select_processor(attributes);
    let probe_method = match (attributes.string("probe-stack"), cx.module.flag("probe-stack")) {
        (None, Some(ModuleFlag::String(method))) => method,
        (method, _) => method.unwrap_or(""),
    };
    // Inline probes have the same effect as these routines. Any other routine may do more than probe.
    if !matches!(probe_method, "" | "inline-asm" | "__rust_probestack" | "__zig_probe_stack") {
        return Err(Fault::unsupported(format_args!("the attribute \"probe-stack\"=\"{probe_method}\"")));
    }
    let default_probe_size = u32::try_from(cx.module.int_flag("stack-probe-size")).ok().filter(|&size| size != 0);
    Ok(Settings {
        optimize,
        allow_code_growth: optimize && level != OptLevel::O1 && !flags.intersects(size_flags),
        flags,
        conv: Default::default(),
        features: target.parse_features(cpu, feature_changes)?,
        frame_pointer: match get_string("frame-pointer") {
            "" | "none" => FramePointer::None,
            "non-leaf" | "non-leaf-no-reserve" => FramePointer::NonLeaf,
            _ => FramePointer::All,
        },
        probe_interval: if probe_method.is_empty() {
            0
        } else {
            parse_number("stack-probe-size", default_probe_size.unwrap_or(DEFAULT_PROBE_INTERVAL))?
                .max(MIN_PROBE_INTERVAL)
        },
        realign_stack: attributes.string("stackrealign").is_some() || attributes.stack_align.is_some(),
        signs_return_address: signing != "none",
        signs_in_leaves: signing == "all",
        protect_branches: marks_targets || cx.module.int_flag("cf-protection-branch") != 0,
        jump_tables: get_string("no-jump-tables") != "true",
        calls_runtime_through_got: cx.module.int_flag("RtLibUseGOT") != 0,
        instrumented: attributes.strings.iter().any(|(key, _)| key.starts_with("instrument-function-")),
        fentry: get_string("fentry-call") == "true",
        patchable_entry: read_nop_count("patchable-function-entry")?,
        patchable_prefix: read_nop_count("patchable-function-prefix")?,
    })
}
