// What rustc makes of `asm!`, `global_asm!`, naked functions and unwinding.
use std::arch::{asm, global_asm, naked_asm};
use std::hint::black_box;

static NUMBERS: [u64; 3] = [5, 6, 7];

global_asm!(".globl triple", "triple:", "lea rax, [rdi + 2*rdi + {}]", "ret", const 1 << 4);
unsafe extern "C" {
    safe fn triple(x: u64) -> u64;
}

#[unsafe(naked)]
extern "C" fn forward(_: u64) -> u64 {
    naked_asm!("inc rdi", "jmp {}", sym square)
}

extern "C" fn square(x: u64) -> u64 {
    x * x
}

struct Noisy(u32);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn element(index: usize) -> u64 {
    let _guard = Noisy(index as u32);
    NUMBERS[index]
}

fn is_zero(x: u64) -> bool {
    unsafe { asm!("test {0}, {0}", "jz {1}", in(reg) x, label { return true }) };
    false
}

fn main() {
    let (mut a, mut float, b, called, byte): (u64, f64, u64, u64, u8);
    (a, float) = black_box((3, 2.0));
    unsafe {
        asm!("2: add {0}, {0}", "dec {1:e}", "jnz 2b", inout(reg) a, inout(reg) 4 => _, options(nostack));
        asm!("mov {0}, qword ptr [rip + {1} + 8]", out(reg) b, sym NUMBERS, options(pure, readonly));
        asm!("mulsd {0}, {0}", inout(xmm_reg) float);
        asm!("call {}", sym square, in("rdi") a, lateout("rax") called, clobber_abi("C"));
        asm!("movb $9, {}", out(reg_byte) byte, options(att_syntax));
    }
    let vendor = std::arch::x86_64::__cpuid(0);
    println!("{a} {b} {float} {called} {byte} {} {} {}", triple(a), forward(a), vendor.ebx != 0);
    println!("{} {} {}", is_zero(black_box(0)), is_zero(black_box(1)), is_x86_feature_detected!("sse2"));
    std::panic::set_hook(Box::new(|_| println!("panicked")));
    for index in [1, 3] {
        println!("{:?}", std::panic::catch_unwind(|| element(black_box(index))).ok());
    }
}
