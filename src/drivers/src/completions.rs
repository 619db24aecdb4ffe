//! Shell completions for all the commands.

use clap_complete::{Shell, generate};
use std::io::{self, Write};

const C_DRIVERS: [&str; 3] = ["ecsel-cc", "ecsel-c++", "ecsel-cxx"];

/// Writes the completion script of the command `ecsel` and of the drivers to `out`.
pub fn write_completions(shell: Shell, mut ecsel: clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let mut script = Vec::new();
    generate(shell, &mut ecsel, "ecsel", &mut script);
    generate(shell, &mut crate::cargo::create_cli(), "cargo-ecsel", &mut script);
    // The drivers forward `--autocomplete` to clang, which completes its own options.
    for name in C_DRIVERS {
        let format_query = |word: &str| format!("{name} --autocomplete={word} 2>/dev/null | cut -f1");
        match shell {
            Shell::Bash => {
                let function = format!("_{}", name.replace('-', "_").replace('+', "p"));
                writeln!(script, "{function}() {{ [[ $2 == -* ]] && COMPREPLY=($({})); }}", format_query("\"$2\""))?;
                writeln!(script, "complete -o default -F {function} {name}")?;
            }
            Shell::Zsh => writeln!(script, "compdef _gcc {name}")?,
            Shell::Fish => writeln!(script, "complete -c {name} -a '({})'", format_query("(commandline -ct)"))?,
            _ => {}
        }
    }
    out.write_all(&script)?;
    out.flush()
}
