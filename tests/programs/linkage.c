// Every kind of symbol, section and initializer, against a peer that gcc compiles.
// flags: -fcommon -w
#include <stdint.h>
#include <stdio.h>
#include <wchar.h>

__attribute__((weak)) int overridden(void) { return 1; }
__attribute__((weak)) int not_overridden(void) { return 2; }
__attribute__((weak)) int absent(void);
extern int absent_variable __attribute__((weak));
int tentative[5];
__attribute__((visibility("hidden"))) int hidden = 3;
__attribute__((visibility("protected"))) int protected_function(void) { return 4; }
int peer_sum(void);

static int original(int x) { return x + 5; }
int alias(int) __attribute__((alias("original")));
int weak_alias(int) __attribute__((weak, alias("alias")));
int numbers[4] = {6, 7, 8, 9};
extern int numbers_alias[4] __attribute__((alias("numbers")));
int renamed(void) __asm__("name with spaces");
int renamed(void) { return 10; }

static int chosen(int x) { return 3 * x; }
static int (*resolve(void))(int) { return chosen; }
int dispatched(int) __attribute__((ifunc("resolve")));
static int locally_dispatched(int) __attribute__((ifunc("resolve")));

#define LISTED __attribute__((used, retain, section("list")))
LISTED static int first = 11;
LISTED static int second = 12;
LISTED static int zero;
extern int __start_list[], __stop_list[];
__attribute__((section("own_text"), noinline)) int placed(void) { return 13; }
extern char __start_own_text[];

__attribute__((constructor(300))) static void late(void) { puts("constructor 300"); }
__attribute__((constructor)) static void last(void) { puts("constructor"); }
__attribute__((constructor(200))) static void early(void) { puts("constructor 200"); }
__attribute__((destructor(200))) static void outer(void) { puts("destructor 200"); }
__attribute__((destructor)) static void inner(void) { puts("destructor"); }

_Alignas(4096) char page[3] = {1};
_Alignas(256) static char zeros[1 << 20];
static const char all_zero[100];
__thread int counter = 14;
_Alignas(64) __thread char thread_zeros[70];
const char *const texts[] = {"merged tail", "tail", "merged tail" + 3, "with\0zero" + 5, ""};
const wchar_t *wide = L"wide";
struct __attribute__((packed)) { char tag; int *pointer; long double real; __int128 big; unsigned bits : 3; } mixed = {
    15, &numbers[2], 1.5L, (__int128)3 << 70, 5};
struct node { const struct node *next; int (*call)(int); uintptr_t address; } const ring = {&ring, alias, (uintptr_t)&hidden + 1};

static int threaded(const char *program) {
  static const int distances[] = {&&add - &&add, &&twice - &&add, &&done - &&add};
  static const void *const labels[] = {&&add, &&twice, &&done};
  int value = 0;
  goto *labels[*program++ - '0'];
add:
  value += 1;
  goto *(&&add + distances[*program++ - '0']);
twice:
  value *= 2;
  goto *labels[*program++ - '0'];
done:
  return value;
}

static int misalignment(const void *volatile address, int align) { return (uintptr_t)address % align; }

int main(void) {
  tentative[4] = 16;
  printf("%d %d %d %d %d\n", overridden(), not_overridden(), absent == 0, &absent_variable == 0, peer_sum());
  printf("%d %d %d %d\n", alias(1), weak_alias(2), numbers_alias[3], renamed());
  int (*volatile pointer)(int) = dispatched;
  printf("%d %d %d\n", dispatched(4), locally_dispatched(5), pointer(6));
  int sum = 0;
  for (int *entry = __start_list; entry < __stop_list; entry++) sum += *entry + 100;
  char *volatile start = __start_own_text;
  printf("%d %d %d\n", sum, placed(), start == (char *)placed);
  printf("%d %d %d\n", misalignment(page, 4096), misalignment(zeros, 256), misalignment(thread_zeros, 64));
  printf("%d %d %d\n", zeros[sum], all_zero[sum % 100], counter++ + thread_zeros[69]);
  for (int i = 0; i < 5; i++) printf("[%s]", texts[i]);
  printf(" %ls %d %d %Lg %d %d\n", wide, mixed.tag, *mixed.pointer, mixed.real, (int)(mixed.big >> 69), mixed.bits);
  const struct node *volatile node = &ring;
  printf("%d %d %d\n", node->next->call(7), *(int *)(node->address - 1), threaded("0011012"));
}
