//! Types, values and attributes.

use crate::{Printer, list, name, quoted, word_if};
use ecsel_ir::*;
use std::fmt::{Display, Formatter, Result, from_fn};

impl<'a> Printer<'a> {
    pub fn ty(self, ty: Type) -> impl Display + use<'a> {
        from_fn(move |f| self.write_type(f, ty))
    }

    fn write_type(self, f: &mut Formatter, ty: Type) -> Result {
        let types = |types: &'a [Type]| list(types.iter().map(move |&ty| self.ty(ty)));
        match self.module.types.compound(ty) {
            None => ty.fmt(f),
            Some(Compound::Struct { fields, packed: true }) => write!(f, "<{{ {} }}>", types(fields)),
            Some(Compound::Struct { fields, .. }) => write!(f, "{{ {} }}", types(fields)),
            Some(Compound::Array { element, len }) => write!(f, "[{len} x {}]", self.ty(*element)),
            Some(Compound::Function { result, params, variadic }) => {
                write!(f, "{} ({}{})", self.ty(*result), types(params), ellipsis(*variadic, params.len()))
            }
            // Only a declaration can have an unsupported type, and its type does not affect code generation.
            Some(Compound::Other(_)) => f.write_str("{}"),
        }
    }

    pub fn global(self, global: Global) -> impl Display + use<'a> {
        from_fn(move |f| match self.module.name(global) {
            [] => write!(f, "@.unnamed.{}", global.index()),
            text => write!(f, "@{}", name(text)),
        })
    }

    /// A block's name, without a sigil. An address-taken block is named after its `blockaddress` number.
    pub fn block(self, block: Block) -> impl Display + use<'a> {
        from_fn(move |f| match self.body.labels.iter().find(|label| label.1 == block) {
            Some((original, _)) => write!(f, "label{}", original.index()),
            None => write!(f, "b{}", block.index()),
        })
    }

    pub fn format_typed(self, value: Value) -> impl Display + use<'a> {
        from_fn(move |f| write!(f, "{} {}", self.ty(self.body.type_of(value, self.module)), self.value(value)))
    }

    pub fn value(self, value: Value) -> impl Display + use<'a> {
        from_fn(move |f| self.write_value(f, value))
    }

    fn write_value(self, f: &mut Formatter, value: Value) -> Result {
        match (value.kind(), self.body.pools(self.module).view(value)) {
            (_, Some((ty, constant))) => self.write_constant(f, ty, constant),
            (ValueKind::Inst(inst), _) => write!(f, "%v{}", inst.index()),
            (ValueKind::Global(global), _) => self.global(global).fmt(f),
            (ValueKind::Block(block), _) => write!(f, "%{}", self.block(block)),
            (ValueKind::Metadata(id), _) => write!(f, "!{}", quoted(self.module.metadata.string(id))),
            _ => f.write_str("none"),
        }
    }

    fn write_constant(self, f: &mut Formatter, ty: Type, constant: Constant) -> Result {
        let (open, close) = match self.module.types.compound(ty) {
            Some(Compound::Struct { packed: true, .. }) => ("<{ ", " }>"),
            Some(Compound::Struct { .. }) => ("{ ", " }"),
            Some(_) => ("[", "]"),
            None => ("<", ">"),
        };
        let typed = |&value: &Value| self.format_typed(value);
        match constant {
            Constant::Scalar(bits) => format_scalar(ty, &bits.to_le_bytes()).fmt(f),
            Constant::Bytes(bytes) if ty.is_int() || ty.is_float() => format_scalar(ty, bytes).fmt(f),
            Constant::Bytes(bytes) => match self.module.types.member(ty, 0).map_or(ty.scalar(), |(element, _)| element)
            {
                Type::I8 if !ty.is_vector() => write!(f, "c{}", quoted(bytes)),
                element => {
                    let typed = |bytes| from_fn(move |f| write!(f, "{element} {}", format_scalar(element, bytes)));
                    write!(f, "{open}{}{close}", list(bytes.chunks(element.bytes() as usize).map(typed)))
                }
            },
            Constant::Zero => f.write_str("zeroinitializer"),
            Constant::Undef => f.write_str("undef"),
            Constant::Poison => f.write_str("poison"),
            Constant::Aggregate(members) => write!(f, "{open}{}{close}", list(members.iter().map(typed))),
            Constant::Splat(lane) => write!(f, "splat ({})", self.format_typed(lane)),
            Constant::Expr(Opcode::Gep, payload, operands) => {
                write!(f, "getelementptr ({})", self.format_gep_operands(payload.into(), operands))
            }
            Constant::Expr(opcode, _, &[operand]) => {
                write!(f, "{} ({} to {})", opcode.name(), self.format_typed(operand), self.ty(ty))
            }
            Constant::Expr(opcode, payload, operands) => {
                let predicate = word_if(matches!(opcode, Opcode::ICmp | Opcode::FCmp), Predicate::from(payload).name());
                write!(f, "{} {predicate}({})", opcode.name(), list(operands.iter().map(typed)))
            }
            Constant::BlockAddress(function, block) => {
                write!(f, "blockaddress({}, %label{})", self.global(function), block.index())
            }
            Constant::DsoLocalEquivalent(global) => write!(f, "dso_local_equivalent {}", self.global(global)),
            Constant::InlineAsm(number) => {
                let asm = self.module.inline_asms.key(number);
                write!(f, "asm {}{}", word_if(asm.side_effects, "sideeffect"), word_if(asm.align_stack, "alignstack"))?;
                write!(f, "{}{}", word_if(asm.intel, "inteldialect"), word_if(asm.unwind, "unwind"))?;
                write!(f, "{}, {}", quoted(&asm.text), quoted(asm.constraints.as_bytes()))
            }
        }
    }

    /// The source type and the operands of a `getelementptr`.
    pub fn format_gep_operands(self, Gep { scale, offset }: Gep, operands: &[Value]) -> impl Display {
        from_fn(move |f| match *operands {
            [base, index] if offset == 0 => {
                write!(f, "[{scale} x i8], {}, {}", self.format_typed(base), self.format_typed(index))
            }
            [base, index] => {
                write!(f, "[{scale} x i8], {}, {}, i64 {offset}", self.format_typed(base), self.format_typed(index))
            }
            _ => write!(f, "i8, {}, i64 {offset}", self.format_typed(operands[0])),
        })
    }

    /// Each attribute is followed by a space.
    pub fn param_attributes(self, attributes: ParamAttributes) -> impl Display + use<'a> {
        from_fn(move |f| {
            let typed = ParamFlags::BYVAL | ParamFlags::SRET;
            for (name, flag) in attributes.flags.iter_names() {
                match typed.contains(flag) {
                    true => write!(f, "{}({}) ", name.to_lowercase(), self.ty(attributes.pointee))?,
                    false if flag == ParamFlags::STACK_ALIGNED => f.write_str("alignstack(16) ")?,
                    false => write!(f, "{} ", name.to_lowercase())?,
                }
            }
            if attributes.pointee != Type::VOID && !attributes.flags.intersects(typed) {
                write!(f, "elementtype({}) ", self.ty(attributes.pointee))?;
            }
            if attributes.dereferenceable != 0 {
                write!(f, "dereferenceable({}) ", attributes.dereferenceable)?;
            }
            attributes.align.map_or(Ok(()), |align| write!(f, "align {} ", align.bytes()))
        })
    }
}

/// Each attribute follows a space.
pub fn function_attributes(attributes: &FunctionAttributes) -> impl Display {
    use FunctionFlags as F;
    from_fn(move |f| {
        let (flags, memory) = (attributes.flags, F::READS_NOTHING | F::WRITES_NOTHING | F::ARGUMENT_MEMORY_ONLY);
        (flags - memory - F::FROM_STRINGS)
            .iter_names()
            .try_for_each(|(name, _)| write!(f, " {}", name.to_lowercase()))?;
        if flags.intersects(memory) {
            let access = ["readwrite", "write", "read", "none"]
                [usize::from(flags.contains(F::READS_NOTHING)) + 2 * usize::from(flags.contains(F::WRITES_NOTHING))];
            match flags.contains(F::ARGUMENT_MEMORY_ONLY) {
                true => write!(f, " memory(argmem: {access}, inaccessiblemem: {access})")?,
                false => write!(f, " memory({access})")?,
            }
        }
        attributes.stack_align.map_or(Ok(()), |align| write!(f, " alignstack({})", align.bytes()))?;
        attributes
            .alloc_size
            .map_or(Ok(()), |(size, count)| write!(f, " allocsize({})", list([size].into_iter().chain(count))))?;
        attributes
            .strings
            .iter()
            .try_for_each(|(key, value)| write!(f, " {}={}", quoted(key.as_bytes()), quoted(value.as_bytes())))
    })
}

/// The calling convention followed by a space; empty for the C convention.
pub fn format_calling_convention(conv: CallConv) -> impl Display {
    from_fn(move |f| match CallConv::KEYWORDS.iter().find(|keyword| keyword.0 == conv) {
        Some(&(conv, keyword)) => word_if(conv != CallConv::C, keyword).fmt(f),
        None => write!(f, "cc {} ", conv.0),
    })
}

/// The suffix of a list of `count` parameters: an ellipsis if it is `variadic`.
pub fn ellipsis(variadic: bool, count: usize) -> &'static str {
    match (variadic, count) {
        (false, _) => "",
        (true, 0) => "...",
        (true, _) => ", ...",
    }
}

/// A scalar, from its little-endian bytes.
fn format_scalar(ty: Type, bytes: &[u8]) -> impl Display {
    let word = move |index: usize| little_endian(bytes.chunks(8).nth(index).unwrap_or_default());
    from_fn(move |f| match ty {
        Type::I1 => (word(0) != 0).fmt(f),
        Type::F16 => write!(f, "0xH{:04X}", word(0)),
        Type::BF16 => write!(f, "0xR{:04X}", word(0)),
        Type::F32 => {
            // `f64::from` would quiet a signalling NaN.
            let (bits, single) = (word(0), f32::from_bits(word(0) as u32));
            let nan = bits >> 31 << 63 | 0x7ff << 52 | (bits & low_mask(23)) << 29;
            write!(f, "0x{:016X}", if single.is_nan() { nan } else { f64::from(single).to_bits() })
        }
        Type::F64 => write!(f, "0x{:016X}", word(0)),
        Type::F80 => write!(f, "0xK{:04X}{:016X}", word(1), word(0)),
        Type::F128 => write!(f, "0xL{:016X}{:016X}", word(0), word(1)),
        _ if ty.is_ptr() => f.write_str("null"),
        _ if ty.bits() <= 64 => sign_extend(word(0), ty.bits()).fmt(f),
        _ => f.write_str("u0x").and_then(|()| bytes.iter().rev().try_for_each(|byte| write!(f, "{byte:02X}"))),
    })
}
