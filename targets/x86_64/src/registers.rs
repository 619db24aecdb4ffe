//! The registers, and which of them each calling convention preserves.

use crate::inst::{Pseudo, Variant, form};
use ecsel_codegen::{MOpcode, MirPrinterNames, PReg, RegSet, Settings};
use ecsel_ir::{Align, CallConv};
use ecsel_target::RegisterFile;
use ecsel_x86_asm::{Feature, Features};

pub const RAX: PReg = PReg::int(0);
pub const RCX: PReg = PReg::int(1);
pub const RDX: PReg = PReg::int(2);
pub const RBX: PReg = PReg::int(3);
pub const RSP: PReg = PReg::int(4);
pub const RBP: PReg = PReg::int(5);
pub const RSI: PReg = PReg::int(6);
pub const RDI: PReg = PReg::int(7);
pub const R8: PReg = PReg::int(8);
pub const R9: PReg = PReg::int(9);
pub const R10: PReg = PReg::int(10);
pub const R11: PReg = PReg::int(11);
pub const R12: PReg = PReg::int(12);
pub const R13: PReg = PReg::int(13);
pub const R14: PReg = PReg::int(14);
pub const R15: PReg = PReg::int(15);

pub const fn xmm(number: u8) -> PReg {
    PReg::vector(number)
}

/// `st(0)` and `st(1)`, which hold some return values. Selection handles them, and the allocator never sees them.
pub const X87: [PReg; 2] = [PReg::vector(16), PReg::vector(17)];

/// Every register but the stack pointer.
pub const ALLOCATABLE: RegSet = RegSet(0xffff << 32 | 0xffef);

const SYSTEM_V: RegSet = RegSet::of(&[RBX, RBP, R12, R13, R14, R15]);
const ALL_BUT_R11: u64 = 0xffef & !(1 << 11);

/// Returns the callee-saved registers of `conv`. A register that holds a result is not preserved.
pub fn callee_saved(conv: CallConv) -> RegSet {
    match conv {
        CallConv::WIN64 => SYSTEM_V | RegSet::of(&[RSI, RDI]) | RegSet(0xffc0 << 32),
        CallConv::PRESERVE_MOST => RegSet(ALL_BUT_R11),
        CallConv::PRESERVE_ALL => RegSet(0xffff << 32 | ALL_BUT_R11),
        CallConv::COLD => RegSet(0xffff << 32 | 0xffee),
        CallConv::PRESERVE_NONE => RegSet::singleton(RBP),
        _ => SYSTEM_V,
    }
}

/// Whether a function must preserve the upper halves of its callee-saved vector registers too.
pub fn preserves_ymm(settings: &Settings) -> bool {
    settings.conv == CallConv::PRESERVE_ALL && Features::from_bits(settings.features).has(Feature::Avx)
}

pub fn name(reg: PReg) -> &'static str {
    const INT: [&str; 16] =
        ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
    const VECTOR: [&str; 16] = [
        "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12",
        "xmm13", "xmm14", "xmm15",
    ];
    [INT, VECTOR][reg.class() as usize][usize::from(reg.number())]
}

/// Returns the register and stack parameters of a function with `settings`.
pub fn get_register_file(settings: &Settings) -> RegisterFile {
    RegisterFile {
        allocatable: ALLOCATABLE,
        callee_saved: callee_saved(settings.conv),
        frame_pointer: RBP,
        link: PReg::NONE,
        saved_vector_bytes: 16,
        preserved_vector_bytes: if preserves_ymm(settings) { 32 } else { 16 },
        temporaries: RegSet::of(&[RAX, xmm(15)]),
        long_encoding: RegSet::of(&[RBP, R12, R13]),
        exception: RegSet::of(&[RAX, RDX]),
        stack_align: Align(4),
        return_address_bytes: 8,
        red_zone_bytes: if settings.conv == CallConv::WIN64 { 0 } else { 128 },
    }
}

impl MirPrinterNames for crate::X86 {
    fn get_register_name(&self, reg: PReg) -> &'static str {
        X87.iter().position(|&known| known == reg).map_or_else(|| name(reg), |index| ["st0", "st1"][index])
    }

    fn get_opcode_name(&self, opcode: MOpcode, variant: u16) -> String {
        let variant = Variant(variant);
        match form(opcode) {
            Some(form) if form.name().ends_with("CC") => format!("{form:?}.{}", variant.cond().name()),
            Some(form) if form.sizes().len() > 1 => format!("{form:?}.{}", variant.size().suffix()),
            Some(form) => form.name().into(),
            None => format!("{:?}", Pseudo::from_raw(opcode).expect("`opcode` is target-specific")),
        }
    }
}
