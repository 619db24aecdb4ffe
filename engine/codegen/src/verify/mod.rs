//! The structural verifier of machine IR, like LLVM's `MachineVerifier`.
//!
//! | Form | Checks |
//! | --- | --- |
//! | Always | Ids are in range; each terminator has its edges and its instruction; physical registers have the class of their virtual registers; tied operands come in pairs |
//! | Before register allocation | Edge arguments match block parameters; each virtual register has one definition, which dominates its uses |
//! | After register allocation | Each operand has a physical register; tied operands have the same one |
//!
//! It knows no target opcode, and so does not check the operand list of one. That an allocation preserves values is
//! proven by the checker of the register allocator.

#[cfg(test)]
mod tests;

use crate::{
    AddressBase, MBlock, MInst, MOpcode, MOperand, MOperandRow, MachineInstFlags, Mir, OperandFlags, TerminatorKind,
    VReg,
};
use ecsel_ir::{Cfg, Dominators, Fault};
use ecsel_tables::{BitSet, Map, Span};

/// The description of a violated invariant.
type CheckResult = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Definition {
    #[default]
    None,
    /// The register has a rematerialization instruction, and so is available everywhere.
    Rematerializable,
    /// `position` is zero for a block parameter, and otherwise the one-based index of the instruction.
    InBlock { block: MBlock, position: usize },
}

/// The per-worker scratch memory of the verifier.
#[derive(Default)]
pub struct MirVerifier {
    listed_blocks: BitSet<MBlock>,
    listed_insts: BitSet<MInst>,
    definitions: Map<VReg, Definition>,
    cfg: Cfg<MBlock>,
    dominators: Dominators<MBlock>,
}

impl MirVerifier {
    /// Verifies scheduled machine IR, whose blocks are ranges of [`Mir::order`].
    pub fn verify(&mut self, mir: &Mir) -> Result<(), Fault> {
        self.check_block_order(mir)?;
        for_each_block(mir, |block| {
            let (start, end, len) = (mir.blocks.start(block), mir.blocks.end(block), mir.order.len());
            ensure!(start <= end && end as usize <= len, "the range {start}..{end} of an order of {len} instructions");
            Ok(())
        })?;
        self.check_blocks(mir, |block| mir.block_insts(block))
    }

    /// Verifies machine IR before scheduling. `get_insts` returns the instructions of a block.
    pub fn verify_unscheduled(&mut self, mir: &Mir, get_insts: impl Fn(MBlock) -> Vec<MInst>) -> Result<(), Fault> {
        self.check_block_order(mir)?;
        self.check_blocks(mir, get_insts)
    }

    fn check_block_order(&mut self, mir: &Mir) -> Result<(), Fault> {
        if mir.block_order.first() != Some(&MBlock::new(0)) {
            return Err(Fault::invalid("a machine block order that does not start with b0"));
        }
        self.listed_blocks.reset(mir.blocks.len());
        for_each_block(mir, |block| {
            ensure!(block.index() < mir.blocks.len(), "a block that does not exist");
            ensure!(self.listed_blocks.insert(block), "a second entry in the block order");
            Ok(())
        })
    }

    fn check_blocks<L: AsRef<[MInst]>>(&mut self, mir: &Mir, get_insts: impl Fn(MBlock) -> L) -> Result<(), Fault> {
        for_each_block(mir, |block| {
            let insts = get_insts(block);
            insts.as_ref().iter().try_for_each(|&inst| check_instruction(mir, inst))?;
            self.check_terminator(mir, block, insts.as_ref())
        })?;
        if mir.is_allocated {
            return Ok(());
        }
        self.definitions.clear();
        for vreg in mir.vregs.ids() {
            let is_rematerializable = mir.vregs.remat_inst(vreg).is_some();
            self.definitions.push(if is_rematerializable { Definition::Rematerializable } else { Definition::None });
        }
        self.listed_insts.reset(mir.insts.len());
        for_each_block(mir, |block| self.collect_definitions(mir, block, get_insts(block).as_ref()))?;
        self.cfg.compute_order(mir.blocks.len(), |block| mir.successors(block));
        self.cfg.compute_predecessors();
        self.dominators.compute(&self.cfg);
        self.listed_blocks.reset(mir.blocks.len());
        self.cfg.order.iter().for_each(|&block| _ = self.listed_blocks.insert(block));
        for_each_block(mir, |block| {
            ensure!(self.listed_blocks.contains(block), "an unreachable block");
            Ok(())
        })?;
        for_each_block(mir, |block| self.check_uses(mir, block, get_insts(block).as_ref()))
    }

    fn check_terminator(&self, mir: &Mir, block: MBlock, insts: &[MInst]) -> CheckResult {
        let (terminator, edges) = (mir.blocks.terminator(block), mir.blocks.edges(block));
        ensure!(edges.indices().end <= mir.edges.len(), "an edge that does not exist");
        let has_valid_edge_count = match terminator {
            TerminatorKind::Unreachable | TerminatorKind::Return => edges.is_empty(),
            TerminatorKind::Jump => edges.len() == 1,
            TerminatorKind::Branch | TerminatorKind::Invoke(_) => edges.len() == 2,
            TerminatorKind::Table(_) => !edges.is_empty(),
            TerminatorKind::Indirect => true,
        };
        ensure!(has_valid_edge_count, "the terminator {terminator:?} with {} edges", edges.len());
        ensure!(
            !insts.is_empty() || !terminator.has_instruction(),
            "the terminator {terminator:?} without an instruction"
        );
        // Block layout removes a successor of an indirect branch if its address is never taken.
        let may_lack_successors = mir.is_allocated && terminator == TerminatorKind::Indirect;
        for successor in mir.successors(block) {
            let is_listed = may_lack_successors || self.listed_blocks.contains(successor);
            let index = successor.index();
            ensure!(index < mir.blocks.len() && is_listed, "an edge to b{index}, which is not in the block order");
        }
        if let TerminatorKind::Table(table) = terminator {
            let range = mir.jump_tables.get(table).map(|range| range.start as usize..range.end as usize);
            let entries = range.and_then(|range| mir.table_entries.get(range));
            let is_valid =
                entries.is_some_and(|entries| entries.iter().all(|edge| edges.indices().contains(&edge.index())));
            ensure!(is_valid, "an entry of {table:?} that is not an edge of the block");
        }
        let invoke_count =
            insts.iter().filter(|&&inst| mir.insts.flags(inst).contains(MachineInstFlags::INVOKE)).count();
        let expected_count = usize::from(matches!(terminator, TerminatorKind::Invoke(_)));
        ensure!(invoke_count == expected_count, "the terminator {terminator:?} with {invoke_count} invoking calls");
        let body = &insts[..insts.len() - usize::from(terminator == TerminatorKind::Return)];
        if let Some(inst) = body.iter().find(|&&inst| mir.insts.opcode(inst) == MOpcode::RETURN) {
            return Err(format!("the return {inst:?}, which is not the terminator"));
        }
        Ok(())
    }

    fn collect_definitions(&mut self, mir: &Mir, block: MBlock, insts: &[MInst]) -> CheckResult {
        let params = mir.blocks.params(block);
        check_value_list(mir, params)?;
        for param in params.iter() {
            self.record_definition(mir.operands.vreg(param), block, 0)?;
        }
        for (position, &inst) in (1..).zip(insts) {
            ensure!(self.listed_insts.insert(inst), "a second occurrence of {inst:?}");
            for operand in get_virtual_operands(mir, inst).filter(|operand| operand.flags.contains(OperandFlags::DEF)) {
                self.record_definition(operand.vreg, block, position)?;
            }
        }
        Ok(())
    }

    fn record_definition(&mut self, vreg: VReg, block: MBlock, position: usize) -> CheckResult {
        let previous = std::mem::replace(&mut self.definitions[vreg], Definition::InBlock { block, position });
        ensure!(previous == Definition::None, "a second definition of {vreg:?}");
        Ok(())
    }

    fn check_uses(&self, mir: &Mir, block: MBlock, insts: &[MInst]) -> CheckResult {
        for (position, &inst) in (1..).zip(insts) {
            for operand in get_virtual_operands(mir, inst).filter(|operand| !operand.flags.contains(OperandFlags::DEF))
            {
                self.check_use(operand.vreg, block, position)?;
            }
        }
        for edge in mir.blocks.edges(block).iter() {
            let (arguments, successor) = (mir.edges.arguments(edge), mir.edges.to(edge));
            let (params, index) = (mir.blocks.params(successor), successor.index());
            check_value_list(mir, arguments)?;
            let (argument_count, param_count) = (arguments.len(), params.len());
            ensure!(
                argument_count == param_count,
                "{argument_count} arguments for the {param_count} parameters of b{index}"
            );
            for (argument, param) in arguments.iter().zip(params.iter()) {
                let (argument, param) = (mir.operands.vreg(argument), mir.operands.vreg(param));
                let is_same_class = mir.vregs.class(argument) == mir.vregs.class(param);
                ensure!(is_same_class, "the argument {argument:?} for {param:?} of b{index}, which has another class");
                self.check_use(argument, block, insts.len() + 1)?;
            }
        }
        Ok(())
    }

    fn check_use(&self, vreg: VReg, use_block: MBlock, use_position: usize) -> CheckResult {
        let is_dominated = match self.definitions[vreg] {
            Definition::None => return Err(format!("a use of {vreg:?}, which has no definition")),
            Definition::Rematerializable => true,
            Definition::InBlock { block, position } if block == use_block => position < use_position,
            Definition::InBlock { block, .. } => self.dominators.dominates(block, use_block),
        };
        ensure!(is_dominated, "a use of {vreg:?} that its definition does not dominate");
        Ok(())
    }
}

/// Runs `check` on each block of the order, and adds the block's name to its error.
fn for_each_block(mir: &Mir, mut check: impl FnMut(MBlock) -> CheckResult) -> Result<(), Fault> {
    mir.block_order.iter().try_for_each(|&block| {
        check(block).map_err(|problem| Fault::invalid(format_args!("machine block b{}: {problem}", block.index())))
    })
}

/// Returns the operands of `inst` that have a virtual register. The allocator ignores the others.
fn get_virtual_operands(mir: &Mir, inst: MInst) -> impl Iterator<Item = MOperandRow> {
    mir.insts.operands(inst).iter().map(|operand| mir.operands.row(operand)).filter(|operand| operand.vreg.is_some())
}

/// Checks that each of the block parameters or edge arguments `values` is an existing virtual register.
fn check_value_list(mir: &Mir, values: Span<MOperand>) -> CheckResult {
    ensure!(values.indices().end <= mir.operands.len(), "a parameter or an argument that does not exist");
    for vreg in values.iter().map(|value| mir.operands.vreg(value)) {
        ensure!(vreg.index() < mir.vregs.len(), "the parameter or argument {vreg:?}, which does not exist");
    }
    Ok(())
}

fn check_instruction(mir: &Mir, inst: MInst) -> CheckResult {
    ensure!(inst.index() < mir.insts.len(), "the instruction {inst:?}, which does not exist");
    let operands = mir.insts.operands(inst);
    ensure!(operands.indices().end <= mir.operands.len(), "an operand of {inst:?} that does not exist");
    for MOperandRow { vreg, flags, reg } in get_virtual_operands(mir, inst) {
        ensure!(vreg.index() < mir.vregs.len(), "the operand {vreg:?} of {inst:?}, which does not exist");
        if mir.is_allocated || flags.contains(OperandFlags::FIXED) {
            ensure!(reg.is_some(), "the operand {vreg:?} of {inst:?} without a physical register");
            let class = mir.vregs.class(vreg);
            ensure!(
                reg.class() == class,
                "the operand {vreg:?} of {inst:?} in {reg:?}, which is not of class {class:?}"
            );
        }
    }
    let expected_count = match mir.insts.opcode(inst) {
        MOpcode::COPY => 2,
        MOpcode::SPILL | MOpcode::RELOAD => 1,
        _ => operands.len(),
    };
    ensure!(operands.len() == expected_count, "{inst:?} with {} operands instead of {expected_count}", operands.len());
    check_tied_operands(mir, inst)?;
    let address_base = mir.insts.address(inst).address_base;
    let exists = match address_base {
        AddressBase::Slot(slot) => slot.index() < mir.slots.len(),
        AddressBase::External(index) => (index as usize) < mir.externals.len(),
        AddressBase::Pool(entry) => entry.index() < mir.pool.len(),
        AddressBase::JumpTable(table) => table.index() < mir.jump_tables.len(),
        AddressBase::BlockAddress(index) => (index as usize) < mir.block_addresses.len(),
        _ => true,
    };
    ensure!(exists, "the address {address_base:?} of {inst:?}, which does not exist");
    Ok(())
}

fn check_tied_operands(mir: &Mir, inst: MInst) -> CheckResult {
    let get_tied = |direction: OperandFlags| {
        let mask = OperandFlags::TIED | OperandFlags::DEF;
        get_virtual_operands(mir, inst).filter(move |operand| operand.flags & mask == OperandFlags::TIED | direction)
    };
    let (def_count, use_count) = (get_tied(OperandFlags::DEF).count(), get_tied(OperandFlags::USE).count());
    ensure!(def_count == use_count, "{inst:?} with {def_count} tied definitions and {use_count} tied uses");
    for (result, source) in get_tied(OperandFlags::DEF).zip(get_tied(OperandFlags::USE)) {
        let names = format_args!("the tied operands {:?} and {:?} of {inst:?}", result.vreg, source.vreg);
        ensure!(mir.vregs.class(result.vreg) == mir.vregs.class(source.vreg), "{names} in different classes");
        ensure!(!mir.is_allocated || result.reg == source.reg, "{names} in different registers");
    }
    Ok(())
}
