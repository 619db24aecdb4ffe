//! Expressions, with the operators and precedences of GNU as.

use crate::{Assembler, Error, source};

/// The maximum nesting depth of parentheses and unary operators.
const MAX_DEPTH: u32 = 64;

/// A relocatable term of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Symbol(usize),
    /// The start of this assembly's fragment of a section.
    Section(usize),
}

/// `plus - minus + offset`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub(crate) plus: Option<Term>,
    pub(crate) minus: Option<Term>,
    pub offset: i64,
    /// The upper-case modifier after the `@` of a symbol.
    pub modifier: Option<String>,
}

impl Value {
    fn number(offset: i64) -> Self {
        Value { offset, ..Value::default() }
    }

    /// The value of the expression if it is an absolute constant.
    pub fn known(&self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.offset)
    }

    fn negated(self) -> Self {
        Value { plus: self.minus, minus: self.plus, offset: self.offset.wrapping_neg(), ..self }
    }
}

/// The binary operators with their precedences. Longer operators precede their prefixes.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 20] = [
    ("||", 1), ("&&", 2), ("==", 3), ("!=", 3), ("<>", 3), ("<=", 3), (">=", 3), ("<<", 6), (">>", 6), ("<", 3),
    (">", 3), ("+", 4), ("-", 4), ("|", 5), ("&", 5), ("^", 5), ("!", 5), ("*", 6), ("/", 6), ("%", 6),
];

fn apply_operator(operator: &str, a: i64, b: i64) -> Result<i64, Error> {
    let to_mask = |is_true: bool| -i64::from(is_true);
    let count = u32::try_from(b).unwrap_or(u32::MAX);
    Ok(match operator {
        "/" | "%" if b == 0 => return Err("a division by zero".into()),
        "||" => i64::from(a != 0 || b != 0),
        "&&" => i64::from(a != 0 && b != 0),
        "==" => to_mask(a == b),
        "!=" | "<>" => to_mask(a != b),
        "<=" => to_mask(a <= b),
        ">=" => to_mask(a >= b),
        "<" => to_mask(a < b),
        ">" => to_mask(a > b),
        "<<" => a.unbounded_shl(count),
        ">>" => (a as u64).unbounded_shr(count) as i64,
        "|" => a | b,
        "&" => a & b,
        "^" => a ^ b,
        "!" => a | !b,
        "*" => a.wrapping_mul(b),
        "/" => a.wrapping_div(b),
        _ => a.wrapping_rem(b),
    })
}

/// Parses an integer literal in AT&T or Intel syntax.
pub(crate) fn parse_integer(word: &str) -> Option<u128> {
    let word = word.to_ascii_lowercase();
    let word = word.trim_end_matches(['u', 'l']);
    let (digits, radix) = match word.as_bytes() {
        [.., b'h'] => (&word[..word.len() - 1], 16),
        [b'0', b'x', ..] => (&word[2..], 16),
        [b'0', b'b', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u128::from_str_radix(digits, radix).ok()
}

impl Assembler {
    pub fn evaluate(&mut self, text: &str) -> Result<Value, Error> {
        let mut rest = text;
        let value = self.parse_binary(&mut rest, 0, 0)?;
        if rest.trim().is_empty() { Ok(value) } else { Err(format!("`{}` is not an expression", text.trim())) }
    }

    /// Evaluates an expression that must be an absolute constant.
    pub(crate) fn evaluate_constant(&mut self, text: &str) -> Result<i64, Error> {
        self.evaluate(text)?.known().ok_or_else(|| format!("`{}` is not a constant", text.trim()))
    }

    /// The section and the offset of `term`, if this assembly defines it.
    pub(crate) fn locate(&self, mut term: Term) -> Option<(usize, i64)> {
        let mut offset = 0i64;
        // The iteration limit terminates a cycle of aliases.
        for _ in 0..=self.symbols.len() {
            let value = match term {
                Term::Section(section) => return Some((section, offset)),
                Term::Symbol(index) => self.symbols[index].value.as_ref()?,
            };
            (term, offset) = (value.plus?, offset.wrapping_add(value.offset));
        }
        None
    }

    fn add(&self, a: Value, b: Value) -> Result<Value, Error> {
        let (mut plus, mut minus) = ([a.plus, b.plus], [a.minus, b.minus]);
        let (mut offset, modifier) = (a.offset.wrapping_add(b.offset), a.modifier.or(b.modifier));
        for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let (Some(added), Some(subtracted), None) = (plus[i], minus[j], &modifier) else { continue };
            match (self.locate(added), self.locate(subtracted)) {
                (Some(from), Some(to)) if from.0 == to.0 => offset = offset.wrapping_add(from.1).wrapping_sub(to.1),
                _ if added == subtracted => {}
                _ => continue,
            }
            (plus[i], minus[j]) = (None, None);
        }
        match (plus, minus) {
            ([Some(_), Some(_)], _) | (_, [Some(_), Some(_)]) => Err("a sum of addresses".into()),
            _ => Ok(Value { plus: plus[0].or(plus[1]), minus: minus[0].or(minus[1]), offset, modifier }),
        }
    }

    fn parse_binary(&mut self, rest: &mut &str, min_precedence: u8, depth: u32) -> Result<Value, Error> {
        let mut left = self.parse_unary(rest, depth)?;
        loop {
            *rest = rest.trim_start();
            let found = OPERATORS.iter().find(|(operator, _)| rest.starts_with(operator));
            let Some(&(operator, precedence)) = found.filter(|(_, precedence)| *precedence > min_precedence) else {
                return Ok(left);
            };
            *rest = &rest[operator.len()..];
            let right = self.parse_binary(rest, precedence, depth)?;
            left = match (operator, left.known(), right.known()) {
                ("+", ..) => self.add(left, right)?,
                ("-", ..) => self.add(left, right.negated())?,
                (_, Some(a), Some(b)) => Value::number(apply_operator(operator, a, b)?),
                // An operand may be a forward reference, which has no value in the first pass.
                _ if self.pass == 0 => Value::number(1),
                _ => return Err(format!("`{operator}` applied to an address")),
            };
        }
    }

    fn parse_unary(&mut self, rest: &mut &str, depth: u32) -> Result<Value, Error> {
        *rest = rest.trim_start();
        let Some(sign @ ('(' | '+' | '-' | '~' | '!')) = rest.chars().next() else { return self.parse_primary(rest) };
        if depth > MAX_DEPTH {
            return Err("an expression that is nested too deeply".into());
        }
        *rest = &rest[1..];
        if sign == '(' {
            let value = self.parse_binary(rest, 0, depth + 1)?;
            *rest = rest.strip_prefix(')').ok_or("a `)` is missing")?;
            return Ok(value);
        }
        let value = self.parse_unary(rest, depth + 1)?;
        match (sign, value.known()) {
            ('+', _) => Ok(value),
            ('-', _) => Ok(value.negated()),
            ('~', Some(number)) => Ok(Value::number(!number)),
            (_, Some(number)) => Ok(Value::number((number == 0).into())),
            _ => Err(format!("`{sign}` applied to an address")),
        }
    }

    fn parse_primary(&mut self, rest: &mut &str) -> Result<Value, Error> {
        if let Some((byte, after)) = source::parse_character(rest) {
            *rest = after;
            return Ok(Value::number(byte.into()));
        }
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let (name, after) = source::parse_name(rest).ok_or_else(|| format!("an operand is missing before `{rest}`"))?;
        *rest = after;
        let index = match name.strip_suffix(['f', 'b']).and_then(|digits| digits.parse().ok()) {
            Some(number) if is_number => self.get_numeric_label(number, name.ends_with('f')),
            _ if is_number => {
                let number = parse_integer(&name).and_then(|number| u64::try_from(number).ok());
                return Ok(Value::number(number.ok_or_else(|| format!("`{name}` is not a 64-bit number"))? as i64));
            }
            _ if name == "." || name == "$" => return Ok(self.current_address()),
            _ => self.get_or_create_symbol(&name),
        };
        let modifier = rest.strip_prefix('@').map(|after| {
            let (word, after) = source::first_word(after);
            *rest = after;
            word.to_ascii_uppercase()
        });
        let symbol = &self.symbols[index];
        Ok(match &symbol.value {
            // A variable evaluates to its current value, because it may be reassigned later.
            Some(value) if value.known().is_some() || !(symbol.is_label || symbol.is_exported) => {
                Value { modifier, ..value.clone() }
            }
            _ => Value { plus: Some(Term::Symbol(index)), modifier, ..Value::default() },
        })
    }
}
