//! The legal types of a target, and the legalize action of each operation on them.

use crate::{AbiRules, TargetInfo};
use ecsel_codegen::Op;
use ecsel_ir::Type;

/// How to legalize an operation on legal types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Legal,
    /// Perform it in a wider type.
    Promote,
    /// Expand it to other operations, to a libcall or to scalar operations, whichever the legalizer implements.
    Expand,
    Libcall,
    Scalarize,
    /// Call the target's `lower_custom`.
    Custom,
}

/// How to represent a value of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeAction {
    Legal,
    /// As a value of this type, which has wider integer lanes. The extra bits are undefined.
    Promote(Type),
    /// As 64-bit words, least significant first.
    Expand,
    /// As a vector with the same lane count and any lane width, each lane all ones or all zeros. Across blocks it has
    /// this type.
    Mask(Type),
    /// As a vector of this type, which has more lanes.
    Widen(Type),
    /// As two vectors of this type.
    Split(Type),
    /// As its only lane.
    Scalarize,
}

const HASH_SLOT_COUNT: usize = 128;
const OP_COUNT: usize = Op::ALL.len();

/// The legalization tables of a target for one set of features.
pub struct Legality {
    /// The features that the tables were computed for.
    features: Option<u64>,
    /// The multiplier of a perfect hash of the legal types. Each entry of `slots` is a type and its row in `actions`.
    multiplier: u32,
    slots: [(Type, u8); HASH_SLOT_COUNT],
    types: Vec<Type>,
    actions: Vec<[Action; OP_COUNT]>,
    /// The widths of the narrowest and the widest vector register; zero if there are none.
    pub min_vector_bits: u32,
    pub max_vector_bits: u32,
    pub abi: AbiRules,
    /// A misaligned access is slow enough that it is split into aligned accesses.
    pub is_strictly_aligned: bool,
    /// The target has load-pair and store-pair instructions.
    pub has_pairs: bool,
    /// The exclusive bound on the magnitude of the offset of a pre-indexed or post-indexed access; zero if there are
    /// none.
    pub max_index_offset: u64,
}

impl Default for Legality {
    fn default() -> Self {
        let (types, actions) = Default::default();
        let slots = [(Type::METADATA, 0); HASH_SLOT_COUNT];
        Self {
            features: None,
            multiplier: 0x9e37_79b1,
            slots,
            types,
            actions,
            min_vector_bits: 0,
            max_vector_bits: 0,
            abi: AbiRules::default(),
            is_strictly_aligned: false,
            has_pairs: false,
            max_index_offset: 0,
        }
    }
}

impl Legality {
    /// Makes these the tables of `target` with `features`, unless they already are. A `Legality` serves one target.
    #[inline]
    pub fn update(&mut self, target: &(impl TargetInfo + ?Sized), features: u64) {
        if self.features != Some(features) {
            target.initialize_legality(features, self);
            self.features = Some(features);
        }
    }

    /// Declares the legal `types`. Operations that only move a value default to `Legal`, and all others to `Expand`.
    pub fn set_types(&mut self, types: &[Type]) {
        use Op::*;
        *self = Self::default();
        let mut row = [Action::Expand; OP_COUNT];
        for op in [Constant, Bytes, Undef, Address, Phi, Result, Freeze, Load, Machine, Effect, Select, Bitcast] {
            row[op as usize] = Action::Legal;
        }
        self.types = [&[Type::VOID], types].concat();
        self.actions = vec![row; self.types.len()];
        self.actions[0] = [Action::Legal; OP_COUNT];
        let widths = || types.iter().filter(|ty| ty.is_vector()).map(|ty| ty.bits());
        (self.min_vector_bits, self.max_vector_bits) = (widths().min().unwrap_or(0), widths().max().unwrap_or(0));
        loop {
            self.slots.fill((Type::METADATA, 0));
            for (row, &ty) in self.types.iter().enumerate() {
                self.slots[self.get_hash_slot(ty)] = (ty, row as u8);
            }
            if self.types.iter().all(|&ty| self.is_legal(ty)) {
                return;
            }
            self.multiplier = self.multiplier.wrapping_mul(0x0019_660d).wrapping_add(2);
        }
    }

    /// Sets `action` for each of `ops` on each of `types`. Illegal types are ignored.
    pub fn set(&mut self, action: Action, ops: &[Op], types: &[Type]) {
        for &ty in types {
            if let Some(row) = self.find_row(ty) {
                ops.iter().for_each(|&op| self.actions[row][op as usize] = action);
            }
        }
    }

    #[inline(always)]
    fn get_hash_slot(&self, ty: Type) -> usize {
        (ty.to_bits().wrapping_mul(self.multiplier) >> (32 - HASH_SLOT_COUNT.ilog2())) as usize
    }

    #[inline(always)]
    fn find_row(&self, ty: Type) -> Option<usize> {
        let (found, row) = self.slots[self.get_hash_slot(ty)];
        (found == ty).then_some(row.into())
    }

    #[inline(always)]
    pub fn is_legal(&self, ty: Type) -> bool {
        self.find_row(ty).is_some()
    }

    /// Returns the action for `op` with the result or operand type `ty`; `Expand` if `ty` is illegal.
    #[inline(always)]
    pub fn action(&self, op: Op, ty: Type) -> Action {
        self.find_row(ty).map_or(Action::Expand, |row| self.actions[row][op as usize])
    }

    /// Whether `op` on `ty` is legal or custom.
    pub fn has(&self, op: Op, ty: Type) -> bool {
        matches!(self.action(op, ty), Action::Legal | Action::Custom)
    }

    pub fn type_action(&self, ty: Type) -> TypeAction {
        let (lane, lanes, bits) = (ty.scalar(), ty.lanes(), ty.scalar_bits());
        if self.is_legal(ty) {
            TypeAction::Legal
        } else if !ty.is_vector() {
            match [Type::I8, Type::I16, Type::I32, Type::I64]
                .into_iter()
                .find(|&wide| wide.bits() > bits && self.is_legal(wide))
            {
                Some(wide) => TypeAction::Promote(wide),
                None if bits.is_multiple_of(64) => TypeAction::Expand,
                None => TypeAction::Promote(Type::int(bits.next_multiple_of(64))),
            }
        } else if lanes == 1 {
            TypeAction::Scalarize
        } else if bits == 1 {
            let width = self.min_vector_bits / lanes.next_power_of_two();
            TypeAction::Mask(Type::int(width.clamp(8, 64)).vector(lanes))
        } else if lane.is_int() && bits < 64 && !matches!(bits, 8 | 16 | 32) {
            TypeAction::Promote(Type::int(bits.next_power_of_two().max(8)).vector(lanes))
        } else if !lanes.is_power_of_two() {
            TypeAction::Widen(lane.vector(lanes.next_power_of_two()))
        } else if ty.bits() < self.min_vector_bits && self.is_legal(lane.vector(self.min_vector_bits / bits)) {
            TypeAction::Widen(lane.vector(self.min_vector_bits / bits))
        } else {
            TypeAction::Split(lane.vector(lanes / 2))
        }
    }

    /// Returns the type and the number of the registers that hold a value of `ty` across blocks and in calls.
    #[inline]
    pub fn parts(&self, mut ty: Type) -> (Type, usize) {
        let mut count = 1;
        while !self.is_legal(ty) {
            (ty, count) = match self.type_action(ty) {
                TypeAction::Promote(wide) | TypeAction::Mask(wide) | TypeAction::Widen(wide) => (wide, count),
                TypeAction::Split(half) => (half, 2 * count),
                TypeAction::Expand => (Type::I64, count * ty.bits() as usize / 64),
                TypeAction::Scalarize | TypeAction::Legal => (ty.scalar(), count),
            };
        }
        (ty, count)
    }
}
