//! Compiles the instruction table and the selection rules.

use ecsel_rules::{Dialect, build};

fn main() {
    ecsel_encoding::generate(&[
        "table/fields.txt",
        "table/general.txt",
        "table/memory.txt",
        "table/float.txt",
        "table/vector.txt",
    ]);
    build("scalar_rules", &["src/select/scalar.rules"], &Dialect::SELECTION);
    build("vector_rules", &["src/select/vector.rules"], &Dialect::SELECTION);
}
