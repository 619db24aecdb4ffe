//! The probabilities of the edges that `build-dag` creates.

/// The lower bound of a complement, so that no branch successor gets a frequency of zero.
const MIN_PROBABILITY: f32 = 1e-6;

#[derive(Clone, Copy)]
pub(super) struct Probability {
    pub value: f32,
    /// The value is a static heuristic, which the `flow` pass overrides for cold blocks and loop exits.
    pub is_heuristic: bool,
}

impl Probability {
    /// The probability of each edge of a two-way branch to which no heuristic applies.
    pub const EVEN: Self = Self::heuristic(0.5);

    /// A probability from branch weight metadata, or from the meaning of the code that is being expanded.
    pub const fn known(value: f32) -> Self {
        Self { value, is_heuristic: false }
    }

    pub const fn heuristic(value: f32) -> Self {
        Self { value, is_heuristic: true }
    }

    /// Returns the probability of the other edge of a two-way branch.
    pub fn complement(self) -> Self {
        Self { value: (1.0 - self.value).max(MIN_PROBABILITY), ..self }
    }
}
