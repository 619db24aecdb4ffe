//! Compiles some patterns, and searches and rewrites a made-up log with them.

use regex::Regex;
use std::collections::BTreeMap;

fn main() {
    let line = |n: u64| {
        let hash = n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let method = ["GET", "PUT", "Löschen"][hash as usize % 3];
        format!("10.{}.{}.7 {method} /files/{hash:x}.html user{}@example.org {}\n", hash % 256, n % 256, hash % 97, 200 + hash % 5)
    };
    let log: String = (0..40_000).map(line).collect();
    for pattern in [r"(?:\d{1,3}\.){3}\d{1,3}", r"[\w.]+@\w+\.org", r"(?i)LÖSCHEN\s+\S+[0-9]\.html", r"(?m)20[34]$"] {
        println!("{}", Regex::new(pattern).unwrap().find_iter(&log).count());
    }
    let request = Regex::new(r"(?<method>\p{L}+) /\S+ (?<user>\w+)@").unwrap();
    let mut counts = BTreeMap::new();
    for found in request.captures_iter(&log) {
        *counts.entry(format!("{} {}", &found["user"], &found["method"])).or_insert(0) += 1;
    }
    println!("{:?} {}", counts.last_key_value(), request.replace_all(&log, "$user").len());
}
