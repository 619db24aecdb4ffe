//! Finds the globals that are reachable from the exported symbols, while the functions are being processed.

use ecsel_analysis::{for_each_global, for_each_global_use};
use ecsel_ir::*;
use ecsel_runtime::{ReadyQueue, Task, WaveOptions};
use ecsel_tables::{BitSet, Lists, Map};
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The reachable globals, and a queue of the reachable functions.
pub struct Reachability {
    pub queue: ReadyQueue,
    tasks: Map<Global, Option<Task>>,
    reached: Vec<AtomicBool>,
    /// Whether an initializer, an alias or a personality refers to each global.
    from_data: Vec<AtomicBool>,
    comdats: Lists<Comdat, Global>,
}

/// Whether `global` may be omitted from the object if it is unreferenced.
pub fn is_discardable(global: &GlobalData) -> bool {
    use Linkage::*;
    matches!(global.linkage, Private | Internal | LinkOnce | LinkOnceOdr | AvailableExternally)
}

impl Reachability {
    /// `tasks` has the functions to queue when they become reachable.
    pub fn new(
        module: &Module,
        tasks: Map<Global, Option<Task>>,
        options: WaveOptions,
        is_root: impl Fn(&GlobalData) -> bool,
    ) -> Self {
        let flags = || module.globals.ids().map(|_| AtomicBool::new(false)).collect();
        let mut comdats = Lists::default();
        let members = module.globals.ids().filter_map(|global| Some((module.globals[global].comdat.get()?, global)));
        comdats.group(module.comdats.len(), members);
        let reachability =
            Self { queue: ReadyQueue::new(options), tasks, reached: flags(), from_data: flags(), comdats };
        reachability.mark_reachable(
            module,
            module
                .globals
                .iter()
                .filter(|(_, global)| global.is_defined() && is_root(global))
                .map(|(id, _)| id)
                .collect(),
        );
        reachability
    }

    /// Whether an initializer, an alias or a personality that has been reached refers to `global`.
    pub fn is_referenced_by_data(&self, global: Global) -> bool {
        self.from_data[global.index()].load(Relaxed)
    }

    /// Marks the globals that `body` refers to as reachable.
    pub fn visit(&self, module: &Module, body: &Body) {
        let mut new = SmallVec::new();
        for_each_global_use(module, body, |global| {
            new.extend((!self.reached[global.index()].load(Relaxed)).then_some(global))
        });
        self.mark_reachable(module, new);
    }

    fn mark_reachable(&self, module: &Module, mut stack: SmallVec<[Global; 16]>) {
        let (mut tasks, pools) =
            (SmallVec::<[Task; 16]>::new(), Pools { module: &module.constants, local: &module.constants });
        while let Some(id) = stack.pop() {
            if self.reached[id.index()].swap(true, Relaxed) {
                continue;
            }
            let global = &module.globals[id];
            tasks.extend(self.tasks[id]);
            // The linker keeps or discards a comdat group as a whole.
            if global.comdat.is_some() && self.comdats[global.comdat].len() > 1 {
                stack.extend(
                    self.comdats[global.comdat]
                        .iter()
                        .copied()
                        .filter(|member| !self.reached[member.index()].load(Relaxed)),
                );
            }
            let (GlobalKind::Function { personality: value, .. }
            | GlobalKind::Variable { initializer: value, .. }
            | GlobalKind::Alias { aliasee: value }
            | GlobalKind::IFunc { resolver: value }) = global.kind;
            for_each_global(pools, [value].into_iter(), |global| {
                self.from_data[global.index()].store(true, Relaxed);
                stack.push(global);
            });
        }
        self.queue.extend(&tasks);
    }

    pub fn collect_reached(&self) -> BitSet<Global> {
        let mut set = BitSet::default();
        self.reached
            .iter()
            .enumerate()
            .filter(|(_, reached)| reached.load(Relaxed))
            .for_each(|(index, _)| _ = set.insert(Global::new(index)));
        set
    }
}
