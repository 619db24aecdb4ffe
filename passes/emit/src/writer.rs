//! Appends machine code or assembly text to a [`Code`].

use crate::relax::LabelLayout;
use crate::tables::{get_landing_pad, get_referenced_global};
use crate::{Label, ModuleAssembly};
use ecsel_codegen::{AddressBase, Context, MBlock, MInst, MachineInstFlags, Mir, PReg, Settings, TerminatorKind};
use ecsel_ir::{Body, Fault, FunctionFlags, GlobalKind, Value};
use ecsel_object::{Cfi, Code, Format, Options, Symbol, write_symbol};
use ecsel_tables::{BitSet, Optional};
use std::fmt::{Arguments, Write};

/// Estimates for the initial size of the code buffer: per instruction, and for the prologue and the epilogue.
const ESTIMATED_INSTRUCTION_BYTES: usize = 5;
const ESTIMATED_FRAME_BYTES: usize = 64;

/// The per-worker scratch memory of the `emit` pass.
#[derive(Default)]
pub struct EmitScratch {
    pub(crate) layout: LabelLayout,
    /// The start, the end and the block of each call. Only recorded if the function has an exception table.
    pub(crate) calls: Vec<(Label, Label, MBlock)>,
    /// The blocks that need a branch target marker, because an indirect jump or the unwinder enters them.
    pub(crate) indirect_targets: BitSet<MBlock>,
    /// The action of each `landingpad`, plus one.
    pub(crate) actions: Optional<ecsel_ir::Inst, u32>,
    /// The symbols to define at labels, once those have their final offsets.
    pub(crate) names: Vec<(Symbol, Label)>,
    pub(crate) lines: crate::lines::Scratch,
    pub(crate) variables: crate::variables::Scratch,
    text: String,
}

/// The output buffer of one function during emission.
pub struct Writer<'a> {
    pub context: &'a Context,
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub body: &'a Body,
    pub mir: &'a Mir,
    pub code: &'a mut Code,
    pub is_text: bool,
    pub(crate) cfi_state: crate::cfi::CfiState,
    pub(crate) scratch: &'a mut EmitScratch,
    /// The number of bytes of `code.bytes` in use. The rest is spare capacity for the encoder.
    pub(crate) len: usize,
    pub(crate) module_assembly: &'a ModuleAssembly,
    /// The assembler state that persists from one inline assembly statement to the next.
    pub(crate) session: Option<Box<ecsel_assembler::Session>>,
    unique_count: usize,
}

impl<'a> Writer<'a> {
    /// Resets `code` and starts emitting the function in `mir`.
    #[expect(clippy::too_many_arguments, reason = "one parameter for each component of the pass")]
    pub fn new(
        context: &'a Context,
        options: &'a Options,
        module_assembly: &'a ModuleAssembly,
        settings: &'a Settings,
        body: &'a Body,
        mir: &'a Mir,
        code: &'a mut Code,
        scratch: &'a mut EmitScratch,
    ) -> Result<Self, Fault> {
        let (function, flags) = (&context.module.globals[mir.function], settings.flags);
        code.reset(mir.function);
        code.align = function.align.unwrap_or_default();
        code.has_frame = flags.contains(FunctionFlags::UWTABLE)
            || !flags.contains(FunctionFlags::NOUNWIND)
            || body.subprogram.is_some();
        code.bytes.resize(ESTIMATED_INSTRUCTION_BYTES * mir.order.len() + ESTIMATED_FRAME_BYTES, 0);
        for entry in mir.pool.ids() {
            code.add_constant(mir.constant(entry));
        }
        let is_invoke = |&block: &MBlock| matches!(mir.blocks.terminator(block), TerminatorKind::Invoke(_));
        if let GlobalKind::Function { personality, .. } = function.kind
            && personality != Value::NONE
            && mir.block_order.iter().any(is_invoke)
        {
            code.exceptions.personality = get_referenced_global(context, body, personality)?;
            code.has_frame = true;
        }

        scratch.layout.reset(mir.blocks.len());
        scratch.calls.clear();
        scratch.names.clear();
        scratch.indirect_targets.reset(0);
        if settings.protect_branches {
            let pads = mir.block_order.iter().copied().filter(is_invoke).map(|block| get_landing_pad(mir, block));
            let labelled = mir.labels.iter().map(|&(_, target)| mir.label_block(target));
            pads.chain(labelled).for_each(|block| _ = scratch.indirect_targets.insert(block));
        }
        let is_text = options.format == Format::Assembly;
        Ok(Writer {
            context,
            options,
            settings,
            body,
            mir,
            code,
            is_text,
            cfi_state: Default::default(),
            scratch,
            len: 0,
            module_assembly,
            session: None,
            unique_count: 0,
        })
    }

    /// Requests a branch target marker in each jump table target.
    pub fn mark_table_targets(&mut self) {
        let targets = self.mir.jump_tables.ids().flat_map(|table| self.mir.table_targets(table));
        targets.for_each(|block| _ = self.scratch.indirect_targets.insert(block));
    }

    /// Returns the register of operand `index` of `inst`.
    #[inline(always)]
    pub fn reg(&self, inst: MInst, index: usize) -> PReg {
        self.mir.operands.reg(self.mir.insts.operands(inst).at(index))
    }

    /// Returns the current offset, before relaxation.
    #[inline]
    pub fn offset(&self) -> u32 {
        self.len as u32
    }

    /// Returns the next `len` bytes, for the caller to fill before it calls [`advance`](Self::advance).
    #[inline]
    pub fn reserve_bytes(&mut self, len: usize) -> &mut [u8] {
        if self.len + len > self.code.bytes.len() {
            self.grow(len);
        }
        &mut self.code.bytes[self.len..self.len + len]
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.code.bytes.resize(2 * self.len + len, 0);
    }

    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    /// Appends `bytes` verbatim.
    #[inline]
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        self.reserve_bytes(bytes.len()).copy_from_slice(bytes);
        self.advance(bytes.len());
    }

    /// Appends a line of text.
    pub fn print(&mut self, line: Arguments) {
        let mut text = std::mem::take(&mut self.scratch.text);
        text.clear();
        writeln!(text, "{line}").expect("writing to a `String` cannot fail");
        self.write_bytes(text.as_bytes());
        self.scratch.text = text;
    }

    #[inline]
    pub fn add_cfi(&mut self, cfi: Cfi) {
        if self.code.has_frame {
            self.code.cfi.push((self.len as u32, cfi));
        }
    }

    /// Returns the symbol of `address_base`, or `None` for a stack address.
    #[inline]
    pub fn get_symbol(&mut self, address_base: AddressBase) -> Option<Symbol> {
        Some(match address_base {
            AddressBase::Global(global) => Symbol::Global(global),
            AddressBase::External(index) => self.code.name(self.mir.externals[index as usize].as_bytes()),
            AddressBase::Pool(entry) => Symbol::Constant(entry.index() as u32),
            AddressBase::JumpTable(table) => Symbol::JumpTable(table.index() as u32),
            AddressBase::BlockAddress(index) => {
                let (function, block) = self.mir.block_addresses[index as usize];
                Symbol::Block(function, block.index() as u32)
            }
            AddressBase::None
            | AddressBase::Slot(_)
            | AddressBase::Incoming
            | AddressBase::Outgoing
            | AddressBase::AboveOutgoing => {
                return None;
            }
        })
    }

    /// Formats `symbol`, `suffix` and `addend` as an expression. With `direct`, it refers to this module's definition
    /// of the symbol.
    pub fn format_symbol_expression(&self, symbol: Symbol, direct: bool, suffix: &str, addend: i64) -> Vec<u8> {
        let mut text = Vec::new();
        write_symbol(&mut text, &self.context.module, self.options, self.code, symbol, direct);
        text.extend_from_slice(suffix.as_bytes());
        if addend != 0 {
            text.extend_from_slice(format!("{addend:+}").as_bytes());
        }
        text
    }

    /// Returns a symbol for `label`, with the name that the label has in assembly.
    pub fn name_label(&mut self, label: Label) -> Symbol {
        let name = self.code.name(self.label_name(label).as_bytes());
        if !self.is_text {
            self.scratch.names.push((name, label));
        }
        name
    }

    /// Returns a string of digits that is unique in this module.
    pub(crate) fn create_unique_id(&mut self) -> String {
        self.unique_count += 1;
        format!("{}{:07}", self.mir.function.index(), self.unique_count)
    }

    /// Returns a label for the start of a call, if the function has an exception table.
    #[inline]
    pub fn start_call(&mut self) -> Option<Label> {
        self.code.exceptions.personality.is_some().then(|| self.mark())
    }

    /// Adds the code from `start` to the current offset to the call site table.
    #[inline]
    pub fn end_call(&mut self, start: Option<Label>, block: MBlock, inst: MInst) {
        if let Some(start) = start {
            let (end, is_invoke) = (self.mark(), self.mir.insts.flags(inst).contains(MachineInstFlags::INVOKE));
            self.scratch.calls.push((start, end, if is_invoke { block } else { MBlock::NONE }));
        }
    }
}
