//! Stack colouring: `alloca`s share a stack slot if their lifetime markers show that they are never live at the same
//! time.
//!
//! Slots are processed in descending size, in batches that fit in one `SlotMask`.

use super::FunctionLowering;
use ecsel_codegen::{AddressBase, Slot};
use ecsel_ir::Cfg;
use ecsel_ir::{Block, Inst, Opcode};
use ecsel_tables::Map;

type SlotMask = u128;
/// Limits on the number of batches and of dataflow iterations. Beyond them, the remaining slots are not shared.
const MAX_BATCHES: usize = 16;
const MAX_ITERATIONS: usize = 16;

#[derive(Default)]
pub(super) struct Scratch {
    /// The markers in block order: the block, the slot, and whether it is a `lifetime.start`.
    markers: Vec<(Block, Slot, bool)>,
    /// A marker refers to something other than a whole `alloca`, and so may affect any slot.
    has_unknown_marker: bool,
    slots: Vec<Slot>,
    slot_index: Map<Slot, usize>,
    live_in: Map<Block, SlotMask>,
}

impl FunctionLowering<'_> {
    pub(super) fn record_lifetime_marker(&mut self, marker: Inst) {
        let Some(alloca) = self.body.operand(marker, 0).as_inst().filter(|_| self.settings.optimize) else { return };
        let (address, is_start) =
            (self.get_value(alloca.into()), self.body.insts.opcode(marker) == Opcode::LifetimeStart);
        let address_base = self.dag.address(address);
        let scratch = &mut self.state.lifetimes;
        match address_base {
            _ if self.body.insts.opcode(alloca) != Opcode::Alloca => scratch.has_unknown_marker = true,
            Some((AddressBase::Slot(slot), _)) => scratch.markers.push((self.source, slot, is_start)),
            _ => {}
        }
    }

    pub(super) fn clear_lifetime_markers(&mut self) {
        self.state.lifetimes.markers.clear();
        self.state.lifetimes.has_unknown_marker = false;
    }

    pub(super) fn color_stack_slots(&mut self, cfg: &Cfg) {
        let (scratch, mir) = (&mut self.state.lifetimes, &mut *self.builder.mir);
        if scratch.markers.len() < 3 || scratch.has_unknown_marker || mir.frame.returns_twice {
            return;
        }
        scratch.slots.clear();
        scratch.slots.extend(scratch.markers.iter().filter(|marker| marker.2).map(|marker| marker.1));
        scratch.slots.sort_unstable_by_key(|&slot| (std::cmp::Reverse(mir.slots.size(slot)), slot));
        scratch.slots.dedup();
        scratch.slot_index.reset(mir.slots.len(), usize::MAX);
        (0..).zip(&scratch.slots).for_each(|(slot_index, &slot)| scratch.slot_index[slot] = slot_index);
        for first in (0..scratch.slots.len().saturating_sub(1)).step_by(SlotMask::BITS as usize).take(MAX_BATCHES) {
            let Some(conflicts) = scratch.compute_interference(cfg, first) else { return };
            // Each colour is its largest slot, with the mask of all slots that share it.
            let mut colors = smallvec::SmallVec::<[(Slot, SlotMask); 16]>::new();
            for (bit, (&slot, &conflicts)) in scratch.slots[first..].iter().zip(&conflicts).enumerate() {
                let is_compatible = |(shared_with, members): &&mut (Slot, SlotMask)| {
                    members & conflicts == 0 && mir.slots.kind(*shared_with) == mir.slots.kind(slot)
                };
                let Some((shared_with, members)) = colors.iter_mut().find(is_compatible) else {
                    colors.push((slot, 1 << bit));
                    continue;
                };
                *members |= 1 << bit;
                mir.slots.set_shared_with(slot, *shared_with);
                mir.slots.set_align(*shared_with, mir.slots.align(*shared_with).max(mir.slots.align(slot)));
            }
        }
    }
}

impl Scratch {
    /// Returns the interference mask of each slot of the batch that starts at index `first` of `slots`.
    fn compute_interference(&mut self, cfg: &Cfg, first: usize) -> Option<[SlotMask; SlotMask::BITS as usize]> {
        let mut conflicts = [0; SlotMask::BITS as usize];
        self.live_in.reset(cfg.block_count(), 0);
        for _ in 0..MAX_ITERATIONS {
            let (mut markers, mut has_converged) = (self.markers.iter().peekable(), true);
            for &block in &cfg.order {
                let mut live = self.live_in[block];
                while let Some(&(_, slot, is_start)) = markers.next_if(|marker| marker.0 == block) {
                    let bit = self.slot_index[slot].wrapping_sub(first);
                    if let Some(interference) = conflicts.get_mut(bit) {
                        *interference |= if is_start { live } else { 0 };
                        live = live & !(1 << bit) | SlotMask::from(is_start) << bit;
                    }
                }
                for &to in cfg.successors[block].iter().filter(|_| live != 0) {
                    has_converged &= live & !self.live_in[to] == 0 || cfg.rpo_index(to) > cfg.rpo_index(block);
                    self.live_in[to] |= live;
                }
            }
            if has_converged {
                let count = (self.slots.len() - first).min(conflicts.len());
                for (a, b) in (0..count).flat_map(|a| (0..a).map(move |b| (a, b))) {
                    conflicts[a] |= (conflicts[b] >> a & 1) << b;
                }
                return Some(conflicts);
            }
        }
        None
    }
}
