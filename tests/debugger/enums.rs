// Every variable that is in scope at a call of `stop` has been initialised.
use std::hint::black_box;

#[unsafe(no_mangle)]
#[inline(never)]
fn stop() {
    black_box(());
}

#[derive(Clone, Copy)]
enum Shape {
    Empty,
    Circle(f32),
    Box { width: u8, height: i64 },
}

#[derive(Clone, Copy)]
#[repr(i8)]
enum Sign {
    Minus(u8) = 9,
    Plus = 1,
}

struct Pair<T> {
    left: T,
    right: [T; 3],
}

static LIMITS: (u16, char) = (500, 'é');

#[inline(always)]
fn doubled(value: i64) -> i64 {
    let twice = value * 2;
    stop();
    twice + value
}

#[inline(never)]
fn total(name: &str, pair: Pair<u64>, scale: i64) -> i64 {
    let size = doubled(scale);
    let size = size + name.len() as i64;
    stop();
    size + (pair.left + pair.right[2]) as i64 + scale
}

// No enum is in scope at a call of `stop`: gdb 13 crashes on one that is in pieces, whoever has compiled it.
#[inline(never)]
fn measure(shape: Shape, options: (Option<char>, Option<&u8>), signs: (Sign, Sign)) -> i64 {
    let size = match shape {
        Shape::Empty => 0,
        Shape::Circle(radius) => radius as i64,
        Shape::Box { width, height } => height.pow(2) + i64::from(width),
    };
    let Sign::Minus(magnitude) = signs.0 else { return 0 };
    size + i64::from(magnitude) + i64::from(options.0.is_some())
}

fn main() {
    for shape in [Shape::Circle(2.5), Shape::Box { width: 3, height: -9 }, Shape::Empty] {
        black_box(measure(black_box(shape), black_box((Some('x'), None)), black_box((Sign::Minus(4), Sign::Plus))));
    }
    let (wide, first) = (black_box(1u128 << 100), black_box(3));
    let total_of = |scale| total(black_box("box"), Pair { left: first, right: [2, 3, 4] }, scale);
    black_box(total_of(black_box(5)));
    black_box(total_of(black_box(-9)));
    stop();
    black_box((wide, first, &LIMITS));
}
