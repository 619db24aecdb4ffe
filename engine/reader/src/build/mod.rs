//! The syntax-independent part of the two readers.
//!
//! A reader passes LLVM's instructions to the [`Builder`] in input order. The builder checks their types, converts them
//! to the canonical form that [`Opcode`] documents, and appends them to a [`Body`]. Later passes rely on these checks.
//! Only dominance is verified separately.

pub(crate) mod attributes;
mod calls;
pub(crate) mod di_nodes;
mod finish;
pub(crate) mod globals;
mod intrinsics;
pub(crate) mod metadata;
pub(crate) mod module_metadata;
pub(crate) mod records;
pub(crate) mod types;

pub(crate) use calls::CallSite;
pub(crate) use ecsel_ir::check::{
    ConstantPool, INLINE_ASM, InstructionBuilder, OperationBuilder, Result, Typed, UniquingMap, alignment,
};
pub(crate) use ecsel_ir::ensure;
pub(crate) use intrinsics::Intrinsic;

use crate::ModuleContext;
use ecsel_ir::*;
use ecsel_tables::Span;

/// The builder's scratch buffers, reused across functions.
#[derive(Default)]
pub(crate) struct BuildScratch {
    /// For each placeholder, the reader's key for the value and the type that its user expects.
    placeholders: Vec<(u32, Type)>,
    /// The operands that hold a placeholder.
    unresolved: Vec<Operand>,
    operands: Vec<Value>,
    edges: check::EdgeChecker,
    records: records::Records,
}

/// Builds one body in block order: a terminator ends the current block, and the next instruction starts a new one.
pub(crate) struct Builder<'a> {
    pub module: &'a Module,
    context: &'a ModuleContext,
    pub body: &'a mut Body,
    scratch: &'a mut BuildScratch,
    result: Type,
    /// The index of the first instruction of the current block, which may not exist yet.
    block_start: usize,
    /// The index after the last phi of the current block.
    phis_end: usize,
    has_phis: bool,
}

impl<'a> Builder<'a> {
    pub fn new(
        module: &'a Module,
        context: &'a ModuleContext,
        function: Global,
        body: &'a mut Body,
        scratch: &'a mut BuildScratch,
    ) -> Result<Self> {
        let (result, params) = check::check_function_type(module, function)?;
        body.reset(function, params);
        scratch.placeholders.clear();
        scratch.unresolved.clear();
        scratch.records.clear();
        scratch.edges.landing_pads.reset(0);
        let (block_start, phis_end) = (params.len(), params.len());
        Ok(Self { module, context, body, scratch, result, block_start, phis_end, has_phis: false })
    }

    pub fn params(&self) -> impl Iterator<Item = Typed> {
        (0..self.body.param_count).map(Inst::new).map(|inst| Typed { value: inst.into(), ty: self.body.insts.ty(inst) })
    }

    /// Whether the current block is empty.
    #[inline]
    pub fn at_block_start(&self) -> bool {
        self.block_start == self.body.insts.len()
    }

    /// The body's pool, for constants and constant expressions.
    #[inline]
    pub fn constants(&mut self) -> ConstantPool<'_> {
        ConstantPool::local(self.module, &mut self.body.constants)
    }

    /// Returns a placeholder for a value of type `ty` that is defined later. [`finish`](Self::finish) resolves it by
    /// `key`.
    pub fn add_forward_reference(&mut self, key: u32, ty: Type) -> Result<Typed> {
        types::check_value(&self.module.types, ty)?;
        self.scratch.placeholders.push((key, ty));
        Ok(Typed { value: Value::placeholder(self.scratch.placeholders.len() - 1), ty })
    }

    /// `operands` alternate between an incoming value of type `ty` and its block.
    pub fn build_phi(&mut self, ty: Type, flags: Flags, operands: &[Value]) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        ensure!(self.phis_end == self.body.insts.len(), "a phi is not at the start of its block");
        self.phis_end += 1;
        self.has_phis = true;
        Ok(self.emit(Opcode::Phi, ty, flags, 0, operands))
    }

    /// Starts the current block with a `landingpad`. Each clause is a constant, and whether it is a filter.
    pub fn start_landing_pad(&mut self, ty: Type, cleanup: bool, clauses: &[(Typed, bool)]) -> Result<Typed> {
        ensure!(self.phis_end == self.body.insts.len(), "a landingpad is not at the start of its block");
        self.scratch.edges.landing_pads.insert(Block::new(self.body.blocks.len()));
        self.build_landing_pad(ty, cleanup, clauses)
    }

    /// Sets the debug `location` of the instructions from index `first` on.
    #[inline]
    pub fn set_location(&mut self, first: usize, location: Location) {
        if first == self.body.insts.len() {
            return self.set_record_location(location);
        }
        for index in first..self.body.insts.len() {
            self.body.location.set(Inst::new(index), location);
        }
    }
}

impl<'a> OperationBuilder<'a> for Builder<'a> {
    #[inline(always)]
    fn types(&self) -> &'a Types {
        &self.module.types
    }

    #[inline(always)]
    fn pools(&self) -> Pools<'_> {
        self.body.pools(self.module)
    }

    fn get_constant(&mut self, ty: Type, constant: Constant) -> Typed {
        Typed { value: self.body.add_constant(ty, constant), ty }
    }

    fn emit(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Typed {
        self.append(opcode, ty, flags, payload, operands)
    }
}

impl<'a> InstructionBuilder<'a> for Builder<'a> {
    fn function(&self) -> &'a GlobalData {
        &self.module.globals[self.body.function]
    }

    #[inline]
    fn result_type(&self) -> Type {
        self.result
    }

    /// Appends an instruction. Ids follow input order, so the list links can be set without a look-up.
    #[inline(always)]
    fn append(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, values: &[Value]) -> Typed {
        let body = &mut *self.body;
        let operands = Span::new(body.operands.next_id(), values.len());
        for &value in values {
            let operand = body.operands.push(OperandRow { value });
            if let Some(inst) = value.as_inst() {
                body.insts.set_uses(inst, body.insts.uses(inst) + 1);
            } else if value.as_placeholder().is_some() {
                self.scratch.unresolved.push(operand);
            }
        }
        let index = body.insts.len();
        let previous = if index == self.block_start { Inst::NONE } else { Inst::new(index - 1) };
        let next = if opcode.is_terminator() { Inst::NONE } else { Inst::new(index + 1) };
        let block = Block::new(body.blocks.len());
        let inst = body.insts.push(InstRow { opcode, flags, ty, operands, payload, block, previous, next, uses: 0 });
        if opcode.is_terminator() {
            body.blocks.push(BlockRow { first: Inst::new(self.block_start), last: inst });
            (self.block_start, self.phis_end) = (index + 1, index + 1);
        }
        Typed { value: inst.into(), ty }
    }
}
