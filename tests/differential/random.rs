//! Random numbers for the generators of this suite.

/// A seeded SplitMix64 generator, so that a failure is reproducible.
pub struct Random(pub u64);

impl Random {
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn next_below(&mut self, limit: usize) -> usize {
        self.next_u64() as usize % limit
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.next_below(choices.len())].clone()
    }

    /// Returns an integer of `width` bits, biased towards boundary values.
    pub fn next_integer(&mut self, width: u32) -> u64 {
        let (top, any, small) = (1u64 << (width - 1), self.next_u64(), self.next_below(width as usize + 1) as u64);
        let power = 1 << (small % u64::from(width));
        self.pick(&[0, 1, u64::MAX, top, top - 1, small, small, small, power, power - 1, any, any])
            & ecsel_ir::low_mask(width)
    }
}
