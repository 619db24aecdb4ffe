//! Checks for arbitrary input: it may be rejected with any error, but must not cause a panic, a hang or a crash.

use crate::{LEVELS, TARGETS, compiler, options};
use ecsel::{Compiler, Error, Fault, FileType, OptLevel, Options};
use std::sync::LazyLock;

/// One compiler for each level and target. Every fifth one emits assembly.
static COMPILERS: LazyLock<Vec<Compiler>> = LazyLock::new(|| {
    let all = LEVELS.into_iter().flat_map(|level| TARGETS.map(|target| options(level, target)));
    let kinds = [FileType::Object, FileType::Object, FileType::Object, FileType::Object, FileType::Assembly];
    all.zip(kinds.into_iter().cycle()).map(|(options, file_type)| compiler(Options { file_type, ..options })).collect()
});

fn assert_no_internal_error(result: Result<Vec<u8>, Error>) -> Option<Vec<u8>> {
    result.inspect_err(|error| assert!(!matches!(error.fault, Fault::Bug(_)), "{error}")).ok()
}

/// Compiles `input` as text or bitcode. Its length selects the level and the target.
pub fn any_module(input: &[u8]) {
    assert_no_internal_error(COMPILERS[input.len() / 4 % COMPILERS.len()].compile(input));
}

/// Assembles `text` as module-level assembly, and as inline assembly with operands.
pub fn assembly(text: &[u8]) {
    let quoted = String::from_iter(text.iter().map(|byte| format!("\\{byte:02X}")));
    let dialect = ["", "", "inteldialect"][text.len() / 3 % 3];
    let inside = format!(
        "@v = global i64 0\ndefine i64 @f(i32 %x, ptr %p) {{
            %r = call i64 asm sideeffect {dialect} \"{quoted}\", \"=r,r,*m,i,i\"(i32 %x, ptr elementtype(i64) %p, i64 7, ptr @v)
            ret i64 %r }}"
    );
    for module in [format!("module asm \"{quoted}\""), inside] {
        assert_no_internal_error(COMPILERS[text.len() % TARGETS.len()].compile(module));
    }
}

/// Checks that a printed module can be read, and that printing and reading then reach a fixpoint.
pub fn round_trip(input: &[u8]) {
    static PRINTER: LazyLock<Compiler> = LazyLock::new(|| {
        let mut options = options(OptLevel::O2, TARGETS[0]);
        options.inspection.stop_after = Some("verify".into());
        compiler(options)
    });
    let Some(first) = assert_no_internal_error(PRINTER.compile(input)) else { return };
    let reprint = |text: &[u8]| {
        PRINTER
            .compile(text)
            .unwrap_or_else(|error| panic!("{error} at {:?}\n{}", error.location, String::from_utf8_lossy(text)))
    };
    let second = reprint(&first);
    assert_eq!(String::from_utf8_lossy(&reprint(&second)), String::from_utf8_lossy(&second));
}
