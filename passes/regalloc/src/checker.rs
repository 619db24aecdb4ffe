//! The symbolic checker: proves that on every path, each operand's register holds the value of its virtual register.
//!
//! It interprets the function abstractly. Each register and slot holds the set of virtual registers that it is known to
//! equal, and a merge point keeps the intersection over its predecessors. It shares no logic with the allocator.

use ecsel_codegen::{
    AddressBase, Edge, MBlock, MInst, MOpcode, MOperandRow, MachineInstFlags, Mir, OperandFlags, PReg, TerminatorKind,
    VReg,
};
use ecsel_tables::Map;
use std::collections::{BTreeSet, HashMap};

const FIRST_SLOT_LOCATION: u32 = 64;

/// Pairs of a location and a virtual register that it holds. Locations below `FIRST_SLOT_LOCATION` are registers, and
/// the rest are slots.
type CheckerState = BTreeSet<(u32, VReg)>;

struct Checker<'a> {
    mir: &'a Mir,
    folded: HashMap<MInst, VReg>,
    starts: Map<MBlock, Option<CheckerState>>,
    pending: BTreeSet<(u32, MBlock)>,
    priority: Map<MBlock, u32>,
}

pub(crate) fn check(mir: &Mir, folded: &[(MInst, VReg)]) -> Result<(), String> {
    let (starts, pending, priority) = Default::default();
    let mut checker = Checker { mir, folded: folded.iter().copied().collect(), starts, pending, priority };
    checker.starts.reset(mir.blocks.len(), None);
    // Blocks that split edges are last in the block order, but should be visited first.
    checker.priority.reset(mir.blocks.len(), 0);
    for (priority, &block) in (1..).zip(&mir.block_order) {
        let is_move = |&inst: &MInst| mir.insts.opcode(inst).0 < MOpcode::FIRST_TARGET;
        checker.priority[block] =
            if mir.blocks.terminator(block) == TerminatorKind::Jump && mir.block_insts(block).iter().all(is_move) {
                0
            } else {
                priority
            };
    }
    checker.starts[mir.block_order[0]] = Some(CheckerState::new());
    checker.pending.insert((0, mir.block_order[0]));
    // States only shrink, so a use that fails now also fails at the fixpoint.
    while let Some((_, block)) = checker.pending.pop_first() {
        checker.check_block(block).map_err(|error| format!("in b{}: {error}", block.index()))?;
    }
    Ok(())
}

fn get_contents(state: &CheckerState, location: u32) -> Vec<VReg> {
    state.range((location, VReg::new(0))..(location + 1, VReg::new(0))).map(|&(_, vreg)| vreg).collect()
}

fn overwrite(state: &mut CheckerState, location: u32, values: &[VReg]) {
    for old in get_contents(state, location) {
        state.remove(&(location, old));
    }
    state.extend(values.iter().map(|&vreg| (location, vreg)));
}

fn overflows_slot(mir: &Mir, spill: MInst) -> bool {
    matches!(mir.insts.address(spill).address_base, AddressBase::Slot(slot) if u32::from(mir.insts.variant(spill)) > mir.slots.size(slot))
}

impl Checker<'_> {
    fn check_block(&mut self, block: MBlock) -> Result<(), String> {
        let (mir, mut state) = (self.mir, self.starts[block].clone().expect("a pending block has a start state"));
        let edges = mir.blocks.edges(block);
        for &inst in mir.block_insts(block) {
            let operands: Vec<_> = mir
                .insts
                .operands(inst)
                .iter()
                .map(|operand| mir.operands.row(operand))
                .filter(|row| row.vreg.is_some())
                .collect();
            let slot = if let AddressBase::Slot(slot) = mir.insts.address(inst).address_base {
                FIRST_SLOT_LOCATION + slot.index() as u32
            } else {
                u32::MAX - 1
            };
            let location = |index: usize| u32::from(operands[index].reg.0);
            let moved = match mir.insts.opcode(inst) {
                MOpcode::SPILL if overflows_slot(mir, inst) => return Err(format!("{inst:?} writes beyond its slot")),
                MOpcode::COPY => Some((location(0), location(1))),
                MOpcode::SPILL => Some((slot, location(0))),
                MOpcode::RELOAD => Some((location(0), slot)),
                _ => None,
            };
            if let Some((to, from)) = moved {
                let values = get_contents(&state, from);
                overwrite(&mut state, to, &values);
                continue;
            }
            check_constraints(&operands)?;
            let reads = operands
                .iter()
                .filter(|row| !row.flags.contains(OperandFlags::DEF))
                .map(|row| (u32::from(row.reg.0), row.vreg));
            if let Some((location, vreg)) =
                reads.chain(self.folded.get(&inst).map(|&vreg| (slot, vreg))).find(|entry| !state.contains(entry))
            {
                return Err(format!(
                    "{inst:?} reads {vreg:?} from location {location}, which holds {:?}",
                    get_contents(&state, location)
                ));
            }
            mir.clobbers(inst).iter().for_each(|reg| overwrite(&mut state, reg.0.into(), &[]));
            if mir.insts.flags(inst).contains(MachineInstFlags::INVOKE) {
                self.propagate_along_edge(edges.at(1), &state);
            }
            for row in operands.iter().filter(|row| row.flags.contains(OperandFlags::DEF)) {
                overwrite(&mut state, row.reg.0.into(), &[row.vreg]);
            }
        }
        let normal = if matches!(mir.blocks.terminator(block), TerminatorKind::Invoke(_)) { 1 } else { edges.len() };
        edges.iter().take(normal).for_each(|edge| self.propagate_along_edge(edge, &state));
        Ok(())
    }

    fn propagate_along_edge(&mut self, edge: Edge, state: &CheckerState) {
        let (mir, to) = (self.mir, self.mir.edges.to(edge));
        let mut renamed = HashMap::<VReg, Vec<VReg>>::new();
        for (argument, param) in mir.edges.arguments(edge).iter().zip(mir.blocks.params(to).iter()) {
            renamed.entry(mir.operands.vreg(argument)).or_default().push(mir.operands.vreg(param));
        }
        let params: BTreeSet<_> = renamed.values().flatten().collect();
        let mut incoming: CheckerState = state.iter().filter(|(_, vreg)| !params.contains(vreg)).copied().collect();
        for &(location, vreg) in state {
            incoming.extend(renamed.get(&vreg).into_iter().flatten().map(|&param| (location, param)));
        }
        if let Some(known) = &self.starts[to] {
            incoming.retain(|entry| known.contains(entry));
            if incoming.len() == known.len() {
                return;
            }
        }
        self.starts[to] = Some(incoming);
        self.pending.insert((self.priority[to], to));
    }
}

fn check_constraints(operands: &[MOperandRow]) -> Result<(), String> {
    let get_registers = |expected: OperandFlags, mask: OperandFlags| {
        operands.iter().filter(move |row| row.flags & mask == expected).map(|row| row.reg)
    };
    let tied = OperandFlags::TIED | OperandFlags::DEF;
    let count = |reg: PReg| get_registers(OperandFlags::DEF, OperandFlags::DEF).filter(|&other| other == reg).count();

    match () {
        () if operands.iter().any(|row| !row.reg.is_some()) => Err("an operand has no register".into()),
        () if !get_registers(tied, tied).eq(get_registers(OperandFlags::TIED, tied)) => {
            Err("tied operands differ".into())
        }
        () if get_registers(OperandFlags::DEF, OperandFlags::DEF).any(|reg| count(reg) > 1) => {
            Err("two results share a register".into())
        }

        () => Ok(()),
    }
}
