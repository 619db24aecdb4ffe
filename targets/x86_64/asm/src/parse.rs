//! Parses one instruction in AT&T or Intel syntax. The caller evaluates expressions.

use crate::matching::{Argument, MemoryArgument, match_instruction};
use crate::print::{GPR_NAMES, HIGH_BYTE_NAMES};
use crate::syntax::Bank;
use crate::{Inst, Mem, Segment, Size, gpr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Att,
    Intel,
}

/// The value of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Known(i64),
    /// A value that depends on a symbol. The index identifies it to the caller.
    Symbolic(usize),
}

/// Evaluates an expression.
pub type Evaluate<'a> = &'a mut dyn FnMut(&str) -> Result<Number, String>;

/// A statement that is an instruction, prefixes, or both.
#[derive(Clone, Debug, Default)]
pub struct Parsed {
    /// The prefix bytes that precede the instruction.
    pub prefixes: Vec<u8>,
    /// Its symbolic fields are zero, and at their full width.
    pub inst: Option<Inst>,
    pub symbolic_disp: Option<usize>,
    pub symbolic_imm: Option<usize>,
    /// The immediate is the target of a branch.
    pub is_branch: bool,
}

/// A register, as an operand or a constraint names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Gpr(u8, Size),
    Xmm(u8),
    Ymm(u8),
    /// `st(i)`.
    Stack(u8),
    Rip,
}

impl Register {
    /// Parses a case-insensitive register name without `%`.
    pub fn parse(name: &str) -> Option<Register> {
        let name = name.to_ascii_lowercase().replace(' ', "");
        let numbered =
            |prefix, limit| name.strip_prefix(prefix)?.trim_end_matches(')').parse().ok().filter(|&n| n < limit);
        let position = |names: &[&str]| names.iter().position(|&known| known == name).map(|index| index as u8);
        let general = |&size: &Size| Some(Register::Gpr(position(&GPR_NAMES[size as usize])?, size));
        (Size::ALL.iter().find_map(general))
            .or_else(|| Some(Register::Gpr(gpr::AH + position(&HIGH_BYTE_NAMES)?, Size::B)))
            .or_else(|| numbered("xmm", 16).map(Register::Xmm))
            .or_else(|| numbered("ymm", 16).map(Register::Ymm))
            .or_else(|| numbered("st(", 8).map(Register::Stack))
            .or((name == "st").then_some(Register::Stack(0)))
            .or((name == "rip").then_some(Register::Rip))
    }

    fn bank(self) -> Option<(Bank, u8)> {
        match self {
            Register::Gpr(number, size) => Some((Bank::Gpr(size), number)),
            Register::Xmm(number) => Some((Bank::Xmm, number)),
            Register::Ymm(number) => Some((Bank::Ymm, number)),
            Register::Stack(_) | Register::Rip => None,
        }
    }

    fn argument(self) -> Result<Argument, String> {
        match (self, self.bank()) {
            (Register::Stack(number), _) => Ok(Argument::Stack(number)),
            (_, Some((bank, number))) => Ok(Argument::Register(bank, number)),
            _ => Err("`rip` can only be the base of an address".into()),
        }
    }
}

fn segment_byte(name: &str) -> Option<u8> {
    let segments = [("es", 0x26), ("cs", 0x2E), ("ss", 0x36), ("ds", 0x3E), ("fs", 0x64), ("gs", 0x65)];
    segments.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|entry| entry.1)
}

fn prefix_byte(word: &str) -> Option<u8> {
    Some(match word {
        "lock" => 0xF0,
        "rep" | "repe" | "repz" | "xrelease" => 0xF3,
        "repne" | "repnz" | "xacquire" => 0xF2,
        "notrack" => 0x3E,
        "data16" => 0x66,
        "addr32" => 0x67,
        "rex64" => 0x48,
        _ => return segment_byte(word),
    })
}

/// Describes `name` if it is an x86 register that no row of the table accepts.
fn describe_unsupported_register(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let family = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let kind = match family {
        _ if segment_byte(&name).is_some() => "segment",
        _ if family.len() == name.len() => return None,
        "zmm" | "xmm" | "ymm" | "k" => "AVX-512",
        "mm" => "MMX",
        "cr" | "dr" => "system",
        _ => return None,
    };
    Some(format!("the {kind} register `{name}`"))
}

/// Splits `text` at the separators outside brackets and quotes. Each part except the first starts with its separator.
fn split_top_level(text: &str, is_separator: impl Fn(usize, char) -> bool) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0, false);
    for (index, c) in text.char_indices() {
        match c {
            _ if text[..index].ends_with('\'') && text[index + c.len_utf8()..].starts_with('\'') => {}
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ if depth == 0 && is_separator(index, c) => {
                parts.push(&text[start..index]);
                start = index;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// Strips the case-insensitive keyword `word` from the start of `text`.
fn strip_keyword<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(word.len())?;
    let is_whole = !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    (start.eq_ignore_ascii_case(word) && is_whole).then(|| rest.trim_start())
}

struct Parser<'a> {
    evaluate: Evaluate<'a>,
    prefixes: Vec<u8>,
}

impl Parser<'_> {
    /// Strips a segment override from the start of the address `text`, and records it.
    fn parse_segment<'a>(&mut self, text: &'a str, memory: &mut MemoryArgument) -> &'a str {
        let Some((name, rest)) = text.split_once(':') else { return text };
        match segment_byte(name.trim().trim_start_matches('%')) {
            Some(0x64) => memory.mem.segment = Segment::Fs,
            Some(0x65) => memory.mem.segment = Segment::Gs,
            // In 64-bit mode, the other segment prefixes are only padding.
            Some(0x3E) => {}
            Some(byte) => self.prefixes.push(byte),
            None => return text,
        }
        memory.is_expression_only = false;
        rest.trim_start()
    }

    fn parse_att_operand(&mut self, text: &str) -> Result<Argument, String> {
        let register = |text: &str| {
            let name = text.trim().trim_start_matches('%');
            Register::parse(name)
                .ok_or_else(|| describe_unsupported_register(name).unwrap_or(format!("unknown register `{text}`")))
        };
        if let Some(expression) = text.strip_prefix('$') {
            return Ok(Argument::Immediate((self.evaluate)(expression)?));
        }
        let mut memory = MemoryArgument { is_expression_only: !text.starts_with('*'), ..MemoryArgument::default() };
        let text = text.trim_start_matches('*').trim_start();
        if text.starts_with('%') && !text.contains(':') {
            return register(text)?.argument();
        } else if text == "(%dx)" {
            return register("dx")?.argument();
        }
        let mut text = self.parse_segment(text, &mut memory);
        if let Some((disp, registers)) = text.strip_suffix(')').and_then(|text| text.rsplit_once('('))
            && registers.trim_start().starts_with(['%', ','])
        {
            let mut parts = registers.split(',').map(str::trim);
            let [base, index, scale] = std::array::from_fn(|_| parts.next().filter(|part| !part.is_empty()));
            if let Some(base) = base {
                memory.set_base(register(base)?)?;
            }
            if let Some(index) = index {
                memory.set_index(register(index)?, scale.map_or(Ok(Number::Known(1)), &mut *self.evaluate)?)?;
            }
            text = disp.trim();
        }
        if !text.is_empty() {
            memory.disp = (self.evaluate)(text)?;
        }
        Ok(Argument::Memory(memory))
    }

    fn parse_intel_operand(&mut self, mut text: &str) -> Result<Argument, String> {
        if let Some(register) = Register::parse(text) {
            return register.argument();
        } else if let Some(description) = describe_unsupported_register(text) {
            return Err(description);
        } else if let Some(rest) = strip_keyword(text, "offset") {
            let rest = strip_keyword(rest, "flat").map_or(rest, |rest| rest.trim_start_matches(':'));
            return Ok(Argument::Immediate((self.evaluate)(rest)?));
        }
        let mut memory = MemoryArgument { is_expression_only: !text.contains('['), ..MemoryArgument::default() };
        text = strip_keyword(text, "short").unwrap_or(text);
        let sizes = [("byte", 1), ("word", 2), ("dword", 4), ("qword", 8), ("tbyte", 10), ("xword", 10)];
        for (name, bytes) in sizes.into_iter().chain([("xmmword", 16), ("oword", 16), ("ymmword", 32)]) {
            if let Some(rest) = strip_keyword(text, name).and_then(|rest| strip_keyword(rest, "ptr")) {
                (text, memory.bytes, memory.is_expression_only) = (rest, Some(bytes), false);
            }
        }
        // Brackets only group a sum: `a[b][c]` is `a + b + c`.
        let sum = self.parse_segment(text.trim_start_matches('['), &mut memory).replace('[', "+").replace(']', "");
        let follows_operand =
            |index: usize| !sum[..index].trim_end().ends_with(['*', '/', '<', '>', '&', '|', '^', '~']);
        let mut disp = String::new();
        for term in split_top_level(&sum, |index, c| matches!(c, '+' | '-') && follows_operand(index)) {
            let unsigned_term = term.trim_start_matches('+').trim();
            let (left, right) =
                unsigned_term.split_once('*').map_or((unsigned_term, ""), |(left, right)| (left.trim(), right.trim()));
            match (Register::parse(left), Register::parse(right)) {
                (Some(base), _)
                    if right.is_empty() && memory.mem.base == Mem::NONE && memory.set_base(base).is_ok() => {}
                (Some(index), _) if right.is_empty() => memory.set_index(index, Number::Known(1))?,
                (Some(index), _) => memory.set_index(index, (self.evaluate)(right)?)?,
                (_, Some(index)) => memory.set_index(index, (self.evaluate)(left)?)?,
                _ if unsigned_term.is_empty() => {}
                _ => disp += term,
            }
        }
        if !disp.is_empty() {
            memory.disp = (self.evaluate)(&disp)?;
        }
        let is_number = memory.is_expression_only && matches!(memory.disp, Number::Known(_));
        Ok(if is_number { Argument::Immediate(memory.disp) } else { Argument::Memory(memory) })
    }
}

impl MemoryArgument {
    fn use_gpr(&mut self, size: Size) -> Result<(), String> {
        self.is_expression_only = false;
        match self.address_size.replace(size) {
            earlier if size >= Size::D && earlier.is_none_or(|earlier| earlier == size) => Ok(()),
            _ => Err("the registers of an address must all have 64 bits, or all 32".into()),
        }
    }

    fn set_base(&mut self, register: Register) -> Result<(), String> {
        let (number, size) = match register {
            Register::Gpr(number, size) => (number, size),
            Register::Rip => (Mem::RIP, Size::Q),
            _ => return Err("the base of an address must be a general register".into()),
        };
        self.mem.base = number;
        self.use_gpr(size)
    }

    fn set_index(&mut self, register: Register, scale: Number) -> Result<(), String> {
        let (Some((bank, number)), Number::Known(scale @ (1 | 2 | 4 | 8)), Mem::NONE) =
            (register.bank(), scale, self.mem.index)
        else {
            return Err("an address takes one index register, scaled by 1, 2, 4 or 8".into());
        };
        (self.mem.index, self.mem.shift, self.is_expression_only) = (number, scale.trailing_zeros() as u8, false);
        let Bank::Gpr(size) = bank else {
            self.vector_index = Some(bank);
            return Ok(());
        };
        if number == gpr::RSP && scale == 1 {
            std::mem::swap(&mut self.mem.base, &mut self.mem.index);
        }
        if self.mem.index == gpr::RSP || self.mem.index == Mem::RIP || self.mem.base == Mem::RIP {
            return Err("an address with these registers cannot be encoded".into());
        }
        self.use_gpr(size)
    }
}

/// Whether this is a string instruction whose `operands` only name its implicit operands.
fn is_string_instruction(mnemonic: &str, operands: &str) -> bool {
    let stem = mnemonic.strip_suffix(['b', 'w', 'l', 'd', 'q']).unwrap_or_default();
    let addresses = operands.matches(['(', '[']).count();
    matches!((stem, addresses), ("movs" | "cmps", 2) | ("stos" | "lods" | "scas", 1))
}

/// Parses a statement without labels or comments. The error describes the invalid or unsupported construct.
pub fn parse(text: &str, dialect: Dialect, evaluate: Evaluate) -> Result<Parsed, String> {
    let mut parser = Parser { evaluate, prefixes: Vec::new() };
    let mut rest = text.trim();
    let mnemonic = loop {
        let end = rest.find(|c: char| !(c.is_ascii_alphanumeric() || "{}_".contains(c))).unwrap_or(rest.len());
        let word = rest[..end].to_ascii_lowercase();
        rest = rest[end..].trim_start();
        match (prefix_byte(&word), word.as_str()) {
            (Some(byte), _) => parser.prefixes.push(byte),
            (_, "{vex}" | "{vex2}" | "{vex3}" | "{disp8}" | "{disp32}") => {}
            (_, "") if rest.is_empty() => return Ok(Parsed { prefixes: parser.prefixes, ..Parsed::default() }),
            _ => break word,
        }
    };
    let mut arguments = Vec::new();
    if !rest.is_empty() && !is_string_instruction(&mnemonic, rest) {
        for operand in split_top_level(rest, |_, c| c == ',') {
            let operand = operand.trim_start_matches(',').trim();
            arguments.push(match dialect {
                _ if operand.is_empty() => return Err("an operand is missing".into()),
                Dialect::Att => parser.parse_att_operand(operand)?,
                Dialect::Intel => parser.parse_intel_operand(operand)?,
            });
        }
    }
    if dialect == Dialect::Att {
        arguments.reverse();
    }
    let mut parsed = match_instruction(&mnemonic, dialect, arguments)?;
    parsed.prefixes.extend(parser.prefixes);
    Ok(parsed)
}
