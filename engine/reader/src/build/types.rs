//! The type constructors of the IR, with the data layout parser and the errors that both readers report.

use super::Result;
use ecsel_ir::*;

pub(crate) use ecsel_ir::check::types::*;

/// Parses a `target datalayout`. It must describe the layout that [`Types`] computes.
pub(crate) fn data_layout(text: &[u8]) -> Result<DataLayout> {
    if text.is_empty() {
        return Ok(DataLayout::default());
    }
    let text = String::from_utf8_lossy(text);
    // Without an `i128` specification, wider integers have the alignment of `i64`.
    let mut layout = DataLayout { i128_align: Align(3) };
    let mut aligns_i64 = false;
    for rule in text.split('-') {
        let fields: Vec<&str> = rule.split(':').collect();
        match fields[..] {
            ["i64", "64", ..] => aligns_i64 = true,
            ["i128", "128", ..] => layout.i128_align = Align(4),
            ["e" | "S128" | "S0" | "A0" | "G0" | "P0"] | ["m", "e"] | ["ni", ..] => {}
            ["p" | "p0", "64", "64"] | ["p" | "p0", "64", "64", _] | ["p" | "p0", "64", "64", _, "64"] => {}
            ["p270" | "p271" | "p272", ..] | ["i128", "64", ..] | ["i1", "8", ..] | ["f80", "128", ..] => {}
            ["a" | "a0", "0" | "8", ..] | ["s0", ..] => {}
            [ty, align, ..] if ty.strip_prefix(['i', 'f', 'v']) == Some(align) => {}
            [native, ..] if native.starts_with(['n', 'F']) => {}
            _ => return Err(Fault::unsupported(format_args!("`{rule}` in the data layout \"{text}\""))),
        }
    }
    match aligns_i64 {
        true => Ok(layout),
        false => Err(Fault::unsupported(format_args!("the data layout \"{text}\", which aligns i64 to 4 bytes"))),
    }
}

pub(crate) fn funclet_error() -> Fault {
    Fault::unsupported("funclets (catchswitch, catchpad, cleanuppad)")
}

pub(crate) fn special_alloca_error() -> Fault {
    Fault::unsupported("an alloca that is inalloca, swifterror or in another address space")
}
