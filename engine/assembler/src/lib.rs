//! The target-independent part of the assembler: labels, expressions, directives and macros, in GNU as syntax. A target
//! adds its instructions through [`InstructionSet`].
//!
//! The source is assembled repeatedly, each pass using the symbol values of the previous one, until a fixpoint is
//! reached. This one loop resolves forward references, relaxes branches, and sizes data that depends on label
//! differences. The remaining unresolved expressions become relocations for the object writer.

mod directive;
mod expression;
mod macros;
mod session;
mod source;

pub use expression::Value;
pub use session::Session;

use ahash::RandomState;
use ecsel_ir::{Align, Fault};
use ecsel_object::{Cfi, Code, Fragment, Frame, NamedSection, Reloc, RelocKind, Symbol, SymbolDirective, abi};
use expression::Term;
use std::collections::HashMap;

/// From this pass on every branch uses its long form, which guarantees that relaxation terminates.
const MAX_RELAXATION_PASSES: u32 = 8;
const MAX_PASSES: u32 = 24;
/// The maximum number of bytes that one assembly source may generate with fill and alignment directives.
const MAX_FILLED_BYTES: usize = 1 << 28;

/// The error message for a statement.
pub type Error = String;

/// The syntax differences between targets.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// The prefix of a line comment. `//`, and `#` at the start of a statement, also start comments.
    pub comment: &'static str,
    /// The size of a `.word`.
    pub word_bytes: u8,
    /// Whether `.align` takes a logarithm.
    pub aligns_by_powers: bool,
}

/// The target-specific part of the assembler.
pub trait InstructionSet {
    fn syntax(&self) -> Syntax;

    /// Resets the target's state for a new pass.
    fn restart(&mut self);
    /// Assembles the instruction in `text`.
    fn instruction(&mut self, assembler: &mut Assembler, text: &str) -> Result<(), Error>;
    /// Executes a target-specific directive. Returns false if `name` is not one.
    fn directive(&mut self, assembler: &mut Assembler, name: &str, arguments: &str) -> Result<bool, Error>;
    /// The relocation for data of `size` bytes with a modifier such as `@GOTPCREL`.
    fn data_relocation(&self, modifier: &str, size: u8) -> Option<RelocKind>;
    fn dwarf_register(&self, name: &str) -> Option<u8>;
    fn fill_with_nops(&self, bytes: &mut [u8]);
}

/// The output of inline assembly for the function body.
#[derive(Debug, Default)]
pub struct Inline {
    pub code: Fragment,
    pub cfi: Vec<(u32, Cfi)>,
    /// Whether a relocation or a symbol may refer to the start of `code`.
    pub is_referenced: bool,
    /// The symbols that the assembly defines.
    pub defined_names: Vec<String>,
    /// The symbols that `.ifdef` and `.ifndef` evaluated as undefined.
    pub names_assumed_undefined: Vec<String>,
    /// The messages of the `.warning` directives.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct SymbolState {
    name: String,
    value: Option<Value>,
    is_label: bool,
    /// The symbol has been defined in the current pass.
    is_defined_in_pass: bool,
    /// The symbol is global or weak, so another object's definition may preempt it.
    is_exported: bool,
    /// The value, if any, was inherited from earlier assembly.
    is_inherited: bool,
    is_numeric_label: bool,
}

#[derive(Default)]
struct Section {
    name: NamedSection,
    subsection: i64,
    align: Align,
    bytes: Vec<u8>,
    fixups: Vec<(u32, RelocKind, Value)>,
}

/// A frame after its `.cfi_startproc`, which is at offset `start` of `section`.
struct OpenFrame {
    section: usize,
    start: u32,
    cfi: Vec<(u32, Cfi)>,
}

/// The state of one pass, and the symbol table, which persists across passes.
#[derive(Default)]
pub struct Assembler {
    /// Makes the names of numeric labels unique in the module.
    scope: usize,
    /// Whether section 0 is the body of a function.
    is_inline: bool,
    pass: u32,
    symbols: Vec<SymbolState>,
    by_name: HashMap<String, usize, RandomState>,
    /// For each relaxable branch, whether it has been out of range for its short form in any pass.
    long_jumps: Vec<bool>,

    session: Session,
    sections: Vec<Section>,
    current: usize,
    previous: usize,
    section_stack: Vec<(usize, usize)>,
    symbol_directives: Vec<(usize, SymbolDirective)>,
    /// Each versioned name, with the symbol that it is a version of.
    versions: Vec<(usize, usize)>,
    open_frame: Option<OpenFrame>,
    frames: Vec<(OpenFrame, u32)>,
    body_cfi: Vec<(u32, Cfi)>,
    jumps: usize,
    filled_bytes: usize,
    warnings: Vec<String>,
    names_assumed_undefined: Vec<String>,
}

/// Assembles module-level assembly into fragments of `code`.
pub fn assemble_module(source: &[u8], target: &mut dyn InstructionSet, code: &mut Code) -> Result<(), Fault> {
    let mut assembler = Assembler { scope: code.function.index(), ..Assembler::default() };
    assembler.run(source, target, &Session::default())?;
    assembler.finish(code, Symbol::Text);
    Ok(())
}

/// Assembles one inline assembly statement. Its other sections and its symbol directives are added to `code`. The
/// caller emits the returned code and, if it is referenced, defines `start` as its address.
pub fn assemble_inline(
    source: &[u8],
    target: &mut dyn InstructionSet,
    session: &mut Session,
    code: &mut Code,
    start: Symbol,
) -> Result<Inline, Fault> {
    let mut assembler = Assembler { scope: code.function.index(), is_inline: true, ..Assembler::default() };
    assembler.run(source, target, session)?;
    *session = std::mem::take(&mut assembler.session);
    let defined_names = session.record_definitions(&assembler.symbols)?;
    let names_assumed_undefined = std::mem::take(&mut assembler.names_assumed_undefined);
    Ok(Inline { defined_names, names_assumed_undefined, ..assembler.finish(code, start) })
}

impl Assembler {
    fn run(&mut self, source: &[u8], target: &mut dyn InstructionSet, session: &Session) -> Result<(), Fault> {
        let source = str::from_utf8(source).map_err(|_| Fault::unsupported("assembly that is not UTF-8"))?;
        let statements = source::split_statements(source, target.syntax().comment);
        let mut first_error = None;
        for pass in 0..MAX_PASSES {
            let (symbols, long_jumps) = (self.symbols.clone(), self.long_jumps.clone());
            self.symbols.iter_mut().for_each(|symbol| session.restart_symbol(symbol));
            let text = NamedSection { name: b".text".into(), ..NamedSection::default() };
            *self = Assembler {
                scope: self.scope,
                is_inline: self.is_inline,
                pass,
                symbols: std::mem::take(&mut self.symbols),
                by_name: std::mem::take(&mut self.by_name),
                long_jumps: std::mem::take(&mut self.long_jumps),
                session: session.clone(),
                sections: vec![Section { name: text, ..Section::default() }],
                ..Assembler::default()
            };
            target.restart();
            // An error may be caused by a value that has not converged, so only the last pass reports errors.
            first_error = macros::expand(self, target, &statements);
            if self.open_frame.is_some() {
                first_error.get_or_insert("`.cfi_startproc` without `.cfi_endproc`".into());
            }
            if self.symbols == symbols && self.long_jumps == long_jumps {
                return first_error
                    .map_or(Ok(()), |error| Err(Fault::unsupported(format_args!("in assembly, {error}"))));
            }
        }
        Err(Fault::unsupported(format_args!(
            "in assembly, {}",
            first_error.as_deref().unwrap_or("label values do not converge")
        )))
    }

    /// Assembles a statement that has no labels and is neither a macro nor a conditional directive.
    pub fn statement(&mut self, target: &mut dyn InstructionSet, text: &str) -> Result<(), Error> {
        if let Some((name, rest)) = source::parse_name(text)
            && let Some(expression) = rest.trim_start().strip_prefix('=')
        {
            return self.assign(&name, expression);
        }
        let (word, arguments) = source::first_word(text);
        match word.strip_prefix('.').map(str::to_ascii_lowercase) {
            Some(name) if target.directive(self, &name, arguments)? => Ok(()),
            Some(name) => self.directive(target, &name, arguments),
            None => target.instruction(self, text),
        }
    }

    fn get_or_create_symbol(&mut self, name: &str) -> usize {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let mut symbol = SymbolState { name: name.into(), ..SymbolState::default() };
            self.session.restart_symbol(&mut symbol);
            self.symbols.push(symbol);
            self.by_name.insert(name.into(), self.symbols.len() - 1);
            self.symbols.len() - 1
        })
    }

    /// The symbol for the most recent definition of the numeric label `number`, or for the next one if `is_next` is
    /// set.
    fn get_numeric_label(&mut self, number: u64, is_next: bool) -> usize {
        let instance = self.session.numeric_labels.get(&number).copied().unwrap_or(0) + u32::from(is_next);
        let index = self.get_or_create_symbol(&format!(".L{number}.{instance}.{}", self.scope));
        self.symbols[index].is_numeric_label = true;
        index
    }

    fn define_label(&mut self, name: &str) -> Result<(), Error> {
        let index = match name.parse() {
            Ok(number) => {
                *self.session.numeric_labels.entry(number).or_default() += 1;
                self.get_numeric_label(number, false)
            }
            Err(_) => self.get_or_create_symbol(name),
        };
        let (here, symbol) = (self.current_address(), &mut self.symbols[index]);
        if symbol.is_defined_in_pass {
            return Err(format!("redefinition of symbol `{name}`"));
        }
        (symbol.value, symbol.is_label, symbol.is_defined_in_pass) = (Some(here), true, true);
        symbol.is_inherited = false;
        Ok(())
    }

    fn assign(&mut self, name: &str, expression: &str) -> Result<(), Error> {
        let (value, index) = (self.evaluate(expression)?, self.get_or_create_symbol(name));
        let symbol = &mut self.symbols[index];
        if symbol.is_label || name == "." || value.minus.is_some() || value.modifier.is_some() {
            return Err(format!("cannot assign `{expression}` to `{name}`"));
        }
        (symbol.value, symbol.is_defined_in_pass, symbol.is_inherited) = (Some(value), true, false);
        Ok(())
    }

    /// The offset of the next byte in the current section.
    pub fn offset(&self) -> u32 {
        self.sections[self.current].bytes.len() as u32
    }

    fn current_address(&self) -> Value {
        Value { plus: Some(Term::Section(self.current)), offset: self.offset().into(), ..Value::default() }
    }

    /// The bytes of the current section, to append to.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.sections[self.current].bytes
    }

    /// Records a fixup that stores `value` in the field at `offset` in the current section.
    pub fn fix_up(&mut self, offset: u32, kind: RelocKind, value: Value) -> Result<(), Error> {
        let kind = match (value.plus, value.minus, kind) {
            (Some(_), Some(_), RelocKind::Signed32) => RelocKind::Absolute(4),
            (Some(_), None, _) | (Some(_), Some(_), RelocKind::Absolute(_)) => kind,
            _ => return Err("an expression that cannot be relocated".into()),
        };
        self.sections[self.current].fixups.push((offset, kind, value));
        Ok(())
    }

    /// The offset of `target` from the current position, if it is in the current section and not preemptible.
    pub fn distance(&self, target: &Value) -> Option<i64> {
        let is_exported = matches!(target.plus, Some(Term::Symbol(index)) if self.symbols[index].is_exported);
        let (section, offset) = self.locate(target.plus.filter(|_| !is_exported && target.minus.is_none())?)?;
        (section == self.current).then(|| offset.wrapping_add(target.offset).wrapping_sub(self.offset().into()))
    }

    /// Defines a temporary label at the current position, for a relocation that needs a symbol.
    pub fn label_here(&mut self) -> Result<Value, Error> {
        self.define_label(&u64::MAX.to_string())?;
        Ok(Value { plus: Some(Term::Symbol(self.get_numeric_label(u64::MAX, false))), ..Value::default() })
    }

    /// The displacement of a branch that ends `len` bytes from the current position, if it can use its short form:
    /// `target` is in the same section, and the displacement has been within `reach` in every pass.
    pub fn short_jump(&mut self, target: &Value, len: u32, reach: std::ops::Range<i64>) -> Option<i64> {
        let is_exported = matches!(target.plus, Some(Term::Symbol(index)) if self.symbols[index].is_exported);
        let distance = match target.plus.and_then(|term| self.locate(term)) {
            _ if is_exported || target.minus.is_some() || self.pass >= MAX_RELAXATION_PASSES => None,
            Some((section, offset)) if section == self.current => {
                Some(offset.wrapping_add(target.offset).wrapping_sub((self.offset() + len).into()))
            }
            None if self.pass == 0 => Some(0),
            _ => None,
        };
        self.jumps += 1;
        self.long_jumps.resize(self.long_jumps.len().max(self.jumps), false);
        let is_long = &mut self.long_jumps[self.jumps - 1];
        *is_long |= distance.is_none_or(|distance| !reach.contains(&distance));
        distance.filter(|_| !*is_long)
    }

    fn finish(self, code: &mut Code, start: Symbol) -> Inline {
        let names: Vec<_> = self.symbols.iter().map(|symbol| code.name(symbol.name.as_bytes())).collect();
        let first = code.fragments.len();
        let symbol_of = |term| match term {
            Term::Symbol(index) => names[index],
            Term::Section(0) if self.is_inline => start,
            Term::Section(index) => Symbol::Fragment((first + index - usize::from(self.is_inline)) as u32),
        };
        for (symbol, &name) in self.symbols.iter().zip(&names) {
            match symbol.value {
                Some(Value { plus: Some(term), offset, .. }) => {
                    code.symbol_directives.push((name, SymbolDirective::Define(symbol_of(term), offset)))
                }
                // Omit local constants of inline assembly, because several statements may define the same one.
                Some(Value { offset, .. }) if symbol.is_exported && !symbol.is_inherited || !self.is_inline => {
                    code.symbol_directives.push((name, SymbolDirective::Absolute(offset)));
                }
                _ => {}
            }
        }
        code.symbol_directives
            .extend(self.symbol_directives.iter().map(|&(index, statement)| (names[index], statement)));
        code.symbol_directives.extend(
            self.versions.iter().map(|&(name, original)| (names[name], SymbolDirective::VersionOf(names[original]))),
        );
        code.frames.extend(self.frames.into_iter().map(|(OpenFrame { section, start, cfi }, len)| Frame {
            start: (symbol_of(Term::Section(section)), start),
            len,
            cfi,
        }));

        let mut inline = Inline {
            cfi: self.body_cfi,
            warnings: self.warnings,
            is_referenced: !self.symbols.is_empty(),
            ..Inline::default()
        };
        for (index, Section { name, align, bytes, mut fixups, .. }) in self.sections.into_iter().enumerate() {
            inline.is_referenced |= !fixups.is_empty();
            fixups.sort_by_key(|fixup| fixup.0);
            let mut relocs = Vec::new();
            for (offset, kind, value) in fixups {
                let reloc = |kind, term, addend| Reloc { offset, kind, symbol: symbol_of(term), addend };
                relocs.extend(value.minus.map(|term| reloc(RelocKind::Minus, term, 0)));
                relocs.extend(value.plus.map(|term| reloc(kind, term, value.offset)));
            }
            let fragment = Fragment { section: name, align, bytes, relocs };
            if index == 0 && self.is_inline { inline.code = fragment } else { code.fragments.push(fragment) }
        }
        inline
    }

    fn declare(&mut self, name: &str, statement: SymbolDirective) {
        let index = self.get_or_create_symbol(name);
        self.symbols[index].is_exported |=
            matches!(statement, SymbolDirective::Binding(abi::STB_GLOBAL | abi::STB_WEAK));
        self.symbol_directives.push((index, statement));
    }
}
