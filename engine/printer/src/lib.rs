//! Prints the IR as text that LLVM 22 and the text reader accept.
//!
//! Values are named after their ids. Intrinsics that are opcodes are printed without type suffixes or declarations,
//! which LLVM infers. The only metadata printed is module flags, string lists, `!associated` on variables, and branch
//! weights.

mod globals;
mod instructions;
mod values;

use ecsel_ir::{Body, Module};
use std::fmt::{Display, from_fn};

/// The module and the body in which values are resolved.
#[derive(Clone, Copy)]
struct Printer<'a> {
    module: &'a Module,
    body: &'a Body,
}

/// A function's definition.
pub fn function<'a>(module: &'a Module, body: &'a Body) -> impl Display {
    from_fn(move |f| Printer { module, body }.write_definition(f))
}

/// One block of a function, with its label.
pub fn block<'a>(module: &'a Module, body: &'a Body, block: ecsel_ir::Block) -> impl Display {
    from_fn(move |f| Printer { module, body }.write_block(f, block))
}

/// The module without its function definitions, which may follow in any order. Only the globals that satisfy
/// `is_included` are printed.
pub fn module(module: &Module, is_included: impl Fn(ecsel_ir::Global) -> bool) -> impl Display {
    from_fn(move |f| Printer { module, body: &Body::default() }.write_module(f, &is_included))
}

/// Formats `items` as a comma-separated list.
fn list<T: Display>(items: impl Iterator<Item = T> + Clone) -> impl Display {
    from_fn(move |f| {
        items
            .clone()
            .enumerate()
            .try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}

/// Formats `word` followed by a space, or nothing if it is empty.
fn word(word: &str) -> impl Display {
    from_fn(move |f| if word.is_empty() { Ok(()) } else { write!(f, "{word} ") })
}

fn word_if(condition: bool, text: &str) -> impl Display {
    word(if condition { text } else { "" })
}

fn quoted(bytes: &[u8]) -> impl Display {
    from_fn(move |f| {
        f.write_str("\"")?;
        for &byte in bytes {
            match byte {
                b' '..=b'~' if !matches!(byte, b'"' | b'\\') => write!(f, "{}", byte as char)?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_str("\"")
    })
}

/// A name, in quotes if it needs them.
fn name(bytes: &[u8]) -> impl Display {
    let is_identifier_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$-".contains(byte);
    from_fn(move |f| {
        match bytes.iter().all(is_identifier_byte) && bytes.first().is_some_and(|first| !first.is_ascii_digit()) {
            true => write!(f, "{}", bytes.escape_ascii()),
            false => write!(f, "{}", quoted(bytes)),
        }
    })
}
