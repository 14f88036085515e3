//! Runs a script in headless Chromium, on a page in a test's folder.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use crate::harness::Scratch;

const FLAGS: &str = "--headless --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --disable-quic --disable-dev-shm-usage --user-data-dir=profile --allow-file-access-from-files --enable-logging=stderr \
    --enable-unsafe-webgpu --use-webgpu-adapter=swiftshader --window-size=1400,900";

/// After this many seconds a browser that has hung is ended.
const PATIENCE: &str = "600";

/// What a module's default function returns, as JSON. The module throws to fail.
pub fn evaluate(scratch: &Scratch, chromium: &Path, module: &str) -> serde_json::Value {
    scratch.write("test.js", module);
    scratch.write(
        "test.html",
        "<!doctype html><body><script type=module>
         const outcome = await import('./test.js').then((test) => test.default()).then(
           (value) => ({ value }), (error) => ({ error: `${error.stack}` }));
         console.log(`OUTCOME ${JSON.stringify(outcome)} END`);
         </script>",
    );
    let mut command = scratch.program("timeout");
    command.arg(PATIENCE).arg(chromium).args(FLAGS.split_whitespace());
    // Chromium refuses its sandbox to root.
    command.args((std::fs::metadata("/proc/self").unwrap().uid() == 0).then_some("--no-sandbox"));
    command.arg(scratch.folder.join("test.html")).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut child, mut log) = (command.spawn().unwrap(), String::new());
    let outcome = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok).find_map(|line| {
        log += &format!("{line}\n");
        Some(line.split_once("OUTCOME ")?.1.rsplit_once(" END")?.0.to_owned())
    });
    // `timeout` passes this on to the browser and its helpers, which it would not do for the signal of `kill`.
    scratch.program("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    child.wait().unwrap();
    let mut outcome: serde_json::Value = serde_json::from_str(&outcome.unwrap_or_else(|| panic!("{log}"))).unwrap();
    assert!(outcome["error"].is_null(), "{}\n{log}", outcome["error"].as_str().unwrap());
    outcome["value"].take()
}
