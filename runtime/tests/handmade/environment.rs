//! `TILEKILN_DEVICE` and `TILEKILN_THREADS`.

use tilekiln::Device;

use crate::fixture::{BASE, fails};
use crate::process::with_environment;

#[test]
fn the_variables_choose_the_device_and_its_threads() {
    with_environment(&[("TILEKILN_DEVICE", &format!("cpu:{BASE}")), ("TILEKILN_THREADS", "3")], || {
        assert_eq!(Device::best().unwrap().to_string(), format!("cpu:{BASE} ({BASE}, 3 threads)"));
    });
    with_environment(&[("TILEKILN_DEVICE", "tpu")], || {
        fails(Device::best(), "TILEKILN_DEVICE: `tpu` is not a device: expected cpu, wgpu, cuda or reference");
    });
    with_environment(&[("TILEKILN_THREADS", "many")], || {
        fails(Device::cpu(), "TILEKILN_THREADS is `many`, but must be a number from 1 to 1024");
    });
}
