//! Writes the pattern of a rule as the body of a function without undefined behaviour.

use ecsel_rules::{Head, Term};
use fastrand::Rng;
use std::fmt::{self, Display, Write};

const INTEGER_PREDICATES: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
const FLOAT_PREDICATES: [&str; 14] =
    ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une"];
/// The size of `struct variable` in `driver.c`, and of each of its three vectors.
const VARIABLE_BYTES: usize = 96;
const VECTOR_BYTES: usize = 32;

/// A scalar, or a vector if it has several lanes.
#[derive(Clone, Copy, PartialEq)]
pub struct ValueType {
    is_float: bool,
    lane_bits: u32,
    lane_count: u32,
}

impl ValueType {
    const I1: Self = Self::integer(1);

    const fn integer(lane_bits: u32) -> Self {
        Self { is_float: false, lane_bits, lane_count: 1 }
    }

    /// Parses `i32`, `f64` or `4xi32`.
    pub fn parse(name: &str) -> Option<Self> {
        let (lane_count, lane) = name.split_once('x').unwrap_or(("1", name));
        let (kind, bits) = lane.split_at_checked(1).filter(|(kind, _)| matches!(*kind, "i" | "f"))?;
        Some(Self { is_float: kind == "f", lane_bits: bits.parse().ok()?, lane_count: lane_count.parse().ok()? })
    }

    pub fn is_byte(self) -> bool {
        self == Self::integer(8)
    }

    fn with_lane(self, lane: Self) -> Self {
        Self { lane_count: self.lane_count, ..lane }
    }

    fn get_lane(self) -> Self {
        Self { lane_count: 1, ..self }
    }

    /// Whether `names` contains this type. An empty list matches every type.
    fn matches(self, names: &[String]) -> bool {
        let matches_lane = |name: &str| match name {
            "int" => !self.is_float,
            "float" => self.is_float,
            _ => Self::parse(name) == Some(self.get_lane()),
        };
        let matches_name = |name: &String| match name.strip_prefix('v') {
            Some(lane) => self.lane_count > 1 && (name == "vector" || matches_lane(lane)),
            None if name.contains('x') => Self::parse(name) == Some(self),
            None => self.lane_count == 1 && matches_lane(name),
        };
        names.is_empty() || names.iter().any(matches_name)
    }

    /// Formats the type as the suffix of an overloaded intrinsic.
    fn format_suffix(self) -> String {
        let lanes = if self.lane_count > 1 { format!("v{}", self.lane_count) } else { String::new() };
        format!("{lanes}{}{}", if self.is_float { 'f' } else { 'i' }, self.lane_bits)
    }

    /// The constant with `number` in each lane.
    fn format_constant(self, number: i128) -> String {
        let unused_bits = 128 - self.lane_bits;
        let lane =
            if self.is_float { format!("{number}.0") } else { (number << unused_bits >> unused_bits).to_string() };
        if self.lane_count > 1 { format!("splat ({} {lane})", self.get_lane()) } else { lane }
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.lane_count, self.is_float, self.lane_bits) {
            (2.., ..) => write!(f, "<{} x {}>", self.lane_count, self.get_lane()),
            (_, false, bits) => write!(f, "i{bits}"),
            (_, _, 16) => f.write_str("half"),
            (_, _, 32) => f.write_str("float"),
            (_, _, 64) => f.write_str("double"),
            _ => f.write_str("x86_fp80"),
        }
    }
}

/// The constraint on an operand that keeps its operation defined.
#[derive(Clone, Copy, PartialEq)]
enum Limit {
    Any,
    Shift,
    Divisor,
}

/// One instance of a pattern. Its methods return `None` if the pattern cannot be expressed at the given type.
struct Instance<'a> {
    rng: &'a mut Rng,
    body: String,
    /// The variables, in the order in which they take the inputs, each with its type and its value.
    variables: Vec<(String, ValueType, String)>,
    value_count: usize,
}

fn get_allowed_types(term: &Term) -> &[String] {
    match term {
        Term::Name(_, types) | Term::Apply { head: Head { types, .. }, .. } => types,
        _ => &[],
    }
}

impl Instance<'_> {
    fn emit(&mut self, instruction: String) -> String {
        self.value_count += 1;
        writeln!(self.body, "  %v{} = {instruction}", self.value_count).unwrap();
        format!("%v{}", self.value_count)
    }

    fn pick_constant(&mut self, ty: ValueType, limit: Limit) -> String {
        let (rng, bits) = (&mut *self.rng, ty.lane_bits.min(64));
        let power = 1i64 << rng.u32(..bits);
        let multiple = power.wrapping_mul(rng.i64(3..10));
        let choices = [rng.i64(-9..10), power, power.wrapping_sub(1), power.wrapping_neg(), multiple, rng.i64(..)];
        ty.format_constant(match (choices[rng.usize(..choices.len())] << (64 - bits) >> (64 - bits), limit) {
            (_, Limit::Shift) => rng.u32(..ty.lane_bits).into(),
            (0 | -1, Limit::Divisor) => 7,
            (number, _) => number.into(),
        })
    }

    /// The address of the input at `index` for values of type `ty`.
    fn emit_address(&mut self, index: usize, ty: ValueType) -> String {
        let vector_index = if ty.is_float { 1 + usize::from(ty.lane_bits > 32) } else { 0 };
        let offset = index % 3 * VARIABLE_BYTES + vector_index * VECTOR_BYTES;
        self.emit(format!("getelementptr i8, ptr %inputs, i64 {offset}"))
    }

    fn emit_variable(&mut self, name: &str, ty: ValueType) -> Option<String> {
        if let Some((_, known_type, value)) = self.variables.iter().find(|known| known.0 == name && name != "_") {
            return (*known_type == ty).then(|| value.clone());
        }
        // Truncating a wider load leaves arbitrary upper bits in the register, and prevents folding into an extending
        // load.
        let (loaded_type, conversion) = match (ty.is_float, ty.lane_bits) {
            (false, ..64) if ty.lane_count == 1 => (ValueType::integer(64), "trunc"),
            (false, 1) => (ValueType { lane_bits: 8, ..ty }, "trunc"),
            (true, 16) => (ValueType { lane_bits: 32, ..ty }, "fptrunc"),
            (true, 80) => (ValueType { lane_bits: 64, ..ty }, "fpext"),
            _ => (ty, "bitcast"),
        };
        let address = self.emit_address(self.variables.len(), ty);
        let mut value = self.emit(format!("load {loaded_type}, ptr {address}, align 8"));
        if loaded_type != ty {
            value = self.emit(format!("{conversion} {loaded_type} {value} to {ty}"));
        }
        self.variables.push((name.into(), ty, value.clone()));
        Some(value)
    }

    fn emit_term(&mut self, term: &Term, ty: ValueType, limit: Limit) -> Option<String> {
        let is_constant =
            matches!(term, Term::Int(_)) || matches!(term, Term::Apply { head, .. } if head.name == "const");
        if !ty.matches(get_allowed_types(term)) || is_constant && ty.is_float {
            return None;
        }
        let value = match term {
            Term::Int(number) => {
                let is_defined = limit != Limit::Shift || *number < ty.lane_bits.into();
                return is_defined.then(|| ty.format_constant((*number).into()));
            }
            Term::Apply { .. } if is_constant => return Some(self.pick_constant(ty, limit)),
            Term::Name(name, _) => self.emit_variable(name, ty)?,
            Term::Apply { head, operands, .. } => self.emit_operation(head, operands, ty)?,
            Term::Rust(_) => return None,
        };
        Some(match limit {
            Limit::Any => value,
            Limit::Shift => {
                let mask = ty.format_constant((1 << ty.lane_bits.ilog2()) - 1);
                self.emit(format!("and {ty} {value}, {mask}"))
            }
            Limit::Divisor => {
                let max = ty.format_constant(i128::MAX >> (128 - ty.lane_bits));
                let positive = self.emit(format!("and {ty} {value}, {max}"));
                self.emit(format!("or {ty} {positive}, {}", ty.format_constant(2)))
            }
        })
    }

    /// The operand at `index`. A pattern may leave out operands, which are then variables.
    fn emit_operand(&mut self, operands: &[Term], index: usize, ty: ValueType, limit: Limit) -> Option<String> {
        self.emit_term(operands.get(index).unwrap_or(&Term::Name("_".into(), Vec::new())), ty, limit)
    }

    /// Picks a type that the first of `operands` allows and that satisfies `is_suitable`. It has the lane count of `ty`
    /// unless the operand names a type.
    fn pick_source_type(
        &mut self,
        operands: &[Term],
        ty: ValueType,
        is_suitable: impl Fn(ValueType) -> bool,
    ) -> Option<ValueType> {
        let allowed = operands.first().map_or(&[][..], get_allowed_types);
        let usual = "i1 i8 i16 i32 i64 f32 f64".split(' ').filter_map(ValueType::parse).map(|lane| ty.with_lane(lane));
        let double_width = ValueType { lane_bits: 2 * ty.lane_bits, ..ty };
        let wider = Some(double_width).filter(|_| ty == ValueType::integer(64));
        let candidates = usual.chain(wider).chain(allowed.iter().filter_map(|name| ValueType::parse(name)));
        self.rng.choice(Vec::from_iter(candidates.filter(|&source| source.matches(allowed) && is_suitable(source))))
    }

    fn emit_conversion(&mut self, name: &str, operands: &[Term], ty: ValueType) -> Option<String> {
        let source = self.pick_source_type(operands, ty, |source| {
            let (kinds, is_narrower) = ((source.is_float, ty.is_float), source.lane_bits < ty.lane_bits);
            let has_same_size = source.lane_bits * source.lane_count == ty.lane_bits * ty.lane_count;
            source != ty
                && match name {
                    "Bitcast" => has_same_size,
                    _ if source.lane_count != ty.lane_count => false,
                    "Trunc" => kinds == (false, false) && !is_narrower,
                    "ZExt" | "SExt" => kinds == (false, false) && is_narrower,
                    "FpTrunc" => kinds == (true, true) && !is_narrower,
                    "FpExt" => kinds == (true, true) && is_narrower,
                    "SiToFp" | "UiToFp" => kinds == (false, true),
                    _ => kinds == (true, false) && ty.lane_bits > 1,
                }
        })?;
        let (mut value, keyword) = (self.emit_operand(operands, 0, source, Limit::Any)?, name.to_lowercase());
        if let Some(stem) = keyword.strip_suffix("sat") {
            let suffix = format!("{}.{}", ty.format_suffix(), source.format_suffix());
            return Some(self.emit(format!("call {ty} @llvm.{stem}.sat.{suffix}({source} {value})")));
        }
        if matches!(name, "FpToSi" | "FpToUi") {
            // A value that is out of range would give poison.
            let (condition, lowest) = (source.with_lane(ValueType::I1), if name == "FpToSi" { -100 } else { 0 });
            for (predicate, bound) in [("oge", lowest), ("ole", 100)] {
                let bound = self.emit_float(source, bound);
                let is_in_range = self.emit(format!("fcmp {predicate} {source} {value}, {bound}"));
                value = self.emit(format!("select {condition} {is_in_range}, {source} {value}, {source} {bound}"));
            }
        }
        Some(self.emit(format!("{keyword} {source} {value} to {ty}")))
    }

    /// A float of any format, some of which have no decimal constants.
    fn emit_float(&mut self, ty: ValueType, number: i128) -> String {
        if ty.lane_bits == 80 { self.emit(format!("sitofp i32 {number} to {ty}")) } else { ty.format_constant(number) }
    }

    fn emit_comparison(&mut self, head: &Head, operands: &[Term], ty: ValueType) -> Option<String> {
        let is_float = head.name == "FCmp";
        let is_suitable = |source: ValueType| source.is_float == is_float && source.with_lane(ValueType::I1) == ty;
        let source = self.pick_source_type(operands, ty, is_suitable)?;
        let [left, right] = [0, 1].map(|index| self.emit_operand(operands, index, source, Limit::Any));
        let predicate = match head.predicate.as_deref().filter(|name| name.starts_with(char::is_uppercase)) {
            Some(name) => name.to_lowercase(),
            None => (*self.rng.choice(if is_float { &FLOAT_PREDICATES[..] } else { &INTEGER_PREDICATES })?).into(),
        };
        Some(self.emit(format!("{} {predicate} {source} {}, {}", head.name.to_lowercase(), left?, right?)))
    }

    fn emit_intrinsic(&mut self, name: &str, operands: &[Term], ty: ValueType) -> Option<String> {
        let keyword = name.to_lowercase();
        let (intrinsic, operand_indices): (String, &[usize]) = match (name, ty.is_float) {
            ("SMin" | "SMax" | "UMin" | "UMax", false) => (keyword, &[0, 1]),
            ("SAddSat" | "UAddSat" | "SSubSat" | "USubSat", false) => (format!("{}.sat", &keyword[..4]), &[0, 1]),
            ("SAddO" | "UAddO" | "SSubO" | "USubO" | "SMulO" | "UMulO", false) if ty.lane_bits > 1 => {
                (format!("{}.with.overflow", &keyword[..4]), &[0, 1])
            }
            ("FShl" | "FShr", false) => (keyword, &[0, 1, 2]),
            ("RotL" | "RotR", false) => (keyword.replace("rot", "fsh"), &[0, 0, 1]),
            ("Abs" | "Ctlz" | "Cttz" | "Ctpop" | "BitReverse", false) => (keyword, &[0]),
            ("Bswap", false) if ty.lane_bits >= 16 => (keyword, &[0]),
            ("MinNum" | "MaxNum" | "Minimum" | "Maximum" | "CopySign", true) => (keyword, &[0, 1]),
            ("Fma" | "FMulAdd", true) => (keyword, &[0, 1, 2]),
            ("FAbs" | "Sqrt" | "Floor" | "Ceil" | "Rint" | "NearbyInt" | "Round" | "RoundEven", true) => {
                (keyword, &[0])
            }
            ("FTrunc", true) => ("trunc".into(), &[0]),
            _ => return None,
        };
        let values = (0..=*operand_indices.last()?).map(|index| self.emit_operand(operands, index, ty, Limit::Any));
        let mut values = values.collect::<Option<Vec<_>>>()?;
        if name == "Cttz" && ty == ValueType::integer(32) {
            // QEMU 7.2 gives a wrong result for RISC-V's `ctzw` of zero.
            values[0] = self.emit(format!("or i32 {}, {}", values[0], i32::MIN));
        }
        let mut arguments = Vec::from_iter(operand_indices.iter().map(|&index| format!("{ty} {}", values[index])));
        arguments.extend(matches!(name, "Abs" | "Ctlz" | "Cttz").then(|| "i1 false".into()));
        let call = format!("@llvm.{intrinsic}.{}({})", ty.format_suffix(), arguments.join(", "));
        if !intrinsic.ends_with("overflow") {
            return Some(self.emit(format!("call {ty} {call}")));
        }
        let flag_type = ty.with_lane(ValueType::I1);
        let pair = self.emit(format!("call {{ {ty}, {flag_type} }} {call}"));
        let [value, flag] =
            [0, 1].map(|index| self.emit(format!("extractvalue {{ {ty}, {flag_type} }} {pair}, {index}")));
        let mask = self.emit(format!("sext {flag_type} {flag} to {ty}"));
        Some(self.emit(format!("xor {ty} {value}, {mask}")))
    }

    fn emit_operation(&mut self, head: &Head, operands: &[Term], ty: ValueType) -> Option<String> {
        let name = head.name.as_str();
        let right_limit = match (name, ty.is_float) {
            ("Add" | "Sub" | "Mul" | "And" | "Or" | "Xor", false) | ("FAdd" | "FSub" | "FMul" | "FDiv", true) => {
                Limit::Any
            }
            ("Shl" | "LShr" | "AShr", false) => Limit::Shift,
            ("UDiv" | "SDiv" | "URem" | "SRem", false) if ty.lane_bits > 1 => Limit::Divisor,
            _ => return self.emit_other_operation(head, operands, ty),
        };
        let (left, right) =
            (self.emit_operand(operands, 0, ty, Limit::Any)?, self.emit_operand(operands, 1, ty, right_limit)?);
        Some(self.emit(format!("{} {ty} {left}, {right}", name.to_lowercase())))
    }

    fn emit_other_operation(&mut self, head: &Head, operands: &[Term], ty: ValueType) -> Option<String> {
        let lane_type = ty.get_lane();
        let mut emit_operand = |index, ty| self.emit_operand(operands, index, ty, Limit::Any);
        let instruction = match head.name.as_str() {
            name @ ("Trunc" | "ZExt" | "SExt" | "Bitcast" | "FpTrunc" | "FpExt" | "SiToFp" | "UiToFp" | "FpToSi"
            | "FpToUi" | "FpToSiSat" | "FpToUiSat") => return self.emit_conversion(name, operands, ty),
            "ICmp" | "FCmp" => return self.emit_comparison(head, operands, ty),
            "Select" => {
                let condition = emit_operand(0, ValueType::I1)?;
                format!("select i1 {condition}, {ty} {}, {ty} {}", emit_operand(1, ty)?, emit_operand(2, ty)?)
            }
            "FNeg" if ty.is_float => format!("fneg {ty} {}", emit_operand(0, ty)?),
            name @ ("FAddContract" | "FSubContract" | "FMulContract") if ty.is_float => {
                format!("{} contract {ty} {}, {}", name[..4].to_lowercase(), emit_operand(0, ty)?, emit_operand(1, ty)?)
            }
            "DisjointOr" => format!("or disjoint {ty} {}, {}", emit_operand(0, ty)?, emit_operand(1, ty)?),
            // Only its lowest four bits are known.
            "LocalAddress" => format!("ptrtoint ptr {} to {ty}", self.emit("alloca i8, align 16".into())),
            "BitcastThroughBfloat" => {
                let bits = emit_operand(0, ValueType::integer(16))?;
                format!("bitcast bfloat {} to {ty}", self.emit(format!("bitcast i16 {bits} to bfloat")))
            }
            "Freeze" => format!("freeze {ty} {}", emit_operand(0, ty)?),
            "Undef" => return Some("poison".into()),
            "InsertElement" if ty.lane_count > 1 => {
                let [.., Term::Int(index)] = operands else { return None };
                format!(
                    "insertelement {ty} {}, {lane_type} {}, i32 {index}",
                    emit_operand(0, ty)?,
                    emit_operand(1, lane_type)?
                )
            }
            // It repeats the first lane.
            "Shuffle" if ty.lane_count > 1 => {
                format!(
                    "shufflevector {ty} {}, {ty} poison, <{} x i32> zeroinitializer",
                    emit_operand(0, ty)?,
                    ty.lane_count
                )
            }
            // The operand, if there is one, is the offset in the inputs.
            "Load" if ty.lane_bits > 1 && !ty.is_float => {
                let offset = if let [Term::Int(offset)] = operands { *offset } else { 0 };
                let address = self.emit(format!("getelementptr i8, ptr %inputs, i64 {offset}"));
                format!("load {ty}, ptr {address}, align 1")
            }
            // The operands are the value, and the offset in a local. It is stored at zero too, and then loaded.
            "Store" => {
                let [_, Term::Int(offset)] = operands else { return None };
                let (value, local) = (emit_operand(0, ty)?, self.emit("alloca [64 x i8], align 16".into()));
                let address = self.emit(format!("getelementptr i8, ptr {local}, i64 {offset}"));
                writeln!(self.body, "  store {ty} {value}, ptr {local}\n  store {ty} {value}, ptr {address}").unwrap();
                format!("load volatile {ty}, ptr {address}")
            }
            name => return self.emit_intrinsic(name, operands, ty),
        };
        Some(self.emit(instruction))
    }
}

/// The instructions that compute `pattern` at the type `ty` from `%inputs`, and store it at `%output`. `None` if the
/// pattern has no IR at that type.
pub fn instantiate_pattern(pattern: &Term, mut ty: ValueType, rng: &mut Rng) -> Option<String> {
    let mut instance = Instance { rng, body: String::new(), variables: Vec::new(), value_count: 0 };
    let mut result = instance.emit_term(pattern, ty, Limit::Any)?;
    if ty.is_float {
        // The sign and the payload of a NaN are unspecified.
        let (condition, replacement) = (ty.with_lane(ValueType::I1), instance.emit_float(ty, 999));
        let is_nan = instance.emit(format!("fcmp uno {ty} {result}, {result}"));
        result = instance.emit(format!("select {condition} {is_nan}, {ty} {replacement}, {ty} {result}"));
    } else if ty.lane_count == 1 && ty.lane_bits < 64 {
        // The zero extension exposes wrong assumptions about the upper bits of the result.
        result = instance.emit(format!("zext {ty} {result} to i64"));
        ty = ValueType::integer(64);
    }
    Some(format!("{}  store {ty} {result}, ptr %output, align 8\n", instance.body))
}
