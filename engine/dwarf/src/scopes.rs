//! The scope tree of one function: its lexical blocks and inlined calls, with their code ranges.

use crate::{Reader, Result};
use ahash::RandomState;
use ecsel_ir::{DebugNode, DiNodeKind, Fault, IntField, RefField};
use ecsel_object::{DebugInfo, InlineSite, Unit};
use ecsel_tables::{Lists, Map, id};
use std::collections::HashMap;

/// The maximum nesting depth of scopes. A deeper chain is treated as a cycle.
const MAX_SCOPE_DEPTH: usize = 1 << 20;

id! {
    /// An instance of a subprogram or lexical block, in the function itself or at one inlined call site.
    pub Scope
}

pub(crate) const ROOT: Scope = Scope::new(0);

#[derive(Clone, Copy)]
pub(crate) struct ScopeData {
    pub node: DebugNode,
    pub inlined_at: InlineSite,
    /// A parent's id is less than the ids of its children.
    pub parent: Scope,
    depth: u32,
    pub is_subprogram: bool,
    /// The file of the call, for a subprogram that was inlined.
    pub call_file: DebugNode,
}

/// A row of the line table.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub offset: u32,
    pub file: DebugNode,
    pub line: u32,
    pub column: u32,
    pub ends_prologue: bool,
}

pub(crate) struct Function<'a> {
    pub unit: Unit<'a>,
    pub info: &'a DebugInfo,
    pub compile_unit: DebugNode,
    pub scopes: Map<Scope, ScopeData>,
    /// The start and the end of each range of code.
    pub ranges: Lists<Scope, (u32, u32)>,
    pub rows: Vec<Row>,
    /// The scope and the file of each node at each call site. A `DILexicalBlockFile` maps to its parent's scope.
    known: HashMap<(DebugNode, InlineSite), (Scope, DebugNode), RandomState>,
}

/// Per-thread scratch buffers for computing scopes.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The ancestors that have no scope yet, each with its call site, its kind and its file.
    chain: Vec<(DebugNode, InlineSite, DiNodeKind, DebugNode)>,
    /// The scopes that contain the current offset, outermost first, each with the start of its current range.
    open: Vec<(Scope, u32)>,
    entering: Vec<Scope>,
    ranges: Vec<(Scope, (u32, u32))>,
}

impl<'a> Function<'a> {
    pub fn new(reader: &mut Reader, scratch: &mut Scratch, unit: Unit<'a>) -> Result<Self> {
        let info = unit.debug().expect("the caller selects units with debug info");
        let subprogram = reader.read_node(info.subprogram)?;
        if subprogram.kind != DiNodeKind::Subprogram {
            return Err(Fault::invalid("the !dbg of a function is not a DISubprogram"));
        }
        let (file, (scopes, ranges, known)) = (subprogram[RefField::File], Default::default());
        let mut rows = Vec::with_capacity(info.lines.len() + 1);
        rows.push(Row {
            offset: 0,
            file,
            line: subprogram[IntField::ScopeLine] as u32,
            column: 0,
            ends_prologue: false,
        });
        let mut function = Self { unit, info, compile_unit: subprogram[RefField::Unit], scopes, ranges, rows, known };
        let (node, inlined_at, parent, call_file) = (info.subprogram, InlineSite::NONE, Scope::NONE, DebugNode::NONE);
        function.scopes.push(ScopeData { node, inlined_at, parent, depth: 0, is_subprogram: true, call_file });
        function.known.insert((node, InlineSite::NONE), (ROOT, file));

        scratch.ranges.clear();
        scratch.open.clear();
        scratch.open.push((ROOT, 0));
        let (mut key, mut file, mut is_in_prologue) = ((node, InlineSite::NONE), file, true);
        for line in info.lines.iter().filter(|line| line.offset < info.len) {
            let point = line.point;
            if std::mem::replace(&mut key, (point.scope, point.inlined_at)) != key {
                let scope;
                (scope, file) = function.get_or_create_scope(reader, scratch, key)?;
                function.enter_scope(scratch, scope, line.offset);
            }
            let ends_prologue = is_in_prologue && point.line != 0;
            let last = function.rows[function.rows.len() - 1];
            if ends_prologue
                || !is_in_prologue && (last.file, last.line, last.column) != (file, point.line, point.column)
            {
                function.rows.push(Row {
                    offset: line.offset,
                    file,
                    line: point.line,
                    column: point.column,
                    ends_prologue,
                });
                is_in_prologue = false;
            }
        }
        scratch.ranges.extend(scratch.open.iter().map(|&(scope, start)| (scope, (start, info.len))));
        function.ranges.group(function.scopes.len(), scratch.ranges.iter().copied());
        Ok(function)
    }

    /// Returns the scope and the file for `key`, a node and a call site. A new scope is created after its ancestors.
    fn get_or_create_scope(
        &mut self,
        reader: &mut Reader,
        scratch: &mut Scratch,
        mut key: (DebugNode, InlineSite),
    ) -> Result<(Scope, DebugNode)> {
        scratch.chain.clear();
        let mut outer = loop {
            if let Some(&known) = self.known.get(&key) {
                break known;
            }
            let ((node, site), di_node) = (key, reader.read_node(key.0)?);
            key = match (di_node.kind, site.get()) {
                _ if scratch.chain.len() == MAX_SCOPE_DEPTH => {
                    return Err(Fault::invalid("the `scope` chain of a debug node is cyclic"));
                }
                (DiNodeKind::LexicalBlock | DiNodeKind::LexicalBlockFile, _) => (di_node[RefField::Scope], site),
                (DiNodeKind::Subprogram, Some(site)) => (self.info.sites[site].scope, self.info.sites[site].inlined_at),
                // The subprogram was inlined at a call without a debug location.
                (DiNodeKind::Subprogram, None) => (self.info.subprogram, site),
                _ => return Err(Fault::invalid("a debug location is not inside a subprogram")),
            };
            scratch.chain.push((node, site, di_node.kind, di_node[RefField::File]));
        };
        for &(node, inlined_at, kind, file) in scratch.chain.iter().rev() {
            let ((parent, call_file), is_subprogram) = (outer, kind == DiNodeKind::Subprogram);
            outer.1 = file.get().unwrap_or(call_file);
            if kind == DiNodeKind::LexicalBlock || is_subprogram && inlined_at.is_some() {
                let depth = self.scopes[parent].depth + 1;
                outer.0 = self.scopes.push(ScopeData { node, inlined_at, parent, depth, is_subprogram, call_file });
            }
            self.known.insert((node, inlined_at), outer);
        }
        Ok(outer)
    }

    /// Makes `scope` current at `offset`: ends the ranges of the scopes that are exited, and starts those that are
    /// entered.
    fn enter_scope(&self, Scratch { open, entering, ranges, .. }: &mut Scratch, mut scope: Scope, offset: u32) {
        while open.get(self.scopes[scope].depth as usize).is_none_or(|&(open, _)| open != scope) {
            entering.push(scope);
            scope = self.scopes[scope].parent;
        }
        ranges
            .extend(open.drain(self.scopes[scope].depth as usize + 1..).map(|(scope, start)| (scope, (start, offset))));
        open.extend(entering.drain(..).rev().map(|scope| (scope, offset)));
    }

    /// The scope of `node` at `site`, or `None` if it has no code.
    pub fn scope_of(&self, node: DebugNode, site: InlineSite) -> Option<Scope> {
        self.known.get(&(node, site)).map(|&(scope, _)| scope)
    }

    /// The subprograms that were inlined into this function.
    pub fn inlined(&self) -> impl Iterator<Item = DebugNode> {
        self.scopes.iter().skip(1).filter(|(_, scope)| scope.is_subprogram).map(|(_, scope)| scope.node)
    }

    /// The files that the line table rows refer to, possibly with duplicates.
    pub fn files(&self) -> impl Iterator<Item = DebugNode> {
        self.rows.chunk_by(|a, b| a.file == b.file).map(|rows| rows[0].file)
    }
}
