//! Prints the DAG and the machine IR as text, for `--print-after` and for tests.

use crate::{
    AddressBase, Dag, MBlock, MInst, MOpcode, MOperand, MachineInstFlags, Mir, Node, Op, OperandFlags, PReg, RegClass,
    SdValue,
};
use ecsel_ir::Module;
use std::fmt::{Result, Write};

/// The names of a target's registers and opcodes.
pub trait MirPrinterNames {
    fn get_register_name(&self, reg: PReg) -> &'static str;
    fn get_opcode_name(&self, opcode: MOpcode, variant: u16) -> String;
}

fn print_address_base(out: &mut String, module: &Module, mir: &Mir, address_base: AddressBase, offset: i32) -> Result {
    match address_base {
        AddressBase::None => {}
        AddressBase::Global(global) => write!(out, "@{}", module.name(global).escape_ascii())?,
        AddressBase::External(index) => write!(out, "@{}", mir.externals[index as usize])?,
        AddressBase::Slot(slot) => write!(out, "slot{}", slot.index())?,
        _ => write!(out, "{address_base:?}")?,
    }
    if offset == 0 { Ok(()) } else { write!(out, "{offset:+}") }
}

/// Prints `value` inline if it is a constant or an address, and as the name of a node's result otherwise.
pub fn print_operand(out: &mut String, module: &Module, dag: &Dag, mir: &Mir, value: SdValue) -> Result {
    match (dag.signed_constant(value), dag.address(value)) {
        (Some(number), _) => write!(out, "{number}"),
        (_, Some((base, offset))) => print_address_base(out, module, mir, base, offset),
        _ if dag.op(value) == Op::Bytes => write!(out, "{:02x?}", dag.constant_bytes(value)),
        _ if dag.op(value) == Op::Undef => write!(out, "undef"),
        _ => write!(out, "{value:?}"),
    }
}

fn print_terminator(out: &mut String, mir: &Mir, block: MBlock, names: &dyn MirPrinterNames) -> Result {
    write!(out, "  {:?}", mir.blocks.terminator(block))?;
    for edge in mir.blocks.edges(block).iter() {
        write!(out, " b{}", mir.edges.to(edge).index())?;
        print_register_operands(out, mir, mir.edges.arguments(edge).iter(), names)?;
    }
    writeln!(out)
}

/// Returns the nodes of `block`, except erased ones, which remain as token factors without operands.
pub fn get_live_nodes(dag: &Dag, block: MBlock) -> impl Iterator<Item = Node> {
    let is_removed = |node: Node| dag.nodes.op(node) == Op::TokenFactor && dag.operand_count(node.into()) == 0;
    dag.block_nodes(block).iter().copied().filter(move |&node| !is_removed(node))
}

/// Prints the operation and the payload of `node`, without its operands.
pub fn print_operation(out: &mut String, dag: &Dag, node: Node, names: &dyn MirPrinterNames) -> Result {
    let (result, op) = (SdValue::from(node), dag.nodes.op(node));
    out.push_str(op.name());
    match op {
        Op::ICmp | Op::FCmp => write!(out, " {}", dag.predicate(result).name()),
        Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg => {
            let memory = dag.memory(result);
            write!(out, "<{}, align {}, {:?}>", memory.ty, memory.align.bytes(), memory.extension)
        }
        Op::Shuffle => write!(out, " {:?}", dag.mask(result)),
        Op::Result => write!(out, " {}", names.get_register_name(PReg(dag.payload(result) as u8))),
        _ if dag.payload(result) != 0 => write!(out, "<{:#x}>", dag.payload(result)),
        _ => Ok(()),
    }
}

/// Prints the DAG of a function, one node per line.
pub fn print_dag(out: &mut String, module: &Module, dag: &Dag, mir: &Mir, names: &dyn MirPrinterNames) -> Result {
    writeln!(out, "dag @{}", module.name(mir.function).escape_ascii())?;
    for &block in &mir.block_order {
        writeln!(out, "b{}:", block.index())?;
        for node in get_live_nodes(dag, block) {
            let result = SdValue::from(node);
            write!(out, "  {result:?}: {} = ", dag.ty(result))?;
            print_operation(out, dag, node, names)?;
            for (position, operand) in dag.operands(result).enumerate() {
                out.push_str(if position == 0 { " " } else { ", " });
                print_operand(out, module, dag, mir, operand)?;
            }
            if dag.nodes.chain(node) != SdValue::NONE {
                write!(out, " after {:?}", dag.nodes.chain(node))?;
            }
            writeln!(out)?;
        }
        print_terminator(out, mir, block, names)?;
    }
    Ok(())
}

fn print_register_operands(
    out: &mut String,
    mir: &Mir,
    list: impl Iterator<Item = MOperand>,
    names: &dyn MirPrinterNames,
) -> Result {
    for operand in list {
        let row = mir.operands.row(operand);
        out.push_str(if row.flags.contains(OperandFlags::DEF) { " =" } else { " " });
        if let Some(vreg) = row.vreg.get() {
            write!(out, "{}{}", if mir.vregs.class(vreg) == RegClass::Int { 'r' } else { 'v' }, vreg.index())?;
        }
        if row.reg.is_some() {
            write!(out, ":{}", names.get_register_name(row.reg))?;
        }
    }
    Ok(())
}

fn print_instruction(out: &mut String, module: &Module, mir: &Mir, inst: MInst, names: &dyn MirPrinterNames) -> Result {
    let row = mir.insts.row(inst);
    match ["define", "copy", "spill", "reload", "return"].get(usize::from(row.opcode.0)) {
        Some(name) => write!(out, "  {name}")?,
        None => write!(out, "  {}", names.get_opcode_name(row.opcode, row.variant))?,
    }
    print_register_operands(out, mir, row.operands.iter(), names)?;
    if row.flags.contains(MachineInstFlags::MEMORY) || row.address.address_base != AddressBase::None {
        out.push_str(" [");
        print_address_base(out, module, mir, row.address.address_base, row.address.offset)?;
        if row.address.scale != 0 {
            write!(out, " *{}", row.address.scale)?;
        }
        out.push(']');
    }
    if row.imm != 0 && !row.flags.contains(MachineInstFlags::CLOBBERS) {
        write!(out, " ${}", row.imm)?;
    }
    writeln!(out)
}

/// Prints the machine IR of a function: its rematerializable constants, then each block with the instructions that
/// `insts` returns for it.
pub fn print_blocks(
    out: &mut String,
    module: &Module,
    mir: &Mir,
    names: &dyn MirPrinterNames,
    insts: impl Fn(MBlock) -> Vec<MInst>,
) -> Result {
    writeln!(out, "mir @{}", module.name(mir.function).escape_ascii())?;
    for remat_inst in mir.vregs.ids().filter_map(|vreg| mir.vregs.remat_inst(vreg).get()) {
        print_instruction(out, module, mir, remat_inst, names)?;
    }
    mir.block_order.iter().try_for_each(|&block| print_block(out, module, mir, names, block, &insts(block)))
}

/// Prints `block` with the instructions `insts`.
pub fn print_block(
    out: &mut String,
    module: &Module,
    mir: &Mir,
    names: &dyn MirPrinterNames,
    block: MBlock,
    insts: &[MInst],
) -> Result {
    write!(out, "b{}:", block.index())?;
    print_register_operands(out, mir, mir.blocks.params(block).iter(), names)?;
    writeln!(out, " ; frequency {:.3}", mir.blocks.frequency(block))?;
    insts.iter().try_for_each(|&inst| print_instruction(out, module, mir, inst, names))?;
    print_terminator(out, mir, block, names)
}
