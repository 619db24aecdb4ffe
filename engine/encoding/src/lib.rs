//! Instruction tables for targets whose instructions are 32-bit words.
//!
//! A row has the fixed bits of an instruction and its syntax, in which fields represent the other bits. That suffices
//! to encode, print and parse it. A build script turns the named rows into constants ([`generate`]); the printer and
//! the assembler parse the table on first use.
//!
//! ```text
//! field d 4:0 register = 0..31
//! field T 23:22,30 sized=V = 8b 16b 4h 8h 2s 4s - 2d
//! field off8 21:10 unsigned *8
//! let Vd = v<d>.<T>
//! each add 0e, sub 2e
//!     $1_v = $2208400 $1 <Vd>, <Vn>, <Vm> @neon.$1
//! - - f9400000 ldr <Xd>, [<XnS>~, #<off8>~]
//! ```
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `field NAME BITS OPTION…` | Declares a field of these bit ranges, most significant first |
//! | `let NAME = TEXT` | `<NAME>` expands to this text. `<_>` is empty |
//! | `each WORD…, WORD…` | The indented lines are repeated with `$1`, `$2`… replaced by each list of words |
//! | `NAME ROLES BITS SYNTAX @INTRINSIC` | An instruction. With `-` as its name, only the printer and the assembler use it. Bits are hexadecimal, joined by `\|`. The text between two `~` is omitted if its fields are zero |
//!
//! | Option | The field is |
//! | --- | --- |
//! | `= NAME…` | The name at that position. `-` is invalid, `a\|b` accepts both names, `_` is empty, and `x0..x30` is a range |
//! | `unsigned`, `signed`, `*N`, `+N` | A number, scaled and biased |
//! | `label` | A signed PC-relative offset |
//! | `custom`, `float` | A number that the target decodes |
//! | `register`, `stack` | An operand in the last five bits. With `stack`, it cannot be the zero register |
//! | `sized=C` | Derived from the type of this or the preceding register operand, by the target's rule for the letter `C` |
//!
//! | Role | Means |
//! | --- | --- |
//! | `=`, `+`, `-` | The first register is written, is read and written, or is only read like the others |
//! | `r`, `w` | It reads or writes the flags |
//! | `!` | It has a side effect |
//!
//! Where rows overlap, the first match is printed or assembled, so aliases must precede their base instructions.

mod field;
mod generate;
mod parse;
mod syntax;

pub use field::{Custom, Field, Kind};
pub use generate::generate;
pub use syntax::Match;

/// An element of an instruction's assembly syntax.
#[derive(Clone, Debug)]
enum Token {
    Text(String),
    Field(usize),
}

/// One assembly form of an instruction.
#[derive(Debug)]
pub struct Row {
    name: Option<String>,
    roles: String,
    intrinsic: Option<String>,
    pub bits: u32,
    /// The union of the masks of its fields.
    pub mask: u32,
    tokens: Vec<Token>,
}

/// The instructions of a target.
pub struct Table {
    fields: Vec<Field>,
    pub rows: Vec<Row>,
}

impl Table {
    /// The fields of a row, in the order of its syntax.
    pub fn fields<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Field> + Clone {
        row.tokens
            .iter()
            .filter_map(|token| if let Token::Field(index) = token { Some(&self.fields[*index]) } else { None })
    }
}
