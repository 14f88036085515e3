//! Runs a few lines of PTX inside a kernel that declares what they need.

use tilekiln_ptx_sim::{Device, Fault, Launch, Module, Profile};

/// The line of a snippet's first statement.
pub const FIRST_LINE: u32 = 8;

/// A module around `body`, which finds its thread's index in `%t`, the address of 4096 zeroed bytes in `%global`, and
/// that of 4096 unwritten shared bytes in `%shared`. What it leaves in `%out` is the thread's result.
pub fn module(header: &str, body: &str) -> String {
    format!(
        "{header} .address_size 64
        .const .align 4 .u32 table[3] = {{7, 8, 9}};
        .visible .entry test(.param .u64 results, .param .u64 scratch) {{
        .reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %shared; .reg .b64 %d<8>, %out, %global, %at;
        .shared .align 16 .b8 room[4096];
        mov.u32 %t, %tid.x; mov.u32 %shared, room; ld.param.u64 %global, [scratch]; mov.b64 %out, 0;
        ld.param.u64 %at, [results]; mov.u32 %r0, %ctaid.x; mad.wide.u32 %at, %r0, 1024, %at;
        {body}
        mad.wide.u32 %at, %t, 8, %at; st.global.b64 [%at], %out;
        }}"
    )
}

/// Gives the results of the first block.
pub fn run(blocks: u32, threads: u32, body: &str) -> Result<(Vec<u64>, Profile), Fault> {
    let module = Module::parse(&module(".version 8.1 .target sm_90a", body)).unwrap_or_else(|error| panic!("{error}"));
    let mut device = Device::default();
    let (results, scratch) = (device.allocate(1024 * blocks as usize).unwrap(), device.allocate(4096).unwrap());
    device.write(scratch, &[0; 4096]).unwrap();
    let launch = Launch::new([blocks, 1, 1], [threads, 1, 1]);
    let profile = device.launch(&module.kernels()[0], &launch, &[&results.to_le_bytes(), &scratch.to_le_bytes()])?;
    let bytes = device.read(results, 8 * threads as usize).unwrap();
    Ok((bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect(), profile))
}
