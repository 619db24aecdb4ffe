//! Replacing the bitcode in an `rlib` or a `staticlib` with objects.

use super::objects::ObjectCache;
use crate::ecsel::is_bitcode;
use anyhow::{Context, Result};
use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use object::read::archive::ArchiveFile;
use std::fs;
use std::io::BufWriter;
use std::path::Path;

pub fn compile_members(path: &Path, objects: &ObjectCache) -> Result<()> {
    // The archive is removed first, so that after a failure no later step passes its bitcode to a linker.
    let (bytes, permissions) = fs::read(path)
        .and_then(|bytes| Ok((bytes, path.metadata()?.permissions())))
        .and_then(|read| fs::remove_file(path).map(|()| read))
        .with_context(|| format!("cannot replace {}", path.display()))?;
    let mut members = Vec::new();
    for member in ArchiveFile::parse(&*bytes)?.members() {
        let member = member?;
        members.push((String::from_utf8_lossy(member.name()).into_owned(), member.data(&*bytes)?));
    }
    let modules = Vec::from_iter(members.iter().map(|&(_, data)| data).filter(|data| is_bitcode(data)));
    let compiled = objects.compile(&modules)?.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let mut compiled = compiled.iter();
    let members = Vec::from_iter(members.into_iter().map(|(name, data)| {
        let data = if is_bitcode(data) { compiled.next().expect("each module has an object") } else { data };
        NewArchiveMember::new(data, &DEFAULT_OBJECT_READER, name)
    }));

    let write = || {
        let directory = path.parent().unwrap_or(path);
        let mut file = BufWriter::new(tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?);
        write_archive_to_stream(&mut file, &members, ArchiveKind::Gnu, false, None)?;
        anyhow::Ok(file.into_inner()?.persist(path)?)
    };
    crate::termination::run_uninterrupted(write).map(drop).with_context(|| format!("cannot write {}", path.display()))
}
