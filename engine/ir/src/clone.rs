//! Cloning instructions from one body into another, with their constants, locations and debug records.

use crate::*;
use ecsel_tables::Map;
use smallvec::SmallVec;

#[derive(Default)]
pub struct BodyCloner {
    pub values: Map<Inst, Value>,
    /// The first and the last clone of each source block. They differ if inlining splits the block.
    pub blocks: Map<Block, (Block, Block)>,
    constants: Map<Const, Value>,
    /// The source phis whose clones have no operands yet, each with its clone.
    phis: Vec<(Inst, Inst)>,
    operands: Vec<Value>,
    locations: Map<Location, Location>,
    /// The location of the call site if the body is being inlined; otherwise `NONE`.
    call_site: Location,
    variables: Map<Variable, Variable>,
}

impl BodyCloner {
    /// Prepares to clone `from` into `to`. `call_site` is the location of the inlined call, or `NONE`.
    pub fn start_body(&mut self, from: &Body, to: &mut Body, call_site: Location) {
        self.values.grow(from.insts.len(), Value::NONE);
        self.blocks.reset(from.blocks.len(), (Block::NONE, Block::NONE));
        self.constants.reset(from.constants.len(), Value::NONE);
        self.locations.reset(from.locations.len(), Location::NONE);
        // Each inlined call needs a distinct location, because that identifies its instances of the variables.
        self.call_site = call_site.get().map_or(call_site, |call_site| to.locations.push(to.locations.row(call_site)));
        for record in &from.variables.records {
            if let Some(inst) = from.recorded_value(record).and_then(Value::as_inst) {
                self.values[inst] = Value::NONE;
            }
        }
    }

    /// Clones `location` and its `inlined_at` chain, outermost first. `NONE` maps to the call site.
    fn clone_location(&mut self, from: &Body, to: &mut Body, location: Location) -> Location {
        let (mut chain, mut outer) = (SmallVec::<[Location; 8]>::new(), location);
        while outer.is_some() && self.locations[outer].is_none() {
            chain.push(outer);
            outer = from.locations.inlined_at(outer);
        }
        chain.into_iter().rfold(
            outer.get().map_or(self.call_site, |outer| self.locations[outer]),
            |inlined_at, location| {
                self.locations[location] =
                    to.locations.push(LocationRow { inlined_at, ..from.locations.row(location) });
                self.locations[location]
            },
        )
    }

    /// Clones the debug records that are still valid. Call it after cloning the instructions.
    pub fn clone_debug_records(&mut self, from: &Body, to: &mut Body) {
        if to.subprogram.is_none() {
            return;
        }
        self.variables.reset(from.variables.list.len(), Variable::NONE);
        for record in &from.variables.records {
            let (node, call_site) = from.variables.list[record.variable];
            let value = from.recorded_value(record).map_or(Value::NONE, |value| self.map_value(from, to, value));
            // Drop the variables of an inlined call that has no remaining instructions.
            if value == Value::NONE || call_site.is_some() && self.locations[call_site].is_none() {
                continue;
            }
            if self.variables[record.variable].is_none() {
                let call_site = self.clone_location(from, to, call_site);
                self.variables[record.variable] = to.variables.list.push((node, call_site));
            }
            to.variables.records.push(DebugRecord { variable: self.variables[record.variable], value, ..*record });
        }
    }

    #[inline]
    pub fn map_value(&mut self, from: &Body, to: &mut Body, value: Value) -> Value {
        match value.kind() {
            ValueKind::Inst(inst) => self.values[inst],
            ValueKind::Block(block) => Value::block(self.blocks[block].0),
            ValueKind::LocalConst(constant) => self.clone_constant(from, to, constant),
            _ => value,
        }
    }

    #[inline(never)]
    fn clone_constant(&mut self, from: &Body, to: &mut Body, root: Const) -> Value {
        let mut stack = SmallVec::<[Const; 8]>::from_slice(&[root]);
        while let Some(&id) = stack.last().filter(|_| self.constants[root] == Value::NONE) {
            let (constant, depth) = (from.constants.get(id), stack.len());
            let mut member = |&value: &Value| match value.kind() {
                ValueKind::LocalConst(member) => {
                    stack.extend((self.constants[member] == Value::NONE).then_some(member));
                    self.constants[member]
                }
                _ => value,
            };
            let members: Values;
            let copy = match constant {
                Constant::Aggregate(values) | Constant::Expr(_, _, values) => {
                    members = values.iter().map(member).collect();
                    if let Constant::Expr(opcode, payload, _) = constant {
                        Constant::Expr(opcode, payload, &members)
                    } else {
                        Constant::Aggregate(&members)
                    }
                }
                Constant::Splat(lane) => Constant::Splat(member(&lane)),
                _ => constant,
            };
            if stack.len() == depth {
                self.constants[id] = to.add_constant(from.constants.ty(id), copy);
                stack.pop();
            }
        }
        self.constants[root]
    }

    /// Clones `inst` into `block` before `next`. A phi receives its operands in [`complete_phis`](Self::complete_phis).
    #[inline]
    pub fn clone_instruction(&mut self, from: &Body, to: &mut Body, inst: Inst, block: Block, next: Inst) -> Inst {
        let (opcode, mut operands) = (from.insts.opcode(inst), std::mem::take(&mut self.operands));
        operands.clear();
        if opcode != Opcode::Phi {
            from.operand_values(inst).for_each(|value| operands.push(self.map_value(from, to, value)));
        }
        let copy = to.create(opcode, from.insts.ty(inst), from.insts.flags(inst), from.insts.payload(inst), &operands);
        self.operands = operands;
        to.insert(copy, block, next);
        let mut metadata = InstMetadata::of(from, inst);
        if metadata.location.is_some() {
            metadata.location = self.clone_location(from, to, metadata.location);
        }
        metadata.apply_to(to, copy);
        self.values[inst] = copy.into();
        if opcode == Opcode::Phi {
            self.phis.push((inst, copy));
        }
        copy
    }

    /// Adds the incoming values of the cloned phis, for the predecessors that were cloned.
    pub fn complete_phis(&mut self, from: &Body, to: &mut Body) {
        let mut operands = std::mem::take(&mut self.operands);
        while let Some((phi, copy)) = self.phis.pop() {
            operands.clear();
            for (value, block) in from.incoming(phi) {
                if let Some(end) = self.blocks[block].1.get() {
                    operands.extend([self.map_value(from, to, value), Value::block(end)]);
                }
            }
            to.set_operands(copy, &operands);
        }
        self.operands = operands;
    }

    /// Clones `from` into `to` without erased instructions and unreachable blocks, numbered in reverse post-order.
    pub fn compact(&mut self, from: &mut Body, cfg: &mut Cfg, to: &mut Body) {
        cfg.update(from);
        let params: SmallVec<[Type; 8]> =
            from.insts.ids().take(from.param_count).map(|param| from.insts.ty(param)).collect();
        to.reset(from.function, &params);
        to.subprogram = from.subprogram;
        self.start_body(from, to, Location::NONE);
        (0..params.len()).map(Inst::new).for_each(|param| self.values[param] = param.into());
        for &block in &cfg.order {
            let copy = to.add_block();
            self.blocks[block] = (copy, copy);
        }
        for &block in &cfg.order {
            from.block_insts(block)
                .for_each(|inst| _ = self.clone_instruction(from, to, inst, self.blocks[block].0, Inst::NONE));
        }
        self.complete_phis(from, to);
        self.clone_debug_records(from, to);
        for &(original, block) in &from.labels {
            // An unreachable address-taken block is replaced with a stub, so that its `blockaddress` stays valid.
            let copy = self.blocks[block].0.get().unwrap_or_else(|| {
                let (stub, end) = (to.add_block(), to.create(Opcode::Unreachable, Type::VOID, Flags::NONE, 0, &[]));
                to.insert(end, stub, Inst::NONE);
                stub
            });
            to.labels.push((original, copy));
        }
    }
}

/// Removes the erased instructions and unreachable blocks of a body, and numbers the rest in reverse post-order.
#[derive(Default)]
pub struct Compactor {
    cloner: BodyCloner,
    spare: Body,
}

impl Compactor {
    pub fn compact(&mut self, body: &mut Body, cfg: &mut Cfg) {
        self.cloner.compact(body, cfg, &mut self.spare);
        body.swap_contents(&mut self.spare);
    }

    /// Returns the compact form of `body` in tables without spare capacity, for storage between phases.
    pub fn compact_for_storage(&mut self, body: &mut Body, cfg: &mut Cfg) -> Body {
        self.cloner.compact(body, cfg, &mut self.spare);
        self.spare.clone()
    }
}

/// The side-table data of one instruction.
pub(crate) struct InstMetadata {
    pub location: Location,
    access_metadata: MemoryAccessMetadata,
    weights: SmallVec<[u32; 4]>,
}

impl InstMetadata {
    #[inline]
    pub fn of(body: &Body, inst: Inst) -> Self {
        let opcode = body.insts.opcode(inst);
        let weights = matches!(opcode, Opcode::CondBr | Opcode::Switch | Opcode::Select)
            .then(|| body.branch_weights(inst))
            .flatten();
        Self {
            location: body.location.get(inst),
            access_metadata: body.access_metadata.get(inst),
            weights: weights.map_or_else(SmallVec::new, SmallVec::from_slice),
        }
    }

    #[inline]
    pub fn apply_to(&self, body: &mut Body, inst: Inst) {
        if self.location.is_some() {
            body.location.set(inst, self.location);
        }
        if self.access_metadata != MemoryAccessMetadata::default() {
            body.access_metadata.set(inst, self.access_metadata);
        }
        if !self.weights.is_empty() {
            body.set_branch_weights(inst, &self.weights);
        }
    }
}
