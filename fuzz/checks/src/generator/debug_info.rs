//! Adds debug info to the text of a generated program.

use std::fmt::Write;

/// Lower metadata numbers are reserved for the program.
const FIRST_NODE: usize = 100;

/// Gives each function a subprogram and each instruction a line, and describes the `i64` locals and sums as variables.
pub(super) fn add_debug_info(program: &str) -> String {
    let [unit, file, version, function_type, word_type] = std::array::from_fn(|index| FIRST_NODE + index);
    let mut nodes = format!(
        "!llvm.dbg.cu = !{{!{unit}}}\n!llvm.module.flags = !{{!{version}}}
!{unit} = distinct !DICompileUnit(language: DW_LANG_C11, file: !{file}, emissionKind: FullDebug)
!{file} = !DIFile(filename: \"generated.c\", directory: \".\")\n!{version} = !{{i32 2, !\"Debug Info Version\", i32 3}}
!{function_type} = !DISubroutineType(types: !{{}})
!{word_type} = !DIBasicType(name: \"long\", size: 64, encoding: DW_ATE_signed)\n"
    );
    let mut last_node = word_type;
    let mut add_node = |node: String| {
        last_node += 1;
        writeln!(nodes, "!{last_node} = {node}").unwrap();
        last_node
    };
    let (mut text, mut scope) = (String::new(), 0);
    for (line, number) in program.lines().zip(1..) {
        if let Some(header) = line.strip_suffix('{').filter(|_| line.starts_with("define")) {
            scope = add_node(format!(
                "distinct !DISubprogram(name: \"f{number}\", file: !{file}, line: {number}, type: !{function_type}, \
                 spFlags: DISPFlagDefinition, unit: !{unit})"
            ));
            writeln!(text, "{header}!dbg !{scope} {{").unwrap();
            continue;
        }
        if !line.starts_with("  ") {
            writeln!(text, "{line}").unwrap();
            continue;
        }
        let location = add_node(format!("!DILocation(line: {number}, scope: !{scope})"));
        writeln!(text, "{line}, !dbg !{location}").unwrap();
        let record = match line.trim_start().split_once(" = ") {
            Some((name, "alloca i64")) => format!("#dbg_declare(ptr {name}"),
            Some((name, operation)) if operation.starts_with("add i64 ") => format!("#dbg_value(i64 {name}"),
            _ => continue,
        };
        let variable = add_node(format!("!DILocalVariable(name: \"v{number}\", scope: !{scope}, type: !{word_type})"));
        writeln!(text, "    {record}, !{variable}, !DIExpression(), !{location})").unwrap();
    }
    text + &nodes
}
