# A triple may have versions, any vendor or none. Other systems, object formats and pointer sizes are rejected.
printf 'define void @f() {\n  ret void\n}\n' >input.ll
for triple in x86_64-unknown-linux5.10.0-gnu2.31.0 x86_64-redhat-linux x86_64-alpine-linux-musl amd64-linux-gnu x86_64 \
  x86_64--linux-gnu aarch64-linux-android21 aarch64-unknown-linux4.19-musl aarch64-none-elf riscv64-unknown-elf; do
  ecsel -mtriple=$triple input.ll
done
for triple in x86_64-linux-gnux32 x86_64-unknown-linux5.10.0-gnux322.31 x86_64-linux-muslx32 aarch64-linux-gnu_ilp32 \
  x86_64-pc-windows-elf x86_64-apple-none-macho x86_64-unknown-linux-coff x86_64-unknown-freebsd14.0 aarch64_be-linux-gnu; do
  fails ecsel -mtriple=$triple input.ll
  grep -F "the target $triple" errors
done
