use super::*;
use crate::{Address, Edge, EdgeRow, MInstRow, PReg, RegClass, Slot};

const DEF: OperandFlags = OperandFlags::DEF;
const USE: OperandFlags = OperandFlags::USE;
const TIED: OperandFlags = OperandFlags::TIED;
const TARGET_OPCODE: MOpcode = MOpcode(MOpcode::FIRST_TARGET);

fn push_operands(mir: &mut Mir, operands: &[(usize, OperandFlags)]) -> Span<MOperand> {
    let span = Span::new(mir.operands.next_id(), operands.len());
    for &(index, flags) in operands {
        mir.operands.push(MOperandRow { vreg: VReg::new(index), flags, reg: PReg::NONE });
    }
    span
}

fn push_instruction(mir: &mut Mir, opcode: MOpcode, operands: &[(usize, OperandFlags)]) {
    let (operands, (flags, address)) = (push_operands(mir, operands), Default::default());
    mir.order.push(mir.insts.push(MInstRow { opcode, variant: 0, flags, operands, imm: 0, address }));
}

/// Appends a block with the instructions since the previous block. Each of `edges` is a successor and its arguments.
fn push_block(mir: &mut Mir, terminator: TerminatorKind, edges: &[(usize, &[(usize, OperandFlags)])]) {
    let (start, block) = (mir.block_order.last().map_or(0, |&previous| mir.blocks.end(previous)), mir.add_block());
    mir.blocks.set_start(block, start);
    mir.blocks.set_end(block, mir.order.len() as u32);
    mir.blocks.set_terminator(block, terminator);
    mir.blocks.set_edges(block, Span::new(mir.edges.next_id(), edges.len()));
    for &(successor, arguments) in edges {
        let arguments = push_operands(mir, arguments);
        mir.edges.push(EdgeRow { to: MBlock::new(successor), probability: 1.0, is_heuristic: false, arguments });
    }
    mir.block_order.push(block);
}

/// ```text
/// b0:     r0 = define; branch r0 to b1, b2(r0)
/// b1:     r1 = op r0 (tied); jump b2(r1)
/// b2(r2): return r2
/// ```
///
/// `r3` is an unused integer register, and `r4` an unused vector register.
fn create_function() -> Mir {
    let mut mir = Mir::default();
    for class in [RegClass::Int; 4].into_iter().chain([RegClass::Vector]) {
        mir.add_vreg(class, 8);
    }
    push_instruction(&mut mir, MOpcode::DEFINE, &[(0, DEF)]);
    push_instruction(&mut mir, TARGET_OPCODE, &[(0, USE)]);
    push_block(&mut mir, TerminatorKind::Branch, &[(1, &[]), (2, &[(0, USE)])]);
    push_instruction(&mut mir, TARGET_OPCODE, &[(1, DEF | TIED), (0, TIED)]);
    push_block(&mut mir, TerminatorKind::Jump, &[(2, &[(1, USE)])]);
    push_instruction(&mut mir, MOpcode::RETURN, &[(2, USE)]);
    push_block(&mut mir, TerminatorKind::Return, &[]);
    let params = push_operands(&mut mir, &[(2, DEF)]);
    mir.blocks.set_params(MBlock::new(2), params);
    mir
}

fn create_allocated_function() -> Mir {
    let mut mir = create_function();
    mir.operands.ids().for_each(|operand| mir.operands.set_reg(operand, PReg::int(0)));
    mir.is_allocated = true;
    mir
}

fn get_operand(mir: &Mir, inst: usize, index: usize) -> MOperand {
    mir.insts.operands(MInst::new(inst)).at(index)
}

fn set_vreg(mir: &mut Mir, inst: usize, index: usize, vreg: usize) {
    mir.operands.set_vreg(get_operand(mir, inst, index), VReg::new(vreg));
}

#[track_caller]
fn assert_rejected(mut mir: Mir, expected: &str, corrupt: impl FnOnce(&mut Mir)) {
    corrupt(&mut mir);
    let message = MirVerifier::default().verify(&mir).expect_err(expected).to_string();
    assert!(message.contains(expected), "expected `{expected}` in `{message}`");
}

#[test]
fn valid_functions_are_accepted() {
    let mut verifier = MirVerifier::default();
    verifier.verify(&create_function()).unwrap();
    verifier.verify(&create_allocated_function()).unwrap();
}

#[test]
fn invalid_block_orders_are_rejected() {
    assert_rejected(create_function(), "does not start with b0", |mir| mir.block_order.swap(0, 1));
    assert_rejected(create_function(), "b1: a second entry", |mir| mir.block_order.push(MBlock::new(1)));
    assert_rejected(create_function(), "b9: a block that does not exist", |mir| mir.block_order.push(MBlock::new(9)));
    assert_rejected(create_function(), "b0: an edge to b1", |mir| _ = mir.block_order.remove(1));
    assert_rejected(create_function(), "b3: an unreachable block", |mir| {
        push_block(mir, TerminatorKind::Unreachable, &[])
    });
    assert_rejected(create_function(), "b2: the range 3..9", |mir| mir.blocks.set_end(MBlock::new(2), 9));
}

#[test]
fn invalid_terminators_are_rejected() {
    let set_terminator =
        |block, terminator| move |mir: &mut Mir| mir.blocks.set_terminator(MBlock::new(block), terminator);
    assert_rejected(create_function(), "b0: the terminator Jump with 2 edges", set_terminator(0, TerminatorKind::Jump));
    assert_rejected(
        create_function(),
        "0 invoking calls",
        set_terminator(0, TerminatorKind::Invoke(ecsel_ir::Inst::new(0))),
    );
    assert_rejected(create_function(), "which is not the terminator", set_terminator(2, TerminatorKind::Unreachable));
    assert_rejected(create_function(), "Return without an instruction", |mir| mir.blocks.set_end(MBlock::new(2), 3));
    assert_rejected(create_function(), "that is not an edge of the block", |mir| {
        mir.table_entries.push(Edge::new(2));
        let table = mir.jump_tables.push(0..1);
        mir.blocks.set_terminator(MBlock::new(0), TerminatorKind::Table(table));
    });
}

#[test]
fn mismatched_edge_arguments_are_rejected() {
    assert_rejected(create_function(), "b1: 0 arguments for the 1 parameters of b2", |mir| {
        mir.edges.set_arguments(Edge::new(2), Span::default());
    });
    assert_rejected(create_function(), "which has another class", |mir| {
        mir.vregs.set_class(VReg::new(2), RegClass::Vector)
    });
}

#[test]
fn ssa_violations_are_rejected() {
    assert_rejected(create_function(), "b1: a second definition", |mir| set_vreg(mir, 2, 0, 0));
    assert_rejected(create_function(), "which has no definition", |mir| set_vreg(mir, 3, 0, 3));
    assert_rejected(create_function(), "does not dominate", |mir| set_vreg(mir, 3, 0, 1));
    assert_rejected(create_function(), "does not dominate", |mir| mir.order.swap(0, 1));
    assert_rejected(create_function(), "b1: a second occurrence", |mir| mir.order[2] = MInst::new(1));
}

#[test]
fn invalid_operands_are_rejected() {
    assert_rejected(create_function(), "which does not exist", |mir| set_vreg(mir, 1, 0, 9));
    assert_rejected(create_function(), "in different classes", |mir| set_vreg(mir, 2, 1, 4));
    assert_rejected(create_function(), "1 tied definitions and 0 tied uses", |mir| {
        mir.operands.set_flags(get_operand(mir, 2, 1), USE);
    });
    assert_rejected(create_function(), "without a physical register", |mir| {
        mir.operands.set_flags(get_operand(mir, 3, 0), OperandFlags::FIXED);
    });
    assert_rejected(create_function(), "the address Slot", |mir| {
        mir.insts.set_address(MInst::new(2), Address::new(AddressBase::Slot(Slot::new(0)), 0));
    });
}

#[test]
fn invalid_physical_registers_are_rejected() {
    let set_register = |reg| move |mir: &mut Mir| mir.operands.set_reg(get_operand(mir, 2, 0), reg);
    assert_rejected(create_allocated_function(), "without a physical register", set_register(PReg::NONE));
    assert_rejected(create_allocated_function(), "not of class Int", set_register(PReg::vector(0)));
    assert_rejected(create_allocated_function(), "in different registers", set_register(PReg::int(1)));
}
