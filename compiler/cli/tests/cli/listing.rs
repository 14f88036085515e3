//! `devices` and `list`, and the conventions of every command's output.

use crate::harness::Scratch;

#[test]
fn list_names_each_instance() {
    assert!(Scratch::new().run("list").success().contains("T = f16"));
}
