//! Printing and parsing of instruction words.

use crate::{Field, Kind, Row, Table, Token};

/// A row whose syntax matches a statement.
#[derive(Clone, Debug)]
pub struct Match<'a> {
    /// The instruction word without its numeric fields.
    pub word: u32,
    /// The expression for each numeric field.
    pub numbers: Vec<(&'a Field, &'a str)>,
    /// The bits that named fields have determined.
    assigned_bits: u32,
    row: &'a Row,
}

fn strip_prefix_ignore_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Strips `literal` from the start of `text`. Whitespace around punctuation is ignored, and `#` is optional.
fn strip_literal<'a>(mut text: &'a str, literal: &str) -> Option<&'a str> {
    let mut needs_space = true;
    for (index, c) in literal.char_indices() {
        text = match c {
            ' ' if needs_space && !literal[index..].starts_with(" #") => text.strip_prefix([' ', '\t'])?.trim_start(),
            ' ' => text.trim_start(),
            '#' => text.strip_prefix('#').unwrap_or(text),
            '.' | '0'..='9' | 'a'..='z' => strip_prefix_ignore_case(text, c.encode_utf8(&mut [0; 4]))?,
            _ => text.trim_start().strip_prefix(c)?.trim_start(),
        };
        needs_space = c.is_ascii_alphanumeric();
    }
    Some(text)
}

impl Table {
    /// Prints `word` with the syntax of `row`, if it matches. If `symbol` is given, it replaces the last numeric field.
    pub fn print_as(&self, row: &Row, word: u32, symbol: Option<&str>) -> Option<String> {
        if word & !row.mask != row.bits {
            return None;
        }
        let is_number = |token: &Token| matches!(token, Token::Field(index) if self.fields[*index].is_number());
        let replaced = match symbol {
            Some(symbol) => Some((row.tokens.iter().rposition(is_number)?, symbol)),
            None => None,
        };
        let mut text = String::new();
        for (position, token) in row.tokens.iter().enumerate() {
            match (token, replaced) {
                (_, Some((index, symbol))) if index == position => {
                    text = text.trim_end_matches('#').to_owned() + symbol
                }
                (Token::Text(literal), _) => text += literal,
                (Token::Field(index), _) => text += &self.fields[*index].text(word)?,
            }
        }
        Some(text.replacen(' ', "\t", 1))
    }

    /// Prints `word` with the first row that matches it.
    pub fn print(&self, word: u32, symbol: Option<&str>) -> Option<String> {
        self.rows.iter().find_map(|row| self.print_as(row, word, symbol))
    }

    /// The rows that match the statement `text`, in table order.
    pub fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Match<'a>> {
        self.rows.iter().filter_map(move |row| {
            self.match_tokens(&row.tokens, text, Match { word: row.bits, numbers: Vec::new(), assigned_bits: 0, row })
        })
    }

    /// Whether the named fields of `found` are unchanged in `word`. Numeric fields may overlap them.
    pub fn keeps_names(&self, found: &Match, word: u32) -> bool {
        self.fields(found.row).all(|field| field.is_number() || field.text(word) == field.text(found.word))
    }

    fn is_register(&self, text: &str) -> bool {
        let has = |field: &Field| matches!(&field.kind, Kind::Names(names) if names.iter().flatten().any(|name| name.eq_ignore_ascii_case(text)));
        text.starts_with(char::is_alphabetic) && self.fields.iter().any(|field| field.is_register && has(field))
    }

    /// Matches `text` against `tokens`. The recursion depth is bounded by the token count of a row.
    fn match_tokens<'a>(&'a self, tokens: &[Token], text: &'a str, mut found: Match<'a>) -> Option<Match<'a>> {
        let (field, tokens) = match tokens {
            [] => return text.trim().is_empty().then_some(found),
            [Token::Text(literal), tokens @ ..] => {
                return self.match_tokens(tokens, strip_literal(text, literal)?, found);
            }
            [Token::Field(index), tokens @ ..] => (&self.fields[*index], tokens),
        };
        if let Kind::Names(names) = &field.kind {
            let mut spellings = (0..).zip(names).flat_map(|(bits, names)| names.iter().map(move |name| (bits, name)));
            return spellings.find_map(|(bits, name)| {
                let (rest, bits, mask) = (strip_prefix_ignore_case(text, name)?, field.scatter(bits), field.mask());
                ((bits ^ found.word) & mask & found.assigned_bits == 0).then_some(())?;
                self.match_tokens(
                    tokens,
                    rest,
                    Match { word: found.word | bits, assigned_bits: found.assigned_bits | mask, ..found.clone() },
                )
            });
        }
        let operand = &text[..text.find([',', ']']).unwrap_or(text.len())];
        let is_offset = matches!(tokens, [Token::Text(literal), ..] if literal.starts_with('('));
        let (number, rest) = text.split_at(if is_offset { operand.rfind('(')? } else { operand.len() });
        let number = if is_offset && number.trim().is_empty() { "0" } else { number.trim() };
        if number.is_empty() || number.starts_with(['[', '{']) || !field.is_label && self.is_register(number) {
            return None;
        }
        found.numbers.push((field, number));
        self.match_tokens(tokens, rest, found)
    }
}
