//! Code that the test suites share.
#![allow(dead_code, reason = "each suite compiles this module and uses a subset of it")]

pub mod directory;
pub mod inputs;
pub mod target;
