//! Function bodies.

use crate::values::{ellipsis, format_calling_convention, function_attributes};
use crate::{Printer, list, word, word_if};
use ecsel_ir::*;
use std::fmt::{Display, Formatter, Result, from_fn};

impl Printer<'_> {
    pub fn write_definition(self, f: &mut Formatter) -> Result {
        let body = self.body;
        writeln!(f, "\ndefine {} {{", self.format_signature(body.function, true))?;
        let mut blocks = body.blocks.ids().filter(|&block| body.blocks.first(block).is_some());
        blocks.try_for_each(|block| self.write_block(f, block))?;
        writeln!(f, "}}")
    }

    pub fn write_block(self, f: &mut Formatter, block: Block) -> Result {
        let body = self.body;
        writeln!(f, "{}:", self.block(block))?;
        for inst in body.block_insts(block) {
            match body.insts.ty(inst) {
                Type::VOID => f.write_str("  ")?,
                _ => write!(f, "  {} = ", self.value(inst.into()))?,
            }
            self.write_instruction(f, inst)?;
            if let Some(weights) = body.branch_weights(inst) {
                write!(
                    f,
                    ", !prof !{{!\"branch_weights\", {}}}",
                    list(weights.iter().map(|weight| format!("i32 {weight}")))
                )?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_instruction(self, f: &mut Formatter, inst: Inst) -> Result {
        use Opcode::*;
        let InstRow { opcode, ty, payload, .. } = self.body.insts.row(inst);
        let operands = &Vec::from_iter(self.body.operand_values(inst))[..];
        let typed = |values| list(<[Value]>::iter(values).map(|&value| self.format_typed(value)));
        let (name, flags, all, result) = (opcode.name(), self.flags(inst), typed(operands), self.ty(ty));
        let access = Access::from(payload);
        let (volatile, align) = (word_if(access.volatile, "volatile"), from_fn(|f| access.align.bytes().fmt(f)));
        let atomic = word_if(access.ordering != Ordering::NotAtomic, "atomic");
        let ordering = from_fn(|f| match access.ordering {
            Ordering::NotAtomic => Ok(()),
            ordering => {
                write!(f, " {}{}", word_if(access.single_thread, "syncscope(\"singlethread\")"), ordering.name())
            }
        });
        match opcode {
            _ if name.starts_with("llvm.") => self.write_intrinsic(f, inst, operands),
            _ if opcode <= FRem => {
                write!(f, "{name} {flags}{}, {}", self.format_typed(operands[0]), self.value(operands[1]))
            }
            ICmp | FCmp => write!(
                f,
                "{name} {flags}{} {}, {}",
                Predicate::from(payload).name(),
                self.format_typed(operands[0]),
                self.value(operands[1])
            ),
            Trunc | ZExt | SExt | FpTrunc | FpExt | FpToUi | FpToSi | UiToFp | SiToFp | Bitcast | PtrToInt
            | IntToPtr | AddrSpaceCast => {
                write!(f, "{name} {flags}{all} to {result}")
            }
            Phi => {
                let edges =
                    operands.chunks(2).map(|edge| format!("[ {}, {} ]", self.value(edge[0]), self.value(edge[1])));
                write!(f, "phi {flags}{result} {}", list(edges))
            }
            Gep => write!(f, "{name} {flags}{}", self.format_gep_operands(payload.into(), operands)),
            ExtractValue | InsertValue => write!(f, "{name} {all}, {payload}"),
            Alloca => {
                let alloca = ecsel_ir::Alloca::from(payload);
                write!(f, "alloca {}, {all}, align {}", self.ty(alloca.element), alloca.align.bytes())
            }
            Load => write!(f, "load {atomic}{volatile}{result}, {all}{ordering}, align {align}"),
            Store => write!(f, "store {atomic}{volatile}{all}{ordering}, align {align}"),
            AtomicRmw => write!(f, "{name} {volatile}{} {all}{ordering}, align {align}", access.rmw.name()),
            CmpXchg => write!(
                f,
                "{name} {}{volatile}{all}{ordering} {}, align {align}",
                word_if(access.weak, "weak"),
                access.failure_ordering.name()
            ),
            Fence => write!(f, "fence{ordering}"),
            VaArg => write!(f, "{name} {all}, {result}"),
            LandingPad => {
                write!(f, "{name} {result}{}", if payload == 1 { " cleanup" } else { "" })?;
                let kind = |clause| if self.body.type_of(clause, self.module).is_ptr() { "catch" } else { "filter" };
                operands.iter().try_for_each(|&clause| write!(f, " {} {}", kind(clause), self.format_typed(clause)))
            }
            Call | Invoke | CallBr => {
                let (values, targets) = operands.split_at(self.body.argument_count(inst) + 1);
                self.write_call(f, inst, values)?;
                match opcode {
                    Invoke => {
                        write!(f, " to {} unwind {}", self.format_typed(targets[0]), self.format_typed(targets[1]))
                    }
                    CallBr => write!(f, " to {} [{}]", self.format_typed(targets[0]), typed(&targets[1..])),
                    _ => Ok(()),
                }
            }
            Ret if operands.is_empty() => f.write_str("ret void"),
            Switch => {
                write!(f, "switch {} [", typed(&operands[..2]))?;
                operands[2..].chunks(2).try_for_each(|case| write!(f, "\n    {}", typed(case)))?;
                f.write_str(" ]")
            }
            IndirectBr => write!(f, "{name} {}, [{}]", self.format_typed(operands[0]), typed(&operands[1..])),
            _ if operands.is_empty() => f.write_str(name),
            _ => write!(f, "{name} {flags}{all}"),
        }
    }

    fn flags(self, inst: Inst) -> impl Display {
        from_fn(move |f| {
            let mut flags = self.body.insts.flags(inst) - Flags::EDGE_IS_POISON;
            if self.body.insts.opcode(inst) == Opcode::Gep {
                // In LLVM's form the flags would also apply to the intermediate address, before `offset` is added.
                let Gep { scale, offset } = self.body.insts.payload(inst).into();
                if scale != 0 && offset != 0 {
                    return Ok(());
                }
                word_if(flags.contains(Flags::INBOUNDS), "inbounds").fmt(f)?;
                word_if(flags & (Flags::INBOUNDS | Flags::NSW) == Flags::NSW, "nusw").fmt(f)?;
                flags &= Flags::NUW;
            }
            flags.iter_names().try_for_each(|(name, _)| word(&name.to_lowercase()).fmt(f))
        })
    }

    /// `values` are the arguments and the callee.
    fn write_call(self, f: &mut Formatter, inst: Inst, values: &[Value]) -> Result {
        let (call, (&callee, arguments)) =
            (Call::from(self.body.insts.payload(inst)), values.split_last().expect("a call has a callee"));
        let (attributes, ty) =
            (self.module.attributes(call.attributes), |&value: &Value| self.ty(self.body.type_of(value, self.module)));
        write!(
            f,
            "{}{} {}{}",
            word(call.tail.name()),
            self.body.insts.opcode(inst).name(),
            self.flags(inst),
            format_calling_convention(call.conv)
        )?;
        write!(f, "{}{} ", self.param_attributes(attributes.result), self.ty(self.body.insts.ty(inst)))?;
        if let Some(count) = call.fixed_params.map(usize::from) {
            write!(f, "({}{}) ", list(arguments[..count].iter().map(ty)), ellipsis(true, count))?;
        }
        let argument = |(index, value)| {
            format!("{} {}{}", ty(value), self.param_attributes(attributes.param(index)), self.value(*value))
        };
        write!(
            f,
            "{}({}){}",
            self.value(callee),
            list(arguments.iter().enumerate().map(argument)),
            function_attributes(&attributes.function)
        )
    }

    /// Prints an intrinsic call, restoring the arguments that became flags or payload.
    fn write_intrinsic(self, f: &mut Formatter, inst: Inst, operands: &[Value]) -> Result {
        use Opcode::*;
        let InstRow { opcode, ty, flags, payload, .. } = self.body.insts.row(inst);
        let (mut aligns, mut flag_argument, mut suffix) = ([None; 2], None, "");
        match opcode {
            Abs | Ctlz | Cttz => flag_argument = Some(flags.contains(Flags::EDGE_IS_POISON)),
            MemCpy | MemMove | MemSet => {
                let info = MemIntrinsicInfo::from(payload);
                aligns = [Some(info.destination), (opcode != MemSet).then_some(info.source)];
                (flag_argument, suffix) = (Some(info.volatile), if info.inline { ".inline" } else { "" });
            }
            MaskedLoad | Gather | ExpandLoad | MaskedStore | Scatter | CompressStore => {
                aligns[usize::from(opcode >= MaskedStore)] = Some(Access::from(payload).align);
            }
            _ => {}
        }
        let argument = |(index, &value): (usize, &Value)| {
            let attributes =
                ParamAttributes { align: aligns.get(index).copied().flatten(), ..ParamAttributes::default() };
            format!(
                "{} {}{}",
                self.ty(self.body.type_of(value, self.module)),
                self.param_attributes(attributes),
                self.value(value)
            )
        };
        let arguments = operands
            .iter()
            .enumerate()
            .map(argument)
            .chain(flag_argument.map(|flag_argument| format!("i1 {flag_argument}")));
        write!(f, "call {}{} @{}{suffix}({})", self.flags(inst), self.ty(ty), opcode.name(), list(arguments))?;
        let is_nomerge = matches!(opcode, Trap | DebugTrap | UbsanTrap) && payload != 0;
        f.write_str(if is_nomerge { " nomerge" } else { "" })
    }
}
