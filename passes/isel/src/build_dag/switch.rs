//! Switch lowering: cases are sorted and merged into ranges, and a binary search leads to jump tables, bit tests and
//! comparisons.

use super::FunctionLowering;
use super::control_flow::machine_block;
use super::probability::Probability;
use ecsel_codegen::{Edge, MBlock, Op, SdValue, TerminatorKind};
use ecsel_ir::{Block, Inst, Opcode, Predicate, Type, low_mask, sign_extend};
use ecsel_tables::Map;

/// A jump table needs at least this many case ranges.
const MIN_TABLE_RANGES: usize = 4;
/// The density limits of a jump table, when optimising for speed and for size.
const MAX_TABLE_ENTRIES_PER_RANGE: u64 = 12;
const MAX_TABLE_ENTRIES_PER_RANGE_FOR_SIZE: u64 = 6;
/// A jump table with at most this many entries always counts as dense.
const SMALL_TABLE_ENTRIES: u64 = 24;
/// Up to this many case ranges are tested in sequence instead of by binary search.
const MAX_COMPARISONS: usize = 3;
/// The maximum number of successors that are selected by bit tests.
const MAX_BIT_TESTS: usize = 3;

/// A range of consecutive case values with the same successor.
#[derive(Clone, Copy)]
struct Case {
    low: i64,
    high: i64,
    to: MBlock,
    weight: f32,
}

#[derive(Default)]
pub(super) struct Scratch {
    cases: Vec<Case>,
    targets: Vec<(MBlock, Probability)>,
    /// Each block's index in `targets`. An entry is valid only if `targets` has that block at that index.
    position: Map<MBlock, u32>,
}

/// The state that all blocks of one switch share.
#[derive(Clone, Copy)]
struct Switch {
    value: SdValue,
    /// `MBlock::NONE` if the default is unreachable.
    default: MBlock,
    /// The switch has no branch weight metadata, so all cases have equal weights.
    is_heuristic: bool,
}

impl Switch {
    fn get_probability(self, value: f32) -> Probability {
        Probability { value, is_heuristic: self.is_heuristic }
    }
}

/// The bounds of the switch value at one node of the search tree, and the weight of the default within them.
#[derive(Clone, Copy)]
struct SearchBounds {
    low: i64,
    high: i64,
    default_weight: f32,
}

fn get_total_weight(cases: &[Case]) -> f32 {
    cases.iter().map(|case| case.weight).sum()
}

fn get_value_span(cases: &[Case]) -> u64 {
    cases[cases.len() - 1].high.abs_diff(cases[0].low)
}

impl FunctionLowering<'_> {
    pub(super) fn lower_switch(&mut self, inst: Inst) {
        let (body, module) = (self.body, &self.builder.cx.module);
        let (value, default) = (self.get_operand_value(inst, 0), machine_block(body.operand(inst, 1)));
        let (count, bits) = (body.operand_count(inst) / 2 - 1, self.type_of(value).bits());
        let target = |case: usize| machine_block(body.operand(inst, 2 * case + 3));
        if bits > 64 {
            for case in 0..count {
                let (constant, next) = (self.get_operand_value(inst, 2 * case + 2), self.new_block());
                let equal = self.compare(Predicate::EQ, value, constant);
                self.build_branch(equal, [target(case), next], Probability::heuristic(0.25));
                self.begin_block(next);
            }
            return self.build_jump(default, &[]);
        }

        let weights = body.branch_weights(inst).filter(|weights| weights.len() == count + 1);
        let weight_of = |index: usize| weights.map_or(1.0, |weights| weights[index] as f32 + 0.01);
        let mut cases = std::mem::take(&mut self.state.switch.cases);
        cases.clear();
        cases.extend((0..count).filter(|&case| target(case) != default).map(|case| {
            let number = sign_extend(body.scalar(body.operand(inst, 2 * case + 2), module).unwrap_or(0), bits);
            Case { low: number, high: number, to: target(case), weight: weight_of(case + 1) }
        }));
        cases.sort_unstable_by_key(|case| case.low);
        cases.dedup_by(|next, case| {
            let is_adjacent = case.to == next.to && case.high.checked_add(1) == Some(next.low);
            if is_adjacent {
                (case.high, case.weight) = (next.high, case.weight + next.weight);
            }
            is_adjacent
        });
        if cases.is_empty() {
            self.build_jump(default, &[]);
        } else {
            let is_dead = body.insts.opcode(body.blocks.first(Block::new(default.index()))) == Opcode::Unreachable;
            let max_value = low_mask(bits - 1) as i64;
            let (low, high) =
                if is_dead { (cases[0].low, cases[cases.len() - 1].high) } else { (!max_value, max_value) };
            let (default, is_heuristic) = (if is_dead { MBlock::NONE } else { default }, weights.is_none());
            self.build_search_tree(
                Switch { value, default, is_heuristic },
                &cases,
                SearchBounds { low, high, default_weight: weight_of(0) },
            );
        }
        self.state.switch.cases = cases;
    }

    /// Ends the current block with a binary search among `cases`. Each half has at most 15/16 of them, which bounds the
    /// recursion.
    fn build_search_tree(&mut self, switch: Switch, cases: &[Case], bounds: SearchBounds) {
        if self.try_build_bit_tests(switch, cases, bounds) {
            return;
        }
        let values_per_entry = if self.settings.allow_code_growth {
            MAX_TABLE_ENTRIES_PER_RANGE
        } else {
            MAX_TABLE_ENTRIES_PER_RANGE_FOR_SIZE
        };
        let is_dense = get_value_span(cases) < (values_per_entry * cases.len() as u64).max(SMALL_TABLE_ENTRIES);
        if cases.len() >= MIN_TABLE_RANGES && is_dense && self.settings.jump_tables {
            return self.build_jump_table(switch, cases, bounds);
        }
        if cases.len() <= MAX_COMPARISONS {
            return self.build_comparisons(switch, cases, bounds);
        }
        // Split at a gap that exceeds half of the value range, which separates dense clusters and outliers. Otherwise
        // balance the weights.
        let margin = cases.len().div_ceil(16);
        let gap = |position_index: &usize| cases[*position_index].low.abs_diff(cases[position_index - 1].high);
        let widest = (margin..=cases.len() - margin)
            .max_by_key(gap)
            .filter(|position_index| gap(position_index) > get_value_span(cases) / 2);
        let (total, mut sum) = (get_total_weight(cases), 0.0);
        let passes_half = |case: &Case| {
            sum += case.weight;
            sum >= total / 2.0
        };
        let middle = cases.iter().position(passes_half).map_or(1, |position_index| position_index + 1);
        let (left, right) = cases.split_at(widest.unwrap_or(middle.clamp(margin, cases.len() - margin)));

        let (blocks, pivot) = ([self.new_block(), self.new_block()], right[0].low);
        let default_weight = bounds.default_weight / 2.0;
        let below = self.compare_imm(Predicate::SLT, switch.value, pivot);
        self.build_branch(
            below,
            blocks,
            switch.get_probability((get_total_weight(left) + default_weight) / (total + bounds.default_weight)),
        );
        self.begin_block(blocks[0]);
        self.build_search_tree(switch, left, SearchBounds { high: pivot - 1, default_weight, ..bounds });
        self.begin_block(blocks[1]);
        self.build_search_tree(switch, right, SearchBounds { low: pivot, default_weight, ..bounds });
    }

    fn build_comparisons(&mut self, switch: Switch, cases: &[Case], bounds: SearchBounds) {
        let covered: u128 = cases.iter().map(|case| u128::from(case.high.abs_diff(case.low)) + 1).sum();
        let is_exhaustive = switch.default.is_none() || covered > bounds.high.abs_diff(bounds.low).into();
        let mut cases = smallvec::SmallVec::<[Case; MAX_COMPARISONS]>::from_slice(cases);
        cases.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let (last, mut left) = match cases.split_last() {
            Some((last, _)) if is_exhaustive => (last.to, get_total_weight(&cases)),
            _ => (switch.default, get_total_weight(&cases) + bounds.default_weight),
        };
        let tested = &cases[..cases.len() - usize::from(is_exhaustive)];
        if tested.is_empty() {
            return self.build_jump(last, &[]);
        }
        for (position_index, case) in tested.iter().enumerate() {
            let matches = match (case.low, case.high) {
                (low, high) if low == high => self.compare_imm(Predicate::EQ, switch.value, low),
                (low, high) if low == bounds.low => self.compare_imm(Predicate::SLE, switch.value, high),
                (low, high) if high == bounds.high => self.compare_imm(Predicate::SGE, switch.value, low),
                (low, high) => {
                    let relative_value = self.binary_imm(Op::Sub, switch.value, low);
                    self.compare_imm(Predicate::ULE, relative_value, high.wrapping_sub(low))
                }
            };
            let next = if position_index + 1 == tested.len() { last } else { self.new_block() };
            self.build_branch(matches, [case.to, next], switch.get_probability((case.weight / left).min(0.9999)));
            left -= case.weight;
            if next != last {
                self.begin_block(next);
            }
        }
    }

    /// Branches to the default unless the value is between `start` and the last case. Returns the value minus `start`.
    fn build_range_check(&mut self, switch: Switch, cases: &[Case], bounds: SearchBounds, start: i64) -> SdValue {
        let end = cases[cases.len() - 1].high;
        let index = if start == 0 { switch.value } else { self.binary_imm(Op::Sub, switch.value, start) };
        if switch.default.is_some() && (bounds.low < start || bounds.high > end) {
            let (within, inside) = (self.compare_imm(Predicate::ULE, index, end.wrapping_sub(start)), self.new_block());
            let probability = get_total_weight(cases) / (get_total_weight(cases) + bounds.default_weight / 2.0);
            self.build_branch(within, [inside, switch.default], switch.get_probability(probability));
            self.begin_block(inside);
        }
        self.zext(index, Type::I64)
    }

    /// Builds one bit test per successor, if there are few successors and that saves comparisons. Returns whether it
    /// did.
    fn try_build_bit_tests(&mut self, switch: Switch, cases: &[Case], bounds: SearchBounds) -> bool {
        if get_value_span(cases) >= 64 {
            return false;
        }
        let start = if cases[0].low >= 0 && cases[cases.len() - 1].high < 64 { 0 } else { cases[0].low };
        let mut masks = smallvec::SmallVec::<[(MBlock, u64, f32); 4]>::new();
        for case in cases {
            let bits = low_mask((case.high - start) as u32 + 1) & !low_mask((case.low - start) as u32);
            match masks.iter_mut().find(|(to, ..)| *to == case.to) {
                Some((_, mask, weight)) => (*mask, *weight) = (*mask | bits, *weight + case.weight),
                None => masks.push((case.to, bits, case.weight)),
            }
        }
        if masks.len() > MAX_BIT_TESTS || cases.len() < masks.len() + 2 {
            return false;
        }
        masks.sort_by(|a, b| b.2.total_cmp(&a.2));
        let index = self.build_range_check(switch, cases, bounds, start);
        let last = switch.default.get().or_else(|| masks.pop().map(|(to, ..)| to)).expect("`cases` is not empty");
        if masks.is_empty() {
            self.build_jump(last, &[]);
        }
        let mut left = get_total_weight(cases) + bounds.default_weight / 2.0;
        for (position_index, &(to, mask, weight)) in masks.iter().enumerate() {
            let mask = self.int(Type::I64, mask);
            let shifted = self.binary(Op::LShr, mask, index);
            let bit = self.binary_imm(Op::And, shifted, 1);
            let is_set = self.compare_imm(Predicate::NE, bit, 0);
            let next = if position_index + 1 == masks.len() { last } else { self.new_block() };
            self.build_branch(is_set, [to, next], switch.get_probability(weight / left));
            left -= weight;
            if next != last {
                self.begin_block(next);
            }
        }
        true
    }

    fn build_jump_table(&mut self, switch: Switch, cases: &[Case], bounds: SearchBounds) {
        let start = if (1..4).contains(&cases[0].low) { 0 } else { cases[0].low };
        let index = self.build_range_check(switch, cases, bounds, start);
        let mut targets = std::mem::take(&mut self.state.switch.targets);
        let (mir, position) = (&mut *self.builder.mir, &mut self.state.switch.position);
        targets.clear();
        position.grow(self.body.blocks.len(), 0);
        let (first_edge, first_entry) = (mir.edges.len(), mir.table_entries.len());
        let mut edge_to = |to: MBlock, weight: f32| {
            if targets.get(position[to] as usize).is_none_or(|&(found, _)| found != to) {
                position[to] = targets.len() as u32;
                targets.push((to, switch.get_probability(0.0)));
            }
            targets[position[to] as usize].1.value += weight;
            Edge::new(first_edge + position[to] as usize)
        };
        for case in cases {
            let [from, to] = [case.low, case.high].map(|value| first_entry + value.abs_diff(start) as usize);
            if mir.table_entries.len() < from {
                let default_edge =
                    edge_to(switch.default.get().unwrap_or(case.to), bounds.default_weight / cases.len() as f32);
                mir.table_entries.resize(from, default_edge);
            }
            mir.table_entries.resize(to + 1, edge_to(case.to, case.weight));
        }
        let table = mir.jump_tables.push(first_entry as u32..mir.table_entries.len() as u32);
        let total = get_total_weight(cases) + bounds.default_weight;
        targets.iter_mut().for_each(|(_, probability)| probability.value /= total);
        for edge in self.set_terminator(TerminatorKind::Table(table), &targets).iter() {
            self.pass_phi_arguments(edge);
        }
        self.state.switch.targets = targets;
        self.build_node_with_payload(Op::BrTable, Type::VOID, table.index() as u64, &[index]);
        self.end_dag_block();
    }
}
