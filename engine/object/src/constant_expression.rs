//! Evaluates constant expressions to the form that relocations can represent.

use crate::Symbol;
use ecsel_ir::{Constant, Fault, Gep, Module, Opcode, Value, sign_extend};

/// The value of a constant expression: `plus - minus + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub plus: Option<Symbol>,
    pub minus: Option<Symbol>,
    pub offset: i64,
    /// `plus` is a `dso_local_equivalent` function, so it may resolve to a PLT entry.
    pub through_plt: bool,
}

/// Evaluates a scalar module constant to a relocatable expression.
pub fn evaluate(module: &Module, value: Value) -> Result<Address, Fault> {
    if let Some(global) = value.as_global() {
        return Ok(Address { plus: Some(Symbol::Global(global)), ..Address::default() });
    }
    let not_relocatable = || Fault::unsupported("a constant expression that is not a sum or difference of addresses");
    let mut address = Address::default();
    // The unprocessed terms of the sum, each with its coefficient.
    let (mut next, mut pending) = (Some((value, 1i64)), Vec::new());
    while let Some((value, factor)) = next.take().or_else(|| pending.pop()) {
        let mut add = |number: i64| address.offset = address.offset.wrapping_add(number.wrapping_mul(factor));
        let scalar = |value| match module.constants.view(value) {
            Some((ty, Constant::Scalar(bits))) => Some((bits, sign_extend(bits, ty.bits().clamp(1, 64)))),
            _ => None,
        };
        let symbol = match module.constants.view(value).map(|(_, constant)| constant) {
            None => Symbol::Global(value.as_global().ok_or_else(not_relocatable)?),
            Some(Constant::BlockAddress(function, block)) => Symbol::Block(function, block.index() as u32),
            Some(Constant::DsoLocalEquivalent(function)) => {
                address.through_plt = true;
                Symbol::Global(function)
            }
            Some(Constant::Zero | Constant::Undef | Constant::Poison) => continue,
            Some(Constant::Scalar(_)) => {
                add(scalar(value).ok_or_else(not_relocatable)?.1);
                continue;
            }
            Some(Constant::Expr(opcode, payload, operands)) => {
                let is_pointer_sized = |value| module.constants.view(value).is_none_or(|(ty, _)| ty.bits() >= 64);
                match (opcode, operands) {
                    (Opcode::Gep, &[base, ref index @ ..]) => {
                        let gep = Gep::from(payload);
                        add(gep.offset.into());
                        pending.extend(index.iter().map(|&index| (index, factor.wrapping_mul(gep.scale.into()))));
                        next = Some((base, factor));
                    }
                    (Opcode::Add | Opcode::Sub, &[left, right]) => {
                        pending.push((right, if opcode == Opcode::Add { factor } else { factor.wrapping_neg() }));
                        next = Some((left, factor));
                    }
                    (Opcode::Mul, &[left, right]) => {
                        next = Some((left, factor.wrapping_mul(scalar(right).ok_or_else(not_relocatable)?.1)));
                    }
                    (Opcode::IntToPtr, &[narrow]) if !is_pointer_sized(narrow) => {
                        add(scalar(narrow).ok_or_else(not_relocatable)?.0 as i64)
                    }
                    (
                        Opcode::Trunc | Opcode::PtrToInt | Opcode::IntToPtr | Opcode::Bitcast | Opcode::AddrSpaceCast,
                        &[operand],
                    ) => next = Some((operand, factor)),
                    _ => return Err(not_relocatable()),
                }
                continue;
            }
            Some(_) => return Err(not_relocatable()),
        };
        let (same_sign, opposite_sign) = match factor {
            0 => continue,
            1 => (&mut address.plus, &mut address.minus),
            -1 => (&mut address.minus, &mut address.plus),
            _ => return Err(not_relocatable()),
        };
        if opposite_sign.take_if(|other| *other == symbol).is_none() && same_sign.replace(symbol).is_some() {
            return Err(not_relocatable());
        }
    }
    if address.plus.is_none() && address.minus.is_some() { Err(not_relocatable()) } else { Ok(address) }
}
