//! Tests the two readers against each other, against `llvm-as`, and on invalid input.

use ecsel_ir::Diagnostic;
use ecsel_ir::{Body, Fault, Module, RefField};
use ecsel_reader::MetadataLevel;
use std::io::Write;
use std::process::{Command, Stdio};

const SAMPLE: &str = include_str!("sample.ll");

fn read(input: impl Into<Vec<u8>>) -> Result<(Module, Vec<Body>), Diagnostic> {
    let (module, encoded) = ecsel_reader::read(Box::new(input.into()))?;
    let (mut bodies, mut scratch) = (vec![Body::default(); encoded.len()], Default::default());
    bodies
        .iter_mut()
        .enumerate()
        .try_for_each(|(number, body)| encoded.decode(&module, number, MetadataLevel::Full, body, &mut scratch))?;
    Ok((module, bodies))
}

fn print(input: impl Into<Vec<u8>>) -> String {
    let (module, bodies) = read(input).unwrap();
    let definitions = bodies.iter().map(|body| ecsel_printer::function(&module, body).to_string());
    [ecsel_printer::module(&module, |_| true).to_string()].into_iter().chain(definitions).collect()
}

/// Assembles `text` with `llvm-as`. With `verify` unset, it can produce bitcode for invalid IR.
fn assemble(text: &str, verify: bool) -> Option<Vec<u8>> {
    let mut command = Command::new("llvm-as-22");
    command
        .args((!verify).then_some("-disable-verify"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().expect("llvm-as-22 is installed");
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    Some(child.wait_with_output().unwrap()).filter(|output| output.status.success()).map(|output| output.stdout)
}

#[test]
fn text_and_bitcode_give_the_same_module() {
    // LLVM adds attributes to intrinsic declarations, and orders aliases after functions.
    let lines = |text: String| {
        std::collections::BTreeSet::from_iter(
            text.lines().filter(|line| !line.starts_with("declare") || !line.contains("@llvm.")).map(String::from),
        )
    };
    let (from_text, from_bitcode) = (lines(print(SAMPLE)), lines(print(assemble(SAMPLE, true).unwrap())));
    assert_eq!(Vec::from_iter(from_text.symmetric_difference(&from_bitcode)), Vec::<&String>::new());
}

#[test]
fn printed_ir_round_trips() {
    let printed = print(SAMPLE);
    assert!(assemble(&printed, true).is_some(), "{printed}");
    assert_eq!(print(printed.replace("inbounds ", "")), printed.replace("inbounds ", ""));
}

#[test]
fn misdeclared_intrinsic_is_rejected_only_when_called() {
    let text = "declare void @llvm.lifetime.start.i64(i64)\ndeclare i8 @llvm.ctpop(i8)
        define i32 @f(i32 alignstack(16) %x) {\n%n = call i32 @llvm.ctpop.i32(i32 %x)\nret i32 %n }";
    assert_eq!(print(print(text)), print(text));
    let misused = text.replace("ret", "call void @llvm.lifetime.start.i64(i64 0)\nret");
    assert!(read(misused).is_err_and(|error| error.to_string().contains("the wrong type")));
}

#[test]
fn labels_weights_and_locations_are_found() {
    for input in [SAMPLE.into(), assemble(SAMPLE, true).unwrap()] {
        let (module, bodies) = read(input).unwrap();
        let (jumps, operations) = (&bodies[1], &bodies[2]);
        assert_eq!(Vec::from_iter(jumps.labels.iter().map(|label| label.0.index())), [2, 3]);
        assert_eq!(jumps.branch_weights(jumps.blocks.last(jumps.entry())), Some(&[1, 2, 3][..]));
        let location = operations
            .insts
            .ids()
            .find_map(|inst| operations.location.get(inst).get())
            .map(|location| operations.locations.row(location))
            .unwrap();
        let mut reader = module.debug_source.as_ref().unwrap().create_reader(&module);
        let scope = reader.read_node(location.scope).unwrap();
        let file = reader.read_node(scope[RefField::File]).unwrap();
        assert_eq!(
            (location.line, location.column, &*reader.read_string(file[RefField::Name]).unwrap()),
            (12, 3, &b"header.h"[..])
        );
        assert_eq!((scope[RefField::Scope], module.compile_units.len()), (operations.subprogram, 1));
    }
}

#[test]
fn byte_order_mark_crlf_and_wrapper_are_accepted() {
    assert_eq!(print(format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n").replace("\n  ", "\n\t"))), print(SAMPLE));
    assert_eq!(print("@a = external global [2x <4x i8>]"), print("@a = external global [2 x <4 x i8>]"));
    let wrapped = assemble(SAMPLE, true).unwrap();
    let header = [0x0b17_c0de, 0, 20, wrapped.len() as u32, 0].map(u32::to_le_bytes).concat();
    assert_eq!(print([header, wrapped.clone(), vec![0; 12]].concat()), print(wrapped));
}

#[test]
fn both_readers_reject_invalid_functions() {
    for (body, cause) in [
        ("%a = add i32 %x, 1\n br label %b\n b: %c = phi i32 [%a, %b]\n ret void", "not a predecessor"),
        ("br i1 true, label %b, label %b\n b: %c = phi i32 [1, %0], [2, %0]\n ret void", "two values"),
        ("br label %b\n b: %a = add i32 %x, 1\n %c = phi i32 [1, %0]\n ret void", "not at the start"),
        ("br label %0", "entry block"),
        ("invoke void @f(i32 0) to label %b unwind label %b\n b: ret void", "landingpad"),
        ("%a = load atomic i7, ptr null monotonic, align 1\n ret void", "atomic access"),
        ("%a = call i32 @llvm.ctlz.i32(i32 %x, i1 undef)\n ret void", "constant integer"),
        ("%a = alloca <vscale x 4 x i32>\n ret void", "scalable vector"),
        ("store ppc_fp128 0xM3FF00000000000000000000000000000, ptr null\n ret void", "ppc_fp128"),
        ("store <vscale x 4 x i8> splat (i8 1), ptr null\n ret void", "scalable vector"),
        ("call void @f(i32 0) [\"deopt\"()]\n ret void", "\"deopt\""),
        ("call void @f(i32 swiftself 0)\n ret void", "swiftself"),
    ] {
        let text = format!("define void @f(i32 %x) {{\n{body}\n}}");
        for input in [assemble(&text, false).unwrap_or_else(|| panic!("{text}")), text.into()] {
            let message = read(input).err().map(|error| error.to_string());
            assert!(message.as_ref().is_some_and(|message| message.contains(cause)), "{body}: {message:?}");
        }
    }
}

#[test]
fn an_error_in_a_text_has_its_line_and_column() {
    for (text, line, column, cause) in [
        ("define i32 @f() {\n  ret i32 %nothing\n}", 2, 11, "%nothing is not defined"),
        ("define i32 @f(i64 %x) {\n  ret i32 %x\n}", 2, 11, "i64 where i32"),
        ("define void @f() {\n  frobnicate\n}", 2, 3, "expected an instruction"),
        ("@a = global i8* null", 1, 15, "typed pointers"),
        ("define void @f() {\n  call void @llvm.x86.sse2.pause()\n}", 2, 3, "without a `declare`"),
        ("@a = global i8 0 \"key\"", 1, 1, "unsupported"),
        ("%t = type { %t }", 1, 1, "contains itself"),
        ("target datalayout = \"E\"", 1, 1, "data layout"),
        ("nonsense", 1, 1, "a definition or declaration"),
    ] {
        let error = read(text).err().unwrap();
        assert_eq!(
            error.location.as_ref().map(|location| (location.line, location.column)),
            Some((line, column)),
            "{text}"
        );
        assert!(error.to_string().contains(cause), "{error}");
    }
    let deep = format!("@a = external global {}i8{}", "[1 x ".repeat(100_000), "]".repeat(100_000));
    assert!(matches!(read(deep), Err(Diagnostic { fault: Fault::Unsupported(_), .. })));
}

#[test]
fn malformed_input_never_panics() {
    for input in [SAMPLE.into(), assemble(SAMPLE, true).unwrap()] {
        let mut rejected_count = 0;
        for position in 0..input.len() {
            let mut flipped = input.clone();
            flipped[position] ^= 1 << (position % 8);
            rejected_count += usize::from(read(flipped).is_err()) + usize::from(read(&input[..position]).is_err());
        }
        assert!(rejected_count > input.len() / 2);
    }
}
