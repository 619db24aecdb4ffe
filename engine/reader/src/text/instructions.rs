//! The syntax of each instruction.

use super::constants::{binary_opcode, cast_opcode};
use super::function::Decoder;
use super::lexer::Ident;
use super::metadata;
use crate::build::{CallSite, InstructionBuilder, Intrinsic, OperationBuilder, Result, Typed, ensure, types};
use ecsel_ir::*;
use smallvec::SmallVec;
use std::sync::Arc;

impl Decoder<'_> {
    /// Consumes a comma, unless a metadata attachment follows it. Returns whether it did.
    #[inline]
    fn eat_operand_comma(&mut self) -> bool {
        let lexer = &mut self.parser.lexer;
        let start = lexer.position;
        if lexer.eat(b',') && lexer.peek_byte(0) == b'!' {
            lexer.position = start;
        }
        lexer.position != start
    }

    /// Parses a comma and a typed value.
    #[inline]
    fn parse_next_operand(&mut self) -> Result<Typed> {
        self.parser.lexer.expect(b',')?;
        self.parse_typed_value()
    }

    /// Parses a type and two values of that type.
    #[inline]
    fn parse_operand_pair(&mut self) -> Result<(Typed, Typed)> {
        let left = self.parse_typed_value()?;
        self.parser.lexer.expect(b',')?;
        Ok((left, self.parse_value(left.ty)?))
    }

    pub(super) fn parse_instruction(&mut self) -> Result<Typed> {
        let (start, word) = (self.parser.lexer.position, self.parser.lexer.peek_word());
        self.parser.lexer.advance(word.len());
        match word {
            b"load" => {
                let (atomic, volatile, ty) = (
                    self.parser.lexer.eat_word("atomic"),
                    self.parser.lexer.eat_word("volatile"),
                    self.parser.parse_type()?,
                );
                let (address, access) = (self.parse_next_operand()?, self.parse_access(ty, atomic, volatile)?);
                self.builder.build_load(ty, address, access)
            }
            b"store" => {
                let (atomic, volatile, value) = (
                    self.parser.lexer.eat_word("atomic"),
                    self.parser.lexer.eat_word("volatile"),
                    self.parse_typed_value()?,
                );
                let (address, access) = (self.parse_next_operand()?, self.parse_access(value.ty, atomic, volatile)?);
                self.builder.build_store(value, address, access)
            }
            b"br" if self.parser.lexer.at_word("label") => {
                self.parse_label().map(|target| self.builder.build_jump(target))
            }
            b"br" => {
                let (condition, _, if_true) =
                    (self.parse_typed_value()?, self.parser.lexer.expect(b',')?, self.parse_label()?);
                let (_, if_false) = (self.parser.lexer.expect(b',')?, self.parse_label()?);
                self.builder.build_branch(condition, if_true, if_false)
            }
            b"getelementptr" => {
                let (flags, source, base) =
                    (self.parser.parse_flags(), self.parser.parse_type()?, self.parse_next_operand()?);
                self.scratch.typed.clear();
                while self.eat_operand_comma() {
                    let index = self.parse_typed_value()?;
                    self.scratch.typed.push(index);
                }
                self.builder.build_element_address(flags, source, base, &self.scratch.typed)
            }
            b"icmp" | b"fcmp" => {
                let (flags, predicate, (left, right)) = (
                    self.parser.parse_flags(),
                    self.parser.parse_predicate(word == b"icmp")?,
                    self.parse_operand_pair()?,
                );
                self.builder.build_compare(predicate, flags, left, right)
            }
            b"call" => self.parse_call(Opcode::Call, Tail::None),
            b"tail" | b"musttail" | b"notail" => {
                self.parser.lexer.position = start;
                let tail = self.parser.lexer.eat_keyword(Tail::ALL, Tail::name).unwrap_or_default();
                self.parser.lexer.expect_word("call")?;
                self.parse_call(Opcode::Call, tail)
            }
            b"invoke" => self.parse_call(Opcode::Invoke, Tail::None),
            b"callbr" => self.parse_call(Opcode::CallBr, Tail::None),
            b"alloca" => self.parse_alloca(),
            b"phi" => {
                let (flags, ty) = (self.parser.parse_flags(), self.parser.parse_type()?);
                self.scratch.operands.clear();
                while (self.scratch.operands.is_empty() || self.eat_operand_comma()) && self.parser.lexer.eat(b'[') {
                    let (value, _, block) =
                        (self.parse_value(ty)?, self.parser.lexer.expect(b',')?, self.parse_block()?);
                    self.parser.lexer.expect(b']')?;
                    self.scratch.operands.extend([value.value, Value::block(block)]);
                }
                self.builder.build_phi(ty, flags, &self.scratch.operands)
            }
            b"ret" => {
                let result = if self.parser.lexer.eat_word("void") { None } else { Some(self.parse_typed_value()?) };
                self.builder.build_ret(result)
            }
            b"select" => {
                let (flags, condition, if_true, if_false) = (
                    self.parser.parse_flags(),
                    self.parse_typed_value()?,
                    self.parse_next_operand()?,
                    self.parse_next_operand()?,
                );
                self.builder.build_select(flags, condition, if_true, if_false)
            }
            b"unreachable" => Ok(self.builder.build_unreachable()),
            _ if let Some(opcode) = binary_opcode(word) => {
                let (flags, (left, right)) = (self.parser.parse_flags(), self.parse_operand_pair()?);
                self.builder.build_binary(opcode, flags, left, right)
            }
            _ if let Some(opcode) = cast_opcode(word) => {
                let (flags, operand, _) =
                    (self.parser.parse_flags(), self.parse_typed_value()?, self.parser.lexer.expect_word("to")?);
                self.builder.build_cast(opcode, flags, operand, self.parser.parse_type()?)
            }
            _ => self.parse_rare_instruction(start, word),
        }
    }

    fn parse_rare_instruction(&mut self, start: usize, word: &[u8]) -> Result<Typed> {
        match word {
            b"switch" => {
                let (value, _, default) =
                    (self.parse_typed_value()?, self.parser.lexer.expect(b',')?, self.parse_label()?);
                let mut operands = vec![value.value, Value::block(default)];
                self.parser.lexer.expect(b'[')?;
                while !self.parser.lexer.eat(b']') {
                    let (case, _, target) =
                        (self.parse_typed_value()?, self.parser.lexer.expect(b',')?, self.parse_label()?);
                    operands.extend([case.of_type(value.ty)?, Value::block(target)]);
                }
                self.builder.build_switch(value.ty, &operands)
            }
            b"indirectbr" => {
                let (address, _, targets) =
                    (self.parse_typed_value()?, self.parser.lexer.expect(b',')?, self.parse_labels()?);
                let operands = Vec::from_iter([address.value].into_iter().chain(targets.into_iter().map(Value::block)));
                self.builder.build_indirect_branch(address.ty, &operands)
            }
            b"extractvalue" => {
                let (aggregate, path) = (self.parse_typed_value()?, self.parse_indices()?);
                self.builder.build_extract_value(aggregate, &path)
            }
            b"insertvalue" => {
                let (aggregate, member, path) =
                    (self.parse_typed_value()?, self.parse_next_operand()?, self.parse_indices()?);
                self.builder.build_insert_value(aggregate, member, &path)
            }
            b"extractelement" => {
                let (vector, index) = (self.parse_typed_value()?, self.parse_next_operand()?);
                self.builder.build_extract_element(vector, index)
            }
            b"insertelement" => {
                let (vector, lane, index) =
                    (self.parse_typed_value()?, self.parse_next_operand()?, self.parse_next_operand()?);
                self.builder.build_insert_element(vector, lane, index)
            }
            b"shufflevector" => {
                let (first, second, mask) =
                    (self.parse_typed_value()?, self.parse_next_operand()?, self.parse_next_operand()?);
                self.builder.build_shuffle(first, second, mask)
            }
            b"fneg" => {
                let (flags, operand) = (self.parser.parse_flags(), self.parse_typed_value()?);
                self.builder.build_negate(flags, operand)
            }
            b"freeze" => self.parse_typed_value().and_then(|operand| self.builder.build_freeze(operand)),
            b"resume" => self.parse_typed_value().and_then(|exception| self.builder.build_resume(exception)),
            b"va_arg" => {
                let (list, _) = (self.parse_typed_value()?, self.parser.lexer.expect(b',')?);
                self.builder.build_va_arg(list, self.parser.parse_type()?)
            }
            b"landingpad" => {
                let (ty, cleanup, mut clauses) =
                    (self.parser.parse_type()?, self.parser.lexer.eat_word("cleanup"), Vec::new());
                while let Some(kind) = self.parser.lexer.eat_keyword(&["catch", "filter"], |word| word) {
                    clauses.push((self.parse_typed_value()?, kind == "filter"));
                }
                self.builder.start_landing_pad(ty, cleanup, &clauses)
            }
            b"fence" => self.parse_atomic(Access::default()).and_then(|access| self.builder.build_fence(access)),
            b"atomicrmw" => {
                let lexer = &mut self.parser.lexer;
                let (volatile, rmw) = (lexer.eat_word("volatile"), lexer.eat_keyword(RmwOp::ALL, RmwOp::name));
                let rmw = rmw.ok_or_else(|| lexer.create_expected_error("an atomic operation"))?;
                let (address, value) = (self.parse_typed_value()?, self.parse_next_operand()?);
                let access = Access { rmw, ..self.parse_access(value.ty, true, volatile)? };
                self.builder.build_atomic_rmw(address, value, access)
            }
            b"cmpxchg" => {
                let (weak, volatile) = (self.parser.lexer.eat_word("weak"), self.parser.lexer.eat_word("volatile"));
                let (address, expected, new) =
                    (self.parse_typed_value()?, self.parse_next_operand()?, self.parse_next_operand()?);
                let (access, failure_ordering) = (self.parse_atomic(Access::default())?, self.parse_ordering()?);
                let align = self.parse_access(new.ty, false, false)?.align;
                self.builder.build_compare_exchange(
                    address,
                    expected,
                    new,
                    Access { align, weak, volatile, failure_ordering, ..access },
                )
            }
            b"catchswitch" | b"catchpad" | b"cleanuppad" | b"catchret" | b"cleanupret" => Err(types::funclet_error()),
            _ => {
                self.parser.lexer.position = start;
                Err(self.parser.lexer.create_expected_error("an instruction"))
            }
        }
    }

    fn parse_indices(&mut self) -> Result<SmallVec<[u64; 4]>> {
        let mut path = SmallVec::new();
        while self.eat_operand_comma() {
            path.push(self.parser.lexer.parse_number()?);
        }
        Ok(path)
    }

    /// Parses `[label %a, label %b]`.
    fn parse_labels(&mut self) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        self.parser.lexer.expect(b'[')?;
        while !self.parser.lexer.eat(b']') {
            if !blocks.is_empty() {
                self.parser.lexer.expect(b',')?;
            }
            blocks.push(self.parse_label()?);
        }
        Ok(blocks)
    }

    fn parse_ordering(&mut self) -> Result<Ordering> {
        self.parser
            .lexer
            .eat_keyword(Ordering::ALL, Ordering::name)
            .ok_or_else(|| self.parser.lexer.create_expected_error("an atomic ordering"))
    }

    /// Parses a synchronisation scope and an ordering into `access`.
    fn parse_atomic(&mut self, mut access: Access) -> Result<Access> {
        let lexer = &mut self.parser.lexer;
        if lexer.eat_word("syncscope") {
            lexer.expect(b'(')?;
            access.single_thread = *lexer.parse_string()? == *b"singlethread";
            lexer.expect(b')')?;
        }
        Ok(Access { ordering: self.parse_ordering()?, ..access })
    }

    /// Parses the ordering and the alignment that follow the operands of a memory access.
    #[inline]
    fn parse_access(&mut self, ty: Type, atomic: bool, volatile: bool) -> Result<Access> {
        let mut access = Access { volatile, ..Access::default() };
        if atomic {
            access = self.parse_atomic(access)?;
        }
        access.align = match self.eat_operand_comma() {
            true => self.parser.lexer.expect_word("align").and_then(|()| self.parser.parse_alignment())?,
            false => self.builder.types().align(ty),
        };
        Ok(access)
    }

    fn parse_alloca(&mut self) -> Result<Typed> {
        let mut is_unsupported = self.parser.lexer.eat_word("inalloca") || self.parser.lexer.eat_word("swifterror");
        let (element, mut align) = (self.parser.parse_type()?, None);
        let mut count = self.builder.get_constant(Type::I32, Constant::Scalar(1));
        while self.eat_operand_comma() {
            if self.parser.lexer.eat_word("align") {
                align = Some(self.parser.parse_alignment()?);
            } else if self.parser.lexer.eat_word("addrspace") {
                is_unsupported |= self.parser.lexer.parse_parenthesized_number()? != 0;
            } else {
                count = self.parse_typed_value()?;
            }
        }
        if is_unsupported {
            Err(types::special_alloca_error())
        } else {
            self.builder.build_alloca(element, count, align)
        }
    }

    /// Parses a callee. For an undeclared intrinsic, it returns the name without `llvm.` instead.
    fn parse_callee(&mut self) -> Result<(Typed, Option<Vec<u8>>)> {
        let lexer = &mut self.parser.lexer;
        if lexer.eat_word("asm") {
            let [side_effects, align_stack, intel, unwind] =
                ["sideeffect", "alignstack", "inteldialect", "unwind"].map(|word| lexer.eat_word(word));
            let (text, _, constraints) = (
                lexer.parse_string()?.into(),
                lexer.expect(b',')?,
                String::from_utf8_lossy(&lexer.parse_string()?).into(),
            );
            return Ok((
                self.builder.constants().get_inline_asm(InlineAsm {
                    text,
                    constraints,
                    side_effects,
                    align_stack,
                    intel,
                    unwind,
                }),
                None,
            ));
        }
        if lexer.rest().starts_with(b"@llvm.") {
            let start = lexer.position;
            let name = Ident::Name(lexer.parse_name(1)?);
            if let (None, Ident::Name(name)) = (self.parser.index.globals.get(&name), &name) {
                return Ok((Typed::VOID, Some(name["llvm.".len()..].to_vec())));
            }
            lexer.position = start;
        }
        Ok((self.parse_value(Type::PTR)?, None))
    }

    fn parse_arguments(&mut self, ignores_metadata: bool) -> Result<()> {
        self.scratch.typed.clear();
        self.parser.lexer.expect(b'(')?;
        while !self.parser.lexer.eat(b')') {
            if !self.scratch.typed.is_empty() {
                self.parser.lexer.expect(b',')?;
            }
            if self.parser.lexer.eat_word("...") {
                return Err(Fault::unsupported("a musttail call that forwards variadic arguments"));
            }
            let ty = self.parser.parse_type()?;
            let (attributes, argument) = if ty == Type::METADATA {
                let node = metadata::parse_metadata_operand(&mut self.parser.lexer, self.parser.index)?
                    .filter(|_| !ignores_metadata);
                let value = node.map_or(Ok(Value::metadata(Metadata::new(0))), |node| {
                    self.metadata_decoder().0.decode_argument(node)
                })?;
                ensure!(node.is_some() || ignores_metadata, "a metadata argument is null");
                (ParamAttributes::default(), Typed { value, ty })
            } else {
                (self.parser.parse_param_attributes()?, self.parse_value(ty)?)
            };
            self.scratch.params.push(attributes);
            self.scratch.typed.push(argument);
        }
        Ok(())
    }

    /// Interns the attribute list that consists of `function` and `scratch.params`.
    fn intern_attribute_list(&mut self, function: Option<Arc<FunctionAttributes>>) -> Attributes {
        let (params, module) = (&self.scratch.params[..], self.builder.module);
        let make = |function: Option<Arc<_>>| {
            module.intern_attributes(AttributeList {
                function: function.unwrap_or_default(),
                result: params[0],
                params: params[1..].to_vec(),
            })
        };
        // Only a group that the index keeps alive has an address that is stable enough to be a key.
        if function.as_ref().is_some_and(|function| Arc::strong_count(function) == 1) {
            return make(function);
        }
        let known =
            self.scratch.lists.entry(function.as_ref().map_or(0, |function| Arc::as_ptr(function).addr())).or_default();
        known.get(params).copied().unwrap_or_else(|| *known.entry(params.into()).or_insert(make(function)))
    }

    fn parse_call(&mut self, opcode: Opcode, tail: Tail) -> Result<Typed> {
        let (flags, conv, result) =
            (self.parser.parse_flags(), self.parser.parse_calling_convention()?, self.parser.parse_param_attributes()?);
        if self.parser.lexer.eat_word("addrspace") {
            self.parser.lexer.parse_parenthesized_number()?;
        }
        let (ty, (callee, undeclared)) = (self.parser.parse_type()?, self.parse_callee()?);
        self.scratch.params.clear();
        self.scratch.params.push(result);
        self.parse_arguments(self.builder.ignores_metadata(callee) || undeclared.is_some())?;
        let (function, _) = self.parser.parse_function_attributes()?;
        let attributes = self.intern_attribute_list(function);
        let mut bundle = None;
        if self.parser.lexer.peek_byte(0) == b'[' {
            let mut probe = self.parser.lexer.clone();
            probe.advance(1);
            bundle = Some(probe.parse_string()?);
            self.parser.lexer.skip_group()?;
        }
        let mut targets = SmallVec::<[Block; 2]>::new();
        if opcode != Opcode::Call {
            self.parser.lexer.expect_word("to")?;
            targets.push(self.parse_label()?);
            if opcode == Opcode::Invoke {
                self.parser.lexer.expect_word("unwind")?;
                targets.push(self.parse_label()?);
            } else {
                targets.extend(self.parse_labels()?);
            }
        }
        let (all, arguments) = (self.builder.types(), &self.scratch.typed[..]);
        let implied: SmallVec<[Type; 8]> = arguments.iter().map(|argument| argument.ty).collect();
        let signature = all.signature(ty).unwrap_or((ty, &implied, false));
        let site = CallSite {
            opcode,
            signature,
            callee,
            arguments,
            targets: &targets,
            attributes,
            conv,
            tail,
            flags,
            bundle: bundle.as_deref(),
        };
        let Some(name) = undeclared else { return self.builder.build_call(&site) };
        let intrinsic = Intrinsic::classify(&name, all, types::function(all, signature.0, &implied, false)?)?;
        if intrinsic == Intrinsic::Call || opcode != Opcode::Call {
            let name = name.escape_ascii();
            return Err(Fault::unsupported(format_args!("the intrinsic llvm.{name} without a `declare`")));
        }
        self.builder.lower_intrinsic(intrinsic, &site)
    }
}
