//! Calls, and the lowering of intrinsic calls to opcodes.

use super::{Builder, INLINE_ASM, InstructionBuilder, Intrinsic, OperationBuilder, Result, Typed, ensure, types};
use ecsel_ir::*;
use smallvec::SmallVec;

/// A `call`, `invoke` or `callbr` as it appears in the input.
pub(crate) struct CallSite<'s> {
    pub opcode: Opcode,
    /// The result type, the parameter types, and whether the callee is variadic.
    pub signature: (Type, &'s [Type], bool),
    pub callee: Typed,
    pub arguments: &'s [Typed],
    pub targets: &'s [Block],
    pub attributes: Attributes,
    pub conv: CallConv,
    pub tail: Tail,
    pub flags: Flags,
    /// The tag of an operand bundle, if the call has any.
    pub bundle: Option<&'s [u8]>,
}

impl Builder<'_> {
    #[inline]
    pub fn intrinsic(&self, callee: Typed) -> Intrinsic {
        callee.value.as_global().map_or(Intrinsic::No, |global| self.context.intrinsics[global])
    }

    /// Whether a call of this callee drops its metadata arguments, so that they need not be decoded.
    #[inline]
    pub fn ignores_metadata(&self, callee: Typed) -> bool {
        matches!(self.intrinsic(callee), Intrinsic::NoOp | Intrinsic::True)
    }

    pub fn build_call(&mut self, site: &CallSite) -> Result<Typed> {
        let (result, params, variadic) = site.signature;
        let count = site.arguments.len();
        ensure!(
            count == params.len() || variadic && count > params.len(),
            "a call has the wrong number of arguments: {count} for {} parameters",
            params.len()
        );
        types::check_result(self.types(), result)?;
        let mut intrinsic = self.intrinsic(site.callee);
        for (argument, &ty) in site.arguments.iter().zip(params) {
            argument.of_type(ty)?;
        }
        for argument in site.arguments {
            if argument.ty != Type::METADATA || intrinsic == Intrinsic::No {
                types::check_value(self.types(), argument.ty)?;
            }
        }
        if let Some(tag) = site.bundle
            && intrinsic != Intrinsic::Operation(Opcode::Assume)
        {
            return Err(Fault::unsupported(format_args!("the operand bundle \"{}\"", tag.escape_ascii())));
        }
        if let Some(global) = site.callee.value.as_global().filter(|_| intrinsic != Intrinsic::No) {
            let name = self.module.name(global).escape_ascii();
            let declared = self.types().signature(self.module.globals[global].value_type);
            // Printed IR uses one unmangled name for all overloads of an intrinsic, so classify by the type of the
            // call.
            if declared != Some(site.signature) || intrinsic == Intrinsic::Misdeclared {
                let ty = types::function(self.types(), result, params, variadic)?;
                intrinsic = Intrinsic::classify(&self.module.name(global)["llvm.".len()..], self.types(), ty)?;
                ensure!(
                    matches!(intrinsic, Intrinsic::Operation(_) | Intrinsic::InlineOperation(_)),
                    "{name} is not called as it is declared"
                );
            }
            if site.opcode != Opcode::Call {
                return Err(Fault::unsupported(format_args!("{} of the intrinsic {name}", site.opcode.name())));
            }
            // An opcode has no attributes, so a trap that names its handler stays a call.
            let calls_trap_function =
                matches!(intrinsic, Intrinsic::Operation(Opcode::Trap | Opcode::DebugTrap | Opcode::UbsanTrap))
                    && self
                        .module
                        .attributes(site.attributes)
                        .function
                        .flags
                        .contains(FunctionFlags::HAS_TRAP_FUNCTION);
            if intrinsic != Intrinsic::Call && !calls_trap_function {
                return self.lower_intrinsic(intrinsic, site);
            }
        }
        let is_asm = site.callee.ty == INLINE_ASM;
        ensure!(is_asm || site.callee.ty == Type::PTR, "a call of a value of type {}", site.callee.ty);
        ensure!(is_asm || site.opcode != Opcode::CallBr, "a callbr of something other than inline assembly");
        if count >= u16::MAX.into() {
            return Err(Fault::unsupported("a call with more than 65534 arguments"));
        }
        check::check_argument_attributes(
            self.module.attributes(site.attributes),
            site.arguments.iter().map(|argument| argument.ty),
        )?;
        let mut operands = std::mem::take(&mut self.scratch.operands);
        operands.clear();
        operands.extend(site.arguments.iter().map(|argument| argument.value));
        operands.push(site.callee.value);
        operands.extend(site.targets.iter().map(|&target| Value::block(target)));
        let fixed_params = variadic.then_some(params.len() as u16);
        let call = Call { attributes: site.attributes, conv: site.conv, tail: site.tail, fixed_params };
        let result = self.emit(site.opcode, result, site.flags, call.into(), &operands);
        self.scratch.operands = operands;
        Ok(result)
    }

    /// The value of an `immarg` argument.
    fn get_immediate(&self, argument: Typed) -> Result<u64> {
        let bits = self.body.scalar(argument.value, self.module);
        bits.ok_or_else(|| Fault::invalid("an argument of an intrinsic must be a constant integer"))
    }

    pub fn lower_intrinsic(&mut self, intrinsic: Intrinsic, site: &CallSite) -> Result<Typed> {
        let result = site.signature.0;
        match intrinsic {
            Intrinsic::Operation(opcode) | Intrinsic::InlineOperation(opcode) => {
                self.build_intrinsic_operation(opcode, intrinsic == Intrinsic::InlineOperation(opcode), site)
            }
            Intrinsic::Identity => Ok(self.build_identity(site.arguments[0])),
            Intrinsic::NoOp if result == Type::VOID => Ok(Typed::VOID),
            Intrinsic::NoOp => Ok(self.get_constant(result, Constant::Zero)),
            Intrinsic::True => Ok(Typed { value: Value::TRUE, ty: Type::I1 }),
            _ => self.lower_permute_intrinsic(intrinsic, result, site.arguments),
        }
    }

    fn build_intrinsic_operation(&mut self, opcode: Opcode, inline: bool, site: &CallSite) -> Result<Typed> {
        use Opcode::*;
        let arguments = site.arguments;
        let align = |index| self.module.attributes(site.attributes).param(index).align.unwrap_or(Align::ONE);
        let mut operands: SmallVec<[Value; 4]> = arguments.iter().map(|argument| argument.value).collect();
        let (mut flags, mut payload) = (site.flags, 0);
        if matches!(opcode, Trap | DebugTrap | UbsanTrap) {
            // The payload of a trap is 1 if it has `nomerge`.
            payload = self.module.attributes(site.attributes).function.flags.contains(FunctionFlags::NOMERGE).into();
        }
        match opcode {
            LifetimeStart | LifetimeEnd => operands = SmallVec::from_slice(&operands[operands.len() - 1..]),
            Abs | Ctlz | Cttz => {
                flags.set(Flags::EDGE_IS_POISON, self.get_immediate(arguments[1])? != 0);
                operands.truncate(1);
            }
            MemCpy | MemMove | MemSet => {
                let volatile = self.get_immediate(arguments[3])? != 0;
                payload = MemIntrinsicInfo { destination: align(0), source: align(1), volatile, inline }.into();
                operands.truncate(3);
            }
            MaskedLoad | Gather | ExpandLoad | MaskedStore | Scatter | CompressStore => {
                let address = usize::from(opcode >= MaskedStore);
                let mut align = align(address);
                // Before LLVM 22 the alignment was an argument.
                if operands.len() == 4 {
                    let bytes = self.get_immediate(arguments[address + 1])?;
                    align = Align(bytes.max(1).trailing_zeros() as u8);
                    operands.remove(address + 1);
                }
                payload = Access { align, ..Access::default() }.into();
            }
            Expect => operands.truncate(2),
            Freeze => flags = Flags::NONE,
            Assume if operands[0] == Value::TRUE => return Ok(Typed::VOID),
            IsFpClass | ObjectSize | Prefetch | FrameAddress | ReturnAddress | UbsanTrap => {
                let variable = usize::from(arguments.len() > 1);
                arguments[variable..].iter().try_for_each(|&argument| self.get_immediate(argument).map(drop))?;
            }
            VaStart => {
                let signature = self.types().signature(self.module.globals[self.body.function].value_type);
                ensure!(
                    signature.is_some_and(|(.., variadic)| variadic),
                    "va_start in a function that is not variadic"
                );
            }
            _ => {}
        }
        Ok(self.emit(opcode, site.signature.0, flags, payload, &operands))
    }

    /// Builds a shuffle whose lane `i` is lane `source(i)` of the concatenation of `first` and `second`.
    fn build_permutation(
        &mut self,
        first: Typed,
        second: Typed,
        lanes: u32,
        source: impl Fn(u32) -> u32,
    ) -> Result<Typed> {
        let mask: Vec<u8> = (0..lanes).map(source).flat_map(u32::to_le_bytes).collect();
        let mask = self.constants().get_packed(Type::I32.vector(lanes), 4, &mask)?;
        self.build_shuffle(first, second, mask)
    }

    /// Lowers `llvm.stepvector` and the `llvm.vector.*` intrinsics that only permute lanes.
    #[cold]
    fn lower_permute_intrinsic(&mut self, intrinsic: Intrinsic, result: Type, arguments: &[Typed]) -> Result<Typed> {
        let lanes = result.lanes();
        if intrinsic == Intrinsic::StepVector {
            let lane = |lane: u32| self.constants().get_number(result.scalar(), &[lane.into()], 0);
            let steps = (0..lanes).map(lane).collect::<Result<Vec<_>>>()?;
            return self.constants().get_aggregate(result, &steps);
        }
        let (first, last) = (arguments[0], arguments[arguments.len() - 1]);
        let position = |builder: &Self, limit: Option<u32>| {
            let start = builder.get_immediate(last)?;
            ensure!(limit.is_some_and(|limit| start <= limit.into()), "the vector index {start} is out of range");
            Ok(start as u32)
        };
        match intrinsic {
            Intrinsic::VectorReverse => self.build_permutation(first, first, lanes, |lane| lanes - 1 - lane),
            Intrinsic::VectorExtract => {
                let start = position(self, first.ty.lanes().checked_sub(lanes))?;
                self.build_permutation(first, first, lanes, |lane| start + lane)
            }
            Intrinsic::VectorInsert => {
                let (part, count) = (arguments[1], arguments[1].ty.lanes());
                let start = position(self, lanes.checked_sub(count))?;
                let widened = self.build_permutation(part, part, lanes, |lane| lane.min(count - 1))?;
                let source = |lane| if (start..start + count).contains(&lane) { lanes + lane - start } else { lane };
                self.build_permutation(first, widened, lanes, source)
            }
            Intrinsic::VectorInterleave => {
                ensure!(
                    lanes == 2 * first.ty.lanes(),
                    "llvm.vector.interleave2 of {} cannot return {result}",
                    first.ty
                );
                self.build_permutation(first, last, lanes, |lane| lane / 2 + lane % 2 * (lanes / 2))
            }
            Intrinsic::VectorDeinterleave => {
                ensure!(
                    first.ty.lanes().is_multiple_of(2) && self.types().member_count(result) == 2,
                    "llvm.vector.deinterleave2 cannot split {} into two halves",
                    first.ty
                );
                let poison = self.get_constant(result, Constant::Poison);
                (0..2).try_fold(poison, |pair, half| {
                    let part = self.build_permutation(first, first, first.ty.lanes() / 2, |lane| 2 * lane + half)?;
                    self.build_insert_value(pair, part, &[half.into()])
                })
            }
            _ => {
                let start = match intrinsic {
                    Intrinsic::VectorSpliceLeft => position(self, Some(lanes))?,
                    Intrinsic::VectorSpliceRight => lanes - position(self, Some(lanes))?,
                    _ => (self.get_immediate(last)? as i32).rem_euclid(lanes as i32) as u32,
                };
                self.build_permutation(first, arguments[1], lanes, |lane| start + lane)
            }
        }
    }
}
