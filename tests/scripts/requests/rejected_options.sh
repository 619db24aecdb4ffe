# Each of these options is rejected by name, whether it reaches ecsel as an attribute, a feature or a module flag.
cat >unit.c <<'END'
void fill_buffer(char *);
int call_through(int (**table)(void)) { char buffer[32]; fill_buffer(buffer); return table[1]() + 1; }
END
expect_rejection() {
  fails ecsel-cc -O2 "${@:2}" -c unit.c
  grep -F -e "$1" errors
}
expect_rejection +harden-sls -mharden-sls=all
expect_rejection +lvi-cfi -mlvi-cfi
expect_rejection +lvi- -mlvi-hardening
expect_rejection +seses -mseses -mno-lvi-cfi
expect_rejection +retpoline -mretpoline
expect_rejection -x87 -mno-x87
expect_rejection indirect-tls-seg-refs -mno-tls-direct-seg-refs
expect_rejection patchable-function-entry-section -fpatchable-function-entry=2,0,entries
expect_rejection 'kernel code model' -fno-pic -mcmodel=kernel
expect_rejection override-stack-alignment -mstack-alignment=64
expect_rejection -fxray-instrument -fxray-instrument
expect_rejection -gembed-source -g -gembed-source
expect_rejection -gdwarf-3 -gdwarf-3
expect_rejection partition -fsymbol-partition=extra
expect_rejection branch-protection-pauth-lr --target=aarch64-linux-gnu -mbranch-protection=pac-ret+pc
expect_rejection +tpidr-el1 --target=aarch64-linux-gnu -mtp=el1
expect_rejection +fix-cortex-a53-835769 --target=aarch64-linux-gnu -mfix-cortex-a53-835769
expect_rejection +reserve-x20 --target=riscv64-linux-gnu -ffixed-x20

cat >unit.c <<'END'
void call_untracked(void (*__attribute__((nocf_check)) target)(void)) { target(); }
END
expect_rejection nocf_check -fcf-protection

# A module needs no function to be rejected.
echo 'char large_table[3ul << 30];' >unit.c
expect_rejection 'medium and large code models' -mcmodel=medium
expect_rejection -mabi=lp64 --target=riscv64-linux-gnu -mabi=lp64
