//! JIT latency: building, compiling, mapping, calling and freeing a small function.

use criterion::{Criterion, criterion_group, criterion_main};
use ecsel::build::{ModuleBuilder, Predicate, Signature, Type};
use ecsel::jit::JitOptions;
use ecsel::{Compiler, Fault, OptLevel};

/// A loop that hashes an array, in 50 instructions.
fn build() -> Result<ModuleBuilder, Fault> {
    let module = ModuleBuilder::new("bench");
    let mut f = module.define(module.declare("hash", &Signature::new(Type::I64, &[Type::PTR, Type::I64]))?)?;
    let (data, len, [test, body, exit]) = (f.param(0)?, f.param(1)?, [(); 3].map(|()| f.add_block()));
    f.br(test)?;
    f.position_at_end(test)?;
    let (index, hash) = (f.phi(Type::I64)?, f.phi(Type::I64)?);
    let has_more = f.compare(Predicate::ULT, index, len)?;
    f.cond_br(has_more, body, exit)?;
    f.position_at_end(body)?;
    let address = f.gep(Default::default(), Type::I64, data, &[index.into()])?;
    let (word, mut mixed) = (f.load(Type::I64, address)?, hash.into());
    for round in 0..10u64 {
        let (sum, high) = (f.add(mixed, word)?, f.lshr(mixed, 20 + round)?);
        let folded = f.xor(sum, high)?;
        mixed = f.mul(folded, 0x9e37_79b9 + 2 * round)?;
    }
    let next = f.add(index, 1u64)?;
    f.br(test)?;
    for (phi, later) in [(index, next), (hash, mixed)] {
        f.add_incoming(phi, 0u64, f.entry())?;
        f.add_incoming(phi, later, body)?;
    }
    f.position_at_end(exit)?;
    f.ret(hash)?;
    assert_eq!(f.body().insts.len() - f.body().param_count, 50);
    f.finish()?;
    Ok(module)
}

#[allow(unsafe_code)]
fn jit(criterion: &mut Criterion) {
    let built = || build().expect("the function is valid");
    let mut group = criterion.benchmark_group("50 instructions");
    group.bench_function("build", |bencher| bencher.iter(built));
    for level in [OptLevel::O0, OptLevel::O2, OptLevel::O3] {
        let (compiler, options) = (Compiler::new(level), JitOptions::default());
        group.bench_function(format!("build and compile at {level:?}"), |bencher| {
            bencher.iter(|| compiler.compile(built()).expect("it compiles"));
        });
        group.bench_function(format!("build, JIT, call and free at {level:?}"), |bencher| {
            // SAFETY: the function has this type, and reads the one word that it is given.
            bencher.iter(|| unsafe {
                let module = compiler.jit(built(), &options).expect("it compiles");
                module.function::<extern "C" fn(&u64, usize) -> u64>("hash").expect("it is exported")(&7, 1)
            });
        });
    }
    group.finish();
}

criterion_group!(benches, jit);
criterion_main!(benches);
