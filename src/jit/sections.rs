//! The layout of an object's sections, and the symbols that a linker defines for their boundaries.

use super::image::{Image, Layout, Segment};
use crate::Fault;
use object::LittleEndian as Le;
use object::elf::{self, SectionHeader64};
use object::read::elf::SectionHeader;
use std::collections::BTreeMap;
use std::ops::Range;

/// A group of sections that must be contiguous. Within each segment the groups are laid out in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutputSection<'a> {
    Other(Segment),
    /// The sections with one name that is a C identifier, which `__start_NAME` and `__stop_NAME` bound.
    Named(&'a [u8]),
    InitArray,
    FiniArray,
    Bss,
}

/// The segment and the offset of each loaded section, and the extent of each output section.
pub(super) struct SectionLayout<'a> {
    offsets: Vec<Option<(Segment, usize)>>,
    extents: BTreeMap<OutputSection<'a>, (Segment, Range<usize>)>,
}

fn has_flag(section: &SectionHeader64<Le>, flag: elf::SectionFlags) -> bool {
    section.sh_flags(Le).0 & flag.0 != 0
}

fn get_segment(section: &SectionHeader64<Le>, name: &[u8]) -> Segment {
    // With `.eh_frame` in the code segment, a module without constants needs no read-only page.
    if has_flag(section, elf::SHF_EXECINSTR) || name == b".eh_frame" {
        Segment::Code
    } else if has_flag(section, elf::SHF_TLS) {
        Segment::TlsTemplate
    } else if has_flag(section, elf::SHF_WRITE) && !name.starts_with(b".data.rel.ro") {
        Segment::Data
    } else {
        Segment::ReadOnlyData
    }
}

fn get_output_section<'a>(section: &SectionHeader64<Le>, name: &'a [u8]) -> OutputSection<'a> {
    let is_identifier = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match (section.sh_type(Le), get_segment(section, name)) {
        (_, Segment::TlsTemplate) => OutputSection::Other(Segment::TlsTemplate),
        (elf::SHT_INIT_ARRAY, _) => OutputSection::InitArray,
        (elf::SHT_FINI_ARRAY, _) => OutputSection::FiniArray,
        _ if is_identifier => OutputSection::Named(name),
        (elf::SHT_NOBITS, Segment::Data) => OutputSection::Bss,
        (_, segment) => OutputSection::Other(segment),
    }
}

/// Returns the priority at the end of a name such as `.init_array.101`. A name without one sorts last.
fn get_priority(name: &[u8]) -> u32 {
    let suffix = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    str::from_utf8(suffix).ok().and_then(|suffix| suffix.parse().ok()).unwrap_or(u32::MAX)
}

impl<'a> SectionLayout<'a> {
    /// Allocates space in `layout` for `sections`, which holds each header of the object with its name.
    pub fn new(sections: &[(&SectionHeader64<Le>, &'a [u8])], layout: &mut Layout) -> Result<Self, Fault> {
        let mut members = BTreeMap::<_, Vec<usize>>::new();
        for (index, &(section, name)) in sections.iter().enumerate() {
            if [&b".ctors"[..], b".dtors", b".preinit_array"].iter().any(|prefix| name.starts_with(prefix)) {
                let name = name.escape_ascii();
                return Err(Fault::unsupported(format_args!("running a module with the section {name}")));
            }
            if has_flag(section, elf::SHF_ALLOC) {
                members.entry(get_output_section(section, name)).or_default().push(index);
            }
        }
        let mut result = Self { offsets: vec![None; sections.len()], extents: BTreeMap::new() };
        for (output_section, mut indices) in members {
            if matches!(output_section, OutputSection::InitArray | OutputSection::FiniArray) {
                indices.sort_by_key(|&index| get_priority(sections[index].1));
            }
            // An output section has the union of the permissions of its members.
            let segments = indices.iter().map(|&index| get_segment(sections[index].0, sections[index].1));
            let segment =
                segments.filter(|&segment| segment != Segment::ReadOnlyData).min().unwrap_or(Segment::ReadOnlyData);
            let mut extent = None::<Range<usize>>;
            for index in indices {
                let (section, name) = sections[index];
                if segment == Segment::Code && has_flag(section, elf::SHF_WRITE) {
                    return Err(Fault::unsupported(format_args!(
                        "running {}, a section that is writable and executable",
                        name.escape_ascii()
                    )));
                }
                // The unwinder expects a zero terminator after the last FDE.
                let size = section.sh_size(Le) as usize + if name == b".eh_frame" { 4 } else { 0 };
                let offset = layout.allocate(segment, size, section.sh_addralign(Le) as usize);
                result.offsets[index] = Some((segment, offset));
                extent = Some(extent.map_or(offset, |extent| extent.start)..offset + size);
            }
            result.extents.extend(extent.map(|extent| (output_section, (segment, extent))));
        }
        Ok(result)
    }

    /// Returns the address of each section in `image`, or zero if it is not loaded.
    pub fn get_addresses(&self, image: &Image) -> Vec<usize> {
        self.offsets.iter().map(|entry| entry.map_or(0, |(segment, offset)| image.start(segment) + offset)).collect()
    }

    /// Returns the addresses that `output_section` occupies in `image`, if the object has it.
    pub fn get_extent(&self, output_section: OutputSection<'a>, image: &Image) -> Option<Range<usize>> {
        let (segment, extent) = self.extents.get(&output_section)?;
        Some(image.start(*segment) + extent.start..image.start(*segment) + extent.end)
    }

    /// Returns the value that a linker gives the undefined symbol `name`, if it defines it.
    pub fn find_boundary_symbol(&self, name: &'a [u8], image: &Image) -> Option<usize> {
        if let Some(section_name) = name.strip_prefix(b"__start_") {
            return Some(self.get_extent(OutputSection::Named(section_name), image)?.start);
        }
        if let Some(section_name) = name.strip_prefix(b"__stop_") {
            return Some(self.get_extent(OutputSection::Named(section_name), image)?.end);
        }
        let data_end = image.start(Segment::TlsTemplate);
        let get_extent = |output_section| self.get_extent(output_section, image).unwrap_or(data_end..data_end);
        Some(match name {
            b"__executable_start" => image.start(Segment::Code),
            b"etext" | b"_etext" | b"__etext" => image.start(Segment::ReadOnlyData),
            b"edata" | b"_edata" | b"__bss_start" => get_extent(OutputSection::Bss).start,
            b"end" | b"_end" | b"__preinit_array_start" | b"__preinit_array_end" => data_end,
            b"__init_array_start" => get_extent(OutputSection::InitArray).start,
            b"__init_array_end" => get_extent(OutputSection::InitArray).end,
            b"__fini_array_start" => get_extent(OutputSection::FiniArray).start,
            b"__fini_array_end" => get_extent(OutputSection::FiniArray).end,
            _ => return None,
        })
    }
}
