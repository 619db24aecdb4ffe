//! Debug nodes and debug records.

use super::function::Decoder;
use super::lexer::Lexer;
use super::metadata::{Reader, parse_metadata_operand};
use crate::build::Result;
use crate::build::di_nodes::{CLASSES, DW_OP_LLVM_FRAGMENT, FieldSlot};
use crate::build::metadata::{MetadataSource, NodeRef};
use crate::build::records::{RawRecord, RecordKind};
use ahash::RandomState;
use ecsel_ir::*;
use gimli::constants::*;
use std::collections::HashMap;
use std::sync::LazyLock;

/// The values of the symbolic constants in debug nodes, such as `DW_TAG_member`.
static NAMES: LazyLock<HashMap<Vec<u8>, u64, RandomState>> = LazyLock::new(|| {
    let mut names = HashMap::default();
    let mut add = |prefix: &str, name: &str, number| _ = names.insert([prefix, name].concat().into_bytes(), number);
    for number in (0..0x100).chain(0x4100..0x4110).chain(0x8000..0x8002) {
        let byte = u8::try_from(number).ok();
        let short =
            [byte.and_then(|byte| DwAte(byte).static_string()), byte.and_then(|byte| DwOp(byte).static_string())];
        for name in [DwTag(number).static_string(), DwLang(number).static_string()].into_iter().chain(short).flatten() {
            add("", name, number.into());
        }
    }
    // `iter_names` omits composite flags.
    add("DIFlag", "Public", DebugFlags::Public.bits());
    DebugFlags::all().iter_names().for_each(|(name, flag)| add("DIFlag", name, flag.bits()));
    SubprogramFlags::all().iter_names().for_each(|(name, flag)| add("DISPFlag", name, flag.bits()));
    (DW_OP_LLVM_FRAGMENT..).zip(["fragment", "convert"]).for_each(|(number, name)| add("DW_OP_LLVM_", name, number));
    (1..).zip(["FullDebug", "LineTablesOnly", "DebugDirectivesOnly"]).for_each(|(number, name)| add("", name, number));
    add("", "true", 1);
    names
});

/// Parses a 128-bit integer, or symbolic constants joined by `|`. An unknown constant is zero.
pub(super) fn number(lexer: &mut Lexer) -> Result<u128> {
    let mut bits = 0;
    loop {
        let word = lexer.peek_word();
        bits |= match (lexer.peek_decimal(0), word) {
            (Some((number, _)), _) => number.into(),
            (_, [b'-', ..]) => parse_decimal::<i128>(word).unwrap_or(0) as u128,
            (_, [b'0'..=b'9', ..]) => parse_decimal(word).unwrap_or(0),
            _ => NAMES.get(word).copied().unwrap_or(0).into(),
        };
        lexer.advance(word.len());
        if !lexer.eat(b'|') {
            return lexer.skip_item().map(|()| bits);
        }
    }
}

pub(super) fn parse_decimal<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

impl Reader<'_> {
    pub(super) fn parse_di_node(&self, node: NodeRef) -> Result<DiNode> {
        let lexer = &mut Lexer::new(self.text, node);
        lexer.eat_word("distinct");
        let name = if lexer.eat(b'!') { lexer.peek_word() } else { b"" };
        let Some(class) = CLASSES.iter().find(|class| class.name.as_bytes() == name) else {
            return Ok(DiNode::new(DiNodeKind::Other));
        };
        let mut di_node = DiNode::new(class.kind);
        match class.kind {
            DiNodeKind::BasicType => di_node[IntField::Tag] = DW_TAG_base_type.0.into(),
            DiNodeKind::TemplateValueParameter => di_node[IntField::Tag] = DW_TAG_template_value_parameter.0.into(),
            DiNodeKind::GlobalVariable => di_node[IntField::IsDefinition] = 1,
            _ => {}
        }
        lexer.advance(name.len());
        while lexer.eat(b'(') || lexer.eat(b',') {
            let key = lexer.peek_word();
            lexer.advance(key.len());
            lexer.eat(b':');
            match (class.fields.iter().find(|field| field.0.as_bytes() == key).map(|field| field.1), key) {
                (Some(FieldSlot::RefField(link)), _) => {
                    di_node[link] = self.debug_node(parse_metadata_operand(lexer, self.index)?)
                }
                (Some(FieldSlot::IntField(field)), _) => di_node[field] = number(lexer)? as u64,
                // These fields have a special encoding in bitcode, so `CLASSES` does not list them.
                (_, b"exportSymbols") => di_node[IntField::ExportsSymbols] = number(lexer)? as u64,
                (_, b"isUnsigned") => di_node[IntField::IsUnsigned] = number(lexer)? as u64,
                (_, b"value") => {
                    let value = number(lexer)?;
                    (di_node[IntField::ValueLow], di_node[IntField::ValueHigh]) = (value as u64, (value >> 64) as u64);
                }
                _ => lexer.skip_item()?,
            }
        }
        Ok(di_node)
    }
}

impl Decoder<'_> {
    /// Parses a `#dbg_*` record, or a call of `llvm.dbg.*` up to its attachments. Returns false if neither comes next.
    #[inline]
    pub(super) fn parse_debug_record(&mut self) -> Result<bool> {
        let rest = self.parser.lexer.rest();
        let starts: [&[u8]; 3] = [b"#dbg_", b"call void @llvm.dbg.", b"tail call void @llvm.dbg."];
        match starts.iter().find(|start| rest.starts_with(start)) {
            Some(start) => self.parse_record_operands(start.len(), start[0] != b'#').map(|()| true),
            None => Ok(false),
        }
    }

    #[inline(never)]
    fn parse_record_operands(&mut self, skip: usize, is_call: bool) -> Result<()> {
        let name = self.parser.lexer.parse_name(skip)?;
        let Some(kind) = RecordKind::named(&name) else {
            self.parser.lexer.skip_group()?;
            return if is_call { self.parser.parse_function_attributes().map(drop) } else { Ok(()) };
        };
        self.parser.lexer.expect(b'(')?;
        let value = self.parse_record_value()?;
        let (variable, expression) = (self.parse_record_node()?, self.parse_record_node()?);
        let (mut store, mut location) = ((0, Value::NONE), Location::NONE);
        if kind == RecordKind::Assign {
            store.0 = self.parse_record_node()?;
            self.parser.lexer.expect(b',')?;
            store.1 = self.parse_record_value()?;
            self.parse_record_node()?;
        }
        if !is_call {
            let node = self.parse_record_node()?;
            let (mut decoder, body) = self.metadata_decoder();
            location = decoder.location(body, node)?;
        }
        self.parser.lexer.expect(b')')?;
        if is_call {
            self.parser.parse_function_attributes()?;
        }
        let (mut decoder, body) = self.metadata_decoder();
        let (variable, before) = (decoder.nodes.debug_node(Some(variable)), body.insts.len());
        let expression = decoder.expression(expression)?;
        self.builder.records().raw.push(RawRecord { kind, variable, value, expression, store, location, before });
        Ok(())
    }

    fn parse_record_node(&mut self) -> Result<NodeRef> {
        self.parser.lexer.expect(b',')?;
        self.parser.lexer.eat_word("metadata");
        parse_metadata_operand(&mut self.parser.lexer, self.parser.index)?
            .ok_or_else(|| self.parser.lexer.create_expected_error("metadata"))
    }

    /// Parses a typed value. An unsupported value or a `DIArgList` yields `NONE`, which marks the variable as optimised
    /// out.
    fn parse_record_value(&mut self) -> Result<Value> {
        self.parser.lexer.eat_word("metadata");
        let start = self.parser.lexer.clone();
        if let Some(Ok(value)) = (start.peek_byte(0) != b'!').then(|| self.parse_typed_value()) {
            return Ok(value.value);
        }
        self.parser.lexer = start;
        self.parser.lexer.skip_item().map(|()| Value::NONE)
    }
}
