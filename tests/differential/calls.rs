//! Random signatures in each calling convention, called across our objects and `llc`'s in both directions.

use crate::support::directory::{TestDirectory, TestResult, ensure};
use crate::support::target::Target;
use fastrand::Rng;
use libtest_mimic::Trial;
use std::fmt::Write;

const SIGNATURES: u64 = 250;
const CONVENTIONS: [&str; 7] =
    ["ccc", "fastcc", "coldcc", "preserve_mostcc", "preserve_allcc", "preserve_nonecc", "win64cc"];

/// The types, separated by `|`. A suffix `:TYPE` gives the memory type where it differs from the value type.
const TYPES: &str = "i1:i8|i8|i16|i32|i32|i64|i64|ptr|i128|i24:i32|i96:i128|i256|half|float|float|double|double|x86_fp80|fp128|\
    <4 x i32>|<2 x double>|<16 x i8>|<2 x float>|<4 x i8>|<2 x i32>|<8 x half>|<1 x i64>|<1 x double>|<3 x float>|<3 x i32>|\
    <8 x float>|<4 x i64>|<8 x i64>|<4 x i1>:<4 x i8>|<16 x i1>:<16 x i8>|{ i64, i64 }|{ i64, double }|{ float, float }|\
    { i64, i64, i64 }|{ <2 x float>, <2 x float> }|[4 x i64]|{ double, double, double }|[5 x double]";

/// Vectors that no psABI defines, and that must be passed as LLVM passes them.
const ODD_VECTOR_TYPES: &str = "i32|i64|double|<1 x i1>:<1 x i8>|<2 x i1>:<2 x i8>|<3 x i1>:<3 x i8>|<4 x i1>:<4 x i8>|\
    <8 x i1>:<8 x i8>|<16 x i1>:<16 x i8>|<32 x i1>:<32 x i8>|<64 x i1>:<64 x i8>|<3 x i8>|<3 x i16>|<3 x i32>|<3 x i64>|\
    <3 x half>|<3 x float>|<3 x double>|<5 x i8>|<5 x float>|<6 x i16>|<7 x i32>|<12 x i8>|<2 x half>|<4 x half>|<16 x half>|\
    <2 x i8>|<2 x i16>|<1 x i8>|<1 x i32>|<1 x float>|<4 x i3>:<4 x i8>|<2 x i24>:<2 x i32>|<32 x i4>:<32 x i8>|<2 x i128>|\
    <3 x i128>|<2 x ptr>|<3 x ptr>";

/// The parameters of one test.
#[derive(Clone, Copy)]
struct Configuration {
    target: Target,
    /// The calling convention of the callees.
    conv: &'static str,
    cpu: &'static str,
    types: &'static str,
}

/// Calls every caller, and prints a hash of the values that it and its callee received.
const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
extern void (*const callers[])(void);
_Alignas(64) unsigned char in[32][64], out[32][64];
int main(void) {
  for (int i = 0; i < 32 * 64; i++) in[i / 64][i % 64] = i % 2 ? 0x90 | i * 7 % 47 : i * 2654435761u >> 13;
  setvbuf(stdout, 0, _IOLBF, 0);
  for (int n = 0; callers[n]; n++) {
    unsigned long hash = 0;
    memset(out, 0, sizeof out);
    callers[n]();
    for (int i = 0; i < 32 * 64; i++) hash = (hash ^ out[i / 64][i % 64]) * 0x100000001b3;
    printf("%lx\n", hash);
  }
}"#;

pub fn create_trials() -> Vec<Trial> {
    let create_trial = |name: &str, configuration: Configuration| {
        let Configuration { target, cpu, .. } = configuration;
        Trial::test(format!("calls::{}::{name}::{cpu}", target.0), move || check(configuration))
    };
    let trial = |target, conv, cpu| create_trial(conv, Configuration { target, conv, cpu, types: TYPES });
    let processors = [
        (Target::HOST, "x86-64"),
        (Target::HOST, "sandybridge"),
        (Target::HOST, "x86-64-v3"),
        (Target::AARCH64, "generic"),
        (Target::RISCV64, "generic-rv64"),
    ];
    let odd_vectors = processors.map(|(target, cpu)| {
        create_trial("odd_vectors", Configuration { target, conv: "ccc", cpu, types: ODD_VECTOR_TYPES })
    });
    let host = CONVENTIONS.iter().flat_map(|conv| ["x86-64", "x86-64-v3"].map(|cpu| trial(Target::HOST, conv, cpu)));
    let aarch64 = ["ccc", "preserve_mostcc"].map(|conv| trial(Target::AARCH64, conv, "generic"));
    host.chain(aarch64).chain([trial(Target::RISCV64, "ccc", "generic-rv64")]).chain(odd_vectors).collect()
}

/// A parameter or result, which is loaded from row `row` of `@in` and stored to the same row of `@out`.
struct PassedValue {
    ty: &'static str,
    stored: &'static str,
    attribute: &'static str,
    row: usize,
}

impl PassedValue {
    fn new(rng: &mut Rng, row: usize, types: &[&'static str]) -> Self {
        let text = types[rng.usize(..types.len())];
        let (ty, stored) = text.split_once(':').unwrap_or((text, text));
        let attribute = if matches!(ty, "i1" | "i8" | "i16") { ["", "zeroext", "signext"][rng.usize(..3)] } else { "" };
        // A `zeroext` or `signext` value is compared at its extended width.
        PassedValue { ty, stored: if attribute.is_empty() || row == 0 { stored } else { "i32" }, attribute, row }
    }

    fn format_address(&self, array: &str) -> String {
        format!("ptr getelementptr (i8, ptr @{array}, i64 {})", 64 * self.row)
    }

    fn load(&self, name: &str) -> String {
        let (Self { ty, stored, .. }, place) = (self, self.format_address("in"));
        match ty == stored {
            true => format!("{name} = load {ty}, {place}\n"),
            false => format!("{name}.wide = load {stored}, {place}\n{name} = trunc {stored} {name}.wide to {ty}\n"),
        }
    }

    fn store(&self, name: &str) -> String {
        let (Self { ty, stored, .. }, place) = (self, self.format_address("out"));
        let extension = if self.attribute == "signext" { "sext" } else { "zext" };
        let store = match ty == stored {
            true => format!("store {ty} {name}, {place}\n"),
            false => {
                format!("{name}.wide = {extension} {ty} {name} to {stored}\nstore {stored} {name}.wide, {place}\n")
            }
        };
        // `llc` may copy a vector from the stack together with its padding, so that is cleared.
        let shape = stored.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')?.split_once(" x "));
        match shape.filter(|(lane_count, _)| !lane_count.parse().is_ok_and(u32::is_power_of_two)) {
            Some((lane_count, lane)) => {
                format!("{store}store volatile i64 0, ptr getelementptr ({lane}, {place}, i64 {lane_count}), align 1\n")
            }
            None => store,
        }
    }
}

/// Returns the IR of the caller, the IR of the callee, and the signature.
fn generate_pair(Configuration { target, conv, types, .. }: Configuration, seed: u64) -> [String; 3] {
    let (mut rng, mut all): (_, Vec<_>) = (Rng::with_seed(seed), types.split('|').collect());
    // `llc` crashes on these with `preserve_nonecc`.
    all.retain(|ty| conv != "preserve_nonecc" || !ty.contains("x i1>"));
    all.retain(|ty| target == Target::HOST || *ty != "x86_fp80");
    // Each signature uses few types, so that it exhausts the argument registers of one class.
    let types: Vec<_> = (0..rng.usize(1..6)).map(|_| all[rng.usize(..all.len())]).collect();
    // With `coldcc`, `llc` restores every register but `rax`, even one that holds the result.
    let result = PassedValue::new(&mut rng, 0, if conv == "coldcc" { &all[..8] } else { &all });
    let params: Vec<_> = (1..rng.usize(1..16)).map(|row| PassedValue::new(&mut rng, row, &types)).collect();
    let list: Vec<_> = params.iter().map(|param| format!("{} {} %p{}", param.ty, param.attribute, param.row)).collect();
    let signature = format!("{conv} {} {} @callee{seed}({})", result.attribute, result.ty, list.join(", "));
    let each = |line: fn(&PassedValue, &str) -> String| {
        params.iter().map(|param| line(param, &format!("%p{}", param.row))).collect::<String>()
    };

    // Values that are live across the call detect a callee that clobbers a callee-saved register.
    let kept = (16..32).map(|row| PassedValue::new(&mut rng, row, &["i64", "double", "<4 x i64>"])).collect::<Vec<_>>();
    let [before, after] = [PassedValue::load, PassedValue::store]
        .map(|line| kept.iter().map(|value| line(value, &format!("%k{}", value.row))).collect::<String>());
    let (loads, stores) = (each(PassedValue::load), each(PassedValue::store));
    let caller = format!(
        "declare {signature}\ndefine void @caller{seed}() {{\n{before}{loads}%r = call {signature}\n{}{after}ret void\n}}\n",
        result.store("%r")
    );
    let callee = format!(
        "define {signature} {{\n{stores}call i32 @sched_yield()\n{}ret {} %r\n}}\n",
        result.load("%r"),
        result.ty
    );
    [caller, callee, signature]
}

fn check(configuration: Configuration) -> TestResult {
    let Configuration { target, cpu, .. } = configuration;
    let (directory, pairs) =
        (TestDirectory::new()?, (0..SIGNATURES).map(|seed| generate_pair(configuration, seed)).collect::<Vec<_>>());
    let shared =
        "@in = external global i8, align 64\n@out = external global i8, align 64\ndeclare i32 @sched_yield()\n";
    let [mut callers, callees] =
        [0, 1].map(|side| pairs.iter().fold(shared.to_owned(), |text, pair| text + &pair[side]));
    let table: String = (0..SIGNATURES).map(|seed| format!("ptr @caller{seed}, ")).collect();
    writeln!(callers, "@callers = constant [{} x ptr] [{table}ptr null]", SIGNATURES + 1)?;
    directory.write("driver.c", DRIVER)?;
    directory.run(&target.format_clang_command("clang-22 -O1 -c driver.c"))?;
    for (side, text) in [("callers", callers), ("callees", callees)] {
        directory.write(&format!("{side}.ll"), text)?;
        // The `vzeroupper` of `llc` would clear what `preserve_allcc` must preserve.
        let llc = "llc-22 -O1 -x86-use-vzeroupper=false";
        for (name, compiler) in [("llc", llc), ("quick", "ecsel --verify -O0"), ("optimised", "ecsel --verify -O2")] {
            directory.run(&format!(
                "{compiler} {} -mcpu={cpu} -filetype=obj -relocation-model=pic {side}.ll -o {name}_{side}.o",
                target.get_codegen_options()
            ))?;
        }
    }
    let output = |callers: &str, callees: &str| {
        directory.run(&target.format_clang_command(&format!(
            "clang-22 -fuse-ld=lld driver.o {callers}_callers.o {callees}_callees.o -o program"
        )))?;
        directory.run(&target.format_run_command("program"))
    };
    let expected = output("llc", "llc")?;
    for (callers, callees) in [("quick", "llc"), ("optimised", "llc"), ("llc", "quick"), ("llc", "optimised")] {
        let actual = output(callers, callees)?;
        let wrong =
            pairs.iter().zip(actual.lines().zip(expected.lines())).filter(|(_, (actual, expected))| actual != expected);
        let mut wrong: Vec<_> = wrong.map(|(pair, _)| pair[2].as_str()).collect();
        wrong.sort_by_key(|signature| signature.len());
        let shown = wrong[..wrong.len().min(5)].join("\n");
        ensure(
            wrong.is_empty(),
            format_args!("{} calls from {callers} to {callees} code go wrong, such as\n{shown}", wrong.len()),
        )?;
    }
    Ok(())
}
