//! The instructions that access memory, with their alignment and metadata.

use super::attributes::{AccessKind, Provenance};
use super::encoding::{Byte, encode};
use super::machine::{Machine, Operand};
use super::memory::to_indices;
use super::{Datum, Stop, integers, require};
use ecsel_ir::*;
use std::ops::Range;

/// The address of an access, and the alignment that the instruction states.
#[derive(Clone, Copy)]
pub(super) struct Pointer<'a>(pub &'a Operand, pub Align);

/// Whether one TBAA type is an ancestor of the other, or either is absent.
fn are_types_compatible(nodes: &MetadataNodes, first: Metadata, second: Metadata) -> bool {
    let is_ancestor = |ancestor, ty| {
        std::iter::successors(Some(ty), |&ty| Some(nodes.alias_type(ty).members.first()?.0)).any(|ty| ty == ancestor)
    };
    first.is_none() || second.is_none() || is_ancestor(first, second) || is_ancestor(second, first)
}

impl Machine<'_> {
    /// Checks an access of `size` bytes, and returns their indices in memory.
    fn check_access(&mut self, pointer: Pointer, size: u64, kind: AccessKind) -> Result<Range<usize>, Stop> {
        if size == 0 {
            return Ok(0..0);
        }
        let Pointer(operand, align) = pointer;
        let start = operand.get_word()?;
        require(start.is_multiple_of(align.bytes()), "the access is misaligned")?;
        let addresses = start..start.saturating_add(size);
        let index = self.memory.find_enclosing_object(&addresses)?;
        let object = &self.memory.objects[index];
        if kind == AccessKind::Write {
            require(object.is_live, "a dead object is written")?;
            require(!object.is_constant, "a constant is written")?;
        }
        if !object.is_constant {
            self.restrictions.check_access(index, &addresses, kind, operand.provenance)?;
        }
        Ok(to_indices(&addresses))
    }

    fn get_access_type(&self, access_metadata: MemoryAccessMetadata) -> Metadata {
        access_metadata.alias_tag.get().map_or(Metadata::NONE, |tag| self.module.metadata.alias_tag(tag).access)
    }

    pub fn load(&mut self, ty: Type, pointer: Pointer, access_metadata: MemoryAccessMetadata) -> Result<Datum, Stop> {
        let (types, nodes) = (&self.module.types, &self.module.metadata);
        let indices = self.check_access(pointer, types.store_size(ty), AccessKind::Read)?;
        let is_compatible =
            |&stored: &Metadata| are_types_compatible(nodes, stored, self.get_access_type(access_metadata));
        require(self.memory.dynamic_types[indices.clone()].iter().all(is_compatible), "a load violates its !tbaa")?;
        let bytes = &self.memory.bytes[indices];
        let mut datum = self.memory.decode(types, ty, bytes);
        if let Some((range, bits)) = access_metadata.range.get().zip(datum.word()) {
            let (&ValueRange { start, end }, mask) = (nodes.range(range), low_mask(ty.bits()));
            if bits.wrapping_sub(start) & mask >= end.wrapping_sub(start) & mask {
                datum = Datum::Poison;
            }
        }
        let is_undefined = || datum.has_poison() || ty.is_primitive() && bytes.contains(&Byte::Undef);
        require(!access_metadata.noundef || !is_undefined(), "a load with !noundef returns undef or poison")
            .map(|()| datum)
    }

    pub fn store(
        &mut self,
        ty: Type,
        value: &Operand,
        pointer: Pointer,
        access_metadata: MemoryAccessMetadata,
    ) -> Result<(), Stop> {
        let types = &self.module.types;
        let indices = self.check_access(pointer, types.store_size(ty), AccessKind::Write)?;
        let object = self.memory.find_object(indices.start as u64).unwrap_or_default();
        self.restrictions.check_capture(value.provenance, object)?;
        encode(types, ty, &value.datum, &mut self.memory.bytes[indices.clone()]);
        let access_type = self.get_access_type(access_metadata);
        self.memory.dynamic_types[indices].fill(access_type);
        Ok(())
    }

    fn write_bytes(&mut self, destination: Pointer, bytes: &[Byte]) -> Result<(), Stop> {
        let indices = self.check_access(destination, bytes.len() as u64, AccessKind::Write)?;
        self.memory.bytes[indices.clone()].copy_from_slice(bytes);
        self.memory.dynamic_types[indices].fill(Metadata::NONE);
        Ok(())
    }

    pub fn copy(&mut self, destination: Pointer, source: Pointer, size: u64) -> Result<(), Stop> {
        let indices = self.check_access(source, size, AccessKind::Read)?;
        let bytes = self.memory.bytes[indices].to_vec();
        self.write_bytes(destination, &bytes)
    }

    /// Executes a `memcpy`, `memmove` or `memset`.
    pub fn execute_transfer(
        &mut self,
        opcode: Opcode,
        transfer: MemIntrinsicInfo,
        operands: &[Operand],
    ) -> Result<(), Stop> {
        let (destination, size) = (Pointer(&operands[0], transfer.destination), operands[2].get_word()?);
        if opcode == Opcode::MemSet {
            let byte = operands[1].datum.word().map_or(Byte::Poison, |byte| Byte::Defined(byte as u8));
            return self.write_bytes(destination, &vec![byte; size as usize]);
        }
        let distance = operands[0].get_word()?.abs_diff(operands[1].get_word()?);
        require(opcode == Opcode::MemMove || !(1..size).contains(&distance), "the operands of a memcpy overlap")?;
        self.copy(destination, Pointer(&operands[1], transfer.source), size)
    }

    /// Executes an `atomicrmw` or a `cmpxchg` on a value of type `ty`.
    pub fn execute_atomic(&mut self, ty: Type, access: Access, operands: &[Operand]) -> Result<Datum, Stop> {
        let (pointer, access_metadata) = (Pointer(&operands[0], access.align), MemoryAccessMetadata::default());
        let old = self.load(ty, pointer, access_metadata)?;
        let inputs = old.bits().zip(operands[1].datum.bits()).ok_or(Stop::Undefined("an atomic operand is poison"))?;
        let Some(replacement) = operands.get(2) else {
            let datum = Datum::Bits(integers::apply_atomic_rmw(access.rmw, inputs, ty.bits()));
            return self
                .store(ty, &Operand { datum, provenance: Provenance::NONE }, pointer, access_metadata)
                .map(|()| old);
        };
        let is_expected = inputs.0 == inputs.1;
        if is_expected {
            self.store(ty, replacement, pointer, access_metadata)?;
        }
        Ok(Datum::Members(vec![old, u64::from(is_expected).into()]))
    }
}
