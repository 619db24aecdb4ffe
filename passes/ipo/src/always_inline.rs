//! The transforms that unoptimised IR needs below `-O3` in order to compile.
//!
//! An `alwaysinline` function may have no other definition, or may compile only with its caller's constants.
//! `llvm.is.constant` and `llvm.objectsize` guard code that must be removed unless they enable it.

use crate::inline::{Callees, InlineState, Inliner};
use crate::summary::Summary;
use ecsel_ir::*;
use ecsel_simplify::{
    Simplifier, Transforms, Worklist, request_constant_intrinsic_lowering, run_lower_constant_intrinsics,
};
use std::sync::OnceLock;

/// Returns the verified body of a function, or `None` if it has none or that is invalid.
pub type BodyLoader = Box<dyn Fn(&Module, Global) -> Option<Body> + Send + Sync>;

/// The `alwaysinline` callees of a module, each of which is loaded and simplified when a caller first needs it.
pub struct AlwaysInliner {
    load_body: BodyLoader,
    /// Whether a function with debug info stays unsimplified, so that all its variables can be shown.
    keeps_variables: bool,
    summaries: Vec<OnceLock<Option<Box<Summary>>>>,
}

#[derive(Default)]
pub struct AlwaysInlinerScratch {
    state: InlineState,
    inliner: Inliner,
    simplifier: Simplifier,
    compactor: Compactor,
}

pub fn is_always_inlined(module: &Module, global: &GlobalData) -> bool {
    matches!(global.kind, GlobalKind::Function { defined: true, .. })
        && module.attributes(global.attributes()).function.flags.contains(FunctionFlags::ALWAYSINLINE)
}

impl AlwaysInliner {
    /// Whether `module` defines an `alwaysinline` function or declares a constant intrinsic.
    pub fn is_needed(module: &Module) -> bool {
        module.globals.iter().any(|(id, global)| match global.kind {
            GlobalKind::Function { defined: false, .. } => {
                [&b"llvm.is.constant"[..], b"llvm.objectsize"].iter().any(|stem| module.name(id).starts_with(stem))
            }
            _ => is_always_inlined(module, global),
        })
    }

    pub fn new(module: &Module, load_body: BodyLoader, keeps_variables: bool) -> Self {
        Self { load_body, keeps_variables, summaries: module.globals.ids().map(|_| OnceLock::new()).collect() }
    }

    fn create_worklist(&self, module: &Module, body: &Body) -> Worklist {
        let keeps_variables = self.keeps_variables && body.subprogram.is_some();
        Worklist::new(module, body, if keeps_variables { Transforms::REQUIRED } else { Transforms::all() })
    }

    /// Inlines the `alwaysinline` calls of `body` and lowers its constant intrinsics. `cfg` is current afterwards.
    pub fn run(
        &self,
        module: &Module,
        target: &dyn TargetQuery,
        body: &mut Body,
        cfg: &mut Cfg,
        scratch: &mut AlwaysInlinerScratch,
    ) {
        let AlwaysInlinerScratch { state, inliner, simplifier, compactor } = scratch;
        let (worklist, callees) =
            (&mut self.create_worklist(module, body), LoadedCallees { source: self, module, target });
        state.start(module, body, worklist);
        for _ in 0..crate::MAX_INLINING_ROUNDS {
            if !worklist.has_pending(Transforms::INLINER) {
                break;
            }
            inliner.run_round(module, body, cfg, state, worklist, &callees);
            simplifier.run(module, body, cfg, worklist);
        }
        request_constant_intrinsic_lowering(module, body, worklist, &mut ());
        if worklist.has_pending(Transforms::LOWER_CONSTANT_INTRINSICS) {
            worklist.request(Transforms::SROA | Transforms::COMBINER);
            simplifier.run(module, body, cfg, worklist);
            run_lower_constant_intrinsics(module, body, cfg, worklist, &mut ());
            simplifier.run(module, body, cfg, worklist);
        }
        if worklist.is_modified {
            compactor.compact(body, cfg);
            cfg.compute(body);
        }
    }
}

struct LoadedCallees<'a> {
    source: &'a AlwaysInliner,
    module: &'a Module,
    target: &'a dyn TargetQuery,
}

impl Callees for LoadedCallees<'_> {
    /// An invalid body is not inlined. Its call then makes it reachable, and reading it reports the error.
    fn get_inlinable_summary(&self, function: Global, is_always_inline: bool) -> Option<&Summary> {
        let (source, module) = (self.source, self.module);
        let summarize = || {
            let (mut body, mut cfg) = ((source.load_body)(module, function)?, Cfg::default());
            let worklist = &mut source.create_worklist(module, &body);
            worklist.request(Transforms::SROA | Transforms::LOWER_EXPECT | Transforms::COMBINER);
            Simplifier::default().run(module, &mut body, &mut cfg, worklist);
            Compactor::default().compact(&mut body, &mut cfg);
            Some(Box::new(Summary::new(module, body, crate::get_personality(module, function), Box::default())))
        };
        is_always_inline.then(|| source.summaries[function.index()].get_or_init(summarize).as_deref())?
    }

    fn has_single_call_site(&self, _: Global) -> bool {
        false
    }

    fn get_target(&self) -> &dyn TargetQuery {
        self.target
    }
}
