//! Command-line parsing. The option names are those of `llc`.

use crate::files::InputFiles;
use crate::inputs::get_output_name;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum};
use ecsel::jit::JitOptions;
use ecsel::{CodegenOptions, FileType, Inspection, OptLevel, Options, RelocationModel, WaveOptions};
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const MAX_RESPONSE_FILE_DEPTH: usize = 32;

const EXAMPLES: &str = "\
Examples:
  ecsel -O2 program.bc -o program.o     IR that LLVM has optimised
  ecsel -O3 raw.bc -o raw.o             Unoptimised IR from a front end
  ecsel program.ll -o -                 Assembly on standard output
  ecsel -O0 --out-dir objects bitcode/  Every module in a directory
  ecsel --run program.bc -- a b         Run it, with two arguments
  source <(ecsel --completions bash)

To build from source, use ecsel-cc, ecsel-c++ or cargo ecsel.";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum OutputKind {
    /// An ELF object
    Obj,
    /// Assembly for GNU as or clang
    Asm,
    /// The textual IR that code generation would receive
    Ir,
    /// Compile, and discard the output
    Null,
}

#[derive(Clone, Copy, ValueEnum)]
enum RelocationModelArg {
    Pic,
    Static,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum StatsFormat {
    Json,
}

/// Compiles LLVM IR, as bitcode or as text, to machine code.
///
/// A long option takes one dash or two, and its value follows `=` or a space. @FILE is replaced by the arguments in
/// that file.
#[derive(Parser)]
#[command(name = "ecsel", version, args_override_self = true, after_help = EXAMPLES)]
pub struct Arguments {
    /// The module to compile, or - for standard input. With --out-dir: any number of files, directories and archives
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// Compile a batch, with one output for each module in this directory
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    pub out_dir: Option<PathBuf>,
    /// Print machine-readable statistics to standard output
    #[arg(long, value_name = "FORMAT")]
    pub stats: Option<StatsFormat>,
    /// The output file, or - for standard output [default: IN, with the extension .o or .s]
    #[arg(short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// 0 compiles fastest; 2 is for optimised IR, and 1 the same without code growth; 3 also optimises the IR
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=3))]
    level: u8,
    /// The number of threads, at most four for each core [default: one for each core, or as many as the jobserver of
    /// make or cargo grants]
    #[arg(short = 'j', value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// The output format [default: asm if OUT is - or ends in .s, and otherwise obj]
    #[arg(long, value_name = "KIND")]
    filetype: Option<OutputKind>,
    /// Whether the code is position-independent
    #[arg(long, value_name = "MODEL", default_value = "pic")]
    relocation_model: RelocationModelArg,
    /// The target triple [default: the module's]
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,
    /// The processor, or `native`, for functions without a `target-cpu` attribute
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    /// Target features to enable or disable, such as +avx2,-bmi
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// Like --mattr, but only for functions without a `target-features` attribute
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    default_mattr: Vec<String>,
    /// Emit the address-significance table, for lld's --icf=safe
    #[arg(long)]
    addrsig: bool,
    /// Omit ecsel's name and version from .comment
    #[arg(long)]
    no_ident: bool,
    /// Emit each function in its own section
    #[arg(long)]
    function_sections: bool,
    /// Emit each variable in its own section
    #[arg(long)]
    data_sections: bool,
    /// Compile `unreachable` to a trap, as rustc does
    #[arg(long)]
    trap_unreachable: bool,
    /// Print the completion script of all ecsel's commands for this shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    pub completions: Option<ecsel_drivers::Shell>,
    /// Write the IR that code generation would receive; the same as --filetype=ir
    #[arg(long, conflicts_with = "filetype")]
    emit_llvm: bool,

    /// Run the module's `main` in this process, and exit with its status
    #[arg(long, help_heading = "Running", conflicts_with_all = ["output", "out_dir", "filetype", "emit_llvm", "stop_after", "stats"])]
    pub run: bool,
    /// A shared library whose symbols the module may import
    #[arg(long, value_name = "LIB", help_heading = "Running", requires = "run")]
    load: Vec<PathBuf>,
    /// Register the module's symbols and debug info with gdb
    #[arg(long, help_heading = "Running", requires = "run")]
    gdb: bool,
    /// Write the names of the module's functions to a perf map
    #[arg(long, help_heading = "Running", requires = "run")]
    perf: bool,
    /// The arguments after `--`, which `--run` passes to the program.
    #[arg(skip)]
    pub program_arguments: Vec<OsString>,
    /// The response files, libraries and inputs on the command line. No output may overwrite them.
    #[arg(skip)]
    pub input_files: InputFiles,

    /// Print the time of each pass, and the size of each table, to standard error
    #[arg(long, help_heading = "Debugging options")]
    pub time_passes: bool,
    /// Write a timeline of each thread's passes, in Chrome's trace format
    #[arg(long, value_name = "FILE", help_heading = "Debugging options")]
    pub trace: Option<PathBuf>,
    /// Print every function to standard error before these passes, or before `all`
    #[arg(long, value_name = "PASSES", value_delimiter = ',', help_heading = "Debugging options")]
    print_before: Vec<String>,
    /// Like --print-before, but after these passes
    #[arg(long, value_name = "PASSES", value_delimiter = ',', help_heading = "Debugging options")]
    print_after: Vec<String>,
    /// Write every function's CFG or DAG as a Graphviz file after these passes, or after `all`
    #[arg(
        long,
        value_name = "PASSES",
        value_delimiter = ',',
        help_heading = "Debugging options",
        conflicts_with = "out_dir"
    )]
    draw_after: Vec<String>,
    /// The directory for the Graphviz files
    #[arg(long, value_name = "DIR", default_value = "pictures", help_heading = "Debugging options")]
    pub draw_dir: PathBuf,
    /// Print or draw only the function with this name
    #[arg(long, value_name = "NAME", help_heading = "Debugging options")]
    pub only_function: Option<OsString>,
    /// Stop after this pass, and write the functions as text instead of code [default OUT: -]
    #[arg(long, value_name = "PASS", help_heading = "Debugging options", conflicts_with_all = ["filetype", "emit_llvm"])]
    stop_after: Option<String>,
    /// Disable these passes
    #[arg(long, value_name = "PASSES", value_delimiter = ',', help_heading = "Debugging options")]
    disable_pass: Vec<String>,
    /// At -O3, run only these transforms of the optimiser
    #[arg(long, value_name = "PASSES", value_delimiter = ',', help_heading = "Debugging options")]
    passes: Option<Vec<String>>,
    /// Verify each register allocation with the checker
    #[arg(long, help_heading = "Debugging options")]
    verify: bool,
    /// Also verify the IR and the DAG after every pass
    #[arg(long, help_heading = "Debugging options")]
    verify_each: bool,
    /// The number of instructions in a wave, or `function` or `module`; the output does not depend on it
    #[arg(long, value_name = "N", value_parser = parse_wave_size, default_value_t = WaveOptions::default().size, help_heading = "Debugging options")]
    wave_size: usize,
    /// Compile the functions in a pseudorandom order; the output does not depend on it
    #[arg(long, value_name = "SEED", help_heading = "Debugging options")]
    shuffle: Option<u64>,
}

fn parse_wave_size(text: &str) -> Result<usize, std::num::ParseIntError> {
    match text {
        "function" => Ok(1),
        "module" => Ok(WaveOptions::MODULE),
        number => number.parse(),
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Appends `argument` to `expanded`, or for `@FILE` the shell-quoted arguments in that file. `depth` is the number of
/// enclosing response files.
fn expand_argument(
    argument: OsString,
    expanded: &mut Vec<OsString>,
    input_files: &mut InputFiles,
    depth: usize,
) -> Result<(), String> {
    let Some(path) = argument.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path))) else {
        expanded.push(argument);
        return Ok(());
    };
    let mut text = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    input_files.insert(path);
    text.retain(|&byte| byte != b'\r');
    let file_arguments = shlex::bytes::split(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text));
    match file_arguments.ok_or_else(|| format!("{} has an unterminated quote", path.display()))? {
        _ if depth == MAX_RESPONSE_FILE_DEPTH => Err(format!("{} includes itself", path.display())),
        file_arguments => file_arguments
            .into_iter()
            .try_for_each(|argument| expand_argument(OsString::from_vec(argument), expanded, input_files, depth + 1)),
    }
}

impl Arguments {
    pub fn from_command_line(command_line: Vec<OsString>) -> Result<Self, clap::Error> {
        let command = Self::command();
        let is_long = |name: &str| {
            matches!(name, "help" | "version") || command.get_arguments().any(|option| option.get_long() == Some(name))
        };
        let normalize_dashes = |argument: OsString| match argument.to_str().and_then(|text| text.strip_prefix('-')) {
            Some(text) if text.split('=').next().is_some_and(is_long) => format!("--{text}").into(),
            _ => argument,
        };
        let (mut expanded, mut rest, mut input_files) = (Vec::new(), command_line.into_iter(), InputFiles::default());
        for argument in rest.by_ref() {
            if argument == "--" && expanded.iter().any(|argument| argument == "--run" || argument == "-run") {
                break;
            }
            expand_argument(argument, &mut expanded, &mut input_files, 0)
                .map_err(|message| Self::command().error(ErrorKind::Io, message))?;
        }
        let arguments = Self::try_parse_from(expanded.into_iter().map(normalize_dashes))?;
        arguments.inputs.iter().chain(&arguments.load).for_each(|path| input_files.insert(path));
        let arguments = Self { program_arguments: rest.collect(), input_files, ..arguments };
        if arguments.completions.is_some() {
            return Ok(arguments);
        }
        let message = match (&arguments.out_dir, &arguments.inputs[..]) {
            (None, [_, _, ..]) if arguments.run => "--run takes one module; the program's arguments go after `--`",
            (None, [_, _, ..]) => "several inputs need --out-dir",
            (None, [input]) if input.is_dir() => "a directory of inputs needs --out-dir",
            (None, _)
                if arguments.stats.is_some()
                    && arguments.output_path().is_some_and(|path| is_standard_stream(&path)) =>
            {
                "--stats and the output cannot both go to standard output"
            }
            _ => return Ok(arguments),
        };
        Err(Self::command().error(ErrorKind::ArgumentConflict, message))
    }

    fn output_kind(&self) -> OutputKind {
        if self.emit_llvm || self.stop_after.is_some() {
            return OutputKind::Ir;
        }
        let is_text =
            |path: &Path| is_standard_stream(path) || path.extension().is_some_and(|extension| extension == "s");
        let is_text_output = self.output.as_deref().map_or(is_standard_stream(&self.inputs[0]), is_text);
        self.filetype.unwrap_or(if is_text_output { OutputKind::Asm } else { OutputKind::Obj })
    }

    /// Returns the extension of the output files, or `None` for `--filetype=null`.
    pub fn output_extension(&self) -> Option<&'static str> {
        match self.output_kind() {
            OutputKind::Null => None,
            OutputKind::Obj => Some("o"),
            OutputKind::Asm => Some("s"),
            OutputKind::Ir => Some("out.ll"),
        }
    }

    /// Returns the name of the single input, for diagnostics.
    pub fn input_name(&self) -> String {
        if is_standard_stream(&self.inputs[0]) { "<stdin>".into() } else { self.inputs[0].display().to_string() }
    }

    /// Returns the output path of a single module, or `None` for `--filetype=null`.
    pub fn output_path(&self) -> Option<PathBuf> {
        let (extension, input) = (self.output_extension()?, &self.inputs[0]);
        let defaults_to_stdout = is_standard_stream(input) || self.stop_after.is_some();
        let default = || if defaults_to_stdout { "-".into() } else { get_output_name(input, extension) };
        Some(self.output.clone().unwrap_or_else(default))
    }

    pub fn compiler_options(&self) -> Options {
        Options {
            codegen: CodegenOptions {
                register_limit: None,
                level: [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3][usize::from(self.level)],
                relocation_model: match self.relocation_model {
                    RelocationModelArg::Pic => RelocationModel::Pic,
                    RelocationModelArg::Static => RelocationModel::Static,
                },
                cpu: self.mcpu.clone().unwrap_or_default(),
                default_features: self.default_mattr.join(","),
                features: self.mattr.join(","),
                verify: self.verify,
                trap_unreachable: self.trap_unreachable,
            },
            triple: self.mtriple.clone(),
            file_type: match self.output_kind() {
                OutputKind::Obj | OutputKind::Null => FileType::Object,
                OutputKind::Asm => FileType::Assembly,
                OutputKind::Ir if self.stop_after.is_some() => FileType::Object,
                OutputKind::Ir => FileType::Ir,
            },
            function_sections: self.function_sections,
            data_sections: self.data_sections,
            address_significance: self.addrsig,
            omit_ident: self.no_ident,
            waves: WaveOptions { size: self.wave_size, shuffle: self.shuffle },
            inspection: Inspection {
                time_passes: self.time_passes || self.trace.is_some(),
                print_before: self.print_before.clone(),
                print_after: self.print_after.clone(),
                draw_after: self.draw_after.clone(),
                stop_after: self.stop_after.clone(),
                disable: self.disable_pass.clone(),
                only: self.passes.clone(),
                verify_each: self.verify_each,
            },
        }
    }

    pub fn jit_options(&self) -> JitOptions {
        self.load.iter().fold(JitOptions::default().gdb(self.gdb).perf(self.perf), JitOptions::library)
    }
}
