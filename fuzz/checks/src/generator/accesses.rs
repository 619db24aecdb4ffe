//! Generates statements that access memory.

use super::operations::Ty;
use super::program::{I64, OBJECT_BYTES, Writer};
use super::statements::I1;

impl Writer<'_> {
    /// Returns an address that is dereferenceable for `size` bytes. It uses few distinct offsets, so that accesses
    /// often overlap.
    pub fn emit_address(&mut self, size: u32) -> String {
        let objects = Vec::from_iter(self.objects.iter().filter(|object| object.1 >= size).cloned());
        let [(mut base, mut size_limit), (other, other_size_limit)] =
            [0, 0].map(|_| objects[self.generator.rng.usize(..objects.len())].clone());
        if self.generator.rng.u8(..6) == 0 {
            base = self.choose_pointer(&base, &other);
            size_limit = size_limit.min(other_size_limit);
        }
        let scale = self.generator.pick(&[1, 2, 4, 8, 12]);
        if self.generator.rng.u8(..4) == 0 && size_limit >= size + 3 * scale {
            let index = self.emit_value_below(4);
            base = self
                .generator
                .emit(I64, format_args!("getelementptr inbounds [{scale} x i8], ptr {base}, {index}"))
                .name;
            size_limit -= 3 * scale;
        }
        let offset = self.generator.pick(&[0, 0, 1, 2, 4, 4, 7, 8, 8, 12, 16]).min(size_limit - size);
        self.generator.emit(I64, format_args!("getelementptr inbounds i8, ptr {base}, i64 {offset}")).name
    }

    /// The store size of `ty`, if it has no padding bits and no invalid encodings.
    pub fn stored_size(ty: Ty) -> Option<u32> {
        Some(ty.bits / 8 * ty.lanes.max(1)).filter(|&size| ty.stored() == ty && ty.bits != 80 && size <= OBJECT_BYTES)
    }

    /// Emits an `alloca` that is live for a few statements. Most have lifetime markers, and some have a dynamic size.
    pub fn emit_scoped_local(&mut self) {
        let (size, align) = (self.generator.pick(&[8, 24, 64, OBJECT_BYTES]), self.generator.pick(&[1, 8, 16, 64]));
        let is_dynamic = self.generator.rng.u8(..8) == 0;
        let (local, size) = if is_dynamic {
            let extra = self.emit_value_below(64);
            let count = self.generator.emit(I64, format_args!("add {extra}, {size}"));
            (self.generator.emit(I64, format_args!("alloca i8, {count}, align {align}")).name, size)
        } else {
            let reused = self.generator.rng.bool().then(|| self.dead_locals.pop()).flatten();
            let (local, size) =
                reused.unwrap_or_else(|| (self.add_alloca(format_args!("[{size} x i8], align {align}")), size));
            self.write_line(format_args!("call void @llvm.lifetime.start.p0(ptr {local})"));
            (local, size)
        };
        let offset = self.generator.rng.u32(..1024);
        let contents = self.generator.emit(I64, format_args!("getelementptr i8, ptr %in, i64 {offset}")).name;
        self.write_line(format_args!(
            "call void @llvm.memcpy.p0.p0.i64(ptr {local}, ptr {contents}, i64 {size}, i1 false)"
        ));
        self.objects.push((local.clone(), size));
        for _ in 0..if self.objects.len() < 10 { self.generator.rng.u8(..4) } else { 0 } {
            if self.generator.rng.u8(..4) == 0 { self.emit_scoped_local() } else { self.emit_statement() }
        }
        self.mix_bytes_into_hash(&local, size);
        self.objects.pop();
        if !is_dynamic {
            self.write_line(format_args!("call void @llvm.lifetime.end.p0(ptr {local})"));
            self.dead_locals.push((local, size));
        }
    }

    /// Emits an `atomicrmw` or `cmpxchg` on a suitably aligned global.
    pub fn emit_atomic(&mut self) {
        let (ty, global) =
            (I64.int(self.generator.pick(&[8, 16, 32, 64])), self.objects[self.generator.rng.usize(..2)].0.clone());
        let (index, order) = (self.emit_value_below(4), self.generator.pick_word("monotonic acquire seq_cst"));
        let address = self.generator.emit(I64, format_args!("getelementptr {ty}, ptr {global}, {index}")).name;
        let operand = self.generator.pick_operand(ty);
        let op = self.generator.pick_word("xchg add sub and nand or xor max min umax umin cmpxchg cmpxchg cmpxchg");
        if op != "cmpxchg" {
            let old = self.generator.emit(ty, format_args!("atomicrmw {op} ptr {address}, {operand} {order}"));
            return self.record_result(old);
        }
        let expected = if self.generator.rng.bool() {
            self.generator.emit(ty, format_args!("load {ty}, ptr {address}"))
        } else {
            self.generator.pick_operand(ty)
        };
        let pair =
            self.generator.emit(ty, format_args!("cmpxchg ptr {address}, {expected}, {operand} {order} {order}")).name;
        for (index, member) in [ty, I1].into_iter().enumerate() {
            let member = self.generator.emit(member, format_args!("extractvalue {{{ty}, i1}} {pair}, {index}"));
            self.record_result(member);
        }
    }

    /// Emits a read-modify-write sequence, optionally with another store between the load and the store.
    pub fn emit_read_modify_write(&mut self) {
        let (ty, op) = (I64.int(self.generator.pick(&[8, 16, 32, 64])), self.generator.pick_word("add sub and or xor"));
        let (address, other) = (self.emit_address(ty.bits / 8), self.generator.pick_operand(ty));
        let old = self.generator.emit(ty, format_args!("load {ty}, ptr {address}, align 1"));
        if self.generator.rng.bool() {
            let (between, value) = (self.emit_address(8), self.read_variable(0));
            self.write_line(format_args!("store {value}, ptr {between}, align 1"));
        }
        let new = self.generator.binary(op, &old, &other);
        self.write_line(format_args!("store {new}, ptr {address}, align 1"));
    }

    /// Emits two stores to one address, separated by a statement or a copy that may read the first.
    pub fn emit_overwritten_store(&mut self) {
        let (address, first) = (self.emit_address(8), self.read_variable(0));
        self.write_line(format_args!("store {first}, ptr {address}, align 1"));
        if self.generator.rng.bool() {
            self.emit_statement();
        } else {
            let (to, count) = (
                self.emit_address(8),
                if self.generator.rng.bool() { self.emit_value_below(8).name } else { "7".into() },
            );
            self.write_line(format_args!(
                "call void @llvm.memmove.p0.p0.i64(ptr {to}, ptr {address}, i64 {count}, i1 false)"
            ));
        }
        let second = self.generator.pick_operand(I64);
        self.write_line(format_args!("store {second}, ptr {address}, align 1"));
    }

    /// Emits adjacent accesses, which the compiler may merge or pair. Their base pointer may be the result of a load.
    pub fn emit_adjacent_accesses(&mut self) {
        let ty = self.generator.pick(&[I64.int(8), I64.int(16), I64.int(32), I64, I64, Ty { lanes: 2, ..I64 }]);
        let (size, is_store) = (Self::stored_size(ty).unwrap_or(8), self.generator.rng.bool());
        let values = Vec::from_iter((0..3).map(|_| is_store.then(|| self.generator.pick_operand(ty))));
        let mut base = self.emit_address(4 * size);
        if self.generator.rng.bool() {
            let ([first, second], other) = ([0, 0].map(|_| self.add_alloca("ptr")), self.emit_address(4 * size));
            self.write_line(format_args!("store ptr {base}, ptr {first}\n  store ptr {other}, ptr {second}"));
            let condition = self.emit_condition();
            let cell = self.generator.emit(I64, format_args!("select {condition}, ptr {first}, ptr {second}")).name;
            base = self.generator.emit(I64, format_args!("load ptr, ptr {cell}")).name;
        }
        let mut loaded = Vec::new();
        for (index, value) in self.generator.pick(&[[0, 1, 2], [1, 2, 3], [1, 0, 3], [3, 2, 1]]).into_iter().zip(values)
        {
            let address = self.generator.emit(I64, format_args!("getelementptr {ty}, ptr {base}, i64 {index}")).name;
            match value {
                Some(value) => self.write_line(format_args!("store {value}, ptr {address}, align 1")),
                None => loaded.push(self.generator.emit(ty, format_args!("load {ty}, ptr {address}, align 1"))),
            }
        }
        loaded.into_iter().for_each(|value| self.record_result(value));
    }

    pub fn emit_memory_intrinsic(&mut self) {
        let size = self.generator.pick(&[1, 3, 8, 12, 16, 16, 23, 40, 70, 160]);
        let (to, from) = (self.emit_address(size), self.emit_address(size));
        let count =
            if size >= 8 && self.generator.rng.u8(..4) == 0 { self.emit_value_below(8).name } else { size.to_string() };
        match self.generator.rng.u8(..4) {
            0 => {
                let byte = self.generator.pick_operand(I64.int(8));
                self.write_line(format_args!("call void @llvm.memset.p0.i64(ptr {to}, {byte}, i64 {count}, i1 false)"));
            }
            1 => self
                .write_line(format_args!("call void @llvm.memcpy.p0.p0.i64(ptr {to}, ptr %in, i64 {count}, i1 false)")),
            _ => self.write_line(format_args!(
                "call void @llvm.memmove.p0.p0.i64(ptr {to}, ptr {from}, i64 {count}, i1 false)"
            )),
        }
    }

    /// Emits a counted loop over an array, with a load from an invariant address and a store that may alias it.
    pub fn emit_counted_loop(&mut self) {
        let (ty, [header, body, exit]) = (I64.int(self.generator.pick(&[8, 16, 32])), self.new_labels());
        let limit = if self.generator.rng.bool() {
            self.emit_value_below(4).name
        } else {
            self.generator.rng.u32(..5).to_string()
        };
        let ([array, written], fixed) =
            ([0, 0].map(|_| self.emit_address(ty.bits / 2)), self.emit_address(ty.bits / 8));
        let (start, op, before) = (
            self.generator.pick_operand(ty),
            self.generator.pick_word("add xor mul sub"),
            self.generator.block.clone(),
        );
        self.write_line(format_args!("br label %{header}"));
        self.start_block(header.clone());
        let index = self.generator.emit(I64, format_args!("phi i64 [0, %{before}], [%{body}.next, %{body}]"));
        let sum = self.generator.emit(ty, format_args!("phi {ty} [{}, %{before}], [%{body}.sum, %{body}]", start.name));
        let more = self.generator.emit(I1, format_args!("icmp slt {index}, {limit}"));
        self.write_line(format_args!("br {more}, label %{body}, label %{exit}"));
        self.start_block(body.clone());
        let [element, target] = [array, written].map(|base| {
            self.generator.emit(I64, format_args!("getelementptr inbounds {ty}, ptr {base}, {index}")).name
        });
        let [element, factor] =
            [element, fixed].map(|address| self.generator.emit(ty, format_args!("load {ty}, ptr {address}, align 1")));
        let term = self.generator.binary(op, &element, &factor);
        self.write_line(format_args!(
            "%{body}.sum = add {sum}, {}\n  %{body}.next = add nuw nsw {index}, 1",
            term.name
        ));
        if self.generator.rng.bool() {
            self.write_line(format_args!("store {sum}, ptr {target}, align 1"));
        }
        self.write_line(format_args!("br label %{header}"));
        self.start_block(exit);
        self.record_result(sum);
    }
}
