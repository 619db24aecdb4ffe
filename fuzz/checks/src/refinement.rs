//! Translation validation by execution: the program after each pass must refine the program before it.

use crate::interpreter::{Datum, Interpreter, Stop};
use crate::{TARGETS, compiler, options};
use ecsel::passes::bevy_ecs::prelude::Res;
use ecsel::passes::{CurrentModule, Extension, Job};
use ecsel::{Fault, OptLevel, WaveOptions};
use ecsel_ir::{Body, Inst, Module};
use std::sync::{Arc, Mutex};

/// The pass that leaves the input unchanged.
const FIRST_PASS: &str = "verify";
/// The passes after which the IR is captured. `instcombine` represents all transforms that share its traversal.
const PASSES: &str = "verify sroa instcombine dce simplify-cfg inliner jump-threading lower-constant-intrinsics \
    loop-rotate loop-unroll licm if-convert drop-assumptions sink tail-calls";

/// The body of one function after a pass that changed it.
struct Snapshot {
    pass: &'static str,
    body: Body,
}

/// Optimises `text` at `-O3`, and runs the function `entry` on each of `inputs` after each pass.
///
/// The error names the first pass, and the function, whose result is not a refinement. An input on which the
/// original exceeds the step limit is skipped.
pub fn check_refinement(text: &str, entry: &str, inputs: &[Vec<Datum>]) -> Result<(), String> {
    let mut options = options(OptLevel::O3, TARGETS[0]);
    options.inspection.stop_after = Some("configure".into());
    // Each pass then runs on all functions that are ready, and one run of the program checks them together.
    options.waves.size = WaveOptions::MODULE;
    let (mut compiler, snapshots) = (compiler(options), Arc::new(Mutex::new(Vec::<Snapshot>::new())));
    for pass in PASSES.split(' ') {
        let snapshots = snapshots.clone();
        let capture = move |_: &Job, body: &Body, _: &mut ()| {
            let snapshots = &mut *snapshots.lock().unwrap();
            let previous = snapshots.iter().rfind(|snapshot| snapshot.body.function == body.function);
            if previous.is_none_or(|previous| !has_same_instructions(&previous.body, body)) {
                snapshots.push(Snapshot { pass, body: body.clone() });
            }
        };
        compiler = compiler.with(Extension::pass("capture", capture).after(pass));
    }
    let (entry, inputs) = (entry.to_owned(), inputs.to_vec());
    let check = move |module: Res<CurrentModule>| {
        let snapshots = snapshots.lock().unwrap();
        let result = inputs.iter().try_for_each(|arguments| check_snapshots(&module, &snapshots, &entry, arguments));
        result.map_err(Fault::unavailable)
    };
    let compiler = compiler.with(Extension::module_pass("check", check).after("finish"));
    compiler.compile(text).map(drop).map_err(|error| error.to_string())
}

fn has_same_instructions(first: &Body, second: &Body) -> bool {
    let describe = |body: &Body, inst: Inst| {
        let row = body.insts.row(inst);
        (row.opcode, row.flags, row.payload, row.block, row.next, body.access_metadata.get(inst))
    };
    first.insts.len() == second.insts.len()
        && (0..first.insts.len()).map(Inst::new).all(|inst| {
            describe(first, inst) == describe(second, inst)
                && first.operand_values(inst).eq(second.operand_values(inst))
        })
}

fn check_snapshots(module: &Module, snapshots: &[Snapshot], entry: &str, arguments: &[Datum]) -> Result<(), String> {
    // The interpreter takes the first body that it finds for a function, so newer versions go to the front.
    let run = |bodies: &[&Body]| {
        let body = bodies.iter().find(|body| module.name(body.function) == entry.as_bytes());
        Interpreter { module, bodies, undef_seed: bodies.len() as u64 }
            .run(body.expect("`entry` is defined"), arguments)
    };
    let (originals, changes): (Vec<_>, Vec<_>) = snapshots.iter().partition(|snapshot| snapshot.pass == FIRST_PASS);
    let mut bodies = Vec::from_iter(originals.into_iter().map(|snapshot| &snapshot.body));
    let mut expected = match run(&bodies) {
        Ok(behaviour) => behaviour,
        Err(Stop::StepLimit) => return Ok(()),
        Err(stop) => return Err(format!("the input stops with {stop:?}")),
    };
    for batch in changes.chunk_by(|first, second| first.pass == second.pass) {
        batch.iter().for_each(|snapshot| bodies.insert(0, &snapshot.body));
        let run_refined = |bodies: &[&Body]| match run(bodies) {
            Ok(actual) if actual.refines(&expected) => Ok(Some(actual)),
            Err(Stop::StepLimit) => Ok(None),
            Ok(actual) => {
                Err(format!("returns {:?} instead of {:?}, or has other effects", actual.result, expected.result))
            }
            Err(stop) => Err(format!("stops with {stop:?}")),
        };
        let Ok(actual) = run_refined(&bodies) else {
            let find_violation = |first: usize| Some((bodies[first], run_refined(&bodies[first..]).err()?));
            let (body, violation) =
                (0..batch.len()).rev().find_map(find_violation).expect("the whole batch has failed");
            let (name, printed) = (module.name(body.function).escape_ascii(), ecsel_printer::function(module, body));
            return Err(format!("{printed}\n; after the pass `{}` on @{name}, the program {violation}", batch[0].pass));
        };
        expected = actual.unwrap_or(expected);
    }
    Ok(())
}
