//! Instruction selection: the rules of `scalar.rules` and `vector.rules`, and the helpers that they call.

mod address;
mod call;
mod compare;
mod control;
mod instruction;
mod integer;
mod memory;
mod peephole;
mod x87;

pub use peephole::reuse_flags;

use crate::inst::{SymbolAccess, Variant, mode};
use ecsel_codegen::{Address, AddressBase, MOpcode, MachineInstFlags, Op, RelocationModel, SdValue, Slot, VReg};
use ecsel_ir::{Fault, Flags, Predicate, Type};
use ecsel_isel::{AddressMode, Select, Selector, def};
use ecsel_x86_asm::Feature::{self, *};
use ecsel_x86_asm::{Cond, Features, Form, Size};
use instruction::SourceOperand;

include!(concat!(env!("OUT_DIR"), "/scalar_rules.rs"));
include!(concat!(env!("OUT_DIR"), "/vector_rules.rs"));

struct Selection<'a> {
    selector: Selector<'a>,
    features: Features,
    /// The stack slot through which values move to and from the x87 stack.
    x87_slot: Slot,
    /// False while selecting a node that other users also recompute, so that no load is duplicated.
    folds_loads: bool,
}

ecsel_isel::extends_selector!(Selection.selector);

/// Selects the instructions of a function.
pub fn select(selector: Selector) -> Result<(), Fault> {
    let features = Features::from_bits(selector.settings.features);
    ecsel_isel::select(&mut Selection { selector, features, x87_slot: Slot::NONE, folds_loads: true })
}

impl<'a> Select<'a> for Selection<'a> {
    #[inline]
    fn select_node(&mut self, node: SdValue) -> Option<VReg> {
        match self.dag.op(node) {
            Op::Load => Some(self.select_load(node)),
            Op::Store => Some(self.select_store(node)),
            Op::Machine | Op::Effect => Some(self.select_machine_node(node)),
            op if op > Op::Join && op != Op::Machine => self.select_target_node(node, op),
            Op::Select | Op::Freeze | Op::Bitcast => scalar_rules(self, node),
            _ if self.type_of(node).is_vector() || self.type_of(self.operand(node, 0)).is_vector() => {
                vector_rules(self, node)
            }
            _ => scalar_rules(self, node),
        }
    }

    #[inline(always)]
    fn reg(&mut self, value: SdValue) -> VReg {
        self.get_vreg(value).unwrap_or_else(|| self.create_value_vreg(value))
    }
}

impl Selection<'_> {
    #[inline(always)]
    fn has_feature(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Returns the constant `value` if it fits in the immediate of an instruction of its width.
    #[inline]
    fn as_imm32(&self, value: SdValue) -> Option<i64> {
        let number = self.signed_constant(value)?;
        if self.type_of(value) == Type::I1 { Some(number & 1) } else { i32::try_from(number).is_ok().then_some(number) }
    }
}

/// Materialization of constants and addresses.
impl Selection<'_> {
    #[inline(never)]
    fn create_value_vreg(&mut self, value: SdValue) -> VReg {
        let vreg = self.get_or_create_vreg(value);
        if self.dag.op(value).is_leaf() {
            let temporary = self.materialize(value);
            self.mark_rematerializable(temporary, vreg);
        }
        vreg
    }

    /// Emits the single instruction that materializes `leaf`.
    fn materialize(&mut self, leaf: SdValue) -> VReg {
        let ty = self.type_of(leaf);
        match (self.dag.op(leaf), self.dag.address(leaf)) {
            // Even an undefined integer must satisfy the range invariant of its type.
            (Op::Undef, _) if ty.is_int() => self.materialize_zero(ty),
            (Op::Undef, _) => self.emit_without_inputs(MOpcode::DEFINE, Variant(0), ty),
            (Op::Constant, _) if ty.is_int() => {
                let ty = if ty == Type::I64 { ty } else { Type::I32 };
                self.emit_form(Form::MOV_r_i, ty, &[(self.dag.payload(leaf) as i64).into()])
            }
            (_, Some((address_base, offset))) => self.materialize_symbol_address(address_base, offset),
            (Op::Constant, _) if self.dag.payload(leaf) == 0 => self.materialize_zero(ty),
            (Op::Constant, _)
                if ty.is_vector()
                    && self.signed_constant(leaf) == Some(-1)
                    && (ty.bits() == 128 || self.has_feature(Avx2)) =>
            {
                self.emit_without_inputs(
                    crate::inst::opcode(Form::PCMPEQD),
                    Variant::new(Size::D, mode(self.features, ty.bits())),
                    ty,
                )
            }
            _ => {
                let address = self.get_constant_pool_address(leaf, 4);
                self.emit_load(Self::get_vector_load_form(ty.bytes().next_power_of_two().max(4)), ty, address)
            }
        }
    }

    fn materialize_symbol_address(&mut self, address_base: AddressBase, offset: i32) -> VReg {
        let address = Address::new(address_base, offset);
        let is_dso_local = match address_base {
            AddressBase::Global(global) => self.cx.is_dso_local(global),
            AddressBase::External(_) => false,
            _ => true,
        };
        match (is_dso_local, self.cx.options.relocation_model) {
            (false, _) => {
                self.emit_load(Form::MOV_r_rm, Type::I64, Address { mode: SymbolAccess::Got as u8, ..address }.into())
            }
            (true, RelocationModel::Static) if matches!(address_base, AddressBase::Global(_)) => {
                let vreg = self.emit_form(Form::MOV_rm_i, Type::I64, &[0.into()]);
                let inst = self.last_emitted();
                self.mir.insts.set_address(inst, Address { mode: SymbolAccess::Absolute as u8, ..address });
                vreg
            }
            (true, _) => self.emit_lea(Type::I64, AddressMode::from(address)),
        }
    }

    fn materialize_zero(&mut self, ty: Type) -> VReg {
        match ty.is_int() {
            true => self.emit_form(Form::MOV_r_i, Type::I32, &[0.into()]),
            false => self.emit_without_inputs(
                crate::inst::opcode(Form::XORPS),
                Variant::new(Size::D, mode(self.features, 128)),
                ty,
            ),
        }
    }

    /// Materializes `number`, which has no DAG node, in a rematerializable register.
    fn materialize_int(&mut self, number: i64) -> VReg {
        let vreg = self.emit_form(Form::MOV_r_i, Type::I64, &[number.into()]);
        self.mark_rematerializable(vreg, vreg);
        vreg
    }

    /// Returns the address of a pool constant with the sign bit of the float type `ty`, or with all other bits if
    /// `inverted`.
    fn get_sign_mask_address(&mut self, ty: Type, inverted: bool) -> AddressMode {
        let bits = (1u128 << (ty.bits() - 1)) - u128::from(inverted);
        Address::new(self.mir.add_constant(&bits.to_le_bytes()), 0).into()
    }

    fn emit_without_inputs(&mut self, opcode: MOpcode, variant: Variant, ty: Type) -> VReg {
        let vreg = self.create_vreg(ty);
        self.selector.emit_machine_inst(opcode, variant, MachineInstFlags::empty(), &[def(vreg)], None);
        vreg
    }
}
