//! The IR builder: valid functions compile and run, and invalid operations return errors.

use crate::{LEVELS, call, load};
use ecsel::build::*;
use ecsel::{Compiler, Fault, FileType, Options};

type Result<T = ()> = std::result::Result<T, Fault>;

fn unary() -> Signature {
    Signature::new(Type::I64, &[Type::I64])
}

/// Builds a module with one function `f`, whose body `write` emits from its parameter.
fn build_module(write: impl Fn(&ModuleBuilder, &mut FunctionBuilder, Value) -> Result) -> Result<ModuleBuilder> {
    let module = ModuleBuilder::new("test");
    let mut f = module.define(module.declare("f", &unary())?)?;
    let x = f.param(0)?;
    write(&module, &mut f, x)?;
    f.finish().map(|()| module)
}

/// Checks the function's result for each argument at every level, and returns its textual IR.
#[track_caller]
fn check(write: impl Fn(&ModuleBuilder, &mut FunctionBuilder, Value) -> Result, cases: &[(i64, i64)]) -> String {
    for level in LEVELS {
        let module = load(&Compiler::new(level), build_module(&write).unwrap());
        cases.iter().for_each(|&(x, expected)| assert_eq!(call(&module, "f", x), expected, "f({x}) at {level:?}"));
    }
    let text =
        ecsel::compile(build_module(&write).unwrap(), &Options { file_type: FileType::Ir, ..Options::default() });
    let text = String::from_utf8(text.unwrap()).unwrap();
    ecsel::compile(&*text, &Options::default()).unwrap_or_else(|error| panic!("{error}\n{text}"));
    text
}

#[track_caller]
fn assert_rejected<T>(result: Result<T>, message: &str) {
    let fault = result.err().unwrap_or_else(|| panic!("no error, where one should say `{message}`"));
    assert!(fault.to_string().contains(message), "`{fault}` does not say `{message}`");
}

#[test]
fn operators_keep_their_flags() {
    let write = |_: &_, f: &mut FunctionBuilder, x| {
        let doubled = f.binary(BinaryOp::Shl, Flags::NSW, x, 1i64)?;
        let halved = f.binary(BinaryOp::SDiv, Flags::EXACT, doubled, 2i64)?;
        let (negated, real) = (f.neg(Flags::NSW, halved)?, f.cast(CastOp::SiToFp, x, Type::F64)?);
        let (inverted, real) = (f.not(negated)?, f.neg(Flags::NNAN, real)?);
        let squared = f.binary(BinaryOp::FMul, Flags::CONTRACT, real, real)?;
        let root = f.intrinsic(Opcode::Sqrt, Type::F64, &[squared])?;
        let root = f.cast(CastOp::FpToSi, root, Type::I64)?;
        let sum = f.add(inverted, root)?;
        f.ret(sum).map(drop)
    };
    let text = check(write, &[(5, 9), (-5, -1)]);
    for piece in ["shl nsw", "sdiv exact", "sub nsw i64 0,", ", -1", "fneg nnan", "fmul contract"] {
        assert!(text.contains(piece), "no `{piece}` in\n{text}");
    }
}

#[test]
fn memory_aggregates_vectors_and_calls() {
    let write = |module: &ModuleBuilder, f: &mut FunctionBuilder, x| {
        let (pair, table) = (module.struct_type(&[Type::I8, Type::I64])?, module.array_type(Type::I64, 3)?);
        let table_at = module.add_constant("table", module.aggregate(table, &[10i64, 20, 30].map(Value::from))?)?;
        let counter = module.add_variable(Declaration { thread_local: true, .."counter".into() }, 100i64)?;
        let (slot, element) = (f.alloca(pair)?, f.gep(Flags::INBOUNDS, table, table_at, &[0.into(), x])?);
        let (field, element) = (f.field_address(pair, slot, 1)?, f.load(Type::I64, element)?);
        f.store(element, field)?;
        let whole = f.load(pair, slot)?;
        let element = f.extract_value(whole, 1)?;
        let lanes = f.insert_element(Value::int(Type::I64.vector(2), 7), element, 0)?;
        let swapped = f.shuffle(lanes, lanes, &[1, 0])?;
        let (sums, counter) = (f.add(lanes, swapped)?, f.intrinsic(Opcode::ThreadLocalAddress, Type::PTR, &[counter])?);
        let sum = f.extract_element(sums, 1)?;
        let before = f.atomic_rmw(RmwOp::Add, counter, sum, Ordering::SeqCst)?;
        let print = Signature { variadic: true, ..Signature::new(Type::I32, &[Type::PTR, Type::I64, Type::PTR]) };
        let arguments = [Value::zero(Type::PTR), 0i64.into(), module.c_string("%ld %.1f")?, before, 0.5.into()];
        let width = f.call(module.declare("snprintf", &print)?, &arguments)?;
        let width = f.cast(CastOp::SExt, width, Type::I64)?;
        let result = f.mul(before, width)?;
        f.ret(result).map(drop)
    };
    check(write, &[(2, 700), (0, 137 * 7)]);
}

#[test]
fn phis_are_edited_and_edges_split() {
    let write = |_: &_, f: &mut FunctionBuilder, x| {
        let (entry, [join, other, _unused]) = (f.entry(), [(); 3].map(|()| f.add_block()));
        f.switch(x, other, &[(1i64.into(), join), (2i64.into(), join)])?;
        f.position_at_end(join)?;
        let phi = f.phi(Type::I64)?;
        f.ret(phi)?;
        f.position_at_end(other)?;
        f.br(join)?;
        for from in [entry, other, entry, join] {
            f.add_incoming(phi, 5i64, from)?;
        }
        assert_eq!(f.remove_incoming(phi, join)?, 5i64.into());
        f.set_incoming(phi, x, other)?;
        let middle = f.split_edge(entry, join)?;
        assert_eq!(f.incoming(phi)?, [(x, other), (5i64.into(), middle)]);
        f.position_before(f.value(f.body().blocks.last(middle.id()))?)?;
        let tenfold = f.mul(x, 10i64)?;
        f.set_incoming(phi, tenfold, middle)
    };
    check(write, &[(1, 10), (2, 20), (3, 3)]);
}

#[test]
fn users_are_found_replaced_and_swapped() {
    let write = |_: &_, f: &mut FunctionBuilder, x| {
        let square = f.mul(x, x)?;
        let (is_small, sum) = (f.compare(Predicate::SLT, square, 10i64)?, f.add(square, 1i64)?);
        let chosen = f.select(is_small, sum, square)?;
        f.ret(chosen)?;
        assert_eq!((f.users(x)?, f.users(square)?), (vec![square], vec![is_small, sum, chosen]));
        f.swap_operands(is_small)?;
        f.swap_operands(sum)?;
        assert_eq!((f.operand(is_small, 1)?, f.operand(sum, 0)?), (square, 1i64.into()));
        f.position_before(is_small)?;
        let less = f.sub(square, x)?;
        f.replace_all_uses(square, less)?;
        assert_eq!((f.users(square)?, f.users(less)?.len()), (vec![less], 3));
        f.set_operand(chosen, 1, x)?;
        f.erase(sum)
    };
    assert!(check(write, &[(3, 3), (4, 12)]).contains("icmp sgt i64 10,"));
}

#[test]
fn functions_are_built_on_several_threads() {
    let build = |threads: usize| {
        let module = ModuleBuilder::new("threads");
        let functions = Vec::from_iter((0..64).map(|index| module.declare(&*format!("f{index}"), &unary()).unwrap()));
        let define = |index: usize| {
            let mut f = module.define(functions[index])?;
            let x = f.param(0)?;
            let rest = if index == 0 { x } else { f.call(functions[index - 1], &[x])? };
            let sum = f.add(rest, index as i64)?;
            f.ret(sum)?;
            f.finish()
        };
        std::thread::scope(|scope| {
            for first in 0..threads {
                scope.spawn(move || (first..64).step_by(threads).try_for_each(define).unwrap());
            }
        });
        module
    };
    let compiler = Compiler::default();
    assert_eq!(call(&load(&compiler, build(4)), "f63", 1), 1 + 63 * 64 / 2);
    assert_eq!(compiler.compile(build(4)).unwrap(), compiler.compile(build(1)).unwrap());
}

#[test]
fn a_rejected_operation_changes_nothing() {
    let write = |module: &ModuleBuilder, f: &mut FunctionBuilder, x| {
        let (elsewhere, sibling) = (ModuleBuilder::new("other"), module.declare("g", &unary())?);
        let g = module.define(sibling)?;
        assert_rejected(f.add(x, 1i32), "type i32 where i64");
        assert_rejected(f.fadd(x, x), "fadd of i64");
        assert_rejected(f.binary(BinaryOp::UDiv, Flags::NSW, x, x), "cannot have");
        assert_rejected(f.not(1.0), "xor of double");
        assert_rejected(f.cast(CastOp::ZExt, x, Type::I8), "zext from i64");
        assert_rejected(f.cast(CastOp::Trunc, x, Type::int(0)), "malformed");
        assert_rejected(f.alloca(elsewhere.array_type(elsewhere.struct_type(&[])?, 2)?), "another module");
        assert_rejected(f.compare(Predicate(99), x, x), "predicate");
        assert_rejected(f.load(Type::I64, x), "where ptr");
        assert_rejected(f.gep(Flags::NONE, Type::I8, Value::zero(Type::PTR), &[x, x]), "indexes into");
        assert_rejected(f.intrinsic(Opcode::Sqrt, Type::I64, &[x]), "llvm.sqrt");
        assert_rejected(f.call(sibling, &[]), "0 arguments for 1");
        assert_rejected(f.call(sibling, &[1.into()]), "type i32 where i64");
        assert_rejected(f.call(elsewhere.declare("g", &unary())?, &[x]), "another module");
        assert_rejected(f.add(g.param(0)?, x), "another function");
        assert_rejected(f.br(g.entry()), "another function");
        assert_rejected(module.add_variable("v", x), "another function");
        assert_rejected(f.param(1), "no parameter");
        assert_rejected(f.ret_void(), "returns i64");
        assert_rejected(f.switch(x, f.entry(), &[(x, f.entry())]), "not a constant");
        assert_rejected(f.landing_pad(true, &[]), "personality");
        assert_rejected(module.declare("g", &unary()), "redeclaration of global `@g`");
        let (difference, dead) = (f.sub(x, 1i64)?, f.mul(x, x)?);
        f.erase(dead)?;
        assert_rejected(f.ret(dead), "erased");
        let ret = f.ret(difference)?;
        assert_rejected(f.add(x, x), "terminator already");
        assert_rejected(f.swap_operands(difference), "not commutative");
        assert_rejected(f.erase(difference), "has users");
        assert_rejected(f.set_operand(difference, 2, x), "no operand 2");
        assert_rejected(f.replace_all_uses(difference, true), "cannot replace");
        assert_rejected(f.split_edge(f.entry(), f.entry()), "no edge from block 0 to block 0");
        f.position_before(ret)?;
        assert_rejected(f.unreachable(), "at the end");
        Ok(())
    };
    assert_eq!(check(write, &[(3, 2)]).lines().filter(|line| line.starts_with("  ")).count(), 2);
}

#[test]
fn finishing_a_function_verifies_it() {
    assert_rejected(build_module(|_, _, _| Ok(())), "entry block is empty");
    assert_rejected(build_module(|_, f, x| f.add(x, x).map(drop)), "no terminator");
    assert_rejected(build_module(|_, f, _| f.br(f.entry()).map(drop)), "entry block");
    let diamond = |finish: fn(&mut FunctionBuilder, Value, Block) -> Result| {
        build_module(move |_, f, x| {
            let (side, join, is_zero) = (f.add_block(), f.add_block(), f.compare(Predicate::EQ, x, 0i64)?);
            f.cond_br(is_zero, side, join)?;
            f.position_at_end(side)?;
            let sum = f.add(x, x)?;
            f.br(join)?;
            f.position_at_end(join)?;
            finish(f, sum, side)
        })
    };
    assert_rejected(diamond(|_, _, _| Ok(())), "block that is empty");
    assert_rejected(diamond(|f, sum, _| f.ret(sum).map(drop)), "does not dominate its use");
    let one_input = |f: &mut FunctionBuilder, sum, side| {
        let phi = f.phi(Type::I64)?;
        assert_rejected(f.add_incoming(phi, 1.5, side), "type double");
        assert_rejected(f.remove_incoming(phi, side), "no value from block");
        f.add_incoming(phi, sum, side).and(f.ret(phi)).map(drop)
    };
    assert_rejected(diamond(one_input), "one value for each edge");

    let module = ModuleBuilder::new("twice");
    let function = module.declare("f", &unary()).unwrap();
    let define = || module.define(function).and_then(|mut f| f.ret(0i64).and_then(|_| f.finish()));
    assert_rejected(define().and(define()), "redefinition of function");
    module.declare(Declaration { linkage: Linkage::Internal, .."g".into() }, &unary()).unwrap();
    assert_rejected(
        Compiler::default().compile(module).map_err(|error| error.fault),
        "declaration has internal linkage, in @g",
    );
}
