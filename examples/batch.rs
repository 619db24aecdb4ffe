//! A batch build on a pool of our own, with progress, that stops at the first failure:
//! `cargo run --example batch [FILE...]` writes `FILE.o` beside each file.
//!
//! Without files it compiles a thousand generated modules, and writes nothing.

use ecsel::{Cancellation, Compiler, Fault, Finished, OptLevel, Source};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

fn main() -> Result<ExitCode, rayon::ThreadPoolBuildError> {
    let pool = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("compiler {index}")).build()?;
    let compiler = Compiler::new(OptLevel::O2).with_pool(Arc::new(pool));

    let files = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let total = if files.is_empty() { 1000 } else { files.len() };
    // The stream is drawn as threads become free, so it never has to be in memory as a whole.
    let sources = (0..total).map(|index| match files.get(index) {
        Some(path) => (Some(path), Source::file(path)),
        None => (None, format!("define i32 @f{index}() {{ ret i32 {index} }}").into()),
    });

    let cancellation = Cancellation::default();
    compiler.compile_all(sources, &cancellation, |Finished { key: path, output, count, .. }| {
        let write = |object| path.map_or(Ok(()), |path| std::fs::write(path.with_added_extension("o"), object));
        match output.and_then(|object| Ok(write(object).map_err(Fault::unavailable)?)) {
            Ok(()) if count % 250 == 0 || count == total => println!("{count} of {total}"),
            Err(error) if error.fault != Fault::Cancelled => {
                eprintln!("{}: {error}", path.map_or("a generated module".into(), |path| path.to_string_lossy()));
                cancellation.cancel();
            }
            _ => {}
        }
    });
    Ok(if cancellation.is_cancelled() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
