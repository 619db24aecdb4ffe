//! Module-level IR: globals, comdats, names and flags.

use crate::payload::keyword_enum;
use crate::{
    Align, AttributeList, Attributes, CallConv, Constants, DebugNode, DebugSource, Interner, MetadataNodes, Type,
    Types, Value,
};
use ecsel_tables::{Map, id};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

id! {
    /// A function, variable, alias or ifunc of the module.
    pub Global
}

id! {
    /// A name in the module's [`Names`].
    pub Name
}

id! {
    /// A comdat group of the module.
    pub Comdat
}

keyword_enum! {
    /// The linkage type of a global.
    Linkage {
        External "external", Private "private", Internal "internal", AvailableExternally "available_externally",
        LinkOnce "linkonce", LinkOnceOdr "linkonce_odr", Weak "weak", WeakOdr "weak_odr", Common "common",
        Appending "appending", ExternWeak "extern_weak",
    }
}

impl Linkage {
    /// Whether the symbol is invisible to other object files.
    #[inline]
    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }
}

keyword_enum! {
    /// The ELF visibility of a global.
    Visibility { Default "default", Hidden "hidden", Protected "protected", }
}

keyword_enum! {
    /// The access model of a thread-local variable, ordered from the most general to the cheapest.
    TlsModel {
        NotThreadLocal "", GeneralDynamic "generaldynamic", LocalDynamic "localdynamic",
        InitialExec "initialexec", LocalExec "localexec",
    }
}

keyword_enum! {
    /// Whether the address of a global is significant.
    UnnamedAddr { Named "", Global "unnamed_addr", Local "local_unnamed_addr", }
}

keyword_enum! {
    /// The selection kind of a comdat.
    Selection { Any "any", ExactMatch "exactmatch", Largest "largest", NoDeduplicate "nodeduplicate", SameSize "samesize", }
}

/// The fields that are specific to each kind of global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalKind {
    /// `personality` is [`Value::NONE`] if there is none.
    Function {
        defined: bool,
        conv: CallConv,
        attributes: Attributes,
        personality: Value,
    },
    /// `initializer` is [`Value::NONE`] in a declaration.
    Variable {
        constant: bool,
        initializer: Value,
    },
    Alias {
        aliasee: Value,
    },
    IFunc {
        resolver: Value,
    },
}

/// A function, variable, alias or ifunc.
#[derive(Clone, Debug)]
pub struct GlobalData {
    /// Empty for an unnamed global.
    pub name: Name,
    pub kind: GlobalKind,
    /// The function's type, or the type of the variable's contents.
    pub value_type: Type,
    pub linkage: Linkage,
    pub visibility: Visibility,
    /// Also set where the linkage or the visibility implies it.
    pub dso_local: bool,
    pub unnamed_addr: UnnamedAddr,
    pub tls: TlsModel,
    pub align: Option<Align>,
    /// [`Name::NONE`] for the default section.
    pub section: Name,
    pub comdat: Comdat,
}

impl GlobalData {
    /// A global with external linkage and default properties.
    pub fn new(name: Name, kind: GlobalKind, value_type: Type) -> Self {
        Self {
            name,
            kind,
            value_type,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            dso_local: false,
            unnamed_addr: UnnamedAddr::Named,
            tls: TlsModel::NotThreadLocal,
            align: None,
            section: Name::NONE,
            comdat: Comdat::NONE,
        }
    }

    /// Whether this module's object holds the definition.
    #[inline]
    pub fn is_defined(&self) -> bool {
        self.linkage != Linkage::AvailableExternally
            && match self.kind {
                GlobalKind::Function { defined, .. } => defined,
                GlobalKind::Variable { initializer, .. } => initializer != Value::NONE,
                GlobalKind::Alias { .. } | GlobalKind::IFunc { .. } => true,
            }
    }

    /// The attributes of a function; `NONE` for other globals.
    #[inline]
    pub fn attributes(&self) -> Attributes {
        if let GlobalKind::Function { attributes, .. } = self.kind { attributes } else { Attributes::NONE }
    }
}

/// The string table of a module. Names are byte strings with no particular encoding.
#[derive(Default)]
pub struct Names {
    /// The bitcode reader copies the whole `STRTAB` block here.
    pub bytes: Vec<u8>,
    /// The start and length of each name in `bytes`.
    pub spans: Map<Name, (u32, u32)>,
}

impl Names {
    pub fn add(&mut self, name: &[u8]) -> Name {
        self.bytes.extend_from_slice(name);
        self.spans.push(((self.bytes.len() - name.len()) as u32, name.len() as u32))
    }

    #[inline]
    pub fn get(&self, name: Name) -> &[u8] {
        let (start, len) = self.spans[name];
        &self.bytes[start as usize..][..len as usize]
    }
}

/// An `asm` callee.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineAsm {
    pub text: Box<[u8]>,
    pub constraints: Box<str>,
    pub side_effects: bool,
    pub align_stack: bool,
    pub intel: bool,
    pub unwind: bool,
}

/// The value of an entry of `!llvm.module.flags`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleFlag {
    Int(u64),
    String(Box<str>),
}

keyword_enum! {
    /// A named metadata list whose strings are copied to a section of the object.
    StringList {
        Ident "llvm.ident", CommandLine "llvm.commandline", DependentLibraries "llvm.dependent-libraries",
    }
}

/// The execution counts that `"ProfileSummary"` implies for hot and cold code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileThresholds {
    pub min_hot_count: u64,
    /// False for a sampled or partial profile, where a count of zero proves nothing.
    pub is_complete: bool,
}

/// The metadata attachments of a global that affect its section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SectionAttachments {
    /// `!section_prefix`, or `hot` or `unlikely` according to the profile.
    pub prefix: Option<Box<[u8]>>,
    /// `!associated`: the linker retains the section as long as it retains the section of this global.
    pub associated: Option<Global>,
}

/// A module without its function bodies.
#[derive(Default)]
pub struct Module {
    pub source_filename: Vec<u8>,
    pub triple: String,
    pub types: Types,
    pub names: Names,
    pub globals: Map<Global, GlobalData>,
    pub comdats: Map<Comdat, (Name, Selection)>,
    pub constants: Constants,
    pub inline_asms: Interner<InlineAsm>,
    /// Module-level assembly.
    pub assembly: Vec<u8>,
    pub flags: Vec<(Box<str>, ModuleFlag)>,
    pub string_lists: Vec<(StringList, Box<[u8]>)>,
    pub profile_thresholds: Option<ProfileThresholds>,
    /// The attachments of a function are read with its body, on any worker.
    section_attachments: Mutex<BTreeMap<Global, SectionAttachments>>,
    pub metadata: MetadataNodes,
    /// The entries of `!llvm.dbg.cu` whose emission kind is not `NoDebug`.
    pub compile_units: Vec<DebugNode>,
    /// Each `DIGlobalVariableExpression` that is attached to a global.
    pub debug_globals: Vec<(Global, DebugNode)>,
    /// The decoder factory for debug nodes; `None` if `compile_units` is empty.
    pub debug_source: Option<Box<dyn DebugSource>>,
    /// The attribute lists from the module-level records. The ids of `attribute_lists` follow theirs.
    first_attribute_lists: Vec<AttributeList>,
    attribute_lists: Interner<AttributeList>,
    no_attributes: AttributeList,
}

impl Module {
    #[inline]
    pub fn name(&self, global: Global) -> &[u8] {
        self.names.get(self.globals[global].name)
    }

    pub fn intern_attributes(&self, list: AttributeList) -> Attributes {
        Attributes::new(self.first_attribute_lists.len() + self.attribute_lists.intern(list, |_| ()) as usize)
    }

    /// Assigns ids from zero to `lists` without interning them. It must precede any call of `intern_attributes`.
    pub fn set_attribute_lists(&mut self, lists: Vec<AttributeList>) {
        self.first_attribute_lists = lists;
    }

    #[inline]
    pub fn attributes(&self, attributes: Attributes) -> &AttributeList {
        match self.first_attribute_lists.get(attributes.index()) {
            Some(list) => list,
            None if attributes.is_none() => &self.no_attributes,
            None => self.attribute_lists.key((attributes.index() - self.first_attribute_lists.len()) as u32),
        }
    }

    /// The entry of a function is complete once its body has been decoded.
    pub fn lock_section_attachments(&self) -> MutexGuard<'_, BTreeMap<Global, SectionAttachments>> {
        self.section_attachments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn flag(&self, key: &str) -> Option<&ModuleFlag> {
        self.flags.iter().find(|(name, _)| **name == *key).map(|(_, value)| value)
    }

    /// The value of an integer module flag; zero if it is absent.
    pub fn int_flag(&self, key: &str) -> u64 {
        if let Some(&ModuleFlag::Int(value)) = self.flag(key) { value } else { 0 }
    }
}
