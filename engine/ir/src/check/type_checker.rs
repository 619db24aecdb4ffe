//! Type-checks an instruction in canonical form, by rebuilding it with a builder that discards its output.

use super::{
    InstructionBuilder, OperationBuilder, Result, Typed, check_argument_attributes, check_function_type, signatures,
    types,
};
use crate::*;
use smallvec::SmallVec;

/// An instruction in canonical form, which need not be in a body.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub opcode: Opcode,
    /// The result type. It is read only if the operands do not imply it.
    pub ty: Type,
    pub payload: u64,
    pub operands: &'a [Value],
}

/// Checks the types of `instruction`, whose operands belong to `body`, and returns its result type.
pub fn check_instruction(module: &Module, body: &Body, instruction: Instruction) -> Result<Type> {
    let (result_type, _) = check_function_type(module, body.function)?;
    let add_type = |&value: &Value| Typed { value, ty: body.type_of(value, module) };
    let operands: SmallVec<[Typed; 8]> = instruction.operands.iter().map(add_type).collect();
    TypeChecker { module, body, result_type }.infer_result_type(instruction, &operands)
}

/// A builder whose results have a type but no value.
struct TypeChecker<'a> {
    module: &'a Module,
    body: &'a Body,
    result_type: Type,
}

impl<'a> OperationBuilder<'a> for TypeChecker<'a> {
    fn types(&self) -> &'a Types {
        &self.module.types
    }

    fn pools(&self) -> Pools<'_> {
        self.body.pools(self.module)
    }

    fn get_constant(&mut self, ty: Type, _: Constant) -> Typed {
        Typed { value: Value::NONE, ty }
    }

    fn emit(&mut self, _: Opcode, ty: Type, _: Flags, _: u64, _: &[Value]) -> Typed {
        Typed { value: Value::NONE, ty }
    }
}

impl<'a> InstructionBuilder<'a> for TypeChecker<'a> {
    fn function(&self) -> &'a GlobalData {
        &self.module.globals[self.body.function]
    }

    fn result_type(&self) -> Type {
        self.result_type
    }

    fn append(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Typed {
        self.emit(opcode, ty, flags, payload, operands)
    }
}

fn expect_block(operand: Typed) -> Result<Block> {
    operand.value.as_block().ok_or_else(|| Fault::invalid("an operand is a value where a block is needed"))
}

impl TypeChecker<'_> {
    fn infer_result_type(
        &mut self,
        Instruction { opcode, ty, payload, .. }: Instruction,
        operands: &[Typed],
    ) -> Result<Type> {
        use Opcode::*;
        let values = || SmallVec::<[Value; 8]>::from_iter(operands.iter().map(|operand| operand.value));
        let (flags, predicate, access) = (Flags::NONE, Predicate::from(payload), Access::from(payload));
        let result = match (opcode, operands) {
            _ if opcode.name().starts_with("llvm.") => {
                let params = SmallVec::<[Type; 8]>::from_iter(operands.iter().map(|operand| operand.ty));
                let is_valid = signatures::is_valid_signature(opcode, self.types(), ty, &params);
                ensure!(is_valid, "{} does not have these types: {params:?} -> {ty}", opcode.name());
                return Ok(ty);
            }
            (_, &[left, right]) if opcode <= FRem => self.build_binary(opcode, flags, left, right)?,
            (FNeg, &[operand]) => self.build_negate(flags, operand)?,
            (ICmp | FCmp, &[left, right]) => {
                let is_valid = Predicate::ALL.contains(&predicate) && predicate.is_int() == (opcode == ICmp);
                ensure!(is_valid, "{} has the predicate {}", opcode.name(), predicate.name());
                self.build_compare(predicate, flags, left, right)?
            }
            (Select, &[condition, if_true, if_false]) => self.build_select(flags, condition, if_true, if_false)?,
            (Freeze, &[operand]) => self.build_freeze(operand)?,
            (PtrToInt | IntToPtr | AddrSpaceCast, &[operand]) => self.build_cast(opcode, flags, operand, ty)?,
            (_, &[operand]) if (Trunc..=Bitcast).contains(&opcode) => self.build_cast(opcode, flags, operand, ty)?,
            (ExtractElement, &[vector, index]) => self.build_extract_element(vector, index)?,
            (InsertElement, &[vector, lane, index]) => self.build_insert_element(vector, lane, index)?,
            (ShuffleVector, &[first, second, mask]) => self.build_shuffle(first, second, mask)?,
            (ExtractValue, &[aggregate]) => self.build_extract_value(aggregate, &[payload])?,
            (InsertValue, &[aggregate, member]) => self.build_insert_value(aggregate, member, &[payload])?,
            (Gep, [base, index @ ..]) if index.len() == usize::from(crate::Gep::from(payload).scale != 0) => {
                self.build_element_address(flags, Type::I8, *base, index)?
            }
            (Phi, _) if operands.len().is_multiple_of(2) => {
                operands.chunks(2).try_for_each(|pair| pair[0].of_type(ty).and(expect_block(pair[1])).map(drop))?;
                return types::check_value(self.types(), ty).map(|()| ty);
            }
            (Alloca, &[count]) => self.build_alloca(crate::Alloca::from(payload).element, count, None)?,
            (Load, &[address]) => self.build_load(ty, address, access)?,
            (Store, &[value, address]) => self.build_store(value, address, access)?,
            (AtomicRmw, &[address, value]) => self.build_atomic_rmw(address, value, access)?,
            (CmpXchg, &[address, expected, new]) => self.build_compare_exchange(address, expected, new, access)?,
            (Fence, []) => self.build_fence(access)?,
            (VaArg, &[list]) => self.build_va_arg(list, ty)?,
            (Call | Invoke | CallBr, _) => {
                return self
                    .check_call(opcode, payload.into(), operands)
                    .and_then(|()| types::check_result(self.types(), ty).map(|()| ty));
            }
            (LandingPad, _) => {
                let clauses = Vec::from_iter(operands.iter().map(|&clause| (clause, !clause.ty.is_ptr())));
                self.build_landing_pad(ty, payload != 0, &clauses)?
            }
            (Ret, [] | [_]) => self.build_ret(operands.first().copied())?,
            (Br, &[target]) => self.build_jump(expect_block(target)?),
            (CondBr, &[condition, if_true, if_false]) => {
                self.build_branch(condition, expect_block(if_true)?, expect_block(if_false)?)?
            }
            (Switch, [value, ..]) if operands.len().is_multiple_of(2) => {
                operands
                    .chunks(2)
                    .try_for_each(|pair| pair[0].of_type(value.ty).and(expect_block(pair[1])).map(drop))?;
                self.build_switch(value.ty, &values())?
            }
            (IndirectBr, [address, targets @ ..]) => {
                targets.iter().try_for_each(|&target| expect_block(target).map(drop))?;
                self.build_indirect_branch(address.ty, &values())?
            }
            (Resume, &[exception]) => self.build_resume(exception)?,
            (Unreachable, []) => self.build_unreachable(),
            _ => {
                return Err(Fault::invalid(format_args!(
                    "`{}` cannot have {} operands",
                    opcode.name(),
                    operands.len()
                )));
            }
        };
        Ok(result.ty)
    }

    fn check_call(&self, opcode: Opcode, call: Call, operands: &[Typed]) -> Result<()> {
        let targets = operands.iter().rev().take_while(|operand| operand.value.as_block().is_some()).count();
        let has_valid_target_count = match opcode {
            Opcode::Call => targets == 0,
            Opcode::Invoke => targets == 2,
            _ => targets > 0,
        };
        ensure!(has_valid_target_count, "`{}` cannot have {targets} successors", opcode.name());
        let values = operands[..operands.len() - targets].split_last();
        let (callee, arguments) = values.ok_or_else(|| Fault::invalid("a call has no callee"))?;
        callee.of_type(Type::PTR)?;
        for argument in arguments.iter().filter(|argument| argument.ty != Type::METADATA) {
            types::check_value(self.types(), argument.ty)?;
        }
        check_argument_attributes(self.module.attributes(call.attributes), arguments.iter().map(|argument| argument.ty))
    }
}
