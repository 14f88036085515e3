//! The report counts and never times, so its aims are a test.

#[test]
fn every_aim_is_met() {
    if tilekiln_lanes::wanted() {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_tilekiln-ptx-report")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}
