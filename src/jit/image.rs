//! The memory image of a module: one mapping that is writable during linking. The code and read-only segments are then
//! write-protected.

use crate::Fault;
use memmap2::{MmapOptions, MmapRaw};
use std::io;

pub(super) const PAGE_SIZE: usize = 4096;

/// An image up to this size is populated when it is mapped, which is faster than a fault per page.
const MAX_POPULATED_SIZE: usize = 8 * PAGE_SIZE;

/// The segments of an image, in address order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Segment {
    Code,
    ReadOnlyData,
    Data,
    /// The initial contents of each thread's thread-local variables.
    TlsTemplate,
}

/// The size and the alignment of each segment, during layout.
#[derive(Default)]
pub(super) struct Layout([(usize, usize); 4]);

impl Layout {
    /// Allocates `size` bytes in `segment`, and returns their offset in it.
    pub fn allocate(&mut self, segment: Segment, size: usize, align: usize) -> usize {
        let (end, max_align) = &mut self.0[segment as usize];
        let offset = end.next_multiple_of(align.max(1));
        (*end, *max_align) = (offset + size, align.max(*max_align));
        offset
    }

    pub fn size_and_align(&self, segment: Segment) -> (usize, usize) {
        self.0[segment as usize]
    }
}

pub(super) struct Image {
    _mapping: MmapRaw,
    /// The start address of each segment, followed by the end address of the image.
    bounds: [usize; 5],
}

impl Image {
    pub fn new(layout: &Layout) -> Result<Self, Fault> {
        let alignments = layout.0.map(|(_, align)| align.max(PAGE_SIZE));
        let len: usize = layout
            .0
            .iter()
            .zip(alignments)
            .map(|(&(size, _), align)| size.next_multiple_of(PAGE_SIZE) + align - PAGE_SIZE)
            .sum();
        if len > i32::MAX as usize {
            return Err(Fault::unsupported("running a module of more than 2 GiB"));
        }
        let mut options = MmapOptions::new();
        if len <= MAX_POPULATED_SIZE {
            options.populate();
        }
        let mapping = options.len(len.max(PAGE_SIZE)).map_anon().map_err(|error| memory_error("map", &error))?;
        let mapping = MmapRaw::from(mapping);
        let mut bounds = [mapping.as_mut_ptr().expose_provenance(); 5];
        for (segment, align) in alignments.into_iter().enumerate() {
            bounds[segment] = bounds[segment].next_multiple_of(align);
            bounds[segment + 1] = bounds[segment] + layout.0[segment].0.next_multiple_of(PAGE_SIZE);
        }
        Ok(Self { _mapping: mapping, bounds })
    }

    pub fn start(&self, segment: Segment) -> usize {
        self.bounds[segment as usize]
    }

    /// Copies `bytes` to `address`, whose segment must not be protected yet.
    pub fn write(&mut self, address: usize, bytes: &[u8]) {
        assert!(
            self.bounds[0] <= address && address + bytes.len() <= self.bounds[4],
            "{address:#x} is outside the image"
        );
        // SAFETY: the range is inside the mapping, to which no reference exists.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    /// Makes `segment` read-only, and also executable if it is the code.
    pub fn protect(&mut self, segment: Segment) -> Result<(), Fault> {
        let (start, end) = (self.start(segment), self.bounds[segment as usize + 1]);
        if start == end {
            return Ok(());
        }
        let protection = if segment == Segment::Code { libc::PROT_READ | libc::PROT_EXEC } else { libc::PROT_READ };
        // SAFETY: the range consists of whole pages of this image's mapping.
        match unsafe { libc::mprotect(std::ptr::with_exposed_provenance_mut(start), end - start, protection) } {
            0 => Ok(()),
            _ => Err(memory_error("protect", &io::Error::last_os_error())),
        }
    }
}

fn memory_error(operation: &str, error: &io::Error) -> Fault {
    Fault::unavailable(format_args!("cannot {operation} memory for the module: {error}"))
}
