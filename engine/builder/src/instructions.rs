//! A method for each kind of instruction.

use crate::function::Operands;
use crate::{Block, Function, FunctionBuilder, Phi, Result, Signature, Value};
use ecsel_ir::check::{Instruction, OperationBuilder, Typed};
use ecsel_ir::{self as ir, *};

macro_rules! opcode_subset {
    ($(#[$meta:meta])* $name:ident { $($variant:ident)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl From<$name> for Opcode {
            fn from(op: $name) -> Self {
                match op { $($name::$variant => Self::$variant),+ }
            }
        }
    };
}

opcode_subset! {
    /// An operation on two integers, floats or vectors of one type.
    BinaryOp { Add Sub Mul UDiv SDiv URem SRem Shl LShr AShr And Or Xor FAdd FSub FMul FDiv FRem }
}

opcode_subset! {
    /// A conversion to another type.
    CastOp { Trunc ZExt SExt FpTrunc FpExt FpToUi FpToSi UiToFp SiToFp Bitcast PtrToInt IntToPtr AddrSpaceCast }
}

macro_rules! binary_without_flags {
    ($($method:ident $op:ident),+) => {$(
        #[doc = concat!("[`BinaryOp::", stringify!($op), "`] without flags.")]
        pub fn $method(&mut self, left: impl Into<Value>, right: impl Into<Value>) -> Result<Value> {
            self.binary(BinaryOp::$op, Flags::NONE, left, right)
        }
    )+};
}

impl FunctionBuilder<'_> {
    fn build(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Result<Value> {
        let operands = &self.get_operands(operands)?;
        self.insert_checked(flags, Instruction { opcode, ty, payload, operands })
    }

    /// Builds an instruction without flags whose result type is inferred from its operands.
    fn build_inferred(&mut self, opcode: Opcode, payload: u64, operands: &[Value]) -> Result<Value> {
        self.build(opcode, Type::VOID, Flags::NONE, payload, operands)
    }

    /// Flags that the operation cannot have, such as `NSW` on a division, are an error.
    pub fn binary(
        &mut self,
        op: BinaryOp,
        flags: Flags,
        left: impl Into<Value>,
        right: impl Into<Value>,
    ) -> Result<Value> {
        self.build(op.into(), Type::VOID, flags, 0, &[left.into(), right.into()])
    }

    binary_without_flags!(add Add, sub Sub, mul Mul, udiv UDiv, sdiv SDiv, urem URem, srem SRem);
    binary_without_flags!(shl Shl, lshr LShr, ashr AShr, and And, or Or, xor Xor);
    binary_without_flags!(fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv, frem FRem);

    /// `0 - value` for integers, and `fneg` for floats.
    pub fn neg(&mut self, flags: Flags, value: impl Into<Value>) -> Result<Value> {
        match value.into() {
            value if value.ty().scalar().is_float() => self.build(Opcode::FNeg, Type::VOID, flags, 0, &[value]),
            value => self.binary(BinaryOp::Sub, flags, Value::zero(value.ty()), value),
        }
    }

    /// `value ^ -1`.
    pub fn not(&mut self, value: impl Into<Value>) -> Result<Value> {
        let value = value.into();
        self.xor(value, Value::int(value.ty(), -1))
    }

    /// `icmp` or `fcmp`, depending on `predicate`.
    pub fn compare(&mut self, predicate: Predicate, left: impl Into<Value>, right: impl Into<Value>) -> Result<Value> {
        let opcode = if predicate.is_int() { Opcode::ICmp } else { Opcode::FCmp };
        self.build_inferred(opcode, predicate.into(), &[left.into(), right.into()])
    }

    pub fn select(
        &mut self,
        condition: impl Into<Value>,
        if_true: impl Into<Value>,
        if_false: impl Into<Value>,
    ) -> Result<Value> {
        self.build_inferred(Opcode::Select, 0, &[condition.into(), if_true.into(), if_false.into()])
    }

    pub fn freeze(&mut self, value: impl Into<Value>) -> Result<Value> {
        self.build_inferred(Opcode::Freeze, 0, &[value.into()])
    }

    /// A bitcast to the type of `value` returns `value`.
    pub fn cast(&mut self, op: CastOp, value: impl Into<Value>, ty: Type) -> Result<Value> {
        match value.into() {
            value if op == CastOp::Bitcast && value.ty() == ty => self.get_operand(value).map(|_| value),
            value => self.build(op.into(), ty, Flags::NONE, 0, &[value]),
        }
    }

    /// A target-independent intrinsic, such as [`Opcode::Sqrt`], with the operands that [`Opcode`] documents.
    pub fn intrinsic(&mut self, opcode: Opcode, result: Type, operands: &[Value]) -> Result<Value> {
        ensure!(opcode.name().starts_with("llvm."), "`{}` is not an intrinsic", opcode.name());
        self.build(opcode, result, Flags::NONE, 0, operands)
    }

    pub fn extract_value(&mut self, aggregate: Value, index: u64) -> Result<Value> {
        self.build_inferred(Opcode::ExtractValue, index, &[aggregate])
    }

    pub fn insert_value(&mut self, aggregate: Value, member: impl Into<Value>, index: u64) -> Result<Value> {
        self.build_inferred(Opcode::InsertValue, index, &[aggregate, member.into()])
    }

    pub fn extract_element(&mut self, vector: Value, index: impl Into<Value>) -> Result<Value> {
        self.build_inferred(Opcode::ExtractElement, 0, &[vector, index.into()])
    }

    pub fn insert_element(&mut self, vector: Value, lane: impl Into<Value>, index: impl Into<Value>) -> Result<Value> {
        self.build_inferred(Opcode::InsertElement, 0, &[vector, lane.into(), index.into()])
    }

    /// `shufflevector`: selects the lanes in `mask` from the concatenation of `first` and `second`.
    pub fn shuffle(&mut self, first: Value, second: Value, mask: &[u32]) -> Result<Value> {
        let ty = u32::try_from(mask.len()).ok().and_then(|lanes| Type::I32.try_vector(lanes));
        let ty = ty.ok_or_else(|| Fault::invalid(format_args!("a mask cannot have {} lanes", mask.len())))?;
        let mask = self
            .body
            .add_constant(ty, Constant::Bytes(&Vec::from_iter(mask.iter().flat_map(|lane| lane.to_le_bytes()))));
        self.build_inferred(Opcode::ShuffleVector, 0, &[first, second, self.value(mask)?])
    }

    /// A static `alloca`. It is inserted into the entry block, so it executes once regardless of the current block.
    pub fn alloca(&mut self, ty: Type) -> Result<Value> {
        let (entry, operands) = (self.body.entry(), &self.get_operands(&[1.into()])?);
        let payload = Alloca { element: ty, align: self.natural(ty)?.align }.into();
        let instruction = Instruction { opcode: Opcode::Alloca, ty: Type::PTR, payload, operands };
        self.insert_checked_at((entry, self.body.blocks.first(entry)), Flags::NONE, instruction)
    }

    /// A dynamic `alloca` of `count` elements, which allocates each time it executes.
    pub fn alloca_array(&mut self, element: Type, count: impl Into<Value>) -> Result<Value> {
        let payload = Alloca { element, align: self.natural(element)?.align }.into();
        self.build_inferred(Opcode::Alloca, payload, &[count.into()])
    }

    /// A non-volatile, non-atomic [`Access`] with the ABI alignment of `ty`.
    pub fn natural(&self, ty: Type) -> Result<Access> {
        self.check_type(ty)?;
        Ok(Access { align: self.module().types.align(ty), ..Access::default() })
    }

    pub fn load(&mut self, ty: Type, address: Value) -> Result<Value> {
        self.load_with(ty, address, self.natural(ty)?)
    }

    /// A load with an explicit alignment, volatility or ordering.
    pub fn load_with(&mut self, ty: Type, address: Value, access: Access) -> Result<Value> {
        self.build(Opcode::Load, ty, Flags::NONE, access.into(), &[address])
    }

    pub fn store(&mut self, value: impl Into<Value>, address: Value) -> Result<Value> {
        let value = value.into();
        self.store_with(value, address, self.natural(value.ty())?)
    }

    /// A store with an explicit alignment, volatility or ordering.
    pub fn store_with(&mut self, value: impl Into<Value>, address: Value, access: Access) -> Result<Value> {
        self.build_inferred(Opcode::Store, access.into(), &[value.into(), address])
    }

    /// Returns the previous value in memory.
    pub fn atomic_rmw(
        &mut self,
        rmw: RmwOp,
        address: Value,
        value: impl Into<Value>,
        ordering: Ordering,
    ) -> Result<Value> {
        let value = value.into();
        self.build_inferred(
            Opcode::AtomicRmw,
            Access { rmw, ordering, ..self.natural(value.ty())? }.into(),
            &[address, value],
        )
    }

    /// Returns a struct of the previous value and a success flag. `orderings` are for success and for failure.
    pub fn compare_exchange(
        &mut self,
        address: Value,
        expected: Value,
        new: Value,
        orderings: [Ordering; 2],
    ) -> Result<Value> {
        let access = Access { ordering: orderings[0], failure_ordering: orderings[1], ..self.natural(new.ty())? };
        self.build_inferred(Opcode::CmpXchg, access.into(), &[address, expected, new])
    }

    pub fn fence(&mut self, ordering: Ordering) -> Result<Value> {
        self.build_inferred(Opcode::Fence, Access { ordering, ..Access::default() }.into(), &[])
    }

    /// LLVM's `getelementptr`. It creates one instruction per non-constant index, and may create none.
    pub fn gep(&mut self, flags: Flags, element: Type, base: Value, indices: &[Value]) -> Result<Value> {
        self.check_type(element)?;
        self.check_position(Opcode::Gep)?;
        ensure!((Flags::INBOUNDS | Flags::NSW | Flags::NUW).contains(flags), "`getelementptr` cannot have {flags:?}");
        let typed = |&index: &Value| Ok(Typed { value: self.get_operand(index)?, ty: index.ty() });
        let operands = [base].iter().chain(indices).map(typed).collect::<Result<smallvec::SmallVec<[_; 4]>>>()?;
        let (module, first_new) = (self.module(), self.body.insts.len());
        let address = GepBuilder { module: &module, builder: self }.build_element_address(
            flags,
            element,
            operands[0],
            &operands[1..],
        );
        if address.is_err() {
            (first_new..self.body.insts.len()).rev().for_each(|step| self.body.remove(Inst::new(step)));
        }
        drop(module);
        self.value(address?.value)
    }

    /// The address of a field of the struct at `base`.
    pub fn field_address(&mut self, structure: Type, base: Value, field: u32) -> Result<Value> {
        self.gep(Flags::INBOUNDS, structure, base, &[0.into(), field.into()])
    }

    pub fn call(&mut self, function: Function, arguments: &[Value]) -> Result<Value> {
        self.call_directly(function, arguments, &[])
    }

    /// Terminates the block with a call that continues at `normal`, or at `unwind` if it throws.
    pub fn invoke(&mut self, function: Function, arguments: &[Value], normal: Block, unwind: Block) -> Result<Value> {
        self.call_directly(function, arguments, &[normal, unwind])
    }

    /// Calls a function by its address, with the C convention.
    pub fn call_indirect(&mut self, signature: &Signature, address: Value, arguments: &[Value]) -> Result<Value> {
        let ty = signature.intern(&self.module())?;
        self.call_with(ty, CallConv::C, Attributes::NONE, address, arguments, &[])
    }

    fn call_directly(&mut self, function: Function, arguments: &[Value], targets: &[Block]) -> Result<Value> {
        let module = self.module();
        let global = function.global(&module)?;
        ensure!(!module.name(global).starts_with(b"llvm."), "an intrinsic is not called: see `intrinsic`");
        let GlobalData { kind: GlobalKind::Function { conv, attributes, .. }, value_type, .. } = module.globals[global]
        else {
            return Err(Fault::invalid("an alias is called by its address: see `call_indirect`"));
        };
        drop(module);
        self.call_with(value_type, conv, attributes, function.into(), arguments, targets)
    }

    fn call_with(
        &mut self,
        ty: Type,
        conv: CallConv,
        attributes: Attributes,
        callee: Value,
        arguments: &[Value],
        targets: &[Block],
    ) -> Result<Value> {
        let module = self.module();
        let (result, params, variadic) = module.types.signature(ty).expect("a callee has a function type");
        let (count, named) = (arguments.len(), params.len());
        ensure!(count == named || variadic && count > named, "a call has {count} arguments for {named} parameters");
        ensure!(count < u16::MAX.into(), "a call has more than 65534 arguments");
        for (argument, &ty) in arguments.iter().zip(params) {
            ensure!(argument.ty() == ty, "an argument has type {} where {ty} is needed", argument.ty());
        }
        drop(module);
        let mut operands = self.get_operands(arguments)?;
        operands.push(self.get_operand(callee)?);
        targets.iter().try_for_each(|&block| self.get_block_operand(block).map(|target| operands.push(target)))?;
        let call = Call { attributes, conv, tail: Tail::None, fixed_params: variadic.then_some(named as u16) };
        let opcode = if targets.is_empty() { Opcode::Call } else { Opcode::Invoke };
        self.insert_checked(Flags::NONE, Instruction { opcode, ty: result, payload: call.into(), operands: &operands })
    }

    /// A `landingpad` of type `{ ptr, i32 }`, which must start the unwind block of an `invoke`. `catches` are the
    /// addresses of type infos.
    pub fn landing_pad(&mut self, cleanup: bool, catches: &[Value]) -> Result<Value> {
        let ty = self.module().types.pair(Type::PTR, Type::I32);
        self.build(Opcode::LandingPad, ty, Flags::NONE, cleanup.into(), catches)
    }

    pub fn resume(&mut self, exception: Value) -> Result<Value> {
        self.build_inferred(Opcode::Resume, 0, &[exception])
    }

    /// A phi without inputs, after the other phis of the current block.
    pub fn phi(&mut self, ty: Type) -> Result<Phi> {
        let block = self.position.0;
        let next = self.body.block_insts(block).find(|&inst| self.body.insts.opcode(inst) != Opcode::Phi);
        let instruction = Instruction { opcode: Opcode::Phi, ty, payload: 0, operands: &[] };
        self.insert_checked_at((block, next.unwrap_or_default()), Flags::NONE, instruction).map(Phi)
    }

    pub fn ret(&mut self, value: impl Into<Value>) -> Result<Value> {
        self.build_inferred(Opcode::Ret, 0, &[value.into()])
    }

    pub fn ret_void(&mut self) -> Result<Value> {
        self.build_inferred(Opcode::Ret, 0, &[])
    }

    pub fn unreachable(&mut self) -> Result<Value> {
        self.build_inferred(Opcode::Unreachable, 0, &[])
    }

    fn build_terminator(&mut self, opcode: Opcode, operands: &[ir::Value]) -> Result<Value> {
        self.insert_checked(Flags::NONE, Instruction { opcode, ty: Type::VOID, payload: 0, operands })
    }

    pub fn br(&mut self, target: Block) -> Result<Value> {
        self.build_terminator(Opcode::Br, &[self.get_block_operand(target)?])
    }

    pub fn cond_br(&mut self, condition: impl Into<Value>, if_true: Block, if_false: Block) -> Result<Value> {
        let operands =
            [self.get_operand(condition.into())?, self.get_block_operand(if_true)?, self.get_block_operand(if_false)?];
        self.build_terminator(Opcode::CondBr, &operands)
    }

    /// The cases are constants of the value's type.
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(Value, Block)]) -> Result<Value> {
        let mut operands = Operands::new();
        for &(value, block) in [(value, default)].iter().chain(cases) {
            operands.extend([self.get_operand(value)?, self.get_block_operand(block)?]);
        }
        self.build_terminator(Opcode::Switch, &operands)
    }
}

/// Inserts the instructions that a `getelementptr` is lowered to.
struct GepBuilder<'m, 'b, 'f> {
    module: &'m Module,
    builder: &'b mut FunctionBuilder<'f>,
}

impl<'m> OperationBuilder<'m> for GepBuilder<'m, '_, '_> {
    fn types(&self) -> &'m Types {
        &self.module.types
    }

    fn pools(&self) -> Pools<'_> {
        self.builder.body.pools(self.module)
    }

    fn get_constant(&mut self, ty: Type, constant: Constant) -> Typed {
        Typed { value: self.builder.body.add_constant(ty, constant), ty }
    }

    fn emit(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[ir::Value]) -> Typed {
        let inst = self.builder.insert(self.builder.position, flags, Instruction { opcode, ty, payload, operands });
        Typed { value: inst.into(), ty }
    }
}
