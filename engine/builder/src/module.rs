//! The module builder: types, constants and globals.

use crate::value::{Owner, check_type};
use crate::{Function, FunctionBuilder, Result, Value};
use ahash::RandomState;
use ecsel_ir::check::{ConstantPool, Typed};
use ecsel_ir::{self as ir, *};
use std::collections::HashSet;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

/// The type of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub result: Type,
    pub params: Vec<Type>,
    /// Whether more arguments may follow.
    pub variadic: bool,
}

impl Signature {
    pub fn new(result: Type, params: &[Type]) -> Self {
        Self { result, params: params.into(), variadic: false }
    }

    pub(crate) fn intern(&self, module: &Module) -> Result<Type> {
        let result = Some(&self.result).filter(|&&ty| ty != Type::VOID);
        self.params.iter().chain(result).try_for_each(|&ty| check_type(module, ty))?;
        check::types::function(&module.types, self.result, &self.params, self.variadic)
    }
}

/// The name and the linkage properties of a function or variable. A `&str` converts to an external declaration.
#[derive(Clone, Debug, Default)]
pub struct Declaration<'a> {
    /// May be empty if the linkage is private.
    pub name: &'a str,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub align: Option<Align>,
    /// For a variable: whether it is thread-local.
    pub thread_local: bool,
    /// For a function: its attributes, and those of its parameters and its result.
    pub attributes: Option<AttributeList>,
    /// For a function that has landing pads.
    pub personality: Option<Function>,
}

impl<'a> From<&'a str> for Declaration<'a> {
    fn from(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }
}

/// A module that is being built. It is `Sync`: threads may declare and define functions at once.
///
/// Globals keep the order in which they were declared, so declare them on one thread if the object
/// must be the same on every run.
#[derive(Default)]
pub struct ModuleBuilder {
    /// Boxed, because handles identify the module by its address.
    module: Box<RwLock<Module>>,
    names: Mutex<HashSet<Box<str>, RandomState>>,
    bodies: Mutex<Vec<Body>>,
    defined: Mutex<ecsel_tables::BitSet<Global>>,
}

impl ModuleBuilder {
    /// Creates an empty module with the source file name `name`.
    pub fn new(name: &str) -> Self {
        let builder = Self::default();
        builder.with_module_mut(|module| module.source_filename = name.into());
        builder
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Module> {
        self.module.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_module_mut<T>(&self, change: impl FnOnce(&mut Module) -> T) -> T {
        change(&mut self.module.write().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn struct_type(&self, fields: &[Type]) -> Result<Type> {
        let module = self.read();
        fields.iter().try_for_each(|&field| check_type(&module, field))?;
        check::types::structure(&module.types, fields, false)
    }

    pub fn array_type(&self, element: Type, len: u64) -> Result<Type> {
        let module = self.read();
        check_type(&module, element)?;
        check::types::array(&module.types, element, len)
    }

    /// The allocation size of `ty` in bytes: the stride of an array of it.
    pub fn size_of(&self, ty: Type) -> Result<u64> {
        let module = self.read();
        check_type(&module, ty).map(|()| module.types.size(ty))
    }

    /// Runs `create` with mutable access to the module's constant pool.
    fn with_constant_pool(&self, create: impl FnOnce(&Module, &mut Constants) -> Result<Typed>) -> Result<Typed> {
        self.with_module_mut(|module| {
            let mut pool = std::mem::take(&mut module.constants);
            let result = create(module, &mut pool);
            module.constants = pool;
            result
        })
    }

    fn create_handle(&self, typed: Typed) -> Value {
        Value::from_operand(&self.read(), Global::NONE, typed)
    }

    /// A constant struct, array or vector.
    pub fn aggregate(&self, ty: Type, members: &[Value]) -> Result<Value> {
        let result = self.with_constant_pool(|module, pool| {
            check_type(module, ty)?;
            let members: Result<Vec<_>> =
                members.iter().map(|&member| resolve_module_constant(module, pool, member)).collect();
            ConstantPool::of_module(module, pool).get_aggregate(ty, &members?)
        });
        Ok(self.create_handle(result?))
    }

    /// A constant array of bytes.
    pub fn bytes(&self, bytes: &[u8]) -> Result<Value> {
        let ty = self.array_type(Type::I8, bytes.len() as u64)?;
        Ok(self.create_handle(
            self.with_constant_pool(|module, pool| ConstantPool::of_module(module, pool).get_packed(ty, 1, bytes))?,
        ))
    }

    /// Adds a private NUL-terminated copy of `text`, and returns its address.
    pub fn c_string(&self, text: &str) -> Result<Value> {
        let contents = self.bytes(&[text.as_bytes(), b"\0"].concat())?;
        self.add_constant(Declaration { linkage: Linkage::Private, ..Declaration::default() }, contents)
    }

    /// Adds a variable with the given `initializer`, and returns its address.
    pub fn add_variable<'a>(
        &self,
        declaration: impl Into<Declaration<'a>>,
        initializer: impl Into<Value>,
    ) -> Result<Value> {
        self.define_variable(declaration.into(), false, initializer.into())
    }

    /// Adds a read-only variable, and returns its address.
    pub fn add_constant<'a>(&self, declaration: impl Into<Declaration<'a>>, value: impl Into<Value>) -> Result<Value> {
        self.define_variable(declaration.into(), true, value.into())
    }

    fn define_variable(&self, declaration: Declaration, constant: bool, value: Value) -> Result<Value> {
        let initializer = self.with_constant_pool(|module, pool| resolve_module_constant(module, pool, value))?.value;
        self.add_global(declaration, GlobalKind::Variable { constant, initializer }, value.ty())
    }

    /// Declares an external variable, and returns its address.
    pub fn import_variable<'a>(&self, declaration: impl Into<Declaration<'a>>, ty: Type) -> Result<Value> {
        check_type(&self.read(), ty)?;
        self.add_global(declaration.into(), GlobalKind::Variable { constant: false, initializer: ir::Value::NONE }, ty)
    }

    /// Declares a function. Unless it is then [defined](Self::define), it is imported.
    pub fn declare<'a>(&self, declaration: impl Into<Declaration<'a>>, signature: &Signature) -> Result<Function> {
        let (mut declaration, module) = (declaration.into(), self.read());
        ensure!(!declaration.thread_local, "a function cannot be thread-local");
        let ty = signature.intern(&module)?;
        let personality = declaration.personality.map(|function| function.global(&module)).transpose()?;
        let kind = GlobalKind::Function {
            defined: false,
            conv: CallConv::C,
            attributes: declaration.attributes.take().map_or(Attributes::NONE, |list| module.intern_attributes(list)),
            personality: personality.map_or(ir::Value::NONE, ir::Value::global),
        };
        drop(module);
        self.add_global(declaration, kind, ty).map(Function)
    }

    fn add_global(&self, declaration: Declaration, kind: GlobalKind, ty: Type) -> Result<Value> {
        let Declaration { name, linkage, visibility, align, thread_local, .. } = declaration;
        ensure!(!name.is_empty() || linkage == Linkage::Private, "only a private global may have no name");
        ensure!(!name.contains('\0'), "the name {name:?} has a zero byte");
        ensure!(!name.starts_with("llvm."), "the name {name} is reserved: intrinsics need no declaration");
        let is_new = name.is_empty() || lock(&self.names).insert(name.into());
        ensure!(is_new, "redeclaration of global `@{name}`");
        let tls = if thread_local { TlsModel::GeneralDynamic } else { TlsModel::NotThreadLocal };
        let global = self.with_module_mut(|module| {
            let defaults = GlobalData::new(module.names.add(name.as_bytes()), kind, ty);
            module.globals.push(GlobalData { linkage, visibility, align, tls, ..defaults })
        });
        Ok(self.create_handle(Typed::global(global)))
    }

    /// Starts a function's body, at the end of its empty entry block.
    pub fn define(&self, function: Function) -> Result<FunctionBuilder<'_>> {
        let module = self.read();
        let global = function.global(&module)?;
        let signature = module.types.signature(module.globals[global].value_type);
        let (_, params, _) = signature.ok_or_else(|| Fault::invalid("a function is from another module"))?;
        let body = Body::new(global, params);
        Ok(FunctionBuilder::of_new_body(self, Owner::new(&module, global), body))
    }

    pub(crate) fn add_body(&self, body: Body) -> Result<()> {
        let is_new = lock(&self.defined).insert(body.function);
        ensure!(is_new, "redefinition of function `@{}`", self.read().name(body.function).escape_ascii());
        lock(&self.bodies).push(body);
        Ok(())
    }

    /// Returns the module and its bodies. `Compiler` calls this.
    pub fn finish(self) -> (Module, Vec<Body>) {
        let module = self.module.into_inner().unwrap_or_else(PoisonError::into_inner);
        (module, self.bodies.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Resolves `value` to a module-level constant.
fn resolve_module_constant(module: &Module, pool: &mut Constants, value: Value) -> Result<Typed> {
    value.resolve(module, Owner::new(module, Global::NONE), ConstantPool::of_module(module, pool))
}

/// Declares an external function in a module that is being compiled, for a module pass.
///
/// The pass defines the function by spawning an entity with its [`Body`], and may set its linkage in `module.globals`.
pub fn declare_function(module: &mut Module, name: &str, signature: &Signature) -> Result<Global> {
    ensure!(
        !name.is_empty() && !name.contains('\0') && !name.starts_with("llvm."),
        "{name:?} is not a valid function name"
    );
    ensure!(
        module.globals.ids().all(|global| module.name(global) != name.as_bytes()),
        "redefinition of global @{name}"
    );
    let (attributes, personality) = (Attributes::NONE, ir::Value::NONE);
    let kind = GlobalKind::Function { defined: false, conv: CallConv::C, attributes, personality };
    let ty = signature.intern(module)?;
    let global = GlobalData::new(module.names.add(name.as_bytes()), kind, ty);
    Ok(module.globals.push(global))
}

/// Changes the type of `function`, for a module pass. The pass must also replace its body and its calls.
pub fn set_signature(module: &mut Module, function: Global, signature: &Signature) -> Result<()> {
    let ty = signature.intern(module)?;
    let old = module.attributes(module.globals[function].attributes());
    // The attributes of the old parameters and result do not apply to the new ones.
    let new = module.intern_attributes(AttributeList { function: old.function.clone(), ..AttributeList::default() });
    let GlobalKind::Function { attributes, .. } = &mut module.globals[function].kind else {
        return Err(Fault::invalid(format_args!("@{} is not a function", module.name(function).escape_ascii())));
    };
    *attributes = new;
    module.globals[function].value_type = ty;
    Ok(())
}
