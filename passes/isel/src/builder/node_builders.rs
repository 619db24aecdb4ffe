//! Convenience builders for common nodes. They accept scalars and vectors of any width.

use crate::{Builder, Values};
use ecsel_codegen::{AddressBase, MemOperand, Op, SdValue, SlotKind};
use ecsel_ir::{Align, Predicate, Type, low_mask};
use std::cmp::Ordering;
use std::ops::Range;

/// The number of 16-byte entries that are searched backwards for an equal constant.
const RECENT_CONSTANTS: usize = 32;
/// The bound on an offset that is folded into an address. The small code model reserves this margin below 2 GiB.
const MAX_FOLDED_OFFSET: u64 = 1 << 24;

macro_rules! binary {
    ($($name:ident $op:ident,)+) => {$(
        #[inline]
        pub fn $name(&mut self, left: SdValue, right: SdValue) -> SdValue {
            self.binary(Op::$op, left, right)
        }
    )+};
}

impl Builder<'_> {
    binary! { add Add, sub Sub, mul Mul, and And, or Or, xor Xor, }

    #[inline(always)]
    pub fn type_of(&self, value: SdValue) -> Type {
        self.dag.ty(value)
    }

    #[inline]
    pub fn binary(&mut self, op: Op, left: SdValue, right: SdValue) -> SdValue {
        self.build_node(op, self.type_of(left), &[left, right])
    }

    #[inline]
    pub fn unary(&mut self, op: Op, value: SdValue) -> SdValue {
        self.build_node(op, self.type_of(value), &[value])
    }

    /// Builds the binary operation `op` with the immediate `right`.
    pub fn binary_imm(&mut self, op: Op, left: SdValue, right: impl Into<i64>) -> SdValue {
        let right = self.int(self.type_of(left), right.into() as u64);
        self.binary(op, left, right)
    }

    pub fn not(&mut self, value: SdValue) -> SdValue {
        self.binary_imm(Op::Xor, value, -1)
    }

    pub fn negate(&mut self, value: SdValue) -> SdValue {
        let zero = self.int(self.type_of(value), 0);
        self.sub(zero, value)
    }

    /// Broadcasts the sign bit of `value` to every bit.
    pub fn sign_mask(&mut self, value: SdValue) -> SdValue {
        self.binary_imm(Op::AShr, value, self.type_of(value).scalar_bits() - 1)
    }

    /// Builds an `ICmp` or an `FCmp`, according to `predicate`.
    pub fn compare(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> SdValue {
        let op = if predicate.is_int() { Op::ICmp } else { Op::FCmp };
        self.build_node_with_payload(op, self.type_of(left).with_scalar(Type::I1), predicate.into(), &[left, right])
    }

    pub fn compare_imm(&mut self, predicate: Predicate, left: SdValue, right: impl Into<i64>) -> SdValue {
        let right = self.int(self.type_of(left), right.into() as u64);
        self.compare(predicate, left, right)
    }

    pub fn select(&mut self, condition: SdValue, if_true: SdValue, if_false: SdValue) -> SdValue {
        self.build_node(Op::Select, self.type_of(if_true), &[condition, if_true, if_false])
    }

    /// Truncates `value` to `ty`, or extends it with `extension`.
    #[inline]
    pub fn ext_or_trunc(&mut self, extension: Op, value: SdValue, ty: Type) -> SdValue {
        match self.type_of(value).scalar_bits().cmp(&ty.scalar_bits()) {
            Ordering::Less => self.build_node(extension, ty, &[value]),
            Ordering::Equal => value,
            Ordering::Greater => self.build_node(Op::Trunc, ty, &[value]),
        }
    }

    #[inline]
    pub fn zext(&mut self, value: SdValue, ty: Type) -> SdValue {
        self.ext_or_trunc(Op::ZExt, value, ty)
    }

    #[inline]
    pub fn sext(&mut self, value: SdValue, ty: Type) -> SdValue {
        self.ext_or_trunc(Op::SExt, value, ty)
    }

    /// Truncates `value` to `ty`, or extends it with undefined high bits.
    #[inline]
    pub fn any_ext_or_trunc(&mut self, value: SdValue, ty: Type) -> SdValue {
        self.ext_or_trunc(Op::AnyExt, value, ty)
    }

    pub fn bitcast(&mut self, value: SdValue, ty: Type) -> SdValue {
        if self.type_of(value) == ty { value } else { self.build_node(Op::Bitcast, ty, &[value]) }
    }

    /// Reinterprets the register of `value` as `ty`, which may differ in size. Additional bits are undefined.
    pub fn reinterpret_register(&mut self, value: SdValue, ty: Type) -> SdValue {
        let from = self.type_of(value);
        if from.bits() == ty.bits() || self.dag.op(value).is_leaf() {
            return self.bitcast(value, ty);
        }
        self.build_legal_operation(crate::Operation {
            op: Op::Bitcast,
            ty,
            flags: ecsel_ir::Flags::NONE,
            payload: 0,
            operands: &[value],
        })
    }

    pub fn undef(&mut self, ty: Type) -> SdValue {
        self.build_leaf(Op::Undef, ty, 0)
    }

    /// Builds the constant with `bits` in each lane. In lanes wider than 64 bits, `bits` is sign-extended.
    #[inline]
    pub fn int(&mut self, ty: Type, bits: u64) -> SdValue {
        if ty.scalar_bits() <= 64 {
            return self.build_leaf(Op::Constant, ty, bits & low_mask(ty.scalar_bits()));
        }
        self.constant_from_bit_predicate(ty, |bit| bits >> bit.min(63) & 1 != 0)
    }

    /// Builds the constant in which exactly the range `bits` is set in each lane.
    pub fn constant_with_bits_set(&mut self, ty: Type, bits: Range<u32>) -> SdValue {
        match ty.scalar_bits() {
            ..=64 => self.int(ty, low_mask(bits.end) & !low_mask(bits.start)),
            _ => self.constant_from_bit_predicate(ty, |bit| bits.contains(&bit)),
        }
    }

    /// Builds the constant with only the sign bit of each lane set.
    pub fn sign_bit(&mut self, ty: Type) -> SdValue {
        self.constant_with_bits_set(ty, ty.scalar_bits() - 1..ty.scalar_bits())
    }

    pub(crate) fn constant_from_bit_predicate(&mut self, ty: Type, is_set: impl Fn(u32) -> bool) -> SdValue {
        let mut bytes = vec![0; ty.scalar().bytes() as usize];
        (0..ty.scalar_bits()).filter(|&bit| is_set(bit)).for_each(|bit| bytes[bit as usize / 8] |= 1 << (bit % 8));
        let lane = self.bytes(ty.scalar(), &bytes);
        self.splat(ty, lane)
    }

    /// Builds the constant with the little-endian `bytes`, truncated or zero-padded to the size of `ty`. Lanes are
    /// byte-sized.
    pub fn bytes(&mut self, ty: Type, bytes: &[u8]) -> SdValue {
        let (start, lane) = (self.dag.bytes.len(), ty.scalar().bytes() as usize);
        self.dag.bytes.extend_from_slice(bytes);
        self.dag.bytes.resize(start + ty.bytes() as usize, 0);
        let bytes = &self.dag.bytes[start..];
        if lane <= 8 && bytes.chunks(lane).all(|chunk| *chunk == bytes[..lane]) {
            let bits = bytes[..lane].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            self.dag.bytes.truncate(start);
            return self.int(ty, bits);
        }
        // Reusing a recent equal constant yields the same node, and therefore the same register.
        let (earlier, bytes) = self.dag.bytes.split_at(start);
        let mut offsets = (0..start).step_by(16).rev().take(RECENT_CONSTANTS);
        let existing = offsets.find(|&position| earlier[position..].starts_with(bytes));
        self.dag.bytes.resize(existing.map_or(self.dag.bytes.len().next_multiple_of(16), |_| start), 0);
        self.build_leaf(Op::Bytes, ty, existing.unwrap_or(start) as u64)
    }

    /// Broadcasts `lane` to every lane of `ty`. Returns `lane` if `ty` is a scalar.
    pub fn splat(&mut self, ty: Type, lane: SdValue) -> SdValue {
        match self.dag.constant(lane) {
            _ if !ty.is_vector() => lane,
            Some(bits) => self.int(ty, bits),
            None => self.build_node(Op::BuildVector, ty, &Values::from_elem(lane, ty.lanes() as usize)),
        }
    }

    pub fn extract_lane(&mut self, vector: SdValue, index: u32) -> SdValue {
        let index = self.int(Type::I64, index.into());
        self.build_node(Op::ExtractElement, self.type_of(vector).scalar(), &[vector, index])
    }

    pub fn insert_lane(&mut self, vector: SdValue, index: u32, lane: SdValue) -> SdValue {
        let index = self.int(Type::I64, index.into());
        self.build_node(Op::InsertElement, self.type_of(vector), &[vector, lane, index])
    }

    /// Extracts `lanes` lanes from index `start` on. Lanes past the end are undefined.
    pub fn subvector(&mut self, vector: SdValue, start: u32, lanes: u32) -> SdValue {
        let ty = self.type_of(vector);
        match () {
            () if start == 0 && lanes == ty.lanes() => vector,
            () if start >= ty.lanes() || self.dag.op(vector) == Op::Undef => self.undef(ty.vector(lanes)),
            () => self.build_node_with_payload(Op::Subvector, ty.vector(lanes), start.into(), &[vector]),
        }
    }

    /// Shuffles two vectors of the same type. `mask` may have any length, and a negative index is an undefined lane.
    pub fn shuffle(&mut self, mut first: SdValue, mut second: SdValue, mask: &[i32]) -> SdValue {
        let ty = self.type_of(first);
        let (lanes, result_lanes) = (ty.lanes() as i32, mask.len() as u32);
        let is_undefined = |source| self.dag.op(source) == Op::Undef;
        let canonical = |&index: &i32| match index {
            _ if index < 0 || is_undefined(if index < lanes { first } else { second }) => -1,
            _ if first == second => index % lanes,
            _ => index,
        };
        let mut mask: smallvec::SmallVec<[i32; 32]> = mask.iter().map(canonical).collect();
        if mask.iter().all(|&index| index < 0 || index >= lanes) {
            first = second;
            mask.iter_mut().for_each(|index| *index = (*index - lanes).max(-1));
        }
        if mask.iter().all(|&index| index < lanes) {
            second = self.undef(ty);
        }
        let runs_from = |start| (start..).zip(&mask).all(|(expected, &index)| index < 0 || index == expected);
        let Some(start) = (0..).zip(&mask).find(|&(_, &index)| index >= 0).map(|(position, &index)| index - position)
        else {
            return self.undef(ty.vector(result_lanes));
        };
        if start >= 0 && start % result_lanes as i32 == 0 && runs_from(start) && self.dag.op(second) == Op::Undef {
            return self.subvector(first, start as u32, result_lanes);
        }
        if result_lanes == 2 * ty.lanes() && result_lanes.is_power_of_two() && runs_from(0) {
            return self.build_node(Op::Concat, ty.vector(result_lanes), &[first, second]);
        }
        let common = result_lanes.max(ty.lanes());
        let operands = [first, second].map(|source| self.subvector(source, 0, common));
        let start = self.dag.masks.len();
        self.dag
            .masks
            .extend(mask.iter().map(|&index| if index < lanes { index } else { index - lanes + common as i32 }));
        self.dag.masks.resize(start + common as usize, -1);
        let shuffled = self.build_node_with_payload(Op::Shuffle, ty.vector(common), start as u64, &operands);
        self.subvector(shuffled, 0, result_lanes)
    }

    #[inline]
    pub fn address(&mut self, address_base: AddressBase, offset: i32) -> SdValue {
        self.build_leaf(Op::Address, Type::I64, address_base.pack(offset))
    }

    /// Returns `address` plus `offset` bytes.
    #[inline]
    pub fn offset_address(&mut self, address: SdValue, offset: i64) -> SdValue {
        match offset {
            0 => address,
            _ => self.fold_address_offset(address, offset).unwrap_or_else(|| self.binary_imm(Op::Add, address, offset)),
        }
    }

    /// Folds `offset` into an `Address` leaf, if a relocation addend or a frame offset can hold the sum.
    #[inline]
    pub(crate) fn fold_address_offset(&mut self, address: SdValue, offset: i64) -> Option<SdValue> {
        let (address_base, start) = self.dag.address(address)?;
        let total = i64::from(start).checked_add(offset).filter(|total| total.unsigned_abs() < MAX_FOLDED_OFFSET)?;
        let is_direct = match address_base {
            AddressBase::Global(global) => self.cx.is_dso_local(global),
            _ => address_base.is_stack(),
        };
        is_direct.then(|| self.address(address_base, total as i32))
    }

    /// Creates a stack slot and returns its address. An alignment above the stack alignment is established at run time.
    pub fn create_stack_slot(&mut self, kind: SlotKind, size: u32, align: Align) -> SdValue {
        let guaranteed_align = if self.settings.realign_stack { Align(3) } else { self.target.stack_align() };
        let padding = self.check_stack_size(align.bytes().saturating_sub(guaranteed_align.bytes()));
        let slot = self.mir.add_slot(kind, size.saturating_add(padding), align.min(guaranteed_align));
        let address = self.address(AddressBase::Slot(slot), padding as i32);
        if padding == 0 { address } else { self.binary_imm(Op::And, address, -(align.bytes() as i64)) }
    }

    /// Creates a stack slot for one value of `ty`, and returns its address and memory operand.
    pub fn create_stack_temporary(&mut self, ty: Type) -> (SdValue, MemOperand) {
        let align = Align::at_least(ty.bytes().into()).min(Align(3));
        (self.create_stack_slot(SlotKind::Local, ty.bytes().next_multiple_of(8), align), MemOperand::simple(ty, align))
    }

    #[inline]
    pub fn load(&mut self, memory: MemOperand, address: SdValue) -> SdValue {
        self.build_node_with_payload(Op::Load, memory.ty, memory.into(), &[address])
    }

    #[inline]
    pub fn store(&mut self, memory: MemOperand, value: SdValue, address: SdValue) -> SdValue {
        self.build_node_with_payload(Op::Store, Type::VOID, memory.into(), &[value, address])
    }

    /// Loads the part of `memory` that has type `ty` and starts at `offset` bytes.
    pub fn load_at_offset(&mut self, memory: MemOperand, ty: Type, address: SdValue, offset: u64) -> SdValue {
        let address = self.offset_address(address, offset as i64);
        self.load(memory.piece(ty, offset), address)
    }

    pub fn store_at_offset(&mut self, memory: MemOperand, value: SdValue, address: SdValue, offset: u64) -> SdValue {
        let address = self.offset_address(address, offset as i64);
        self.store(memory.piece(self.type_of(value), offset), value, address)
    }
}
