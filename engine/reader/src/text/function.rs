//! Function bodies: local names, labels and statements.
//!
//! A local name is assigned a slot at its first occurrence. A block operand holds the slot of its label until the end
//! of the body, when all labels have block ids.

use super::lexer::{Ident, is_name_byte};
use super::{Index, Parser, locate, metadata};
use crate::build::metadata::{Attachment, MetadataCache, MetadataDecoder};
use crate::build::{Builder, Result, Typed, UniquingMap, ensure};
use crate::{BodyRequest, Diagnostic, MetadataLevel};
use ahash::RandomState;
use ecsel_ir::*;
use std::collections::HashMap;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Void until the name is defined. A block has the type `label`.
    value: Typed,
    /// The position of the first forward reference, or zero.
    forward_use: usize,
}

/// The text reader's scratch buffers, reused across functions.
#[derive(Default)]
pub(crate) struct Scratch {
    slots: Vec<Slot>,
    /// The slot index plus one of each numbered value; zero if it has none.
    numbered: Vec<u32>,
    constants: UniquingMap,
    pub(super) typed: Vec<Typed>,
    pub(super) operands: Vec<Value>,
    /// A call's attributes: the result's, then each argument's.
    pub(super) params: Vec<ParamAttributes>,
    /// A cache of call attribute lists, keyed by the address of the function attributes and then by `params`.
    pub(super) lists: HashMap<usize, HashMap<Box<[ParamAttributes]>, Attributes, RandomState>, RandomState>,
}

pub(super) struct Decoder<'a> {
    pub parser: Parser<'a>,
    pub builder: Builder<'a>,
    pub scratch: &'a mut Scratch,
    metadata_cache: &'a mut MetadataCache,
    nodes: metadata::Reader<'a>,
    named: HashMap<Ident<'a>, u32, RandomState>,
    /// The number of the next unnamed value or block.
    next_number: u32,
    /// The bound for `Scratch::numbered`. Larger numbers are looked up in `named`.
    dense_numbers: usize,
    metadata_level: MetadataLevel,
}

impl Index {
    pub(crate) fn decode<'a>(
        &'a self,
        BodyRequest { bodies, number, builder, metadata_level, metadata_cache }: BodyRequest<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<(), Diagnostic> {
        let (text, definition) = (&***bodies.input, &bodies.definitions[number]);
        scratch.slots.clear();
        scratch.numbered.clear();
        scratch.constants.clear();
        let parser = Parser::new(text, self.parameters[number], self, builder.module);
        let (nodes, named, dense_numbers) = (
            metadata::Reader { text, index: self, module: builder.module },
            HashMap::default(),
            definition.bytes.len(),
        );
        let mut decoder = Decoder {
            parser,
            builder,
            scratch,
            metadata_cache,
            nodes,
            named,
            next_number: 0,
            dense_numbers,
            metadata_level,
        };
        let parsed = decoder
            .parse_header(definition.bytes.start)
            .and_then(|()| decoder.parse_blocks())
            .and_then(|()| decoder.resolve_block_operands());
        parsed.map_err(|fault| locate(&decoder.parser.lexer, fault))?;
        let Decoder { mut parser, builder, scratch, .. } = decoder;
        parser.lexer.error_position = self.parameters[number];
        let finished =
            builder.finish(|slot| Ok(scratch.slots[slot as usize].value), bodies.context.labels(definition.function));
        finished.map_err(|fault| locate(&parser.lexer, fault))
    }
}

impl<'a> Parser<'a> {
    /// Parses a function's parameter list, and returns whether it is variadic.
    pub(super) fn parse_parameters(
        &mut self,
        mut each: impl FnMut(Type, ParamAttributes, Option<Ident<'a>>) -> Result<()>,
    ) -> Result<bool> {
        let mut variadic = false;
        self.lexer.expect(b'(')?;
        self.parse_list(b')', |parser| {
            ensure!(!variadic, "a parameter follows `...`");
            variadic = parser.lexer.eat_word("...");
            if variadic {
                return Ok(());
            }
            let (ty, attributes) = (parser.parse_type()?, parser.parse_param_attributes()?);
            each(
                ty,
                attributes,
                if parser.lexer.peek_byte(0) == b'%' { Some(parser.lexer.parse_ident(1)?) } else { None },
            )
        })?;
        Ok(variadic)
    }

    #[inline]
    pub(super) fn parse_alignment(&mut self) -> Result<Align> {
        let bytes = self.lexer.parse_number()?;
        ensure!(bytes.is_power_of_two(), "the alignment {bytes} is not a power of two");
        crate::build::alignment(bytes.trailing_zeros().into())
    }
}

impl<'a> Decoder<'a> {
    pub fn metadata_decoder(&mut self) -> (MetadataDecoder<'_, 'a>, &mut Body) {
        (
            MetadataDecoder {
                module: self.builder.module,
                nodes: &mut self.nodes,
                metadata_cache: self.metadata_cache,
            },
            self.builder.body,
        )
    }

    #[inline]
    fn get_or_create_slot(&mut self, ident: &Ident<'a>) -> usize {
        let Scratch { slots, numbered, .. } = &mut *self.scratch;
        let entry = match *ident {
            Ident::Number(number) if (number as usize) < self.dense_numbers => {
                if number as usize >= numbered.len() {
                    numbered.resize(number as usize + 32, 0);
                }
                &mut numbered[number as usize]
            }
            _ => self.named.entry(ident.clone()).or_default(),
        };
        if *entry == 0 {
            slots.push(Slot::default());
            *entry = slots.len() as u32;
        }
        *entry as usize - 1
    }

    #[inline]
    fn define(&mut self, ident: Option<Ident<'a>>, value: Typed) -> Result<()> {
        let ident = ident.unwrap_or(Ident::Number(self.next_number));
        if let Ident::Number(number) = ident {
            ensure!(number >= self.next_number, "%{number} is out of order: the next number is %{}", self.next_number);
            self.next_number = number.saturating_add(1);
        }
        let slot = self.get_or_create_slot(&ident);
        ensure!(self.scratch.slots[slot].value.ty == Type::VOID, "redefinition of value `%{ident}`");
        self.scratch.slots[slot].value = value;
        Ok(())
    }

    /// Parses a `%name`, and returns its slot and its value, which is void if it is not defined yet.
    #[inline]
    fn parse_local(&mut self) -> Result<(usize, Typed)> {
        let start = self.parser.lexer.position;
        let ident = self.parser.lexer.parse_ident(1)?;
        let index = self.get_or_create_slot(&ident);
        let slot = &mut self.scratch.slots[index];
        if slot.value.ty == Type::VOID && slot.forward_use == 0 {
            slot.forward_use = start;
        }
        Ok((index, slot.value))
    }

    #[inline]
    pub fn parse_value(&mut self, ty: Type) -> Result<Typed> {
        let start = self.parser.lexer.position;
        if self.parser.lexer.peek_byte(0) != b'%' {
            return self
                .parser
                .parse_constant(ty, &mut self.builder.constants().with_uniquing(&mut self.scratch.constants));
        }
        match self.parse_local()? {
            (slot, Typed { ty: Type::VOID | Type::LABEL, .. }) => self.builder.add_forward_reference(slot as u32, ty),
            (_, value) => {
                value.of_type(ty).map(|_| value).map_err(|fault| self.parser.lexer.set_error_position(start, fault))
            }
        }
    }

    #[inline]
    pub fn parse_typed_value(&mut self) -> Result<Typed> {
        let ty = self.parser.parse_type()?;
        self.parse_value(ty)
    }

    /// Parses a `%name` that refers to a block.
    #[inline]
    pub fn parse_block(&mut self) -> Result<Block> {
        if self.parser.lexer.peek_byte(0) != b'%' {
            return Err(self.parser.lexer.create_expected_error("the name of a block"));
        }
        Ok(Block::new(self.parse_local()?.0))
    }

    /// Parses `label %name`.
    #[inline]
    pub fn parse_label(&mut self) -> Result<Block> {
        self.parser.lexer.expect_word("label")?;
        self.parse_block()
    }

    /// Defines the parameter names, and parses the function's attachments.
    fn parse_header(&mut self, body_start: usize) -> Result<()> {
        let mut names = smallvec::SmallVec::<[_; 8]>::new();
        self.parser.parse_parameters(|_, _, name| {
            names.push(name);
            Ok(())
        })?;
        for (inst, name) in self.builder.body.insts.ids().zip(names) {
            self.define(name, Typed { value: inst.into(), ty: self.builder.body.insts.ty(inst) })?;
        }
        while self.parser.lexer.position < body_start {
            if self.parser.lexer.peek_byte(0) != b'!' {
                self.parser.lexer.skip_token()?;
            } else if let Some((kind, node)) = self.parser.parse_attachment()? {
                let (mut decoder, body) = self.metadata_decoder();
                decoder.attach_to_function(body, kind, node)?;
            }
        }
        self.parser.lexer.expect(b'{')
    }

    /// Parses a label definition, if one comes next.
    fn parse_block_name(&mut self) -> Result<Option<Ident<'a>>> {
        let lexer = &mut self.parser.lexer;
        if lexer.peek_byte(0) != b'"'
            && !(is_name_byte(lexer.peek_byte(0)) && lexer.peek_byte(lexer.peek_word().len()) == b':')
        {
            return Ok(None);
        }
        let ident = lexer.parse_ident(0)?;
        lexer.expect(b':').map(|()| Some(ident))
    }

    fn parse_blocks(&mut self) -> Result<()> {
        while self.parser.lexer.peek_byte(0) != b'}' {
            self.parser.lexer.error_position = self.parser.lexer.position;
            if self.parser.lexer.eat_word("uselistorder") {
                self.parser.lexer.skip_item()?;
                self.parser.lexer.expect(b',')?;
                self.parser.lexer.skip_group()?;
                continue;
            }
            let (name, count) = (self.parse_block_name()?, self.builder.body.blocks.len());
            self.define(name, Typed { value: Value::block(Block::new(count)), ty: Type::LABEL })?;
            while self.builder.body.blocks.len() == count {
                self.parse_statement()?;
            }
        }
        Ok(())
    }

    fn parse_statement(&mut self) -> Result<()> {
        let lexer = &mut self.parser.lexer;
        lexer.error_position = lexer.position;
        let mut name = None;
        if lexer.peek_byte(0) == b'%' {
            name = Some(lexer.parse_ident(1)?);
            lexer.expect(b'=')?;
        }
        let first = self.builder.body.insts.len();
        let result = if name.is_none() && self.parse_debug_record()? { Typed::VOID } else { self.parse_instruction()? };
        if result.ty != Type::VOID {
            self.define(name, result)?;
        } else if let Some(name) = name {
            return Err(Fault::invalid(format_args!("an instruction without a result has a name, `%{name}`")));
        }
        while self.parser.lexer.eat(b',') {
            if self.parser.lexer.peek_byte(0) != b'!' {
                return Err(self.parser.lexer.create_expected_error("metadata"));
            }
            let (attachment, count, metadata_level) =
                (self.parser.parse_attachment()?, self.builder.body.insts.len(), self.metadata_level);
            let (mut decoder, body) = self.metadata_decoder();
            match attachment.filter(|&(kind, _)| count > first || kind == Attachment::Debug) {
                Some((Attachment::Assignment, node)) => self.builder.record_assign_id(node, Inst::new(count - 1)),
                Some((Attachment::Debug, node)) => {
                    let location = decoder.location(body, node)?;
                    self.builder.set_location(first, location);
                }
                Some((kind, node)) if kind.is_needed(metadata_level) => {
                    decoder.attach(body, Inst::new(count - 1), kind, node)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks that every name was defined, and replaces the slots in branches and phis with blocks.
    fn resolve_block_operands(&mut self) -> Result<()> {
        let (lexer, body, slots) = (&mut self.parser.lexer, &mut *self.builder.body, &self.scratch.slots);
        if let Some(slot) = slots.iter().find(|slot| slot.value.ty == Type::VOID) {
            (lexer.position, lexer.error_position) = (slot.forward_use, slot.forward_use);
            return Err(Fault::invalid(format_args!("%{} is not defined", lexer.parse_ident(1)?)));
        }
        for operand in body.operands.ids() {
            if let Some(slot) = body.operands.value(operand).as_block().map(|block| slots[block.index()]) {
                if slot.forward_use != 0 {
                    lexer.error_position = slot.forward_use;
                }
                body.operands.set_value(operand, slot.value.of_type(Type::LABEL)?);
            }
        }
        Ok(())
    }
}
