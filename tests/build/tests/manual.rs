//! Builds and runs the code that the manual shows, as a user's crate.

use std::fs;

use tilekiln_build_tests::{BUILD, Project, root};

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// The base CPU rung is always built, and the others have tests of their own.
const RUN: &[&str] = &["run", "--config", "env.TILEKILN_TARGETS = 'cpu:aarch64'"];

/// The line of a doc comment's example that parts its kernels from its host code.
const HOST: &str = "// On the host:\n";

/// The language and the text of each fenced block.
fn blocks(markdown: &str) -> impl Iterator<Item = (&str, &str)> {
    markdown.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Whether `text` is `pattern`, in which `…` stands for any part of one line.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('…') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.find('\n').unwrap_or(text.len())).filter_map(|at| text.get(at..)).any(|rest| fits(pattern, rest))
}

/// Does what a page tells its reader to, and returns the number of outputs that were compared.
///
/// A `rust` block's first line says where it goes. A `console` block holds commands, or one command and its output.
fn follow(page: &str, name: &str) -> usize {
    let project = Project::new(SCRATCH, name, name, "2024");
    let (mut kernels, mut compared) = (String::new(), 0);
    project.write("build.rs", BUILD);
    for (language, text) in blocks(&fs::read_to_string(root().join(page)).unwrap()) {
        let (first, rest) = text.split_once('\n').unwrap();
        match (language, first) {
            ("rust", "// build.rs" | "// src/main.rs") => _ = project.write(&first[3..], text),
            ("rust", "// src/kernels.rs" | "// Add to src/kernels.rs") => {
                kernels += text;
                project.write("src/kernels.rs", &kernels);
            }
            ("rust", "// Try in src/kernels.rs, then take it out") => {
                project.write("src/kernels.rs", &format!("{kernels}{text}"));
            }
            ("console", "$ cargo run" | "$ cargo check") => {
                let output = if first.ends_with("run") { project.succeed(RUN) } else { project.refusal() };
                assert!(fits(rest, &output), "{page} shows\n{rest}\nbut the output is\n{output}");
                compared += 1;
            }
            ("console", _) => {
                // `Project::new` has done the `cargo new`.
                for line in text.lines().filter(|line| !line.starts_with("$ cargo new ")) {
                    let words = line.strip_prefix("$ cargo ").unwrap().split(' ');
                    let words: Vec<_> =
                        words.map(|word| word.replace("../tilekiln", root().to_str().unwrap())).collect();
                    project.succeed(&words.iter().map(String::as_str).collect::<Vec<_>>());
                }
            }
            // Other projects' kernels, and commands for the checkout.
            ("python" | "sh", _) => {}
            ("rust", _) if first.starts_with("// CubeCL") => {}
            _ => panic!("{page} has a `{language}` block that does not say where it goes: {first}"),
        }
    }
    compared
}

#[test]
fn the_tutorial_works() {
    assert_eq!(follow("docs/tutorial.md", "manual-tutorial"), 7);
}

#[test]
fn the_ported_kernel_works() {
    assert_eq!(follow("docs/porting.md", "manual-porting"), 1);
}

#[test]
fn the_readme_works() {
    assert_eq!(follow("README.md", "manual-readme"), 1);
}

/// A doc test has no build.rs, so it cannot hold a kernel. These crates' examples run here, as one program.
#[test]
fn the_examples_of_the_language_work() {
    let folders = ["compiler/lang/src", "macros/src"].map(|folder| fs::read_dir(root().join(folder)).unwrap());
    let mut files: Vec<_> = folders.into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.is_file());
    files.sort();

    let (mut kernels, mut calls, mut ran) = (String::new(), String::new(), String::new());
    for file in files {
        let source = fs::read_to_string(&file).unwrap();
        let docs = source.lines().filter_map(|line| line.trim_start().strip_prefix("///"));
        let docs: String = docs.map(|line| format!("{}\n", line.strip_prefix(' ').unwrap_or(line))).collect();
        for (number, (_, example)) in blocks(&docs).filter(|(language, _)| language.is_empty()).enumerate() {
            let name = format!("{}_{}", file.file_stem().unwrap().display(), kernels.matches("pub mod ").count());
            let Some((items, host)) = example.split_once(HOST).filter(|(_, host)| host.contains("assert")) else {
                panic!("example {number} of {} must assert something after the line {HOST}", file.display());
            };
            kernels += &format!("pub mod {name} {{\nuse tilekiln::kernel::*;\n{items}}}\n");
            calls += &format!("{{\nuse kernels::{name}::*;\n{host}println!(\"{name}\");\n}}\n");
            ran += &format!("{name}\n");
        }
    }
    assert!(ran.lines().count() >= 15, "only these examples were found:\n{ran}");

    let main = format!(
        "mod kernels;\nuse tilekiln::{{Device, Tensor}};\n\
         fn main() -> tilekiln::Result<()> {{\nlet device = Device::cpu()?;\n{calls}Ok(())\n}}\n"
    );
    let project = Project::new(SCRATCH, "manual-examples", "manual-examples", "2024");
    project.write("build.rs", BUILD).write("src/kernels.rs", &kernels).write("src/main.rs", &main);
    assert_eq!(project.succeed(RUN), ran);
}
