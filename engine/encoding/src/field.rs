//! Instruction fields, and the encoding of their values.

/// Decodes the `custom` or `float` field with the given name from an instruction word. A float is returned as the bits
/// of an `f64`.
pub type Custom = fn(&str, u32) -> Option<i64>;

/// The interpretation of a field's bits.
#[derive(Clone, Debug)]
pub enum Kind {
    /// The accepted names of each value; empty for an invalid value.
    Names(Vec<Vec<String>>),
    Number {
        is_signed: bool,
        scale: i64,
        bias: i64,
    },
    Custom(Custom),
}

/// A bit field of an instruction, which may consist of several ranges.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// The lowest bit and the width of each range, the most significant first.
    pub(crate) ranges: Vec<(u32, u32)>,
    pub kind: Kind,
    pub is_label: bool,
    pub is_float: bool,
    pub is_register: bool,
    pub(crate) is_stack: bool,
    pub(crate) sizing: u8,
}

impl Field {
    pub(crate) fn width(&self) -> u32 {
        self.ranges.iter().map(|range| range.1).sum()
    }

    /// The field's lowest bit.
    pub fn shift(&self) -> u32 {
        self.ranges[self.ranges.len() - 1].0
    }

    pub fn mask(&self) -> u32 {
        self.scatter(u32::MAX)
    }

    pub(crate) fn gather(&self, word: u32) -> u32 {
        self.ranges.iter().fold(0, |bits, &(low, width)| bits << width | word >> low & ((1 << width) - 1))
    }

    pub(crate) fn scatter(&self, mut bits: u32) -> u32 {
        self.ranges.iter().rev().fold(0, |word, &(low, width)| {
            let part = bits & ((1 << width) - 1);
            bits >>= width;
            word | part << low
        })
    }

    pub(crate) fn is_number(&self) -> bool {
        !matches!(self.kind, Kind::Names(_))
    }

    /// The value of this field in `word`, if it is a numeric field with a valid encoding.
    fn decode(&self, word: u32) -> Option<i64> {
        let (bits, unused) = (i64::from(self.gather(word)), 64 - self.width());
        match self.kind {
            Kind::Names(_) => None,
            Kind::Number { is_signed, scale, bias } => {
                Some(if is_signed { bits << unused >> unused } else { bits }.wrapping_mul(scale).wrapping_add(bias))
            }
            Kind::Custom(decode) => decode(&self.name, word),
        }
    }

    /// Each encoding of `number` in this field, merged into `word`. A custom field is searched exhaustively.
    pub fn encodings(&self, word: u32, number: i64) -> impl Iterator<Item = u32> {
        let candidates = match self.kind {
            Kind::Number { scale, bias, .. } => {
                let bits = number.wrapping_sub(bias).wrapping_div(scale) as u32;
                bits..=bits
            }
            _ => 0..=(1 << self.width()) - 1,
        };
        candidates.map(move |bits| word | self.scatter(bits)).filter(move |&word| self.decode(word) == Some(number))
    }

    /// The assembly text of this field in `word`, if its encoding is valid.
    pub(crate) fn text(&self, word: u32) -> Option<String> {
        if let Kind::Names(names) = &self.kind {
            return names.get(self.gather(word) as usize)?.first().cloned();
        }
        Some(match self.decode(word)? {
            displacement if self.is_label => format!(".{displacement:+}"),
            bits if self.is_float => format!("{:?}", f64::from_bits(bits as u64)),
            number @ -0xffff..=0xffff => number.to_string(),
            number => format!("{number:#x}"),
        })
    }
}
