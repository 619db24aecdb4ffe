//! Emission of loads and stores: offset legalization, and merging of adjacent accesses into `ldp` and `stp`.

use super::Emitter;
use crate::inst::Form;
use crate::registers::{SCRATCH, SP};
use ecsel_codegen::{Indexing, MInst, PReg, RegClass};
use ecsel_risc::{Info, MemAccess, RiscEmitter};

/// Returns the size, register class and opcode bits of a load or a store of `reg`.
#[inline(always)]
pub(super) fn encode_access_kind(access: MemAccess, reg: PReg) -> u32 {
    let size = u32::from(access.size);
    let operation = if access.is_signed { 2 } else { u32::from(!access.is_store) | (size >> 2) << 1 };
    (size & 3) << 30 | (reg.class() as u32) << 26 | operation << 22
}

/// Encodes an `ldp` or `stp`, if the size of `access` has one and `offset` is in range.
fn encode_pair(form: &Info, access: MemAccess, [low, high]: [PReg; 2], base: PReg, offset: i32) -> Option<u32> {
    let is_vector = low.class() == RegClass::Vector;
    let size = match access.size {
        ..2 => return None,
        size if is_vector => u32::from(size) - 2,
        size => 2 * (u32::from(size) - 2) + u32::from(access.is_signed),
    };
    let scaled_offset = offset >> access.size;
    ((-64..64).contains(&scaled_offset) && scaled_offset << access.size == offset).then(|| {
        form.encode_with_imm(&[low, high, base], scaled_offset.into())
            | size << 30
            | u32::from(is_vector) << 26
            | u32::from(!access.is_store) << 22
    })
}

impl Emitter<'_> {
    /// Emits the first of `insts`, merged with the second if they form a pair. Returns the number of instructions
    /// consumed.
    #[inline(always)]
    pub(super) fn emit_load_or_store_pair(&mut self, access: MemAccess, insts: &[MInst]) -> usize {
        let (inst, address) = (insts[0], self.mir.insts.address(insts[0]));
        let reg = |index| self.out.reg(inst, index);
        if access.indexing != Indexing::None {
            self.emit_indexed_access(access, reg(0), reg(1), address.offset);
        } else if address.scale != 0 {
            let extension = u32::from(address.mode) << 13 | u32::from(address.scale > 1) << 12;
            self.emit_word(
                Form::ACCESS_INDEXED.encode(&[reg(0), reg(1), reg(2)]) | encode_access_kind(access, reg(0)) | extension,
            );
        } else if self.out.settings.optimize
            && let Some(&next) = insts.get(1)
            && let Some(word) = self.merge_into_pair(access, [inst, next])
        {
            self.emit_word(word);
            return 2;
        } else {
            self.emit_access_inst(inst, access);
        }
        1
    }

    fn emit_indexed_access(&mut self, access: MemAccess, reg: PReg, base: PReg, step: i32) {
        // Writeback with the base as the data register is architecturally unpredictable.
        if reg == base {
            self.emit_access(access, reg, base, if access.indexing == Indexing::Pre { step } else { 0 });
            return self.emit_add_imm(base, base, step.into());
        }
        let form = if access.indexing == Indexing::Pre { Form::ACCESS_PRE } else { Form::ACCESS_POST };
        self.emit_word(form.encode_with_imm(&[reg, base], step.into()) | encode_access_kind(access, reg));
    }

    /// Loads the two 64-bit words at `base` with one instruction.
    pub(super) fn emit_load_pair(&mut self, registers: [PReg; 2], base: PReg) {
        self.emit_word(
            encode_pair(Form::PAIR, MemAccess::new(false, 8), registers, base, 0).expect("offset 0 is in range"),
        );
    }

    #[inline]
    fn merge_into_pair(&mut self, access: MemAccess, insts: [MInst; 2]) -> Option<u32> {
        if access.size < 2 || !access.is_simple || self.get_access(insts[1]) != Some(access) {
            return None;
        }
        let (mut registers, addresses) =
            (insts.map(|inst| self.out.reg(inst, 0)), insts.map(|inst| self.mir.insts.address(inst)));
        let ((base, first), (other, second)) =
            (self.resolve_address(insts[0], addresses[0])?, self.resolve_address(insts[1], addresses[1])?);
        let is_independent = access.is_store || registers[0] != registers[1] && registers[0] != base;
        let are_adjacent = addresses[1].scale == 0 && base == other && first.abs_diff(second) == 1 << access.size;
        if !is_independent || !are_adjacent || registers[0].class() != registers[1].class() {
            return None;
        }
        registers.rotate_left(usize::from(second < first));
        encode_pair(Form::PAIR, access, registers, base, first.min(second))
    }

    #[inline(always)]
    pub(super) fn emit_access_at_offset(&mut self, access: MemAccess, reg: PReg, base: PReg, offset: i32) {
        let scaled_offset = offset >> access.size;
        if (0..4096).contains(&scaled_offset) && scaled_offset << access.size == offset {
            self.emit_word(
                Form::ACCESS.encode_with_imm(&[reg, base], scaled_offset.into()) | encode_access_kind(access, reg),
            );
        } else {
            self.emit_unscaled_access(access, reg, base, offset);
        }
    }

    fn emit_unscaled_access(&mut self, access: MemAccess, reg: PReg, base: PReg, offset: i32) {
        if (-256..256).contains(&offset) {
            return self.emit_word(
                Form::ACCESS_UNSCALED.encode_with_imm(&[reg, base], offset.into()) | encode_access_kind(access, reg),
            );
        }
        let rest = if offset > 0 && offset.trailing_zeros() >= access.size.into() { offset & 0xfff } else { 0 };
        self.emit_add_imm(SCRATCH, base, (offset - rest).into());
        self.emit_access_at_offset(access, reg, SCRATCH, rest);
    }

    /// Stores or loads `saves`. The access at the lowest address also adjusts the stack pointer by `depth`.
    pub(super) fn emit_save_area_accesses(&mut self, is_store: bool, saves: &[(PReg, i32)], depth: u32) {
        let (access, mut rest) = (MemAccess::new(is_store, 8), saves);
        let mut groups = Vec::from_iter(std::iter::from_fn(|| {
            let is_pair = matches!(rest, [low, high, ..] if low.0.class() == high.0.class() && low.1 + 8 == high.1);
            rest.split_off(..1 + usize::from(is_pair))
        }));
        if !is_store {
            groups.reverse();
        }
        for group in groups {
            let offset = group[0].1 + depth as i32;
            let (form, indexing, offset) = match (offset, is_store) {
                (0, true) => (Form::PAIR_PRE, Indexing::Pre, -(depth as i32)),
                (0, false) => (Form::PAIR_POST, Indexing::Post, depth as i32),
                _ => (Form::PAIR, Indexing::None, offset),
            };
            match *group {
                [low, high] => self.emit_word(
                    encode_pair(form, access, [low.0, high.0], SP, offset)
                        .expect("the save area is within the range of `stp`"),
                ),
                _ if indexing == Indexing::None => self.emit_access(access, group[0].0, SP, offset),
                _ => self.emit_indexed_access(MemAccess { indexing, ..access }, group[0].0, SP, offset),
            }
            if indexing != Indexing::None {
                self.out.set_stack_depth(if is_store { depth } else { 0 });
            }
        }
    }
}
