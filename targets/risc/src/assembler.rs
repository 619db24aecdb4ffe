//! Assembles one statement by matching it against the instruction table.

use crate::Isa;
use ecsel_assembler::{Assembler, Error, Value};
use ecsel_encoding::{Field, Match};
use ecsel_object::RelocKind;

/// The target-specific assembly syntax that the instruction table does not describe.
pub trait AsmDialect: Isa {
    /// Splits the operand `text` into its relocation modifier, which may be empty, and its expression.
    fn split_modifier(text: &str) -> (&str, &str);
    /// Formats `expression` with `modifier`: the inverse of `split_modifier`.
    fn format_with_modifier(modifier: &str, expression: &[u8]) -> Vec<u8>;
    /// Returns the relocation for a symbol with `modifier` in the instruction `word`.
    fn get_relocation(modifier: &str, word: u32) -> Option<RelocKind>;
    /// Returns the instruction bits that `modifier` implies, and that the syntax omits.
    fn implied_bits(_modifier: &str) -> u32 {
        0
    }
    /// Applies `modifier` to the constant `number`. Without a modifier, returns an equivalent value that `field` may be
    /// able to encode.
    fn adjust_immediate(modifier: &str, field: &Field, word: u32, number: i64) -> Option<i64>;
}

/// An encoded instruction, and its fixup if an operand is symbolic.
pub struct EncodedInst {
    pub word: u32,
    pub fixup: Option<(RelocKind, Value)>,
}

/// Encodes `text` at the current offset with the first table row that matches. Emits nothing.
pub fn assemble_statement<D: AsmDialect>(assembler: &mut Assembler, text: &str) -> Result<EncodedInst, Error> {
    let mut error = format!("unknown instruction or invalid operands in `{text}`");
    for row_match in D::table().matches(text) {
        match encode_match::<D>(assembler, &row_match) {
            Ok(assembled) => return Ok(assembled),
            Err(row_error) => error = row_error,
        }
    }
    Err(error)
}

fn encode_match<D: AsmDialect>(assembler: &mut Assembler, row_match: &Match) -> Result<EncodedInst, Error> {
    let (mut word, mut fixup) = (row_match.word, None);
    for &(field, text) in &row_match.numbers {
        let encode = move |number| field.encodings(word, number).find(|&word| D::table().keeps_names(row_match, word));
        let range_error = || format!("`{text}` does not fit in this instruction");
        if field.is_float {
            word =
                text.parse::<f64>().ok().and_then(|number| encode(number.to_bits() as i64)).ok_or_else(range_error)?;
            continue;
        }
        let (modifier, expression) = D::split_modifier(text);
        let mut value = assembler.evaluate(expression)?;
        value.modifier.take_if(|name| name == "PLT");
        let kind = D::get_relocation(modifier, word)
            .filter(|_| value.modifier.is_none() && (field.is_label || !modifier.is_empty()));
        let pc_offset =
            assembler.distance(&value).filter(|_| field.is_label && modifier.is_empty() && field.name != "page");
        word = match value.known().or(pc_offset) {
            Some(number) => {
                let unmodified = encode(number).filter(|_| modifier.is_empty());
                unmodified
                    .or_else(|| encode(D::adjust_immediate(modifier, field, word, number)?))
                    .ok_or_else(range_error)?
            }
            None => {
                fixup = Some((kind.ok_or_else(range_error)?, value));
                word | D::implied_bits(modifier)
            }
        };
    }
    Ok(EncodedInst { word, fixup })
}
