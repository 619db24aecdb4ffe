//! Constants and constant expressions.

use super::Parser;
use crate::build::{ConstantPool, OperationBuilder, Result, Typed, ensure, types};
use ecsel_ir::*;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};
use smallvec::SmallVec;

/// The opcode of the binary operator `word`.
#[inline]
pub(super) fn binary_opcode(word: &[u8]) -> Option<Opcode> {
    Opcode::ALL[..=Opcode::FRem as usize].iter().copied().find(|opcode| opcode.name().as_bytes() == word)
}

#[inline]
pub(super) fn cast_opcode(word: &[u8]) -> Option<Opcode> {
    use Opcode::*;
    let word = if word == b"ptrtoaddr" { b"ptrtoint" } else { word };
    let casts =
        [ZExt, SExt, Trunc, PtrToInt, IntToPtr, Bitcast, FpTrunc, FpExt, FpToUi, FpToSi, UiToFp, SiToFp, AddrSpaceCast];
    casts.into_iter().find(|opcode| opcode.name().as_bytes() == word)
}

impl Parser<'_> {
    /// Parses the flags after an instruction's keyword.
    #[inline]
    pub(super) fn parse_flags(&mut self) -> Flags {
        let mut flags = Flags::NONE;
        while matches!(self.lexer.peek_byte(0), b'a'..=b's')
            && self.lexer.peek_byte(1).is_ascii_lowercase()
            && self.lexer.peek_byte(0) != b'p'
        {
            let word = self.lexer.peek_word();
            flags |= match word {
                b"nuw" => Flags::NUW,
                b"nsw" | b"nusw" => Flags::NSW,
                b"inbounds" => Flags::INBOUNDS | Flags::NSW,
                b"exact" => Flags::EXACT,
                b"disjoint" => Flags::DISJOINT,
                b"nneg" => Flags::NNEG,
                b"samesign" => Flags::SAMESIGN,
                b"fast" => Flags::FAST,
                b"reassoc" => Flags::REASSOC,
                b"nnan" => Flags::NNAN,
                b"ninf" => Flags::NINF,
                b"nsz" => Flags::NSZ,
                b"arcp" => Flags::ARCP,
                b"contract" => Flags::CONTRACT,
                b"afn" => Flags::AFN,
                _ => break,
            };
            self.lexer.advance(word.len());
        }
        flags
    }

    pub(super) fn parse_predicate(&mut self, is_int: bool) -> Result<Predicate> {
        let (floats, ints) = Predicate::ALL.split_at(16);
        self.lexer
            .eat_keyword(if is_int { ints } else { floats }, Predicate::name)
            .ok_or_else(|| self.lexer.create_expected_error("a predicate"))
    }

    pub(super) fn parse_global(&mut self) -> Result<Typed> {
        let start = self.lexer.position;
        if self.lexer.peek_byte(0) != b'@' {
            return Err(self.lexer.create_expected_error("a global"));
        }
        let ident = self.lexer.parse_ident(1)?;
        let global = self.index.globals.get(&ident).map(|&global| Typed::global(global));
        global.ok_or_else(|| {
            self.lexer.set_error_position(start, Fault::invalid(format_args!("@{ident} is not defined")))
        })
    }

    pub(super) fn parse_typed_constant(&mut self, pool: &mut ConstantPool) -> Result<Typed> {
        let ty = self.parse_type()?;
        self.parse_constant(ty, pool)
    }

    #[inline]
    pub(super) fn parse_constant(&mut self, ty: Type, pool: &mut ConstantPool) -> Result<Typed> {
        let (start, negative) = (self.lexer.position, self.lexer.peek_byte(0) == b'-');
        if ty.is_int()
            && let Some((magnitude, len)) = self.lexer.peek_decimal(negative.into())
        {
            self.lexer.advance(usize::from(negative) + len);
            let fill = if negative && magnitude != 0 { u64::MAX } else { 0 };
            return pool.get_number(ty, &[if negative { magnitude.wrapping_neg() } else { magnitude }], fill);
        }
        let constant = self.parse_nested(|parser| parser.parse_other_constant(ty, pool))?;
        constant.of_type(ty).map(|_| constant).map_err(|fault| self.lexer.set_error_position(start, fault))
    }

    fn parse_other_constant(&mut self, ty: Type, pool: &mut ConstantPool) -> Result<Typed> {
        let word = self.lexer.peek_word();
        let constant_kind = match word {
            [] if self.lexer.peek_byte(0) == b'@' => return self.parse_global(),
            [] if matches!(self.lexer.peek_byte(0), b'{' | b'[' | b'<') => return self.parse_aggregate(ty, pool),
            b"null" if ty.is_ptr() => Constant::Zero,
            b"false" if ty == Type::I1 => Constant::Zero,
            b"true" if ty == Type::I1 => Constant::Scalar(1),
            b"zeroinitializer" | b"none" => Constant::Zero,
            b"undef" => Constant::Undef,
            b"poison" => Constant::Poison,
            b"c" => {
                self.lexer.advance(1);
                return pool.get_packed(ty, 1, &self.lexer.parse_string()?);
            }
            [b'0'..=b'9' | b'-', ..] | [b'u' | b's', b'0', b'x', ..] if ty.is_int() => {
                return self.parse_wide_integer(ty, pool);
            }
            [] | [b'0'..=b'9' | b'-', ..] | [b'f', b'0', b'x', ..] if ty.is_float() => {
                let is_part = |&&byte: &&u8| byte.is_ascii_alphanumeric() || b".+-".contains(&byte);
                let mut len = self.lexer.rest().iter().take_while(is_part).count();
                if self.lexer.peek_byte(len) == b'(' {
                    len = memchr::memchr(b')', self.lexer.rest()).map_or(len, |end| end + 1);
                }
                let bits = std::str::from_utf8(&self.lexer.rest()[..len]).ok().and_then(|text| float_bits(ty, text));
                let bits = bits.ok_or_else(|| self.lexer.create_expected_error(&format!("a constant of type {ty}")))?;
                self.lexer.advance(len);
                return pool.get_number(ty, &[bits as u64, (bits >> 64) as u64], 0);
            }
            _ => return self.parse_expression(ty, pool),
        };
        self.lexer.advance(word.len());
        pool.get_filled(ty, constant_kind)
    }

    /// Parses an integer that is hexadecimal or wider than 64 bits.
    fn parse_wide_integer(&mut self, ty: Type, pool: &mut ConstantPool) -> Result<Typed> {
        let word = self.lexer.peek_word();
        let (digits, radix) = match word {
            [b'u' | b's', _, _, digits @ ..] => (digits, 16),
            _ => (word.strip_prefix(b"-").unwrap_or(word), 10),
        };
        let (mut words, capacity) = (vec![0u64], ty.bits().div_ceil(64) as usize);
        for &digit in digits {
            let mut carry = u64::from(
                (digit as char).to_digit(radix).ok_or_else(|| self.lexer.create_expected_error("an integer"))?,
            );
            for word in &mut words {
                let product = u128::from(*word) * u128::from(radix) + u128::from(carry);
                (*word, carry) = (product as u64, (product >> 64) as u64);
            }
            words.extend((carry != 0 && words.len() < capacity).then_some(carry));
        }
        if word[0] == b's' {
            return Err(Fault::unsupported("a signed hexadecimal integer (s0x)"));
        }
        if word[0] == b'-' {
            words.resize(capacity, 0);
            let mut carry = true;
            words.iter_mut().for_each(|word| (*word, carry) = (!*word).overflowing_add(carry.into()));
        }
        self.lexer.advance(word.len());
        pool.get_number(ty, &words, 0)
    }

    fn parse_aggregate(&mut self, ty: Type, pool: &mut ConstantPool) -> Result<Typed> {
        let is_angled = self.lexer.eat(b'<');
        let (close, is_valid) = match self.module.types.compound(ty) {
            Some(Compound::Struct { packed, .. }) => (b'}', *packed == is_angled && self.lexer.eat(b'{')),
            Some(Compound::Array { .. }) => (b']', !is_angled && self.lexer.eat(b'[')),
            _ => (b'>', is_angled),
        };
        types::check_value(&self.module.types, ty)?;
        ensure!(is_valid, "the brackets of a constant do not match its type, {ty}");
        let mut members = SmallVec::<[Typed; 16]>::new();
        self.parse_list(close, |parser| parser.parse_typed_constant(pool).map(|member| members.push(member)))?;
        if is_angled && close == b'}' {
            self.lexer.expect(b'>')?;
        }
        pool.get_aggregate(ty, &members)
    }

    fn parse_operands(&mut self, pool: &mut ConstantPool) -> Result<SmallVec<[Typed; 4]>> {
        let mut operands = SmallVec::new();
        self.parse_list(b')', |parser| {
            parser.lexer.eat_word("inrange");
            parser.parse_typed_constant(pool).map(|operand| operands.push(operand))
        })?;
        Ok(operands)
    }

    fn parse_expression(&mut self, ty: Type, pool: &mut ConstantPool) -> Result<Typed> {
        types::check_value(&self.module.types, ty)?;
        let (start, word) = (self.lexer.position, self.lexer.peek_word());
        self.lexer.advance(word.len());
        self.parse_flags();
        let predicate = match word {
            b"dso_local_equivalent" => return pool.get_dso_local_equivalent(self.parse_global()?),
            b"no_cfi" => return self.parse_global(),
            b"ptrauth" => return Err(Fault::unsupported("a ptrauth constant")),
            b"icmp" | b"fcmp" => Some(self.parse_predicate(word == b"icmp")?),
            _ => None,
        };
        if self.lexer.eat_word("inrange") {
            self.lexer.skip_group()?;
        }
        if !self.lexer.eat(b'(') {
            self.lexer.position = start;
            return Err(self.lexer.create_expected_error(&format!("a value of type {ty}")));
        }
        if word == b"blockaddress" {
            let (function, label) = self.parse_block_address()?;
            return pool.get_block_address(function, label.index() as u64);
        }
        if word == b"getelementptr" {
            let source = self.parse_type()?;
            self.lexer.expect(b',')?;
            let operands = self.parse_operands(pool)?;
            let (base, indices) =
                operands.split_first().ok_or_else(|| Fault::invalid("a getelementptr has no base"))?;
            return pool.build_element_address(Flags::NONE, source, *base, indices);
        }
        if let Some(opcode) = cast_opcode(word) {
            let operand = self.parse_typed_constant(pool)?;
            self.lexer.expect_word("to")?;
            let ty = self.parse_type()?;
            self.lexer.expect(b')')?;
            return pool.build_cast(opcode, Flags::NONE, operand, ty);
        }
        match (word, &self.parse_operands(pool)?[..], binary_opcode(word), predicate) {
            (_, &[left, right], Some(opcode), _) => pool.build_binary(opcode, Flags::NONE, left, right),
            (_, &[left, right], _, Some(predicate)) => pool.build_compare(predicate, Flags::NONE, left, right),
            (b"splat", &[lane], ..) => pool.get_splat(ty, lane),
            (b"select", &[condition, if_true, if_false], ..) => {
                pool.build_select(Flags::NONE, condition, if_true, if_false)
            }
            (b"extractelement", &[vector, index], ..) => pool.build_extract_element(vector, index),
            (b"insertelement", &[vector, lane, index], ..) => pool.build_insert_element(vector, lane, index),
            (b"shufflevector", &[first, second, mask], ..) => pool.build_shuffle(first, second, mask),
            _ => Err(self.lexer.set_error_position(
                start,
                Fault::invalid(format_args!(
                    "unknown constant expression `{}`, or wrong operand count",
                    word.escape_ascii()
                )),
            )),
        }
    }

    /// Parses the operands of a `blockaddress` and its closing parenthesis.
    pub(super) fn parse_block_address(&mut self) -> Result<(Typed, Block)> {
        let function = self.parse_global()?;
        self.lexer.expect(b',')?;
        let label = self.lexer.parse_ident(1)?;
        self.lexer.expect(b')')?;
        let block = function.value.as_global().and_then(|function| self.index.blocks.get(&function)?.get(&label));
        Ok((
            function,
            *block
                .ok_or_else(|| Fault::invalid(format_args!("a blockaddress names %{label}, which is not a label")))?,
        ))
    }
}

fn float_bits(ty: Type, text: &str) -> Option<u128> {
    let hexadecimal = |digits: &str| u128::from_str_radix(digits, 16).ok();
    let prefixes = [("f0x", ty), ("0xH", Type::F16), ("0xR", Type::BF16), ("0xK", Type::F80)];
    if let Some((digits, raw)) = prefixes.into_iter().find_map(|(prefix, ty)| Some((text.strip_prefix(prefix)?, ty))) {
        return hexadecimal(digits).filter(|_| raw == ty);
    }
    // The low word comes first.
    if let Some(digits) = text.strip_prefix("0xL") {
        return hexadecimal(digits).filter(|_| ty == Type::F128).map(|bits| bits.rotate_left(64));
    }
    let double = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b".eE+-".contains(&byte));
    match ty {
        Type::F64 if double.is_some() => double.map(u128::from),
        Type::F64 if is_decimal => text.parse::<f64>().ok().map(|number| number.to_bits().into()),
        Type::F64 => parse_float_literal::<Double>(text, double),
        Type::F32 => parse_float_literal::<Single>(text, double),
        Type::F16 => parse_float_literal::<Half>(text, double),
        Type::BF16 => parse_float_literal::<BFloat>(text, double),
        Type::F80 => parse_float_literal::<X87DoubleExtended>(text, double),
        _ => parse_float_literal::<Quad>(text, double),
    }
}

/// Parses a float that is written in decimal, as an infinity or NaN, or as the bits of a `double`.
fn parse_float_literal<F: Float>(text: &str, double: Option<u64>) -> Option<u128>
where
    Double: FloatConvert<F>,
{
    let signed = |number: F, negative: bool| if negative { -number } else { number }.to_bits();
    if let Some(bits) = double {
        let double = Double::from_bits(bits.into());
        // `convert` would quiet a signalling NaN.
        if double.is_signaling() && F::PRECISION < 53 {
            return Some(signed(
                F::snan(Some(u128::from(bits & low_mask(52)) >> (53 - F::PRECISION))),
                double.is_negative(),
            ));
        }
        let mut is_inexact = false;
        return Some(double.convert(&mut is_inexact).value.to_bits()).filter(|_| !is_inexact || double.is_nan());
    }
    let (negative, magnitude) = (text.starts_with('-'), text.trim_start_matches(['+', '-']));
    let payload = |prefix| u128::from_str_radix(magnitude.strip_prefix(prefix)?.strip_suffix(')')?, 16).ok();
    let number = match magnitude {
        "inf" => F::INFINITY,
        "qnan" => F::NAN,
        _ if let Some(payload) = payload("nan(0x") => F::qnan(Some(payload)),
        _ if let Some(payload) = payload("snan(0x") => F::snan(Some(payload)),
        _ if magnitude.starts_with(|first: char| first.is_ascii_digit()) => magnitude.parse().ok()?,
        _ => return None,
    };
    Some(signed(number, negative))
}
