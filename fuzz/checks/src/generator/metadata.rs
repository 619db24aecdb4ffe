//! Statements whose metadata, flags or alignment are valid only on some paths, and uses of undef.
//!
//! None has undefined behaviour, and no result depends on the bits of an undef. Each is miscompiled if a pass keeps an
//! annotation after a hoist or merge that invalidates it.

use super::operations::{Ty, Value};
use super::program::{I32, I64, Writer};
use super::statements::I1;

/// The nodes that these statements refer to. `!13` and `!14` are the TBAA tags of two unrelated types.
pub(super) const NODES: &str = "!0 = !{}\n!1 = !{i32 0, i32 2}\n!10 = !{!\"root\"}
!11 = !{!\"int\", !10, i64 0}\n!12 = !{!\"enum\", !10, i64 0}\n!13 = !{!11, !11, i64 0}\n!14 = !{!12, !12, i64 0}\n";
const TBAA_TAGS: [&str; 2] = ["!tbaa !13", "!tbaa !14"];

impl Writer<'_> {
    /// Returns `value` after a round trip through volatile memory, which makes it opaque to the optimiser.
    pub fn hide_value(&mut self, value: &Value) -> Value {
        let slot = self.add_alloca(value.ty);
        self.write_line(format_args!("store volatile {value}, ptr {slot}"));
        self.generator.emit(value.ty, format_args!("load volatile {}, ptr {slot}", value.ty))
    }

    /// Two loads of one location, of which one has a `!range` or `!nonnull` that the value may violate.
    pub fn load_with_range(&mut self) {
        let is_pointer = self.generator.rng.bool();
        let (ty, metadata, is_valid) = match is_pointer {
            true => ("ptr", "!nonnull !0", "icmp ne ptr {}, null"),
            false => ("i32", "!range !1", "icmp ult i32 {}, 2"),
        };
        let (address, word) = (self.emit_address(8), self.emit_value_below(if is_pointer { 2 } else { 4 }));
        self.write_line(format_args!("store volatile {word}, ptr {address}, align 1"));
        let mut suffixes = [format!(", {metadata}"), String::new()];
        let is_unannotated_first = self.generator.rng.u8(..4) == 0;
        suffixes.rotate_left(is_unannotated_first.into());
        let mut tests = suffixes.map(|suffix| {
            let loaded = self.generator.emit(I64, format_args!("load {ty}, ptr {address}, align 1{suffix}")).name;
            let other_test =
                if is_pointer { format!("icmp eq ptr {loaded}, %in") } else { format!("icmp eq i32 {loaded}, 1") };
            [self.generator.emit(I1, is_valid.replace("{}", &loaded)), self.generator.emit(I1, other_test)]
        });
        tests.rotate_left(is_unannotated_first.into());
        let [[_, annotated_test], [is_valid, _]] = tests;
        let guarded = self.generator.emit(I1, format_args!("select {is_valid}, {annotated_test}, i1 false"));
        [is_valid, guarded].into_iter().for_each(|value| self.mix_into_hash(value));
    }

    /// A value that is poison exactly where a phi, a select or an uninitialised local takes undef instead.
    pub fn merge_with_undef(&mut self) {
        let (word, byte) = (self.emit_value_below(512), I64.int(8));
        let word = self.hide_value(&word);
        let (ty, operation) =
            self.generator.pick(&[(byte, "trunc nuw {} to i8"), (I64, "shl nuw {}, 56"), (I64, "add nuw {}, -256")]);
        let value = self.generator.emit(ty, operation.replace("{}", &word.to_string()));
        let fits = self.generator.emit(I1, format_args!("icmp ult {word}, 256"));
        let name = match self.generator.rng.u8(..3) {
            0 => self.generator.emit(ty, format_args!("select {fits}, {value}, {ty} undef")).name,
            1 => self.merge_by_phi(&fits, &ty.to_string(), [&value.name, "undef"]),
            _ => {
                let ([taken, join], slot) = (self.new_labels(), self.add_alloca(ty));
                self.write_line(format_args!("br {fits}, label %{taken}, label %{join}"));
                self.start_block(taken);
                self.write_line(format_args!("store {value}, ptr {slot}\n  br label %{join}"));
                self.start_block(join);
                self.generator.emit(ty, format_args!("load {ty}, ptr {slot}")).name
            }
        };
        let merged = self.generator.resize("zext", Value { ty, name }, I64);
        let mask =
            self.generator.emit(I64, format_args!("select {fits}, i64 -1, i64 {}", if ty == byte { -256 } else { 0 }));
        let defined_bits = self.generator.binary("and", &merged, &mask);
        self.mix_into_hash(defined_bits);
    }

    /// A loop with an invariant load whose alignment and metadata are true only if its guard lets it run.
    pub fn loop_with_guarded_load(&mut self) {
        let [header, guarded, latch, exit] = self.new_labels();
        let (local, offset) = (self.add_alloca("[48 x i8], align 16"), self.generator.pick(&[0, 4, 16, 20]));
        let address =
            self.generator.emit(I64, format_args!("getelementptr inbounds i8, ptr {local}, i64 {offset}")).name;
        self.write_line(format_args!("call void @llvm.memcpy.p0.p0.i64(ptr {local}, ptr %in, i64 48, i1 false)"));
        let (stored, tag) = (self.generator.rng.u32(..4), self.generator.pick(&TBAA_TAGS));
        let hidden = self.hide_pointer(&address);
        self.write_line(format_args!("store i32 {stored}, ptr {hidden}, {tag}"));
        let (ty, suffix, is_metadata_valid) = match self.generator.rng.u8(..4) {
            0 => (I32, "align 4, !range !1, !noundef !0", stored < 2),
            1 => (I32, "align 4, !tbaa !13", tag == TBAA_TAGS[0]),
            _ => (Ty { lanes: 4, ..I32 }, "align 16", offset % 16 == 0),
        };
        let [trip_count, guarded_index] = [3, if is_metadata_valid { 1 } else { 9 }]
            .map(|number| self.hide_value(&Value { ty: I32, name: number.to_string() }).name);
        let (start, preheader) = (self.generator.pick_operand(ty), self.generator.block.clone());
        self.write_line(format_args!("br label %{header}"));
        self.start_block(header.clone());
        let index = self.generator.emit(I32, format_args!("phi i32 [0, %{preheader}], [%{latch}.next, %{latch}]"));
        let sum =
            self.generator.emit(ty, format_args!("phi {ty} [{}, %{preheader}], [%{latch}.sum, %{latch}]", start.name));
        let runs = self.generator.emit(I1, format_args!("icmp eq {index}, {guarded_index}"));
        self.write_line(format_args!("br {runs}, label %{guarded}, label %{latch}"));
        self.start_block(guarded.clone());
        let loaded = self.generator.emit(ty, format_args!("load {ty}, ptr {address}, {suffix}"));
        let biased = self.generator.binary("add", &loaded, &start);
        let apply_atomic_rmw = self.generator.binary("xor", &sum, &biased).name;
        self.write_line(format_args!("br label %{latch}"));
        self.start_block(latch.clone());
        self.write_line(format_args!(
            "%{latch}.sum = phi {ty} [{}, %{header}], [{apply_atomic_rmw}, %{guarded}]",
            sum.name
        ));
        self.write_line(format_args!("%{latch}.next = add nuw {index}, 1"));
        let continues = self.generator.emit(I1, format_args!("icmp ult i32 %{latch}.next, {trip_count}"));
        self.write_line(format_args!("br {continues}, label %{header}, label %{exit}"));
        self.start_block(exit);
        self.mix_into_hash(Value { ty, name: format!("%{latch}.sum") });
    }

    /// Storage whose dynamic type changes, as by placement `new`, and that is reached through two pointers.
    pub fn reuse_typed_storage(&mut self) {
        let storage = self.add_alloca("i32");
        let pointers = [0, 1].map(|_| self.hide_pointer(&storage));
        let mut values = vec![self.generator.pick_operand(I32)];
        for _ in 0..self.generator.rng.u8(2..6) {
            // Each pointer mostly has its own type, as in a program.
            let type_index = self.generator.rng.usize(..2);
            let (pointer, tag) =
                (&pointers[type_index ^ usize::from(self.generator.rng.u8(..8) == 0)], TBAA_TAGS[type_index]);
            let value = &values[self.generator.rng.usize(..values.len())];
            self.write_line(format_args!("store {value}, ptr {pointer}, {tag}"));
            if self.generator.rng.bool() {
                self.write_line(format!("call void @{}clobber(ptr {storage})", self.prefix));
                values = vec![
                    self.generator.emit(I32, format_args!("load i32, ptr {pointer}, {tag}")),
                    self.generator.pick_operand(I32),
                ];
            }
        }
        self.mix_bytes_into_hash(&storage, 4);
    }
}
