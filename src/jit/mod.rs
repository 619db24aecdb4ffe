//! Running a module in this process.
//!
//! ```
//! use ecsel::jit::JitOptions;
//!
//! extern "C" fn twice(x: i32) -> i32 {
//!     2 * x
//! }
//! let text = "declare i32 @twice(i32)
//!     define i32 @f(i32 %x) {
//!         %y = call i32 @twice(i32 %x)
//!         %z = add i32 %y, 2
//!         ret i32 %z
//!     }";
//! let options = JitOptions::default().symbol("twice", twice as *const ());
//! // SAFETY: the module has no constructors, and `f` has this type.
//! unsafe {
//!     let module = ecsel::Compiler::default().jit(text, &options)?;
//!     let f = module.function::<extern "C" fn(i32) -> i32>("f")?;
//!     assert_eq!(f(20), 42);
//! }
//! # Ok::<_, ecsel::Error>(())
//! ```
//!
//! The module is compiled to an ELF object and linked in memory. No page is ever writable and executable at once.
//! An import may be at any address, and is resolved in this order:
//!
//! 1. The caller's [symbols](JitOptions::symbol).
//! 2. The symbols that a linker defines: `__dso_handle`, `atexit`, the bounds of sections, and libgcc's `__cpu_model`.
//! 3. The caller's [libraries](JitOptions::library).
//! 4. The process, with the libraries that it has loaded.
//! 5. `libm`, `libgcc_s`, `libstdc++` and `libatomic`, which are loaded if they are needed.
//!
//! Exceptions and Rust's panics unwind through the code; call it as `extern "C-unwind"` to propagate them.
//! The host must be x86-64 Linux with glibc.
#![allow(unsafe_code)]

mod eh_frame;
mod gdb;
mod image;
mod imports;
mod link;
mod perf_map;
mod program;
mod runtime;
mod sections;
mod tls;
mod x86_64;

pub use program::JitProgram;

use crate::job::Job;
use crate::{Cancellation, Compiler, Error, Fault, FileType, RelocationModel, Report, Source};
use ahash::HashMap;
use ecsel_ir::{TlsModel, Visibility};
use ecsel_object::Format;
use link::LinkedModule;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::ptr::NonNull;

/// The imports that a module may use, and the tools that it is registered with.
#[derive(Clone, Debug, Default)]
pub struct JitOptions {
    symbols: HashMap<Box<[u8]>, usize>,
    libraries: Vec<PathBuf>,
    registers_with_gdb: bool,
    writes_perf_map: bool,
}

impl JitOptions {
    /// Defines the import `name` as the function or variable at `address`.
    #[must_use]
    pub fn symbol<T>(mut self, name: impl AsRef<[u8]>, address: *const T) -> Self {
        self.symbols.insert(name.as_ref().into(), address.expose_provenance());
        self
    }

    /// Makes the symbols of a shared library available as imports. `path` is a file or a name that `dlopen` resolves.
    #[must_use]
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Whether to register the module's symbols and debug info with gdb.
    #[must_use]
    pub fn gdb(self, registers_with_gdb: bool) -> Self {
        Self { registers_with_gdb, ..self }
    }

    /// Whether to add the module's functions to `/tmp/perf-PID.map`, where `perf report` looks for names.
    #[must_use]
    pub fn perf(self, writes_perf_map: bool) -> Self {
        Self { writes_perf_map, ..self }
    }
}

/// A module that is loaded in this process. Dropping it runs its destructors and frees its memory.
///
/// The thread that drops the module has its thread-local variables destroyed and freed. Any other thread that outlives
/// the module keeps its instances, and their destructors do not run.
pub struct JitModule {
    exports: HashMap<Box<[u8]>, usize>,
    // The fields are dropped in declaration order, and each depends on the later ones.
    runtime: Box<runtime::ModuleRuntime>,
    _gdb_registration: Option<gdb::GdbRegistration>,
    _eh_frame_registration: Option<eh_frame::EhFrameRegistration>,
    _image: image::Image,
    _imports: Box<imports::Libraries>,
}

/// A function of a [`JitModule`], which it cannot outlive. It dereferences to the function pointer.
pub struct JitFunction<'a, F>(F, PhantomData<&'a JitModule>);

impl<F> std::ops::Deref for JitFunction<'_, F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.0
    }
}

impl JitModule {
    /// Returns the address of the exported function or variable `name`. Thread-local variables are not exported.
    pub fn address(&self, name: impl AsRef<[u8]>) -> Option<NonNull<c_void>> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(*self.exports.get(name.as_ref())?))
    }

    /// Returns the exported function `name`.
    ///
    /// # Safety
    /// `F` is an `extern "C" fn` type that matches the function, and no copy of the pointer outlives the module.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<JitFunction<'_, F>, Error> {
        const { assert!(size_of::<F>() == size_of::<usize>(), "`F` must be a function pointer") };
        let address =
            self.address(name).ok_or_else(|| Fault::unavailable(format_args!("the module exports no `{name}`")))?;
        // SAFETY: the sizes are equal, and the caller guarantees that `F` is the function's type.
        Ok(JitFunction(unsafe { std::mem::transmute_copy(&address) }, PhantomData))
    }
}

impl Compiler {
    /// Compiles a module for the host processor, links it into the process and runs its constructors.
    ///
    /// # Safety
    /// The constructors of the module and its libraries run now, and their destructors when the module is dropped, so
    /// they must be sound. The symbols in `options` have the types that the module declares, and outlive it. None of
    /// its code runs, and none of its memory is accessed, after it is dropped.
    pub unsafe fn jit(&self, source: impl Into<Source>, options: &JitOptions) -> Result<JitModule, Error> {
        // SAFETY: the caller upholds the same preconditions.
        unsafe { self.jit_with(source, options, &Cancellation::default(), &mut Report::default()) }
    }

    /// Like [`jit`](Self::jit), with the `cancellation` and `report` of [`compile_with`](Self::compile_with).
    ///
    /// # Safety
    /// As for [`jit`](Self::jit).
    pub unsafe fn jit_with(
        &self,
        source: impl Into<Source>,
        options: &JitOptions,
        cancellation: &Cancellation,
        report: &mut Report,
    ) -> Result<JitModule, Error> {
        // SAFETY: the caller upholds the same preconditions.
        unsafe { self.compile_for_jit(source, cancellation, report)?.link(options) }
    }

    /// The first half of [`jit_with`](Self::jit_with): compiles a module for this processor, and runs none of its code.
    pub fn compile_for_jit(
        &self,
        source: impl Into<Source>,
        cancellation: &Cancellation,
        report: &mut Report,
    ) -> Result<JitObject, Error> {
        if self.options.file_type == FileType::Ir || self.options.inspection.stop_after.is_some() {
            return Err(Fault::bad_option("the JIT cannot be combined with `FileType::Ir` or `stop_after`").into());
        }
        self.run(source.into(), cancellation, report, &configure_job).map(JitObject)
    }
}

/// A module that is compiled for this process, and not linked yet.
pub struct JitObject(Vec<u8>);

impl JitObject {
    /// Links the module into the process, and runs its constructors.
    ///
    /// # Safety
    /// As for [`Compiler::jit`].
    pub unsafe fn link(self, options: &JitOptions) -> Result<JitModule, Error> {
        // SAFETY: the compiler wrote the object, its arrays contain functions, and the caller guarantees that they are
        // sound.
        unsafe {
            let LinkedModule { mut module, constructors, destructors } = link::load(self.0, options)?;
            for destructor in destructors {
                module.runtime.register_destructor(std::mem::transmute::<usize, runtime::Handler>(destructor));
            }
            program::run_constructors(&constructors, &mut [std::ptr::null_mut()]);
            Ok(module)
        }
    }

    /// Links the module as the main program of the process. Returns `None` if it exports no `main`.
    ///
    /// # Safety
    /// The module's ifunc resolvers and the libraries' constructors run now, so they must be sound.
    pub unsafe fn link_program(self, options: &JitOptions) -> Result<Option<JitProgram>, Error> {
        // SAFETY: the compiler wrote the object, and the caller guarantees that its code is sound.
        let LinkedModule { module, constructors, destructors } = unsafe { link::load(self.0, options) }?;
        let Some(&main) = module.exports.get(&b"main"[..]) else { return Ok(None) };
        std::mem::forget(module);
        Ok(Some(JitProgram { constructors: constructors.leak(), destructors: destructors.leak(), main }))
    }
}

/// Configures `job` so that the object needs no relocation that only a static linker or the dynamic loader can apply.
fn configure_job(job: &mut Job) -> Result<(), Fault> {
    let (host, target) = (std::env::consts::ARCH, job.target.get_architectures()[0]);
    if !cfg!(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")) || target != host {
        return Err(Fault::unsupported(format_args!(
            "running code for {target} on {host}; the JIT is for x86_64 Linux with glibc"
        )));
    }
    let (module, options) = (&mut job.context.module, &mut job.context.options);
    (options.relocation_model, job.output.pic, job.output.format) = (RelocationModel::Pic, true, Format::Object);
    if options.cpu.is_empty() {
        options.cpu = "native".into();
    }
    module.flags.retain(|(name, _)| &**name != "PIE Level");
    for id in module.globals.ids() {
        // Definitions cannot be preempted, and an import may be at any address.
        let global = &mut module.globals[id];
        (global.dso_local, global.visibility) = (global.is_defined(), Visibility::Default);
        global.tls = global.tls.min(TlsModel::GeneralDynamic);
    }
    Ok(())
}
