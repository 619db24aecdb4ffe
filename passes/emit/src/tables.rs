//! The tables that refer to final code offsets: jump tables, block addresses, and the exception table.

use crate::{EmitScratch, Label, Writer};
use ecsel_codegen::{Context, MBlock, Mir, TerminatorKind};
use ecsel_ir::{Body, Constant, Fault, Global, Value};
use ecsel_object::{CallSite, Clause, Code, Symbol, SymbolDirective};

pub(crate) fn get_landing_pad(mir: &Mir, block: MBlock) -> MBlock {
    mir.edges.to(mir.blocks.edges(block).at(1))
}

/// Returns the global whose address is the constant `value`; `Global::NONE` for null.
pub(crate) fn get_referenced_global(context: &Context, body: &Body, value: Value) -> Result<Global, Fault> {
    match (value.as_global(), body.constant(value, &context.module)) {
        (Some(global), _) => Ok(global),
        (None, Some(Constant::Scalar(0) | Constant::Zero)) => Ok(Global::NONE),
        _ => Err(Fault::unsupported("a personality or an exception type that is not the address of a global")),
    }
}

impl Writer<'_> {
    pub(crate) fn emit_offset_tables(&mut self) -> Result<(), Fault> {
        let mir = self.mir;
        let (code, EmitScratch { layout, calls, actions, names, .. }) = (&mut *self.code, &mut *self.scratch);
        // An unreachable jump table or label may refer to a block that was never emitted.
        let offset = |label: Label| layout.offset(label).unwrap_or(0);
        for table in mir.jump_tables.ids() {
            let symbol = code.add_jump_table(mir.table_targets(table).map(|block| offset(block.into())));
            debug_assert_eq!(symbol, Symbol::JumpTable(table.index() as u32));
        }
        code.labels
            .extend(mir.labels.iter().map(|&(name, to)| (name.index() as u32, offset(mir.label_block(to).into()))));
        code.labels.extend(self.body.labels.iter().map(|&(name, _)| (name.index() as u32, 0)));
        code.labels.sort_by_key(|label| label.0);
        code.labels.dedup_by_key(|label| label.0);
        let define_at = |label| SymbolDirective::Define(Symbol::Text, offset(label).into());
        code.symbol_directives.extend(names.iter().map(|&(name, label)| (name, define_at(label))));
        if code.exceptions.personality.is_none() {
            return Ok(());
        }

        actions.clear();
        for &value in &mir.type_infos {
            code.exceptions.type_infos.push(get_referenced_global(self.context, self.body, value)?);
        }
        for &(start, end, block) in calls.iter() {
            let mut site = CallSite { start: offset(start), end: offset(end), pad: 0, action: 0 };
            if let Some(TerminatorKind::Invoke(pad)) = block.get().map(|block| mir.blocks.terminator(block)) {
                if actions.get(pad) == 0 {
                    actions.set(pad, 1 + add_actions(self.context, self.body, pad, code)?);
                }
                (site.pad, site.action) = (offset(get_landing_pad(mir, block).into()), actions.get(pad) - 1);
            }
            code.exceptions.add_call(site);
        }
        Ok(())
    }
}

/// Adds the clauses of the `landingpad` instruction `pad` to the exception table, and returns its action.
fn add_actions(context: &Context, body: &Body, pad: ecsel_ir::Inst, code: &mut Code) -> Result<u32, Fault> {
    let (module, exceptions) = (&context.module, &mut code.exceptions);
    let mut type_id = |value| {
        let (global, type_infos) = (get_referenced_global(context, body, value)?, &mut exceptions.type_infos);
        let position = type_infos.iter().position(|&other| other == global).unwrap_or_else(|| {
            type_infos.push(global);
            type_infos.len() - 1
        });
        Ok::<_, Fault>(position as u32 + 1)
    };
    // The type ids of each clause, and whether it is a filter.
    let mut clauses = Vec::new();
    for value in body.operand_values(pad) {
        let ty = body.type_of(value, module);
        let ids: Result<Vec<_>, _> = match body.constant(value, module) {
            Some(Constant::Aggregate(members)) => members.iter().map(|&member| type_id(member)).collect(),
            _ if ty.is_aggregate() => (0..module.types.member_count(ty).min(1)).map(|_| type_id(Value::NULL)).collect(),
            _ => type_id(value).map(|id| vec![id]),
        };
        clauses.push((ids?, ty.is_aggregate()));
    }
    let clauses =
        clauses.iter().map(|(ids, is_filter)| if *is_filter { Clause::Filter(ids) } else { Clause::Catch(ids[0]) });
    Ok(exceptions.add_actions(clauses.chain((body.insts.payload(pad) & 1 != 0).then_some(Clause::Cleanup))))
}
