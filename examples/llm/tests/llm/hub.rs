//! The program against a hub of the test's own, which serves a folder and can fail.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::Result;
use llm::seeded;
use serde_json::json;

use crate::config;

#[derive(Clone, Copy)]
enum Fault {
    None,
    Denies(&'static str),
    CutsShort(&'static str),
}

/// Runs the program once, and gives its standard error and the files that it asked for.
fn run(model: &Path, home: &Path, fault: Fault) -> Result<(String, Vec<String>)> {
    let (listener, mut asked) = (TcpListener::bind("127.0.0.1:0")?, Vec::new());
    let mut program = Command::new(env!("CARGO_BIN_EXE_llm"));
    program.args(["-m", "owner/model", "-n", "2", "a"]).env("TILEKILN_DEVICE", "cpu").env("HF_HOME", home);
    program
        .env("HF_ENDPOINT", format!("http://{}", listener.local_addr()?))
        .env("no_proxy", "127.0.0.1")
        .env_remove("HF_TOKEN");
    listener.set_nonblocking(true)?;
    let running = thread::spawn(move || program.output());
    while !running.is_finished() {
        let Ok((mut stream, _)) = listener.accept() else {
            thread::sleep(std::time::Duration::from_millis(2));
            continue;
        };
        stream.set_nonblocking(false)?;
        let lines =
            Vec::from_iter(BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty())));
        let file = lines[0].split(' ').nth(1).and_then(|path| path.strip_prefix("/owner/model/resolve/main/")).unwrap();
        let (status, body) = match (fault, fs::read(model.join(file))) {
            (Fault::Denies(denied), _) if denied == file => (403, Vec::new()),
            (_, Ok(body)) => (200, body),
            (_, Err(_)) => (404, Vec::new()),
        };
        write!(stream, "HTTP/1.1 {status} X\r\nx-repo-commit: abc\r\ncontent-length: {}\r\n\r\n", body.len())?;
        if lines[0].starts_with("GET") {
            let cut = matches!(fault, Fault::CutsShort(short) if short == file);
            stream.write_all(&body[..body.len() - usize::from(cut)])?;
            asked.push(file.to_owned());
        }
    }
    Ok((String::from_utf8(running.join().unwrap()?.stderr)?, asked))
}

#[test]
fn a_failed_download_is_named_and_the_next_run_completes_it() -> Result<()> {
    let (model, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let check = |fault, expected: &str| -> Result<Vec<String>> {
        let (message, asked) = run(model.path(), home.path(), fault)?;
        assert!(message.contains(expected), "{message}");
        Ok(asked)
    };
    check(Fault::None, "it has no such model")?;
    seeded::write(model.path(), &config(json!({})))?;
    assert_eq!(check(Fault::None, "the model has no tokenizer.json")?, ["config.json", "tokenizer.json"]);

    let tokenizer = json!({ "model": { "type": "BPE", "vocab": { "a": 0, "b": 1 }, "merges": [] } });
    let template = "{% if tools is none %}bb{% endif %}{{ messages[0].content }}";
    fs::write(model.path().join("tokenizer.json"), tokenizer.to_string())?;
    fs::write(model.path().join("tokenizer_config.json"), json!({ "chat_template": template }).to_string())?;
    fs::rename(model.path().join("model.safetensors"), model.path().join("shard"))?;
    fs::write(
        model.path().join("model.safetensors.index.json"),
        json!({ "weight_map": { "any": "shard" } }).to_string(),
    )?;
    check(Fault::Denies("tokenizer_config.json"), "cannot download tokenizer_config.json: access is denied (403)")?;
    check(Fault::CutsShort("shard"), "cannot download shard")?;
    check(Fault::None, "read 3 tokens")?;
    assert_eq!(check(Fault::None, "read 3 tokens")?, [""; 0]);

    fs::remove_file(home.path().join("hub/models--owner--model/snapshots/abc/shard"))?;
    assert!(check(Fault::None, "read 3 tokens")?.contains(&"shard".to_owned()));
    Ok(())
}
