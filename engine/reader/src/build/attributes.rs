//! Decodes enum attributes: each is recorded, dropped as a hint, or rejected.

use super::{Result, ensure, types};
use ahash::RandomState;
use ecsel_ir::*;
use std::collections::HashMap;
use std::sync::LazyLock;

use Effect::*;
pub(crate) use ecsel_ir::AttributeEffect as Effect;

/// An attribute's name and effect.
pub(crate) type Attribute = (&'static str, Effect);

pub(crate) fn numbered(number: u64) -> Option<Attribute> {
    ENUM_ATTRIBUTES.get((number as usize).checked_sub(1)?).copied()
}

pub(crate) fn named(name: &[u8]) -> Option<Attribute> {
    static BY_NAME: LazyLock<HashMap<&[u8], Attribute, RandomState>> =
        LazyLock::new(|| ENUM_ATTRIBUTES.iter().map(|&attribute| (attribute.0.as_bytes(), attribute)).collect());
    BY_NAME.get(name).copied()
}

/// The attributes of one parameter, result or function while they are being parsed.
#[derive(Clone, Default)]
pub(crate) struct AttributeSet {
    pub param: ParamAttributes,
    pub function: FunctionAttributes,
}

impl AttributeSet {
    /// Adds an attribute. `number` is its integer argument in bitcode encoding, and `ty` is its type argument or void.
    pub fn add(&mut self, (name, effect): Attribute, number: u64, ty: Type, types: &Types) -> Result<()> {
        let alignment = || {
            ensure!(number.is_power_of_two(), "the alignment {number} is not a power of two");
            super::alignment(number.trailing_zeros().into())
        };
        match effect {
            Param(flags) => self.param.flags |= flags,
            Function(flags, _) => self.function.flags |= flags,
            Pointee(flags) => {
                if flags == ParamFlags::BYVAL {
                    types::check_value(types, ty)?;
                }
                self.param.flags |= flags;
                self.param.pointee = ty;
            }
            Effect::Align => self.param.align = Some(alignment()?),
            StackAlign => {
                self.function.stack_align = Some(alignment()?);
                self.param.flags.set(ParamFlags::STACK_ALIGNED, number >= 16);
            }
            Dereferenceable => self.param.dereferenceable = number,
            AllocSize => {
                self.function.alloc_size = Some(((number >> 32) as u32, Some(number as u32).filter(|&n| n != u32::MAX)))
            }
            Memory => {
                // Two bits, read and write, for each location: argument memory, inaccessible memory, then the others.
                // The top byte is a version.
                let effects = number & low_mask(56);
                let flags = &mut self.function.flags;
                flags.set(FunctionFlags::READS_NOTHING, effects & 0x5555_5555_5555_5555 == 0);
                flags.set(FunctionFlags::WRITES_NOTHING, effects & 0xaaaa_aaaa_aaaa_aaaa == 0);
                flags.set(FunctionFlags::ARGUMENT_MEMORY_ONLY, effects < 16);
            }
            Captures => self.param.flags.set(ParamFlags::NOCAPTURE, number == 0),
            UnwindTable => self.function.flags |= FunctionFlags::UWTABLE,
            // No pass distinguishes the modes that are not the default.
            DenormalMode => self.function.add_string("denormal-fp-math".into(), "dynamic".into()),
            Hint => {}
            Rejected => return Err(Fault::unsupported(format_args!("the attribute {name}"))),
        }
        Ok(())
    }

    pub fn merge(&mut self, group: &FunctionAttributes) {
        self.function.flags |= group.flags;
        self.function.stack_align = self.function.stack_align.or(group.stack_align);
        self.function.alloc_size = self.function.alloc_size.or(group.alloc_size);
        self.function.strings.extend_from_slice(&group.strings);
    }

    pub fn add_string(&mut self, key: &[u8], value: &[u8]) {
        self.function.add_string(String::from_utf8_lossy(key).into(), String::from_utf8_lossy(value).into());
    }
}
