//! Matches a mnemonic and its operands to a row of the instruction table.

use crate::encode::Imm;
use crate::syntax::{Bank, Operand, RegKind};
use crate::{Class, Cond, Dialect, Form, Inst, Mem, Mode, Number, Parsed, Prefix, Size, WINDOW, gpr};
use std::collections::BTreeMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryArgument {
    /// The address, without its displacement.
    pub mem: Mem,
    pub disp: Number,
    /// The size that an Intel `ptr` keyword specifies.
    pub bytes: Option<u32>,
    pub address_size: Option<Size>,
    pub vector_index: Option<Bank>,
    /// The operand is only an expression, so it may also be a branch target.
    pub is_expression_only: bool,
}

impl Default for MemoryArgument {
    fn default() -> Self {
        let (mem, disp) = (Mem::new(Mem::NONE, 0), Number::Known(0));
        Self { mem, disp, bytes: None, address_size: None, vector_index: None, is_expression_only: false }
    }
}

/// A parsed operand.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    Register(Bank, u8),
    Stack(u8),
    Memory(MemoryArgument),
    Immediate(Number),
}

/// Maps each mnemonic stem to its forms, each with the size that the stem implies.
type Stems = BTreeMap<&'static str, Vec<(Form, Option<Size>)>>;

/// The stems in AT&T syntax and in Intel syntax.
static STEMS: LazyLock<[Stems; 2]> = LazyLock::new(|| {
    let mut stems = [Stems::new(), Stems::new()];
    for form in Form::all() {
        let syntax = form.syntax();
        for (stems, mnemonics) in stems.iter_mut().zip([syntax.att, syntax.intel]) {
            for (index, stem) in mnemonics.split(',').enumerate() {
                // `movd` also moves 64-bit registers.
                let size = (mnemonics.contains(',') && stem != "movd").then(|| syntax.sizes[index]);
                stems.entry(stem.trim_end_matches('*')).or_default().push((form, size));
            }
        }
    }
    stems
});

/// The predicates of `cmpps`, `cmppd`, `cmpss` and `cmpsd`, indexed by immediate.
#[rustfmt::skip]
const PREDICATES: [&str; 32] = [
    "eq", "lt", "le", "unord", "neq", "nlt", "nle", "ord", "eq_uq", "nge", "ngt", "false", "neq_oq", "ge", "gt", "true",
    "eq_os", "lt_oq", "le_oq", "unord_s", "neq_us", "nlt_uq", "nle_uq", "ord_s", "eq_us", "nge_uq", "ngt_uq",
    "false_os", "neq_os", "ge_oq", "gt_oq", "true_us",
];

/// Returns the canonical mnemonic for the alias `mnemonic`, and the immediate that the alias implies.
fn canonicalize_mnemonic(mnemonic: &str) -> (String, Option<i64>) {
    let (v, unprefixed) = mnemonic.split_at(usize::from(mnemonic.starts_with('v')));
    if let Some((predicate, kind)) =
        unprefixed.strip_prefix("cmp").and_then(|rest| rest.split_at_checked(rest.len().checked_sub(2)?))
        && let Some(number) = PREDICATES.iter().position(|&known| known == predicate)
    {
        return (format!("{v}cmp{kind}"), Some(number as i64));
    }
    let halves = ["pclmullqlqdq", "pclmulhqlqdq", "pclmullqhqdq", "pclmulhqhqdq"];
    if let Some(index) = halves.iter().position(|&known| known == unprefixed) {
        return (format!("{v}pclmulqdq"), Some([0x00, 0x01, 0x10, 0x11][index]));
    }
    let renamed = match mnemonic {
        "wait" => "fwait",
        "ud2a" => "ud2",
        "pushf" => "pushfq",
        "popf" => "popfq",
        "loopz" => "loope",
        "loopnz" => "loopne",
        "fcompi" => "fcomip",
        "fucompi" => "fucomip",
        "fildq" => "fildll",
        "fistpq" => "fistpll",
        "fisttpq" => "fisttpll",
        "fxsaveq" => "fxsave64",
        "fxrstorq" => "fxrstor64",
        "fstsw" | "fstcw" | "fstenv" | "fsave" | "fclex" | "finit" => return (format!("fn{}", &mnemonic[1..]), None),
        _ if mnemonic.starts_with("sal") => return (mnemonic.replace("sal", "shl"), None),
        _ if mnemonic.starts_with("movabs") => return (mnemonic.replace("abs", ""), None),
        _ => mnemonic,
    };
    (renamed.into(), None)
}

/// Returns the full operand lists, in Intel order, that `arguments` with implicit operands omitted may denote.
fn expand_implicit_operands(mnemonic: &str, arguments: &[Argument]) -> Vec<Vec<Argument>> {
    let is = |stems: &[&str]| stems.iter().any(|stem| mnemonic.starts_with(stem));
    let (top, below) = (Argument::Stack(0), Argument::Stack(1));
    match *arguments {
        [] if is(&["fnstsw"]) => vec![vec![Argument::Register(Bank::Gpr(Size::W), gpr::RAX)]],
        [] if is(&["f"]) => vec![vec![below], vec![below, top], vec![top, below]],
        [other @ Argument::Stack(_)] => vec![vec![top, other], vec![other, top]],
        [Argument::Stack(0), other @ Argument::Stack(_)] if is(&["fxch", "fcom", "fucom"]) => vec![vec![other]],
        [a, b] if is(&["shld", "shrd"]) => vec![vec![a, b, Argument::Register(Bank::Gpr(Size::B), gpr::RCX)]],
        [a] if is(&["sh", "sar", "ro", "rc"]) => vec![vec![a, Argument::Immediate(Number::Known(1))]],
        [a, b @ Argument::Immediate(_)] if is(&["imul"]) => vec![vec![a, a, b]],
        [a, b] if is(&["test", "xchg"]) => vec![vec![b, a]],
        [a, b] if is(&["blendv", "pblendvb", "sha256rnds2"]) => vec![vec![a, b, Argument::Register(Bank::Xmm, 0)]],
        _ => Vec::new(),
    }
}

/// Returns every combination of form, size, mode and condition that `mnemonic` matches in `stems`.
fn find_candidates(stems: &Stems, mnemonic: &str, allows_suffix: bool) -> Vec<Inst> {
    let mut instructions = Vec::new();
    for (name, has_v) in [(Some(mnemonic), false), (mnemonic.strip_prefix('v'), true)] {
        let splits = name.into_iter().flat_map(|name| (1..=name.len()).filter_map(|len| name.split_at_checked(len)));
        for (forms, ending) in splits.filter_map(|(stem, ending)| Some((stems.get(stem)?, ending))) {
            for &(form, implied) in forms {
                let mut interpretations = vec![(Cond::O, ending)];
                if form.encoding().cond_mask != 0 {
                    let splits = (1..=ending.len()).filter_map(|len| ending.split_at_checked(len));
                    interpretations = splits.filter_map(|(cond, suffix)| Some((Cond::parse(cond)?, suffix))).collect();
                }
                let has_sse_encoding = form.has_mode(Mode::Sse);
                let modes = Mode::ALL
                    .into_iter()
                    .filter(|&mode| form.has_mode(mode) && has_v == (has_sse_encoding && mode != Mode::Sse));
                for (mode, &(cond, suffix)) in
                    modes.flat_map(|mode| interpretations.iter().map(move |reading| (mode, reading)))
                {
                    let sizes = if form.sizes().is_empty() { &[Size::D] } else { form.sizes() };
                    let fits = |size: Size| match suffix {
                        _ if implied.is_some_and(|implied| implied != size) => false,
                        "" => true,
                        _ if !allows_suffix || implied.is_some() => false,
                        "x" | "y" => form.syntax().width_suffix && (suffix == "y") == (mode == Mode::Vex256),
                        "b" if form == Form::SETCC => true,
                        _ => !form.sizes().is_empty() && suffix.chars().eq([size.suffix()]),
                    };
                    let sizes = sizes.iter().filter(|&&size| fits(size));
                    instructions.extend(sizes.map(|&size| Inst::new(form, size).with_mode(mode).with_cond(cond)));
                }
            }
        }
    }
    instructions
}

fn immediate_fits(inst: &Inst, value: i64) -> bool {
    let row = inst.form.encoding();
    let bits = match (row.imm, inst.size) {
        (Imm::Full, Size::Q) => return true,
        (Imm::Sized, size) if size == Size::Q || inst.form.sizes().is_empty() => return i32::try_from(value).is_ok(),
        (Imm::Sized | Imm::Full, size) => 8 * size.bytes(),
        (Imm::Word, _) => 16,
        _ => 8,
    };
    (-1 << bits..1 << bits).contains(&value)
}

/// Binds `arguments` to the operands of `inst`. Returns `None` if they do not match its form.
fn bind_operands(mut inst: Inst, arguments: &[Argument]) -> Option<Parsed> {
    let (syntax, info, size, mode) = (inst.form.syntax(), inst.form.info(), inst.size, inst.mode);
    if syntax.operands(mode).count() != arguments.len() {
        return None;
    }
    let has_memory = arguments.iter().any(|argument| matches!(argument, Argument::Memory(_)));
    let mut parsed = Parsed::default();
    for (operand, &argument) in syntax.operands(mode).zip(arguments) {
        match (operand, argument) {
            (Operand::RegOrMem(field), Argument::Register(bank, number)) => {
                // Where a vector instruction or `crc32` takes a 32-bit register, the 64-bit name is equivalent.
                let is_lenient = field.register? == RegKind::AtLeastD
                    || (field.register? == RegKind::Fixed(Size::D) && info.classes.contains(&Class::Xmm));
                if bank != field.register?.bank(size, mode) && !(is_lenient && bank == Bank::Gpr(Size::Q)) {
                    return None;
                }
                let slots = field.slots[usize::from(has_memory)];
                (0..4).filter(|slot| slots >> slot & 1 != 0).for_each(|slot| inst.regs[slot] = number);
            }
            (Operand::RegOrMem(field), Argument::Memory(memory)) => {
                let bytes = info.memory_bytes(size, mode);
                if !field.memory
                    || (memory.is_expression_only && syntax.indirect)
                    || memory.vector_index != field.index.map(|kind| kind.bank(size, mode))
                    || memory.bytes.is_some_and(|stated| stated != bytes && bytes != 0 && field.index.is_none())
                {
                    return None;
                }
                inst.prefix.set(Prefix::ADDR32, memory.address_size == Some(Size::D));
                let disp = match memory.disp {
                    Number::Known(disp)
                        if memory.address_size == Some(Size::D) || inst.form == Form::LEA && size < Size::Q =>
                    {
                        disp as i32
                    }
                    Number::Known(disp) => disp.try_into().ok()?,
                    Number::Symbolic(token) => {
                        (parsed.symbolic_disp, inst.prefix) = (Some(token), inst.prefix | Prefix::WIDE_DISP);
                        0
                    }
                };
                inst.mem = Some(Mem { disp, ..memory.mem });
            }
            (Operand::Fixed(kind, fixed), Argument::Register(bank, number))
                if (bank, number) == (kind.bank(size, mode), fixed) => {}
            (Operand::Immediate, Argument::Immediate(Number::Known(value))) if immediate_fits(&inst, value) => {
                inst.imm = value
            }
            (Operand::Immediate, Argument::Immediate(Number::Symbolic(token)))
            | (
                Operand::Target,
                Argument::Memory(MemoryArgument { is_expression_only: true, disp: Number::Symbolic(token), .. }),
            ) => {
                (parsed.symbolic_imm, inst.prefix) = (Some(token), inst.prefix | Prefix::WIDE_IMM);
                parsed.is_branch = matches!(operand, Operand::Target);
            }
            (Operand::StackTop, Argument::Stack(0)) => {}
            (Operand::Stack, Argument::Stack(number)) => inst.imm = number.into(),
            _ => return None,
        }
    }
    let last_is_xmm0 = matches!(arguments.last(), Some(Argument::Register(_, 0)));
    let has_high_byte = arguments.iter().any(|argument| matches!(argument, Argument::Register(_, gpr::AH..)));
    let is_encodable = (!info.uses_xmm0 || mode != Mode::Sse || last_is_xmm0)
        && !(has_high_byte && inst.encode(&mut [0; WINDOW]).has_rex);
    is_encodable.then_some(Parsed { inst: Some(inst), ..parsed })
}

/// Returns the shortest instruction that matches the mnemonic `written` and `arguments`, in Intel order.
pub(crate) fn match_instruction(
    written: &str,
    dialect: Dialect,
    mut arguments: Vec<Argument>,
) -> Result<Parsed, String> {
    let (mnemonic, implied) = canonicalize_mnemonic(written);
    arguments.extend(implied.map(|value| Argument::Immediate(Number::Known(value))));
    let lists = [vec![arguments.clone()], expand_implicit_operands(&mnemonic, &arguments)].concat();
    let mut is_known = false;
    // AT&T syntax falls back to the Intel mnemonics.
    for stems in &STEMS[dialect as usize..] {
        let mut candidates = find_candidates(stems, &mnemonic, dialect == Dialect::Att);
        if written.starts_with("movabs") {
            candidates.retain(|inst| inst.form == Form::MOV_r_i);
        }
        is_known |= !candidates.is_empty();
        for arguments in &lists {
            // The encoder would narrow the register, and hand-written code may depend on the length.
            let widened =
                |&inst: &Inst| if inst.form == Form::MOV_r_i { inst.with_prefix(Prefix::WIDE_IMM) } else { inst };
            let matches: Vec<_> =
                candidates.iter().filter_map(|inst| bind_operands(widened(inst), arguments)).collect();
            let insts = || matches.iter().filter_map(|parsed| parsed.inst);
            let bytes = |inst: Inst| inst.mem.map(|_| inst.form.info().memory_bytes(inst.size, inst.mode));
            let is_ambiguous = insts().map(bytes).min() != insts().map(bytes).max();
            let cost = |parsed: &Parsed| {
                // Without a suffix, AT&T syntax defaults to 32 bits.
                parsed.inst.map(|inst| (is_ambiguous && bytes(inst) != Some(4), inst.encode(&mut [0; WINDOW]).len))
            };
            let Some(mut best) = matches.iter().min_by_key(|parsed| cost(parsed)).cloned() else { continue };
            if is_ambiguous && (dialect == Dialect::Intel || cost(&best).is_some_and(|cost| cost.0)) {
                return Err(format!("the size of the memory operand of `{written}` is ambiguous"));
            }
            if mnemonic.starts_with("fn") && !written.starts_with("fn") {
                Inst::new(Form::FWAIT, Size::D).append_to(&mut best.prefixes);
            }
            return Ok(best);
        }
    }
    Err(if is_known { format!("`{written}` with these operands") } else { format!("the instruction `{written}`") })
}
