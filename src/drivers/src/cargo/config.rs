//! Cargo's configuration, for the keys that the driver overrides and therefore has to apply itself.
//!
//! Stable cargo has no command that prints a key. The precedence is that of its reference: `--config`, the environment,
//! the files from the working directory upwards, and the file in `CARGO_HOME`.

use anyhow::{Context, Result};
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// Bounds the nesting of `include`, which may be cyclic.
const MAX_INCLUDE_DEPTH: usize = 16;

enum Source {
    Table(Table),
    Environment,
}

struct Layer {
    source: Source,
    /// The base of the relative paths in `source`.
    base_directory: PathBuf,
}

pub struct Config {
    /// From the highest precedence to the lowest.
    layers: Vec<Layer>,
    working_directory: PathBuf,
}

impl Config {
    /// Reads `overrides`, which are the values of `--config`, and the files at and above `search_directory`.
    pub fn load<'a>(
        working_directory: &Path,
        search_directory: Option<&Path>,
        overrides: impl Iterator<Item = &'a OsStr>,
    ) -> Result<Self> {
        let mut config = Self { layers: Vec::new(), working_directory: working_directory.into() };
        for value in Vec::from_iter(overrides).into_iter().rev() {
            let path = working_directory.join(value);
            if path.is_file() {
                config.add_file(&path, 0)?;
            } else {
                let table = value.to_string_lossy().parse();
                let table = table
                    .with_context(|| format!("`--config {}` is neither a file nor valid TOML", value.display()))?;
                config.layers.push(Layer { source: Source::Table(table), base_directory: working_directory.into() });
            }
        }
        config.layers.push(Layer { source: Source::Environment, base_directory: working_directory.into() });

        let cargo_home = env::var_os("CARGO_HOME").filter(|path| !path.is_empty());
        let cargo_home = cargo_home.map(|path| working_directory.join(path));
        let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let ancestors = search_directory.into_iter().flat_map(Path::ancestors);
        let mut directories = Vec::from_iter(ancestors.map(|directory| directory.join(".cargo")));
        directories.extend(cargo_home.filter(|path| !directories.contains(path)));
        for directory in directories {
            if let Some(path) =
                ["config", "config.toml"].iter().map(|name| directory.join(name)).find(|path| path.is_file())
            {
                config.add_file(&path, 0)?;
            }
        }
        Ok(config)
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        anyhow::ensure!(depth < MAX_INCLUDE_DEPTH, "the `include` of {} is cyclic", path.display());
        let parse = || anyhow::Ok(std::fs::read_to_string(path)?.parse::<Table>()?);
        let mut table = parse().with_context(|| format!("cannot read {}", path.display()))?;
        let includes = table.remove("include");
        let base_directory = path.ancestors().nth(2).unwrap_or("/".as_ref()).into();
        self.layers.push(Layer { source: Source::Table(table), base_directory });
        for include in includes.iter().filter_map(Value::as_array).flatten().rev() {
            let relative_path = include.get("path").unwrap_or(include).as_str();
            // Cargo reports a missing file, unless it is optional.
            if let Some(path) = relative_path.map(|name| path.with_file_name(name)).filter(|path| path.is_file()) {
                self.add_file(&path, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Returns each definition of `key` with its base directory, from the highest precedence to the lowest.
    fn get_definitions(&self, key: &[&str; 2]) -> impl Iterator<Item = (Value, &Path)> {
        self.layers.iter().filter_map(|layer| {
            let value = match &layer.source {
                Source::Table(table) => table.get(key[0])?.get(key[1])?.clone(),
                Source::Environment => {
                    env::var(format!("CARGO_{}", key.join("_").to_uppercase().replace('-', "_"))).ok()?.into()
                }
            };
            Some((value, &*layer.base_directory))
        })
    }

    /// Returns the value of `key`, which is a whitespace-separated string or an array. Arrays are concatenated, with
    /// the highest precedence last.
    pub fn get_string_list(&self, key: &[&str; 2]) -> Option<Vec<String>> {
        let values = Vec::from_iter(self.get_definitions(key).map(|(value, _)| value));
        Some(match values.first()? {
            Value::String(words) => words.split_whitespace().map(String::from).collect(),
            _ => values
                .iter()
                .rev()
                .filter_map(Value::as_array)
                .flatten()
                .filter_map(Value::as_str)
                .map(String::from)
                .collect(),
        })
    }

    /// Returns the value of the environment variable `variable`, or else of `build.NAME`, with its base directory.
    fn get_build_setting(&self, variable: &str, name: &str) -> Option<(OsString, PathBuf)> {
        if let Some(value) = env::var_os(variable) {
            return Some((value, self.working_directory.clone()));
        }
        let key = ["build", name];
        let (value, base_directory) = self.get_definitions(&key).next()?;
        Some((value.as_str()?.into(), base_directory.into()))
    }

    /// Returns the program that `variable` or `build.NAME` names. A name without a slash is left to the search of
    /// `PATH`.
    pub fn get_program(&self, variable: &str, name: &str) -> Option<PathBuf> {
        let (value, base_directory) = self.get_build_setting(variable, name)?;
        Some(if value.as_encoded_bytes().contains(&b'/') { base_directory.join(value) } else { value.into() })
    }

    pub fn get_target_directory(&self) -> Option<PathBuf> {
        let (value, base_directory) = self.get_build_setting("CARGO_TARGET_DIR", "target-dir")?;
        (!value.is_empty()).then(|| base_directory.join(value))
    }
}
