//! The lexer for textual IR.
//!
//! There are no token objects: the parser requests the kind of token that it expects. Between calls, the position is
//! always at the start of a token.

use crate::build::Result;
use ecsel_ir::Fault;
use std::borrow::Cow;

const IS_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'$' | b'.' | b'_');
        byte += 1;
    }
    table
};

/// The maximum number of bytes of a token that an error message quotes after the first.
const MAX_QUOTED_TOKEN_LENGTH: usize = 40;

#[inline(always)]
pub(super) fn is_name_byte(byte: u8) -> bool {
    IS_NAME[usize::from(byte)]
}

/// An identifier after `%`, `@` or `$`, or before the colon of a label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Ident<'a> {
    Number(u32),
    Name(Cow<'a, [u8]>),
}

impl std::fmt::Display for Ident<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.escape_ascii().fmt(f),
        }
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    pub text: &'a [u8],
    pub position: usize,
    /// The position for error reports: the unexpected token, or else the start of the statement.
    pub error_position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], position: usize) -> Self {
        let mut lexer = Self { text, position, error_position: position };
        lexer.advance(0);
        lexer
    }

    /// The byte at `position + offset`, or zero past the end of the text.
    #[inline(always)]
    pub fn peek_byte(&self, offset: usize) -> u8 {
        self.text.get(self.position + offset).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    /// Skips `len` bytes and the whitespace and comments after them.
    #[inline(always)]
    pub fn advance(&mut self, len: usize) {
        self.position += len;
        self.position += usize::from(self.peek_byte(0) == b' ');
        if matches!(self.peek_byte(0), 0..=b' ' | b';' | b'/') {
            self.skip_space();
        }
    }

    #[inline(never)]
    fn skip_space(&mut self) {
        loop {
            let rest = self.rest();
            self.position += match rest {
                [b' ' | b'\n' | b'\t' | b'\r', ..] => rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count(),
                [b';', ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', ..] => memchr::memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4),
                _ => return,
            };
        }
    }

    #[cold]
    #[inline(never)]
    pub fn create_expected_error(&mut self, description: &str) -> Fault {
        self.error_position = self.position;
        let len = 1 + self
            .rest()
            .iter()
            .skip(1)
            .take(MAX_QUOTED_TOKEN_LENGTH)
            .take_while(|&&byte| is_name_byte(byte) && self.peek_byte(0) > b' ')
            .count();
        match self.rest().get(..len) {
            Some(found) => Fault::invalid(format_args!("expected {description}, found `{}`", found.escape_ascii())),
            None => Fault::invalid(format_args!("expected {description}, found the end of the file")),
        }
    }

    /// Returns `fault`, and sets the error position to `position`.
    #[cold]
    pub fn set_error_position(&mut self, position: usize, fault: Fault) -> Fault {
        self.error_position = position;
        fault
    }

    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek_byte(0) == punctuation;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected_punctuation(punctuation)) }
    }

    #[cold]
    #[inline(never)]
    fn expected_punctuation(&mut self, punctuation: u8) -> Fault {
        self.create_expected_error(&format!("`{}`", punctuation as char))
    }

    /// The next word, which may be empty, without consuming it.
    #[inline(always)]
    pub fn peek_word(&self) -> &'a [u8] {
        let rest = self.rest();
        &rest[..rest.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(rest.len())]
    }

    #[inline(always)]
    pub fn at_word(&self, word: &str) -> bool {
        self.rest().starts_with(word.as_bytes())
            && !is_name_byte(self.peek_byte(word.len()))
            && self.peek_byte(word.len()) != b':'
    }

    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.at_word(word);
        if found {
            self.advance(word.len());
        }
        found
    }

    #[inline(always)]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.create_expected_error(&format!("`{word}`"))) }
    }

    /// Consumes and returns the element of `choices` whose `keyword` comes next. An empty keyword never matches.
    pub fn eat_keyword<T: Copy>(&mut self, choices: &[T], keyword: impl Fn(T) -> &'static str) -> Option<T> {
        let word = Some(self.peek_word()).filter(|word| !word.is_empty())?;
        let found = choices.iter().copied().find(|&choice| keyword(choice).as_bytes() == word)?;
        self.advance(word.len());
        Some(found)
    }

    /// The value and the length of the decimal number at `position + offset`, if it has 1 to 19 digits.
    #[inline(always)]
    pub fn peek_decimal(&self, offset: usize) -> Option<(u64, usize)> {
        let (mut value, mut len) = (0u64, 0);
        while let digit @ ..=9 = self.peek_byte(offset + len).wrapping_sub(b'0') {
            (value, len) = (value.wrapping_mul(10).wrapping_add(digit.into()), len + 1);
        }
        ((1..=19).contains(&len) && !is_name_byte(self.peek_byte(offset + len))).then_some((value, len))
    }

    #[inline(always)]
    pub fn parse_number(&mut self) -> Result<u64> {
        let (value, len) = self.peek_decimal(0).ok_or_else(|| self.create_expected_error("a number"))?;
        self.advance(len);
        Ok(value)
    }

    pub fn parse_parenthesized_number(&mut self) -> Result<u64> {
        self.expect(b'(')?;
        let number = self.parse_number()?;
        self.expect(b')').map(|()| number)
    }

    pub fn parse_string(&mut self) -> Result<Cow<'a, [u8]>> {
        let len = self.rest().strip_prefix(b"\"").and_then(|rest| memchr::memchr(b'"', rest));
        let len = len.ok_or_else(|| self.create_expected_error("a string"))?;
        let raw = &self.rest()[1..=len];
        self.advance(len + 2);
        Ok(if memchr::memchr(b'\\', raw).is_some() { unescape(raw).into() } else { raw.into() })
    }

    /// Parses a name or a number after a sigil of `skip` bytes.
    #[inline(always)]
    pub fn parse_ident(&mut self, skip: usize) -> Result<Ident<'a>> {
        match self.peek_decimal(skip) {
            Some((number, len)) if number <= u32::MAX.into() => {
                self.advance(skip + len);
                Ok(Ident::Number(number as u32))
            }
            _ => self.parse_name(skip).map(Ident::Name),
        }
    }

    pub fn parse_name(&mut self, skip: usize) -> Result<Cow<'a, [u8]>> {
        self.position += skip;
        match self.peek_word() {
            [] if self.peek_byte(0) == b'"' => self.parse_string(),
            [] => Err(self.create_expected_error("a name")),
            word => {
                self.advance(word.len());
                Ok(word.into())
            }
        }
    }

    /// Skips one token, and returns its first byte.
    pub fn skip_token(&mut self) -> Result<u8> {
        let first = self.peek_byte(0);
        match first {
            b'"' => drop(self.parse_string()?),
            b'%' | b'@' => drop(self.parse_name(1)?),
            _ if self.rest().is_empty() => return Err(self.create_expected_error("a token")),
            _ => self.advance(self.peek_word().len().max(1)),
        }
        Ok(first)
    }

    /// Skips to the next comma or closing bracket at the current nesting depth.
    pub fn skip_item(&mut self) -> Result<()> {
        let mut depth = 0usize;
        while depth > 0 || !matches!(self.peek_byte(0), b',' | b')' | b'}' | b']' | b'>') {
            match self.skip_token()? {
                b'(' | b'{' | b'[' | b'<' => depth += 1,
                b')' | b'}' | b']' | b'>' => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// Skips an opening bracket, its contents and its closing bracket.
    pub fn skip_group(&mut self) -> Result<()> {
        loop {
            self.advance(1);
            self.skip_item()?;
            if self.peek_byte(0) != b',' {
                self.advance(1);
                return Ok(());
            }
        }
    }
}

fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(raw.len());
    let digit = |byte: u8| (byte as char).to_digit(16).unwrap_or(0) as u8;
    loop {
        let (byte, len) = match *raw {
            [] => return bytes,
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (digit(high) << 4 | digit(low), 3)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        raw = &raw[len..];
    }
}
