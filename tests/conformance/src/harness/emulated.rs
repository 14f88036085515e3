//! A device whose launches run on an emulated CPU. It compiles each instance from its IR, at its first launch.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tilekiln::Device;
use tilekiln_emulator::{Arguments, Emulator, Library, Machine};
use tilekiln_ir::interpreter::View;
use tilekiln_ir::{Const, Diagnostic, Kernel, Location};

#[derive(Default)]
struct Instance {
    library: OnceLock<Result<Library, Diagnostic>>,
    launches: AtomicU64,
}

pub fn open(machine: Machine) -> Result<Device, String> {
    let folder = std::env::temp_dir().join(format!("tilekiln-conformance-{}-{}", std::process::id(), machine.arch()));
    let (emulator, instances) = (Emulator::start(machine, folder)?, Mutex::<HashMap<usize, Arc<Instance>>>::default());
    let execute = move |kernel: &Kernel, dims: &[i64], views: Vec<View<'_>>, scalars: &[Const]| {
        // The runtime keeps each instance's IR for good, so its address tells it apart.
        let key = std::ptr::from_ref(kernel).addr();
        let instance = instances.lock().expect("nothing panics under the lock").entry(key).or_default().clone();
        let library = instance.library.get_or_init(|| {
            let mut fused = kernel.clone();
            tilekiln_passes::fuse(&mut fused);
            emulator.compile(&fused)
        });
        // A refusal with a line would pass for an assertion.
        let fault = |message: String| Diagnostic::new(&Location::default(), message);
        let library = library.as_ref().map_err(|refusal| fault(refusal.to_string()))?;
        let arguments = Arguments { interface: &kernel.interface, dims, views, scalars };
        let turn = instance.launches.fetch_add(1, Ordering::Relaxed);
        match emulator.launch(library, arguments, turn).map_err(fault)? {
            Some(text) => Err(assertion(&text).unwrap_or_else(|| fault(text))),
            None => Ok(()),
        }
    };
    Device::with_executor(machine.name(), Box::new(execute)).map_err(|error| error.to_string())
}

/// Takes `FILE:LINE:COLUMN: MESSAGE` apart again.
fn assertion(text: &str) -> Option<Diagnostic> {
    let (place, message) = text.split_once(": ")?;
    let mut parts = place.rsplitn(3, ':');
    let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some(Diagnostic::new(&Location { file: parts.next()?.into(), line, column }, message))
}
