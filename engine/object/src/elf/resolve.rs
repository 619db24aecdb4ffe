//! Resolves each relocation to a constant, or converts it to an ELF relocation for the linker.

use super::symbols::SymbolSection;
use super::{Atom, Object, SectionId, SymbolId};
use crate::{Error, Reloc, RelocKind, Symbol, abi};
use ecsel_ir::{Fault, Global};
use rayon::prelude::*;

const ATOMS_PER_TASK: usize = 512;

/// The ELF relocations that a range of atoms needs.
struct RelocationCounts {
    /// The number of ELF relocations of each atom.
    counts: Vec<u32>,
    /// The referenced symbols and sections that are not yet in the symbol table or are thread-local, each with whether
    /// it is thread-local.
    bases: Vec<(Base, bool)>,
}

/// The symbol of an ELF relocation.
#[derive(Clone, Copy)]
pub(super) enum Base {
    Section(SectionId),
    Symbol(SymbolId),
}

pub(super) enum Resolved {
    /// The value, and its size in bytes.
    Known(i64, u8),
    Linker {
        base: Base,
        ty: u32,
        addend: i64,
    },
}

impl Object<'_> {
    /// The output section and offset of `symbol`, as referenced from `unit`.
    pub(super) fn locate(&self, unit: u32, symbol: Symbol) -> Result<(SectionId, u64), Fault> {
        if let Some(id) = self.symbol_id(unit, symbol) {
            let entry = &self.symbols.entries[id];
            let SymbolSection::Section(section) = entry.section_ref else {
                return Err(self.undefined_symbol_error(id));
            };
            return Ok((section, entry.value));
        }
        let (atom, offset) = match symbol {
            Symbol::PointerTo(_) | Symbol::Cie(_) => (self.synthetic_symbols[&symbol], 0),
            Symbol::Block(function, _) | Symbol::Start(function) | Symbol::CodeOffset(function, _) => {
                let unit = self.unit_of[function] as usize;
                let missing = || Fault::invalid("a blockaddress refers to a function that this object does not define");
                let atom = self.starts.get(unit).ok_or_else(missing)?.atom;
                match symbol {
                    // An erased block is never a branch target, so any address in the function is valid for it.
                    Symbol::Block(_, block) => (atom, self.units[unit].get_label_offset(block).unwrap_or(0)),
                    Symbol::CodeOffset(_, offset) => (atom, offset),
                    _ => (atom, 0),
                }
            }
            _ => (self.starts[unit as usize].atom + self.units[unit as usize].find_input_index(symbol), 0),
        };
        let atom = &self.atoms[atom as usize];
        Ok((atom.section, atom.offset + u64::from(offset)))
    }

    #[cold]
    fn undefined_symbol_error(&self, id: SymbolId) -> Fault {
        Fault::invalid(format_args!("symbol `{}` is not defined", String::from_utf8_lossy(&self.symbols.name(id))))
    }

    /// Resolves `reloc`. `previous` is the preceding relocation, which may be the `Minus` half of a symbol difference.
    #[inline]
    fn resolve(&self, atom: &Atom, reloc: &Reloc, previous: Option<&Reloc>) -> Result<Resolved, Fault> {
        let Reloc { mut kind, mut addend, symbol, .. } = *reloc;
        let field_offset = (atom.offset + u64::from(reloc.offset)) as i64;
        if let (Some(minus @ Reloc { kind: RelocKind::Minus, .. }), RelocKind::Absolute(size)) = (previous, kind) {
            let (section, subtracted) = self.locate(atom.unit, minus.symbol)?;
            addend = addend.wrapping_sub(minus.addend).wrapping_sub(subtracted as i64);
            match self.locate(atom.unit, symbol) {
                Ok((same, offset)) if same == section => {
                    return Ok(Resolved::Known(addend.wrapping_add(offset as i64), size));
                }
                _ if section == atom.section => {
                    (kind, addend) = (RelocKind::Relative(size), addend.wrapping_add(field_offset))
                }
                _ => {
                    return Err(Fault::unsupported(
                        "a symbol difference whose subtrahend is in neither the minuend's section nor the current section",
                    ));
                }
            }
        }
        let linker = |base, addend| match (self.options.machine.relocation_type)(kind) {
            Some(ty) => Ok(Resolved::Linker { base, ty, addend }),
            None => Err(Fault::unsupported(format_args!("a relocation of kind {kind:?}"))),
        };

        let (section, offset) = match self.symbol_id(atom.unit, symbol) {
            None => self.locate(atom.unit, symbol)?,
            Some(mut id) => {
                if let SymbolSection::Alias(target) = self.symbols.entries[id].section_ref {
                    (id, addend) = (target, addend.wrapping_add(self.symbols.entries[id].value as i64));
                }
                let entry = &self.symbols.entries[id];
                let is_local = entry.binding == abi::STB_LOCAL;
                let is_direct = match kind {
                    RelocKind::Relative(_) | RelocKind::Call32 | RelocKind::Field(_) => is_local || entry.binds_locally,
                    RelocKind::Absolute(_) | RelocKind::Signed32 => is_local,
                    _ => false,
                };
                match (entry.section_ref, kind) {
                    // In an `SHF_MERGE` section, the linker locates the entry from the symbol before it applies the
                    // addend, so a non-zero addend needs the symbol itself.
                    (SymbolSection::Section(section), _)
                        if is_direct
                            && entry.ty != abi::STT_GNU_IFUNC
                            && (addend == 0 || !self.sections[section].section.kind.has(abi::SHF_MERGE)) =>
                    {
                        (section, entry.value)
                    }
                    (SymbolSection::Absolute, RelocKind::Absolute(size)) if is_local => {
                        return Ok(Resolved::Known(addend.wrapping_add(entry.value as i64), size));
                    }
                    (SymbolSection::Undefined, _) if is_local || entry.private => {
                        return Err(self.undefined_symbol_error(id));
                    }
                    _ => return linker(Base::Symbol(id), addend),
                }
            }
        };
        let target = addend.wrapping_add(offset as i64);
        match kind {
            RelocKind::Backward32 => Ok(Resolved::Known(field_offset - target, 4)),
            RelocKind::Relative(size) if section == atom.section => {
                Ok(Resolved::Known(target.wrapping_sub(field_offset), size))
            }
            RelocKind::Call32 if section == atom.section => Ok(Resolved::Known(target.wrapping_sub(field_offset), 4)),
            _ => linker(Base::Section(section), target),
        }
    }

    /// Resolves each relocation of `atom`.
    #[inline]
    pub(super) fn resolve_all<'a>(
        &'a self,
        atom: &'a Atom,
    ) -> impl Iterator<Item = (&'a Reloc, Result<Resolved, Fault>)> {
        let relocs = atom.relocs.iter().enumerate().filter(|(_, reloc)| reloc.kind != RelocKind::Minus);
        relocs.map(|(index, reloc)| (reloc, self.resolve(atom, reloc, atom.relocs[..index].last())))
    }

    /// Counts the ELF relocations, and marks the symbols and sections that they refer to as used.
    pub(super) fn count_relocations(&mut self) -> Result<(), Error> {
        let results: Vec<_> =
            self.atoms.par_chunks(ATOMS_PER_TASK).map(|atoms| self.count_atom_relocations(atoms)).collect();
        for (atoms, result) in self.atoms.chunks_mut(ATOMS_PER_TASK).zip(results) {
            let RelocationCounts { counts, bases } = result?;
            for (atom, count) in atoms.iter_mut().zip(counts) {
                atom.linker_relocs = count;
                self.sections[atom.section].linker_relocs += count;
            }
            for (base, is_thread_local) in bases {
                match base {
                    Base::Section(section) => self.sections[section].symbol = 1,
                    Base::Symbol(id) => {
                        let entry = &mut self.symbols.entries[id];
                        entry.used = true;
                        if is_thread_local {
                            entry.ty = abi::STT_TLS;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn count_atom_relocations(&self, atoms: &[Atom]) -> Result<RelocationCounts, Error> {
        let mut result = RelocationCounts { counts: vec![0; atoms.len()], bases: Vec::new() };
        for (atom, count) in atoms.iter().zip(&mut result.counts) {
            let global = || self.units.get(atom.unit as usize).map_or(Global::NONE, |unit| unit.global);
            let to_error = |fault| Error::new(self.module, global(), fault);
            for (reloc, resolved) in self.resolve_all(atom) {
                match resolved.map_err(to_error)? {
                    Resolved::Linker { base, .. } => {
                        *count += 1;
                        let is_thread_local = matches!(reloc.kind, RelocKind::Tls(_));
                        if is_thread_local
                            || !matches!(base, Base::Symbol(id) if self.symbols.entries[id].is_in_table())
                        {
                            result.bases.push((base, is_thread_local));
                        }
                    }
                    Resolved::Known(value, size) => {
                        let is_absolute = matches!(reloc.kind, RelocKind::Absolute(_));
                        let excess = value >> (8 * size - 1);
                        if !(excess == 0 || excess == -1 || (excess == 1 && is_absolute)) {
                            return Err(to_error(Fault::invalid(format_args!("{value} does not fit in {size} bytes"))));
                        }
                    }
                }
            }
        }
        Ok(result)
    }
}
