//! Compiles the rewrite rules.

use ecsel_rules::{Dialect, IDENTITIES_PATH, Results, build};

fn main() {
    let dialect = Dialect {
        context: "Builder<'_>",
        value: "SdValue",
        output: "SdValue",
        ops: "Op",
        results: Results::Operations,
    };
    build("fold_rules", &[IDENTITIES_PATH, "src/fold.rules"], &dialect);
    build("combine_rules", &["src/combine/combine.rules"], &dialect);
}
