//! Finds a model's folder, and downloads it from the Hugging Face hub if need be.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use hf_hub::{Cache, Repo};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::{Agent, AgentBuilder, RedirectAuthHeaders, Response};

use crate::Config;
use crate::checkpoint::{INDEX, WHOLE, shards};

/// The model that runs unless another is named.
pub const DEFAULT: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The folder of that name, or else the hub's model in the cache that `HF_HOME` names. A whole one needs no network.
pub fn fetch(name: &str) -> Result<PathBuf> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_hub_name = name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model));
    ensure!(is_hub_name, "`{name}` is neither a folder nor a name on the hub, such as {DEFAULT}");
    download(name).with_context(|| format!("`{name}` is not a folder, and cannot be had from the hub"))
}

fn download(name: &str) -> Result<PathBuf> {
    // The tokenizer comes last, so it shows that the rest is there.
    const LAST: &str = "tokenizer.json";
    let (cache, repository) = (Cache::from_env(), Repo::model(name.to_owned()));
    let cached = cache.repo(repository.clone());
    if let Some(last) = cached.get(LAST).filter(|_| cached.get(WHOLE).or(cached.get(INDEX)).is_some()) {
        return Ok(last.with_file_name(""));
    }
    let timeout = Duration::from_secs(300);
    let agent = AgentBuilder::new().try_proxy_from_env(true).redirect_auth_headers(RedirectAuthHeaders::SameHost);
    let remote = Remote {
        agent: agent.timeout_connect(timeout / 10).timeout_read(timeout).build(),
        url: format!("{}/{name}/resolve/main", env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into())),
        token: env::var("HF_TOKEN").ok().or_else(|| cache.token()),
    };
    let head = remote.request("HEAD", "config.json")?;
    let head = head.context("it has no such model, or wants the token of an account that may read it in HF_TOKEN")?;
    let commit = head.header("x-repo-commit").filter(|commit| commit.chars().all(|c| c.is_ascii_hexdigit()));
    let commit = commit.context("its answer names no revision")?;
    let folder = cache.path().join(repository.folder_name()).join("snapshots").join(commit);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let optional = |file: &str| remote.save(file, &folder).with_context(|| format!("cannot download {file}"));
    let needed = |file: &str| optional(file)?.then_some(()).with_context(|| format!("the model has no {file}"));

    // A model that cannot run is refused before its weights are fetched.
    needed("config.json")?;
    Config::read(&folder)?;
    for file in ["generation_config.json", "tokenizer_config.json", "chat_template.jinja"] {
        optional(file)?;
    }
    if !optional(WHOLE)? {
        ensure!(optional(INDEX)?, "the model has no weights in safetensors files");
        shards(&folder.join(INDEX))?.iter().try_for_each(|shard| needed(shard))?;
    }
    needed(LAST)?;
    cached.create_ref(commit)?;
    Ok(folder)
}

/// A model on the hub.
///
/// `hf-hub` gives only the cache's layout. Its small client needs headers that mirrors leave out of a partial answer, and
/// ignores the system's certificates. Its other one builds 290 crates.
struct Remote {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl Remote {
    /// Nothing if the hub will not give the file.
    fn request(&self, method: &str, file: &str) -> Result<Option<Response>> {
        let mut request = self.agent.request(method, &format!("{}/{file}", self.url));
        if let Some(token) = &self.token {
            request = request.set("Authorization", &format!("Bearer {token}"));
        }
        match request.call() {
            Err(ureq::Error::Status(401 | 403 | 404, _)) => Ok(None),
            // Its own message holds its causes.
            answer => answer.map(Some).map_err(|error| anyhow!("{error}")),
        }
    }

    /// Whether the file is in the folder afterwards. It gets its name only once it is whole.
    fn save(&self, file: &str, folder: &Path) -> Result<bool> {
        if folder.join(file).exists() {
            return Ok(true);
        }
        let Some(response) = self.request("GET", file)? else { return Ok(false) };
        let length = response.header("content-length").and_then(|length| length.parse().ok());
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
        let (bar, mut part) = (bar.with_message(file.to_owned()), NamedTempFile::new_in(folder)?);
        io::copy(&mut bar.wrap_read(response.into_reader()), &mut part)?;
        part.persist(folder.join(file))?;
        bar.finish_and_clear();
        Ok(true)
    }
}
