//! Types.

use super::Parser;
use super::lexer::Lexer;
use crate::VERSIONS;
use crate::build::{Result, types};
use ecsel_ir::{Fault, Type};
use smallvec::SmallVec;

impl Parser<'_> {
    #[inline]
    pub(super) fn parse_type(&mut self) -> Result<Type> {
        let lexer = &mut self.lexer;
        let ty = match lexer.peek_byte(0) {
            b'i' if let Some((bits, len)) = lexer.peek_decimal(1) => {
                lexer.advance(1 + len);
                types::integer(bits)?
            }
            b'p' if lexer.eat_word("ptr") => match lexer.eat_word("addrspace") {
                true => types::pointer(&self.module.types, lexer.parse_parenthesized_number()?)?,
                false => Type::PTR,
            },
            _ => self.parse_nested(Self::parse_other_type)?,
        };
        if matches!(self.lexer.peek_byte(0), b'*' | b'(') {
            self.parse_nested(|parser| parser.parse_function_type(ty))
        } else {
            Ok(ty)
        }
    }

    #[inline(never)]
    fn parse_function_type(&mut self, result: Type) -> Result<Type> {
        if !self.lexer.eat(b'(') {
            let fault = Fault::unsupported(format_args!(
                "typed pointers, which are from LLVM 15 or earlier; ecsel reads {VERSIONS}"
            ));
            return Err(self.lexer.set_error_position(self.lexer.position, fault));
        }
        let (mut params, mut variadic) = (SmallVec::<[Type; 8]>::new(), false);
        self.parse_list(b')', |parser| {
            variadic = parser.lexer.eat_word("...");
            if !variadic {
                params.push(parser.parse_type()?);
            }
            Ok(())
        })?;
        let ty = types::function(&self.module.types, result, &params, variadic)?;
        if self.lexer.peek_byte(0) == b'*' { self.parse_function_type(ty) } else { Ok(ty) }
    }

    fn parse_other_type(&mut self) -> Result<Type> {
        let (all, start) = (&self.module.types, self.lexer.position);
        if self.lexer.peek_byte(0) == b'%' {
            let ident = self.lexer.parse_ident(1)?;
            let Some(&number) = self.index.type_numbers.get(&ident) else {
                return Err(self
                    .lexer
                    .set_error_position(start, Fault::invalid(format_args!("the type %{ident} is not defined"))));
            };
            return Ok(self.index.types[number].unwrap_or_else(|| {
                self.missing_types.push(number);
                Type::I8
            }));
        }
        if self.lexer.eat(b'[') {
            let (len, element) = self.parse_count_and_element(b']')?;
            return types::array(all, element, len);
        }
        let is_angled = self.lexer.eat(b'<');
        if self.lexer.eat(b'{') {
            let mut fields = SmallVec::<[Type; 8]>::new();
            self.parse_list(b'}', |parser| parser.parse_type().map(|field| fields.push(field)))?;
            if is_angled {
                self.lexer.expect(b'>')?;
            }
            return types::structure(all, &fields, is_angled);
        }
        if is_angled {
            let scalable = self.lexer.eat_word("vscale") && self.lexer.eat_word("x");
            let (lanes, lane) = self.parse_count_and_element(b'>')?;
            return types::vector(all, lane, lanes, scalable);
        }
        let word = self.lexer.peek_word();
        let ty = match word {
            b"void" => Type::VOID,
            b"float" => Type::F32,
            b"double" => Type::F64,
            b"half" => Type::F16,
            b"bfloat" => Type::BF16,
            b"x86_fp80" => Type::F80,
            b"fp128" => Type::F128,
            b"label" => Type::LABEL,
            b"metadata" => Type::METADATA,
            b"token" => Type::TOKEN,
            b"x86_mmx" => Type::I64.vector(1),
            b"opaque" => types::opaque(all),
            b"ppc_fp128" | b"x86_amx" => types::other(all, &format!("type {}", word.escape_ascii())),
            b"target" => {
                self.lexer.advance(word.len());
                return self.lexer.skip_group().map(|()| types::other(all, "a target extension type"));
            }
            [b'b', ..] if self.lexer.peek_decimal(1).is_some() => types::other(all, "a byte type"),
            _ => return Err(self.lexer.create_expected_error("a type")),
        };
        self.lexer.advance(word.len());
        Ok(ty)
    }

    fn parse_count_and_element(&mut self, close: u8) -> Result<(u64, Type)> {
        // Accept `<4x i32>`, without a space before the `x`.
        let digits = self.lexer.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        let count = Lexer::new(&self.lexer.rest()[..digits], 0).parse_number();
        let count = count.map_err(|_| self.lexer.create_expected_error("a number"))?;
        self.lexer.advance(digits);
        self.lexer.expect_word("x")?;
        let element = self.parse_type()?;
        self.lexer.expect(close).map(|()| (count, element))
    }
}
