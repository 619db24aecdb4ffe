//! Statements in which a pointer reaches its object through a select, a phi or the result of a call.

use super::operations::Value;
use super::program::{I64, OBJECT_BYTES, Writer};
use super::statements::I1;

impl Writer<'_> {
    /// Returns `first` or `second`, by a condition that is computed at run time.
    pub fn choose_pointer(&mut self, first: &str, second: &str) -> String {
        let condition = self.emit_condition();
        match self.generator.rng.u8(..4) {
            0 => self.merge_by_phi(&condition, "ptr", [first, second]),
            1 => {
                let call = format!("call ptr @{}choose({condition}, ptr {first}, ptr {second})", self.prefix);
                self.generator.emit(I64, call).name
            }
            _ => self.generator.emit(I64, format_args!("select {condition}, ptr {first}, ptr {second}")).name,
        }
    }

    /// A triangle whose phi takes `inputs[0]` if `condition` holds. A volatile load keeps it from becoming a select.
    pub fn merge_by_phi(&mut self, condition: &Value, ty: &str, inputs: [&str; 2]) -> String {
        let ([taken, join], head) = (self.new_labels(), self.generator.block.clone());
        self.write_line(format_args!("br {condition}, label %{taken}, label %{join}"));
        self.start_block(taken.clone());
        self.generator.emit(I64, "load volatile i8, ptr %in");
        self.write_line(format_args!("br label %{join}"));
        self.start_block(join);
        self.generator.emit(I64, format_args!("phi {ty} [{}, %{taken}], [{}, %{head}]", inputs[0], inputs[1])).name
    }

    /// Returns `pointer` as the result of a call that is not inlined.
    pub fn hide_pointer(&mut self, pointer: &str) -> String {
        self.generator.emit(I64, format_args!("call ptr @{}identity(ptr {pointer})", self.prefix)).name
    }

    /// Starts the lifetime of a new local of `size` bytes, and copies it from `source` or else from the input.
    pub fn start_temporary(&mut self, size: u32, source: Option<&str>) -> String {
        let local = self.add_alloca(format_args!("[{size} x i8], align 8"));
        self.write_line(format_args!("call void @llvm.lifetime.start.p0(ptr {local})"));
        let offset = self.generator.rng.u32(..1024);
        let input = self.generator.emit(I64, format_args!("getelementptr i8, ptr %in, i64 {offset}")).name;
        self.copy_bytes(&local, source.unwrap_or(&input), size);
        local
    }

    pub fn end_temporary(&mut self, local: &str) {
        self.write_line(format_args!("call void @llvm.lifetime.end.p0(ptr {local})"));
    }

    fn copy_bytes(&mut self, destination: &str, source: &str, size: u32) {
        self.write_line(format_args!(
            "call void @llvm.memcpy.p0.p0.i64(ptr {destination}, ptr {source}, i64 {size}, i1 false)"
        ));
    }

    /// `T copy = condition ? make() : make();`, then a use of `copy` after the lifetimes of the temporaries have ended.
    pub fn copy_through_temporaries(&mut self) {
        let size = self.generator.pick(&[16, 24, 64, OBJECT_BYTES, OBJECT_BYTES]);
        let temporaries = [0, 1].map(|_| self.start_temporary(size, None));
        let offset = 8 * self.generator.rng.u32(..size / 8);
        let get_field = |writer: &mut Self, object: &str| {
            writer.generator.emit(I64, format_args!("getelementptr inbounds i8, ptr {object}, i64 {offset}")).name
        };
        if self.generator.rng.bool() {
            let (hash, field) = (self.read_variable(0), get_field(self, &temporaries[0]));
            self.write_line(format_args!("store {hash}, ptr {field}"));
        }
        let source = match self.generator.rng.u8(..4) {
            0 => self.hide_pointer(&temporaries[0]),
            _ => self.choose_pointer(&temporaries[0], &temporaries[1]),
        };
        let mut copies = vec![self.start_temporary(size, Some(&source))];
        temporaries.iter().for_each(|temporary| self.end_temporary(temporary));
        // The next local may reuse the stack slot of a temporary.
        let successor = self.start_temporary(size, None);
        if self.generator.rng.u8(..3) == 0 {
            copies.push(self.start_temporary(size, Some(&copies[0].clone())));
        }
        let field = get_field(self, &copies[copies.len() - 1]);
        let value = self.generator.emit(I64, format_args!("load i64, ptr {field}"));
        self.mix_into_hash(value);
        self.mix_bytes_into_hash(&successor, 8);
        if self.generator.rng.bool() {
            self.mix_bytes_into_hash(&copies[0], 16);
        }
        copies.iter().chain([&successor]).for_each(|local| self.end_temporary(local));
    }

    /// `llvm.objectsize` of one of two locals, or of a variable that another module defines.
    pub fn query_object_size(&mut self) {
        let query = |writer: &mut Self, pointer: &str, is_lower_bound: bool, is_dynamic: bool| {
            let flags = format!("i1 {is_lower_bound}, i1 true, i1 {is_dynamic}");
            writer.generator.emit(I64, format_args!("call i64 @llvm.objectsize.i64.p0(ptr {pointer}, {flags})"))
        };
        if self.generator.rng.u8(..4) == 0 {
            let size = query(self, "@_ZTIi", false, false);
            return self.mix_into_hash(size);
        }
        let sizes = [0, 1].map(|_| self.generator.pick(&[8, 16, 40]));
        let locals = sizes.map(|size| self.add_alloca(format_args!("[{size} x i8]")));
        let condition = self.emit_condition();
        let object = match self.generator.rng.bool() {
            true => self.merge_by_phi(&condition, "ptr", [&locals[0], &locals[1]]),
            false => {
                self.generator.emit(I64, format_args!("select {condition}, ptr {}, ptr {}", locals[0], locals[1])).name
            }
        };
        let offset = self.generator.rng.u32(..=8);
        let pointer =
            self.generator.emit(I64, format_args!("getelementptr inbounds i8, ptr {object}, i64 {offset}")).name;
        let exact = query(self, &pointer, false, true);
        // A static bound lies between the exact size and the largest, so `_FORTIFY_SOURCE` keeps its check.
        let bound = query(self, &pointer, false, false);
        let is_sound = self.generator.emit(I1, format_args!("icmp uge {bound}, {}", exact.name));
        let is_tight = self.generator.emit(I1, format_args!("icmp ule {bound}, {}", sizes[0].max(sizes[1])));
        [exact, is_sound, is_tight].into_iter().for_each(|value| self.mix_into_hash(value));
    }
}
