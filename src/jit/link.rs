//! Links an ELF object that this compiler wrote into the process.
//!
//! Each import and each ifunc gets a PLT stub that jumps through a slot in the read-only segment, so its address need
//! not be within the range of a call. Each symbol also has a GOT entry.

use super::image::{Image, Layout, Segment};
use super::imports::Libraries;
use super::runtime::{ModuleRuntime, ResolvedImport};
use super::sections::{OutputSection, SectionLayout};
use super::tls::ModuleTls;
use super::x86_64::{self as host, RelocationTarget, STUB_SIZE};
use super::{JitModule, JitOptions};
use super::{eh_frame::EhFrameRegistration, gdb::GdbRegistration, perf_map};
use crate::Fault;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as Le, SymbolIndex};
use std::ffi::CString;

type Header = FileHeader64<Le>;

const WORD_SIZE: usize = size_of::<usize>();
const VALID_ELF: &str = "the compiler writes valid ELF";
/// The maximum number of undefined symbols that an error lists.
const MAX_REPORTED_SYMBOLS: usize = 20;

/// The addresses of a resolved symbol.
#[derive(Clone, Copy, Default)]
struct ResolvedSymbol {
    /// For a thread-local variable of the module, its offset in the TLS block.
    address: usize,
    /// The target of calls: the stub if there is one, and otherwise `address`.
    call_address: usize,
}

/// The offsets of the linker-generated sections, each in its segment.
struct SyntheticSectionOffsets {
    stubs: usize,
    stub_slots: usize,
    got: usize,
    /// One `tls_index` of two words per symbol. That of the null symbol is for the local-dynamic model.
    tls_indices: usize,
    commons: usize,
}

/// A module whose constructors have not run, and whose destructors are not registered.
pub(super) struct LinkedModule {
    pub module: JitModule,
    pub constructors: Vec<usize>,
    pub destructors: Vec<usize>,
}

struct Linker<'a> {
    object: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    image: Image,
    section_layout: SectionLayout<'a>,
    /// The address of each section, or zero if it is not loaded.
    addresses: Vec<usize>,
    synthetic_offsets: SyntheticSectionOffsets,
    resolved: Vec<ResolvedSymbol>,
    /// The address of each ifunc's resolver, and of the stub slot that receives its result.
    ifuncs: Vec<(usize, usize)>,
    runtime: Box<ModuleRuntime>,
    libraries: Box<Libraries>,
}

fn needs_stub(symbol: &Sym64<Le>) -> bool {
    symbol.is_undefined(Le) && symbol.st_name(Le) != 0 || symbol.st_type() == elf::STT_GNU_IFUNC
}

/// # Safety
/// As for [`Compiler::jit`](crate::Compiler::jit).
pub(super) unsafe fn load(object: Vec<u8>, options: &JitOptions) -> Result<LinkedModule, Fault> {
    // SAFETY: the caller guarantees the soundness of the libraries.
    let mut linker = Linker::map_sections(&object, unsafe { Libraries::open(&options.libraries) }?)?;
    linker.resolve_symbols(options)?;
    linker.apply_relocations()?;
    linker.image.protect(Segment::Code)?;
    for (resolver, slot) in std::mem::take(&mut linker.ifuncs) {
        // SAFETY: an ifunc resolver has this type, its code is linked, and the caller guarantees that it is sound.
        let implementation = unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() };
        linker.image.write(slot, &implementation.to_le_bytes());
    }
    linker.image.protect(Segment::ReadOnlyData)?;

    if options.writes_perf_map {
        let functions = linker.defined_symbols().filter(|(symbol, ..)| symbol.st_type() == elf::STT_FUNC);
        perf_map::append_perf_map(functions.map(|(symbol, name, address)| (address, symbol.st_size(Le), name)))?;
    }
    let is_exported = |symbol: &Sym64<Le>| symbol.st_bind() != elf::STB_LOCAL && symbol.st_type() != elf::STT_TLS;
    let exports = linker
        .defined_symbols()
        .filter(|(symbol, ..)| is_exported(symbol))
        .map(|(_, name, address)| (name.into(), address))
        .collect();
    let eh_frame = linker.sections.section_by_name(Le, b".eh_frame").map(|(index, _)| linker.addresses[index.0]);
    let [constructors, destructors] =
        [OutputSection::InitArray, OutputSection::FiniArray].map(|array| linker.read_function_array(array));
    let Linker { image, addresses, runtime, libraries, .. } = linker;
    let module = JitModule {
        exports,
        runtime,
        _gdb_registration: options.registers_with_gdb.then(|| GdbRegistration::new(object, &addresses)),
        // SAFETY: `.eh_frame` is relocated and zero-terminated, and the image outlives the registration.
        _eh_frame_registration: eh_frame.map(|address| unsafe { EhFrameRegistration::register(address) }),
        _image: image,
        _imports: libraries,
    };
    Ok(LinkedModule { module, constructors, destructors })
}

impl<'a> Linker<'a> {
    /// Lays out and maps the image, and copies the sections of `object` into it.
    fn map_sections(object: &'a [u8], libraries: Libraries) -> Result<Self, Fault> {
        let sections = Header::parse(object).and_then(|header| header.sections(Le, object)).expect(VALID_ELF);
        let (symbols, mut layout) =
            (sections.symbols(Le, object, elf::SHT_SYMTAB).expect(VALID_ELF), Layout::default());
        let get_name = |section| sections.section_name(Le, section).expect(VALID_ELF);
        let named_sections = Vec::from_iter(sections.iter().map(|section| (section, get_name(section))));
        let section_layout = SectionLayout::new(&named_sections, &mut layout)?;
        let stubs = symbols.iter().filter(|symbol| needs_stub(symbol)).count();
        let has_tls = symbols.iter().any(|symbol| symbol.st_type() == elf::STT_TLS);
        let relocations =
            sections.iter().filter_map(|section| section.rela(Le, object).expect(VALID_ELF)).flat_map(|(list, _)| list);
        let needs_got = relocations
            .map(|relocation| host::get_fixup(relocation.r_type(Le, false)))
            .any(|fixup| fixup.is_ok_and(|fixup| fixup.target == RelocationTarget::GotEntry));
        let commons = symbols.iter().filter(|symbol| symbol.is_common(Le));
        let synthetic_offsets = SyntheticSectionOffsets {
            stubs: layout.allocate(Segment::Code, stubs * STUB_SIZE, STUB_SIZE),
            stub_slots: layout.allocate(Segment::ReadOnlyData, stubs * WORD_SIZE, WORD_SIZE),
            got: layout.allocate(Segment::ReadOnlyData, usize::from(needs_got) * symbols.len() * WORD_SIZE, WORD_SIZE),
            tls_indices: layout.allocate(
                Segment::ReadOnlyData,
                usize::from(has_tls) * symbols.len() * 2 * WORD_SIZE,
                WORD_SIZE,
            ),
            // The value of a common symbol is its alignment.
            commons: layout.allocate(
                Segment::Data,
                commons.map(|symbol| (symbol.st_size(Le) + symbol.st_value(Le)) as usize).sum(),
                1,
            ),
        };
        let (mut image, mut runtime) = (Image::new(&layout)?, Box::<ModuleRuntime>::default());
        let addresses = section_layout.get_addresses(&image);
        for (section, &address) in sections.iter().zip(&addresses).filter(|&(_, &address)| address != 0) {
            image.write(address, section.data(Le, object).expect(VALID_ELF));
        }
        if has_tls {
            let (size, align) = layout.size_and_align(Segment::TlsTemplate);
            runtime.set_tls(ModuleTls::new(image.start(Segment::TlsTemplate), size, align));
        }
        let (resolved, ifuncs, libraries) = (Vec::with_capacity(symbols.len()), Vec::new(), Box::new(libraries));
        Ok(Self {
            object,
            sections,
            symbols,
            image,
            section_layout,
            addresses,
            synthetic_offsets,
            resolved,
            ifuncs,
            runtime,
            libraries,
        })
    }

    fn symbol_name(&self, symbol: &Sym64<Le>) -> &'a [u8] {
        self.symbols.symbol_name(Le, symbol).expect(VALID_ELF)
    }

    fn defined_symbols(&self) -> impl Iterator<Item = (&'a Sym64<Le>, &'a [u8], usize)> {
        let defined = self.symbols.iter().zip(&self.resolved).filter(|(symbol, _)| !symbol.is_undefined(Le));
        defined.map(|(symbol, resolved)| (symbol, self.symbol_name(symbol), resolved.address))
    }

    fn tls_index_address(&self, symbol: usize) -> usize {
        self.image.start(Segment::ReadOnlyData) + self.synthetic_offsets.tls_indices + 2 * WORD_SIZE * symbol
    }

    /// Assigns an address to every symbol, and writes the stubs.
    fn resolve_symbols(&mut self, options: &JitOptions) -> Result<(), Fault> {
        let (mut stub, mut slot) = (
            self.image.start(Segment::Code) + self.synthetic_offsets.stubs,
            self.image.start(Segment::ReadOnlyData) + self.synthetic_offsets.stub_slots,
        );
        let (mut common, mut missing) = (self.image.start(Segment::Data) + self.synthetic_offsets.commons, Vec::new());
        for (index, symbol) in self.symbols.enumerate() {
            let (value, is_import) = (symbol.st_value(Le) as usize, symbol.is_undefined(Le) && needs_stub(symbol));
            let resolution = match self.symbols.symbol_section(Le, symbol, index).expect(VALID_ELF) {
                Some(section) => ResolvedImport::Address(self.addresses[section.0] + value),
                None if symbol.is_common(Le) => {
                    let address = common.next_multiple_of(value.max(1));
                    common = address + symbol.st_size(Le) as usize;
                    ResolvedImport::Address(address)
                }
                None if is_import => self.resolve_import(self.symbol_name(symbol), options).unwrap_or_else(|| {
                    missing.extend(
                        (symbol.st_bind() != elf::STB_WEAK)
                            .then(|| self.symbol_name(symbol).escape_ascii().to_string()),
                    );
                    ResolvedImport::Address(0)
                }),
                None => ResolvedImport::Address(value),
            };
            let (mut address, argument) = match resolution {
                ResolvedImport::Address(address) => (address, None),
                ResolvedImport::WithHandle(address, position) => (address, Some((position, self.runtime.handle()))),
            };
            let mut call_address = address;
            if needs_stub(symbol) {
                self.image.write(stub, &host::encode_stub(stub, slot, argument));
                self.image.write(slot, &address.to_le_bytes());
                self.ifuncs.extend((!is_import).then_some((address, slot)));
                (address, call_address) = (if is_import && argument.is_none() { address } else { stub }, stub);
                (stub, slot) = (stub + STUB_SIZE, slot + WORD_SIZE);
            }
            if symbol.st_type() == elf::STT_TLS {
                address = address.wrapping_sub(self.image.start(Segment::TlsTemplate));
                self.write_tls_index(index, symbol, address, options)?;
            }
            self.resolved.push(ResolvedSymbol { address, call_address });
        }
        match missing.len() {
            0 => Ok(()),
            1..=MAX_REPORTED_SYMBOLS => {
                Err(Fault::unavailable(format_args!("undefined symbols: {}", missing.join(", "))))
            }
            count => Err(Fault::unavailable(format_args!(
                "undefined symbols: {} and {} more",
                missing[..MAX_REPORTED_SYMBOLS].join(", "),
                count - MAX_REPORTED_SYMBOLS
            ))),
        }
    }

    fn resolve_import(&mut self, name: &'a [u8], options: &JitOptions) -> Option<ResolvedImport> {
        let user_symbol = options.symbols.get(name).copied().map(ResolvedImport::Address);
        let boundary = self.section_layout.find_boundary_symbol(name, &self.image);
        // A library may define `end`, `etext` or `edata`, since those names are not reserved.
        let reserved_boundary = boundary.filter(|_| name.starts_with(b"_"));
        user_symbol.or_else(|| self.runtime.resolve_import(name)).or_else(|| {
            reserved_boundary
                .or_else(|| self.libraries.lookup_symbol(&CString::new(name).ok()?))
                .or(boundary)
                .map(ResolvedImport::Address)
        })
    }

    fn write_tls_index(
        &mut self,
        index: SymbolIndex,
        symbol: &Sym64<Le>,
        offset: usize,
        options: &JitOptions,
    ) -> Result<(), Fault> {
        let name = self.symbol_name(symbol);
        let tls_index = match symbol.is_undefined(Le) {
            true if options.symbols.contains_key(name) => {
                return Err(Fault::unsupported(format_args!(
                    "one address for the thread-local variable {}",
                    name.escape_ascii()
                )));
            }
            true => self.runtime.create_foreign_tls_index(&self.libraries, &CString::new(name).expect(VALID_ELF)),
            false => self.runtime.get_tls_index(offset),
        };
        for (symbol, tls_index) in [(index.0, tls_index), (0, self.runtime.get_tls_index(0))] {
            self.image.write(self.tls_index_address(symbol), tls_index.map(usize::to_le_bytes).as_flattened());
        }
        Ok(())
    }

    fn apply_relocations(&mut self) -> Result<(), Fault> {
        for section in self.sections.iter() {
            let Some((relocations, _)) = section.rela(Le, self.object).expect(VALID_ELF) else { continue };
            let start = self.addresses[section.sh_info(Le) as usize];
            for relocation in relocations.iter().filter(|_| start != 0) {
                let (fixup, symbol) =
                    (host::get_fixup(relocation.r_type(Le, false))?, relocation.r_sym(Le, false) as usize);
                let fixup_address = start + relocation.r_offset(Le) as usize;
                let target = self.resolve_target(fixup.target, symbol).wrapping_add(relocation.r_addend(Le) as usize);
                let value = target.wrapping_sub(if fixup.is_relative { fixup_address } else { 0 });
                if fixup.size < WORD_SIZE && i32::try_from(value as isize).is_err() {
                    let name =
                        self.symbol_name(self.symbols.symbol(SymbolIndex(symbol)).expect(VALID_ELF)).escape_ascii();
                    return Err(Fault::unsupported(format_args!(
                        "running code that stores the address of `{name}` in 32 bits"
                    )));
                }
                self.image.write(fixup_address, &value.to_le_bytes()[..fixup.size]);
            }
        }
        Ok(())
    }

    fn resolve_target(&mut self, target: RelocationTarget, symbol: usize) -> usize {
        match target {
            RelocationTarget::Symbol => self.resolved[symbol].address,
            RelocationTarget::PltEntry => self.resolved[symbol].call_address,
            RelocationTarget::GotEntry => {
                let slot = self.image.start(Segment::ReadOnlyData) + self.synthetic_offsets.got + WORD_SIZE * symbol;
                self.image.write(slot, &self.resolved[symbol].address.to_le_bytes());
                slot
            }
            RelocationTarget::TlsGeneralDynamic => self.tls_index_address(symbol),
            RelocationTarget::TlsLocalDynamic => self.tls_index_address(0),
        }
    }

    /// Returns the function addresses in `array`, which is `.init_array` or `.fini_array`.
    fn read_function_array(&self, array: OutputSection<'a>) -> Vec<usize> {
        let entries = self.section_layout.get_extent(array, &self.image).unwrap_or_default().step_by(WORD_SIZE);
        // SAFETY: each entry is in a section of the image.
        let read_entry = |entry| unsafe { std::ptr::with_exposed_provenance::<usize>(entry).read_unaligned() };
        // The padding between sections is zero.
        entries.map(read_entry).filter(|&address| address != 0).collect()
    }
}
