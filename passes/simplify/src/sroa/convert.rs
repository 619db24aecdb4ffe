//! Reinterprets the bytes of values as other types.

use ecsel_ir::*;

/// Makes instructions in front of `insert_point`.
pub(crate) struct Converter<'a> {
    pub module: &'a Module,
    pub body: &'a mut Body,
    pub insert_point: Inst,
}

/// The integer type with the store size of `ty`.
fn get_storage_int_type(ty: Type) -> Type {
    Type::int(8 * ty.bytes())
}

impl Converter<'_> {
    fn insert_inst(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.body.insert_before(self.insert_point, opcode, ty, 0, operands).into()
    }

    fn type_of(&self, value: Value) -> Type {
        self.body.type_of(value, self.module)
    }

    fn create_int(&mut self, ty: Type, number: u32) -> Value {
        let mut bytes = vec![0; if ty.bits() > 64 { ty.bytes() as usize } else { 0 }];
        bytes.iter_mut().zip(number.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        self.body
            .add_constant(ty, if bytes.is_empty() { Constant::Scalar(number.into()) } else { Constant::Bytes(&bytes) })
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        match self.type_of(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.insert_inst(Opcode::ZExt, ty, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.insert_inst(Opcode::Trunc, ty, &[value]),
        }
    }

    /// Reinterprets `value` as `ty`, truncating it or extending it with zeros.
    pub fn convert(&mut self, mut value: Value, ty: Type) -> Value {
        let from = self.type_of(value);
        if from == ty {
            return value;
        }
        if from.bits() == ty.bits() && !from.is_ptr() && !ty.is_ptr() {
            return self.insert_inst(Opcode::Bitcast, ty, &[value]);
        }
        if !from.is_int() {
            value = self.insert_inst(
                if from.is_ptr() { Opcode::PtrToInt } else { Opcode::Bitcast },
                get_storage_int_type(from),
                &[value],
            );
        }
        value = self.resize(value, if ty.is_int() { ty } else { get_storage_int_type(ty) });
        if ty.is_int() {
            value
        } else {
            self.insert_inst(if ty.is_ptr() { Opcode::IntToPtr } else { Opcode::Bitcast }, ty, &[value])
        }
    }

    /// The bytes of `value` at `offset`, as a value of type `ty`.
    pub fn extract(&mut self, mut value: Value, mut offset: u32, ty: Type) -> Value {
        let from = self.type_of(value);
        let lane = from.scalar().bytes();
        if from != ty && from.is_vector() && offset % lane + ty.bytes() <= lane {
            let index = self.create_int(Type::I64, offset / lane);
            (value, offset) = (self.insert_inst(Opcode::ExtractElement, from.scalar(), &[value, index]), offset % lane);
        }
        if offset != 0 {
            let whole = get_storage_int_type(self.type_of(value));
            let operands = [self.convert(value, whole), self.create_int(whole, 8 * offset)];
            value = self.insert_inst(Opcode::LShr, whole, &operands);
        }
        self.convert(value, ty)
    }

    /// Builds a value of type `ty` from `pieces`, which cover it and are paired with their offsets.
    pub fn assemble(&mut self, pieces: &[(u32, Value)], ty: Type) -> Value {
        let lane = ty.scalar().bytes();
        let in_one_lane = |&(offset, piece): &(u32, Value)| offset % lane + self.type_of(piece).bytes() <= lane;
        match *pieces {
            [(_, piece)] => self.convert(piece, ty),
            _ if ty.is_vector() && pieces.iter().all(in_one_lane) => {
                let mut vector = self.body.add_constant(ty, Constant::Poison);
                for pieces in pieces.chunk_by(|first, second| first.0 / lane == second.0 / lane) {
                    let operands =
                        [vector, self.concatenate(pieces, ty.scalar()), self.create_int(Type::I64, pieces[0].0 / lane)];
                    vector = self.insert_inst(Opcode::InsertElement, ty, &operands);
                }
                vector
            }
            _ => self.concatenate(pieces, ty),
        }
    }

    fn concatenate(&mut self, pieces: &[(u32, Value)], ty: Type) -> Value {
        let (whole, (start, mut joined)) = (get_storage_int_type(ty), pieces[0]);
        for &(offset, piece) in &pieces[1..] {
            let operands = [self.convert(piece, whole), self.create_int(whole, 8 * (offset - start))];
            let operands = [self.convert(joined, whole), self.insert_inst(Opcode::Shl, whole, &operands)];
            joined = self.insert_inst(Opcode::Or, whole, &operands);
        }
        self.convert(joined, ty)
    }
}

/// The constant of a type whose every byte is `byte`.
pub(crate) fn build_byte_splat(body: &mut Body, ty: Type, byte: u8) -> Value {
    let word = u64::from_le_bytes([byte; 8]);
    match ty {
        _ if byte == 0 => body.add_constant(ty, Constant::Zero),
        _ if ty.is_ptr() => {
            let bits = body.add_constant(Type::I64, Constant::Scalar(word));
            body.add_constant(ty, Constant::Expr(Opcode::IntToPtr, 0, &[bits]))
        }
        _ if !ty.is_vector() && ty.bits() <= 64 => body.add_constant(ty, Constant::Scalar(word)),
        _ if ty.is_vector() && ty.scalar_bits() > 64 => {
            let lane = build_byte_splat(body, ty.scalar(), byte);
            body.add_constant(ty, Constant::Splat(lane))
        }
        _ => body.add_constant(ty, Constant::Bytes(&vec![byte; ty.bytes() as usize])),
    }
}
