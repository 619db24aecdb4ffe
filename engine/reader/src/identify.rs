//! Detects inputs that are not LLVM IR, and normalises the encoding and line endings of text.

use crate::{Diagnostic, Input};
use ecsel_ir::Fault;

/// The magic numbers of binary formats, with a description for the error message.
const MAGIC: &[(&[u8], &str)] = &[
    (b"\x7fELF", "an ELF object or executable, which is compiled already"),
    (b"\xcf\xfa\xed\xfe", "a Mach-O object or executable, which is compiled already"),
    (b"MZ\x90", "a Windows executable"),
    (b"\0asm", "a WebAssembly module"),
    (b"!<arch>\n", "an archive, whose members `ecsel --out-dir` compiles"),
    (b"!<thin>\n", "a thin archive"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a zip archive"),
    (b"CPCH", "a precompiled header"),
];

/// The leading tokens of other text formats, with a description for the error message.
const FIRST_WORDS: &[(&str, &str)] = &[
    ("#! #[ fn pub use mod impl", "Rust source, which `cargo ecsel` compiles"),
    (".file .text .data .section .globl .global .intel_syntax .arch .attribute", "assembly"),
    (
        "# // /* int void char long unsigned double static extern const typedef struct enum class template namespace using",
        "source code; `ecsel-cc` compiles C and C++",
    ),
];

fn not_ir_error(kind: &str) -> Fault {
    Fault::invalid(format_args!("the file is not LLVM IR: it is {kind}"))
}

/// Converts `input`, which is not bitcode, to UTF-8 text with line feeds.
pub(crate) fn normalize_text(input: Input) -> Result<Input, Fault> {
    if let Some((_, kind)) = MAGIC.iter().find(|(magic, _)| input.starts_with(magic)) {
        return Err(not_ir_error(kind));
    }
    let from_utf16 = |unit: fn([u8; 2]) -> u16| -> Input {
        Box::new(
            String::from_utf16_lossy(&Vec::from_iter(input[2..].as_chunks().0.iter().copied().map(unit))).into_bytes(),
        )
    };
    let input = match **input {
        [0xff, 0xfe, ..] => from_utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => from_utf16(u16::from_be_bytes),
        _ => input,
    };
    if input.iter().take(256).any(|&byte| byte == 0) {
        return Err(not_ir_error("neither bitcode nor text"));
    }
    Ok(match memchr::memchr(b'\n', &input) {
        Some(_) => input,
        None => Box::new(Vec::from_iter(input.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }))),
    })
}

/// Refines a parse `error` if `text` is in another language or is IR for an unsupported target.
pub(crate) fn refine_error(text: &[u8], error: Diagnostic) -> Diagnostic {
    let start = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    let starts_with = |word: &str| {
        let is_whole =
            |rest: &[u8]| !word.ends_with(char::is_alphabetic) || !rest.first().is_some_and(u8::is_ascii_alphanumeric);
        start.strip_prefix(word.as_bytes()).is_some_and(is_whole)
    };
    if let Some((_, kind)) = FIRST_WORDS.iter().find(|(words, _)| words.split(' ').any(starts_with)) {
        return not_ir_error(kind).into();
    }
    const TRIPLE: &[u8] = b"target triple = \"";
    let triple = memchr::memmem::find(text, TRIPLE)
        .and_then(|offset| text[offset + TRIPLE.len()..].split(|&byte| byte == b'"').next());
    match error.location.as_ref().filter(|location| location.text.starts_with("target datalayout")) {
        Some(_) => Diagnostic { fault: add_target_triple(error.fault, triple.unwrap_or_default()), ..error },
        None => error,
    }
}

/// Adds the target `triple` to an unsupported data layout error.
pub(crate) fn add_target_triple(fault: Fault, triple: &[u8]) -> Fault {
    match fault {
        Fault::Unsupported(description) if !triple.is_empty() => {
            Fault::unsupported(format_args!("IR for the target {}: {description}", triple.escape_ascii()))
        }
        fault => fault,
    }
}
