//! Compiles the selection rules.

use ecsel_rules::{Dialect, build};

fn main() {
    build("scalar_rules", &["src/select/scalar.rules"], &Dialect::SELECTION);
    build("vector_rules", &["src/select/vector.rules"], &Dialect::SELECTION);
}
