//! Browsers accept the WGSL of random kernels.

use tilekiln_bundle::{Arch, Artifact, Code};
use tilekiln_fuzz::Case;
use tilekiln_ir::Kernel;
use tilekiln_tint::Shaders;

fn compile(mut kernel: Kernel, arch: Arch) -> Result<Vec<Artifact>, String> {
    tilekiln_passes::fuse(&mut kernel);
    tilekiln_gpu::compile(&kernel, arch).map_err(|refusal| refusal.message)
}

/// `TILEKILN_SEEDS=a..b` takes other seeds.
#[test]
fn tint_accepts_random_kernels() {
    let seeds = std::env::var("TILEKILN_SEEDS").unwrap_or("400..424".into());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    let (seeds, mut shaders) = (first.parse().unwrap()..end.parse::<u64>().unwrap(), Shaders::default());
    for seed in seeds.clone() {
        let arch = [Arch::WgslCore, Arch::WgslSubgroups][seed as usize / 2 % 2];
        match compile(Case::generate(seed).kernel, arch) {
            Ok(artifacts) => shaders.add(&format!("seed {seed}"), &artifacts),
            Err(refusal) => assert!(!refusal.contains("naga"), "seed {seed}: {refusal}"),
        }
    }
    if let Some(report) = shaders.check().unwrap_or_else(|faults| panic!("{faults}")) {
        eprintln!("{report:?}");
        assert!(report.accepted >= seeds.count(), "{report:?}");
    }
}

#[test]
fn tint_rejects_a_barrier_under_a_condition_that_was_not_agreed() {
    let text = "kernel k(x: &i32[C], y: &mut i32[]) { grid {
      %x = load x[C]; %sum = reduce add %x over C; %large = gt %sum, 9
      if %large { %most = reduce max %x over C; store y[] = %most }
    } }";
    let mut artifacts = compile(Kernel::parse(text).unwrap(), Arch::WgslCore).unwrap().split_off(1);
    let Code::Wgsl(grids) = &mut artifacts[0].code else { panic!("the rung is not WGSL") };
    grids[0].source = grids[0].source.replace("workgroupUniformLoad(&agreed)", "agreed").into();
    let mut shaders = Shaders::default();
    shaders.add("k", &artifacts);
    match shaders.check() {
        Err(faults) => assert!(faults.contains("uniform control flow"), "{faults}"),
        Ok(report) => assert!(report.is_none(), "{report:?}"),
    }
}
