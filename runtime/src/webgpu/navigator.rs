//! What a browser's `navigator.gpu` offers.

use js_sys::{Reflect, Set};
use wasm_bindgen::{JsCast, JsValue};
use wgpu::Features;

use crate::Result;
use crate::error::error;

/// The adapter that the browser picks. It lists no others.
pub(super) async fn adapter() -> Result<wgpu::Adapter> {
    // Where there is no `navigator`, wgpu would panic.
    if property(&["navigator", "gpu"]).is_none() {
        return Err(error!(
            Unavailable,
            "there is no `navigator.gpu`: the browser lacks WebGPU, or the page came from neither HTTPS nor localhost"
        ));
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let options =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    (instance.request_adapter(&options).await)
        .map_err(|_| error!(Unavailable, "the browser gave no WebGPU adapter: the GPU may be turned off or blocked"))
}

/// Those of a device's features that our shaders can use in the browser's WGSL.
pub(super) fn usable(features: Features) -> Features {
    // wgpu does not report this extension. The browser's object is not a `Set`, but has the same `has`.
    let extensions = property(&["navigator", "gpu", "wgslLanguageFeatures"]);
    let numbers_subgroups = extensions.is_some_and(|set| set.unchecked_into::<Set>().has(&"subgroup_id".into()));
    if numbers_subgroups { features } else { features - Features::SUBGROUP }
}

/// The object at this path from the global one.
fn property(path: &[&str]) -> Option<JsValue> {
    path.iter().try_fold(js_sys::global().into(), |object: JsValue, &name| {
        Reflect::get(&object, &name.into()).ok().filter(JsValue::is_object)
    })
}
