//! An IR interpreter that tracks poison and detects undefined behaviour.
//!
//! It shares no arithmetic with the compiler: integers are bignums, and floats are computed in software. Each use of
//! `undef` or of uninitialised memory takes arbitrary bits from a seeded generator, so undef is never confused with
//! poison. Lifetimes, alignment, attributes and metadata are checked as LangRef defines them.
//!
//! The only external functions that it models are the C++ runtime's throw and catch. Any other call of a declaration is
//! recorded as a side effect.

mod accesses;
mod attributes;
mod encoding;
mod floats;
mod integers;
mod machine;
mod memory;
mod pure;

use attributes::FrameHardening;
use ecsel_ir::*;
use machine::Machine;
use num_bigint::BigUint;
use num_traits::ToPrimitive;
use std::collections::HashMap;

/// The bits of a scalar, or the members of an aggregate or a vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum {
    Poison,
    Bits(BigUint),
    Members(Vec<Datum>),
}

impl From<u64> for Datum {
    fn from(bits: u64) -> Self {
        Self::Bits(bits.into())
    }
}

impl Datum {
    fn bits(&self) -> Option<&BigUint> {
        if let Self::Bits(bits) = self { Some(bits) } else { None }
    }

    /// The value of a scalar of at most 64 bits that is not poison.
    pub fn word(&self) -> Option<u64> {
        self.bits()?.to_u64()
    }

    fn member(&self, index: usize) -> Self {
        if let Self::Members(members) = self {
            members.get(index).cloned().unwrap_or(Self::Poison)
        } else {
            Self::Poison
        }
    }

    fn has_poison(&self) -> bool {
        if let Self::Members(members) = self { members.iter().any(Self::has_poison) } else { *self == Self::Poison }
    }
}

/// The reason why a run ended without a result.
#[derive(Debug)]
pub enum Stop {
    /// Undefined behaviour, with its cause.
    Undefined(&'static str),
    StepLimit,
    Thrown(Exception),
}

/// A C++ exception in flight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exception {
    object: u64,
    type_info: u64,
}

/// Stops with undefined behaviour unless `condition` holds.
fn require(condition: bool, violation: &'static str) -> Result<(), Stop> {
    if condition { Ok(()) } else { Err(Stop::Undefined(violation)) }
}

/// The observable effects of a run.
#[derive(Debug)]
pub struct Behaviour {
    pub result: Datum,
    /// The bytes of the variables that other modules can see. An undef or poison byte is `None`.
    variables: Vec<Option<u8>>,
    /// The arguments of each call of a function without a body.
    calls: Vec<Vec<Datum>>,
    /// For each allocated type, the weakest hardening of a frame that held it.
    frame_hardening: HashMap<Type, FrameHardening>,
    /// Whether poison was frozen, so that another run could give another result.
    is_nondeterministic: bool,
}

impl Behaviour {
    /// Whether this behaviour is a refinement of `original`, which must not depend on the bits of an undef.
    pub fn refines(&self, original: &Self) -> bool {
        if original.is_nondeterministic {
            return self.result != Datum::Poison;
        }
        let bytes = self.variables.iter().zip(&original.variables).all(|(new, old)| old.is_none() || new == old);
        let is_hardened = |(ty, new): (&Type, &FrameHardening)| {
            original.frame_hardening.get(ty).is_none_or(|&old| old.meet(*new) == old)
        };
        (original.result == Datum::Poison || self.result == original.result)
            && bytes
            && self.calls == original.calls
            && self.frame_hardening.iter().all(is_hardened)
    }
}

/// A module with its bodies.
pub struct Program {
    pub module: Module,
    pub bodies: Vec<Body>,
}

impl Program {
    /// Parses and verifies textual IR.
    pub fn parse(text: &str) -> Result<Self, ecsel_ir::Diagnostic> {
        let (module, encoded) = ecsel_reader::read(Box::new(text.as_bytes().to_vec()))?;
        let (mut bodies, mut scratch, mut cfg) = (Vec::new(), Default::default(), Cfg::default());
        for number in 0..encoded.len() {
            let mut body = Body::default();
            encoded.decode(&module, number, ecsel_reader::MetadataLevel::Full, &mut body, &mut scratch)?;
            cfg.compute(&body);
            check_dominance(&body, &cfg, &mut Default::default())?;
            bodies.push(body);
        }
        Ok(Self { module, bodies })
    }

    pub fn run(&self, body: &Body, arguments: &[Datum]) -> Result<Behaviour, Stop> {
        Interpreter { module: &self.module, bodies: &Vec::from_iter(&self.bodies), undef_seed: 0 }.run(body, arguments)
    }
}

/// One version of each function of a module.
#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    pub module: &'a Module,
    pub bodies: &'a [&'a Body],
    /// The seed for the bits of each undef.
    pub undef_seed: u64,
}

impl Interpreter<'_> {
    pub fn run(self, body: &Body, arguments: &[Datum]) -> Result<Behaviour, Stop> {
        Machine::new(self).run(body, arguments)
    }
}
