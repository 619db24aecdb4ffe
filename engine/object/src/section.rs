//! Section selection for functions and data.

use crate::Options;
use crate::abi::{self, SectionFlags, SectionType};
use crate::batch::{InputKind, Unit};
use ecsel_ir::{Comdat, FunctionFlags, Global, Module, SectionAttachments, StringList};
use ecsel_tables::BitSet;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The type and flags of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionKind {
    pub ty: SectionType,
    pub flags: SectionFlags,
    /// `sh_entsize` of a mergeable section; otherwise zero.
    pub entry_size: u32,
}

const SHT_LLVM_ADDRSIG: SectionType = SectionType(0x6fff_4c03);
const SHT_LLVM_DEPENDENT_LIBRARIES: SectionType = SectionType(0x6fff_4c04);

const ALLOC: u64 = abi::SHF_ALLOC.0;
const WRITABLE: u64 = ALLOC | abi::SHF_WRITE.0;

impl SectionKind {
    pub const TEXT: Self = Self::new(abi::SHT_PROGBITS, ALLOC | abi::SHF_EXECINSTR.0);
    pub const READ_ONLY: Self = Self::new(abi::SHT_PROGBITS, ALLOC);
    pub const DATA: Self = Self::new(abi::SHT_PROGBITS, WRITABLE);
    pub const BSS: Self = Self::new(abi::SHT_NOBITS, WRITABLE);
    pub const THREAD_DATA: Self = Self::new(abi::SHT_PROGBITS, WRITABLE | abi::SHF_TLS.0);
    pub const THREAD_BSS: Self = Self::new(abi::SHT_NOBITS, WRITABLE | abi::SHF_TLS.0);
    pub const NOT_LOADED: Self = Self::new(abi::SHT_PROGBITS, 0);
    pub(crate) const ADDRESS_SIGNIFICANCE: Self = Self::new(SHT_LLVM_ADDRSIG, abi::SHF_EXCLUDE.0);

    /// The flag characters of the `.section` directive.
    pub const LETTERS: [(char, SectionFlags); 9] = [
        ('a', abi::SHF_ALLOC),
        ('e', abi::SHF_EXCLUDE),
        ('w', abi::SHF_WRITE),
        ('x', abi::SHF_EXECINSTR),
        ('M', abi::SHF_MERGE),
        ('S', abi::SHF_STRINGS),
        ('G', abi::SHF_GROUP),
        ('T', abi::SHF_TLS),
        ('R', abi::SHF_GNU_RETAIN),
    ];
    /// The type names of the `.section` directive.
    pub const TYPES: [(&str, SectionType); 7] = [
        ("progbits", abi::SHT_PROGBITS),
        ("nobits", abi::SHT_NOBITS),
        ("note", abi::SHT_NOTE),
        ("init_array", abi::SHT_INIT_ARRAY),
        ("fini_array", abi::SHT_FINI_ARRAY),
        ("preinit_array", abi::SHT_PREINIT_ARRAY),
        ("unwind", abi::SHT_X86_64_UNWIND),
    ];

    const fn new(ty: SectionType, flags: u64) -> Self {
        Self { ty, flags: SectionFlags(flags), entry_size: 0 }
    }

    pub fn has(self, flag: SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    pub fn with(self, flag: SectionFlags) -> Self {
        Self { flags: SectionFlags(self.flags.0 | flag.0), ..self }
    }

    /// The default kind for a well-known section name such as `.text` or `.text.foo`.
    pub fn of_name(name: &[u8]) -> Option<Self> {
        let family = name.strip_prefix(b".")?.split(|&byte| byte == b'.').next()?;
        Some(match family {
            b"text" | b"init" | b"fini" => Self::TEXT,
            b"rodata" | b"gcc_except_table" | b"eh_frame" => Self::READ_ONLY,
            b"data" | b"ctors" | b"dtors" => Self::DATA,
            b"bss" => Self::BSS,
            b"tdata" => Self::THREAD_DATA,
            b"tbss" => Self::THREAD_BSS,
            b"init_array" => Self::new(abi::SHT_INIT_ARRAY, WRITABLE),
            b"fini_array" => Self::new(abi::SHT_FINI_ARRAY, WRITABLE),
            b"preinit_array" => Self::new(abi::SHT_PREINIT_ARRAY, WRITABLE),
            b"note" if name != b".note.GNU-stack" => Self::new(abi::SHT_NOTE, 0),
            _ => return None,
        })
    }
}

/// The standard sections, whose names the compiler chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SectionClass {
    Text,
    ReadOnly,
    /// Read-only after dynamic relocation (RELRO).
    Relocated,
    /// Mergeable constants of this size.
    Constants(u8),
    /// Mergeable strings: the size of a character, and the alignment.
    Strings(u8, u8),
    Data,
    Bss,
    ThreadData,
    ThreadBss,
    ExceptionTable,
    /// With the initialisation priority, as for `Destructors`.
    Constructors(u16),
    Destructors(u16),
    PatchSites,
    StringList(StringList),
}

impl SectionClass {
    fn name_and_kind(self) -> (Cow<'static, [u8]>, SectionKind) {
        let merged = |size: u8| SectionKind { entry_size: size.into(), ..SectionKind::READ_ONLY.with(abi::SHF_MERGE) };
        let array = |name: &str, priority, ty| {
            let name = if priority == u16::MAX { name.into() } else { format!("{name}.{priority:05}") };
            (name.into_bytes().into(), SectionKind::new(ty, WRITABLE))
        };
        let strings = |ty| SectionKind { entry_size: 1, ..SectionKind::new(ty, abi::SHF_MERGE.0 | abi::SHF_STRINGS.0) };
        let (name, kind): (&'static [u8], _) = match self {
            SectionClass::Text => (b".text", SectionKind::TEXT),
            SectionClass::ReadOnly => (b".rodata", SectionKind::READ_ONLY),
            SectionClass::Relocated => (b".data.rel.ro", SectionKind::DATA),
            SectionClass::Data => (b".data", SectionKind::DATA),
            SectionClass::Bss => (b".bss", SectionKind::BSS),
            SectionClass::ThreadData => (b".tdata", SectionKind::THREAD_DATA),
            SectionClass::ThreadBss => (b".tbss", SectionKind::THREAD_BSS),
            SectionClass::ExceptionTable => (b".gcc_except_table", SectionKind::READ_ONLY),
            SectionClass::PatchSites => (b"__patchable_function_entries", SectionKind::DATA),
            SectionClass::StringList(StringList::Ident) => (b".comment", strings(abi::SHT_PROGBITS)),
            SectionClass::StringList(StringList::CommandLine) => (b".GCC.command.line", strings(abi::SHT_PROGBITS)),
            SectionClass::StringList(StringList::DependentLibraries) => {
                (b".deplibs", strings(SHT_LLVM_DEPENDENT_LIBRARIES))
            }
            SectionClass::Strings(1, 1) => (b".rodata.str1.1", merged(1).with(abi::SHF_STRINGS)),
            SectionClass::Strings(size, align) => {
                return (format!(".rodata.str{size}.{align}").into_bytes().into(), merged(size).with(abi::SHF_STRINGS));
            }
            SectionClass::Constants(size) => return (format!(".rodata.cst{size}").into_bytes().into(), merged(size)),
            SectionClass::Constructors(priority) => return array(".init_array", priority, abi::SHT_INIT_ARRAY),
            SectionClass::Destructors(priority) => return array(".fini_array", priority, abi::SHT_FINI_ARRAY),
        };
        (name.into(), kind)
    }
}

/// An output section, for both the ELF writer and the assembly writer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Section<'a> {
    pub name: Cow<'a, [u8]>,
    /// The global for which the section is unique, or `NONE`. The full section name is `name`, a dot and the global's
    /// name.
    pub owner: Global,
    pub kind: SectionKind,
    pub comdat: Comdat,
    /// With `SHF_LINK_ORDER`, the global whose section this one is kept or discarded with.
    pub linked_to: Global,
}

/// The module-level data that affects section selection.
pub(crate) struct SectionRequests {
    /// The globals that survive `--gc-sections`.
    retained: BitSet<Global>,
    attachments: BTreeMap<Global, SectionAttachments>,
}

impl SectionRequests {
    pub fn new(module: &Module, units: &[Unit]) -> Self {
        let mut attachments = module.lock_section_attachments().clone();
        if !attachments.is_empty() {
            let mut emitted = BitSet::default();
            let has_body =
                |unit: &&Unit| unit.inputs().first().is_some_and(|input| matches!(input.kind, InputKind::Body(_)));
            units.iter().filter(has_body).for_each(|unit| _ = emitted.insert(unit.global));
            // `SHF_LINK_ORDER` requires the linked section to be in this object.
            for entry in attachments.values_mut() {
                entry.associated.take_if(|target| !emitted.contains(*target));
            }
        }
        Self { retained: crate::data::collect_retained(module), attachments }
    }

    pub fn get_associated(&self, global: Global) -> Option<Global> {
        self.attachments.get(&global)?.associated
    }

    /// The text section of a function that the linker groups by its execution frequency.
    fn get_text_section_name(&self, module: &Module, function: Global) -> Option<Cow<'static, [u8]>> {
        let flags = module.attributes(module.globals[function].attributes()).function.flags;
        match self.attachments.get(&function).and_then(|entry| entry.prefix.as_deref()) {
            _ if flags.contains(FunctionFlags::HOT) => Some(b".text.hot".into()),
            Some(prefix) => Some([b".text.", prefix].concat().into()),
            None => flags.contains(FunctionFlags::COLD).then(|| b".text.unlikely".into()),
        }
    }
}

impl<'a> Section<'a> {
    /// The default section of `class`.
    pub fn shared(class: SectionClass) -> Self {
        let (name, kind) = class.name_and_kind();
        Section { name, owner: Global::NONE, kind, comdat: Comdat::NONE, linked_to: Global::NONE }
    }

    /// The section for data of `class` that the linker must keep or discard together with `global`.
    pub fn associated_with(module: &Module, options: &Options, global: Global, class: SectionClass) -> Self {
        let Some(global) = global.get() else { return Self::shared(class) };
        let comdat = module.globals[global].comdat;
        let is_function = matches!(module.globals[global].kind, ecsel_ir::GlobalKind::Function { .. });
        let separate = match class {
            SectionClass::Constants(_)
            | SectionClass::Strings(..)
            | SectionClass::Constructors(_)
            | SectionClass::Destructors(_) => false,
            SectionClass::PatchSites => return Section { comdat, ..Self::shared(class) }.link_to(global),
            _ => comdat.is_some() || if is_function { options.function_sections } else { options.data_sections },
        };
        Section { owner: if separate { global } else { Global::NONE }, comdat, ..Self::shared(class) }
    }

    fn link_to(self, global: Global) -> Self {
        Section { kind: self.kind.with(abi::SHF_LINK_ORDER), linked_to: global, ..self }
    }

    /// The section for the code or the initializer of `global`.
    pub fn of(
        module: &'a Module,
        options: &Options,
        global: Global,
        class: SectionClass,
        requests: &SectionRequests,
    ) -> Self {
        let (retained, associated) = (requests.retained.contains(global), requests.get_associated(global));
        // The linker does not merge `SHF_LINK_ORDER` sections.
        let is_mergeable = matches!(class, SectionClass::Constants(_) | SectionClass::Strings(..));
        let class = if is_mergeable && associated.is_some() { SectionClass::ReadOnly } else { class };
        let mut section = Self::associated_with(module, options, global, class);
        if class == SectionClass::Text
            && let Some(name) = requests.get_text_section_name(module, global)
        {
            // The trailing dot distinguishes the shared section from that of a function named `hot`.
            section.name = if section.owner.is_some() || retained { name } else { [&name[..], b"."].concat().into() };
        }
        if let Some(name) = module.globals[global].section.get() {
            let name = module.names.get(name);
            let default_kind = section.kind;
            let kind = match SectionKind::of_name(name) {
                Some(known) if known.ty == abi::SHT_NOTE => SectionKind { ty: known.ty, ..default_kind },
                Some(known) => known.with(default_kind.flags),
                None => default_kind,
            };
            section = Section { name: name.into(), owner: Global::NONE, kind, ..section };
        } else if retained || associated.is_some() {
            section.owner = global;
        }
        if retained {
            section.kind = section.kind.with(abi::SHF_GNU_RETAIN);
        }
        match associated {
            Some(target) => section.link_to(target),
            None => section,
        }
    }
}
