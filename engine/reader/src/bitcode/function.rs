//! `FUNCTION_BLOCK`s, which have one record per instruction.

mod attachments;

use super::codes::function;
use super::constants::{self, Values};
use super::module::optional_alignment;
use super::operators::*;
use super::stream::{BlockExtent, BlockReader, Entry, Record, decode_signed, malformed};
use super::{Index, block, metadata, unknown_value_error};
use crate::build::metadata::{MetadataCache, MetadataDecoder};
use crate::build::{Builder, CallSite, InstructionBuilder, OperationBuilder, Result, Typed, ensure, globals, types};
use crate::{Bodies, BodyRequest, MetadataLevel};
use ecsel_ir::*;

/// The bitcode reader's scratch buffers, reused across functions.
#[derive(Default)]
pub(crate) struct Scratch {
    record: Record,
    constants: constants::Scratch,
    metadata: Record,
    values: Vec<Typed>,
    buffers: OperandBuffers,
}

#[derive(Default)]
struct OperandBuffers {
    /// The body's instruction count before the first instruction record, and after each. A record may expand to any
    /// number of instructions.
    ends: Vec<u32>,
    typed: Vec<Typed>,
    operands: Vec<Value>,
    targets: Vec<Block>,
    labels: Vec<Block>,
}

/// The unread fields of a record.
struct Fields<'r>(&'r [u64]);

impl Fields<'_> {
    #[inline(always)]
    fn next(&mut self) -> Result<u64> {
        self.0.split_off_first().copied().ok_or_else(malformed)
    }

    /// Reads a trailing field that is omitted when it is zero.
    #[inline(always)]
    fn optional(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// Reads a block number. The builder checks later that the block exists.
    #[inline(always)]
    fn read_block(&mut self) -> Result<Block> {
        Ok(Block::new((self.next()? as usize).min(Value::MAX_IDS - 1)))
    }
}

struct Decoder<'a> {
    bytes: &'a [u8],
    index: &'a Index,
    builder: Builder<'a>,
    values: Values<'a>,
    nodes: metadata::Reader<'a>,
    metadata_cache: &'a mut MetadataCache,
    buffers: &'a mut OperandBuffers,
    location: Location,
    /// The scope and inlined-at fields of `location`.
    location_key: (u64, u64),
    bundle: Option<&'a [u8]>,
}

impl Index {
    pub(crate) fn decode<'a>(
        &'a self,
        BodyRequest { bodies, number, builder, metadata_level, metadata_cache }: BodyRequest<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<()> {
        let (bytes, Scratch { record, constants, metadata, values, buffers }) = (&***bodies.input, scratch);
        values.clear();
        values.extend(builder.params());
        buffers.ends.clear();
        buffers.ends.push(values.len() as u32);
        buffers.labels.clear();
        let nodes = metadata::Reader::new(bytes, self, builder.module, number, std::mem::take(metadata));
        let values = Values { outer_values: &self.values, local_values: values };
        let (location, location_key) = (Location::NONE, (0, 0));
        let mut decoder = Decoder {
            bytes,
            index: self,
            builder,
            values,
            nodes,
            metadata_cache,
            buffers,
            location,
            location_key,
            bundle: None,
        };
        let mut reader = BlockReader::new(bytes, self.bodies[number], &self.block_info);
        loop {
            match reader.next(record)? {
                Entry::Record(code) => decoder.read_record(code, Fields(record.fields()), bodies)?,
                Entry::Block(extent) => decoder.read_nested_block(extent, metadata_level, record, constants)?,
                Entry::End => break,
            }
        }
        let Decoder { builder, values, buffers, nodes, .. } = decoder;
        *metadata = nodes.into_record();
        let function = builder.body.function;
        let local_values = globals::block_addresses(&builder.body.constants).filter(|label| label.0 == function);
        buffers.labels.extend(local_values.map(|label| label.1).chain(bodies.context.labels(function)));
        let defined =
            |number| values.get(number as usize).ok_or_else(|| Fault::invalid("a value is used and never defined"));
        builder.finish(defined, buffers.labels.iter().copied())
    }
}

impl<'a> Decoder<'a> {
    fn metadata_decoder(&mut self) -> (MetadataDecoder<'_, 'a>, &mut Body) {
        (
            MetadataDecoder {
                module: self.builder.module,
                nodes: &mut self.nodes,
                metadata_cache: self.metadata_cache,
            },
            self.builder.body,
        )
    }

    #[inline(never)]
    fn read_nested_block(
        &mut self,
        extent: BlockExtent,
        metadata_level: MetadataLevel,
        record: &mut Record,
        scratch: &mut constants::Scratch,
    ) -> Result<()> {
        let reader = BlockReader::new(self.bytes, extent, &self.index.block_info);
        match extent.id {
            block::CONSTANTS => {
                let values = Values { outer_values: self.values.outer_values, local_values: self.values.local_values };
                constants::read(reader, record, &self.index.types, values, self.builder.constants(), scratch)?;
            }

            block::ATTACHMENTS => self.read_attachments(reader, metadata_level, record)?,
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn read_type(&self, fields: &mut Fields) -> Result<Type> {
        self.index.get_type(fields.next()?)
    }

    /// Converts a relative value id, which counts back from the next value modulo 2^32, to an absolute id.
    #[inline(always)]
    fn to_absolute_id(&self, relative: u64) -> u32 {
        (self.values.len() as u32).wrapping_sub(relative as u32)
    }

    /// Reads a value id, followed by its type if it is a forward reference.
    #[inline(always)]
    fn read_operand(&mut self, fields: &mut Fields) -> Result<Typed> {
        let number = self.to_absolute_id(fields.next()?);
        match self.values.get(number as usize) {
            Some(value) => Ok(value),
            None => self.builder.add_forward_reference(number, self.read_type(fields)?),
        }
    }

    #[inline(always)]
    fn get_value(&mut self, number: u32, ty: Type) -> Result<Typed> {
        self.values.get(number as usize).map_or_else(|| self.builder.add_forward_reference(number, ty), Ok)
    }

    /// Reads a value id whose type `ty` is implied by the instruction.
    #[inline(always)]
    fn read_operand_of_type(&mut self, ty: Type, fields: &mut Fields) -> Result<Typed> {
        self.get_value(self.to_absolute_id(fields.next()?), ty)
    }

    #[inline(always)]
    fn read_record(&mut self, code: u32, mut fields: Fields, bodies: &Bodies) -> Result<()> {
        let fields = &mut fields;
        let result = match code {
            function::LOAD => {
                let (address, ty) = (self.read_operand(fields)?, self.read_type(fields)?);
                let access = self.read_access(ty, fields)?;
                self.builder.build_load(ty, address, access)?
            }
            function::STORE => {
                let (address, value) = (self.read_operand(fields)?, self.read_operand(fields)?);
                let access = self.read_access(value.ty, fields)?;
                self.builder.build_store(value, address, access)?
            }
            function::BR if fields.0.len() == 1 => self.builder.build_jump(fields.read_block()?),
            function::BR => {
                let (if_true, if_false, condition) =
                    (fields.read_block()?, fields.read_block()?, self.read_operand_of_type(Type::I1, fields)?);
                self.builder.build_branch(condition, if_true, if_false)?
            }
            function::GEP => {
                let (bits, source, base) = (fields.next()?, self.read_type(fields)?, self.read_operand(fields)?);
                self.buffers.typed.clear();
                while !fields.0.is_empty() {
                    let index = self.read_operand(fields)?;
                    self.buffers.typed.push(index);
                }
                let flags = decode_flag(bits, 0, Flags::INBOUNDS | Flags::NSW)
                    | decode_flag(bits, 1, Flags::NSW)
                    | decode_flag(bits, 2, Flags::NUW);
                self.builder.build_element_address(flags, source, base, &self.buffers.typed)?
            }
            function::BINOP => {
                let left = self.read_operand(fields)?;
                let (right, opcode) =
                    (self.read_operand_of_type(left.ty, fields)?, decode_binary_opcode(fields.next()?, left.ty)?);
                self.builder.build_binary(opcode, decode_flags(opcode, fields.optional()), left, right)?
            }
            function::CAST => {
                let (operand, ty, opcode) =
                    (self.read_operand(fields)?, self.read_type(fields)?, decode_cast_opcode(fields.next()?)?);
                self.builder.build_cast(opcode, decode_flags(opcode, fields.optional()), operand, ty)?
            }
            function::CMP | function::CMP2 => {
                let left = self.read_operand(fields)?;
                let (right, predicate) =
                    (self.read_operand_of_type(left.ty, fields)?, decode_predicate(fields.next()?)?);
                let opcode = if predicate.is_int() { Opcode::ICmp } else { Opcode::FCmp };
                self.builder.build_compare(predicate, decode_flags(opcode, fields.optional()), left, right)?
            }
            function::ALLOCA => {
                let (element, count_ty) = (self.read_type(fields)?, self.read_type(fields)?);
                let (count, bits) = (self.get_value(fields.next()? as u32, count_ty)?, fields.next()?);
                if bits & 0xa0 != 0 || fields.optional() != 0 {
                    return Err(types::special_alloca_error());
                }
                self.builder.build_alloca(element, count, optional_alignment(bits & 31 | bits >> 3 & 0xe0)?)?
            }
            function::RET if fields.0.is_empty() => self.builder.build_ret(None)?,
            function::RET => {
                let result = self.read_operand(fields)?;
                self.builder.build_ret(Some(result))?
            }
            function::CALL => self.read_call(Opcode::Call, fields)?,
            function::INVOKE => self.read_call(Opcode::Invoke, fields)?,
            function::CALLBR => self.read_call(Opcode::CallBr, fields)?,
            function::PHI => self.read_phi(fields)?,
            function::DEBUG_LOC_AGAIN | function::DEBUG_LOC => return self.read_debug_location(fields),
            function::DEBUG_RECORD_VALUE..=function::DEBUG_RECORD_VALUE_SIMPLE => {
                return self.read_debug_record(code, fields);
            }
            // The block count and these debug records are not needed.
            function::DECLAREBLOCKS | function::DEBUG_RECORD_LABEL | function::DEBUG_RECORD_DECLARE_VALUE => {
                return Ok(());
            }
            function::OPERAND_BUNDLE => {
                self.bundle = Some(self.index.bundle_tags.get(fields.next()? as usize).ok_or_else(malformed)?);
                return Ok(());
            }
            function::BLOCKADDR_USERS => return fields.0.iter().try_for_each(|&user| self.find_labels(user, bodies)),
            _ => self.read_rare_instruction(code, fields)?,
        };
        if result.ty != Type::VOID {
            self.values.local_values.push(result);
        }
        self.buffers.ends.push(self.builder.body.insts.len() as u32);
        Ok(())
    }

    /// Reads the alignment and the volatile flag of a load or store.
    #[inline(always)]
    fn read_access(&self, ty: Type, fields: &mut Fields) -> Result<Access> {
        let align = optional_alignment(fields.next()?)?.unwrap_or_else(|| self.builder.types().align(ty));
        Ok(Access { align, volatile: fields.next()? != 0, ..Access::default() })
    }

    #[inline(never)]
    fn read_phi(&mut self, fields: &mut Fields) -> Result<Typed> {
        let ty = self.read_type(fields)?;
        self.buffers.operands.clear();
        while fields.0.len() >= 2 {
            let value = self.get_value(self.to_absolute_id(decode_signed(fields.next()?)), ty)?.of_type(ty)?;
            self.buffers.operands.extend([value, Value::block(fields.read_block()?)]);
        }
        self.builder.build_phi(ty, decode_fast_math(fields.optional()), &self.buffers.operands)
    }

    #[inline(never)]
    fn read_call(&mut self, opcode: Opcode, fields: &mut Fields) -> Result<Typed> {
        let (attributes, bits) = (self.index.attributes(fields.next()?)?, fields.next()?);
        let (mut conv, mut tail, mut flags) = (bits >> 1, Tail::None, Flags::NONE);
        self.buffers.targets.clear();
        match opcode {
            Opcode::Call => {
                tail = match bits {
                    _ if bits & 1 << 14 != 0 => Tail::MustTail,
                    _ if bits & 1 << 16 != 0 => Tail::NoTail,
                    _ => Tail::from_byte(bits as u8 & 1),
                };
                if bits & 1 << 17 != 0 {
                    flags = decode_fast_math(fields.next()?);
                }
            }
            Opcode::Invoke => {
                conv = bits;
                self.buffers.targets.extend([fields.read_block()?, fields.read_block()?]);
            }
            _ => {
                self.buffers.targets.push(fields.read_block()?);
                for _ in 0..fields.next()? {
                    self.buffers.targets.push(fields.read_block()?);
                }
            }
        }
        let signature = self.builder.types().signature(self.read_type(fields)?).ok_or_else(malformed)?;
        let callee = self.read_operand(fields)?;
        if self.builder.ignores_metadata(callee) && self.read_debug_call(callee, fields)? {
            return Ok(Typed::VOID);
        }
        self.buffers.typed.clear();
        for &ty in signature.1 {
            let argument = if ty == Type::METADATA {
                self.read_metadata_argument(callee, fields.next()?)?
            } else {
                self.read_operand_of_type(ty, fields)?
            };
            self.buffers.typed.push(argument);
        }
        while !fields.0.is_empty() {
            let argument = self.read_operand(fields)?;
            self.buffers.typed.push(argument);
        }
        let (arguments, targets, conv, bundle) =
            (&self.buffers.typed, &self.buffers.targets, CallConv(conv as u16 & 0x3ff), self.bundle.take());
        self.builder.build_call(&CallSite {
            opcode,
            signature,
            callee,
            arguments,
            targets,
            attributes,
            conv,
            tail,
            flags,
            bundle,
        })
    }

    fn read_metadata_argument(&mut self, callee: Typed, relative: u64) -> Result<Typed> {
        let node = self.to_absolute_id(relative) as usize;
        let value = if self.builder.ignores_metadata(callee) {
            Value::NONE
        } else {
            self.metadata_decoder().0.decode_argument(node)?
        };
        Ok(Typed { value, ty: Type::METADATA })
    }

    /// Scans the constants of the function `user` for `blockaddress`es of the current function.
    #[cold]
    fn find_labels(&mut self, user: u64, bodies: &Bodies) -> Result<()> {
        let number = bodies.definitions.binary_search_by_key(&user, |definition| definition.function.index() as u64);
        let (info, record) = (&self.index.block_info, &mut Record::default());
        let mut reader = BlockReader::new(self.bytes, self.index.bodies[number.map_err(|_| malformed())?], info);
        let mut reader = loop {
            match reader.next(record)? {
                Entry::Block(extent) if extent.id == block::CONSTANTS => {
                    break BlockReader::new(self.bytes, extent, info);
                }
                Entry::End => return Ok(()),
                _ => {}
            }
        };
        while let Some(code) = reader.next_record(record)? {
            if code == super::codes::constant::BLOCKADDRESS
                && record.get(1) == self.builder.body.function.index() as u64
            {
                self.buffers.labels.push(Fields(&[record.get(2)]).read_block()?);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn read_rare_instruction(&mut self, code: u32, fields: &mut Fields) -> Result<Typed> {
        match code {
            function::EXTRACTELT => {
                let (vector, index) = (self.read_operand(fields)?, self.read_operand(fields)?);
                self.builder.build_extract_element(vector, index)
            }
            function::INSERTELT => {
                let vector = self.read_operand(fields)?;
                let (lane, index) =
                    (self.read_operand_of_type(vector.ty.scalar(), fields)?, self.read_operand(fields)?);
                self.builder.build_insert_element(vector, lane, index)
            }
            function::SHUFFLEVEC => {
                let first = self.read_operand(fields)?;
                let (second, mask) = (self.read_operand_of_type(first.ty, fields)?, self.read_operand(fields)?);
                self.builder.build_shuffle(first, second, mask)
            }
            function::SWITCH | function::INDIRECTBR => {
                let ty = self.read_type(fields)?;
                let value = self.read_operand_of_type(ty, fields)?.of_type(ty)?;
                self.buffers.operands.clear();
                self.buffers.operands.push(value);
                while !fields.0.is_empty() {
                    if code == function::SWITCH && self.buffers.operands.len() > 1 {
                        self.buffers
                            .operands
                            .push(self.values.get(fields.next()? as usize).ok_or_else(malformed)?.of_type(ty)?);
                    }
                    self.buffers.operands.push(Value::block(fields.read_block()?));
                }
                if code == function::INDIRECTBR {
                    return self.builder.build_indirect_branch(ty, &self.buffers.operands);
                }
                ensure!(self.buffers.operands.len() > 1, "a switch has no default block");
                self.builder.build_switch(ty, &self.buffers.operands)
            }
            function::UNREACHABLE => Ok(self.builder.build_unreachable()),
            function::VAARG => {
                let list_ty = self.read_type(fields)?;
                let (list, ty) = (self.read_operand_of_type(list_ty, fields)?, self.read_type(fields)?);
                self.builder.build_va_arg(list, ty)
            }
            function::EXTRACTVAL => {
                let aggregate = self.read_operand(fields)?;
                self.builder.build_extract_value(aggregate, fields.0)
            }
            function::INSERTVAL => {
                let (aggregate, member) = (self.read_operand(fields)?, self.read_operand(fields)?);
                self.builder.build_insert_value(aggregate, member, fields.0)
            }
            function::VSELECT => {
                let if_true = self.read_operand(fields)?;
                let (if_false, condition) =
                    (self.read_operand_of_type(if_true.ty, fields)?, self.read_operand(fields)?);
                self.builder.build_select(decode_fast_math(fields.optional()), condition, if_true, if_false)
            }
            function::FENCE => self.builder.build_fence(read_atomic(Access::default(), fields)?),
            function::RESUME => {
                let exception = self.read_operand(fields)?;
                self.builder.build_resume(exception)
            }
            function::LOADATOMIC => {
                let (address, ty) = (self.read_operand(fields)?, self.read_type(fields)?);
                let access = read_atomic(self.read_access(ty, fields)?, fields)?;
                self.builder.build_load(ty, address, access)
            }
            function::STOREATOMIC => {
                let (address, value) = (self.read_operand(fields)?, self.read_operand(fields)?);
                let access = read_atomic(self.read_access(value.ty, fields)?, fields)?;
                self.builder.build_store(value, address, access)
            }
            function::CMPXCHG => {
                let (address, expected) = (self.read_operand(fields)?, self.read_operand(fields)?);
                let new = self.read_operand_of_type(expected.ty, fields)?;
                let access = read_atomic(Access { volatile: fields.next()? != 0, ..Access::default() }, fields)?;
                let (failure_ordering, weak) = (decode_ordering(fields.next()?)?, fields.next()? != 0);
                let align = optional_alignment(fields.optional())?.unwrap_or(self.builder.types().align(new.ty));
                self.builder.build_compare_exchange(
                    address,
                    expected,
                    new,
                    Access { failure_ordering, weak, align, ..access },
                )
            }
            function::LANDINGPAD => {
                let (ty, cleanup) = (self.read_type(fields)?, fields.next()? != 0);
                let mut clauses = smallvec::SmallVec::<[_; 8]>::new();
                for _ in 0..fields.next()? {
                    let is_filter = fields.next()? != 0;
                    clauses.push((self.read_operand(fields)?, is_filter));
                }
                self.builder.start_landing_pad(ty, cleanup, &clauses)
            }
            function::CLEANUPRET..=function::CATCHSWITCH => Err(types::funclet_error()),
            function::UNOP => {
                let (operand, _) = (self.read_operand(fields)?, fields.next()?);
                self.builder.build_negate(decode_fast_math(fields.optional()), operand)
            }
            function::FREEZE => {
                let operand = self.read_operand(fields)?;
                self.builder.build_freeze(operand)
            }
            function::ATOMICRMW => {
                let (address, value, operation) =
                    (self.read_operand(fields)?, self.read_operand(fields)?, fields.next()?);
                let rmw = *RmwOp::ALL
                    .get(operation as usize)
                    .ok_or_else(|| unknown_value_error("atomicrmw operation", operation))?;
                let access = read_atomic(Access { rmw, volatile: fields.next()? != 0, ..Access::default() }, fields)?;
                let align = optional_alignment(fields.optional())?.unwrap_or(self.builder.types().align(value.ty));
                self.builder.build_atomic_rmw(address, value, Access { align, ..access })
            }
            _ => Err(unknown_value_error("instruction record", code)),
        }
    }
}

/// Reads an ordering and a synchronisation scope into `access`.
fn read_atomic(access: Access, fields: &mut Fields) -> Result<Access> {
    Ok(Access { ordering: decode_ordering(fields.next()?)?, single_thread: fields.next()? == 0, ..access })
}
