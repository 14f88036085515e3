//! The whole message for each mistake in kernels.rs. `TILEKILN_BLESS=1` rewrites expected.txt.

extern crate tilekiln_build as tilekiln;

mod bodies;
mod kernels;

use std::{env, fs};

use tilekiln::__private::captured;

#[test]
fn each_mistake_shows_its_line_cause_and_cure() {
    let names =
        include_str!("kernels.rs").lines().filter_map(|line| line.strip_prefix("pub fn ")?.split(['(', '<']).next());
    let messages: String = names.map(|name| captured(name).expect_err(name)).collect();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mistakes/expected.txt");
    if env::var_os("TILEKILN_BLESS").is_some() {
        fs::write(path, &messages).unwrap();
    }
    let expected = fs::read_to_string(path).unwrap();
    for (actual, expected) in messages.split("\n\n").zip(expected.split("\n\n")) {
        assert!(actual == expected, "the message is\n{actual}\nand not\n{expected}");
    }
    assert_eq!(messages, expected);
}
