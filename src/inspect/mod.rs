//! The stages that print, draw, verify and measure functions between passes.

mod dot;
mod report;

pub(crate) use report::ReportCollector;
pub use report::{Dump, Report};

use crate::cost_model::{CostModelCache, select_cost_model};
use crate::job::Job;
use ecsel_analysis::Loops;
use ecsel_builder::Verifier;
use ecsel_codegen::{Dag, MBlock, MInst, Mir, MirVerifier, SdValue, print_blocks, print_dag};
use ecsel_ir::{Body, Cfg, Dominators, Fault, Global, TargetCosts};
use ecsel_isel::Groups;
use ecsel_runtime::{Pass, ScratchPolicy, Stage};
use ecsel_simplify::Worklist;
use ecsel_tables::BitSet;

/// Which tables hold a function between two passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Ir,
    /// IR that may have landing pads before its function has a personality.
    InlinedIr,
    Dag,
    /// Machine instructions in groups, not yet in order.
    Selected,
    Machine,
}

/// Whether a dump or an extension comes before or after a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertionPoint {
    Before,
    After,
}

/// A function in any form.
#[derive(Clone, Copy)]
struct View<'a> {
    job: &'a Job,
    form: Form,
    body: &'a Body,
    dag: &'a Dag,
    mir: &'a Mir,
    groups: &'a Groups,
}

impl View<'_> {
    fn machine_insts(self, block: MBlock) -> Vec<MInst> {
        if self.form == Form::Selected { self.groups.block_insts(block) } else { self.mir.block_insts(block).to_vec() }
    }

    fn text(self) -> String {
        let (module, target, mut text) = (&self.job.module, self.job.target, String::new());
        let written = match self.form {
            Form::Ir | Form::InlinedIr => return ecsel_printer::function(module, self.body).to_string(),
            Form::Dag => print_dag(&mut text, module, self.dag, self.mir, target),
            Form::Selected | Form::Machine => {
                print_blocks(&mut text, module, self.mir, target, |block| self.machine_insts(block))
            }
        };
        written.expect("writing to a `String` cannot fail");
        text
    }
}

fn create_view_stage(form: Form, inspect_view: impl Fn(View) + Send + Sync + 'static) -> Stage {
    create_boxed_view_stage(form, Box::new(inspect_view))
}

/// Not generic, so that the adapter is compiled once for all inspecting stages.
fn create_boxed_view_stage(form: Form, inspect_view: Box<dyn Fn(View) + Send + Sync>) -> Stage {
    create_stage(move |job: &Job, body: &Body, dag: &Dag, mir: &Mir, groups: &Groups, _: &mut ()| {
        inspect_view(View { job, form, body, dag, mir, groups });
        Ok::<_, Fault>(())
    })
}

/// Adds each function's text or DOT graph to the report.
pub(crate) fn create_dump_stage(
    form: Form,
    (insertion_point, pass): (InsertionPoint, &'static str),
    is_dot_graph: bool,
) -> Stage {
    create_view_stage(form, move |view| {
        let function = view.job.module.name(view.body.function).to_vec();
        let text = if is_dot_graph { dot::draw(view, pass) } else { view.text() };
        view.job.collector.add_dump(view.body.function, Dump { function, pass, insertion_point, is_dot_graph, text });
    })
}

/// Keeps each function's text for [`print_module`].
pub(crate) fn create_text_stage(form: Form) -> Stage {
    create_view_stage(form, |view| {
        let text = view.text();
        view.job.texts.lock().expect("the `texts` mutex is not poisoned").push((view.body.function, text));
    })
}

/// The text of the gathered functions, preceded by the rest of the module if `form` is IR.
pub(crate) fn print_module(job: &Job, form: Form, live: Option<&BitSet<Global>>) -> String {
    let mut functions = std::mem::take(&mut *job.texts.lock().expect("the `texts` mutex is not poisoned"));
    functions.sort_unstable();
    let is_live = |global| live.is_none_or(|live| live.contains(global));
    let mut text =
        if form == Form::Ir { ecsel_printer::module(&job.module, is_live).to_string() } else { String::new() };
    text.extend(functions.into_iter().map(|(_, function)| function));
    text
}

/// Adds the size of each function's tables to the report, and to Tracy's plots.
pub(crate) fn create_measuring_stage() -> Stage {
    create_view_stage(Form::Machine, |View { job, body, dag, mir, .. }| {
        let sizes = [
            ("Insts", body.insts.bytes()),
            ("Operands", body.operands.bytes()),
            ("Blocks", body.blocks.bytes()),
            ("Locations", body.locations.bytes()),
            ("Nodes", dag.nodes.bytes()),
            ("Uses", dag.uses.bytes()),
            ("MInsts", mir.insts.bytes()),
            ("MOperands", mir.operands.bytes()),
            ("VRegs", mir.vregs.bytes()),
            ("MBlocks", mir.blocks.bytes()),
            ("Edges", mir.edges.bytes()),
            ("Slots", mir.slots.bytes()),
        ];
        #[cfg(feature = "tracy")]
        if tracy_client::Client::is_running() {
            let total = |tables: &[(&str, usize)]| tables.iter().map(|&(_, bytes)| bytes as f64).sum();
            tracy_client::plot!("IR bytes", total(&sizes[..4]));
            tracy_client::plot!("DAG bytes", total(&sizes[4..6]));
            tracy_client::plot!("machine IR bytes", total(&sizes[6..]));
        }
        job.collector.add_sizes(&sizes);
    })
}

fn attribute_to_pass(pass: &str) -> impl Fn(Fault) -> Fault {
    move |fault| Fault::Bug(format!("the pass `{pass}`, which left {fault}").into())
}

/// The verifier for `form` after `pass`. There is none after `read`.
pub(crate) fn create_verifier(form: Form, pass: &'static str) -> Option<Stage> {
    match form {
        // An error in the input is not a bug in `read`; the pass `verify` reports it.
        _ if pass == "read" => None,
        Form::Ir | Form::InlinedIr => Some(create_stage(move |job: &Job, body: &mut Body, verifier: &mut Verifier| {
            verifier.awaits_personality = form == Form::InlinedIr;
            verifier.check(&job.module, body).map_err(attribute_to_pass(pass))
        })),
        Form::Dag => Some(create_stage(move |_: &Job, dag: &Dag, mir: &Mir, seen: &mut _| {
            check_dag(dag, mir, seen).map_err(attribute_to_pass(pass))
        })),
        Form::Selected => Some(create_stage(move |_: &Job, mir: &Mir, groups: &Groups, verifier: &mut MirVerifier| {
            verifier.verify_unscheduled(mir, |block| groups.block_insts(block)).map_err(attribute_to_pass(pass))
        })),
        Form::Machine => Some(create_stage(move |_: &Job, mir: &Mir, verifier: &mut MirVerifier| {
            verifier.verify(mir).map_err(attribute_to_pass(pass))
        })),
    }
}

/// Each node is listed once, in its block, after the nodes that it needs. The blocks are in reverse post-order.
fn check_dag(dag: &Dag, mir: &Mir, seen: &mut BitSet<ecsel_codegen::Node>) -> Result<(), Fault> {
    seen.reset(0);
    for &block in &mir.block_order {
        for &node in dag.block_nodes(block) {
            let chain = Some(dag.nodes.chain(node)).filter(|&chain| chain != SdValue::NONE);
            let mut inputs = dag.operands(node.into()).chain(chain);
            let is_ready = inputs.all(|input| dag.op(input).is_leaf() || seen.contains(input.node()));
            if !is_ready || dag.nodes.block(node) != block || !seen.insert(node) {
                return Err(Fault::invalid(format_args!("the node {:?} is out of order", SdValue::from(node))));
            }
        }
    }
    Ok(())
}

fn create_stage<M>(pass: impl Pass<M, Job = Job>) -> Stage {
    Stage::pass::<Job, _, _>("inspect", pass, ScratchPolicy::SharedPerModule)
}

/// Erases the unreachable blocks and the stale phi entries that a transform has left.
pub(crate) fn create_normalizer() -> Stage {
    create_stage(|_: &Job, body: &mut Body, cfg: &mut Cfg, _: &mut ()| cfg.update(body))
}

/// Makes every analysis current, before a user's pass.
pub(crate) fn create_analysis_updater() -> Stage {
    create_stage(
        |job: &Job,
         body: &Body,
         cfg: &mut Cfg,
         dominators: &mut Dominators,
         loops: &mut Loops,
         costs: &mut TargetCosts,
         cache: &mut CostModelCache| {
            cfg.refresh(body);
            loops.update(cfg, dominators);
            select_cost_model(job, body, costs, cache);
        },
    )
}

/// Checks a function after the user's pass `pass`, and restores the invariants that the other passes rely on.
pub(crate) fn create_user_pass_verifier(form: Form, pass: &'static str, renumbers: bool) -> Option<Stage> {
    if !matches!(form, Form::Ir | Form::InlinedIr) {
        return create_verifier(form, pass);
    }
    let verify = move |job: &Job, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist, verifier: &mut Verifier| {
        (verifier.awaits_personality, worklist.is_modified) = (form == Form::InlinedIr, true);
        let result = if renumbers { verifier.run(&job.module, body) } else { verifier.check(&job.module, body) };
        // The pass may have written the tables directly, which does not advance `cfg_version`.
        result.map(|()| cfg.compute(body)).map_err(attribute_to_pass(pass))
    };
    Some(Stage::pass::<Job, _, _>(pass, verify, ScratchPolicy::PerModule))
}
