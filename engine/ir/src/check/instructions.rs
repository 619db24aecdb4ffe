//! Type checks of the instructions that cannot be constant expressions.

use super::{OperationBuilder, Result, Typed, types};
use crate::*;
use smallvec::SmallVec;

/// A destination for the type-checked instructions of one function.
pub trait InstructionBuilder<'a>: OperationBuilder<'a> {
    fn function(&self) -> &'a GlobalData;
    fn result_type(&self) -> Type;
    /// Equivalent to [`emit`](OperationBuilder::emit), for the most frequent instructions. Implementations inline it.
    fn append(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Typed;

    #[inline]
    fn build_alloca(&mut self, element: Type, count: Typed, align: Option<Align>) -> Result<Typed> {
        types::check_value(self.types(), element)?;
        ensure!(count.ty.is_int(), "the size of an alloca has type {}, which is not an integer", count.ty);
        let align = align.unwrap_or_else(|| self.types().align(element));
        Ok(self.append(Opcode::Alloca, Type::PTR, Flags::NONE, Alloca { element, align }.into(), &[count.value]))
    }

    #[inline(always)]
    fn build_load(&mut self, ty: Type, address: Typed, access: Access) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        if access.ordering != Ordering::NotAtomic {
            check_atomic(ty)?;
            ensure!(!matches!(access.ordering, Ordering::Release | Ordering::AcqRel), "a load cannot release");
        }
        Ok(self.append(Opcode::Load, ty, Flags::NONE, access.into(), &[address.address()?]))
    }

    #[inline(always)]
    fn build_store(&mut self, value: Typed, address: Typed, access: Access) -> Result<Typed> {
        types::check_value(self.types(), value.ty)?;
        if access.ordering != Ordering::NotAtomic {
            check_atomic(value.ty)?;
            ensure!(!matches!(access.ordering, Ordering::Acquire | Ordering::AcqRel), "a store cannot acquire");
        }
        Ok(self.append(Opcode::Store, Type::VOID, Flags::NONE, access.into(), &[value.value, address.address()?]))
    }

    fn build_atomic_rmw(&mut self, address: Typed, value: Typed, access: Access) -> Result<Typed> {
        use RmwOp::*;
        check_atomic(value.ty)?;
        let is_valid = match access.rmw {
            Xchg => true,
            FAdd | FSub | FMax | FMin | FMaximum | FMinimum => value.ty.scalar().is_float(),
            _ => value.ty.is_int(),
        };
        ensure!(is_valid, "atomicrmw {} of {}", access.rmw.name(), value.ty);
        ensure!(access.ordering >= Ordering::Monotonic, "an atomicrmw must be at least monotonic");
        Ok(self.emit(Opcode::AtomicRmw, value.ty, Flags::NONE, access.into(), &[address.address()?, value.value]))
    }

    fn build_compare_exchange(&mut self, address: Typed, expected: Typed, new: Typed, access: Access) -> Result<Typed> {
        check_atomic(new.ty)?;
        ensure!(new.ty.is_int() || new.ty.is_ptr(), "cmpxchg of {}", new.ty);
        ensure!(
            access.ordering.min(access.failure_ordering) >= Ordering::Monotonic,
            "a cmpxchg must be at least monotonic"
        );
        let operands = [address.address()?, expected.of_type(new.ty)?, new.value];
        Ok(self.emit(Opcode::CmpXchg, self.types().pair(new.ty, Type::I1), Flags::NONE, access.into(), &operands))
    }

    fn build_fence(&mut self, access: Access) -> Result<Typed> {
        ensure!(access.ordering >= Ordering::Acquire, "a fence must acquire or release");
        Ok(self.emit(Opcode::Fence, Type::VOID, Flags::NONE, access.into(), &[]))
    }

    fn build_va_arg(&mut self, list: Typed, ty: Type) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        Ok(self.emit(Opcode::VaArg, ty, Flags::NONE, 0, &[list.address()?]))
    }

    fn build_freeze(&mut self, value: Typed) -> Result<Typed> {
        types::check_value(self.types(), value.ty)?;
        Ok(self.emit(Opcode::Freeze, value.ty, Flags::NONE, 0, &[value.value]))
    }

    fn get_member_type(&self, aggregate: Type, index: u64) -> Result<Type> {
        let member = self.types().member(aggregate, index);
        member.map(|(ty, _)| ty).ok_or_else(|| Fault::invalid(format_args!("{aggregate} has no member {index}")))
    }

    fn build_extract_value(&mut self, aggregate: Typed, path: &[u64]) -> Result<Typed> {
        ensure!(!path.is_empty(), "extractvalue needs an index");
        path.iter().try_fold(aggregate, |outer, &index| {
            Ok(self.emit(
                Opcode::ExtractValue,
                self.get_member_type(outer.ty, index)?,
                Flags::NONE,
                index,
                &[outer.value],
            ))
        })
    }

    fn build_insert_value(&mut self, aggregate: Typed, member: Typed, path: &[u64]) -> Result<Typed> {
        ensure!(!path.is_empty(), "insertvalue needs an index");
        let mut levels = SmallVec::<[Typed; 4]>::from_slice(&[aggregate]);
        for (depth, &index) in path[..path.len() - 1].iter().enumerate() {
            levels.push(self.build_extract_value(levels[depth], &[index])?);
        }
        levels.iter().zip(path).rev().try_fold(member, |inner, (outer, &index)| {
            let operands = [outer.value, inner.of_type(self.get_member_type(outer.ty, index)?)?];
            Ok(self.emit(Opcode::InsertValue, outer.ty, Flags::NONE, index, &operands))
        })
    }

    /// Each clause is a constant, and whether it is a filter.
    fn build_landing_pad(&mut self, ty: Type, cleanup: bool, clauses: &[(Typed, bool)]) -> Result<Typed> {
        ensure!(cleanup || !clauses.is_empty(), "a landingpad needs a clause or a cleanup");
        self.check_exception_type(ty)?;
        for &(clause, filter) in clauses {
            let element = if filter { self.types().compound(clause.ty) } else { None };
            let is_valid = match element {
                Some(Compound::Array { element, .. }) => element.is_ptr(),
                _ => !filter && clause.ty.is_ptr(),
            };
            ensure!(
                is_valid && clause.value.is_constant(),
                "a landingpad clause of type {} is not a constant pointer or array of pointers",
                clause.ty
            );
        }
        let operands: SmallVec<[Value; 8]> = clauses.iter().map(|(clause, _)| clause.value).collect();
        Ok(self.emit(Opcode::LandingPad, ty, Flags::NONE, cleanup.into(), &operands))
    }

    fn check_exception_type(&self, ty: Type) -> Result<()> {
        let personality = match self.function().kind {
            GlobalKind::Function { personality, .. } => personality,
            _ => Value::NONE,
        };
        ensure!(personality != Value::NONE, "a function that handles exceptions needs a personality");
        match self.types().compound(ty) {
            Some(Compound::Struct { fields, .. }) if **fields == [Type::PTR, Type::I32] => Ok(()),
            _ => Err(Fault::unsupported("an exception value whose type is not { ptr, i32 }")),
        }
    }

    fn build_resume(&mut self, exception: Typed) -> Result<Typed> {
        self.check_exception_type(exception.ty)?;
        Ok(self.build_terminator(Opcode::Resume, &[exception.value]))
    }

    #[inline]
    fn build_ret(&mut self, result: Option<Typed>) -> Result<Typed> {
        let found = result.unwrap_or(Typed::VOID);
        ensure!(
            found.ty == self.result_type(),
            "ret of {} in a function that returns {}",
            found.ty,
            self.result_type()
        );
        Ok(self.build_terminator(Opcode::Ret, result.map(|result| result.value).as_slice()))
    }

    #[inline(always)]
    fn build_jump(&mut self, target: Block) -> Typed {
        self.append(Opcode::Br, Type::VOID, Flags::NONE, 0, &[Value::block(target)])
    }

    #[inline(always)]
    fn build_branch(&mut self, condition: Typed, if_true: Block, if_false: Block) -> Result<Typed> {
        let operands = [condition.of_type(Type::I1)?, Value::block(if_true), Value::block(if_false)];
        Ok(self.append(Opcode::CondBr, Type::VOID, Flags::NONE, 0, &operands))
    }

    /// `operands` are those of [`Opcode::Switch`], with values of type `ty`.
    fn build_switch(&mut self, ty: Type, operands: &[Value]) -> Result<Typed> {
        ensure!(ty.is_int(), "switch on {ty}");
        let (mut narrow, mut wide) = (SmallVec::<[u64; 64]>::new(), Vec::new());
        for &case in operands.iter().skip(2).step_by(2) {
            match self.pools().view(case) {
                Some((_, Constant::Scalar(bits))) => narrow.push(bits),
                Some((_, Constant::Zero)) => narrow.push(0),
                Some((_, Constant::Bytes(bytes))) => wide.push(bytes),
                _ => return Err(Fault::invalid("a case of a switch is not a constant integer")),
            }
        }
        narrow.sort_unstable();
        wide.sort_unstable();
        ensure!(narrow.is_sorted_by(|a, b| a < b) && wide.is_sorted_by(|a, b| a < b), "a switch has two equal cases");
        Ok(self.build_terminator(Opcode::Switch, operands))
    }

    /// `operands` are the address, of type `ty`, and the blocks.
    fn build_indirect_branch(&mut self, ty: Type, operands: &[Value]) -> Result<Typed> {
        ensure!(ty == Type::PTR, "indirectbr on {ty}");
        Ok(self.build_terminator(Opcode::IndirectBr, operands))
    }

    fn build_unreachable(&mut self) -> Typed {
        self.build_terminator(Opcode::Unreachable, &[])
    }

    fn build_terminator(&mut self, opcode: Opcode, operands: &[Value]) -> Typed {
        self.emit(opcode, Type::VOID, Flags::NONE, 0, operands)
    }
}

fn check_atomic(ty: Type) -> Result<()> {
    ensure!(ty.is_primitive() && ty.bits() >= 8 && ty.bits().is_power_of_two(), "an atomic access of {ty}");
    Ok(())
}
