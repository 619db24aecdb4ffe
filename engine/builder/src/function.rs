//! The function builder: blocks, the insertion point, and checked instruction insertion.

use crate::value::{Owner, check_type};
use crate::{Block, Function, ModuleBuilder, Result, Value, Verifier};
use ecsel_ir::check::{ConstantPool, Instruction, Typed};
use ecsel_ir::ensure;
use ecsel_ir::{self as ir, Body, Constant, Fault, Flags, Global, Inst, Module, Opcode, Type, ValueKind};
use smallvec::SmallVec;
use std::ops::Deref;
use std::sync::RwLockReadGuard;

pub(crate) type Operands = SmallVec<[ir::Value; 8]>;

/// The flags that the builder accepts for `opcode`.
fn allowed_flags(opcode: Opcode) -> Flags {
    use Opcode::*;
    match opcode {
        Add | Sub | Mul | Shl => Flags::NUW | Flags::NSW,
        UDiv | SDiv | LShr | AShr => Flags::EXACT,
        Or => Flags::DISJOINT,
        FAdd | FSub | FMul | FDiv | FRem | FNeg => Flags::FAST,
        _ => Flags::NONE,
    }
}

/// The module that a body belongs to.
#[derive(Clone, Copy)]
pub(crate) enum OwningModule<'a> {
    Building(&'a ModuleBuilder),
    Compiling(&'a Module),
}

pub(crate) enum ModuleRef<'a> {
    Locked(RwLockReadGuard<'a, Module>),
    Borrowed(&'a Module),
}

impl Deref for ModuleRef<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        match self {
            Self::Locked(module) => module,
            Self::Borrowed(module) => module,
        }
    }
}

/// Builds a new function, or edits one in a pass. New instructions are inserted at the current position.
///
/// Every method validates its arguments. A method that returns an error leaves the function unchanged.
pub struct FunctionBuilder<'a> {
    owning_module: OwningModule<'a>,
    pub(crate) owner: Owner,
    pub(crate) body: Body,
    /// The body that is being edited, which `drop` writes back.
    edited_body: Option<&'a mut Body>,
    /// The insertion point: a block, and the instruction to insert before, or `NONE` to append.
    pub(crate) position: (ir::Block, Inst),
}

impl Drop for FunctionBuilder<'_> {
    fn drop(&mut self) {
        if let Some(edited_body) = &mut self.edited_body {
            std::mem::swap(*edited_body, &mut self.body);
        }
    }
}

impl<'a> FunctionBuilder<'a> {
    fn new(owning_module: OwningModule<'a>, owner: Owner, body: Body, edited_body: Option<&'a mut Body>) -> Self {
        let position = (body.entry(), Inst::NONE);
        Self { owning_module, owner, body, edited_body, position }
    }

    pub(crate) fn of_new_body(module: &'a ModuleBuilder, owner: Owner, body: Body) -> Self {
        Self::new(OwningModule::Building(module), owner, body, None)
    }

    /// Edits `body` in a pass. The compiler verifies it after the pass.
    pub fn edit(module: &'a Module, body: &'a mut Body) -> Self {
        Self::new(OwningModule::Compiling(module), Owner::new(module, body.function), std::mem::take(body), Some(body))
    }

    /// Verifies the function. A new function is then added to its module.
    pub fn finish(mut self) -> Result<()> {
        Verifier::default().run_on_checked(&mut self.body)?;
        match self.owning_module {
            OwningModule::Building(builder) => builder.add_body(std::mem::take(&mut self.body)),
            OwningModule::Compiling(_) => Ok(()),
        }
    }

    pub(crate) fn module(&self) -> ModuleRef<'a> {
        match self.owning_module {
            OwningModule::Building(builder) => ModuleRef::Locked(builder.read()),
            OwningModule::Compiling(module) => ModuleRef::Borrowed(module),
        }
    }

    /// The current state of the function's tables.
    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn param(&self, index: usize) -> Result<Value> {
        ensure!(index < self.body.param_count, "there is no parameter {index}");
        self.value(Inst::new(index))
    }

    /// The handle for a value that was read from the [tables](Self::body).
    pub fn value(&self, value: impl Into<ir::Value>) -> Result<Value> {
        let (module, value) = (self.module(), value.into());
        self.check_exists(&module, value)?;
        let value = self.body.resolve(value);
        let ty = self.body.type_of(value, &module);
        Ok(match self.body.constant(value, &module) {
            Some(Constant::Scalar(bits)) if !ty.is_ptr() => Value::int(ty, bits.into()),
            Some(Constant::Scalar(0) | Constant::Zero) => Value::zero(ty),
            _ => Value::from_operand(&module, self.body.function, Typed { value, ty }),
        })
    }

    fn check_exists(&self, module: &Module, value: ir::Value) -> Result<()> {
        let exists = match value.kind() {
            ValueKind::Inst(inst) => inst.index() < self.body.insts.len(),
            ValueKind::LocalConst(id) => id.index() < self.body.constants.len(),
            ValueKind::ModuleConst(id) => id.index() < module.constants.len(),
            ValueKind::Global(global) => global.index() < module.globals.len(),
            ValueKind::Small(..) => true,
            ValueKind::Block(_) | ValueKind::Metadata(_) | ValueKind::None => false,
        };
        ensure!(exists, "the value {value:?} does not belong to this function");
        Ok(())
    }

    /// Looks up the function called `name` in the module.
    pub fn function(&self, name: &str) -> Option<Function> {
        let module = self.module();
        let is_match = |&global: &Global| {
            module.name(global) == name.as_bytes()
                && module.types.signature(module.globals[global].value_type).is_some()
        };
        let global = module.globals.ids().find(is_match)?;
        Some(Function(Value::from_operand(&module, Global::NONE, Typed::global(global))))
    }

    pub fn entry(&self) -> Block {
        Block { raw: self.body.entry(), owner: self.owner }
    }

    /// The handle for a block that was read from the [tables](Self::body).
    pub fn block(&self, raw: ir::Block) -> Result<Block> {
        let block = Block { raw, owner: self.owner };
        self.get_block_id(block).map(|_| block)
    }

    /// Adds an empty block, without changing the insertion point.
    pub fn add_block(&mut self) -> Block {
        Block { raw: self.body.add_block(), owner: self.owner }
    }

    pub fn current_block(&self) -> Block {
        Block { raw: self.position.0, owner: self.owner }
    }

    pub fn position_at_end(&mut self, block: Block) -> Result<()> {
        self.position = (self.get_block_id(block)?, Inst::NONE);
        Ok(())
    }

    pub fn position_before(&mut self, instruction: impl Into<Value>) -> Result<()> {
        let inst = self.get_instruction(instruction.into())?;
        self.position = (self.body.insts.block(inst), inst);
        Ok(())
    }

    pub(crate) fn get_block_id(&self, block: Block) -> Result<ir::Block> {
        block.owner.check_usable_by(self.owner)?;
        ensure!(
            block.raw.index() < self.body.blocks.len(),
            "block {} does not belong to this function",
            block.raw.index()
        );
        Ok(block.raw)
    }

    pub(crate) fn get_block_operand(&self, block: Block) -> Result<ir::Value> {
        self.get_block_id(block).map(ir::Value::block)
    }

    /// Converts the handle `value` to an operand of this function.
    pub(crate) fn get_operand(&mut self, value: Value) -> Result<ir::Value> {
        let module = self.module();
        let raw = value.resolve(&module, self.owner, ConstantPool::local(&module, &mut self.body.constants))?.value;
        self.check_exists(&module, raw)?;
        let is_erased = raw.as_inst().is_some_and(|inst| self.body.insts.opcode(inst) == Opcode::Removed);
        ensure!(!is_erased, "an instruction is used after it was erased");
        Ok(raw)
    }

    pub(crate) fn get_operands(&mut self, values: &[Value]) -> Result<Operands> {
        values.iter().map(|&value| self.get_operand(value)).collect()
    }

    /// The instruction that defines `value`, which must be in a block.
    pub(crate) fn get_instruction(&mut self, value: Value) -> Result<Inst> {
        let inst = self.get_operand(value)?.as_inst().filter(|&inst| self.body.insts.block(inst).is_some());
        inst.ok_or_else(|| Fault::invalid("the value is not an instruction in a block"))
    }

    pub(crate) fn check_type(&self, ty: Type) -> Result<()> {
        if ty == Type::VOID { Ok(()) } else { check_type(&self.module(), ty) }
    }

    /// Checks that an instruction with `opcode` may be inserted at the current position.
    pub(crate) fn check_position(&self, opcode: Opcode) -> Result<()> {
        let (block, next) = self.position;
        let opcode_of = |inst: Inst| inst.get().map(|inst| self.body.insts.opcode(inst));
        let previous =
            opcode_of(next.get().map_or(self.body.blocks.last(block), |next| self.body.insts.previous(next)));
        ensure!(!previous.is_some_and(Opcode::is_terminator), "the block has its terminator already");
        ensure!(next.is_none() || !opcode.is_terminator(), "a terminator must be at the end of its block");
        let is_at_start = previous.is_none_or(|previous| previous == Opcode::Phi);
        ensure!(opcode != Opcode::LandingPad || is_at_start, "a landingpad must be at the start of its block");
        let precedes_phi = matches!(opcode_of(next), Some(Opcode::Phi | Opcode::LandingPad));
        ensure!(!precedes_phi, "only a phi may precede a phi or a landingpad");
        Ok(())
    }

    /// Checks `instruction`, and inserts it at the current position.
    pub(crate) fn insert_checked(&mut self, flags: Flags, instruction: Instruction) -> Result<Value> {
        self.check_position(instruction.opcode)?;
        self.insert_checked_at(self.position, flags, instruction)
    }

    pub(crate) fn insert_checked_at(
        &mut self,
        position: (ir::Block, Inst),
        flags: Flags,
        instruction: Instruction,
    ) -> Result<Value> {
        self.check_type(instruction.ty)?;
        let (module, opcode) = (self.module(), instruction.opcode);
        let ty = ir::check::check_instruction(&module, &self.body, instruction)?;
        let invalid_flags = flags - allowed_flags(opcode);
        ensure!(invalid_flags.is_empty(), "`{}` cannot have {invalid_flags:?}", opcode.name());
        let inst = self.insert(position, flags, Instruction { ty, ..instruction });
        Ok(Value::from_operand(&module, self.body.function, Typed { value: inst.into(), ty }))
    }

    /// Inserts an already checked `instruction` before `next`, with the debug location of `next`.
    pub(crate) fn insert(&mut self, (block, next): (ir::Block, Inst), flags: Flags, instruction: Instruction) -> Inst {
        let Instruction { opcode, ty, payload, operands } = instruction;
        let inst = self.body.create(opcode, ty, flags, payload, operands);
        self.body.insert_with_location(inst, block, next);
        inst
    }
}
