//! The instruction set extensions that a function may use, from its `target-cpu` and `target-features`.

macro_rules! features {
    ($($feature:ident $name:literal [$($implied:ident)*])*) => {
        /// An instruction set extension.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature { $($feature),* }

        /// Each feature comes after those that it implies.
        const FEATURES: &[(Feature, &str, &[Feature])] = &[$((Feature::$feature, $name, &[$(Feature::$implied),*])),*];
    };
}

features! {
    X87 "x87" []
    Fxsr "fxsr" []
    Sse "sse" []
    Sse2 "sse2" [Sse]
    Sse3 "sse3" [Sse2]
    Ssse3 "ssse3" [Sse3]
    Sse41 "sse4.1" [Ssse3]
    Sse42 "sse4.2" [Sse41]
    Sse4a "sse4a" [Sse3]
    Avx "avx" [Sse42]
    Avx2 "avx2" [Avx]
    Fma "fma" [Avx]
    F16c "f16c" [Avx]
    Avx512f "avx512f" [Avx2 Fma F16c]
    AvxVnni "avxvnni" [Avx2]
    Aes "aes" [Sse2]
    Vaes "vaes" [Aes Avx2]
    Pclmul "pclmul" [Sse2]
    Vpclmulqdq "vpclmulqdq" [Pclmul Avx]
    Sha "sha" [Sse2]
    Gfni "gfni" [Sse2]
    Bmi "bmi" []
    Bmi2 "bmi2" []
    Lzcnt "lzcnt" []
    Popcnt "popcnt" []
    Crc32 "crc32" []
    Adx "adx" []
    Movbe "movbe" []
    Cx16 "cx16" []
    Sahf "sahf" []
    Prfchw "prfchw" []
    Rdrnd "rdrnd" []
    Rdseed "rdseed" []
    Rdpid "rdpid" []
    Fsgsbase "fsgsbase" []
    Xsave "xsave" []
    Xsaveopt "xsaveopt" [Xsave]
    Xsavec "xsavec" [Xsave]
    Clflushopt "clflushopt" []
    Clwb "clwb" []
    Pku "pku" []
    Rtm "rtm" []
    Shstk "shstk" []
    Serialize "serialize" []
}

/// Each processor's names, the processor that it extends, and the features that it adds.
const CPUS: &[(&str, &str, &str)] = &[
    ("x86-64 generic k8 opteron athlon64 athlon-fx", "", "x87 fxsr sse2"),
    ("k8-sse3 opteron-sse3 athlon64-sse3", "x86-64", "sse3"),
    ("nocona", "x86-64", "sse3 cx16"),
    ("core2", "nocona", "ssse3 sahf"),
    ("bonnell atom", "core2", "movbe"),
    ("penryn", "core2", "sse4.1"),
    ("x86-64-v2 nehalem corei7", "penryn", "sse4.2 popcnt crc32"),
    ("westmere", "nehalem", "pclmul"),
    ("silvermont slm", "westmere", "movbe prfchw rdrnd"),
    ("goldmont goldmont-plus tremont", "silvermont", "aes sha rdseed xsaveopt xsavec clflushopt fsgsbase"),
    ("sandybridge corei7-avx", "westmere", "avx xsaveopt"),
    ("ivybridge core-avx-i", "sandybridge", "f16c rdrnd fsgsbase"),
    ("x86-64-v3", "x86-64-v2", "avx2 bmi bmi2 f16c fma lzcnt movbe xsave"),
    ("x86-64-v4", "x86-64-v3", "avx512f"),
    ("haswell core-avx2", "ivybridge", "avx2 bmi bmi2 fma lzcnt movbe"),
    ("broadwell", "haswell", "adx rdseed prfchw"),
    ("knl knm", "broadwell", "aes avx512f"),
    ("skylake", "broadwell", "aes xsavec clflushopt"),
    ("skylake-avx512 skx cascadelake cooperlake", "skylake", "avx512f clwb pku"),
    ("cannonlake", "skylake", "avx512f sha pku"),
    ("icelake-client rocketlake", "cannonlake", "vaes vpclmulqdq gfni rdpid"),
    ("icelake-server tigerlake", "icelake-client", "clwb"),
    (
        "sapphirerapids emeraldrapids graniterapids graniterapids-d diamondrapids",
        "tigerlake",
        "avxvnni serialize shstk",
    ),
    (
        "alderlake raptorlake meteorlake gracemont arrowlake arrowlake-s lunarlake pantherlake wildcatlake novalake \
         sierraforest grandridge clearwaterforest",
        "skylake",
        "sha vaes vpclmulqdq gfni avxvnni rdpid clwb pku serialize shstk",
    ),
    ("amdfam10 barcelona", "nocona", "sse4a popcnt lzcnt prfchw sahf"),
    ("btver1", "amdfam10", "ssse3"),
    ("bdver1", "btver1", "avx aes pclmul crc32 xsave"),
    ("btver2", "bdver1", "bmi f16c movbe xsaveopt"),
    ("bdver2 bdver3", "bdver1", "bmi f16c fma"),
    ("bdver4", "bdver2", "avx2 bmi2 movbe rdrnd fsgsbase xsaveopt"),
    ("znver1", "bdver4", "adx rdseed sha xsavec clflushopt"),
    ("znver2", "znver1", "clwb rdpid"),
    ("znver3", "znver2", "vaes vpclmulqdq pku"),
    ("znver4", "znver3", "avx512f gfni shstk"),
    ("znver5 znver6", "znver4", "avxvnni"),
];

impl Feature {
    /// LLVM's name for the feature.
    pub fn name(self) -> &'static str {
        FEATURES[self as usize].1
    }

    const fn parse(name: &str) -> Option<Feature> {
        let mut index = 0;
        while index < FEATURES.len() {
            if FEATURES[index].1.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
                return Some(FEATURES[index].0);
            }
            index += 1;
        }
        None
    }

    /// Looks up `name` for the instruction table. In a constant, an unknown name is a build error.
    pub(crate) const fn named(name: &str) -> Feature {
        Feature::parse(name).expect("a known feature")
    }

    const fn bit(self) -> u64 {
        1 << self as u32
    }
}

/// A set of features that is closed under implication.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(pub u64);

impl Features {
    /// Returns the features of `cpu` after applying `changes`, such as `+avx2,-fma`. An unknown processor is treated as
    /// the baseline, and a feature that selects no instruction is ignored.
    pub fn new(cpu: &str, changes: &str) -> Features {
        Features::of_cpu(cpu).or_else(|| Features::of_cpu("x86-64")).unwrap_or_default().changed(changes)
    }

    /// The features of a processor, if it is known.
    pub fn of_cpu(cpu: &str) -> Option<Features> {
        #[cfg(target_arch = "x86_64")]
        if cpu == "native" {
            return Some(crate::host::features());
        }
        let (_, parent, added) = CPUS.iter().find(|(names, ..)| names.split(' ').any(|name| name == cpu))?;
        Some(added.split(' ').map(Feature::named).fold(Features::of_cpu(parent).unwrap_or_default(), Features::with))
    }

    /// Applies a list such as `+avx2,-fma`, from left to right.
    pub fn changed(mut self, changes: &str) -> Features {
        for change in changes.split(',').map(str::trim) {
            if let Some(name) = change.strip_prefix('-') {
                self = Feature::parse(name).map_or(self, |feature| self.without(feature));
                continue;
            }
            self = match change.trim_start_matches('+') {
                name if name.starts_with("avx512") || name.starts_with("avx10") => self.with(Feature::Avx512f),
                "fma4" | "xop" | "sha512" | "sm3" | "sm4" => self.with(Feature::Avx),
                name if name.starts_with("avx") && Feature::parse(name).is_none() => self.with(Feature::Avx2),
                name => Feature::parse(name).map_or(self, |feature| self.with(feature)),
            };
        }
        self
    }

    #[inline]
    pub const fn has(self, feature: Feature) -> bool {
        self.0 & feature.bit() != 0
    }

    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub const fn from_bits(bits: u64) -> Features {
        Features(bits)
    }

    /// Whether this set is a superset of `other`.
    pub const fn includes(self, other: Features) -> bool {
        self.0 & other.0 == other.0
    }

    /// Adds a feature and those that it implies.
    pub fn with(self, feature: Feature) -> Features {
        if self.has(feature) {
            return self;
        }
        FEATURES[feature as usize].2.iter().copied().fold(Features(self.0 | feature.bit()), Features::with)
    }

    /// Removes a feature and those that imply it.
    pub fn without(mut self, feature: Feature) -> Features {
        if self.has(feature) {
            self.0 &= !feature.bit();
            for (other, _, implied) in FEATURES {
                if !implied.iter().all(|&needed| self.has(needed)) {
                    self.0 &= !other.bit();
                }
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_and_removing_follow_implications() {
        let features = Features::new("x86-64", "+avx512vl,+made-up");
        assert!(features.has(Feature::Fma) && features.has(Feature::Ssse3) && !features.has(Feature::Bmi));
        let features = Features::new("znver3", "-sse4.1,-avx512f");
        assert!(features.has(Feature::Ssse3) && features.has(Feature::Bmi2) && !features.has(Feature::Vaes));
    }

    #[test]
    fn every_processor_includes_the_baseline() {
        let baseline = Features::new("unheard-of", "");
        assert!(baseline.has(Feature::Sse2) && !baseline.has(Feature::Sse3));
        for name in CPUS.iter().flat_map(|(names, ..)| names.split(' ')) {
            assert!(Features::of_cpu(name).is_some_and(|features| features.includes(baseline)), "{name}");
        }
    }
}
