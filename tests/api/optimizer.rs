//! Transformations that the optimiser must perform, and ones that it must not.

use ecsel::{CodegenOptions, FileType, OptLevel, Options};

/// Returns the textual IR of the module after the IR passes of `level`.
fn optimize_at(level: OptLevel, text: &str) -> String {
    let options = Options {
        codegen: CodegenOptions { level, ..Default::default() },
        file_type: FileType::Ir,
        ..Default::default()
    };
    String::from_utf8(ecsel::compile(text, &options).unwrap_or_else(|error| panic!("{error}\n{text}"))).unwrap()
}

/// Checks that the optimised module contains each string of `expected` and none of `forbidden`.
#[track_caller]
fn check_at(level: OptLevel, text: &str, expected: &[&str], forbidden: &[&str]) {
    let optimized = optimize_at(level, text);
    ecsel_checks::interpreter::Program::parse(&optimized).unwrap_or_else(|error| panic!("{error:?}\n{optimized}"));
    expected.iter().for_each(|piece| assert!(optimized.contains(piece), "no `{piece}` in\n{optimized}"));
    forbidden.iter().for_each(|piece| assert!(!optimized.contains(piece), "`{piece}` in\n{optimized}"));
}

#[track_caller]
fn check(text: &str, expected: &[&str], forbidden: &[&str]) {
    check_at(OptLevel::O3, text, expected, forbidden);
}

#[test]
fn allocas_are_promoted_through_copies() {
    let text = "define i32 @f(i32 %x) {
        %a = alloca { i32, i32, i64 }
        %b = alloca { i32, i32, i64 }
        %a1 = getelementptr i8, ptr %a, i64 4
        store i32 %x, ptr %a1
        call void @llvm.memcpy(ptr %b, ptr %a, i64 16, i1 false)
        %b1 = getelementptr i8, ptr %b, i64 4
        %r = load i32, ptr %b1
        ret i32 %r }";
    check(text, &["ret i32 %v0"], &["alloca"]);
}

#[test]
fn a_large_copy_of_a_mostly_uninitialised_slot_moves_only_what_was_written() {
    let text = "define void @f(ptr %out) {
        %a = alloca [704 x i8]
        store i64 2, ptr %a
        call void @llvm.memcpy(ptr %out, ptr %a, i64 704, i1 false)
        ret void }";
    check(text, &["store i64 2, ptr %v0"], &["alloca", "memcpy", "undef"]);
}

#[test]
fn loads_are_forwarded_past_what_cannot_alias() {
    let text = |attribute: &str, tag: &str| {
        format!(
            "define i32 @f(ptr {attribute} %p, ptr %q) {{
            store i32 7, ptr %p, !tbaa !3
            store float 0.0, ptr %q{tag}
            %r = load i32, ptr %p, !tbaa !3
            ret i32 %r }}
            !0 = !{{!\"root\"}}\n!1 = !{{!\"int\", !0, i64 0}}\n!2 = !{{!\"float\", !0, i64 0}}
            !3 = !{{!1, !1, i64 0}}\n!4 = !{{!2, !2, i64 0}}"
        )
    };
    check(&text("noalias", ""), &["ret i32 7"], &[]);
    check(&text("", ", !tbaa !4"), &["ret i32 7"], &[]);
    check(&text("", ""), &["load i32"], &[]);
}

#[test]
fn cse_intersects_flags() {
    let text = "define i32 @f(i32 %x, i32 %y, ptr %p) {
        %a = add nsw nuw i32 %x, %y
        store i32 %a, ptr %p
        %b = add nuw i32 %y, %x
        ret i32 %b }";
    check(text, &["add nuw i32"], &["nsw"]);
}

#[test]
fn inlining_honours_attributes_and_linkage() {
    let text = |linkage: &str, attributes: &str| {
        format!(
            "define {linkage} i32 @g() {attributes} {{ ret i32 7 }}\ndefine i32 @f() {{ %r = call i32 @g()\n ret i32 %r }}"
        )
    };
    check(&text("internal", ""), &["ret i32 7"], &["@g"]);
    check(&text("linkonce_odr", ""), &["ret i32 7"], &["@g"]);
    for (linkage, attributes) in
        [("weak", ""), ("", "noinline"), ("", "noinline optnone"), ("", "\"target-features\"=\"+avx2\"")]
    {
        check(&text(linkage, attributes), &["call i32 @g"], &[]);
    }
}

#[test]
fn a_callee_that_is_inlined_at_an_invoke_unwinds_to_its_pad() {
    let text = "declare void @throws()\ndeclare i32 @personality(...)\n@type = external constant i8
        define internal void @g() personality ptr @personality {
            invoke void @throws() to label %done unwind label %pad
        done: ret void
        pad: %e = landingpad { ptr, i32 } cleanup
            call void @throws()
            resume { ptr, i32 } %e }
        define i32 @f() personality ptr @personality {
            invoke void @g() to label %done unwind label %pad
        done: ret i32 0
        pad: %e = landingpad { ptr, i32 } catch ptr @type
            ret i32 1 }";
    check(text, &["cleanup catch ptr @type"], &["@g", "resume", "call void"]);
}

#[test]
fn raw_ir_gets_what_it_needs_at_every_level() {
    let text = "declare i1 @llvm.is.constant.i32(i32)\ndeclare void @not_constant()
        define internal void @g(i32 %n) alwaysinline {
            %known = call i1 @llvm.is.constant.i32(i32 %n)
            br i1 %known, label %yes, label %no
        yes: call void asm sideeffect \"int $0\", \"i\"(i32 %n)
            ret void
        no: call void @not_constant()
            ret void }
        define void @f() { call void @g(i32 3)\n ret void }";
    for level in [OptLevel::O0, OptLevel::O2, OptLevel::O3] {
        check_at(level, text, &["\"i\"(i32 3)"], &["@g", "call void @not_constant"]);
    }
}

#[test]
fn a_tiny_loop_is_unrolled_and_an_invariant_load_is_hoisted() {
    let text = |limit: &str| {
        format!(
            "define i32 @f(ptr %p, i32 %n) {{
            entry: br label %test
            test: %i = phi i32 [0, %entry], [%next, %body]
                %sum = phi i32 [0, %entry], [%more, %body]
                %go = icmp ult i32 %i, {limit}
                br i1 %go, label %body, label %done
            body: %x = load i32, ptr %p
                %more = add i32 %sum, %x
                %next = add i32 %i, 1
                br label %test
            done: ret i32 %sum }}"
        )
    };
    check(&text("3"), &[], &["br ", "phi"]);
    let optimized = optimize_at(OptLevel::O3, &text("%n"));
    assert!(optimized.find("load") < optimized.find("phi"), "{optimized}");
}

#[test]
fn comparisons_of_floats_are_decided_by_constants_and_earlier_branches() {
    let alone = |comparison: &str| format!("define i1 @f(double %x) {{\n%r = fcmp {comparison}\nret i1 %r }}");
    check(&alone("ogt double %x, 0x7FF0000000000000"), &["ret i1 false"], &[]);
    check(&alone("ule double 0xFFF0000000000000, %x"), &["ret i1 true"], &[]);
    check(&alone("une double 0x7FF8000000000000, %x"), &["ret i1 true"], &[]);
    check(&alone("one double %x, %x"), &["ret i1 false"], &[]);
    // These depend on whether `%x` is a NaN.
    check(&alone("ole double %x, 0x7FF0000000000000"), &["fcmp"], &[]);
    check(&alone("oeq double %x, %x"), &["fcmp"], &[]);

    let after_failed_less = |comparison: &str| {
        format!(
            "declare void @g()
            define void @f(float %x, float %y) {{
                %less = fcmp olt float %x, %y
                br i1 %less, label %end, label %second
            second:
                %c = fcmp {comparison}
                br i1 %c, label %end, label %call
            call:
                call void @g()
                br label %end
            end:
                ret void }}"
        )
    };
    check(&after_failed_less("ule float %y, %x"), &[], &["call"]);
    check(&after_failed_less("oge float %x, %y"), &["call"], &[]);
}

#[test]
fn a_call_that_lacks_a_feature_is_inlined_further_up() {
    let text = r#"define internal i32 @leaf(i32 %x) "target-features"="+avx2" { %r = add i32 %x, 1 ret i32 %r }
        define internal i32 @inner(i32 %x) alwaysinline { %r = call i32 @leaf(i32 %x) ret i32 %r }
        define internal i32 @outer(i32 %x) alwaysinline { %r = call i32 @inner(i32 %x) ret i32 %r }
        define i32 @f(i32 %x) "target-features"="+avx2" { %r = call i32 @outer(i32 %x) ret i32 %r }"#;
    check(text, &["add i32"], &["call"]);
}
