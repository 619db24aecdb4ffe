// The NEON, CRC and cryptographic intrinsics, and the atomic instructions of Armv8.1.
// targets: aarch64
// flags: -march=armv8.4-a+crypto+sha3 -mbranch-protection=standard -flax-vector-conversions=all
#include <arm_acle.h>
#include <arm_neon.h>
#include <stdio.h>
#include <string.h>

unsigned char bytes[256];
float floats[16];
double doubles[8];

__attribute__((noinline)) static void show(const char *what, const void *value, int size) {
  printf("%s ", what);
  while (size--) printf("%02x", ((const unsigned char *)value)[size]);
  puts("");
}

#define SHOW(expression) { __auto_type value = expression; show(#expression, &value, sizeof value); }
#define STORED(statement) { unsigned char out[64] = {0}; void *to = out; statement; show(#statement, out, 64); }
#define D(T, n) vld1_##T((void *)(bytes + 16 * n))
#define Q(T, n) vld1q_##T((void *)(bytes + 16 * n))
#define BOTH(name, T) SHOW(name##_##T(D(T, 0), D(T, 1))) SHOW(name##q_##T(Q(T, 0), Q(T, 1)))
#define NARROW_LANES(name) BOTH(name, s8) BOTH(name, u16) BOTH(name, s32)
#define ACROSS(name) SHOW(name##_s8(D(s8, 2))) SHOW(name##q_u16(Q(u16, 2))) SHOW(name##_s32(D(s32, 2))) SHOW(name##q_u32(Q(u32, 2)))
#define F(n) vld1q_f32(floats + 4 * n)
#define G(n) vld1q_f64(doubles + 2 * n)
#define FLOATS(name) SHOW(name##q_f32(F(0), F(1))) SHOW(name##q_f64(G(0), G(1)))
#define FLOAT(name) SHOW(name##q_f32(F(2))) SHOW(name##q_f64(G(2)))

static void integers(void) {
  NARROW_LANES(vqadd) NARROW_LANES(vqsub) NARROW_LANES(vhadd) NARROW_LANES(vrhadd) NARROW_LANES(vhsub) NARROW_LANES(vabd)
  NARROW_LANES(vmax) NARROW_LANES(vpmin) NARROW_LANES(vpadd) NARROW_LANES(vshl) NARROW_LANES(vqrshl) NARROW_LANES(vtst)
  NARROW_LANES(vzip) NARROW_LANES(vuzp) NARROW_LANES(vtrn)
  BOTH(vqadd, s64) BOTH(vshl, u64) BOTH(vqdmulh, s16) BOTH(vqrdmulh, s32) BOTH(vmul, p8)
  ACROSS(vaddv) ACROSS(vmaxv) ACROSS(vminv) ACROSS(vaddlv) ACROSS(vpaddl) ACROSS(vclz) ACROSS(vrev64)
  SHOW(vaddvq_u64(Q(u64, 0))) SHOW(vcntq_u8(Q(u8, 0))) SHOW(vclsq_s16(Q(s16, 0))) SHOW(vqabsq_s8(Q(s8, 0)))
  SHOW(vmull_s16(D(s16, 0), D(s16, 1))) SHOW(vmull_high_u8(Q(u8, 0), Q(u8, 1))) SHOW(vmull_p8(D(p8, 0), D(p8, 1)))
  SHOW(vmlal_u32(Q(u64, 2), D(u32, 0), D(u32, 1))) SHOW(vqdmlal_s16(Q(s32, 2), D(s16, 0), D(s16, 1)))
  SHOW(vqdmulhq_lane_s16(Q(s16, 0), D(s16, 1), 3)) SHOW(vqrdmulh_laneq_s32(D(s32, 0), Q(s32, 1), 2))
  SHOW(vqdmulls_s32(D(s32, 0)[0], D(s32, 1)[1])) SHOW(vcvtx_f32_f64(G(1))) SHOW(vcvtxd_f32_f64(doubles[1]))
  SHOW(vqmovn_s32(Q(s32, 0))) SHOW(vqmovun_s16(Q(s16, 0))) SHOW(vraddhn_u16(Q(u16, 0), Q(u16, 1)))
  SHOW(vrshrn_n_u16(Q(u16, 0), 3)) SHOW(vqshrun_n_s32(Q(s32, 0), 16)) SHOW(vqrshrn_n_s64(Q(s64, 0), 31))
  SHOW(vrshrq_n_s16(Q(s16, 0), 5)) SHOW(vqshlq_n_u8(Q(u8, 0), 1)) SHOW(vqshluq_n_s16(Q(s16, 0), 2))
  SHOW(vsliq_n_u32(Q(u32, 0), Q(u32, 1), 7)) SHOW(vsri_n_u8(D(u8, 0), D(u8, 1), 8)) SHOW(vsri_n_u64(D(u64, 0), D(u64, 1), 9))
  SHOW(vpadalq_u8(Q(u16, 0), Q(u8, 1))) SHOW(vdotq_s32(Q(s32, 0), Q(s8, 1), Q(s8, 2))) SHOW(vrbitq_u8(Q(u8, 0)))
  SHOW(vqadds_s32(bytes[0] << 23, bytes[1] << 23)) SHOW(vqaddb_u8(bytes[0], bytes[1])) SHOW(vqmovnd_s64(1L << (bytes[0] & 63)))
  SHOW(vbslq_u8(Q(u8, 0), Q(u8, 1), Q(u8, 2))) SHOW(vextq_u8(Q(u8, 0), Q(u8, 1), 5)) SHOW(vmulq_laneq_s16(Q(s16, 0), Q(s16, 1), 6))
}

static void floating(void) {
  FLOATS(vmax) FLOATS(vminnm) FLOATS(vpadd) FLOATS(vpmax) FLOATS(vabd) FLOATS(vrecps) FLOATS(vrsqrts) FLOATS(vmulx) FLOATS(vcage)
  FLOAT(vrecpe) FLOAT(vrsqrte) FLOAT(vrndn) FLOAT(vrnda) FLOAT(vaddv) FLOAT(vmaxv) FLOAT(vminnmv) FLOAT(vsqrt)
  SHOW(vcvtnq_s32_f32(F(0))) SHOW(vcvtq_u64_f64(G(0))) SHOW(vcvtas_s32_f32(floats[3])) SHOW(vcvt_f16_f32(F(0)))
  SHOW(vcvt_high_f64_f32(F(0))) SHOW(vfmaq_laneq_f32(F(0), F(1), F(2), 3)) SHOW(vmulq_laneq_f64(G(0), G(1), 1))
  SHOW(vrecpes_f32(floats[1])) SHOW(vmax_f64(vget_low_f64(G(0)), vget_high_f64(G(1))))
  SHOW(vcvtq_n_s32_f32(F(0), 8)) SHOW(vcvtq_n_f32_u32(Q(u32, 0), 20))
}

static void lists(void) {
  uint8x16_t indices = vandq_u8(Q(u8, 5), vdupq_n_u8(63));
  SHOW(vld2q_u8(bytes)) SHOW(vld3_u16((void *)bytes)) SHOW(vld4q_f32(floats)) SHOW(vld1q_u32_x3((void *)bytes))
  SHOW(vld2_u64((void *)bytes)) SHOW(vld3q_dup_u8(bytes)) SHOW(vld2q_lane_u16((void *)bytes, vld2q_u16((void *)(bytes + 32)), 5))
  STORED(vst3q_u8(to, vld1q_u8_x3(bytes))) STORED(vst4_u16(to, vld1_u16_x4((void *)bytes)))
  STORED(vst1q_u8_x2(to, vld2q_u8(bytes))) STORED(vst2_lane_u32(to, vld2_u32((void *)bytes), 1))
  SHOW(vqtbl1q_u8(Q(u8, 0), indices)) SHOW(vqtbx1q_u8(Q(u8, 1), Q(u8, 0), indices)) SHOW(vqtbl4q_u8(vld4q_u8(bytes), indices))
  SHOW(vqtbx2q_u8(Q(u8, 1), vld2q_u8(bytes), indices)) SHOW(vtbl3_u8(vld3_u8(bytes), vget_low_u8(indices)))
}

static void hashing(void) {
  SHOW(__crc32b(1, bytes[0])) SHOW(__crc32ch(2, bytes[1] * 257)) SHOW(__crc32w(3, bytes[2] << 20)) SHOW(__crc32cd(4, -1L * bytes[3]))
  SHOW(vaesmcq_u8(vaeseq_u8(Q(u8, 0), Q(u8, 1)))) SHOW(vaesimcq_u8(vaesdq_u8(Q(u8, 0), Q(u8, 1))))
  SHOW(vsha1cq_u32(Q(u32, 0), vsha1h_u32(bytes[0]), Q(u32, 1))) SHOW(vsha1su1q_u32(Q(u32, 0), Q(u32, 1)))
  SHOW(vsha256h2q_u32(Q(u32, 0), Q(u32, 1), Q(u32, 2))) SHOW(vsha256su1q_u32(Q(u32, 0), Q(u32, 1), Q(u32, 2)))
  SHOW(vsha512hq_u64(Q(u64, 0), Q(u64, 1), Q(u64, 2))) SHOW(veor3q_u8(Q(u8, 0), Q(u8, 1), Q(u8, 2)))
  SHOW(vxarq_u64(Q(u64, 0), Q(u64, 1), 9)) SHOW(vmull_p64(-3L * bytes[0], 77L * bytes[1]))
}

#define ATOMICS(T)                                                                                                     \
  {                                                                                                                    \
    static T cell = -9;                                                                                                \
    T expected = 3;                                                                                                    \
    SHOW(__atomic_fetch_and(&cell, 0x7b, __ATOMIC_ACQUIRE)) SHOW(__atomic_fetch_sub(&cell, 200, __ATOMIC_RELEASE))      \
    SHOW(__atomic_fetch_max(&cell, -20, __ATOMIC_RELAXED)) SHOW(__atomic_exchange_n(&cell, -4, __ATOMIC_SEQ_CST))       \
    for (int i = 0; i < 2; i++) SHOW(__atomic_compare_exchange_n(&cell, &expected, 8, 0, 5, 5))                        \
    SHOW(__atomic_load_n(&cell, __ATOMIC_ACQUIRE))                                                                     \
  }

int main(void) {
  for (int i = 0; i < 256; i++) bytes[i] = i % 5 ? (i + 3) * 2654435761u >> 11 : i % 7;
  for (int i = 0; i < 16; i++) floats[i] = bytes[i] / 2.0f + 0.5f, doubles[i / 2] = bytes[i + 16] / 4.0 + 1;
  integers(), floating(), lists(), hashing();
  ATOMICS(signed char) ATOMICS(unsigned short) ATOMICS(int) ATOMICS(long) ATOMICS(__int128)
}
