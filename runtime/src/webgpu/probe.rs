//! Refuses a driver that cuts loops short.
//!
//! Older lavapipes, such as Debian 12's, leave every loop once an invocation has made 65,535 iterations in all, and say
//! nothing. Kernels would give wrong values there, so an adapter that may be software runs one long loop as it opens.

use wgpu::{Backend, BufferUsages, DeviceType};

use super::Gpu;
use crate::Result;
use crate::error::error;

const TRIPS: u32 = 1 << 18;

/// The bound comes from memory and the hash has no closed form, so no compiler can do without the loop.
const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> data: array<u32, 2>;
@compute @workgroup_size(1)
fn probe() {
    let trips = data[0];
    var count = 0u;
    var hash = 1u;
    for (; count < trips; count++) { hash = (hash ^ count) * 3u; }
    data = array(count, hash);
}";

impl Gpu {
    pub async fn check_loops(&self) -> Result<()> {
        // A virtual GPU may pass its work to a software one. A browser's software adapter is not lavapipe.
        let hardware = matches!(self.info.device_type, DeviceType::DiscreteGpu | DeviceType::IntegratedGpu);
        if hardware || self.info.backend == Backend::BrowserWebGpu { Ok(()) } else { self.probe(SHADER).await }
    }

    async fn probe(&self, source: &str) -> Result<()> {
        let counted = self.order(&self.with(|_| self.count_trips(source))?, 0, 4).await?;
        let count = u32::from_le_bytes(counted.as_chunks().0[0]);
        if count == TRIPS {
            return Ok(());
        }
        let wgpu::AdapterInfo { name, driver_info, .. } = &self.info;
        Err(error!(
            Unavailable,
            "the driver of {name} ({driver_info}) left a loop of {TRIPS} iterations after {count}, so kernels would \
             give wrong values: install a newer driver, or use another device"
        ))
    }

    /// Starts the loop, and returns the buffer whose first word it leaves its count in.
    fn count_trips(&self, source: &str) -> Result<wgpu::Buffer> {
        let (device, buffer) = (&self.device, self.buffer(8, BufferUsages::STORAGE)?);
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.module(None, source)?,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        self.queue.write_buffer(&buffer, 0, &TRIPS.to_le_bytes());
        self.queue.submit([encoder.finish()]);
        Ok(buffer)
    }
}

#[test]
fn a_driver_that_caps_loops_is_refused() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let gpu = pollster::block_on(Gpu::open()).unwrap();
    assert_eq!(pollster::block_on(gpu.probe(SHADER)), Ok(()));
    let capped = SHADER.replace("count < trips", "count < min(trips, 65535u)");
    let error = pollster::block_on(gpu.probe(&capped)).unwrap_err();
    assert!(error.to_string().contains("left a loop of 262144 iterations after 65535"), "{error}");
    assert_eq!(error.kind(), crate::ErrorKind::Unavailable);
}
