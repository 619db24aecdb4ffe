//! Generates functions that stress the register allocator: loops, irreducible regions and landing pads, with many phis
//! and with calls among long-lived values. They are only compiled, so they need not terminate.

use fastrand::Rng;
use std::fmt::Write;

const MAX_BLOCK_COUNT: usize = 12;
const FRAME_POINTERS: [&str; 4] = ["none", "non-leaf", "non-leaf-no-reserve", "all"];

/// A type of the generated values. Types are repeated in [`TYPES`] to weight them.
#[derive(Clone, Copy, PartialEq)]
struct ValueType {
    name: &'static str,
    constants: [&'static str; 2],
    operators: &'static [&'static str],
}

const INTEGER: ValueType =
    ValueType { name: "i64", constants: ["0", "81985529216486895"], operators: &["add", "sub", "mul", "shl", "udiv"] };
const POINTER: ValueType = ValueType { name: "ptr", constants: ["null", "@callee"], operators: &[] };
const FLOAT: ValueType = ValueType { name: "double", constants: ["0.0", "2.5"], operators: &["fadd", "fdiv"] };
const VECTOR: ValueType =
    ValueType { name: "<4 x i32>", constants: ["zeroinitializer", "poison"], operators: &["add", "sub"] };
const TYPES: [ValueType; 8] = [INTEGER, INTEGER, INTEGER, POINTER, POINTER, POINTER, FLOAT, VECTOR];

/// Random decisions, taken from the fuzzer's input until it is exhausted, so that a small mutation causes a small
/// change.
struct Decisions<'a> {
    input: std::slice::Iter<'a, u8>,
    rng: Rng,
}

impl Decisions<'_> {
    fn pick_below(&mut self, limit: usize) -> usize {
        usize::from(self.input.next().copied().unwrap_or_else(|| self.rng.u8(..))) % limit
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.pick_below(options.len())]
    }
}

#[derive(Clone)]
struct Value {
    name: String,
    ty: ValueType,
}

#[derive(Default)]
struct Block {
    successors: Vec<usize>,
    /// The terminator is an `invoke` whose landing pad leads to the second successor.
    has_invoke: bool,
    phis: Vec<Value>,
    /// The values that are available at its end.
    values: Vec<Value>,
    text: String,
}

struct Generator<'a> {
    decisions: Decisions<'a>,
    value_count: usize,
}

/// For each block, the bit set of its dominators.
fn compute_dominators(blocks: &[Block]) -> Vec<u32> {
    let mut dominators = vec![u32::MAX; blocks.len()];
    dominators[0] = 1;
    for _ in 0..blocks.len() {
        for (index, block) in blocks.iter().enumerate() {
            for &successor in &block.successors {
                dominators[successor] &= dominators[index] | 1 << successor;
            }
        }
    }
    dominators
}

impl Generator<'_> {
    fn create_value(&mut self, ty: ValueType) -> Value {
        self.value_count += 1;
        Value { name: format!("%v{}", self.value_count), ty }
    }

    fn create_values(&mut self, max_count: usize) -> Vec<Value> {
        (0..self.decisions.pick_below(max_count + 1))
            .map(|_| {
                let ty = self.decisions.pick(&TYPES);
                self.create_value(ty)
            })
            .collect()
    }

    fn pick_operand(&mut self, values: &[Value], ty: ValueType) -> String {
        let candidates = Vec::from_iter(values.iter().filter(|value| value.ty == ty).map(|value| value.name.as_str()));
        let is_constant = candidates.is_empty() || self.decisions.pick_below(6) == 0;
        self.decisions.pick(if is_constant { &ty.constants[..] } else { &candidates }).into()
    }

    /// The callee and the arguments of a call, which is mostly indirect.
    fn generate_call(&mut self, values: &[Value]) -> String {
        let max_count = self.decisions.pick(&[2, 4, 4, 12]);
        let arguments = Vec::from_iter((0..self.decisions.pick_below(max_count)).map(|_| {
            let ty = self.decisions.pick(&TYPES);
            format!("{} {}", ty.name, self.pick_operand(values, ty))
        }));
        format!("{}({})", self.pick_operand(values, POINTER), arguments.join(", "))
    }

    fn generate_instruction(&mut self, block: &mut Block) {
        let ty = self.decisions.pick(&TYPES);
        let [left, right, index] = [ty, ty, INTEGER].map(|ty| self.pick_operand(&block.values, ty));
        let name = ty.name;
        let instruction = match self.decisions.pick_below(8) {
            0..3 => format!("call {name} {}", self.generate_call(&block.values)),
            3 => format!("load volatile {name}, ptr {}", self.pick_operand(&block.values, POINTER)),
            4 if ty == INTEGER => format!("call i64 asm \"\", \"=r,0,r\"(i64 {left}, i64 {right})"),
            _ if ty == POINTER => format!("getelementptr i8, ptr {left}, i64 {index}"),
            _ => format!("{} {name} {left}, {right}", self.decisions.pick(ty.operators)),
        };
        let result = self.create_value(ty);
        writeln!(block.text, "  {} = {instruction}", result.name).unwrap();
        block.values.push(result);
    }

    fn generate_terminator(&mut self, block: &mut Block, index: usize) {
        let [left, right] = [INTEGER; 2].map(|ty| self.pick_operand(&block.values, ty));
        let terminator = match block.successors[..] {
            [] if self.decisions.pick_below(4) == 0 => {
                format!("%result = tail call i64 {}\n  ret i64 %result", self.generate_call(&block.values))
            }
            [] => format!("ret i64 {left}"),
            [next] => format!("br label %b{next}"),
            [next, other] if block.has_invoke => format!(
                "invoke void {} to label %b{next} unwind label %pad{index}\n\
                 pad{index}:\n  landingpad {{ ptr, i32 }} cleanup\n  br label %b{other}",
                self.generate_call(&block.values)
            ),
            [next, other, ..] => {
                format!("%c{index} = icmp ult i64 {left}, {right}\n  br i1 %c{index}, label %b{other}, label %b{next}")
            }
        };
        writeln!(block.text, "  {terminator}").unwrap();
    }

    /// Each block leads to the next, so all are reachable and a block's dominators come before it.
    fn generate_edges(&mut self) -> Vec<Block> {
        let block_count = 2 + self.decisions.pick_below(MAX_BLOCK_COUNT - 1);
        let mut blocks = Vec::from_iter((1..block_count).map(|next| {
            let other = match self.decisions.pick_below(6) {
                0 | 1 => next,
                2 | 3 => (next - 1).max(1),
                _ => 1 + self.decisions.pick_below(block_count - 1),
            };
            let successors = if other == next { vec![next] } else { vec![next, other] };
            Block { successors, has_invoke: other != next && self.decisions.pick_below(8) == 0, ..Block::default() }
        }));
        blocks.push(Block::default());
        blocks
    }

    fn write_phis(&mut self, text: &mut String, blocks: &[Block], index: usize) {
        for phi in &blocks[index].phis {
            let predecessors = blocks.iter().enumerate().filter(|(_, block)| block.successors.contains(&index));
            let inputs = Vec::from_iter(predecessors.map(|(from, block)| {
                let prefix = if block.has_invoke && block.successors[1] == index { "pad" } else { "b" };
                format!("[ {}, %{prefix}{from} ]", self.pick_operand(&block.values, phi.ty))
            }));
            writeln!(text, "  {} = phi {} {}", phi.name, phi.ty.name, inputs.join(", ")).unwrap();
        }
    }

    fn write_function(&mut self, text: &mut String, function_index: usize) {
        let (frame_pointer, params) = (self.decisions.pick(&FRAME_POINTERS), self.create_values(14));
        let mut blocks = self.generate_edges();
        for (index, dominators) in compute_dominators(&blocks).into_iter().enumerate() {
            let immediate_dominator = (dominators & !(1 << index)).checked_ilog2();
            let inherited = immediate_dominator.map_or(&params, |dominator| &blocks[dominator as usize].values).clone();
            let block = &mut blocks[index];
            block.phis = self.create_values(if index == 0 { 0 } else { 4 });
            block.values = [inherited, block.phis.clone()].concat();
            (0..self.decisions.pick_below(6)).for_each(|_| self.generate_instruction(block));
            self.generate_terminator(block, index);
        }
        let params = Vec::from_iter(params.iter().map(|param| format!("{} {}", param.ty.name, param.name))).join(", ");
        let attributes = format!("\"frame-pointer\"=\"{frame_pointer}\" personality ptr @callee");
        writeln!(text, "define i64 @f{function_index}({params}) {attributes} {{").unwrap();
        for (index, block) in blocks.iter().enumerate() {
            writeln!(text, "b{index}:").unwrap();
            self.write_phis(text, &blocks, index);
            text.push_str(&block.text);
        }
        text.push_str("}\n");
    }
}

/// The text of a module with `function_count` functions, which depends only on `input`.
pub(crate) fn generate_module(input: &[u8], function_count: usize) -> String {
    let seed = input.iter().fold(0u64, |seed, &byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    let decisions = Decisions { input: input.iter(), rng: Rng::with_seed(seed) };
    let (mut generator, mut text) = (Generator { decisions, value_count: 0 }, "declare void @callee()\n".to_owned());
    (0..function_count).for_each(|index| generator.write_function(&mut text, index));
    text
}
