//! Turns a file of rules into a Rust `match`, for a build script.
//!
//! A rule is one line, `pattern [if guard] => result`; the first that matches wins.
//!
//! ```text
//! (UDiv x (const c)) if c.is_power_of_two() => (LShr x (const {c.ilog2().into()}))
//! each OP FORM in Add PADDD, Sub PSUBD
//!     (OP:vi32 x y) => (FORM x y)
//! ```
//!
//! | Pattern | Matches |
//! | --- | --- |
//! | `x`, `x:i32`, `_` | Any value, or any of that type. A name that repeats must be the same value |
//! | `0`, `-1` | That constant, or a splat of it |
//! | `(const c)` | Any such constant; `c` is its bits as a `u64` |
//! | `(Add x y)`, `n@(Add x y)` | That operation. The operands of a commutative one match in either order |
//! | `(Add! x y)` | That operation, if it has one use |
//! | `(ICmp.EQ x y)`, `(ICmp.p x y)` | A comparison with that predicate, or with any, as `p` |
//! | `(Add:i32\|i64 x y)` | One of those types: `iN`, `fN`, `vi32` (any vector of `i32`), `int`, `float`, `vector`, `vint`, `vfloat` |
//!
//! A guard is a Rust condition, and `{…}` in a result a Rust expression. Both see the pattern's
//! names, `root`, its type `ty`, and the context `cx`. A result has the root's type unless it names
//! another: `(Trunc:i8 x)`, or `(Add:x x 1)` for the type of `x`. `each` repeats the indented lines
//! under it for every row of words.
//!
//! The context has the methods `op_of`, `operand`, `type_of`, `predicate`, `constant`,
//! `signed_constant` and `has_one_use`, and whatever the [`Dialect`] calls.

mod generate;
mod parse;

pub use generate::{Dialect, Results, generate};
pub use parse::{Head, Rule, Term, parse};

/// The path of the rule file with the algebraic identities that the optimiser and the DAG share.
pub const IDENTITIES_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/identities.rules");

/// Compiles the rule files at `sources` into the function `name`, in `$OUT_DIR/<name>.rs`.
///
/// # Panics
/// If a file cannot be read or holds a bad rule, which fails the build.
pub fn build(name: &str, sources: &[&str], dialect: &Dialect) {
    let mut rules = Vec::new();
    for path in sources {
        println!("cargo::rerun-if-changed={path}");
        let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
        rules.extend(parse(&text).unwrap_or_else(|error| panic!("{path}:{error}")));
    }
    let output_directory = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR for build scripts");
    let path = std::path::Path::new(&output_directory).join(format!("{name}.rs"));
    std::fs::write(path, generate(name, &rules, dialect)).expect("OUT_DIR is writable");
}
