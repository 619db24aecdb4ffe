//! Generates arithmetic on boundary values, which uniformly random inputs would rarely reach.

use super::operations::Value;
use super::program::{I64, Writer};
use super::statements::I1;

impl Writer<'_> {
    /// Returns an integer that at run time is often close to the minimum or maximum of its signed or unsigned range.
    fn emit_boundary_integer(&mut self) -> Value {
        let (word, condition) = (self.pick_integer(), self.emit_condition());
        let (ty, small) = (word.ty, self.emit_value_below(4));
        let end =
            self.generator.constant(ty, |rng| [0, -1, 1 << (ty.bits - 1), (1 << (ty.bits - 1)) - 1][rng.usize(..4)]);
        let near = self.generator.resize("zext", small, ty);
        let near = self.generator.binary("xor", &near, &end);
        self.generator.emit(ty, format_args!("select {condition}, {near}, {word}"))
    }

    /// Emits a division by a constant. The dividend is a multiple of the divisor or one less, where an inexact
    /// reciprocal fails first.
    pub fn emit_constant_division(&mut self) {
        let (word, sign) = (self.emit_boundary_integer(), self.generator.pick_word("s u"));
        let word = self.generator.resize("sext", word.clone(), I64.int(word.ty.bits.max(8)));
        let (ty, op, below) = (word.ty, self.generator.pick_word("div rem"), self.generator.rng.u8(..2));
        let max = 1 << self.generator.rng.u32(2..ty.bits);
        let divisor = self.generator.constant(ty, |rng| rng.i128(2..max) * [1, 1, -1][rng.usize(..3)]);
        let rest = self.generator.binary(&format!("{sign}rem"), &word, &divisor);
        let multiple = self.generator.binary("sub", &word, &rest);
        let dividend = self.generator.emit(ty, format_args!("sub {multiple}, {below}"));
        let result = self.generator.binary(&format!("{sign}{op}"), &dividend, &divisor);
        self.record_result(result);
    }

    /// Emits a truncation of a value at the boundary of the narrow type, and uses that depend on its sign.
    pub fn emit_truncation(&mut self) {
        let (ty, hash, shift) = (
            I64.int(self.generator.pick(&[8, 16, 32, 32])),
            self.read_variable(0),
            self.generator.pick_word("lshr ashr"),
        );
        let amount = 63 - ty.bits + self.generator.rng.u32(..3);
        let shifted = self.generator.emit(I64, format_args!("{shift} {hash}, {amount}"));
        let narrow = self.generator.cast("trunc", &shifted, ty);
        let (compared, extension) = (self.generator.compare(&narrow), self.generator.pick_word("zext sext"));
        let wide = self.generator.cast(extension, &narrow, I64);
        [compared, wide].into_iter().for_each(|value| self.record_result(value));
    }

    /// Emits an `nsw` or `nuw` operation whose poison is discarded by a select, and the same operation without the
    /// flag.
    pub fn emit_guarded_arithmetic(&mut self) {
        let a = self.emit_boundary_integer();
        let is_small = a.ty.bits > 3 && self.generator.rng.bool();
        let b = if is_small {
            self.generator.constant(a.ty, |rng| rng.i128(1..8))
        } else {
            self.generator.pick_operand(a.ty)
        };
        let (ty, op, sign) = (a.ty, self.generator.pick_word("add sub mul mul"), self.generator.pick_word("s u"));
        let flagged = self.generator.binary(&format!("{op} n{sign}w"), &a, &b);
        let pair = self
            .generator
            .emit(ty, format_args!("call {{{ty}, i1}} @llvm.{sign}{op}.with.overflow.{ty}({a}, {b})"))
            .name;
        let overflows = self.generator.emit(I1, format_args!("extractvalue {{{ty}, i1}} {pair}, 1"));
        let safe = self.generator.emit(ty, format_args!("select {overflows}, {a}, {flagged}"));
        let unflagged = self.generator.binary(op, &a, &b);
        let grew = self.generator.emit(I1, format_args!("icmp {sign}gt {unflagged}, {}", a.name));
        let undone = if is_small { self.generator.binary(&format!("{sign}div"), &unflagged, &b) } else { unflagged };
        let extension = self.generator.pick_word("zext sext");
        let wide = self.generator.resize(extension, undone, I64);
        [safe, grew, wide].into_iter().for_each(|value| self.record_result(value));
    }
}
