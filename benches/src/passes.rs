//! The time of each pass, and of the whole compilation, on one core.
//!
//! A pass depends on the preceding passes, so each sample compiles the whole module and counts only that pass. The
//! cache state is therefore that of a real compilation.

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use ecsel::{Cancellation, Compiler, OptLevel, Options, Report};
use ecsel_benches::{Flow, Program, Target, name};
use std::time::Duration;

fn pass_times(bitcode: &[u8], options: &Options) -> Vec<(&'static str, Duration)> {
    let (compiler, mut report) = (Compiler::new(options.clone()), Report::default());
    compiler.compile_with(bitcode, &Cancellation::default(), &mut report).expect("the module compiles");
    report.times()
}

fn passes(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().expect("no pool exists yet");
    for (flow, level) in [(Flow::Debug, OptLevel::O0), (Flow::Opt, OptLevel::O2), (Flow::Raw, OptLevel::O3)] {
        let path = Program::Lua.build_bitcode(Target::X86_64, flow).expect("the program builds");
        let bitcode = std::fs::read(path).expect("it has been written");
        let mut options = Options::from(level);
        let mut group = criterion.benchmark_group(name(flow));
        group.sample_size(20).sampling_mode(SamplingMode::Flat);
        group.bench_function("whole", |bencher| bencher.iter(|| pass_times(&bitcode, &options)));

        options.inspection.time_passes = true;
        for (pass, _) in pass_times(&bitcode, &options) {
            group.bench_function(pass, |bencher| {
                bencher.iter_custom(|count| {
                    let times = (0..count).flat_map(|_| pass_times(&bitcode, &options));
                    times.filter(|(name, _)| *name == pass).map(|(_, time)| time).sum()
                });
            });
        }
        group.finish();
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = passes
}
criterion_main!(benches);
