//! Creates type-checked constants in canonical form.

use super::{OperationBuilder, Result, Typed, types};
use crate::*;
use ahash::RandomState;
use smallvec::SmallVec;
use std::collections::HashMap;

/// The pseudo-type of inline assembly during reading. It is valid only for a callee.
pub const INLINE_ASM: Type = Type::LABEL;

/// A builder of constants in the module's pool or in a body's pool.
pub struct ConstantPool<'a> {
    module: &'a Module,
    pool: &'a mut Constants,
    is_local: bool,
    known: Option<&'a mut UniquingMap>,
}

/// The constants of one pool, by the hash of their type and contents.
pub type UniquingMap = HashMap<u64, Const, RandomState>;

impl<'a> ConstantPool<'a> {
    /// Builds into `pool`, which the caller stores in `module.constants` afterwards.
    pub fn of_module(module: &'a Module, pool: &'a mut Constants) -> Self {
        Self { module, pool, is_local: false, known: None }
    }

    #[inline]
    pub fn local(module: &'a Module, pool: &'a mut Constants) -> Self {
        Self { module, pool, is_local: true, known: None }
    }

    /// Enables uniquing, so that equal constants get the same `Value`, as they do in bitcode.
    #[inline]
    pub fn with_uniquing(self, known: &'a mut UniquingMap) -> Self {
        Self { known: Some(known), ..self }
    }

    /// `zeroinitializer`, `undef` or `poison`.
    #[inline]
    pub fn get_filled(&mut self, ty: Type, constant: Constant) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        Ok(self.get_constant(ty, constant))
    }

    /// An integer or float constant from little-endian `words`, extended with `fill`. A vector type gives a splat.
    #[inline]
    pub fn get_number(&mut self, ty: Type, words: &[u64], fill: u64) -> Result<Typed> {
        if (ty.is_int() || ty.is_float()) && ty.bits() <= 64 {
            return Ok(self.get_constant(ty, Constant::Scalar(words.first().copied().unwrap_or(fill))));
        }
        self.get_wide_number(ty, words, fill)
    }

    fn get_wide_number(&mut self, ty: Type, words: &[u64], fill: u64) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        ensure!(ty.scalar().is_int() || ty.scalar().is_float(), "a number cannot have the type {ty}");
        if ty.is_vector() {
            let lane = self.get_number(ty.scalar(), words, fill)?;
            return self.get_splat(ty, lane);
        }
        let words = words.iter().copied().chain(std::iter::repeat(fill));
        let mut bytes: SmallVec<[u8; 32]> = words.flat_map(u64::to_le_bytes).take(ty.bytes() as usize).collect();
        bytes[ty.bytes() as usize - 1] &= 0xff >> (ty.bytes() * 8 - ty.bits());
        Ok(self.get_bytes(ty, &bytes))
    }

    fn get_bytes(&mut self, ty: Type, bytes: &[u8]) -> Typed {
        self.get_constant(ty, if bytes.iter().all(|&byte| byte == 0) { Constant::Zero } else { Constant::Bytes(bytes) })
    }

    pub fn get_splat(&mut self, ty: Type, lane: Typed) -> Result<Typed> {
        ensure!(ty.is_vector(), "a splat of type {ty}");
        self.get_aggregate(ty, &vec![lane; ty.lanes() as usize])
    }

    /// The size of an element, if `ty` is an array or vector that [`Constant::Bytes`] can hold.
    pub fn packed_size(&self, ty: Type) -> Option<usize> {
        let element = match self.types().compound(ty) {
            Some(&Compound::Array { element, .. }) => element,
            _ if ty.is_vector() => ty.scalar(),
            _ => return None,
        };
        let is_number = element.is_int() || element.is_float();
        (is_number && matches!(element.bits(), 8 | 16 | 32 | 64)).then(|| element.bytes() as usize)
    }

    /// An array or vector constant from the raw `bytes` of its elements, each of `size` bytes.
    pub fn get_packed(&mut self, ty: Type, size: usize, bytes: &[u8]) -> Result<Typed> {
        let fits = self.packed_size(ty) == Some(size) && self.types().store_size(ty) == bytes.len() as u64;
        ensure!(fits, "a data constant of {} bytes does not match its type, {ty}", bytes.len());
        Ok(self.get_bytes(ty, bytes))
    }

    pub fn get_aggregate(&mut self, ty: Type, members: &[Typed]) -> Result<Typed> {
        let types = self.types();
        types::check_value(types, ty)?;
        ensure!(ty.is_aggregate() || ty.is_vector(), "a constant with members cannot have the type {ty}");
        let count = if ty.is_vector() { ty.lanes().into() } else { types.member_count(ty) };
        ensure!(count == members.len() as u64, "a constant has {} members, and its type has {count}", members.len());
        let mut values = SmallVec::<[Value; 16]>::with_capacity(members.len());
        for (index, member) in members.iter().enumerate() {
            values.push(member.of_type(types.member(ty, index as u64).map_or(ty.scalar(), |(ty, _)| ty))?);
        }
        let pools = self.pools();
        let contents = || values.iter().map(|&value| pools.view(value).map(|(_, constant)| constant));
        if contents().all(|member| matches!(member, Some(Constant::Zero | Constant::Scalar(0)))) {
            return Ok(self.get_constant(ty, Constant::Zero));
        }
        let is_first =
            |value| value == values[0] || pools.view(value).is_some_and(|view| Some(view) == pools.view(values[0]));
        if let Some(size) = self.packed_size(ty) {
            let mut bytes = SmallVec::<[u8; 64]>::new();
            for member in contents() {
                let Some(Constant::Scalar(bits)) = member else { break };
                bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
            if bytes.len() == size * values.len() {
                return Ok(self.get_constant(ty, Constant::Bytes(&bytes)));
            }
        } else if ty.is_vector() && values.iter().all(|&value| is_first(value)) {
            return Ok(self.get_constant(ty, Constant::Splat(values[0])));
        }
        Ok(self.get_constant(ty, Constant::Aggregate(&values)))
    }

    fn expect_global(&self, value: Typed, user: &str) -> Result<Global> {
        value.value.as_global().ok_or_else(|| Fault::invalid(format_args!("{user} needs a global")))
    }

    pub fn get_block_address(&mut self, function: Typed, block: u64) -> Result<Typed> {
        let function = self.expect_global(function, "blockaddress")?;
        let is_defined = matches!(self.module.globals[function].kind, GlobalKind::Function { defined: true, .. });
        ensure!(
            is_defined,
            "a blockaddress names @{}, which is not a defined function",
            self.module.name(function).escape_ascii()
        );
        ensure!(
            (1..Value::MAX_IDS as u64).contains(&block),
            "a blockaddress names block {block}, which is the entry block or does not exist"
        );
        Ok(self.get_constant(Type::PTR, Constant::BlockAddress(function, Block::new(block as usize))))
    }

    pub fn get_dso_local_equivalent(&mut self, global: Typed) -> Result<Typed> {
        let global = self.expect_global(global, "dso_local_equivalent")?;
        Ok(self.get_constant(Type::PTR, Constant::DsoLocalEquivalent(global)))
    }

    pub fn get_inline_asm(&mut self, asm: InlineAsm) -> Typed {
        let number = self.module.inline_asms.intern(asm, |_| ());
        Typed { ty: INLINE_ASM, ..self.get_constant(Type::PTR, Constant::InlineAsm(number)) }
    }
}

impl<'a> OperationBuilder<'a> for ConstantPool<'a> {
    #[inline]
    fn types(&self) -> &'a Types {
        &self.module.types
    }

    #[inline]
    fn pools(&self) -> Pools<'_> {
        Pools { module: if self.is_local { &self.module.constants } else { self.pool }, local: self.pool }
    }

    #[inline]
    fn get_constant(&mut self, ty: Type, constant: Constant) -> Typed {
        let tag = if self.is_local { Value::local_const } else { Value::module_const };
        let mut value = self.pool.add(ty, constant, tag);
        if let (Some(known), ValueKind::LocalConst(id)) = (&mut self.known, value.kind()) {
            let contents = |id| (self.pool.ty(id), self.pool.get(id));
            let first = *known.entry(known.hasher().hash_one(contents(id))).or_insert(id);
            if contents(first) == contents(id) {
                value = tag(first);
            }
        }
        Typed { value, ty }
    }

    fn emit(&mut self, opcode: Opcode, ty: Type, _: Flags, payload: u64, operands: &[Value]) -> Typed {
        self.get_constant(ty, Constant::Expr(opcode, payload, operands))
    }
}
