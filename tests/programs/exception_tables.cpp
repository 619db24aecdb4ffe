// Catch clauses, filters, cleanups and calls outside of any, in many orders.
// flags: -std=c++14 -w
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <initializer_list>

struct Base { virtual ~Base() {} int code = 1; };
struct Derived : Base { Derived() { code = 2; } };
struct Noisy { int id; ~Noisy() { printf("~%d ", id); } };
namespace { struct Local {}; }

__attribute__((noinline)) void raise(int kind) {
  switch (kind) {
  case 0: throw 7;
  case 1: throw Base();
  case 2: throw Derived();
  case 3: throw "text";
  case 4: throw Local();
  case 5: throw 2.5;
  }
}

__attribute__((noinline)) void filtered(int kind) throw(int, Base, Local, const char *) { Noisy a{1}; raise(kind); }

template <int N> __attribute__((noinline)) int nested(int kind) {
  raise(kind == 4 && N == 2 ? kind : -1);
  Noisy outer{N};
  try {
    Noisy inner{N + 10};
    try { filtered(kind); } catch (Derived &caught) { printf("derived %d ", caught.code); throw; }
    return -1;
  } catch (Base &caught) {
    return caught.code;
  } catch (int number) {
    Noisy handler{N + 20};
    if (N == 2) raise(3);
    return number;
  }
}

__attribute__((noinline)) void never(int kind) noexcept { raise(kind); }

int main() {
  std::set_unexpected([] { printf("unexpected "); throw 9; });
  for (auto function : {nested<1>, nested<2>})
    for (int kind = 0; kind < 7; kind++) {
      try { printf("-> %d\n", function(kind)); }
      catch (const char *text) { printf("%s\n", text); }
      catch (...) { printf("other\n"); }
    }
  std::set_terminate([] { puts("terminated"); exit(0); });
  never(0);
  return 1;
}
