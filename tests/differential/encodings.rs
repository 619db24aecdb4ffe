//! Prints every instruction of the AArch64 and RISC-V tables with random operands, and compares the encodings of
//! ecsel's assembler and `llvm-mc`.

use crate::support::directory::{TestDirectory, TestResult, ensure};
use crate::support::target::Target;
use ecsel_encoding::{Row, Table};
use ecsel_risc::Isa;
use fastrand::Rng;
use libtest_mimic::Trial;

const SAMPLES: usize = 12;
const MAX_REPORTED_FAILURES: usize = 40;

pub fn create_trials() -> Vec<Trial> {
    let (aarch64, riscv64) = (ecsel_aarch64::AArch64::table, ecsel_riscv64::RiscV64::table);
    let extensions = "+m,+a,+f,+d,+c,+zba,+zbb,+zbc,+zbs,+zicond,+zihintpause";
    vec![
        Trial::test("encodings::aarch64", move || {
            compare(Target::AARCH64, "+v8.6a,+aes,+sha2,+sha3,+fullfp16", "", &generate_samples(aarch64())?)
        }),
        Trial::test("encodings::riscv64", move || {
            compare(Target::RISCV64, extensions, ".option norvc", &generate_samples(riscv64())?)
        }),
        Trial::test("encodings::riscv64_compressed", move || {
            compare(Target::RISCV64, extensions, ".option rvc", &generate_compressible(riscv64()))
        }),
    ]
}

/// Returns the instruction of `row` with random operands, or `None` if they are invalid. The registers are distinct,
/// since some instructions require that.
fn generate_sample(table: &Table, row: &Row, rng: &mut Rng) -> Option<String> {
    let word = row.bits | rng.u32(..) & row.mask;
    let mut registers =
        Vec::from_iter(table.fields(row).filter(|field| field.is_register).map(|field| word >> field.shift() & 31));
    let count = registers.len();
    registers.sort_unstable();
    registers.dedup();
    table.print_as(row, word, None).filter(|_| registers.len() == count)
}

fn generate_samples(table: &Table) -> TestResult<Vec<String>> {
    let (mut rng, mut lines) = (Rng::with_seed(1), Vec::new());
    for row in &table.rows {
        let before = lines.len();
        lines.extend((0..100_000).filter_map(|_| generate_sample(table, row, &mut rng)).take(if row.mask == 0 {
            1
        } else {
            SAMPLES
        }));
        ensure(lines.len() > before, format_args!("the row {:#010x} has no valid operands", row.bits))?;
    }
    Ok(lines)
}

/// Generates instructions whose registers and immediates are near the limits of the compressed encodings.
fn generate_compressible(table: &Table) -> Vec<String> {
    let (mut rng, mut lines) = (Rng::with_seed(1), Vec::new());
    for row in table.rows.iter().filter(|row| table.fields(row).all(|field| !field.is_label)) {
        for _ in 0..if row.mask == 0 { 1 } else { 150 } {
            let registers = [0, 1, 2, rng.u32(8..16), rng.u32(8..16), rng.u32(..32)];
            let registers = [(); 2].map(|()| registers[rng.usize(..registers.len())]);
            let number = rng.i64(-33..66) << rng.u32(..5);
            let word = table.fields(row).fold(row.bits, |word, field| match field.is_register {
                true => word | registers[rng.usize(..2)] << field.shift(),
                false => field
                    .encodings(word, number)
                    .chain(field.encodings(word, number & 0xf_ffff))
                    .next()
                    .unwrap_or(word | rng.u32(..) & field.mask()),
            });
            lines.extend(table.print_as(row, word, None));
        }
    }
    lines
}

fn compare(target: Target, features: &str, option: &str, lines: &[String]) -> TestResult {
    let directory = TestDirectory::new()?;
    let source =
        Vec::from_iter([option.into()].into_iter().chain(lines.iter().map(|line| format!("{line}; .balign 4, 0"))));
    directory.write("rows.s", source.join("\n") + "\n")?;
    directory.write("rows.ll", source.iter().map(|line| format!("module asm \"{line}\"\n")).collect::<String>())?;
    directory.run(&format!(
        "llvm-mc-22 -triple={} -mattr={features} -filetype=obj rows.s -o theirs.o",
        target.get_triple()
    ))?;
    directory.run(&format!("ecsel -mtriple={} rows.ll -o ours.o", target.get_triple()))?;
    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        directory.run(&format!("llvm-objcopy-22 -O binary -j .text {name}.o {name}.bin"))?;
        directory.read(&format!("{name}.bin"))
    });
    let (ours, theirs) = (ours?, theirs?);
    let words = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let pairs = words(&ours).into_iter().zip(words(&theirs));
    let wrong = lines.iter().zip(pairs).filter(|(_, (ours, theirs))| ours != theirs).take(MAX_REPORTED_FAILURES);
    let wrong: String =
        wrong.map(|(line, (ours, theirs))| format!("\n`{line}` is {theirs:08x}, not {ours:08x}")).collect();
    ensure(
        wrong.is_empty() && ours.len() == 4 * lines.len() && theirs.len() == ours.len(),
        format_args!("the encodings differ{wrong}"),
    )
}
