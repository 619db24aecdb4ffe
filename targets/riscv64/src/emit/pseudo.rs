//! The primitive operations of [`RiscEmitter`], and the expansion of pseudo-instructions.

use super::Emitter;
use crate::immediates::{self, is_imm12, sign_extend_imm12};
use crate::inst::{DOUBLE_PRECISION, Form, encode_atomic_bits};
use crate::registers::{RA, SCRATCH, SP, TP, ZERO};
use crate::{RiscV64, compress};
use ecsel_codegen::{MInst, PReg, RegClass};
use ecsel_emit::Label;
use ecsel_ir::{Align, Ordering, TlsModel};
use ecsel_object::Symbol;
use ecsel_risc::{FrameLowering, MemAccess, Pseudo, RiscEmitter, SymbolAccess, SymbolReference};

/// Encodes a load or a store whose `offset` fits in 12 bits.
#[inline(always)]
fn encode_access(access: MemAccess, reg: PReg, base: PReg, offset: i32) -> u32 {
    let (is_float, offset) = (reg.class() == RegClass::Vector, offset as u32);
    let kind = u32::from(access.size) << 12 | u32::from(is_float) << 2;
    if access.is_store {
        return Form::SB.encode(&[reg, base]) | kind | (offset >> 5) << 25 | (offset & 31) << 7;
    }
    let form = if access.is_signed || is_float || access.size == 3 { Form::LB } else { Form::LBU };
    form.encode(&[reg, base]) | kind | offset << 20
}

impl<'a> RiscEmitter<'a> for Emitter<'a> {
    type Isa = RiscV64;
    /// Keeps the offsets of the callee-saved registers in the range of compressed loads and stores.
    const MAX_SINGLE_ADJUSTMENT: u32 = 496;
    const MAX_FP_OFFSET: i32 = 2048;

    #[inline]
    fn emit_word(&mut self, word: u32) {
        match self.compresses.then(|| compress(word)).flatten() {
            Some(half) => self.out.write_bytes(&half.to_le_bytes()),
            None => self.emit_uncompressed(word),
        }
    }

    #[inline]
    fn emit_copy(&mut self, to: PReg, from: PReg, _: u16) {
        self.emit_word(if to.class() == RegClass::Int {
            Form::MV.encode(&[to, from])
        } else {
            Form::FSGNJ.encode(&[to, from, from]) | DOUBLE_PRECISION
        });
    }

    /// The largest positive step is 2032, which keeps the stack 16-byte aligned.
    fn get_max_addend(addend: i64) -> i64 {
        if is_imm12(addend) { addend } else { addend.clamp(-2048, 2032) }
    }

    fn emit_add_imm(&mut self, to: PReg, from: PReg, addend: i64) {
        let first = Self::get_max_addend(addend);
        if first == addend {
            if to != from || addend != 0 {
                self.emit_word(Form::ADDI.encode_with_imm(&[to, from], addend));
            }
        } else if is_imm12(addend - first) {
            self.emit_add_imm(to, from, first);
            self.emit_add_imm(to, to, addend - first);
        } else {
            self.emit_constant(SCRATCH, addend, 8);
            self.emit_word(Form::ADD.encode(&[to, from, SCRATCH]));
        }
    }

    fn emit_sp_minus_register(&mut self, to: PReg, bytes: PReg) {
        self.emit_word(Form::SUB.encode(&[to, SP, bytes]));
    }

    fn emit_stack_realignment(&mut self, align: Align) {
        self.emit_constant(SCRATCH, -(align.bytes() as i64), 8);
        self.emit_word(Form::AND.encode(&[SP, SP, SCRATCH]));
    }

    fn emit_branch_if_sp_above_scratch(&mut self, target: Label) {
        self.emit_short_branch(Form::BLTU.encode(&[SCRATCH, SP]), target);
    }

    #[inline]
    fn emit_constant(&mut self, reg: PReg, bits: i64, bytes: u16) {
        if reg.class() == RegClass::Vector {
            let source = if bits == 0 { ZERO } else { SCRATCH };
            if bits != 0 {
                self.emit_constant(source, bits, 8);
            }
            self.emit_word(if bytes == 8 { Form::FMV_D_X } else { Form::FMV_W_X }.encode(&[reg, source]));
        } else if is_imm12(bits) {
            self.emit_word(Form::LI.encode_with_imm(&[reg], bits));
        } else {
            immediates::materialize(reg, bits).into_iter().for_each(|word| self.emit_word(word));
        }
    }

    fn emit_address(&mut self, reg: PReg, reference: SymbolReference, symbol_access: SymbolAccess) {
        match symbol_access {
            SymbolAccess::Direct => {
                self.emit_pc_relative_pair(reg, reference.with_modifier("pcrel_hi"), Form::ADDI.encode(&[reg, reg]))
            }
            SymbolAccess::Got => {
                self.emit_pc_relative_pair(reg, reference.with_modifier("got_pcrel_hi"), Form::LD.encode(&[reg, reg]))
            }
        }
    }

    fn emit_tls_address(&mut self, reg: PReg, reference: SymbolReference, model: TlsModel) {
        let add = Form::ADDI.encode(&[reg, reg]);
        match model {
            TlsModel::LocalExec => {
                self.emit_with_symbol(Form::LUI.encode(&[reg]), reference.with_modifier("tprel_hi"));
                self.emit_with_symbol(add, reference.with_modifier("tprel_lo"));
            }
            TlsModel::InitialExec => self.emit_pc_relative_pair(
                reg,
                reference.with_modifier("tls_ie_pcrel_hi"),
                Form::LD.encode(&[reg, reg]),
            ),
            _ => {
                self.emit_pc_relative_pair(reg, reference.with_modifier("tls_gd_pcrel_hi"), add);
                let callee = self.out.code.name(b"__tls_get_addr");
                return self.emit_direct_call(callee, false);
            }
        }
        self.emit_word(Form::ADD.encode(&[reg, reg, TP]));
    }

    #[inline(always)]
    fn emit_access(&mut self, access: MemAccess, reg: PReg, mut base: PReg, offset: i32) {
        let low = sign_extend_imm12(offset.into());
        if low != offset.into() {
            self.emit_add_imm(SCRATCH, base, i64::from(offset) - low);
            base = SCRATCH;
        }
        self.emit_word(encode_access(access, reg, base, low as i32));
    }

    fn emit_symbol_access(&mut self, access: MemAccess, reg: PReg, reference: SymbolReference) {
        self.emit_pc_relative_pair(
            SCRATCH,
            reference.with_modifier("pcrel_hi"),
            encode_access(access, reg, SCRATCH, 0),
        );
    }

    fn emit_direct_call(&mut self, symbol: Symbol, is_tail: bool) {
        if self.out.is_text {
            let name = self.out.format_symbol_expression(symbol, true, "\n", 0);
            return self.out.write_bytes(&[if is_tail { b"\ttail\t" } else { b"\tcall\t" }, &name[..]].concat());
        }
        let (link, base) = if is_tail { (ZERO, SCRATCH) } else { (RA, RA) };
        self.emit_with_symbol(Form::AUIPC.encode(&[base]), SymbolReference { symbol, addend: 0, modifier: "call" });
        self.emit_uncompressed(Form::JALR.encode(&[link, base]));
    }

    fn emit_indirect_branch(&mut self, reg: PReg, kind: Pseudo) {
        self.emit_word(Form::JALR.encode(&[if kind == Pseudo::Call { RA } else { ZERO }, reg]));
    }

    fn expand_target_pseudo(&mut self, inst: MInst, pseudo: Pseudo) {
        let (mir, variant) = (self.mir, self.mir.insts.variant(inst));
        let reg = |index| mir.operands.reg(mir.insts.operands(inst).at(index));
        match pseudo {
            Pseudo::TableJump => {
                self.emit_word(Form::SLLI.encode_with_imm(&[SCRATCH, reg(1)], 2));
                self.emit_word(Form::ADD.encode(&[SCRATCH, SCRATCH, reg(0)]));
                self.emit_word(Form::LW.encode(&[SCRATCH, SCRATCH]));
                self.emit_word(Form::ADD.encode(&[SCRATCH, SCRATCH, reg(0)]));
                self.emit_indirect_branch(SCRATCH, Pseudo::Jump);
            }
            Pseudo::ConditionalMove => {
                let skip = self.out.new_label();
                self.emit_short_branch(Form::BEQ.encode(&[reg(3), reg(4)]) | u32::from(variant), skip);
                self.emit_copy(reg(0), reg(2), 8);
                self.out.bind(skip);
            }
            Pseudo::CompareExchange => self.emit_compare_exchange_loop(inst),
            // `StripSignature` is a no-op, since return addresses are not signed.
            _ => {}
        }
    }

    fn emit_set_condition(&mut self, _: PReg, _: u8) {
        unreachable!("RISC-V has no flag output constraints")
    }

    fn emit_callee_saves(&mut self, is_store: bool, saves: &[(PReg, i32)], depth: u32) {
        if is_store {
            self.emit_stack_adjustment(0, depth);
        }
        saves
            .iter()
            .rev()
            .for_each(|&(reg, offset)| self.emit_access(MemAccess::new(is_store, 8), reg, SP, offset + depth as i32));
        if !is_store {
            self.emit_stack_adjustment(depth, 0);
        }
    }
}

impl Emitter<'_> {
    /// Emits `auipc base` with `high`, followed by `low`, whose `%pcrel_lo` refers to the `auipc` through a label.
    fn emit_pc_relative_pair(&mut self, base: PReg, high: SymbolReference, low: u32) {
        let label = self.out.new_label();
        self.out.bind(label);
        let symbol = self.out.name_label(label);
        self.emit_with_symbol(Form::AUIPC.encode(&[base]), high);
        self.emit_with_symbol(low, SymbolReference { symbol, addend: 0, modifier: "pcrel_lo" });
    }

    /// Emits an `lr`/`sc` loop. Unless `mask` is the zero register, only its bits are compared and replaced.
    fn emit_compare_exchange_loop(&mut self, inst: MInst) {
        let [old, address, expected, mut new, mask] = [0, 2, 3, 4, 5].map(|index| self.out.reg(inst, index));
        let variant = self.mir.insts.variant(inst);
        let ([bytes, ordering], [retry, done]) = (variant.to_le_bytes(), [(); 2].map(|()| self.out.new_label()));
        let (load_ordering, store_ordering) = match Ordering::from_byte(ordering) {
            Ordering::SeqCst => (Ordering::SeqCst, Ordering::Release),
            Ordering::AcqRel => (Ordering::Acquire, Ordering::Release),
            Ordering::Release => (Ordering::Monotonic, Ordering::Release),
            weaker => (weaker, Ordering::Monotonic),
        };
        self.out.bind(retry);
        self.emit_word(Form::LR.encode(&[old, address]) | encode_atomic_bits(bytes.into(), load_ordering));
        if mask == ZERO {
            self.emit_short_branch(Form::BNE.encode(&[old, expected]), done);
        } else {
            self.emit_word(Form::AND.encode(&[SCRATCH, old, mask]));
            self.emit_short_branch(Form::BNE.encode(&[SCRATCH, expected]), done);
            self.emit_word(Form::XOR.encode(&[SCRATCH, SCRATCH, old]));
            self.emit_word(Form::OR.encode(&[SCRATCH, SCRATCH, std::mem::replace(&mut new, SCRATCH)]));
        }
        self.emit_word(Form::SC.encode(&[SCRATCH, new, address]) | encode_atomic_bits(bytes.into(), store_ordering));
        self.emit_short_branch(Form::BNE.encode(&[SCRATCH, ZERO]), retry);
        self.out.bind(done);
    }
}
