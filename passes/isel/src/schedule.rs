//! The `schedule` pass: orders the scheduling units (groups) of each block.
//!
//! The default is source order. When optimising, a bottom-up list scheduler sinks a group to its first user if that
//! lowers register pressure: the live range of its result shrinks, and its operands are live there anyway. This moves
//! the increment of an induction variable after the last use of the old value, so that both share a register.

use crate::Groups;
use crate::select::Dependence;
use ecsel_codegen::{MBlock, MOperand, Mir, OperandFlags, Settings, VReg};
use ecsel_tables::Map;

const NO_GROUP: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct VRegState {
    /// The group that defines it.
    group: u32,
    /// The block for which `unscheduled_uses` and `is_live` are valid.
    block: MBlock,
    unscheduled_uses: u32,
    is_live: bool,
}

#[derive(Clone, Copy, Default)]
struct GroupState {
    unscheduled_users: u32,
    /// The number of effects and barriers, and the number of barriers, that follow the group in its block.
    effects: u32,
    barriers: u32,
    is_scheduled: bool,
}

/// The per-worker scratch memory of the scheduler.
#[derive(Default)]
pub struct ScheduleScratch {
    registers: Map<VReg, VRegState>,
    group_states: Vec<GroupState>,
    ready: Vec<u32>,
    /// The scheduled groups of one block, in reverse order.
    scheduled: Vec<u32>,
}

/// Builds `mir.order` from the groups of each block.
pub fn schedule(settings: &Settings, groups: &Groups, mir: &mut Mir, scratch: &mut ScheduleScratch) {
    if settings.optimize {
        scratch.registers.reset(
            mir.vregs.len(),
            VRegState { group: NO_GROUP, block: MBlock::NONE, unscheduled_uses: 0, is_live: false },
        );
        scratch.group_states.clear();
        scratch.group_states.resize(groups.groups.len(), GroupState::default());
    }
    for position in 0..mir.block_order.len() {
        let block = mir.block_order[position];
        let range = groups.blocks[block].clone();
        mir.blocks.set_start(block, mir.order.len() as u32);
        let append = |mir: &mut Mir, group: u32| {
            let insts = &groups.groups[group as usize].insts;
            mir.order.extend(groups.insts[insts.start as usize..insts.end as usize].iter().copied());
        };
        if settings.optimize && range.len() > 2 {
            scratch.schedule_block(groups, mir, block);
            scratch.scheduled.drain(..).rev().for_each(|group| append(mir, group));
        } else {
            range.rev().for_each(|group| append(mir, group));
        }
        mir.blocks.set_end(block, mir.order.len() as u32);
    }
}

/// Returns each virtual register that `group` uses or defines, and whether it is a definition.
fn get_group_operands<'a>(groups: &'a Groups, mir: &'a Mir, group: u32) -> impl Iterator<Item = (VReg, bool)> + 'a {
    let insts = &groups.groups[group as usize].insts;
    let operands =
        groups.insts[insts.start as usize..insts.end as usize].iter().flat_map(|&inst| mir.insts.operands(inst).iter());
    operands.filter_map(|operand: MOperand| {
        Some((mir.operands.vreg(operand).get()?, mir.operands.flags(operand).contains(OperandFlags::DEF)))
    })
}

impl ScheduleScratch {
    fn schedule_block(&mut self, groups: &Groups, mir: &Mir, block: MBlock) {
        let range = groups.blocks[block].clone();
        for group in range.clone().rev() {
            get_group_operands(groups, mir, group).for_each(|(vreg, is_def)| {
                let register = &mut self.registers[vreg];
                if register.block != block {
                    *register = VRegState { group: NO_GROUP, block, unscheduled_uses: 0, is_live: false };
                }
                if is_def {
                    register.group = group;
                } else if register.group != group {
                    register.unscheduled_uses += 1;
                    if let Some(producer) = self.group_states.get_mut(register.group as usize) {
                        producer.unscheduled_users += 1;
                    }
                }
            });
        }
        let (mut effects, mut barriers) = (0, 0);
        for group in range.clone() {
            (self.group_states[group as usize].effects, self.group_states[group as usize].barriers) =
                (effects, barriers);
            let dependence = groups.groups[group as usize].dependence;
            effects += u32::from(matches!(dependence, Dependence::Effect | Dependence::Barrier));
            barriers += u32::from(dependence == Dependence::Barrier);
        }

        // The terminator is scheduled last, and the edge arguments are live just before it.
        let ends_in_branch = mir.blocks.terminator(block).has_instruction();
        let mut current =
            GroupState { effects: ends_in_branch.into(), barriers: ends_in_branch.into(), ..GroupState::default() };
        for argument in mir.blocks.edges(block).iter().flat_map(|edge| mir.edges.arguments(edge).iter()) {
            let register = &mut self.registers[mir.operands.vreg(argument)];
            register.is_live |= register.block == block;
            self.ready.extend(Some(register.group).filter(|&group| register.block == block && group != NO_GROUP));
        }
        let mut next = range.start;
        if ends_in_branch {
            self.schedule_group(groups, mir, next);
        }
        loop {
            while let Some(group) = self.ready.pop() {
                if self.should_sink(groups, mir, group, current) {
                    self.schedule_group(groups, mir, group);
                }
            }
            let Some(group) = (next..range.end).find(|&group| !self.group_states[group as usize].is_scheduled) else {
                return;
            };
            next = group + 1;
            self.schedule_group(groups, mir, group);
            current = self.group_states.get(next as usize).copied().unwrap_or(current);
            if groups.groups[group as usize].dependence == Dependence::Barrier {
                self.ready.clear();
            }
        }
    }

    fn schedule_group(&mut self, groups: &Groups, mir: &Mir, group: u32) {
        self.scheduled.push(group);
        self.group_states[group as usize].is_scheduled = true;
        get_group_operands(groups, mir, group).for_each(|(vreg, is_def)| {
            let register = &mut self.registers[vreg];
            if is_def || register.group == group {
                return;
            }
            register.is_live = true;
            register.unscheduled_uses -= 1;
            if let Some(producer) = self.group_states.get_mut(register.group as usize) {
                producer.unscheduled_users -= 1;
                self.ready.push(register.group);
            }
        });
    }

    fn should_sink(&self, groups: &Groups, mir: &Mir, group: u32, current: GroupState) -> bool {
        let group_states = self.group_states[group as usize];
        let may_move = match groups.groups[group as usize].dependence {
            Dependence::DataOnly => group_states.barriers == current.barriers,
            Dependence::Load => group_states.effects == current.effects,
            Dependence::Effect | Dependence::Barrier => false,
        };
        if !may_move || group_states.is_scheduled || group_states.unscheduled_users != 0 {
            return false;
        }
        let is_input = |&(vreg, is_def): &(VReg, bool)| {
            !is_def && self.registers[vreg].group != group && mir.vregs.remat_inst(vreg).is_none()
        };
        let mut newly_live = get_group_operands(groups, mir, group)
            .filter(is_input)
            .map(|(vreg, _)| self.registers[vreg])
            .filter(|input| !input.is_live);
        match (newly_live.next(), newly_live.next()) {
            (None, _) => true,
            (Some(input), None) => input.unscheduled_uses > 1,
            _ => false,
        }
    }
}
