//! The instructions without side effects: aggregate and vector operations, and the lane-wise evaluation of scalar
//! operations.

use super::encoding::{from_lanes, lanes, pack, unpack};
use super::{Datum, Stop, floats, integers};
use ecsel_ir::{Flags, InstRow, Opcode, Type, Types};
use num_bigint::BigUint;

/// An operation on scalars.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub opcode: Opcode,
    pub flags: Flags,
    pub payload: u64,
    /// The type of the first operand, and that of the result.
    pub from: Type,
    pub to: Type,
}

impl Scalar {
    fn apply(self, operands: &[Datum]) -> Result<Datum, Stop> {
        if self.opcode == Opcode::Select {
            return Ok(operands[0].word().map_or(Datum::Poison, |condition| operands[2 - condition as usize].clone()));
        }
        integers::check_division(self, operands)?;
        let Some(bits) = operands.iter().map(Datum::bits).collect::<Option<Vec<&BigUint>>>() else {
            return Ok(Datum::Poison);
        };
        let result = if self.from.is_float() || self.to.is_float() {
            floats::apply(self, &bits)
        } else {
            integers::apply(self, &bits)
        };
        Ok(result.map_or(Datum::Poison, Datum::Bits))
    }
}

/// The scalar operation of the reduction `opcode`.
fn get_reduction_operation(opcode: Opcode) -> Option<Opcode> {
    use Opcode::*;
    Some(match opcode {
        ReduceAdd => Add,
        ReduceMul => Mul,
        ReduceAnd => And,
        ReduceOr => Or,
        ReduceXor => Xor,
        ReduceSMin => SMin,
        ReduceSMax => SMax,
        ReduceUMin => UMin,
        ReduceUMax => UMax,
        ReduceFAdd => FAdd,
        ReduceFMul => FMul,
        _ => return None,
    })
}

pub(super) fn compute(all: &Types, row: InstRow, types: &[Type], operands: &[Datum]) -> Result<Datum, Stop> {
    use Opcode::*;
    let InstRow { opcode, ty, flags, payload, .. } = row;
    let scalar = Scalar { opcode, flags, payload, from: types[0].scalar(), to: ty.scalar() };
    let replace = |count: u64, position: u64, new: &Datum| {
        Datum::Members(
            (0..count)
                .map(|index| if index == position { new.clone() } else { operands[0].member(index as usize) })
                .collect(),
        )
    };
    let apply_per_lane = |scalar: Scalar, shape: Type| {
        let lane = |lane| {
            let get_lane =
                |(operand, ty): (&Datum, &Type)| if ty.is_vector() { operand.member(lane) } else { operand.clone() };
            scalar.apply(&Vec::from_iter(operands.iter().zip(types).map(get_lane)))
        };
        (0..shape.lanes().max(1) as usize).map(lane).collect::<Result<_, _>>().map(|lanes| from_lanes(shape, lanes))
    };
    Ok(match opcode {
        Select if !types[0].is_vector() => scalar.apply(operands)?,
        Expect => operands[0].clone(),
        ExtractValue => operands[0].member(payload as usize),
        InsertValue => replace(all.member_count(ty), payload, &operands[1]),
        ExtractElement => operands[1].word().map_or(Datum::Poison, |lane| operands[0].member(lane as usize)),
        InsertElement => match operands[2].word() {
            Some(lane) if lane < ty.lanes().into() => replace(ty.lanes().into(), lane, &operands[1]),
            _ => Datum::Poison,
        },
        ShuffleVector => {
            let both = [0, 1].map(|side| lanes(types[0], &operands[side])).concat();
            let pick = |lane: &Datum| lane.word().map_or(Datum::Poison, |lane| both[lane as usize].clone());
            Datum::Members(lanes(types[2], &operands[2]).iter().map(pick).collect())
        }
        Bitcast => unpack(ty, pack(types[0], &operands[0])),
        Gep => {
            let ecsel_ir::Gep { scale, offset } = payload.into();
            let index =
                operands.get(1).map_or(Some(0), |index| Some(ecsel_ir::sign_extend(index.word()?, types[1].bits())));
            let address = |(base, index): (u64, i64)| {
                base.wrapping_add_signed(index.wrapping_mul(scale.into()).wrapping_add(offset.into()))
            };
            operands[0].word().zip(index).map_or(Datum::Poison, |parts| address(parts).into())
        }
        SAddO | UAddO | SSubO | USubO | SMulO | UMulO => {
            // The operation overflows exactly when `nsw` or `nuw` would make it poison.
            let base_opcode = if matches!(opcode, SAddO | UAddO) {
                Add
            } else if matches!(opcode, SSubO | USubO) {
                Sub
            } else {
                Mul
            };
            let flag = if matches!(opcode, SAddO | SSubO | SMulO) { Flags::NSW } else { Flags::NUW };
            let with =
                |flags| apply_per_lane(Scalar { opcode: base_opcode, flags, to: scalar.from, ..scalar }, types[0]);
            let (wrapped, exact) = (with(Flags::NONE)?, with(flag)?);
            let pairs = lanes(types[0], &wrapped).into_iter().zip(lanes(types[0], &exact));
            let overflows =
                pairs.map(
                    |(wrapped, exact)| {
                        if wrapped == Datum::Poison { wrapped } else { u64::from(exact != wrapped).into() }
                    },
                );
            Datum::Members(vec![wrapped.clone(), from_lanes(types[0], overflows.collect())])
        }
        _ if let Some(opcode) = get_reduction_operation(opcode) => {
            let mut all = operands.iter().zip(types).flat_map(|(operand, &ty)| lanes(ty, operand));
            let first = all.next().expect("a vector has a lane");
            all.try_fold(first, |sum, lane| Scalar { opcode, ..scalar }.apply(&[sum, lane]))?
        }
        _ => apply_per_lane(scalar, ty)?,
    })
}
