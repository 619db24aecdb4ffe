//! Builds the examples outside the workspace: the Rust ones in a crate of their own, and the C one with gcc.

use crate::{ROOT, run, run_for_text};
use std::fs;
use std::path::Path;
use std::process::Command;

const RUST: [(&str, &str); 3] = [
    ("toy", "832040\n55\n"),
    ("custom_pass", "average: 1 guarded\na divisor is at most 255\n84 / 2 = 42, 84 / 0 = 0\n"),
    ("batch", "250 of 1000\n500 of 1000\n750 of 1000\n1000 of 1000\n"),
];

#[test]
fn the_examples_run_from_outside_the_workspace() {
    // The directory persists between runs, and shares its dependencies with the workspace's `rough` profile.
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    fs::create_dir_all(directory.join("src/bin")).unwrap();
    let manifest = format!(
        "[package]\nname = 'outside'\nedition = '2024'\n[workspace]
        [profile.rough]\ninherits = 'dev'\ndebug = false\nincremental = false
        [dependencies]\nrayon = '1'\necsel = {{ path = {ROOT:?} }}\necsel-c = {{ path = \"{ROOT}/src/c\" }}"
    );
    fs::write(directory.join("Cargo.toml"), manifest).unwrap();
    fs::copy(format!("{ROOT}/Cargo.lock"), directory.join("Cargo.lock")).unwrap();
    for (name, _) in RUST {
        fs::copy(format!("{ROOT}/examples/{name}.rs"), directory.join(format!("src/bin/{name}.rs"))).unwrap();
    }
    let build =
        ["build", "--offline", "--target-dir=../..", "--profile=rough", "--package=outside", "--package=ecsel-c"];
    run(Command::new(env!("CARGO")).args(build).current_dir(&directory));
    let built = directory.join("../../rough");
    for (name, expected) in RUST {
        let sorted = |text: &str| Vec::from_iter(std::collections::BTreeSet::from_iter(text.lines().map(String::from)));
        assert_eq!(sorted(&run_for_text(&mut Command::new(built.join(name)))), sorted(expected));
    }

    for library in ["libecsel_c.a", "libecsel_c.so"] {
        let mut compile = Command::new("gcc");
        compile.args(["-Wall", "-Wextra", "-Werror", "examples/c_api.c", "-Isrc/c/include", "-o"]).current_dir(ROOT);
        run(compile.arg(directory.join("c_api")).arg(built.join(library)).arg("-lm"));
        let expected =
            "an object in ELF\n1:19: in @f: invalid IR: ret of i64 in a function that returns i32\ndistance(8) = 42\n";
        assert_eq!(run_for_text(&mut Command::new(directory.join("c_api"))), expected);
    }
}
