//! One compiler for many modules and threads.

use crate::{LEVELS, compile_raw_program, read_ir_programs};
use ecsel::passes::{Extension, Job, Task};
use ecsel::{Cancellation, Compiler, Fault, OptLevel, Options, Report, Source, WaveOptions};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

fn pool(threads: usize) -> Arc<rayon::ThreadPool> {
    Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "ours".into()).build().unwrap())
}

fn functions(count: usize) -> String {
    (0..count).map(|index| format!("define i32 @f{index}() {{ ret i32 {index} }}\n")).collect()
}

#[test]
fn the_output_does_not_depend_on_what_came_before_or_beside_it() {
    let mut programs = read_ir_programs();
    for name in ["exception_tables.cpp", "linkage.c", "function_attributes.c", "inline_assembly.c"] {
        programs.push((name.into(), compile_raw_program(name)));
    }
    for level in LEVELS {
        let fresh = Vec::from_iter(programs.iter().map(|(_, text)| ecsel::compile(&text[..], &level.into()).unwrap()));
        let compiler = Compiler::new(level);
        std::thread::scope(|scope| {
            for step in [1, programs.len() - 1] {
                let (compiler, programs, fresh) = (&compiler, &programs, &fresh);
                scope.spawn(move || {
                    for index in (0..programs.len()).map(|turn| turn * step % programs.len()) {
                        assert!(compiler.compile("define void @f() { br label %0 }").is_err());
                        let (name, text) = &programs[index];
                        assert!(compiler.compile(&text[..]).unwrap() == fresh[index], "{name} at {level:?}");
                    }
                });
            }
        });
    }
}

#[test]
fn the_output_does_not_depend_on_the_size_of_a_wave() {
    for ((name, text), level) in read_ir_programs().iter().zip(LEVELS.into_iter().cycle()) {
        let text = [text, functions(500).as_bytes()].concat();
        let compile = |size| {
            let options = Options { waves: WaveOptions { size, shuffle: None }, ..level.into() };
            Compiler::new(options).with_pool(pool(3)).compile(&text[..]).unwrap()
        };
        let one_at_a_time = compile(1);
        assert!(
            compile(WaveOptions::SHARED) == one_at_a_time && compile(WaveOptions::MODULE) == one_at_a_time,
            "{name}"
        );
    }
}

#[test]
fn a_file_is_compiled_or_named_in_the_error() {
    let path = std::path::Path::new(crate::ROOT).join("examples/primes.ll");
    let compiler = Compiler::default();
    assert_eq!(compiler.compile(&*path).unwrap(), compiler.compile(std::fs::read(&path).unwrap()).unwrap());
    let error = compiler.compile(Source::file("no such file")).unwrap_err();
    assert!(
        matches!(error.fault, Fault::Unavailable(_)) && error.to_string().starts_with("cannot read no such file: ")
    );
}

#[test]
fn all_work_is_done_on_the_callers_pool() {
    let seen = Arc::new(AtomicUsize::new(0));
    let count = seen.clone();
    let watch = move |_: &Job, _: &Task, _: &mut ()| {
        count.fetch_add(usize::from(std::thread::current().name() == Some("ours")), Relaxed);
        Ok::<_, Fault>(())
    };
    let compiler = Compiler::default().with_pool(pool(2)).with(Extension::pass("watch", watch).after("emit"));
    for count in [1, 1000] {
        compiler.compile(functions(count)).unwrap();
    }
    assert_eq!(seen.load(Relaxed), 1001);
}

#[test]
fn a_stream_holds_one_module_for_each_thread_and_goes_on_after_a_failure() {
    let (drawn, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let sources = (0..200).map(|index| {
        drawn.fetch_add(1, Relaxed);
        (index, if index == 7 { "nonsense".into() } else { functions(index % 5) })
    });
    Compiler::default().with_pool(pool(3)).compile_all(sources, &Cancellation::default(), |finished| {
        let mut results = results.lock().unwrap();
        assert!(drawn.load(Relaxed) <= results.len() + 3);
        results.push((finished.key, finished.output.is_ok(), finished.count));
    });
    let mut results = results.into_inner().unwrap();
    assert_eq!(results.iter().map(|result| result.2).sum::<usize>(), 200 * 201 / 2);
    results.sort_unstable();
    assert!(results.iter().map(|&(key, is_ok, _)| (key, is_ok)).eq((0..200).map(|index| (index, index != 7))));
}

#[test]
fn cancelling_ends_the_module_in_flight_and_an_endless_stream() {
    for level in [OptLevel::O2, OptLevel::O3] {
        let (cancellation, seen) = (Cancellation::default(), Arc::new(AtomicUsize::new(0)));
        let (switch, count) = (cancellation.clone(), seen.clone());
        let cancel = move |_: &Job, _: &Task, _: &mut ()| {
            count.fetch_add(1, Relaxed);
            switch.cancel();
            Ok::<_, Fault>(())
        };
        let compiler = Compiler::new(level).with_pool(pool(2)).with(Extension::pass("cancel", cancel).after("verify"));
        let error = compiler.compile_with(functions(2000), &cancellation, &mut Report::default()).unwrap_err();
        assert!(error.fault == Fault::Cancelled && seen.load(Relaxed) < 100);
        assert!(compiler.compile(functions(10)).is_ok());
    }
    let cancellation = Cancellation::default();
    Compiler::default().compile_all((0..).map(|index| (index, functions(1))), &cancellation, |finished| {
        if finished.count == 20 {
            cancellation.cancel();
        }
    });
}
