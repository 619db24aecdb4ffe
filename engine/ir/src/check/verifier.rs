//! The IR verifier: checks a built or edited body for all the invariants that the readers guarantee.

use super::{EdgeChecker, Instruction, Result, check_dominance_by, check_instruction};
use crate::{Body, Cfg, Compactor, Dominators, Fault, Inst, InstRow, Module, Opcode, Values, ensure};
use ecsel_tables::Map;

/// The verifier, with scratch buffers that are reused across functions.
#[derive(Default)]
pub struct Verifier {
    /// Whether the function may contain inlined landing pads whose personality has not been set in the module yet.
    pub awaits_personality: bool,
    edges: EdgeChecker,
    /// The one-based index of each instruction in program order; zero if it is not in a block.
    positions: Map<Inst, u32>,
    cfg: Cfg,
    dominators: Dominators,
    compactor: Option<Box<Compactor>>,
}

impl Verifier {
    /// Checks block structure, types, edges and dominance, without modifying `body`.
    pub fn check(&mut self, module: &Module, body: &mut Body) -> Result<()> {
        self.check_blocks(body)?;
        for inst in body.insts.ids().filter(|&inst| self.positions[inst] != 0) {
            let InstRow { opcode, ty, payload, .. } = body.insts.row(inst);
            if self.awaits_personality && matches!(opcode, Opcode::LandingPad | Opcode::Resume) {
                continue;
            }
            let operands = &Values::from_iter(body.operand_values(inst));
            let result = check_instruction(module, body, Instruction { opcode, ty, payload, operands })?;
            ensure!(result == ty, "`{}` has the type {ty}, but its operands imply {result}", opcode.name());
        }
        self.check_cfg(body)
    }

    /// Checks `body` and compacts it, because later passes expect tables without erased entries.
    pub fn run(&mut self, module: &Module, body: &mut Body) -> Result<()> {
        self.check(module, body).map(|()| self.compact(body))
    }

    /// Like `run`, for a body whose instructions have already been type-checked.
    pub fn run_on_checked(&mut self, body: &mut Body) -> Result<()> {
        self.check_blocks(body)?;
        self.check_cfg(body).map(|()| self.compact(body))
    }

    fn compact(&mut self, body: &mut Body) {
        let is_in_place = |(inst, position): (Inst, u32)| self.positions[inst] == position;
        let is_compact = body.insts.ids().skip(body.param_count).zip(1..).all(is_in_place)
            && body.blocks.ids().all(|block| body.blocks.first(block).is_some())
            && body
                .operands
                .ids()
                .map(|operand| body.operands.value(operand))
                .all(|value| body.resolve(value) == value);
        if !is_compact {
            self.compactor.get_or_insert_default().compact(body, &mut self.cfg);
        }
    }

    /// Checks that each non-empty block consists of phis, other instructions and a terminator, and that all operands
    /// exist.
    fn check_blocks(&mut self, body: &Body) -> Result<()> {
        self.positions.reset(body.insts.len(), 0);
        let (is_nonempty, mut position) = (|block| body.blocks.first(block).is_some(), 0);
        ensure!(!body.blocks.is_empty() && is_nonempty(body.entry()), "the entry block is empty");
        for block in body.blocks.ids().filter(|&block| is_nonempty(block)) {
            let mut previous = Opcode::Phi;
            for inst in body.block_insts(block) {
                let opcode = body.insts.opcode(inst);
                let is_listed_once = self.positions[inst] == 0 && body.insts.block(inst) == block;
                ensure!(
                    is_listed_once && opcode != Opcode::Param,
                    "the instruction list of block {} is malformed",
                    block.index()
                );
                ensure!(!previous.is_terminator(), "an instruction follows the terminator of block {}", block.index());
                let may_follow = previous == Opcode::Phi || !matches!(opcode, Opcode::Phi | Opcode::LandingPad);
                ensure!(may_follow, "a {} is not at the start of its block", opcode.name());
                (previous, position) = (opcode, position + 1);
                self.positions[inst] = position;
            }
            ensure!(previous.is_terminator(), "block {} has no terminator", block.index());
            let mut targets = body.successors(block);
            let has_valid_targets = targets.all(|target| target.index() < body.blocks.len() && is_nonempty(target));
            ensure!(has_valid_targets, "block {} branches to a block that is empty", block.index());
        }
        let exists = |inst: Inst| {
            inst.index() < body.param_count || self.positions.get(inst).is_some_and(|&position| position != 0)
        };
        let mut users = body.insts.ids().filter(|&inst| self.positions[inst] != 0);
        match users.find(|&user| !body.operand_values(user).filter_map(|value| value.as_inst()).all(exists)) {
            Some(user) => {
                Err(Fault::invalid(format_args!("an operand of `{}` is in no block", body.insts.opcode(user).name())))
            }
            None => Ok(()),
        }
    }

    fn check_cfg(&mut self, body: &Body) -> Result<()> {
        self.edges.landing_pads.reset(0);
        for inst in
            body.insts.ids().filter(|&inst| body.insts.opcode(inst) == Opcode::LandingPad && self.positions[inst] != 0)
        {
            self.edges.landing_pads.insert(body.insts.block(inst));
        }
        self.edges.check_edges(body)?;
        self.edges.check_phis(body)?;
        self.cfg.compute(body);
        let position = |inst| self.positions[inst] as usize;
        check_dominance_by(body, &self.cfg, &mut self.dominators, |block| body.block_insts(block), position)
    }
}
