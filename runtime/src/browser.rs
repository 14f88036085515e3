//! What differs in a browser, whose thread can wait for nothing, and which has no standard output.

use crate::error::error;

#[cfg(all(target_family = "wasm", target_feature = "atomics", feature = "wgpu"))]
compile_error!("a browser's WebGPU objects cannot pass between threads: build tilekiln without the `atomics` feature");

/// Whether this is a build for a browser.
pub(crate) const IN_BROWSER: bool = cfg!(target_family = "wasm");

/// In a browser, refuses `what`, which waits for the GPU.
#[cfg(feature = "wgpu")]
pub(crate) fn check_waiting(what: &str, instead: &str) -> crate::Result<()> {
    if IN_BROWSER {
        return Err(error!(Unsupported, "{what} waits for the GPU, which a browser does not allow: {instead}"));
    }
    Ok(())
}

/// The error for a kind of device that a browser lacks.
pub(crate) fn no_device(kind: &str) -> crate::Error {
    error!(Unavailable, "a browser has no {kind} device: use tensors on `Device::best_async()`")
}

/// Writes some whole lines to the console, as one message.
#[cfg(target_family = "wasm")]
pub(crate) fn print(text: &str) {
    #[wasm_bindgen::prelude::wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_namespace = console)]
        fn log(message: &str);
    }
    text.strip_suffix('\n').into_iter().for_each(log);
}
