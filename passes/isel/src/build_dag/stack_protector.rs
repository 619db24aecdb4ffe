//! Stack protectors: a guard value above the frame's buffers, which is checked before each return.

use super::FunctionLowering;
use super::probability::Probability;
use ecsel_codegen::{MemOperand, SlotKind};
use ecsel_ir::{Align, Alloca, Compound, FunctionFlags, Inst, ModuleFlag, Opcode, Predicate, Type};

const SSP_FLAGS: FunctionFlags = FunctionFlags::SSP.union(FunctionFlags::SSPSTRONG).union(FunctionFlags::SSPREQ);

fn get_guard_access() -> MemOperand {
    MemOperand { volatile: true, ..MemOperand::simple(Type::I64, Align(3)) }
}

impl FunctionLowering<'_> {
    /// Stores the guard, if the function has an `ssp` attribute and `alloca`s that require a protector.
    #[inline]
    pub(super) fn start_protector(&mut self) {
        if !self.settings.flags.intersects(SSP_FLAGS) || !self.needs_protector() {
            return;
        }
        let is_custom = |(key, value): &(Box<str>, ModuleFlag)| {
            key.starts_with("stack-protector-guard") && *value != ModuleFlag::String("tls".into())
        };
        if let Some((key, _)) = self.builder.cx.module.flags.iter().find(|flag| is_custom(flag)) {
            self.report_unsupported(Type::I64, format_args!("the module flag \"{key}\""));
        }
        let slot = self.create_stack_slot(SlotKind::Protector, 8, Align(3));
        let guard = self.builder.target.load_stack_guard(&mut self.builder);
        self.store(get_guard_access(), guard, slot);
        self.protector = Some((slot, self.new_block()));
    }

    pub(super) fn check_protector(&mut self) {
        let Some((slot, failure)) = self.protector else { return };
        let (stored, guard) =
            (self.load(get_guard_access(), slot), self.builder.target.load_stack_guard(&mut self.builder));
        let (intact, next) = (self.compare(Predicate::EQ, stored, guard), self.new_block());
        self.build_branch(intact, [next, failure], Probability::known(0.99999));
        self.begin_block(next);
    }

    pub(super) fn finish_protector(&mut self) {
        if let Some((_, failure)) = self.protector.filter(|&(_, failure)| self.state.reached.contains(failure)) {
            self.begin_block(failure);
            self.libcall("__stack_chk_fail", Type::VOID, &[]);
            self.end_without_successors();
        }
    }

    fn needs_protector(&self) -> bool {
        let (body, module, flags) = (self.body, &self.cx.module, self.settings.flags);
        let is_strong = flags.contains(FunctionFlags::SSPSTRONG);
        let attributes = &module.attributes(module.globals[body.function].attributes()).function;
        let threshold =
            attributes.string("stack-protector-buffer-size").and_then(|size| size.parse().ok()).unwrap_or(8);
        let is_alloca = |inst: Inst| body.insts.opcode(inst) == Opcode::Alloca;
        let is_protectable = |inst: Inst| {
            let element = Alloca::from(body.insts.payload(inst)).element;
            let count = body.scalar(body.operand(inst, 0), module);
            count.is_none_or(|count| count > 1 && (is_strong || count >= threshold))
                || self.contains_array(element, if is_strong { 0 } else { threshold })
        };
        // Any use other than a direct load or store may let the address of an `alloca` escape.
        let escapes_alloca = |inst: Inst| {
            let checked = match body.insts.opcode(inst) {
                Opcode::Load | Opcode::LifetimeStart | Opcode::LifetimeEnd => 0,
                Opcode::Store => 1,
                _ => usize::MAX,
            };
            body.operand_values(inst).take(checked).filter_map(|value| value.as_inst()).any(is_alloca)
        };
        flags.contains(FunctionFlags::SSPREQ)
            || body.insts.ids().any(|inst| is_alloca(inst) && is_protectable(inst) || is_strong && escapes_alloca(inst))
    }

    /// Whether `ty` contains an array: any array if `min_length` is zero, and otherwise an `i8` array of at least that
    /// length.
    pub(super) fn contains_array(&self, ty: Type, min_length: u64) -> bool {
        let mut pending = vec![ty];
        while let Some(ty) = pending.pop() {
            match self.cx.module.types.compound(ty) {
                Some(&Compound::Array { element, len })
                    if min_length == 0 || element == Type::I8 && len >= min_length =>
                {
                    return true;
                }
                Some(Compound::Struct { fields, .. }) => pending.extend(fields),
                _ => {}
            }
        }
        false
    }
}
