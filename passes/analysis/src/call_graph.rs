//! The call graph, with a bottom-up order that cuts every cycle at the same edge on every run.

use crate::instructions::get_callee;
use bevy_ecs::component::Component;
use ecsel_ir::*;
use ecsel_tables::{Lists, Map};
use smallvec::SmallVec;

/// A traversal of a constant uses no visited set until it has taken this many steps.
const MAX_UNTRACKED_STEPS: usize = 64;

/// The functions that one body refers to.
#[derive(Clone, Component, Default)]
pub struct References {
    /// The callee of each direct call.
    calls: Vec<Global>,
    addresses: Vec<Global>,
}

impl References {
    /// `body` must be compact.
    pub fn new(module: &Module, body: &Body) -> Self {
        let has_body =
            |global: Global| matches!(module.globals[global].kind, GlobalKind::Function { defined: true, .. });
        let sites = body.insts.ids().filter(|&inst| matches!(body.insts.opcode(inst), Opcode::Call | Opcode::Invoke));
        let calls = Vec::from_iter(
            sites.filter_map(|call| get_callee(body, call).as_global()).filter(|&global| has_body(global)),
        );
        // The uses are visited in the order of the calls, so those that are left over take an address.
        let (mut unmatched_calls, mut addresses) = (calls.iter().peekable(), Vec::new());
        for_each_global_use(module, body, |global| {
            if has_body(global) && unmatched_calls.next_if_eq(&&global).is_none() {
                addresses.push(global);
            }
        });
        Self { calls, addresses }
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    post_order_index: Option<u32>,
    is_visited: bool,
    call_site_count: u32,
    is_address_taken: bool,
}

/// The functions that have a body, and the references between them.
#[derive(Default)]
pub struct CallGraph {
    nodes: Map<Global, Node>,
    /// For each function, those that it refers to and that precede it in post-order.
    pub dependencies: Lists<Global, Global>,
    /// The inverse of `dependencies`.
    pub dependents: Lists<Global, Global>,
}

impl CallGraph {
    /// `references` has an entry for each function with a body. `is_exposed` reports whether something other than
    /// those bodies may refer to a function.
    pub fn new(references: &Map<Global, Option<&References>>, is_exposed: impl Fn(Global) -> bool) -> Self {
        let mut graph = Self::default();
        for function in references.ids() {
            graph.nodes.push(Node { is_address_taken: is_exposed(function), ..Node::default() });
        }
        let functions = || references.iter().filter_map(|(function, references)| Some((function, (*references)?)));
        for (_, References { calls, addresses }) in functions() {
            calls.iter().for_each(|&callee| graph.nodes[callee].call_site_count += 1);
            addresses.iter().for_each(|&function| graph.nodes[function].is_address_taken = true);
        }
        // A function whose address is passed on comes first, so that it can be inlined where the call becomes direct.
        let address_taken = functions().flat_map(|(_, references)| references.addresses.iter().copied());
        graph.number_in_post_order(references, address_taken.chain(functions().map(|(function, _)| function)));

        let (mut edges, mut last_dependent) = (Vec::new(), vec![Global::NONE; references.len()]);
        for (function, References { calls, addresses }) in functions() {
            let is_new_edge = |&&other: &&Global| {
                graph.precedes(other, function)
                    && std::mem::replace(&mut last_dependent[other.index()], function) != function
            };
            edges.extend(calls.iter().chain(addresses).filter(is_new_edge).map(|&other| (function, other)));
        }
        graph.dependencies.group(references.len(), edges.iter().copied());
        graph.dependents.group(references.len(), edges.iter().map(|&(function, other)| (other, function)));
        graph
    }

    fn number_in_post_order(
        &mut self,
        references: &Map<Global, Option<&References>>,
        roots: impl Iterator<Item = Global>,
    ) {
        let (mut stack, mut next_index) = (Vec::new(), 0);
        for root in roots {
            let mut next = Some(root);
            loop {
                if let Some(function) = next
                    && let Some(references) = references[function]
                    && !std::mem::replace(&mut self.nodes[function].is_visited, true)
                {
                    stack.push((function, references.calls.iter()));
                }
                let Some((function, callees)) = stack.last_mut() else { break };
                next = callees.next().copied();
                if next.is_none() {
                    self.nodes[*function].post_order_index = Some(next_index);
                    next_index += 1;
                    stack.pop();
                }
            }
        }
    }

    /// Whether both functions are in the graph, and `first` comes before `second` in post-order.
    #[inline]
    pub fn precedes(&self, first: Global, second: Global) -> bool {
        let get_index = |function| self.nodes.get(function)?.post_order_index;
        get_index(first).zip(get_index(second)).is_some_and(|(first, second)| first < second)
    }

    /// Whether one direct call is the only reference to `function`.
    #[inline]
    pub fn has_single_call_site(&self, function: Global) -> bool {
        self.nodes.get(function).is_some_and(|node| node.call_site_count == 1 && !node.is_address_taken)
    }
}

/// Calls `found` for each global that `values` refer to, directly or through constants in `pools`.
#[inline]
pub fn for_each_global(pools: Pools, values: impl Iterator<Item = Value>, mut found: impl FnMut(Global)) {
    let (mut stack, mut seen) = (SmallVec::<[Value; 16]>::new(), ahash::HashSet::default());
    for value in values.filter(|value| {
        matches!(value.kind(), ValueKind::Global(_) | ValueKind::LocalConst(_) | ValueKind::ModuleConst(_))
    }) {
        if let Some(global) = value.as_global() {
            found(global);
            continue;
        }
        stack.push(value);
        let mut steps = 0;
        while let Some(value) = stack.pop() {
            steps += 1;
            match pools.view(value).map(|(_, constant)| constant) {
                None => value.as_global().into_iter().for_each(&mut found),
                // Constants may share members, so a long traversal records the ones that it has visited.
                Some(Constant::Aggregate(members) | Constant::Expr(_, _, members))
                    if steps < MAX_UNTRACKED_STEPS || seen.insert(value) =>
                {
                    stack.extend_from_slice(members)
                }
                Some(Constant::Splat(lane)) => stack.push(lane),
                Some(Constant::BlockAddress(global, _) | Constant::DsoLocalEquivalent(global)) => found(global),
                Some(_) => {}
            }
        }
    }
}

/// Calls `found` for each use of a global in `body`, which must have no erased instructions.
pub fn for_each_global_use(module: &Module, body: &Body, found: impl FnMut(Global)) {
    for_each_global(body.pools(module), body.operands.ids().map(|operand| body.operands.value(operand)), found);
}
