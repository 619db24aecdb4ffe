//! The module's header, its variables and the headers of its functions.

use crate::values::{ellipsis, format_calling_convention, function_attributes};
use crate::{Printer, list, name, quoted, word, word_if};
use ecsel_ir::*;
use std::fmt::{Display, Formatter, Result, from_fn};

impl Printer<'_> {
    pub fn write_module(self, f: &mut Formatter, is_included: &dyn Fn(Global) -> bool) -> Result {
        let module = self.module;
        let i128_bits = 8 * module.types.data_layout.i128_align.bytes();
        writeln!(f, "source_filename = {}", quoted(&module.source_filename))?;
        writeln!(f, "target datalayout = \"e-m:e-i64:64-i128:{i128_bits}-f80:128-n8:16:32:64-S128\"")?;
        writeln!(f, "target triple = {}", quoted(module.triple.as_bytes()))?;
        for line in module.assembly.split_inclusive(|&byte| byte == b'\n') {
            writeln!(f, "module asm {}", quoted(line.strip_suffix(b"\n").unwrap_or(line)))?;
        }
        for (_, &(comdat, selection)) in module.comdats.iter() {
            writeln!(f, "${} = comdat {}", name(module.names.get(comdat)), selection.name())?;
        }
        for (id, global) in module.globals.iter().filter(|&(id, _)| is_included(id)) {
            let (start, ty) =
                (format_args!("{} = {}", self.global(id), format_qualifiers(global)), self.ty(global.value_type));
            match global.kind {
                GlobalKind::Function { .. } if global.is_defined() => continue,
                GlobalKind::Function { .. } => write!(f, "declare {}", self.format_signature(id, false))?,
                GlobalKind::Alias { aliasee } => write!(f, "{start}alias {ty}, {}", self.format_typed(aliasee))?,
                GlobalKind::IFunc { resolver } => write!(f, "{start}ifunc {ty}, {}", self.format_typed(resolver))?,
                GlobalKind::Variable { constant, initializer } => {
                    write!(f, "{start}{} {ty}", if constant { "constant" } else { "global" })?;
                    if initializer != Value::NONE {
                        write!(f, " {}", self.value(initializer))?;
                    }
                    self.write_section_and_alignment(f, global, ", ")?;
                    let associated = module.lock_section_attachments().get(&id).and_then(|entry| entry.associated);
                    if let Some(target) = associated.filter(|&target| is_included(target)) {
                        write!(f, ", !associated !{{ptr {}}}", self.global(target))?;
                    }
                }
            }
            writeln!(f)?;
        }
        writeln!(f, "!llvm.module.flags = !{{{}}}", list((0..module.flags.len()).map(|number| format!("!{number}"))))?;
        for (number, (key, value)) in module.flags.iter().enumerate() {
            write!(f, "!{number} = !{{i32 1, !{}, ", quoted(key.as_bytes()))?;
            match value {
                &ModuleFlag::Int(value) => {
                    writeln!(f, "i{} {value}}}", if value <= u32::MAX.into() { 32 } else { 64 })?
                }
                ModuleFlag::String(text) => writeln!(f, "!{}}}", quoted(text.as_bytes()))?,
            }
        }
        // Repeating a list's name appends to the list.
        for (number, (list, text)) in (module.flags.len()..).zip(&module.string_lists) {
            writeln!(f, "!{} = !{{!{number}}}\n!{number} = !{{!{}}}", list.name(), quoted(text))?;
        }
        Ok(())
    }

    fn write_section_and_alignment(self, f: &mut Formatter, global: &GlobalData, separator: &str) -> Result {
        let names = &self.module.names;
        if let Some(section) = global.section.get() {
            write!(f, "{separator}section {}", quoted(names.get(section)))?;
        }
        if let Some(comdat) = global.comdat.get() {
            write!(f, "{separator}comdat(${})", name(names.get(self.module.comdats[comdat].0)))?;
        }
        global.align.map_or(Ok(()), |align| write!(f, "{separator}align {}", align.bytes()))
    }

    /// The function header after `define` or `declare`.
    pub fn format_signature(self, id: Global, is_definition: bool) -> impl Display {
        from_fn(move |f| {
            let mut global = self.module.globals[id].clone();
            if !is_definition && global.linkage == Linkage::AvailableExternally {
                global.linkage = Linkage::External;
            }
            let global = &global;
            let (GlobalKind::Function { conv, attributes, personality, .. }, Some((result, params, variadic))) =
                (global.kind, self.module.types.signature(global.value_type))
            else {
                return Ok(());
            };
            let attributes = self.module.attributes(attributes);
            let param = |(index, &ty): (usize, &Type)| {
                let name = if is_definition { format!("%v{index}") } else { String::new() };
                format!("{} {}{name}", self.ty(ty), self.param_attributes(attributes.param(index)))
                    .trim_end()
                    .to_owned()
            };
            write!(
                f,
                "{}{}{}{} ",
                format_qualifiers(global),
                format_calling_convention(conv),
                self.param_attributes(attributes.result),
                self.ty(result)
            )?;
            write!(
                f,
                "{}({}{})",
                self.global(id),
                list(params.iter().enumerate().map(param)),
                ellipsis(variadic, params.len())
            )?;
            if global.unnamed_addr != UnnamedAddr::Named {
                write!(f, " {}", global.unnamed_addr.name())?;
            }
            function_attributes(&attributes.function).fmt(f)?;
            self.write_section_and_alignment(f, global, " ")?;
            if personality == Value::NONE || !is_definition {
                Ok(())
            } else {
                write!(f, " personality {}", self.format_typed(personality))
            }
        })
    }
}

fn format_qualifiers(global: &GlobalData) -> impl Display {
    from_fn(move |f| {
        let is_declared_variable = matches!(global.kind, GlobalKind::Variable { initializer: Value::NONE, .. });
        word_if(global.linkage != Linkage::External || is_declared_variable, global.linkage.name()).fmt(f)?;
        word_if(global.dso_local && !global.linkage.is_local(), "dso_local").fmt(f)?;
        word_if(global.visibility != Visibility::Default, global.visibility.name()).fmt(f)?;
        match global.tls {
            TlsModel::NotThreadLocal => {}
            TlsModel::GeneralDynamic => f.write_str("thread_local ")?,
            model => write!(f, "thread_local({}) ", model.name())?,
        }
        if matches!(global.kind, GlobalKind::Function { .. }) {
            Ok(())
        } else {
            word(global.unnamed_addr.name()).fmt(f)
        }
    })
}
