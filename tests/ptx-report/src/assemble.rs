//! Assembles PTX with NVIDIA's tools, which `tests/run with-gpus` puts on the path.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

/// What ptxas made of one module.
pub struct Assembly {
    /// What ptxas printed, other than its report.
    pub complaints: String,
    /// The registers of a thread.
    pub registers: u32,
    /// The bytes of spill stores and spill loads.
    pub spills: u32,
    /// The bytes of local memory.
    pub stack: u32,
    /// The lines of SASS: instructions, and labels that end with a colon. Empty unless they were asked for.
    pub sass: Vec<String>,
}

fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output =
        command.output().map_err(|cause| format!("{program} did not start: {cause}; use `tests/run with-gpus`"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{program} failed: {text}")) }
}

/// Assembles `source` for `target`, such as `sm_80`, and disassembles the result if `sass` is wanted.
pub fn assemble(source: &str, target: &str, sass: bool) -> Result<Assembly, String> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let name = format!("tilekiln-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let [ptx, cubin] = ["ptx", "cubin"].map(|extension| std::env::temp_dir().join(&name).with_extension(extension));
    std::fs::write(&ptx, source).map_err(|cause| format!("{}: {cause}", ptx.display()))?;
    let report =
        run(Command::new("ptxas").args(["--verbose", "--gpu-name", target, "--output-file"]).args([&cubin, &ptx]));
    let listing = if sass { run(Command::new("nvdisasm").arg("--print-code").arg(&cubin)) } else { Ok(String::new()) };
    // A tool that failed may have left no file to remove.
    [ptx, cubin].iter().for_each(|path| drop(std::fs::remove_file(path)));
    let (report, listing) = (report?, listing?);
    let before = |unit: &str| {
        let number = report.split_once(unit).and_then(|(head, _)| head.split_whitespace().last()?.parse::<u32>().ok());
        number.ok_or_else(|| format!("ptxas' report has no `{unit}`: {report}"))
    };
    // A serialised wgmma and an ignored setmaxnreg are mere `info` too, so only the report's own lines are let pass.
    let own = [
        "bytes gmem",
        "Compiling entry function",
        "Function properties",
        "bytes stack frame",
        ": Used ",
        "Compile time",
    ];
    let is_report = |line: &&str| own.iter().any(|own| line.contains(own));
    let code = |line: &str| match line.trim().split_once("*/") {
        Some((_, instruction)) => Some(instruction.trim().to_owned()),
        None => line.starts_with(".L").then(|| line.trim().to_owned()),
    };
    Ok(Assembly {
        complaints: report.lines().filter(|line| !is_report(line)).collect(),
        registers: before("registers")?,
        spills: before("bytes spill stores")? + before("bytes spill loads")?,
        stack: before("bytes stack frame")?,
        sass: listing.lines().filter_map(code).collect(),
    })
}
