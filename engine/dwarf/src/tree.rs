//! The DIE tree of a compile unit: discovery of all referenced nodes, layout and encoding.

use crate::die::{Chunk, Die, DieBuilder, DieRef, Fixup};
use crate::lines::Files;
use crate::scopes::Function;
use crate::{Context, DwarfFragment, DwarfSection, Result};
use ahash::RandomState;
use ecsel_ir::{DebugNode, Fault};
use ecsel_object::{Fragment, Reloc, RelocKind, Symbol, write_unsigned};
use gimli::constants::*;
use rayon::prelude::*;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};

const FUNCTIONS_PER_TASK: usize = 64;
const NODES_PER_TASK: usize = 512;
const ENTRIES_PER_TASK: usize = 8192;

/// The index of the compile unit's DIE. It also serves as the null value of `first_child` and `next_sibling`.
const UNIT: u32 = 0;

/// The tree links and the layout of one DIE. DIEs are indexed consecutively across all chunks.
#[derive(Clone, Copy, Default)]
struct TreeNode {
    chunk: u32,
    parent: u32,
    first_child: u32,
    next_sibling: u32,
    /// The abbreviation code.
    code: u32,
    offset: u32,
}

#[derive(Default)]
pub(crate) struct Tree<'a> {
    /// Each chunk with the index of its first DIE.
    chunks: Vec<(Chunk<'a>, u32)>,
    nodes: Vec<TreeNode>,
    /// A dense number for each referenced node. `dies` maps that number to the node's DIE.
    numbers: HashMap<DebugNode, u32, RandomState>,
    dies: Vec<u32>,
    /// All DIEs in file order, each with the number of null entries that follow it.
    order: Vec<(u32, u32)>,
    /// The tag, the attributes and the forms of each abbreviation, and whether it has children.
    abbreviations: Vec<(Box<[u16]>, bool)>,
    len: u32,
}

/// A string with a hash that was precomputed in parallel.
#[derive(PartialEq, Eq)]
struct Hashed<'a>(u64, &'a [u8]);

impl Hash for Hashed<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0);
    }
}

impl<'a> Tree<'a> {
    /// Builds the DIEs of `functions` and of all nodes reachable from them and from `unit`, and computes the layout.
    pub fn build(
        &mut self,
        cx: &Context<'a>,
        files: &mut Files<'a>,
        unit: Chunk<'a>,
        functions: &[Function],
    ) -> Result<()> {
        let rendered = functions.par_chunks(FUNCTIONS_PER_TASK).map(|functions| {
            let (mut out, mut scratch) = (DieBuilder::new(cx), Default::default());
            functions.iter().try_for_each(|function| out.build_function(function, &mut scratch)).map(|()| out.chunk)
        });
        let mut round: Vec<_> = rayon::iter::once(Ok(unit)).chain(rendered).collect();
        while !round.is_empty() {
            let new = self.add_chunks(cx, files, round.into_iter().collect::<Result<_>>()?)?;
            let rendered = new.par_chunks(NODES_PER_TASK).map(|nodes| {
                let mut out = DieBuilder::new(cx);
                nodes.iter().try_for_each(|&node| out.build_node(node)).map(|()| out.chunk)
            });
            round = rendered.collect();
        }
        self.link_children();
        self.compute_layout(cx)
    }

    /// Adds the chunks of one round, and returns the nodes that they reference for the first time.
    fn add_chunks(&mut self, cx: &Context<'a>, files: &mut Files<'a>, round: Vec<Chunk<'a>>) -> Result<Vec<DebugNode>> {
        let (first, mut new, mut reader) = (self.chunks.len(), Vec::new(), cx.reader());
        for chunk in round {
            let base = self.nodes.len() as u32;
            self.nodes.resize(
                self.nodes.len() + chunk.dies.len(),
                TreeNode { chunk: self.chunks.len() as u32, ..TreeNode::default() },
            );
            for &(node, entry) in &chunk.definitions {
                let number = *self.numbers.entry(node).or_insert(self.dies.len() as u32) as usize;
                self.dies.resize(self.dies.len().max(number + 1), UNIT);
                self.dies[number] = base + entry;
            }
            self.chunks.push((chunk, base));
        }
        let mut number = |target: &mut DieRef| {
            if let DieRef::Node(node) = *target {
                *target = DieRef::Numbered(*self.numbers.entry(node).or_insert_with(|| {
                    new.push(node);
                    self.dies.push(UNIT);
                    self.dies.len() as u32 - 1
                }));
            }
        };

        let chunks = &mut self.chunks[first..];
        chunks.iter_mut().flat_map(|(chunk, _)| &mut chunk.retained_nodes).for_each(|(_, target)| number(target));
        chunks.iter_mut().flat_map(|(chunk, _)| &mut chunk.dies).for_each(|entry| number(&mut entry.parent));
        for (Chunk { fixups, bytes, .. }, _) in chunks {
            for (offset, fixup) in fixups {
                match fixup {
                    Fixup::Die(target) => number(target),
                    Fixup::File(node) => {
                        let file = u16::try_from(files.add(&mut reader, *node)?).unwrap_or(0);
                        bytes[*offset as usize..][..2].copy_from_slice(&file.to_le_bytes());
                    }
                    _ => {}
                }
            }
        }
        Ok(new)
    }

    /// Resolves `target` to a DIE index, for a chunk whose first DIE has the index `base`.
    #[inline]
    fn resolve(&self, target: DieRef, base: u32) -> u32 {
        match target {
            DieRef::Unit => UNIT,
            DieRef::Local(index) => base + index,
            DieRef::Numbered(number) => self.dies[number as usize],
            DieRef::Node(_) => unreachable!("every node has been numbered"),
        }
    }

    /// Builds the child lists. DIEs that were built or retained with their parent precede those that only refer to it
    /// as their scope.
    fn link_children(&mut self) {
        let mut is_ordered = vec![false; self.nodes.len()];
        let mut sequence = Vec::with_capacity(self.nodes.len());
        is_ordered[UNIT as usize] = true;
        for (chunk, base) in &self.chunks {
            let mut retained_nodes = chunk.retained_nodes.iter().peekable();
            for index in 0..=chunk.dies.len() as u32 {
                let retained = std::iter::from_fn(|| retained_nodes.next_if(|&&(before, _)| before == index));
                let local_die = chunk
                    .dies
                    .get(index as usize)
                    .filter(|entry| matches!(entry.parent, DieRef::Local(_)))
                    .map(|_| base + index);
                let numbers = retained.map(|&(_, target)| self.resolve(target, *base)).chain(local_die);
                sequence.extend(numbers.filter(|&number| !std::mem::replace(&mut is_ordered[number as usize], true)));
            }
        }
        sequence.extend((0..).zip(is_ordered).filter(|&(_, is_ordered)| !is_ordered).map(|(number, _)| number));
        for &number in sequence.iter().rev() {
            let (chunk, base) = &self.chunks[self.nodes[number as usize].chunk as usize];
            let parent = self.resolve(chunk.dies[(number - base) as usize].parent, *base);
            let next_sibling = std::mem::replace(&mut self.nodes[parent as usize].first_child, number);
            let tree_node = &mut self.nodes[number as usize];
            (tree_node.parent, tree_node.next_sibling) = (parent, next_sibling);
        }
    }

    /// Returns the chunk of DIE `number`, the chunk's base index, and the previous and the current DIE, which delimit
    /// its data.
    #[inline]
    fn get_die(&self, number: u32) -> (&Chunk<'a>, u32, [Die; 2]) {
        let (chunk, base) = &self.chunks[self.nodes[number as usize].chunk as usize];
        let (entry, before) = (chunk.dies[(number - base) as usize], chunk.dies[..(number - base) as usize].last());
        (chunk, *base, [before.copied().unwrap_or(Die { bytes_end: 0, fixups_end: 0, ..entry }), entry])
    }

    /// Traverses the tree in preorder, and assigns each DIE its abbreviation code and offset.
    fn compute_layout(&mut self, cx: &Context) -> Result<()> {
        // For each shape of each chunk, the cached abbreviation codes without and with children; zero if unassigned.
        let mut codes = Vec::from_iter(self.chunks.iter().map(|(chunk, _)| vec![[0; 2]; chunk.shapes.len()]));
        let (mut known, mut abbreviations) = (HashMap::<_, _, RandomState>::default(), Vec::new());
        let (mut number, mut offset) = (UNIT, write_header(cx).bytes.len() as u64);
        self.order.reserve(self.nodes.len());
        loop {
            let (tree_node, (chunk, _, [before, entry])) = (self.nodes[number as usize], self.get_die(number));
            let has_children = tree_node.first_child != UNIT;
            let code = &mut codes[tree_node.chunk as usize][entry.shape as usize][usize::from(has_children)];
            if *code == 0 {
                *code = *known.entry((chunk.shapes[entry.shape as usize].clone(), has_children)).or_insert_with_key(
                    |key| {
                        abbreviations.push(key.clone());
                        abbreviations.len() as u32
                    },
                );
            }
            self.nodes[number as usize] = TreeNode { code: *code, offset: offset as u32, ..tree_node };
            let (mut next, mut last, mut ends) = (tree_node.first_child, number, 0);
            while next == UNIT && last != UNIT {
                next = self.nodes[last as usize].next_sibling;
                if next == UNIT {
                    (last, ends) = (self.nodes[last as usize].parent, ends + 1);
                }
            }
            self.order.push((number, ends));
            offset += u64::from(code.ilog2() / 7 + 1 + entry.bytes_end - before.bytes_end + ends);
            if next == UNIT {
                break;
            }
            number = next;
        }
        if self.order.len() != self.nodes.len() {
            return Err(Fault::invalid("the `scope` chain of a debug node is cyclic"));
        }
        self.abbreviations = abbreviations;
        self.len = offset.try_into().map_err(|_| Fault::unsupported("4 GiB of debug info in one unit"))?;
        Ok(())
    }

    /// Encodes all auxiliary sections except the line table, followed by the `.debug_info` fragments.
    pub fn write(&self, cx: &Context) -> Vec<Fragment> {
        let ((strings, string_offsets), [(ranges, range_bases), (locations, location_bases)]) = rayon::join(
            || self.write_strings(),
            || [DwarfSection::Ranges, DwarfSection::Locations].map(|part| self.write_lists(cx, part)),
        );
        let mut start = write_header(cx);
        start.bytes[..4].copy_from_slice(&(self.len - 4).to_le_bytes());
        let mut fragments = vec![self.write_abbreviations(), strings, ranges, locations, start];
        fragments.par_extend(self.order.par_chunks(ENTRIES_PER_TASK).map(|order| {
            let mut out = Fragment::debug(".debug_info");
            for &(number, ends) in order {
                let (tree_node, (chunk, base, [before, entry])) = (self.nodes[number as usize], self.get_die(number));
                write_unsigned(&mut out.bytes, tree_node.code.into());
                let shift = (out.bytes.len() as u32).wrapping_sub(before.bytes_end);
                out.bytes.extend_from_slice(&chunk.bytes[before.bytes_end as usize..entry.bytes_end as usize]);
                for &(offset, fixup) in &chunk.fixups[before.fixups_end as usize..entry.fixups_end as usize] {
                    let (offset, index) = (offset.wrapping_add(shift), tree_node.chunk as usize);
                    let (part, addend) = match fixup {
                        Fixup::Die(target) => {
                            let target = self.nodes[self.resolve(target, base) as usize].offset;
                            out.bytes[offset as usize..][..4].copy_from_slice(&target.to_le_bytes());
                            continue;
                        }
                        Fixup::Relocation(kind, symbol) => {
                            out.relocs.push(Reloc { offset, kind, symbol, addend: 0 });
                            continue;
                        }
                        Fixup::File(_) => continue,
                        Fixup::String(string) => (DwarfSection::Strings, string_offsets[index][string as usize]),
                        Fixup::Offset(DwarfSection::Ranges, offset) => {
                            (DwarfSection::Ranges, range_bases[index] + offset)
                        }
                        Fixup::Offset(DwarfSection::Locations, offset) => {
                            (DwarfSection::Locations, location_bases[index] + offset)
                        }
                        Fixup::Offset(part, offset) => (part, offset),
                    };
                    let symbol = Symbol::Fragment(part as u32);
                    out.relocs.push(Reloc { offset, kind: RelocKind::Absolute(4), symbol, addend: addend.into() });
                }
                out.bytes.resize(out.bytes.len() + ends as usize, 0);
            }
            out
        }));
        fragments
    }

    fn write_abbreviations(&self) -> Fragment {
        let mut out = Fragment::debug(".debug_abbrev");
        for (code, (shape, has_children)) in (1..).zip(&self.abbreviations) {
            let pairs = shape[1..].iter().map(|&number| number.into());
            let numbers = [code, shape[0].into(), (*has_children).into()].into_iter().chain(pairs).chain([0, 0]);
            numbers.for_each(|number| write_unsigned(&mut out.bytes, number));
        }
        out.bytes.push(0);
        out
    }

    /// Encodes `.debug_str`, and returns it with the offset of each string of each chunk.
    fn write_strings(&self) -> (Fragment, Vec<Vec<u32>>) {
        let all = || self.chunks.iter().flat_map(|(chunk, _)| &chunk.strings);
        let mut out = Fragment::debug(if all().next().is_some() { ".debug_str" } else { ".debug_info" });
        let mut known = HashMap::with_capacity_and_hasher(all().count() / 2, RandomState::default());
        out.bytes.reserve(all().map(|(_, text)| text.len() + 1).sum());
        let mut offset_of = |hash, text| {
            *known.entry(Hashed(hash, text)).or_insert_with(|| {
                out.bytes.extend_from_slice(text);
                out.bytes.push(0);
                (out.bytes.len() - text.len() - 1) as u32
            })
        };
        let offsets = self
            .chunks
            .iter()
            .map(|(chunk, _)| chunk.strings.iter().map(|(hash, text)| offset_of(*hash, text)).collect());
        let offsets = offsets.collect();
        (out, offsets)
    }

    /// Concatenates the range lists or the location lists of all chunks, and returns them with each chunk's base
    /// offset.
    fn write_lists(&self, cx: &Context, part: DwarfSection) -> (Fragment, Vec<u32>) {
        let (names, of): (_, for<'c> fn(&'c Chunk) -> &'c Fragment) = match part {
            DwarfSection::Ranges => ([".debug_ranges", ".debug_rnglists"], |chunk| &chunk.ranges),
            _ => ([".debug_loc", ".debug_loclists"], |chunk| &chunk.locations),
        };
        if self.chunks.iter().all(|(chunk, _)| of(chunk).bytes.is_empty()) {
            return (Fragment::debug(".debug_info"), Vec::new());
        }
        let mut out = Fragment::debug(names[usize::from(cx.is_dwarf5)]);
        if cx.is_dwarf5 {
            out.begin_unit(cx);
            // `address_size`, `segment_selector_size`, and an `offset_entry_count` of zero.
            out.bytes.extend([8, 0, 0, 0, 0, 0]);
        }
        let mut bases = Vec::with_capacity(self.chunks.len());
        for (chunk, _) in &self.chunks {
            bases.push(out.bytes.len() as u32);
            out.append(of(chunk));
        }
        if cx.is_dwarf5 {
            out.set_length(0);
        }
        (out, bases)
    }
}

/// The header of a compile unit, with a placeholder for its length.
fn write_header(cx: &Context) -> Fragment {
    let mut out = Fragment::debug(".debug_info");
    out.begin_unit(cx);
    // `address_size` precedes `debug_abbrev_offset` in DWARF 5, and follows it in DWARF 4.
    out.bytes.extend(if cx.is_dwarf5 { &[DW_UT_compile.0, 8][..] } else { &[] });
    out.write_address(4, Symbol::Fragment(DwarfSection::Abbreviations as u32), 0);
    out.bytes.extend((!cx.is_dwarf5).then_some(8));
    out
}
