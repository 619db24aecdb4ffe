//! Conversions between values, lanes, bits and bytes.

use super::Datum;
use ecsel_ir::*;
use num_bigint::BigUint;

fn get_member_types(types: &Types, ty: Type) -> impl Iterator<Item = (Type, u64)> {
    (0..types.member_count(ty)).filter_map(move |index| types.member(ty, index))
}

/// The lanes of a vector, or a scalar as its only lane.
pub(super) fn lanes(ty: Type, datum: &Datum) -> Vec<Datum> {
    if ty.is_vector() { (0..ty.lanes() as usize).map(|lane| datum.member(lane)).collect() } else { vec![datum.clone()] }
}

/// The value of a type with these lanes.
pub(super) fn from_lanes(ty: Type, mut lanes: Vec<Datum>) -> Datum {
    if ty.is_vector() { Datum::Members(lanes) } else { lanes.remove(0) }
}

/// A scalar or a vector as a number, and the mask of its bits that are poison.
pub(super) fn pack(ty: Type, datum: &Datum) -> [BigUint; 2] {
    let width = ty.scalar_bits();
    lanes(ty, datum).iter().rev().fold(Default::default(), |[bits, poison]: [BigUint; 2], lane| match lane.bits() {
        Some(lane) => [(bits << width) | lane, poison << width],
        None => [bits << width, (poison << width) | super::integers::mask(width)],
    })
}

pub(super) fn unpack(ty: Type, [bits, poison]: [BigUint; 2]) -> Datum {
    let (width, mask) = (ty.scalar_bits(), super::integers::mask(ty.scalar_bits()));
    let lane = |lane| match (&poison >> (lane * width)) & &mask == BigUint::ZERO {
        true => Datum::Bits((&bits >> (lane * width)) & &mask),
        false => Datum::Poison,
    };
    from_lanes(ty, (0..ty.lanes().max(1)).map(lane).collect())
}

/// The value of type `ty` at the start of `bytes`, in which `None` is poison.
pub(super) fn decode(types: &Types, ty: Type, bytes: &[Option<u8>]) -> Datum {
    if ty.is_aggregate() {
        let decode_member = |(ty, offset)| decode(types, ty, &bytes[offset as usize..]);
        return Datum::Members(get_member_types(types, ty).map(decode_member).collect());
    }
    let collect_number = |select: fn(&Option<u8>) -> u8| {
        BigUint::from_bytes_le(&Vec::from_iter(bytes[..ty.bytes() as usize].iter().map(select)))
    };
    let poison_mask = collect_number(|byte| if byte.is_some() { 0 } else { u8::MAX });
    unpack(ty, [collect_number(|byte| byte.unwrap_or(0)), poison_mask])
}

/// A byte of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Byte {
    Defined(u8),
    Undef,
    Poison,
}

/// Writes `datum` to the start of `bytes`. Padding becomes undef.
pub(super) fn encode(types: &Types, ty: Type, datum: &Datum, bytes: &mut [Byte]) {
    if ty.is_aggregate() {
        bytes[..types.store_size(ty) as usize].fill(Byte::Undef);
        for (index, (ty, offset)) in get_member_types(types, ty).enumerate() {
            encode(types, ty, &datum.member(index), &mut bytes[offset as usize..]);
        }
        return;
    }
    let [bits, poison] = pack(ty, datum).map(|number| number.to_bytes_le());
    for (index, byte) in bytes[..ty.bytes() as usize].iter_mut().enumerate() {
        let is_poison = poison.get(index).is_some_and(|&poison| poison != 0);
        *byte = if is_poison { Byte::Poison } else { Byte::Defined(bits.get(index).copied().unwrap_or(0)) };
    }
}
