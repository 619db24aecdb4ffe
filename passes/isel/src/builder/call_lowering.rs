//! Call lowering: splits arguments and results into register-sized parts, and moves each to or from its location.
//!
//! IR calls, libcalls of the legalizer, parameters and returns all use this code. The target only assigns the location
//! of each part.

use crate::{Builder, Values};
use ecsel_codegen::{AddressBase, CallSite, Frame, MemOperand, Op, PReg, RegSet, SdValue, SlotKind};
use ecsel_ir::{Align, CallConv, MemIntrinsicInfo, ParamAttributes, ParamFlags, Type};
use ecsel_target::{ArgLocation, ArgPart, Signature};

/// A primitive argument or result. On the receiving side `value` is `SdValue::NONE`.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub value: SdValue,
    pub ty: Type,
    pub attributes: ParamAttributes,
}

/// The properties of a call, other than its arguments and results.
#[derive(Clone, Copy)]
pub(crate) struct CallKind {
    pub signature: Signature,
    pub is_invoke: bool,
    /// See [`CallSite::is_unique`].
    pub is_unique: bool,
}

/// The minimum width of a `zeroext` or `signext` argument. For a result it is 8 bits.
pub(crate) const MIN_ARGUMENT_BITS: u32 = 32;

const EXTENDED: ParamFlags = ParamFlags::ZEROEXT.union(ParamFlags::SIGNEXT);

impl Builder<'_> {
    /// Appends the parts of `argument` to `parts`. A `zeroext` or `signext` integer is extended to at least `min_bits`.
    #[inline]
    pub(crate) fn push_parts(&mut self, parts: &mut Vec<ArgPart>, argument: Argument, min_bits: u32) {
        let Argument { mut value, mut ty, attributes: ParamAttributes { mut flags, align, pointee, .. } } = argument;
        let abi = &self.legality.abi;
        if ty == Type::I1 && abi.extends_booleans {
            flags.set(ParamFlags::ZEROEXT, value != SdValue::NONE);
        }
        let lane_bits = if ty.is_vector() { ty.scalar_bits() } else { 0 };
        let mut part = ArgPart { flags, lane_bits, ..ArgPart::new(ty, value, ArgLocation::Stack(0)) };
        if flags.contains(ParamFlags::BYVAL) {
            let types = &self.cx.module.types;
            part.align = align.unwrap_or(types.align(pointee));
            part.size = self.check_stack_size(types.size(pointee));
            self.check_stack_size(part.align.bytes());
        } else if ty.lanes() == 1 && ty.scalar().is_int() && ty.bits() <= 64 || ty == Type::I128 {
            part.align = self.cx.module.types.align(ty);
        }
        if ty.is_int() && (ty.bits() < 32 || flags.intersects(EXTENDED)) {
            let (part_type, count) = self.legality.parts(ty);
            let min_width = if flags.intersects(EXTENDED) { min_bits.max(abi.extended_bits) } else { 8 };
            let wide = Type::int(if count == 1 { part_type.bits().max(min_width) } else { ty.bits() });
            if value != SdValue::NONE {
                let extension = if flags.contains(ParamFlags::SIGNEXT) { Op::SExt } else { Op::ZExt };
                value = self.ext_or_trunc(if flags.intersects(EXTENDED) { extension } else { Op::AnyExt }, value, wide);
                ty = wide;
            } else if !flags.contains(ParamFlags::ZEROEXT) && ty == Type::I1 {
                // Only its lowest bit is defined.
                ty = wide;
            }
        }
        if self.legality.is_legal(ty) {
            return parts.push(ArgPart { ty, value, ..part });
        }
        if let Some(wide) = self.get_promoted_abi_type(ty) {
            let value = if value == SdValue::NONE { value } else { self.any_ext_or_trunc(value, wide) };
            return parts.push(ArgPart { ty: wide, value, ..part });
        }
        let (part_type, count) = self.get_passed_parts(ty);
        if count > 2 && part_type.is_int() && abi.passes_large_values_indirectly && min_bits == MIN_ARGUMENT_BITS {
            let (size, align) = (8 * count as u32, Align(3));
            if value != SdValue::NONE {
                let copy = self.create_stack_slot(SlotKind::Local, size, align);
                for index in 0..count as u64 {
                    let part = self.extract_part(value, part_type, index as usize);
                    self.store_at_offset(MemOperand::simple(part_type, align), part, copy, 8 * index);
                }
                value = copy;
            }
            return parts.push(ArgPart { ty: Type::I64, value, flags: ParamFlags::BYVAL, size, align, ..part });
        }
        for index in 0..count {
            let value = if value == SdValue::NONE { value } else { self.extract_part(value, part_type, index) };
            parts.push(ArgPart { ty: part_type, value, count: if index == 0 { count as u32 } else { 0 }, ..part });
        }
    }

    /// Returns `bytes`, a size, offset or alignment in the stack, or rejects the function if no frame can hold it.
    pub fn check_stack_size(&mut self, bytes: u64) -> u32 {
        if bytes > Frame::MAX_BYTES {
            self.report_unsupported(
                Type::I64,
                format_args!("a stack frame of 2 GiB: an object or offset needs {bytes} bytes"),
            );
            return 0;
        }
        bytes as u32
    }

    /// Reassembles a value of type `ty` from the first received `parts`, and advances `parts` past them.
    #[inline]
    pub(crate) fn join_parts(&mut self, ty: Type, parts: &mut &[ArgPart]) -> SdValue {
        let value_parts;
        (value_parts, *parts) = parts.split_at(parts[0].count as usize);
        match value_parts {
            [only] if only.ty == ty => only.value,
            [only] if only.flags.contains(ParamFlags::BYVAL) => {
                let (part, count) = self.get_passed_parts(ty);
                let load = |index| self.load_at_offset(MemOperand::simple(part, Align(3)), part, only.value, 8 * index);
                let parts: Values = (0..count as u64).map(load).collect();
                self.join_passed_parts(ty, &parts)
            }
            [only] if ty.is_int() || self.get_promoted_abi_type(ty).is_some() => self.any_ext_or_trunc(only.value, ty),
            _ => self.join_passed_parts(ty, &value_parts.iter().map(|part| part.value).collect::<Values>()),
        }
    }

    /// Sets the value of each part. Must directly follow the node that defines their registers.
    pub(crate) fn receive_parts(&mut self, parts: &mut [ArgPart]) {
        let sign_extends_i32 = self.legality.abi.sign_extends_i32;
        let needs_sign_extension =
            |part: &ArgPart| sign_extends_i32 && part.ty == Type::I32 && !part.flags.contains(ParamFlags::SIGNEXT);
        let get_location_type =
            |part: &ArgPart| if part.indirect || needs_sign_extension(part) { Type::I64 } else { part.ty };
        for part in parts.iter_mut() {
            if let ArgLocation::Register(reg) = part.location {
                part.value = self.copy_from_register(get_location_type(part), reg);
            }
        }
        for part in parts {
            if let ArgLocation::Stack(offset) = part.location {
                part.value = self.address(AddressBase::Incoming, offset as i32);
                if !part.flags.contains(ParamFlags::BYVAL) || part.indirect {
                    part.value = self.load(MemOperand::simple(get_location_type(part), Align(3)), part.value);
                }
            }
            if part.indirect && !part.flags.contains(ParamFlags::BYVAL) {
                part.value = self.load(MemOperand::simple(part.ty, Align(3)), part.value);
            } else if needs_sign_extension(part) {
                part.value = self.any_ext_or_trunc(part.value, part.ty);
            }
        }
    }

    /// Builds a copy from `reg`, which the preceding `Entry` or `Call` node defines.
    #[inline]
    pub fn copy_from_register(&mut self, ty: Type, reg: PReg) -> SdValue {
        self.build_node_with_payload(Op::Result, ty, reg.0.into(), &[])
    }

    /// Stores the stack parts at their offsets from `area`, and creates the copies of indirect parts.
    pub(crate) fn store_stack_arguments(&mut self, parts: &mut [ArgPart], area: AddressBase) {
        for part in parts.iter_mut() {
            let by_value = part.flags.contains(ParamFlags::BYVAL);
            // In a tail call, the source may be in the incoming argument area that is about to be overwritten.
            if by_value && (part.indirect || area == AddressBase::Incoming) {
                let copy = self.create_stack_slot(SlotKind::Local, part.size, part.align.max(Align(4)));
                let transfer =
                    MemIntrinsicInfo { destination: Align(4), source: part.align, ..MemIntrinsicInfo::default() };
                let size = self.int(Type::I64, part.size.into());
                self.lower_mem_intrinsic(ecsel_ir::Opcode::MemCpy, copy, part.value, size, transfer);
                part.value = copy;
            } else if part.indirect {
                let copy =
                    self.create_stack_slot(SlotKind::Local, part.ty.bytes(), Align::at_least(part.ty.bytes().into()));
                self.store(MemOperand::simple(part.ty, Align(3)), part.value, copy);
                part.value = copy;
            }
        }
        for part in parts {
            let ArgLocation::Stack(offset) = part.location else { continue };
            let address = self.address(area, offset as i32);
            let align = if part.size == 0 { Align::at_least(part.ty.bytes().into()) } else { part.align };
            if align > self.target.stack_align() && !part.indirect {
                self.mir.frame.realign = self.mir.frame.realign.max(Some(align));
            }
            if part.flags.contains(ParamFlags::BYVAL) && !part.indirect {
                let transfer =
                    MemIntrinsicInfo { destination: Align(3), source: part.align, ..MemIntrinsicInfo::default() };
                let size = self.int(Type::I64, part.size.into());
                self.lower_mem_intrinsic(ecsel_ir::Opcode::MemCpy, address, part.value, size, transfer);
            } else {
                self.store(MemOperand::simple(self.type_of(part.value), Align(3)), part.value, address);
            }
        }
    }

    /// Builds a `Call`, `TailCall` or `Return` node that uses the register parts.
    pub fn build_call_node(&mut self, op: Op, callee: Option<SdValue>, parts: &[ArgPart], mut site: CallSite) {
        site.first_register = self.dag.registers.len() as u32;
        let mut operands: Values = callee.into_iter().collect();
        for part in parts {
            if let ArgLocation::Register(reg) = part.location {
                operands.push(part.value);
                self.dag.registers.push(reg);
            }
        }
        self.dag.call_sites.push(site);
        self.build_node_with_payload(op, Type::VOID, self.dag.call_sites.len() as u64 - 1, &operands);
    }

    /// Calls `callee` with the argument `parts`, and receives `results`, whose locations are already assigned.
    pub(crate) fn call_with_parts(
        &mut self,
        callee: SdValue,
        kind: CallKind,
        parts: &mut Vec<ArgPart>,
        results: &mut [ArgPart],
    ) {
        let stack_bytes = self.target.assign_argument_locations(self, kind.signature, parts);
        if stack_bytes != 0 || parts.iter().any(|part| part.indirect) {
            self.mir.frame.outgoing_size = self.mir.frame.outgoing_size.max(stack_bytes);
            self.store_stack_arguments(parts, AddressBase::Outgoing);
        }
        let clobbers = self.target.get_call_clobbers(kind.signature.conv);
        self.build_call_node(
            Op::Call,
            Some(callee),
            parts,
            CallSite { clobbers, is_invoke: kind.is_invoke, is_unique: kind.is_unique, ..Self::DEFAULT_CALL_SITE },
        );
        self.receive_parts(results);
    }

    /// Reports that the target does not support `conv`.
    #[cold]
    pub fn report_unsupported_convention(&mut self, conv: CallConv) {
        let keyword = CallConv::KEYWORDS.iter().find(|known| known.0 == conv);
        self.report_unsupported(
            Type::I64,
            format_args!("calling convention {}", keyword.map_or(conv.0.to_string(), |known| known.1.into())),
        );
    }

    /// A call site with no clobbers and no flags.
    pub const DEFAULT_CALL_SITE: CallSite = CallSite {
        first_register: 0,
        clobbers: RegSet::EMPTY,
        is_invoke: false,
        is_unique: false,
        instruction: 0,
        assembly: None,
    };

    /// Calls the function `name` of the C library or of the compiler runtime.
    pub fn libcall(&mut self, name: &'static str, result: Type, arguments: &[SdValue]) -> SdValue {
        let address_base = self.mir.external(name);
        self.call_external(address_base, result, arguments)
    }

    /// Calls the function at `address_base` with the C calling convention.
    pub fn call_external(&mut self, address_base: AddressBase, result: Type, arguments: &[SdValue]) -> SdValue {
        let callee = self.address(address_base, 0);
        let (mut parts, mut results) = (self.take_parts(), Vec::new());
        let attributes = ParamAttributes::default();
        for &value in arguments {
            self.push_parts(&mut parts, Argument { value, ty: self.type_of(value), attributes }, MIN_ARGUMENT_BITS);
        }
        if result != Type::VOID {
            self.push_parts(&mut results, Argument { value: SdValue::NONE, ty: result, attributes }, 8);
            assert!(
                self.target.assign_result_locations(CallConv::C, &mut results),
                "the libcall result {result} must fit in registers"
            );
        }
        let kind = CallKind {
            signature: Signature { outgoing: true, ..Signature::default() },
            is_invoke: false,
            is_unique: false,
        };
        self.call_with_parts(callee, kind, &mut parts, &mut results);
        self.recycle_parts(parts);
        if result == Type::VOID { callee } else { self.join_parts(result, &mut &results[..]) }
    }
}
