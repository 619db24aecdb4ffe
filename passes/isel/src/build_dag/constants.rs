//! Lowering of IR constants.

use super::{FunctionLowering, value_type};
use crate::Values;
use ecsel_codegen::{AddressBase, Op, SdValue};
use ecsel_ir::{Constant, Fault, Flags, Global, TlsModel, Type, Value, ValueKind};

impl FunctionLowering<'_> {
    #[inline(never)]
    pub(super) fn lower_constant(&mut self, value: Value) -> SdValue {
        match value.kind() {
            ValueKind::Small(ty, number) => self.int(value_type(ty), number as u64),
            ValueKind::Global(global) => {
                self.check_escaping_address(global);
                self.lower_global_address(global)
            }
            _ => self.lower_interned_constant(value),
        }
    }

    #[inline]
    pub(super) fn lower_global_address(&mut self, global: Global) -> SdValue {
        match self.cx.module.globals[global].tls {
            TlsModel::NotThreadLocal => self.address(AddressBase::Global(global), 0),
            _ => self.build_node_with_payload(Op::TlsAddress, Type::I64, global.index() as u64, &[]),
        }
    }

    /// Whether `value` is `undef` or `poison`.
    pub(super) fn is_undefined(&self, value: Value) -> bool {
        matches!(self.body.constant(value, &self.cx.module), Some(Constant::Undef | Constant::Poison))
    }

    /// Like [`get_value`](Self::get_value), but keeps `undef` undefined. For values that are only moved, and never
    /// computed with.
    #[inline]
    pub(super) fn get_value_or_undef(&mut self, value: Value) -> SdValue {
        match value.kind() {
            // An `i1` in a register is always 0 or 1.
            ValueKind::LocalConst(_) | ValueKind::ModuleConst(_) if self.is_undefined(value) => {
                let undefined = |this: &mut Self, ty: Type, _| match ty.scalar_bits() {
                    1 => this.int(ty, 0),
                    _ => this.undef(ty),
                };
                self.build_aggregate(self.get_ir_type(value), undefined)
            }
            _ => self.get_value(value),
        }
    }

    fn lower_interned_constant(&mut self, value: Value) -> SdValue {
        let (module, ir_type) = (&self.builder.cx.module, self.get_ir_type(value));
        let ty = value_type(ir_type);
        let Some(constant) = self.body.constant(value, module) else {
            self.report_error(Type::I64, Fault::invalid("a value is used before it is defined"));
            return self.build_aggregate(ir_type, |this, ty, _| this.undef(ty));
        };
        match constant {
            Constant::Scalar(bits) => self.int(ty, bits),
            // Each lane of an undefined mask must still be all ones or all zeros.
            Constant::Undef if ty.is_vector() && ty.scalar_bits() > 1 => self.undef(ty),
            Constant::Poison if ty.is_vector() => self.undef(ty),
            // An undefined scalar becomes zero, so that all its uses see the same value.
            Constant::Zero | Constant::Undef | Constant::Poison => {
                self.build_aggregate(ir_type, |this, ty, _| this.int(ty, 0))
            }
            Constant::Bytes(bytes) => self.build_aggregate(ir_type, |this, ty, offset| {
                this.bytes(ty, &bytes[offset as usize..][..ty.bytes() as usize])
            }),
            Constant::Aggregate(lanes) if ty.is_vector() => {
                let lanes: Values = lanes.iter().map(|&lane| self.get_value_or_undef(lane)).collect();
                self.build_node(Op::BuildVector, ty, &lanes)
            }
            Constant::Aggregate(fields) => {
                let mut members = Values::new();
                for &field in fields {
                    let field = self.get_value(field);
                    members.extend(self.get_members(field));
                }
                self.build_tuple_node(Op::Tuple, ty, &members)
            }
            Constant::Splat(lane) => {
                let lane = self.get_value(lane);
                self.splat(ty, lane)
            }
            Constant::Expr(opcode, payload, operands) => {
                self.lower_expression(opcode, ir_type, Flags::NONE, payload, operands)
            }
            Constant::BlockAddress(function, block) => {
                self.mir.block_addresses.push((function, block));
                let address_base = AddressBase::BlockAddress(self.mir.block_addresses.len() as u32 - 1);
                self.address(address_base, 0)
            }
            Constant::DsoLocalEquivalent(global) => self.lower_constant(Value::global(global)),
            Constant::InlineAsm(_) => self.report_error(ty, Fault::invalid("inline assembly can only be called")),
        }
    }

    pub(super) fn lower_shuffle_vector(&mut self, first: SdValue, second: SdValue, mask: Value) -> SdValue {
        let (body, module) = (self.body, &self.builder.cx.module);
        let lanes = self.get_ir_type(mask).lanes() as usize;
        let index = |lane| body.scalar(lane, module).map_or(-1, |index| index as i32);
        let mask: Vec<i32> = match body.constant(mask, module) {
            Some(Constant::Bytes(bytes)) => bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect(),
            Some(Constant::Aggregate(indices)) => indices.iter().map(|&lane| index(lane)).collect(),
            Some(Constant::Splat(lane)) => vec![index(lane); lanes],
            Some(Constant::Zero) => vec![0; lanes],
            _ => vec![-1; lanes],
        };
        self.shuffle(first, second, &mask)
    }
}
