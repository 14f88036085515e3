//! The one list of cases that a lane does not run. `lane_parity` holds each entry to what it declares.

use tilekiln_lanes::parity::Exception;

pub const EXCEPTIONS: &[Exception] = &[
    Exception {
        lanes: &["wgpu"],
        cases: &[
            "operations::i64",
            "operations::u64",
            "operations::f64",
            "operations::wide_casts",
            "memory::wide_indices_are_checked_at_their_width",
        ],
        pairs: 6 * 5,
        fails_with: Some("has no 64-bit types"),
        reason: "WGSL has no 64-bit types",
    },
    Exception {
        lanes: &["reference", "cuda", "qemu", "pairs"],
        cases: &["rows::r09_a_tensor_over_2_gib"],
        pairs: 7,
        fails_with: None,
        reason: "2 GiB take minutes to interpret, simulate or emulate",
    },
    Exception {
        lanes: &["cuda", "qemu", "pairs"],
        cases: &["rows::r09_rows_2_gib_apart"],
        pairs: 4,
        fails_with: None,
        reason: "the simulator and the emulator touch every byte of a tensor",
    },
];
