//! Symbolic addresses, which are resolved by frame layout or by the linker.

use crate::Slot;
use ecsel_ir::Global;

ecsel_tables::id! {
    /// An entry of a function's constant pool.
    pub PoolEntry
}

ecsel_tables::id! {
    /// A jump table of a function.
    pub JumpTable
}

/// The symbolic base of an address: a frame index, a global, a constant pool entry and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AddressBase {
    #[default]
    None,
    Slot(Slot),
    /// The first stack argument of this function.
    Incoming,
    /// The first stack argument of an outgoing call.
    Outgoing,
    /// The end of the outgoing argument area, where dynamic `alloca`s start.
    AboveOutgoing,
    Global(Global),
    /// An external symbol, by its index in [`Mir::externals`](crate::Mir).
    External(u32),
    Pool(PoolEntry),
    JumpTable(JumpTable),
    /// A `blockaddress`, by its index in [`Mir::block_addresses`](crate::Mir).
    BlockAddress(u32),
}

impl AddressBase {
    /// Whether the address is at a fixed offset from the stack pointer or the frame pointer.
    #[inline]
    pub fn is_stack(self) -> bool {
        matches!(self, Self::Slot(_) | Self::Incoming | Self::Outgoing | Self::AboveOutgoing)
    }

    /// Encodes `self` and `offset` as the payload of an `Address` node.
    #[inline]
    pub fn pack(self, offset: i32) -> u64 {
        let (tag, index) = match self {
            Self::None => (0, 0),
            Self::Slot(slot) => (1, slot.index()),
            Self::Incoming => (2, 0),
            Self::Outgoing => (3, 0),
            Self::AboveOutgoing => (4, 0),
            Self::Global(global) => (5, global.index()),
            Self::External(index) => (6, index as usize),
            Self::Pool(entry) => (7, entry.index()),
            Self::JumpTable(table) => (8, table.index()),
            Self::BlockAddress(index) => (9, index as usize),
        };
        u64::from(offset as u32) << 32 | (index as u64) << 4 | tag
    }

    #[inline]
    pub fn unpack(payload: u64) -> (Self, i32) {
        let index = payload as u32 >> 4;
        let address_base = match payload & 15 {
            1 => Self::Slot(Slot::new(index as usize)),
            2 => Self::Incoming,
            3 => Self::Outgoing,
            4 => Self::AboveOutgoing,
            5 => Self::Global(Global::new(index as usize)),
            6 => Self::External(index),
            7 => Self::Pool(PoolEntry::new(index as usize)),
            8 => Self::JumpTable(JumpTable::new(index as usize)),
            9 => Self::BlockAddress(index),
            _ => Self::None,
        };
        (address_base, (payload >> 32) as i32)
    }
}

/// The memory operand or call target of a machine instruction: `address_base + offset + base register + index register
/// * scale`.
///
/// The base and index registers, if present, are the instruction's last operands, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub address_base: AddressBase,
    pub offset: i32,
    pub has_base_register: bool,
    /// Zero if there is no index register.
    pub scale: u8,
    /// Target-defined: the symbol access mode (for example through the GOT), or the segment.
    pub mode: u8,
}

impl Address {
    #[inline]
    pub fn new(address_base: AddressBase, offset: i32) -> Self {
        Self { address_base, offset, ..Self::default() }
    }
}
