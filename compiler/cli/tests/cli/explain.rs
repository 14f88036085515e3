//! `explain`: selection on named machines, fusion, and costs that are worked out by hand here.

use serde_json::json;

use crate::harness::Scratch;

#[test]
fn a_named_machine_selects_as_the_runtime_does() {
    let scratch = Scratch::with(&["matmul", "turn"]);
    let chosen = |line: &str| scratch.json(&format!("explain {line}"))["artifact"].as_str().unwrap().to_owned();
    assert_eq!(chosen("matmul --shape M=512,K=512,N=512 --arch sm_89"), "sm_80/main");
    assert_eq!(chosen("matmul --shape M=512,K=512,N=512 --arch sm_75"), "sm_75/main");
    assert_eq!(chosen("matmul --shape M=1,K=512,N=512 --arch x86-64-v3"), "x86-64-v3/thin");
    assert_eq!(chosen("turn --shape N=9 --device cpu:x86-64-v2"), "x86-64-v2/main");
    assert_eq!(chosen("turn --shape N=9 --arch x86-64-v2 --variant slowly"), "x86-64-v2/turn_slowly/main");
    let text = scratch.run("explain matmul --shape M=9,K=5,N=5 --arch x86-64-v3").success();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("x86-64-v3/thin needs M to be at most 8, not 9 x86-64-v2/main is for a lower rung"),
        "{text}"
    );
}

#[test]
fn costs_follow_the_fused_grids() {
    let scratch = Scratch::with(&["classify", "lower"]);
    let account = scratch.json("explain classify --shape M=100,K=64,N=32 --arch sm_80");
    let (m, k, n) = (100.0, 64.0, 32.0);
    let [product, rows] = [0, 1].map(|grid| &account["grids"][grid]);
    assert_eq!(
        (&product["flops"], &product["bytes"]),
        (&json!(m * n * (2.0 * k + 1.0)), &json!(4.0 * (m * k + k * n + n + m * n)))
    );
    assert_eq!((&rows["flops"], &rows["bytes"]), (&json!(m * (5.0 * n + 1.0)), &json!(8.0 * m * n)));
    assert_eq!((&account["launches"], &account["temp_bytes"]), (&json!(2), &json!(4 * 100 * 32)));
    assert_eq!(product["writes"], json!(["scores"]));
    assert!(product["shared_bytes"].as_u64() > Some(0) && product["barriers"].as_u64() > Some(0), "{product}");
    let fusion = account["fusion"].to_string();
    assert!(
        fusion.contains("an epilogue of the grid of `product`") && fusion.contains("kept the grid of `scores`"),
        "{fusion}"
    );
    if tilekiln_lanes::wanted() {
        assert!((16..=255).contains(&product["registers"].as_u64().unwrap()), "{product}");
    }
    // Rows 0 to 9 have 45 elements under the diagonal.
    let triangle = &scratch.json("explain lower --shape N=20 --arch x86-64-v2")["grids"];
    assert_eq!(triangle.as_array().unwrap().last().unwrap()["bytes"], 4.0 * (45.0 + 10.0));
}

#[test]
fn a_wrong_shape_is_named() {
    let scratch = Scratch::with(&["matmul", "lower"]);
    let check = |line: &str, expect: &str| {
        let message = scratch.run(&format!("explain {line}")).refusal();
        assert!(message.contains(expect), "{message}");
    };
    check("matmul --shape M=8", "needs a size for K, N, as in `--shape M=8,K=256,N=256`");
    check("matmul --shape M=8,Q=1", "`kernels::matmul` has no dimension `Q`: it has M, K, N");
    check("matmul --shape M=-1", "`M` must be a whole number from 0 to 2^40, not `-1`");
    check("matmul --shape M=1,M=2", "`M` is given twice");
    check("matmul --shape M=1099511627776,K=1099511627776,N=1 --arch core", "`a` cannot have these sizes");
    check("matmul --shape M=1,K=1,N=1 --arch sm_61", "a GPU of compute capability 6.1 runs none of the rungs");
    check("lower --shape N=7 --arch core", "`y` cannot have an extent of N / 2");
}
