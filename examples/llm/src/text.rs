//! Between text and tokens: a model's tokenizer, and its template for a chat.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::config::{read_json, read_text};

/// How a model's text is spelled in tokens.
pub struct Spelling {
    tokenizer: Tokenizer,
    /// `tokenizer_config.json`, with the template in it.
    settings: Value,
}

impl Spelling {
    /// Reads a folder's `tokenizer.json`, and its template if it has one.
    pub fn read(folder: &Path) -> Result<Spelling> {
        let [tokenizer, settings, template] =
            ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"].map(|name| folder.join(name));
        let mut parsed = Tokenizer::from_bytes(read_text(&tokenizer)?)
            .map_err(|error| anyhow!("{} is not a tokenizer: {error}", tokenizer.display()))?;
        parsed.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        let settings = if settings.exists() { read_json(&settings)? } else { Value::Null };
        let mut settings = settings.as_object().cloned().unwrap_or_default();
        if template.exists() {
            settings.insert("chat_template".into(), read_text(&template)?.into());
        }
        Ok(Spelling { tokenizer: parsed, settings: settings.into() })
    }

    /// The tokens of a text that the model is to continue.
    pub fn plain(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(text, true)
    }

    /// The tokens of a user's message that the model is to answer. Without a template, they are the plain text's.
    pub fn chat(&self, message: &str) -> Result<Vec<u32>> {
        let templates = &self.settings["chat_template"];
        let named = templates.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let Some(template) = named.map_or(templates, |one| &one["template"]).as_str() else {
            return self.plain(message);
        };
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |why: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        });
        let special = |key: &str| self.settings[key].as_str().or(self.settings[key]["content"].as_str()).unwrap_or("");
        let variables = context! {
            messages => vec![context! { role => "user", content => message }],
            tools => (),
            documents => (),
            add_generation_prompt => true,
            bos_token => special("bos_token"),
            eos_token => special("eos_token"),
        };
        self.encode(
            &environment
                .render_str(template, variables)
                .context("the model's chat template fails, so spell the prompt yourself and pass --raw")?,
            false,
        )
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, add_special_tokens);
        Ok(encoding.map_err(|error| anyhow!("cannot tokenize the prompt: {error}"))?.get_ids().to_vec())
    }

    /// A function that takes tokens in turn, and gives the characters that each completes.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.tokenizer.decode_stream(true);
        move |token| {
            Ok(stream.step(token).map_err(|error| anyhow!("cannot decode {token}: {error}"))?.unwrap_or_default())
        }
    }
}
