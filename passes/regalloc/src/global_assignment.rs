//! Global assignment: coalesces virtual registers into webs, and assigns registers to the webs in priority order.

use crate::AllocatorScratch;
use crate::liveness::{Liveness, RangeId};
use ecsel_codegen::{Mir, PReg, RegSet, VReg};
use ecsel_target::RegisterFile;

/// The maximum number of range comparisons, after which two webs are assumed to interfere.
const MAX_COMPARISONS: u32 = 2048;
/// The cost of saving and restoring one more callee-saved register, per call of the function.
const SAVE_COST: f32 = 0.2;

/// The average number of visits per program point. Once this budget is spent, only short live intervals are assigned.
const MAX_VISITS_PER_POINT: usize = 200;
/// Added to the budget, so that small functions never exhaust it.
const BASE_VISIT_BUDGET: usize = 100_000;
/// The budget is checked once per this many points. Shorter ranges are always visited.
const POINTS_PER_CHUNK: usize = 64;
/// Other webs avoid the hinted register of a live interval that has fewer points than this.
const MAX_HINTED_INTERVAL_SIZE: u32 = 16;

/// The register sets from which the register of one web is chosen.
struct Candidates {
    /// The registers that the web may have.
    allowed: RegSet,
    /// The allowed registers that preserve its value across calls.
    preserved: RegSet,
    /// The callee-saved registers that no web uses yet, and that would need an additional save.
    unsaved: RegSet,
    long_encoding: RegSet,
}

#[derive(Default)]
pub(crate) struct GlobalAssignment {
    /// The sort keys of the webs: the inverted priority in the high 32 bits, and the leader in the low 32 bits.
    queue: Vec<u64>,
}

impl Liveness {
    fn interferes(&self, mut a: RangeId, mut b: RangeId) -> bool {
        for _ in 0..MAX_COMPARISONS {
            let (Some(first), Some(second)) = (self.ranges.get(a), self.ranges.get(b)) else { return false };
            match () {
                () if first.end < second.start => a = first.next,
                () if second.end < first.start => b = second.next,
                () => return true,
            }
        }
        true
    }

    /// Merges the disjoint range lists `a` and `b`, and joins adjacent ranges.
    fn merge_ranges(&mut self, mut a: RangeId, mut b: RangeId) -> RangeId {
        let (mut head, mut tail) = (RangeId::NONE, RangeId::NONE);
        loop {
            if a.is_none() || b.is_some() && self.ranges[b].start < self.ranges[a].start {
                std::mem::swap(&mut a, &mut b);
            }
            let range = self.ranges[a];
            match tail.get() {
                Some(tail) if self.ranges[tail].end + 1 == range.start => {
                    (self.ranges[tail].end, self.ranges[tail].next) = (range.end, range.next)
                }
                Some(previous) => (self.ranges[previous].next, tail) = (a, a),
                None => (head, tail) = (a, a),
            }
            if b.is_none() {
                return head;
            }
            a = range.next;
        }
    }
}

impl AllocatorScratch {
    fn find_leader(&mut self, mut vreg: VReg) -> VReg {
        while self.values[vreg].web != vreg {
            let grandparent = self.values[self.values[vreg].web].web;
            (self.values[vreg].web, vreg) = (grandparent, grandparent);
        }
        vreg
    }

    /// Coalesces the webs of `a` and `b` unless they interfere. Returns whether they are one web afterwards.
    fn coalesce(&mut self, mir: &mut Mir, a: VReg, b: VReg) -> bool {
        let (a, b) = (self.find_leader(a), self.find_leader(b));
        let (live, values) = (&mut self.liveness, &mut self.values);
        let (first, second) = (live.intervals[a], live.intervals[b]);
        if a == b || values[b].is_constant || live.interferes(first.first, second.first) {
            return a == b;
        }
        live.intervals[a].first = live.merge_ranges(first.first, second.first);
        live.intervals[a].weight += second.weight;
        live.intervals[a].hint = if first.hint.is_some() { first.hint } else { second.hint };
        values[a].is_global |= values[b].is_global;
        values[b].web = a;
        mir.vregs.set_width(a, mir.vregs.width(a).max(mir.vregs.width(b)));
        true
    }

    fn build_webs(&mut self, mir: &mut Mir) {
        self.liveness.phi_copies.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        // When a `returns_twice` call returns again, each slot must still hold its value from the first return.
        let may_coalesce = !mir.frame.returns_twice;
        for index in 0..self.liveness.phi_copies.len() {
            let (weight, param, argument) = self.liveness.phi_copies[index];
            if !(may_coalesce && self.coalesce(mir, param, argument)) {
                for web in [self.find_leader(param), self.find_leader(argument)] {
                    self.liveness.intervals[web].weight += weight;
                }
            }
        }
        for index in 0..if may_coalesce { self.liveness.tied_copies.len() } else { 0 } {
            let (result, source) = self.liveness.tied_copies[index];
            self.coalesce(mir, result, source);
        }
        // The members of a web share a spill slot, so each is spilled at the width of the widest.
        for vreg in mir.vregs.ids() {
            let web = self.find_leader(vreg);
            self.values[vreg].web = web;
            mir.vregs.set_width(vreg, mir.vregs.width(web));
        }
    }

    /// Assigns registers to the webs, and returns the set of assigned registers.
    pub(crate) fn assign_global_registers(&mut self, mir: &mut Mir, file: &RegisterFile) -> RegSet {
        self.build_webs(mir);
        self.global_assignment.queue.clear();
        for (web, _) in self.values.iter().filter(|&(vreg, value)| value.web == vreg) {
            let interval = self.liveness.intervals[web];
            let size: u32 = self.liveness.ranges_from(interval.first).map(|range| range.end - range.start + 1).sum();
            if size == 0 {
                continue;
            }
            let priority = interval.weight / (size as f32 + 4.0).sqrt();
            self.global_assignment.queue.push(u64::from(!priority.to_bits()) << 32 | web.index() as u64);
            if interval.hint.is_some() && size < MAX_HINTED_INTERVAL_SIZE {
                let range = self.liveness.ranges[interval.first];
                self.liveness.points[range.start as usize..=range.end as usize]
                    .iter_mut()
                    .for_each(|point| point.hinted.insert(interval.hint));
            }
        }
        self.global_assignment.queue.sort_unstable();

        let (mut used, mut budget) =
            (RegSet::EMPTY, MAX_VISITS_PER_POINT * self.liveness.points.len() + BASE_VISIT_BUDGET);
        for index in 0..self.global_assignment.queue.len() {
            let web = VReg::new(self.global_assignment.queue[index] as u32 as usize);
            let mut allowed = file.allocatable & mir.vregs.class(web).registers();
            if self.values[web].is_global {
                allowed -= file.temporaries - RegSet::singleton(self.liveness.intervals[web].hint);
            }
            // Calling conventions preserve only the low `saved_vector_bytes` of a vector register.
            let preserved = if mir.vregs.width(web) > file.saved_vector_bytes {
                RegSet::EMPTY
            } else {
                allowed - self.liveness.clobbered
            };
            let Some(assigned_reg) = self.choose_global_register(
                web,
                Candidates { allowed, preserved, unsaved: file.callee_saved - used, long_encoding: file.long_encoding },
                &mut budget,
            ) else {
                continue;
            };
            self.values[web].assigned_reg = assigned_reg;
            used.insert(assigned_reg);
            let (mut link, live) = (self.liveness.intervals[web].first, &mut self.liveness);
            while let Some(range) = live.ranges.get(link) {
                live.points[range.start as usize..=range.end as usize]
                    .iter_mut()
                    .for_each(|point| point.taken.insert(assigned_reg));
                link = range.next;
            }
        }
        used
    }

    /// Chooses the register of `web` among `candidates`, or none if it is better spilled. Charges each visited point to
    /// `budget`.
    fn choose_global_register(&self, web: VReg, candidates: Candidates, budget: &mut usize) -> Option<PReg> {
        let Candidates { allowed: mut free, preserved, unsaved, long_encoding } = candidates;
        let (live, interval) = (&self.liveness, self.liveness.intervals[web]);
        let (mut hinted, mut calls) = (RegSet::EMPTY, 0.0);
        for range in live.ranges_from(interval.first) {
            calls += (live.later_calls[range.start as usize] - live.later_calls[range.end as usize]) as f32;
            for points in live.points[range.start as usize..=range.end as usize].chunks(POINTS_PER_CHUNK) {
                for point in points {
                    free -= point.taken;
                    hinted |= point.hinted;
                }
                *budget = budget.saturating_sub(points.len());
                if free.is_empty() || *budget == 0 && points.len() == POINTS_PER_CHUNK {
                    return None;
                }
            }
        }
        let best = |set: RegSet| {
            set.prefer(RegSet::singleton(interval.hint))
                .prefer(set - hinted)
                .prefer(set - preserved)
                .prefer(set - long_encoding)
                .first()
        };
        // In a caller-saved register, the value is spilled and reloaded around each call.
        let caller_saved = best(free - unsaved).filter(|_| 2.0 * calls < interval.weight || calls == 0.0);
        let cost_without = if caller_saved.is_some() { 2.0 * calls } else { interval.weight };
        match (best((free & preserved) - unsaved), best(free & preserved)) {
            _ if calls == 0.0 && caller_saved.is_some() => caller_saved,
            (Some(saved), _) => Some(saved),
            (None, Some(unsaved)) if cost_without > SAVE_COST => Some(unsaved),
            _ => caller_saved,
        }
    }
}
