//! Instruction selection: the rules of `scalar.rules`, and the helpers that they call.

mod compare;
mod integer;
mod memory;

use crate::features::{ZBA, ZBB};
use crate::inst::Form;
use crate::registers::{SCRATCH, TP};
use crate::{RiscV64, immediates};
use ecsel_codegen::{MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{Fault, Predicate, Type, sign_extend};
use ecsel_isel::{Select, Selector, def, fixed, read, sign_bits};
use ecsel_risc::{RiscSelector, get_low_mask_width};

include!(concat!(env!("OUT_DIR"), "/scalar_rules.rs"));

/// The upper bits that NaN-box a 16-bit float.
const HALF_NAN_BOX: i64 = -1 << 16;

/// The longest instruction sequences that are preferred to a constant pool load. A float also needs an `fmv`.
const MAX_INT_SEQUENCE_LENGTH: usize = 4;
const MAX_FLOAT_SEQUENCE_LENGTH: usize = 2;

struct Selection<'a>(Selector<'a>);

ecsel_isel::extends_selector!(Selection.0);

/// Selects the instructions of a function.
pub fn select(selector: Selector) -> Result<(), Fault> {
    ecsel_isel::select(&mut Selection(selector))
}

impl<'a> Select<'a> for Selection<'a> {
    #[inline]
    fn select_node(&mut self, node: SdValue) -> Option<VReg> {
        match self.dag.op(node) {
            Op::Load => Some(self.select_load(node)),
            Op::Store => Some(self.select_store(node)),
            op if op > Op::Join => self.select_target_node(node, op),
            _ => scalar_rules(self, node),
        }
    }

    #[inline(always)]
    fn reg(&mut self, value: SdValue) -> VReg {
        self.get_vreg(value).unwrap_or_else(|| self.create_value_vreg(value))
    }
}

impl<'a> RiscSelector<'a> for Selection<'a> {
    type Isa = RiscV64;

    #[inline]
    fn constant_bits(&self, constant: SdValue) -> i64 {
        match (self.type_of(constant), self.dag.payload(constant)) {
            (Type::I1, bit) => bit as i64,
            (Type::F16 | Type::BF16, bits) => bits as i64 | HALF_NAN_BOX,
            (ty, bits) => sign_extend(bits, ty.bits()),
        }
    }

    #[inline]
    fn is_cheap_constant(&self, ty: Type, bits: u64) -> bool {
        ty.bits() <= 32
            || immediates::is_imm12(bits as i64)
            || immediates::materialize(SCRATCH, bits as i64).len()
                <= if ty.is_int() { MAX_INT_SEQUENCE_LENGTH } else { MAX_FLOAT_SEQUENCE_LENGTH }
    }

    fn emit_cross_class_move(&mut self, mut vreg: VReg, ty: Type) -> VReg {
        if matches!(ty, Type::F16 | Type::BF16) {
            let nan_box = self.materialize_int(Type::I32, HALF_NAN_BOX);
            vreg = self.emit_form(Form::OR, Type::I32, &[vreg.into(), nan_box.into()]);
        }
        let forms = if ty.is_int() { [Form::FMV_X_W, Form::FMV_X_D] } else { [Form::FMV_W_X, Form::FMV_D_X] };
        self.emit_form(forms[usize::from(ty.bits() > 32)], ty, &[vreg.into()])
    }
}

impl Selection<'_> {
    #[inline(always)]
    fn has_feature(&self, feature: u64) -> bool {
        self.settings.features & feature != 0
    }

    /// Selects the nodes that have no rule.
    fn select_target_node(&mut self, node: SdValue, op: Op) -> Option<VReg> {
        Some(match op {
            Op::BrCond => self.select_branch(self.operand(node, 0)),
            Op::AtomicRmw => self.select_atomic_rmw(node),
            Op::CmpXchg => self.select_cmpxchg(node),
            Op::Fence => self.select_fence(self.dag.memory(node).ordering),
            Op::Prefetch => VReg::NONE,
            Op::Trap | Op::UbsanTrap | Op::DebugTrap => {
                self.emit_form(if op == Op::DebugTrap { Form::EBREAK } else { Form::UNIMP }, Type::VOID, &[]);
                self.mark_unique_trap(node);
                VReg::NONE
            }
            Op::ThreadPointer => {
                let vreg = self.create_vreg(Type::I64);
                self.emit_machine_inst(
                    Form::MV.opcode(),
                    0u16,
                    MachineInstFlags::empty(),
                    &[def(vreg), fixed(read(VReg::NONE), TP)],
                    None,
                );
                vreg
            }
            _ => return self.select_generic_node(node, op),
        })
    }
}
