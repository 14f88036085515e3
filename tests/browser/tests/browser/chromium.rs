//! Serves a folder on the loopback interface, and visits it with headless Chromium.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tiny_http::{Header, Request, Response, Server};

/// The flags for WebGPU on SwiftShader.
pub const SOFTWARE: &[&str] = &["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"];
/// The flags for no adapter at all.
pub const NO_GPU: &[&str] = &["--disable-gpu"];

/// With these it asks no other host for anything.
const OFFLINE: &[&str] = &[
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// Only a page that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

struct Browser(Child);

impl Drop for Browser {
    fn drop(&mut self) {
        // Its other processes end with it.
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// All that `script`.js of the site logs.
pub fn visit(site: &Path, script: &str, flags: &[&str]) -> String {
    let (server, profile) = (Server::http("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (messages, is_root) = (profile.path().join("stderr"), profile.path().metadata().unwrap().uid() == 0);
    let program = std::env::var_os("TILEKILN_CHROMIUM").expect("`tests/run with-gpus` sets TILEKILN_CHROMIUM");
    let mut command = Command::new(program);
    // Chromium does not start as root with its sandbox.
    command.arg("--headless").args(OFFLINE).args(flags).args(is_root.then_some("--no-sandbox"));
    // It leaves a cache of fonts in its working folder, and temporary files when it is killed.
    command.current_dir(&profile).env("TMPDIR", profile.path());
    command.arg(format!("--user-data-dir={}", profile.path().display()));
    command.arg(format!("http://{}/harness.html?{script}", server.server_addr()));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&messages).unwrap());
    let (mut browser, start) = (Browser(command.spawn().unwrap()), Instant::now());
    while browser.0.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
        match server.recv_timeout(Duration::from_millis(100)).unwrap() {
            Some(mut request) if request.url() == "/log" => {
                return std::io::read_to_string(request.as_reader()).unwrap();
            }
            Some(request) => serve(site, request),
            None => {}
        }
    }
    panic!("Chromium ended, or {script}.js hung:\n{}", fs::read_to_string(messages).unwrap());
}

fn serve(site: &Path, request: Request) {
    let path = request.url().trim_start_matches('/').split('?').next().unwrap_or_default();
    let kind = match path.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "text/html",
    };
    let kind = Header::from_bytes("Content-Type", kind).unwrap();
    // The browser may have lost interest.
    _ = match File::open(site.join(path)) {
        Ok(file) if !path.contains("..") => request.respond(Response::from_file(file).with_header(kind)),
        _ => request.respond(Response::empty(404)),
    };
}
