//! The symbols of an object: the module's globals, followed by the names that only code or assembly refers to.

use super::{Object, SectionId, SymbolId, binding};
use crate::batch::Unit;
use crate::data::Alias;
use crate::text::binds_locally;
use crate::{Error, Options, Symbol, SymbolDirective, abi, symbol_name};
use ahash::RandomState;
use ecsel_ir::{Fault, Global, GlobalKind, Linkage, Module, TlsModel, Visibility};
use ecsel_tables::Map;
use std::borrow::Cow;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SymbolSection {
    Undefined,
    Section(SectionId),
    Absolute,
    Common,
    /// An alias of this symbol, with the offset in `value`. After resolution, only aliases of undefined symbols remain.
    Alias(SymbolId),
}

pub(super) struct Entry<'a> {
    /// `None` for a global, whose name is the module's.
    name: Option<&'a [u8]>,
    pub section_ref: SymbolSection,
    pub value: u64,
    pub size: u64,
    pub binding: abi::SymbolBind,
    pub ty: abi::SymbolType,
    pub visibility: abi::SymbolVisibility,
    /// The symbol is omitted from the symbol table unless it is `used`, even if it is defined.
    pub private: bool,
    /// The symbol is global but not preemptible, so relocations may use its section symbol.
    pub binds_locally: bool,
    /// An assembler directive has set the binding.
    has_explicit_binding: bool,
    pub used: bool,
    /// Assembly has named the symbol in `.addrsig_sym`.
    pub is_address_significant: bool,
    /// The index in the symbol table.
    pub index: u32,
    /// The offset of the name in the string table; zero until it is assigned.
    pub name_offset: u32,
}

impl<'a> Entry<'a> {
    fn named(name: Option<&'a [u8]>) -> Self {
        Entry {
            name,
            section_ref: SymbolSection::Undefined,
            value: 0,
            size: 0,
            binding: abi::STB_GLOBAL,
            ty: abi::STT_NOTYPE,
            visibility: abi::STV_DEFAULT,
            private: name.is_some_and(|name| name.starts_with(b".L")),
            binds_locally: false,
            has_explicit_binding: false,
            used: false,
            is_address_significant: false,
            index: 0,
            name_offset: 0,
        }
    }

    pub fn is_in_table(&self) -> bool {
        match self.section_ref {
            SymbolSection::Alias(_) => false,
            SymbolSection::Undefined => self.used,
            _ => self.used || !self.private,
        }
    }
}

pub(super) struct Symbols<'a> {
    module: &'a Module,
    pub entries: Map<SymbolId, Entry<'a>>,
    /// The symbol for each `Symbol::Named` of each unit, concatenated in unit order.
    pub named: Vec<SymbolId>,
}

pub(super) fn id_of(global: Global) -> SymbolId {
    SymbolId::new(global.index())
}

impl<'a> Symbols<'a> {
    pub fn empty(module: &'a Module) -> Self {
        Self { module, entries: Map::default(), named: Vec::new() }
    }

    pub fn new(module: &'a Module, options: &Options, units: &[Unit<'a>]) -> Self {
        // There are few names and many globals, so only the names are hashed. A bit mask of their lengths avoids the
        // look-up for most globals.
        let mut by_name = HashMap::<&[u8], SymbolId, RandomState>::default();
        let mut lengths = 0u128;
        for name in units.iter().flat_map(|unit| unit.names()) {
            by_name.insert(name, SymbolId::NONE);
            lengths |= 1 << name.len().min(127);
        }
        let is_library = module.int_flag("PIE Level") == 0;
        let mut entries = Map::default();
        for (global, data) in module.globals.iter() {
            let id = entries.push(Entry {
                binding: binding(data.linkage),
                ty: if data.tls == TlsModel::NotThreadLocal { abi::STT_NOTYPE } else { abi::STT_TLS },
                visibility: match data.visibility {
                    Visibility::Default => abi::STV_DEFAULT,
                    Visibility::Hidden => abi::STV_HIDDEN,
                    Visibility::Protected => abi::STV_PROTECTED,
                },
                private: data.linkage == Linkage::Private,
                binds_locally: is_library && binds_locally(module, options, global),
                ..Entry::named(None)
            });
            let len = module.name(global).len();
            // The symbol name may lack the `\x01` prefix of the IR name, or have an additional `.L` prefix.
            if len == 0 || [len - 1, len, len + 2].iter().any(|&len| lengths >> len.min(127) & 1 != 0) {
                by_name.get_mut(&*symbol_name(module, global)).into_iter().for_each(|slot| *slot = id);
            }
        }
        let resolve = |name| {
            let slot = by_name.get_mut(name).expect("`by_name` has every name of every unit");
            if slot.is_none() {
                *slot = entries.push(Entry::named(Some(name)));
            }
            *slot
        };
        let named = units.iter().flat_map(|unit| unit.names()).map(resolve).collect();
        Symbols { module, entries, named }
    }

    pub fn name(&self, id: SymbolId) -> Cow<'a, [u8]> {
        self.entries[id].name.map_or_else(|| symbol_name(self.module, Global::new(id.index())), Cow::Borrowed)
    }

    pub fn define(&mut self, global: Global, section_ref: SymbolSection, value: u64, size: u64) {
        let (data, entry) = (&self.module.globals[global], &mut self.entries[id_of(global)]);
        (entry.section_ref, entry.value, entry.size) = (section_ref, value, size);
        entry.ty = match data.kind {
            GlobalKind::IFunc { .. } => abi::STT_GNU_IFUNC,
            _ if data.tls != TlsModel::NotThreadLocal => abi::STT_TLS,
            _ if data.value_type.kind() == ecsel_ir::Kind::Function => abi::STT_FUNC,
            _ => abi::STT_OBJECT,
        };
    }

    /// Adds a local symbol that serves only as the signature of `group`.
    pub fn add_group_signature(&mut self, name: &'a [u8], group: SectionId) -> SymbolId {
        let section_ref = SymbolSection::Section(group);
        self.entries.push(Entry { section_ref, binding: abi::STB_LOCAL, used: true, ..Entry::named(Some(name)) })
    }
}

impl<'a> Object<'a> {
    /// Defines the symbols of the laid-out globals, and those without an input section: aliases, assembler-defined
    /// symbols and group signatures.
    pub(super) fn define_symbols(&mut self, symbols: Symbols<'a>, aliases: &[Alias]) -> Result<(), Error> {
        let module = self.module;
        self.symbols = symbols;
        self.definitions
            .iter()
            .for_each(|&(global, section_ref, value, size)| self.symbols.define(global, section_ref, value, size));
        for &(name, group) in &self.named_groups {
            self.sections[group].signature = self.symbols.add_group_signature(name, group);
        }
        let mut pending = Vec::new();
        for &Alias { global, target, offset } in aliases {
            let size = module.types.size(module.globals[global].value_type);
            self.symbols.define(global, SymbolSection::Alias(id_of(target)), offset as u64, size);
            pending.push((id_of(global), global));
        }
        let mut versions = Vec::new();
        for (position, unit) in self.units.iter().enumerate() {
            for &(symbol, directive) in unit.symbol_directives() {
                let id = self.symbol_id(position as u32, symbol).expect("directives apply only to named symbols");
                self.apply_directive(position as u32, id, directive)
                    .map_err(|fault| Error::new(module, unit.global, fault))?;
                match (directive, self.symbols.entries[id].section_ref) {
                    (SymbolDirective::VersionOf(_), SymbolSection::Alias(target)) => versions.push((id, target)),
                    (SymbolDirective::Define(..), SymbolSection::Alias(_)) => pending.push((id, unit.global)),
                    _ => {}
                }
            }
        }
        for (id, global) in pending {
            self.resolve_alias(id).map_err(|fault| Error::new(module, global, fault))?;
        }
        for (id, target) in versions {
            let entries = &mut self.symbols.entries;
            entries[id] = Entry { name: entries[id].name, private: false, ..entries[target] };
            // References to an undefined symbol become references to its version.
            if entries[target].section_ref == SymbolSection::Undefined {
                entries[target].section_ref = SymbolSection::Alias(id);
            }
        }

        for unit in self.units.iter().filter(|unit| unit.global.is_some()) {
            if let Some(comdat) = module.globals[unit.global].comdat.get()
                && self.groups[comdat].is_some()
                && let entry = &mut self.symbols.entries[id_of(unit.global)]
                && !entry.private
                && let names = [module.name(unit.global), module.names.get(module.comdats[comdat].0)]
                // In bitcode both names usually share their string table entry, which avoids comparing the bytes.
                && (std::ptr::eq(names[0], names[1]) || names[0] == names[1])
            {
                entry.used = true;
                self.sections[self.groups[comdat]].signature = id_of(unit.global);
            }
        }
        for (comdat, &group) in self.groups.iter().filter(|(_, group)| group.is_some()) {
            if self.sections[group].signature.is_none() {
                self.sections[group].signature =
                    self.symbols.add_group_signature(module.names.get(module.comdats[comdat].0), group);
            }
        }
        Ok(())
    }

    /// The symbol table entry for `symbol` as referenced from `unit`, or `None` for an anonymous symbol.
    pub(super) fn symbol_id(&self, unit: u32, symbol: Symbol) -> Option<SymbolId> {
        match symbol {
            Symbol::Global(global) => Some(id_of(global)),
            Symbol::Named(index) => Some(self.symbols.named[(self.starts[unit as usize].name + index) as usize]),
            _ => None,
        }
    }

    fn apply_directive(&mut self, unit: u32, id: SymbolId, directive: SymbolDirective) -> Result<(), Fault> {
        let resolve_definition = |symbol, offset: i64| match self.symbol_id(unit, symbol) {
            Some(target) => Ok((SymbolSection::Alias(target), offset as u64)),
            None => self
                .locate(unit, symbol)
                .map(|(section, base)| (SymbolSection::Section(section), base.wrapping_add_signed(offset))),
        };
        let definition = match directive {
            SymbolDirective::Define(symbol, offset) => Some(resolve_definition(symbol, offset)?),
            SymbolDirective::VersionOf(symbol) => Some(resolve_definition(symbol, 0)?),
            SymbolDirective::Absolute(value) => Some((SymbolSection::Absolute, value as u64)),
            SymbolDirective::Common(_, align) => Some((SymbolSection::Common, align.bytes())),
            _ => None,
        };
        if definition.is_some() && self.symbols.entries[id].section_ref != SymbolSection::Undefined {
            let name = self.symbols.name(id);
            return Err(Fault::invalid(format_args!("redefinition of symbol `{}`", String::from_utf8_lossy(&name))));
        }
        let entry = &mut self.symbols.entries[id];
        if let Some(definition) = definition {
            (entry.section_ref, entry.value) = definition;
            if !entry.has_explicit_binding && entry.section_ref != SymbolSection::Common {
                entry.binding = abi::STB_LOCAL;
            }
            if let SymbolSection::Section(section) = entry.section_ref
                && self.sections[section].section.kind.has(abi::SHF_TLS)
            {
                entry.ty = abi::STT_TLS;
            }
        }
        match directive {
            SymbolDirective::Common(size, _) => (entry.size, entry.ty) = (size, abi::STT_OBJECT),
            SymbolDirective::Binding(binding) => {
                // `.globl` does not override `.weak`.
                if !(entry.has_explicit_binding && entry.binding == abi::STB_WEAK) {
                    entry.binding = binding;
                }
                entry.has_explicit_binding = true;
                entry.used |= binding == abi::STB_GLOBAL;
                entry.binds_locally &= binding != abi::STB_WEAK;
            }
            SymbolDirective::Visibility(visibility) => entry.visibility = visibility,
            SymbolDirective::Type(ty) if entry.ty != abi::STT_TLS => entry.ty = ty,
            SymbolDirective::Size(size) => entry.size = size,
            SymbolDirective::AddressSignificant => entry.is_address_significant = true,
            _ => {}
        }
        Ok(())
    }

    fn resolve_alias(&mut self, id: SymbolId) -> Result<(), Fault> {
        let entries = &mut self.symbols.entries;
        let mut chain = vec![id];
        while let SymbolSection::Alias(next) = entries[chain[chain.len() - 1]].section_ref {
            if chain.len() > entries.len() {
                let name = self.symbols.name(id);
                return Err(Fault::invalid(format_args!("the alias `{}` is cyclic", name.escape_ascii())));
            }
            chain.push(next);
        }
        for pair in chain.windows(2).rev() {
            let Entry { section_ref, value, size, ty, .. } = entries[pair[1]];
            let entry = &mut entries[pair[0]];
            entry.section_ref =
                if section_ref == SymbolSection::Undefined { SymbolSection::Alias(pair[1]) } else { section_ref };
            if entry.size == 0 && entry.value == 0 {
                entry.size = size;
            }
            entry.value = entry.value.wrapping_add(value);
            if entry.ty == abi::STT_NOTYPE {
                entry.ty = ty;
            }
        }
        Ok(())
    }
}
