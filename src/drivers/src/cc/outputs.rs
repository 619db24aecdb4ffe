//! Prevents the outputs of jobs from overwriting inputs, and removes those of failed jobs.

use super::jobs::Job;
use anyhow::Result;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Returns the device and inode of the regular file at `path`.
fn get_file_id(path: &OsStr) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| (metadata.dev(), metadata.ino()))
}

fn get_output(job: &Job) -> Option<&OsStr> {
    job.get_option_value("-o").filter(|&path| path != "-")
}

/// Returns the arguments of `job` that may name an input.
fn get_inputs(job: &Job) -> Vec<&OsStr> {
    if job.0.get(1).is_some_and(|mode| mode == "-cc1" || mode == "-cc1as") {
        return vec![job.input()];
    }
    // These are a linker's options whose value may equal the name of the output.
    let is_input =
        |option: &OsStr| !["-o", "-soname", "--soname", "-h", "-e", "-u", "-l"].iter().any(|name| option == *name);
    job.0.windows(2).filter(|pair| is_input(&pair[0])).map(|pair| &*pair[1]).collect()
}

/// Fails if the output of one of `jobs` is a file that the command takes as an input, under any name.
pub fn check_outputs(jobs: &[Job]) -> Result<()> {
    let existing_outputs = Vec::from_iter(jobs.iter().filter_map(get_output).filter_map(get_file_id));
    if existing_outputs.is_empty() {
        return Ok(());
    }
    for (index, job) in jobs.iter().enumerate() {
        let is_intermediate = |input| jobs[..index].iter().any(|earlier| get_output(earlier) == Some(input));
        for input in get_inputs(job) {
            let is_output = get_file_id(input).is_some_and(|id| existing_outputs.contains(&id));
            anyhow::ensure!(
                !is_output || is_intermediate(input),
                "the output is the same file as the input {}",
                input.display()
            );
        }
    }
    Ok(())
}

/// Removes the output of the failed `job`, so that a build does not use a stale file.
///
/// A symlink is kept: it may resolve to a device or to a redirected descriptor.
pub fn remove_output(job: &Job) {
    if let Some(path) =
        get_output(job).filter(|path| Path::new(path).symlink_metadata().is_ok_and(|file| file.is_file()))
    {
        // The failure itself has been reported.
        let _ = fs::remove_file(path);
    }
}
