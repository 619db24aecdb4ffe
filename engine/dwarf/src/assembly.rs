//! Debug annotations for assembly output: `.loc` directives for the assembler's line table, and labels for the DIEs.

use crate::Context;
use crate::lines::{Files, join_path};
use crate::scopes::Function;
use ecsel_object::{Annotations, write_string_literal};
use rayon::prelude::*;

pub(crate) fn create_annotations(cx: &Context, files: &Files, functions: &[Function]) -> Annotations {
    let mut out = Vec::new();
    for (number, (directory, name)) in (files.first_number..).zip(&files.paths) {
        out.extend(format!("\n\t.file\t{number} ").bytes());
        if cx.is_dwarf5 {
            write_string_literal(&mut out, directory);
            out.push(b' ');
            write_string_literal(&mut out, name);
        } else {
            write_string_literal(&mut out, &join_path(directory, name));
        }
    }
    let functions = functions.par_iter().map(|function| (function.unit.global, annotate(function, files)));
    Annotations { files: out, functions: functions.collect() }
}

fn annotate(function: &Function, files: &Files) -> Vec<u8> {
    let (unit, info) = (function.unit, function.info);
    let location_entries = info.location_entries.iter().flat_map(|location| [location.start, location.end]);
    let mut offsets =
        Vec::from_iter(info.lines.iter().map(|line| line.offset).chain(location_entries).chain([info.len]));
    offsets.sort_unstable();
    offsets.dedup();
    let (text, mut rows) = (unit.body(), function.rows.iter().peekable());
    let (mut out, mut position) = (Vec::new(), 0);
    // Offset zero denotes the function's start label, which precedes all other offsets.
    let start = format!(".Lstart{}:\n", unit.global.index());
    let start = memchr::memmem::find(text, start.as_bytes())
        .expect("the assembly of every function defines its .Lstart label")
        + start.len();
    for offset in [0].into_iter().chain(offsets.into_iter().filter(|&offset| offset != 0)) {
        let end = if offset == 0 { start } else { offset as usize };
        out.extend_from_slice(&text[std::mem::replace(&mut position, end)..end]);
        out.extend(format!(".Ldebug{}_{offset}:\n", unit.global.index()).bytes());
        while let Some(row) = rows.next_if(|row| row.offset == offset) {
            let marker = if row.ends_prologue { " prologue_end" } else { "" };
            out.extend(format!("\t.loc\t{} {} {}{marker}\n", files.number(row.file), row.line, row.column).bytes());
        }
    }
    out.extend_from_slice(&text[position..]);
    out
}
