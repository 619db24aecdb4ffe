//! The statements of a generated program.

use super::operations::{Ty, Value};
use super::program::{Callee, I64, OBJECT_BYTES, Writer};
use std::fmt::{Display, Write};

pub(super) const I1: Ty = Ty { bits: 1, ..I64 };

impl Writer<'_> {
    pub fn write_line(&mut self, text: impl Display) {
        writeln!(self.generator.text, "  {text}").unwrap();
    }

    pub fn start_block(&mut self, label: String) {
        writeln!(self.generator.text, "{label}:").unwrap();
        self.generator.block = label;
    }

    pub fn new_labels<const N: usize>(&mut self) -> [String; N] {
        self.generator.count += 1;
        std::array::from_fn(|index| format!("label{}.{index}", self.generator.count))
    }

    pub fn read_variable(&mut self, variable: usize) -> Value {
        let (value, slot) = (self.variables[variable].value.clone(), self.variables[variable].slot.clone());
        slot.map_or(value.clone(), |slot| self.generator.emit(value.ty, format_args!("load {}, ptr {slot}", value.ty)))
    }

    pub fn assign(&mut self, variable: usize, value: Value) {
        match self.variables[variable].slot.clone() {
            Some(slot) => self.write_line(format_args!("store {value}, ptr {slot}")),
            None => self.variables[variable].value = value,
        }
    }

    /// Returns a variable other than the fuel counter, or a value from the pool.
    fn pick_value(&mut self) -> Value {
        match self.generator.rng.usize(..self.variables.len() + self.generator.pool.len().min(4)) {
            1 => self.read_variable(0),
            index if index < self.variables.len() => self.read_variable(index),
            _ => self.generator.pool
                [self.generator.rng.usize(self.generator.pool.len().saturating_sub(6)..self.generator.pool.len())]
            .clone(),
        }
    }

    /// Returns a scalar integer of at most 64 bits.
    pub fn pick_integer(&mut self) -> Value {
        Some(self.pick_value())
            .filter(|value| !value.ty.is_float && value.ty.lanes == 0 && value.ty.bits <= 64)
            .unwrap_or_else(|| self.read_variable(0))
    }

    /// Assigns `value` to a variable of its type, if there is one, and usually mixes it into the hash.
    pub fn record_result(&mut self, value: Value) {
        let suitable =
            Vec::from_iter((2..self.variables.len()).filter(|&index| self.variables[index].value.ty == value.ty));
        if !suitable.is_empty() {
            let variable = self.generator.pick(&suitable);
            self.assign(variable, value.clone());
        }
        if suitable.is_empty() || self.generator.rng.bool() {
            self.mix_into_hash(value.clone());
        }
        self.generator.pool.extend(self.generator.rng.bool().then_some(value));
    }

    pub fn mix_into_hash(&mut self, value: Value) {
        let value = self.generator.replace_nans(value);
        if value.ty.lanes > 0 || value.ty.bits > 64 {
            let (value, scratch) =
                (self.generator.resize("zext", value.clone(), value.ty.stored()), format!("@{}scratch", self.prefix));
            self.write_line(format_args!("store {value}, ptr {scratch}, align 64"));
            return self.mix_bytes_into_hash(&scratch, value.ty.bits / 8 * value.ty.lanes.max(1));
        }
        let bits =
            if value.ty.is_float { self.generator.cast("bitcast", &value, value.ty.int(value.ty.bits)) } else { value };
        let extension = self.generator.pick_word("zext sext");
        let (word, hash) = (self.generator.resize(extension, bits, I64), self.read_variable(0));
        let scaled = self.generator.emit(I64, format_args!("mul {hash}, -7046029254386353131"));
        let mixed = self.generator.binary("add", &scaled, &word);
        self.assign(0, mixed);
    }

    pub fn mix_bytes_into_hash(&mut self, address: &str, count: u32) {
        let digest =
            self.generator.emit(I64, format_args!("call i64 @{}digest(ptr {address}, i64 {count})", self.prefix));
        self.mix_into_hash(digest);
    }

    /// Returns an `i64` below `limit`, which must be a power of two.
    pub fn emit_value_below(&mut self, limit: u32) -> Value {
        let word = self.pick_integer();
        let shift = self.generator.rng.u32(..word.ty.bits);
        let shifted = self.generator.emit(word.ty, format_args!("lshr {word}, {shift}"));
        let wide = self.generator.resize("zext", shifted, I64);
        self.generator.emit(I64, format_args!("and {wide}, {}", limit - 1))
    }

    pub fn emit_condition(&mut self) -> Value {
        let tested = match self.pick_value() {
            value if value.ty.lanes == 0 && self.generator.rng.bool() => value,
            _ => self.emit_value_below(4),
        };
        let condition = match self.generator.rng.u8(..3) {
            0 if !tested.ty.is_float && tested.ty.bits > 3 => {
                let (predicate, bound) =
                    (self.generator.pick_word("eq ne ult ugt slt sgt ule sge"), self.generator.rng.i8(-1..4));
                self.generator.emit(I1, format_args!("icmp {predicate} {tested}, {bound}"))
            }
            _ => self.generator.compare(&tested),
        };
        let other = self
            .generator
            .pool
            .iter()
            .rfind(|value| value.ty == I1)
            .cloned()
            .filter(|_| self.generator.rng.u8(..3) == 0);
        self.generator.pool.push(condition.clone());
        match (other, self.generator.pick_word("and or xor select")) {
            (Some(other), "select") => self.generator.emit(I1, format_args!("select {other}, {condition}, i1 false")),
            (Some(other), op) => self.generator.binary(op, &other, &condition),
            (None, _) => condition,
        }
    }

    pub fn emit_statement(&mut self) {
        match self.generator.rng.u8(..44) {
            0..=7 => {
                let value = (0..self.generator.rng.u32(1..=3))
                    .fold(self.pick_value(), |value, _| self.generator.emit_operation(value));
                self.record_result(value);
            }
            8..=10 => {
                let ty = if self.generator.rng.bool() { self.pick_value().ty } else { self.pick_variable_type() };
                let (ty, size) = Self::stored_size(ty).map_or((I64, 8), |size| (ty, size));
                let (address, volatile) =
                    (self.emit_address(size), self.generator.pick(&["", "", "", "", "", "volatile "]));
                let value = self.generator.emit(ty, format_args!("load {volatile}{ty}, ptr {address}, align 1"));
                self.record_result(value);
            }
            11..=13 => {
                let value = Some(self.pick_value())
                    .filter(|value| Self::stored_size(value.ty).is_some())
                    .unwrap_or_else(|| self.read_variable(0));
                let (address, value) =
                    (self.emit_address(Self::stored_size(value.ty).unwrap_or(8)), self.generator.replace_nans(value));
                self.write_line(format_args!("store {value}, ptr {address}, align 1"));
            }
            14 => self.emit_read_modify_write(),
            15 => self.emit_memory_intrinsic(),
            16 | 17 => self.emit_guarded_arithmetic(),
            18 => self.emit_counted_loop(),
            19 => {
                let (condition, if_true) = (self.emit_condition(), self.pick_value());
                let if_false = self.generator.pick_operand(if_true.ty);
                let chosen = self.generator.emit(if_true.ty, format_args!("select {condition}, {if_true}, {if_false}"));
                self.record_result(chosen);
            }
            20..=22 => self.emit_scoped_local(),
            23 => self.emit_atomic(),
            24 => self.emit_overwritten_store(),
            25 | 26 => self.emit_constant_division(),
            27 | 28 => self.emit_adjacent_accesses(),
            29 | 30 => self.emit_truncation(),
            31 | 32 => self.copy_through_temporaries(),
            33 => self.query_object_size(),
            34 => self.load_with_range(),
            35 => self.merge_with_undef(),
            36 => self.loop_with_guarded_load(),
            37 => self.reuse_typed_storage(),
            38 | 39 => self.call_helper(),
            _ => {
                let callee = self.callees.get(self.generator.rng.usize(..=self.callees.len()));
                let callee = callee.filter(|callee| self.calls_left > 0 && self.is_abi_compatible(callee));
                let clauses = self.generator.pick(&[
                    None,
                    None,
                    Some("cleanup"),
                    Some("catch ptr null"),
                    Some("cleanup catch ptr @_ZTIi"),
                ]);
                self.calls_left -= u32::from(callee.is_some());
                self.call(callee, clauses);
            }
        }
    }

    /// Mixes the hash into a global, so that it stays observable if an exception is thrown.
    fn update_trace(&mut self) {
        let (hash, trace) = (self.read_variable(0), format!("@{}trace", self.prefix));
        let old = self.generator.emit(I64, format_args!("load i64, ptr {trace}"));
        let scaled = self.generator.emit(I64, format_args!("mul {old}, 31"));
        let new = self.generator.binary("add", &scaled, &hash);
        self.write_line(format_args!("store {new}, ptr {trace}"));
    }

    /// Whether this function and `callee` agree on the registers of its vector arguments and result.
    pub fn is_abi_compatible(&self, callee: &Callee) -> bool {
        self.has_avx2 == callee.has_avx2 || callee.params.iter().chain([&callee.result]).all(|ty| ty.lanes == 0)
    }

    /// Formats the operands of a `call` or `invoke`.
    pub fn format_call(&mut self, callee: &Callee, object: &str, seed: &Value) -> String {
        let Callee { name, convention, pointer, params, result, .. } = callee;
        let arguments = String::from_iter(params.iter().map(|&ty| format!(", {}", self.generator.pick_operand(ty))));
        format!("{convention} {{i64, {result}}} {name}({pointer} {object}, {seed}{arguments})")
    }

    /// Calls `callee`, or the helper that may throw if it is `None`. With landing pad `clauses` it emits an `invoke`.
    pub fn call(&mut self, callee: Option<&Callee>, clauses: Option<&str>) {
        self.update_trace();
        let call = match callee {
            Some(callee @ Callee { pointer, .. }) => {
                // A `byval` parameter specifies an alignment that only the globals are guaranteed to have.
                let mut object =
                    if pointer.contains("byval") { self.objects[0].0.clone() } else { self.emit_address(OBJECT_BYTES) };
                if pointer.contains("noalias") {
                    object = self.start_temporary(OBJECT_BYTES, Some(&object));
                }
                let hash = self.read_variable(0);
                self.format_call(callee, &object, &hash)
            }
            None => format!("void @{1}risk({0})", self.read_variable(0), self.prefix),
        };
        let ([returned, pad, caught, passed, join], hash) = (self.new_labels(), self.read_variable(0));
        let name = callee.map(|_| format!("%{returned}.pair = ")).unwrap_or_default();
        match clauses {
            Some(_) => {
                self.write_line(format_args!("{name}invoke {call} to label %{returned} unwind label %{pad}"));
                self.start_block(returned.clone());
            }
            None => self.write_line(format_args!("{name}call {call}")),
        }
        for (index, ty) in callee.into_iter().flat_map(|callee| [(0, I64), (1, callee.result)]) {
            let pair = format!("{{i64, {}}} %{returned}.pair", callee.map_or(I64, |callee| callee.result));
            let member = self.generator.emit(ty, format_args!("extractvalue {pair}, {index}"));
            if clauses.is_some() { self.mix_into_hash(member) } else { self.record_result(member) }
        }
        let Some(clauses) = clauses else { return };
        let (normal, normal_end) = (self.read_variable(0), self.generator.block.clone());
        self.write_line(format_args!("br label %{join}"));

        self.start_block(pad);
        let exception = self.generator.emit(I64, format_args!("landingpad {{ptr, i32}} {clauses}")).name;
        self.assign(0, hash);
        let live = Vec::from_iter((2..self.variables.len().min(8)).map(|index| self.read_variable(index)));
        live.into_iter().for_each(|value| self.mix_into_hash(value));
        self.update_trace();
        let is_caught = match clauses {
            "cleanup" => "i1 false".into(),
            "catch ptr null" => "i1 true".into(),
            _ => {
                let selector =
                    self.generator.emit(I64.int(32), format_args!("extractvalue {{ptr, i32}} {exception}, 1"));
                let expected_selector = self.generator.emit(selector.ty, "call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIi)");
                self.generator.emit(I1, format_args!("icmp eq {selector}, {}", expected_selector.name)).to_string()
            }
        };
        self.write_line(format_args!("br {is_caught}, label %{caught}, label %{passed}"));
        self.start_block(passed);
        self.write_line(format_args!("resume {{ptr, i32}} {exception}"));
        self.start_block(caught.clone());
        let object = self.generator.emit(I64, format_args!("extractvalue {{ptr, i32}} {exception}, 0")).name;
        self.generator.emit(I64, format_args!("call ptr @__cxa_begin_catch(ptr {object})"));
        let handled = self.read_variable(0);
        self.write_line(format_args!("call void @__cxa_end_catch()\n  br label %{join}"));
        self.start_block(join);
        let hash = self
            .generator
            .emit(I64, format_args!("phi i64 [{}, %{normal_end}], [{}, %{caught}]", normal.name, handled.name));
        self.assign(0, hash);
    }
}
