// Module-level assembly: both dialects, macros, expressions, data, symbols and frames.
// targets: x86_64
#include <stdio.h>
#include <unwind.h>

__asm__(
    ".macro function name, align=4\n"
    "  .globl \\name; .type \\name, @function; .p2align \\align\n"
    "\\name: .cfi_startproc\n"
    ".endm\n"
    ".macro end name; .cfi_endproc; .size \\name, . - \\name; .endm\n"
    ".macro sum first, rest:vararg\n"
    "  add $\\first, %eax\n"
    "  .ifnb \\rest; sum \\rest; .endif\n"
    ".endm\n"
    ".text\n"
    "function macros\n"
    "  xor %eax, %eax; sum 1, 2, (3 << 2), 'a'\n"
    "  .set i, 0; .rept 4; .if i % 2; add $i * 100, %eax; .elseif i == 2; add $1000, %eax; .else; nop; .endif; .set i, i + 1; .endr\n"
    "  add $.Ldata_end - data, %eax  # a distance that is known only later\n"
    "  ret\n"
    "end macros\n"
    "function framed align=5\n"
    "  push %rbx; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbx, 0\n"
    "  sub $32, %rsp; .cfi_def_cfa_offset 48\n"
    "  call depth@PLT\n"
    "  add $32, %rsp; .cfi_adjust_cfa_offset -32; pop %rbx; .cfi_def_cfa %rsp, 8; .cfi_restore %rbx\n"
    "  ret\n"
    "end framed\n"
    ".intel_syntax noprefix\n"
    "function intel\n"
    "  lea rdx, [rip + jump_table]; movsxd rax, dword ptr [rdx + 4*rdi]; add rax, rdx; jmp rax\n"
    "2: mov rax, qword ptr [rip + in_c@GOTPCREL]; mov eax, [rax + 4]; ret\n"
    "3: movzx eax, byte ptr data[rip + 1]; ret\n"
    "4: mov rax, qword ptr [rip + per_thread@GOTTPOFF]; mov eax, dword ptr fs:[rax]; jmp 5f; .fill 200, 1, 0xcc\n"
    "5: ret\n"
    "end intel\n"
    ".att_syntax\n"
    ".section .rodata; .balign 4; jump_table: .long 2b - jump_table, 3b - jump_table, 4b - jump_table\n"
    ".data; .globl data, pointer; .hidden data\n"
    "data: .byte 1, 0x22, -1, 010, 0b11; .short 0x1234; .uleb128 300, .Ldata_end - data; .sleb128 -200\n"
    "  .ascii \"a;#\\n\\101\"; .balign 4, 0xee; .float 1.5; .zero 2; .long ~0 ^ 5 & 3, 7 / 2 + 1\n"
    ".Ldata_end: .p2align 3; pointer: .quad in_c + 4\n"
    ".section .tdata, \"awT\", @progbits; .p2align 2; .globl per_thread; per_thread: .long 99\n"
    ".comm common_block, 64, 32; .lcomm private_block, 8\n"
    ".weak other_name; .set other_name, macros\n"
    ".text");

int macros(void), other_name(void), framed(void), intel(long);
extern unsigned char data[] __attribute__((visibility("hidden")));
extern char common_block[64];
extern int *pointer;
__attribute__((used)) int in_c[2] = {5, 6};

static _Unwind_Reason_Code count(struct _Unwind_Context *context, void *frames) { return ++*(int *)frames, _URC_NO_REASON; }
__attribute__((used, noinline)) int depth(void) {
  int frames = 0;
  _Unwind_Backtrace(count, &frames);
  return frames;
}

int main(void) {
  printf("%d %d %d\n", macros(), other_name(), framed() - depth());
  printf("%d %d %d %d %d\n", intel(0), intel(1), intel(2), *pointer, common_block[63]);
  for (int i = 0; i < 34; i++) printf("%02x", data[i]);
  puts("");
}
