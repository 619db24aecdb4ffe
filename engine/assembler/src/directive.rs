//! The directives for data, sections, symbols and call frames.

use crate::expression::parse_integer;
use crate::{Assembler, Error, InstructionSet, MAX_FILLED_BYTES, OpenFrame, Section, source};
use ecsel_ir::Align;
use ecsel_object::{Cfi, NamedSection, RelocKind, SectionKind, SymbolDirective, abi, write_signed, write_unsigned};

fn argument_count_error<T>() -> Result<T, Error> {
    Err("the wrong number of arguments".into())
}

/// The lower-case type name in `@function`, `%progbits`, `"object"` or `STT_FUNC`.
fn type_name(text: &str) -> String {
    text.trim_matches(['@', '%', '"']).trim_start_matches("STT_").to_ascii_lowercase()
}

impl Assembler {
    pub(crate) fn directive(&mut self, target: &mut dyn InstructionSet, name: &str, text: &str) -> Result<(), Error> {
        let arguments = source::split_list(text);
        let mut for_each_argument = |action: &mut dyn FnMut(&mut Self, &str) -> Result<(), Error>| {
            arguments.iter().try_for_each(|argument| action(self, argument))
        };
        let mut declare = |attribute| {
            for_each_argument(&mut |assembler, name| {
                source::unquoted(name).map(|name| assembler.declare(&name, attribute))
            })
        };
        match name {
            "globl" | "global" => declare(SymbolDirective::Binding(abi::STB_GLOBAL)),
            "weak" => declare(SymbolDirective::Binding(abi::STB_WEAK)),
            "local" => declare(SymbolDirective::Binding(abi::STB_LOCAL)),
            "hidden" => declare(SymbolDirective::Visibility(abi::STV_HIDDEN)),
            "protected" => declare(SymbolDirective::Visibility(abi::STV_PROTECTED)),
            "internal" => declare(SymbolDirective::Visibility(abi::STV_INTERNAL)),
            "byte" => for_each_argument(&mut |assembler, text| assembler.emit_data(target, text, 1)),
            "word" => {
                for_each_argument(&mut |assembler, text| assembler.emit_data(target, text, target.syntax().word_bytes))
            }
            "short" | "value" | "half" | "hword" | "2byte" => {
                for_each_argument(&mut |assembler, text| assembler.emit_data(target, text, 2))
            }
            "long" | "int" | "4byte" | "inst" => {
                for_each_argument(&mut |assembler, text| assembler.emit_data(target, text, 4))
            }
            "quad" | "dword" | "xword" | "8byte" => {
                for_each_argument(&mut |assembler, text| assembler.emit_data(target, text, 8))
            }
            "octa" | "float" | "single" | "double" | "ascii" | "asciz" | "string" | "uleb128" | "sleb128" => {
                for_each_argument(&mut |assembler, text| assembler.emit_literal(name, text))
            }
            "zero" | "skip" | "space" | "fill" | "nops" | "org" => self.emit_fill(target, name, &arguments),
            "align" => self.emit_alignment(target, target.syntax().aligns_by_powers, &arguments),
            "balign" | "p2align" => self.emit_alignment(target, name == "p2align", &arguments),
            "text" | "data" | "bss" | "rodata" | "section" | "pushsection" | "popsection" | "previous"
            | "subsection" => self.change_section(name, &arguments),
            "set" | "equ" | "equiv" | "type" | "size" | "comm" | "lcomm" | "symver" | "weakref" => {
                self.apply_symbol_directive(name, text)
            }
            "ident" => {
                self.change_section("pushsection", &[".comment", "\"MS\"", "@progbits", "1"])?;
                let result = self.emit_literal("asciz", text);
                self.change_section("popsection", &[]).and(result)
            }
            // These describe the assembly's own source, or only enable linker optimisations.
            "file" | "loc" | "extern" | "addrsig" => Ok(()),
            "addrsig_sym" => declare(SymbolDirective::AddressSignificant),
            "cfi_sections" if arguments == [".eh_frame"] => Ok(()),
            "cfi_sections" => Err("`.cfi_sections` supports only `.eh_frame`".into()),
            "warning" if self.is_inline => {
                let message =
                    if arguments.is_empty() { b"`.warning` directive".into() } else { source::parse_string(text)? };
                self.warnings.push(String::from_utf8_lossy(&message).into());
                Ok(())
            }
            "warning" => Err("`.warning` is supported only in inline assembly".into()),
            "print" => Err("`.print` is not supported".into()),
            "error" | "err" => Err("an explicit error directive".into()),
            _ => match name.strip_prefix("cfi_") {
                Some(name) => self.apply_cfi_directive(target, name, &arguments),
                None => Err(format!("unknown directive `.{name}`")),
            },
        }
    }

    fn emit_data(&mut self, target: &dyn InstructionSet, text: &str, size: u8) -> Result<(), Error> {
        let offset = self.offset();
        // Reserve the bytes even if evaluation fails, so that an error does not shift the following labels.
        let value = self.evaluate(text);
        let number = value.as_ref().ok().and_then(|value| value.known());
        self.bytes().extend_from_slice(&number.unwrap_or(0).to_le_bytes()[..size.into()]);
        let mut value = value?;
        if let Some(number) = number {
            let fits = size == 8 || (-1 << (8 * size - 1)..1 << (8 * size)).contains(&number);
            return if fits { Ok(()) } else { Err(format!("{number} does not fit in {size} bytes")) };
        }
        let kind = match value.modifier.take() {
            Some(modifier) => {
                target.data_relocation(&modifier, size).ok_or(format!("`@{modifier}` in {size} bytes"))?
            }
            None => RelocKind::Absolute(size),
        };
        // The relocation is PC-relative already, so fold the `- .` of `f@PLT - .` into the addend.
        if kind == RelocKind::Call32
            && let Some((section, from)) = value.minus.and_then(|term| self.locate(term))
            && section == self.current
        {
            (value.minus, value.offset) = (None, value.offset.wrapping_add(i64::from(offset).wrapping_sub(from)));
        }
        self.fix_up(offset, kind, value)
    }

    fn emit_literal(&mut self, kind: &str, text: &str) -> Result<(), Error> {
        let malformed = || format!("`{text}` is not a number");
        let mut bytes = Vec::new();
        match kind {
            "octa" => bytes.extend(parse_integer(text).ok_or_else(malformed)?.to_le_bytes()),
            "float" | "single" => bytes.extend(text.parse::<f32>().map_err(|_| malformed())?.to_le_bytes()),
            "double" => bytes.extend(text.parse::<f64>().map_err(|_| malformed())?.to_le_bytes()),
            "uleb128" => write_unsigned(&mut bytes, self.evaluate_constant(text)? as u64),
            "sleb128" => write_signed(&mut bytes, self.evaluate_constant(text)?),
            _ => bytes.extend(source::parse_string(text)?.into_iter().chain((kind != "ascii").then_some(0))),
        }
        self.bytes().extend(bytes);
        Ok(())
    }

    /// Evaluates `arguments[index]` to a constant, if it is present.
    fn evaluate_optional(&mut self, arguments: &[&str], index: usize) -> Result<Option<i64>, Error> {
        arguments.get(index).filter(|text| !text.is_empty()).map(|text| self.evaluate_constant(text)).transpose()
    }

    /// Appends `count` copies of `pattern`, and returns the appended bytes.
    fn emit_repeated(&mut self, pattern: &[u8], count: i64) -> Result<&mut [u8], Error> {
        let (start, count) = (self.bytes().len(), count.max(0) as usize);
        self.filled_bytes = self.filled_bytes.saturating_add(count.saturating_mul(pattern.len()));
        if self.filled_bytes > MAX_FILLED_BYTES {
            return Err("fill directives generate more than 256 MiB".into());
        }
        self.bytes().append(&mut pattern.repeat(count));
        Ok(&mut self.bytes()[start..])
    }

    fn emit_fill(&mut self, target: &dyn InstructionSet, kind: &str, arguments: &[&str]) -> Result<(), Error> {
        let Some(first) = arguments.first() else { return argument_count_error() };
        let count = if kind == "org" {
            let position = self.evaluate(first)?;
            let base = position.plus.map_or(Some((self.current, 0)), |term| self.locate(term));
            let base = base.filter(|base| base.0 == self.current).ok_or("the `.org` target is in another section")?.1;
            let count = base.wrapping_add(position.offset).wrapping_sub(self.offset().into());
            Some(count).filter(|&count| count >= 0).ok_or("the `.org` target is before the current offset")?
        } else {
            self.evaluate_constant(first)?
        };
        let (size, value) = match kind {
            "fill" => (
                self.evaluate_optional(arguments, 1)?.unwrap_or(1),
                self.evaluate_optional(arguments, 2)?.unwrap_or(0) & 0xFFFF_FFFF,
            ),
            _ => (1, self.evaluate_optional(arguments, 1)?.unwrap_or(0)),
        };
        let bytes = self.emit_repeated(&value.to_le_bytes()[..size.clamp(0, 8) as usize], count)?;
        if kind == "nops" {
            target.fill_with_nops(bytes);
        }
        Ok(())
    }

    fn emit_alignment(
        &mut self,
        target: &dyn InstructionSet,
        is_logarithm: bool,
        arguments: &[&str],
    ) -> Result<(), Error> {
        let align = match self.evaluate_optional(arguments, 0)?.unwrap_or(0) {
            power @ 0..30 if is_logarithm => Align(power as u8),
            bytes @ 0..0x4000_0000 if !is_logarithm && bytes.count_ones() <= 1 => Align::at_least(bytes as u64),
            other => return Err(format!("the alignment {other} is not a power of two below 1 GiB")),
        };
        let (fill, limit) = (self.evaluate_optional(arguments, 1)?, self.evaluate_optional(arguments, 2)?);
        let count = (align.round_up(self.offset().into()) - u64::from(self.offset())) as i64;
        let section = &mut self.sections[self.current];
        section.align = section.align.max(align);
        let kind = section.name.kind.or_else(|| SectionKind::of_name(&section.name.name));
        if limit.is_none_or(|limit| count <= limit) {
            let bytes = self.emit_repeated(&[fill.unwrap_or(0) as u8], count)?;
            if fill.is_none() && kind.is_some_and(|kind| kind.has(abi::SHF_EXECINSTR)) {
                target.fill_with_nops(bytes);
            }
        }
        Ok(())
    }

    fn parse_section(&mut self, arguments: &[&str]) -> Result<NamedSection, Error> {
        let [name, rest @ ..] = arguments else { return argument_count_error() };
        let mut section = NamedSection { name: source::unquoted(name)?.into_bytes(), kind: None, group: None };
        let mut rest = rest.iter().copied().peekable();
        let Some(letters) = rest.next() else { return Ok(section) };
        let default_kind = SectionKind::of_name(&section.name).unwrap_or(SectionKind::NOT_LOADED);
        let mut kind = default_kind;
        for letter in source::parse_string(letters)?.into_iter().map(char::from) {
            let known = SectionKind::LETTERS.iter().find(|entry| entry.0 == letter);
            kind = kind.with(known.ok_or(format!("the section flag `{letter}`"))?.1);
        }
        if let Some(name) = rest.next_if(|text| text.starts_with(['@', '%', '"'])).map(type_name) {
            let known = SectionKind::TYPES.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
            let numbered = || Some(abi::SectionType(parse_integer(&name)?.try_into().ok()?));
            kind.ty = known.or_else(numbered).ok_or(format!("the section type `{name}`"))?;
        }
        if kind.has(abi::SHF_MERGE) {
            kind.entry_size = self.evaluate_constant(rest.next().ok_or("the size of an entry is missing")?)? as u32;
        }
        if kind.has(abi::SHF_GROUP) {
            kind.flags.0 &= !abi::SHF_GROUP.0;
            section.group = Some(source::unquoted(rest.next().unwrap_or_default())?.into_bytes());
        }
        Ok(NamedSection { kind: Some(kind), ..section })
    }

    fn change_section(&mut self, directive: &str, arguments: &[&str]) -> Result<(), Error> {
        let (name, subsection) = match directive {
            "previous" => {
                std::mem::swap(&mut self.current, &mut self.previous);
                return Ok(());
            }
            "popsection" => {
                (self.current, self.previous) = self.section_stack.pop().ok_or("no preceding `.pushsection`")?;
                return Ok(());
            }
            "section" | "pushsection" => (self.parse_section(arguments)?, 0),
            "subsection" => {
                (self.sections[self.current].name.clone(), self.evaluate_optional(arguments, 0)?.unwrap_or(0))
            }
            _ => (self.parse_section(&[&format!(".{directive}")])?, self.evaluate_optional(arguments, 0)?.unwrap_or(0)),
        };
        // In inline assembly, `.text` returns to the function body, but `.pushsection .text` opens a separate fragment.
        let skipped = usize::from(self.is_inline && directive == "pushsection");
        if directive == "pushsection" {
            self.section_stack.push((self.current, self.previous));
        }
        let is_same = |other: &Section| {
            (&other.name.name, &other.name.group, other.subsection) == (&name.name, &name.group, subsection)
        };
        let found = self.sections[skipped..].iter().position(is_same).map(|index| index + skipped);
        self.previous = self.current;
        self.current = found.unwrap_or_else(|| {
            self.sections.push(Section { name, subsection, ..Section::default() });
            self.sections.len() - 1
        });
        Ok(())
    }

    fn apply_symbol_directive(&mut self, directive: &str, text: &str) -> Result<(), Error> {
        let (name, rest) = source::parse_name(text).ok_or("a name is missing")?;
        let arguments = source::split_list(rest.trim_start_matches(','));
        let Some(&first) = arguments.first() else { return argument_count_error() };
        match directive {
            "type" => {
                let ty = match &*type_name(first) {
                    "function" | "func" => abi::STT_FUNC,
                    "object" => abi::STT_OBJECT,
                    "tls_object" | "tls" => abi::STT_TLS,
                    "notype" => abi::STT_NOTYPE,
                    "gnu_indirect_function" | "gnu_ifunc" => abi::STT_GNU_IFUNC,
                    other => return Err(format!("the symbol type `{other}`")),
                };
                self.declare(&name, SymbolDirective::Type(ty));
            }
            "size" => {
                let size = self.evaluate_constant(first)?;
                self.declare(&name, SymbolDirective::Size(size as u64));
            }
            "symver" => {
                let (version, original) = (
                    self.get_or_create_symbol(&source::unquoted(first)?.replace("@@@", "@@")),
                    self.get_or_create_symbol(&name),
                );
                self.versions.push((version, original));
            }
            "weakref" => {
                self.declare(&source::unquoted(first)?, SymbolDirective::Binding(abi::STB_WEAK));
                self.assign(&name, first)?;
            }
            "comm" | "lcomm" => {
                let size = self.evaluate_constant(first)?.max(0);
                let align = Align::at_least(
                    self.evaluate_optional(&arguments, 1)?.unwrap_or(size.min(16)).clamp(1, 1 << 29) as u64,
                );
                let local = (self.get_or_create_symbol(&name), SymbolDirective::Binding(abi::STB_LOCAL));
                if directive == "comm" && !self.symbol_directives.contains(&local) {
                    self.declare(&name, SymbolDirective::Common(size as u64, align));
                    return Ok(());
                }
                self.change_section("pushsection", &[".bss"])?;
                let (offset, section) = (u64::from(self.offset()), &mut self.sections[self.current]);
                section.align = section.align.max(align);
                self.emit_repeated(&[0], (align.round_up(offset) - offset) as i64)?;
                self.define_label(&name)?;
                self.emit_repeated(&[0], size)?;
                self.declare(&name, SymbolDirective::Size(size as u64));
                self.change_section("popsection", &[])?;
            }
            _ => self.assign(&name, first)?,
        }
        Ok(())
    }

    fn apply_cfi_directive(
        &mut self,
        target: &dyn InstructionSet,
        name: &str,
        arguments: &[&str],
    ) -> Result<(), Error> {
        let mut register = |text: &str| match target.dwarf_register(text) {
            Some(number) => Ok(number),
            None => u8::try_from(self.evaluate_constant(text)?).map_err(|_| format!("`{text}` is not a register")),
        };
        let cfi = match (name, arguments) {
            ("startproc", _) => {
                let frame = OpenFrame { section: self.current, start: self.offset(), cfi: Vec::new() };
                return self.open_frame.replace(frame).map_or(Ok(()), |_| Err("nested `.cfi_startproc`".into()));
            }
            ("endproc", []) => {
                let frame = self.open_frame.take().ok_or("no preceding `.cfi_startproc`")?;
                let len = self.sections[frame.section].bytes.len() as u32 - frame.start;
                self.frames.push((frame, len));
                return Ok(());
            }
            ("escape", _) => {
                return arguments.iter().try_for_each(|byte| {
                    self.evaluate_constant(byte).and_then(|byte| self.add_cfi(Cfi::Escape(byte as u8)))
                });
            }
            ("def_cfa", [base, offset]) => Cfi::DefCfa(register(base)?, self.evaluate_constant(offset)?),
            ("def_cfa_register", [base]) => Cfi::DefCfaRegister(register(base)?),
            ("offset", [saved, offset]) => Cfi::Offset(register(saved)?, self.evaluate_constant(offset)?),
            ("rel_offset", [saved, offset]) => Cfi::RelOffset(register(saved)?, self.evaluate_constant(offset)?),
            ("register", [saved, destination]) => Cfi::Register(register(saved)?, register(destination)?),
            ("restore", [saved]) => Cfi::Restore(register(saved)?),
            ("undefined", [saved]) => Cfi::Undefined(register(saved)?),
            ("same_value", [saved]) => Cfi::SameValue(register(saved)?),
            ("def_cfa_offset", [offset]) => Cfi::DefCfaOffset(self.evaluate_constant(offset)?),
            ("adjust_cfa_offset", [change]) => Cfi::AdjustCfaOffset(self.evaluate_constant(change)?),
            ("negate_ra_state", []) => Cfi::NEGATE_RETURN_ADDRESS_STATE,
            ("remember_state", []) => Cfi::RememberState,
            ("restore_state", []) => Cfi::RestoreState,
            _ => return Err(format!("unknown directive `.cfi_{name}`, or the wrong number of arguments")),
        };
        self.add_cfi(cfi)
    }

    fn add_cfi(&mut self, cfi: Cfi) -> Result<(), Error> {
        match &mut self.open_frame {
            Some(frame) => frame.cfi.push((self.sections[frame.section].bytes.len() as u32 - frame.start, cfi)),
            None if self.is_inline => self.body_cfi.push((self.sections[0].bytes.len() as u32, cfi)),
            None => return Err("no preceding `.cfi_startproc`".into()),
        }
        Ok(())
    }
}
