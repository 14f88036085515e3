//! Finds a model's folder, and downloads it from the Hugging Face hub if need be.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::{Cache, Repo};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::{AgentBuilder, RedirectAuthHeaders, Response};

use crate::Config;
use crate::checkpoint::{INDEX, WHOLE, shards};

/// The model that runs unless another is named.
pub const DEFAULT: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const REDIRECTS: u32 = 5;

/// The folder of that name, or else the hub's model in the cache that `HF_HOME` names. A whole one needs no network.
pub fn fetch(name: &str) -> Result<PathBuf> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    ensure!(!Path::new(name).exists(), "`{name}` is a file: name the folder that holds the model");
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_hub_name = name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model));
    ensure!(is_hub_name, "`{name}` is neither a folder nor a name on the hub, such as {DEFAULT}");
    download(name).with_context(|| format!("`{name}` is not a folder, and cannot be had from the hub"))
}

fn download(name: &str) -> Result<PathBuf> {
    let (cache, repository) = (Cache::from_env(), Repo::model(name.to_owned()));
    let cached = cache.repo(repository.clone());
    if let Some(folder) = cached.get(CONFIG).map(|file| file.with_file_name("")).filter(|folder| is_whole(folder)) {
        return Ok(folder);
    }
    let remote = Remote::new(name, env::var("HF_TOKEN").ok().or_else(|| cache.token()));
    let commit = remote.revision()?;
    let folder = cache.path().join(repository.folder_name()).join("snapshots").join(&commit);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let optional = |file: &str| remote.save(file, &folder).with_context(|| format!("cannot download {file}"));
    let needed = |file: &str| optional(file)?.then_some(()).with_context(|| format!("the model has no {file}"));

    // The weights come last, so a model that cannot run is refused before they are fetched.
    needed(CONFIG)?;
    Config::read(&folder)?;
    needed(TOKENIZER)?;
    for file in ["generation_config.json", "tokenizer_config.json", "chat_template.jinja"] {
        optional(file)?;
    }
    if !optional(WHOLE)? {
        ensure!(optional(INDEX)?, "the model has no weights in safetensors files");
        shards(&folder.join(INDEX))?.iter().try_for_each(|shard| needed(shard))?;
    }
    cached.create_ref(&commit)?;
    Ok(folder)
}

fn is_whole(folder: &Path) -> bool {
    let has = |file: &str| folder.join(file).exists();
    has(TOKENIZER)
        && (has(WHOLE) || shards(&folder.join(INDEX)).is_ok_and(|shards| shards.iter().all(|shard| has(shard))))
}

/// A model on the hub.
///
/// `hf-hub` gives only the cache's layout. Its small client needs headers that mirrors leave out of a partial answer, and
/// ignores the system's certificates. Its other one builds 290 crates.
struct Remote {
    url: String,
    token: Option<String>,
}

impl Remote {
    fn new(name: &str, token: Option<String>) -> Remote {
        let endpoint = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Remote { url: format!("{}/{name}/resolve/main", endpoint.trim_end_matches('/')), token }
    }

    /// Nothing if there is no such file.
    fn request(&self, method: &str, file: &str, redirects: u32) -> Result<Option<Response>> {
        let (url, timeout) = (format!("{}/{file}", self.url), Duration::from_secs(300));
        let agent = AgentBuilder::new()
            .try_proxy_from_env(!is_direct(&url))
            .timeout_connect(timeout / 10)
            .timeout_read(timeout);
        let agent = agent.redirects(redirects).redirect_auth_headers(RedirectAuthHeaders::SameHost).build();
        let mut request = agent.request(method, &url);
        if let Some(token) = &self.token {
            request = request.set("Authorization", &format!("Bearer {token}"));
        }
        match request.call() {
            Err(ureq::Error::Status(404, _)) => Ok(None),
            Err(ureq::Error::Status(status @ (401 | 403), _)) => {
                bail!("access is denied ({status}): the name is wrong, or HF_TOKEN must hold a token that may read it")
            }
            // Its own message holds its causes.
            answer => answer.map(Some).map_err(|error| anyhow!("{error}")),
        }
    }

    /// The commit of the main branch, which may be named before a redirection or after it.
    fn revision(&self) -> Result<String> {
        for redirects in [0, REDIRECTS] {
            let head = self.request("HEAD", CONFIG, redirects)?.context("it has no such model")?;
            let is_commit = |commit: &&str| !commit.is_empty() && commit.chars().all(|c| c.is_ascii_hexdigit());
            if let Some(commit) = head.header("x-repo-commit").filter(is_commit) {
                return Ok(commit.to_owned());
            }
        }
        bail!("its answer names no revision")
    }

    /// Whether the file is in the folder afterwards. It gets its name only once it is whole.
    fn save(&self, file: &str, folder: &Path) -> Result<bool> {
        // The next run takes over what an interrupted one leaves, and waits for one that is still going.
        let (path, partial) = (folder.join(file), folder.join(format!("{file}.incomplete")));
        let lock = File::create(folder.join(".lock"))?;
        lock.lock()?;
        if path.exists() {
            return Ok(true);
        }
        let Some(response) = self.request("GET", file, REDIRECTS)? else { return Ok(false) };
        let length = response.header("content-length").and_then(|length| length.parse().ok());
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = length
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(style)
            .with_message(file.to_owned());
        io::copy(&mut bar.wrap_read(response.into_reader()), &mut File::create(&partial)?)?;
        fs::rename(partial, path)?;
        bar.finish_and_clear();
        Ok(true)
    }
}

/// Whether `NO_PROXY` lists the host of a URL, or a domain above it.
fn is_direct(url: &str) -> bool {
    let host = format!(".{}", url.split(['/', ':']).nth(3).unwrap_or_default());
    let listed = env::var("no_proxy").or_else(|_| env::var("NO_PROXY")).unwrap_or_default();
    listed
        .split(',')
        .map(str::trim)
        .any(|name| name == "*" || host.ends_with(&format!(".{}", name.trim_start_matches('.'))))
}
