//! Custom passes and systems on the IR, the SelectionDAG and machine IR.

use crate::{LEVELS, call, load};
use ecsel::build::{FunctionBuilder, Opcode};
use ecsel::codegen::{Dag, Mir, Op, Settings};
use ecsel::ir::Body;
use ecsel::passes::bevy_ecs::prelude::{Commands, Entity, Query, Res};
use ecsel::passes::{Cfg, Component, CurrentJob, DagBuilder, DagScratch, Dominators, Extension, Job, Task, bevy_ecs};
use ecsel::{Compiler, Fault, OptLevel};
use std::sync::{Arc, Mutex};

const DONE: Result<(), Fault> = Ok(());
const MODULE: &str = "define i64 @f(i64 %x) {\n%y = call i64 @g(i64 %x)\nret i64 %y }
    define internal i64 @g(i64 %x) {\n%y = xor i64 %x, 1234\nret i64 %y }";

fn xor_to_subtraction(job: &Job, body: &mut Body, _: &mut ()) -> Result<(), Fault> {
    let xors = Vec::from_iter(body.insts.ids().filter(|&inst| body.insts.opcode(inst) == Opcode::Xor));
    let mut f = FunctionBuilder::edit(&job.module, body);
    for xor in xors {
        let xor = f.value(xor)?;
        let (left, right) = (f.operand(xor, 0)?, f.operand(xor, 1)?);
        f.position_before(xor)?;
        let difference = f.sub(left, right)?;
        f.replace_all_uses(xor, difference)?;
        f.erase(xor)?;
    }
    DONE
}

#[test]
fn the_ir_is_rewritten_after_any_pass_on_it() {
    let positions = ["read", "verify", "simplify", "inline", "close-cycles", "loops", "finish", "configure", "sink"];
    let levels = positions.map(|position| (OptLevel::O3, position)).into_iter().chain([(OptLevel::O0, "simplify")]);
    for (level, position) in levels {
        let compiler = Compiler::new(level).with(Extension::pass("subtract", xor_to_subtraction).after(position));
        assert_eq!(call(&load(&compiler, MODULE), "f", 1), -1233, "after {position}");
    }
}

#[test]
fn the_dag_and_the_machine_ir_are_rewritten() {
    let on_dag = |job: &Job, settings: &Settings, dag: &mut Dag, mir: &mut Mir, scratch: &mut DagScratch| {
        DagBuilder::new(job, job.target(), settings, dag, mir, scratch).rewrite(|builder, value| {
            let operands = Vec::from_iter(builder.dag.operands(value));
            builder.dag.is(value, Op::Xor).then(|| builder.build_node(Op::Mul, builder.dag.ty(value), &operands))
        });
        DONE
    };
    let on_mir = |_: &Job, mir: &mut Mir, _: &mut ()| {
        let inst = mir.insts.ids().find(|&inst| mir.insts.imm(inst) == 1234);
        inst.into_iter().for_each(|inst| mir.insts.set_imm(inst, 4321));
        DONE
    };
    for level in LEVELS {
        let compiler = Compiler::new(level).with(Extension::pass("multiply", on_dag).before("legalize"));
        assert_eq!(call(&load(&compiler, MODULE), "f", 2), 2468);
        let compiler = Compiler::new(level).with(Extension::pass("patch", on_mir).before("regalloc"));
        assert_eq!(call(&load(&compiler, MODULE), "f", 0), 4321);
    }
}

#[test]
fn a_pass_that_corrupts_the_machine_ir_is_reported() {
    let clear_operands = |_: &Job, mir: &mut Mir, _: &mut ()| {
        let definition =
            mir.insts.ids().find(|&inst| mir.insts.opcode(inst) == ecsel::codegen::MOpcode::DEFINE).unwrap();
        mir.erase(definition);
        DONE
    };
    let clear_registers = |_: &Job, mir: &mut Mir, _: &mut ()| {
        mir.operands.ids().for_each(|operand| mir.operands.set_reg(operand, ecsel::codegen::PReg::NONE));
        DONE
    };
    let cases = [
        (Extension::pass("corrupt", clear_operands).after("select"), "which has no definition"),
        (Extension::pass("corrupt", clear_operands).before("regalloc"), "which has no definition"),
        (Extension::pass("corrupt", clear_registers).after("regalloc"), "without a physical register"),
    ];
    for (extension, expected) in cases {
        let compiler = Compiler::default().with(extension);
        let message = compiler.compile("define i32 @f(i32 %x) { ret i32 %x }").unwrap_err().to_string();
        assert!(message.contains("the pass `corrupt`") && message.contains(expected), "{message}");
    }
}

#[test]
fn the_dag_answers_ordering_queries() {
    let text = "define i64 @f(ptr %p, ptr %q) {
        %a = load i64, ptr %p
        %b = add i64 %a, 1
        store i64 %b, ptr %p
        %c = load volatile i32, ptr %q
        %d = load i8, ptr %q
        %e = zext i8 %d to i64
        ret i64 %e }";
    let ask = |_: &Job, dag: &Dag, _: &mut ()| {
        let accesses = Vec::from_iter(
            dag.order.iter().copied().filter(|&node| matches!(dag.nodes.op(node), Op::Load | Op::Store)),
        );
        let [first, store, volatile, narrow] = accesses[..] else { panic!("{accesses:?}") };
        assert!(dag.has_one_use(first.into()) && dag.depends_on(store, first) && !dag.depends_on(first, store));
        assert!(dag.reaches_without_effects(store, first) && dag.reaches_without_effects(volatile, store));
        assert!(dag.depends_on(narrow, store) && !dag.reaches_without_effects(narrow, store));
        assert!(dag.memory(first.into()).is_simple() && !dag.memory(volatile.into()).is_simple());
        assert!(dag.is_unindexed_non_extending(store.into()) && !dag.is_unindexed_non_extending(narrow.into()));
        Err(Fault::Cancelled)
    };
    let error = Compiler::default().with(Extension::pass("ask", ask).after("combine")).compile(text).unwrap_err();
    assert_eq!(error.fault, Fault::Cancelled);
}

#[test]
fn systems_see_each_valid_function_once_and_may_add_components() {
    #[derive(Component)]
    struct Blocks(usize);

    let count = |mut commands: Commands, functions: Query<(Entity, &Cfg, &Dominators)>| {
        for (entity, cfg, dominators) in &functions {
            let blocks = cfg.order.iter().filter(|&&block| dominators.dominates(cfg.order[0], block)).count();
            if blocks > 1 {
                commands.entity(entity).insert(Blocks(blocks));
            }
        }
    };
    let seen = Arc::new(Mutex::new(Vec::new()));
    let list = seen.clone();
    let collect = move |job: Res<CurrentJob>, functions: Query<(&Task, Option<&Blocks>)>| {
        let describe = |(task, blocks): (&Task, Option<&Blocks>)| {
            (job.module.name(task.function).to_vec(), blocks.map(|blocks| blocks.0))
        };
        list.lock().unwrap().extend(functions.iter().map(describe));
    };
    let compiler = Compiler::default()
        .with(Extension::system("count", count).after("verify"))
        .with(Extension::system("collect", collect).before("emit"));
    let body = |index: usize| ["ret void", "br label %b\nb: ret void"][index % 2];
    let text: String = (0..11).map(|index| format!("define void @f{index:02}() {{ {} }}\n", body(index))).collect();
    assert_eq!(compiler.compile(&*text).unwrap(), Compiler::default().compile(&*text).unwrap());
    seen.lock().unwrap().clear();
    assert!(compiler.compile(text + "define i8 @bad() { ret void }").is_err());
    let mut seen = seen.lock().unwrap().clone();
    seen.sort();
    assert_eq!(
        seen,
        Vec::from_iter((0..11).map(|index| (format!("f{index:02}").into(), (index % 2 == 1).then_some(2))))
    );
}

#[test]
fn a_failing_pass_is_named() {
    let message = |extension| {
        let compiler = Compiler::default().with(extension);
        let error = compiler.compile(MODULE).unwrap_err();
        assert_eq!(compiler.compile(MODULE).unwrap_err().fault, error.fault);
        error.to_string()
    };
    let panics = |_: &Job, _: &Task, _: &mut ()| -> Result<(), Fault> { std::panic::resume_unwind(Box::new("no")) };
    assert_eq!(message(Extension::pass("mine", panics).after("select")), "in @f: a bug in the pass `mine`: no");
    let breaks = |_: &Job, body: &mut Body, _: &mut ()| {
        body.insts.set_ty(ecsel::ir::Inst::new(0), ecsel::ir::Type::I8);
        DONE
    };
    assert!(
        message(Extension::pass("mine", breaks).after("verify"))
            .starts_with("in @g: a bug in the pass `mine`, which left invalid IR")
    );
    let system = || -> () { std::panic::resume_unwind(Box::new("no")) };
    assert!(message(Extension::system("mine", system).after("verify")).contains("a bug in a system"));
    assert!(message(Extension::pass("mine", breaks).after("inline")).starts_with("there is no pass `inline`"));
    assert!(
        message(Extension::pass("mine", breaks).before("read"))
            .starts_with("cannot insert a pass or a dump before `read`")
    );
}
