//! Lowers global variables, constructor lists and aliases to bytes and relocations.

use crate::batch::InputKind;
use crate::section::SectionClass;
use crate::{Address, Batch, Error, Options, Reloc, RelocKind, Symbol, evaluate};
use ecsel_ir::{
    Align, Compound, Constant, Fault, Global, GlobalKind, Linkage, Module, Opcode, StringList, TlsModel, Type,
    UnnamedAddr, Value,
};
use ecsel_tables::BitSet;
use rayon::prelude::*;

/// The number of globals that one parallel task processes.
const GLOBALS_PER_TASK: usize = 1024;

/// The elements of a constant array or struct; empty for `zeroinitializer`.
fn get_members(module: &Module, value: Value) -> &[Value] {
    if let Some((_, Constant::Aggregate(members))) = module.constants.view(value) { members } else { &[] }
}

/// The global that the pointer constant `value` refers to, if any.
fn get_referenced_global(module: &Module, value: Value) -> Option<Global> {
    if let Some(Symbol::Global(global)) = evaluate(module, value).ok()?.plus { Some(global) } else { None }
}

/// The globals in `llvm.used`, which the linker must keep.
pub(crate) fn collect_retained(module: &Module) -> BitSet<Global> {
    let mut set = BitSet::default();
    for (global, data) in module.globals.iter().filter(|(_, data)| data.linkage == Linkage::Appending) {
        if let (GlobalKind::Variable { initializer, .. }, b"llvm.used") = (data.kind, module.name(global)) {
            for used in
                get_members(module, initializer).iter().filter_map(|&member| get_referenced_global(module, member))
            {
                set.insert(used);
            }
        }
    }
    set
}

/// An alias or ifunc, resolved to `target + offset`.
pub(crate) struct Alias {
    pub global: Global,
    pub target: Global,
    pub offset: i64,
}

pub(crate) fn collect_aliases(module: &Module, is_live: &dyn Fn(Global) -> bool) -> Result<Vec<Alias>, Error> {
    let mut aliases = Vec::new();
    for (global, data) in module.globals.iter() {
        if let GlobalKind::Alias { aliasee: value } | GlobalKind::IFunc { resolver: value } = data.kind
            && data.is_defined()
            && is_live(global)
        {
            let to_error = |fault| Error::new(module, global, fault);
            let Address { plus: Some(Symbol::Global(target)), minus: None, offset, .. } =
                evaluate(module, value).map_err(to_error)?
            else {
                return Err(to_error(Fault::invalid(
                    "the aliasee is not the address of a global plus a constant offset",
                )));
            };
            aliases.push(Alias { global, target, offset });
        }
    }
    Ok(aliases)
}

/// Rejects initializers that together exceed the size limit of an object, before memory is allocated for their bytes.
fn check_total_size(module: &Module, is_live: &dyn Fn(Global) -> bool) -> Result<(), Error> {
    let (mut total_size, mut worklist) = (0u64, Vec::new());
    for (global, data) in module.globals.iter() {
        if let GlobalKind::Variable { initializer, .. } = data.kind
            && data.is_defined()
            && is_live(global)
            && has_nonzero_element(module, initializer, &mut worklist)
        {
            total_size = total_size.saturating_add(module.types.size(data.value_type));
            if total_size > i32::MAX as u64 {
                return Err(Error::new(module, global, Fault::unsupported("an object with 2 GiB of code and data")));
            }
        }
    }
    Ok(())
}

/// Whether `initializer` may need bytes in the file. `worklist` is scratch space.
fn has_nonzero_element(module: &Module, initializer: Value, worklist: &mut Vec<Value>) -> bool {
    worklist.clear();
    worklist.push(initializer);
    while let Some(value) = worklist.pop() {
        match module.constants.view(value).map(|(_, constant)| constant) {
            Some(Constant::Zero | Constant::Undef | Constant::Poison | Constant::Scalar(0)) => {}
            Some(Constant::Bytes(bytes)) if bytes.iter().all(|&byte| byte == 0) => {}
            Some(Constant::Aggregate(elements)) => worklist.extend(elements),
            _ => return true,
        }
    }
    false
}

/// Encodes every variable that the object defines.
pub(crate) fn encode_variables(
    module: &Module,
    options: &Options,
    is_live: &(dyn Fn(Global) -> bool + Sync),
) -> Result<Vec<Batch>, Error> {
    check_total_size(module, is_live)?;
    let count = module.globals.len();
    let chunk = |start: usize| {
        let mut encoder = DataEncoder { module, options, batch: Batch::default(), pending: Vec::new() };
        for global in (start..count.min(start + GLOBALS_PER_TASK)).map(Global::new) {
            encoder.encode_global(global, is_live).map_err(|fault| Error::new(module, global, fault))?;
        }
        Ok(encoder.batch)
    };
    // Collected in two steps, so that the error reported is the first in module order.
    let results: Vec<_> = (0..count).into_par_iter().step_by(GLOBALS_PER_TASK).map(chunk).collect();
    results.into_iter().collect()
}

/// Encodes the module's string lists, and the compiler's identification for `.comment`.
pub(crate) fn encode_string_lists(module: &Module, options: &Options) -> Batch {
    const PRODUCER: &str = concat!("ecsel ", env!("CARGO_PKG_VERSION"));
    let mut batch = Batch::default();
    batch.begin_unit(Global::NONE);
    for &list in StringList::ALL {
        let strings = module.string_lists.iter().filter(|entry| entry.0 == list).map(|entry| &*entry.1);
        let producer = (list == StringList::Ident && !options.omit_ident).then_some(PRODUCER.as_bytes());
        let mut strings = strings.chain(producer).peekable();
        if strings.peek().is_some() {
            // Tools expect an empty first string, which in `.deplibs` would name a library.
            batch.bytes.extend((list != StringList::DependentLibraries).then_some(0));
            strings.for_each(|string| batch.bytes.extend(string.iter().chain(&[0])));
            batch.finish_input(InputKind::TableEntry(SectionClass::StringList(list), Global::NONE), Align::ONE, 0);
        }
    }
    batch
}

/// Whether the program may compare the address of `global`, so that the linker must not fold it with another.
pub(crate) fn has_significant_address(module: &Module, global: Global) -> bool {
    let data = &module.globals[global];
    data.unnamed_addr == UnnamedAddr::Named
        && data.tls == TlsModel::NotThreadLocal
        && !module.name(global).starts_with(b"llvm.")
}

struct DataEncoder<'a> {
    module: &'a Module,
    options: &'a Options,
    batch: Batch,
    /// The worklist of constants to write, each with its bit offset.
    pending: Vec<(Value, u64)>,
}

impl DataEncoder<'_> {
    fn encode_global(&mut self, global: Global, is_live: &dyn Fn(Global) -> bool) -> Result<(), Fault> {
        let module = self.module;
        let data = &module.globals[global];
        let GlobalKind::Variable { constant, initializer } = data.kind else { return Ok(()) };
        if !data.is_defined() || data.section.get().is_some_and(|name| module.names.get(name) == b"llvm.metadata") {
            return Ok(());
        }
        match (data.linkage, module.name(global)) {
            (Linkage::Appending, b"llvm.global_ctors") => {
                self.encode_structors(global, initializer, SectionClass::Constructors)
            }
            (Linkage::Appending, b"llvm.global_dtors") => {
                self.encode_structors(global, initializer, SectionClass::Destructors)
            }
            (Linkage::Appending, b"llvm.used" | b"llvm.compiler.used") => Ok(()),
            (Linkage::Appending, _) => Err(Fault::unsupported("appending linkage")),
            _ if is_live(global) => self.encode_variable(global, constant, initializer),
            _ => Ok(()),
        }
    }

    fn encode_structors(&mut self, list: Global, entries: Value, class: fn(u16) -> SectionClass) -> Result<(), Fault> {
        let module = self.module;
        self.batch.begin_unit(list);
        for &entry in get_members(module, entries) {
            let &[priority, function, ref key @ ..] = get_members(module, entry) else { continue };
            let key = key.first().and_then(|&key| get_referenced_global(module, key)).unwrap_or(Global::NONE);
            // The object that defines the key global runs this initialiser.
            if get_referenced_global(module, function).is_none()
                || key.get().is_some_and(|key| !module.globals[key].is_defined())
            {
                continue;
            }
            let priority = u16::try_from(evaluate(module, priority)?.offset).unwrap_or(u16::MAX);
            self.write_constant(list, function, 8)?;
            self.batch.finish_input(InputKind::TableEntry(class(priority), key), Align(3), 8);
        }
        Ok(())
    }

    fn encode_variable(&mut self, global: Global, constant: bool, initializer: Value) -> Result<(), Fault> {
        let (module, data) = (self.module, &self.module.globals[global]);
        let size = module.types.size(data.value_type);
        let preferred = module.types.align(data.value_type).max(Align(if size > 16 { 4 } else { 0 }));
        let align = data.align.unwrap_or(preferred);
        if size >= 1 << 47 {
            return Err(Fault::unsupported("a variable larger than the address space"));
        }
        self.batch.begin_unit(global);
        self.write_constant(global, initializer, size)?;

        let (start, first_reloc) = self.batch.get_pending_start();
        let (bytes, relocs) = (&self.batch.bytes[start..], &self.batch.relocs[first_reloc..]);
        let has_default_section = data.section.is_none();
        let is_zero = || has_default_section && relocs.is_empty() && bytes.iter().all(|&byte| byte == 0);
        let is_address = |reloc: &Reloc| match reloc.symbol {
            Symbol::Global(target) if reloc.kind == RelocKind::Relative(4) => !module.globals[target].dso_local,
            _ => reloc.kind == RelocKind::Absolute(8),
        };
        let class = match () {
            () if data.tls != TlsModel::NotThreadLocal && is_zero() => SectionClass::ThreadBss,
            () if data.tls != TlsModel::NotThreadLocal => SectionClass::ThreadData,
            () if !constant && is_zero() => SectionClass::Bss,
            () if !constant => SectionClass::Data,
            () if self.options.pic && relocs.iter().any(is_address) => SectionClass::Relocated,
            () if has_default_section
                && relocs.is_empty()
                && data.unnamed_addr == UnnamedAddr::Global
                && data.linkage.is_local() =>
            {
                get_mergeable_class(module, data.value_type, bytes, size, align).unwrap_or(SectionClass::ReadOnly)
            }
            () => SectionClass::ReadOnly,
        };
        if matches!(class, SectionClass::Bss | SectionClass::ThreadBss) {
            self.batch.bytes.truncate(start);
        }
        let is_common = data.linkage == Linkage::Common && class == SectionClass::Bss;
        self.batch.finish_input(if is_common { InputKind::Common } else { InputKind::Body(class) }, align, size);
        Ok(())
    }

    /// Appends the bytes and relocations of the constant `value`, which is part of `owner`. `zeroinitializer` appends
    /// nothing.
    fn write_constant(&mut self, owner: Global, value: Value, size: u64) -> Result<(), Fault> {
        let module = self.module;
        if let Some((_, Constant::Zero | Constant::Undef | Constant::Poison)) = module.constants.view(value) {
            return Ok(());
        }
        let size = i32::try_from(size).map_err(|_| Fault::unsupported("an initializer of 2 GiB or more"))? as u32;
        let start = self.batch.bytes.len();
        self.batch.bytes.resize(start + size as usize, 0);
        let (out, relocs) = (&mut self.batch.bytes[start..], &mut self.batch.relocs);
        let type_mismatch = || Fault::invalid("the initializer does not match the type of the variable");
        self.pending.push((value, 0));
        while let Some((value, position)) = self.pending.pop() {
            let (ty, constant) = module.constants.view(value).unwrap_or((Type::PTR, Constant::InlineAsm(0)));
            let mut write = |bytes: &[u8], bits: u64| write_bits(out, position, bytes, bits).ok_or_else(type_mismatch);
            let lane = |index: usize| position + index as u64 * u64::from(ty.scalar_bits());
            match constant {
                Constant::Zero | Constant::Undef | Constant::Poison => {}
                Constant::Scalar(bits) => write(&bits.to_le_bytes(), ty.bits().into())?,
                Constant::Bytes(bytes) if ty.is_primitive() => write(bytes, ty.bits().into())?,
                Constant::Bytes(bytes) => write(bytes, 8 * bytes.len() as u64)?,
                Constant::Splat(scalar) => {
                    self.pending.extend((0..ty.lanes() as usize).rev().map(|i| (scalar, lane(i))))
                }
                Constant::Aggregate(lanes) if ty.is_vector() => {
                    self.pending.extend(lanes.iter().enumerate().rev().map(|(index, &value)| (value, lane(index))));
                }
                Constant::Aggregate(members) => {
                    for (index, &member) in members.iter().enumerate().rev() {
                        let (_, offset) = module.types.member(ty, index as u64).ok_or_else(type_mismatch)?;
                        self.pending.push((member, position.wrapping_add(offset.wrapping_mul(8))));
                    }
                }
                Constant::Expr(Opcode::Bitcast, _, &[operand]) => self.pending.push((operand, position)),
                Constant::Expr(opcode, ..) if ty.is_vector() || (ty.bits() > 64 && opcode != Opcode::PtrToInt) => {
                    return Err(Fault::unsupported(format_args!("a constant expression of type {ty}")));
                }
                _ => {
                    let (address, bits) = (evaluate(module, value)?, ty.bits().min(64));
                    let Some(symbol) = address.plus else {
                        write(&address.offset.to_le_bytes(), bits.into())?;
                        continue;
                    };
                    if position % 8 != 0 || !matches!(bits, 8 | 16 | 32 | 64) {
                        return Err(Fault::unsupported(format_args!("an address in a field of type {ty}")));
                    }
                    write(&[0; 8], bits.into())?;
                    let (offset, bytes, addend) = ((position / 8) as u32, bits as u8 / 8, address.offset);
                    if address.minus == Some(Symbol::Global(owner)) {
                        let kind = if address.through_plt && bytes == 4 {
                            RelocKind::Call32
                        } else {
                            RelocKind::Relative(bytes)
                        };
                        relocs.push(Reloc { offset, kind, symbol, addend: addend.wrapping_add(offset.into()) });
                    } else {
                        relocs.extend(address.minus.map(|symbol| Reloc {
                            offset,
                            kind: RelocKind::Minus,
                            symbol,
                            addend: 0,
                        }));
                        relocs.push(Reloc { offset, kind: RelocKind::Absolute(bytes), symbol, addend });
                    }
                }
            }
        }
        Ok(())
    }
}

/// Writes the first `bits` bits of `bytes` to the zeroed `out` at the bit offset `position`. Returns `None` if they do
/// not fit.
fn write_bits(out: &mut [u8], position: u64, bytes: &[u8], bits: u64) -> Option<()> {
    if (position | bits).is_multiple_of(8) {
        let len = bits as usize / 8;
        out.get_mut(position as usize / 8..)?.get_mut(..len)?.copy_from_slice(bytes.get(..len)?);
        return Some(());
    }
    for (from, to) in (0..bits as usize).zip(position as usize..) {
        *out.get_mut(to / 8)? |= (bytes.get(from / 8)? >> (from % 8) & 1) << (to % 8);
    }
    Some(())
}

/// The mergeable section class for a constant, if it qualifies for one.
fn get_mergeable_class(module: &Module, ty: Type, bytes: &[u8], size: u64, align: Align) -> Option<SectionClass> {
    if let Some(&Compound::Array { element: element @ (Type::I8 | Type::I16 | Type::I32), len }) =
        module.types.compound(ty)
        && align.bytes() <= 64
    {
        let terminator = bytes.chunks(element.bytes() as usize).position(|unit| unit.iter().all(|&byte| byte == 0));
        if terminator.unwrap_or(bytes.len()) as u64 + 1 == len {
            return Some(SectionClass::Strings(element.bytes() as u8, align.bytes().max(element.bytes().into()) as u8));
        }
    }
    (matches!(size, 4 | 8 | 16 | 32) && align.bytes() <= size).then_some(SectionClass::Constants(size as u8))
}
