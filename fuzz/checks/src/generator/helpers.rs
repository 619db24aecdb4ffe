//! Small functions whose attributes, target features and calling conventions differ from their callers'.

use super::operations::Value;
use super::program::{I32, I64, Style, Writer};
use fastrand::Rng;

/// The attribute of an x86-64 function that passes 256-bit vectors in `ymm` registers.
pub(super) const AVX2: &str = "\"target-features\"=\"+avx2\"";

/// The definitions of the helpers. `rng` chooses their attributes.
pub(super) fn define_helpers(rng: &mut Rng, style: Style) -> String {
    let p = style.prefix;
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let conventions: &[&str] = match style.has_x87 {
        true => &["ccc", "fastcc", "coldcc", "preserve_mostcc", "preserve_allcc", "preserve_nonecc", "win64cc"],
        false => &["ccc", "fastcc", "coldcc"],
    };
    let inner_convention = pick(conventions);
    let other_convention = pick(conventions);
    let outer_convention = pick(&[inner_convention, other_convention]);
    let [choose_inlining, lane_inlining, null_inlining, member_inlining] =
        [(); 4].map(|()| pick(&["", "noinline", "alwaysinline"]));
    let (returned, effects) = (pick(&["", "returned"]), pick(&["", "memory(none) nounwind willreturn"]));
    let hardening =
        pick(&["sspreq", "sspstrong", if style.has_x87 { "\"probe-stack\"=\"inline-asm\"" } else { "ssp" }]);
    format!(
        "define linkonce_odr ptr @{p}identity(ptr {returned} %pointer) noinline {effects} {{
  ret ptr %pointer
}}
define linkonce_odr void @{p}clobber(ptr %pointer) noinline {{
  ret void
}}
define internal nonnull ptr @{p}choose(i1 %condition, ptr nonnull %first, ptr noundef %second) {choose_inlining} {{
  %chosen = select i1 %condition, ptr %first, ptr %second
  ret ptr %chosen
}}
define <8 x i32> @{p}make_vector(i32 %first) noinline {{
  %vector = insertelement <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>, i32 %first, i32 6
  ret <8 x i32> %vector
}}
define internal i32 @{p}sum_lanes(i32 %first) {lane_inlining} {{
  %vector = call <8 x i32> @{p}make_vector(i32 %first)
  %sum = call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %vector)
  ret i32 %sum
}}
define internal i1 @{p}is_null(ptr dereferenceable(4) %reference) null_pointer_is_valid {null_inlining} {{
  %is_null = icmp eq ptr %reference, null
  ret i1 %is_null
}}
define internal i1 @{p}is_container_null(ptr nonnull %member) null_pointer_is_valid {null_inlining} {{
  %container = getelementptr inbounds i8, ptr %member, i64 -16
  %is_null = icmp eq ptr %container, null
  ret i1 %is_null
}}
define internal i32 @{p}test_low_address(i64 %address) null_pointer_is_valid {member_inlining} {{
  %object = inttoptr i64 %address to ptr
  %first = call i1 @{p}is_null(ptr %object)
  %member_address = add i64 %address, 16
  %member = inttoptr i64 %member_address to ptr
  %second = call i1 @{p}is_container_null(ptr %member)
  %low_bit = zext i1 %first to i32
  %high_bit = select i1 %second, i32 2, i32 0
  %bits = or i32 %low_bit, %high_bit
  ret i32 %bits
}}
define internal i64 @{p}read_aligned_copy(ptr byval([16 x i8]) align 16 %copy) alwaysinline {{
  %word = load volatile i64, ptr %copy, align 16
  ret i64 %word
}}
define internal void @{p}use_large_frame() alwaysinline {hardening} {{
  %buffer = alloca [4100 x i8]
  call void @{p}clobber(ptr %buffer)
  ret void
}}
define void @{p}call_hardened() noinline ssp {{
  call void @{p}use_large_frame()
  ret void
}}
define {inner_convention} void @{p}update_trace(i64 %first, i64 %second) noinline nounwind {{
  %old = load i64, ptr @{p}trace
  %scaled = mul i64 %old, %second
  %new = add i64 %scaled, %first
  store i64 %new, ptr @{p}trace
  ret void
}}
define {outer_convention} void @{p}forward_update(i64 %first, i64 %second) noinline nounwind {{
  %odd = or i64 %first, 1
  tail call {inner_convention} void @{p}update_trace(i64 %second, i64 %odd)
  ret void
}}
define internal void @{p}update_twice(i64 %first, i64 %second) nounwind {{
  call {outer_convention} void @{p}forward_update(i64 %first, i64 %second)
  call {outer_convention} void @{p}forward_update(i64 %second, i64 %first)
  ret void
}}
"
    )
}

impl Writer<'_> {
    pub fn call_helper(&mut self) {
        let (p, hash) = (self.prefix, self.read_variable(0));
        let result: Value = match self.generator.rng.u8(..4) {
            0 => {
                let argument = self.generator.pick_operand(I32);
                self.generator.emit(I32, format_args!("call i32 @{p}sum_lanes({argument})"))
            }
            1 => {
                let address = self.emit_value_below(2);
                self.generator.emit(I32, format_args!("call i32 @{p}test_low_address({address})"))
            }
            2 => {
                // The callee's alignment applies to the copy, also where the call site states none.
                let (object, align) = (self.objects[0].0.clone(), self.generator.pick(&["", "align 16"]));
                self.generator
                    .emit(I64, format_args!("call i64 @{p}read_aligned_copy(ptr byval([16 x i8]) {align} {object})"))
            }
            _ => {
                let other = self.generator.pick_operand(I64);
                self.write_line(format_args!("call void @{p}call_hardened()"));
                self.write_line(format_args!("call void @{p}update_twice({hash}, {other})"));
                other
            }
        };
        self.mix_into_hash(result);
    }
}
