//! The pipeline table: every pass of every level, in order.
//!
//! A pass is `(&Job or &Module, components…, &mut Scratch)`, and its parameters declare what it reads and writes.
//!
//! | Entry | Adds |
//! | --- | --- |
//! | `pass`, `optional` | A pass that is required, or one that may be disabled |
//! | `transform` | A pass of the optimiser, which runs if the function's `Worklist` has it pending |
//! | `request` | A step that makes transforms pending |
//! | `step` | Bookkeeping that users cannot name |
//! | `group`, `fixpoint` | Passes under one name, or passes that repeat while a transform is pending |
//! | `module_pass` | A system over the whole module, which ends the phase |

use crate::OptLevel;
use crate::cost_model::select_cost_model;
use crate::inspect::Form;
use crate::job::Job;
use crate::phases::{mark_references, store_body};
use crate::pipeline_builder::{PipelineBuilder, Traversal};
use ecsel_codegen::{Dag, Mir, Settings};
use ecsel_emit::{Writer, build_variable_locations};
use ecsel_ipo::{self as ipo, AlwaysInlinerScratch, MAX_INLINING_ROUNDS};
use ecsel_ir::{Body, Cfg, Compactor, Dominators, Fault, check_dominance};
use ecsel_isel::{Groups, Selector, build_dag, combine, configure, legalize, schedule};
use ecsel_loops as loops;
use ecsel_machine::{Flow, compute_block_frequencies, compute_variable_locations, lay_out_blocks, lay_out_frame};
use ecsel_object::{Batch, Code};
use ecsel_reader::MetadataLevel;
use ecsel_regalloc::allocate_registers;
use ecsel_runtime::{ModulePass, Task};
use ecsel_simplify::{self as simplify, MAX_SIMPLIFICATION_ROUNDS, Transforms};

/// The maximum number of rounds of jump threading, of unrolling and of if-conversion. Each handles one level of nesting.
const MAX_NESTING_ROUNDS: usize = 3;

/// The transforms that can be disabled, as `(group, name, bits)`. Disabling one applies wherever the pipeline runs it.
pub(crate) const OPTIONAL_TRANSFORMS: &[(&str, &str, Transforms)] = &[
    ("simplify", "sroa", Transforms::SROA.union(Transforms::SSA_REPAIR)),
    ("simplify", "lower-expect", Transforms::LOWER_EXPECT),
    ("simplify", "instcombine", Transforms::INSTCOMBINE),
    ("simplify", "gvn", Transforms::GVN),
    ("simplify", "memcpy-opt", Transforms::MEMCPY_OPT),
    ("simplify", "dse", Transforms::DSE),
    ("simplify", "dce", Transforms::DCE),
    ("simplify", "simplify-cfg", Transforms::SIMPLIFY_CFG),
    ("inline", "inliner", Transforms::PROFITABLE_INLINING),
    ("inline", "jump-threading", Transforms::JUMP_THREADING),
    ("loops", "loop-rotate", Transforms::LOOP_ROTATE),
    ("loops", "loop-unroll", Transforms::LOOP_UNROLL),
    ("loops", "licm", Transforms::LICM),
    ("finish", "if-convert", Transforms::IF_CONVERT),
    ("finish", "drop-assumptions", Transforms::DROP_ASSUMPTIONS),
    ("finish", "sink", Transforms::SINK),
    ("finish", "tail-calls", Transforms::TAIL_CALLS),
];

const COMBINER: &str = "instcombine+gvn+memcpy-opt+dse";

pub(crate) fn list_passes(builder: &mut PipelineBuilder, level: OptLevel) {
    let detail = match level {
        OptLevel::O0 => MetadataLevel::None,
        OptLevel::O1 | OptLevel::O2 => MetadataLevel::BranchWeights,
        OptLevel::O3 => MetadataLevel::Full,
    };
    builder
        .set_traversal(if level == OptLevel::O3 { Traversal::TopDown } else { Traversal::Unordered })
        .set_output_form(Form::Ir)
        .pass("read", move |job: &Job, task: &Task, body: &mut Body, scratch: &mut ecsel_reader::Scratch| {
            job.bodies.decode(&job.module, task.number, detail, body, scratch)
        })
        .pass("verify", |_: &Job, body: &Body, cfg: &mut Cfg, dominators: &mut Dominators| {
            cfg.compute(body);
            check_dominance(body, cfg, dominators)
        });
    if level == OptLevel::O3 {
        list_optimizations(builder)
    } else {
        list_required_transforms(builder)
    }
    builder.step(mark_references);
    list_code_generation(builder);
}

/// Below `-O3`, a function stays as it was read unless it has `alwaysinline` calls or constant intrinsics.
fn list_required_transforms(builder: &mut PipelineBuilder) {
    builder.use_always_inliner().pass(
        "simplify",
        |job: &Job, body: &mut Body, cfg: &mut Cfg, scratch: &mut Option<Box<AlwaysInlinerScratch>>| {
            if let Some(inliner) = &job.always_inliner {
                inliner.run(&job.module, job, body, cfg, scratch.get_or_insert_default());
            }
        },
    );
}

fn list_simplification(builder: &mut PipelineBuilder) {
    builder.fixpoint(Transforms::SIMPLIFICATION, MAX_SIMPLIFICATION_ROUNDS, |builder| {
        builder
            .transform("sroa", simplify::run_sroa)
            .transform(COMBINER, simplify::run_combiner)
            .transform("dce", simplify::run_dce)
            .transform("simplify-cfg", simplify::run_simplify_cfg);
    });
}

fn list_inlining(builder: &mut PipelineBuilder) {
    builder.fixpoint(Transforms::INLINER, MAX_INLINING_ROUNDS, |builder| {
        list_simplification(builder.transform("inliner", ipo::run_inliner::<Job>));
    });
}

/// `-O3`: two phases, and the start of the third, which continues with code generation.
fn list_optimizations(builder: &mut PipelineBuilder) {
    // Top-down, so that an unreferenced function is never decoded.
    builder
        .reset_worklist()
        .group("simplify", |builder| {
            // `lower-expect` needs SSA form, and `instcombine` erases the intrinsic that it reads.
            builder
                .request(Transforms::SROA | Transforms::LOWER_EXPECT | Transforms::COMBINER | Transforms::CLEANUP)
                .transform("sroa", simplify::run_sroa)
                .transform("lower-expect", simplify::run_lower_expect);
            list_simplification(builder);
        })
        .timed_step("compact", store_body)
        .module_pass(ModulePass::new("call-graph", ipo::build_call_graph));

    // Bottom-up, so that a callee is simplified before its cost is computed.
    builder
        .start_phase(Traversal::BottomUp)
        .group("inline", |builder| {
            list_inlining(builder.step(ipo::start_bottom_up_inlining));
            builder.request(Transforms::JUMP_THREADING).fixpoint(
                Transforms::JUMP_THREADING,
                MAX_NESTING_ROUNDS,
                |builder| {
                    list_simplification(builder.transform("jump-threading", simplify::run_jump_threading));
                },
            );
        })
        .timed_step("summarize", ipo::publish_summary)
        .module_pass(ModulePass::new("assign-personalities", ipo::assign_personalities));

    // Top-down again, so that a function that was inlined everywhere is not compiled.
    builder
        .start_phase(Traversal::TopDown)
        .group("close-cycles", |builder| {
            list_inlining(builder.step(ipo::start_recursive_inlining));
            // The constant intrinsics get their final values once nothing more can be inlined.
            builder
                .step(simplify::request_constant_intrinsic_lowering)
                .transform("lower-constant-intrinsics", simplify::run_lower_constant_intrinsics);
            list_simplification(builder);
        })
        .group("loops", |builder| {
            // Unrolling needs the single-block loops that rotation produces.
            builder.step(loops::request_loop_transforms).transform("loop-rotate", loops::run_loop_rotate);
            list_simplification(builder);
            builder
                .fixpoint(Transforms::LOOP_UNROLL, MAX_NESTING_ROUNDS, |builder| {
                    list_simplification(builder.transform("loop-unroll", loops::run_loop_unroll));
                })
                .transform("licm", loops::run_licm);
        })
        .group("finish", |builder| {
            builder
                .step(select_cost_model)
                .request(Transforms::FINISH | Transforms::COMBINER)
                .fixpoint(Transforms::IF_CONVERT, MAX_NESTING_ROUNDS, |builder| {
                    builder
                        .transform("if-convert", simplify::run_if_convert)
                        .transform("simplify-cfg", simplify::run_simplify_cfg);
                })
                .transform(COMBINER, simplify::run_combiner)
                .transform("drop-assumptions", simplify::run_drop_assumptions)
                .transform("dce", simplify::run_dce)
                .transform("simplify-cfg", simplify::run_simplify_cfg)
                .transform("sink", simplify::run_sink)
                .transform("tail-calls", simplify::run_tail_calls)
                .timed_step("compact", |_: &Job, body: &mut Body, cfg: &mut Cfg, compactor: &mut Compactor| {
                    compactor.compact(body, cfg);
                    cfg.compute(body);
                })
                .end_optimization();
        });
}

/// From a `Body` with a current `Cfg` to `Code`.
fn list_code_generation(builder: &mut PipelineBuilder) {
    builder.start_code_generation();
    let reorders = builder.is_enabled("schedule");
    builder
        .pass("configure", |job: &Job, body: &Body, settings: &mut Settings, scratch: &mut _| {
            configure(job, job.target, body, settings, scratch)
        })
        .keep_scratch_between_modules()
        .set_output_form(Form::Dag)
        .pass(
            "build-dag",
            |job: &Job, settings: &Settings, body: &Body, cfg: &Cfg, dag: &mut Dag, mir: &mut Mir, scratch: &mut _| {
                build_dag(job, job.target, settings, body, cfg, dag, mir, scratch)
            },
        )
        .optional("combine", |job: &Job, settings: &Settings, dag: &mut Dag, mir: &mut Mir, scratch: &mut _| {
            combine(job, job.target, settings, dag, mir, scratch);
        })
        .pass("legalize", |job: &Job, settings: &Settings, dag: &mut Dag, mir: &mut Mir, scratch: &mut _| {
            legalize(job, job.target, settings, dag, mir, scratch)
        })
        .pass("flow", |_: &Job, settings: &Settings, mir: &mut Mir, flow: &mut Flow, _: &mut ()| {
            compute_block_frequencies(settings, mir, flow);
        })
        .set_output_form(Form::Selected)
        .pass(
            "select",
            |job: &Job, settings: &Settings, dag: &Dag, mir: &mut Mir, groups: &mut Groups, scratch: &mut _| {
                job.target.select_function(Selector::new(job, settings, dag, mir, groups, scratch))
            },
        )
        .set_output_form(Form::Machine)
        .pass("schedule", move |_: &Job, settings: &Settings, groups: &Groups, mir: &mut Mir, scratch: &mut _| {
            schedule(&Settings { optimize: settings.optimize && reorders, ..*settings }, groups, mir, scratch);
        })
        .optional("peephole", |job: &Job, settings: &Settings, mir: &mut Mir, scratch: &mut _| {
            job.target.run_peephole(settings, mir, scratch);
        })
        .pass("regalloc", |job: &Job, settings: &Settings, flow: &Flow, mir: &mut Mir, scratch: &mut _| {
            allocate_registers(job, job.target.get_register_file(settings), settings, flow, mir, scratch)
        })
        .timed_step("variables", |_: &Job, body: &Body, mir: &mut Mir, scratch: &mut _| {
            compute_variable_locations(body, mir, scratch);
        })
        .pass("frame", |job: &Job, settings: &Settings, mir: &mut Mir, scratch: &mut _| {
            lay_out_frame(job.target.get_register_file(settings), settings, mir, scratch)
        })
        .optional("layout", |job: &Job, settings: &Settings, flow: &Flow, mir: &mut Mir, scratch: &mut _| {
            lay_out_blocks(
                &|opcode, are_live| job.target.are_flags_live_before(opcode, are_live),
                settings,
                flow,
                mir,
                scratch,
            );
        })
        .pass("emit", |job: &Job, settings: &Settings, body: &Body, mir: &Mir, code: &mut Code, scratch: &mut _| {
            job.target.emit_function(Writer::new(
                job,
                &job.output,
                &job.module_assembly,
                settings,
                body,
                mir,
                code,
                scratch,
            )?)?;
            build_variable_locations(&job.module, &|reg| job.target.get_dwarf_register(reg), body, mir, code, scratch);
            Ok::<_, Fault>(())
        })
        .gather(
            "pack",
            |job: &Job, code: &Code, batch: &mut Batch| {
                batch.push(&job.module, &job.output, code);
            },
            |job, batch| job.code.0.send(batch).expect("the job holds the other end"),
        );
}
