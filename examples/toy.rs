//! A toy language with a JIT: `cargo run --example toy [FILE]`.
//!
//! A program is a list of `(def (NAME PARAM...) BODY)`, and starts at `main`. Every value is a 64-bit
//! integer. An expression is a number, a name, `(if TEST THEN ELSE)`, `(let NAME VALUE BODY)`, one of
//! `+ - * / < =` with two operands, or a call. `print` comes from the host.

use ecsel::build::{CastOp, Function, FunctionBuilder, ModuleBuilder, Predicate, Signature, Type, Value};
use ecsel::jit::JitOptions;
use ecsel::{Compiler, OptLevel};
use std::collections::HashMap;

const SAMPLE: &str = "
    (def (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
    (def (gcd a b) (if (= b 0) a (gcd b (- a (* b (/ a b))))))
    (def (main) (let big (print (fib 30)) (print (gcd big (fib 20)))))";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

enum Expr {
    Word(String),
    List(Vec<Expr>),
}

fn parse(text: &str) -> Result<Vec<Expr>> {
    let mut open = vec![Vec::new()];
    for token in text.replace('(', " ( ").replace(')', " ) ").split_whitespace() {
        let finished = match token {
            "(" => {
                open.push(Vec::new());
                continue;
            }
            ")" => Expr::List(open.pop().unwrap_or_default()),
            word => Expr::Word(word.into()),
        };
        open.last_mut().ok_or("a `)` closes nothing")?.push(finished);
    }
    let [program] = open.try_into().map_err(|_| "a `(` is not closed")?;
    Ok(program)
}

/// The name and the parameters of a definition, and its body.
fn definition(expr: &Expr) -> Option<(Vec<&str>, &Expr)> {
    let Expr::List(parts) = expr else { return None };
    let [Expr::Word(keyword), Expr::List(head), body] = &parts[..] else { return None };
    let names = head.iter().map(|name| if let Expr::Word(name) = name { Some(name.as_str()) } else { None });
    names.collect::<Option<Vec<_>>>().filter(|names| keyword == "def" && !names.is_empty()).zip(Some(body))
}

struct Generator<'a> {
    f: FunctionBuilder<'a>,
    functions: &'a HashMap<&'a str, Function>,
    scope: Vec<(&'a str, Value)>,
}

impl<'a> Generator<'a> {
    fn value(&mut self, expr: &'a Expr) -> Result<Value> {
        let (head, operands) = match expr {
            Expr::Word(word) => {
                let variable = self.scope.iter().rfind(|(name, _)| name == word).map(|&(_, value)| value);
                return Ok(variable
                    .or(word.parse::<i64>().ok().map(Value::from))
                    .ok_or(format!("what is `{word}`?"))?);
            }
            Expr::List(parts) => match &parts[..] {
                [Expr::Word(head), operands @ ..] => (head.as_str(), operands),
                _ => return Err("a list must start with a name".into()),
            },
        };
        match (head, operands) {
            ("if", [test, yes, no]) => self.choose(test, [yes, no]),
            ("let", [Expr::Word(name), value, body]) => {
                let value = self.value(value)?;
                self.scope.push((name, value));
                self.value(body).inspect(|_| _ = self.scope.pop())
            }
            _ => {
                let operands = operands.iter().map(|operand| self.value(operand)).collect::<Result<Vec<_>>>()?;
                self.apply(head, &operands)
            }
        }
    }

    fn apply(&mut self, name: &str, operands: &[Value]) -> Result<Value> {
        let f = &mut self.f;
        Ok(match (name, operands) {
            ("+", &[a, b]) => f.add(a, b)?,
            ("-", &[a, b]) => f.sub(a, b)?,
            ("*", &[a, b]) => f.mul(a, b)?,
            ("/", &[a, b]) => f.sdiv(a, b)?,
            ("<" | "=", &[a, b]) => {
                let holds = f.compare(if name == "<" { Predicate::SLT } else { Predicate::EQ }, a, b)?;
                f.cast(CastOp::ZExt, holds, Type::I64)?
            }
            // The builder checks the number of arguments.
            _ => f.call(*self.functions.get(name).ok_or(format!("there is no function `{name}`"))?, operands)?,
        })
    }

    fn choose(&mut self, test: &'a Expr, arms: [&'a Expr; 2]) -> Result<Value> {
        let test = self.value(test)?;
        let is_true = self.f.compare(Predicate::NE, test, 0i64)?;
        let [yes, no, join] = [(); 3].map(|()| self.f.add_block());
        self.f.cond_br(is_true, yes, no)?;
        self.f.position_at_end(join)?;
        let result = self.f.phi(Type::I64)?;
        for (block, arm) in [yes, no].into_iter().zip(arms) {
            self.f.position_at_end(block)?;
            let value = self.value(arm)?;
            self.f.add_incoming(result, value, self.f.current_block())?;
            self.f.br(join)?;
        }
        self.f.position_at_end(join)?;
        Ok(result.into())
    }
}

fn build(program: &[Expr]) -> Result<ModuleBuilder> {
    let module = ModuleBuilder::new("toy");
    let definitions: Option<Vec<_>> = program.iter().map(definition).collect();
    let definitions = definitions.ok_or("expected (def (NAME PARAM...) BODY)")?;
    let mut functions = HashMap::new();
    for (name, arity) in definitions.iter().map(|(names, _)| (names[0], names.len() - 1)).chain([("print", 1)]) {
        functions.insert(name, module.declare(name, &Signature::new(Type::I64, &vec![Type::I64; arity]))?);
    }
    for (names, body) in &definitions {
        let f = module.define(functions[names[0]])?;
        let params = names[1..].iter().enumerate().map(|(index, &name)| Ok((name, f.param(index)?)));
        let mut generator = Generator { scope: params.collect::<Result<_>>()?, f, functions: &functions };
        let result = generator.value(body)?;
        generator.f.ret(result)?;
        generator.f.finish()?;
    }
    Ok(module)
}

extern "C" fn print(number: i64) -> i64 {
    println!("{number}");
    number
}

fn main() -> Result<()> {
    let text = std::env::args_os().nth(1).map_or(Ok(SAMPLE.into()), std::fs::read_to_string)?;
    let module = build(&parse(&text)?)?;
    let options = JitOptions::default().symbol("print", print as *const ());
    // SAFETY: a toy program has no constructors, touches no memory, and can only call `print`.
    #[allow(unsafe_code)]
    unsafe {
        let module = Compiler::new(OptLevel::O3).jit(module, &options)?;
        module.function::<extern "C" fn() -> i64>("main")?();
    }
    Ok(())
}
