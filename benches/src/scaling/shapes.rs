//! IR generators for shapes on which naive algorithms are quadratic.

/// A family of inputs with a size parameter.
pub struct Shape {
    pub name: &'static str,
    /// The full size, in the shape's own unit.
    pub size: usize,
    pub generate: fn(usize) -> String,
}

pub const SHAPES: &[Shape] = &[
    Shape { name: "chain", size: 100_000, generate: chain },
    Shape { name: "ladder", size: 30_000, generate: ladder },
    Shape { name: "nest", size: 3_000, generate: nest },
    Shape { name: "irreducible", size: 20_000, generate: irreducible },
    Shape { name: "switch", size: 100_000, generate: switch },
    Shape { name: "block", size: 1_000_000, generate: block },
    Shape { name: "live", size: 10_000, generate: live },
    Shape { name: "live-across", size: 5_000, generate: live_across },
    Shape { name: "allocas", size: 10_000, generate: allocas },
    Shape { name: "phis", size: 10_000, generate: phis },
    Shape { name: "pads", size: 10_000, generate: pads },
    Shape { name: "functions", size: 100_000, generate: functions },
    Shape { name: "initializer", size: 100_000_000, generate: initializer },
];

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

/// Wraps `body` in a function with the parameters `%x` and `%p`.
fn function(body: &str) -> String {
    format!(
        "declare i64 @use(i64)\ndeclare void @touch(ptr)\ndeclare i32 @personality(...)\n\
         define i64 @f(i64 %x, ptr %p) personality ptr @personality {{\nentry:\n{body}}}\n"
    )
}

/// A chain of blocks with unconditional branches.
fn chain(count: usize) -> String {
    let link =
        |i| format!("b{i}:\n%v{} = add i64 %v{i}, %x\nstore volatile i64 %v{i}, ptr %p\nbr label %b{}\n", i + 1, i + 1);
    function(&format!("%v0 = add i64 %x, 1\nbr label %b0\n{}b{count}:\nret i64 %v{count}\n", each(count, link)))
}

/// Blocks that each branch conditionally to one exit, whose phi has an incoming value from each.
fn ladder(count: usize) -> String {
    let step_block = |i| {
        format!(
            "b{i}:\n%v{i} = call i64 @use(i64 {i})\n%c{i} = icmp eq i64 %v{i}, %x\nbr i1 %c{i}, label %out, label %b{}\n",
            i + 1
        )
    };
    let inputs = each(count, |i| format!(", [ {i}, %b{i} ]"));
    function(&format!(
        "br label %b0\n{}b{count}:\nbr label %out\nout:\n%r = phi i64 [ -1, %b{count} ]{inputs}\nret i64 %r\n",
        each(count, step_block)
    ))
}

/// Nested loops, each with its own induction variable.
fn nest(depth: usize) -> String {
    let header =
        |i| format!("h{}:\n%i{i} = phi i64 [ 0, %h{i} ], [ %n{i}, %l{} ]\nbr label %h{}\n", i + 1, i + 1, i + 2);
    let latch = |i| {
        let i = depth - 1 - i;
        format!(
            "l{}:\n%n{i} = call i64 @use(i64 %i{i})\n%c{i} = icmp ult i64 %n{i}, %x\nbr i1 %c{i}, label %h{}, label %l{i}\n",
            i + 1,
            i + 1
        )
    };
    let (headers, latches) = (each(depth, header), each(depth, latch));
    function(&format!(
        "br label %h0\nh0:\nbr label %h1\n{headers}h{}:\nbr label %l{depth}\n{latches}l0:\nret i64 0\n",
        depth + 1
    ))
}

/// An irreducible region: a chain of blocks with forward and back edges, and an entry at both ends.
fn irreducible(count: usize) -> String {
    let step = |i| {
        format!(
            "b{}:\n%v{i} = load volatile i64, ptr %p\n%c{i} = icmp ult i64 %v{i}, %x\nbr i1 %c{i}, label %b{}, label %b{i}\n",
            i + 1,
            i + 2
        )
    };
    let ends = format!("b0:\nret i64 0\nb{}:\nret i64 1\n", count + 1);
    function(&format!("%c = icmp eq i64 %x, 0\nbr i1 %c, label %b1, label %b{count}\n{}{ends}", each(count, step)))
}

/// One switch, half dense and half sparse, with a block for each case.
fn switch(count: usize) -> String {
    let cases = each(count, |i| format!("i64 {}, label %b{i}\n", if i < count / 2 { i } else { i * 101 }));
    let blocks = each(count, |i| format!("b{i}:\n%v{i} = xor i64 %x, {}\nbr label %out\n", i * 7));
    let inputs = each(count, |i| format!(", [ %v{i}, %b{i} ]"));
    function(&format!(
        "switch i64 %x, label %out [\n{cases}]\n{blocks}out:\n%r = phi i64 [ 0, %entry ]{inputs}\nret i64 %r\n"
    ))
}

/// One block of loads, arithmetic and stores.
fn block(count: usize) -> String {
    let step = |i| {
        let address =
            format!("%a{i} = getelementptr i64, ptr %p, i64 {}\n%l{i} = load i64, ptr %a{i}\n", i * 37 % 100_003);
        format!("{address}%m{i} = mul i64 %v{i}, %l{i}\n%v{} = xor i64 %m{i}, %x\nstore i64 %m{i}, ptr %a{i}\n", i + 1)
    };
    function(&format!("%v0 = add i64 %x, 1\n{}ret i64 %v{}\n", each(count / 5, step), count / 5))
}

fn with_live_values(count: usize, between: &str) -> String {
    let loads = each(count, |i| format!("%v{i} = load volatile i64, ptr %p\n"));
    function(&format!("{loads}{between}{}ret i64 0\n", each(count, |i| format!("store volatile i64 %v{i}, ptr %p\n"))))
}

/// Values that are all live across a call.
fn live(count: usize) -> String {
    with_live_values(count, "call void @touch(ptr %p)\n")
}

/// `count` values that are live across `count` blocks.
fn live_across(count: usize) -> String {
    let diamond = |i| {
        let test = format!("b{i}:\n%t{i} = load volatile i64, ptr %p\n%c{i} = icmp eq i64 %t{i}, %x\n");
        format!("{test}br i1 %c{i}, label %s{i}, label %b{0}\ns{i}:\ncall void @touch(ptr %p)\nbr label %b{0}\n", i + 1)
    };
    with_live_values(count, &format!("br label %b0\n{}b{count}:\n", each(count, diamond)))
}

/// Allocas with short lifetimes, half of which escape.
fn allocas(count: usize) -> String {
    let life = |i| {
        let escape = if i % 2 == 0 { format!("call void @touch(ptr %a{i})\n") } else { String::new() };
        let [start, end] = ["start", "end"].map(|marker| format!("call void @llvm.lifetime.{marker}.p0(ptr %a{i})\n"));
        format!(
            "{start}store i64 %v{i}, ptr %a{i}\n{escape}%v{} = load i64, ptr %a{i}\n{end}br label %b{i}\nb{i}:\n",
            i + 1
        )
    };
    let locals = each(count, |i| format!("%a{i} = alloca [2 x i64]\n"));
    function(&format!("{locals}%v0 = add i64 %x, 1\n{}ret i64 %v{count}\n", each(count, life)))
        + "declare void @llvm.lifetime.start.p0(ptr)\ndeclare void @llvm.lifetime.end.p0(ptr)\n"
}

/// A loop whose phis form one cycle.
fn phis(count: usize) -> String {
    let phis = each(count, |i| format!("%v{i} = phi i64 [ {i}, %entry ], [ %v{}, %loop ]\n", (i + 1) % count));
    function(&format!(
        "br label %loop\nloop:\n{phis}%n = call i64 @use(i64 %v0)\n%c = icmp ult i64 %n, %x\nbr i1 %c, label %loop, label %out\nout:\nret i64 %v1\n"
    ))
}

/// Invokes that each have a landing pad, whose cleanup branches to the previous cleanup.
fn pads(count: usize) -> String {
    let call = |i| format!("b{i}:\n%v{i} = invoke i64 @use(i64 {i}) to label %b{} unwind label %p{i}\n", i + 1);
    let pad = |i| {
        let caught = format!("p{i}:\n%e{i} = landingpad {{ ptr, i32 }} cleanup\nbr label %c{}\n", i + 1);
        let later = if i + 1 < count { format!(", [ %x{}, %c{} ]", i + 2, i + 2) } else { String::new() };
        format!(
            "{caught}c{0}:\n%x{0} = phi {{ ptr, i32 }} [ %e{i}, %p{i} ]{later}\n%u{i} = call i64 @use(i64 {i})\nbr label %c{i}\n",
            i + 1
        )
    };
    function(&format!(
        "br label %b0\n{}b{count}:\nret i64 0\n{}c0:\nresume {{ ptr, i32 }} %x1\n",
        each(count, call),
        each(count, pad)
    ))
}

/// A call chain of small functions.
fn functions(count: usize) -> String {
    let caller = |i| {
        format!(
            "define i64 @f{}(i64 %x) {{\n%y = add i64 %x, {i}\n%r = call i64 @f{i}(i64 %y)\nret i64 %r\n}}\n",
            i + 1
        )
    };
    format!("declare i64 @f0(i64)\n{}", each(count, caller))
}

/// One constant of `bytes` bytes.
fn initializer(bytes: usize) -> String {
    format!("@data = constant [{bytes} x i8] c\"{}\"\n", "ninebytes\\00".repeat(bytes / 10))
}
