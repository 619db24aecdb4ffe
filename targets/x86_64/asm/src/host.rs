//! The features of the processor that ecsel runs on.

use crate::{Feature, Features};

/// Returns the features that affect code generation and that the host processor and operating system support.
pub(crate) fn features() -> Features {
    macro_rules! detect {
        ($($feature:ident $name:tt)*) => { [$((Feature::$feature, std::arch::is_x86_feature_detected!($name))),*] };
    }
    let detected = detect! {
        Fxsr "fxsr" Sse2 "sse2" Sse3 "sse3" Ssse3 "ssse3" Sse41 "sse4.1" Sse42 "sse4.2" Crc32 "sse4.2" Sse4a "sse4a"
        Avx "avx" Avx2 "avx2" Fma "fma" F16c "f16c" AvxVnni "avxvnni" Aes "aes" Vaes "vaes" Pclmul "pclmulqdq"
        Vpclmulqdq "vpclmulqdq" Sha "sha" Gfni "gfni" Bmi "bmi1" Bmi2 "bmi2" Lzcnt "lzcnt" Popcnt "popcnt" Adx "adx"
        Movbe "movbe" Cx16 "cmpxchg16b" Rdrnd "rdrand" Rdseed "rdseed" Xsave "xsave" Xsaveopt "xsaveopt" Xsavec "xsavec"
    };
    let present = detected.into_iter().filter(|&(_, is_present)| is_present);
    present.map(|(feature, _)| feature).fold(Features::default().with(Feature::X87), Features::with)
}
