//! The devices that the cases run on.

use std::num::NonZeroUsize;

use tilekiln::{Device, Element, ErrorKind, Tensor};

use crate::Outcome;

/// The interpreter, each GPU rung, and each CPU rung that this processor has.
pub fn names() -> Vec<&'static str> {
    let mut names = vec!["reference:whole", "wgpu:core", "wgpu:subgroups", "cuda:sm_75", "cuda:sm_80", "cuda:sm_90a"];
    if cfg!(target_arch = "x86_64") {
        let wide = ["cpu:x86-64-v3", "cpu:x86-64-v4"];
        let absent = |name| Device::by_name(name).is_err_and(|error| error.kind() == ErrorKind::Unavailable);
        names.extend(["cpu:x86-64-v2"].into_iter().chain(wide.into_iter().filter(|name| !absent(name))));
    } else {
        names.push("cpu:aarch64");
    }
    names
}

pub struct Lane {
    pub device: Device,
    /// The step of a long sweep, if one was asked for.
    pub step: Option<NonZeroUsize>,
}

impl Lane {
    pub fn is_wgsl(&self) -> bool {
        self.device.name().starts_with("wgpu")
    }

    pub fn is_cpu(&self) -> bool {
        self.device.name().starts_with("cpu")
    }

    pub fn list<T: Element>(&self, elements: &[T]) -> Outcome<Tensor<T>> {
        Ok(Tensor::from_slice(&self.device, [elements.len()], elements)?)
    }

    /// What a launch leaves in an output of this shape.
    pub fn results<T: Element>(
        &self,
        shape: &[usize],
        launch: impl FnOnce(&mut Tensor<T>) -> tilekiln::Result<()>,
    ) -> Outcome<Vec<T>> {
        let mut output = Tensor::zeros(&self.device, shape)?;
        launch(&mut output)?;
        Ok(output.to_vec()?)
    }
}

/// Fails with the first fault of each row that has one.
pub fn first_faults(faults: impl IntoIterator<Item = Option<String>>) -> Outcome {
    let faults: Vec<String> = faults.into_iter().flatten().collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}
