//! The classification of the options of `clang -cc1`, from version 16 to 23. An unlisted option is rejected.

use OptionKind::*;
use ecsel_ir::NameTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionKind {
    /// It affects only the front end, or becomes part of the IR, where ecsel's own tables classify it.
    FrontEnd,
    /// It is translated for ecsel, or its value is checked.
    Implemented,
    /// LLVM's IR passes implement it.
    NeedsLlvmPasses,
    /// It is for LLVM's optimiser, code generator or assembler, and ignoring it cannot change the program's behaviour.
    Hint,
    /// Only LLVM's code generator or assembler implements it. The string is the driver option that causes it.
    Rejected(&'static str),
}

pub static CC1_OPTIONS: NameTable<OptionKind> = NameTable::new(&[
    (FrontEnd, include_str!("front_end_options.txt")),
    (
        Implemented,
        "-emit-obj, -S, -O*, -ffunction-sections, -fdata-sections, -faddrsig, -fno-ident, -Qn, -mrelocation-model,
        -target-cpu, -target-feature, -target-abi, -mcmodel=*, -mllvm",
    ),
    (
        NeedsLlvmPasses,
        "-coverage-data-file*, -coverage-notes-file*, -fcoverage-mapping, -fenable-matrix,
        -fexperimental-sanitize-metadata*, -finstrument-function*, -fmemory-profile*, -fpass-plugin*, -fprofile-*,
        -fpseudo-probe-for-profiling, -fsanitize=*, -fsanitize-coverage*, -ftest-coverage, -fveclib=*,
        -forder-file-instrumentation, -opt-record-file, -Rpass*",
    ),
    (
        Hint,
        "-mrelax-all, -mnoexecstack, -massembler-*, -mincremental-linker-compatible, -mmapsyms=*,
        -fbinutils-version=*, -fintegrated-as, -fno-integrated-as, -no-integrated-as, -fverbose-asm,
        -fno-verbose-asm, -fno-preserve-as-comments, -fno-dwarf-directory-asm, -femit-dwarf-unwind=*,
        -femit-compact-unwind-non-canonical, -mthread-model, -meabi, -mfloat-abi, -mlimit-float-precision, -tune-cpu,
        -debugger-tuning=*, -gstrict-dwarf, -gcall-site-info, -gkey-instructions, -fdebug-ranges-base-address,
        -fdebug-info-for-profiling, -vectorize-loops, -vectorize-slp, -funroll-loops, -fno-unroll-loops,
        -freroll-loops, -floop-interchange, -fexperimental-loop-fusion, -fmerge-functions, -mglobal-merge, -moutline,
        -fenable-new-pm-codegen, -exception-model=dwarf, -mrelax-relocations=yes, -compress-debug-sections=none,
        --compress-debug-sections=none, -fbasic-block-sections=none, -fembed-bitcode=off",
    ),
    (Rejected("-gz"), "--compress-debug-sections=*"),
    (Rejected("-Wa,--crel"), "--crel"),
    (Rejected("-Wa,--gsframe"), "--gsframe"),
    (Rejected("--output-asm-variant"), "--output-asm-variant=*"),
    (Rejected("-Wa,--reloc-section-sym"), "--reloc-section-sym=*"),
    (Rejected("AS_SECURE_LOG_FILE"), "-as-secure-log-file"),
    (Rejected("-gz"), "-compress-debug-sections=*"),
    (Rejected("-fdebug-macro"), "-debug-info-macro"),
    (Rejected("-gdwarf-2"), "-dwarf-version=2"),
    (Rejected("-gdwarf-3"), "-dwarf-version=3"),
    (Rejected("-mtls-dialect"), "-enable-tlsdesc"),
    (Rejected("-fsjlj-exceptions"), "-exception-model=*"),
    (Rejected("-falign-loops"), "-falign-loops=*"),
    (Rejected("-fbasic-block-address-map"), "-fbasic-block-address-map"),
    (Rejected("-fbasic-block-sections"), "-fbasic-block-sections=*"),
    (Rejected("-fembed-bitcode"), "-fembed-bitcode=*"),
    (Rejected("-femulated-tls"), "-femulated-tls"),
    (Rejected("-fexperimental-call-graph-section"), "-fexperimental-call-graph-section"),
    (Rejected("-fforce-dwarf-frame"), "-fforce-dwarf-frame"),
    (Rejected("-fjmc"), "-fjmc"),
    (Rejected("-fms-hotpatch"), "-fms-hotpatch"),
    (Rejected("-fno-unique-section-names"), "-fno-unique-section-names"),
    (Rejected("-fno-use-init-array"), "-fno-use-init-array"),
    (Rejected("-fno-zero-initialized-in-bss"), "-fno-zero-initialized-in-bss"),
    (Rejected("-fpartition-static-data-sections"), "-fpartition-static-data-sections"),
    (Rejected("-fseparate-named-sections"), "-fseparate-named-sections"),
    (Rejected("-fsplit-machine-functions"), "-fsplit-machine-functions"),
    (Rejected("-fstack-size-section"), "-fstack-size-section"),
    (Rejected("-fthinlto-index"), "-fthinlto-index=*"),
    (Rejected("-Wframe-larger-than"), "-fwarn-stack-size=*"),
    (Rejected("-fxray-instrument"), "-fxray-instrument"),
    (Rejected("-gcodeview"), "-gcodeview"),
    (Rejected("-gdwarf64"), "-gdwarf64"),
    (Rejected("-gembed-source"), "-gembed-source"),
    (Rejected("-ggnu-pubnames"), "-ggnu-pubnames"),
    (Rejected("-gpubnames"), "-gpubnames"),
    (Rejected("-Wa,-mrelax-relocations=no"), "-mrelax-relocations=no"),
    (Rejected("-Wa,-L"), "-msave-temp-labels"),
    (Rejected("-msse2avx"), "-msse2avx"),
    (Rejected("-mtls-size"), "-mtls-size=*"),
    (Rejected("-gsplit-dwarf"), "-split-dwarf-file"),
    (Rejected("-gsplit-dwarf"), "-split-dwarf-output"),
    (Rejected("-fstack-usage"), "-stack-usage-file"),
]);
