//! Users' passes inside the optimiser: current analyses, persistent components, fixpoints and module passes.

use crate::{LEVELS, call, load};
use ecsel::build::{FunctionBuilder, Opcode, Signature, Type, declare_function, set_signature};
use ecsel::ir::{Body, Global, Inst, Linkage, Module, Value};
use ecsel::passes::bevy_ecs::prelude::{Commands, Entity, Query, Res, ResMut};
use ecsel::passes::{
    Cfg, Component, CurrentModule, Dominators, Extension, Job, Loops, Shared, SharedResource, TargetCosts, Task,
    bevy_ecs,
};
use ecsel::{Compiler, Fault, OptLevel, Options, WaveOptions};
use std::sync::{Arc, Mutex};

const MODULE: &str = "define i64 @f(i64 %x) {
    entry:
      %slot = alloca i64
      store i64 0, ptr %slot
      br label %header
    header:
      %sum = load i64, ptr %slot
      %continues = icmp ult i64 %sum, %x
      br i1 %continues, label %body, label %exit
    body:
      %next = call i64 @step(i64 %sum)
      store i64 %next, ptr %slot
      br label %header
    exit:
      ret i64 %sum
    }
    define internal i64 @step(i64 %x) alwaysinline {
      %y = add i64 %x, 7
      ret i64 %y
    }";

const ANCHORS: [&str; 12] = [
    "verify",
    "sroa",
    "gvn",
    "simplify-cfg",
    "simplify",
    "inliner",
    "inline",
    "close-cycles",
    "loop-rotate",
    "licm",
    "finish",
    "regalloc",
];

fn find_function(module: &Module, name: &str) -> Global {
    module.globals.ids().find(|&global| module.name(global) == name.as_bytes()).unwrap()
}

#[test]
fn a_pass_sees_current_analyses_at_every_anchor() {
    for anchor in ANCHORS {
        let loop_counts = Arc::new(Mutex::new(Vec::new()));
        let recorded = loop_counts.clone();
        let check = move |job: &Job,
                          body: &Body,
                          cfg: &Cfg,
                          dominators: &Dominators,
                          loops: &Loops,
                          costs: &TargetCosts,
                          _: &mut ()| {
            let mut expected = Cfg::default();
            expected.compute(body);
            assert_eq!(cfg.order, expected.order);
            assert!(cfg.order.iter().all(|&block| dominators.dominates(body.entry(), block)));
            let get_cost = |opcode| costs.0.as_ref().unwrap().get_operation_cost(opcode, Type::I64);
            assert!(get_cost(Opcode::Add) == 1 && get_cost(Opcode::UDiv) > 1);
            recorded.lock().unwrap().extend((job.module.name(body.function) == b"f").then_some(loops.len()));
        };
        let compiler = Compiler::new(OptLevel::O3).with(Extension::pass("check", check).after(anchor));
        assert_eq!(call(&load(&compiler, MODULE), "f", 20), 21, "after {anchor}");
        let loop_counts = loop_counts.lock().unwrap();
        assert!(
            !loop_counts.is_empty() && loop_counts.iter().all(|&count| count == 1),
            "after {anchor}: {loop_counts:?}"
        );
    }
}

#[test]
fn components_stay_with_their_function_through_all_phases() {
    #[derive(Component, Default)]
    struct Visited(Vec<&'static str>);
    #[derive(Component)]
    struct Origin(Global);

    let mut compiler = Compiler::new(OptLevel::O3);
    for anchor in ["verify", "inline", "finish"] {
        let record = move |_: &Job, visited: &mut Visited, _: &mut ()| visited.0.push(anchor);
        compiler = compiler.with(Extension::pass("record", record).after(anchor));
    }
    let insert = |mut commands: Commands, functions: Query<(Entity, &Task)>| {
        functions.iter().for_each(|(entity, task)| _ = commands.entity(entity).insert(Origin(task.function)));
    };
    let seen = Arc::new(Mutex::new(Vec::new()));
    let recorded = seen.clone();
    let collect = move |functions: Query<(&Task, &Origin, &Visited)>| {
        let describe =
            |(task, origin, visited): (&Task, &Origin, &Visited)| (task.function == origin.0, visited.0.clone());
        recorded.lock().unwrap().extend(functions.iter().map(describe));
    };
    let compiler = compiler
        .with(Extension::system("insert", insert).persist::<Origin>().after("verify"))
        .with(Extension::system("collect", collect).before("emit"));
    compiler.compile(MODULE).unwrap();
    assert_eq!(*seen.lock().unwrap(), [(true, vec!["verify", "inline", "finish"])]);
}

#[test]
fn a_pass_in_a_fixpoint_runs_equally_often_in_any_wave() {
    let count_runs = |size| {
        let functions = Arc::new(Mutex::new(Vec::new()));
        let recorded = functions.clone();
        let record = move |_: &Job, task: &Task, _: &mut ()| recorded.lock().unwrap().push(task.function);
        let options = Options { waves: WaveOptions { size, shuffle: None }, ..OptLevel::O3.into() };
        Compiler::new(options).with(Extension::pass("record", record).after("instcombine")).compile(MODULE).unwrap();
        let mut functions = functions.lock().unwrap().clone();
        functions.sort();
        functions
    };
    assert_eq!(count_runs(1), count_runs(WaveOptions::MODULE));
}

/// Replaces `@f` with a function of two parameters, and adds `@g(x)`, which calls `@f(x, x)`.
fn replace_functions(
    mut module: ResMut<CurrentModule>,
    functions: Query<(Entity, &Body)>,
    mut commands: Commands,
) -> Result<(), Fault> {
    functions.iter().for_each(|(entity, _)| commands.entity(entity).despawn());
    let product = find_function(&module, "f");
    set_signature(&mut module, product, &Signature::new(Type::I64, &[Type::I64; 2]))?;
    module.globals[product].linkage = Linkage::Internal;
    let mut body = Body::new(product, &[Type::I64; 2]);
    let mut builder = FunctionBuilder::edit(&module, &mut body);
    let result = builder.mul(builder.param(0)?, builder.param(1)?)?;
    builder.ret(result)?;
    builder.finish()?;
    commands.spawn(body);

    let square = declare_function(&mut module, "g", &Signature::new(Type::I64, &[Type::I64]))?;
    let mut body = Body::new(square, &[Type::I64]);
    let mut builder = FunctionBuilder::edit(&module, &mut body);
    let (callee, argument) = (builder.function("f").unwrap(), builder.param(0)?);
    let result = builder.call(callee, &[argument, argument])?;
    builder.ret(result)?;
    builder.finish()?;
    commands.spawn(body);
    Ok(())
}

#[test]
fn a_module_pass_adds_removes_and_retypes_functions() {
    let optimizer_anchors =
        ["verify", "simplify", "close-cycles", "loops", "finish"].map(|anchor| (OptLevel::O3, anchor));
    let other_anchors =
        [OptLevel::O0, OptLevel::O2].into_iter().flat_map(|level| [(level, "verify"), (level, "simplify")]);
    for (level, anchor) in other_anchors.chain(optimizer_anchors) {
        let compiler = Compiler::new(level).with(Extension::module_pass("replace", replace_functions).after(anchor));
        assert_eq!(call(&load(&compiler, MODULE), "g", 9), 81, "at {level:?} after {anchor}");
    }
}

#[test]
fn the_inliner_sees_the_changes_of_a_module_pass_and_later_passes_its_resource() {
    struct FunctionCount(usize);

    let change_step = |module: Res<CurrentModule>, mut bodies: Query<&mut Body>, mut commands: Commands| {
        let function = find_function(&module, "step");
        let mut body = bodies.iter_mut().find(|body| body.function == function).unwrap();
        let sum = Inst::new(1);
        body.set_operand(sum, 1, Value::small(Type::I64, 5).unwrap());
        commands.insert_resource(SharedResource(Arc::new(FunctionCount(bodies.iter().len()))));
        Ok(())
    };
    let check_count = |_: &Job, count: Shared<FunctionCount>, _: &mut ()| assert_eq!(count.0, 2);
    for level in LEVELS {
        let compiler = Compiler::new(level)
            .with(Extension::module_pass("change-step", change_step).after("verify"))
            .with(Extension::pass("check-count", check_count).before("emit"));
        assert_eq!(call(&load(&compiler, MODULE), "f", 18), 20, "at {level:?}");
    }
}

#[test]
fn a_misplaced_or_faulty_module_pass_is_named() {
    let get_message = |extension| Compiler::new(OptLevel::O3).with(extension).compile(MODULE).unwrap_err().to_string();
    let remove_step = |module: Res<CurrentModule>, functions: Query<(Entity, &Body)>, mut commands: Commands| {
        let step = functions.iter().find(|(_, body)| module.name(body.function) == b"step");
        commands.entity(step.unwrap().0).despawn();
        Ok(())
    };
    let create_pass = || Extension::module_pass("mine", remove_step);
    assert_eq!(
        get_message(create_pass().after("verify")),
        "a bug in the pass `mine`: @step is local and still referenced, but has no body"
    );
    assert!(get_message(create_pass().after("gvn")).starts_with("`mine` cannot run inside the fixpoint of `gvn`"));
    for anchor in ["inline", "regalloc"] {
        assert!(get_message(create_pass().after(anchor)).starts_with("the module pass `mine` cannot run at"));
    }
}
