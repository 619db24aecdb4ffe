//! Generates Rust constants for the named rows of a table.

use crate::{Field, Row, Table};
use std::fmt::Write;

/// Compiles the table in the files at `sources` into `$OUT_DIR/forms.rs`, and its text into `$OUT_DIR/table.txt`.
///
/// That defines `FORMS`, an array of `Info`; a constant of `Form` for each; and `INTRINSICS`, sorted by name.
///
/// # Panics
/// If a file cannot be read or holds a bad line, which fails the build.
pub fn generate(sources: &[&str]) {
    let read = |path: &&str| {
        println!("cargo::rerun-if-changed={path}");
        std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
    };
    let text: String = sources.iter().map(read).collect();
    let table = Table::new(&text, |_, _| None);
    let (mut infos, mut constants, mut intrinsics) = (String::new(), String::new(), Vec::new());
    let named = Vec::from_iter(
        table.rows.iter().filter_map(|row| Some((row.name.as_ref()?.to_uppercase().replace('.', "_"), row))),
    );
    for (index, (name, row)) in named.iter().enumerate() {
        writeln!(infos, "    Info {{ name: {name:?}, index: {index}, {} }},", format_info(&table, row)).unwrap();
        writeln!(constants, "    pub const {name}: &'static Info = &FORMS[{index}];").unwrap();
        intrinsics.extend(row.intrinsic.iter().map(|intrinsic| (intrinsic, index)));
    }
    intrinsics.sort();
    let code = format!(
        "pub static FORMS: [Info; {}] = [\n{infos}];\nimpl Form {{\n{constants}}}\npub static INTRINSICS: &[(&str, usize)] = &{intrinsics:?};\n",
        named.len()
    );
    let output_directory =
        std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR for build scripts"));
    for (name, contents) in [("forms.rs", code), ("table.txt", text)] {
        std::fs::write(output_directory.join(name), contents).expect("OUT_DIR is writable");
    }
}

fn format_info(table: &Table, row: &Row) -> String {
    let mut registers = Vec::<(&Field, u8)>::new();
    for field in table.fields(row) {
        if field.is_register {
            registers.push((field, field.sizing));
        } else if let Some((_, sizing @ 0)) = registers.last_mut() {
            *sizing = field.sizing;
        }
    }
    let has = |role| row.roles.contains(role);
    if has('+') {
        registers.insert(0, registers[0]);
    }
    let column =
        |value: fn((&Field, u8)) -> u32| [0, 1, 2, 3].map(|index| registers.get(index).copied().map_or(0, value));
    let (shifts, sizings) = (column(|(field, _)| field.shift()), column(|(_, sizing)| sizing.into()));
    let takes_zero = column(|(field, _)| (!field.is_stack).into()).map(|value_is_set| value_is_set != 0);
    let immediate = table.fields(row).filter(|field| field.is_number()).last().map_or(0, Field::mask);
    format!(
        "bits: {:#x}, immediate: {immediate:#x}, registers: {}, shifts: {shifts:?}, sizings: {sizings:?}, takes_zero: {takes_zero:?}, \
         defines: {}, is_tied: {}, reads_flags: {}, writes_flags: {}, has_effect: {}",
        row.bits,
        registers.len(),
        has('=') || has('+'),
        has('+'),
        has('r'),
        has('w'),
        has('!'),
    )
}
