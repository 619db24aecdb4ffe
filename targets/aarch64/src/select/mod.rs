//! Instruction selection: the rules of `scalar.rules` and `vector.rules`, and the helpers that they call.

mod compare;
mod integer;
mod memory;
mod peephole;

pub use peephole::reuse_flags;

use crate::inst::Form;
use crate::registers::LR;
use crate::{AArch64, immediates};
use ecsel_codegen::{Op, SdValue, VReg};
use ecsel_ir::{Fault, Ordering, Predicate, Type};
use ecsel_isel::{Select, Selector};
use ecsel_risc::{Info, MachineNodePayload, RiscSelector, get_low_mask_width};
use integer::{ADDITION, SUBTRACTION};

include!(concat!(env!("OUT_DIR"), "/scalar_rules.rs"));
include!(concat!(env!("OUT_DIR"), "/vector_rules.rs"));

struct Selection<'a>(Selector<'a>);

ecsel_isel::extends_selector!(Selection.0);

/// Selects the instructions of a function.
pub fn select(selector: Selector) -> Result<(), Fault> {
    if selector.settings.signs_in_leaves {
        selector.mir.frame.written.insert(LR);
    }
    ecsel_isel::select(&mut Selection(selector))
}

impl<'a> Select<'a> for Selection<'a> {
    #[inline]
    fn select_node(&mut self, node: SdValue) -> Option<VReg> {
        match self.dag.op(node) {
            Op::Load => Some(self.select_load(node)),
            Op::Store => Some(self.select_store(node)),
            op if op > Op::Join => self.select_target_node(node, op),
            Op::Select | Op::Freeze | Op::Bitcast => scalar_rules(self, node),
            _ if self.type_of(node).is_vector() => vector_rules(self, node),
            _ => scalar_rules(self, node),
        }
    }

    #[inline(always)]
    fn reg(&mut self, value: SdValue) -> VReg {
        self.get_vreg(value).unwrap_or_else(|| self.create_value_vreg(value))
    }
}

impl<'a> RiscSelector<'a> for Selection<'a> {
    type Isa = AArch64;

    fn constant_bits(&self, constant: SdValue) -> i64 {
        self.dag.payload(constant) as i64
    }

    fn is_cheap_constant(&self, ty: Type, bits: u64) -> bool {
        ty.is_int()
            || immediates::materialize(bits).count() <= 2
            || immediates::encode_vector_splat(immediates::replicate(bits, ty.scalar_bits())).is_some()
    }

    fn emit_cross_class_move(&mut self, vreg: VReg, ty: Type) -> VReg {
        let forms = if ty.is_int() { [Form::FMOV_WS, Form::FMOV_XD] } else { [Form::FMOV_SW, Form::FMOV_DX] };
        self.emit_form(forms[usize::from(ty.bits() > 32)], ty, &[vreg.into()])
    }
}

/// Encodes `amount` as the immediate of a vector right shift, if it is in range.
fn encode_right_shift(ty: Type, amount: u64) -> Option<u32> {
    (1..=ty.scalar_bits().into()).contains(&amount).then(|| (ty.scalar_bits() - amount as u32) << 16)
}

fn select_form_by_precision(ty: Type, forms: [&'static Info; 2]) -> &'static Info {
    forms[usize::from(ty.scalar_bits() == 64)]
}

impl Selection<'_> {
    /// Selects the nodes that have no rule.
    fn select_target_node(&mut self, node: SdValue, op: Op) -> Option<VReg> {
        let dag = self.dag;
        let (form, number) = match op {
            Op::BrCond => return Some(self.select_branch(dag.operand(node, 0))),
            Op::AtomicRmw => return Some(self.select_atomic_rmw(node)),
            Op::CmpXchg => return Some(self.select_cmpxchg(node)),
            Op::Prefetch => return Some(self.select_prefetch(node)),
            Op::ThreadPointer => return Some(self.emit_form(Form::MRS_TPIDR_EL0, Type::I64, &[])),
            // 9 is `ishld` and 11 is `ish`.
            Op::Fence => match dag.memory(node).ordering {
                Ordering::NotAtomic => return Some(VReg::NONE),
                Ordering::Acquire => (Form::DMB, 9),
                _ => (Form::DMB, 11),
            },
            Op::Trap => (Form::BRK, 1),
            Op::DebugTrap => (Form::BRK, 0xf000),
            Op::UbsanTrap => (Form::BRK, 0x5500 | self.constant(dag.operand(node, 0))? as i64),
            _ => return self.select_generic_node(node, op),
        };
        self.emit_form(form, Type::VOID, &[number.into()]);
        self.mark_unique_trap(node);
        Some(VReg::NONE)
    }

    fn match_machine_node(&self, value: SdValue) -> Option<MachineNodePayload> {
        self.dag.is(value, Op::Machine).then(|| MachineNodePayload::unpack::<AArch64>(self.dag.payload(value)))
    }

    /// If `x` and `y` are extended in the same way, returns the widening multiplication and its operands.
    fn match_widening_multiply(&self, x: SdValue, y: SdValue) -> Option<(&'static Info, SdValue, SdValue)> {
        let extension = self
            .match_machine_node(x)
            .filter(|first| self.match_machine_node(y).is_some_and(|second| first.pack() == second.pack()))?
            .form;
        let (_, form) = [(Form::SSHLL, Form::SMULL_V), (Form::USHLL, Form::UMULL_V)]
            .into_iter()
            .find(|pair| pair.0 == extension)?;
        Some((form, self.operand(x, 0), self.operand(y, 0)))
    }

    /// If `vector` is a splat of one float lane, returns the source and the lane's bits in a by-element multiplication.
    fn match_splat_lane(&self, vector: SdValue) -> Option<(SdValue, u32)> {
        let machine = self.match_machine_node(vector).filter(|machine| machine.form == Form::DUP_LANE)?;
        let offset = machine.bits >> 17 & 15 & !(self.type_of(vector).scalar().bytes() - 1);
        Some((self.operand(vector, 0), (offset >> 3) << 11 | (offset >> 2 & 1) << 21))
    }
}
