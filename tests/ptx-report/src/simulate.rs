//! Runs a PTX artifact on the simulator.

use std::collections::BTreeMap;

use tilekiln_bundle::{Code, Word};
use tilekiln_ptx_sim::{Device, Fault, Launch, Module, Profile};

use crate::{Host, Outcome};

/// What the launch leaves, and the profile of each grid that ran.
///
/// # Panics
///
/// If the artifact is not PTX that the simulator can read.
pub fn simulate(host: Host) -> Result<(Outcome, Vec<Profile>), Fault> {
    let Code::Ptx { grids, .. } = &host.artifact.code else { panic!("the simulator runs only PTX") };
    let mut device = Device::default();
    let mut allocate = |size: usize, bytes: Option<&[u8]>| {
        let address = device.allocate(size.max(1)).expect("the simulator has room");
        bytes.iter().for_each(|bytes| device.write(address, bytes).expect("the allocation is live"));
        address
    };
    let status = allocate(4, Some(&[0; 4]));
    let addresses: BTreeMap<_, _> =
        host.memory().into_iter().map(|(tensor, size, bytes)| (tensor, allocate(size, bytes.as_deref()))).collect();
    let mut profiles = Vec::new();
    for grid in grids {
        let module = Module::parse(&grid.source).unwrap_or_else(|error| panic!("{}: {error}", grid.entry));
        let Some(groups) = host.fold(grid) else { continue };
        let value = |word: &Word| match word {
            Word::Address(tensor) => addresses[tensor].to_le_bytes().to_vec(),
            Word::TensorMap(map) => host.encode(map, addresses[&map.tensor]).to_vec(),
            Word::Resident => u64::from(groups[0]).to_le_bytes().to_vec(),
            _ => host.word(word).unwrap_or(status).to_le_bytes().to_vec(),
        };
        let words: Vec<Vec<u8>> = grid.words.iter().map(value).collect();
        let launch = Launch { dynamic_shared_bytes: grid.shared as usize, ..Launch::new(groups, [grid.threads, 1, 1]) };
        let kernel = module.kernel(&grid.entry).expect("a module has its entry");
        profiles.push(device.launch(kernel, &launch, &words.iter().map(|word| &word[..]).collect::<Vec<_>>())?);
    }
    let mut read = |address: u64, size: usize| device.read(address, size).expect("the allocation is live").to_vec();
    let mut sample = host.sample.clone();
    sample.tensors.iter_mut().zip(addresses.values()).for_each(|(bytes, &address)| *bytes = read(address, bytes.len()));
    let status = u32::from_le_bytes(read(status, 4).try_into().expect("four bytes were read"));
    Ok((Outcome { sample, status }, profiles))
}
