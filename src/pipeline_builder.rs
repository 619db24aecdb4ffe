//! Builds the steps that a compiler runs from the pipeline table, the user's extensions and the options.

use crate::inspect::{self, Form, InsertionPoint};
use crate::job::Job;
use crate::passes::{Extension, ExtensionKind};
use crate::pipeline::{self, OPTIONAL_TRANSFORMS};
use crate::{Fault, FileType, Inspection, Options, phases};
use ecsel_runtime::{ModulePass, Pass, PersistentComponent, Pipeline, ScratchPolicy, Stage};
use ecsel_simplify::{Transforms, Worklist};
use std::borrow::Borrow;

/// The steps that a compiler runs on every module.
pub(crate) struct PassPipeline {
    pub steps: Vec<Step>,
    /// Set if the output is the text of this form, and not code.
    pub text_form: Option<Form>,
    /// Whether `alwaysinline` and the constant intrinsics are handled by [`ecsel_ipo::AlwaysInliner`].
    pub uses_always_inliner: bool,
}

pub(crate) enum Step {
    /// Takes functions through a list of stages, in parallel.
    Phase(Pipeline<Job>, Traversal),
    Module(ModulePass),
    /// A user's module pass, which may add, change and remove functions.
    UserModule(ModulePass),
}

/// The order in which a phase visits the functions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traversal {
    /// From the exported symbols to what they refer to. An unreferenced local function is skipped.
    TopDown,
    /// Callees before their callers.
    BottomUp,
    /// Largest first.
    Unordered,
}

/// The name under which a stage that runs no transform of its own is timed.
const BOOKKEEPING: &str = "bookkeeping";

impl PassPipeline {
    pub fn new(options: &Options, extensions: &[Extension]) -> Result<Self, Fault> {
        let mut builder = PipelineBuilder {
            options,
            extensions,
            passes: PassPipeline { steps: Vec::new(), text_form: None, uses_always_inliner: false },
            stages: Vec::new(),
            traversal: Traversal::Unordered,
            form: None,
            next_form: None,
            fixpoint_depth: 0,
            is_optimizing: false,
            is_generating_code: false,
            has_persistent_scratch: false,
            has_stopped: false,
            pass_names: Vec::new(),
            optional_names: Vec::new(),
            fault: None,
        };
        pipeline::list_passes(&mut builder, options.codegen.level);
        builder.finish()
    }

    /// The pipeline of the first phase.
    pub fn get_first_phase(&self) -> Option<&Pipeline<Job>> {
        self.steps.iter().find_map(|step| if let Step::Phase(pipeline, _) = step { Some(pipeline) } else { None })
    }
}

/// Receives the passes of a level in order.
pub(crate) struct PipelineBuilder<'a> {
    options: &'a Options,
    extensions: &'a [Extension],
    passes: PassPipeline,
    /// The stages of the current phase, or of the innermost fixpoint.
    stages: Vec<Stage>,
    traversal: Traversal,
    /// The form that the function is in; `None` before it is read.
    form: Option<Form>,
    next_form: Option<Form>,
    fixpoint_depth: usize,
    /// Whether a body may have erased instructions, unreachable blocks and stale phi entries.
    is_optimizing: bool,
    is_generating_code: bool,
    has_persistent_scratch: bool,
    /// Whether the pass to stop after has been listed. The later transforms are left out.
    has_stopped: bool,
    pass_names: Vec<&'static str>,
    optional_names: Vec<&'static str>,
    fault: Option<Fault>,
}

fn push_unique(names: &mut Vec<&'static str>, name: &'static str) {
    if !names.contains(&name) {
        names.push(name);
    }
}

impl PipelineBuilder<'_> {
    /// Sets the form that the next pass produces.
    pub fn set_output_form(&mut self, form: Form) -> &mut Self {
        self.next_form = Some(form);
        self
    }

    /// Declares that the scratch space of the remaining passes holds no id of a module, so that it can serve the next.
    pub fn keep_scratch_between_modules(&mut self) -> &mut Self {
        self.has_persistent_scratch = true;
        self
    }

    /// Adds a pass that cannot be disabled.
    pub fn pass<M, P: Pass<M>>(&mut self, name: &'static str, pass: P) -> &mut Self
    where
        Job: Borrow<P::Job>,
    {
        let stage = self.create_stage(name, pass);
        self.add_named(&[name], |builder| _ = builder.push(stage))
    }

    /// Adds a pass of code generation that may be disabled.
    pub fn optional<M>(&mut self, name: &'static str, pass: impl Pass<M, Job = Job>) -> &mut Self {
        let stage = Some(self.create_stage(name, pass)).filter(|_| self.is_enabled(name));
        self.add_named(&[name], |builder| stage.into_iter().for_each(|stage| _ = builder.push(stage)))
    }

    /// Adds the system of one or more transforms, whose names are joined by `+`. It runs those that are pending.
    pub fn transform<M, P: Pass<M>>(&mut self, names: &'static str, pass: P) -> &mut Self
    where
        Job: Borrow<P::Job>,
    {
        let stage = Some(self.create_stage(names, pass)).filter(|_| !self.has_stopped);
        self.add_named(&Vec::from_iter(names.split('+')), |builder| {
            stage.into_iter().for_each(|stage| _ = builder.push(stage))
        })
    }

    /// Adds a stage that makes `transforms` pending.
    pub fn request(&mut self, transforms: Transforms) -> &mut Self {
        self.step(move |_: &Job, worklist: &mut Worklist, _: &mut ()| worklist.request(transforms))
    }

    /// Adds a stage that users cannot name.
    pub fn step<M, P: Pass<M>>(&mut self, step: P) -> &mut Self
    where
        Job: Borrow<P::Job>,
    {
        self.timed_step(BOOKKEEPING, step)
    }

    /// Adds a stage that users cannot name, and that is timed as `name`.
    pub fn timed_step<M, P: Pass<M>>(&mut self, name: &'static str, step: P) -> &mut Self
    where
        Job: Borrow<P::Job>,
    {
        let stage = self.create_stage(name, step);
        self.push(stage)
    }

    /// Adds a stage that collects results in its scratch space.
    pub fn gather<M, P: Pass<M, Job = Job>>(&mut self, name: &'static str, step: P, flush: fn(&Job, P::Scratch)) {
        self.push(Stage::pass(name, step, ScratchPolicy::Flushed(flush)));
    }

    /// Adds passes that are printed, disabled and extended together under `name`.
    pub fn group(&mut self, name: &'static str, list_passes: impl FnOnce(&mut Self)) -> &mut Self {
        self.add_named(&[name], list_passes)
    }

    /// Adds passes that repeat for a function while one of `transforms` is pending, at most `max_rounds` times.
    pub fn fixpoint(
        &mut self,
        transforms: Transforms,
        max_rounds: usize,
        list_passes: impl FnOnce(&mut Self),
    ) -> &mut Self {
        let outer_stages = std::mem::take(&mut self.stages);
        self.fixpoint_depth += 1;
        list_passes(self);
        self.fixpoint_depth -= 1;
        let stages = std::mem::replace(&mut self.stages, outer_stages);
        if stages.is_empty() {
            return self;
        }
        let max_rounds = if self.has_stopped { 1 } else { max_rounds };
        self.push(Stage::fixpoint::<Job, _>(stages, max_rounds, move |worklist: &Worklist| {
            worklist.has_pending(transforms)
        }))
    }

    /// Ends the current phase, and adds a system over the whole module.
    pub fn module_pass(&mut self, pass: ModulePass) -> &mut Self {
        self.end_phase();
        self.passes.steps.push(Step::Module(pass));
        self
    }

    /// Sets the order of the current phase.
    pub fn set_traversal(&mut self, traversal: Traversal) -> &mut Self {
        self.traversal = traversal;
        self
    }

    /// Starts a phase after the first, with the stage that moves each body into its entity.
    pub fn start_phase(&mut self, traversal: Traversal) -> &mut Self {
        self.form = Some(if traversal == Traversal::BottomUp { Form::InlinedIr } else { Form::Ir });
        self.set_traversal(traversal).step(phases::load_body).reset_worklist()
    }

    /// Gives each function an empty worklist with the transforms that the options enable.
    pub fn reset_worklist(&mut self) -> &mut Self {
        self.is_optimizing = true;
        let enabled = self.get_enabled_transforms();
        self.step(move |job: &Job, body: &ecsel_ir::Body, worklist: &mut Worklist, _: &mut ()| {
            *worklist = Worklist::new(&job.module, body, enabled);
        })
    }

    fn get_enabled_transforms(&mut self) -> Transforms {
        if self.options.codegen.level != crate::OptLevel::O3 {
            return Transforms::REQUIRED;
        }
        let Inspection { disable, only, .. } = &self.options.inspection;
        let mut enabled = Transforms::REQUIRED;
        for &(group, name, transforms) in OPTIONAL_TRANSFORMS {
            [group, name].into_iter().for_each(|name| push_unique(&mut self.optional_names, name));
            let is_listed = |list: &[String]| list.iter().any(|listed| listed == group || listed == name);
            if !is_listed(disable) && only.as_deref().is_none_or(is_listed) {
                enabled |= transforms;
            }
        }
        enabled
    }

    /// Selects [`ecsel_ipo::AlwaysInliner`], unless the pipeline has stopped.
    pub fn use_always_inliner(&mut self) -> &mut Self {
        self.passes.uses_always_inliner = !self.has_stopped;
        self
    }

    fn create_stage<M, P: Pass<M>>(&self, name: &'static str, pass: P) -> Stage
    where
        Job: Borrow<P::Job>,
    {
        let policy =
            if self.has_persistent_scratch { ScratchPolicy::Persistent } else { ScratchPolicy::SharedPerModule };
        Stage::pass::<Job, M, P>(name, pass, policy)
    }

    /// Whether a pass of code generation that may be disabled is enabled.
    pub fn is_enabled(&mut self, name: &'static str) -> bool {
        push_unique(&mut self.optional_names, name);
        !self.has_stopped && !self.options.inspection.disable.iter().any(|disabled| disabled == name)
    }

    fn end_phase(&mut self) {
        let has_several_phases = !self.is_generating_code || !self.passes.steps.is_empty();
        let persistent = if has_several_phases { self.collect_persistent_components() } else { Vec::new() };
        self.passes
            .steps
            .push(Step::Phase(Pipeline::new(std::mem::take(&mut self.stages), persistent), self.traversal));
    }

    fn collect_persistent_components(&self) -> Vec<PersistentComponent> {
        let mut components = Vec::from_iter(self.extensions.iter().flat_map(Extension::get_persistent_components));
        components.sort_by_key(|component| component.type_id);
        components.dedup_by_key(|component| component.type_id);
        components
    }

    /// Declares that each body is compact again.
    pub fn end_optimization(&mut self) -> &mut Self {
        self.is_optimizing = false;
        self
    }

    pub fn start_code_generation(&mut self) {
        self.is_generating_code = true;
        if self.has_stopped || self.options.file_type == FileType::Ir {
            self.end_with_text();
        }
    }

    fn end_with_text(&mut self) {
        let form = self.form.expect("`read` has set a form");
        self.push(inspect::create_text_stage(form));
        self.passes.text_form = Some(form);
    }

    fn push(&mut self, stage: Stage) -> &mut Self {
        self.stages.extend(self.passes.text_form.is_none().then_some(stage));
        self
    }

    /// Adds the stages of a pass or group with these names, and what the extensions and options put around it.
    fn add_named(&mut self, names: &[&'static str], add_stages: impl FnOnce(&mut Self)) -> &mut Self {
        names.iter().for_each(|name| self.add_extensions(name, InsertionPoint::Before));
        self.add_dumps(names, InsertionPoint::Before);
        self.form = self.next_form.take().or(self.form);
        add_stages(self);
        self.finish_pass(names);
        names.iter().for_each(|name| self.add_extensions(name, InsertionPoint::After));
        self
    }

    /// Verifies, prints or stops after the pass with these names, as the options request.
    fn finish_pass(&mut self, names: &[&'static str]) {
        names.iter().for_each(|name| push_unique(&mut self.pass_names, name));
        let inspection = &self.options.inspection;
        if inspection.verify_each
            && !self.has_stopped
            && let Some(verifier) = self.form.and_then(|form| inspect::create_verifier(form, names[0]))
        {
            self.normalize_body();
            self.push(verifier);
        }
        self.add_dumps(names, InsertionPoint::After);
        if inspection.stop_after.as_deref().is_some_and(|name| names.contains(&name)) {
            self.has_stopped = true;
            if self.is_generating_code && self.passes.text_form.is_none() {
                self.end_with_text();
            }
        }
    }

    /// Removes what a transform may leave for the next one to clean up, so that the body is valid IR.
    fn normalize_body(&mut self) {
        if self.is_optimizing {
            self.push(inspect::create_normalizer());
        }
    }

    /// Adds the user's passes at one side of the pass or group `name`.
    fn add_extensions(&mut self, name: &'static str, insertion_point: InsertionPoint) {
        for extension in self.extensions.iter().filter(|extension| extension.anchor == (insertion_point, name)) {
            let (Some(form), own_name) = (self.form, extension.get_name()) else {
                self.reject_insertion_before(name);
                continue;
            };
            self.add_dumps(&[own_name], InsertionPoint::Before);
            match &extension.kind {
                _ if self.has_stopped => {}
                ExtensionKind::System(_) | ExtensionKind::Module(_) if self.fixpoint_depth > 0 => {
                    self.reject(format_args!("`{own_name}` cannot run inside the fixpoint of `{name}`: anchor it at a group"))
                }
                ExtensionKind::Pass(stage) | ExtensionKind::System(stage) => {
                    self.normalize_body();
                    self.push(inspect::create_analysis_updater()).push(stage.clone());
                    self.add_user_pass_verifier(form, own_name);
                }
                ExtensionKind::Module(_) if form != Form::Ir || self.is_generating_code || name == "read" => self.reject(format_args!(
                    "the module pass `{own_name}` cannot run at `{name}`: it must follow `verify`, precede `configure` and be outside `inline`"
                )),
                ExtensionKind::Module(pass) => self.split_phase(pass),
            }
            self.finish_pass(&[own_name]);
        }
    }

    fn add_user_pass_verifier(&mut self, form: Form, name: &'static str) {
        // The inliner remembers instructions from one round of its fixpoint to the next.
        let renumbers = self.fixpoint_depth == 0;
        inspect::create_user_pass_verifier(form, name, renumbers).into_iter().for_each(|stage| _ = self.push(stage));
    }

    /// Runs a user's module pass in the middle of the current phase.
    fn split_phase(&mut self, pass: &ModulePass) {
        let was_optimizing = self.is_optimizing;
        self.step(phases::store_body).end_phase();
        self.passes.steps.push(Step::UserModule(pass.clone()));
        self.start_phase(self.traversal).is_optimizing = was_optimizing;
        self.add_user_pass_verifier(Form::Ir, pass.name);
    }

    /// Prints and draws the function here, if the options name one of `names`.
    fn add_dumps(&mut self, names: &[&'static str], insertion_point: InsertionPoint) {
        let Inspection { print_before, print_after, draw_after, .. } = &self.options.inspection;
        let (printed, drawn) = if insertion_point == InsertionPoint::Before {
            (print_before, &[][..])
        } else {
            (print_after, &draw_after[..])
        };
        for (requested, is_dot_graph) in [(&printed[..], false), (drawn, true)] {
            let named = names.iter().copied().find(|name| requested.iter().any(|pass| pass == name));
            let matched = named.or(requested.iter().any(|pass| pass == "all").then_some(names[0]));
            match (self.form, matched) {
                (Some(form), Some(name)) if !self.has_stopped => {
                    self.normalize_body();
                    self.push(inspect::create_dump_stage(form, (insertion_point, name), is_dot_graph));
                }
                (None, _) if let Some(name) = named => self.reject_insertion_before(name),
                _ => {}
            }
        }
    }

    fn reject(&mut self, message: std::fmt::Arguments) {
        self.fault.get_or_insert_with(|| Fault::bad_option(message));
    }

    fn reject_insertion_before(&mut self, name: &str) {
        self.reject(format_args!("cannot insert a pass or a dump before `{name}`, which creates the function body"));
    }

    fn finish(mut self) -> Result<PassPipeline, Fault> {
        let Inspection { time_passes, print_before, print_after, draw_after, stop_after, disable, only, .. } =
            &self.options.inspection;
        if *time_passes || cfg!(feature = "tracy") {
            self.push(inspect::create_measuring_stage());
        }
        self.end_phase();
        let dumped = print_before.iter().chain(print_after).chain(draw_after).filter(|&name| name != "all");
        let anchors = self.extensions.iter().map(|extension| extension.anchor.1);
        if let Some(name) =
            dumped.chain(stop_after).map(String::as_str).chain(anchors).find(|name| !self.pass_names.contains(name))
        {
            let names = self.pass_names.join(", ");
            return Err(Fault::bad_option(format_args!("there is no pass `{name}`; at this level they are {names}")));
        }
        let mut selected = disable.iter().chain(only.iter().flatten());
        if let Some(name) = selected.find(|name| !self.optional_names.contains(&name.as_str())) {
            let names = self.optional_names.join(", ");
            return Err(Fault::bad_option(format_args!(
                "`{name}` is not an optional pass; at this level they are {names}"
            )));
        }
        let is_transform =
            |name: &str| OPTIONAL_TRANSFORMS.iter().any(|&(group, pass, _)| name == group || name == pass);
        if let Some(name) = only.iter().flatten().find(|name| !is_transform(name)) {
            return Err(Fault::bad_option(format_args!(
                "`{name}` is not a pass of the optimiser, so it cannot be selected"
            )));
        }
        self.fault.map_or(Ok(self.passes), Err)
    }
}
