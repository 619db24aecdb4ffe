//! Checks every InstCombine rule on instances of its pattern: exhaustively at small widths, and on boundary values at
//! the others.

use crate::random::Random;
use ecsel_checks::interpreter::{Datum, Program};
use ecsel_ir::{Body, Cfg, Opcode, Predicate, Type, low_mask};
use ecsel_rules::{Head, Term};
use ecsel_simplify::{Simplifier, Transforms, Worklist};
use libtest_mimic::Trial;
use std::collections::HashMap;
use std::fmt::Write;

const INTEGERS: [Type; 9] =
    [Type::I1, Type::int(3), Type::int(3), Type::int(4), Type::int(4), Type::I8, Type::I16, Type::I32, Type::I64];

/// One pattern as a function, with types, constants and flags chosen at random. It may be ill-typed.
struct Instance<'a> {
    random: &'a mut Random,
    params: Vec<Type>,
    code: String,
    names: HashMap<String, String>,
}

fn named_type(names: &[String]) -> Option<Type> {
    let name = names.first()?;
    if name == "ptr" { Some(Type::PTR) } else { name[1..].parse().ok().map(Type::int) }
}

fn required_type(term: &Term) -> Option<Type> {
    match term {
        Term::Name(_, types) => named_type(types),
        Term::Apply { head, .. } => named_type(&head.types).or(match head.name.as_str() {
            "ICmp" | "FCmp" => Some(Type::I1),
            "FNeg" => Some(Type::F32),
            "IntToPtr" => Some(Type::PTR),
            "Bitcast" => Some(Type::I32),
            _ => None,
        }),
        _ => None,
    }
}

impl Instance<'_> {
    fn define(&mut self, instruction: String) -> String {
        let name = format!("%v{}", self.code.len());
        writeln!(self.code, "  {name} = {instruction}").unwrap();
        name
    }

    fn variable(&mut self, ty: Type) -> String {
        if ty == Type::PTR && self.params.contains(&ty) {
            let (index, scale) = (self.variable(Type::I64), self.random.pick(&[1, 4, 12]));
            return self.define(format!(
                "getelementptr [{scale} x i8], ptr %p{}, i64 {index}",
                self.params.iter().position(|&param| param == ty).unwrap()
            ));
        }
        self.params.push(ty);
        let param = format!("%p{}", self.params.len() - 1);
        // Some guards query known bits.
        match self.random.next_below(6) {
            0 | 1 if ty.is_int() => {
                let mask = self.random.next_integer(ty.bits());
                self.define(format!("and {ty} {param}, {mask}"))
            }
            2 if ty.is_int() => {
                self.define(format!("or {ty} {param}, {}", low_mask(ty.bits()) ^ low_mask(ty.bits() - 1)))
            }
            _ => param,
        }
    }

    fn term(&mut self, term: &Term, ty: Type) -> String {
        let constant =
            |bits: u64| if ty == Type::PTR { "null".into() } else { (bits & low_mask(ty.bits())).to_string() };
        let (name, is_constant) = match term {
            Term::Int(number) => return constant(*number as u64),
            Term::Name(name, _) => (name, false),
            Term::Apply { head, operands, .. } => match &operands[..] {
                [Term::Name(name, _)] if head.name == "const" => (name, true),
                _ => return self.operation(head, operands, ty),
            },
            Term::Rust(_) => unreachable!("a pattern holds no Rust"),
        };
        if let Some(known) = self.names.get(name).filter(|_| name != "_") {
            return known.clone();
        }
        let value = if is_constant { constant(self.random.next_integer(ty.bits())) } else { self.variable(ty) };
        self.names.insert(name.clone(), value.clone());
        value
    }

    fn operation(&mut self, head: &Head, operands: &[Term], ty: Type) -> String {
        use Opcode::*;
        let opcode = *Opcode::ALL.iter().find(|opcode| format!("{opcode:?}") == head.name).unwrap();
        let free = operands.iter().find_map(required_type).unwrap_or(self.random.pick(&INTEGERS));
        let from = match opcode {
            PtrToInt => Type::PTR,
            FCmp => Type::F32,
            Bitcast if ty == Type::I32 => Type::F32,
            Bitcast => Type::I32,
            Trunc | ZExt | SExt | IntToPtr | ICmp | UCmp | SCmp => free,
            _ => ty,
        };
        let types = (0..operands.len()).map(|index| if opcode == Select && index == 0 { Type::I1 } else { from });
        let values = Vec::from_iter(operands.iter().zip(types).map(|(operand, ty)| (ty, self.term(operand, ty))));
        let typed = Vec::from_iter(values.iter().map(|(ty, value)| format!("{ty} {value}"))).join(", ");
        let flags = self.random.pick(match opcode {
            Add | Sub | Mul | Shl | Trunc => &["", "", "nuw", "nsw"][..],
            UDiv | SDiv | LShr | AShr => &["", "exact"],
            Or => &["", "", "disjoint"],
            _ => &[""],
        });
        let name = opcode.name();
        let instruction = match opcode {
            Ctlz | Cttz => format!("call {ty} @{name}({typed}, i1 {})", self.random.pick(&[false, true])),
            _ if name.starts_with("llvm.") => format!("call {ty} @{name}({typed})"),
            _ if opcode <= FRem => format!("{name} {flags} {ty} {}, {}", values[0].1, values[1].1),
            ICmp | FCmp => {
                let any = self.random.pick(&Vec::from_iter(
                    Predicate::ALL.iter().filter(|predicate| predicate.is_int() == (opcode == ICmp)),
                ));
                let predicate = head
                    .predicate
                    .as_deref()
                    .filter(|name| name.len() > 1)
                    .map_or(any.name().into(), str::to_lowercase);
                format!("{name} {predicate} {from} {}, {}", values[0].1, values[1].1)
            }
            Select | Freeze | FNeg => format!("{name} {typed}"),
            _ => format!("{name} {flags} {typed} to {ty}"),
        };
        self.define(instruction)
    }
}

fn inputs(params: &[Type], random: &mut Random) -> Vec<Vec<Datum>> {
    let total: u32 = params.iter().map(|ty| ty.bits()).sum();
    let split = |mut rest: u64| {
        let take = |ty: &Type| {
            let bits = rest & low_mask(ty.bits());
            rest >>= ty.bits();
            Datum::from(bits)
        };
        params.iter().map(take).collect()
    };
    let mut inputs: Vec<Vec<Datum>> = match total {
        ..=9 => (0..1 << total).map(split).collect(),
        _ => (0..64).map(|_| params.iter().map(|ty| Datum::from(random.next_integer(ty.bits()))).collect()).collect(),
    };
    for index in 0..4 * params.len() {
        let mut poisoned = random.pick(&inputs[..inputs.len() - index]);
        poisoned[index / 4] = Datum::Poison;
        inputs.push(poisoned);
    }
    inputs
}

/// Formats the instruction that defines the return value, with its operands and without flags.
fn shape(program: &Program, body: &Body) -> String {
    let Some(root) = body.operand(body.blocks.last(body.entry()), 0).as_inst() else { return String::new() };
    let operand = |value: ecsel_ir::Value| {
        format!(
            "{:?}",
            value
                .as_inst()
                .map(|inst| (body.insts.opcode(inst), body.insts.ty(inst)))
                .ok_or(body.scalar(value, &program.module))
        )
    };
    let mut operands = Vec::from_iter(body.operand_values(root).map(operand));
    operands.sort();
    format!("{:?} {} {operands:?}", body.insts.opcode(root), body.insts.payload(root))
}

pub fn create_trials() -> Vec<Trial> {
    vec![Trial::test("instcombine_rules::every_rule_refines_its_pattern", || {
        every_rule_refines_its_pattern();
        Ok(())
    })]
}

fn every_rule_refines_its_pattern() {
    let (mut optimizer, mut idle) = (Simplifier::default(), Vec::new());
    let identities = std::fs::read_to_string(ecsel_rules::IDENTITIES_PATH).unwrap();
    let rule_files = [&identities, include_str!("../../passes/simplify/src/instcombine/instcombine.rules")];
    for rule in rule_files.into_iter().flat_map(|text| ecsel_rules::parse(text).unwrap()) {
        let (random, mut checked, mut rewritten) = (&mut Random(1), 0, false);
        for _ in 0..3000 {
            let ty = required_type(&rule.pattern).unwrap_or(random.pick(&INTEGERS));
            let mut instance = Instance { random, params: Vec::new(), code: String::new(), names: HashMap::new() };
            let (result, Instance { params, code, .. }) = (instance.term(&rule.pattern, ty), instance);
            let list =
                Vec::from_iter(params.iter().enumerate().map(|(index, ty)| format!("{ty} %p{index}"))).join(", ");
            let text = format!("define {ty} @f({list}) {{\n{code}  ret {ty} {result}\n}}");
            let Ok(program) = Program::parse(&text) else { continue };
            let (before, mut after) = (&program.bodies[0], program.bodies[0].clone());
            let worklist = &mut Worklist::new(&program.module, &after, Transforms::all());
            worklist.request(Transforms::COMBINER);
            optimizer.run(&program.module, &mut after, &mut Cfg::default(), worklist);
            let printed = ecsel_printer::function(&program.module, &after).to_string();
            assert!(Program::parse(&printed).is_ok(), "{}\n{text}\nbecame invalid:{printed}", rule.text);
            for input in inputs(&params, random) {
                let Ok(expected) = program.run(before, &input) else { continue };
                let refines = program.run(&after, &input).is_ok_and(|actual| actual.refines(&expected));
                assert!(refines, "{}\n{text}\nbecame{printed}which differs for {input:?}", rule.text);
            }
            (checked, rewritten) = (checked + 1, rewritten || shape(&program, before) != shape(&program, &after));
            if checked >= 150 && rewritten {
                break;
            }
        }
        idle.extend((!rewritten).then_some(rule.text));
    }
    assert!(idle.is_empty(), "no instance of these rules was rewritten: {idle:#?}");
}
