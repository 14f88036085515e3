//! What users' threads and collections rely on. The snapshot of the API cannot see the traits of a future.

use std::collections::HashSet;
use std::fmt::Debug;

use tilekiln::{Device, Error, ErrorKind, Explanation, Launch, Plan, Tensor, View, ViewMut};

#[test]
fn public_types_cross_threads() {
    fn shared<T: Debug + Send + Sync>() {}
    fn cloned<T: Clone + Debug + Send + Sync>() {}
    fn sent(_: impl Future + Send) {}
    shared::<(Tensor<f32>, ViewMut<'_, f32>, Plan)>();
    cloned::<(Device, View<'_, f32>, Launch, Explanation, Error, ErrorKind)>();

    let x = Tensor::from_slice(&Device::cpu().unwrap(), [2], &[1, 2]).unwrap();
    sent(Device::best_async());
    sent(x.to_vec_async());
    let view = x.view();
    assert_eq!(std::thread::scope(|scope| scope.spawn(move || view.to_vec()).join().unwrap()), Ok(vec![1, 2]));
}

#[test]
#[allow(clippy::mutable_key_type, reason = "a device is hashed by its identity")]
fn one_name_is_one_key() {
    let base = if cfg!(target_arch = "x86_64") { "cpu:x86-64-v2" } else { "cpu:aarch64" };
    let devices: HashSet<_> = ["cpu", base, "cpu", base].map(|name| Device::by_name(name).unwrap()).into();
    assert_eq!(devices.len(), 2);
}
