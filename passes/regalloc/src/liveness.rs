//! Live intervals and next-use positions.
//!
//! A program *point* is the start of a block or the moment after an instruction. A value that an instruction uses for
//! the last time therefore does not interfere with one that it defines.

use crate::{AllocatorScratch, DEAD, FAR};
use ecsel_codegen::{MBlock, MOperand, MachineInstFlags, Mir, OperandFlags, PReg, RegSet, VReg};
use ecsel_machine::Flow;

use ecsel_tables::{Lists, Map, id};

/// Added to the frequency of every block, because spill code in cold blocks still costs code size.
const CODE_SIZE_WEIGHT: f32 = 0.05;
/// The average number of live-in values per instruction above which the analysis gives up. Real functions are far below
/// it.
const MAX_LIVE_INS_PER_INSTRUCTION: usize = 48;
/// Added to that limit, so that small functions never reach it.
const BASE_LIVE_IN_BUDGET: usize = 10_000;

id! {
    /// A node of a linked list of live ranges.
    pub(crate) RangeId
}

/// An inclusive range of program points.
#[derive(Clone, Copy)]
pub(crate) struct LiveRange {
    pub start: u32,
    pub end: u32,
    pub next: RangeId,
}

/// The live interval of a virtual register or, after coalescing, of the web that it leads.
#[derive(Clone, Copy, Default)]
pub(crate) struct LiveInterval {
    /// The head of its list of ranges, which are in ascending order.
    pub first: RangeId,
    /// The spill weight: the total frequency of its uses and definitions.
    pub weight: f32,
    /// The register of one of its fixed operands, if any.
    pub hint: PReg,
}

/// The register usage at one program point.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProgramPoint {
    /// The registers that are assigned to the webs that are live here.
    pub taken: RegSet,
    /// The registers that a nearby instruction requires or clobbers.
    pub hinted: RegSet,
}

#[derive(Default)]
pub(crate) struct Liveness {
    /// The sorted live-in values of each block, without its parameters.
    pub live_in: Lists<MBlock, VReg>,
    pub intervals: Map<VReg, LiveInterval>,
    pub ranges: Map<RangeId, LiveRange>,
    pub points: Vec<ProgramPoint>,
    /// For each point, the total frequency of the calls that follow it in the block order.
    pub later_calls: Vec<f64>,
    /// The union of the registers that calls clobber.
    pub clobbered: RegSet,
    /// The frequency of each copy on an edge, with its block parameter and its argument.
    pub phi_copies: Vec<(f32, VReg, VReg)>,
    /// Pairs of a tied definition and a use whose register it could reuse.
    pub tied_copies: Vec<(VReg, VReg)>,
    defined_in: Map<VReg, MBlock>,
    non_local_uses: Vec<(VReg, MBlock)>,
    pairs: Vec<(MBlock, VReg)>,
    visited_for: Map<MBlock, VReg>,
    stack: Vec<MBlock>,
    /// The end of each value's open range during the backward scan, or `FAR` if it has none.
    open_until: Map<VReg, u32>,
    /// In local mode, the last operand that refers to each value, and the order index of its block.
    last_reference: Map<VReg, (MOperand, u32)>,
}

/// Returns the operands of `block` in execution order: parameters, the operands of `insts`, and edge arguments.
pub(crate) fn block_operands<'a>(
    mir: &'a Mir,
    insts: &'a [ecsel_codegen::MInst],
    block: MBlock,
) -> impl Iterator<Item = MOperand> + 'a {
    let inner = insts.iter().flat_map(|&inst| mir.insts.operands(inst).iter());
    let arguments = mir.blocks.edges(block).iter().flat_map(|edge| mir.edges.arguments(edge).iter());
    mir.blocks.params(block).iter().chain(inner).chain(arguments)
}

impl AllocatorScratch {
    /// Local mode: marks the last use of each block-local value, and marks every other value as global.
    pub(crate) fn find_last_uses(&mut self, mir: &Mir) {
        let last_reference = &mut self.liveness.last_reference;
        last_reference.reset(mir.vregs.len(), (MOperand::NONE, 0));
        for (order_index, &block) in mir.block_order.iter().enumerate().rev() {
            let mut visit_operand = |operand: MOperand, position: u32| {
                let Some(vreg) = mir.operands.vreg(operand).get() else { return };
                let value = &mut self.values[vreg];
                self.next_uses[operand] = std::mem::replace(&mut value.next_use, position);
                let (last, last_order_index) = &mut last_reference[vreg];
                if last.is_none() {
                    (*last, *last_order_index) = (operand, order_index as u32);
                    self.next_uses[operand] |= if value.is_constant { DEAD } else { 0 };
                }
                if mir.operands.flags(operand).contains(OperandFlags::DEF) {
                    value.is_global = *last_order_index != order_index as u32;
                    self.next_uses[*last] |= if value.is_global { 0 } else { DEAD };
                }
            };
            let (start, end) = (mir.blocks.start(block), mir.blocks.end(block));
            for edge in mir.blocks.edges(block).iter().rev() {
                mir.edges.arguments(edge).iter().rev().for_each(|argument| visit_operand(argument, end));
            }
            for (position, &inst) in (start..end).zip(mir.block_insts(block)).rev() {
                mir.insts.operands(inst).iter().rev().for_each(|operand| visit_operand(operand, position));
            }
            // The spill slot of a block parameter is written in the predecessors.
            mir.blocks.params(block).iter().for_each(|param| self.values[mir.operands.vreg(param)].is_global = true);
        }
    }

    /// Computes the live intervals. Returns false if the live-in sets are too large to process in linear time.
    pub(crate) fn analyze_liveness(&mut self, mir: &Mir, flow: &Flow) -> bool {
        if !self.find_live_ins(mir, flow) {
            return false;
        }
        let live = &mut self.liveness;
        let points = mir.order.len() + mir.block_order.len();
        live.intervals.reset(mir.vregs.len(), LiveInterval::default());
        live.open_until.reset(mir.vregs.len(), FAR);
        live.ranges.clear();
        live.points.clear();
        live.points.resize(points, ProgramPoint::default());
        live.later_calls.clear();
        live.later_calls.resize(points, 0.0);
        live.phi_copies.clear();
        live.tied_copies.clear();
        live.clobbered = RegSet::EMPTY;
        let mut calls = 0.0;
        for (order_index, &block) in mir.block_order.iter().enumerate().rev() {
            self.scan_block(mir, block, order_index as u32, &mut calls);
        }
        true
    }

    /// Computes the live-in sets by walking the CFG backwards from each use to its definition.
    fn find_live_ins(&mut self, mir: &Mir, flow: &Flow) -> bool {
        let live = &mut self.liveness;
        live.defined_in.reset(mir.vregs.len(), MBlock::NONE);
        live.non_local_uses.clear();
        live.pairs.clear();
        if mir.block_order.len() > 1 {
            for &block in &mir.block_order {
                block_operands(mir, mir.block_insts(block), block).for_each(|operand| {
                    let Some(vreg) = mir.operands.vreg(operand).get() else { return };
                    if mir.operands.flags(operand).contains(OperandFlags::DEF) {
                        live.defined_in[vreg] = block;
                    } else if live.defined_in[vreg] != block && !self.values[vreg].is_constant {
                        live.non_local_uses.push((vreg, block));
                    }
                });
            }
        }
        live.non_local_uses.sort_unstable_by_key(|&(vreg, _)| vreg);
        live.visited_for.reset(mir.blocks.len(), VReg::NONE);
        for &(vreg, used_in) in &live.non_local_uses {
            if live.pairs.len()
                > MAX_LIVE_INS_PER_INSTRUCTION * (mir.order.len() + mir.block_order.len()) + BASE_LIVE_IN_BUDGET
            {
                return false;
            }
            self.values[vreg].is_global = true;
            live.visited_for[live.defined_in[vreg].get().unwrap_or(used_in)] = vreg;
            live.stack.push(used_in);
            while let Some(block) = live.stack.pop() {
                if std::mem::replace(&mut live.visited_for[block], vreg) != vreg {
                    live.pairs.push((block, vreg));
                    live.stack.extend(flow.cfg.predecessors[block].iter().copied());
                }
            }
        }
        live.live_in.group(mir.blocks.len(), live.pairs.iter().copied());
        assert!(live.live_in[mir.block_order[0]].is_empty(), "every definition dominates its uses");
        true
    }

    fn scan_block(&mut self, mir: &Mir, block: MBlock, order_index: u32, calls: &mut f64) {
        let (start, end, frequency) =
            (mir.blocks.start(block), mir.blocks.end(block), mir.blocks.frequency(block) + CODE_SIZE_WEIGHT);
        for edge in mir.blocks.edges(block).iter().rev() {
            let (to, weight, live) = (mir.edges.to(edge), frequency * mir.edges.probability(edge), &mut self.liveness);
            for &vreg in &live.live_in[to] {
                live.open_until[vreg] = end + order_index;
            }
            for (argument, param) in mir.edges.arguments(edge).iter().zip(mir.blocks.params(to).iter()).rev() {
                let (vreg, param) = (mir.operands.vreg(argument), mir.operands.vreg(param));
                self.values[param].is_global = true;
                self.record_use(argument, vreg, end, end + order_index, 0.0);
                if self.values[vreg].is_constant {
                    self.liveness.intervals[param].weight += weight / 2.0;
                } else {
                    self.liveness.phi_copies.push((weight, param, vreg));
                }
            }
        }
        for (position, &inst) in (start..end).zip(mir.block_insts(block)).rev() {
            let (point, operands) = (position + order_index + 1, mir.insts.operands(inst));
            self.liveness.later_calls[point as usize] = *calls;
            let clobbers = mir.clobbers(inst);
            if mir.insts.flags(inst).contains(MachineInstFlags::CALL) {
                *calls += f64::from(frequency);
                self.liveness.clobbered |= clobbers;
            } else {
                self.liveness.points[point as usize].hinted = clobbers;
            }
            let combined_flags = operands
                .iter()
                .fold(OperandFlags::USE, |combined_flags, operand| combined_flags | mir.operands.flags(operand));
            // The tied result is written while the other uses are still live.
            let overlaps =
                combined_flags.contains(OperandFlags::TIED) && !combined_flags.contains(OperandFlags::COMMUTABLE);
            for operand in operands.iter().rev() {
                let (Some(vreg), flags) = (mir.operands.vreg(operand).get(), mir.operands.flags(operand)) else {
                    continue;
                };
                if flags.contains(OperandFlags::FIXED) {
                    let (reg, index) =
                        (mir.operands.reg(operand), point - u32::from(!flags.contains(OperandFlags::DEF)));
                    self.liveness.intervals[vreg].hint = reg;
                    self.liveness.points[index as usize].hinted.insert(reg);
                }
                if flags.contains(OperandFlags::DEF) {
                    self.record_definition(operand, vreg, position, point, frequency);
                    continue;
                }
                let outlives_definition = overlaps && !flags.intersects(OperandFlags::TIED | OperandFlags::FIXED);
                self.record_use(operand, vreg, position, point - u32::from(!outlives_definition), frequency);
                if flags.contains(OperandFlags::TIED)
                    && mir.operands.flags(operands.start()).contains(OperandFlags::TIED)
                {
                    let other = flags
                        .contains(OperandFlags::COMMUTABLE)
                        .then(|| mir.operands.vreg(MOperand::new(operand.index() + 1)));
                    let result = mir.operands.vreg(operands.start());
                    self.liveness.tied_copies.extend([vreg].into_iter().chain(other).map(|source| (result, source)));
                }
            }
        }
        self.liveness.later_calls[(start + order_index) as usize] = *calls;
        for param in mir.blocks.params(block).iter() {
            self.record_definition(param, mir.operands.vreg(param), start, start + order_index, 0.0);
        }
        for index in 0..self.liveness.live_in[block].len() {
            self.liveness.close_range(self.liveness.live_in[block][index], start + order_index);
        }
    }

    #[inline(always)]
    fn record_use(&mut self, operand: MOperand, vreg: VReg, position: u32, point: u32, weight: f32) {
        let (value, live) = (&mut self.values[vreg], &mut self.liveness);
        let mut next = std::mem::replace(&mut value.next_use, position);
        if !value.is_constant {
            live.intervals[vreg].weight += weight;
            if live.open_until[vreg] == FAR {
                live.open_until[vreg] = point;
                next |= DEAD;
            }
        }
        self.next_uses[operand] = next;
    }

    #[inline(always)]
    fn record_definition(&mut self, operand: MOperand, vreg: VReg, position: u32, point: u32, weight: f32) {
        let (next, live) = (std::mem::replace(&mut self.values[vreg].next_use, position), &mut self.liveness);
        let is_dead = live.open_until[vreg] == FAR;
        self.next_uses[operand] = if is_dead { DEAD | FAR } else { next };
        if is_dead {
            live.open_until[vreg] = point;
        }
        live.intervals[vreg].weight += weight;
        live.close_range(vreg, point);
    }
}

impl Liveness {
    /// Closes the open range of `vreg` at `start`, its first point.
    #[inline(always)]
    fn close_range(&mut self, vreg: VReg, start: u32) {
        let (end, next) = (std::mem::replace(&mut self.open_until[vreg], FAR), self.intervals[vreg].first);
        match next.get() {
            Some(next) if self.ranges[next].start == end + 1 => self.ranges[next].start = start,
            _ => self.intervals[vreg].first = self.ranges.push(LiveRange { start, end, next }),
        }
    }

    pub fn ranges_from(&self, first: RangeId) -> impl Iterator<Item = LiveRange> + '_ {
        std::iter::successors(self.ranges.get(first), |range| self.ranges.get(range.next)).copied()
    }
}
