//! Overrides the global assignment within one innermost loop.
//!
//! A value or a constant that the loop uses, and that has no usable register there, is assigned one that the loop does
//! not otherwise need. A value that is only live through the loop is spilled to free its register.

use crate::Allocator;
use crate::liveness::block_operands;
use ecsel_analysis::Loop;
use ecsel_codegen::{MInst, MachineInstFlags, OperandFlags, PReg, RegSet, VReg};
use ecsel_tables::Map;

/// Calls that run in less than this fraction of a loop's iterations are ignored when assigning its registers.
const RARE_CALL_FREQUENCY: f32 = 0.3;
/// The cost, per entry of the loop, of taking the register of a live-through value: its spill and reload, and the load
/// of the new value.
const LIVE_THROUGH_EVICTION_COST: f32 = 3.0;
/// The minimum weight of a value that justifies saving one more callee-saved register.
const MIN_WEIGHT_FOR_UNSAVED_REGISTER: f32 = 4.0;
/// The weight of a use of a constant relative to other uses: rematerialization is cheaper than a reload.
const CONSTANT_USE_WEIGHT: f32 = 0.5;

/// The extent of a loop, and the registers that its calls clobber.
pub(crate) struct LoopSummary {
    /// The end of the loop in the old instruction order.
    pub end: u32,
    /// The registers that are clobbered in a significant share of the iterations.
    pub clobbered: RegSet,
    /// The registers that are clobbered in any iteration.
    pub ever_clobbered: RegSet,
}

#[derive(Default)]
pub(crate) struct LoopAssignment {
    /// The constants that have an assigned register in the current loop.
    pub constants: Vec<VReg>,
    /// The assignments to restore when the block order reaches `end`.
    saved_assignments: Vec<(VReg, PReg)>,
    end: u32,
    weights: Map<VReg, f32>,
    referenced: Vec<VReg>,
}

impl LoopAssignment {
    pub fn clear(&mut self) {
        self.constants.clear();
        self.saved_assignments.clear();
    }
}

impl Allocator<'_> {
    #[inline]
    pub(crate) fn restore_assignment_after_loop(&mut self) {
        let assignment = &mut self.scratch.loop_assignment;
        if !assignment.saved_assignments.is_empty() && self.scratch.boundaries.order_index >= assignment.end {
            for &(web, assigned_reg) in &assignment.saved_assignments {
                self.scratch.values[web].assigned_reg = assigned_reg;
            }
            assignment.clear();
            self.pinned = RegSet::EMPTY;
        }
    }

    /// Computes the assignment for `loop_id`, which is entered with `entry_frequency`, and returns a summary of the
    /// loop.
    pub(crate) fn assign_loop_registers(
        &mut self,
        loop_id: Loop,
        entry_frequency: f32,
        old_order: &[MInst],
    ) -> LoopSummary {
        let (mir, scratch, extent) = (&*self.mir, &mut *self.scratch, self.flow.extent[loop_id].clone());
        let blocks = &mir.block_order[extent.start as usize..extent.end as usize];
        let end = mir.blocks.end(blocks[blocks.len() - 1]);
        let calls = scratch.liveness.later_calls[self.point as usize]
            - scratch.liveness.later_calls[(end + extent.end - 1) as usize];
        let ever_clobbered = if calls > 0.0 { scratch.liveness.clobbered } else { RegSet::EMPTY };
        let clobbered = if calls as f32 > RARE_CALL_FREQUENCY * mir.blocks.frequency(self.block) {
            ever_clobbered
        } else {
            RegSet::EMPTY
        };
        if !self.flow.loops.is_leaf(loop_id) {
            return LoopSummary { end, clobbered, ever_clobbered };
        }

        let (assignment, values, mut taken) =
            (&mut scratch.loop_assignment, &mut scratch.values, clobbered | self.file.temporaries);
        assignment.weights.grow(values.len(), 0.0);
        assignment.end = extent.end;
        for &block in blocks {
            let insts = &old_order[mir.blocks.start(block) as usize..mir.blocks.end(block) as usize];
            for &inst in insts.iter().filter(|&&inst| !mir.insts.flags(inst).contains(MachineInstFlags::CALL)) {
                let fixed = mir
                    .insts
                    .operands(inst)
                    .iter()
                    .filter(|&operand| mir.operands.flags(operand).contains(OperandFlags::FIXED));
                taken = fixed.fold(taken | mir.clobbers(inst), |taken, operand| {
                    taken | RegSet::singleton(mir.operands.reg(operand))
                });
            }
            let argument_count =
                mir.blocks.edges(block).iter().map(|edge| mir.edges.arguments(edge).len()).sum::<usize>();
            let count = block_operands(mir, insts, block).count() - argument_count;
            for (index, operand) in block_operands(mir, insts, block).enumerate() {
                let Some(vreg) = mir.operands.vreg(operand).get() else { continue };
                // Rematerializing a constant is as cheap as copying it.
                if values[vreg].is_constant
                    && (index >= count
                        || mir.operands.flags(operand).intersects(OperandFlags::FIXED | OperandFlags::TIED))
                {
                    continue;
                }
                let web = values[vreg].web;
                if assignment.weights[web] == 0.0 {
                    assignment.referenced.push(web);
                }
                assignment.weights[web] += mir.blocks.frequency(block).max(f32::MIN_POSITIVE)
                    * if values[vreg].is_constant { CONSTANT_USE_WEIGHT } else { 1.0 };
            }
        }
        taken =
            assignment.referenced.iter().fold(taken, |taken, &web| taken | RegSet::singleton(values[web].assigned_reg));
        let live_through = scratch.liveness.live_in[self.block]
            .iter()
            .fold(RegSet::EMPTY, |all, &vreg| all | RegSet::singleton(values[values[vreg].web].assigned_reg));
        assignment
            .referenced
            .sort_unstable_by(|&a, &b| assignment.weights[b].total_cmp(&assignment.weights[a]).then(a.cmp(&b)));
        for web in assignment.referenced.drain(..) {
            let (weight, value) = (std::mem::take(&mut assignment.weights[web]), &mut values[web]);
            let needs_register =
                !value.assigned_reg.is_some() || clobbered.contains(value.assigned_reg) && value.is_global;
            let mut free = (self.file.allocatable & mir.vregs.class(web).registers()) - taken;
            // A live-through value's register costs a spill and a reload around the loop. An unsaved one costs a save
            // and a restore per call of the function.
            if weight < LIVE_THROUGH_EVICTION_COST * entry_frequency {
                free -= live_through;
            }
            if weight < MIN_WEIGHT_FOR_UNSAVED_REGISTER {
                free &= self.usable_without_save;
            }
            let free = free.prefer(self.usable_without_save).prefer(free - live_through).prefer(free - ever_clobbered);
            if let Some(assigned_reg) = free
                .first()
                .filter(|_| needs_register && weight > entry_frequency && (value.is_global || value.is_constant))
            {
                assignment.saved_assignments.push((web, std::mem::replace(&mut value.assigned_reg, assigned_reg)));
                assignment.constants.extend(value.is_constant.then_some(web));
                taken.insert(assigned_reg);
                self.pinned.insert(assigned_reg);
                self.usable_without_save.insert(assigned_reg);
            }
        }
        LoopSummary { end, clobbered, ever_clobbered }
    }
}
