//! The registers, and the callee-saved set.

use crate::RiscV64;
use ecsel_codegen::{MOpcode, MirPrinterNames, PReg, RegSet};
use ecsel_ir::Align;
use ecsel_risc::Pseudo;
use ecsel_target::RegisterFile;

pub const ZERO: PReg = PReg::int(0);
pub const RA: PReg = PReg::int(1);
pub const SP: PReg = PReg::int(2);
pub const TP: PReg = PReg::int(4);
/// `t1`, which the assembler's `tail` pseudo-instruction also clobbers.
pub const SCRATCH: PReg = PReg::int(6);
pub const T2: PReg = PReg::int(7);
pub const FP: PReg = PReg::int(8);

pub const fn a(number: u8) -> PReg {
    PReg::int(10 + number)
}

pub const fn fa(number: u8) -> PReg {
    PReg::vector(10 + number)
}

/// The allocator picks the lowest free register, and compressed instructions need `x8` to `x15`, so `t0` and `t2` are
/// not allocatable.
pub const ALLOCATABLE: RegSet = RegSet(!0xff);
pub const CALLEE_SAVED: RegSet = RegSet(0x0ffc_0300 << 32 | 0x0ffc_0300);
pub const CLOBBERED: RegSet = RegSet(!CALLEE_SAVED.0 & !0b1_1101);

pub const REGISTER_FILE: RegisterFile = RegisterFile {
    allocatable: ALLOCATABLE,
    callee_saved: RegSet(CALLEE_SAVED.0 | RegSet::singleton(RA).0),
    frame_pointer: FP,
    link: RA,
    saved_vector_bytes: 8,
    preserved_vector_bytes: 8,
    temporaries: RegSet::of(&[a(5), fa(5)]),
    long_encoding: RegSet(!(0xff00 << 32 | 0xff00)),
    exception: RegSet::of(&[a(0), a(1)]),
    stack_align: Align(4),
    return_address_bytes: 0,
    red_zone_bytes: 0,
};

#[rustfmt::skip]
const NAMES: [&str; 64] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5",
    "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
    "ft0", "ft1", "ft2", "ft3", "ft4", "ft5", "ft6", "ft7", "fs0", "fs1", "fa0", "fa1", "fa2", "fa3", "fa4", "fa5",
    "fa6", "fa7", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11", "ft8", "ft9", "ft10", "ft11",
];

pub fn name(reg: PReg) -> &'static str {
    NAMES[reg.index()]
}

/// Parses a register name such as `a0`, `x10` or `f3`.
pub fn parse(name: &str) -> Option<PReg> {
    let numbered = |prefix| name.strip_prefix(prefix)?.parse().ok().filter(|&number| number < 32);
    let named = NAMES.iter().position(|&known| known == name).map(|index| PReg(index as u8));
    named.or((name == "fp").then_some(FP)).or(numbered('x').map(PReg::int)).or(numbered('f').map(PReg::vector))
}

impl MirPrinterNames for RiscV64 {
    fn get_register_name(&self, reg: PReg) -> &'static str {
        name(reg)
    }

    fn get_opcode_name(&self, opcode: MOpcode, _: u16) -> String {
        Pseudo::get_name::<Self>(opcode)
    }
}
