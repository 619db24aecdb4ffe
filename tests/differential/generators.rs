//! Runs the fuzzers' checks on fixed seeds.

use crate::seeds::{check_seeds, get_seeds};
use crate::support::directory::{TestResult, ensure};
use crate::support::inputs::{ROOT, compile_raw_program, compile_to_bitcode, read_ir_programs};
use ecsel_checks::sources::{Language, check_program};
use ecsel_checks::{TARGETS, seeded_bytes};
use libtest_mimic::Trial;
use std::ops::Range;

/// The number of programs that are linked and run together on an emulated target.
const BATCH_SIZE: usize = 16;

pub fn create_trials() -> Vec<Trial> {
    let create_trial = |name: &str, check: fn() -> TestResult| Trial::test(format!("generators::{name}"), check);
    vec![
        create_trial("programs_agree_with_the_interpreter", check_against_interpreter),
        create_trial("programs_agree_with_llc_on_every_target", check_against_llc),
        create_trial("each_pass_refines_its_input", || {
            check_seeds(0..40, |seed| ecsel_checks::passes(&generate_input(seed)))
        }),
        create_trial("source_programs_in_cpp_agree_with_clang", || check_source_programs(Language::Cpp, 0..6)),
        create_trial("source_programs_in_rust_agree_with_rustc", || check_source_programs(Language::Rust, 0..3)),
        create_trial("high_register_pressure_passes_the_allocation_checker", || {
            check_seeds(0..18, |seed| ecsel_checks::allocation(&generate_input(seed)))
        }),
        create_trial("text_and_bitcode_round_trip", check_round_trips),
        create_trial("mutated_modules_and_assembly_are_compiled_or_rejected", check_mutated_inputs),
    ]
}

/// Generates the bytes that a fuzzer would pass to a check.
fn generate_input(seed: u64) -> Vec<u8> {
    seeded_bytes(seed, [21, 60, 141, 400][seed as usize / 2 % 4] + seed as usize % 6)
}

fn check_against_interpreter() -> TestResult {
    let (mut program_count, mut finished_count) = (0, 0);
    check_seeds(0..200, |seed| {
        program_count += 1;
        finished_count += usize::from(ecsel_checks::programs(&generate_input(seed)));
    })?;
    let message = format!("only {finished_count} of {program_count} programs finished within the step limit");
    ensure(10 * finished_count >= 9 * program_count, message)
}

fn check_against_llc() -> TestResult {
    for target in TARGETS {
        for seeds in Vec::from_iter(get_seeds(0..8)).chunks(BATCH_SIZE) {
            let inputs = Vec::from_iter(seeds.iter().copied().map(generate_input));
            let program_count = ecsel_checks::programs_on(target, &Vec::from_iter(inputs.iter().map(Vec::as_slice)));
            ensure(program_count > 0, format_args!("no program of the seeds {seeds:?} ran"))?;
        }
    }
    Ok(())
}

fn check_source_programs(language: Language, default_seeds: Range<u64>) -> TestResult {
    check_seeds(default_seeds, |seed| check_program(language, seed).unwrap_or_else(|error| panic!("{error}")))
}

fn check_round_trips() -> TestResult {
    read_ir_programs().iter().for_each(|(_, text)| ecsel_checks::round_trip(text));
    ecsel_checks::round_trip(&compile_raw_program("exception_tables.cpp"));
    check_seeds(0..8, |seed| ecsel_checks::text_and_bitcode(&generate_input(seed)))
}

/// Mutates a copy of `original`: truncates it, changes bytes, or copies a range to another offset.
fn mutate_bytes(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut rng, mut copy) = (fastrand::Rng::with_seed(seed), original.to_vec());
    for _ in 0..rng.u32(1..4) {
        let [offset, from] = [0, 0].map(|_| rng.usize(..copy.len()));
        match rng.u8(..12) {
            0 => copy.truncate(offset + 1),
            1..=5 => copy[offset] ^= 1 << rng.u8(..8),
            6..=8 => copy[offset] = copy[from],
            _ => {
                let len = rng.usize(..12).min(copy.len() - offset.max(from));
                copy.copy_within(from..from + len, offset);
            }
        }
    }
    copy
}

fn check_mutated_inputs() -> TestResult {
    let small = "struct s { int a; float b; }; static int t[3] = {1, 2}; int f(struct s *p, int n) { while (n--) p[n].b += t[n % 3]; return p->a; }";
    let mut modules = vec![
        compile_to_bitcode("a.c", "-O2 -g", small),
        compile_to_bitcode("a.c", "-O0 -g -S", small),
        compile_raw_program("linkage.c"),
    ];
    modules.push(std::fs::read(format!("{ROOT}/engine/reader/tests/sample.ll")).unwrap());
    let assembly = b"1: movl $$3+4*2, %eax; lea 8(%rdi,%rsi,4), ${0:q}\n.rept 2\n addq $2, $0\n.endr\n jnz 1b\n\
        .pushsection .data,\"aw\"\n.balign 8\nx: .quad x-., $3\n.ascii \"a\\n\"\n.popsection\n.macro m a\n.byte \\a\n.endm\nm 1\n";
    check_seeds(0..2000, |seed| {
        ecsel_checks::any_module(&mutate_bytes(&modules[seed as usize % modules.len()], seed));
        ecsel_checks::assembly(&mutate_bytes(assembly, seed));
    })
}
