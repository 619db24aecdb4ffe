//! The assembly writer, for GNU as and clang. Targets print the instructions; this module prints all directives.

use crate::batch::{InputKind, InputSection, Unit};
use crate::code::constant_align;
use crate::data::{Alias, has_significant_address};
use crate::debug_info::Annotations;
use crate::section::{Section, SectionClass, SectionRequests};
use crate::unwind::{DIRECT, INDIRECT};
use crate::{Batch, Cfi, Code, DebugInfo, Options, Reloc, RelocKind, SectionKind, Symbol, abi};
use ecsel_ir::{Global, GlobalKind, Linkage, Module, Selection, StringList, Visibility};
use ecsel_tables::BitSet;
use gimli::constants::{DW_EH_PE_omit, DW_EH_PE_udata4, DW_EH_PE_uleb128};
use gimli::leb128::write::uleb128_size;
use rayon::prelude::*;
use std::borrow::Cow;
use std::io::Write;

/// Bounds the traversal of `!associated` attachments, which may form a cycle.
const MAX_LINK_DEPTH: usize = 8;

/// Appends formatted text to a vector, which cannot fail.
macro_rules! append {
    ($out:expr, $($format:tt)*) => {{ _ = write!($out, $($format)*); }};
}

/// The directives for a `.note.gnu.property` with the `features` bits of `property`; empty if `features` is zero.
pub fn property_note(property: u32, features: u32) -> String {
    if features == 0 {
        return String::new();
    }
    let note = abi::NT_GNU_PROPERTY_TYPE_0.0;
    format!(
        "\t.section\t.note.gnu.property,\"a\",@note\n\t.p2align\t3\n\t.long\t4, 16, {note}\n\t.asciz\t\"GNU\"\n\
         \t.long\t{property}, 4, {features}, 0\n\t.text\n"
    )
}

/// The name of a global in the symbol table.
pub fn symbol_name(module: &Module, global: Global) -> Cow<'_, [u8]> {
    let prefix: &[u8] = if module.globals[global].linkage == Linkage::Private { b".L" } else { b"" };
    match module.name(global) {
        [] => [prefix, format!("__unnamed_{}", global.index()).as_bytes()].concat().into(),
        // A leading `\x01` suppresses name mangling.
        [1, name @ ..] => name.into(),
        name if prefix.is_empty() => name.into(),
        name => [prefix, name].concat().into(),
    }
}

/// Whether references from this object may bind directly to the definition of `global`, although it has default
/// visibility. That is the meaning of `dso_local` in a shared library.
pub(crate) fn binds_locally(module: &Module, options: &Options, global: Global) -> bool {
    let data = &module.globals[global];
    options.pic
        && data.dso_local
        && (data.linkage, data.visibility) == (Linkage::External, Visibility::Default)
        && data.comdat.is_none()
        && data.is_defined()
        && !matches!(data.kind, GlobalKind::IFunc { .. })
        && module.int_flag("PIE Level") == 0
}

fn write_quoted_name(out: &mut Vec<u8>, name: &[u8]) {
    let is_identifier_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
    if name.iter().all(is_identifier_byte) && !matches!(name.first(), None | Some(b'0'..=b'9' | b'$')) {
        return out.extend_from_slice(name);
    }
    out.push(b'"');
    for &byte in name {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
    }
    out.push(b'"');
}

fn get_quoted_name(module: &Module, global: Global) -> Vec<u8> {
    let mut name = Vec::new();
    write_quoted_name(&mut name, &symbol_name(module, global));
    name
}

/// Appends the assembly name of `symbol`, which belongs to `code`. If `direct` is set, the reference bypasses the GOT
/// and may use a local alias.
pub fn write_symbol(out: &mut Vec<u8>, module: &Module, options: &Options, code: &Code, symbol: Symbol, direct: bool) {
    let function = code.function.index();
    match symbol {
        Symbol::Global(global) if direct && binds_locally(module, options, global) => {
            append!(out, ".Ldef{}", global.index())
        }
        Symbol::Global(global) => write_quoted_name(out, &symbol_name(module, global)),
        Symbol::Named(index) => write_quoted_name(out, code.names.get(index)),
        Symbol::Text => append!(out, ".Lstart{function}"),
        Symbol::Start(function) => append!(out, ".Lstart{}", function.index()),
        Symbol::CodeOffset(function, offset) => append!(out, ".Ldebug{}_{offset}", function.index()),
        Symbol::Fragment(index) => append!(out, ".Lfragment{index}"),
        Symbol::Constant(index) => append!(out, ".Lconst{function}_{index}"),
        Symbol::JumpTable(index) => append!(out, ".Ltable{function}_{index}"),
        Symbol::Block(function, block) => append!(out, ".Laddress{}_{block}", function.index()),
        Symbol::PointerTo(global) => append!(out, ".Lpointer{}", global.index()),
        Symbol::ExceptionTable => append!(out, ".Lexceptions{function}"),
        Symbol::Cie(_) => unreachable!("only objects have {symbol:?}"),
    }
}

/// Appends `bytes` as a quoted assembler string.
pub fn write_string_literal(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b' '..=b'~' => out.push(byte),
            _ => append!(out, "\\{byte:03o}"),
        }
    }
    out.push(b'"');
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    for line in bytes.chunks(64) {
        append!(out, "\t.ascii\t");
        write_string_literal(out, line);
        out.push(b'\n');
    }
}

fn write_section_directive(out: &mut Vec<u8>, module: &Module, section: &Section) {
    let mut name = section.name.to_vec();
    if let Some(owner) = section.owner.get() {
        name.push(b'.');
        name.extend_from_slice(&symbol_name(module, owner));
    }
    let kind = if section.comdat.is_some() { section.kind.with(abi::SHF_GROUP) } else { section.kind };
    let flags: String = SectionKind::LETTERS.iter().filter(|(_, flag)| kind.has(*flag)).map(|entry| entry.0).collect();
    let link_flag = if section.linked_to.is_some() { "o" } else { "" };
    append!(out, "\t.section\t");
    write_quoted_name(out, &name);
    append!(out, ",\"{flags}{link_flag}\",@");
    match SectionKind::TYPES.iter().find(|(_, ty)| *ty == kind.ty) {
        Some((type_name, _)) => append!(out, "{type_name}"),
        None => append!(out, "{:#x}", kind.ty.0),
    }
    if kind.entry_size != 0 {
        append!(out, ",{}", kind.entry_size);
    }
    if let Some(global) = section.linked_to.get() {
        out.push(b',');
        write_quoted_name(out, &symbol_name(module, global));
    }
    if let Some(comdat) = section.comdat.get() {
        let (name, selection) = module.comdats[comdat];
        out.push(b',');
        write_quoted_name(out, module.names.get(name));
        append!(out, "{}", if selection == Selection::NoDeduplicate { "" } else { ",comdat" });
    }
    // The input may use one section name with different flags, which assemblers accept only with distinct `unique` ids.
    let has_default_kind =
        SectionKind::of_name(&name).is_some_and(|default_kind| default_kind == section.kind || kind.entry_size != 0);
    let is_string_list = kind.entry_size != 0 && !kind.has(abi::SHF_ALLOC);
    if !has_default_kind && !is_string_list && section.owner.is_none() && !name.starts_with(b".data.rel.ro") {
        append!(out, ",unique,{}", kind.flags.0 & 0xFF_FFFF);
    }
    out.push(b'\n');
}

/// Appends `before`, the name and `after` as a line.
fn write_line(out: &mut Vec<u8>, before: &str, name: &[u8], after: std::fmt::Arguments) {
    out.extend_from_slice(before.as_bytes());
    out.extend_from_slice(name);
    append!(out, "{after}\n");
}

/// Appends the directives for the binding, the visibility and the type of `global`.
fn write_symbol_attributes(out: &mut Vec<u8>, module: &Module, global: Global, ty: Option<&str>) {
    let (data, name) = (&module.globals[global], get_quoted_name(module, global));
    match crate::elf::binding(data.linkage) {
        abi::STB_WEAK => write_line(out, "\t.weak\t", &name, format_args!("")),
        abi::STB_GLOBAL => write_line(out, "\t.globl\t", &name, format_args!("")),
        _ => {}
    }
    if data.visibility != Visibility::Default {
        write_line(out, &format!("\t.{}\t", data.visibility.name()), &name, format_args!(""));
    }
    if let Some(ty) = ty {
        write_line(out, "\t.type\t", &name, format_args!(",@{ty}"));
    }
}

/// A label or directive to insert between a function's instructions.
enum Insertion {
    Entry,

    Label,
    Address(u32),
    Cfi(Cfi),
}

/// Appends a function without its `.section` directive, and adjusts the offsets in `debug` for the inserted lines. The
/// pointer slots that it needs are recorded as relocations in `batch`.
pub(crate) fn write_function(
    module: &Module,
    options: &Options,
    code: &Code,
    debug: Option<&mut DebugInfo>,
    batch: &mut Batch,
) {
    let Batch { bytes: out, relocs: pointers, .. } = batch;
    let start = out.len();
    let (global, number, exceptions) = (code.function, code.function.index(), &code.exceptions);
    let name = get_quoted_name(module, global);
    let has_frame = code.has_frame || exceptions.personality.is_some();
    write_symbol_attributes(out, module, global, Some("function"));
    append!(out, "\t.p2align\t{}\n", code.align.0);
    append!(out, ".Lstart{number}:\n");
    if has_frame {
        append!(out, "\t.cfi_startproc\n");
    }
    if let Some(personality) = exceptions.personality.get() {
        append!(out, "\t.cfi_personality {INDIRECT}, .Lpointer{}\n", personality.index());
        append!(out, "\t.cfi_lsda {DIRECT}, .Lexceptions{number}\n");
        let pointer = |&to| Reloc { offset: 0, kind: RelocKind::Relative(4), symbol: Symbol::PointerTo(to), addend: 0 };
        pointers.extend(exceptions.type_infos.iter().chain([&personality]).filter(|to| to.is_some()).map(pointer));
    }

    let mut labels = code.jump_tables.items.clone();
    labels.extend(exceptions.call_sites.iter().flat_map(|site| [site.start, site.end, site.pad]));
    labels.sort_unstable();
    labels.dedup();
    let mut insertions: Vec<_> =
        code.cfi.iter().filter(|_| has_frame).map(|&(offset, cfi)| (offset, Insertion::Cfi(cfi))).collect();
    insertions.extend(labels.into_iter().map(|offset| (offset, Insertion::Label)));
    insertions.extend(code.labels.iter().map(|&(block, offset)| (offset, Insertion::Address(block))));
    insertions.insert(0, (code.entry, Insertion::Entry));

    insertions.sort_by_key(|insertion| insertion.0);
    // Each element of `shifts` is an offset in `code.bytes`, and the displacement of the text from that offset on.
    let (mut position, mut shifts) = (0, Vec::with_capacity(insertions.len()));
    for (offset, insertion) in insertions {
        out.extend_from_slice(&code.bytes[position..offset as usize]);
        position = offset as usize;
        match insertion {
            Insertion::Entry => write_line(out, "", &name, format_args!(":\n.Ldef{number}:")),

            Insertion::Label => append!(out, ".Lat{number}_{offset}:\n"),
            Insertion::Address(block) => append!(out, ".Laddress{number}_{block}:\n"),
            Insertion::Cfi(cfi) => append!(out, "\t{cfi}\n"),
        }
        shifts.push((offset, (out.len() - start) as u32 - offset));
    }
    for offset in debug.into_iter().flat_map(DebugInfo::offsets_mut).filter(|offset| **offset != 0) {
        *offset += shifts[shifts.partition_point(|shift| shift.0 <= *offset).max(1) - 1].1;
    }
    out.extend_from_slice(&code.bytes[position..]);
    write_line(out, "\t.size\t", &name, format_args!(", .-.Ldef{number}"));
    if has_frame {
        append!(out, "\t.cfi_endproc\n");
    }

    for index in 0..code.constants.len() {
        let bytes = code.constants.get(index);
        let is_mergeable = matches!(bytes.len(), 4 | 8 | 16 | 32);
        let class = if is_mergeable { SectionClass::Constants(bytes.len() as u8) } else { SectionClass::ReadOnly };
        write_section_directive(out, module, &Section::shared(class));
        append!(out, "\t.p2align\t{}\n.Lconst{number}_{index}:\n", constant_align(bytes).0);
        write_bytes(out, bytes);
    }
    for table in 0..code.jump_tables.len() {
        write_section_directive(
            out,
            module,
            &Section::associated_with(module, options, global, SectionClass::ReadOnly),
        );
        append!(out, "\t.p2align\t2\n.Ltable{number}_{table}:\n");
        for target in code.jump_tables.get(table) {
            append!(out, "\t.long\t.Lat{number}_{target}-.Ltable{number}_{table}\n");
        }
    }
    if exceptions.personality.is_some() {
        write_section_directive(
            out,
            module,
            &Section::associated_with(module, options, global, SectionClass::ExceptionTable),
        );
        write_exception_table(out, options.machine, code);
    }
}

fn write_exception_table(out: &mut Vec<u8>, machine: &crate::Machine, code: &Code) {
    let (number, exceptions, omit) = (code.function.index(), &code.exceptions, DW_EH_PE_omit.0);
    append!(out, "\t.p2align\t2\n.Lexceptions{number}:\n\t.byte\t{omit}\n");
    // With fixed-size fields, the lengths in the header can be computed without label differences.
    let fixed_sites: usize = exceptions.call_sites.iter().map(|site| 12 + uleb128_size(site.action.into())).sum();
    let fixed_rest =
        1 + uleb128_size(fixed_sites as u64) + fixed_sites + exceptions.actions.len() + 4 * exceptions.type_infos.len();
    let (encoding, field, [to_types, sites]) = match machine.has_leb128_differences {
        true => (
            DW_EH_PE_uleb128,
            "uleb128",
            [("types", "header"), ("actions", "sites")]
                .map(|(end, start)| format!(".L{end}{number}-.L{start}{number}")),
        ),
        false => (DW_EH_PE_udata4, "long", [fixed_rest, fixed_sites].map(|length| length.to_string())),
    };
    if exceptions.has_types() {
        append!(out, "\t.byte\t{INDIRECT}\n\t.uleb128 {to_types}\n.Lheader{number}:\n");
    } else {
        append!(out, "\t.byte\t{omit}\n");
    }
    append!(out, "\t.byte\t{}\n\t.uleb128 {sites}\n.Lsites{number}:\n", encoding.0);
    for site in &exceptions.call_sites {
        let label = |offset| format!(".Lat{number}_{offset}");
        let pad = if site.pad == 0 { "0".into() } else { format!("{}-.Lstart{number}", label(site.pad)) };
        let (start, end) = (label(site.start), label(site.end));
        append!(out, "\t.{field} {start}-.Lstart{number}, {end}-{start}, {pad}\n\t.uleb128 {}\n", site.action);
    }
    append!(out, ".Lactions{number}:\n");
    write_bytes(out, &exceptions.actions);
    for type_info in exceptions.type_infos.iter().rev() {
        match type_info.get() {
            Some(global) => append!(out, "\t.long\t.Lpointer{}-.\n", global.index()),
            None => append!(out, "\t.long\t0\n"),
        }
    }
    append!(out, ".Ltypes{number}:\n");
    write_bytes(out, &exceptions.filters);
}

fn write_data(out: &mut Vec<u8>, module: &Module, options: &Options, unit: Unit, input: &InputSection) {
    let (bytes, code) = (unit.bytes(input), Code::default());
    let (mut position, mut minus) = (0, None);
    for reloc in unit.relocs(input) {
        let (size, suffix) = match reloc.kind {
            RelocKind::Absolute(size) => (size, ""),
            RelocKind::Relative(size) => (size, "-."),
            RelocKind::Tls(_) => (8, options.machine.debug_tls.map_or("", |(_, modifier)| modifier)),
            RelocKind::Call32 => (4, "\n\t.long\t0"),
            _ => {
                minus = Some(reloc.symbol);
                continue;
            }
        };
        write_bytes(out, &bytes[position..reloc.offset as usize]);
        position = reloc.offset as usize + usize::from(size);
        match reloc.kind {
            // GNU as has no expression syntax for a PLT-relative offset with an addend.
            RelocKind::Call32 => append!(out, "\t.reloc\t., {}, ", options.machine.call_relocation),
            _ => append!(out, "\t.{}\t", ["byte", "short", "long", "quad"][size.ilog2() as usize]),
        }
        write_symbol(out, module, options, &code, reloc.symbol, suffix == "-.");
        if let Some(minus) = minus.take() {
            out.push(b'-');
            write_symbol(out, module, options, &code, minus, false);
        }
        match reloc.addend {
            0 => append!(out, "{suffix}\n"),
            addend => append!(out, "{addend:+}{suffix}\n"),
        }
    }
    let len = bytes[position..].iter().rposition(|&byte| byte != 0).map_or(position, |last| position + last + 1);
    write_bytes(out, &bytes[position..len]);
    if input.size > len as u64 {
        append!(out, "\t.zero\t{}\n", input.size - len as u64);
    }
}

fn format_unit(
    module: &Module,
    options: &Options,
    unit: Unit,
    requests: &SectionRequests,
    annotations: &Annotations,
) -> Vec<u8> {
    let (global, mut text) = (unit.global, Vec::new());
    let (out, name) = (&mut text, global.get().map(|global| get_quoted_name(module, global)).unwrap_or_default());
    for (index, input) in unit.inputs().iter().enumerate() {
        match input.kind {
            InputKind::Body(class) => {
                write_section_directive(out, module, &Section::of(module, options, global, class, requests));
                if class == SectionClass::Text {
                    out.extend_from_slice(annotations.functions.get(&global).map_or(unit.bytes(input), Vec::as_slice));
                    continue;
                }
                write_symbol_attributes(out, module, global, Some("object"));
                append!(out, "\t.p2align\t{}\n", input.align.0);
                write_line(out, "", &name, format_args!(":\n.Ldef{}:", global.index()));
                write_data(out, module, options, unit, input);
                write_line(out, "\t.size\t", &name, format_args!(", {}", input.size));
            }
            InputKind::Fragment(section) => {
                write_line(
                    out,
                    "\t.section\t",
                    &unit.section(section).name,
                    format_args!(",\"\",@progbits\n.Lfragment{index}:"),
                );
                write_data(out, module, options, unit, input);
            }
            // GNU as warns about explicit flags for `.comment`.
            InputKind::TableEntry(SectionClass::StringList(StringList::Ident), _) => {
                for ident in unit.bytes(input).split(|&byte| byte == 0).filter(|ident| !ident.is_empty()) {
                    append!(out, "\t.ident\t");
                    write_string_literal(out, ident);
                    out.push(b'\n');
                }
            }
            InputKind::TableEntry(class, key) => {
                write_section_directive(out, module, &Section::associated_with(module, options, key, class));
                append!(out, "\t.p2align\t{}\n", input.align.0);
                write_data(out, module, options, unit, input);
            }
            _ => {
                write_symbol_attributes(out, module, global, Some("object"));
                write_line(out, "\t.comm\t", &name, format_args!(",{},{}", input.size.max(1), input.align.bytes()));
            }
        }
    }
    text
}

pub(crate) fn write(
    module: &Module,
    options: &Options,
    assembly: &[u8],
    units: &[Unit],
    aliases: &[Alias],
    annotations: &Annotations,
) -> Vec<u8> {
    let requests = SectionRequests::new(module, units);
    // LLVM's assembler requires the symbol of a link to be defined before the section that names it.
    let mut units = units.to_vec();
    units.sort_by_cached_key(|unit| {
        let links = std::iter::successors(Some(unit.global), |&global| requests.get_associated(global));
        links.take(MAX_LINK_DEPTH).count()
    });
    let mut text = b"\t.file\t".to_vec();
    let out = &mut text;
    write_string_literal(out, crate::elf::get_source_file_name(module));
    out.extend_from_slice(&annotations.files);
    write_line(out, "\n\t.text\n", assembly, format_args!(""));
    let texts: Vec<_> =
        units.par_iter().map(|&unit| format_unit(module, options, unit, &requests, annotations)).collect();
    texts.iter().for_each(|text| write_line(out, "", text, format_args!("")));

    for &Alias { global, target, offset } in aliases {
        let (data, name) = (&module.globals[global], get_quoted_name(module, global));
        let ty = match data.kind {
            GlobalKind::IFunc { .. } => "gnu_indirect_function",
            _ if module.types.signature(data.value_type).is_some() => "function",
            _ => "object",
        };
        write_symbol_attributes(out, module, global, Some(ty));
        for name in [name, format!(".Ldef{}", global.index()).into_bytes()] {
            write_line(
                out,
                "\t.set\t",
                &[name, get_quoted_name(module, target)].join(&b","[..]),
                format_args!("{offset:+}"),
            );
        }
    }
    for (global, data) in module.globals.iter() {
        if !data.is_defined() && (data.linkage == Linkage::ExternWeak || data.visibility != Visibility::Default) {
            write_symbol_attributes(out, module, global, None);
        }
    }
    let mut has_pointer_slot = BitSet::default();
    for reloc in units.iter().flat_map(|&unit| unit.inputs().iter().flat_map(move |input| unit.relocs(input))) {
        if let Symbol::PointerTo(global) = reloc.symbol
            && has_pointer_slot.insert(global)
        {
            write_section_directive(out, module, &Section::shared(SectionClass::Relocated));
            append!(out, "\t.p2align\t3\n.Lpointer{}:\n", global.index());
            write_line(out, "\t.quad\t", &get_quoted_name(module, global), format_args!(""));
        }
    }
    if options.address_significance {
        append!(out, "\t.addrsig\n");
        // The assembler ignores the symbols that the file neither defines nor references.
        for global in module.globals.ids().filter(|&global| has_significant_address(module, global)) {
            write_line(out, "\t.addrsig_sym\t", &get_quoted_name(module, global), format_args!(""));
        }
    }
    append!(out, "\t.section\t.note.GNU-stack,\"\",@progbits\n");
    text
}
