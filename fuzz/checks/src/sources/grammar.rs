//! Expands the grammar of a language into a random program.
//!
//! A production is source text with placeholders. An expression has no side effect on a variable, so the order of
//! evaluation does not matter, and a reference to a temporary is used only within its full expression. Each
//! occurrence of a placeholder is expanded independently, so two `$a` may be different arrays.
//!
//! | Placeholder | Expands to |
//! | --- | --- |
//! | `$T`, `$N`, `$K` | The current record type, its field count, and a constant index below that |
//! | `$#` | An integer literal |
//! | `$V`, `$R` | A value of the current type, and a reference to one |
//! | `$O` | A reference to a value of any of the function's types |
//! | `$S`, `$C` | A 64-bit scalar, and a condition |
//! | `$B` | Statements in a scope of their own |
//! | `$H` | A generated function that takes and returns the current type |
//! | `$v`, `$a`, `$t`, `$s` | A variable in scope: a record, an array of `$N` scalars, an array of three records, a scalar |
//! | `$+v`, `$+a`, `$+t`, `$+s` | A new variable of that kind, in scope after the statement |
//! | `$F`, `$L` | The name of the function that is being defined, and the variable that is leaving its scope |

use fastrand::Rng;
use std::fmt::Write;

const HELPER_COUNT: usize = 8;
const TEST_COUNT: usize = 24;
const MAX_EXPRESSION_DEPTH: u32 = 3;
const MAX_BLOCK_DEPTH: u32 = 3;

/// The productions of one kind of expression or statement.
pub struct Productions {
    /// Those that end the recursion. At least one needs no variable.
    pub leaves: &'static [&'static str],
    pub branches: &'static [&'static str],
}

pub struct Grammar {
    pub prelude: &'static str,
    /// Each record type with its field count.
    pub types: &'static [(&'static str, usize)],
    pub values: Productions,
    pub references: Productions,
    pub scalars: Productions,
    pub conditions: Productions,
    pub statements: Productions,
    /// For each kind of variable, the statements that add a part of `$L` to the hash.
    pub observations: &'static [(char, &'static [&'static str])],
    /// Definitions of a helper, with the record parameter `value` and the scalar parameters `x` and `y`.
    pub helpers: &'static [&'static str],
    /// The definition of a test, with the scalar parameters `x` and `y`.
    pub test: &'static str,
    /// The start of `main`, its statement that prints the results of the test `$F`, and its end.
    pub main: [&'static str; 3],
}

#[derive(Clone)]
struct Variable {
    name: String,
    /// The letter of its placeholder.
    kind: char,
    type_index: usize,
}

struct Generator<'a> {
    grammar: &'a Grammar,
    rng: Rng,
    output: String,
    function_name: String,
    /// The two types that the current function uses.
    function_types: [usize; 2],
    /// The name and the type of each helper that the current function may call.
    helpers: Vec<(String, usize)>,
    variables: Vec<Variable>,
    variable_count: usize,
    observed_name: String,
    block_depth: u32,
}

/// Returns a program that prints one line for each test function.
pub fn generate_program(grammar: &Grammar, seed: u64) -> String {
    let mut generator = Generator {
        grammar,
        rng: Rng::with_seed(seed),
        output: grammar.prelude.into(),
        function_name: String::new(),
        function_types: [0; 2],
        helpers: Vec::new(),
        variables: Vec::new(),
        variable_count: 0,
        observed_name: String::new(),
        block_depth: 0,
    };
    // Each further type instantiates the prelude again, which dominates the time of the front end.
    let program_types = [(); 4].map(|()| generator.rng.usize(..grammar.types.len()));
    let helpers = Vec::from_iter((0..HELPER_COUNT).map(|index| (format!("helper{index}"), program_types[index % 4])));
    for (name, type_index) in &helpers {
        let template = generator.rng.choice(grammar.helpers).expect("the grammar has a helper");
        generator.variables = vec![Variable { name: "value".into(), kind: 'v', type_index: *type_index }];
        generator.block_depth = MAX_BLOCK_DEPTH - 1;
        generator.emit_function(name, template, [*type_index; 2]);
    }
    generator.helpers = helpers;
    let test_names = Vec::from_iter((0..TEST_COUNT).map(|index| format!("test{index}")));
    for name in &test_names {
        let types = [(); 2].map(|()| program_types[generator.rng.usize(..program_types.len())]);
        generator.variables.clear();
        generator.block_depth = 0;
        generator.emit_function(name, grammar.test, types);
    }
    let [main_start, call, main_end] = grammar.main;
    let calls = String::from_iter(test_names.iter().map(|name| call.replace("$F", name)));
    [&generator.output, main_start, &calls, main_end].concat()
}

impl Generator<'_> {
    fn emit_function(&mut self, name: &str, template: &str, types: [usize; 2]) {
        (self.function_name, self.function_types) = (name.into(), types);
        self.variables.extend(["x", "y"].map(|name| Variable { name: name.into(), kind: 's', type_index: 0 }));
        self.expand(template, types[0], MAX_EXPRESSION_DEPTH - 1);
    }

    fn choose_type(&mut self) -> usize {
        // Most statements share one type, so that they use each other's variables.
        self.function_types[usize::from(self.rng.u8(..4) == 0)]
    }

    /// Returns the names that the placeholder `kind` may expand to.
    fn get_names(&self, kind: char, type_index: usize) -> Vec<String> {
        if kind == 'H' {
            return self
                .helpers
                .iter()
                .filter(|helper| helper.1 == type_index)
                .map(|helper| helper.0.clone())
                .collect();
        }
        let matches =
            |variable: &&Variable| variable.kind == kind && (kind == 's' || variable.type_index == type_index);
        self.variables.iter().filter(matches).map(|variable| variable.name.clone()).collect()
    }

    /// Expands a random one of `productions` whose variables exist. `depth` bounds the nesting of its expressions.
    fn emit(&mut self, productions: &Productions, allows_branch: bool, type_index: usize, depth: u32) {
        let candidates = if allows_branch { productions.branches } else { productions.leaves };
        let is_available = |template: &&&str| {
            let is_missing =
                |kind| template.contains(&format!("${kind}")) && self.get_names(kind, type_index).is_empty();
            !"vatH".chars().any(is_missing)
        };
        let candidates = Vec::from_iter(candidates.iter().filter(is_available));
        let template = self.rng.choice(candidates).expect("a production needs no variable");
        self.expand(template, type_index, depth);
    }

    fn emit_expression(&mut self, productions: &Productions, type_index: usize, depth: u32) {
        let allows_branch = depth > 0 && self.rng.u8(..4) != 0;
        self.emit(productions, allows_branch, type_index, depth.saturating_sub(1));
    }

    fn emit_block(&mut self) {
        let outer_count = self.variables.len();
        let statement_count = if self.block_depth == 0 { self.rng.usize(3..9) } else { self.rng.usize(1..4) };
        self.block_depth += 1;
        for _ in 0..statement_count {
            self.start_line();
            let allows_branch = self.block_depth < MAX_BLOCK_DEPTH && self.rng.u8(..5) == 0;
            let (type_index, depth) = (self.choose_type(), self.rng.u32(1..=MAX_EXPRESSION_DEPTH));
            self.emit(&self.grammar.statements, allows_branch, type_index, depth);
        }
        for index in outer_count..self.variables.len() {
            let variable = self.variables[index].clone();
            let (_, templates) = self
                .grammar
                .observations
                .iter()
                .find(|entry| entry.0 == variable.kind)
                .expect("each variable kind has an observation");
            let template = self.rng.choice(*templates).expect("the list is not empty");
            self.start_line();
            self.observed_name = variable.name;
            self.expand(template, variable.type_index, 0);
        }
        self.variables.truncate(outer_count);
        self.block_depth -= 1;
        self.start_line();
    }

    fn start_line(&mut self) {
        let _ = write!(self.output, "\n{}", "    ".repeat(self.block_depth as usize));
    }

    fn expand(&mut self, template: &str, type_index: usize, depth: u32) {
        let grammar = self.grammar;
        let (type_name, field_count) = grammar.types[type_index];
        let (mut characters, mut declared) = (template.chars(), Vec::new());
        while let Some(character) = characters.next() {
            if character != '$' {
                self.output.push(character);
                continue;
            }
            match characters.next().expect("a placeholder has a letter") {
                'T' => self.output += type_name,
                'N' => self.output += &field_count.to_string(),
                'K' => self.output += &self.rng.usize(..field_count).to_string(),
                '#' => self.output += &self.rng.u32(1..200).to_string(),
                'F' => self.output += &self.function_name,
                'L' => self.output += &self.observed_name,
                'V' => self.emit_expression(&grammar.values, type_index, depth),
                'R' => self.emit_expression(&grammar.references, type_index, depth),
                'S' => self.emit_expression(&grammar.scalars, type_index, depth.saturating_sub(1)),
                'C' => self.emit_expression(&grammar.conditions, type_index, depth.saturating_sub(1)),
                'O' => {
                    let other_type = self.function_types[self.rng.usize(..2)];
                    self.emit_expression(&grammar.references, other_type, depth);
                }
                'B' => self.emit_block(),
                '+' => {
                    let kind = characters.next().expect("`$+` has a kind");
                    self.variable_count += 1;
                    let name = format!("{kind}{}", self.variable_count);
                    self.output += &name;
                    declared.push(Variable { name, kind, type_index });
                }
                kind => {
                    let names = self.get_names(kind, type_index);
                    self.output += &self.rng.choice(names).expect("the production is available");
                }
            }
        }
        self.variables.extend(declared);
    }
}
