//! A function as a Graphviz graph: its blocks with their instructions, or its DAG.
//!
//! Every label is a quoted string, so no name in the input is parsed as DOT syntax.

use super::{Form, View};
use ecsel_codegen::{
    Edge, MBlock, Node, Op, SdValue, TerminatorKind, get_live_nodes, print_block, print_operand, print_operation,
};
use ecsel_ir::{Opcode, Type};
use ecsel_tables::BitSet;
use std::fmt::{Result, Write};

/// A longer line of a label is truncated.
const MAX_LINE_CHARS: usize = 90;

/// Quotes `text` as a label. `end` is the escape sequence that ends and aligns each line.
fn format_label(text: &str, end: &str) -> String {
    let line = |line: &str| {
        let mut shown: String = line.chars().take(MAX_LINE_CHARS).collect();
        shown.extend((shown.len() < line.len()).then_some('…'));
        shown.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;") + end
    };
    format!("\"{}\"", String::from_iter(text.lines().map(line)))
}

pub(super) fn draw(view: View, pass: &str) -> String {
    let title = format!("@{} after {pass}", view.job.module.name(view.body.function).escape_ascii());
    let mut out = format!(
        "digraph {{\n  graph [label={}, labelloc=t, fontname=monospace, compound=true]\n",
        format_label(&title, "\\n")
    );
    out += "  node [shape=box, fontname=monospace, fontsize=10]\n  edge [fontname=monospace, fontsize=9]\n";
    let drawn = match view.form {
        Form::Ir | Form::InlinedIr => write_ir_blocks(&mut out, view),
        Form::Dag => write_dag(&mut out, view),
        Form::Selected | Form::Machine => write_machine_blocks(&mut out, view),
    };
    drawn.expect("writing to a `String` cannot fail");
    out + "}\n"
}

fn write_ir_blocks(out: &mut String, View { job, body, .. }: View) -> Result {
    for block in body.blocks.ids().filter(|&block| body.blocks.last(block).is_some()) {
        let text = ecsel_printer::block(&job.module, body, block).to_string();
        writeln!(out, "  b{} [label={}]", block.index(), format_label(&text, "\\l"))?;
        for (position, target) in body.successors(block).enumerate() {
            let style = match (body.insts.opcode(body.blocks.last(block)), position) {
                (Opcode::CondBr, 0) => "label=\" true\"",
                (Opcode::CondBr, _) => "label=\" false\"",
                (Opcode::Switch, 0) => "label=\" default\"",
                (Opcode::Invoke, 1) => "label=\" unwind\", style=dashed",
                _ => "",
            };
            writeln!(out, "  b{} -> b{} [{style}]", block.index(), target.index())?;
        }
    }
    Ok(())
}

/// The label of an edge of the machine CFG.
fn get_edge_label(exit: TerminatorKind, position: usize) -> &'static str {
    match (exit, position) {
        (TerminatorKind::Branch, 0) => " taken",
        (TerminatorKind::Invoke(_), 1) => " unwind",
        _ => "",
    }
}

fn write_machine_blocks(out: &mut String, view: View) -> Result {
    let View { job, mir, .. } = view;
    for &block in &mir.block_order {
        let mut text = String::new();
        print_block(&mut text, &job.module, mir, job.target, block, &view.machine_insts(block))?;
        writeln!(out, "  b{} [label={}]", block.index(), format_label(&text, "\\l"))?;
        for (position, target) in mir.successors(block).enumerate() {
            let name = get_edge_label(mir.blocks.terminator(block), position);
            writeln!(out, "  b{} -> b{} [label=\"{name}\"]", block.index(), target.index())?;
        }
    }
    Ok(())
}

/// One cluster for each block. Value edges are solid, and chain edges dashed. Constants, addresses and the values of
/// other blocks are printed inline.
fn write_dag(out: &mut String, view: View) -> Result {
    let View { dag, mir, .. } = view;
    let is_drawn = |node: Node| dag.nodes.op(node) != Op::Arguments || dag.operand_count(node.into()) > 0;
    for &block in &mir.block_order {
        let number = block.index();
        writeln!(
            out,
            "  subgraph cluster{number} {{\n    graph [label=b{number}, labeljust=l, color=gray60, style=rounded]"
        )?;
        // Two invisible nodes keep a block's nodes between its incoming and outgoing edges.
        writeln!(out, "    top{number} [shape=point, style=invis]\n    end{number} [shape=point, style=invis]")?;
        writeln!(out, "    top{number} -> end{number} [style=invis]")?;
        for node in get_live_nodes(dag, block).filter(|&node| is_drawn(node)) {
            write_dag_node(out, view, block, node)?;
            writeln!(out, "    top{number} -> t{} -> end{number} [style=invis, weight=0]", node.index())?;
        }
        writeln!(out, "  }}")?;
    }
    let mut visited = BitSet::default();
    for &block in &mir.block_order {
        visited.insert(block);
        for (position, target) in mir.successors(block).enumerate() {
            let (from, to, name) =
                (block.index(), target.index(), get_edge_label(mir.blocks.terminator(block), position));
            if !visited.contains(target) {
                let ends = format!("ltail=cluster{from}, lhead=cluster{to}, minlen=2");
                writeln!(out, "  end{from} -> top{to} [{ends}, label=\"{name}\", color=gray50, penwidth=2]")?;
            } else {
                writeln!(out, "  back{from}_{position} [shape=plaintext, label=\"back to b{to}\", fontcolor=gray30]")?;
                writeln!(
                    out,
                    "  end{from} -> back{from}_{position} [ltail=cluster{from}, minlen=2, label=\"{name}\", color=gray50, penwidth=2]"
                )?;
            }
        }
    }
    Ok(())
}

fn write_dag_node(out: &mut String, View { job, dag, mir, .. }: View, block: MBlock, node: Node) -> Result {
    let (value, op) = (SdValue::from(node), dag.nodes.op(node));
    let mut text = if dag.ty(value) == Type::VOID { String::new() } else { format!("{value:?}: {}\n", dag.ty(value)) };
    match op {
        Op::Arguments => write!(text, "to b{}:", mir.edges.to(Edge::new(dag.payload(value) as usize)).index())?,
        _ => print_operation(&mut text, dag, node, job.target)?,
    }
    for (position, operand) in dag.operands(value).enumerate() {
        text.push_str(if position == 0 { " " } else { ", " });
        print_operand(&mut text, &job.module, dag, mir, operand)?;
    }
    let color = if op.is_chained() { "#dbe9f6" } else { "#f7f3e3" };
    writeln!(out, "    t{} [label={}, style=filled, fillcolor=\"{color}\"]", node.index(), format_label(&text, "\\n"))?;
    let chain = Some(dag.nodes.chain(node)).filter(|&chain| chain != SdValue::NONE);
    for input in dag.operands(value).chain(chain).filter(|&input| !dag.op(input).is_leaf()) {
        if dag.nodes.block(input.node()) == block {
            let style = match dag.ty(input) {
                _ if input.is_chain() => "style=dashed, color=\"#0072b2\"",
                Type::TOKEN => "style=bold, color=\"#d55e00\"",
                _ => "",
            };
            writeln!(out, "    t{} -> t{} [{style}]", input.node().index(), node.index())?;
        }
    }
    Ok(())
}
