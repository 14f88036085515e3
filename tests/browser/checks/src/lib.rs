//! What `checks.js` calls in the browser. A check panics on a wrong value, and logs what the test must see.

#![cfg(target_family = "wasm")]

mod failures;
mod kernels;
#[path = "../../../../examples/quickstart/src/kernels.rs"]
#[rustfmt::skip]
mod quickstart;
mod values;

use std::fmt::Debug;

use wasm_bindgen::prelude::*;

type Checked = Result<(), JsError>;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn log(line: &str);
}

#[wasm_bindgen(start)]
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log(&panic.to_string())));
}

/// Logs a value, or an error with its kind.
fn note(what: &str, outcome: tilekiln::Result<impl Debug>) {
    log(&match outcome {
        Ok(value) => format!("{what}: {value:?}"),
        Err(error) => format!("{what}: {:?}: {error}", error.kind()),
    });
}
