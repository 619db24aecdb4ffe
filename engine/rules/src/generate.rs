//! Generates Rust from rules: one function per root operation, with one `if` per rule.

use crate::{Head, Rule, Term};
use std::collections::BTreeMap;
use std::fmt::Write;

/// The kind of nodes that the results of a rule set create.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Results {
    /// Operations like those of the patterns: `cx.make(op, ty, payload, &[operands])` and `cx.int(ty, bits)`.
    Operations,
    /// Machine instructions: `cx.emit_form(Form::NAME, ty, &[operands.into()])`.
    Instructions,
}

/// The Rust types that a rule set is compiled against. In every dialect, a result with a lower-case head calls the
/// context method of that name.
pub struct Dialect {
    /// The types of the context, of a matched value and of a result, and the enum of operations.
    pub context: &'static str,
    pub value: &'static str,
    pub output: &'static str,
    pub ops: &'static str,
    pub results: Results,
}

impl Dialect {
    /// The dialect of a target's instruction selection rules.
    pub const SELECTION: Self =
        Self { context: "Selection<'_>", value: "SdValue", output: "VReg", ops: "Op", results: Results::Instructions };
}

const ATOMIC: &str = "std::sync::atomic";
const COMMUTATIVE: &[&str] = &["Add", "Mul", "And", "Or", "Xor", "FAdd", "FMul", "SMin", "SMax", "UMin", "UMax"];

/// The source of `fn name(cx, root) -> Option<output>`. With debug assertions, each rule that fires sets its flag in
/// the array `NAME_FIRED`, for tests of coverage.
pub fn generate(name: &str, rules: &[Rule], dialect: &Dialect) -> String {
    let Dialect { context, value, output, ops, .. } = dialect;
    let mut by_root = BTreeMap::<&str, String>::new();
    let fired = format!("{}_FIRED", name.to_uppercase());
    for (index, rule) in rules.iter().enumerate() {
        let Term::Apply { head, .. } = &rule.pattern else {
            unreachable!("the parser requires an operation at the root of a pattern")
        };
        let code = by_root.entry(&head.name).or_default();
        writeln!(code, "    // {}", rule.text).unwrap();
        for pattern in permute_operands(&rule.pattern) {
            let mut writer = Writer { dialect, tests: vec!["true".into()], bound: Vec::new(), steps: Vec::new() };
            writer.emit_pattern_tests(&pattern, "root");
            writer.tests.extend(rule.guard.iter().map(|guard| match guard.contains("let ") {
                true => guard.clone(),
                false => format!("({guard})"),
            }));
            let result = writer.emit_result(&rule.result, "ty");
            let (tests, steps) = (writer.tests.join(" && "), writer.steps.concat());
            let record = format!("#[cfg(debug_assertions)] {fired}[{index}].store(true, {ATOMIC}::Ordering::Relaxed);");
            writeln!(code, "    if {tests} {{ {record} {steps}return Some({result}.into()); }}").unwrap();
        }
    }
    let allow = "#[allow(unused, non_snake_case, irrefutable_let_patterns, clippy::all)]";
    let signature = format!("(cx: &mut {context}, root: {value}) -> Option<{output}>");
    let mut out = format!("#[inline]\nfn {name}{signature} {{\n    match cx.op_of(root)? {{\n");
    for root in by_root.keys() {
        writeln!(out, "        {ops}::{root} => {name}_{root}(cx, root),").unwrap();
    }
    out.push_str("        _ => None,\n    }\n}\n");
    let (flag, count) = (format!("{ATOMIC}::AtomicBool"), rules.len());
    writeln!(
        out,
        "\n#[cfg(debug_assertions)]\npub static {fired}: [{flag}; {count}] = [const {{ {flag}::new(false) }}; {count}];"
    )
    .unwrap();
    for (root, code) in by_root {
        let start = "    let ty = cx.type_of(root);";
        writeln!(out, "\n{allow}\n#[inline(never)]\nfn {name}_{root}{signature} {{\n{start}\n{code}    None\n}}")
            .unwrap();
    }
    out
}

/// All permutations of the commutative operands of `pattern`. Constants are canonicalised to the right, so they are not
/// permuted.
fn permute_operands(pattern: &Term) -> Vec<Term> {
    let Term::Apply { binding, head, operands } = pattern else { return vec![pattern.clone()] };
    let mut lists = vec![Vec::new()];
    for operand in operands {
        let choices = permute_operands(operand);
        let extend = |list: &Vec<Term>| {
            choices.iter().map(|choice| [&list[..], std::slice::from_ref(choice)].concat()).collect::<Vec<_>>()
        };
        lists = lists.iter().flat_map(extend).collect();
    }
    let is_constant = |term: &Term| match term {
        Term::Apply { head, .. } => head.name == "const",
        _ => matches!(term, Term::Int(_)),
    };
    if COMMUTATIVE.contains(&head.name.as_str()) && operands.len() == 2 && !is_constant(&operands[1]) {
        lists.extend(lists.clone().into_iter().map(|list| list.into_iter().rev().collect()));
    }
    lists.into_iter().map(|operands| Term::Apply { binding: binding.clone(), head: head.clone(), operands }).collect()
}

fn scalar_type(name: &str) -> Option<String> {
    let (kind, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    ["i", "f", "bf"].contains(&kind).then(|| format!("Type::{}{bits}", kind.to_uppercase()))
}

fn type_test(name: &str, ty: &str) -> String {
    match (name, scalar_type(name)) {
        (_, Some(scalar)) => format!("{ty} == {scalar}"),
        ("int" | "float" | "vector" | "ptr", _) => format!("{ty}.is_{name}()"),
        _ => {
            let lane = name.strip_prefix('v').unwrap_or_else(|| panic!("unknown type `{name}`"));
            format!("{ty}.is_vector() && {}", type_test(lane, &format!("{ty}.scalar()")))
        }
    }
}

struct Writer<'a> {
    dialect: &'a Dialect,
    tests: Vec<String>,
    bound: Vec<String>,
    steps: Vec<String>,
}

impl Writer<'_> {
    fn bind(&mut self, name: &str, value: &str) {
        if self.bound.iter().any(|bound| bound == name) {
            self.tests.push(format!("{name} == {value}"));
        } else if name != "_" {
            self.bound.push(name.into());
            self.tests.push(format!("let {name} = {value}"));
        }
    }

    fn emit_type_tests(&mut self, types: &[String], value: &str) {
        let ty = if value == "root" { "ty".into() } else { format!("cx.type_of({value})") };
        if !types.is_empty() {
            let tests: Vec<_> = types.iter().map(|name| type_test(name, &ty)).collect();
            self.tests.push(format!("({})", tests.join(" || ")));
        }
    }

    fn emit_pattern_tests(&mut self, term: &Term, value: &str) {
        let (binding, head, operands) = match term {
            Term::Name(name, types) => {
                self.emit_type_tests(types, value);
                return self.bind(name, value);
            }
            Term::Int(number) => return self.tests.push(format!("cx.signed_constant({value}) == Some({number})")),
            Term::Rust(code) => panic!("`{{{code}}}` is not allowed in a pattern"),
            Term::Apply { binding, head, operands } => (binding, head, operands),
        };
        if let Some(name) = binding {
            self.bind(name, value);
        }
        self.emit_type_tests(&head.types, value);
        if let ("const", [Term::Name(name, _)]) = (head.name.as_str(), &operands[..]) {
            self.tests.push(format!("let Some({value}_bits) = cx.constant({value})"));
            return self.bind(name, &format!("{value}_bits"));
        }
        if value != "root" {
            self.tests.push(format!("cx.op_of({value}) == Some({}::{})", self.dialect.ops, head.name));
        }
        if head.has_one_use {
            self.tests.push(format!("cx.has_one_use({value})"));
        }
        match &head.predicate {
            Some(name) if name.starts_with(char::is_lowercase) => self.bind(name, &format!("cx.predicate({value})")),
            Some(name) => self.tests.push(format!("cx.predicate({value}) == Predicate::{name}")),
            None => {}
        }
        for (index, operand) in operands.iter().enumerate() {
            self.tests.push(format!("let {value}_{index} = cx.operand({value}, {index})"));
            self.emit_pattern_tests(operand, &format!("{value}_{index}"));
        }
    }

    /// Binds `code` to a temporary, so that no two calls borrow the context at once.
    fn emit_temporary(&mut self, code: String) -> String {
        let name = format!("step{}", self.steps.len());
        self.steps.push(format!("let {name} = {code}; "));
        name
    }

    fn emit_result(&mut self, term: &Term, constant_type: &str) -> String {
        match term {
            Term::Name(name, _) => name.clone(),
            Term::Rust(code) => self.emit_temporary(format!("{{ {code} }}")),
            Term::Int(number) if self.dialect.results == Results::Instructions => format!("({number}i64)"),
            Term::Int(number) => self.emit_temporary(format!("cx.int({constant_type}, {number}i64 as u64)")),
            Term::Apply { head, operands, .. } => self.emit_application(head, operands, constant_type),
        }
    }

    fn emit_application(&mut self, head: &Head, operands: &[Term], constant_type: &str) -> String {
        let Head { name, predicate, types, .. } = head;
        let ty = match types.first() {
            Some(name) => scalar_type(name).unwrap_or_else(|| self.emit_temporary(format!("cx.type_of({name})"))),
            None if name == "const" => constant_type.into(),
            None => "ty".into(),
        };
        // A constant operand of a comparison has the type of the other operand.
        let mut operand_type = ty.clone();
        let mut values = Vec::new();
        for operand in operands {
            values.push(self.emit_result(operand, &operand_type));
            if predicate.is_some() && values.len() == 1 {
                operand_type = self.emit_temporary(format!("cx.type_of({})", values[0]));
            }
        }
        let list = values.join(", ");
        self.emit_temporary(match self.dialect.results {
            _ if name == "const" => format!("cx.int({ty}, {list})"),
            _ if name.starts_with(char::is_lowercase) => format!("cx.{name}({list})"),
            Results::Instructions => {
                let list: Vec<_> = values.iter().map(|value| format!("{value}.into()")).collect();
                format!("cx.emit_form(Form::{name}, {ty}, &[{}])", list.join(", "))
            }
            Results::Operations => {
                let payload = match predicate {
                    Some(name) if name.starts_with(char::is_lowercase) => format!("{name}.into()"),
                    Some(name) => format!("Predicate::{name}.into()"),
                    None => "0".into(),
                };
                format!("cx.make({}::{name}, {ty}, {payload}, &[{list}])", self.dialect.ops)
            }
        })
    }
}
