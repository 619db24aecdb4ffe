//! `CONSTANTS_BLOCK`s, at module level and in functions.
//!
//! A constant may have forward references. Records with operands are deferred until the end of the block, and are then
//! created in dependency order, so that each constant is type-checked and canonical on creation.

use super::codes::constant;
use super::operators::{decode_binary_opcode, decode_cast_opcode, decode_predicate};
use super::stream::{BlockReader, Record, decode_signed, malformed, text};
use super::unknown_value_error;
use crate::build::{ConstantPool, OperationBuilder, Result, Typed, ensure};
use ecsel_ir::*;
use std::ops::Range;

/// The value table: the module-level values, followed by those of the block that is being read.
pub(super) struct Values<'a> {
    pub outer_values: &'a [Typed],
    pub local_values: &'a mut Vec<Typed>,
}

impl Values<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.outer_values.len() + self.local_values.len()
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<Typed> {
        self.local_values
            .get(number.wrapping_sub(self.outer_values.len()))
            .or_else(|| self.outer_values.get(number))
            .copied()
    }
}

/// A deferred record, which refers to other constants.
struct Deferred {
    slot: usize,
    code: u32,
    ty: Type,
    fields: Range<usize>,
    started: bool,
}

#[derive(Default)]
pub(super) struct Scratch {
    deferred: Vec<Deferred>,
    fields: Vec<u64>,
    stack: Vec<usize>,
    operands: Vec<Typed>,
    bytes: Vec<u8>,
}

pub(super) fn read(
    mut reader: BlockReader,
    record: &mut Record,
    types: &[Type],
    values: Values,
    mut pool: ConstantPool,
    scratch: &mut Scratch,
) -> Result<()> {
    scratch.deferred.clear();
    scratch.fields.clear();
    let mut ty = Type::I32;
    while let Some(code) = reader.next_record(record)? {
        let fields = record.fields();
        let constant = match code {
            constant::SETTYPE => {
                ty = *types.get(record.get(0) as usize).ok_or_else(malformed)?;
                continue;
            }
            constant::NULL => pool.get_filled(ty, Constant::Zero)?,
            constant::UNDEF => pool.get_filled(ty, Constant::Undef)?,
            constant::POISON => pool.get_filled(ty, Constant::Poison)?,
            constant::INTEGER => pool.get_number(ty, &[decode_signed(record.get(0))], 0)?,
            constant::WIDE_INTEGER => {
                pool.get_number(ty, &fields.iter().copied().map(decode_signed).collect::<Vec<_>>(), 0)?
            }
            // The first word holds the top 64 bits.
            constant::FLOAT if ty.scalar() == Type::F80 => {
                pool.get_number(ty, &[record.get(0) << 16 | record.get(1) & 0xffff, record.get(0) >> 48], 0)?
            }
            constant::FLOAT => pool.get_number(ty, fields, 0)?,
            constant::STRING | constant::CSTRING | constant::DATA => {
                let size = pool.packed_size(ty).ok_or_else(malformed)?;
                scratch.bytes.clear();
                match size {
                    1 => scratch.bytes.extend(fields.iter().map(|&field| field as u8)),
                    _ => fields.iter().for_each(|field| scratch.bytes.extend_from_slice(&field.to_le_bytes()[..size])),
                }
                scratch.bytes.extend((code == constant::CSTRING).then_some(0));
                pool.get_packed(ty, size, &scratch.bytes)?
            }
            constant::INLINEASM => pool.get_inline_asm(decode_inline_asm(fields).ok_or_else(malformed)?),
            constant::PTRAUTH | constant::PTRAUTH2 => return Err(Fault::unsupported("a ptrauth constant")),
            _ => {
                let start = scratch.fields.len();
                scratch.fields.extend_from_slice(fields);
                let (slot, fields) = (values.local_values.len(), start..scratch.fields.len());
                scratch.deferred.push(Deferred { slot, code, ty, fields, started: false });
                Typed { value: Value::placeholder(scratch.deferred.len() - 1), ty }
            }
        };
        values.local_values.push(constant);
    }
    if scratch.deferred.is_empty() { Ok(()) } else { create_deferred(types, values, pool, scratch) }
}

fn create_deferred(types: &[Type], values: Values, mut pool: ConstantPool, scratch: &mut Scratch) -> Result<()> {
    let Scratch { deferred, fields, stack, operands, .. } = scratch;
    stack.clear();
    stack.extend((0..deferred.len()).rev());
    while let Some(&top) = stack.last() {
        let Deferred { slot, code, ty, started, .. } = deferred[top];
        if values.local_values[slot].value.as_placeholder().is_none() {
            stack.pop();
            continue;
        }
        let fields = &fields[deferred[top].fields.clone()];
        let (first, step, count) = operand_positions(code, fields)?;
        operands.clear();
        for &number in fields.iter().skip(first).step_by(step).take(count) {
            operands.push(
                values
                    .get(number as usize)
                    .filter(|operand| operand.value.as_inst().is_none())
                    .ok_or_else(malformed)?,
            );
        }
        let depth = stack.len();
        stack.extend(operands.iter().filter_map(|operand| operand.value.as_placeholder()));
        if stack.len() > depth {
            ensure!(!started, "the constant with value id {} refers to itself", values.outer_values.len() + slot);
            deferred[top].started = true;
            continue;
        }
        let result = create_constant(code, ty, fields, operands, types, &mut pool)?;
        values.local_values[slot].value = result.of_type(ty)?;
    }
    Ok(())
}

/// Locates the value ids among the `fields` of a record. Returns the first index, the stride and the maximum count.
fn operand_positions(code: u32, fields: &[u64]) -> Result<(usize, usize, usize)> {
    Ok(match code {
        constant::AGGREGATE | constant::CE_SELECT | constant::CE_SHUFFLEVEC => (0, 1, usize::MAX),
        constant::CE_BINOP | constant::CE_CMP => (1, 1, 2),
        constant::CE_CAST => (2, 1, 1),
        // The source element type and optional flags or `inrange`, then a type and a value for each operand.
        constant::CE_GEP_OLD | constant::CE_INBOUNDS_GEP => (2, 2, usize::MAX),
        constant::CE_GEP_WITH_INRANGE_INDEX_OLD | constant::CE_GEP => (3, 2, usize::MAX),
        constant::CE_GEP_WITH_INRANGE if fields.get(2).is_some_and(|&width| width <= 64) => (6, 2, usize::MAX),
        constant::CE_EXTRACTELT => (1, 2, 2),
        constant::CE_INSERTELT => return Err(Fault::unsupported("an insertelement constant expression")),
        constant::CE_SHUFVEC_EX => (1, 1, 3),
        constant::BLOCKADDRESS | constant::CE_UNOP | constant::DSO_LOCAL_EQUIVALENT | constant::NO_CFI => (1, 1, 1),
        _ => return Err(unknown_value_error("constant record", code)),
    })
}

fn create_constant(
    code: u32,
    ty: Type,
    fields: &[u64],
    operands: &[Typed],
    types: &[Type],
    pool: &mut ConstantPool,
) -> Result<Typed> {
    let field = |index: usize| fields.get(index).copied().ok_or_else(malformed);
    match (code, operands) {
        (constant::AGGREGATE, _) => pool.get_aggregate(ty, operands),
        (constant::CE_BINOP, &[left, right]) => {
            pool.build_binary(decode_binary_opcode(field(0)?, ty)?, Flags::NONE, left, right)
        }
        (constant::CE_CAST, &[operand]) => pool.build_cast(decode_cast_opcode(field(0)?)?, Flags::NONE, operand, ty),
        (
            constant::CE_GEP_OLD
            | constant::CE_INBOUNDS_GEP
            | constant::CE_GEP_WITH_INRANGE_INDEX_OLD
            | constant::CE_GEP_WITH_INRANGE
            | constant::CE_GEP,
            [base, indices @ ..],
        ) => pool.build_element_address(
            Flags::NONE,
            *types.get(field(0)? as usize).ok_or_else(malformed)?,
            *base,
            indices,
        ),
        (constant::CE_SELECT, &[condition, if_true, if_false]) => {
            pool.build_select(Flags::NONE, condition, if_true, if_false)
        }
        (constant::CE_EXTRACTELT, &[vector, index]) => pool.build_extract_element(vector, index),
        (constant::CE_SHUFFLEVEC | constant::CE_SHUFVEC_EX, &[first, second, mask]) => {
            pool.build_shuffle(first, second, mask)
        }
        (constant::CE_CMP, &[left, right]) => {
            pool.build_compare(decode_predicate(field(3)?)?, Flags::NONE, left, right)
        }
        (constant::BLOCKADDRESS, &[function]) => pool.get_block_address(function, field(2)?),
        (constant::CE_UNOP, &[operand]) => pool.build_negate(Flags::NONE, operand),
        (constant::DSO_LOCAL_EQUIVALENT, &[global]) => pool.get_dso_local_equivalent(global),
        // `no_cfi` affects only LLVM's CFI lowering pass, which has already run.
        (constant::NO_CFI, &[global]) => Ok(global),
        _ => Err(malformed()),
    }
}

fn decode_inline_asm(fields: &[u64]) -> Option<InlineAsm> {
    let [_, flags, len, ref rest @ ..] = *fields else { return None };
    let (code, rest) = rest.split_at_checked(len as usize)?;
    let (&len, rest) = rest.split_first()?;
    Some(InlineAsm {
        text: text(code).into(),
        constraints: String::from_utf8(text(rest.get(..len as usize)?)).ok()?.into(),
        side_effects: flags & 1 != 0,
        align_stack: flags & 2 != 0,
        intel: flags & 4 != 0,
        unwind: flags & 8 != 0,
    })
}
