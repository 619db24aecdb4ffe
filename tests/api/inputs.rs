//! Input encodings, inputs that exceed the limits, and output errors.

use crate::{ROOT, compile_to_bitcode, create_command, run, run_for_text};
use ecsel::{Compiler, Fault, FileType, Options};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

fn primes() -> String {
    fs::read_to_string(format!("{ROOT}/examples/primes.ll")).unwrap()
}

fn list_file_names(directory: &Path) -> Vec<String> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect()
}

#[test]
fn a_text_gives_the_same_object_however_it_was_saved() {
    let (text, compiler) = (
        primes().lines().filter(|line| !line.starts_with("target")).collect::<Vec<_>>().join("\n"),
        Compiler::default(),
    );
    let units = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>().into_iter();
    let layout =
        "target datalayout = \"e-m:e-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\ntarget triple = \"x86_64-linux-gnu\"";
    let clean = compiler.compile(format!("{layout}\n{text}\n")).unwrap();
    for (index, saved) in [
        text.clone().into_bytes(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace("  ", "\t").into(),
        format!("\u{feff}{text}").into(),
        [b"; caf\xe9 \x93 \" define {\n", text.as_bytes(), b" ; \xff"].concat(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
    ]
    .into_iter()
    .enumerate()
    {
        assert!(compiler.compile(saved).unwrap() == clean, "number {index}");
    }
    let directory = tempfile::tempdir().unwrap();
    let name = Path::new(OsStr::from_bytes(b"a b\xff.ll"));
    fs::write(directory.path().join(name), &text).unwrap();
    run(create_command(directory.path(), "").arg(name));
    assert!(fs::read(directory.path().join(name.with_extension("o"))).unwrap() == clean);
}

#[test]
fn names_are_only_data_in_assembly() {
    let text = b"@\"caf\xe9; .byte 1 # \\22\\5C\" = global i8 7, section \"a b,c;#\"
        define ptr @\"%rax\"() { ret ptr @\"caf\xe9; .byte 1 # \\22\\5C\" }";
    let directory = tempfile::tempdir().unwrap();
    for (name, file_type) in [("direct.o", FileType::Object), ("a.s", FileType::Assembly)] {
        fs::write(
            directory.path().join(name),
            ecsel::compile(&text[..], &Options { file_type, ..Options::default() }).unwrap(),
        )
        .unwrap();
    }
    run(Command::new("clang-22").args(["-c", "a.s"]).current_dir(&directory));
    let [direct, assembled] = ["direct.o", "a.o"]
        .map(|name| run(Command::new("llvm-nm-22").args(["--format=sysv", name]).current_dir(&directory)));
    let symbols = |listing: &[u8]| {
        Vec::from_iter(listing.split(|&byte| byte == b'\n').filter(|line| line.contains(&b'|')).map(<[u8]>::to_vec))
    };
    assert_eq!(symbols(&direct), symbols(&assembled));
    assert!(symbols(&direct)[1].starts_with(b"caf\xe9; .byte 1 # \"\\") && symbols(&direct)[1].ends_with(b"|a b,c;#"));
}

#[test]
fn names_are_only_data_in_json_and_graphviz() {
    let (directory, file) = (tempfile::tempdir().unwrap(), "a\"b\\,\n.ll");
    let text = r#"define void @"../x\22];\5C<{|}>\0A\FF"() { ret void }"#;
    fs::write(directory.path().join(file), format!("{text}\ndefine void @f() {{ ret i8 0 }}")).unwrap();
    let output =
        create_command(directory.path(), "--stats=json --draw-after=build-dag,layout").arg(file).output().unwrap();
    let statistics: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(statistics["failures"][0]["input"], file);
    let graphs = directory.path().join("pictures");
    assert_eq!(list_file_names(&graphs).len(), 2);
    for graph in list_file_names(&graphs) {
        let drawn = run_for_text(Command::new("dot").arg("-Tsvg").arg(graphs.join(graph)));
        assert!(drawn.contains("&lt;{|}&gt;"), "{drawn}");
    }
}

#[test]
fn errors_name_the_format_of_a_non_ir_file() {
    let (compiler, source) = (Compiler::default(), "int main(void) { return 0; }");
    let assembly = ecsel::compile(primes(), &Options { file_type: FileType::Assembly, ..Options::default() });
    for (file, kind) in [
        (Vec::from(source), "it is source code; `ecsel-cc`"),
        (b"#include <stdio.h>\n".into(), "it is source code"),
        (b"fn main() {}".into(), "it is Rust source"),
        (compiler.compile(primes()).unwrap(), "it is an ELF object"),
        (assembly.unwrap(), "it is assembly"),
        (b"!<arch>\n".into(), "it is an archive"),
        (compile_to_bitcode("a.c", "--target=wasm32", source), "the target wasm32"),
        (compile_to_bitcode("a.c", "--target=i686-linux-gnu -S", source), "the target i686-unknown-linux-gnu"),
        (compile_to_bitcode("a.c", "--target=arm64-apple-macos", source), "the target arm64-apple-macos"),
        (compile_to_bitcode("a.c", "--target=powerpc64le-linux-gnu", source), "the target powerpc64le"),
    ] {
        let error = compiler.compile(file).unwrap_err().to_string();
        assert!(error.contains(kind), "`{error}` does not say `{kind}`");
    }
}

#[test]
fn limits_are_inclusive_and_larger_inputs_are_rejected() {
    let copy = |ty: &str| {
        format!("define void @f(ptr %p, ptr %q) {{\n%a = load {ty}, ptr %p\nstore {ty} %a, ptr %q\nret void }}")
    };
    let nest = |depth| format!("{}i8{}", "[1 x ".repeat(depth), "]".repeat(depth));
    let compiler = Compiler::default();
    for ty in ["i16384", "<8192 x i64>", "[4096 x i8]", "[1000000000000 x {}]", &nest(150)] {
        compiler.compile(copy(ty)).unwrap_or_else(|error| panic!("{ty}: {error}"));
    }
    let riscv = Compiler::new(Options { triple: Some("riscv64-linux-gnu".into()), ..ecsel::OptLevel::O0.into() });
    riscv.compile(copy("<32767 x i1>")).unwrap();
    let loads = String::from_iter((0..50).map(|_| "load volatile [1000000 x i8], ptr %p\n"));
    let others = [
        &format!("define void @f(ptr %p) {{\n{loads}ret void }}"),
        "@g = global {i8, [3000000000 x i8]} {i8 1, [3000000000 x i8] zeroinitializer}",
        "@g = constant [3000000000 x i8] zeroinitializer",
        "@g = global i8 1, align 4294967296\n@h = global i8 1, align 4294967296",
        r#"module asm ".rept 100000\0A.rept 100000\0Anop\0A.endr\0A.endr""#,
        r#"module asm ".zero 1000\0A.data\0A.zero 268435000""#,
        r#"module asm ".macro m\0Am\0Am\0A.endm\0Am""#,
    ];
    for text in ["i16385", "<8193 x i64>", "<32769 x i1>", "[2000000 x i8]", &nest(100_000)]
        .map(copy)
        .into_iter()
        .chain(others.map(String::from))
    {
        let error = compiler.compile(&*text).err().unwrap_or_else(|| panic!("{text:.100} is compiled"));
        assert!(matches!(error.fault, Fault::Unsupported(_)), "{text:.100}: {error}");
    }
}

#[test]
fn output_that_cannot_be_finished_is_an_error_and_leaves_the_old_file() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.ll"), "@g = constant [1000000 x i8] zeroinitializer").unwrap();
    fs::write(directory.path().join("a.o"), "old").unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 100; exec \"$0\" a.ll", env!("CARGO_BIN_EXE_ecsel")]).current_dir(&directory);
    let mut piped = create_command(directory.path(), "a.ll -filetype=obj -o -")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(piped.stdout.take());
    for output in
        [limited.output(), piped.wait_with_output(), create_command(directory.path(), "a.ll -o /dev/full").output()]
    {
        let output = output.unwrap();
        assert!(
            output.status.code() == Some(1) && output.stderr.starts_with(b"ecsel: error: cannot write"),
            "{output:?}"
        );
    }
    assert_eq!(
        (list_file_names(directory.path()).len(), fs::read(directory.path().join("a.o")).unwrap()),
        (2, b"old".into())
    );
}

#[test]
fn an_interrupted_batch_leaves_only_whole_objects() {
    let (directory, text) = (tempfile::tempdir().unwrap(), "@g = constant [4000000 x i8] zeroinitializer");
    fs::write(directory.path().join("a.ll"), text).unwrap();
    let (out, size) = (directory.path().join("out"), Compiler::default().compile(text).unwrap().len() as u64);
    fs::create_dir(&out).unwrap();
    let mut batch = create_command(directory.path(), "--out-dir out").args(["a.ll"; 500]).spawn().unwrap();
    while !list_file_names(&out).iter().any(|name| name.starts_with('.')) {
        assert!(batch.try_wait().unwrap().is_none(), "no file was ever seen being written");
    }
    // SAFETY: `kill` takes no pointers, and the process ID is that of a child process.
    unsafe { libc::kill(batch.id() as i32, libc::SIGTERM) };
    assert_eq!(batch.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(
        list_file_names(&out)
            .iter()
            .all(|name| name.ends_with(".o") && fs::metadata(out.join(name)).unwrap().len() == size)
    );
}

#[test]
fn equal_constants_are_one_value_however_they_are_spelled() {
    let printer = Compiler::new(Options { file_type: FileType::Ir, ..ecsel::OptLevel::O3.into() });
    for (ty, first, second) in [
        ("<2 x i24>", "<i24 1, i24 1>", "splat (i24 1)"),
        ("<7 x i3>", "zeroinitializer", "splat (i3 0)"),
        ("<2 x i65>", "<i65 -1, i65 -1>", "splat (i65 -1)"),
        ("double", "1.5", "0x3FF8000000000000"),
    ] {
        let text = format!(
            "define {ty} @f(i1 %c) {{\n br i1 %c, label %a, label %b\na: br label %c1\nb: br label %c1
            c1: %x = phi {ty} [{first}, %a], [{second}, %b]\n ret {ty} %x\n}}"
        );
        let printed = String::from_utf8(printer.compile(text).unwrap()).unwrap();
        assert!(printed.contains("ret") && !printed.contains("phi"), "{printed}");
    }
}

#[test]
fn assembly_with_implicit_attributes_matches_the_object() {
    let directory = tempfile::tempdir().unwrap();
    for (triple, function) in [
        ("aarch64-linux-gnu", "call void asm \"add x0, x0, :tprel_hi12:v\", \"~{x0}\"()\nret ptr @v"),
        ("x86_64-linux-gnu", "call void asm inteldialect \"mov eax, [rsp + $$4]\", \"~{eax}\"()\nret ptr @v"),
    ] {
        let text = format!("@v = thread_local(localexec) global i8 0\ndefine ptr @f() {{\n{function} }}");
        for (name, file_type) in [("direct.o", FileType::Object), ("a.s", FileType::Assembly)] {
            let options = Options { file_type, triple: Some(triple.into()), ..Options::default() };
            fs::write(directory.path().join(name), ecsel::compile(&*text, &options).unwrap()).unwrap();
        }
        run(Command::new("clang-22").args(["-target", triple, "-c", "a.s"]).current_dir(&directory));
        let [direct, assembled] = ["direct.o", "a.o"].map(|name| {
            run_for_text(Command::new("llvm-readelf-22").args(["-x", ".text", name]).current_dir(&directory))
        });
        assert_eq!(direct, assembled, "{triple}");
    }
}
