//! The `select` pass: turns the live nodes into machine instructions.
//!
//! The function is traversed backwards, so every user is visited before its operands. A node is live if it has a side
//! effect or if a selected instruction has requested its virtual register. A node that all its users have folded is
//! never requested, and emits nothing. A constant becomes a rematerialization instruction outside any block. The
//! instructions of one node form a group, the scheduling unit.

pub(crate) mod call;
pub(crate) mod machine_inst;

use bevy_ecs::component::Component;
use ecsel_codegen::{
    Context, Dag, Edge, MBlock, MInst, MInstRow, MOpcode, MOperandRow, MachineInstFlags, Mir, Node, Op, OperandFlags,
    PReg, RegClass, SdValue, Settings, VReg,
};
use ecsel_ir::{Fault, Inst, Type};
use ecsel_tables::{Map, Span};
use std::ops::{DerefMut, Range};

/// The dependence that limits how far a group can sink in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dependence {
    /// Only data dependences on its users.
    DataOnly,
    /// It reads memory, so it must stay above the next side effect.
    Load,
    Effect,
    /// A call, or a member of a glued sequence: nothing moves across it.
    Barrier,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub insts: Range<u32>,
    pub dependence: Dependence,
}

/// The selected instructions as scheduling units, before they are scheduled.
#[derive(Component, Default)]
pub struct Groups {
    pub(crate) insts: Vec<MInst>,
    /// In reverse node order.
    pub(crate) groups: Vec<Group>,
    pub(crate) blocks: Map<MBlock, Range<u32>>,
}

impl Groups {
    /// Returns the instructions of `block` in source order.
    pub fn block_insts(&self, block: MBlock) -> Vec<MInst> {
        let groups = self.blocks[block].clone().rev().map(|group| self.groups[group as usize].insts.clone());
        groups.flatten().map(|index| self.insts[index as usize]).collect()
    }
}

/// The per-worker scratch memory of instruction selection.
#[derive(Default)]
pub struct SelectScratch {
    /// The virtual registers of each node's two results; `NONE` until requested.
    registers: Map<Node, [VReg; 2]>,
    /// Pairs of a virtual register and the one that replaces it, users first.
    aliases: Vec<(VReg, VReg)>,
    roots: Map<VReg, VReg>,
    pending: Vec<VReg>,
    phis: Vec<Node>,
    /// The blocks whose two edges must be swapped once their arguments are set.
    swapped_blocks: Vec<MBlock>,
}

/// The target-independent state of instruction selection.
pub struct Selector<'a> {
    pub cx: &'a Context,
    pub settings: &'a Settings,
    pub dag: &'a Dag,
    pub mir: &'a mut Mir,
    pub block: MBlock,
    /// The nodes that follow the current node in its block.
    pub following: &'a [Node],
    groups: &'a mut Groups,
    scratch: &'a mut SelectScratch,
    /// The chain of the last side effect before the current node.
    effect: SdValue,
    origin: Inst,
    dependence: Dependence,
    first_new_vreg: VReg,
}

/// Implements `Deref` and `DerefMut` from a target's selector to the [`Selector`] in its field `$field`.
#[macro_export]
macro_rules! extends_selector {
    ($selection:ident.$field:tt) => {
        impl<'a> std::ops::Deref for $selection<'a> {
            type Target = $crate::Selector<'a>;

            #[inline(always)]
            fn deref(&self) -> &Self::Target {
                &self.$field
            }
        }

        impl std::ops::DerefMut for $selection<'_> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.$field
            }
        }
    };
}

/// A target's instruction selector.
pub trait Select<'a>: DerefMut<Target = Selector<'a>> {
    #[inline(always)]
    fn selector(&mut self) -> &mut Selector<'a> {
        self
    }

    /// Emits the instructions for `node`. Returns the register that holds its first result; [`VReg::NONE`] if it has no
    /// result or has defined the requested register itself; `None` if no rule matches.
    fn select_node(&mut self, node: SdValue) -> Option<VReg>;

    /// Returns the virtual register of `value`. For a leaf, it also creates the rematerialization instruction.
    fn reg(&mut self, value: SdValue) -> VReg;

    /// Copies `value` to a new register. Rematerializing an undefined value may yield different contents at each use,
    /// so `freeze` cannot reuse its register.
    fn pin_value(&mut self, value: SdValue) -> VReg {
        let (source, ty) = (self.reg(value), self.dag.ty(value));
        let result = self.create_vreg(ty);
        let operands = [crate::def(result), crate::read(source)]
            .map(|operand| MOperandRow { flags: operand.flags | OperandFlags::TIED, ..operand });
        self.emit_machine_inst(MOpcode::DEFINE, 0u16, MachineInstFlags::empty(), &operands, None);
        result
    }
}

/// Selects instructions for a whole function.
#[inline]
pub fn select<'a>(target: &mut impl Select<'a>) -> Result<(), Fault> {
    let dag = target.selector().dag;
    for position in (0..target.selector().mir.block_order.len()).rev() {
        let block = target.selector().mir.block_order[position];
        let nodes = dag.block_nodes(block);
        target.selector().begin_block(block, nodes);
        for (index, &node) in nodes.iter().enumerate().rev() {
            let (op, selector) = (dag.nodes.op(node), target.selector());
            if dag.has_effect(node) {
                selector.effect = dag.previous_effect(node);
            } else if op == Op::Phi {
                selector.scratch.phis.push(node);
                continue;
            } else if op == Op::Arguments {
                for argument in dag.operands(node.into()) {
                    let vreg = target.reg(argument);
                    target.selector().scratch.pending.push(vreg);
                }
                let arguments = target.selector().take_pending(OperandFlags::USE);
                target.selector().mir.edges.set_arguments(Edge::new(dag.nodes.payload(node) as usize), arguments);
                continue;
            } else if op == Op::Result || selector.scratch.registers[node] == [VReg::NONE; 2] {
                continue;
            }
            selector.following = &nodes[index + 1..];
            let start = selector.begin_group(node, op);
            let Some(result) = target.select_node(node.into()) else {
                return Err(Fault::unsupported(format_args!("`{}` on {}", op.name(), dag.nodes.ty(node))));
            };
            target.selector().end_group(node, start, result);
        }
        target.selector().end_block();
    }
    target.selector().resolve_aliases();
    target.selector().update_debug_bindings();
    Ok(())
}

impl<'a> Selector<'a> {
    pub fn new(
        cx: &'a Context,
        settings: &'a Settings,
        dag: &'a Dag,
        mir: &'a mut Mir,
        groups: &'a mut Groups,
        scratch: &'a mut SelectScratch,
    ) -> Self {
        scratch.registers.reset(dag.nodes.len(), [VReg::NONE; 2]);
        scratch.aliases.clear();
        scratch.phis.clear();
        scratch.swapped_blocks.clear();
        groups.insts.clear();
        groups.groups.clear();
        groups.blocks.reset(mir.blocks.len(), 0..0);
        let (block, effect, origin, first_new_vreg) = Default::default();
        Self {
            cx,
            settings,
            dag,
            mir,
            block,
            following: &[],
            groups,
            scratch,
            effect,
            origin,
            dependence: Dependence::DataOnly,
            first_new_vreg,
        }
    }

    #[inline]
    fn begin_block(&mut self, block: MBlock, nodes: &[Node]) {
        self.block = block;
        self.groups.blocks[block].start = self.groups.groups.len() as u32;
        self.effect =
            nodes.iter().rfind(|&&node| self.dag.has_effect(node)).map_or(SdValue::NONE, |&node| SdValue::chain(node));
    }

    #[inline]
    fn end_block(&mut self) {
        self.groups.blocks[self.block].end = self.groups.groups.len() as u32;
        if let Some(block) = self.scratch.swapped_blocks.pop() {
            let edges = self.mir.blocks.edges(block);
            let rows = [1, 0].map(|index| self.mir.edges.row(edges.at(index)));
            edges.iter().zip(rows).for_each(|(edge, row)| self.mir.edges.set_row(edge, row));
        }
        if self.scratch.phis.is_empty() {
            return;
        }
        while let Some(phi) = self.scratch.phis.pop() {
            let vreg = self.get_or_create_vreg(phi.into());
            self.scratch.pending.push(vreg);
        }
        let params = self.take_pending(OperandFlags::DEF);
        self.mir.blocks.set_params(self.block, params);
    }

    fn take_pending(&mut self, flags: OperandFlags) -> Span<ecsel_codegen::MOperand> {
        let span = Span::new(self.mir.operands.next_id(), self.scratch.pending.len());
        for vreg in self.scratch.pending.drain(..) {
            self.mir.operands.push(MOperandRow { vreg, flags, reg: PReg::NONE });
        }
        span
    }

    #[inline]
    fn begin_group(&mut self, node: Node, op: Op) -> u32 {
        self.origin = self.dag.origin.get(node);
        self.first_new_vreg = self.mir.vregs.next_id();
        self.dependence = match op {
            Op::Load if !self.dag.has_effect(node) => Dependence::Load,
            Op::Load | Op::Store => Dependence::Effect,
            _ if op.is_chained() || op.produces_glue() || op == Op::TlsAddress => Dependence::Barrier,
            _ => Dependence::DataOnly,
        };
        self.groups.insts.len() as u32
    }

    #[inline]
    fn end_group(&mut self, node: Node, start: u32, result: VReg) {
        let (end, requested) = (self.groups.insts.len() as u32, self.scratch.registers[node][0]);
        if end > start {
            self.groups.groups.push(Group { insts: start..end, dependence: self.dependence });
        }
        if result.is_none() || requested.is_none() {
            return;
        }
        // Usually `result` is a new register that the last instruction defines as its first operand, so it can be
        // renamed in place.
        let last = self.groups.insts[start as usize..].last();
        if let Some(first) = last.and_then(|&last| self.mir.insts.operands(last).iter().next())
            && self.mir.operands.vreg(first) == result
            && self.mir.operands.flags(first).contains(OperandFlags::DEF)
            && result >= self.first_new_vreg
            && self.scratch.aliases.last().is_none_or(|&(_, to)| to != result)
        {
            self.mir.operands.set_vreg(first, requested);
            if result.index() + 1 == self.mir.vregs.len() {
                self.mir.vregs.truncate(result.index());
            }
        } else {
            self.scratch.aliases.push((requested, result));
        }
    }

    fn resolve_aliases(&mut self) {
        let (SelectScratch { aliases, roots, .. }, mir) = (&mut *self.scratch, &mut *self.mir);
        if aliases.is_empty() {
            return;
        }
        roots.clear();
        for vreg in mir.vregs.ids() {
            roots.push(vreg);
        }
        for &(alias, to) in aliases.iter().rev() {
            let root = roots[to];
            roots[alias] = root;
            mir.vregs.set_width(root, mir.vregs.width(root).max(mir.vregs.width(alias)));
        }
        for operand in mir.operands.ids() {
            if let Some(&root) = roots.get(mir.operands.vreg(operand)) {
                mir.operands.set_vreg(operand, root);
            }
        }
    }

    #[inline]
    fn update_debug_bindings(&mut self) {
        let SelectScratch { registers, aliases, roots, .. } = &*self.scratch;
        crate::debug_values::follow_selection(self.dag, &mut self.mir.debug.bindings, |value| {
            let vreg = registers[value.node()][value.result() as usize & 1].get()?;
            Some(if aliases.is_empty() { vreg } else { roots[vreg] })
        });
    }

    /// Creates a virtual register for a value of type `ty`.
    #[inline]
    pub fn create_vreg(&mut self, ty: Type) -> VReg {
        match ty.is_int() {
            true => self.mir.add_vreg(RegClass::Int, if ty == Type::I64 { 8 } else { 4 }),
            false => self.mir.add_vreg(RegClass::Vector, ty.bytes().next_power_of_two().max(4) as u8),
        }
    }

    /// Returns the virtual register of `value`, if it has been requested.
    #[inline(always)]
    pub fn get_vreg(&self, value: SdValue) -> Option<VReg> {
        self.scratch.registers[value.node()][value.result() as usize & 1].get()
    }

    /// Returns the virtual register of `value`, which makes its node live.
    #[inline(always)]
    pub fn get_or_create_vreg(&mut self, value: SdValue) -> VReg {
        self.get_vreg(value).unwrap_or_else(|| {
            let vreg = self.create_vreg(self.dag.ty(value));
            self.scratch.registers[value.node()][value.result() as usize & 1] = vreg;
            // The register belongs to another group, so `end_group` must not rename it.
            self.first_new_vreg = self.mir.vregs.next_id();
            vreg
        })
    }

    /// Records that `value`, which is not the first result of the current node, is in `vreg`.
    pub fn define(&mut self, value: SdValue, vreg: VReg) {
        if let Some(requested) = self.get_vreg(value) {
            self.scratch.aliases.push((requested, vreg));
        }
    }

    /// Whether `load` may be folded into the current node as a memory operand.
    #[inline]
    pub fn may_fold(&self, load: SdValue) -> bool {
        self.dag.is(load, Op::Load) && self.dag.has_one_use(load) && self.may_reload(load)
    }

    /// Whether `load` would read the same value at the current node.
    #[inline]
    pub fn may_reload(&self, load: SdValue) -> bool {
        let (nodes, node) = (&self.dag.nodes, load.node());
        nodes.block(node) == self.block && nodes.chain(node) == self.effect && self.dag.memory(load).is_simple()
    }

    /// Records that the instructions of the current node read memory.
    #[inline]
    pub fn mark_reads_memory(&mut self) {
        if self.dependence == Dependence::DataOnly {
            self.dependence = Dependence::Load;
        }
    }

    /// Appends `row` to the group of the current node.
    #[inline(always)]
    pub fn emit(&mut self, row: MInstRow) -> MInst {
        let inst = self.mir.insts.push(row);
        self.groups.insts.push(inst);
        if self.origin.is_some() {
            self.mir.origin.set(inst, self.origin);
        }
        inst
    }

    pub fn last_emitted(&self) -> MInst {
        *self.groups.insts.last().expect("the current node has emitted an instruction")
    }

    /// If `node` is a trap with `nomerge`, flags the last emitted instruction as `NOT_DUPLICABLE`.
    #[inline]
    pub fn mark_unique_trap(&mut self, node: SdValue) {
        if matches!(self.dag.op(node), Op::Trap | Op::DebugTrap | Op::UbsanTrap) && self.dag.payload(node) != 0 {
            let inst = self.last_emitted();
            self.mir.insts.set_flags(inst, self.mir.insts.flags(inst) | MachineInstFlags::NOT_DUPLICABLE);
        }
    }

    /// Removes the last instruction, which only defines the newest register `temporary`, from the group, and makes it
    /// the rematerialization instruction of `vreg`.
    pub fn mark_rematerializable(&mut self, temporary: VReg, vreg: VReg) {
        let inst = self.groups.insts.pop().expect("the current node has emitted an instruction");
        self.mir.operands.set_vreg(self.mir.insts.operands(inst).start(), vreg);
        self.mir.vregs.set_remat_inst(vreg, inst);
        if temporary != vreg {
            self.mir.vregs.truncate(temporary.index());
        }
    }

    /// Swaps the two edges of the current block, for a branch on the inverse condition.
    pub fn swap_edges(&mut self) {
        self.scratch.swapped_blocks.push(self.block);
    }
}
