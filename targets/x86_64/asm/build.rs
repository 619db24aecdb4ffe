//! Generates the `Form` enum and its tables from the rows in `table/`. `table/README.md` describes the notation.

use std::fmt::Write;
use std::{env, fs, path::Path};

const FILES: [&str; 6] = ["general", "system", "x87", "float", "packed", "avx"];
/// The index past the end of `Inst::regs`, which the encoder reads as zero.
const ABSENT: usize = 4;

struct Operand<'a> {
    written: bool,
    read: bool,
    /// The text of the register alternative, or of an operand that is neither a register nor memory.
    kind: &'a str,
    /// The suffix after the `m` of the memory alternative.
    memory: Option<&'a str>,
    field: Option<char>,
}

impl<'a> Operand<'a> {
    fn parse(text: &'a str, fields: &mut impl Iterator<Item = char>) -> Self {
        let unprefixed = text.trim_start_matches(['=', '+']);
        let (kind, memory) = match (unprefixed.split_once("/m"), unprefixed.strip_prefix('m')) {
            (Some((kind, memory)), _) => (kind, Some(memory)),
            (None, Some(memory)) => ("", Some(memory)),
            (None, None) => (unprefixed, None),
        };
        let has_field = memory.is_some() || parse_register_kind(kind).is_some();
        let field = has_field.then(|| fields.next().expect("a field for each register or memory operand"));
        Operand { written: unprefixed != text, read: !text.starts_with('='), kind, memory, field }
    }

    fn is_register(&self, with_memory: bool) -> bool {
        parse_register_kind(self.kind).is_some() && !(with_memory && self.memory.is_some())
    }

    fn width(&self) -> String {
        let bytes = |bits: &str| bits.parse::<u32>().expect("a width in bits") / 8;
        match self.memory.unwrap_or("0").split('[').next().unwrap_or_default() {
            "" if self.kind == "v" => "Width::ByMode(16, 32)".into(),
            "" => "Width::BySize".into(),
            "v" => "Width::ByMode(16, 32)".into(),
            bits => {
                let (narrow, wide) = bits.split_once(':').unwrap_or((bits, bits));
                format!("Width::ByMode({}, {})", bytes(narrow), bytes(wide))
            }
        }
    }
}

fn parse_register_kind(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "r" => "RegKind::Sized",
        "rd" => "RegKind::AtLeastD",
        "r8" => "RegKind::Fixed(Size::B)",
        "r16" => "RegKind::Fixed(Size::W)",
        "r32" => "RegKind::Fixed(Size::D)",
        "r64" => "RegKind::Fixed(Size::Q)",
        "x" => "RegKind::Xmm",
        "v" => "RegKind::Vector",
        _ => return None,
    })
}

fn format_option(value: Option<impl std::fmt::Display>) -> String {
    value.map_or("None".into(), |value| format!("Some({value})"))
}

fn parse_hex(text: &str) -> u8 {
    u8::from_str_radix(text, 16).unwrap_or_else(|_| panic!("`{text}` is not a byte"))
}

fn find_setting<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.strip_prefix(key))
}

struct Row<'a> {
    name: &'a str,
    operands: Vec<Operand<'a>>,
    encoding: Vec<&'a str>,
    sizes: &'a str,
    /// The feature of each encoding; `None` where there is no such encoding.
    features: [Option<&'a str>; 3],
    properties: Vec<&'a str>,
    intrinsics: &'a str,
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Self {
        let mut columns = line.split('|').map(str::trim);
        let [name, operands, fields, encoding, sizes, features, properties, intrinsics] =
            std::array::from_fn(|_| columns.next().unwrap_or(""));
        let (mut fields, mut features) = (fields.chars(), features.split('/'));
        let operands = operands.split(", ").filter(|text| !text.is_empty());
        Row {
            name,
            operands: operands.map(|text| Operand::parse(text, &mut fields)).collect(),
            encoding: encoding.split_whitespace().collect(),
            sizes,
            features: std::array::from_fn(|_| features.next().filter(|&name| name != "-")),
            properties: properties.split_whitespace().collect(),
            intrinsics,
        }
    }

    /// Returns the operand index for each entry of `Inst::regs`, and the number of entries that are definitions.
    fn slots(&self, with_memory: bool) -> (Vec<usize>, usize) {
        let registers = || (0..self.operands.len()).filter(|&index| self.operands[index].is_register(with_memory));
        let mut slots: Vec<_> = registers().filter(|&index| self.operands[index].written).collect();
        let defs = slots.len();
        slots.extend(registers().filter(|&index| self.operands[index].read));
        (slots, defs)
    }

    fn field(&self, field: char) -> Option<usize> {
        self.operands.iter().position(|operand| operand.field == Some(field))
    }

    fn slot(&self, operand: Option<usize>, with_memory: bool) -> usize {
        self.slots(with_memory).0.iter().position(|&index| Some(index) == operand).unwrap_or(ABSENT)
    }

    /// Returns `mode` if the row has an encoding for it, and otherwise the nearest mode that it has.
    fn mode(&self, mode: usize) -> usize {
        let order = [[0, 1, 2], [1, 2, 0], [2, 1, 0]][mode];
        order.into_iter().find(|&mode| self.features[mode].is_some()).expect("at least one encoding")
    }

    fn encoding(&self) -> String {
        let mut words = self.encoding.iter().copied().filter(|word| !word.contains(['=', '+', 'W'])).peekable();
        let prefix = words.next_if(|word| ["66", "F3", "F2"].contains(word)).map_or(0, parse_hex);
        let pp = [0, 0x66, 0xF3, 0xF2].iter().position(|&byte| byte == prefix).unwrap_or(0);
        let map = words.next_if(|word| word.starts_with("0F")).unwrap_or("");
        let map = ["", "0F", "0F38", "0F3A"].iter().position(|&name| name == map).expect("a known map");
        let opcode = parse_hex(words.next().expect("an opcode"));
        let has = |kind: &str| self.operands.iter().any(|operand| operand.kind == kind);
        let (digit, shape) = match words.next() {
            Some(word) if word.starts_with('/') => (parse_hex(&word[1..]), "ModRm"),
            Some(word) => (parse_hex(word), if has("sti") { "Stack" } else { "SecondByte" }),
            None if self.field('O').is_some() => (0, "InOpcode"),
            None => (0, if self.field('M').is_some() { "ModRm" } else { "OpcodeOnly" }),
        };
        let other = |key| find_setting(&self.encoding, key).map_or(0, parse_hex);
        let (vex_map, vex_opcode) = if other("vex=") != 0 { (3, other("vex=")) } else { (map, opcode) };
        let imm = match () {
            () if other("one=") != 0 => "Count",
            () if other("vex=") != 0 => "Register",
            () if has("i8") || has("rel8") => "Byte",
            () if has("i16") => "Word",
            () if has("i") || has("rel") => "Sized",
            () if has("i64") => "Full",
            () => "None",
        };
        let rm = self.field('M').or(self.field('O'));
        let fields = [false, true].map(|with_memory| {
            [self.field('R'), rm, self.field('V'), self.field('I')].map(|operand| 8 * self.slot(operand, with_memory))
        });
        let byte_fields = |kinds: &[&str]| {
            let is_byte = |operand: Option<usize>| operand.is_some_and(|i| kinds.contains(&self.operands[i].kind));
            u8::from(is_byte(self.field('R'))) | u8::from(is_byte(rm)) << 1
        };
        let has_fast_path = (shape, imm, pp, map) == ("ModRm", "None", 0, 0) && self.sizes.ends_with("DQ");
        let sizes = ["B", "W", "D", "Q"].map(|size| if self.sizes.contains(size) { size } else { "D" });
        format!(
            "Encoding {{ has_fast_path: {has_fast_path}, pp: {pp}, map: {map}, opcode: {opcode}, vex_map: {vex_map}, vex_opcode: {vex_opcode}, \
             digit: {digit}, shape: Shape::{shape}, imm: Imm::{imm}, short: {}, accumulator: {}, cond_mask: {}, \
             w: {}, vex_w: {}, fields: {fields:?}, byte_fields: {:?}, sizes: [{}], modes: [{}] }}",
            other("short=") | other("one="),
            other("acc="),
            if self.encoding.contains(&"+cc") { 15 } else { 0 },
            self.encoding.contains(&"W1"),
            self.encoding.contains(&"VW1"),
            [byte_fields(&["r8"]), byte_fields(&["r8", "r"])],
            sizes.map(|size| format!("Size::{size}")).join(", "),
            [0, 1, 2].map(|mode| ["Mode::Sse", "Mode::Vex128", "Mode::Vex256"][self.mode(mode)]).join(", "),
        )
    }

    fn info(&self) -> String {
        let (slots, defs) = self.slots(false);
        let classes: [_; 4] = std::array::from_fn(|slot| match slots.get(slot).map(|&i| self.operands[i].kind) {
            Some("x" | "v") => "Class::Xmm",
            _ => "Class::Gpr",
        });
        let tied = slots[..defs].iter().filter(|&&index| self.operands[index].read).count();
        let tied_in_sse = tied.max(usize::from(defs > 0 && self.features[0].is_some() && self.field('V').is_some()));
        let memory = self.operands.iter().position(|operand| operand.memory.is_some());
        let rm = memory.map(|index| &self.operands[index]);
        let position = |slots: &[usize]| format_option(slots.iter().position(|&index| Some(index) == memory));
        let has = |property| self.properties.contains(&property);
        let feature = |mode| self.features[self.mode(mode)].filter(|name| !name.is_empty());
        let features =
            [0, 1, 2].map(|mode| format_option(feature(mode).map(|name| format!("Feature::named({name:?})"))));
        format!(
            "Info {{ defs: {defs}, uses: {}, classes: [{}], tied: [{tied_in_sse}, {tied}], rm_def: {}, rm_use: {}, \
             takes_register: {}, takes_memory: {}, reads_memory: {}, writes_memory: {}, width: {}, vector_index: {}, \
             unaligned: {}, commutative: {}, reads_flags: {}, writes_flags: {}, has_effects: {}, has_immediate: {}, \
             uses_xmm0: {}, features: [{}] }}",
            slots.len() - defs,
            classes.join(", "),
            position(&slots[..defs]),
            position(&slots[defs..]),
            rm.is_none_or(|rm| !rm.kind.is_empty()),
            rm.is_some(),
            rm.is_some_and(|rm| rm.read) && !["LEA", "NOP_rm"].contains(&self.name),
            rm.is_some_and(|rm| rm.written),
            rm.map_or("Width::ByMode(0, 0)".into(), Operand::width),
            rm.is_some_and(|rm| rm.memory.is_some_and(|text| text.ends_with(']'))),
            has("unaligned") || self.features[0].is_none(),
            has("comm"),
            has("rf"),
            has("wf"),
            has("fx"),
            self.operands.iter().any(|operand| operand.kind.starts_with('i')),
            self.field('I').is_some(),
            features.join(", "),
        )
    }

    fn syntax(&self) -> String {
        let mnemonic = self.name.split('_').next().unwrap_or_default().to_lowercase();
        let intel = find_setting(&self.properties, "intel=").unwrap_or(&mnemonic);
        let suffixed = if self.sizes.is_empty() { mnemonic.clone() } else { format!("{mnemonic}*") };
        let att = find_setting(&self.properties, "att=").unwrap_or(&suffixed);
        let operands = self.operands.iter().enumerate().map(|(index, operand)| match operand.kind {
            _ if operand.field.is_some() => {
                let index_kind =
                    operand.memory.and_then(|text| parse_register_kind(text.split_once('[')?.1.strip_suffix(']')?));
                format!(
                    "Operand::RegOrMem(RegOrMem {{ register: {}, memory: {}, index: {}, vex_only: {}, slots: {:?} }})",
                    format_option(parse_register_kind(operand.kind)),
                    operand.memory.is_some(),
                    format_option(index_kind),
                    operand.field == Some('V'),
                    [false, true].map(|with_memory| {
                        let slots = self.slots(with_memory).0;
                        (0..slots.len()).filter(|&slot| slots[slot] == index).map(|slot| 1 << slot).sum::<u8>()
                    }),
                )
            }
            "i" | "i8" | "i16" | "i64" => "Operand::Immediate".into(),
            "rel" | "rel8" => "Operand::Target".into(),
            "acc" => "Operand::Fixed(RegKind::Sized, 0)".into(),
            "ax" => "Operand::Fixed(RegKind::Fixed(Size::W), 0)".into(),
            "cl" => "Operand::Fixed(RegKind::Fixed(Size::B), 1)".into(),
            "dx" => "Operand::Fixed(RegKind::Fixed(Size::W), 2)".into(),
            "st" => "Operand::StackTop".into(),
            "sti" => "Operand::Stack".into(),
            other => panic!("{}: unknown operand `{other}`", self.name),
        });
        let has = |property| self.properties.contains(&property);
        format!(
            "Syntax {{ name: {:?}, intel: {intel:?}, att: {att:?}, operands: &[{}], sizes: &[{}], indirect: {}, \
             width_suffix: {}, vex_marker: {} }}",
            self.name,
            operands.collect::<Vec<_>>().join(", "),
            self.sizes.chars().map(|size| format!("Size::{size}")).collect::<Vec<_>>().join(", "),
            has("indirect"),
            has("xy"),
            has("vex"),
        )
    }

    fn intrinsics(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.intrinsics.split_whitespace().map(|text| {
            let (name, (size, wide)) = match text.split_once(':') {
                Some((name, "256")) => (name, ("D", true)),
                Some((name, size)) => (name, (size, false)),
                None => (text, ("D", false)),
            };
            (name, format!("Intrinsic {{ form: Form::{}, size: Size::{size}, wide: {wide} }}", self.name))
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=table");
    let text = FILES.map(|file| fs::read_to_string(format!("table/{file}.txt")));
    let text = text.into_iter().collect::<Result<String, _>>()?;
    let rows: Vec<_> = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Row::parse).collect();
    let list = |item: &dyn Fn(&Row) -> String| rows.iter().map(|row| item(row) + ",\n").collect::<String>();

    let mut out = String::from("/// A row of the instruction table.\n#[allow(non_camel_case_types)]\n");
    out += "#[derive(Clone, Copy, PartialEq, Eq, Hash)]\n#[repr(u16)]\n";
    writeln!(out, "pub enum Form {{\n{}}}", list(&|row| row.name.into()))?;
    writeln!(out, "const COUNT: usize = {};", rows.len())?;
    writeln!(out, "static FORMS: [Form; COUNT] = [{}];", list(&|row| format!("Form::{}", row.name)))?;
    writeln!(out, "static ENCODINGS: [Encoding; COUNT] = [{}];", list(&|row| row.encoding()))?;
    writeln!(out, "static INFOS: [Info; COUNT] = [{}];", list(&|row| row.info()))?;
    writeln!(out, "static SYNTAXES: [Syntax; COUNT] = [{}];", list(&|row| row.syntax()))?;
    let mut intrinsics: Vec<_> = rows.iter().flat_map(Row::intrinsics).collect();
    intrinsics.sort();
    let intrinsics: String = intrinsics.iter().map(|(name, value)| format!("({name:?}, {value}),\n")).collect();
    writeln!(out, "static INTRINSICS: &[(&str, Intrinsic)] = &[{intrinsics}];")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("table.rs"), out)?)
}
