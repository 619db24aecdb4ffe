//! The module's type table and attribute tables.

use super::codes::ty;
use super::stream::{BlockReader, Record, malformed, text};
use super::{obsolete_format_error, unknown_value_error};
use crate::build::attributes::{self, AttributeSet};
use crate::build::{Result, types};
use ecsel_ir::*;
use std::sync::Arc;

pub(super) fn read_types(mut reader: BlockReader, record: &mut Record, all: &Types) -> Result<Vec<Type>> {
    let (mut table, mut members) = (Vec::<Type>::new(), Vec::new());
    while let Some(code) = reader.next_record(record)? {
        // Forward references in the type table occur only with typed pointers.
        let ty =
            |number: u64| table.get(number as usize).copied().ok_or_else(|| obsolete_format_error("typed pointers"));
        let mut list = |first: usize| {
            members.clear();
            record.fields().iter().skip(first).try_for_each(|&number| ty(number).map(|ty| members.push(ty)))
        };
        let result = match code {
            ty::NUMENTRY | ty::STRUCT_NAME => continue,
            ty::VOID => Type::VOID,
            ty::FLOAT => Type::F32,
            ty::DOUBLE => Type::F64,
            ty::LABEL => Type::LABEL,
            ty::OPAQUE => types::opaque(all),
            ty::INTEGER => types::integer(record.get(0))?,
            ty::POINTER => return Err(obsolete_format_error("typed pointers")),
            ty::HALF => Type::F16,
            ty::ARRAY => types::array(all, ty(record.get(1))?, record.get(0))?,
            ty::VECTOR => types::vector(all, ty(record.get(1))?, record.get(0), record.get(2) != 0)?,
            ty::X86_FP80 => Type::F80,
            ty::FP128 => Type::F128,
            ty::PPC_FP128 => types::other(all, "type ppc_fp128"),
            ty::METADATA => Type::METADATA,
            ty::X86_MMX => Type::I64.vector(1),
            ty::STRUCT_ANON | ty::STRUCT_NAMED => {
                list(1)?;
                types::structure(all, &members, record.get(0) != 0)?
            }
            ty::FUNCTION => {
                list(2)?;
                types::function(all, ty(record.get(1))?, &members, record.get(0) != 0)?
            }
            ty::TOKEN => Type::TOKEN,
            ty::BFLOAT => Type::BF16,
            ty::X86_AMX => types::other(all, "type x86_amx"),
            ty::OPAQUE_POINTER => types::pointer(all, record.get(0))?,
            ty::TARGET_TYPE => types::other(all, "a target extension type"),
            ty::BYTE => types::other(all, "a byte type"),
            _ => return Err(unknown_value_error("type record", code)),
        };
        table.push(result);
    }
    Ok(table)
}

/// An attribute group: the attributes of the function, of the result or of one parameter.
#[derive(Clone, Default)]
pub(super) enum Group {
    #[default]
    Missing,
    Function(Arc<FunctionAttributes>),
    Result(ParamAttributes),
    Param(usize, ParamAttributes),
}

/// Reads the attribute groups, indexed by group id.
pub(super) fn read_groups(
    mut reader: BlockReader,
    record: &mut Record,
    table: &[Type],
    all: &Types,
) -> Result<Vec<Group>> {
    let mut groups = vec![Group::Missing];
    while reader.next_record(record)?.is_some() {
        let [number, position, ref fields @ ..] = *record.fields() else { return Err(malformed()) };
        let set = read_attributes(fields, table, all)?;
        // LLVM's writer numbers the groups consecutively.
        if number != groups.len() as u64 {
            return Err(malformed());
        }
        groups.push(match position as u32 {
            u32::MAX => Group::Function(Arc::new(set.function)),
            0 => Group::Result(set.param),
            param @ ..=0xffff => Group::Param(param as usize - 1, set.param),
            _ => return Err(malformed()),
        });
    }
    Ok(groups)
}

fn read_attributes(mut fields: &[u64], table: &[Type], all: &Types) -> Result<AttributeSet> {
    fn next(fields: &mut &[u64]) -> Result<u64> {
        fields.split_off_first().copied().ok_or_else(malformed)
    }
    fn string(fields: &mut &[u64]) -> Result<Vec<u8>> {
        let len = fields.iter().position(|&field| field == 0).ok_or_else(malformed)?;
        let string = text(&fields[..len]);
        *fields = &fields[len + 1..];
        Ok(string)
    }
    fn skip_range(fields: &mut &[u64], width: u64) -> Result<()> {
        let words = if width <= 64 { 2 } else { next(fields).map(|both| (both & 0xffff_ffff) + (both >> 32))? };
        (0..words).try_for_each(|_| next(fields).map(drop))
    }

    let (mut set, fields) = (AttributeSet::default(), &mut fields);
    while let Ok(encoding) = next(fields) {
        if let 3 | 4 = encoding {
            let key = string(fields)?;
            set.add_string(&key, &if encoding == 4 { string(fields)? } else { Vec::new() });
            continue;
        }
        let kind = next(fields)?;
        let attribute = attributes::numbered(kind).ok_or_else(|| unknown_value_error("attribute", kind))?;
        let (mut number, mut ty) = (0, Type::VOID);
        match encoding {
            0 | 5 => {}
            1 => number = next(fields)?,
            6 => ty = *table.get(next(fields)? as usize).ok_or_else(malformed)?,
            7 => {
                let width = next(fields)?;
                skip_range(fields, width)?;
            }
            8 => {
                let (count, width) = (next(fields)?, next(fields)?);
                (0..count).try_for_each(|_| skip_range(fields, width))?;
            }
            _ => return Err(unknown_value_error("attribute encoding", encoding)),
        }
        set.add(attribute, number, ty, all)?;
    }
    Ok(set)
}

pub(super) fn read_lists(mut reader: BlockReader, record: &mut Record, groups: &[Group]) -> Result<Vec<AttributeList>> {
    let (mut lists, none) = (Vec::new(), Arc::default());
    while let Some(code) = reader.next_record(record)? {
        if code != 2 {
            return Err(unknown_value_error("attribute record", code));
        }
        let (mut function, mut result, mut params) = (&none, ParamAttributes::default(), Vec::new());
        // Groups are sorted by parameter index, so iterating in reverse resizes `params` only once.
        for &number in record.fields().iter().rev() {
            match *groups.get(number as usize).ok_or_else(malformed)? {
                Group::Missing => return Err(malformed()),
                Group::Function(ref group) => function = group,
                Group::Result(group) => result = group,
                Group::Param(index, group) => {
                    params.resize(params.len().max(index + 1), ParamAttributes::default());
                    params[index] = group;
                }
            }
        }
        lists.push(AttributeList { function: function.clone(), result, params });
    }
    Ok(lists)
}
