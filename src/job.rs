//! The state that the passes share while one module is compiled.

use crate::inspect::ReportCollector;
use crate::{Cancellation, Fault, FileType, Options, RelocationModel, Span, WaveOptions};
use crossbeam_channel::{Receiver, Sender, unbounded};
use ecsel_codegen::Context;
use ecsel_ipo::{AlwaysInliner, Reachability};
use ecsel_ir::{Global, Module};
use ecsel_object::{Batch, Format};
use ecsel_reader::Bodies;
use ecsel_runtime::ModuleWorld;
use ecsel_target_interface::Target;

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

/// A module with fewer instructions is compiled on the calling thread.
const SMALL_MODULE_INST_COUNT: usize = 400;

/// A module that is being compiled. It dereferences to its [`Context`].
pub struct Job {
    pub(crate) context: Context,
    pub(crate) bodies: Arc<Bodies>,
    pub(crate) target: &'static dyn Target,
    pub(crate) output: ecsel_object::Options,
    pub(crate) waves: WaveOptions,
    is_small: bool,
    is_timed: bool,
    cancellation: Cancellation,
    /// Below `-O3`, if the module needs it.
    pub(crate) always_inliner: Option<AlwaysInliner>,
    /// Created on first use, since a pipeline with a single phase has no need of it.
    pub(crate) module_world: OnceLock<Box<ModuleWorld>>,
    /// The reachable globals of the latest phase that skips unreferenced functions.
    pub(crate) reachability: Option<Arc<Reachability>>,
    /// Finished code, from the workers to the object writer.
    pub(crate) code: (Sender<Batch>, Receiver<Batch>),
    /// The finished functions, if the output is their text.
    pub(crate) texts: Mutex<Vec<(Global, String)>>,
    pub(crate) collector: ReportCollector,
    pub(crate) module_assembly: ecsel_emit::ModuleAssembly,
}

impl Deref for Job {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl std::borrow::Borrow<Module> for Job {
    fn borrow(&self) -> &Module {
        &self.module
    }
}

impl ecsel_runtime::Job for Job {
    fn get_module_world(&self) -> &ModuleWorld {
        self.module_world.get_or_init(Box::default)
    }

    fn kind(&self) -> usize {
        self.output.machine.elf_machine.0.into()
    }

    fn waves(&self) -> WaveOptions {
        self.waves
    }

    fn is_small(&self) -> bool {
        self.is_small
    }

    fn is_timed(&self) -> bool {
        self.is_timed
    }

    fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }
}

impl Job {
    pub(crate) fn new(
        (mut module, bodies): (Module, Bodies),
        options: &Options,
        cancellation: &Cancellation,
    ) -> Result<Self, Fault> {
        if let Some(triple) = &options.triple {
            module.triple.clone_from(triple);
        }
        let target = crate::targets::for_triple(&module.triple)?;
        let mut codegen = options.codegen.clone();
        codegen.verify |= options.inspection.verify_each;
        Ok(Self {
            context: Context::new(module, codegen),
            target,
            output: ecsel_object::Options {
                machine: target.get_object_info(),
                format: if options.file_type == FileType::Assembly { Format::Assembly } else { Format::Object },
                pic: options.codegen.relocation_model == RelocationModel::Pic,
                function_sections: options.function_sections,
                data_sections: options.data_sections,
                address_significance: options.address_significance,
                omit_ident: options.omit_ident,
            },
            waves: options.waves,
            is_small: bodies.len() < SMALL_MODULE_INST_COUNT
                && (0..bodies.len()).map(|body| bodies.size(body)).sum::<usize>() < SMALL_MODULE_INST_COUNT,
            bodies: Arc::new(bodies),
            is_timed: options.inspection.time_passes,
            cancellation: cancellation.clone(),
            always_inliner: None,
            module_world: OnceLock::new(),
            reachability: None,
            code: unbounded(),
            texts: Mutex::default(),
            collector: ReportCollector::default(),
            module_assembly: Default::default(),
        })
    }

    /// The target that the module is compiled for.
    pub fn target(&self) -> &'static dyn Target {
        self.target
    }

    /// Mutable access between two phases, when no worker holds the job.
    pub(crate) fn get_exclusive(self: &mut Arc<Self>) -> &mut Self {
        Arc::get_mut(self).expect("no worker holds the job between two phases")
    }

    pub(crate) fn record_time(&self, step: &'static str, start: Instant) {
        if self.is_timed {
            self.collector.add_spans(vec![Span::since(step, start)]);
        }
    }
}
