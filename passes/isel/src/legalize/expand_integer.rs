//! Integer expansion: operations on integers that consist of several 64-bit words.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Flags, Predicate, Type};

const WORD: Type = Type::I64;

impl Builder<'_> {
    /// Returns the words of `value`, least significant first. An integer of at most 64 bits is its own only word.
    pub(super) fn split_into_words(&mut self, value: SdValue) -> Values {
        let count = self.type_of(value).bits() as usize / 64;
        match self.dag.op(value) {
            _ if count <= 1 => Values::from_elem(value, 1),
            Op::Pieces => self.dag.operands(value).collect(),
            Op::Bytes => {
                let bytes = self.dag.constant_bytes(value).to_vec();
                bytes.as_chunks().0.iter().map(|&word| self.int(WORD, u64::from_le_bytes(word))).collect()
            }
            _ => Values::from_elem(self.undef(WORD), count),
        }
    }

    /// Expands `operation` into operations on words. Returning `None` selects the generic expansion.
    pub(super) fn expand_integer(&mut self, operation: Operation) -> Option<SdValue> {
        let Operation { op, ty, payload, operands, .. } = operation;
        let first = usize::from(op == Op::Select);
        if !self.type_of(operands[first]).is_int() && op != Op::Select {
            return None;
        }
        let (count, zero) = (ty.bits() as usize / 64, self.int(WORD, 0));
        let mut a = self.split_into_words(operands[first]);
        let b = operands.get(first + 1).map(|&second| self.split_into_words(second)).unwrap_or_default();
        let words: Values = match op {
            Op::Trunc if count <= 1 => return Some(self.any_ext_or_trunc(a[0], ty)),
            Op::Trunc => a[..count].into(),
            Op::ZExt | Op::SExt | Op::AnyExt => {
                a[0] = self.ext_or_trunc(op, a[0], WORD);
                let fill = if op == Op::SExt { self.sign_mask(a[a.len() - 1]) } else { zero };
                a.resize(count, fill);
                a
            }
            Op::And | Op::Or | Op::Xor => a.iter().zip(&b).map(|(&a, &b)| self.binary(op, a, b)).collect(),
            Op::Select => a.iter().zip(&b).map(|(&a, &b)| self.select(operands[0], a, b)).collect(),
            Op::Add => self.build_carry_chain([Op::Add, Op::AddC, Op::AddE], &a, &b),
            Op::Sub => self.build_carry_chain([Op::Sub, Op::SubC, Op::SubE], &a, &b),
            Op::Mul => self.multiply_words(&a, &b),
            Op::Shl | Op::LShr | Op::AShr => self.shift_words(op, a, b[0]),
            Op::ICmp => return Some(self.compare_words(payload.into(), &a, &b)),
            Op::Bswap | Op::BitReverse => a.iter().rev().map(|&word| self.unary(op, word)).collect(),
            Op::Ctlz | Op::Cttz | Op::Ctpop => {
                let total = self.count_bits_in_words(op, a);
                return Some(self.zext(total, ty));
            }
            Op::UDiv if count == 2 => return Some(self.libcall("__udivti3", ty, operands)),
            Op::SDiv if count == 2 => return Some(self.libcall("__divti3", ty, operands)),
            Op::URem if count == 2 => return Some(self.libcall("__umodti3", ty, operands)),
            Op::SRem if count == 2 => return Some(self.libcall("__modti3", ty, operands)),
            _ => return None,
        };
        Some(self.build_pieces(ty, &words))
    }

    /// Adds or subtracts with the three given operations: without carry, with carry-out, and with carry-in and
    /// carry-out.
    fn build_carry_chain(&mut self, [without_carry, first, next]: [Op; 3], a: &[SdValue], b: &[SdValue]) -> Values {
        let is_zero = |word| self.constant(word) == Some(0);
        // A word in which one operand is zero produces no carry.
        let carry_free_count =
            a.iter().zip(b).take_while(|&(&a, &b)| is_zero(b) || without_carry == Op::Add && is_zero(a)).count();
        let (mut words, last) = (Values::new(), a.len() - 1);
        if !self.legality.has(first, WORD) {
            return self.build_carry_chain_by_comparison(without_carry, a, b);
        }
        for (index, (&a, &b)) in a.iter().zip(b).enumerate() {
            words.push(match index {
                _ if index < carry_free_count || carry_free_count == last => self.binary(without_carry, a, b),
                _ if index == carry_free_count => self.binary(first, a, b),
                _ => self.build_node(next, WORD, &[a, b, words[index - 1].second()]),
            });
        }
        words
    }

    /// Adds or subtracts on a target without a carry flag: each carry is computed by a comparison.
    fn build_carry_chain_by_comparison(&mut self, op: Op, a: &[SdValue], b: &[SdValue]) -> Values {
        let (mut words, mut carry) = (Values::new(), self.int(WORD, 0));
        for (&a, &b) in a.iter().zip(b) {
            let (mut word, addends) = (a, [b, carry]);
            carry = self.int(WORD, 0);
            for addend in addends {
                if self.constant(addend) != Some(0) {
                    let next = self.binary(op, word, addend);
                    let wraps = self.compare(Predicate::ULT, if op == Op::Add { next } else { word }, addend);
                    let wraps = self.zext(wraps, WORD);
                    (word, carry) = (next, self.or(carry, wraps));
                }
            }
            words.push(word);
        }
        words
    }

    /// Schoolbook multiplication, truncated to the length of the operands.
    fn multiply_words(&mut self, a: &[SdValue], b: &[SdValue]) -> Values {
        let (count, zero) = (a.len(), self.int(WORD, 0));
        let is_extended = |this: &Self, words: &[SdValue]| {
            this.dag.is(words[1], Op::AShr)
                && this.operand(words[1], 0) == words[0]
                && this.constant(this.operand(words[1], 1)) == Some(63)
        };
        if count == 2 && is_extended(self, a) && is_extended(self, b) {
            return [Op::Mul, Op::MulHiS].into_iter().map(|op| self.binary(op, a[0], b[0])).collect();
        }
        let mut sum = Values::from_elem(zero, count);
        for (row, &factor) in b.iter().enumerate() {
            let (mut lows, mut highs) = (Values::from_elem(zero, count), Values::from_elem(zero, count));
            for (index, &word) in (row..count).zip(a) {
                if index + 1 == count || [word, factor].iter().any(|&side| self.constant(side) == Some(0)) {
                    lows[index] = self.mul(word, factor);
                } else {
                    let product = self.binary(Op::UMulLoHi, word, factor);
                    [lows[index], highs[index + 1]] = self.results(product);
                }
            }
            for addend in [lows, highs] {
                sum = self.build_carry_chain([Op::Add, Op::AddC, Op::AddE], &sum, &addend);
            }
        }
        sum
    }

    /// Shifts by whole words, one power of two at a time, and then by the remaining bits.
    fn shift_words(&mut self, op: Op, mut words: Values, amount: SdValue) -> Values {
        let count = words.len();
        let fill = if op == Op::AShr { self.sign_mask(words[count - 1]) } else { self.int(WORD, 0) };
        // A left shift is a right shift of the reversed words, with the operands of the funnel shifts swapped.
        if op == Op::Shl {
            words.reverse();
        }
        for step in (0..usize::BITS).map(|bit| 1usize << bit).take_while(|&step| step < count) {
            let bit = self.binary_imm(Op::And, amount, 64 * step as i64);
            let moves = self.compare_imm(Predicate::NE, bit, 0);
            for index in 0..count {
                words[index] = self.select(moves, words.get(index + step).copied().unwrap_or(fill), words[index]);
            }
        }
        let within = self.binary_imm(Op::And, amount, 63);
        for index in 0..count {
            words[index] = match words.get(index + 1).filter(|&&next| next != fill) {
                Some(&next) if op == Op::Shl => self.build_node(Op::FShl, WORD, &[words[index], next, within]),
                Some(&next) => self.build_node(Op::FShr, WORD, &[next, words[index], within]),
                None if words[index] == fill => fill,
                None if op == Op::AShr && index + 1 < count => {
                    self.build_node(Op::FShr, WORD, &[fill, words[index], within])
                }
                None => self.binary(op, words[index], within),
            };
        }
        if op == Op::Shl {
            words.reverse();
        }
        words
    }

    fn compare_words(&mut self, predicate: Predicate, a: &[SdValue], b: &[SdValue]) -> SdValue {
        let top = a.len() - 1;
        if predicate.is_equality() {
            let mut differences = self.int(WORD, 0);
            for (&a, &b) in a.iter().zip(b) {
                let difference = self.xor(a, b);
                differences = self.or(differences, difference);
            }
            return self.compare_imm(predicate, differences, 0);
        }
        // Against these bounds, the lower words cannot affect the result.
        let bound = if matches!(predicate.unsigned(), Predicate::ULT | Predicate::UGE) { 0 } else { u64::MAX };
        if b[..top].iter().all(|&word| self.constant(word) == Some(bound)) {
            return self.compare(predicate, a[top], b[top]);
        }
        let mut result = self.compare(predicate.unsigned(), a[0], b[0]);
        for index in 1..=top {
            let same = self.compare(Predicate::EQ, a[index], b[index]);
            let word_result =
                self.compare(if index == top { predicate } else { predicate.unsigned() }, a[index], b[index]);
            result = self.select(same, result, word_result);
        }
        result
    }

    fn count_bits_in_words(&mut self, op: Op, mut words: Values) -> SdValue {
        // Start at the word with the lowest priority.
        if op == Op::Cttz {
            words.reverse();
        }
        let mut total = self.unary(op, words[0]);
        for &word in &words[1..] {
            let word_count = self.build_operation(Operation {
                op,
                ty: WORD,
                flags: Flags::EDGE_IS_POISON,
                payload: 0,
                operands: &[word],
            });
            total = if op == Op::Ctpop {
                self.add(total, word_count)
            } else {
                let (is_zero, beyond) = (self.compare_imm(Predicate::EQ, word, 0), self.binary_imm(Op::Add, total, 64));
                self.select(is_zero, beyond, word_count)
            };
        }
        total
    }
}
