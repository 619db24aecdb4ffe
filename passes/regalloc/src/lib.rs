//! The `regalloc` pass: a forward-scan register allocator, guided by a global assignment.
//!
//! One forward scan over the blocks assigns a register to every operand, and inserts copies, spills and reloads. A
//! value is in at most one register at a time. A live value that is in none is in its spill slot, or is a
//! rematerializable constant. A block with one predecessor inherits that block's register state. A merge point chooses
//! its own state, and each incoming edge gets the moves that establish it.
//!
//! When optimising, values that are connected by block parameters or tied operands are first coalesced into *webs*,
//! which share a spill slot, and the webs with the highest priority get an *assigned register* for their whole live
//! interval. The scan keeps each value in its assigned register where possible, gives unassigned values a temporarily
//! free register, and recomputes the assignment for each innermost loop. A value is spilled either once at its
//! definition or at each eviction, whichever is less frequent.
//!
//! In *local mode*, which is used at `-O0` and where liveness would be too large, there is no global assignment, and no
//! value is in a register across an edge.

mod checker;
mod edges;
mod fast_path;
mod global_assignment;
mod instruction;
mod liveness;
mod loop_assignment;
mod parallel_moves;
mod state;

use ecsel_codegen::{Context, FramePointer, MBlock, MInst, MOperand, Mir, PReg, RegSet, Settings, Slot, VReg};
use ecsel_ir::Fault;
use ecsel_machine::Flow;
use ecsel_tables::Map;
use ecsel_target::RegisterFile;

/// The next-use position of a value with no later reference in the block order. It may still be live around a loop.
const FAR: u32 = u32::MAX >> 1;
/// Set in a next-use position if the value is dead here: any later reference is on another path.
const DEAD: u32 = !FAR;

/// The allocator's state for one virtual register.
#[derive(Clone, Copy)]
struct VRegState {
    /// The position of its next reference in the old instruction order.
    next_use: u32,
    /// The leader of its web.
    web: VReg,
    reg: PReg,
    /// Whether it is live outside its defining block. For a web's leader, whether any member is.
    is_global: bool,
    is_constant: bool,
    /// The globally assigned register. This field and `slot` are valid only in a web's leader.
    assigned_reg: PReg,
    slot: Slot,
}

/// The definition point of a value, and the total frequency of its spills at other points.
#[derive(Clone, Copy, Default)]
struct DefinitionPoint {
    /// `MBlock::NONE` if no spill can be inserted after the definition.
    block: MBlock,
    /// The position in the new instruction order directly after the definition.
    position: u32,
    reg: PReg,
    spill_frequency: f32,
}

/// The per-worker scratch memory of register allocation.
#[derive(Default)]
pub struct AllocatorScratch {
    values: Map<VReg, VRegState>,
    definitions: Map<VReg, DefinitionPoint>,
    /// For each operand, the position of the next use of its value.
    next_uses: Map<MOperand, u32>,
    liveness: liveness::Liveness,
    global_assignment: global_assignment::GlobalAssignment,
    boundaries: edges::BlockBoundaryStates,
    loop_assignment: loop_assignment::LoopAssignment,
    fast_path: fast_path::FastPath,
    moves: parallel_moves::Moves,
    slots: state::SlotPool,
    old_order: Vec<MInst>,
    /// The uses that were folded into memory operands, for the checker.
    folded: Vec<(MInst, VReg)>,
}

/// The state of the forward scan.
struct Allocator<'a> {
    mir: &'a mut Mir,
    flow: &'a Flow,
    scratch: &'a mut AllocatorScratch,
    file: RegisterFile,
    has_global_assignment: bool,
    occupants: [VReg; 64],
    occupied: RegSet,
    /// The registers whose value is also in its spill slot.
    stored: RegSet,
    /// The registers that can be written without an additional save in the prologue.
    usable_without_save: RegSet,
    /// The registers that the current loop's assignment has handed out.
    pinned: RegSet,
    /// The callee-saved registers that must not be used yet, on the fast path.
    deferred: RegSet,
    block: MBlock,
    frequency: f32,
    /// The end of the current block in the old instruction order.
    block_end: u32,
    /// The current program point of the liveness analysis.
    point: u32,
    /// The start, in the new instruction order, of the block or the edge that is being emitted.
    sequence_start: usize,
    /// The maximum width of a value of each register class, computed on demand.
    max_widths: [Option<u8>; 2],
    is_out_of_registers: bool,
}

/// Assigns a physical register to every operand of `mir`.
pub fn allocate_registers(
    cx: &Context,
    mut file: RegisterFile,
    settings: &Settings,
    flow: &Flow,
    mir: &mut Mir,
    scratch: &mut AllocatorScratch,
) -> Result<(), Fault> {
    let frame = &mut mir.frame;
    frame.is_dynamic |= frame.realign.is_some();
    frame.has_frame_pointer |= frame.is_dynamic
        || settings.frame_pointer == FramePointer::All
        || settings.frame_pointer == FramePointer::NonLeaf && frame.has_calls;
    if frame.has_frame_pointer || settings.frame_pointer != FramePointer::None {
        file.allocatable.remove(file.frame_pointer);
    }
    if let Some(limit) = cx.options.register_limit {
        file.apply_limit(limit);
    }

    scratch.values.clear();
    for web in mir.vregs.ids() {
        let (reg, is_constant) = (PReg::NONE, mir.vregs.remat_inst(web).is_some());
        scratch.values.push(VRegState {
            next_use: FAR,
            web,
            reg,
            is_global: false,
            is_constant,
            assigned_reg: reg,
            slot: Slot::NONE,
        });
    }
    scratch.next_uses.reset(mir.operands.len(), FAR);
    scratch.folded.clear();
    scratch.slots.clear();
    scratch.moves.emergency_slots = [Slot::NONE; 2];
    scratch.loop_assignment.clear();
    let mut usable_without_save = file.allocatable - file.callee_saved;
    let has_global_assignment = settings.optimize && scratch.analyze_liveness(mir, flow);
    if has_global_assignment {
        scratch.definitions.reset(mir.vregs.len(), DefinitionPoint::default());
        usable_without_save |= scratch.assign_global_registers(mir, &file);
        scratch.fast_path.clear();
        if !mir.frame.is_dynamic && !(usable_without_save & file.callee_saved).is_empty() && settings.allow_code_growth
        {
            scratch.fast_path.find(mir, flow);
        }
    } else {
        scratch.find_last_uses(mir);
    }

    let mut old_order = std::mem::take(&mut scratch.old_order);
    std::mem::swap(&mut old_order, &mut mir.order);
    mir.order.clear();
    let (occupied, stored, pinned, block) = Default::default();
    let mut allocator = Allocator {
        mir,
        flow,
        scratch,
        file,
        has_global_assignment,
        occupants: [VReg::NONE; 64],
        occupied,
        stored,
        usable_without_save,
        pinned,
        deferred: RegSet::EMPTY,
        block,
        frequency: 1.0,
        block_end: 0,
        point: 0,
        sequence_start: 0,
        max_widths: [None; 2],
        is_out_of_registers: false,
    };
    allocator.allocate_blocks(&old_order);
    allocator.scratch.old_order = old_order;
    if allocator.is_out_of_registers {
        return Err(Fault::unsupported("inline assembly that needs more registers than there are"));
    }
    if has_global_assignment {
        allocator.hoist_spills();
    }
    mir.is_allocated = true;
    if cx.options.verify {
        checker::check(mir, &scratch.folded).unwrap_or_else(|error| panic!("wrong register allocation: {error}"));
    }
    Ok(())
}

impl Allocator<'_> {
    fn allocate_blocks(&mut self, old_order: &[MInst]) {
        self.scratch.boundaries.reset(self.mir, self.has_global_assignment);
        for order_index in 0..self.mir.block_order.len() {
            let block = self.mir.block_order[order_index];
            let (start, end) = (self.mir.blocks.start(block), self.mir.blocks.end(block));
            (self.block, self.block_end, self.point) = (block, end, start + order_index as u32);
            self.scratch.boundaries.order_index = order_index as u32;
            self.release_registers(self.occupied);
            let mut has_left_fast_path = false;
            if self.has_global_assignment {
                self.usable_without_save |= self.deferred;
                let is_fast = self.scratch.fast_path.contains(block);
                self.deferred = if is_fast { self.usable_without_save & self.file.callee_saved } else { RegSet::EMPTY };
                self.usable_without_save -= self.deferred;
                self.enter_block(old_order);
                has_left_fast_path = !is_fast
                    && self.flow.cfg.predecessors[block].iter().any(|&from| self.scratch.fast_path.contains(from));
            }
            self.sequence_start = self.mir.order.len();
            self.mir.blocks.set_start(block, self.sequence_start as u32);
            if has_left_fast_path && !matches!(self.flow.cfg.predecessors[block], [_, _, ..]) {
                self.move_to_assigned_registers(self.occupied & self.scratch.liveness.clobbered);
            }
            let insts = &old_order[start as usize..end as usize];
            let (body, branch) =
                insts.split_at(insts.len() - usize::from(self.mir.blocks.terminator(block).has_instruction()));
            for &inst in body {
                self.allocate_instruction(inst, false);
            }
            if let &[branch] = branch {
                self.spill_for_unsplittable_edges();
                self.allocate_instruction(branch, true);
            }
            self.leave_block();
        }
        self.mir.block_order.append(&mut self.scratch.boundaries.new_blocks);
    }
}
