//! Allocated objects, their bytes and their lifetimes, and the values of constants.

use super::encoding::{Byte, decode, encode};
use super::{Datum, Stop, require};
use ecsel_ir::*;
use std::cell::RefCell;
use std::ops::Range;

/// No object is allocated below this address. With `null_pointer_is_valid`, these addresses count as one object.
pub(super) const NULL_PAGE_SIZE: u64 = 256;

pub(super) struct Object {
    pub addresses: Range<u64>,
    /// False for an `alloca` outside the range of its lifetime markers.
    pub is_live: bool,
    pub is_constant: bool,
}

/// The globals in module order, then the stack.
pub(super) struct Memory {
    pub objects: Vec<Object>,
    pub bytes: Vec<Byte>,
    /// For each byte, the TBAA access type of the last store, if that had one.
    pub dynamic_types: Vec<Metadata>,
    undef_bits: RefCell<fastrand::Rng>,
}

pub(super) fn to_indices(addresses: &Range<u64>) -> Range<usize> {
    addresses.start as usize..addresses.end as usize
}

impl Memory {
    pub fn new(module: &Module, undef_seed: u64) -> Self {
        let undef_bits = RefCell::new(fastrand::Rng::with_seed(undef_seed));
        let mut memory = Self { objects: Vec::new(), bytes: Vec::new(), dynamic_types: Vec::new(), undef_bits };
        for (_, global) in module.globals.iter() {
            let align = global.align.unwrap_or_else(|| module.types.align(global.value_type));
            memory.allocate(module.types.size(global.value_type), align);
        }
        for (id, global) in module.globals.iter().filter(|(_, global)| global.is_defined()) {
            let GlobalKind::Variable { initializer, constant } = global.kind else { continue };
            memory.objects[id.index()].is_constant = constant;
            let indices = to_indices(&memory.objects[id.index()].addresses);
            match module.constants.view(initializer) {
                Some((_, Constant::Zero)) => memory.bytes[indices].fill(Byte::Defined(0)),
                Some((_, Constant::Bytes(bytes))) => {
                    memory.bytes[indices].iter_mut().zip(bytes).for_each(|(cell, &byte)| *cell = Byte::Defined(byte))
                }
                _ => {
                    let pools = Pools { module: &module.constants, local: &module.constants };
                    let datum = memory.evaluate_constant(module, pools, initializer);
                    encode(&module.types, global.value_type, &datum, &mut memory.bytes[indices]);
                }
            }
        }
        memory
    }

    /// The bytes of the variables that are not local, in the order of their names.
    pub fn collect_visible_bytes(&self, module: &Module) -> Vec<Option<u8>> {
        let mut visible =
            Vec::from_iter(module.globals.ids().filter(|&global| !module.globals[global].linkage.is_local()));
        visible.sort_by_key(|&global| module.name(global));
        let bytes =
            visible.into_iter().flat_map(|global| &self.bytes[to_indices(&self.objects[global.index()].addresses)]);
        bytes.map(|&byte| if let Byte::Defined(byte) = byte { Some(byte) } else { None }).collect()
    }

    pub fn evaluate_constant(&self, module: &Module, pools: Pools, value: Value) -> Datum {
        if let Some(global) = value.as_global() {
            return self.objects[global.index()].addresses.start.into();
        }
        let evaluate = |value| self.evaluate_constant(module, pools, value);
        let splat = |ty, byte| self.decode(&module.types, ty, &vec![byte; module.types.store_size(ty) as usize]);
        match pools.view(value) {
            None | Some((_, Constant::Poison)) => Datum::Poison,
            Some((ty, Constant::Undef)) => splat(ty, Byte::Undef),
            Some((_, Constant::Scalar(bits))) => bits.into(),
            Some((ty, Constant::Zero)) => splat(ty, Byte::Defined(0)),
            Some((ty, Constant::Bytes(bytes))) => {
                decode(&module.types, ty, &Vec::from_iter(bytes.iter().copied().map(Some)))
            }
            Some((_, Constant::Aggregate(members))) => Datum::Members(members.iter().copied().map(evaluate).collect()),
            Some((ty, Constant::Splat(lane))) => Datum::Members(vec![evaluate(lane); ty.lanes() as usize]),
            Some((_, Constant::Expr(Opcode::IntToPtr, _, &[bits]))) => evaluate(bits),
            Some((_, Constant::Expr(Opcode::Gep, payload, &[base]))) => evaluate(base)
                .word()
                .map_or(Datum::Poison, |base| base.wrapping_add_signed(Gep::from(payload).offset.into()).into()),
            Some((_, constant)) => panic!("the interpreter does not implement {constant:?}"),
        }
    }

    /// The value in `bytes`, with new arbitrary bits for each undef byte.
    pub fn decode(&self, types: &Types, ty: Type, bytes: &[Byte]) -> Datum {
        let resolve = |&byte| match byte {
            Byte::Defined(byte) => Some(byte),
            Byte::Undef => Some(self.undef_bits.borrow_mut().u8(..)),
            Byte::Poison => None,
        };
        decode(types, ty, &Vec::from_iter(bytes.iter().map(resolve)))
    }

    /// Allocates an object and returns its address, which is aligned to exactly `align` and not adjacent to the
    /// previous object.
    pub fn allocate(&mut self, size: u64, align: Align) -> u64 {
        let top = NULL_PAGE_SIZE.max(self.bytes.len() as u64);
        let start = top.next_multiple_of(2 * align.bytes()) + align.bytes();
        self.objects.push(Object { addresses: start..start + size, is_live: true, is_constant: false });
        self.resize(start + size);
        start
    }

    /// Frees all but the first `object_count` objects.
    pub fn free_from(&mut self, object_count: usize) {
        self.objects.truncate(object_count);
        self.resize(self.objects.last().map_or(0, |object| object.addresses.end));
    }

    fn resize(&mut self, size: u64) {
        self.bytes.resize(size as usize, Byte::Undef);
        self.dynamic_types.resize(size as usize, Metadata::NONE);
    }

    /// The index of the object that contains `address` or ends at it.
    pub fn find_object(&self, address: u64) -> Option<usize> {
        let index = self.objects.partition_point(|object| object.addresses.start <= address).checked_sub(1)?;
        (address <= self.objects[index].addresses.end).then_some(index)
    }

    /// The index of the object that contains all of `addresses`.
    pub fn find_enclosing_object(&self, addresses: &Range<u64>) -> Result<usize, Stop> {
        let index = self.find_object(addresses.start).ok_or(Stop::Undefined("the address is in no object"))?;
        require(addresses.end <= self.objects[index].addresses.end, "the access is out of bounds").map(|()| index)
    }

    /// Starts or ends the lifetime of the object at `address`.
    pub fn set_live(&mut self, address: u64, is_live: bool) -> Result<(), Stop> {
        let index = self.find_enclosing_object(&(address..address))?;
        let indices = to_indices(&self.objects[index].addresses);
        self.objects[index].is_live = is_live;
        self.bytes[indices.clone()].fill(if is_live { Byte::Undef } else { Byte::Poison });
        self.dynamic_types[indices].fill(Metadata::NONE);
        Ok(())
    }
}
