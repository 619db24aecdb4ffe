//! Attributes and calling conventions.

use super::Parser;
use crate::build::Result;
use crate::build::attributes::{self, Attribute, AttributeSet, Effect};
use ecsel_ir::*;
use std::sync::Arc;

impl Parser<'_> {
    /// The attributes of a parameter or result.
    #[inline]
    pub(super) fn parse_param_attributes(&mut self) -> Result<ParamAttributes> {
        let flags = if self.lexer.eat_word("noundef") { ParamFlags::NOUNDEF } else { ParamFlags::empty() };
        let param = ParamAttributes { flags, ..ParamAttributes::default() };
        if !matches!(self.lexer.peek_byte(0), b'a'..=b'z' | b'"') || self.lexer.peek_decimal(1).is_some() {
            return Ok(param);
        }
        let mut set = AttributeSet { param, ..AttributeSet::default() };
        while self.parse_attribute(&mut set)? {}
        Ok(set.param)
    }

    /// Parses one attribute into `set`. Returns false if the next token is not an attribute.
    pub(super) fn parse_attribute(&mut self, set: &mut AttributeSet) -> Result<bool> {
        let start = self.lexer.position;
        if self.lexer.peek_byte(0) == b'"' {
            let key = self.lexer.parse_string()?;
            if self.lexer.peek_byte(0) == b':' {
                self.lexer.position = start;
                return Ok(false);
            }
            set.add_string(&key, &if self.lexer.eat(b'=') { self.lexer.parse_string()? } else { Default::default() });
            return Ok(true);
        }
        let word = self.lexer.peek_word();
        let Some(attribute) = attributes::named(word).filter(|_| self.lexer.peek_byte(word.len()) != b':') else {
            return Ok(false);
        };
        self.lexer.advance(word.len());
        let (number, ty) = self.parse_attribute_argument(attribute)?;
        set.add(attribute, number, ty, &self.module.types)
            .map_err(|fault| self.lexer.set_error_position(start, fault))?;
        Ok(true)
    }

    /// Parses the argument of an attribute, and returns it in bitcode encoding.
    fn parse_attribute_argument(&mut self, (_, effect): Attribute) -> Result<(u64, Type)> {
        let (mut number, mut ty) = (0, Type::VOID);
        match effect {
            Effect::Align | Effect::StackAlign | Effect::Dereferenceable => {
                self.lexer.eat(b'=');
                number = if self.lexer.peek_byte(0) == b'(' {
                    self.lexer.parse_parenthesized_number()?
                } else {
                    self.lexer.parse_number()?
                };
            }
            Effect::Pointee(_) => {
                self.lexer.expect(b'(')?;
                ty = self.parse_type()?;
                self.lexer.expect(b')')?;
            }
            Effect::AllocSize => {
                self.lexer.expect(b'(')?;
                number = self.lexer.parse_number()? << 32;
                number |= if self.lexer.eat(b',') { self.lexer.parse_number()? & low_mask(32) } else { low_mask(32) };
                self.lexer.expect(b')')?;
            }
            Effect::Memory => number = self.parse_memory_effects()?,
            Effect::Captures => {
                number = (!self.lexer.rest().starts_with(b"(none)")).into();
                self.lexer.skip_group()?;
            }
            _ if self.lexer.peek_byte(0) == b'(' => self.lexer.skip_group()?,
            _ => {}
        }
        Ok((number, ty))
    }

    /// Parses `memory(...)` into two bits each for argument memory, inaccessible memory and other memory.
    fn parse_memory_effects(&mut self) -> Result<u64> {
        let mut effects = 0;
        self.lexer.expect(b'(')?;
        self.parse_list(b')', |Self { lexer, .. }| {
            let location = Some(lexer.peek_word()).filter(|word| lexer.peek_byte(word.len()) == b':');
            lexer.advance(location.map_or(0, |word| word.len() + 1));
            let access = lexer.eat_keyword(&[0, 1, 2, 3], |bits| ["none", "read", "write", "readwrite"][bits]);
            let access = access.ok_or_else(|| lexer.create_expected_error("none, read, write or readwrite"))? as u64;
            effects = match location {
                None => access * 0b01_01_01,
                Some(b"argmem") => effects & !3 | access,
                Some(b"inaccessiblemem") => effects & !12 | access << 2,
                Some(_) => effects | access << 4,
            };
            Ok(())
        })?;
        Ok(effects)
    }

    /// Parses the attributes of a function or call. An `align` among them is the function's alignment.
    pub(super) fn parse_function_attributes(&mut self) -> Result<(Option<Arc<FunctionAttributes>>, Option<Align>)> {
        let (mut set, mut group) = (AttributeSet::default(), None::<&Arc<FunctionAttributes>>);
        loop {
            if self.lexer.peek_byte(0) == b'#' && self.lexer.peek_byte(1).is_ascii_digit() {
                self.lexer.advance(1);
                // LLVM treats an undefined attribute group as empty.
                if let Some(next) = self.index.attribute_groups.get(&self.lexer.parse_number()?)
                    && let Some(previous) = group.replace(next)
                {
                    set.merge(previous);
                }
            } else if !self.parse_attribute(&mut set)? {
                break;
            }
        }
        if set.function == FunctionAttributes::default() {
            return Ok((group.cloned(), set.param.align));
        }
        group.into_iter().for_each(|group| set.merge(group));
        Ok((Some(Arc::new(set.function)), set.param.align))
    }

    #[inline]
    pub(super) fn parse_calling_convention(&mut self) -> Result<CallConv> {
        let word = self.lexer.peek_word();
        if let Some(digits) = word.strip_prefix(b"cc").filter(|digits| digits.iter().all(u8::is_ascii_digit)) {
            self.lexer.advance(word.len() - digits.len());
            return Ok(CallConv(self.lexer.parse_number()?.min(0x3ff) as u16));
        }
        if !word.ends_with(b"cc") && !word.ends_with(b"_pcs") {
            return Ok(CallConv::C);
        }
        let conv = self.lexer.eat_keyword(CallConv::KEYWORDS, |(_, keyword)| keyword);
        conv.map(|(conv, _)| conv)
            .ok_or_else(|| Fault::unsupported(format_args!("the calling convention {}", word.escape_ascii())))
    }
}
