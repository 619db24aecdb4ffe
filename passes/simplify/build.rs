//! Compiles the rewrite rules.

use ecsel_rules::{Dialect, IDENTITIES_PATH, Results, build};

fn main() {
    let dialect = Dialect {
        context: "Combiner<'_>",
        value: "Value",
        output: "Value",
        ops: "Opcode",
        results: Results::Operations,
    };
    build("rewrite", &[IDENTITIES_PATH, "src/instcombine/instcombine.rules"], &dialect);
}
