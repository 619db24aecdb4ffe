//! Addressing mode matching.

use super::Selection;
use crate::inst::{SymbolAccess, opcode};
use ecsel_codegen::{Address, AddressBase, MachineInstFlags, Op, RelocationModel, SdValue, VReg};
use ecsel_ir::{Global, TlsModel, Type};
use ecsel_isel::{AddressMode, Select, def};
use ecsel_x86_asm::Form;

/// The maximum nesting of additions that is matched.
const MAX_DEPTH: u32 = 3;
/// The small code model guarantees that a symbol plus an offset below this fits in 32 bits.
const MAX_SYMBOL_OFFSET: u64 = 1 << 24;
/// Leaves headroom in the 32-bit displacement for a frame offset, or for the later parts of a split access.
const MAX_OFFSET: i64 = 1 << 30;

/// `base + index * scale + offset`, before registers are created for the values.
#[derive(Clone, Copy)]
pub(super) struct AddressMatch {
    base: SdValue,
    index: SdValue,
    scale: u8,
    offset: i64,
}

const EMPTY: AddressMatch = AddressMatch { base: SdValue::NONE, index: SdValue::NONE, scale: 0, offset: 0 };

impl AddressMatch {
    fn with_displacement(self, displacement: i64) -> Option<Self> {
        Some(Self {
            offset: self.offset.checked_add(displacement).filter(|total| total.unsigned_abs() < MAX_OFFSET as u64)?,
            ..self
        })
    }

    fn with_register(self, value: SdValue) -> Option<Self> {
        match (self.base, self.index) {
            (SdValue::NONE, _) => Some(Self { base: value, ..self }),
            (_, SdValue::NONE) => Some(Self { index: value, scale: 1, ..self }),
            _ => None,
        }
    }
}

impl Selection<'_> {
    /// Whether folding the node of `value` into an address is profitable, compared with using its register.
    #[inline]
    fn is_profitable_to_fold(&self, value: SdValue, is_free: bool, for_access: bool) -> bool {
        let block = self.dag.nodes.block(value.node());
        if !for_access {
            return self.has_one_use(value);
        }
        let is_as_hot = || self.mir.blocks.frequency(block) >= self.mir.blocks.frequency(self.block);
        match self.get_vreg(value) {
            Some(_) => is_free && block == self.block,
            None => is_free || block == self.block || is_as_hot(),
        }
    }

    /// Adds `value` to `sum`, if the result is still a valid addressing mode.
    fn add_term(&self, sum: AddressMatch, value: SdValue, depth: u32, for_access: bool) -> Option<AddressMatch> {
        if let Some(with_displacement) = self.signed_constant(value).and_then(|number| sum.with_displacement(number)) {
            return Some(with_displacement);
        }
        if depth < MAX_DEPTH && self.is_add_like(value) {
            let is_free = self.constant(self.operand(value, 1)).is_some();
            if (depth == 0 && !for_access || self.is_profitable_to_fold(value, is_free, for_access))
                && let Some(sum) = self.add_operands(sum, value, depth, for_access)
            {
                return Some(sum);
            }
        } else if self.dag.is(value, Op::Shl)
            && sum.index == SdValue::NONE
            && let Some(shift @ 1..=3) = self.constant(self.operand(value, 1))
            && (self.is_profitable_to_fold(value, false, for_access)
                || self.dag.nodes.block(value.node()) == self.block && self.get_vreg(value).is_none())
        {
            let scaled = AddressMatch { index: self.operand(value, 0), scale: 1 << shift, ..sum };
            let (inner, offset) = self.dag.base_and_offset(scaled.index);
            let scaled_offset = offset.checked_mul(1 << shift).filter(|_| {
                for_access && inner != scaled.index && self.is_profitable_to_fold(scaled.index, true, true)
            });
            return scaled_offset
                .and_then(|offset| AddressMatch { index: inner, ..scaled }.with_displacement(offset))
                .or(Some(scaled));
        }
        sum.with_register(value)
    }

    fn add_operands(&self, sum: AddressMatch, value: SdValue, depth: u32, for_access: bool) -> Option<AddressMatch> {
        let (left, right) = (self.operand(value, 0), self.operand(value, 1));
        let in_order = |first, second| {
            self.add_term(self.add_term(sum, first, depth + 1, for_access)?, second, depth + 1, for_access)
        };
        in_order(right, left).or_else(|| sum.with_register(left)?.with_register(right))
    }

    /// Matches the addition `root` as an `lea`, if that replaces more than one `add`.
    pub(super) fn match_lea(&mut self, root: SdValue) -> Option<AddressMode> {
        let ty = self.type_of(root);
        if !self.is_add_like(root) || !self.settings.optimize || ty == Type::I1 {
            return None;
        }
        let sum = self.add_term(EMPTY, root, 0, false)?;
        let in_stack = |value| {
            value != SdValue::NONE && self.dag.address(value).is_some_and(|(address_base, _)| address_base.is_stack())
        };
        let is_profitable = sum.index != SdValue::NONE
            && (sum.scale > 1 || sum.offset != 0 || in_stack(sum.base) || in_stack(sum.index));
        let keeps_source =
            self.dag.op(root) == Op::Or && sum.base != root && !self.dag.has_one_use(self.operand(root, 0));
        (is_profitable || keeps_source).then(|| self.materialize_address(sum, 0))
    }

    /// Selects the address of the load, store or atomic node `access`, which is its operand number `operand`.
    #[inline(always)]
    pub(super) fn select_access_address(&mut self, access: SdValue, operand: usize) -> AddressMode {
        self.select_address(self.operand(access, operand), self.dag.memory(access).segment)
    }

    #[inline(always)]
    pub(super) fn select_address(&mut self, address: SdValue, segment: u8) -> AddressMode {
        match self.dag.address(address) {
            Some((address_base, offset)) if address_base.is_stack() && segment == 0 => {
                Address::new(address_base, offset).into()
            }
            _ => self.match_address(address, segment),
        }
    }

    fn match_address(&mut self, address: SdValue, segment: u8) -> AddressMode {
        let sum = self.add_term(EMPTY, address, 0, true).expect("an empty address accepts one register");
        self.materialize_address(sum, segment)
    }

    /// Converts `sum` to an addressing mode. A frame index or a symbol becomes the address base, and the other values
    /// get registers.
    #[inline]
    fn materialize_address(&mut self, mut sum: AddressMatch, segment: u8) -> AddressMode {
        if sum.scale == 1 && self.dag.op(sum.index) == Op::Address {
            std::mem::swap(&mut sum.base, &mut sum.index);
        }
        let mut address = Address { offset: sum.offset as i32, scale: sum.scale, mode: segment, ..Address::default() };
        if sum.base != SdValue::NONE && segment == 0 && sum.offset.unsigned_abs() < MAX_SYMBOL_OFFSET {
            let folded_base = match self.dag.address(sum.base) {
                Some((address_base, offset)) if address_base.is_stack() => {
                    Some((address_base, offset, SymbolAccess::Direct))
                }
                Some((address_base @ AddressBase::Global(global), offset)) if self.cx.is_dso_local(global) => {
                    match sum.index {
                        SdValue::NONE => Some((address_base, offset, SymbolAccess::Direct)),
                        _ => (self.cx.options.relocation_model == RelocationModel::Static).then_some((
                            address_base,
                            offset,
                            SymbolAccess::Absolute,
                        )),
                    }
                }
                _ => None,
            };
            if let Some((address_base, offset, symbol_access)) = folded_base {
                (address.address_base, address.offset, address.mode, sum.base) =
                    (address_base, address.offset + offset, symbol_access as u8, SdValue::NONE);
            }
        }
        address.has_base_register = sum.base != SdValue::NONE;
        let [base, index] =
            [sum.base, sum.index].map(|value| if value == SdValue::NONE { VReg::NONE } else { self.reg(value) });
        AddressMode { address, base, index }
    }

    pub(super) fn emit_lea(&mut self, ty: Type, address: AddressMode) -> VReg {
        let ty = if ty == Type::I64 { ty } else { Type::I32 };
        let vreg = self.create_vreg(ty);
        self.selector.emit_machine_inst(
            opcode(Form::LEA),
            self.get_variant(ty),
            MachineInstFlags::empty(),
            &[def(vreg)],
            Some(address),
        );
        vreg
    }

    /// Multiplies `value` by `factor`, which is 3, 5 or 9, with an `lea`.
    pub(super) fn emit_lea_multiply(&mut self, ty: Type, value: SdValue, factor: u64) -> VReg {
        let vreg = self.reg(value);
        self.emit_lea(ty, AddressMode::with_base(vreg, Address::default()).with_index(vreg, factor as u8 - 1))
    }

    /// Shifts `value` left with an `lea`, which does not overwrite it.
    pub(super) fn emit_lea_shift(&mut self, ty: Type, value: SdValue, shift: u64) -> VReg {
        let vreg = self.reg(value);
        self.emit_lea(ty, AddressMode::from(Address::default()).with_index(vreg, 1 << shift))
    }

    pub(super) fn emit_thread_pointer(&mut self) -> VReg {
        self.emit_load(Form::MOV_r_rm, Type::I64, Address { mode: SymbolAccess::Fs as u8, ..Address::default() }.into())
    }

    /// Selects the address of the thread-local `global`, if its TLS model needs no call.
    pub(super) fn select_exec_tls(&mut self, global: Global) -> Option<VReg> {
        let get_address = |symbol_access: SymbolAccess| Address {
            mode: symbol_access as u8,
            ..Address::new(AddressBase::Global(global), 0)
        };
        match self.cx.tls_model(global) {
            TlsModel::LocalExec => {
                let thread = self.emit_thread_pointer();
                Some(self.emit_lea(Type::I64, AddressMode::with_base(thread, get_address(SymbolAccess::Fs))))
            }
            TlsModel::InitialExec => {
                let args =
                    [self.emit_thread_pointer().into(), AddressMode::from(get_address(SymbolAccess::GotTpOff)).into()];
                Some(self.emit_form(Form::ADD_r_rm, Type::I64, &args))
            }
            _ => None,
        }
    }
}
