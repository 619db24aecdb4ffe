//! Code shared by AArch64 and RISC-V. Both have 32-bit instructions that a table describes, 32 registers per class
//! including a zero register, a link register, and a load-store architecture.
//!
//! A machine instruction is either a row of the table, whose `imm` holds the bits that are neither fixed nor registers,
//! or a [`Pseudo`], which the emitter expands once registers and offsets are known. One scratch register is reserved
//! for those expansions. Copies and spills move all 64 bits of an integer register, regardless of the value's width.

mod assembler;
mod emit;
mod frame;
mod inst;
mod lower;
mod select;

pub use assembler::{AsmDialect, EncodedInst, assemble_statement};
pub use emit::{RiscEmitter, SymbolReference, max_code_size};
pub use frame::{FrameLowering, SavedRegisters};
pub use inst::{
    Info, Isa, MachineNodePayload, MemAccess, Pseudo, SymbolAccess, encode_cmpxchg_variant, get_acquire_release_bits,
};
pub use lower::{get_variadic_registers, initialize_scalar_legality, inline_asm, parse_feature_lists};
pub use select::{RiscSelector, SourceOperand, get_low_mask_width};
