//! Branch folding: jump threading, tail merging, and tail duplication of returns and indirect branches.

use super::FlagsLiveness;
use ecsel_codegen::{BlockFlags, EdgeRow, MBlock, MBlockRow, MInst, MOpcode, MachineInstFlags, Mir, TerminatorKind};
use ecsel_tables::Span;
use std::hash::Hash;

/// The maximum number of jumps that one edge is threaded through, which also ends cycles of empty blocks.
const MAX_THREADED_JUMPS: usize = 4;
/// The maximum number of leaders that are tried among blocks with the same last instruction.
const MAX_LEADERS_PER_GROUP: usize = 4;
/// The maximum instruction counts of a duplicated block that ends in an indirect branch, and in a return.
const MAX_DUPLICATED_DISPATCH_SIZE: usize = 24;
const MAX_DUPLICATED_RETURN_SIZE: usize = 3;
/// A jump to a return is replaced by a copy if its frequency reaches this value per duplicated instruction, including
/// the epilogue.
const HOT_RETURN_FREQUENCY: f32 = 0.12;

fn get_jump_target(mir: &Mir, block: MBlock) -> Option<MBlock> {
    (mir.blocks.terminator(block) == TerminatorKind::Jump).then(|| mir.edges.to(mir.blocks.edges(block).start()))
}

/// Removes the instructions that emit no code.
pub(super) fn remove_empty_instructions(mir: &mut Mir) {
    for position in 0..mir.block_order.len() {
        let block = mir.block_order[position];
        let start = mir.blocks.start(block) as usize;
        let mut kept = start;
        for index in start..mir.blocks.end(block) as usize {
            mir.order[kept] = mir.order[index];
            kept += usize::from(mir.insts.opcode(mir.order[index]) != MOpcode::DEFINE);
        }
        mir.blocks.set_end(block, kept as u32);
    }
}

/// Redirects edges past blocks that contain only a jump.
pub(super) fn thread_jumps(mir: &mut Mir) {
    // In reverse order, so that most successors have already been threaded.
    for position in (0..mir.block_order.len()).rev() {
        let block = mir.block_order[position];
        let edges = mir.blocks.edges(block);
        for edge in edges.iter() {
            for _ in 0..MAX_THREADED_JUMPS {
                let to = mir.edges.to(edge);
                let is_empty = mir.blocks.start(to) == mir.blocks.end(to) && to != mir.frame.prologue;
                let Some(next_target) = is_empty.then(|| get_jump_target(mir, to)).flatten() else { break };
                mir.edges.set_to(edge, next_target);
            }
        }
        if mir.blocks.terminator(block) == TerminatorKind::Branch
            && mir.edges.to(edges.at(0)) == mir.edges.to(edges.at(1))
        {
            replace_tail_with_jump(mir, block, 1, mir.edges.to(edges.start()));
        }
    }
}

/// Replaces the last `dropped` instructions of `block` and its terminator with a jump to `to`.
fn replace_tail_with_jump(mir: &mut Mir, block: MBlock, dropped: usize, to: MBlock) {
    let edge = mir.edges.push(EdgeRow { to, probability: 1.0, is_heuristic: false, arguments: Span::default() });
    mir.blocks.set_end(block, mir.blocks.end(block) - dropped as u32);
    mir.blocks.set_terminator(block, TerminatorKind::Jump);
    mir.blocks.set_edges(block, Span::new(edge, 1));
}

/// Returns the fields, other than the registers, that identical instructions share.
fn get_instruction_key(mir: &Mir, inst: MInst) -> impl Hash + Eq {
    let row = mir.insts.row(inst);
    (row.opcode, row.variant, row.flags, row.imm, row.address)
}

fn are_identical(mir: &Mir, a: MInst, b: MInst) -> bool {
    let registers = |inst| mir.insts.operands(inst).iter().map(|operand| mir.operands.reg(operand));
    get_instruction_key(mir, a) == get_instruction_key(mir, b)
        && registers(a).eq(registers(b))
        && !mir.insts.flags(a).contains(MachineInstFlags::NOT_DUPLICABLE)
}

/// Merges the identical tails of blocks with the same successor into the most frequent of them. Returns whether any
/// changed.
pub(super) fn merge_tails(
    mir: &mut Mir,
    are_flags_live_before: FlagsLiveness,
    candidates: &mut Vec<(u32, MBlock)>,
) -> bool {
    let destination = |mir: &Mir, block| {
        (mir.blocks.terminator(block), get_jump_target(mir, block), mir.blocks.flags(block) & BlockFlags::FRAMED)
    };
    let hasher = ahash::RandomState::with_seeds(1, 2, 3, 4);
    candidates.clear();
    for &block in mir.block_order.iter().filter(|&&block| block != mir.frame.prologue) {
        if let (TerminatorKind::Jump | TerminatorKind::Return | TerminatorKind::Unreachable, Some(&last)) =
            (mir.blocks.terminator(block), mir.block_insts(block).last())
        {
            let first_register = mir.insts.operands(last).iter().next().map(|operand| mir.operands.reg(operand));
            candidates.push((
                hasher.hash_one((get_jump_target(mir, block), get_instruction_key(mir, last), first_register)) as u32,
                block,
            ));
        }
    }
    candidates.sort_unstable();
    let (block_count, mut changed) = (mir.blocks.len(), false);
    let mut start = 0;
    while let Some(&(hash, _)) = candidates.get(start) {
        let end = start + candidates[start..].iter().take_while(|&&(other, _)| other == hash).count();
        let mut group = &mut candidates[std::mem::replace(&mut start, end)..end];
        // Each iteration merges the blocks that share a tail with one leader; a few iterations find the main groups.
        for _ in 0..MAX_LEADERS_PER_GROUP {
            let hottest = (0..group.len())
                .max_by(|&a, &b| mir.blocks.frequency(group[a].1).total_cmp(&mir.blocks.frequency(group[b].1)));
            let Some(hottest) = hottest.filter(|_| group.len() > 1) else { break };
            group.swap(0, hottest);
            let leader = group[0].1;
            group = &mut group[1..];
            for (shared, block) in group.iter_mut() {
                let pairs = mir.block_insts(leader).iter().rev().zip(mir.block_insts(*block).iter().rev());
                // A tail must not start where the condition flags are live.
                let (mut count, mut are_live) = (0, false);
                for (length, (&inst, _)) in (1..).zip(pairs.take_while(|&(&a, &b)| are_identical(mir, a, b))) {
                    are_live = are_flags_live_before(mir.insts.opcode(inst), are_live);
                    count = if are_live { count } else { length };
                }
                let (frequency, is_whole) = (mir.blocks.frequency(*block), count == mir.block_insts(*block).len());
                let is_profitable = match mir.blocks.terminator(*block) {
                    TerminatorKind::Jump => {
                        frequency < 1.0 && (is_whole || count >= 2)
                            || is_whole && 4.0 * frequency < mir.blocks.frequency(leader)
                    }
                    _ => is_whole || count >= 3 && frequency < HOT_RETURN_FREQUENCY,
                };
                *shared = if is_profitable && count != 0 && destination(mir, *block) == destination(mir, leader) {
                    count as u32
                } else {
                    u32::MAX
                };
            }
            group.sort_unstable();
            let merged = group.partition_point(|&(shared, _)| shared != u32::MAX);
            share_tail(mir, leader, &group[..merged]);
            changed |= merged != 0;
            group = &mut group[merged..];
        }
    }
    mir.block_order.extend((block_count..mir.blocks.len()).map(MBlock::new));
    changed
}

/// Splits `leader` where each of the `followers` joins it. They are sorted by the number of shared instructions.
fn share_tail(mir: &mut Mir, leader: MBlock, followers: &[(u32, MBlock)]) {
    let (mut tail_length, mut tail) = (0, leader);
    let end = mir.blocks.end(leader) as usize;
    let mut joining: f32 = followers.iter().map(|&(_, block)| mir.blocks.frequency(block)).sum();
    for &(shared, block) in followers {
        if shared > tail_length {
            let (row, more) = (mir.blocks.row(leader), shared - tail_length);
            let frequency = row.frequency + joining.max(0.0);
            if row.end - more == row.start && leader != mir.block_order[0] {
                tail = leader;
                mir.blocks.set_frequency(leader, frequency);
            } else {
                tail = mir.blocks.push(MBlockRow { start: row.end - more, frequency, ..row });
                replace_tail_with_jump(mir, leader, more as usize, tail);
            }
            tail_length = shared;
        }
        joining -= mir.blocks.frequency(block);
        if !mir.origin.is_empty() {
            let pairs = mir.order[..end].iter().rev().zip(mir.order[..mir.blocks.end(block) as usize].iter().rev());
            for (&kept, &dropped) in pairs.take(shared as usize) {
                mir.debug.merged.push((kept, dropped));
                mir.debug.positions.set(kept, 0);
            }
        }
        replace_tail_with_jump(mir, block, shared as usize, tail);
    }
}

/// Replaces jumps to short return blocks, and to the indirect branch of an interpreter, with copies of those blocks.
pub(super) fn duplicate_tails(mir: &mut Mir) {
    let epilogue = mir.frame.saved.len() + usize::from(mir.frame.has_frame_pointer);
    for position in (0..mir.block_order.len()).rev() {
        let block = mir.block_order[position];
        let Some(to) = get_jump_target(mir, block).filter(|&to| to != mir.frame.prologue) else { continue };
        let (insts, is_framed) = (mir.block_insts(to), mir.blocks.flags(to).contains(BlockFlags::FRAMED));
        let is_profitable = match mir.blocks.terminator(to) {
            TerminatorKind::Indirect => insts.len() <= MAX_DUPLICATED_DISPATCH_SIZE,
            TerminatorKind::Return if insts.len() <= MAX_DUPLICATED_RETURN_SIZE => {
                let cost = insts.len() - 1 + if is_framed { epilogue + 1 } else { 0 };
                mir.blocks.frequency(block) >= HOT_RETURN_FREQUENCY * cost as f32
            }
            _ => false,
        };
        if is_profitable && insts.iter().all(|&inst| !mir.insts.flags(inst).contains(MachineInstFlags::NOT_DUPLICABLE))
        {
            let start = mir.order.len() as u32;
            for part in [block, to] {
                mir.order.extend_from_within(mir.blocks.start(part) as usize..mir.blocks.end(part) as usize);
            }
            let (end, terminator, edges) = (mir.order.len() as u32, mir.blocks.terminator(to), mir.blocks.edges(to));
            mir.blocks.set_row(block, MBlockRow { start, end, terminator, edges, ..mir.blocks.row(block) });
        }
    }
}
