//! The primitive operations of [`RiscEmitter`], and the expansion of pseudo-instructions.

use super::Emitter;
use super::memory::encode_access_kind;
use crate::inst::{Cond, Form, Q_BIT, SF_BIT};
use crate::registers::{LR, SCRATCH, SP, x};
use crate::{AArch64, immediates};
use ecsel_codegen::{MInst, PReg, RegClass};
use ecsel_emit::Label;
use ecsel_ir::{Align, Ordering, TlsModel};
use ecsel_object::Symbol;
use ecsel_risc::{MemAccess, Pseudo, RiscEmitter, SymbolAccess, SymbolReference, get_acquire_release_bits};

const LOAD: MemAccess = MemAccess::new(false, 8);

fn encode_conditional_branch(cond: Cond) -> u32 {
    Form::B_IF.bits | u32::from(cond.0)
}

impl<'a> RiscEmitter<'a> for Emitter<'a> {
    type Isa = AArch64;
    const MAX_SINGLE_ADJUSTMENT: u32 = 0;
    const MAX_FP_OFFSET: i32 = 256;

    #[inline]
    fn emit_copy(&mut self, to: PReg, from: PReg, bytes: u16) {
        self.emit_word(match to.class() {
            RegClass::Int => Form::MOV.encode(&[to, from]) | SF_BIT,
            RegClass::Vector if bytes <= 8 => Form::FMOV.encode(&[to, from]) | 1 << 22,
            RegClass::Vector => Form::ORR_V.encode(&[to, from, from]) | Q_BIT,
        });
    }

    fn get_max_addend(addend: i64) -> i64 {
        let size = addend.abs();
        addend.signum() * if size < 0x1000 { size } else { size.min(0xff_f000) & !0xfff }
    }

    fn emit_add_imm(&mut self, to: PReg, from: PReg, addend: i64) {
        let form = if addend < 0 { Form::SUB_I } else { Form::ADD_I };
        if let Some(bits) = immediates::encode_arithmetic(addend.unsigned_abs()) {
            if to != from || addend != 0 {
                self.emit_word(form.encode(&[to, from]) | SF_BIT | bits);
            }
        } else if addend.unsigned_abs() >> 24 == 0 {
            // The intermediate value goes in the scratch register, so that the stack pointer never exposes live data.
            let (first, middle) = (Self::get_max_addend(addend), if to == SP { SCRATCH } else { to });
            self.emit_add_imm(middle, from, first);
            self.emit_add_imm(to, middle, addend - first);
        } else {
            self.emit_constant(SCRATCH, addend, 8);
            self.emit_word(Form::ADD_S.encode(&[to, from, SCRATCH]));
        }
    }

    fn emit_sp_minus_register(&mut self, to: PReg, bytes: PReg) {
        self.emit_word(Form::SUB_S.encode(&[to, SP, bytes]));
    }

    fn emit_stack_realignment(&mut self, align: Align) {
        let mask = immediates::encode_logical(align.bytes().wrapping_neg(), 64)
            .expect("an alignment mask is a logical immediate");
        self.emit_add_imm(SCRATCH, SP, 0);
        self.emit_word(Form::AND_I.encode(&[SP, SCRATCH]) | SF_BIT | mask);
    }

    fn emit_branch_if_sp_above_scratch(&mut self, target: Label) {
        self.emit_word(Form::CMP_S.encode(&[SP, SCRATCH]));
        self.emit_label_jump(encode_conditional_branch(Cond::HI), target);
    }

    #[inline]
    fn emit_constant(&mut self, reg: PReg, bits: i64, variant: u16) {
        match (reg.class(), bits) {
            (RegClass::Int, 0..0x10000) => self.emit_word(Form::MOVZ.encode_with_imm(&[reg], bits)),
            (RegClass::Int, _) => {
                immediates::materialize(bits as u64).for_each(|word| self.emit_word(word | u32::from(reg.number())))
            }
            (RegClass::Vector, _) => self.materialize_float(reg, bits as u64, variant),
        }
    }

    fn emit_address(&mut self, reg: PReg, reference: SymbolReference, symbol_access: SymbolAccess) {
        let (page, word, low) = match symbol_access {
            SymbolAccess::Direct => ("", Form::ADD_I.encode(&[reg, reg]) | SF_BIT, "lo12"),
            SymbolAccess::Got => ("got", Form::ACCESS.encode(&[reg, reg]) | encode_access_kind(LOAD, reg), "got_lo12"),
        };
        self.emit_with_symbol(Form::ADRP.encode(&[reg]), reference.with_modifier(page));
        self.emit_with_symbol(word, reference.with_modifier(low));
    }

    fn emit_tls_address(&mut self, reg: PReg, reference: SymbolReference, model: TlsModel) {
        let (add, load) = (Form::ADD_I.encode(&[reg, reg]) | SF_BIT, |to| {
            Form::ACCESS.encode(&[to, reg]) | encode_access_kind(LOAD, reg)
        });
        match model {
            TlsModel::LocalExec => {
                self.emit_word(Form::MRS_TPIDR_EL0.encode(&[reg]));
                self.emit_with_symbol(add, reference.with_modifier("tprel_hi12"));
                return self.emit_with_symbol(add, reference.with_modifier("tprel_lo12_nc"));
            }
            TlsModel::InitialExec => {
                self.emit_with_symbol(Form::ADRP.encode(&[reg]), reference.with_modifier("gottprel"));
                self.emit_with_symbol(load(reg), reference.with_modifier("gottprel_lo12"));
            }
            // The ABI fixes these four instructions, so that the linker can relax them.
            _ => {
                self.emit_with_symbol(Form::ADRP.encode(&[reg]), reference.with_modifier("tlsdesc"));
                self.emit_with_symbol(load(x(1)), reference.with_modifier("tlsdesc_lo12"));
                self.emit_with_symbol(add, reference.with_modifier("tlsdesc_lo12"));
                self.emit_tlsdesc_call(reference.symbol);
            }
        }
        self.emit_word(Form::MRS_TPIDR_EL0.encode(&[SCRATCH]));
        self.emit_word(Form::ADD.encode(&[reg, SCRATCH, reg]) | SF_BIT);
    }

    #[inline(always)]
    fn emit_access(&mut self, access: MemAccess, reg: PReg, base: PReg, offset: i32) {
        self.emit_access_at_offset(access, reg, base, offset);
    }

    fn emit_symbol_access(&mut self, access: MemAccess, reg: PReg, reference: SymbolReference) {
        self.emit_with_symbol(Form::ADRP.encode(&[SCRATCH]), reference);
        self.emit_with_symbol(
            Form::ACCESS.encode(&[reg, SCRATCH]) | encode_access_kind(access, reg),
            reference.with_modifier("lo12"),
        );
    }

    fn emit_direct_call(&mut self, symbol: Symbol, is_tail: bool) {
        self.emit_with_symbol(
            if is_tail { Form::B } else { Form::BL }.bits,
            SymbolReference { symbol, addend: 0, modifier: "" },
        );
    }

    fn emit_indirect_branch(&mut self, mut reg: PReg, kind: Pseudo) {
        // `bti c` accepts an indirect jump only through `x16` or `x17`.
        if kind == Pseudo::TailCall && self.out.settings.protect_branches {
            self.emit_copy(SCRATCH, std::mem::replace(&mut reg, SCRATCH), 8);
        }
        self.emit_word(if kind == Pseudo::Call { Form::BLR } else { Form::BR }.encode(&[reg]));
    }

    fn expand_target_pseudo(&mut self, inst: MInst, pseudo: Pseudo) {
        let (mir, variant) = (self.mir, self.mir.insts.variant(inst));
        let reg = |index| mir.operands.reg(mir.insts.operands(inst).at(index));
        match pseudo {
            Pseudo::LoadAtomicPair => self.emit_load_pair([reg(1), reg(2)], reg(0)),
            Pseudo::TableJump => {
                let entry = encode_access_kind(MemAccess { is_signed: true, ..MemAccess::new(false, 4) }, SCRATCH)
                    | 0b111 << 12;
                self.emit_word(Form::ACCESS_INDEXED.encode(&[SCRATCH, reg(0), reg(1)]) | entry);
                self.emit_word(Form::ADD.encode(&[SCRATCH, reg(0), SCRATCH]) | SF_BIT);
                self.emit_word(Form::BR.encode(&[SCRATCH]));
            }
            Pseudo::ConditionalMove => self
                .emit_skippable(encode_conditional_branch(Cond(variant as u8).inverse()), |emitter| {
                    emitter.emit_copy(reg(0), reg(2), 16)
                }),
            // `xpaclri` operates only on the link register, which the function has saved.
            Pseudo::StripSignature => {
                self.emit_copy(LR, reg(0), 8);
                self.emit_word(Form::XPACLRI.bits);
                self.emit_copy(reg(0), LR, 8);
            }
            _ => {
                let [bytes, ordering] = variant.to_le_bytes();
                let [acquire, release] = get_acquire_release_bits(Ordering::from_byte(ordering)).map(|bit| bit << 15);
                match bytes {
                    16 => self.emit_compare_exchange_pair_loop(acquire, release),
                    _ => self.emit_compare_exchange_loop(inst, bytes.ilog2() << 30, acquire, release),
                }
            }
        }
    }

    fn emit_set_condition(&mut self, reg: PReg, condition: u8) {
        self.emit_word(Form::CSET.encode(&[reg]) | Cond(condition).inverse().bits());
    }

    fn emit_callee_saves(&mut self, is_store: bool, saves: &[(PReg, i32)], depth: u32) {
        self.emit_save_area_accesses(is_store, saves, depth);
    }

    fn emit_return_address_signing(&mut self, is_prologue: bool) {
        self.emit_word(if is_prologue { Form::PACIASP } else { Form::AUTIASP }.bits);
    }
}

impl Emitter<'_> {
    fn materialize_float(&mut self, reg: PReg, bits: u64, variant: u16) {
        let (bytes, is_vector) = (u32::from(variant & !Pseudo::SPLAT), variant & Pseudo::SPLAT != 0);
        if let Some(byte) = immediates::encode_float(bits, bytes).filter(|_| !is_vector) {
            return self.emit_word(Form::FMOV_I.encode_with_imm(&[reg], byte.into()) | (bytes / 8) << 22);
        } else if let Some(word) = immediates::encode_vector_splat(immediates::replicate(bits, 8 * bytes)) {
            return self.emit_word(word | u32::from(reg.number()));
        }
        self.emit_constant(SCRATCH, bits as i64, 8);
        let (form, size) = match (is_vector, bytes) {
            (true, 8) => (Form::DUP_X, 0),
            (true, _) => (Form::DUP_W, Q_BIT | bytes << 16),
            (false, 8) => (Form::FMOV_DX, 0),
            (false, _) => (Form::FMOV_SW, 0),
        };
        self.emit_word(form.encode(&[reg, SCRATCH]) | size);
    }

    fn emit_tlsdesc_call(&mut self, symbol: Symbol) {
        let call = Form::BLR.encode(&[x(1)]);
        if !self.out.is_text {
            return self.emit_with_symbol(call, SymbolReference { symbol, addend: 0, modifier: "tlsdesccall" });
        }
        let name = self.out.format_symbol_expression(symbol, false, "\n", 0);
        self.out.write_bytes(&[b"\t.tlsdesccall\t", &name[..]].concat());
        self.emit_word(call);
    }

    fn emit_compare_exchange_loop(&mut self, inst: MInst, size: u32, acquire: u32, release: u32) {
        let [old, address, expected, new] = [0, 2, 3, 4].map(|index| self.out.reg(inst, index));
        let retry = self.out.new_label();
        self.out.bind(retry);
        self.emit_word(Form::LDXR.encode(&[old, address]) | size | acquire);
        self.emit_word(Form::CMP.encode(&[old, expected]) | if size >> 30 == 3 { SF_BIT } else { 0 });
        self.emit_skippable(encode_conditional_branch(Cond::NE), |emitter| {
            emitter.emit_word(Form::STXR.encode(&[SCRATCH, new, address]) | size | release);
            emitter.emit_label_jump(Form::CBNZ.encode(&[SCRATCH]), retry);
        });
    }

    /// A 128-bit `ldxp` is atomic only if the paired store succeeds, so on a mismatch the loaded value is stored back.
    fn emit_compare_exchange_pair_loop(&mut self, acquire: u32, release: u32) {
        let [expected_low, expected_high, new_low, new_high, address, low, high] =
            std::array::from_fn(|number| x(number as u8));
        let [retry, done] = [(); 2].map(|()| self.out.new_label());
        let store = |emitter: &mut Self, low, high| {
            emitter.emit_word(Form::STXP.encode(&[SCRATCH, low, high, address]) | release);
            emitter.emit_label_jump(Form::CBNZ.encode(&[SCRATCH]), retry);
        };
        self.out.bind(retry);
        self.emit_word(Form::LDXP.encode(&[low, high, address]) | acquire);
        self.emit_word(Form::CMP.encode(&[low, expected_low]) | SF_BIT);
        self.emit_word(Form::CCMP.encode(&[high, expected_high]) | SF_BIT | Cond::EQ.bits() | Cond::NE.flags());
        self.emit_skippable(encode_conditional_branch(Cond::NE), |emitter| {
            store(emitter, new_low, new_high);
            emitter.emit_label_jump(Form::B.bits, done);
        });
        store(self, low, high);
        self.out.bind(done);
    }
}
