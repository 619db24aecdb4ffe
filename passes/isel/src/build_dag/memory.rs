//! Lowering of loads, stores, `alloca` and the memory intrinsics.

use super::probability::Probability;
use super::{FunctionLowering, value_type};
use crate::{Builder, Values};
use ecsel_codegen::{AddressBase, MemOperand, Op, SdValue, SlotKind};
use ecsel_ir::{Access, Align, Alloca, Inst, MemIntrinsicInfo, Opcode, Ordering, Predicate, Type, Value};

/// A memory intrinsic is expanded inline if it needs at most this many loads.
const MAX_INLINE_ACCESSES: u64 = 8;
/// A `memcpy.inline` or `memset.inline` above this length becomes a loop.
const MAX_UNROLLED_INLINE_BYTES: u64 = 4096;
/// Up to this length, a copy does all its loads before its stores, so that the target can pair them.
const MAX_PRELOADED_BYTES: u64 = 64;
/// An `alloca` of at least this size is allocated dynamically, which keeps frame offsets within 32 bits.
const MAX_STATIC_ALLOCA_BYTES: u64 = 1 << 30;

/// The last values stored to a few `alloca`s, for store-to-load forwarding in unoptimised code.
#[derive(Default)]
pub(super) struct RecentStores {
    /// The chain of the last of these stores. After any other side effect, or in another block, the current chain
    /// differs.
    chain: SdValue,
    /// Pairs of an `alloca`'s address and its contents, most recent first.
    values: [(SdValue, SdValue); 6],
}

impl FunctionLowering<'_> {
    /// Returns the segment of accesses through a pointer of type `pointer`.
    #[inline]
    pub(super) fn get_segment(&mut self, pointer: Type) -> u8 {
        match pointer.address_space() {
            0 => 0,
            space => self.target.get_segment(space).unwrap_or_else(|| {
                self.report_unsupported(Type::I64, format_args!("address space {space}"));
                0
            }),
        }
    }

    /// Returns the address and the segment of the pointer operand `index` of `inst`.
    #[inline(always)]
    pub(super) fn get_pointer_operand(&mut self, inst: Inst, index: usize) -> (SdValue, u8) {
        let pointer = self.body.operand(inst, index);
        (self.get_value(pointer), self.get_segment(self.get_ir_type(pointer)))
    }

    #[inline]
    pub(super) fn lower_load(&mut self, inst: Inst) -> SdValue {
        let (ty, access) = (self.body.insts.ty(inst), Access::from(self.body.insts.payload(inst)));
        let (address, segment) = self.get_pointer_operand(inst, 0);
        if access.ordering != Ordering::NotAtomic {
            return self.lower_atomic_load(MemOperand { segment, ..MemOperand::new(value_type(ty), access) }, address);
        }
        if self.state.stored.chain == self.current_chain()
            && access.is_simple()
            && let Some(&(_, value)) = self.state.stored.values.iter().find(|&&(alloca, _)| alloca == address)
            && self.type_of(value) == value_type(ty)
        {
            return value;
        }
        self.load_value(ty, address, access, segment)
    }

    #[inline]
    pub(super) fn load_value(&mut self, ty: Type, address: SdValue, access: Access, segment: u8) -> SdValue {
        let memory = MemOperand { segment, ..MemOperand::new(value_type(ty), access) };
        if self.is_misaligned(memory) {
            return self.expand_misaligned_load(memory, address);
        } else if ty.is_primitive() {
            return self.load(memory, address);
        }
        self.build_aggregate(ty, |this, ty, offset| this.load_at_offset(memory, ty, address, offset))
    }

    #[inline]
    pub(super) fn lower_store(&mut self, inst: Inst) -> SdValue {
        let (stored, access) = (self.body.operand(inst, 0), Access::from(self.body.insts.payload(inst)));
        let (value, (address, segment)) = (self.get_value(stored), self.get_pointer_operand(inst, 1));
        let ty = self.type_of(value);
        if access.ordering != Ordering::NotAtomic {
            self.lower_atomic_store(MemOperand { segment, ..MemOperand::new(ty, access) }, value, address);
        } else {
            let before = self.current_chain();
            self.store_value(ty, value, address, access, segment);
            // Not with debug info, where a debugger may modify a variable between statements, and not in optimised IR,
            // where it is redundant.
            if !self.settings.optimize && self.body.subprogram.is_none() && access.is_simple() && ty.is_primitive() {
                self.record_store(before, self.body.operand(inst, 1), address, value);
            }
        }
        address
    }

    #[inline]
    fn record_store(&mut self, before: SdValue, pointer: Value, address: SdValue, value: SdValue) {
        if pointer.as_inst().is_some_and(|alloca| self.body.insts.opcode(alloca) == Opcode::Alloca) {
            let (after, stored) = (self.builder.current_chain(), &mut self.state.stored);
            if std::mem::replace(&mut stored.chain, after) != before {
                stored.values = Default::default();
            }
            let index =
                stored.values.iter().position(|&(alloca, _)| alloca == address).unwrap_or(stored.values.len() - 1);
            stored.values.copy_within(..index, 1);
            stored.values[0] = (address, value);
        }
    }

    #[inline]
    pub(super) fn store_value(&mut self, ty: Type, value: SdValue, address: SdValue, access: Access, segment: u8) {
        let memory = MemOperand { segment, ..MemOperand::new(value_type(ty), access) };
        if self.is_misaligned(memory) {
            return self.expand_misaligned_store(memory, value, address);
        } else if ty.is_primitive() {
            self.store(memory, value, address);
            return;
        }
        let mut members = self.get_members(value).into_iter();
        self.for_each_member(ty, |this, _, offset| {
            this.store_at_offset(
                memory,
                members.next().expect("a `Tuple` has one operand for each member of its type"),
                address,
                offset,
            );
        });
    }

    pub(super) fn lower_alloca(&mut self, inst: Inst) -> SdValue {
        let (body, module) = (self.body, &self.builder.cx.module);
        let Alloca { element, align } = body.insts.payload(inst).into();
        let (count, element_size) = (body.operand(inst, 0), module.types.size(element));
        let size = body.scalar(count, module).map(|count| count.saturating_mul(element_size));
        if let Some(size @ ..MAX_STATIC_ALLOCA_BYTES) = size
            && self.source == body.entry()
        {
            let is_buffer = self.protector.is_some() && (size > element_size || self.contains_array(element, 0));
            return self.create_stack_slot(
                if is_buffer { SlotKind::Buffer } else { SlotKind::Local },
                size.max(1) as u32,
                align,
            );
        }
        self.mir.frame.is_dynamic = true;
        let stack_align = self.target.stack_align().bytes() as i64;
        let padding = i64::from(self.check_stack_size(align.bytes().saturating_sub(stack_align as u64)));
        let count = self.get_value(count);
        let count = self.zext(count, Type::I64);
        let bytes = self.binary_imm(Op::Mul, count, element_size as i64);
        let bytes = self.binary_imm(Op::Add, bytes, padding + stack_align - 1);
        let bytes = self.binary_imm(Op::And, bytes, -stack_align);
        self.build_node(Op::GrowStack, Type::VOID, &[bytes]);
        let start = self.build_node_with_payload(
            Op::StackSave,
            Type::I64,
            AddressBase::AboveOutgoing.pack(padding as i32),
            &[],
        );
        if padding == 0 { start } else { self.binary_imm(Op::And, start, -(align.bytes() as i64)) }
    }

    pub(super) fn lower_mem_intrinsic_call(&mut self, inst: Inst, opcode: Opcode) {
        let info = MemIntrinsicInfo::from(self.body.insts.payload(inst));
        let (destination, to_segment) = self.get_pointer_operand(inst, 0);
        let (source, from_segment) = if opcode == Opcode::MemSet {
            (self.get_operand_value(inst, 1), 0)
        } else {
            self.get_pointer_operand(inst, 1)
        };
        let length = self.get_operand_value(inst, 2);
        let length = self
            .dag
            .constant(length)
            .map(|length| self.int(Type::I64, length))
            .unwrap_or_else(|| self.zext(length, Type::I64));
        let is_short = self.dag.constant(length).is_some_and(|length| length <= MAX_UNROLLED_INLINE_BYTES);
        if to_segment == 0 && from_segment == 0 && (!info.inline || is_short) {
            return self.lower_mem_intrinsic(opcode, destination, source, length, info);
        }
        if opcode == Opcode::MemMove {
            self.report_unsupported(Type::I64, "llvm.memmove in another address space");
        }
        // A libcall is forbidden, or cannot address the segment: expand to a loop over bytes.
        let (zero, [header, step, done]) = (self.int(Type::I64, 0), [(); 3].map(|()| self.new_block()));
        self.build_jump(header, &[zero]);
        self.begin_block(header);
        let index = self.build_phi(Type::I64);
        let more = self.compare(Predicate::ULT, index, length);
        self.build_branch(more, [step, done], Probability::known(0.9));
        self.begin_block(step);
        let byte = MemOperand { volatile: info.volatile, ..MemOperand::simple(Type::I8, Align::ONE) };
        let mut value = source;
        if opcode != Opcode::MemSet {
            let from = self.add(source, index);
            value = self.load(MemOperand { segment: from_segment, ..byte }, from);
        }
        let (to, next) = (self.add(destination, index), self.binary_imm(Op::Add, index, 1));
        self.store(MemOperand { segment: to_segment, ..byte }, value, to);
        self.build_jump(header, &[next]);
        self.begin_block(done);
    }
}

impl Builder<'_> {
    /// Lowers `memcpy`, `memmove` or `memset`: inline if `length` is a small constant, and to a libcall otherwise.
    pub(crate) fn lower_mem_intrinsic(
        &mut self,
        opcode: Opcode,
        destination: SdValue,
        source: SdValue,
        length: SdValue,
        info: MemIntrinsicInfo,
    ) {
        let limit = self.get_max_access_bytes(info, opcode == Opcode::MemSet) * MAX_INLINE_ACCESSES;
        match (self.dag.constant(length).filter(|&length| length <= limit || info.inline), opcode) {
            (Some(length), Opcode::MemSet) => self.expand_memset(destination, source, length, info),
            (Some(length), _) => self.expand_memcpy(destination, source, length, info, opcode == Opcode::MemMove),
            (None, Opcode::MemSet) => {
                let byte = self.zext(source, Type::I32);
                self.libcall("memset", Type::VOID, &[destination, byte, length]);
            }
            (None, _) => {
                let name = if opcode == Opcode::MemMove { "memmove" } else { "memcpy" };
                self.libcall(name, Type::VOID, &[destination, source, length]);
            }
        }
    }

    /// Returns the maximum size in bytes of one access of an inline copy or, with `is_fill`, of an inline `memset`.
    fn get_max_access_bytes(&self, info: MemIntrinsicInfo, is_fill: bool) -> u64 {
        let align = if is_fill { info.destination } else { info.destination.min(info.source) };
        match self.legality.max_vector_bits {
            _ if self.legality.is_strictly_aligned => align.bytes().min(8),
            bits if bits == 0 || self.settings.flags.contains(ecsel_ir::FunctionFlags::NOIMPLICITFLOAT) => 8,
            bits => (bits / 8).into(),
        }
    }

    /// Whether a scalar access must be split into aligned accesses.
    #[inline(always)]
    fn is_misaligned(&self, MemOperand { ty, align, .. }: MemOperand) -> bool {
        self.legality.is_strictly_aligned
            && (ty.is_int() || ty.is_float())
            && matches!(ty.bits(), 16 | 32 | 64)
            && align.bytes() < ty.bytes().into()
    }

    #[inline(never)]
    fn expand_misaligned_load(&mut self, memory: MemOperand, address: SdValue) -> SdValue {
        let (int, step) = (memory.ty.to_int(), memory.align.bytes() as u32);
        let mut whole = self.int(int, 0);
        for offset in (0..int.bytes()).step_by(step as usize) {
            let piece = self.load_at_offset(memory, Type::int(8 * step), address, offset.into());
            let piece = self.zext(piece, int);
            let piece = self.binary_imm(Op::Shl, piece, 8 * offset);
            whole = self.or(whole, piece);
        }
        self.bitcast(whole, memory.ty)
    }

    #[inline(never)]
    fn expand_misaligned_store(&mut self, memory: MemOperand, value: SdValue, address: SdValue) {
        let (whole, step) = (self.bitcast(value, memory.ty.to_int()), memory.align.bytes() as u32);
        for offset in (0..memory.ty.bytes()).step_by(step as usize) {
            let piece = self.binary_imm(Op::LShr, whole, 8 * offset);
            let piece = self.any_ext_or_trunc(piece, Type::int(8 * step));
            self.store_at_offset(memory, piece, address, offset.into());
        }
    }

    /// Returns the types and offsets of accesses that cover `length` bytes. The last may overlap its predecessor.
    fn split_mem_intrinsic(
        &self,
        length: u64,
        info: MemIntrinsicInfo,
        is_fill: bool,
    ) -> impl Iterator<Item = (Type, u64)> + use<> {
        Self::split_into_accesses(
            self.get_max_access_bytes(info, is_fill),
            length,
            !info.volatile && !self.legality.is_strictly_aligned,
        )
    }

    pub(super) fn split_into_accesses(
        max_bytes: u64,
        length: u64,
        may_overlap: bool,
    ) -> impl Iterator<Item = (Type, u64)> + use<> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let remaining = length.checked_sub(done).filter(|&remaining| remaining != 0)?;
            let covering = remaining.next_power_of_two();
            let bytes = if covering <= length.min(max_bytes) && may_overlap {
                covering
            } else {
                max_bytes.min(1 << remaining.ilog2())
            };
            let offset = done.min(length - bytes);
            done = offset + bytes;
            Some((if bytes > 8 { Type::I8.vector(bytes as u32) } else { Type::int(8 * bytes as u32) }, offset))
        })
    }

    pub(crate) fn expand_memcpy(
        &mut self,
        to: SdValue,
        from: SdValue,
        length: u64,
        info: MemIntrinsicInfo,
        overlaps: bool,
    ) {
        let memory = |align| MemOperand { volatile: info.volatile, ..MemOperand::simple(Type::I8, align) };
        let load = |this: &mut Self, (ty, offset)| this.load_at_offset(memory(info.source), ty, from, offset);
        let preloaded: Values = self
            .split_mem_intrinsic(
                if overlaps || self.legality.has_pairs && length <= MAX_PRELOADED_BYTES { length } else { 0 },
                info,
                false,
            )
            .map(|access| load(self, access))
            .collect();
        for (index, access) in self.split_mem_intrinsic(length, info, false).enumerate() {
            let value = preloaded.get(index).copied().unwrap_or_else(|| load(self, access));
            self.store_at_offset(memory(info.destination), value, to, access.1);
        }
    }

    fn expand_memset(&mut self, to: SdValue, byte: SdValue, length: u64, info: MemIntrinsicInfo) {
        const BYTE_SPLAT_MULTIPLIER: u64 = u64::MAX / 255;
        let memory = MemOperand { volatile: info.volatile, ..MemOperand::simple(Type::I8, info.destination) };
        let mut pattern = byte;
        for (ty, offset) in self.split_mem_intrinsic(length, info, true) {
            pattern = match self.dag.constant(byte) {
                _ if self.type_of(pattern) == ty => pattern,
                Some(byte) => self.int(ty, byte * BYTE_SPLAT_MULTIPLIER),
                None if ty.is_vector() => self.splat(ty, byte),
                None => {
                    let wide = self.zext(byte, ty);
                    self.binary_imm(Op::Mul, wide, BYTE_SPLAT_MULTIPLIER as i64)
                }
            };
            self.store_at_offset(memory, pattern, to, offset);
        }
    }
}
