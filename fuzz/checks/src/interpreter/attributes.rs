//! Checks the attributes of calls, parameters and results while a call is active.

use super::machine::{Machine, Operand};
use super::memory::NULL_PAGE_SIZE;
use super::{Datum, Stop, require};
use ecsel_ir::*;
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AccessKind {
    Read,
    Write,
}

/// The restricted parameters that a pointer is based on, as one bit for each entry of `Restrictions::params`.
#[derive(Clone, Copy)]
pub(super) struct Provenance {
    certain: u64,
    possible: u64,
}

impl Provenance {
    pub const NONE: Self = Self { certain: 0, possible: 0 };
    /// Memory and integers do not track provenance, so no violation is reported for a pointer that came from them.
    pub const UNKNOWN: Self = Self { certain: 0, possible: u64::MAX };
}

/// The stack protector level and the stack probes of a function, which an `alloca` must not lose through inlining.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameHardening {
    protector_level: Option<usize>,
    has_probes: bool,
}

impl FrameHardening {
    pub fn new(attributes: &FunctionAttributes) -> Self {
        let levels = [FunctionFlags::SSP, FunctionFlags::SSPSTRONG, FunctionFlags::SSPREQ];
        let protector_level = levels.into_iter().rposition(|level| attributes.flags.contains(level));
        Self { protector_level, has_probes: attributes.string("probe-stack").is_some() }
    }

    /// The hardening that both have.
    pub fn meet(self, other: Self) -> Self {
        let protector_level = self.protector_level.min(other.protector_level);
        Self { protector_level, has_probes: self.has_probes && other.has_probes }
    }
}

/// How one byte has been accessed during a call with a `noalias` parameter.
#[derive(Default)]
struct ByteAccesses {
    through_param: bool,
    through_other: bool,
    is_written: bool,
}

/// A parameter of an active call that restricts the pointers which are based on it.
struct ParamRestriction {
    flags: ParamFlags,
    first_local_object: usize,
    accesses: HashMap<u64, ByteAccesses>,
}

/// The memory effects of an active call. Objects from `first_local_object` on were allocated during it.
struct CallRestriction {
    flags: FunctionFlags,
    first_local_object: usize,
    argument_objects: Vec<usize>,
    /// The length of `Restrictions::params` before the call.
    outer_param_count: usize,
}

#[derive(Default)]
pub(super) struct Restrictions {
    calls: Vec<CallRestriction>,
    params: Vec<ParamRestriction>,
}

const RESTRICTING_FLAGS: ParamFlags = ParamFlags::NOALIAS
    .union(ParamFlags::NOCAPTURE)
    .union(ParamFlags::READONLY)
    .union(ParamFlags::READNONE)
    .union(ParamFlags::WRITEONLY);

impl Restrictions {
    pub fn check_access(
        &mut self,
        object: usize,
        addresses: &Range<u64>,
        kind: AccessKind,
        provenance: Provenance,
    ) -> Result<(), Stop> {
        let (function_flag, param_flags) = match kind {
            AccessKind::Read => (FunctionFlags::READS_NOTHING, ParamFlags::READNONE | ParamFlags::WRITEONLY),
            AccessKind::Write => (FunctionFlags::WRITES_NOTHING, ParamFlags::READNONE | ParamFlags::READONLY),
        };
        for call in self.calls.iter().filter(|call| object < call.first_local_object) {
            let is_reachable =
                !call.flags.contains(FunctionFlags::ARGUMENT_MEMORY_ONLY) || call.argument_objects.contains(&object);
            require(is_reachable && !call.flags.contains(function_flag), "a call violates its memory attribute")?;
        }
        for (bit, param) in self.params.iter_mut().enumerate().filter(|(_, param)| object < param.first_local_object) {
            let [is_based, may_be_based] = [provenance.certain, provenance.possible].map(|bits| bits >> bit & 1 != 0);
            require(!is_based || !param.flags.intersects(param_flags), "an access violates a parameter attribute")?;
            for address in addresses.clone().filter(|_| param.flags.contains(ParamFlags::NOALIAS)) {
                let byte = param.accesses.entry(address).or_default();
                byte.through_param |= is_based;
                byte.through_other |= !may_be_based;
                byte.is_written |= kind == AccessKind::Write;
                require(!(byte.through_param && byte.through_other && byte.is_written), "noalias is violated")?;
            }
        }
        Ok(())
    }

    /// Checks that a pointer with `provenance` may be stored in `object`.
    pub fn check_capture(&self, provenance: Provenance, object: usize) -> Result<(), Stop> {
        let is_violated = |(bit, param): (usize, &ParamRestriction)| {
            provenance.certain >> bit & 1 != 0
                && param.flags.contains(ParamFlags::NOCAPTURE)
                && object < param.first_local_object
        };
        require(!self.params.iter().enumerate().any(is_violated), "a captures(none) parameter is captured")
    }

    /// Removes the bits of the calls that are not active.
    fn clear_inactive_bits(&self, provenance: Provenance) -> Provenance {
        let active = low_mask(self.params.len() as u32);
        Provenance { certain: provenance.certain & active, possible: provenance.possible & active }
    }
}

impl Machine<'_> {
    /// Applies the attributes that make `value` poison, and checks those that make it undefined behaviour.
    fn apply_value_attributes(
        &self,
        attributes: ParamAttributes,
        value: &mut Operand,
        function_flags: FunctionFlags,
    ) -> Result<(), Stop> {
        if let Some(address) = value.datum.word() {
            // On `byval`, the alignment is that of the copy.
            let align = attributes.align.filter(|_| !attributes.flags.contains(ParamFlags::BYVAL)).unwrap_or_default();
            if address == 0 && attributes.flags.contains(ParamFlags::NONNULL) || !address.is_multiple_of(align.bytes())
            {
                value.datum = Datum::Poison;
            }
        }
        if attributes.dereferenceable != 0 {
            let start = value.get_word()?;
            let addresses = start..start.saturating_add(attributes.dereferenceable);
            if addresses.end > NULL_PAGE_SIZE || !function_flags.contains(FunctionFlags::NULL_POINTER_IS_VALID) {
                self.memory.find_enclosing_object(&addresses)?;
            }
        }
        require(
            !attributes.flags.contains(ParamFlags::NOUNDEF) || !value.datum.has_poison(),
            "poison is passed as noundef",
        )
    }

    /// Runs `execute` on `arguments` under the attribute lists of a call site and of its callee.
    pub fn call_with_attributes(
        &mut self,
        lists: [&AttributeList; 2],
        mut arguments: Vec<Operand>,
        execute: impl FnOnce(&mut Self, Vec<Operand>) -> Result<Operand, Stop>,
    ) -> Result<Operand, Stop> {
        let (flags, first_local_object) =
            (lists[0].function.flags | lists[1].function.flags, self.memory.objects.len());
        let outer_param_count = self.restrictions.params.len();
        arguments
            .iter_mut()
            .for_each(|argument| argument.provenance = self.restrictions.clear_inactive_bits(argument.provenance));
        for (index, argument) in arguments.iter_mut().enumerate() {
            lists.iter().try_for_each(|list| self.apply_value_attributes(list.param(index), argument, flags))?;
            let (flags, bit) =
                (lists[0].param(index).flags | lists[1].param(index).flags, self.restrictions.params.len());
            if flags.intersects(RESTRICTING_FLAGS) && !flags.contains(ParamFlags::BYVAL) && bit < u64::BITS as usize {
                argument.provenance.certain |= 1 << bit;
                argument.provenance.possible |= 1 << bit;
                self.restrictions.params.push(ParamRestriction { flags, first_local_object, accesses: HashMap::new() });
            }
        }
        let argument_objects =
            arguments.iter().filter_map(|argument| self.memory.find_object(argument.datum.word()?)).collect();
        self.restrictions.calls.push(CallRestriction {
            flags,
            first_local_object,
            argument_objects,
            outer_param_count,
        });

        let outcome = execute(self, arguments);

        let call = self.restrictions.calls.pop().expect("each call pops its own entry");
        let own_params = self.restrictions.params.split_off(call.outer_param_count);
        let mut result = match outcome {
            Err(Stop::Thrown(_)) if flags.contains(FunctionFlags::NOUNWIND) => {
                Err(Stop::Undefined("a nounwind call unwinds"))
            }
            outcome => outcome,
        }?;
        require(!flags.contains(FunctionFlags::NORETURN), "a noreturn call returns")?;
        let is_captured = |(param, bit): (&ParamRestriction, usize)| {
            param.flags.contains(ParamFlags::NOCAPTURE) && result.provenance.certain >> bit & 1 != 0
        };
        require(
            !own_params.iter().zip(outer_param_count..).any(is_captured),
            "a captures(none) parameter is returned",
        )?;
        result.provenance = self.restrictions.clear_inactive_bits(result.provenance);
        lists.iter().try_for_each(|list| self.apply_value_attributes(list.result, &mut result, flags))?;
        Ok(result)
    }
}
