//! A function's exception table (LSDA), in the format that the personality routines of C, C++ and Rust share.
//!
//! The header is followed by the call-site table, the action table, the type table in reverse order, and the exception
//! specifications.

use crate::unwind::INDIRECT;
use crate::{Reloc, RelocKind, Symbol, write_signed, write_unsigned};
use ecsel_ir::Global;
use gimli::constants::{DW_EH_PE_omit, DW_EH_PE_uleb128};
use gimli::leb128::write::uleb128_size;
use std::ops::Range;

/// A clause of a landing pad. A type id is a one-based index into [`Exceptions::type_infos`].
#[derive(Clone, Copy, Debug)]
pub enum Clause<'a> {
    Catch(u32),
    Filter(&'a [u32]),
    Cleanup,
}

/// A code range whose calls share a landing pad and an action.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub start: u32,
    pub end: u32,
    /// The offset of the landing pad, or zero to continue unwinding.
    pub pad: u32,
    /// From [`Exceptions::add_actions`]; zero without a landing pad.
    pub action: u32,
}

#[derive(Debug, Default)]
pub struct Exceptions {
    /// [`Global::NONE`] if the function needs no table.
    pub personality: Global,
    /// [`Global::NONE`] catches everything.
    pub type_infos: Vec<Global>,
    pub(crate) call_sites: Vec<CallSite>,
    pub(crate) actions: Vec<u8>,
    pub(crate) filters: Vec<u8>,
    /// The byte range of each action chain in `actions`.
    chains: Vec<Range<usize>>,
}

impl Exceptions {
    /// The number of recent chains that are searched for a duplicate.
    const SEARCH_WINDOW: usize = 16;

    pub(crate) fn clear(&mut self) {
        self.personality = Global::NONE;
        self.type_infos.clear();
        self.call_sites.clear();
        self.actions.clear();
        self.filters.clear();
        self.chains.clear();
    }

    /// Adds a call site. Every call that may unwind must be added, in code order: unwinding through a missing one
    /// terminates the program.
    pub fn add_call(&mut self, site: CallSite) {
        match self.call_sites.last_mut() {
            Some(last) if (last.pad, last.action) == (site.pad, site.action) => last.end = site.end,
            _ => self.call_sites.push(site),
        }
    }

    /// Adds the action chain for `clauses`, in which a cleanup must be last, and returns the value for
    /// [`CallSite::action`].
    pub fn add_actions<'a>(&mut self, clauses: impl IntoIterator<Item = Clause<'a>>) -> u32 {
        let start = self.actions.len();
        for clause in clauses {
            let selector = match clause {
                Clause::Cleanup if self.actions.len() == start => break,
                Clause::Cleanup => 0,
                Clause::Catch(id) => id.into(),
                Clause::Filter(ids) => {
                    let selector = -1 - self.filters.len() as i64;
                    ids.iter().chain(&[0]).for_each(|&id| write_unsigned(&mut self.filters, id.into()));
                    selector
                }
            };
            write_signed(&mut self.actions, selector);
            // The displacement to the next action record, which is adjacent.
            self.actions.push(1);
        }
        let Some(link) = self.actions[start..].last_mut() else { return 0 };
        *link = 0;
        let mut recent = self.chains.iter().rev().take(Self::SEARCH_WINDOW);
        if let Some(duplicate) = recent.find(|&chain| self.actions[chain.clone()] == self.actions[start..]) {
            self.actions.truncate(start);
            return duplicate.start as u32 + 1;
        }
        self.chains.push(start..self.actions.len());
        start as u32 + 1
    }

    pub(crate) fn has_types(&self) -> bool {
        !self.type_infos.is_empty() || !self.filters.is_empty()
    }

    /// Appends the LSDA to `out`. The relocation offsets are relative to its start.
    pub(crate) fn write(&self, out: &mut Vec<u8>, relocs: &mut Vec<Reloc>) {
        let start = out.len();
        let fields = || {
            self.call_sites
                .iter()
                .flat_map(|site| [site.start, site.end - site.start, site.pad, site.action])
                .map(u64::from)
        };
        let sites_len: usize = fields().map(uleb128_size).sum();
        out.extend_from_slice(&[DW_EH_PE_omit.0, if self.has_types() { INDIRECT } else { DW_EH_PE_omit.0 }]);
        if self.has_types() {
            let to_types_end = 1 + uleb128_size(sites_len as u64) + sites_len + self.actions.len();
            write_unsigned(out, (to_types_end + 4 * self.type_infos.len()) as u64);
        }
        out.push(DW_EH_PE_uleb128.0);
        write_unsigned(out, sites_len as u64);
        fields().for_each(|field| write_unsigned(out, field));
        out.extend_from_slice(&self.actions);
        for &type_info in self.type_infos.iter().rev() {
            if type_info.is_some() {
                let (offset, symbol) = ((out.len() - start) as u32, Symbol::PointerTo(type_info));
                relocs.push(Reloc { offset, kind: RelocKind::Relative(4), symbol, addend: 0 });
            }
            out.extend_from_slice(&[0; 4]);
        }
        out.extend_from_slice(&self.filters);
    }
}
