// Every variable that is in scope at a call of `stop` has been initialised.
volatile int sink;
extern "C" __attribute__((noinline)) void stop() { sink = sink + 1; }

namespace shapes {
enum class Kind : signed char { Flat = -1, Solid = 3 };

struct Named {
  long id = 7;
  virtual ~Named() {}
};

class Shape : public virtual Named {
public:
  static constexpr int corners = -4;
  static int made;
  explicit Shape(Kind kind) : kind(kind) { made++; }
  virtual int area(int scale) const = 0;

protected:
  Kind kind;
};
int Shape::made = 10;

template <class T, int Sides, class... Rest> struct Polygon : Shape {
  using Length = T;
  Length side;
  explicit Polygon(T side) : Shape(Kind::Flat), side(side) {}
  __attribute__((noinline)) int area(int scale) const override {
    auto result = side * Sides * scale;
    stop();
    return result + scale;
  }
};
} // namespace shapes

struct Counted {
  int copies = 0;
  Counted() {}
  Counted(const Counted &other) : copies(other.copies + 1) {}
};

__attribute__((noinline)) Counted pass(Counted counted, int &reference) {
  Counted result = counted;
  stop();
  sink = reference;
  return result;
}

__attribute__((noinline)) void fail(int code) { throw code; }

__attribute__((noinline)) void recover(int offset) {
  try {
    fail(offset + 9);
  } catch (int code) {
    stop();
    sink = code;
  }
}

int main() {
  using namespace shapes;
  Polygon<short, 3, char, bool> triangle(6);
  Shape &shape = triangle;
  int Counted::*member = &Counted::copies;
  int offset = sink + 2;
  auto add = [offset](int more) {
    stop();
    return offset + more;
  };
  Counted original;
  sink = add(shape.area(offset));
  sink = pass(original, offset).*member;
  recover(offset);
  return 0;
}
