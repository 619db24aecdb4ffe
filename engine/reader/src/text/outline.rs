//! Locates the top-level statements of textual IR without parsing them.

use super::lexer::{Ident, Lexer};
use super::{Index, SymbolTable};
use crate::build::{Result, ensure};
use ecsel_ir::{Block, Fault, Global};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `target`, `source_filename` or `module asm`.
    Header,
    Type,
    Comdat,
    Attributes,
    NamedMetadata,
    /// A variable, alias or ifunc.
    Variable,
    Declaration,
    /// With its body, from the opening brace to just after the closing one.
    Definition(Range<usize>),
    /// Numbered metadata, a summary entry or a use-list order, none of which the serial phase parses.
    Unparsed,
}

pub(super) struct Statement {
    pub kind: Kind,
    /// From its first token to the first token of the next statement.
    pub bytes: Range<usize>,
}

/// Lists the statements, and numbers the globals and the named types in their order.
pub(super) fn scan(lexer: &mut Lexer, index: &mut Index) -> Result<Vec<Statement>> {
    let (mut statements, mut globals) = (Vec::<Statement>::new(), 0);
    while !lexer.rest().is_empty() {
        let start = lexer.position;
        lexer.error_position = start;
        let mut add_global = |ident: Ident| {
            ensure!(index.globals.insert(&ident, Global::new(globals)), "redefinition of global `@{ident}`");
            globals += 1;
            Ok(())
        };
        let mut probe = lexer.clone();
        let kind = match lexer.peek_byte(0) {
            sigil @ (b'%' | b'@' | b'$' | b'!' | b'^') => match (sigil, probe.parse_ident(1), probe.eat(b'=')) {
                (_, Err(_), _) | (_, _, false) => None,
                (b'@', Ok(ident), _) => add_global(ident).map(|()| Some(Kind::Variable))?,
                (b'%', Ok(ident), _) => {
                    ensure!(index.type_numbers.insert(&ident, index.types.len()), "redefinition of type `%{ident}`");
                    index.types.push(None);
                    Some(Kind::Type)
                }
                (b'$', ..) => Some(Kind::Comdat),
                (b'!', Ok(Ident::Number(number)), _) => {
                    ensure!(index.nodes.insert(number, probe.position), "redefinition of metadata `!{number}`");
                    Some(Kind::Unparsed)
                }
                (b'!', ..) => Some(Kind::NamedMetadata),
                _ => Some(Kind::Unparsed),
            },
            _ => match lexer.peek_word() {
                b"target" | b"source_filename" | b"module" => Some(Kind::Header),
                b"attributes" => Some(Kind::Attributes),
                b"uselistorder" | b"uselistorder_bb" => Some(Kind::Unparsed),
                word @ (b"declare" | b"define") => {
                    while lexer.peek_byte(0) != b'@' {
                        lexer.skip_token()?;
                    }
                    add_global(lexer.parse_ident(1)?)?;
                    Some(if word == b"define" { Kind::Definition(skip_definition(lexer)?) } else { Kind::Declaration })
                }
                _ => None,
            },
        };
        match (kind, statements.last_mut()) {
            // The previous statement is never parsed, so check here that this line continues it.
            (None, Some(last @ Statement { kind: Kind::Unparsed, .. })) => {
                let mut probe = Lexer::new(lexer.text, last.bytes.start);
                while probe.position < start && !matches!(probe.peek_byte(0), b'(' | b'{') {
                    probe.skip_token()?;
                }
                if probe.position >= start || probe.skip_group().is_err() || probe.position <= start {
                    return Err(lexer.create_expected_error("a definition or declaration"));
                }
                (lexer.position, last.bytes.end) = (probe.position, probe.position);
            }
            (None, None | Some(Statement { kind: Kind::Definition(_), .. })) => {
                return Err(lexer.create_expected_error("a definition or declaration"));
            }
            (None, Some(last)) => {
                skip_line(lexer);
                last.bytes.end = lexer.position;
            }
            (Some(kind), last) => {
                if !matches!(kind, Kind::Definition(_)) {
                    skip_line(lexer);
                }
                match last {
                    // Keep only the last of consecutive unparsed statements, of which there may be millions.
                    Some(last @ Statement { kind: Kind::Unparsed, .. }) => {
                        *last = Statement { kind, bytes: start..lexer.position }
                    }
                    _ => statements.push(Statement { kind, bytes: start..lexer.position }),
                }
            }
        }
    }
    Ok(statements)
}

/// Advances to the first token after the next newline that is outside a string.
fn skip_line(lexer: &mut Lexer) {
    loop {
        let rest = lexer.rest();
        match memchr::memchr3(b'\n', b';', b'"', rest) {
            Some(offset) if rest[offset] == b'"' => {
                lexer.position += memchr::memchr(b'"', &rest[offset + 1..]).map_or(rest.len(), |len| offset + len + 2)
            }
            end => return lexer.advance(end.unwrap_or(rest.len())),
        }
    }
}

/// Skips a definition from its parameter list on, and returns the byte range of its body.
fn skip_definition(lexer: &mut Lexer) -> Result<Range<usize>> {
    let line = &lexer.rest()[..memchr::memchr2(b'\n', b';', lexer.rest()).unwrap_or(0)];
    if line.ends_with(b" {") && memchr::memchr(b'{', line) == Some(line.len() - 1) {
        lexer.position += line.len() - 1;
    } else {
        lexer.skip_group()?;
        while lexer.peek_byte(0) != b'{' {
            // An attachment may be an inline tuple.
            if lexer.skip_token()? == b'!' && lexer.peek_byte(0) == b'{' {
                lexer.skip_group()?;
            }
        }
    }
    let (start, mut depth) = (lexer.position, 0usize);
    loop {
        let rest = lexer.rest();
        let offset =
            memchr::memchr3(b'{', b'}', b'"', rest).ok_or_else(|| Fault::invalid("a function has no closing brace"))?;
        let is_in_comment = memchr::memrchr2(b'\n', b';', &rest[..offset]).is_some_and(|mark| rest[mark] == b';');
        let end = if is_in_comment { b'\n' } else { rest[offset] };
        lexer.position += offset + 1;
        match end {
            b'{' => depth += 1,
            b'}' if depth > 1 => depth -= 1,
            b'}' => break,
            _ => lexer.position += memchr::memchr(end, lexer.rest()).map_or(lexer.rest().len(), |len| len + 1),
        }
    }
    let end = lexer.position;
    lexer.advance(0);
    Ok(start..end)
}

/// Maps each label in `body` to its block.
pub(super) fn labels(text: &[u8], body: Range<usize>) -> Result<SymbolTable<Block>> {
    let (mut lexer, mut labels, mut terminators) = (Lexer::new(text, body.start), SymbolTable::default(), 0);
    while lexer.position < body.end {
        let (mut probe, word) = (lexer.clone(), lexer.peek_word());
        lexer.skip_token()?;
        if lexer.peek_byte(0) == b':' {
            labels.insert(&probe.parse_ident(0)?, Block::new(terminators));
        } else if let b"ret" | b"br" | b"switch" | b"indirectbr" | b"invoke" | b"callbr" | b"resume" | b"unreachable" =
            word
        {
            terminators += 1;
        }
    }
    Ok(labels)
}
