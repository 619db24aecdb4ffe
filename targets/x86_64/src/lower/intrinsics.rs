//! The `llvm.x86.*` intrinsics, and the generic ones that depend on the target.
//!
//! Most map to one row of the instruction table. The rare ones that need fixed registers become inline assembly.

use super::vector_builder::VectorBuilder;
use crate::inst::MachineNodePayload;
use crate::registers::{self, ALLOCATABLE, RAX, RBP};
use ecsel_codegen::{AddressBase, MemOperand, Op, RegSet, SdValue};
use ecsel_ir::{Align, Predicate, Type};
use ecsel_isel::{Builder, Values};
use ecsel_x86_asm::{Cond, Feature, Form, Intrinsic, Size};

/// Lowers a call to the intrinsic `name` to one value per primitive member of its result. Returns `None` if it is
/// unsupported.
pub(super) fn lower_intrinsic(
    builder: &mut Builder,
    name: &str,
    results: &[Type],
    arguments: &[SdValue],
) -> Option<Values> {
    let mut simd = VectorBuilder::new(builder);
    let result = results.first().copied().unwrap_or(Type::VOID);
    let single = |value| Some(Values::from_elem(value, results.len().min(1)));
    if let Some(row) = Form::for_intrinsic(name).filter(|row| !row.form.info().vector_index) {
        return single(simd.lower_table_intrinsic(name, row, result, arguments)?);
    }
    let components: Vec<_> = name.split('.').skip(1).collect();
    match (&components[..], arguments) {
        (["addressofreturnaddress", ..], []) => single(simd.address(AddressBase::Incoming, -8)),
        ([kind @ ("pdep" | "pext"), "i32" | "i64"], _) if simd.has_feature(Feature::Bmi2) => {
            let form = if *kind == "pdep" { Form::PDEP } else { Form::PEXT };
            single(simd.lower_table_intrinsic(
                name,
                Intrinsic { form, size: Size::for_bits(result.bits()), wide: false },
                result,
                arguments,
            )?)
        }
        (["clear_cache", ..], _) => Some(Values::new()),
        (["get", "rounding"], []) => single(simd.lower_get_rounding()),
        (["set", "rounding"], &[mode]) => single(simd.lower_set_rounding(mode)),
        (["x86", "avx2", "permd" | "permps"], &[values, indices]) => {
            let form = if result.scalar().is_int() { Form::VPERMD } else { Form::VPERMPS };
            single(simd.lower_table_intrinsic(
                name,
                Intrinsic { form, size: Size::D, wide: true },
                result,
                &[indices, values],
            )?)
        }
        (["x86", kind @ ("addcarry" | "subborrow"), _], &[carry, a, b]) if results == [Type::I8, simd.type_of(a)] => {
            let op = if *kind == "addcarry" { Op::UAddO } else { Op::USubO };
            let carry = simd.compare_imm(Predicate::NE, carry, 0);
            let (carry, first) = (simd.zext(carry, results[1]), simd.binary(op, a, b));
            let second = simd.binary(op, first, carry);
            let carried = simd.or(first.second(), second.second());
            Some(Values::from_slice(&[simd.zext(carried, Type::I8), second]))
        }
        (["x86", _, test, rest @ ..], &[a, b]) if result == Type::I32 && simd.type_of(a) == simd.type_of(b) => {
            let flag_value = simd.lower_flag_test(test, rest.first().copied(), a, b)?;
            single(simd.zext(flag_value, result))
        }
        _ => None,
    }
}

impl VectorBuilder<'_, '_> {
    /// Builds a node for the table row `row`. Returns `None` unless `arguments` match its operands.
    fn lower_table_intrinsic(
        &mut self,
        name: &str,
        row: Intrinsic,
        result: Type,
        arguments: &[SdValue],
    ) -> Option<SdValue> {
        let (mut form, bits) = (row.form, if row.wide { 256 } else { 128 });
        let (mut operands, mut imm) = (Values::from_slice(arguments), 0);
        let needed = form.info().feature(self.create_payload(form, row.size, bits, 0).variant.mode());
        let missing_feature =
            needed.into_iter().chain(row.wide.then_some(Feature::Avx)).find(|&feature| !self.has_feature(feature));
        if let Some(feature) = missing_feature {
            return Some(self.report_unsupported(
                result,
                format_args!("`{name}` in a function without the feature `{}`", feature.name()),
            ));
        }
        if form.info().has_immediate {
            let last = operands.pop()?;
            // A shift amount need not be a constant.
            let by_register = || Form::all().find(|other| form.name().strip_suffix("_i") == Some(other.name()));
            match self.constant(last) {
                Some(number) if form.name().ends_with("_i") => imm = number.min(255) as i32,
                Some(number) => imm = number as u8 as i32,
                None => {
                    form = by_register()?;
                    operands.push(self.scalar_to_vector(Type::I32.vector(4), last));
                }
            }
        }
        let info = form.info();
        if form == Form::INSERTPS
            && let [_, source] = &mut operands[..]
            && imm >= 64
        {
            // With a folded load, `insertps` would ignore the source lane index.
            (*source, imm) = (self.shuffle(*source, *source, &[imm >> 6, -1, -1, -1]), imm & 63);
        }
        let in_memory = !info.takes_register;
        if in_memory {
            operands.rotate_left(usize::from(!arguments.is_empty()));
        } else if let [only] = operands[..] {
            // A unary scalar operation takes the upper lanes from its operand.
            operands.resize(info.uses.into(), only);
        }
        let classes = &info.classes[usize::from(info.defs)..][..usize::from(info.uses)];
        let fits = |ty: Type, class| self.legality.is_legal(ty) && ty.is_int() == (class == ecsel_x86_asm::Class::Gpr);
        let is_well_formed = operands.len() == classes.len() + usize::from(in_memory)
            && operands.iter().zip(classes).all(|(&operand, &class)| fits(self.type_of(operand), class))
            && if info.defs == 0 { result == Type::VOID } else { fits(result, info.classes[0]) };
        let machine = MachineNodePayload { in_memory, ..self.create_payload(form, row.size, bits, imm) };
        let op = if in_memory || info.has_effects { Op::Effect } else { Op::Machine };
        is_well_formed.then(|| self.build_node_with_payload(op, result, machine.into(), &operands))
    }

    /// Lowers the `comi`, `ucomi`, `ptest` and `vtest` intrinsics, which return one flag.
    fn lower_flag_test(&mut self, test: &str, kind: Option<&str>, a: SdValue, b: SdValue) -> Option<SdValue> {
        let ty = Some(self.type_of(a)).filter(|&ty| ty.is_vector() && self.legality.is_legal(ty))?;
        if let Some(relation) = test.trim_start_matches('u').strip_prefix("comi").filter(|_| ty.scalar().is_float()) {
            let ordered =
                || Predicate::ALL.iter().copied().find(|known| known.name().strip_prefix('o') == Some(relation));
            let predicate = if relation == "neq" { Predicate::UNE } else { ordered()? };
            let payload = u64::from(predicate) | if test.starts_with('u') { 0 } else { Op::SIGNALING };
            let lanes = [self.extract_lane(a, 0), self.extract_lane(b, 0)];
            return Some(self.build_node_with_payload(Op::FCmp, Type::I1, payload, &lanes));
        }
        let (form, flag) = match (test.split_at_checked(5)?, kind) {
            (("ptest", flag), _) => (Form::PTEST, flag),
            (("vtest", flag), Some("ps")) => (Form::VTESTPS, flag),
            (("vtest", flag), _) => (Form::VTESTPD, flag),
            _ => return None,
        };
        let (_, cond) = [("z", Cond::E), ("c", Cond::B), ("nzc", Cond::A)].into_iter().find(|known| known.0 == flag)?;
        let machine = self.create_payload(form, Size::D, ty.bits(), 0);
        let machine = MachineNodePayload { variant: machine.variant.with_cond(cond), ..machine };
        self.has_form(form, ty).then(|| self.build_node_with_payload(Op::Machine, Type::I1, machine.into(), &[a, b]))
    }

    fn build_memory_node(&mut self, form: Form, address: SdValue) -> SdValue {
        let machine = MachineNodePayload { in_memory: true, ..self.create_payload(form, Size::D, 0, 0) };
        self.build_node_with_payload(Op::Effect, Type::VOID, machine.into(), &[address])
    }

    /// Stores a control register to a stack temporary with `form`. Returns the address and the value.
    fn read_control_register(&mut self, form: Form, ty: Type) -> (SdValue, SdValue) {
        let (address, _) = self.create_stack_temporary(ty);
        self.build_memory_node(form, address);
        let word = self.load(MemOperand::simple(ty, Align(2)), address);
        (address, self.zext(word, Type::I32))
    }

    /// Returns the 2-bit entry `index` of `table`, which has four entries.
    fn lookup_two_bits(&mut self, table: u64, index: SdValue) -> SdValue {
        let (table, index) = (self.int(Type::I32, table), self.binary_imm(Op::And, index, 3));
        let position = self.add(index, index);
        let entry = self.binary(Op::LShr, table, position);
        self.binary_imm(Op::And, entry, 3)
    }

    /// Lowers `llvm.get.rounding`. The x87 encoding is nearest, down, up, zero, and that of `FLT_ROUNDS` is zero,
    /// nearest, up, down.
    fn lower_get_rounding(&mut self) -> SdValue {
        let (_, word) = self.read_control_register(Form::FNSTCW, Type::I16);
        let field = self.binary_imm(Op::LShr, word, 10);
        self.lookup_two_bits(0b00_10_11_01, field)
    }

    fn lower_set_rounding(&mut self, mode: SdValue) -> SdValue {
        let field = self.lookup_two_bits(0b01_10_00_11, mode);
        let registers = [(Form::FNSTCW, Form::FLDCW, Type::I16, 10), (Form::STMXCSR, Form::LDMXCSR, Type::I32, 13)];
        registers.map(|(store, load, ty, position)| {
            let (address, word) = self.read_control_register(store, ty);
            let (others, field) =
                (self.binary_imm(Op::And, word, !(3 << position)), self.binary_imm(Op::Shl, field, position));
            let word = self.or(others, field);
            self.store(MemOperand::simple(ty, Align(2)), word, address);
            self.build_memory_node(load, address)
        })[1]
    }
}

const JOIN_HALVES: &str = "shl $$32, %rdx; or %rdx, %rax";

/// Returns the text and the constraints of the inline assembly that implements the intrinsic `name`.
pub(super) fn get_intrinsic_assembly(name: &str) -> Option<(String, String)> {
    if let Some(Intrinsic { form, wide, .. }) = Form::for_intrinsic(name).filter(|row| row.form.info().vector_index) {
        // A gather clobbers its mask, which is as wide as the result.
        let is_narrow = !wide || matches!(form, Form::VPGATHERQD | Form::VGATHERQPS);
        let (mask, mnemonic) = (if is_narrow { "%xmm15" } else { "%ymm15" }, form.name().to_lowercase());
        let text = format!("vmovaps $4, {mask}; {mnemonic} {mask}, ($2,$3,${{5:c}}), $0");
        return Some((text, "=&x,0,r,x,x,n,~{xmm15}".into()));
    }
    if name == "llvm.eh.sjlj.setjmp" {
        // The buffer holds the frame pointer, the resume address and the stack pointer. All other registers are
        // clobbered.
        let text = "lea 1f(%rip), %rax; mov %rax, 8($1); xor %eax, %eax; jmp 2f; 1: endbr64; mov $$1, %eax; 2:";
        let clobbers =
            (ALLOCATABLE - RegSet::of(&[RAX, RBP])).iter().map(|reg| format!(",~{{{}}}", registers::name(reg)));
        return Some((text.into(), ["={ax},{di}".into()].into_iter().chain(clobbers).collect()));
    } else if name == "llvm.eh.unwind.init" {
        return Some((String::new(), "~{rbx},~{r12},~{r13},~{r14},~{r15}".into()));
    } else if let Some(register @ ("rsp" | "rbp")) = name.strip_prefix("llvm.read_register.i64.") {
        return Some((format!("mov %{register}, $0"), "=r".into()));
    } else if let Some(register @ ("rsp" | "rbp")) = name.strip_prefix("llvm.write_register.i64.") {
        return Some((format!("mov $0, %{register}"), "r".into()));
    } else if name == "llvm.eh.sjlj.longjmp" {
        return Some(("mov ($0), %rbp; mov 16($0), %rsp; jmp *8($0)".into(), "{di}".into()));
    }
    let name = if name == "llvm.readcyclecounter" { "rdtsc" } else { name.strip_prefix("llvm.x86.")? };
    if let Some((length, result)) =
        name.strip_prefix("sse42.pcmp").and_then(|rest| rest.strip_suffix("128")?.split_once("str"))
    {
        let (output, clobber) = match result {
            "i" => ("={cx}".into(), ""),
            "m" => ("={xmm0}".into(), ""),
            _ => (format!("={{@cc{}}}", result.strip_prefix('i')?), ",~{cx}"),
        };
        let (inputs, operands) = if length == "e" { ("x,{ax},x,{dx},n", "$5, $3") } else { ("x,x,n", "$3, $2") };
        return Some((
            format!("pcmp{length}str{} {operands}, $1", &result[..1]),
            format!("{output},{inputs}{clobber}"),
        ));
    }
    let (stem, _) = name.split_once('.').unwrap_or((name, ""));
    let (text, constraints) = match (stem, name) {
        ("rdtsc", _) => (format!("rdtsc; {JOIN_HALVES}"), "={ax},~{dx}"),
        ("rdtscp", _) => (format!("rdtscp; {JOIN_HALVES}"), "={ax},={cx},~{dx}"),
        ("xgetbv" | "rdpmc", _) => (format!("{name}; {JOIN_HALVES}"), "={ax},{cx},~{dx}"),
        ("rdrand" | "rdseed", _) => (format!("{stem} $0"), "=r,={@ccc}"),
        ("xsave" | "xsave64" | "xsaveopt" | "xsaveopt64" | "xsavec" | "xsavec64" | "xrstor" | "xrstor64", _) => {
            (format!("{name} ($0)"), "r,{dx},{ax}")
        }
        ("xsetbv", _) => (name.into(), "{cx},{dx},{ax}"),
        ("xbegin", _) => ("mov $$-1, %eax; xbegin 1f; 1:".into(), "={ax}"),
        ("xtest", _) => (name.into(), "={@ccnz}"),
        ("rdpkru", _) => ("xor %ecx, %ecx; rdpkru".into(), "={ax},~{cx},~{dx}"),
        ("wrpkru", _) => ("xor %ecx, %ecx; xor %edx, %edx; wrpkru".into(), "{ax},~{cx},~{dx}"),
        ("clzero", _) => (name.into(), "{ax}"),
        ("int", _) => ("int $0".into(), "N"),
        (_, "sse2.maskmov.dqu") => ("maskmovdqu $1, $0".into(), "x,x,{di}"),
        (_, "sse3.monitor") => ("monitor".into(), "{ax},{cx},{dx}"),
        (_, "sse3.mwait") => ("mwait".into(), "{cx},{ax}"),
        // These skip the red zone.
        (_, "flags.read.u64") => ("lea -128(%rsp), %rsp; pushfq; pop $0; lea 128(%rsp), %rsp".into(), "=r"),
        (_, "flags.write.u64") => ("lea -128(%rsp), %rsp; push $0; popfq; lea 128(%rsp), %rsp".into(), "r"),
        _ => return None,
    };
    Some((text, constraints.into()))
}
