//! Inline assembly: substitutes the operands into the template, and assembles the result or copies it to the output.

use crate::{Emit, Label, Writer};
use ecsel_assembler::{InstructionSet, Session, assemble_inline};
use ecsel_codegen::{AddressBase, AsmOperand, Assembly, MBlock, MInst, PReg};
use ecsel_ir::{Align, Fault, InlineAsm};
use ecsel_object::{Reloc, Symbol};

/// One statement of inline assembly.
pub struct Statement<'a> {
    pub source: &'a InlineAsm,
    pub assembly: &'a Assembly,
    /// The indirect targets of an `asm goto`.
    pub labels: Vec<Label>,
}

impl<'a> Statement<'a> {
    pub fn new(out: &mut Writer<'a>, assembly: &'a Assembly) -> Self {
        let is_label = |operand: &&AsmOperand| matches!(operand, AsmOperand::Label(_));
        let labels = assembly.operands.iter().filter(is_label).map(|_| out.new_label()).collect();
        Self { source: out.context.module.inline_asms.key(assembly.source), assembly, labels }
    }
}

/// Emits `statement`, which is `inst` of `block`.
pub fn inline_assembly<'a>(
    target: &mut impl Emit<'a>,
    block: MBlock,
    inst: MInst,
    statement: &Statement,
) -> Result<(), Fault> {
    let start = if statement.assembly.calls { target.out().start_call() } else { None };
    if !statement.source.text.trim_ascii().is_empty() {
        let mut instructions = target.create_instruction_set(Some(statement));
        let text = substitute_operands(target, statement, instructions.syntax().comment)?;
        if target.out().is_text {
            let [before, after] = target.get_asm_delimiters(statement).map(str::as_bytes);
            target.out().write_bytes(&[before, b"\t", &text, b"\n", after].concat());
        } else {
            if target.out().session.is_none() {
                let mut module_instructions = target.create_instruction_set(None);
                target.out().start_session(&mut module_instructions);
            }
            target.out().assemble(&text, &mut instructions)?;
        }
    }
    target.out().end_call(start, block, inst);
    Ok(())
}

/// Binds each of the `labels` of an `asm goto` to code that loads its one-based index into `selector`.
pub fn select_label<'a>(target: &mut impl Emit<'a>, selector: PReg, labels: &[Label]) {
    if labels.is_empty() {
        return;
    }
    let done = target.out().new_label();
    target.emit_load_immediate(selector, 0);
    for (number, &label) in (1..).zip(labels) {
        target.emit_jump(done);
        target.out().bind(label);
        target.out().name_label(label);
        target.emit_load_immediate(selector, number);
    }
    target.out().bind(done);
}

/// Returns the template of `statement` with each `$` sequence substituted.
fn substitute_operands<'a>(target: &mut impl Emit<'a>, statement: &Statement, comment: &str) -> Result<Vec<u8>, Fault> {
    let (mut text, unique_id) = (&statement.source.text[..], target.out().create_unique_id());
    let malformed = || {
        Fault::invalid(format_args!("a malformed `$` in inline assembly `{}`", statement.source.text.escape_ascii()))
    };
    let mut out = Vec::new();
    // The index of the current dialect alternative inside `$( att $| intel $)`.
    let mut variant = None;
    loop {
        let is_active = variant.is_none_or(|variant| variant == usize::from(statement.source.intel));
        let (literal, rest) = text.split_at(text.iter().position(|&byte| byte == b'$').unwrap_or(text.len()));
        out.extend_from_slice(if is_active { literal } else { b"" });
        let (inner, len) = match rest {
            [] => return Ok(out),
            [_, b'{', rest @ ..] => {
                let len = rest.iter().position(|&byte| byte == b'}').ok_or_else(malformed)?;
                (&rest[..len], len + 3)
            }
            [_, rest @ ..] => {
                let len = rest.iter().take_while(|byte| byte.is_ascii_digit()).count().max(1);
                (rest.get(..len).ok_or_else(malformed)?, len + 1)
            }
        };
        text = &rest[len..];
        match str::from_utf8(inner).map_err(|_| malformed())? {
            "(" => variant = Some(0),
            ")" => variant = None,
            "|" if variant.is_some() => variant = variant.map(|variant| variant + 1),
            _ if !is_active => {}
            // Intel syntax has no `$` prefix for immediates.
            "$" if statement.source.intel => {}
            "$" | "|" => out.extend_from_slice(inner),
            ":uid" => out.extend_from_slice(unique_id.as_bytes()),
            ":comment" => out.extend_from_slice(comment.as_bytes()),
            ":private" => out.extend_from_slice(b".L"),
            inner => {
                let (number, modifier) = inner.split_once(':').unwrap_or((inner, ""));
                let operand = number.parse().ok().and_then(|number: usize| statement.assembly.operands.get(number));
                let written = match *operand.ok_or_else(malformed)? {
                    AsmOperand::Label(number) => {
                        Some(target.out().label_name(statement.labels[number as usize]).into_bytes())
                    }
                    operand => target.format_asm_operand(statement, operand, modifier),
                };
                let invalid_operand =
                    || Fault::invalid(format_args!("the operand `${{{inner}}}` of inline assembly cannot be written"));
                out.extend(written.ok_or_else(invalid_operand)?);
            }
        }
    }
}

impl Writer<'_> {
    /// Starts this function's assembler session with the definitions of the module-level assembly.
    fn start_session(&mut self, instructions: &mut dyn InstructionSet) {
        let session = self.module_assembly.initial_session.get_or_init(|| {
            let source = (self.options.machine.module_assembly)(&self.context.module);
            // Errors in module-level assembly are reported by the object writer.
            Session::from_module(&source, instructions).unwrap_or_default()
        });
        self.session = Some(Box::new(session.clone()));
    }

    fn assemble(&mut self, text: &[u8], instructions: &mut dyn InstructionSet) -> Result<(), Fault> {
        let name = format!(".Lasm{}", self.create_unique_id());
        let start = self.code.name(name.as_bytes());
        let mut inline = assemble_inline(text, instructions, self.session.get_or_insert_default(), self.code, start)?;
        self.module_assembly.record_names(self.mir.function, &mut inline);
        for message in inline.warnings.drain(..) {
            self.context.add_warning(self.mir.function, message);
        }
        if inline.code.align > Align::ONE {
            self.align(inline.code.align);
        }
        if inline.is_referenced {
            let label = self.mark();
            self.scratch.names.push((start, label));
        }
        let (base, code) = (self.offset(), &mut *self.code);
        code.relocs.extend(inline.code.relocs.iter().map(|&reloc| Reloc { offset: base + reloc.offset, ..reloc }));
        code.cfi.extend(inline.cfi.iter().map(|&(offset, cfi)| (base + offset, cfi)));
        self.write_bytes(&inline.code.bytes);
        Ok(())
    }

    /// Formats `address_base` plus `offset` as an expression that both an external assembler and the object writer
    /// resolve.
    pub fn format_address_base(&mut self, address_base: AddressBase, offset: i32) -> Option<Vec<u8>> {
        let mut symbol = self.get_symbol(address_base)?;
        if !self.is_text && !matches!(symbol, Symbol::Global(_) | Symbol::Named(_)) {
            let name = format!(".Lasm{}", self.create_unique_id());
            let name = self.code.name(name.as_bytes());
            self.code.symbol_directives.push((name, ecsel_object::SymbolDirective::Define(symbol, 0)));
            symbol = name;
        }
        Some(self.format_symbol_expression(symbol, false, "", offset.into()))
    }
}
