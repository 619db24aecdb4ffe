//! The registers, and which of them each calling convention preserves.

use crate::AArch64;
use crate::features::RESERVE_X18;
use ecsel_codegen::{MOpcode, MirPrinterNames, PReg, RegSet, Settings};
use ecsel_ir::{Align, CallConv};
use ecsel_risc::Pseudo;
use ecsel_target::RegisterFile;
use std::sync::LazyLock;

pub const fn x(number: u8) -> PReg {
    PReg::int(number)
}

pub const fn v(number: u8) -> PReg {
    PReg::vector(number)
}

pub const SCRATCH: PReg = x(16);
pub const FP: PReg = x(29);
pub const LR: PReg = x(30);
/// Register number 31 is the stack pointer or the zero register, depending on the instruction.
pub const SP: PReg = x(31);
pub const ZR: PReg = x(31);

pub const ALLOCATABLE: RegSet = RegSet(!RegSet::of(&[SCRATCH, LR, SP]).0);

/// Returns the callee-saved registers of `conv`. Only the low 64 bits of `v8` to `v15` are preserved.
pub fn callee_saved(conv: CallConv) -> RegSet {
    const AAPCS: u64 = 0xff00 << 32 | 0x3ff8_0000;
    RegSet(if conv == CallConv::PRESERVE_MOST { AAPCS | 0xfe00 } else { AAPCS })
}

pub fn get_register_file(settings: &Settings) -> RegisterFile {
    let reserved = if settings.features & RESERVE_X18 != 0 { RegSet::singleton(x(18)) } else { RegSet::EMPTY };
    RegisterFile {
        allocatable: ALLOCATABLE - reserved,
        callee_saved: callee_saved(settings.conv) | RegSet::singleton(LR),
        frame_pointer: FP,
        link: LR,
        saved_vector_bytes: 8,
        preserved_vector_bytes: 8,
        temporaries: RegSet::of(&[x(8), x(17), v(31)]),
        long_encoding: RegSet::EMPTY,
        exception: RegSet::of(&[x(0), x(1)]),
        stack_align: Align(4),
        return_address_bytes: 0,
        red_zone_bytes: 0,
    }
}

/// Parses a register name such as `w3`, `q17` or `lr`.
pub fn parse(name: &str) -> Option<PReg> {
    let (kind, number) = match name {
        "fp" => return Some(FP),
        "lr" => return Some(LR),
        "sp" => return Some(SP),
        _ => name.split_at_checked(1)?,
    };
    match (kind, number.parse().ok()?) {
        ("x" | "w" | "r", number @ ..31) => Some(x(number)),
        ("v" | "q" | "d" | "s" | "h" | "b", number @ ..32) => Some(v(number)),
        _ => None,
    }
}

impl MirPrinterNames for AArch64 {
    fn get_register_name(&self, reg: PReg) -> &'static str {
        static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
            ['x', 'v'].iter().flat_map(|kind| (0..32).map(move |number| format!("{kind}{number}"))).collect()
        });
        if reg == ZR { "xzr" } else { &NAMES[reg.index()] }
    }

    fn get_opcode_name(&self, opcode: MOpcode, _: u16) -> String {
        Pseudo::get_name::<Self>(opcode)
    }
}
