//! Checks that each pass of `-O3` refines random programs in the style of a front end.

use crate::random::Random;
use crate::seeds::check_seeds;
use ecsel_checks::check_refinement;
use ecsel_checks::interpreter::Datum;
use libtest_mimic::Trial;
use std::fmt::Write;

const WIDTHS: [u32; 6] = [8, 16, 32, 32, 32, 64];
const OBJECT_SIZE: usize = 24;

/// Writes functions whose variables all live in memory: scalars, two small objects, a parameter's object and globals.
struct Generator {
    random: Random,
    text: String,
    /// The number of functions generated so far, which are the possible callees.
    function_count: usize,
    name_count: usize,
}

impl Generator {
    fn create_name(&mut self) -> String {
        self.name_count += 1;
        format!("n{}", self.name_count)
    }

    fn emit_line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn define(&mut self, instruction: &str) -> String {
        let name = format!("%{}", self.create_name());
        self.emit_line(&format!("  {name} = {instruction}"));
        name
    }

    fn pick_object(&mut self) -> &'static str {
        self.random.pick(&["%a", "%a", "%a", "%b", "%b", "%p", "%p", "@g0", "@g1"])
    }

    /// Emits the address of an in-bounds access of `size` bytes.
    fn emit_address(&mut self, size: usize) -> String {
        if size == 4 && self.random.next_below(3) > 0 {
            return self.random.pick(&["%x", "%y", "%z"]).into();
        }
        if size <= 4 && self.random.next_below(8) == 0 {
            let (object, index) = (self.random.pick(&["%b", "%p", "@g0"]), self.emit_expression(32, 0));
            let index = self.define(&format!("and i32 {index}, 3"));
            return self.define(&format!("getelementptr inbounds i32, ptr {object}, i32 {index}"));
        }
        let (object, step) = (self.pick_object(), self.random.pick(&[1, 4, 4, 8, 8]));
        let offset = self.random.next_below(OBJECT_SIZE - size + 1) / step * step;
        self.define(&format!("getelementptr inbounds i8, ptr {object}, i64 {offset}"))
    }

    fn emit_condition(&mut self, depth: u32) -> String {
        let (width, predicate) =
            (self.random.pick(&WIDTHS), self.random.pick(&["eq", "ne", "ult", "uge", "slt", "sgt", "sle"]));
        let (left, right) = (self.emit_expression(width, depth), self.emit_expression(width, 0));
        self.define(&format!("icmp {predicate} i{width} {left}, {right}"))
    }

    fn emit_expression(&mut self, width: u32, depth: u32) -> String {
        let instruction = match self.random.next_below(if depth == 0 { 3 } else { 10 }) {
            0 => return self.random.next_integer(width).to_string(),
            1 | 2 => format!("load i{width}, ptr {}, align 1", self.emit_address(width as usize / 8)),
            3 => {
                let from = self.random.pick(&WIDTHS);
                let (value, extension) = (self.emit_expression(from, depth - 1), self.random.pick(&["zext", "sext"]));
                format!(
                    "{} i{from} {value} to i{width}",
                    [extension, "bitcast", "trunc"][(from.cmp(&width) as i8 + 1) as usize]
                )
            }
            4 => format!(
                "select i1 {}, i{width} {}, i{width} {}",
                self.emit_condition(depth - 1),
                self.emit_expression(width, depth - 1),
                self.emit_expression(width, 0)
            ),
            5 => format!("zext i1 {} to i{width}", self.emit_condition(depth - 1)),
            6 => {
                let operation = self.random.pick(&["shl", "lshr", "ashr", "udiv", "urem", "sdiv", "srem"]);
                format!(
                    "{operation} i{width} {}, {}",
                    self.emit_expression(width, depth - 1),
                    1 + self.random.next_below(7)
                )
            }
            _ => {
                let operation = self.random.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]);
                format!(
                    "{operation} i{width} {}, {}",
                    self.emit_expression(width, depth - 1),
                    self.emit_expression(width, depth - 1)
                )
            }
        };
        self.define(&instruction)
    }

    fn emit_statements(&mut self, depth: u32) {
        (0..1 + self.random.next_below(3)).for_each(|_| self.emit_statement(depth));
    }

    /// Emits the block `label` with random statements, and a branch to `next`.
    fn emit_block(&mut self, label: &str, next: &str, depth: u32) {
        self.emit_line(&format!("{label}:"));
        self.emit_statements(depth - 1);
        self.emit_line(&format!("  br label %{next}"));
    }

    fn emit_statement(&mut self, depth: u32) {
        let [first, second, third, end] = [(); 4].map(|()| self.create_name());
        let line = match self.random.next_below(if depth == 0 { 9 } else { 16 }) {
            0 => {
                let (size, intrinsic) = (
                    self.random.pick(&[3, 8, 12, 16, 24]),
                    self.random.pick(&["memmove", "memmove", "memmove", "memset"]),
                );
                let source = if intrinsic == "memset" {
                    format!("i8 {}", self.random.next_below(2))
                } else {
                    format!("ptr {}", self.emit_address(size))
                };
                format!(
                    "  call void @llvm.{intrinsic}(ptr {}, {source}, i64 {size}, i1 false)",
                    self.emit_address(size)
                )
            }
            1 => format!("  call void @observe(i64 {})", self.emit_expression(64, 1)),
            2 | 3 if self.function_count > 0 => {
                let (callee, object, argument) =
                    (self.random.next_below(self.function_count), self.pick_object(), self.emit_expression(32, 0));
                let pair = self.define(&format!("call {{ i32, i1 }} @f{callee}(ptr {object}, i32 {argument})"));
                let [value, flag] =
                    [0, 1].map(|index| self.define(&format!("extractvalue {{ i32, i1 }} {pair}, {index}")));
                format!(
                    "  br i1 {flag}, label %{first}, label %{end}\n{first}:\n  store i32 {value}, ptr %x\n  br label %{end}\n{end}:"
                )
            }
            2..9 => {
                let width = self.random.pick(&WIDTHS);
                format!(
                    "  store i{width} {}, ptr {}, align 1",
                    self.emit_expression(width, 2),
                    self.emit_address(width as usize / 8)
                )
            }
            9..12 => {
                let (condition, has_else) = (self.emit_condition(1), self.random.next_below(2) == 0);
                self.emit_line(&format!(
                    "  br i1 {condition}, label %{first}, label %{}",
                    if has_else { &second } else { &end }
                ));
                self.emit_block(&first, &end, depth);
                if has_else {
                    self.emit_block(&second, &end, depth);
                }
                format!("{end}:")
            }
            12 => {
                let value = self.emit_expression(32, 1);
                self.emit_line(&format!("  switch i32 {value}, label %{third} [i32 0, label %{first} i32 1, label %{second} i32 -1, label %{first} i32 2, label %{end}]"));
                [(&first, &second), (&second, &end), (&third, &end)]
                    .into_iter()
                    .for_each(|(label, next)| self.emit_block(label, next, depth));
                format!("{end}:")
            }
            13 => {
                let (condition, value, flag) =
                    (self.emit_condition(0), self.emit_expression(32, 0), self.random.next_below(2));
                self.emit_line(&format!("  br i1 {condition}, label %{first}, label %{end}\n{first}:"));
                format!(
                    "  %{second} = insertvalue {{ i32, i1 }} {{ i32 0, i1 {flag} }}, i32 {value}, 0\n  ret {{ i32, i1 }} %{second}\n{end}:"
                )
            }
            _ => {
                self.emit_line(&format!("  store i32 0, ptr %i{depth}\n  br label %{first}\n{first}:"));
                let (counter, limit) = (self.define(&format!("load i32, ptr %i{depth}")), self.emit_expression(32, 0));
                let limit = self.define(&format!("and i32 {limit}, 3"));
                let more = self.define(&format!("icmp slt i32 {counter}, {limit}"));
                self.emit_line(&format!("  br i1 {more}, label %{second}, label %{end}"));
                self.emit_block(&second, &third, depth);
                format!(
                    "{third}:\n  %{end}.next = add nsw i32 {counter}, 1\n  store i32 %{end}.next, ptr %i{depth}\n  br label %{first}\n{end}:"
                )
            }
        };
        self.emit_line(&line);
    }

    fn emit_function(&mut self, linkage: &str, depth: u32) {
        self.emit_line(&format!("define {linkage} {{ i32, i1 }} @f{}(ptr %p, i32 %argument) {{", self.function_count));
        ["x", "y", "z", "i1", "i2", "i3"].iter().for_each(|name| self.emit_line(&format!("  %{name} = alloca i32")));
        self.emit_line("  store i32 %argument, ptr %x\n  store i32 1, ptr %y\n  store i32 0, ptr %z");
        self.emit_line(&format!("  %a = alloca [{OBJECT_SIZE} x i8]\n  %b = alloca [{OBJECT_SIZE} x i8]"));
        self.emit_line(&format!("  call void @llvm.memcpy(ptr %a, ptr %p, i64 {OBJECT_SIZE}, i1 false)"));
        self.emit_line(&format!("  call void @llvm.memset(ptr %b, i8 0, i64 {OBJECT_SIZE}, i1 false)"));
        (0..depth).for_each(|_| self.emit_statements(depth));
        let (value, flag) = (self.emit_expression(32, 2), self.random.next_below(2));
        let result = self.define(&format!("insertvalue {{ i32, i1 }} {{ i32 0, i1 {flag} }}, i32 {value}, 0"));
        self.emit_line(&format!("  ret {{ i32, i1 }} {result}\n}}"));
        self.function_count += 1;
    }
}

fn generate(seed: u64) -> String {
    let mut generator = Generator { random: Random(seed), text: String::new(), function_count: 0, name_count: 0 };
    (0..2).for_each(|number| generator.emit_line(&format!("@g{number} = global [{OBJECT_SIZE} x i8] zeroinitializer")));
    generator.emit_line("declare void @observe(i64)");
    [("internal", 1), ("internal", 1), ("internal", 2), ("", 3)]
        .into_iter()
        .for_each(|(linkage, depth)| generator.emit_function(linkage, depth));
    generator.text
        + "define { i32, i1 } @main(i32 %n) {\n  %r = call { i32, i1 } @f3(ptr @g1, i32 %n)\n  ret { i32, i1 } %r\n}\n"
}

pub fn create_trials() -> Vec<Trial> {
    vec![Trial::test("front_end_programs::each_pass_refines_its_input", || check_seeds(0..60, check_program))]
}

fn check_program(seed: u64) {
    let inputs = [0, 1, 2, 7, u32::MAX].map(|input| vec![Datum::from(u64::from(input))]);
    let text = generate(seed);
    check_refinement(&text, "main", &inputs).unwrap_or_else(|violation| panic!("{text}\n{violation}"));
}
