//! The top-level statements.

use super::lexer::{Ident, Lexer};
use super::outline::{self, Kind, Statement};
use super::{Index, Parser, SymbolTable, locate, metadata};
use crate::build::attributes::AttributeSet;
use crate::build::metadata::{Attachment, NodeRef};
use crate::build::module_metadata::NamedMetadata;
use crate::build::{ConstantPool, Result, Typed, ensure, globals, types};
use crate::{Definition, Diagnostic};
use ecsel_ir::*;
use ecsel_tables::Map;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// The module fields that global definitions fill. They are separate because the parser borrows the module.
#[derive(Default)]
struct ModuleParts {
    /// The attachments of the variable that is being parsed.
    attachments: Vec<(Attachment, NodeRef)>,
    names: Names,
    comdats: Map<Comdat, (Name, Selection)>,
    comdat_names: SymbolTable<Comdat>,
    constants: Constants,
    attribute_lists: Vec<AttributeList>,
    no_attributes: Arc<FunctionAttributes>,
}

/// The module, its definitions, the index, and the address-taken blocks.
type Read = (Module, Vec<Definition>, Index, Vec<(Global, Block)>);

pub(crate) fn read(text: &[u8]) -> Result<Read, Diagnostic> {
    let (mut module, mut index, mut parts) = (Module::default(), Index::default(), ModuleParts::default());
    let mut lexer = Lexer::new(text, if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 });
    let statements = outline::scan(&mut lexer, &mut index).map_err(|fault| locate(&lexer, fault))?;
    let of_kind = |kind: Kind| statements.iter().filter(move |statement| statement.kind == kind);

    for statement in of_kind(Kind::Header) {
        let mut lexer = Lexer::new(text, statement.bytes.start);
        parse_header(&mut lexer, &mut module)
            .and_then(|()| expect_statement_end(&mut lexer, statement))
            .map_err(|fault| locate(&lexer, fault))?;
    }
    parse_named_types(text, &Vec::from_iter(of_kind(Kind::Type)), &mut index, &module)?;
    for statement in of_kind(Kind::Attributes) {
        let (number, group) = parse(text, statement, &index, &module, Parser::parse_attribute_group)?;
        index.attribute_groups.insert(number, Arc::new(group));
    }
    for statement in of_kind(Kind::Comdat) {
        parse(text, statement, &index, &module, |parser| parser.parse_comdat(&mut parts))?;
    }

    let is_global =
        |statement: &&Statement| matches!(statement.kind, Kind::Variable | Kind::Declaration | Kind::Definition(_));
    let mut definitions = Vec::new();
    // Declare all globals first, because a `blockaddress` checks whether a later function is defined.
    for statement in statements.iter().filter(is_global) {
        let (defined, conv, attributes, personality) =
            (matches!(statement.kind, Kind::Definition(_)), CallConv::C, Attributes::NONE, Value::NONE);
        let function = module.globals.push(GlobalData::new(
            Name::NONE,
            GlobalKind::Function { defined, conv, attributes, personality },
            Type::VOID,
        ));
        if let Kind::Definition(body) = &statement.kind {
            definitions.push(Definition { function, bytes: body.clone() });
        }
    }
    let mut named = NamedMetadata::default();
    let labels = find_labels(text, &definitions, &mut index, &module);
    for (global, statement) in module.globals.ids().zip(statements.iter().filter(is_global)) {
        let mut parameters = None;
        module.globals[global] = parse(text, statement, &index, &module, |parser| match &statement.kind {
            Kind::Variable => parser.parse_variable(&mut parts),
            kind => parser.parse_function(kind, statement.bytes.end, &mut parameters, &mut parts),
        })?;
        index.parameters.extend(parameters);
        named.attachments.extend(parts.attachments.drain(..).map(|(kind, node)| (global.index(), kind, node)));
    }
    (module.names, module.comdats, module.constants) = (parts.names, parts.comdats, parts.constants);
    module.set_attribute_lists(parts.attribute_lists);

    for statement in of_kind(Kind::NamedMetadata) {
        parse(text, statement, &index, &module, |parser| parser.parse_named_metadata(&mut named))?;
    }
    let metadata = named.decode(&module, &mut metadata::Reader { text, index: &index, module: &module })?;
    metadata.move_into(&mut module);
    Ok((module, definitions, index, labels))
}

/// Parses a whole statement.
fn parse<'a, T>(
    text: &'a [u8],
    statement: &Statement,
    index: &'a Index,
    module: &'a Module,
    parse: impl FnOnce(&mut Parser<'a>) -> Result<T>,
) -> Result<T, Diagnostic> {
    Parser::new(text, statement.bytes.start, index, module).run(|parser| {
        let parsed = parse(parser)?;
        expect_statement_end(&mut parser.lexer, statement).map(|()| parsed)
    })
}

fn expect_statement_end(lexer: &mut Lexer, statement: &Statement) -> Result<()> {
    if lexer.position == statement.bytes.end { Ok(()) } else { Err(lexer.create_expected_error("the end of the line")) }
}

fn parse_header(lexer: &mut Lexer, module: &mut Module) -> Result<()> {
    if lexer.eat_word("module") {
        lexer.expect_word("asm")?;
        // Skip the CPU and features: the assembler accepts every instruction of the target.
        if lexer.peek_byte(0) == b'(' {
            lexer.skip_group()?;
        }
        loop {
            module.assembly.extend_from_slice(&lexer.parse_string()?);
            module.assembly.push(b'\n');
            if lexer.peek_byte(0) != b'"' {
                return Ok(());
            }
        }
    }
    lexer.eat_word("target");
    let key = lexer.eat_keyword(&["source_filename", "triple", "datalayout"], |key| key);
    let key = key.ok_or_else(|| lexer.create_expected_error("`triple` or `datalayout`"))?;
    lexer.expect(b'=')?;
    let value = lexer.parse_string()?;
    match key {
        "triple" => module.triple = String::from_utf8_lossy(&value).into(),
        "datalayout" => module.types.set_data_layout(types::data_layout(&value)?),
        _ => module.source_filename = value.into(),
    }
    Ok(())
}

/// Parses each named type after those that it contains.
fn parse_named_types(
    text: &[u8],
    statements: &[&Statement],
    index: &mut Index,
    module: &Module,
) -> Result<(), Diagnostic> {
    let (mut stack, mut started) = (Vec::from_iter((0..statements.len()).rev()), vec![false; statements.len()]);
    while let Some(&number) = stack.last() {
        if index.types[number].is_some() {
            stack.pop();
            continue;
        }
        index.types[number] = parse(text, statements[number], index, module, |parser| {
            let name = parser.lexer.parse_ident(1)?;
            parser.lexer.expect(b'=')?;
            parser.lexer.expect_word("type")?;
            let (ty, is_complete) = (parser.parse_type()?, parser.missing_types.is_empty());
            ensure!(
                is_complete || !std::mem::replace(&mut started[number], true),
                "the type `%{name}` contains itself"
            );
            stack.append(&mut parser.missing_types);
            Ok(is_complete.then_some(ty))
        })?;
    }
    Ok(())
}

/// Scans the text for `blockaddress` constants, and returns the blocks that they refer to. A malformed one is skipped
/// here, and reported when its statement is parsed.
fn find_labels(text: &[u8], definitions: &[Definition], index: &mut Index, module: &Module) -> Vec<(Global, Block)> {
    const KEYWORD: &[u8] = b"blockaddress";
    let mut find = |offset: usize| {
        let mut lexer = Lexer::new(text, offset + KEYWORD.len());
        lexer.expect(b'(').ok()?;
        let function = Parser::new(text, lexer.position, index, module).parse_global().ok()?.value.as_global()?;
        if let Entry::Vacant(entry) = index.blocks.entry(function) {
            let number = definitions.binary_search_by_key(&function, |definition| definition.function).ok()?;
            entry.insert(outline::labels(text, definitions[number].bytes.clone()).unwrap_or_default());
        }
        let (_, block) = Parser::new(text, lexer.position, index, module).parse_block_address().ok()?;
        (block.index() != 0).then_some((function, block))
    };
    memchr::memmem::find_iter(text, KEYWORD).filter_map(&mut find).collect()
}

impl Parser<'_> {
    fn parse_attribute_group(&mut self) -> Result<(u64, FunctionAttributes)> {
        self.lexer.expect_word("attributes")?;
        self.lexer.expect(b'#')?;
        let (number, mut set) = (self.lexer.parse_number()?, AttributeSet::default());
        self.lexer.expect(b'=')?;
        self.lexer.expect(b'{')?;
        while !self.lexer.eat(b'}') {
            if !self.parse_attribute(&mut set)? {
                return Err(self.lexer.create_expected_error(&format!("an attribute of {}", crate::VERSIONS)));
            }
        }
        Ok((number, set.function))
    }

    fn parse_comdat(&mut self, parts: &mut ModuleParts) -> Result<()> {
        let name = self.lexer.parse_name(1)?;
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("comdat")?;
        let selection = self
            .lexer
            .eat_keyword(Selection::ALL, Selection::name)
            .ok_or_else(|| self.lexer.create_expected_error("a kind of comdat"))?;
        let comdat = parts.comdats.push((parts.names.add(&name), selection));
        let ident = Ident::Name(name);
        ensure!(parts.comdat_names.insert(&ident, comdat), "redefinition of comdat `${ident}`");
        Ok(())
    }

    fn parse_named_metadata(&mut self, named: &mut NamedMetadata) -> Result<()> {
        let name = self.lexer.parse_name(1)?;
        b"=!{".iter().try_for_each(|&punctuation| self.lexer.expect(punctuation))?;
        self.parse_list(b'}', |parser| {
            let node = metadata::parse_metadata_operand(&mut parser.lexer, parser.index)?;
            node.map_or(Ok(()), |node| named.add_member(&name, node))
        })
    }

    fn parse_global_name(&mut self, parts: &mut ModuleParts) -> Result<Name> {
        if self.lexer.peek_byte(0) != b'@' {
            return Err(self.lexer.create_expected_error("the name of a function"));
        }
        Ok(parts.names.add(&if let Ident::Name(name) = self.lexer.parse_ident(1)? { name } else { Default::default() }))
    }

    /// Parses the linkage, visibility and similar keywords of a global. Returns whether the linkage was explicit.
    fn parse_qualifiers(&mut self, global: &mut GlobalData) -> Result<bool> {
        let lexer = &mut self.lexer;
        let linkage = lexer.eat_keyword(Linkage::ALL, Linkage::name);
        global.linkage = linkage.unwrap_or_default();
        global.dso_local = !lexer.eat_word("dso_preemptable") && lexer.eat_word("dso_local");
        global.visibility = lexer.eat_keyword(Visibility::ALL, Visibility::name).unwrap_or_default();
        lexer.eat_keyword(&["dllimport", "dllexport"], |word| word);
        if lexer.eat_word("thread_local") {
            global.tls = TlsModel::GeneralDynamic;
            if lexer.eat(b'(') {
                global.tls = lexer
                    .eat_keyword(TlsModel::ALL, TlsModel::name)
                    .ok_or_else(|| lexer.create_expected_error("a thread-local model"))?;
                lexer.expect(b')')?;
            }
        }
        self.parse_address_qualifiers(global).map(|()| linkage.is_some())
    }

    fn parse_address_qualifiers(&mut self, global: &mut GlobalData) -> Result<()> {
        global.unnamed_addr = self.lexer.eat_keyword(UnnamedAddr::ALL, UnnamedAddr::name).unwrap_or_default();
        match self.lexer.eat_word("addrspace") && self.lexer.parse_parenthesized_number()? != 0 {
            true => Err(globals::address_space_error()),
            false => Ok(()),
        }
    }

    /// Parses one trailing property of a variable or function, such as `section`. Returns false if none comes next.
    fn parse_property(&mut self, global: &mut GlobalData, parts: &mut ModuleParts) -> Result<bool> {
        let (start, word) = (self.lexer.position, self.lexer.peek_word());
        if self.lexer.peek_byte(0) == b'!' && matches!(global.kind, GlobalKind::Variable { .. }) {
            parts.attachments.extend(self.parse_global_attachment()?);
            return Ok(true);
        }
        self.lexer.advance(word.len());
        match word {
            b"section" => global.section = parts.names.add(&self.lexer.parse_string()?),
            b"partition" if self.lexer.parse_string()?.is_empty() => {}
            b"align" => global.align = Some(self.parse_alignment()?),
            b"prefalign" => {
                self.lexer.expect(b'(')?;
                global.align = global.align.max(Some(self.parse_alignment()?));
                self.lexer.expect(b')')?;
            }
            b"comdat" => {
                let mut name = parts.names.get(global.name).to_vec().into();
                if self.lexer.eat(b'(') {
                    name = self.lexer.parse_name(1)?;
                    self.lexer.expect(b')')?;
                }
                let name = Ident::Name(name);
                global.comdat = *parts
                    .comdat_names
                    .get(&name)
                    .ok_or_else(|| Fault::invalid(format_args!("${name} is not defined")))?;
            }
            b"personality" => globals::set_operand(global, self.parse_module_constant(None, parts)?)?,
            b"code_model" if *self.lexer.parse_string()? == *b"small" => {}
            b"no_sanitize_address" | b"no_sanitize_hwaddress" | b"sanitize_address_dyninit" => {}
            b"code_model" | b"partition" | b"sanitize_memtag" | b"gc" | b"prefix" | b"prologue" => {
                return Err(self.lexer.set_error_position(
                    start,
                    Fault::unsupported(format_args!("a global with `{}`", word.escape_ascii())),
                ));
            }
            _ => self.lexer.position = start,
        }
        Ok(self.lexer.position != start)
    }

    fn parse_module_constant(&mut self, ty: Option<Type>, parts: &mut ModuleParts) -> Result<Typed> {
        let ty = ty.map_or_else(|| self.parse_type(), Ok)?;
        self.parse_constant(ty, &mut ConstantPool::of_module(self.module, &mut parts.constants))
    }

    /// Parses a variable, alias or ifunc.
    fn parse_variable(&mut self, parts: &mut ModuleParts) -> Result<GlobalData> {
        let mut global =
            GlobalData::new(self.parse_global_name(parts)?, GlobalKind::Alias { aliasee: Value::NONE }, Type::VOID);
        self.lexer.expect(b'=')?;
        let is_declaration =
            self.parse_qualifiers(&mut global)? && matches!(global.linkage, Linkage::External | Linkage::ExternWeak);
        let is_external = self.lexer.eat_word("externally_initialized");
        let keyword = self.lexer.eat_keyword(&["global", "constant", "alias", "ifunc"], |word| word);
        let keyword =
            keyword.ok_or_else(|| self.lexer.create_expected_error("`global`, `constant`, `alias` or `ifunc`"))?;
        global.value_type = self.parse_type()?;
        if let "alias" | "ifunc" = keyword {
            if keyword == "ifunc" {
                global.kind = GlobalKind::IFunc { resolver: Value::NONE };
            }
            self.lexer.expect(b',')?;
            // A constant expression is written without its type.
            let ty = (!self.lexer.at_word("ptr")
                && self.lexer.peek_byte(0).is_ascii_lowercase()
                && self.lexer.peek_decimal(1).is_none())
            .then_some(Type::PTR);
            globals::set_operand(&mut global, self.parse_module_constant(ty, parts)?)?;
        } else {
            global.kind =
                GlobalKind::Variable { constant: keyword == "constant" && !is_external, initializer: Value::NONE };
            if !is_declaration {
                let initializer = self.parse_module_constant(Some(global.value_type), parts)?;
                globals::set_operand(&mut global, initializer)?;
            }
        }
        while self.lexer.eat(b',') {
            if !self.parse_property(&mut global, parts)? {
                return Err(self.lexer.create_expected_error("a property of a global"));
            }
        }
        if matches!(self.lexer.peek_byte(0), b'#' | b'"') {
            Err(globals::variable_attributes_error())
        } else {
            Ok(global)
        }
    }

    /// Parses a function header. For a definition, it sets `parameters` to the position of the parameter list.
    fn parse_function(
        &mut self,
        kind: &Kind,
        end: usize,
        parameters: &mut Option<usize>,
        parts: &mut ModuleParts,
    ) -> Result<GlobalData> {
        self.lexer.skip_token()?;
        while self.lexer.peek_byte(0) == b'!' {
            self.parse_global_attachment()?;
        }
        let mut global = GlobalData::new(Name::NONE, GlobalKind::Alias { aliasee: Value::NONE }, Type::VOID);
        self.parse_qualifiers(&mut global)?;
        let (conv, result, result_ty) =
            (self.parse_calling_convention()?, self.parse_param_attributes()?, self.parse_type()?);
        global.name = self.parse_global_name(parts)?;
        let (start, defined) = (self.lexer.position, *kind != Kind::Declaration);
        let (mut param_types, mut params) = (SmallVec::<[Type; 8]>::new(), Vec::new());
        let variadic = self.parse_parameters(|ty, attributes, _| {
            param_types.push(ty);
            params.push(attributes);
            Ok(())
        })?;
        global.value_type = types::function(&self.module.types, result_ty, &param_types, variadic)?;
        self.parse_address_qualifiers(&mut global)?;
        let function;
        (function, global.align) = self.parse_function_attributes()?;
        let attributes = Attributes::new(parts.attribute_lists.len());
        parts.attribute_lists.push(AttributeList {
            function: function.unwrap_or_else(|| parts.no_attributes.clone()),
            result,
            params,
        });
        global.kind = GlobalKind::Function { defined, conv, attributes, personality: Value::NONE };
        while self.lexer.position < end && self.parse_property(&mut global, parts)? {}
        if let Kind::Definition(body) = kind {
            while self.lexer.peek_byte(0) == b'!' {
                self.parse_global_attachment()?;
            }
            if self.lexer.position != body.start {
                return Err(self.lexer.create_expected_error("`{`"));
            }
            (*parameters, self.lexer.position) = (Some(start), end);
        }
        Ok(global)
    }
}
