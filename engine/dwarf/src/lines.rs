//! The source files of a compile unit, and its line table.

use crate::scopes::Function;
use crate::{Context, DwarfFragment, Reader, Result};
use ahash::RandomState;
use ecsel_ir::{DebugNode, RefField};
use ecsel_object::{Fragment, Symbol, write_signed, write_unsigned};
use gimli::constants::*;
use rayon::prelude::*;
use std::borrow::Cow;
use std::collections::HashMap;

const LINE_BASE: i64 = -5;
const LINE_RANGE: u64 = 14;
/// The number of operands of each standard opcode.
const OPERAND_COUNTS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: u64 = OPERAND_COUNTS.len() as u64 + 1;
const FUNCTIONS_PER_TASK: usize = 256;

/// A directory, and a file name that may be relative to it.
type Path<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// Joins `directory` and `name`, unless `name` is absolute or either is empty.
pub(crate) fn join_path(directory: &[u8], name: &[u8]) -> Vec<u8> {
    match (directory, name) {
        ([], path) | (path, []) | (_, path @ [b'/', ..]) => path.into(),
        _ => [directory, name].join(&b'/'),
    }
}

/// The file table, numbered in order of first use. The first file is that of the compile unit.
pub(crate) struct Files<'a> {
    pub paths: Vec<Path<'a>>,
    pub first_number: u32,
    by_node: HashMap<DebugNode, u32, RandomState>,
    /// Deduplicates by full path, because several `DIFile`s may denote one file.
    by_path: HashMap<Vec<u8>, u32, RandomState>,
}

impl<'a> Files<'a> {
    pub fn new(cx: &Context, reader: &mut Reader<'a>, unit_file: DebugNode) -> Result<Self> {
        let (paths, by_node, by_path) = Default::default();
        let mut files = Self { paths, first_number: (!cx.is_dwarf5).into(), by_node, by_path };
        files.add(reader, unit_file).map(|_| files)
    }

    /// Returns the file number of the `DIFile` `node`, adding it if it is new.
    #[inline]
    pub fn add(&mut self, reader: &mut Reader<'a>, node: DebugNode) -> Result<u32> {
        if let Some(&number) = self.by_node.get(&node) {
            return Ok(number);
        }
        let file = reader.read_node(node)?;
        let name =
            Some(reader.read_string(file[RefField::Name])?).filter(|name| name.first().is_some_and(|&byte| byte != 0));
        let path = (reader.read_string(file[RefField::Directory])?, name.unwrap_or(b"<unknown>".into()));
        let base = self
            .paths
            .first()
            .map(|unit_file| &*unit_file.0)
            .filter(|&unit_file| *unit_file != *path.0)
            .unwrap_or_default();
        let number = *self.by_path.entry(join_path(&join_path(base, &path.0), &path.1)).or_insert_with(|| {
            self.paths.push(path);
            self.first_number + self.paths.len() as u32 - 1
        });
        self.by_node.insert(node, number);
        Ok(number)
    }

    pub fn number(&self, node: DebugNode) -> u32 {
        self.by_node[&node]
    }
}

pub(crate) fn write_table(cx: &Context, files: &Files, functions: &[Function]) -> Fragment {
    let sequences = functions.par_chunks(FUNCTIONS_PER_TASK).map(|functions| {
        let mut out = Fragment::default();
        functions.iter().for_each(|function| write_sequence(&mut out, function, files));
        out
    });
    let mut table = write_header(cx, files);
    sequences.collect::<Vec<_>>().iter().for_each(|sequences| table.append(sequences));
    table.set_length(0);
    table
}

fn write_header(cx: &Context, files: &Files) -> Fragment {
    let mut out = Fragment::debug(".debug_line");
    out.begin_unit(cx);
    if cx.is_dwarf5 {
        // `address_size` and `segment_selector_size`.
        out.bytes.extend([8, 0]);
    }
    let length_field = out.bytes.len();
    // `header_length`, `minimum_instruction_length`, `maximum_operations_per_instruction`, `default_is_stmt`,
    // `line_base`, `line_range` and `opcode_base`.
    out.bytes.extend([0, 0, 0, 0, 1, 1, 1, LINE_BASE as u8, LINE_RANGE as u8, OPCODE_BASE as u8]);
    out.bytes.extend(OPERAND_COUNTS);

    // Directory 0 is the compilation directory, which also represents an empty directory.
    let mut directories = vec![&*files.paths[0].0];
    let mut numbers = HashMap::<_, _, RandomState>::from_iter([(directories[0], 0), (&b""[..], 0)]);
    for (directory, _) in &files.paths {
        numbers.entry(crate::truncate_at_nul(directory)).or_insert_with(|| {
            directories.push(directory);
            directories.len() as u64 - 1
        });
    }
    let path_format = [DW_LNCT_path.0 as u8, DW_FORM_string.0 as u8];
    if cx.is_dwarf5 {
        out.bytes.extend([1].into_iter().chain(path_format));
        write_unsigned(&mut out.bytes, directories.len() as u64);
    }
    directories.iter().skip((!cx.is_dwarf5).into()).for_each(|directory| out.write_string(directory));
    if cx.is_dwarf5 {
        out.bytes
            .extend([2].into_iter().chain(path_format).chain([DW_LNCT_directory_index.0 as u8, DW_FORM_udata.0 as u8]));
        write_unsigned(&mut out.bytes, files.paths.len() as u64);
    } else {
        out.bytes.push(0);
    }
    for (directory, name) in &files.paths {
        out.write_string(name);
        write_unsigned(&mut out.bytes, numbers[crate::truncate_at_nul(directory)]);
        // DWARF 4 has the file's modification time and size here, and terminates its lists with a zero.
        out.bytes.extend(if cx.is_dwarf5 { &[][..] } else { &[0, 0] });
    }
    out.bytes.extend((!cx.is_dwarf5).then_some(0));
    out.set_length(length_field);
    out
}

fn write_sequence(out: &mut Fragment, function: &Function, files: &Files) {
    out.bytes.extend([0, 9, DW_LNE_set_address.0]);
    out.write_address(8, Symbol::Start(function.unit.global), 0);
    let out = &mut out.bytes;
    let write_opcode = |out: &mut Vec<u8>, opcode: DwLns, operand: u64| {
        out.push(opcode.0);
        write_unsigned(out, operand);
    };
    let (mut offset, mut file, mut line, mut column) = (0, None, 1, 0);
    for row in &function.rows {
        if file.replace(row.file) != file {
            write_opcode(out, DW_LNS_set_file, files.number(row.file).into());
        }
        if std::mem::replace(&mut column, row.column) != column {
            write_opcode(out, DW_LNS_set_column, column.into());
        }
        out.extend(row.ends_prologue.then_some(DW_LNS_set_prologue_end.0));
        let (mut lines, mut bytes) = (i64::from(row.line) - line, u64::from(row.offset - offset));
        (line, offset) = (row.line.into(), row.offset);
        if !(LINE_BASE..LINE_BASE + LINE_RANGE as i64).contains(&lines) {
            out.push(DW_LNS_advance_line.0);
            write_signed(out, std::mem::take(&mut lines));
        }
        let special = OPCODE_BASE + (lines - LINE_BASE) as u64;
        if special + bytes * LINE_RANGE > 255 {
            write_opcode(out, DW_LNS_advance_pc, std::mem::take(&mut bytes));
        }
        out.push((special + bytes * LINE_RANGE) as u8);
    }
    write_opcode(out, DW_LNS_advance_pc, (function.info.len - offset).into());
    out.extend([0, 1, DW_LNE_end_sequence.0]);
}
