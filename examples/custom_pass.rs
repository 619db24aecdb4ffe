//! A pass that rewrites the IR, and a `bevy_ecs` system that reads the DAG: `cargo run --example custom_pass`.
//!
//! The pass makes every unsigned division by zero give zero. It notes what it did in a component of its
//! own, which the system reports beside what the DAG's analyses know of each divisor.

use ecsel::build::{CastOp, FunctionBuilder, Opcode, Predicate, Value};
use ecsel::codegen::{Dag, Op};
use ecsel::ir::Body;
use ecsel::jit::JitOptions;
use ecsel::passes::bevy_ecs::prelude::{Query, Res};
use ecsel::passes::{Component, CurrentJob, Extension, Job, Task, bevy_ecs, known_bits};
use ecsel::{Compiler, Error, Fault};

const MODULE: &str = "
    define i32 @average(i32 %sum, i32 %count) {
        %byte = and i32 %count, 255
        %result = udiv i32 %sum, %byte
        ret i32 %result
    }";

/// How many divisions of a function were guarded.
#[derive(Component, Default)]
struct Guarded(usize);

fn guard_divisions(job: &Job, body: &mut Body, guarded: &mut Guarded, _: &mut ()) -> Result<(), Fault> {
    let divisions = Vec::from_iter(body.insts.ids().filter(|&inst| body.insts.opcode(inst) == Opcode::UDiv));
    let mut f = FunctionBuilder::edit(&job.module, body);
    for &division in &divisions {
        let division = f.value(division)?;
        let (dividend, divisor, zero) = (f.operand(division, 0)?, f.operand(division, 1)?, Value::zero(division.ty()));
        f.position_before(division)?;
        // `x / 0` becomes `0 / 1`.
        let is_zero = f.compare(Predicate::EQ, divisor, zero)?;
        let bit = f.cast(CastOp::ZExt, is_zero, division.ty())?;
        let (dividend, divisor) = (f.select(is_zero, zero, dividend)?, f.or(divisor, bit)?);
        let safe = f.udiv(dividend, divisor)?;
        f.replace_all_uses(division, safe)?;
        f.erase(division)?;
    }
    guarded.0 = divisions.len();
    Ok(())
}

fn report(job: Res<CurrentJob>, functions: Query<(&Task, &Dag, &Guarded)>) {
    for (task, dag, guarded) in &functions {
        println!("{}: {} guarded", job.module.name(task.function).escape_ascii(), guarded.0);
        for &node in dag.order.iter().filter(|&&node| dag.nodes.op(node) == Op::UDiv) {
            let divisor = dag.operand(node.into(), 1);
            println!("a divisor is at most {}", known_bits(dag, divisor).max(dag.ty(divisor).bits()));
        }
    }
}

fn main() -> Result<(), Error> {
    let compiler = Compiler::default()
        .with(Extension::pass("guard-divisions", guard_divisions).after("verify"))
        .with(Extension::system("report", report).after("combine"));
    // SAFETY: the module has no constructors, and the function has this type.
    #[allow(unsafe_code)]
    unsafe {
        let module = compiler.jit(MODULE, &JitOptions::default())?;
        let average = module.function::<extern "C" fn(u32, u32) -> u32>("average")?;
        println!("84 / 2 = {}, 84 / 0 = {}", average(84, 2), average(84, 0));
    }
    Ok(())
}
