#include <algorithm>
#include <cstdio>
#include <numeric>

using u64 = unsigned long;
#define NOINLINE __attribute__((noinline))

// Destructors add to it. Addition commutes, so their order does not matter.
static u64 destroyed_sum;

template <class Element, int Count> struct Plain { Element fields[Count]; };
template <class Element, int Count> struct Padded { unsigned char tag = 1; Element fields[Count]; double weight = 0.5; };
// Its special member functions are not trivial, so it is passed by address.
template <class Element, int Count> struct Owner {
    Element fields[Count];
    Owner() = default;
    Owner(const Owner &) = default;
    Owner(Owner &&other) : Owner(other) { other.fields[0] = 1; }
    Owner &operator=(const Owner &) = default;
    Owner &operator=(Owner &&other) { std::swap(fields[0], other.fields[0]); return *this = other; }
    ~Owner() { destroyed_sum += fields[Count - 1]; }
};

template <class Base> struct Record : Base {
    static constexpr u64 count = sizeof(Base::fields) / sizeof(Base::fields[0]);
    bool operator<(const Record &other) const { return this->fields[0] < other.fields[0]; }
    Record &operator+=(const Record &other) {
        for (u64 index = 0; index < count; index++) this->fields[index] += other.fields[index];
        return *this;
    }
    Record &set(u64 index, u64 value) { this->fields[index] = value; return *this; }
};

using Bytes3 = Record<Plain<unsigned char, 3>>;
using Words2 = Record<Plain<u64, 2>>;
using Ints5 = Record<Plain<unsigned, 5>>;
using Shorts12 = Record<Plain<unsigned short, 12>>;
using Words8 = Record<Plain<u64, 8>>;
using Words32 = Record<Plain<u64, 32>>;
using Ints150 = Record<Plain<unsigned, 150>>;
using Padded3 = Record<Padded<unsigned short, 3>>;
using Padded40 = Record<Padded<u64, 40>>;
using Owner2 = Record<Owner<u64, 2>>;
using Owner24 = Record<Owner<u64, 24>>;

static u64 mix(u64 hash, u64 value) { return (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29); }

template <class T> T make(u64 seed) {
    T record;
    for (u64 index = 0; index < T::count; index++) record.fields[index] = seed + 3 * index;
    return record;
}
template <class T> NOINLINE T make_opaque(u64 seed) { return make<T>(seed); }
template <class T> u64 digest(const T &record) {
    u64 hash = 0;
    for (u64 field : record.fields) hash = mix(hash, field);
    return hash;
}
template <class T> NOINLINE u64 digest_opaque(const T &record) { return digest(record); }
template <class T> NOINLINE u64 consume(T record, u64 index) { record.fields[index] += 1; return digest(record); }
template <class T> NOINLINE void overwrite(T &record, u64 seed) { record = make<T>(seed); }
template <class T> const T &choose(bool condition, const T &first, const T &second) { return condition ? first : second; }
template <class T> NOINLINE const T &choose_opaque(bool condition, const T &first, const T &second) {
    return condition ? first : second;
}
template <class T> T identity(T record) { return record; }
template <class T> T add(const T &left, const T &right) { return T(left) += right; }
template <class T> T add_by_value(T left, const T &right) { left += right; return left; }
template <class T> T reverse(const T &source) {
    T record;
    std::reverse_copy(source.fields, source.fields + T::count, record.fields);
    return record;
}
template <class T, class Source> T convert(const Source &source) {
    T record = T();
    std::copy(source.fields, source.fields + std::min(+T::count, +Source::count), record.fields);
    return record;
}
static u64 sum_array(const u64 *array, u64 count, u64 start) { return std::accumulate(array, array + count, start); }
static void rotate_array(u64 *array, u64 count, u64 middle) { std::rotate(array, array + middle, array + count); }
NOINLINE static void fill_array(u64 *array, u64 count, u64 seed) { std::iota(array, array + count, seed); }

static volatile u64 inputs[][2] = {{1, 2}, {200, 101}, {0x123456789abcdef, 6}, {77, 77}};
NOINLINE static void run_test(const char *name, u64 (*test)(u64, u64)) {
    destroyed_sum = 0;
    std::printf("%s", name);
    for (auto &input : inputs) std::printf(" %lx", test(input[0], input[1]));
    std::printf(" %lx\n", destroyed_sum);
    std::fflush(stdout);
}
