//! The signatures of the intrinsics that are opcodes.

use crate::*;

/// The space-separated signatures of the intrinsic of `opcode` in the supported LLVM versions. See
/// [`matches_signature`].
pub fn get_signatures(opcode: Opcode) -> &'static str {
    use Opcode::*;
    match opcode {
        SMin | SMax | UMin | UMax | SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat | Expect => "iii",
        SCmp | UCmp => "jii",
        Abs | Ctlz | Cttz => "iib",
        Ctpop | Bswap | BitReverse => "ii",
        FShl | FShr => "iiii",
        SAddO | UAddO | SSubO | USubO | SMulO | UMulO => "{im}ii",
        FpToUiSat | FpToSiSat | LRound | LlRound | LRint | LlRint => "jf",
        CopySign | MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum | Atan2 | Pow => "fff",
        Fma | FMulAdd => "ffff",
        Powi => "ffn",
        Ldexp => "ffj",
        IsFpClass => "mf4",
        Frexp => "{fj}f",
        Modf | SinCos => "{ff}f",
        ReduceAdd | ReduceMul | ReduceAnd | ReduceOr | ReduceXor => "eI",
        ReduceSMin | ReduceSMax | ReduceUMin | ReduceUMax => "eI",
        ReduceFMin | ReduceFMax | ReduceFMinimum | ReduceFMaximum => "eF",
        ReduceFAdd | ReduceFMul => "eeF",
        PtrMask => "QQj",
        IsConstant => "b*",
        ObjectSize => "npbbb",
        ThreadLocalAddress => "pp",
        ThreadPointer | StackSave | AddressOfReturnAddress => "p",
        TypeIdFor => "4p",
        MemCpy | MemMove => "vppnb",
        MemSet => "vp1nb",
        LoadRelative => "ppn",
        MaskedLoad => "VpmV Vp4mV",
        Gather => "VPmV VP4mV",
        ExpandLoad => "VpmV",
        MaskedStore => "vVpm vVp4m",
        Scatter => "vVPm vVP4m",
        CompressStore => "vVpm",
        LifetimeStart | LifetimeEnd => "vp v8p",
        Assume => "vb",
        VaStart | StackRestore => "vp",
        VaCopy | ClearCache => "vpp",
        FrameAddress | ReturnAddress | DwarfCfa => "p4",
        Prefetch => "vp444",
        ReadCycleCounter => "8",
        GetRounding => "4",
        SetRounding => "v4",
        Trap | DebugTrap => "v",
        UbsanTrap => "v1",
        _ => "ff",
    }
}

/// Whether a function type matches `pattern`, which has one character for the result and one for each parameter.
///
/// - `*` (any type), `i`, `f`, `Q` (integer, float or pointer, scalar or vector) and `V`, `I`, `F` (vectors only)
///   denote the overloaded type. The first occurrence binds it, and later ones must equal it.
/// - `e` is its element type, and `w` any vector of that element type.
/// - `j`, `m` and `P` are integers, `i1`s and pointers with its lane count.
/// - `v` is void, `b` is `i1`, `1`, `4` and `8` are integers of that many bytes, `n` is any integer, `p` is a pointer,
///   and `?` is any type.
/// - Braces enclose the two fields of a struct result, and `...` matches any parameters.
pub fn matches_signature(pattern: &str, types: &Types, result: Type, params: &[Type]) -> bool {
    let mut actual = match (pattern.starts_with('{'), types.compound(result)) {
        (true, Some(Compound::Struct { fields, packed: false })) if fields.len() == 2 => fields.to_vec(),
        (true, _) => return false,
        (false, _) => vec![result],
    };
    if !pattern.ends_with("...") {
        actual.extend_from_slice(params);
    }
    let letters: Vec<u8> = pattern.bytes().filter(|letter| !b"{}.".contains(letter)).collect();
    let overloaded = letters.iter().zip(&actual).find(|(letter, _)| b"*ifQVIF".contains(letter));
    let overloaded_type = overloaded.map_or(Type::VOID, |(_, &ty)| ty);
    let is_match = |(letter, &ty): (&u8, &Type)| {
        let lane = ty.scalar();
        let same_shape = ty.is_vector() == overloaded_type.is_vector() && ty.lanes() == overloaded_type.lanes();
        match letter {
            b'*' => ty == overloaded_type,
            b'i' => ty == overloaded_type && lane.is_int(),
            b'f' => ty == overloaded_type && lane.is_float(),
            b'Q' => ty == overloaded_type && lane.is_ptr(),
            b'V' => ty == overloaded_type && ty.is_vector(),
            b'I' => ty == overloaded_type && ty.is_vector() && lane.is_int(),
            b'F' => ty == overloaded_type && ty.is_vector() && lane.is_float(),
            b'e' => ty == overloaded_type.scalar(),
            b'j' => same_shape && lane.is_int(),
            b'm' => same_shape && lane == Type::I1,
            b'P' => same_shape && lane.is_ptr(),
            b'w' => ty.is_vector() && lane == overloaded_type.scalar(),
            b'v' => ty == Type::VOID,
            b'b' => ty == Type::I1,
            b'1' | b'4' | b'8' => ty == Type::int(8 * u32::from(letter - b'0')),
            b'n' => ty.is_int(),
            b'p' => ty.is_ptr(),
            _ => true,
        }
    };
    letters.len() == actual.len() && letters.iter().zip(&actual).all(is_match)
}

/// Whether `result` and `operands` are valid for the intrinsic `opcode`. `operands` omits the arguments that became
/// flags or payload.
pub(super) fn is_valid_signature(opcode: Opcode, types: &Types, result: Type, operands: &[Type]) -> bool {
    use Opcode::*;
    let pattern = get_signatures(opcode).split(' ').next().unwrap_or_default();
    let folded_count = usize::from(matches!(opcode, Abs | Ctlz | Cttz | MemCpy | MemMove | MemSet));
    matches_signature(&pattern[..pattern.len() - folded_count], types, result, operands)
        && (opcode != Bswap || result.scalar_bits().is_multiple_of(16))
}
