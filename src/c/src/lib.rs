//! The C API. `include/ecsel.h` documents each function and its preconditions.
#![allow(unsafe_code, clippy::missing_safety_doc)]

use ecsel::jit::{JitModule, JitOptions};
use ecsel::{Compiler, FileType, OptLevel, Options, RelocationModel};
use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

const ASSEMBLY: c_uint = 1;
const STATIC: c_uint = 2;
const FUNCTION_SECTIONS: c_uint = 4;
const DATA_SECTIONS: c_uint = 8;

/// `ecsel_options`.
#[repr(C)]
pub struct COptions {
    level: c_uint,
    flags: c_uint,
    threads: c_uint,
    triple: *const c_char,
    cpu: *const c_char,
    features: *const c_char,
}

/// `ecsel_symbol`.
#[repr(C)]
pub struct CSymbol {
    name: *const c_char,
    address: *const c_void,
}

type ErrorOut<'a> = Option<&'a mut *mut c_char>;

/// Returns the boxed result of `work`, or stores its error or panic message in `error_out`.
fn catch_errors<T>(
    error_out: ErrorOut,
    work: impl FnOnce() -> Result<T, Box<dyn std::error::Error>>,
) -> Option<Box<T>> {
    let result =
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(ecsel::Fault::bug("ecsel", &*panic).into()));
    if let Some(error_out) = error_out {
        let text = result.as_ref().err().and_then(|error| CString::new(error.to_string().replace('\0', "\\0")).ok());
        *error_out = text.map_or(std::ptr::null_mut(), CString::into_raw);
    }
    result.ok().map(Box::new)
}

/// Formats `error` with its line and column, if it has a location.
fn format_error(error: ecsel::Error) -> String {
    error
        .location
        .as_ref()
        .map_or_else(|| error.to_string(), |location| format!("{}:{}: {error}", location.line, location.column))
}

/// # Safety
/// `text` is null, or NUL-terminated.
unsafe fn borrow_c_string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: guaranteed by the caller.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// `items` is null, or points to `count` elements.
unsafe fn borrow_slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: guaranteed by the caller.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ecsel_compiler_new(c_options: Option<&COptions>, error: ErrorOut) -> Option<Box<Compiler>> {
    catch_errors(error, || {
        let mut options = Options::default();
        if let Some(&COptions { level, flags, triple, cpu, features, .. }) = c_options {
            let levels = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3];
            options.codegen.level =
                *levels.get(level as usize).ok_or_else(|| format!("the level must be 0, 1, 2 or 3, not {level}"))?;
            let unknown_flags = flags & !(ASSEMBLY | STATIC | FUNCTION_SECTIONS | DATA_SECTIONS);
            if unknown_flags != 0 {
                return Err(format!("unknown flags {unknown_flags:#x} in the options").into());
            }
            options.file_type = if flags & ASSEMBLY == 0 { FileType::Object } else { FileType::Assembly };
            options.codegen.relocation_model =
                if flags & STATIC == 0 { RelocationModel::Pic } else { RelocationModel::Static };
            (options.function_sections, options.data_sections) =
                (flags & FUNCTION_SECTIONS != 0, flags & DATA_SECTIONS != 0);
            // SAFETY: the header requires C strings or null.
            let to_string = |text| unsafe { borrow_c_string(text) }.map(|text| text.to_string_lossy().into_owned());
            options.triple = to_string(triple);
            (options.codegen.cpu, options.codegen.features) =
                (to_string(cpu).unwrap_or_default(), to_string(features).unwrap_or_default());
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(c_options.map_or(0, |c_options| c_options.threads as usize))
            .build()?;
        Ok(Compiler::new(options).with_pool(Arc::new(pool)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ecsel_compile(
    compiler: Option<&Compiler>,
    module: *const u8,
    size: usize,
    error: ErrorOut,
) -> Option<Box<Vec<u8>>> {
    // SAFETY: the header requires `size` readable bytes at `module`.
    let module = unsafe { borrow_slice(module, size) };
    catch_errors(error, || Ok(compiler.ok_or("the compiler is null")?.compile(module).map_err(format_error)?))
}

#[unsafe(no_mangle)]
pub extern "C" fn ecsel_object_data(object: Option<&Vec<u8>>) -> *const u8 {
    object.map_or(std::ptr::null(), Vec::as_ptr)
}

#[unsafe(no_mangle)]
pub extern "C" fn ecsel_object_size(object: Option<&Vec<u8>>) -> usize {
    object.map_or(0, Vec::len)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ecsel_jit_new(
    compiler: Option<&Compiler>,
    module: *const u8,
    size: usize,
    symbols: *const CSymbol,
    symbol_count: usize,
    error: ErrorOut,
) -> Option<Box<JitModule>> {
    // SAFETY: the header requires arrays of these lengths and C strings, and specifies that the constructors run.
    catch_errors(error, || unsafe {
        let mut options = JitOptions::default();
        for symbol in borrow_slice(symbols, symbol_count) {
            options =
                options.symbol(borrow_c_string(symbol.name).ok_or("a symbol has no name")?.to_bytes(), symbol.address);
        }
        Ok(compiler.ok_or("the compiler is null")?.jit(borrow_slice(module, size), &options).map_err(format_error)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ecsel_jit_find(
    module: Option<&JitModule>,
    name: *const c_char,
) -> Option<std::ptr::NonNull<c_void>> {
    // SAFETY: the header requires a C string.
    module?.address(unsafe { borrow_c_string(name) }?.to_bytes())
}

#[unsafe(no_mangle)]
pub extern "C" fn ecsel_compiler_free(_: Option<Box<Compiler>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn ecsel_object_free(_: Option<Box<Vec<u8>>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn ecsel_jit_free(_: Option<Box<JitModule>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ecsel_error_free(error: *mut c_char) {
    if !error.is_null() {
        // SAFETY: `catch_errors` allocated `error` with `CString::into_raw`.
        drop(unsafe { CString::from_raw(error) });
    }
}
