//! What lavapipe does not show unless it is made to: a poorer adapter, and wgpu's own errors.

use pollster::block_on;
use tilekiln_bundle::{Arch, Artifact, Code, Feature, GpuGrid, Guard, Machine, Word};
use tilekiln_ir::TensorId;
use wgpu::{BufferUsages, Features, Limits};

use super::{Gpu, WebGpu};
use crate::ErrorKind;

/// The adapter, posing as one with no more than WebGPU requires.
fn least() -> Option<Gpu> {
    let mut gpu = tilekiln_lanes::wanted().then(|| block_on(Gpu::open()).unwrap())?;
    (gpu.features, gpu.limits) = (Features::empty(), Limits::default());
    Some(gpu)
}

/// Why an artifact with this many tensors and these guards cannot run, if it cannot.
fn obstacle(gpu: &Gpu, tensors: u32, guards: Vec<Guard>) -> Option<String> {
    let words = (0..tensors).map(|id| Word::Address(TensorId::from_u32(id))).collect();
    let grid = GpuGrid { source: "".into(), entry: "".into(), words, groups: 1.into(), threads: 256, shared: 16384 };
    let (arch, code, origin) = (Arch::WgslCore, Code::Wgsl(vec![grid]), Default::default());
    let artifact = Artifact { arch, variant: "any".into(), guards, temps: vec![], assertions: vec![], code, origin };
    Machine::new(gpu.hardware(), &[arch]).obstacle(&artifact).map(|obstacle| obstacle.to_string())
}

#[test]
fn what_the_adapter_lacks_is_named() {
    let Some(gpu) = least() else { return };
    assert_eq!(obstacle(&gpu, 8, vec![]), None);
    assert_eq!(
        obstacle(&gpu, 9, vec![]).unwrap(),
        "needs 9 storage buffers, over the adapter's max_storage_buffers_per_shader_stage of 8"
    );
    for (feature, name) in [
        (Feature::F16, "SHADER_F16"),
        (Feature::F64, "SHADER_F64 with SHADER_INT64"),
        (Feature::WideAtomics, "SHADER_INT64 with SHADER_INT64_ATOMIC_ALL_OPS"),
    ] {
        let expect = format!("needs the feature {name}, which the adapter lacks");
        assert_eq!(obstacle(&gpu, 1, vec![Guard::Feature(feature)]), Some(expect));
    }
}

#[test]
fn without_subgroups_there_is_only_the_core_rung() {
    let (Some(gpu), Some(again)) = (least(), least()) else { return };
    let device = block_on(WebGpu::new(gpu, vec![Arch::WgslSubgroups, Arch::WgslCore])).unwrap();
    assert_eq!(device.machine.rungs, [Arch::WgslCore]);
    let error = block_on(WebGpu::new(again, vec![Arch::WgslSubgroups])).err().unwrap();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().ends_with("lacks the feature SUBGROUP"),
        "{error}"
    );
}

#[test]
fn an_error_of_wgpu_is_returned_and_the_device_goes_on() {
    let Some(gpu) = least() else { return };
    let buffer = gpu.with(|_| gpu.buffer(16, BufferUsages::STORAGE)).unwrap();
    let past_the_end = gpu.with(|_| {
        gpu.queue.write_buffer(&buffer, 16, &[1; 4]);
        Ok(())
    });
    let unaligned = gpu.with(|_| {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.clear_buffer(&buffer, 1, None);
        gpu.queue.submit([encoder.finish()]);
        gpu.wait()
    });
    for error in [past_the_end, unaligned].map(Result::unwrap_err) {
        assert!(
            error.kind() == ErrorKind::Driver && error.to_string().starts_with("wgpu: Validation Error"),
            "{error}"
        );
    }
    gpu.with(|_| gpu.read(&buffer, 0, 16, |bytes| assert_eq!(bytes, [0; 16]))).unwrap();
}
