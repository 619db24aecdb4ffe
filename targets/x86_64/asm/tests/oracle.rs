//! Checks every row of the table, at every size, mode and kind of operand, against GNU as and objdump.

use std::fmt::Write;
use std::process::Command;

use ecsel_x86_asm::{Cond, Dialect, Form, Inst, Mem, Mode, Number, Prefix, Segment, Size, parse};

const MEMORY: [Mem; 9] = [
    Mem::new(0, 0),
    Mem::new(4, 8),
    Mem::new(13, 0),
    Mem::new(12, -129),
    Mem::new(Mem::RIP, 64),
    Mem { segment: Segment::Fs, ..Mem::new(Mem::NONE, 40) },
    Mem::indexed(5, 12, 3, 0),
    Mem::indexed(9, 3, 0, 127),
    Mem::indexed(Mem::NONE, 13, 2, 4),
];

/// Applies the tied-register and `xmm0` constraints of the form to `inst`.
fn constrain(mut inst: Inst) -> Inst {
    let info = inst.form.info();
    let in_memory = |position: Option<u8>| usize::from(inst.mem.is_some() && position.is_some());
    let (defs, uses) =
        (usize::from(info.defs) - in_memory(info.rm_def), usize::from(info.uses) - in_memory(info.rm_use));
    for def in 0..usize::from(info.tied(inst.mode)).min(defs) {
        inst.regs[defs + def] = inst.regs[def];
    }
    if info.uses_xmm0 && inst.mode == Mode::Sse {
        inst.regs[defs + uses - 1] = 0;
    }
    inst
}

fn samples() -> Vec<Inst> {
    let mut all = Vec::new();
    for form in Form::all() {
        let info = form.info();
        let sizes = if form.sizes().is_empty() { &[Size::D] } else { form.sizes() };
        let registers = [[0, 1, 2, 3], [6, 7, 5, 4], [9, 2, 15, 1], [2, 11, 7, 14], [1, 6, 10, 8]];
        let addresses = MEMORY.into_iter().filter(|mem| !info.vector_index || mem.index != Mem::NONE).map(Some);
        let memory_operands =
            addresses.filter(|_| info.takes_memory).chain([None; 5].into_iter().filter(|_| info.takes_register));
        let immediates: &[i64] = match form {
            Form::MOV_r_i => &[0, -1, 0xFFFF_FFFF, 0x1234_5678_9ABC],
            Form::JCC | Form::JMP_rel => &[5, -100, 1000],
            Form::INT => &[0x80],
            _ if info.has_immediate => &[1, -2, 0x1234],
            _ => &[1],
        };
        for (mem, regs) in memory_operands.zip(registers.into_iter().cycle()) {
            for mode in Mode::ALL.into_iter().filter(|&mode| form.has_mode(mode)) {
                for (&size, &imm) in sizes.iter().flat_map(|size| immediates.iter().map(move |imm| (size, imm))) {
                    let cond = Cond::from_bits(all.len() as u8);
                    all.push(constrain(Inst { form, size, mode, cond, prefix: Prefix::empty(), regs, mem, imm }));
                }
            }
        }
    }
    all.push(Inst::new(Form::XADD, Size::W).with_mem(MEMORY[6]).with_prefix(Prefix::LOCK));
    all.push(Inst::new(Form::MOVS, Size::Q).with_prefix(Prefix::REP));
    all.push(Inst::new(Form::JMP_rm, Size::Q).with_prefix(Prefix::NOTRACK));
    all.push(Inst::new(Form::LEA, Size::D).with_mem(MEMORY[7]).with_prefix(Prefix::ADDR32));
    all
}

/// Assembles each of `lines` in a 16-byte slot, and returns the length and the disassembly of each.
fn disassemble(lines: impl Iterator<Item = String>) -> Vec<(usize, String)> {
    let directory = tempfile::tempdir().unwrap();
    let source: String = lines.map(|line| line + "\n.p2align 4, 0xd6\n").collect();
    std::fs::write(directory.path().join("a.s"), source).unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(&directory).output().expect(program);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    run("as", &["a.s", "-o", "a.o"]);
    let listing = run("objdump", &["-dz", "-Mintel", "--insn-width=16", "a.o"]);
    let rows = listing.lines().filter_map(|line| line.split_once("0:\t")?.1.split_once('\t'));
    let without_comment = |text: &str| text.split('#').next().unwrap().trim().to_owned();
    rows.map(|(bytes, text)| (bytes.split_whitespace().count(), without_comment(text))).collect()
}

fn directives(mut bytes: Vec<u8>, inst: &Inst) -> String {
    inst.append_to(&mut bytes);
    bytes.iter().map(|byte| format!(".byte {byte};")).collect()
}

#[test]
fn encoder_and_printer_agree_with_binutils() {
    let samples = samples();
    let expected = disassemble(samples.iter().map(Inst::to_string));
    let actual = disassemble(samples.iter().map(|inst| directives(Vec::new(), inst)));
    assert_eq!((actual.len(), expected.len()), (samples.len(), samples.len()));
    let mut report = String::new();
    for ((inst, actual), expected) in samples.iter().zip(actual).zip(expected) {
        // These have an equivalent row that the assembler may prefer because it is shorter.
        let has_equivalent_row = ["MOV", "PUSH", "POP_"].iter().any(|start| inst.form.name().starts_with(start));
        let short_exchange = inst.form == Form::XCHG && expected.0 < actual.0;
        if !short_exchange && (actual.1 != expected.1 || (actual.0 > expected.0 && !has_equivalent_row)) {
            writeln!(report, "{:?}: `{inst}` is {expected:?}, but we encode {actual:?}", inst.form).unwrap();
        }
    }
    assert!(report.is_empty(), "{report}");
}

fn number(text: &str) -> Result<Number, String> {
    let digits = text.trim_start_matches(['+', '-']);
    let value = digits.strip_prefix("0x").map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16));
    let value = value.map_err(|_| format!("`{text}` is not a number"))? as i64;
    Ok(Number::Known(if text.starts_with('-') { -value } else { value }))
}

fn reassemble(text: &str, dialect: Dialect) -> String {
    let parsed = parse(text, dialect, &mut number).unwrap_or_else(|error| panic!("{text}: {error}"));
    directives(parsed.prefixes, &parsed.inst.unwrap())
}

/// The printer's AT&T syntax and objdump's Intel syntax must both parse back to the same instruction.
#[test]
fn the_parser_reads_every_row_in_both_dialects() {
    let mut samples = samples();
    samples.retain(|inst| !inst.to_string().contains("\t."));
    let expected = disassemble(samples.iter().map(|inst| directives(Vec::new(), inst)));
    let att = disassemble(samples.iter().map(|inst| reassemble(&inst.to_string(), Dialect::Att)));
    // objdump specifies the size of a string instruction only in its operands.
    let is_string = |text: &str| text.contains("s:[r") && !text.contains("fs:");
    let intel =
        expected.iter().map(|(_, text)| if is_string(text) { "nop".into() } else { reassemble(text, Dialect::Intel) });
    for (((_, expected), (_, att)), (_, intel)) in expected.iter().zip(att).zip(disassemble(intel)) {
        assert_eq!(expected, &att);
        assert!(*expected == intel || is_string(expected), "`{expected}` became `{intel}`");
    }
}

#[test]
fn aliases_match_binutils() {
    let lines = "sall %eax; shldq %rax, %rbx; imul $3, %ecx; test (%rax), %ebx; xchg (%rdi), %al; fxch; fsubp; fsubrp; \
        fdiv %st(2); fsubp %st(2); fucomip %st(1); fnstsw; fildq 8(%rsp); cmpltps %xmm1, %xmm2; vcmpge_oqsd %xmm1, %xmm2, %xmm3; \
        pclmulhqlqdq %xmm1, %xmm2; pblendvb %xmm1, %xmm2; cqo; cltq; movzx %al, %ecx; movsbl %ah, %ecx; movd %rax, %xmm1; \
        movabs $1, %rax; cmovnbl %eax, %ecx; cmovl %eax, %ecx; setnz %al; rep movsb (%rsi), (%rdi); inb (%dx), %al; \
        bt $3, (%rax); mov (,%rax), %ebx; lock incl %gs:8; push %rax; call *8(%rax); pushf; lea (%eax,%ebx,2), %ecx";
    let lines = || lines.split("; ");
    let actual = disassemble(lines().map(|line| reassemble(line, Dialect::Att)));
    for (actual, expected) in actual.iter().zip(disassemble(lines().map(String::from))) {
        assert_eq!(actual.1, expected.1);
    }
}

#[test]
fn unencodable_instructions_are_rejected() {
    for (text, dialect, error) in [
        ("mov %ah, %sil", Dialect::Att, "`mov` with these operands"),
        ("addq $0x80000000, %rax", Dialect::Att, "`addq` with these operands"),
        ("inc [rax]", Dialect::Intel, "the size of the memory operand of `inc` is ambiguous"),
        ("vaddps zmm0, zmm1, zmm2", Dialect::Intel, "the AVX-512 register `zmm0`"),
        ("mov (%rax,%rsp,2), %eax", Dialect::Att, "an address with these registers cannot be encoded"),
        ("frobnicate", Dialect::Att, "the instruction `frobnicate`"),
    ] {
        assert_eq!(parse(text, dialect, &mut number).unwrap_err(), error);
    }
}
