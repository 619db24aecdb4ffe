//! Metadata in textual IR. A node is identified by its position in the text, and parsed on demand.

use super::lexer::Lexer;
use super::{Index, Parser, debug};
use crate::Source;
use crate::build::di_nodes::{DiReader, number_bits};
use crate::build::metadata::{Attachment, Members, MetadataSource, Node, NodeRef};
use crate::build::{ConstantPool, Result};
use ecsel_ir::*;
use std::collections::BTreeMap;

/// The text position of each numbered node.
#[derive(Default)]
pub(super) struct Positions {
    /// The nodes that are numbered in order from zero, as LLVM prints them.
    in_order: Vec<usize>,
    others: BTreeMap<u32, usize>,
}

impl Positions {
    fn get(&self, number: u64) -> Option<usize> {
        self.in_order.get(number as usize).or_else(|| self.others.get(&number.try_into().ok()?)).copied()
    }

    /// Returns whether `number` was undefined.
    pub fn insert(&mut self, number: u32, position: usize) -> bool {
        let is_new = self.get(number.into()).is_none();
        if number as usize == self.in_order.len() {
            self.in_order.push(position);
        } else {
            self.others.insert(number, position);
        }
        is_new
    }
}

/// Parses a `!N` reference, if one comes next.
#[inline]
fn parse_node_reference(lexer: &mut Lexer, index: &Index) -> Result<Option<NodeRef>> {
    let Some((number, len)) = lexer.peek_decimal(1).filter(|_| lexer.peek_byte(0) == b'!') else { return Ok(None) };
    let node = index.nodes.get(number).ok_or_else(|| {
        lexer.set_error_position(lexer.position, Fault::invalid(format_args!("!{number} is not defined")))
    })?;
    lexer.advance(1 + len);
    Ok(Some(node))
}

/// Parses a metadata operand: a `!N` reference, `null`, or an inline node or value.
pub(super) fn parse_metadata_operand(lexer: &mut Lexer, index: &Index) -> Result<Option<NodeRef>> {
    let start = lexer.position;
    match parse_node_reference(lexer, index)? {
        None if !lexer.eat_word("null") => lexer.skip_item().map(|()| Some(start)),
        node => Ok(node),
    }
}

impl Parser<'_> {
    /// Parses an attachment of a function or variable, or rejects its kind.
    pub(super) fn parse_global_attachment(&mut self) -> Result<Option<(Attachment, NodeRef)>> {
        check_global_attachment(&self.lexer.clone().parse_name(1)?)?;
        self.parse_attachment()
    }

    /// Parses `!kind !node`. Returns `None` for a kind that the compiler does not read.
    #[inline]
    pub(super) fn parse_attachment(&mut self) -> Result<Option<(Attachment, NodeRef)>> {
        let name = self.lexer.parse_name(1)?;
        let mut node = self.lexer.position;
        if let Some(numbered) = parse_node_reference(&mut self.lexer, self.index)? {
            node = numbered;
        } else {
            self.lexer.eat_word("distinct");
            self.lexer.expect(b'!')?;
            self.lexer.advance(self.lexer.peek_word().len());
            self.lexer.skip_group()?;
        }
        Ok(Attachment::ALL.into_iter().find(|(_, keyword)| keyword.as_bytes() == &*name).map(|(kind, _)| (kind, node)))
    }
}

pub(super) struct Reader<'a> {
    pub text: &'a [u8],
    pub index: &'a Index,
    pub module: &'a Module,
}

impl DebugSource for Source<Index> {
    fn create_reader<'a>(&'a self, module: &'a Module) -> Box<dyn DebugReader<'a> + 'a> {
        Box::new(DiReader(Reader { text: &self.0, index: &self.1, module }))
    }
}

impl<'a> MetadataSource<'a> for Reader<'a> {
    fn first_local(&self) -> NodeRef {
        NodeRef::MAX
    }

    fn debug_node(&self, node: Option<NodeRef>) -> DebugNode {
        DebugNode(node.unwrap_or(0) as u64)
    }

    fn resolve_handle(&mut self, node: DebugNode) -> NodeRef {
        node.0 as usize
    }

    fn read_di_node(&mut self, node: NodeRef) -> Result<DiNode> {
        self.parse_di_node(node)
    }

    fn get_scalar(&mut self, node: NodeRef) -> Result<Option<(Type, u128)>> {
        let (mut parser, mut pool) = (Parser::new(self.text, node, self.index, self.module), Constants::default());
        // Subrange bounds are written without a type.
        if let Some(number) = debug::parse_decimal::<i64>(parser.lexer.peek_word()) {
            return Ok(Some((Type::I64, (number as u64).into())));
        }
        let parsed = parser
            .parse_type()
            .and_then(|ty| parser.parse_constant(ty, &mut ConstantPool::local(self.module, &mut pool)));
        let pools = Pools { module: &self.module.constants, local: &pool };
        Ok(parsed.ok().and_then(|typed| pools.view(typed.value)).and_then(number_bits))
    }

    fn get_global(&mut self, node: NodeRef) -> Result<Option<Global>> {
        let mut parser = Parser::new(self.text, node, self.index, self.module);
        let is_global = parser.lexer.eat_word("ptr") && parser.lexer.peek_byte(0) == b'@';
        Ok(if is_global { parser.parse_global()?.value.as_global() } else { None })
    }

    fn read_node(&mut self, node: NodeRef) -> Result<Node<'a>> {
        let lexer = &mut Lexer::new(self.text, node);
        lexer.eat_word("distinct");
        let is_node = lexer.eat(b'!');
        if lexer.peek_byte(0) == b'"' {
            return lexer.parse_string().map(Node::String);
        }
        if !is_node {
            return Ok(parse_integer(lexer).map_or(Node::Other, Node::Int));
        }
        if lexer.eat(b'{') {
            let mut members = Members::new();
            while !lexer.eat(b'}') {
                if !members.is_empty() {
                    lexer.expect(b',')?;
                }
                members.push(parse_metadata_operand(lexer, self.index)?);
            }
            return Ok(Node::Tuple(members));
        }
        let kind = lexer.peek_word();
        lexer.advance(kind.len());
        if kind == b"DIExpression" {
            let mut operations = Vec::new();
            while (lexer.eat(b'(') || lexer.eat(b',')) && lexer.peek_byte(0) != b')' {
                operations.push(debug::number(lexer)? as u64);
            }
            return Ok(Node::Expression(operations));
        }
        let (mut line, mut column, mut scope, mut inlined_at) = (0, 0, None, None);
        while lexer.eat(b'(') || lexer.eat(b',') {
            let field = lexer.peek_word();
            lexer.advance(field.len());
            lexer.eat(b':');
            match field {
                b"line" => line = lexer.parse_number()? as u32,
                b"column" => column = lexer.parse_number()? as u32,
                b"scope" => scope = parse_metadata_operand(lexer, self.index)?,
                b"inlinedAt" => inlined_at = parse_metadata_operand(lexer, self.index)?,
                _ => lexer.skip_item()?,
            }
        }
        Ok(if kind == b"DILocation" { Node::Location { line, column, scope, inlined_at } } else { Node::Other })
    }
}

/// The bits of a typed integer of at most 64 bits.
fn parse_integer(lexer: &mut Lexer) -> Option<u64> {
    let (width, len) = lexer.peek_decimal(1).filter(|&(width, _)| lexer.peek_byte(0) == b'i' && width <= 64)?;
    lexer.advance(1 + len);
    let number: i128 = match lexer.peek_word() {
        b"true" => 1,
        b"false" => 0,
        digits => std::str::from_utf8(digits).ok()?.parse().ok()?,
    };
    Some(number as u64 & low_mask(width as u32))
}
