//! Wrapping ranges of integers of at most 64 bits, with their transfer functions.

use crate::{Opcode, Predicate, low_mask};

/// The non-empty set of the values from `start` to `start + span` inclusive, modulo `mask + 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConstantRange {
    start: u64,
    span: u64,
    mask: u64,
}

impl ConstantRange {
    /// Returns the range of all values. `mask` has one bit set for each bit of the type.
    #[inline]
    pub fn full(mask: u64) -> Self {
        Self { start: 0, span: mask, mask }
    }

    /// Returns the range from `first` to `last` inclusive, which wraps around if `last` is smaller.
    #[inline]
    pub fn new(first: u64, last: u64, mask: u64) -> Self {
        Self { start: first & mask, span: last.wrapping_sub(first) & mask, mask }
    }

    #[inline]
    pub(crate) fn mask(self) -> u64 {
        self.mask
    }

    #[inline]
    pub fn get_single_element(self) -> Option<u64> {
        (self.span == 0).then_some(self.start)
    }

    #[inline]
    pub fn contains(self, value: u64) -> bool {
        value.wrapping_sub(self.start) & self.mask <= self.span
    }

    #[inline]
    pub fn size_minus_one(self) -> u64 {
        self.span
    }

    /// Adds `offset` to every value.
    #[inline]
    #[must_use]
    pub fn add_offset(self, offset: u64) -> Self {
        Self { start: self.start.wrapping_add(offset) & self.mask, ..self }
    }

    /// Returns the unsigned minimum and maximum.
    #[inline]
    pub fn get_unsigned_bounds(self) -> (u64, u64) {
        if self.span <= self.mask - self.start { (self.start, self.start + self.span) } else { (0, self.mask) }
    }

    /// Returns the offset that maps signed order to unsigned order.
    #[inline]
    fn get_sign_bit(self) -> u64 {
        self.mask ^ self.mask >> 1
    }

    /// Returns the offset that maps the order of `predicate` to unsigned order.
    #[inline]
    fn get_order_bias(self, predicate: Predicate) -> u64 {
        if predicate.is_signed() { self.get_sign_bit() } else { 0 }
    }

    /// Returns a range of every `x` for which `x predicate y` is true for some `y` in `self`. If there is no such `x`,
    /// the result is arbitrary, because a range cannot be empty.
    #[must_use]
    pub fn get_allowed_icmp_region(self, predicate: Predicate) -> Self {
        let (mask, bias) = (self.mask, self.get_order_bias(predicate));
        let (min, max) = self.add_offset(bias).get_unsigned_bounds();
        match predicate.unsigned() {
            Predicate::EQ => self,
            Predicate::NE if self.span == 0 => Self::new(self.start.wrapping_add(1), self.start.wrapping_sub(1), mask),
            Predicate::ULT => Self::new(0, max.wrapping_sub(1), mask),
            Predicate::ULE => Self::new(0, max, mask),
            Predicate::UGT => Self::new(min.wrapping_add(1), mask, mask),
            Predicate::UGE => Self::new(min, mask, mask),
            _ => Self::full(mask),
        }
        .add_offset(bias)
    }

    /// Returns the result of `x predicate y` if it is the same for all `x` in `self` and all `y` in `other`.
    pub fn compare(self, predicate: Predicate, other: Self) -> Option<bool> {
        let bias = self.get_order_bias(predicate);
        let (min, max) = self.add_offset(bias).get_unsigned_bounds();
        let (other_min, other_max) = other.add_offset(bias).get_unsigned_bounds();
        let may_be_equal = self.contains(other.start) || other.contains(self.start);
        let outcomes = u8::from(may_be_equal) | u8::from(max > other_min) << 1 | u8::from(min < other_max) << 2;
        evaluate_predicate(predicate, outcomes)
    }

    /// Returns a range that contains the intersection of `self` and `other`.
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        let clip = |inner: Self, outer: Self| {
            let max_span = outer.span - (inner.start.wrapping_sub(outer.start) & outer.mask);
            Self { span: inner.span.min(max_span), ..inner }
        };
        match (self.contains(other.start), other.contains(self.start)) {
            (true, false) => clip(other, self),
            (false, true) => clip(self, other),
            _ if self.span <= other.span => self,
            _ => other,
        }
    }

    /// Returns a range that contains both `self` and `other`.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let extend = |first: Self, second: Self| {
            let span = (second.start.wrapping_sub(first.start) & first.mask).saturating_add(second.span);
            Self { span: span.max(first.span).min(first.mask), ..first }
        };
        std::cmp::min_by_key(extend(self, other), extend(other, self), |range| range.span)
    }

    #[inline]
    fn add_range(self, other: Self) -> Self {
        Self { span: self.span.saturating_add(other.span).min(self.mask), ..self.add_offset(other.start) }
    }

    #[inline]
    fn negate(self) -> Self {
        Self { start: self.start.wrapping_add(self.span).wrapping_neg() & self.mask, ..self }
    }

    /// The transfer function of `opcode`, for a result of `width` bits. A unary operation ignores `right`. The result
    /// does not depend on poison flags.
    #[inline(always)]
    pub fn apply(opcode: Opcode, width: u32, left: Self, right: Self) -> Self {
        use Opcode::*;
        let mask = low_mask(width);
        let ((min, max), (right_min, right_max)) = (left.get_unsigned_bounds(), right.get_unsigned_bounds());
        let between = |first, last| Self::new(first, last, mask);
        let shift_amount = right.get_single_element().filter(|&amount| amount < width.into());
        match (opcode, shift_amount) {
            (Add, _) => left.add_range(right),
            (Sub, _) => left.add_range(right.negate()),
            (Mul, _) => match max.checked_mul(right_max) {
                Some(product) if product <= mask => between(min * right_min, product),
                _ => Self::full(mask),
            },
            (And, _) => between(0, max.min(right_max)),
            (Or, _) => between(min.max(right_min), mask),
            (Shl, Some(amount)) if max <= mask >> amount => between(min << amount, max << amount),
            (LShr, Some(amount)) => between(min >> amount, max >> amount),
            (LShr | USubSat, _) => between(0, max),
            (UDiv, _) => between(0, max / right_min.max(1)),
            (URem, _) => between(0, max.min(right_max.wrapping_sub(1))),
            (UMin, _) => between(min.min(right_min), max.min(right_max)),
            (UMax, _) => between(min.max(right_min), max.max(right_max)),
            (ZExt, _) => between(min, max),
            (SExt, _) => {
                let bias = left.get_sign_bit();
                let (min, max) = left.add_offset(bias).get_unsigned_bounds();
                between(min.wrapping_sub(bias), max.wrapping_sub(bias))
            }
            (Trunc | PtrToInt | IntToPtr, _) if mask <= left.mask => {
                Self { start: left.start & mask, span: left.span.min(mask), mask }
            }
            (Ctlz | Cttz | Ctpop, _) => between(0, width.into()),
            (SCmp | UCmp, _) if width > 1 => between(mask, 1),
            _ => Self::full(mask),
        }
    }
}

/// Returns the result of `predicate` if it is the same for all possible `outcomes` of a comparison. `outcomes` has the
/// bits of a [`Predicate`] for equal, greater and less.
#[inline]
pub fn evaluate_predicate(predicate: Predicate, outcomes: u8) -> Option<bool> {
    if outcomes & !predicate.0 == 0 { Some(true) } else { (outcomes & predicate.0 == 0).then_some(false) }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::fold_int;

    pub(crate) const WIDTH: u32 = 3;

    /// Every pair of ranges of `WIDTH` bits, with every pair of their elements.
    pub(crate) fn generate_cases() -> impl Iterator<Item = (ConstantRange, ConstantRange, u64, u64)> {
        let generate_ranges = || (0..8).flat_map(|first| (0..8).map(move |last| ConstantRange::new(first, last, 7)));
        let generate_elements = move || {
            generate_ranges()
                .flat_map(|range| (0..8).filter(move |&value| range.contains(value)).map(move |value| (range, value)))
        };
        generate_elements().flat_map(move |(left, x)| generate_elements().map(move |(right, y)| (left, right, x, y)))
    }

    #[test]
    fn set_operations_and_comparisons_are_sound() {
        for (left, right, x, y) in generate_cases() {
            assert!(left.union(right).contains(x) && left.union(right).contains(y));
            assert!(x != y || left.intersection(right).contains(x));
            for &predicate in Predicate::ALL.iter().filter(|predicate| predicate.is_int()) {
                let is_true = fold_int(Opcode::ICmp, predicate.into(), WIDTH, 1, &[x, y]) == Some(1);
                assert_ne!(left.compare(predicate, right), Some(!is_true), "{left:?} {predicate:?} {right:?}");
                assert!(
                    !is_true || right.get_allowed_icmp_region(predicate).contains(x),
                    "{x} {predicate:?} {right:?}"
                );
            }
        }
    }
}
