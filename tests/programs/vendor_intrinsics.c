// The x86 intrinsics, each in its legacy and in its VEX encoding, from registers and from memory.
// targets: x86_64
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

static _Alignas(32) unsigned char bytes[3][32], out[32];
static _Alignas(32) float floats[3][8];
static _Alignas(32) double doubles[3][4];
static _Alignas(32) int small[8], table[64];
static _Alignas(32) long small_words[4];
static unsigned long hash, state = 1;

static void refill(int round) {
  for (int i = 0; i < 96; i++) {
    int next = (state = state * 6364136223846793005 + 1442695040888963407) >> 33;
    bytes[i / 32][i % 32] = round % 2 ? next % 5 * 0x7f : next;
    floats[i % 3][i % 8] = doubles[i % 3][i % 4] = next % 23 ? (next % 41 - 20) / 4.0 : __builtin_nan("");
    small[i % 8] = small_words[i % 4] = next % 40;
    table[i % 64] = next;
  }
}

__attribute__((noinline)) static void note(const void *value, int size) {
  for (int i = 0; i < size; i++) hash = (hash ^ ((const unsigned char *)value)[i]) * 0x100000001b3;
}

#define T(name, ...) \
  for (int round = hash = 0; round < 16; round++) { \
    refill(round); \
    __auto_type result = name(__VA_ARGS__); \
    note(&result, sizeof result); \
  } \
  printf(#name " %lx\n", hash);
#define STORED(call) (memset(out, 0, 32), call, note(out, 32), 0)

#define I(n) (*(__m128i *)bytes[n])
#define F(n) (*(__m128 *)floats[n])
#define D(n) (*(__m128d *)doubles[n])
#define Q(n) (*(unsigned long long *)bytes[n])
#define COUNT _mm_cvtsi32_si128(small[0])
#define II(name) T(_mm_##name, I(0), I(1))
#define FF(name) T(_mm_##name##_ps, F(0), F(1)) T(_mm_##name##_pd, D(0), D(1))
#define SS(name) T(_mm_##name##_ss, F(0), F(1)) T(_mm_##name##_sd, D(0), D(1))
#define SHIFT(op, bits) T(_mm_##op##_epi##bits, I(0), COUNT) T(_mm_##op##i_epi##bits, I(0), small[1]) T(_mm_##op##i_epi##bits, I(0), 300)
#define SEARCH(result) T(_mm_cmpistr##result, I(0), I(1), 0x4c) T(_mm_cmpestr##result, I(0), small[0] / 2, I(1), small[1] / 2, 0x10)
#define CARRIED(name) ({ unsigned long long sum; int carry = name(small[0] & 2, Q(0), Q(1), &sum); sum * 2 + carry; })

#define SSE \
  II(madd_epi16) II(sad_epu8) II(avg_epu8) II(avg_epu16) II(mulhi_epi16) II(mulhi_epu16) II(mul_epu32) II(mul_epi32) \
  II(packs_epi16) II(packs_epi32) II(packus_epi16) II(packus_epi32) II(shuffle_epi8) II(hadd_epi16) II(hadd_epi32) \
  II(hadds_epi16) II(hsub_epi16) II(hsub_epi32) II(hsubs_epi16) II(maddubs_epi16) II(mulhrs_epi16) II(sign_epi8) \
  II(sign_epi16) II(sign_epi32) II(testz_si128) II(testc_si128) II(testnzc_si128) II(aesenc_si128) II(aesdec_si128) \
  II(aesenclast_si128) II(aesdeclast_si128) FF(min) FF(max) FF(cmplt) FF(cmpnge) SS(min) SS(max) SS(cmple) \
  SS(comieq) SS(comilt) SS(comige) SS(comineq) SS(ucomile) SS(ucomigt) SS(ucomineq) FF(hadd) FF(hsub) FF(addsub) \
  SHIFT(sll, 16) SHIFT(sll, 32) SHIFT(sll, 64) SHIFT(srl, 16) SHIFT(srl, 32) SHIFT(srl, 64) SHIFT(sra, 16) SHIFT(sra, 32) \
  SEARCH(i) SEARCH(m) SEARCH(a) SEARCH(c) SEARCH(o) SEARCH(s) SEARCH(z) \
  T(_mm_rcp_ps, F(0)) T(_mm_rcp_ss, F(0)) T(_mm_rsqrt_ps, F(0)) T(_mm_rsqrt_ss, F(0)) T(_mm_cvtss_si32, F(0)) \
  T(_mm_cvttss_si64, F(0)) T(_mm_cvtsd_si64, D(0)) T(_mm_cvtsd_ss, F(0), D(0)) T(_mm_cvtps_epi32, F(0)) \
  T(_mm_cvttpd_epi32, D(0)) T(_mm_cvtpd_ps, D(0)) T(_mm_movemask_ps, F(0)) T(_mm_movemask_epi8, I(0)) \
  T(_mm_round_ps, F(0), 9) T(_mm_round_sd, D(0), D(1), 10) T(_mm_dp_ps, F(0), F(1), 0xb5) T(_mm_insert_ps, F(0), F(1), 0x98) \
  T(_mm_blendv_ps, F(0), F(1), F(2)) T(_mm_blendv_epi8, I(0), I(1), I(2)) T(_mm_mpsadbw_epu8, I(0), I(1), 5) \
  T(_mm_minpos_epu16, I(0)) T(_mm_lddqu_si128, (__m128i *)(bytes[0] + 3)) T(_mm_clmulepi64_si128, I(0), I(1), 0x10) \
  T(_mm_aesimc_si128, I(0)) T(_mm_aeskeygenassist_si128, I(0), 200) T(_mm_crc32_u8, small[0], Q(0)) \
  T(_mm_crc32_u16, small[0], Q(0)) T(_mm_crc32_u32, small[0], Q(0)) T(_mm_crc32_u64, Q(1), Q(0)) \
  T(STORED, _mm_maskmoveu_si128(I(0), I(1), (char *)out)) T(STORED, (_mm_stream_si128((__m128i *)out, I(0)), _mm_sfence())) \
  T(CARRIED, _addcarry_u64) T(CARRIED, _subborrow_u64)

__attribute__((target("sse4.2,aes,pclmul"))) static void legacy(void) { SSE }

#define WI(n) (*(__m256i *)bytes[n])
#define WF(n) (*(__m256 *)floats[n])
#define WD(n) (*(__m256d *)doubles[n])
#define WII(name) T(_mm256_##name, WI(0), WI(1))
#define WFF(name) T(_mm256_##name##_ps, WF(0), WF(1)) T(_mm256_##name##_pd, WD(0), WD(1))

__attribute__((target("avx2,fma,f16c,bmi,bmi2,aes,pclmul,xsave"))) static void vex(void) {
  SSE
  WII(madd_epi16) WII(sad_epu8) WII(packs_epi16) WII(packus_epi32) WII(shuffle_epi8) WII(hadd_epi32) WII(sign_epi8)
  WII(maddubs_epi16) WII(permutevar8x32_epi32) WII(testz_si256) WII(testnzc_si256) WFF(min) WFF(hadd) WFF(addsub)
  WFF(testz) WFF(testc) FF(testnzc) T(_mm256_sll_epi16, WI(0), COUNT) T(_mm256_srai_epi32, WI(0), small[0])
  T(_mm256_sllv_epi32, WI(0), *(__m256i *)small) T(_mm_srlv_epi64, I(0), *(__m128i *)small_words)
  T(_mm256_permutevar8x32_ps, WF(0), WI(1)) T(_mm256_permutevar_pd, WD(0), WI(1)) T(_mm256_cmp_pd, WD(0), WD(1), _CMP_NGT_UQ)
  T(_mm256_blendv_pd, WD(0), WD(1), WD(2)) T(_mm256_cvtpd_epi32, WD(0)) T(_mm256_cvtpd_ps, WD(0)) T(_mm256_movemask_epi8, WI(0))
  T(_mm256_cvtps_ph, WF(0), 1) T(_mm_cvtps_ph, F(0), 0) T(_mm256_fmaddsub_ps, WF(0), WF(1), WF(2))
  T(_mm256_maskload_ps, floats[0], WI(0)) T(_mm_maskload_epi64, (long long *)table, I(0))
  T(STORED, _mm256_maskstore_epi32((int *)out, WI(0), WI(1))) T(_mm256_i32gather_epi32, table, *(__m256i *)small, 4)
  T(_mm256_i64gather_epi32, table, *(__m256i *)small_words, 2) T(_mm256_i32gather_epi64, (long long *)table, *(__m128i *)small, 1)
  T(_mm_mask_i32gather_epi32, I(0), table, *(__m128i *)small, I(1), 4)
  T(_pdep_u64, Q(0), Q(1)) T(_pext_u32, Q(0), Q(1)) T(_bzhi_u64, Q(0), small[0] * 2) T(__bextr_u32, Q(0), small[0] * 257)
  printf("%d\n", (int)_xgetbv(0) & 7);
}

int main(void) {
  legacy();
  vex();
  unsigned long before = __rdtsc(), flags = __readeflags();
  _mm_pause(), _mm_lfence(), _mm_clflush(table);
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  printf("%d %lx %x %d\n", __builtin_readcyclecounter() > before, flags & 2, _mm_getcsr() & ~63, __builtin_flt_rounds());
#if __has_builtin(__builtin_set_flt_rounds)
  for (int mode = 0; mode < 4; mode++) __builtin_set_flt_rounds(mode), printf("%d %x\n", __builtin_flt_rounds(), _mm_getcsr() >> 13);
#endif
}
