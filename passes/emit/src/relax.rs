//! Labels and branch relaxation.
//!
//! A jump initially occupies the bytes of its shortest form, and alignment padding occupies none. Both are recorded as
//! relaxable fragments. At the end of the function, fragments grow until every jump is in range; the code between them
//! is then moved, and every recorded offset is adjusted.

use crate::Writer;
use ecsel_codegen::MBlock;
use ecsel_ir::{Align, Fault};

/// A code position. The first labels correspond to the blocks with the same indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub(crate) u32);

impl From<MBlock> for Label {
    #[inline]
    fn from(block: MBlock) -> Self {
        Label(block.index() as u32)
    }
}

/// The jump encodings of a target. `jump` is a target-defined id, whose forms are numbered from zero in ascending
/// length.
pub trait Jumps {
    /// The maximum function length for which the last form of every jump is in range.
    const MAX_LENGTH: usize;

    fn get_length(jump: u32, form: u8) -> u32;
    /// Returns the maximum displacement of `form` from its end, in either direction; `None` for the last form.
    fn get_range(jump: u32, form: u8) -> Option<i64>;
    /// Encodes into `bytes` a jump to `displacement` bytes from their start.
    fn encode(jump: u32, form: u8, displacement: i64, bytes: &mut [u8]);
}

#[derive(Clone, Copy)]
enum FragmentKind {
    Jump(u32, Label),
    Padding(Align),
}

/// A jump or alignment padding, whose length is determined by relaxation.
#[derive(Clone, Copy)]
struct RelaxableFragment {
    /// The end offset before relaxation.
    end: u32,
    /// The cumulative growth of this fragment and all preceding ones.
    growth: u32,
    kind: FragmentKind,
    form: u8,
}

/// After this many iterations, jumps that are almost out of range grow as well. Otherwise a chain in which each jump
/// pushes one more out of range would take quadratic time.
const EXACT_ITERATIONS: u32 = 6;

/// The relaxable fragments and the labels of a function.
#[derive(Default)]
pub(crate) struct LabelLayout {
    fragments: Vec<RelaxableFragment>,
    /// Each label's offset before relaxation, and the number of fragments that precede it.
    labels: Vec<(u32, u32)>,
}

impl LabelLayout {
    const UNBOUND: (u32, u32) = (u32::MAX, 0);

    pub fn reset(&mut self, blocks: usize) {
        self.fragments.clear();
        self.labels.clear();
        self.labels.resize(blocks, Self::UNBOUND);
    }

    #[inline]
    fn growth_before(&self, fragment: usize) -> u32 {
        self.fragments.get(fragment.wrapping_sub(1)).map_or(0, |fragment| fragment.growth)
    }

    /// Returns the offset of `label` with the current fragment sizes, or `None` if it is unbound.
    #[inline]
    pub fn offset(&self, label: Label) -> Option<u32> {
        let (offset, fragments) = self.labels[label.0 as usize];
        (offset != Self::UNBOUND.0).then(|| offset + self.growth_before(fragments as usize))
    }

    #[inline]
    fn get_target_offset(&self, label: Label) -> i64 {
        self.offset(label).expect("every jump target is bound").into()
    }

    /// Grows the fragments until every jump is in range.
    fn relax<J: Jumps>(&mut self) {
        for iteration in 0u32.. {
            let mut growth = 0;
            for fragment in &mut self.fragments {
                growth += match fragment.kind {
                    FragmentKind::Jump(..) if fragment.form == 0 => 0,
                    FragmentKind::Jump(jump, _) => J::get_length(jump, fragment.form) - J::get_length(jump, 0),
                    FragmentKind::Padding(align) => (fragment.end + growth).wrapping_neg() & (align.bytes() as u32 - 1),
                };
                fragment.growth = growth;
            }
            let (range_shift, mut has_converged) = (iteration.saturating_sub(EXACT_ITERATIONS).min(32), true);
            for index in 0..self.fragments.len() {
                let RelaxableFragment { kind: FragmentKind::Jump(jump, label), end, growth, .. } =
                    self.fragments[index]
                else {
                    continue;
                };
                while let Some(range) = J::get_range(jump, self.fragments[index].form).map(|range| range >> range_shift)
                    && !(-range..range).contains(&(self.get_target_offset(label) - i64::from(end + growth)))
                {
                    self.fragments[index].form += 1;
                    has_converged = false;
                }
            }
            if has_converged {
                return;
            }
        }
    }

    /// Adds to each of the ascending `offsets` the growth that precedes it. `stays_before_padding` is for offsets that
    /// describe the effect of the preceding instruction.
    fn adjust_offsets<'a>(&self, offsets: impl Iterator<Item = &'a mut u32>, stays_before_padding: bool) {
        let mut passed = 0;
        for offset in offsets {
            let is_before = |fragment: &RelaxableFragment| {
                fragment.end + u32::from(stays_before_padding && matches!(fragment.kind, FragmentKind::Padding(_)))
                    <= *offset
            };
            while self.fragments.get(passed).is_some_and(is_before) {
                passed += 1;
            }
            *offset += self.growth_before(passed);
        }
    }
}

impl Writer<'_> {
    pub fn new_label(&mut self) -> Label {
        let labels = &mut self.scratch.layout.labels;
        labels.push(LabelLayout::UNBOUND);
        Label(labels.len() as u32 - 1)
    }

    /// Creates a label at the current offset. It is not a jump target, and is not printed in assembly output.
    pub fn mark(&mut self) -> Label {
        let layout = &mut self.scratch.layout;
        layout.labels.push((self.len as u32, layout.fragments.len() as u32));
        Label(layout.labels.len() as u32 - 1)
    }

    pub fn label_name(&self, label: Label) -> String {
        format!(".LBB{}_{}", self.code.function.index(), label.0)
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        if self.is_text {
            self.print(format_args!("{}:", self.label_name(label)));
        }
        let layout = &mut self.scratch.layout;
        layout.labels[label.0 as usize] = (self.len as u32, layout.fragments.len() as u32);
    }

    /// Reserves the shortest form of `jump` to `target` in machine code.
    #[inline]
    pub fn reserve_jump<J: Jumps>(&mut self, jump: u32, target: Label) {
        let length = J::get_length(jump, 0) as usize;
        self.reserve_bytes(length);
        self.advance(length);
        self.add_fragment(FragmentKind::Jump(jump, target));
    }

    pub fn align(&mut self, align: Align) {
        self.code.align = self.code.align.max(align);
        match self.is_text {
            true => self.print(format_args!("\t.p2align\t{}", align.0)),
            false => self.add_fragment(FragmentKind::Padding(align)),
        }
    }

    #[inline]
    fn add_fragment(&mut self, kind: FragmentKind) {
        self.scratch.layout.fragments.push(RelaxableFragment { end: self.len as u32, growth: 0, kind, form: 0 });
    }

    /// Relaxes the fragments and encodes their contents.
    pub(crate) fn finish<J: Jumps>(&mut self) -> Result<(), Fault> {
        if self.len > J::MAX_LENGTH {
            return Err(Fault::unsupported(format_args!(
                "a function of more than {} MiB: it has {} bytes",
                J::MAX_LENGTH >> 20,
                self.len
            )));
        }
        let (layout, code) = (&mut self.scratch.layout, &mut *self.code);
        layout.relax::<J>();
        let total = layout.growth_before(layout.fragments.len());
        code.bytes.resize(self.len + total as usize, 0);
        let mut end = self.len;
        for (index, fragment) in layout.fragments.iter().enumerate().rev() {
            let new_end = (fragment.end + fragment.growth) as usize;
            if fragment.growth != 0 {
                code.bytes.copy_within(fragment.end as usize..end, new_end);
            }
            end = fragment.end as usize
                - if let FragmentKind::Jump(jump, _) = fragment.kind { J::get_length(jump, 0) as usize } else { 0 };
            let start = end + layout.growth_before(index) as usize;
            let bytes = &mut code.bytes[start..new_end];
            match fragment.kind {
                FragmentKind::Padding(_) => (self.options.machine.fill_with_nops)(bytes),
                FragmentKind::Jump(jump, label) => {
                    J::encode(jump, fragment.form, layout.get_target_offset(label) - start as i64, bytes)
                }
            }
        }
        if total != 0 {
            layout.adjust_offsets(code.relocs.iter_mut().map(|reloc| &mut reloc.offset), false);
            layout.adjust_offsets(code.debug.lines.iter_mut().map(|line| &mut line.offset), true);
            layout.adjust_offsets(code.cfi.iter_mut().map(|(offset, _)| offset), true);
        }
        Ok(())
    }
}
