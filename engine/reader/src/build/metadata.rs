//! Syntax-independent decoding of metadata.
//!
//! Decoding is lazy. Each reader implements [`MetadataSource`], which loads the [`Node`] for a [`NodeRef`]. The
//! [`MetadataDecoder`] follows references from there, and caches the results.

use super::module_metadata::{attach_to_section, set_default_section_prefix};
use super::{Result, ensure};
use crate::MetadataLevel;
use ahash::RandomState;
use ecsel_ir::*;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::collections::HashMap;

/// A reader-specific reference to a metadata node.
pub(crate) type NodeRef = usize;
pub(crate) type Members = SmallVec<[Option<NodeRef>; 6]>;

/// A metadata node, reduced to the fields that the compiler uses.
pub(crate) enum Node<'a> {
    String(Cow<'a, [u8]>),
    /// An integer constant of at most 64 bits.
    Int(u64),
    Tuple(Members),
    Location {
        line: u32,
        column: u32,
        scope: Option<NodeRef>,
        inlined_at: Option<NodeRef>,
    },
    Expression(Vec<u64>),
    Other,
}

/// Access to the metadata of a module and of the current function.
pub(crate) trait MetadataSource<'a> {
    fn read_node(&mut self, node: NodeRef) -> Result<Node<'a>>;

    fn read_di_node(&mut self, node: NodeRef) -> Result<DiNode>;

    /// The type and the bits of `node`, if it is a scalar constant of at most 128 bits.
    fn get_scalar(&mut self, node: NodeRef) -> Result<Option<(Type, u128)>>;

    /// The global that `node` wraps, if any.
    fn get_global(&mut self, node: NodeRef) -> Result<Option<Global>>;

    /// Converts `node` to a handle that is valid throughout the module.
    fn debug_node(&self, node: Option<NodeRef>) -> DebugNode;

    /// The inverse of `debug_node`. It also selects the function that owns `node`, if the node is function-local.
    fn resolve_handle(&mut self, node: DebugNode) -> NodeRef;

    /// The first function-local reference. References from this one on are valid only in the current function.
    fn first_local(&self) -> NodeRef;

    fn get(&mut self, node: Option<NodeRef>) -> Result<Node<'a>> {
        node.map_or(Ok(Node::Other), |node| self.read_node(node))
    }

    /// The text of an `MDString`; empty for any other node.
    fn get_string(&mut self, node: Option<NodeRef>) -> Result<Cow<'a, [u8]>> {
        Ok(if let Node::String(text) = self.get(node)? { text } else { Cow::default() })
    }

    fn get_int(&mut self, node: Option<NodeRef>) -> Result<Option<u64>> {
        Ok(if let Node::Int(bits) = self.get(node)? { Some(bits) } else { None })
    }

    /// The operands of a tuple; empty for any other node.
    fn get_members(&mut self, node: Option<NodeRef>) -> Result<Members> {
        Ok(if let Node::Tuple(members) = self.get(node)? { members } else { Members::new() })
    }
}

/// The attachment kinds that the compiler reads, with LLVM's fixed kind ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Attachment {
    Debug = 0,
    AliasTag = 1,
    Profile = 2,
    Range = 4,
    Invariant = 6,
    NonNull = 11,
    SectionPrefix = 20,
    Associated = 22,
    NoUndef = 29,
    PcSections = 37,
    Assignment = 38,
}

impl Attachment {
    pub const ALL: [(Self, &str); 11] = [
        (Self::Debug, "dbg"),
        (Self::AliasTag, "tbaa"),
        (Self::Profile, "prof"),
        (Self::Range, "range"),
        (Self::Invariant, "invariant.load"),
        (Self::NonNull, "nonnull"),
        (Self::SectionPrefix, "section_prefix"),
        (Self::Associated, "associated"),
        (Self::NoUndef, "noundef"),
        (Self::PcSections, "pcsections"),
        (Self::Assignment, "DIAssignID"),
    ];

    #[inline]
    pub fn from_kind_id(number: u64) -> Option<Self> {
        Self::ALL.into_iter().map(|(kind, _)| kind).find(|&kind| kind as u64 == number)
    }

    /// Whether an instruction attachment of this kind is read at `metadata_level`.
    #[inline]
    pub fn is_needed(self, metadata_level: MetadataLevel) -> bool {
        match self {
            Self::PcSections => true,
            Self::Profile => metadata_level >= MetadataLevel::BranchWeights,
            _ => metadata_level >= MetadataLevel::Full,
        }
    }
}

/// The interpretation under which a node is cached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CacheKind {
    AliasType,
    AliasTag,
    Range,
}

/// A per-thread cache of decoded nodes.
#[derive(Default)]
pub(crate) struct MetadataCache {
    module_nodes: HashMap<(NodeRef, CacheKind), Metadata, RandomState>,
    function_nodes: HashMap<(NodeRef, CacheKind), Metadata, RandomState>,
    locations: HashMap<NodeRef, Location, RandomState>,
    pub expressions: HashMap<NodeRef, (Metadata, Fragment), RandomState>,
    non_null: Metadata,
}

impl MetadataCache {
    #[inline]
    pub fn start_function(&mut self) {
        // Clearing a hash map is linear in its capacity, so shrink it after a large function.
        if !self.function_nodes.is_empty() || !self.locations.is_empty() {
            self.function_nodes.clear();
            self.function_nodes.shrink_to(RETAINED_CACHE_CAPACITY);
            self.locations.clear();
            self.locations.shrink_to(RETAINED_CACHE_CAPACITY);
        }
    }
}

/// The maximum length of an `inlinedAt` chain. A longer chain is treated as a cycle.
const MAX_INLINE_DEPTH: usize = 1 << 16;
/// The capacity that the per-function caches keep between functions.
const RETAINED_CACHE_CAPACITY: usize = 512;

pub(crate) struct MetadataDecoder<'d, 'a> {
    pub module: &'d Module,
    pub nodes: &'d mut dyn MetadataSource<'a>,
    pub metadata_cache: &'d mut MetadataCache,
}

impl MetadataDecoder<'_, '_> {
    fn get_cache(&mut self, node: NodeRef) -> &mut HashMap<(NodeRef, CacheKind), Metadata, RandomState> {
        if node < self.nodes.first_local() {
            &mut self.metadata_cache.module_nodes
        } else {
            &mut self.metadata_cache.function_nodes
        }
    }

    fn get_cached(&mut self, node: NodeRef, kind: CacheKind) -> Option<Metadata> {
        self.get_cache(node).get(&(node, kind)).copied()
    }

    fn get_or_decode(
        &mut self,
        node: NodeRef,
        kind: CacheKind,
        decode: impl FnOnce(&mut Self) -> Result<Metadata>,
    ) -> Result<Metadata> {
        if let Some(known) = self.get_cached(node, kind) {
            return Ok(known);
        }
        let decoded = decode(self)?;
        self.get_cache(node).insert((node, kind), decoded);
        Ok(decoded)
    }

    /// Decodes a metadata argument of a call: a string, or a tuple whose first operand is a string.
    pub fn decode_argument(&mut self, node: NodeRef) -> Result<Value> {
        let inner = self.nodes.get_members(Some(node))?.first().copied().flatten();
        let text = self.nodes.get_string(inner.or(Some(node)))?;
        Ok(Value::metadata(self.module.metadata.add_string(text.into())))
    }

    /// Adds a location from fields that the reader has already decoded.
    pub fn add_location(
        &mut self,
        body: &mut Body,
        (line, column): (u32, u32),
        scope: Option<NodeRef>,
        inlined_at: Option<NodeRef>,
    ) -> Result<Location> {
        let inlined_at = inlined_at.map_or(Ok(Location::NONE), |node| self.location(body, node))?;
        Ok(body.locations.push(LocationRow { line, column, scope: self.nodes.debug_node(scope), inlined_at }))
    }

    /// Returns the body's location for the `DILocation` `node`, adding it and its `inlinedAt` chain if necessary.
    pub fn location(&mut self, body: &mut Body, node: NodeRef) -> Result<Location> {
        let (mut chain, mut next, mut location) = (SmallVec::<[_; 8]>::new(), Some(node), Location::NONE);
        while let Some(node) = next {
            if let Some(&known) = self.metadata_cache.locations.get(&node) {
                location = known;
                break;
            }
            let Node::Location { line, column, scope, inlined_at } = self.nodes.read_node(node)? else {
                return Err(Fault::invalid("a debug location is not a DILocation"));
            };
            ensure!(chain.len() < MAX_INLINE_DEPTH, "the `inlinedAt` chain of a debug location is cyclic");
            chain.push((node, line, column, scope));
            next = inlined_at;
        }
        for (node, line, column, scope) in chain.into_iter().rev() {
            location = body.locations.push(LocationRow {
                line,
                column,
                scope: self.nodes.debug_node(scope),
                inlined_at: location,
            });
            self.metadata_cache.locations.insert(node, location);
        }
        Ok(location)
    }

    pub fn attach_to_function(&mut self, body: &mut Body, kind: Attachment, node: NodeRef) -> Result<()> {
        match kind {
            Attachment::Debug => body.subprogram = self.nodes.debug_node(Some(node)),
            _ => attach_to_section(self.module, self.nodes, body.function, kind, node)?,
        }
        Ok(())
    }

    /// Applies an attachment other than `!dbg` to `inst`. A malformed attachment is ignored, because it is only a hint.
    pub fn attach(&mut self, body: &mut Body, inst: Inst, kind: Attachment, node: NodeRef) -> Result<()> {
        if kind == Attachment::PcSections {
            return Err(Fault::unsupported("the metadata attachment !pcsections"));
        }
        let opcode = body.insts.opcode(inst);
        if kind == Attachment::Profile {
            let count = if opcode == Opcode::Select {
                2
            } else {
                body.operand_values(inst).filter_map(Value::as_block).count()
            };
            return if count > 1 && opcode != Opcode::Phi {
                self.attach_branch_weights(body, inst, node, count)
            } else {
                Ok(())
            };
        }
        if !matches!(opcode, Opcode::Load | Opcode::Store) {
            return Ok(());
        }
        let (mut access_metadata, ty) = (body.access_metadata.get(inst), body.insts.ty(inst));
        match kind {
            Attachment::AliasTag => {
                access_metadata.alias_tag =
                    self.get_or_decode(node, CacheKind::AliasTag, |decoder| decoder.decode_alias_tag(node))?
            }
            Attachment::Range if ty.is_int() => {
                access_metadata.range =
                    self.get_or_decode(node, CacheKind::Range, |decoder| decoder.decode_range(node))?
            }
            Attachment::NonNull if ty.is_ptr() => {
                if self.metadata_cache.non_null.is_none() {
                    self.metadata_cache.non_null = self.module.metadata.add_range(ValueRange { start: 1, end: 0 });
                }
                access_metadata.range = self.metadata_cache.non_null;
            }
            Attachment::Invariant => access_metadata.invariant = true,
            Attachment::NoUndef => access_metadata.noundef = true,
            _ => {}
        }
        body.access_metadata.set(inst, access_metadata);
        Ok(())
    }

    fn attach_branch_weights(&mut self, body: &mut Body, inst: Inst, node: NodeRef, count: usize) -> Result<()> {
        let members = self.nodes.get_members(Some(node))?;
        if members.len() <= count || *self.nodes.get_string(members[0])? != *b"branch_weights" {
            return Ok(());
        }
        let mut weights = SmallVec::<[u32; 8]>::new();
        for &member in &members[1..] {
            weights.extend(self.nodes.get_int(member)?.map(|weight| weight.try_into().unwrap_or(u32::MAX)));
        }
        if weights.len() == count {
            if let Some(thresholds) = self.module.profile_thresholds
                && weights.iter().any(|&weight| u64::from(weight) >= thresholds.min_hot_count)
            {
                set_default_section_prefix(self.module, body.function, b"hot");
            }
            body.set_branch_weights(inst, &weights);
        }
        Ok(())
    }

    fn decode_range(&mut self, node: NodeRef) -> Result<Metadata> {
        let [start, end] = self.nodes.get_members(Some(node))?[..] else { return Ok(Metadata::NONE) };
        Ok(match (self.nodes.get_int(start)?, self.nodes.get_int(end)?) {
            (Some(start), Some(end)) if start != end => self.module.metadata.add_range(ValueRange { start, end }),
            _ => Metadata::NONE,
        })
    }

    fn decode_alias_tag(&mut self, node: NodeRef) -> Result<Metadata> {
        let [Some(base), Some(access), offset, ..] = self.nodes.get_members(Some(node))?[..] else {
            return Ok(Metadata::NONE);
        };
        let (base, access) = (self.decode_alias_type(base)?, self.decode_alias_type(access)?);
        Ok(match self.nodes.get_int(offset)? {
            Some(offset) if base.is_some() && access.is_some() => {
                self.module.metadata.add_alias_tag(AliasTag { base, access, offset })
            }
            _ => Metadata::NONE,
        })
    }

    /// Decodes a TBAA type in post-order. An unrecognised type decodes to `NONE`, as does every type that contains it.
    fn decode_alias_type(&mut self, root: NodeRef) -> Result<Metadata> {
        let mut stack = vec![(root, false)];
        while let Some((node, members_done)) = stack.pop() {
            if !members_done && self.get_cached(node, CacheKind::AliasType).is_some() {
                continue;
            }
            let fields = self.nodes.get_members(Some(node))?;
            let pairs = fields.get(1..).unwrap_or_default().chunks(2);
            if !members_done {
                // Cache `NONE` first, so that a cycle terminates.
                self.get_cache(node).insert((node, CacheKind::AliasType), Metadata::NONE);
                stack.push((node, true));
                stack.extend(pairs.filter_map(|pair| Some((pair[0]?, false))));
                continue;
            }
            let mut members = Vec::new();
            for pair in pairs {
                let ty = pair[0].and_then(|member| self.get_cached(member, CacheKind::AliasType)).unwrap_or_default();
                members.push((ty, self.nodes.get_int(pair.get(1).copied().flatten())?.unwrap_or(0)));
            }
            if let Node::String(name) = self.nodes.get(fields.first().copied().flatten())?
                && members.iter().all(|(ty, _)| ty.is_some())
            {
                let ty = self.module.metadata.add_alias_type(AliasType { name: name.into(), members: members.into() });
                self.get_cache(node).insert((node, CacheKind::AliasType), ty);
            }
        }
        Ok(self.get_cached(root, CacheKind::AliasType).unwrap_or_default())
    }
}
