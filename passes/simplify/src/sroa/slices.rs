//! Partitions each alloca into slices, and chooses the type of each slice.

use super::{AccessKind, AllocaAccess, AllocaId, AllocaInfo, Slice};
use ecsel_ir::{Module, Type};
use ecsel_tables::Map;

const MAX_SLICED_ALLOCA_BYTES: u64 = 1024;
/// An alloca is not promoted if a memory intrinsic covers more of its written bytes than this.
const MAX_WRITTEN_BYTES: usize = 160;
/// The same limit for the written bytes that no load or store accesses.
const MAX_UNTYPED_BYTES: usize = 48;

/// The accesses of one byte of an alloca.
#[derive(Clone, Copy, Default)]
struct ByteInfo {
    /// The type of the shortest access that starts here; void if none does.
    ty: Type,
    is_cut: bool,
    is_typed: bool,
    is_used: bool,
    /// Whether the byte may be initialised.
    is_written: bool,
}

#[derive(Default)]
pub(super) struct Slicer {
    bytes: Vec<ByteInfo>,
    /// For each copy between allocas, the index of its first source byte and first destination byte, and its length.
    copies: Vec<(usize, usize, usize)>,
}

/// Whether a value of type `ty` can be built from bytes by casts and shifts.
fn is_byte_convertible(ty: Type) -> bool {
    ty.is_primitive()
        && (!ty.is_vector() || !ty.scalar().is_ptr() && ty.scalar_bits() >= 8 && ty.scalar_bits().is_power_of_two())
}

fn update_preferred_type(byte: &mut ByteInfo, ty: Type) {
    // An integer access often only copies a value of another type.
    if ty != Type::VOID && (byte.ty == Type::VOID || (ty.bytes(), ty.is_int()) < (byte.ty.bytes(), byte.ty.is_int())) {
        byte.ty = ty;
    }
}

impl Slicer {
    /// Creates the slices of each promotable alloca, and marks the others as unpromotable.
    pub fn partition(
        &mut self,
        module: &Module,
        allocas: &mut Map<AllocaId, AllocaInfo>,
        uses: &[AllocaAccess],
        variables: &mut Map<Slice, (u32, Type)>,
    ) {
        let is_cut = |alloca: &AllocaInfo| !alloca.is_unpromotable && alloca.only_type.is_none();
        variables.clear();
        self.bytes.clear();
        for alloca in allocas.ids() {
            let alloca = &mut allocas[alloca];
            alloca.is_unpromotable |= alloca.only_type.is_none() && alloca.size > MAX_SLICED_ALLOCA_BYTES;
            if is_cut(alloca) {
                alloca.first_byte = self.bytes.len();
                self.bytes.resize(alloca.first_byte + alloca.size as usize + 1, ByteInfo::default());
            }
        }
        if !self.bytes.is_empty() {
            self.mark_bytes(allocas, uses);
        }
        for alloca in allocas.ids() {
            let (alloca, first) = (&mut allocas[alloca], variables.len());
            match alloca.only_type {
                _ if alloca.is_unpromotable || !alloca.is_read => continue,
                Some(ty) => drop(variables.push((0, ty))),
                None => push_slices(module, &self.bytes[alloca.first_byte..][..alloca.size as usize], variables),
            }
            alloca.variables = first..variables.len();
        }
    }

    fn mark_bytes(&mut self, allocas: &mut Map<AllocaId, AllocaInfo>, uses: &[AllocaAccess]) {
        self.copies.clear();
        let mut previous = None;
        for access in uses.iter().filter(|access| access.kind != AccessKind::LifetimeMarker) {
            let alloca = &mut allocas[access.alloca];
            alloca.is_unpromotable |=
                alloca.only_type.is_none() && access.ty != Type::VOID && !is_byte_convertible(access.ty);
            if alloca.is_unpromotable || alloca.only_type.is_some() {
                continue;
            }
            let (start, size) = (alloca.first_byte + access.offset as usize, access.size as usize);
            (self.bytes[start].is_cut, self.bytes[start + size].is_cut) = (true, true);
            update_preferred_type(&mut self.bytes[start], access.ty);
            let source = previous.replace((access.inst, start)).filter(|&(inst, _)| inst == access.inst);
            self.copies.extend(source.map(|(_, source)| (source, start, size)));
            for byte in &mut self.bytes[start..start + size] {
                byte.is_used = true;
                byte.is_typed |= access.ty != Type::VOID;
                byte.is_written |= access.kind == AccessKind::Write && source.is_none();
            }
        }
        for &(source, destination, size) in self.copies.iter().chain(self.copies.iter().rev()).chain(&self.copies) {
            for offset in 0..size {
                let (from, mut byte) = (self.bytes[source + offset], self.bytes[destination + offset]);
                update_preferred_type(&mut byte, from.ty);
                (byte.is_cut, byte.is_typed) = (byte.is_cut || from.is_cut, byte.is_typed || from.is_typed);
                self.bytes[source + offset] = ByteInfo { is_written: from.is_written, ..byte };
                self.bytes[destination + offset] = ByteInfo { is_written: from.is_written || byte.is_written, ..byte };
            }
        }
        for access in uses.iter().filter(|access| access.size as usize > MAX_UNTYPED_BYTES && access.ty == Type::VOID) {
            let alloca = &mut allocas[access.alloca];
            if !alloca.is_unpromotable {
                let bytes = &self.bytes[alloca.first_byte + access.offset as usize..][..access.size as usize];
                let written = bytes.iter().filter(|byte| byte.is_written);
                alloca.is_unpromotable = written.clone().count() > MAX_WRITTEN_BYTES
                    || written.filter(|byte| !byte.is_typed).count() > MAX_UNTYPED_BYTES;
            }
        }
    }
}

fn push_slices(module: &Module, bytes: &[ByteInfo], variables: &mut Map<Slice, (u32, Type)>) {
    let mut start = 0;
    while let Some(byte) = bytes.get(start) {
        let partition_size = 1 + bytes[start + 1..].iter().take_while(|byte| !byte.is_cut).count();
        if !byte.is_used {
            start += partition_size;
            continue;
        }
        let fits = byte.ty != Type::VOID && module.types.store_size(byte.ty) == partition_size as u64;
        // Bytes without a typed access are sliced into the largest aligned integers.
        let ty = match fits && byte.ty.bits().is_multiple_of(8) {
            true => byte.ty,
            false => Type::int(8 << partition_size.ilog2().min(start.trailing_zeros()).min(3)),
        };
        variables.push((start as u32, ty));
        start += ty.bytes() as usize;
    }
}
