//! Generates functions that are short chains of random operations on random types, without poison or NaN payloads.
//!
//! Each has the signature `void @fN(ptr %in, ptr %out)`. Every value is used, and some are live across blocks.

use fastrand::Rng;
use std::fmt::{self, Write};

/// The size of the input buffer and of the output buffer. No value exceeds a quarter of it.
pub const BUFFER_BYTES: u32 = 2048;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ty {
    pub is_float: bool,
    pub bits: u32,
    /// Zero for a scalar.
    pub lanes: u32,
}

impl Ty {
    pub fn int(self, bits: u32) -> Ty {
        Ty { is_float: false, bits, ..self }
    }

    fn with_lanes(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    /// The type that represents this one in memory, widened so that it has no unspecified padding bits.
    pub fn stored(self) -> Ty {
        match self.is_float {
            true if self.bits == 80 && self.lanes != 0 => Ty { bits: 128, ..self },
            true => self,
            false if self.lanes == 0 => self.int(self.bits.next_multiple_of(8)),
            false => self.int(self.bits.next_power_of_two().max(8)),
        }
    }

    /// The mangled suffix of this type in an intrinsic name.
    fn suffix(self) -> String {
        let lanes = if self.lanes == 0 { String::new() } else { format!("v{}", self.lanes) };
        format!("{lanes}{}{}", if self.is_float { 'f' } else { 'i' }, self.bits)
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (1.., ..) => write!(f, "<{} x {}>", self.lanes, self.with_lanes(0)),
            (_, false, bits) => write!(f, "i{bits}"),
            (_, _, 16) => f.write_str("half"),
            (_, _, 32) => f.write_str("float"),
            (_, _, 64) => f.write_str("double"),
            (_, _, 80) => f.write_str("x86_fp80"),
            _ => f.write_str("fp128"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Value {
    pub ty: Ty,
    pub name: String,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

pub(super) struct Generator {
    pub rng: Rng,
    pub text: String,
    pub count: u32,
    /// Whether the target has `x86_fp80`.
    has_x87: bool,
    /// The values that dominate the current position and may be used as operands.
    pub pool: Vec<Value>,
    /// The label of the block that is being written.
    pub block: String,
}

/// The definition of `@f<seed>`.
pub fn function(seed: u64) -> String {
    let mut generator = Generator::new(seed, true);
    let lanes = generator.pick_lane_count();
    let ty = generator.pick_type(lanes);
    let mut value = generator.load(ty);
    for _ in 0..generator.rng.u32(1..=3) {
        value = generator.emit_operation(value);
    }
    let value = generator.replace_nans(value);
    let value = generator.resize("zext", value.clone(), value.ty.stored());
    format!(
        "define void @f{seed}(ptr %in, ptr %out) {{\n{}  store {value}, ptr %out, align 1\n  ret void\n}}\n",
        generator.text
    )
}

impl Generator {
    pub fn new(seed: u64, has_x87: bool) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            text: String::new(),
            count: 0,
            has_x87,
            pool: Vec::new(),
            block: String::new(),
        }
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub fn pick_word(&mut self, words: &'static str) -> &'static str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    pub fn pick_lane_count(&mut self) -> u32 {
        self.pick(&[0, 0, 0, 0, 0, 1, 2, 2, 2, 3, 4, 4, 4, 4, 5, 7, 8, 8, 8, 8, 12, 16, 16, 16, 32, 32, 64])
    }

    fn int_type(&mut self, lanes: u32) -> Ty {
        let bits = match self.rng.u8(..if lanes == 0 { 2 } else { 8 }) {
            0 if lanes <= 4 => self.pick(&[1, 3, 7, 12, 24, 33, 48, 63, 65, 96, 127, 128, 128, 128, 129, 192, 256]),
            0 => self.pick(&[1, 1, 1, 2, 5, 24]),
            _ => self.pick(&[8, 16, 32, 64]),
        };
        Ty { is_float: false, bits, lanes }
    }

    fn float_type(&mut self, lanes: u32) -> Ty {
        let is_rare = lanes <= 8 && self.rng.u8(..if lanes == 0 { 2 } else { 8 }) == 0;
        let bits = if !is_rare {
            self.pick(&[32, 64])
        } else if lanes == 0 {
            self.pick(&[16, if self.has_x87 { 80 } else { 128 }, 128])
        } else {
            self.pick(&[16, 16, 128])
        };
        Ty { is_float: true, bits, lanes }
    }

    pub fn pick_type(&mut self, lanes: u32) -> Ty {
        if self.rng.u8(..4) == 0 { self.float_type(lanes) } else { self.int_type(lanes) }
    }

    pub fn emit(&mut self, ty: Ty, text: impl fmt::Display) -> Value {
        self.count += 1;
        writeln!(self.text, "  %v{} = {text}", self.count).unwrap();
        Value { ty, name: format!("%v{}", self.count) }
    }

    fn call(&mut self, ty: Ty, name: &str, arguments: &[&dyn fmt::Display]) -> Value {
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        self.emit(ty, format_args!("call {ty} @llvm.{name}({})", arguments.join(", ")))
    }

    fn intrinsic(&mut self, name: &str, first: &Value, rest: &[&dyn fmt::Display]) -> Value {
        self.call(first.ty, &format!("{name}.{}", first.ty.suffix()), &[&[first as &dyn fmt::Display], rest].concat())
    }

    pub fn binary(&mut self, op: &str, a: &Value, b: &Value) -> Value {
        self.emit(a.ty, format_args!("{op} {a}, {}", b.name))
    }

    pub fn cast(&mut self, op: &str, value: &Value, ty: Ty) -> Value {
        self.emit(ty, format_args!("{op} {value} to {ty}"))
    }

    pub fn resize(&mut self, extension: &str, value: Value, ty: Ty) -> Value {
        match (value.ty.bits.cmp(&ty.bits), ty.is_float) {
            (std::cmp::Ordering::Equal, _) => value,
            (std::cmp::Ordering::Less, is_float) => self.cast(if is_float { "fpext" } else { extension }, &value, ty),
            (_, is_float) => self.cast(if is_float { "fptrunc" } else { "trunc" }, &value, ty),
        }
    }

    /// Returns an integer constant whose lanes come from `number`. A vector may be a splat.
    pub fn constant(&mut self, ty: Ty, mut number: impl FnMut(&mut Rng) -> i128) -> Value {
        let is_splat = self.rng.bool();
        let mut lane = || {
            let unused = 128u32.saturating_sub(ty.bits);
            (number(&mut self.rng) << unused >> unused).to_string()
        };
        let name = match ty.lanes {
            0 => lane(),
            _ if is_splat => format!("splat (i{} {})", ty.bits, lane()),
            lanes => {
                format!("<{}>", (0..lanes).map(|_| format!("i{} {}", ty.bits, lane())).collect::<Vec<_>>().join(", "))
            }
        };
        Value { ty, name }
    }

    fn zero(ty: Ty) -> Value {
        Value { ty, name: "zeroinitializer".into() }
    }

    pub fn load(&mut self, ty: Ty) -> Value {
        if ty.is_float && (ty.bits == 80 || self.rng.bool()) {
            let [a, b] = [0, 1].map(|_| self.load(ty.int(8))).map(|int| self.cast("sitofp", &int, ty));
            return self.binary("fdiv", &a, &b);
        }
        let (offset, align) = (BUFFER_BYTES / 4 * self.rng.u32(..4), self.pick(&[1, 64]));
        let address = self.emit(ty, format_args!("getelementptr i8, ptr %in, i64 {offset}")).name;
        let loaded = self.emit(ty.stored(), format_args!("load {}, ptr {address}, align {align}", ty.stored()));
        self.resize("zext", loaded, ty)
    }

    pub fn pick_operand(&mut self, ty: Ty) -> Value {
        let earlier = Vec::from_iter(self.pool.iter().filter(|value| value.ty == ty));
        if !earlier.is_empty() && self.rng.u8(..8) < 5 {
            return earlier[self.rng.usize(..earlier.len())].clone();
        }
        match self.rng.u8(..8) {
            0 if ty.lanes != 0 => {
                let lane = self.load(ty.with_lanes(0));
                let one = self.emit(ty, format_args!("insertelement {ty} poison, {lane}, i32 0"));
                self.emit(ty, format_args!("shufflevector {one}, {ty} poison, {}", Self::zero(ty.int(32))))
            }
            1 if self.rng.bool() => Self::zero(ty),
            2 | 3 if !ty.is_float => self.constant(ty, |rng| match rng.u8(..5) {
                0 => rng.i128(-2..10),
                1 => 1 << rng.u32(..ty.bits.min(127)),
                2 => (1 << rng.u32(..ty.bits.min(126) + 1)) - 1,
                _ => rng.i128(..) >> rng.u32(..128),
            }),
            _ => self.load(ty),
        }
    }

    pub fn replace_nans(&mut self, value: Value) -> Value {
        if !value.ty.is_float {
            return value;
        }
        let is_nan = self.emit(value.ty.int(1), format_args!("fcmp uno {value}, {}", value.name));
        self.emit(value.ty, format_args!("select {is_nan}, {}, {value}", Self::zero(value.ty)))
    }

    pub fn compare(&mut self, a: &Value) -> Value {
        let b = self.pick_operand(a.ty);
        let (op, predicate) = match a.ty.is_float {
            true => ("fcmp", self.pick_word("oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une")),
            false => ("icmp", self.pick_word("eq ne ugt uge ult ule sgt sge slt sle")),
        };
        self.emit(a.ty.int(1), format_args!("{op} {predicate} {a}, {}", b.name))
    }

    pub fn emit_operation(&mut self, a: Value) -> Value {
        let ty = a.ty;
        match self.rng.u8(..16) {
            0 => self.compare(&a),
            1 => {
                let lanes = self.pick(&[0, ty.lanes, ty.lanes]);
                let tested = if lanes == ty.lanes && self.rng.bool() {
                    a.clone()
                } else {
                    self.pick_type(lanes).pipe(|ty| self.load(ty))
                };
                let (condition, b) = (self.compare(&tested), self.pick_operand(ty));
                let [if_true, if_false] = if self.rng.bool() { [a, b] } else { [b, a] };
                self.emit(ty, format_args!("select {condition}, {if_true}, {if_false}"))
            }
            2 => self.emit_phi(a),
            3..=5 => self.convert(a),
            6..=9 if ty.lanes != 0 => self.emit_lane_operation(a),
            _ if ty.is_float => self.emit_float_operation(a),
            _ => self.emit_int_operation(a),
        }
    }

    fn emit_phi(&mut self, a: Value) -> Value {
        let (b, flag) = (self.pick_operand(a.ty), self.load(Ty { is_float: false, bits: 1, lanes: 0 }));
        let n = self.count;
        writeln!(
            self.text,
            "  br label %a{n}\na{n}:\n  br {flag}, label %b{n}, label %c{n}\nb{n}:\n  br label %c{n}\nc{n}:"
        )
        .unwrap();
        self.block = format!("c{n}");
        self.emit(a.ty, format_args!("phi {} [{}, %a{n}], [{}, %b{n}]", a.ty, a.name, b.name))
    }

    fn convert(&mut self, a: Value) -> Value {
        let (from, to) = (a.ty, self.pick_type(a.ty.lanes));
        let total = from.bits * from.lanes.max(1);
        if self.rng.u8(..4) == 0 && total <= 1024 {
            let (a, bits) = (self.replace_nans(a), self.pick(&[1, 8, 16, 32, 64, total]));
            let lanes = if total % bits == 0 && total / bits <= 64 && bits < total { total / bits } else { 0 };
            let bits = total / lanes.max(1);
            let is_float = matches!(bits, 32 | 64) && self.rng.u8(..4) == 0;
            return self.cast("bitcast", &a, Ty { is_float, bits, lanes });
        }
        let sign = self.pick_word("s u");
        // `llc` does not support saturating conversions to more than 128 bits.
        let to = if from.is_float && to.bits > 128 { to.int(128) } else { to };
        match (from.is_float, to.is_float) {
            // For wider integers, `llc` is correct only within the range of a double.
            (false, true) if from.bits > 128 && (to.bits != 64 || from.bits > 1000) => a,
            (false, true) => self.cast(&format!("{sign}itofp"), &a, to),
            (true, false) if self.rng.bool() => {
                self.call(to, &format!("fpto{sign}i.sat.{}.{}", to.suffix(), from.suffix()), &[&a])
            }
            (true, false) => {
                // The value is in range if its saturated conversion is strictly between the minimum and the maximum.
                let bounded = self.call(to, &format!("fpto{sign}i.sat.{}.{}", to.suffix(), from.suffix()), &[&a]);
                let one = self.constant(to, |_| 1);
                let [has_next, has_previous] = [("add", "gt"), ("sub", "lt")].map(|(op, order)| {
                    let neighbour = self.binary(op, &bounded, &one);
                    self.emit(to.int(1), format_args!("icmp {sign}{order} {neighbour}, {}", bounded.name))
                });
                let is_inside = self.binary("and", &has_next, &has_previous);
                let safe = self.emit(from, format_args!("select {is_inside}, {a}, {}", Self::zero(from)));
                let safe = self.replace_nans(safe);
                self.cast(&format!("fpto{sign}i"), &safe, to)
            }
            _ => self.resize(if sign == "s" { "sext" } else { "zext" }, a, to),
        }
    }

    fn index(&mut self, lanes: u32) -> Value {
        let ty = Ty { is_float: false, bits: 32, lanes: 0 };
        if self.rng.u8(..4) != 0 {
            return self.constant(ty, |rng| rng.u32(..lanes).into());
        }
        let (any, count) = (self.load(ty), self.constant(ty, |_| lanes.into()));
        self.binary("urem", &any, &count)
    }

    fn emit_lane_operation(&mut self, a: Value) -> Value {
        let (ty, lane) = (a.ty, a.ty.with_lanes(0));
        match self.rng.u8(..9) {
            0 => {
                let index = self.index(ty.lanes);
                self.emit(lane, format_args!("extractelement {a}, {index}"))
            }
            1 => {
                let (new, index) = (self.pick_operand(lane), self.index(ty.lanes));
                self.emit(ty, format_args!("insertelement {a}, {new}, {index}"))
            }
            2 if ty.lanes <= 16 => {
                let built = (0..ty.lanes).fold(Value { ty, name: "poison".into() }, |vector, index| {
                    let new = self.pick_operand(lane);
                    self.emit(ty, format_args!("insertelement {vector}, {new}, i32 {index}"))
                });
                self.binary(if ty.is_float { "fsub" } else { "xor" }, &a, &built)
            }
            3 if ty.is_float => {
                let (start, op) = (self.pick_operand(lane), self.pick_word("fadd fmul"));
                self.call(lane, &format!("vector.reduce.{op}.{}", ty.suffix()), &[&start, &a])
            }
            3 => {
                let op = self.pick_word("add mul and or xor smin smax umin umax");
                self.call(lane, &format!("vector.reduce.{op}.{}", ty.suffix()), &[&a])
            }
            _ => self.shuffle(a),
        }
    }

    /// Emits a shuffle whose mask follows a pattern of a machine instruction, in groups of lanes, with some lanes
    /// randomised or poison.
    fn shuffle(&mut self, a: Value) -> Value {
        let (ty, n) = (a.ty, a.ty.lanes);
        let len = if self.rng.u8(..4) == 0 {
            self.pick_lane_count().clamp(1, 4096 / ty.stored().bits.next_power_of_two())
        } else {
            n
        };
        let (group, limit, kind) = (self.pick(&[1, 1, 1, 2, 4, 8]).min(n), self.pick(&[n, 2 * n]), self.rng.u8(..9));
        let (start, span) = (self.rng.u32(..limit), self.pick(&[n, n, (128 / ty.bits).max(1)]));
        let random: Vec<_> = (0..len.max(span)).map(|_| self.rng.u32(..limit)).collect();
        let mut mask: Vec<_> = (0..len)
            .map(|position| {
                let (base, group_index, groups) =
                    (position / span * span, position % span / group, (span / group).max(1));
                let (side, index) = match kind {
                    0 => (0, start / group),
                    1 => (random[position as usize / group as usize] / n, group_index),
                    2 => (group_index % 2, group_index / 2 + start % 2 * groups / 2),
                    3 => ((group_index + start) / groups % 2, (group_index + start) % groups),
                    4 => (2 * group_index / groups, (2 * group_index + start % 2) % groups),
                    5 => (0, groups.saturating_sub(1 + group_index)),
                    6 => (random[group_index as usize] / n, random[group_index as usize] % groups),
                    _ => {
                        return Some(
                            (random[position as usize / group as usize] / group * group + position % group) % limit,
                        );
                    }
                };
                Some((side * n + (if kind == 0 { 0 } else { base } + index * group + position % group) % n) % limit)
            })
            .collect();
        for _ in 0..self.pick(&[0, 0, 0, 1, len / 2, len]) {
            mask[self.rng.usize(..len as usize)] = (self.rng.u8(..4) == 0).then(|| self.rng.u32(..limit));
        }
        let constant = |mask: Vec<Option<u32>>| {
            let lanes: Vec<_> =
                mask.iter().map(|index| index.map_or("i32 poison".into(), |index| format!("i32 {index}"))).collect();
            format!("<{len} x i32> <{}>", lanes.join(", "))
        };
        let (b, to) = (self.pick_operand(ty), ty.with_lanes(len));
        let defined =
            (0..).zip(&mask).map(|(position, index)| Some(if index.is_some() { position } else { len })).collect();
        let has_poison_lanes = mask.contains(&None);
        let shuffled = self.emit(to, format_args!("shufflevector {a}, {b}, {}", constant(mask)));
        if !has_poison_lanes {
            return shuffled;
        }
        self.emit(to, format_args!("shufflevector {shuffled}, {}, {}", Self::zero(to), constant(defined)))
    }

    fn emit_int_operation(&mut self, a: Value) -> Value {
        let (ty, b) = (a.ty, self.pick_operand(a.ty));
        match self.rng.u8(..12) {
            0..=2 => {
                let op = self.pick_word("add sub mul mul and or xor");
                if self.rng.bool() { self.binary(op, &a, &b) } else { self.binary(op, &b, &a) }
            }
            3..=5 => {
                let amount = match self.rng.bool() {
                    true => self.constant(ty, |rng| rng.u32(..ty.bits).into()),
                    false if self.rng.bool() => {
                        self.constant(ty, |_| (1 << ty.bits.ilog2()) - 1).pipe(|limit| self.binary("and", &b, &limit))
                    }
                    // Unlike `and`, this does not clear the register bits above a non-power-of-two width.
                    false => {
                        let high = self.constant(ty, |_| -1 << ty.bits.ilog2());
                        self.binary("or", &b, &high).pipe(|set| self.binary("xor", &set, &high))
                    }
                };
                match self.pick_word("shl lshr ashr shl lshr ashr ushl.sat sshl.sat") {
                    op if op.contains('.') => self.intrinsic(op, &a, &[&amount]),
                    op => self.binary(op, &a, &amount),
                }
            }
            6 if ty.bits > 2 => {
                let divisor = if self.rng.bool() {
                    self.constant(ty, |rng| {
                        rng.i128(2..1 << (ty.bits.min(120) - 1)).pipe(|any| (any >> rng.u32(..ty.bits.min(120))).max(2))
                            * [1, -1][rng.usize(..2)]
                    })
                } else {
                    let [even, two] = [-2, 2].map(|number| self.constant(ty, |_| number));
                    self.binary("and", &b, &even).pipe(|even| self.binary("or", &even, &two))
                };
                self.pick_word("udiv sdiv urem srem").pipe(|op| self.binary(op, &a, &divisor))
            }
            7 => match self.pick_word("ctpop bitreverse bswap ctlz cttz abs") {
                "bswap" if ty.bits % 16 != 0 => a,
                op @ ("ctlz" | "cttz" | "abs") => self.intrinsic(op, &a, &[&"i1 false"]),
                op => self.intrinsic(op, &a, &[]),
            },
            8 => {
                let (low, op) =
                    (if self.rng.bool() { a.clone() } else { self.pick_operand(ty) }, self.pick_word("fshl fshr"));
                self.intrinsic(op, &a, &[&low, &b])
            }
            9 => {
                let (op, pair) = (self.pick_word("sadd uadd ssub usub smul umul"), format!("{{{ty}, {}}}", ty.int(1)));
                let both =
                    self.emit(ty, format_args!("call {pair} @llvm.{op}.with.overflow.{}({a}, {b})", ty.suffix())).name;
                let result = self.emit(ty, format_args!("extractvalue {pair} {both}, 0"));
                let overflows = self.emit(ty.int(1), format_args!("extractvalue {pair} {both}, 1"));
                self.resize("sext", overflows, ty).pipe(|overflows| self.binary("xor", &result, &overflows))
            }
            10 if self.rng.u8(..4) == 0 => {
                let (op, to) = (self.pick_word("scmp ucmp"), ty.int(self.pick(&[2, 8, 32])));
                self.call(to, &format!("{op}.{}.{}", to.suffix(), ty.suffix()), &[&a, &b])
            }
            _ => self
                .pick_word("smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat")
                .pipe(|op| self.intrinsic(op, &a, &[&b])),
        }
    }

    fn emit_float_operation(&mut self, a: Value) -> Value {
        let (ty, b) = (a.ty, self.pick_operand(a.ty));
        match self.rng.u8(..8) {
            0..=2 => self.pick_word("fadd fsub fmul fdiv").pipe(|op| self.binary(op, &a, &b)),
            3 if self.rng.bool() => self.emit(ty, format_args!("fneg {a}")),
            3 => self.replace_nans(b).pipe(|sign| self.intrinsic("copysign", &a, &[&sign])),
            4 => self
                .pick_word("fabs sqrt floor ceil trunc rint nearbyint round roundeven")
                .pipe(|op| self.intrinsic(op, &a, &[])),
            5 if ty.bits > 16 && self.rng.bool() => {
                self.pick_operand(ty).pipe(|c| self.intrinsic("fma", &a, &[&b, &c]))
            }
            5 => {
                // Whether a NaN is signalling is unspecified, so the mask includes both kinds or neither.
                let classes = format!("i32 {}", self.rng.u32(..256) << 2 | self.pick(&[0, 3]));
                self.call(ty.int(1), &format!("is.fpclass.{}", ty.suffix()), &[&a, &classes])
            }
            6 if ty.bits < 80 => self.pick_word("minimum maximum").pipe(|op| self.intrinsic(op, &a, &[&b])),
            _ => {
                // Adding zero quiets a NaN and turns -0.0 into +0.0.
                let [a, b] = [a, b].map(|side| self.binary("fadd", &side, &Self::zero(ty)));
                self.pick_word("minnum maxnum").pipe(|op| self.intrinsic(op, &a, &[&b]))
            }
        }
    }
}

/// Method-call syntax for passing on a value, so that it is computed before the generator is borrowed again.
trait Pipe: Sized {
    fn pipe<T>(self, then: impl FnOnce(Self) -> T) -> T {
        then(self)
    }
}

impl<T> Pipe for T {}
