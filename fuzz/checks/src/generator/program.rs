//! Generates whole programs: functions with random signatures and control flow, which call each other and throw.
//!
//! The fuzzer's input determines the program. Each pair of bytes seeds one statement, so a mutation can change or drop
//! a single statement. Any block may branch to any other, which creates irreducible loops. Each back edge decrements a
//! fuel counter, so every program terminates.

use super::debug_info::add_debug_info;
use super::helpers::{AVX2, define_helpers};
use super::metadata::NODES;
use super::operations::{BUFFER_BYTES, Generator, Ty, Value};
use fastrand::Rng;
use std::fmt::Write;

pub(super) const I32: Ty = Ty { is_float: false, bits: 32, lanes: 0 };
pub(super) const I64: Ty = Ty { is_float: false, bits: 64, lanes: 0 };
/// The size of each global and of the object that a pointer parameter refers to.
pub(super) const OBJECT_BYTES: u32 = 192;
const BYTES_PER_FUNCTION: usize = 120;
const MAX_FUNCTION_COUNT: usize = 5;

/// The options of the program generator.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    /// The prefix of every global's name.
    pub prefix: &'a str,
    pub has_x87: bool,
    /// Whether every function has more live values than there are registers.
    pub has_high_register_pressure: bool,
}

/// The signature of a generated function. Its first parameter is a pointer.
#[derive(Clone)]
pub(super) struct Callee {
    pub name: String,
    pub convention: &'static str,
    pub pointer: String,
    pub params: Vec<Ty>,
    /// The function returns a struct of its hash and a value of this type.
    pub result: Ty,
    pub has_avx2: bool,
}

/// A variable, stored either in an `alloca` or in SSA values and phis.
pub(super) struct Variable {
    pub value: Value,
    pub slot: Option<String>,
}

/// Generates one function. Variable 0 is a hash of all computed values, and variable 1 is the fuel counter.
pub(super) struct Writer<'a> {
    pub generator: Generator,
    pub prefix: &'a str,
    pub callees: &'a [Callee],
    pub calls_left: u32,
    pub has_avx2: bool,
    pub variables: Vec<Variable>,
    /// Each available pointer, with its dereferenceable size.
    pub objects: Vec<(String, u32)>,
    /// The `alloca`s that start the entry block.
    allocas: String,
    /// The locals with lifetime markers that are currently dead, with their sizes.
    pub dead_locals: Vec<(String, u32)>,
}

/// Returns the text of a program. Its last function is the entry point, `i64 @<prefix>run()`.
pub fn program(fuzz_input: &[u8], style: Style) -> String {
    let parts = fuzz_input.chunks(
        fuzz_input
            .len()
            .div_ceil(fuzz_input.len() / BYTES_PER_FUNCTION + 1)
            .max(fuzz_input.len().div_ceil(MAX_FUNCTION_COUNT))
            .max(1),
    );
    let mut rng = Rng::with_seed(seed_of(&fuzz_input[..fuzz_input.len().min(2)]));
    let (mut text, mut callees) = (globals(&mut rng, style.prefix), Vec::new());
    text += &define_helpers(&mut rng, style);
    for part in parts {
        let (shape, statements) = part.split_at(part.len().min(4));
        let mut writer = Writer::new(seed_of(shape), style, &callees);
        let (callee, definition) = writer.function(statements, style.has_high_register_pressure);
        text += &definition;
        callees.push(callee);
    }
    let mut writer = Writer::new(rng.u64(..), style, &callees);
    writer.has_avx2 = callees.last().is_some_and(|callee| callee.has_avx2);
    text += &writer.emit_entry_point();
    text += NODES;
    if rng.u8(..3) == 0 { add_debug_info(&text) } else { text }
}

fn seed_of(bytes: &[u8]) -> u64 {
    bytes.iter().fold(1, |seed, &byte| seed << 8 | u64::from(byte))
}

fn globals(rng: &mut Rng, p: &str) -> String {
    let input_kind = ["global", "global", "constant"][rng.usize(..3)];
    let (digest_param, digest_effects) =
        [("", ""), ("readonly captures(none)", ""), ("", "memory(argmem: read) nounwind willreturn")][rng.usize(..3)];
    let mut bytes = |count| {
        let byte =
            |_| format!("\\{:02X}", [0, 0, 1, 0x7f, 0x80, 0xff].get(rng.usize(..12)).copied().unwrap_or(rng.u8(..)));
        format!("[{count} x i8] c\"{}\", align 64", String::from_iter((0..count).map(byte)))
    };
    let [input, first, second] = [BUFFER_BYTES, OBJECT_BYTES, OBJECT_BYTES].map(&mut bytes);
    format!(
        "@{p}in = {input_kind} {input}\n@{p}first = global {first}\n@{p}second = internal global {second}
@{p}trace = global i64 0\n@{p}scratch = global [1024 x i8] zeroinitializer, align 64
@_ZTIi = external constant ptr\n@_ZTIl = external constant ptr
declare i32 @__gxx_personality_v0(...)\ndeclare ptr @__cxa_allocate_exception(i64)\ndeclare void @__cxa_throw(ptr, ptr, ptr)
declare ptr @__cxa_begin_catch(ptr)\ndeclare void @__cxa_end_catch()
define i64 @{p}digest(ptr {digest_param} %bytes, i64 %count) noinline {digest_effects} {{\nentry:\n  br label %loop\nloop:
  %index = phi i64 [0, %entry], [%next, %loop]\n  %hash = phi i64 [1, %entry], [%mixed, %loop]
  %address = getelementptr i8, ptr %bytes, i64 %index\n  %byte = load i8, ptr %address\n  %wide = zext i8 %byte to i64
  %sum = add i64 %hash, %wide\n  %mixed = mul i64 %sum, 1099511628211\n  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count\n  br i1 %more, label %loop, label %end\nend:\n  ret i64 %mixed\n}}
define void @{p}risk(i64 %hash) {{\n  %kind = lshr i64 %hash, 61\n  %throws = icmp ult i64 %kind, 2
  br i1 %throws, label %throw, label %end\nthrow:\n  %is_int = icmp eq i64 %kind, 0
  %type = select i1 %is_int, ptr @_ZTIi, ptr @_ZTIl\n  %object = call ptr @__cxa_allocate_exception(i64 8)
  call void @__cxa_throw(ptr %object, ptr %type, ptr null)\n  unreachable\nend:\n  ret void\n}}\n"
    )
}

/// The successors of each block except the last. The first successor is the next block, so all blocks are reachable.
fn generate_edges(rng: &mut Rng, blocks: usize) -> Vec<Vec<usize>> {
    let edges = |block: usize| {
        let others = [0, 1, 1, 1, 1, 2, 6][rng.usize(..7)];
        let other = |_| if rng.u8(..3) == 0 { rng.usize(1..blocks) } else { rng.usize(block + 1..blocks) };
        [block + 1].into_iter().chain((0..others).map(other)).collect()
    };
    (0..blocks - 1).map(edges).collect()
}

impl<'a> Writer<'a> {
    fn new(seed: u64, style: Style<'a>, callees: &'a [Callee]) -> Self {
        let (mut generator, prefix) = (Generator::new(seed, style.has_x87), style.prefix);
        generator.block = "entry".into();
        generator.text = format!("  %in = getelementptr i8, ptr @{prefix}in, i64 0\n");
        let objects = ["first", "second"].map(|name| (format!("@{prefix}{name}"), OBJECT_BYTES)).into();
        let (variables, allocas, dead_locals) = Default::default();
        let has_avx2 = style.has_x87 && generator.rng.u8(..3) == 0;
        Self { generator, prefix, callees, calls_left: 3, has_avx2, variables, objects, allocas, dead_locals }
    }

    pub fn add_alloca(&mut self, allocated_type: impl std::fmt::Display) -> String {
        self.generator.count += 1;
        writeln!(self.allocas, "  %slot{} = alloca {allocated_type}", self.generator.count).unwrap();
        format!("%slot{}", self.generator.count)
    }

    /// Emits an early exit that needs no stack frame or ends in a tail call, to exercise shrink wrapping.
    fn emit_early_return(&mut self, signature: &Callee) {
        let ([early, rest], pair) = (self.new_labels(), format!("{{i64, {}}}", signature.result));
        let bits = self.generator.emit(I64, "and i64 %seed, 12288");
        let exits_early = self.generator.emit(I64.int(1), format_args!("icmp eq {bits}, 0"));
        self.write_line(format_args!("br {exits_early}, label %{early}, label %{rest}"));
        self.start_block(early);
        let hash = self.generator.emit(I64, "lshr i64 %seed, 3");
        let is_callable = |callee: &&Callee| {
            callee.result == signature.result && !callee.pointer.contains("noalias") && self.is_abi_compatible(callee)
        };
        let result = match self.callees.last().filter(is_callable) {
            Some(callee) => {
                let call = self.format_call(callee, &self.objects[0].0.clone(), &hash);
                self.generator.emit(I64, format_args!("tail call {call}"))
            }
            None => self.generator.emit(I64, format_args!("insertvalue {pair} zeroinitializer, {hash}, 0")),
        };
        self.write_line(format_args!("ret {pair} {}", result.name));
        self.start_block(rest);
    }

    /// Picks a type, biased towards those that front ends emit, because most optimisations apply to them.
    pub fn pick_variable_type(&mut self) -> Ty {
        let lanes = self.generator.pick_lane_count().min(8);
        match self.generator.rng.u8(..10) {
            0..=4 => I64.int(self.generator.pick(&[8, 16, 32, 32, 64, 64])),
            5 => Ty { is_float: true, bits: self.generator.pick(&[32, 64]), lanes: 0 },
            6 if self.generator.rng.bool() => Ty {
                is_float: false,
                bits: self.generator.pick(&[1, 1, 2, 8]),
                lanes: self.generator.pick(&[12, 16, 32]),
            },
            _ => self.generator.pick_type(lanes),
        }
    }

    fn add_variable(&mut self, value: Value) {
        let slot = (self.generator.rng.u8(..3) == 0).then(|| self.add_alloca(value.ty));
        self.variables.push(Variable { value: value.clone(), slot });
        self.assign(self.variables.len() - 1, value);
    }

    fn function(&mut self, statements: &[u8], has_high_register_pressure: bool) -> (Callee, String) {
        let mut types = Vec::from_iter((0..self.generator.rng.usize(1..=4)).map(|_| self.pick_variable_type()));
        if let Some(earlier) = self.callees.last().filter(|_| self.generator.rng.bool()) {
            types[0] = earlier.result;
        }
        let params =
            Vec::from_iter((0..self.generator.pick(&[0, 1, 2, 3, 7, 12, 20])).map(|_| self.generator.pick(&types)));
        let (linkage, convention) = self.generator.pick(&[("", ""), ("internal", ""), ("internal", "fastcc")]);
        let pointer = match self.generator.rng.u8(..8) {
            0 | 1 => format!("ptr byval([{OBJECT_BYTES} x i8]) align 8"),
            2 => format!("ptr noalias align 8 dereferenceable({OBJECT_BYTES})"),
            3 => format!("ptr noundef nonnull dereferenceable({OBJECT_BYTES})"),
            4 => "ptr captures(none)".into(),
            _ => "ptr".into(),
        };
        let name = format!("@{}f{}", self.prefix, self.callees.len());
        let callee = Callee { name, convention, pointer, params, result: types[0], has_avx2: self.has_avx2 };
        let attribute = self.generator.pick(&[
            "",
            "",
            "noinline",
            "noinline",
            "alwaysinline",
            "optsize",
            "\"frame-pointer\"=\"all\"",
        ]);

        self.generator
            .pool
            .extend(callee.params.iter().enumerate().map(|(index, &ty)| Value { ty, name: format!("%p{index}") }));
        if self.generator.rng.bool() {
            self.emit_early_return(&callee);
        }
        self.objects.push(("%p".into(), OBJECT_BYTES));
        for size in [16, 40, OBJECT_BYTES].into_iter().take(self.generator.rng.usize(..4)) {
            let align = self.generator.pick(&[1, 8, 8, 64]);
            let slot = self.add_alloca(format_args!("[{size} x i8], align {align}"));
            self.write_line(format_args!(
                "call void @llvm.memcpy.p0.p0.i64(ptr {slot}, ptr %in, i64 {size}, i1 false)"
            ));
            self.objects.push((slot, size));
        }
        let has_high_register_pressure = has_high_register_pressure || self.generator.rng.u8(..5) == 0;
        let [constants, variables] = [0, 0].map(|_| {
            if has_high_register_pressure { self.generator.rng.usize(8..28) } else { self.generator.rng.usize(1..5) }
        });
        for index in 0..constants {
            let value = self.generator.load(types[index % types.len()]);
            self.generator.pool.push(value);
        }
        self.add_variable(Value { ty: I64, name: "%seed".into() });
        self.add_variable(Value { ty: I32, name: "4".into() });
        for index in 0..variables {
            let value = self.generator.pick_operand(types[index % types.len()]);
            self.add_variable(value);
        }
        self.emit_blocks(statements);

        let live = Vec::from_iter((2..self.variables.len()).map(|index| self.read_variable(index)));
        live.into_iter().chain(self.generator.pool.clone()).for_each(|value| self.mix_into_hash(value));
        let (hash, result, pair) =
            (self.read_variable(0), self.read_variable(2), format!("{{i64, {}}}", callee.result));
        let half = self.generator.emit(I64, format_args!("insertvalue {pair} poison, {hash}, 0")).name;
        let whole = self.generator.emit(I64, format_args!("insertvalue {pair} {half}, {result}, 1")).name;
        let Callee { name, pointer, params, .. } = &callee;
        let params = String::from_iter(params.iter().enumerate().map(|(index, ty)| format!(", {ty} %p{index}")));
        let head = format!("define {linkage} {convention} {pair} {name}({pointer} %p, i64 %seed{params}) {attribute}");
        (callee.clone(), self.definition(&head, &format!("{pair} {whole}")))
    }

    fn definition(&self, head: &str, result: &str) -> String {
        let Self { allocas, generator: Generator { text, .. }, .. } = self;
        let features = if self.has_avx2 { AVX2 } else { "" };
        format!(
            "{head} {features} personality ptr @__gxx_personality_v0 {{\nentry:\n{allocas}{text}  ret {result}\n}}\n"
        )
    }

    /// Emits the blocks with their statements. The last block is left unterminated.
    fn emit_blocks(&mut self, statements: &[u8]) {
        let count = self.generator.rng.usize(1..=(statements.len() / 4).clamp(1, 14));
        let (edges, entry_value_count) = (generate_edges(&mut self.generator.rng, count), self.generator.pool.len());
        let mut statements = statements.chunks(statements.len().div_ceil(2 * count).max(1) * 2);
        // For each block, its last label and the final values of the variables.
        let mut ends = Vec::new();
        let sources = |block| {
            (0..count - 1)
                .flat_map(|from| edges[from].iter().filter(move |&&to| to == block).map(move |_| from))
                .collect::<Vec<_>>()
        };
        for block in 0..count {
            if block > 0 {
                self.start_block(format!("block{block}"));
            }
            if sources(block).len() > 1 {
                self.write_line(format_args!("; phis of {block}"));
                self.variables
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, variable)| variable.value.name = format!("%block{block}.{index}"));
                self.generator.pool.truncate(entry_value_count);
            }
            for seed in statements.next().unwrap_or_default().chunks(2) {
                self.generator.rng = Rng::with_seed(seed_of(seed));
                self.emit_statement();
            }
            edges.get(block).into_iter().for_each(|targets| self.emit_terminator(block, targets));
            ends.push((
                self.generator.block.clone(),
                Vec::from_iter(self.variables.iter().map(|variable| variable.value.name.clone())),
            ));
        }
        for block in 1..count {
            let (sources, mut phis) = (sources(block), String::new());
            for (index, variable) in self.variables.iter().enumerate().filter(|(_, variable)| variable.slot.is_none()) {
                let inputs =
                    Vec::from_iter(sources.iter().map(|&from| format!("[{}, %{}]", ends[from].1[index], ends[from].0)));
                writeln!(phis, "  %block{block}.{index} = phi {} {}", variable.value.ty, inputs.join(", ")).unwrap();
            }
            self.generator.text = self.generator.text.replacen(&format!("  ; phis of {block}\n"), &phis, 1);
        }
    }

    /// Terminates `block`. When the fuel is exhausted it branches to `targets[0]`, which is a forward edge.
    fn emit_terminator(&mut self, block: usize, targets: &[usize]) {
        let has_fuel = targets.iter().any(|&target| target <= block).then(|| {
            let fuel = self.read_variable(1);
            let decremented = self.generator.emit(I32, format_args!("sub nsw {fuel}, 1"));
            self.assign(1, decremented);
            self.generator.emit(I64.int(1), format_args!("icmp sgt {fuel}, 0"))
        });
        match *targets {
            [next] => self.write_line(format_args!("br label %block{next}")),
            [next, other] => {
                let condition = self.emit_condition();
                let condition =
                    has_fuel.map_or(condition.clone(), |has_fuel| self.generator.binary("and", &condition, &has_fuel));
                self.write_line(format_args!("br {condition}, label %block{other}, label %block{next}"));
            }
            _ => {
                let (ty, step, first) = (
                    I64.int(self.generator.pick(&[8, 13, 32, 64, 128])),
                    self.generator.pick(&[1, 1, 3, 17]),
                    self.generator.pick(&[0, 1, -4]),
                );
                let small = self.emit_value_below(8);
                let small = self.generator.resize("zext", small, ty);
                let scaled = self.generator.emit(ty, format_args!("mul {small}, {step}"));
                let mut key = self.generator.emit(ty, format_args!("add {scaled}, {first}"));
                if let Some(has_fuel) = has_fuel {
                    key = self.generator.emit(ty, format_args!("select {has_fuel}, {key}, {ty} {first}"));
                }
                let cases = targets
                    .iter()
                    .zip(0..)
                    .skip(1)
                    .map(|(to, case)| format!(" {ty} {}, label %block{to}", first + case * step));
                self.write_line(format_args!(
                    "switch {key}, label %block{} [{}]",
                    targets[0],
                    String::from_iter(cases)
                ));
            }
        }
    }

    /// Emits the entry point, which calls the last function three times, catches any exception, and hashes the globals.
    fn emit_entry_point(&mut self) -> String {
        self.variables.push(Variable { value: Value { ty: I64, name: "1".into() }, slot: None });
        for callee in [self.callees.last(); 3].into_iter().flatten() {
            self.call(Some(callee), Some("catch ptr null"));
        }
        for (object, size) in self.objects.clone().into_iter().chain([(format!("@{}trace", self.prefix), 8)]) {
            self.mix_bytes_into_hash(&object, size);
        }
        let hash = self.read_variable(0);
        self.definition(&format!("define i64 @{}run()", self.prefix), &hash.to_string())
    }
}
