//! The target-independent part of selecting a `Call`, `TailCall` or `Return` node.

use crate::Selector;
use ecsel_codegen::{AddressBase, CallSite, MInstRow, MachineInstFlags, Op, PReg, SdValue};

/// The instruction that a `Call`, `TailCall` or `Return` node becomes.
#[derive(Clone, Copy)]
pub enum CallKind {
    Return,
    /// The inline assembly statement with this index.
    Assembly(u16),
    /// One instruction with fixed register operands, with this target-specific payload.
    Instruction(u64),
    Call {
        callee: Callee,
        is_tail: bool,
    },
}

/// How a call refers to its callee.
#[derive(Clone, Copy)]
pub enum Callee {
    /// A symbol that a direct call can name.
    Direct(AddressBase),
    /// A symbol whose address must be loaded from the GOT.
    Got(AddressBase),
    /// A computed address, which is operand 0 of the node.
    Indirect,
}

impl<'a> Selector<'a> {
    /// Returns the call site of `node`.
    #[inline(always)]
    pub fn get_call_site(&self, node: SdValue) -> CallSite {
        self.dag.call_sites[self.dag.payload(node) as usize]
    }

    #[inline]
    pub fn classify_call(&self, node: SdValue) -> CallKind {
        let (op, site) = (self.dag.op(node), self.get_call_site(node));
        match site.assembly {
            _ if op == Op::Return => CallKind::Return,
            Some(index) => CallKind::Assembly(index),
            None if site.instruction != 0 => CallKind::Instruction(site.instruction),
            None => {
                let callee = match self.dag.address(self.dag.operand(node, 0)) {
                    Some((symbol, 0)) if self.cx.is_called_through_got(symbol, self.settings) => Callee::Got(symbol),
                    Some((symbol @ (AddressBase::Global(_) | AddressBase::External(_)), 0)) => Callee::Direct(symbol),
                    _ => Callee::Indirect,
                };
                CallKind::Call { callee, is_tail: op == Op::TailCall }
            }
        }
    }

    /// Returns the register arguments or return values of `node`, each with its register.
    #[inline]
    pub fn get_call_arguments(&self, node: SdValue) -> impl Iterator<Item = (SdValue, PReg)> + use<'a> {
        let dag = self.dag;
        let registers = &dag.registers[self.get_call_site(node).first_register as usize..];
        dag.operands(node).skip(usize::from(dag.op(node) != Op::Return)).zip(registers.iter().copied())
    }

    /// Adds the flags and the clobbers that `node`, of this `kind`, needs to its instruction `row`, and records a call
    /// in the frame. The clobbers of a [`CallKind::Instruction`] are left to the target.
    #[inline]
    pub fn apply_call_site(&mut self, node: SdValue, kind: CallKind, row: &mut MInstRow) {
        let site = self.get_call_site(node);
        let (has_clobbers, is_call) = match kind {
            CallKind::Assembly(index) => {
                // Inline assembly may use the stack pointer, and may define labels.
                row.flags |= MachineInstFlags::NEEDS_FRAME | MachineInstFlags::NOT_DUPLICABLE;
                (true, self.mir.assemblies[usize::from(index)].calls)
            }
            CallKind::Call { is_tail, .. } => (!is_tail, !is_tail),
            CallKind::Return | CallKind::Instruction(_) => (false, false),
        };
        if has_clobbers {
            row.flags |= MachineInstFlags::CLOBBERS;
            row.imm = site.clobbers.0 as i64;
        }
        if is_call {
            row.flags |= MachineInstFlags::CALL;
            row.flags.set(MachineInstFlags::INVOKE, site.is_invoke);
            self.mir.frame.has_calls = true;
        }
        if site.is_unique {
            row.flags |= MachineInstFlags::NOT_DUPLICABLE;
        }
    }
}
