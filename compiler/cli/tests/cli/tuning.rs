//! `tune` on real times. Whichever code wins, the rest must hold. `src/tune` tests its decisions on given times.

use std::fs;

use tilekiln_bundle::{Bundle, Tuning};

use crate::harness::{BUNDLES, Scratch};
use crate::running::npy;

#[test]
fn an_edited_file_gains_a_row_that_the_next_build_obeys() {
    let scratch = Scratch::new();
    let scale = BUNDLES.iter().map(|bundle| &bundle.kernels[0]).find(|kernel| kernel.path == "kernels::scale");
    let key = scale.unwrap().instances[0].key;
    // The wide row is so slow that any code outbids it, which takes a row even for the default.
    let old = format!(
        "\u{feff}# Mine\r\ntilekiln tuning 1\r\n\r\nkernels::scale\t{key:x}  cpu:x86-64-v2 - main n=1 999999999999 # wide\r\n"
    );
    scratch.write("kernels.tuning", &old);
    let [x, y] = [[1.0, 2.0, 3.0, 4.0], [9.0; 4]].map(|values| npy("4,", &values));
    scratch.write("x.npy", &x);
    scratch.write("y.npy", &y);

    let report = scratch.json("tune scale x.npy y.npy factor=2 --device cpu:x86-64-v2 --seconds 100000");
    let result = &report["results"][0];
    assert!(result["finished"] == true && result["tried"].as_u64() >= Some(2), "{result}");
    assert_eq!(["x.npy", "y.npy"].map(|name| fs::read(scratch.folder.join(name)).unwrap()), [x, y]);
    let new = scratch.read("kernels.tuning");
    let added = new.strip_prefix(&old).unwrap();
    assert!(
        added.starts_with(&format!("kernels::scale {key:016x} cpu:x86-64-v2 N=4 main ")) && added.ends_with("\r\n")
    );
    assert_eq!(Tuning::parse(&new).unwrap().rows.len(), 2);

    let builder = tilekiln::Builder::new().targets(["cpu:x86-64-v2"]).tuning(scratch.folder.join("kernels.tuning"));
    tilekiln::tools::build_into(&builder, &scratch.folder, env!("TILEKILN_HOST")).unwrap();
    let archives =
        fs::read_dir(scratch.folder.join("lib")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let bundles = archives.flat_map(|bytes| Bundle::find_all(&bytes));
    scratch.write("kernels.bundle", bundles.flat_map(|bundle| bundle.to_bytes()).collect::<Vec<_>>());
    let ran = scratch.json("run scale x.npy factor=2 -o out.npy --device cpu");
    assert_eq!(&ran["artifact"], if result["winner"].is_null() { &result["default"] } else { &result["winner"] });
    assert_eq!(fs::read(scratch.folder.join("out.npy")).unwrap(), npy("4,", &[2.0, 4.0, 6.0, 8.0]));
}

#[test]
fn with_no_time_nothing_is_tried_or_written() {
    let scratch = Scratch::new();
    let text = scratch.run("tune scale --shape N=4 --device cpu:x86-64-v2 --seconds 0.001").success();
    assert!(text.contains("Nothing has beaten the default.\nThe time ran out."), "{text}");
    assert!(!scratch.folder.join("kernels.tuning").exists());
}

#[test]
fn mistakes_are_refused_before_the_search() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "tilekiln tuning 1\nmy notes");
    for (line, expect) in [
        ("--shape N=4 --file notes.txt", "cannot read the tuning file notes.txt: line 2: this row has 2 columns"),
        ("--shape N=4 --file none/k.tuning", "cannot write none/k.tuning"),
        ("--shape N=5 --shape N=8", "shapes 1 and 2 round up to the same powers of two"),
        ("--shape N=4 --device reference", "the reference device runs no artifact"),
        ("--shape N=4 --seconds nan", "expected a number of seconds"),
        ("", "needs a size for N"),
    ] {
        let error = scratch.run(&format!("tune scale {line}")).refusal();
        assert!(error.contains(expect), "{line}: {error}");
    }
    assert_eq!(scratch.read("notes.txt"), "tilekiln tuning 1\nmy notes");
}
