//! Discovers the modules of a batch in files, directories and archives, and assigns each a unique output path.

use crate::files::{self, InputFiles};
use ecsel::Source;
use object::read::archive::ArchiveFile;
use object::{ReadCache, ReadRef};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The number of bytes that identify the format of a file.
const MAGIC_SIZE: u64 = 8;

/// One module to compile.
pub struct InputModule {
    file: PathBuf,
    /// For an archive member, its name and its byte range in the archive.
    member: Option<Box<(String, Range<u64>)>>,
    pub size: u64,
    /// Relative to the output directory until [`BatchInputs::assign_output_paths`] has run.
    pub output: PathBuf,
}

impl InputModule {
    pub fn name(&self) -> String {
        match self.member.as_deref() {
            Some((member, _)) => format!("{}({member})", self.file.display()),
            None => self.file.display().to_string(),
        }
    }

    pub fn source(&self) -> Source {
        let (file, size) = (self.file.clone(), self.size);
        let Some(start) = self.member.as_deref().map(|(_, range)| range.start) else {
            return Source::later(self.name(), move || files::read_file(&file));
        };
        Source::later(self.name(), move || {
            let mut bytes = vec![0; size as usize];
            File::open(file)?.read_exact_at(&mut bytes, start)?;
            Ok(Box::new(bytes))
        })
    }
}

/// The inputs that the paths on the command line contain.
#[derive(Default)]
pub struct BatchInputs {
    pub modules: Vec<InputModule>,
    /// The paths that could not be read, each with its error.
    pub errors: Vec<(PathBuf, io::Error)>,
    /// Every file that is part of the input: modules, archives, and the members of thin archives.
    pub paths: Vec<PathBuf>,
}

/// Returns the output file name for `input`.
pub fn get_output_name(input: &Path, extension: &str) -> PathBuf {
    match input.extension().and_then(OsStr::to_str) {
        Some("bc" | "ll") => input.with_extension(extension),
        // Bitcode is often in a file that ends in `.o`, which must not be overwritten.
        _ => input.with_added_extension(extension),
    }
}

fn read_magic(path: &Path) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    File::open(path)?.take(MAGIC_SIZE).read_to_end(&mut magic)?;
    Ok(magic)
}

fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
}

impl BatchInputs {
    pub fn collect(paths: &[PathBuf], extension: &str) -> Self {
        let mut inputs = Self::default();
        for path in paths {
            for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
                let result = match &entry {
                    Ok(entry) if entry.file_type().is_dir() => Ok(()),
                    Ok(entry) if entry.depth() == 0 => {
                        inputs.add_file(path, Path::new(entry.file_name()), true, extension)
                    }
                    Ok(entry) => inputs.add_file(
                        entry.path(),
                        entry.path().strip_prefix(path).expect("`path` is the root of the traversal"),
                        false,
                        extension,
                    ),
                    Err(error) => {
                        Err(io::Error::other(error.io_error().map_or("symlink loop".into(), io::Error::to_string)))
                    }
                };
                let entry_path = entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path()));
                inputs.errors.extend(result.err().map(|error| (entry_path.unwrap_or(path).to_owned(), error)));
            }
        }
        inputs
    }

    /// Adds `file` if it `is_explicit` on the command line or contains IR. `name` determines the output path.
    fn add_file(&mut self, file: &Path, name: &Path, is_explicit: bool, extension: &str) -> io::Result<()> {
        let (metadata, mut magic) = (file.metadata()?, Vec::new());
        // A pipe can only be read once.
        if metadata.is_file() {
            magic = read_magic(file)?;
        }
        if magic == b"!<arch>\n" || magic == b"!<thin>\n" {
            return self.add_archive(file, name, is_explicit, extension);
        }
        if is_explicit || is_bitcode(&magic) || matches!(file.extension().and_then(OsStr::to_str), Some("bc" | "ll")) {
            self.paths.push(file.into());
            self.modules.push(InputModule {
                file: file.into(),
                member: None,
                size: metadata.len(),
                output: get_output_name(name, extension),
            });
        }
        Ok(())
    }

    /// Adds the bitcode members of the archive `file`. Their outputs go in the directory `NAME.d`.
    fn add_archive(&mut self, file: &Path, name: &Path, is_explicit: bool, extension: &str) -> io::Result<()> {
        let (archive, previous_module_count) = (ReadCache::new(File::open(file)?), self.modules.len());
        let directory = name.with_added_extension("d");
        self.paths.push(file.into());
        for member in ArchiveFile::parse(&archive).map_err(io::Error::other)?.members() {
            let member = member.map_err(io::Error::other)?;
            let path = Path::new(OsStr::from_bytes(member.name()));
            // Only the last component of a member's name is used, so that no output escapes `directory`.
            let member_path = directory.join(path.file_name().unwrap_or("member".as_ref()));
            let (start, size) = member.file_range();
            let truncated = |()| io::Error::other(format!("the member {} is truncated", path.display()));
            if member.is_thin() {
                self.add_thin_member(&file.with_file_name("").join(path), get_output_name(&member_path, extension))?;
            } else if start.checked_add(size).is_none_or(|end| Ok(end) > archive.len()) {
                return Err(truncated(()));
            } else if is_bitcode(archive.read_bytes_at(start, size.min(MAGIC_SIZE)).map_err(truncated)?) {
                let member = Some(Box::new((path.display().to_string(), start..start + size)));
                self.modules.push(InputModule {
                    file: file.into(),
                    member,
                    size,
                    output: get_output_name(&member_path, extension),
                });
            }
        }
        if is_explicit && self.modules.len() == previous_module_count {
            return Err(io::Error::other("the archive contains no bitcode"));
        }
        Ok(())
    }

    /// Adds the member `file` of a thin archive, if it is bitcode.
    fn add_thin_member(&mut self, file: &Path, output: PathBuf) -> io::Result<()> {
        self.paths.push(file.into());
        if is_bitcode(&read_magic(file)?) {
            self.modules.push(InputModule { file: file.into(), member: None, size: file.metadata()?.len(), output });
        }
        Ok(())
    }

    /// Puts each output in `output_directory`, as `x.2.o`, `x.3.o` and so on if its name is that of an earlier output
    /// or of one of `input_files`.
    pub fn assign_output_paths(&mut self, output_directory: &Path, input_files: &InputFiles) {
        // For each path that is in use, the last suffix that was tried for it.
        let mut last_suffixes = HashMap::<PathBuf, u32>::new();
        for module in &mut self.modules {
            let default_path = output_directory.join(&module.output);
            let extension = default_path.extension().unwrap_or_default();
            module.output = default_path.clone();
            while last_suffixes.contains_key(&module.output) || input_files.contains(&module.output) {
                let suffix = last_suffixes.entry(default_path.clone()).or_insert(1);
                *suffix += 1;
                module.output = default_path.with_extension(suffix.to_string()).with_added_extension(extension);
            }
            last_suffixes.insert(module.output.clone(), 1);
        }
    }
}
