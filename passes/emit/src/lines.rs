//! Builds the line table, and records the code offset of each machine IR position.

use crate::{Label, Writer};
use ecsel_codegen::{MBlock, MInst};
use ecsel_ir::{Body, Inst, Location, LocationRow};
use ecsel_object::{DebugInfo, InlineSite, LineEntry, SourcePosition};
use ecsel_tables::Optional;

#[derive(Default)]
pub(crate) struct Scratch {
    /// The inline site of each location that has been converted.
    sites: Optional<Location, InlineSite>,
    /// The merged locations of instructions that tail merging has combined.
    merged: Optional<MInst, Option<LocationRow>>,
    /// The start of each position's code, in code order. No variable is available at position zero.
    pub position_starts: Vec<(u32, Label)>,
}

impl Scratch {
    /// Returns the inline site of the call at `location`. Adds it and its enclosing sites to `info` if they are new.
    pub fn get_or_create_site(&mut self, body: &Body, info: &mut DebugInfo, location: Location) -> InlineSite {
        let first = info.sites.len();
        let mut next = location;
        while next.is_some() && self.sites.get(next).is_none() {
            let LocationRow { line, column, scope, inlined_at } = body.locations.row(next);
            let site = info.sites.push(SourcePosition {
                line,
                column,
                scope,
                inlined_at: InlineSite::new(info.sites.len() + 1),
            });
            self.sites.set(std::mem::replace(&mut next, inlined_at), site);
        }
        let get_site =
            |location: Location| location.get().map_or(InlineSite::NONE, |location| self.sites.get(location));
        if let Some(outermost) = (first..info.sites.len()).next_back() {
            info.sites[InlineSite::new(outermost)].inlined_at = get_site(next);
        }
        get_site(location)
    }
}

/// Returns the merged location of code that originates from both `a` and `b`.
fn merge_locations(body: &Body, mut a: LocationRow, mut b: LocationRow) -> LocationRow {
    while a.inlined_at != b.inlined_at {
        // A location has a higher id than its `inlined_at`.
        let inner = if a.inlined_at.get() > b.inlined_at.get() { &mut a } else { &mut b };
        *inner = body.locations.row(inner.inlined_at);
    }
    match a.line == b.line && a.scope == b.scope {
        true => LocationRow { column: if a.column == b.column { a.column } else { 0 }, ..a },
        false => LocationRow { line: 0, column: 0, ..a },
    }
}

impl Writer<'_> {
    #[inline]
    pub(crate) fn start_lines(&mut self) {
        if self.body.subprogram.is_none() {
            return;
        }
        self.code.debug.subprogram = self.body.subprogram;
        let Scratch { sites, merged, position_starts } = &mut self.scratch.lines;
        sites.clear();
        merged.clear();
        position_starts.clear();
        for &(kept, dropped) in &self.mir.debug.merged {
            let row = self
                .get_machine_location(kept)
                .zip(self.get_machine_location(dropped))
                .map(|(a, b)| merge_locations(self.body, a, b));
            self.scratch.lines.merged.set(kept, row);
        }
        self.start_block(self.mir.block_order[0]);
    }

    fn get_ir_location(&self, origin: Inst) -> Option<LocationRow> {
        Some(self.body.locations.row(self.body.location.get(origin.get()?).get()?))
    }

    fn get_machine_location(&self, inst: MInst) -> Option<LocationRow> {
        self.scratch.lines.merged.get(inst).or_else(|| self.get_ir_location(self.mir.origin.get(inst)))
    }

    /// Starts `block` with line zero, so that it does not inherit the line of the preceding block.
    #[inline]
    pub(crate) fn start_block(&mut self, block: MBlock) {
        if self.body.subprogram.is_none() {
            return;
        }
        self.record_position(
            self.mir.block_insts(block).first().map_or(0, |&first| self.mir.debug.positions.get(first)),
        );
        if block != self.mir.block_order[0] {
            self.add_line(LocationRow { line: 0, column: 0, scope: self.body.subprogram, inlined_at: Location::NONE });
        }
    }

    /// Sets the source location and the position of the following code to those of `inst`.
    #[inline]
    pub fn set_source_location(&mut self, inst: MInst) {
        if self.body.subprogram.is_some() {
            self.record_position(self.mir.debug.positions.get(inst));
            self.get_machine_location(inst).into_iter().for_each(|row| self.add_line(row));
        }
    }

    /// Like `set_source_location`, for a return or a tail call. An epilogue overwrites registers, so variables become
    /// unavailable.
    #[inline]
    pub(crate) fn set_return_location(&mut self, inst: MInst, is_framed: bool) {
        self.set_source_location(inst);
        if is_framed {
            self.record_position(0);
        }
    }

    /// Sets the location of the jump that ends `block`. Returns whether it is a statement that needs an instruction for
    /// a breakpoint.
    #[inline]
    pub(crate) fn set_jump_location(&mut self, block: MBlock) -> bool {
        if self.body.subprogram.is_none() {
            return false;
        }
        let last = self.mir.block_insts(block).last().map_or(0, |&last| self.mir.debug.positions.get(last));
        self.record_position(if last == 0 { 0 } else { last + 1 });
        let terminator = self.mir.debug.terminators.get(block);
        let Some(row) = self.get_ir_location(terminator).filter(|_| !self.settings.optimize) else { return false };
        self.add_line(row);
        row.line != 0 && (self.mir.block_insts(block).is_empty() || self.body.insts.previous(terminator).is_none())
    }

    #[inline]
    fn record_position(&mut self, position: u32) {
        if !self.mir.debug.positions.is_empty() {
            let label = self.mark();
            self.scratch.lines.position_starts.push((position, label));
        }
    }

    fn add_line(&mut self, LocationRow { line, column, scope, inlined_at }: LocationRow) {
        let (offset, info) = (self.len as u32, &mut self.code.debug);
        let point = SourcePosition {
            line,
            column,
            scope,
            inlined_at: self.scratch.lines.get_or_create_site(self.body, info, inlined_at),
        };
        // A row that covers no code is replaced.
        info.lines.pop_if(|last| last.offset == offset);
        if info.lines.last().is_none_or(|last| last.point != point) {
            info.lines.push(LineEntry { offset, point });
        }
    }
}
